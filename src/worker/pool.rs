//! Room for jobs, shared by the whole process.
//!
//! Each resource waits for one slot at a time and slots go first come, first served, so
//! resources take turns. Bulk work may not fill the pool: urgent work finds room at once.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::aggregate::Lane;

/// Large bodies in flight cost memory and gain no speed.
const BYTES_IN_FLIGHT: usize = 2 * 1024 * 1024;
const SMALL_BODY: usize = 16 * 1024;

#[derive(Clone)]
pub struct Pool {
    size: usize,
    slots: Arc<Semaphore>,
    bulk: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    line: Arc<AtomicUsize>,
}

pub struct Slot {
    _slot: OwnedSemaphorePermit,
    _bulk: Option<OwnedSemaphorePermit>,
}

struct InLine(Arc<AtomicUsize>);

impl Drop for InLine {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Pool {
    pub fn new(size: usize) -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        let reserved = size.div_ceil(8).min(size - 1);
        Self {
            size,
            slots: semaphore(size),
            bulk: semaphore(size - reserved),
            bytes: semaphore(BYTES_IN_FLIGHT),
            line: Arc::default(),
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn busy(&self) -> usize {
        self.size - self.slots.available_permits()
    }

    /// How many wait for a slot.
    pub fn waiting(&self) -> usize {
        self.line.load(Ordering::Relaxed)
    }

    pub async fn slot(self, lane: Lane) -> Slot {
        self.line.fetch_add(1, Ordering::Relaxed);
        let _in_line = InLine(self.line);
        let bulk = match lane {
            Lane::Urgent => None,
            Lane::Bulk => Some(acquire(self.bulk, 1).await),
        };
        Slot {
            _slot: acquire(self.slots, 1).await,
            _bulk: bulk,
        }
    }

    /// A slot that nobody is waiting for.
    pub fn free_slot(&self, lane: Lane) -> Option<Slot> {
        let bulk = match lane {
            Lane::Urgent => None,
            Lane::Bulk => Some(self.bulk.clone().try_acquire_owned().ok()?),
        };
        Some(Slot {
            _slot: self.slots.clone().try_acquire_owned().ok()?,
            _bulk: bulk,
        })
    }

    pub(super) async fn room_for(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        if bytes <= SMALL_BODY {
            return None;
        }
        Some(acquire(self.bytes.clone(), bytes.min(BYTES_IN_FLIGHT) as u32).await)
    }
}

async fn acquire(semaphore: Arc<Semaphore>, permits: u32) -> OwnedSemaphorePermit {
    semaphore
        .acquire_many_owned(permits)
        .await
        .expect("the pool's semaphores are never closed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bulk_work_leaves_room_for_urgent_work_within_the_bound() {
        let pool = Pool::new(16);
        let bulk: Vec<_> = std::iter::from_fn(|| pool.free_slot(Lane::Bulk)).collect();
        let urgent: Vec<_> = std::iter::from_fn(|| pool.free_slot(Lane::Urgent)).collect();
        assert_eq!((bulk.len(), urgent.len(), pool.busy()), (14, 2, 16));
        assert!(Pool::new(1).free_slot(Lane::Bulk).is_some());
    }

    #[test]
    fn whoever_gives_up_waiting_leaves_the_line() {
        let pool = Pool::new(1);
        let _taken = pool.free_slot(Lane::Bulk);
        let mut wait = Box::pin(pool.clone().slot(Lane::Bulk));
        assert!(futures::FutureExt::now_or_never(&mut wait).is_none());
        assert_eq!(pool.waiting(), 1);
        drop(wait);
        assert_eq!(pool.waiting(), 0);
    }
}
