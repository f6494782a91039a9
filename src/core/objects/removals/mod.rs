//! Holds: which unwanted replicas may go now, and which wait for an approval.
//!
//! A removal is held because something finds nothing (see `selectors`), or by the prune limit.
//!
//! An approval names an ID. Each ID stands for the replicas that were held when it was made, so it
//! releases none that joined later. The status and one annotation carry a hold to the next process.

mod hold;
mod limit;
mod permit;

use std::collections::{BTreeMap, VecDeque};

pub use hold::HeldRemovals;

pub use permit::Permit;

use super::{context::Context, line::Entries, selectors::Selectors};
use crate::{
    aggregate::{Entry, State},
    api::status::{OVER_LIMIT, PRUNE_HELD, Status},
    decide::{Keep, Memory, Seen, Wait},
    model::{Name, ObjectKey, PruneLimit},
    stored::{self, Removed},
};

#[derive(Default)]
pub struct Removals {
    permits: BTreeMap<ObjectKey, Permit>,
    awaited: usize,
    unfound: usize,
    within_limit: usize,
    last_number: u64,
    /// Each with the last number that it releases.
    ids: VecDeque<(String, u64)>,
    /// The number of replicas when no removal last awaited a permit. What the same change adds must
    /// not raise a percentage.
    replicas: Option<usize>,
    record: Removed,
    /// The slot of each removal that counts, by namespace.
    counted_in: BTreeMap<Name, Vec<i64>>,
    /// Why the limit holds the awaited removals. Empty while that is only known from the stored status.
    over_limit: Option<String>,
    hold: Option<HeldRemovals>,
    /// `hold` tells of the permits as they are.
    is_stated: bool,
    /// The latest ID may not cover all that is held.
    any_joined: bool,
    /// Since the last judgement, which was by this limit, no permit has changed.
    judged_by: Option<PruneLimit>,
    /// The number of awaited permits when their causes were last counted. `None` once one has joined.
    counted: Option<usize>,
    /// A cut status tells of an approval to keep, and cannot list all that it was for.
    keeps_the_rest: bool,
}

/// Whether the removal of an unwanted object counts against a limit.
fn is_limited(cx: &Context, key: &ObjectKey, entry: &Entry) -> bool {
    let may_exist = entry.sight.observed().is_some() || entry.sight.memory() != Memory::Nothing;
    cx.prune_limit().is_some()
        && may_exist
        && cx.foresee(key, entry).removes()
        && cx.may_hold(key, entry)
}

impl Removals {
    /// The reason of the condition `PruneHeld`.
    pub fn reason(&self) -> &'static str {
        if self.is_over_limit() {
            OVER_LIMIT
        } else {
            "NothingFound"
        }
    }

    pub fn hold(&self) -> Option<&HeldRemovals> {
        self.hold.as_ref()
    }

    pub fn permit(&self, key: &ObjectKey) -> Option<Permit> {
        self.permits.get(key).copied()
    }

    /// The permit, if the status has to tell the next process of it.
    pub fn reported(&self, key: &ObjectKey) -> Option<Permit> {
        self.permit(key)
            .filter(|permit| permit.message().is_some() || self.number_if_held(*permit).is_some())
    }

    fn number_if_held(&self, permit: Permit) -> Option<u64> {
        match permit {
            Permit::Awaited(number) if self.is_over_limit() => Some(number),
            Permit::NothingFound(number) => Some(number),
            _ => None,
        }
    }

    pub(in crate::objects) fn is_over_limit(&self) -> bool {
        self.over_limit.is_some()
    }

    pub fn any_left(&self) -> bool {
        !self.permits.is_empty()
    }

    /// Whether the record is about to change again.
    pub fn are_under_way(&self) -> bool {
        self.within_limit > 0
    }

    pub(in crate::objects) fn any_awaited(&self) -> bool {
        self.awaited > 0
    }

    /// What the resource's annotation should be.
    pub fn record(&self) -> &Removed {
        &self.record
    }

    pub(in crate::objects) fn set(&mut self, key: &ObjectKey, permit: Option<Permit>) {
        let old = match permit {
            Some(permit) => self.permits.insert(key.clone(), permit),
            None => self.permits.remove(key),
        };
        for (permit, step) in [(permit, 1), (old, -1)] {
            let count = match permit {
                Some(Permit::Awaited(_)) => &mut self.awaited,
                Some(Permit::NothingFound(_)) => &mut self.unfound,
                Some(Permit::WithinLimit) => &mut self.within_limit,
                _ => continue,
            };
            *count = count.saturating_add_signed(step);
        }
        self.judged_by.take_if(|_| old != permit);
        self.is_stated &= old == permit;
    }

    /// Follows an object into a new state.
    pub(in crate::objects) fn note(
        &mut self,
        cx: &Context,
        key: &ObjectKey,
        entry: &Entry,
        state: &State,
    ) {
        if self.permits.is_empty() && entry.is_wanted() {
            return;
        }
        let stays = matches!(state, State::Kept(keep) if !matches!(keep, Keep::Grace | Keep::Limit | Keep::NothingFound));
        let is_undecided = matches!(state, State::Waiting(wait) if !matches!(wait, Wait::Limit | Wait::Dependency(_)));
        let permit = match self.permit(key) {
            _ if entry.is_wanted() || *state == State::Dormant => None,
            Some(Permit::Approved | Permit::Keep) => return,
            // What the status has told stands until the object has been seen.
            Some(_) if matches!(entry.sight.seen(), Seen::NeedsRead) => return,
            Some(Permit::NothingFound(_))
                if is_undecided || *state == State::Kept(Keep::NothingFound) =>
            {
                return;
            }
            _ if *state == State::Kept(Keep::NothingFound) => {
                Some(Permit::NothingFound(self.next_number()))
            }
            _ if stays || !is_limited(cx, key, entry) => None,
            Some(Permit::Awaited(_) | Permit::WithinLimit) => return,
            _ => Some(Permit::Awaited(self.next_number())),
        };
        self.set(key, permit);
    }

    fn next_number(&mut self) -> u64 {
        (self.last_number, self.counted, self.any_joined) = (self.last_number + 1, None, true);
        self.last_number
    }

    /// Takes in what an earlier process stored. `listed` has the permits of the status's entries.
    pub(in crate::objects) fn load(
        &mut self,
        cx: &Context,
        status: &Status,
        listed: &[(&ObjectKey, Permit)],
    ) {
        let stored = cx.resource.records.removed.clone();
        for (slot, count) in stored.before {
            let known = self.record.before.entry(slot).or_default();
            *known = count.max(*known);
        }
        self.record.held_of = stored.held_of;
        self.replicas = self
            .replicas
            .or(usize::try_from(status.size).ok().filter(|size| *size > 0));
        // A standby has judged without knowing what the leader removed, or what it held under an ID.
        let number = Permit::Awaited(self.next_number());
        self.reissue(|permit| permit.keep().is_none().then_some(number));
        listed
            .iter()
            .for_each(|(key, permit)| self.set(key, Some(*permit)));

        let message = status.notice(PRUNE_HELD);
        let id = message.and_then(stored::hold::id);
        self.ids = id.map(|id| (id.to_owned(), 0)).into_iter().collect();
        self.hold = message.map(|message| HeldRemovals {
            count: stored::hold::count(message),
            summary: String::new(),
            message: message.into(),
            finds_nothing: self.unfound > 0,
        });
        let reason = status.condition(PRUNE_HELD).map(|held| &*held.reason);
        (self.over_limit, self.is_stated) = ((reason == Some(OVER_LIMIT)).then(String::new), false);
        let was_keeping = listed.iter().any(|(_, permit)| *permit == Permit::Keep)
            || id.is_some() && id == cx.resource.approved_keep.as_deref();
        self.keeps_the_rest = was_keeping && (status.processed_items.len() as i64) < status.size;
        self.judged_by = None;
    }

    fn reissue(&mut self, new: impl Fn(Permit) -> Option<Permit>) {
        let changed = self
            .permits
            .iter()
            .filter_map(|(key, old)| Some((key.clone(), new(*old)?)));
        for (key, permit) in changed.collect::<Vec<_>>() {
            self.set(&key, Some(permit));
        }
    }

    fn release(&mut self, last: u64, permit: Permit) {
        let is_over_limit = self.is_over_limit();
        self.reissue(|old| match old {
            Permit::Awaited(number) if is_over_limit || last == u64::MAX => {
                (number <= last).then_some(permit)
            }
            Permit::NothingFound(number) if permit != Permit::WithinLimit => {
                (number <= last).then_some(permit)
            }
            _ => None,
        });
    }

    /// Returns whether any permit was given.
    fn follow_approval(&mut self, cx: &Context) -> bool {
        let resource = &cx.resource;
        let mut any = false;
        for (id, permit) in [
            (&resource.approved_keep, Permit::Keep),
            (&resource.approved_prune, Permit::Approved),
        ] {
            if let Some(at) = id
                .as_deref()
                .and_then(|id| self.ids.iter().position(|(known, _)| known == id))
            {
                self.release(self.ids[at].1, permit);
                self.ids.drain(..=at);
                self.counted_in.clear();
                // Someone has seen the earlier removals too.
                (self.record.before, self.counted, self.judged_by, any) =
                    (BTreeMap::new(), None, None, true);
            }
        }
        any
    }

    /// `is_due` is whether any removal waits for nothing else. Returns whether the objects that
    /// have been held must be looked at again.
    pub(in crate::objects) fn judge(
        &mut self,
        cx: &Context,
        (entries, selectors): (&Entries, &Selectors),
        is_due: bool,
    ) -> bool {
        // A cordon freezes the entries of the status, so they could not carry an approval over a restart.
        let mut released = !cx.is_cordoned() && self.follow_approval(cx);
        let knows_all = cx.targets.all_planned() && !cx.is_searching();
        if knows_all && std::mem::take(&mut self.keeps_the_rest) {
            self.release(u64::MAX, Permit::Keep);
            released = true;
        }
        released |= self.judge_limit(cx, entries, knows_all, is_due);
        if self.unfound == 0 && !self.is_over_limit() {
            self.hold = None;
            self.ids.clear();
        } else if !self.is_stated
            && knows_all
            && !cx.is_cordoned()
            && self.over_limit.as_ref().is_none_or(|why| !why.is_empty())
        {
            self.state_hold(cx, entries, selectors);
        }
        released
    }

    /// The hold's message has to be made again.
    pub(in crate::objects) fn restate(&mut self) {
        self.is_stated = false;
    }
}
