//! Tells when every resource has planned the changes seen so far.
//!
//! A change opens a ticket before it becomes visible, and each reconciler holds a clone until
//! it has published what it now wants. So once the earlier tickets are gone, an object that
//! nobody wants is really unwanted, and not just on its way to another resource.
//!
//! The platform has one barrier and each tenant another. A global resource outranks every
//! `TenantResource`, so it waits only at the platform's. A `TenantResource` holds only its
//! tenant's tickets, and waits at both.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::model::{Change, Ticket, Trigger};

/// Bounds the wait of a delete in a cluster that never stops changing.
const MAX_ROUNDS: usize = 3;

#[derive(Clone, Default)]
pub struct Barrier(Arc<Mutex<Tickets>>);

#[derive(Default)]
struct Tickets {
    next: u64,
    open: BTreeSet<u64>,
    /// Each waiter, with the first ticket that it does not wait for. Dropping the sender wakes it.
    waiters: VecDeque<(u64, oneshot::Sender<()>)>,
}

struct OpenTicket {
    number: u64,
    tickets: Arc<Mutex<Tickets>>,
}

impl Barrier {
    pub fn open(&self) -> Ticket {
        let mut tickets = self.0.lock();
        let number = tickets.next;
        tickets.next += 1;
        tickets.open.insert(number);
        Arc::new(OpenTicket {
            number,
            tickets: self.0.clone(),
        })
    }

    /// A change from outside, which deletes must wait for.
    pub fn change(&self, trigger: Trigger) -> Change {
        Change {
            ticket: Some(self.open()),
            ..Change::own(trigger, crate::clock::now())
        }
    }

    /// As `all_planned`, and again if that had to wait. A resource that is edited twice plans only
    /// the second edit, which may hand an object on to one whose ticket came in between.
    ///
    /// A ticket passes from the platform's barrier to a tenant's, so that one comes first.
    pub async fn settled(barriers: Vec<Self>) {
        for _ in 0..MAX_ROUNDS {
            if barriers
                .iter()
                .all(|barrier| barrier.0.lock().open.is_empty())
            {
                return;
            }
            for barrier in &barriers {
                barrier.all_planned().await;
            }
        }
    }

    /// Completes when the tickets that are open at this call are gone. Later ones do not delay it.
    fn all_planned(&self) -> impl Future<Output = ()> + use<> {
        let (waiter, released) = oneshot::channel();
        let mut tickets = self.0.lock();
        if !tickets.open.is_empty() {
            let next = tickets.next;
            tickets.waiters.push_back((next, waiter));
        }
        async { _ = released.await }
    }
}

impl Drop for OpenTicket {
    fn drop(&mut self) {
        let mut tickets = self.tickets.lock();
        tickets.open.remove(&self.number);
        let oldest = tickets.open.first().copied().unwrap_or(u64::MAX);
        let free = tickets.waiters.partition_point(|(next, _)| *next <= oldest);
        // Collected, so that the waiters are woken after the lock is released.
        let released: Vec<_> = tickets.waiters.drain(..free).collect();
        drop((tickets, released));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn it_waits_for_every_holder_of_an_earlier_ticket_and_for_no_later_one() {
        let barrier = Barrier::default();
        let first = barrier.open();
        let second_holder = first.clone();
        let mut planned = Box::pin(barrier.all_planned());
        let _later = barrier.open();
        drop(first);
        assert!((&mut planned).now_or_never().is_none());
        drop(second_holder);
        assert!(planned.now_or_never().is_some());
    }
}
