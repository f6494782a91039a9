//! Whether this process may write at all.

use std::collections::BTreeMap;

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::model::TypeName;

/// In order of what to tell first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    ReadOnly,
    Stopping,
    CapsuleLease,
    ForeignStatus,
    Standby,
    /// A watch that decides who gets what is broken, so our view may be stale.
    Blind(TypeName),
}

#[derive(Default)]
pub struct Gate {
    holds: watch::Sender<BTreeMap<Hold, String>>,
    /// The end of the leader's term. `None` without leader election.
    term: watch::Sender<Option<Instant>>,
}

impl Gate {
    /// Shuts the gate for `reason`, or with `None` withdraws that hold. Returns whether that is news.
    pub fn set(&self, hold: Hold, reason: Option<String>) -> bool {
        self.holds.send_if_modified(|holds| match reason {
            Some(reason) => holds.insert(hold, reason).is_none(),
            None => holds.remove(&hold).is_some(),
        })
    }

    /// `None` means that someone else leads.
    pub fn set_term(&self, end: Option<Instant>) {
        self.term
            .send_replace(Some(end.unwrap_or_else(Instant::now)));
        self.set(
            Hold::Standby,
            end.is_none().then(|| "standing by for the leader".into()),
        );
    }

    /// Reads the clock itself, since a process that was frozen has not heard that its term ended.
    pub fn is_leader(&self) -> bool {
        self.term.borrow().is_none_or(|end| Instant::now() < end)
    }

    /// Why nothing may be written, if that is so.
    pub fn reason(&self) -> Option<String> {
        let held = self.holds.borrow().values().next().cloned();
        held.or_else(|| (!self.is_leader()).then(|| "the leader's term ended".into()))
    }

    /// Whether this is a command that only looks. It may still send dry runs.
    pub(super) fn is_read_only(&self) -> bool {
        self.holds.borrow().contains_key(&Hold::ReadOnly)
    }

    pub fn changes(&self) -> watch::Receiver<BTreeMap<Hold, String>> {
        self.holds.subscribe()
    }

    pub(super) async fn term_ended(&self) {
        let mut term = self.term.subscribe();
        while self.is_leader() {
            let Some(end) = *term.borrow_and_update() else {
                return std::future::pending().await;
            };
            tokio::select! {
                () = sleep_until(end) => {}
                _ = term.changed() => {}
            }
        }
    }
}
