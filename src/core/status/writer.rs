//! Chooses the writes to the resource itself. They go one at a time and off the replication path:
//! its finalizer and records first, then the status.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    facts::Facts,
    journal::Journal,
    pace::{Pace, Update},
    records::{Patch, metadata_patch},
};
use crate::{
    api::{
        spec::ServiceAccount,
        status::{HOLDING_MESSAGE, HOLDING_REASON, READY, SourceVersion, Status, Truth},
    },
    model::{Cause, Failure, GroupKind, Reason, Version, quick_hash},
    objects::Context,
    stored::{Resource, ready::Lead},
};

const MAX_BACK_OFF: Duration = Duration::from_secs(10);

pub enum Write {
    Read,
    /// For the present version of the resource alone.
    Records(Box<Patch>),
    Status {
        status: Box<Status>,
        stored: Box<Status>,
        /// Of the failure that Ready names first.
        reason: Option<Reason>,
        /// The change that it answers.
        cause: Option<Arc<Cause>>,
    },
}

pub enum Reply {
    Done(Arc<Resource>),
    /// The records met another version, so the resource was read instead.
    Conflicted(Arc<Resource>),
    Gone,
    Failed {
        failure: Failure,
        is_transient: bool,
    },
}

/// What a driver knows of the way to the API server.
pub struct Outlet<'a> {
    /// `None` if it writes no status. Else the length of the line for the pool, and when the tenant's
    /// budget next allows a status.
    pub room: Option<(usize, Option<Instant>)>,
    /// Why sources are polled and not watched.
    pub polled: &'a dyn Fn() -> BTreeSet<Failure>,
    pub own_account: Option<&'a ServiceAccount>,
}

#[derive(Default)]
pub struct Writer {
    stored: Stored,
    line: Line,
    pace: Pace,
    touched: bool,
    /// The last report was made while targets were still to be planned.
    provisional: bool,
    /// The stored verdict when a report was last considered.
    considered: Option<bool>,
    /// The change that the next status answers.
    cause: Option<Arc<Cause>>,
    /// Why the finalizer cannot be set.
    refusal: Option<Failure>,
    /// A patch that takes records away, and may have landed or may yet. Any version of the
    /// resource but the one that guards it settles that. Until then it is sent again.
    erasure: Option<(Patch, Version)>,
    /// Hashes of the last status that we sent, and of what the server made of it.
    last_written: Option<(u64, u64)>,
    /// Those of the last status. Capsule's CRDs drop them.
    sources: Vec<SourceVersion>,
    failures: u32,
    status_due: Option<Instant>,
    needs_read: bool,
}

/// What the resource's status says.
#[derive(Default)]
struct Stored {
    ready: Option<Truth>,
    holding: bool,
    observed_generation: Option<i64>,
    listed: usize,
}

#[derive(Default)]
enum Line {
    #[default]
    Free,
    Reading,
    /// With the version that guards it.
    Patching(Box<Patch>, Version),
    /// With the hash of a status that was gathered from the ledger.
    Reporting(Option<u64>),
    /// The refusal goes into the status before the back-off.
    Refused(Instant),
    BackingOff(Instant),
}

impl Writer {
    /// Notes that the status may be out of date.
    pub fn touch(&mut self) {
        self.touched = true;
    }

    pub fn answer(&mut self, cause: Arc<Cause>) {
        (self.cause, self.touched) = (Some(cause), true);
    }

    pub fn status_changed(&mut self, resource: &Resource, journal: &mut Journal) {
        let status = resource.status();
        journal.take_in(&status.history);
        let ready = status.condition(READY);
        self.stored = Stored {
            ready: ready.map(|ready| ready.status),
            holding: ready.is_some_and(|ready| ready.reason == HOLDING_REASON),
            observed_generation: status
                .observed_generation
                .filter(|_| !resource.is_older_than_itself(&status)),
            listed: status.processed_items.len(),
        };
        self.touched |= !self.wrote(resource);
    }

    /// Whether the resource's status is the one that we wrote last.
    pub fn wrote(&self, resource: &Resource) -> bool {
        self.last_written
            .is_some_and(|(_, stored)| stored == resource.status_hash())
    }

    pub fn verdict(&self) -> Option<bool> {
        let ready = self.stored.ready.filter(|ready| *ready != Truth::Unknown);
        ready.map(|ready| ready == Truth::True)
    }

    pub fn has_observed(&self, generation: i64) -> bool {
        self.stored.observed_generation == Some(generation)
    }

    pub fn refusal(&self) -> Option<&Failure> {
        self.refusal.as_ref()
    }

    pub fn erasing(&self, resource: &Resource) -> &[GroupKind] {
        let unsettled = self
            .erasure
            .as_ref()
            .filter(|(_, guard)| *guard == resource.version);
        unsettled.map_or(&[], |(patch, _)| &patch.erases)
    }

    /// After a new list, a reply that is ahead of it may be from before a restore of etcd.
    pub fn verify(&mut self, is_ahead: bool) {
        self.needs_read |= is_ahead
            || matches!(
                self.line,
                Line::Reading | Line::Patching(..) | Line::Reporting(_)
            );
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let retry_at = if let Line::BackingOff(at) = self.line {
            Some(at)
        } else {
            None
        };
        [self.pace.report_due(), retry_at, self.status_due]
            .into_iter()
            .flatten()
            .min()
    }

    /// Takes in the changes since the last call, and returns whether a report is due.
    pub fn takes_report(&mut self, cx: &Context, entries: usize) -> bool {
        let planned = cx.targets.all_planned();
        if std::mem::take(&mut self.touched) | (planned && std::mem::take(&mut self.provisional)) {
            self.pace.note_change(cx.now.at, entries);
        }
        // While work is left, a report repeats the stored verdict, which our own write may change later.
        let verdict = self.verdict();
        if std::mem::replace(&mut self.considered, verdict) != verdict {
            self.pace.ask_for_report(cx.now.at, entries);
        }
        let is_due = self.pace.take_report(cx.now.at);
        self.provisional |= is_due && !planned;
        is_due
    }

    pub fn next_write(
        &mut self,
        facts: &Facts,
        outlet: &Outlet,
        is_held: bool,
        (busy, failing): (bool, bool),
    ) -> Option<Write> {
        let cx = facts.cx;
        self.status_due = None;
        self.erasure
            .take_if(|(_, guard)| *guard != cx.resource.version);
        match self.line {
            Line::BackingOff(at) if at <= cx.now.at => self.line = Line::Free,
            Line::Refused(at) if !is_held => {
                self.line = Line::BackingOff(at);
                return self.status(facts, outlet);
            }
            _ => {}
        }
        if is_held || !matches!(self.line, Line::Free) {
            return None;
        } else if std::mem::take(&mut self.needs_read) {
            self.line = Line::Reading;
            return Some(Write::Read);
        } else if cx.yields_to_capsule() {
            return (!self.stored.holding && outlet.room.is_some()).then(|| self.announce_hold(cx));
        }
        let observed = self.has_observed(cx.spec.generation);
        let (attached, reported) = (
            facts.attachment.record(),
            observed && self.verdict() == Some(false),
        );
        let unsettled = self.erasure.take().map(|(patch, _)| patch);
        if let Some(patch) =
            unsettled.or_else(|| metadata_patch(cx, facts.objects, attached, !busy, reported))
        {
            let guard = &cx.resource.version;
            self.erasure = (!patch.erases.is_empty()).then(|| (patch.clone(), guard.clone()));
            self.line = Line::Patching(Box::new(patch.clone()), guard.clone());
            return Some(Write::Records(Box::new(patch)));
        } else if self.refusal.take().is_some() {
            // `facts` still has the refusal, so the status is left to the next round.
            (self.touched, self.line) = (true, Line::BackingOff(cx.now.at));
            return None;
        }
        let update = match busy {
            true if !observed && self.stored.ready != Some(Truth::Unknown) => Update::Began,
            true => Update::Progress,
            false if !observed || self.verdict() != Some(!failing) => Update::Verdict,
            false => Update::Details,
        };
        let (waiters, allowed_at) = outlet.room?;
        let due = self.pace.status_due(update, self.stored.listed, waiters);
        self.status_due = due.map(|due| due.max(allowed_at.unwrap_or(due)));
        self.status_due.take_if(|due| *due <= cx.now.at)?;
        self.status(facts, outlet)
    }

    /// Says why nothing happens, and leaves the entries alone: `migrate` waits for this, then puts
    /// Capsule's there. They are read when the hold ends, since this status does not count as ours.
    fn announce_hold(&mut self, cx: &Context) -> Write {
        let stored = Box::new(cx.resource.status());
        let mut status = stored.clone();
        status.set_ready(
            Truth::Unknown,
            HOLDING_REASON,
            HOLDING_MESSAGE,
            cx.now.time_of_day,
        );
        (self.last_written, self.line) = (None, Line::Reporting(None));
        Write::Status {
            status,
            stored,
            reason: None,
            cause: None,
        }
    }

    fn status(&mut self, facts: &Facts, outlet: &Outlet) -> Option<Write> {
        let resource = &facts.cx.resource;
        self.pace.note_gathered();
        let cause = self.cause.take();
        let (status, stored) = (
            facts.status((outlet.polled)(), outlet.own_account, &self.sources),
            resource.status(),
        );
        self.sources.clone_from(&status.sources);
        let hash = quick_hash(&status);
        if self.last_written == Some((hash, resource.status_hash())) || status == stored {
            return None;
        }
        self.line = Line::Reporting(Some(hash));
        Some(Write::Status {
            reason: (status.verdict() == Some(false))
                .then(|| facts.first_reason())
                .flatten(),
            status: Box::new(status),
            stored: Box::new(stored),
            cause,
        })
    }

    /// Returns the resource as the reply has it, unless the one in `cx` is more recent.
    pub fn take_reply(&mut self, cx: &Context, reply: Reply) -> Option<Arc<Resource>> {
        let sent = std::mem::take(&mut self.line);
        let (mut resource, mut is_refused) = (None, false);
        let succeeded = match (&sent, &reply) {
            (_, Reply::Done(other) | Reply::Conflicted(other)) if other.uid != cx.resource.uid => {
                false
            }
            (_, Reply::Done(stored) | Reply::Conflicted(stored)) => {
                let is_current = !cx.resource.version.is_after(&stored.version)
                    && stored.asks_the_same(&cx.resource);
                resource = (is_current || matches!(sent, Line::Reading)).then(|| stored.clone());
                if let Line::Reporting(hash) = sent {
                    self.last_written = hash.map(|hash| (hash, stored.status_hash()));
                    self.pace.note_written(cx.now.at);
                }
                if let Line::Patching(patch, guard) = &sent {
                    self.erasure.take_if(|_| stored.version == *guard);
                    is_refused = matches!(reply, Reply::Done(_)) && !patch.is_stored_in(stored);
                    let why = "the API server accepts the write and then does not store it; a mutating webhook may be removing it";
                    let refusal = is_refused
                        .then(|| Lead::Finalizer.before(&Failure::new(Reason::Undone, why)));
                    self.touched |= std::mem::replace(&mut self.refusal, refusal) != self.refusal;
                    // Taking the last finalizer gives back the resource as it was.
                    !is_refused && stored.version != *guard && stored.asks_the_same(&cx.resource)
                } else {
                    true
                }
            }
            (
                Line::Patching(..),
                Reply::Failed {
                    failure,
                    is_transient: false,
                },
            ) => {
                (self.erasure, self.refusal) = (None, Some(failure.clone()));
                (self.touched, is_refused) = (true, true);
                false
            }
            (_, Reply::Failed { .. } | Reply::Gone) => {
                self.needs_read |= matches!((&sent, &reply), (Line::Reading, Reply::Failed { .. }));
                self.touch();
                false
            }
        };
        self.failures = if succeeded { 0 } else { self.failures + 1 };
        let retry_at = cx.now.at + cx.now.back_off(self.failures, MAX_BACK_OFF);
        self.line = match (succeeded, is_refused) {
            (true, _) => Line::Free,
            (_, true) => Line::Refused(retry_at),
            _ => Line::BackingOff(retry_at),
        };
        resource
    }
}
