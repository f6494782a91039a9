//! Whether this process may write at all.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, futures::Notified},
    time::{Instant, timeout_at},
};

use crate::model::TypeName;

/// In order of what to tell first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteBan {
    ReadOnly,
    Stopping,
    CapsuleLease,
    ForeignStatus,
    Standby,
    /// A watch that decides who gets what is broken, so our view may be stale.
    Blind(TypeName),
    /// An outage is over, and the other watches have yet to show what it hid.
    Relisting,
}

impl WriteBan {
    fn is_blind(&self) -> bool {
        matches!(self, Self::Blind(_))
    }
}

fn first_reason(
    holds: &BTreeMap<WriteBan, String>,
    counts: impl Fn(&WriteBan) -> bool,
) -> Option<String> {
    let (_, reason) = holds.iter().find(|(hold, _)| counts(hold))?;
    Some(reason.clone())
}

#[derive(Default)]
pub struct Gate {
    holds: Mutex<BTreeMap<WriteBan, String>>,
    /// Unlike a `watch` channel it wakes its waiters in order, so that a simulation can be repeated.
    holds_changed: Notify,
    /// The end of the leader's term. `None` without leader election.
    term: Mutex<Option<Instant>>,
    term_changed: Notify,
}

impl Gate {
    /// One that lets reads and dry runs through, and nothing else.
    pub fn read_only() -> Arc<Self> {
        let gate = Self::default();
        gate.set(WriteBan::ReadOnly, Some("this client only reads".into()));
        Arc::new(gate)
    }

    /// Shuts the gate for `reason`, or with `None` withdraws that hold. Returns whether that is news.
    pub fn set(&self, hold: WriteBan, reason: Option<String>) -> bool {
        let is_news = match reason {
            Some(reason) => self.holds.lock().insert(hold, reason).is_none(),
            None => self.holds.lock().remove(&hold).is_some(),
        };
        if is_news {
            self.holds_changed.notify_waiters();
        }
        is_news
    }

    /// `None` means that someone else leads.
    pub fn set_term(&self, end: Option<Instant>) {
        *self.term.lock() = Some(end.unwrap_or_else(Instant::now));
        self.term_changed.notify_waiters();
        self.set(
            WriteBan::Standby,
            end.is_none().then(|| "standing by for the leader".into()),
        );
    }

    /// Reads the clock itself, since a process that was frozen has not heard that its term ended.
    pub fn is_leader(&self) -> bool {
        self.term.lock().is_none_or(|end| Instant::now() < end)
    }

    /// Why nothing may be written, if that is so.
    pub fn reason(&self) -> Option<String> {
        self.reason_among(|_| true)
    }

    /// Why nothing could be written even if every watch were sound.
    pub fn reason_besides_blindness(&self) -> Option<String> {
        self.reason_among(|hold| !matches!(hold, WriteBan::Blind(_) | WriteBan::Relisting))
    }

    fn reason_among(&self, counts: impl Fn(&WriteBan) -> bool) -> Option<String> {
        let reason = first_reason(&self.holds.lock(), counts);
        reason.or_else(|| (!self.is_leader()).then(|| "the leader's term ended".into()))
    }

    /// Why a watch that decides who gets what is broken, if one is.
    pub fn blindness(&self) -> Option<String> {
        first_reason(&self.holds.lock(), WriteBan::is_blind)
    }

    pub fn is_blind(&self) -> bool {
        self.holds.lock().keys().any(WriteBan::is_blind)
    }

    pub async fn until_blind(&self, blind: bool) {
        self.until(|| self.is_blind() == blind).await;
    }

    /// Returns once the watches have shown what an outage hid.
    pub async fn relisted(&self) {
        self.until(|| !self.holds.lock().contains_key(&WriteBan::Relisting))
            .await;
    }

    async fn until(&self, is_so: impl Fn() -> bool) {
        loop {
            let changed = self.changed();
            if is_so() {
                return;
            }
            changed.await;
        }
    }

    /// Whether this is a command that only looks. It may still send dry runs.
    pub(super) fn is_read_only(&self) -> bool {
        self.holds.lock().contains_key(&WriteBan::ReadOnly)
    }

    pub fn holds(&self) -> BTreeMap<WriteBan, String> {
        self.holds.lock().clone()
    }

    /// Completes at the first change after this call.
    pub fn changed(&self) -> Notified<'_> {
        self.holds_changed.notified()
    }

    pub(super) async fn term_ended(&self) {
        loop {
            let changed = self.term_changed.notified();
            let Some(end) = *self.term.lock() else {
                return std::future::pending().await;
            };
            if Instant::now() >= end {
                return;
            }
            _ = timeout_at(end, changed).await;
        }
    }
}
