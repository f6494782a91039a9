//! Tells when every resource has planned the changes seen so far.
//!
//! A change opens a ticket before it becomes visible, and each reconciler holds a clone until
//! it has published what it now wants. So once the earlier tickets are gone, an object that
//! nobody wants is really unwanted, and not just on its way to another resource.

use std::{collections::BTreeSet, sync::Arc};

use tokio::sync::watch;

#[derive(Default)]
pub struct Barrier(watch::Sender<Tickets>);

#[derive(Default)]
struct Tickets {
    next: u64,
    open: BTreeSet<u64>,
}

#[derive(Clone)]
#[must_use]
pub struct Ticket {
    _open: Arc<OpenTicket>,
}

struct OpenTicket {
    number: u64,
    tickets: watch::Sender<Tickets>,
}

impl Barrier {
    pub fn open(&self) -> Ticket {
        let mut number = 0;
        self.0.send_if_modified(|tickets| {
            number = tickets.next;
            tickets.next += 1;
            tickets.open.insert(number);
            false
        });
        Ticket {
            _open: Arc::new(OpenTicket {
                number,
                tickets: self.0.clone(),
            }),
        }
    }

    /// Completes when the tickets that are open at this call are gone. Later ones do not delay it.
    pub fn all_planned(&self) -> impl Future<Output = ()> + use<> {
        let mut tickets = self.0.subscribe();
        let next = tickets.borrow().next;
        async move {
            let _ = tickets
                .wait_for(|tickets| tickets.open.first().is_none_or(|oldest| *oldest >= next))
                .await;
        }
    }
}

impl Drop for OpenTicket {
    fn drop(&mut self) {
        self.tickets.send_if_modified(|tickets| {
            let was_oldest = tickets.open.first() == Some(&self.number);
            tickets.open.remove(&self.number);
            was_oldest
        });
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
