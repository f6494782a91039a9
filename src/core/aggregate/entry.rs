//! All that one resource knows of one object.

use std::{num::NonZeroU32, sync::Arc, time::Instant};

use smallvec::SmallVec;

use super::{
    former::Former,
    retry::Retry,
    sight::Sight,
    state::{State, Trouble},
};
use crate::{
    decide::{
        Keep, Wanted, appliers, choose_appliers,
        job::{JobError, Outcome, Purpose},
    },
    model::{Cause, Failure, Now, Reason, Trigger, observed::Observed},
    plan::{CompiledSpec, Item},
    stored::entry::failed,
};

/// Each is a field manager, and the server's work on one write grows with the square of their number.
const MOST_APPLIERS: usize = 500;

#[derive(Debug, Default)]
pub struct Entry {
    pub sight: Sight,
    /// The items that used to want the object, until their parts are gone.
    pub formers: Vec<Former>,
    /// The change that the next write answers.
    pub cause: Option<Arc<Cause>>,
    /// A source has vanished, and may be back by then.
    pub grace_until: Option<Instant>,
    /// The number of the plan that first wanted the object. Zero if the stored status listed it.
    pub added_in: u32,
    /// Sorted by position.
    wanted: SmallVec<[Wanted; 1]>,
    /// The failure of a step other than an apply.
    failure: Option<Failure>,
    /// No step at all is taken until the retry is due.
    backing_off: bool,
    namespace_closed: bool,
    retry: Retry,
    /// Set by the ledger, which counts by it.
    pub(super) state: State,
}

impl Entry {
    pub fn wanted(&self) -> &[Wanted] {
        &self.wanted
    }

    pub fn is_wanted(&self) -> bool {
        !self.wanted.is_empty()
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn trouble(&self) -> Option<Trouble> {
        match self.state {
            State::Dormant => None,
            State::Blocked => Some(Trouble::Failed),
            State::Kept(Keep::Unusable) if self.is_wanted() => Some(Trouble::Failed),
            _ if self.failures().next().is_some() => Some(Trouble::Failed),
            State::Idle | State::Kept(_) if self.retry.due.is_none() => None,
            _ => Some(Trouble::Pending),
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        let of_items = self
            .wanted
            .iter()
            .filter_map(|wanted| wanted.failure.as_ref());
        self.failure.iter().chain(of_items)
    }

    /// The failure of a step other than an apply.
    pub fn own_failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    pub fn retry_at(&self) -> Option<Instant> {
        self.retry.due
    }

    pub fn is_backing_off(&self) -> bool {
        self.backing_off
    }

    pub fn has_been_retried(&self) -> bool {
        self.retry.attempts > 0
    }

    /// Whether it has a failure that retries have not ended. A blip after a lost conflict is none.
    pub fn keeps_failing(&self) -> bool {
        self.has_been_retried() && self.retry.is_failing && self.failures().next().is_some()
    }

    /// Jobs since the object was last in place, changed or failed.
    pub fn jobs(&self) -> usize {
        self.retry.jobs.into()
    }

    /// Whether the last job found the namespace gone or going.
    pub fn met_a_closed_namespace(&self) -> bool {
        self.namespace_closed
    }

    pub fn is_intact(&self, spec: &CompiledSpec) -> bool {
        self.sight.observed().is_some_and(|observed| {
            appliers(&self.wanted).all(|(_, wanted)| wanted.is_intact(spec, observed))
        })
    }

    /// Whether a condition keeps any of its items from being written.
    pub fn is_skipped(&self) -> bool {
        self.wanted.iter().any(|wanted| wanted.skipped)
    }

    /// An item that is in place, or has lost its condition, is no longer skipped.
    pub fn forget_skips(&mut self, spec: &CompiledSpec) {
        for wanted in self.wanted.iter_mut().filter(|wanted| wanted.skipped) {
            let is_intact = self
                .sight
                .observed()
                .is_some_and(|observed| wanted.is_intact(spec, observed));
            wanted.skipped = !is_intact && spec.policy_of(&wanted.item).condition.is_some();
        }
    }

    pub fn former(&self, token: u64) -> Option<&Former> {
        self.formers.iter().find(|former| former.token == token)
    }

    /// Replaces the items that one target has wanted. Returns whether that is a change, after
    /// which `start_anew` must come before any decision.
    pub fn want(&mut self, were: &[&Arc<Item>], items: &[&Arc<Item>]) -> bool {
        let find = |all: &[Wanted], item: &Item| {
            let sought = ((item.order, &*item.target), item.token);
            all.binary_search_by(|other| (other.position(), other.item.token).cmp(&sought))
        };
        let (mut old, is_shared) = (Vec::<Wanted>::new(), self.wanted.len() > 1);
        for was in were {
            // An item that stays in its place is overwritten, so that thousands need not move twice.
            let stays = (items.iter()).any(|it| (it.order, it.token) == (was.order, was.token));
            old.extend(find(&self.wanted, was).ok().map(|at| match stays {
                true => self.wanted[at].clone(),
                false => self.wanted.remove(at),
            }));
        }
        let mut changed = old.len() != items.len();
        for &item in items {
            let before = old.iter().find(|old| old.item.token == item.token);
            let kept = before.filter(|old| old.item.content.digest == item.content.digest);
            // Among several items, the order decides which one applies and which one wins.
            changed |= kept.is_none_or(|kept| is_shared && kept.item.order != item.order);
            // A refusal names the ID that approves the value, and a source that is made anew has another.
            let id = |item: &Item| item.content.credential.as_ref().map(|it| it.id);
            changed |=
                kept.is_some_and(|kept| kept.failure.is_some() && id(&kept.item) != id(item));
            let wanted = Wanted {
                item: item.clone(),
                // A random template gives new content at each resync, and the status must not flicker.
                skipped: before.is_some_and(|old| old.skipped),
                ..kept.cloned().unwrap_or_else(|| Wanted::new(item.clone()))
            };
            match find(&self.wanted, item) {
                Ok(at) => self.wanted[at] = wanted,
                Err(at) => self.wanted.insert(at, wanted),
            }
            self.formers.retain(|former| former.token != item.token);
        }
        changed
    }

    /// For an object of which something else is wanted than before.
    pub fn start_anew(&mut self) {
        choose_appliers(&mut self.wanted);
        self.formers.shrink_to_fit();
        self.start_afresh();
        self.failure = None;
    }

    /// Sets aside the items that are more than one object can record.
    pub fn refuse_excess(&mut self) {
        let excess = appliers(&self.wanted).skip(MOST_APPLIERS);
        let excess = excess.filter(|(_, wanted)| !wanted.backing_off);
        for at in Vec::from_iter(excess.map(|(at, _)| at)) {
            let why = format_args!(
                "more than {MOST_APPLIERS} different items write this object; give each tenant an object of its own"
            );
            self.refuse(at, Some(Failure::new(Reason::LimitExceeded, why)));
        }
    }

    /// Takes the part that is there for the item's own, whatever its digest and fields.
    pub fn acknowledge(&mut self, spec: &CompiledSpec, token: u64) {
        let wanted = self
            .wanted
            .iter_mut()
            .find(|wanted| wanted.item.token == token);
        if let Some((wanted, observed)) = wanted.zip(self.sight.observed()) {
            (wanted.acknowledged, wanted.failure, wanted.conflict) =
                (Some(wanted.state_hash(spec, observed)), None, None);
            (wanted.checked, wanted.skipped) = (None, false);
        }
    }

    /// Lets what failed be tried again. Its failure stands until it succeeds.
    pub fn wake(&mut self) {
        // No watch tells us what became of an object without our label.
        if self.retry.due.is_some()
            && self
                .sight
                .observed()
                .is_some_and(|observed| !observed.managed_label || observed.terminating)
        {
            self.sight.invalidate();
        }
        (self.backing_off, self.retry.due) = (false, None);
        for wanted in &mut self.wanted {
            (wanted.backing_off, wanted.conflict, wanted.checked) = (false, None, None);
        }
    }

    /// As `wake`, and the next back-off is the shortest.
    pub fn start_afresh(&mut self) {
        self.wake();
        (self.retry.attempts, self.retry.jobs) = (0, 0);
    }

    /// Ends a grace or a back-off whose time has come.
    pub fn follow_clock(&mut self, now: Now) {
        self.grace_until.take_if(|until| *until <= now.at);
        if self.retry.due.is_none_or(|due| due > now.at) {
            return;
        }
        self.wake();
        // A retry's latency counts from the change that it first answered.
        let first = self
            .cause
            .take()
            .unwrap_or_else(|| Cause::new(Trigger::Retry, now.at));
        self.cause = Some(Arc::new(Cause {
            trigger: Trigger::Retry,
            subject: first.subject.clone(),
            at: first.at,
            span: first.span.clone(),
        }));
    }

    pub fn count_job(&mut self) {
        self.retry.jobs = self.retry.jobs.saturating_add(1);
    }

    /// Counts a repair that is about to be made, and backs off if someone keeps undoing them.
    pub fn count_repair(&mut self, now: Now) {
        let editor = self
            .sight
            .observed()
            .and_then(|observed| observed.last_editor.as_deref());
        if let Some(fight) = self.retry.note_repair(editor, now) {
            (self.failure, self.backing_off) = (Some(fight), true);
        }
    }

    pub fn merge(&mut self, spec: &CompiledSpec, purpose: Purpose, outcome: Outcome, now: Now) {
        let applied = |wanted: &Wanted| {
            purpose
                == Purpose::Apply {
                    token: wanted.item.token,
                    digest: wanted.item.content.digest,
                }
        };
        let item = self.wanted.iter().position(applied);
        let left = match outcome {
            Outcome::Written(left) => left,
            Outcome::Abandoned(left, _) => Some(left),
            Outcome::SourceFound(_) => return,
            Outcome::Read(observed) => {
                // What was refused for the object as it was must be judged again.
                let uid = |it: &Arc<Observed>| it.uid.clone();
                let is_another = self.sight.observed().map(uid) != observed.as_ref().map(uid);
                if is_another && self.retry.due.is_none() {
                    self.wake();
                }
                return self.sight.observe(&spec.id, observed);
            }
            Outcome::Checked(observed, holds) => {
                if let Some(item) = item {
                    self.wanted[item].note_checked(observed.as_deref(), holds);
                }
                return self.sight.observe(&spec.id, observed);
            }
            Outcome::Conflict(conflict) => {
                return item.into_iter().for_each(|item| {
                    self.wanted[item].conflict = Some(Box::new(conflict.clone()))
                });
            }
            Outcome::Failed(error) => return self.fail(purpose, item, &error, now),
        };
        if matches!(purpose, Purpose::Prune | Purpose::Disown) {
            self.sight.forget_claim();
        }
        self.sight.observe(&spec.id, left);
        if let Some(item) = item {
            self.acknowledge(spec, self.wanted[item].item.token);
        }
        (self.failure, self.namespace_closed) = (None, false);
        self.retry.note_write(now);
    }

    fn fail(&mut self, purpose: Purpose, item: Option<usize>, error: &JobError, now: Now) {
        if error.uncertain {
            self.sight.invalidate();
        }
        self.backing_off |= error.uncertain;
        self.namespace_closed |= error.namespace_closed;
        let failure = self.retry.back_off(error, now);
        let (doing, origin) = match (item, purpose, self.wanted.first()) {
            (Some(item), ..) => return self.refuse(item, failure),
            // The item changed meanwhile, so this says nothing of it.
            (None, Purpose::Apply { .. }, _) => return,
            (None, Purpose::Disown, _) => ("disowning", ""),
            (None, Purpose::Read | Purpose::TakeOver, Some(wanted)) => {
                ("apply", &*wanted.item.origin)
            }
            _ => ("pruning", ""),
        };
        // The failure that made us read says more than the read's own.
        if let Some(failure) =
            failure.filter(|_| purpose != Purpose::Read || self.failures().next().is_none())
        {
            self.failure = Some(failed(doing, origin, &failure));
        }
        self.backing_off = true;
    }

    /// Sets an item aside until the entry is woken. Without a failure, an earlier one stands.
    pub fn refuse(&mut self, item: usize, failure: Option<Failure>) {
        // With no retry ahead, what failed before has ended.
        self.retry.is_failing &= self.retry.due.is_some();
        let wanted = &mut self.wanted[item];
        let failure = failure.map(|failure| failed("apply", &wanted.item.origin, &failure));
        (wanted.backing_off, wanted.failure) = (true, failure.or(wanted.failure.take()));
    }

    pub fn note_contenders(&mut self, item: usize, contenders: NonZeroU32) {
        self.wanted[item].refused_among = Some(contenders);
    }

    /// As `refuse`, and the entry wakes by itself after a back-off.
    pub fn refuse_for_now(&mut self, item: usize, error: &JobError, now: Now) {
        let failure = self.retry.back_off(error, now);
        self.refuse(item, failure);
    }

    /// Notes that no step is left: whatever is not backing off is in place. `failure` is why an
    /// unwanted object stays, if that keeps the resource from being ready.
    pub fn come_to_rest(&mut self, failure: Option<Failure>) {
        let in_place = self.wanted.iter_mut().filter(|wanted| !wanted.backing_off);
        in_place.for_each(|wanted| wanted.failure = None);
        (self.failure, self.retry.jobs) = (failure, 0);
        if self.wanted.iter().all(|wanted| !wanted.backing_off) {
            (self.retry.attempts, self.retry.due, self.cause) = (0, None, None);
        }
    }
}
