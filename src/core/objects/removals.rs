//! Holds: which unwanted replicas may go now, and which wait for an approval.
//!
//! A removal is held because something finds nothing (see `selectors`), or by the prune limit.
//!
//! For the limit, removals are judged together, once every target is planned. If they and those of the last ten
//! minutes are within the limit, all go. Otherwise none does, and time stands still for the hold:
//! it ends only by an approval, or because fewer are unwanted.
//!
//! An approval names an ID. Each ID stands for the replicas that were held when it was made, so it
//! releases none that joined later. The status and one annotation carry a hold to the next process.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{context::Context, schedule::Entries, selectors::Selectors};
use crate::{
    aggregate::{Entry, State},
    api::{
        CAPSULE_GROUP,
        status::{OVER_LIMIT, PRUNE_HELD, Status},
    },
    decide::{Keep, Memory, Seen, Wait},
    model::{Name, ObjectKey, PruneLimit, ResourceId, quick_hash},
};

const WINDOW_SECONDS: i64 = 600;
/// Removals are remembered by the half minute.
const SLOT_SECONDS: i64 = 30;
/// An approval that goes through Git may name an ID that later removals have replaced.
const IDS_KEPT: usize = 64;
const ID_FLAG: &str = " --id ";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permit {
    /// Not given yet. Replicas are numbered as they become unwanted.
    Awaited(u64),
    /// Only an approval gives it, whatever the limit.
    NothingFound(u64),
    WithinLimit,
    Approved,
    /// The replica is to be disowned.
    Keep,
}

#[derive(Clone, PartialEq)]
pub struct Hold {
    pub count: usize,
    /// How many, and why. Empty while the hold is only known from the stored status.
    pub summary: String,
    /// The summary, and the commands that release the hold.
    pub message: String,
    /// Some are held because a selector or a reference finds nothing.
    pub finds_nothing: bool,
}

/// The annotation `marks::REMOVALS`.
#[derive(Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    /// How many went before each time, in seconds since 1970.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    before: BTreeMap<i64, u32>,
    /// During a hold: the replicas that a percentage refers to, and the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_of: Option<(u32, String)>,
}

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
    record: Record,
    /// The slot of each removal that counts, by namespace.
    counted_in: BTreeMap<Name, Vec<i64>>,
    /// Why the limit holds the awaited removals. Empty while that is only known from the stored status.
    over_limit: Option<String>,
    hold: Option<Hold>,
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

impl Permit {
    /// How the message of an entry of the status ends, once its removal has been approved.
    pub fn message(self) -> Option<&'static str> {
        match self {
            Self::Approved => Some("its removal is approved"),
            Self::Keep => Some("it is being disowned, as approved"),
            Self::Awaited(_) | Self::NothingFound(_) | Self::WithinLimit => None,
        }
    }

    /// Why a replica stays, if the permit is one that is held.
    pub fn keep(self) -> Option<Keep> {
        match self {
            Self::Awaited(_) => Some(Keep::Limit),
            Self::NothingFound(_) => Some(Keep::NothingFound),
            _ => None,
        }
    }

    /// The permit that an entry of the status with this message had.
    pub fn listed(message: &str) -> Option<Self> {
        let mut approved = [Self::Approved, Self::Keep].into_iter();
        let held = || {
            let mut holds = [Self::Awaited(0), Self::NothingFound(0)].into_iter();
            holds.find(|permit| {
                permit
                    .keep()
                    .is_some_and(|keep| message == keep.to_string())
            })
        };
        approved
            .find(|permit| permit.message().is_some_and(|own| message.ends_with(own)))
            .or_else(held)
    }

    /// Whether the message of an entry names the hold or its approval, and no other reason to stay.
    pub(super) fn is_all_that_is_said(message: &str) -> bool {
        Self::listed(message)
            .is_some_and(|permit| permit.message().is_none_or(|own| own == message))
    }
}

/// The ID in the message of `PruneHeld`.
pub fn hold_id(message: &str) -> Option<&str> {
    message.rsplit_once(ID_FLAG)?.1.split('`').next()
}

/// The number of replicas in the message of `PruneHeld`. Capsule's CRDs keep no other count.
pub fn hold_count(message: &str) -> usize {
    message
        .split(' ')
        .next()
        .and_then(|count| count.parse().ok())
        .unwrap_or_default()
}

pub fn approve_command(resource: &ResourceId) -> String {
    let namespace = resource
        .namespace()
        .map_or_else(String::new, |namespace| format!("{namespace}/"));
    let group = match resource.group() {
        CAPSULE_GROUP => String::new(),
        group => format!(" --api-group {group}"),
    };
    format!(
        "tenant-replicator approve {namespace}{}{group}",
        resource.name()
    )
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

    pub fn hold(&self) -> Option<&Hold> {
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

    pub(super) fn is_over_limit(&self) -> bool {
        self.over_limit.is_some()
    }

    pub(super) fn counts(&self, namespace: &Name) -> bool {
        self.counted_in.contains_key(namespace)
    }

    /// What was removed from a namespace just before its deletion would have gone anyway.
    pub(super) fn discount(&mut self, namespace: &Name) {
        for slot in self.counted_in.remove(namespace).unwrap_or_default() {
            self.record
                .before
                .entry(slot)
                .and_modify(|count| *count = count.saturating_sub(1));
            self.judged_by = None;
        }
        self.record.before.retain(|_, count| *count > 0);
    }

    pub fn any_left(&self) -> bool {
        !self.permits.is_empty()
    }

    /// Whether the record is about to change again.
    pub fn are_under_way(&self) -> bool {
        self.within_limit > 0
    }

    pub(super) fn any_awaited(&self) -> bool {
        self.awaited > 0
    }

    /// What the resource's annotation should be.
    pub fn record(&self) -> Option<String> {
        (self.record != Record::default()).then(|| crate::plan::json(&self.record))
    }

    pub(super) fn set(&mut self, key: &ObjectKey, permit: Option<Permit>) {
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
    pub(super) fn note(&mut self, cx: &Context, key: &ObjectKey, entry: &Entry, state: &State) {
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

    pub(super) fn note_removed(&mut self, cx: &Context, key: &ObjectKey) {
        if self.permit(key) == Some(Permit::WithinLimit) {
            self.set(key, Some(Permit::Approved));
            let slot = (cx.now.time_of_day.as_second() / SLOT_SECONDS + 1) * SLOT_SECONDS;
            let count = self.record.before.entry(slot).or_default();
            *count = count.saturating_add(1);
            if !key.namespace.is_empty() {
                self.counted_in
                    .entry(key.namespace.clone())
                    .or_default()
                    .push(slot);
            }
        }
    }

    /// Takes in what an earlier process stored. `listed` has the permits of the status's entries.
    pub(super) fn take_over(
        &mut self,
        cx: &Context,
        status: &Status,
        listed: &[(&ObjectKey, Permit)],
    ) {
        let stored = cx.resource.stored_removals.as_deref();
        let stored: Record = stored
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        for (slot, count) in stored.before {
            let known = self.record.before.entry(slot).or_default();
            *known = count.max(*known);
        }
        self.record.held_of = stored.held_of;
        self.replicas = self
            .replicas
            .or(usize::try_from(status.size).ok().filter(|size| *size > 0));
        // A standby has judged without knowing what the leader removed.
        let number = Permit::Awaited(self.next_number());
        self.reissue(|permit| (permit == Permit::WithinLimit).then_some(number));
        listed
            .iter()
            .for_each(|(key, permit)| self.set(key, Some(*permit)));

        let message = status.notice(PRUNE_HELD);
        let id = message.and_then(hold_id);
        self.ids = id.map(|id| (id.to_owned(), 0)).into_iter().collect();
        self.hold = message.map(|message| Hold {
            count: hold_count(message),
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
    pub(super) fn judge(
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

    /// Returns whether the awaited removals fit the limit.
    fn judge_limit(
        &mut self,
        cx: &Context,
        entries: &Entries,
        knows_all: bool,
        is_due: bool,
    ) -> bool {
        if self.awaited == 0 {
            self.end_limit();
            self.replicas = knows_all.then(|| entries.live()).or(self.replicas);
        }
        let is_news = self.judged_by != cx.prune_limit();
        let may_judge = knows_all
            && !cx.is_cordoned()
            && self.awaited > 0
            && (is_due || self.is_over_limit() && is_news);
        let Some(limit) = cx.prune_limit().filter(|_| may_judge) else {
            return false;
        };
        if !self.is_over_limit() {
            let since = cx.now.time_of_day.as_second() - WINDOW_SECONDS;
            self.record.before.retain(|slot, _| *slot > since);
            self.counted_in
                .retain(|_, slots| slots.iter().any(|slot| *slot > since));
        }
        let gone: usize = self
            .record
            .before
            .values()
            .map(|count| *count as usize)
            .sum();
        let going = self.awaited + self.within_limit;
        let replicas = match &self.record.held_of {
            Some((replicas, _)) => *replicas as usize,
            None => self.replicas.unwrap_or(usize::MAX).min(entries.live()) + gone,
        }
        .max(going + gone);
        if going + gone <= limit.of(replicas) {
            self.release(u64::MAX, Permit::WithinLimit);
            self.end_limit();
            return true;
        }
        self.keep_holding(cx, entries, limit, replicas, gone + self.within_limit);
        false
    }

    fn end_limit(&mut self) {
        self.is_stated &= self.over_limit.take().is_none();
        (self.record.held_of, self.counted) = (None, None);
    }

    /// The hold's message has to be made again.
    pub(super) fn restate(&mut self) {
        self.is_stated = false;
    }

    fn state_hold(&mut self, cx: &Context, entries: &Entries, selectors: &Selectors) {
        let limited = self
            .over_limit
            .as_ref()
            .map(|summary| (self.awaited, summary.clone()));
        let unfound = (self.unfound > 0).then(|| {
            let summary = format!(
                "{} of {} replicas would be removed, because {}",
                self.unfound,
                entries.live(),
                selectors.why_held(cx)
            );
            (self.unfound, summary)
        });
        let (count, summary) = match (limited, unfound) {
            (Some((some, first)), Some((more, second))) => (
                some + more,
                format!("{} replicas are held: {first}; {second}", some + more),
            ),
            (one, other) => one.or(other).unwrap_or_default(),
        };
        if std::mem::take(&mut self.any_joined) || self.ids.is_empty() {
            self.renew_id(cx);
        }
        let (command, id) = (
            approve_command(&cx.spec.id),
            self.ids.back().map_or("", |(id, _)| id),
        );
        let (keep, remove) = (
            format!("`{command} --keep{ID_FLAG}{id}`"),
            format!("`{command}{ID_FLAG}{id}`"),
        );
        // A deletion cannot be taken back.
        let ways = match cx.resource.deleting {
            true => format!(
                "to keep them, run {keep} and then apply the resource again, which takes them back; to remove them, run {remove}"
            ),
            false => format!(
                "revert the change, go on with {remove}, or leave them in place with {keep}"
            ),
        };
        self.hold = Some(Hold {
            message: format!("{summary}; {ways}"),
            finds_nothing: self.unfound > 0,
            count,
            summary,
        });
        self.is_stated = true;
    }

    fn keep_holding(
        &mut self,
        cx: &Context,
        entries: &Entries,
        limit: PruneLimit,
        replicas: usize,
        gone: usize,
    ) {
        let mut cause = self.record.held_of.take().map(|(_, cause)| cause);
        if self
            .counted
            .is_none_or(|counted| 2 * self.awaited < counted)
        {
            self.counted = Some(self.awaited);
            cause = self.main_cause(cx, entries).or(cause);
            self.any_joined = true;
        }
        let (count, cause) = (self.awaited, cause.unwrap_or_default());
        let mut summary = format!("{count} of {replicas} replicas would be removed");
        if gone > 0 {
            summary += &format!(" after {gone} others within ten minutes");
        }
        summary += &match limit {
            PruneLimit::Count(_) => format!(", and the prune limit is {limit}"),
            PruneLimit::Percent(_) => format!(
                ", and the prune limit of {limit} allows {}",
                limit.of(replicas)
            ),
        };
        if !cause.is_empty() {
            summary += &format!("; cause: {cause}");
        }
        (self.over_limit, self.is_stated) = (Some(summary), false);
        self.record.held_of = Some((replicas as u32, cause));
        self.judged_by = Some(limit);
    }

    fn awaiting(&self) -> impl Iterator<Item = (&ObjectKey, u64)> {
        self.permits
            .iter()
            .filter_map(|(key, permit)| match permit {
                Permit::Awaited(number) => Some((key, *number)),
                _ => None,
            })
    }

    /// An approval changes the resource's version, so no later hold gets an ID that was approved.
    fn renew_id(&mut self, cx: &Context) {
        let numbers = self
            .permits
            .values()
            .filter_map(|permit| self.number_if_held(*permit));
        let last = numbers.max().unwrap_or_default();
        if self.ids.back().is_none_or(|(_, covered)| *covered < last) {
            let hash = quick_hash((&cx.resource.uid, &cx.resource.version, last));
            self.ids
                .drain(..self.ids.len().saturating_sub(IDS_KEPT - 1));
            // The letter keeps YAML from reading the ID as a number.
            self.ids.push_back((format!("h{:010x}", hash >> 24), last));
        }
    }

    /// What has made the most replicas unwanted. `None` if all of them were so at the start.
    fn main_cause(&self, cx: &Context, entries: &Entries) -> Option<String> {
        if cx.resource.deleting {
            return Some("the resource's deletion".into());
        }
        let mut subjects = BTreeMap::<&Name, usize>::new();
        let causes = self
            .awaiting()
            .filter_map(|(key, _)| entries.get(key)?.cause.as_ref());
        for cause in causes.filter(|cause| !cause.subject.is_empty()) {
            *subjects.entry(&cause.subject).or_default() += 1;
        }
        let (subject, _) = subjects.iter().rev().max_by_key(|(_, count)| **count)?;
        Some(match subjects.len() - 1 {
            0 => format!("a change to {subject}"),
            others => format!("changes to {subject} and {others} more"),
        })
    }
}
