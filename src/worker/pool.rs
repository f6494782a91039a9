//! Room for requests, shared by the whole process. `slots` says whose turn it is.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::slots::{Queue, Slots};

/// Large bodies in flight cost memory and gain no speed. The platform has this much, and so have
/// all tenants together.
const BYTES_IN_FLIGHT: usize = 2 * 1024 * 1024;
const SMALL_BODY: usize = 16 * 1024;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    slots: Mutex<Slots<oneshot::Sender<Slot>>>,
    platform_bytes: Arc<Semaphore>,
    tenant_bytes: Arc<Semaphore>,
}

pub struct Slot {
    pool: Pool,
    queue: Queue,
}

/// Leaves the line if the waiter gives up.
struct InLine<'a> {
    pool: &'a Pool,
    queue: &'a Queue,
    number: u64,
}

impl Pool {
    /// `for_tenants` is how many of the slots tenants may hold together, by default half.
    pub fn new(size: usize, for_tenants: Option<usize>) -> Self {
        let bytes = || Arc::new(Semaphore::new(BYTES_IN_FLIGHT));
        let slots = Slots::new(size, for_tenants.unwrap_or(size / 2));
        Self(Arc::new(Shared {
            slots: Mutex::new(slots),
            platform_bytes: bytes(),
            tenant_bytes: bytes(),
        }))
    }

    pub fn size(&self) -> usize {
        self.0.slots.lock().size
    }

    pub fn busy(&self) -> usize {
        self.0.slots.lock().busy
    }

    /// Whether the platform needs more than its own share.
    pub fn is_pressed(&self) -> bool {
        self.0.slots.lock().is_pressed()
    }

    /// How many wait in this queue.
    pub fn waiting(&self, queue: &Queue) -> usize {
        self.0.slots.lock().waiting(queue)
    }

    /// A slot that nobody is waiting for.
    pub fn free_slot(&self, queue: &Queue) -> Option<Slot> {
        let taken = self.0.slots.lock().take(queue);
        taken.then(|| Slot {
            pool: self.clone(),
            queue: queue.clone(),
        })
    }

    pub async fn slot(self, queue: Queue) -> Slot {
        let (sender, granted) = oneshot::channel();
        let number = self.0.slots.lock().join(&queue, sender);
        let _in_line = InLine {
            pool: &self,
            queue: &queue,
            number,
        };
        self.hand_out();
        granted
            .await
            .expect("a waiter leaves the line with a slot, or by giving up")
    }

    fn hand_out(&self) {
        loop {
            // The lock ends here: a slot whose waiter has just given up comes straight back.
            let Some((queue, waiter)) = self.0.slots.lock().next() else {
                return;
            };
            let _ = waiter.send(Slot {
                pool: self.clone(),
                queue,
            });
        }
    }
}

impl Slot {
    /// Waits until a body of this size may be sent. A tenant sends one large body at a time.
    pub async fn room_for(&self, bytes: usize) -> Vec<OwnedSemaphorePermit> {
        let (shared, mut room) = (&self.pool.0, Vec::new());
        if bytes > SMALL_BODY {
            let own = shared.slots.lock().large_body_of(&self.queue);
            let all = if own.is_some() {
                &shared.tenant_bytes
            } else {
                &shared.platform_bytes
            };
            let needs = own
                .map(|own| (own, 1))
                .into_iter()
                .chain([(all.clone(), bytes.min(BYTES_IN_FLIGHT) as u32)]);
            for (semaphore, permits) in needs {
                room.push(
                    semaphore
                        .acquire_many_owned(permits)
                        .await
                        .expect("it is never closed"),
                );
            }
        }
        room
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.pool.0.slots.lock().give_back(&self.queue);
        self.pool.hand_out();
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        let gave_up = self.pool.0.slots.lock().leave(self.queue, self.number);
        // Tenants get more while the platform does not wait.
        if gave_up.is_some() {
            self.pool.hand_out();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn whoever_gives_up_waiting_leaves_the_line_and_keeps_no_slot() {
        let pool = Pool::new(1, None);
        let taken = pool.free_slot(&Queue::Bulk);
        let mut waits = [(); 3].map(|()| Box::pin(pool.clone().slot(Queue::Bulk)));
        assert!(waits.iter_mut().all(|wait| wait.now_or_never().is_none()));
        let [first, second, third] = waits;
        drop(first);
        assert_eq!(pool.waiting(&Queue::Bulk), 2);
        drop((taken, second));
        assert!(third.now_or_never().is_some());
        assert_eq!((pool.busy(), pool.waiting(&Queue::Bulk)), (0, 0));
    }

    #[test]
    fn a_tenants_large_bodies_leave_room_for_the_platforms_and_for_anothers() {
        let pool = Pool::new(32, None);
        let tenant = |name: &str| Queue::Tenant {
            name: name.into(),
            urgent: false,
        };
        let slots = [tenant("a"), tenant("a"), tenant("b"), Queue::Bulk]
            .map(|queue| pool.free_slot(&queue).unwrap());
        let rooms = slots
            .each_ref()
            .map(|slot| slot.room_for(1 << 20).now_or_never());
        assert_eq!(
            rooms.each_ref().map(Option::is_some),
            [true, false, true, true]
        );
    }
}
