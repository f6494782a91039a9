//! `stages`: which replicas lack a change, and how far that change may go.
//!
//! What is left to do follows from the digests on the replicas. Only the stage in force and its
//! clock are stored, and a stage is stored before any of its writes.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::RangeBounds,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{applied, replaces};
use crate::{
    aggregate::{Entry, State, Trouble},
    decide::{Keep, Seen, Wait, Wanted},
    model::{Digest, ObjectKey, Reason, observed::Observed, quick_hash},
    objects::{context::Context, line::Entries},
    plan::{StageWait, TargetPlan},
    stored::{Progress, approval::Id},
};

/// A wait is measured by the time of day, so that is looked at now and then.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Stages {
    outdated: HashMap<ObjectKey, Outdated>,
    /// By stage: how many are outdated, and the sum of their prints.
    sums: BTreeMap<usize, (usize, u64)>,
    /// Those that have come to lack this very content since the last judgement.
    new: HashSet<ObjectKey>,
    /// `new` has held up the others since then, even if it is empty again.
    has_held_up: bool,
    /// Since then, one has come to be wanted as it is.
    has_gone_back: bool,
    /// Those of which only a read or a condition can tell.
    unknown: HashSet<ObjectKey>,
    /// `progress` is this process's own, and has been compared with the stored one.
    is_judged: bool,
    progress: Option<Progress>,
    timer: Option<Instant>,
}

/// A replica that lacks a change.
#[derive(Clone, Copy, PartialEq)]
struct Outdated {
    stage: usize,
    /// Stands for what it should have. Its UID goes in, so that no Secret's value can be guessed from it.
    print: u64,
    /// Stands for what it has.
    had: u64,
    applied_at: i64,
}

/// Where a rollout stands, while a later stage is still to come.
#[derive(Clone, Debug, PartialEq)]
pub struct RollingOut {
    /// Counted from one.
    pub stage: usize,
    /// What comes before the next stage: `Writing`, `Waiting` or `AwaitingApproval`.
    pub reason: &'static str,
    pub message: String,
    /// When the stage was done, and when the next begins if that needs no approval.
    pub done_at: Option<Timestamp>,
    pub next_at: Option<Timestamp>,
}

/// The items that would change what the resource itself has written.
fn changes<'a>(cx: &'a Context, entry: &'a Entry) -> impl Iterator<Item = &'a Wanted> {
    let own = entry
        .sight
        .observed()
        .filter(|it| applied(cx, it).next().is_some());
    entry.wanted().iter().filter(move |wanted| {
        !wanted.skipped
            && wanted.after_applier == 0
            && own.is_some_and(|observed| replaces(cx, wanted, observed))
    })
}

/// A part without a digest was taken over, as from a restore, and has the time of another's write.
fn applied_at(cx: &Context, observed: &Observed) -> i64 {
    let times = observed
        .parts_of(cx.spec.owner)
        .filter(|part| part.digest.is_some())
        .filter_map(|part| part.applied_at);
    times.max().map_or(0, Timestamp::as_second)
}

fn print_of(entry: &Entry) -> Option<u64> {
    let digests = (entry.wanted().iter()).map(|wanted| wanted.item.content.digest.bytes());
    let uid = entry.sight.observed()?.uid.as_bytes();
    Some(Digest::of(&Vec::from_iter(digests.chain([uid]))).number())
}

fn had(cx: &Context, observed: &Observed) -> u64 {
    quick_hash(Vec::from_iter(applied(cx, observed)))
}

impl Outdated {
    fn of(cx: &Context, entry: &Entry) -> Option<Self> {
        let observed = entry.sight.observed()?;
        let target = &changes(cx, entry).next()?.item.target;
        // An object that several targets share is in no stage of its own, so it comes last.
        let is_shared = entry
            .wanted()
            .iter()
            .any(|other| other.item.target != *target);
        let target = cx.spec.target(&cx.cluster, target).filter(|_| !is_shared);
        Some(Self {
            stage: target.map_or(cx.spec.rollout.last_stage(), |target| {
                (cx.spec.rollout).stage_of(&target.tenant, target.namespace.as_deref())
            }),
            print: print_of(entry)?,
            had: had(cx, observed),
            applied_at: applied_at(cx, observed),
        })
    }
}

impl Stages {
    /// For an object that has a new state, or with `None` has left the ledger.
    pub(crate) fn note(&mut self, cx: &Context, key: &ObjectKey, entry: Option<&Entry>) {
        // A source that is deleted and made again ends no rollout.
        if entry.is_some_and(|it| !it.is_wanted() && it.grace_until > Some(cx.now.at)) {
            self.unknown.remove(key);
            return;
        }
        let entry = entry.filter(|entry| {
            cx.spec.rollout.last_stage() > 0
                && entry.is_wanted()
                && *entry.state() != State::Dormant
        });
        if entry.is_none() && self.outdated.is_empty() && self.unknown.is_empty() {
            return;
        }
        let is_unread = entry.is_some_and(|entry| matches!(entry.sight.seen(), Seen::NeedsRead));
        let is_unchecked = |entry: &Entry| {
            changes(cx, entry).any(|wanted| {
                cx.spec.policy_of(&wanted.item).condition.is_some()
                    && !wanted.is_checked_on(entry.sight.observed().map(|it| &**it))
            })
        };
        match entry.filter(|entry| entry.trouble() == Some(Trouble::Pending)) {
            Some(entry) if is_unread || is_unchecked(entry) => self.unknown.insert(key.clone()),
            _ => self.unknown.remove(key),
        };
        let new = entry.and_then(|entry| Outdated::of(cx, entry));
        let old = match new {
            Some(new) => self.outdated.insert(key.clone(), new),
            None => self.outdated.remove(key),
        };
        match new.map(|new| old.is_none_or(|old| old.print != new.print)) {
            Some(true) => self.has_held_up |= self.new.insert(key.clone()),
            Some(false) => {}
            None => _ = self.new.remove(key),
        }
        if let Some(new) = new {
            let (count, sum) = self.sums.entry(new.stage).or_default();
            (*count, *sum) = (*count + 1, sum.wrapping_add(new.print));
        }
        if let Some(old) = old {
            let observed = entry.and_then(|entry| entry.sight.observed());
            self.has_gone_back |=
                new.is_none() && observed.is_some_and(|it| had(cx, it) == old.had);
            let (count, sum) = self.sums.entry(old.stage).or_default();
            (*count, *sum) = (*count - 1, sum.wrapping_sub(old.print));
        }
    }

    fn count(&self, stages: impl RangeBounds<usize>) -> usize {
        self.sums.range(stages).map(|(_, (count, _))| count).sum()
    }

    fn print_after(&self, stage: usize) -> u64 {
        let later = self.sums.range(stage + 1..);
        later.fold(0, |all, (_, (_, sum))| all.wrapping_add(*sum))
    }

    /// The state of an object that must not be changed yet.
    pub(super) fn stops(&self, cx: &Context, entry: &Entry) -> Option<State> {
        let outdated = Outdated::of(cx, entry).filter(|_| cx.spec.rollout.last_stage() > 0)?;
        let known = self.outdated.get(&entry.wanted()[0].item.key);
        let is_current = self.is_judged
            && self.new.is_empty()
            && known.is_some_and(|it| it.print == outdated.print);
        let stored = cx
            .resource
            .records
            .rollout
            .map(|stored| (stored.id, stored.stage));
        match self.progress.filter(|_| is_current) {
            Some(progress) if outdated.stage > progress.stage => Some(State::Kept(Keep::Stage)),
            Some(progress) if stored == Some((progress.id, progress.stage)) => None,
            _ => Some(State::Waiting(Wait::Stage)),
        }
    }

    /// Another process may have moved the rollout on, so what is stored counts again.
    pub(crate) fn forget_progress(&mut self) {
        (self.is_judged, self.progress, self.timer) = (false, None, None);
    }

    /// Begins, moves on or ends the rollout. Returns whether the objects that wait must look again.
    pub(crate) fn judge(&mut self, cx: &Context, entries: &Entries) -> bool {
        self.timer = None;
        let is_known = cx.targets.all_planned() && !cx.is_searching() && self.unknown.is_empty();
        // A start at which a source cannot be read must not end the rollout of that source.
        let stored = cx.resource.records.rollout.filter(|_| !self.is_judged);
        let may_be_hidden = stored.is_some_and(|stored| {
            let mut failures = cx.targets.plans().flat_map(|plan| &plan.failures);
            self.outdated.is_empty() && !cx.targets.plans().all(TargetPlan::is_complete)
                || failures.any(|it| it.reason == Reason::Unavailable)
                    && !self.continues(cx, entries, &stored)
        });
        if !is_known || may_be_hidden || cx.is_cordoned() && self.is_judged {
            return false;
        }
        let (was_judged, before) = (std::mem::replace(&mut self.is_judged, true), self.progress);
        let has_new = !std::mem::take(&mut self.new).is_empty();
        let has_gone_back = std::mem::take(&mut self.has_gone_back);
        let earlier = if was_judged {
            before
        } else {
            cx.resource.records.rollout
        };
        let is_newer = |earlier: &Progress| {
            if was_judged {
                // A namespace that is relabelled into the last stage has not been let through.
                let last = cx.spec.rollout.last_stage();
                has_new || earlier.stage == last && self.count(last..) > earlier.changes
            } else {
                !self.continues(cx, entries, earlier)
            }
        };
        self.progress = match earlier {
            _ if self.outdated.is_empty() => None,
            // One namespace says nothing of the others.
            Some(earlier) if cx.is_partial => Some(earlier),
            Some(earlier) if !is_newer(&earlier) => Some(self.advance(cx, earlier)),
            _ => {
                let is_under_way =
                    |it: &Progress| it.stage < cx.spec.rollout.last_stage() || has_gone_back;
                let earlier = earlier.filter(is_under_way);
                let is_revert = earlier.is_some_and(|earlier| {
                    let is_unseen = || !was_judged && self.has_old_replicas(cx, entries, &earlier);
                    let mut later = self.outdated.values().filter(|it| it.stage > 0);
                    // A revert leaves only those outdated that the rollout itself has written.
                    later.all(|it| it.applied_at > earlier.began_after)
                        && (has_gone_back || is_unseen())
                });
                let opened = match earlier.filter(|_| is_revert) {
                    Some(earlier) => {
                        self.open(cx, cx.spec.rollout.last_stage(), earlier.began_after)
                    }
                    None => self.begin(cx, entries, earlier),
                };
                Some(self.advance(cx, opened))
            }
        };
        let next = self.progress.and_then(|progress| next_at(cx, &progress));
        self.timer = next.filter(|next| *next > cx.now.time_of_day).map(|next| {
            let left = cx.now.time_of_day.duration_until(next).unsigned_abs();
            cx.now.at + left.min(LONGEST_SLEEP)
        });
        let place = |progress: Option<Progress>| progress.map(|it| (it.id, it.stage));
        std::mem::take(&mut self.has_held_up)
            || !was_judged
            || place(before) != place(self.progress)
    }

    /// Whether nothing is outdated that the process which stored this did not know of.
    fn continues(&self, cx: &Context, entries: &Entries, stored: &Progress) -> bool {
        let is_the_same_change = match stored.stage < cx.spec.rollout.last_stage() {
            true => stored.waiting == self.print_after(stored.stage),
            false => entries
                .iter()
                .any(|(_, it)| print_of(it) == Some(stored.waiting)),
        };
        is_the_same_change
            && self.count(stored.stage..=stored.stage) <= stored.changes
            && self.count(..stored.stage) <= stored.passed_over
            && (stored.done_at.is_none() || self.count(stored.stage..=stored.stage) == 0)
    }

    /// Whether what is wanted now is what replicas of the same name have had since before the
    /// rollout. That is all there is to show of a revert that no process saw.
    fn has_old_replicas(&self, cx: &Context, entries: &Entries, stored: &Progress) -> bool {
        let is_old = |it: &Arc<Observed>| applied_at(cx, it) <= stored.began_after;
        let old: HashSet<_> = (entries.iter())
            .filter(|(_, it)| it.is_wanted() && it.is_intact(&cx.spec))
            .filter(|(_, it)| it.sight.observed().is_some_and(is_old))
            .map(|(key, _)| (&key.group_kind, &key.name))
            .collect();
        let mut later = self.outdated.iter().filter(|(_, it)| it.stage > 0);
        later.all(|(key, _)| old.contains(&(&key.group_kind, &key.name)))
    }

    fn begin(&self, cx: &Context, entries: &Entries, earlier: Option<Progress>) -> Progress {
        let Some(earlier) = earlier else {
            let all = entries
                .iter()
                .filter_map(|(_, entry)| entry.sight.observed());
            let newest = all.map(|observed| applied_at(cx, observed)).max();
            return self.open(cx, 0, newest.unwrap_or_default());
        };
        let unreached = self
            .outdated
            .values()
            .map(|it| (it.stage, it.applied_at))
            .max();
        let newest = unreached.map_or(0, |(_, applied_at)| applied_at);
        self.open(cx, 0, earlier.began_after.max(newest))
    }

    fn open(&self, cx: &Context, stage: usize, began_after: i64) -> Progress {
        let place = (
            &cx.resource.uid,
            &cx.resource.version,
            stage,
            self.print_after(stage),
        );
        Progress {
            stage,
            id: Id::of_stage(quick_hash(place)),
            changes: self.count(stage..=stage),
            done_at: None,
            passed_over: self.count(..stage),
            waiting: self
                .outdated
                .values()
                .map(|it| it.print)
                .min()
                .unwrap_or_default(),
            began_after,
        }
    }

    fn advance(&self, cx: &Context, mut progress: Progress) -> Progress {
        let (now, last) = (cx.now.time_of_day, cx.spec.rollout.last_stage());
        loop {
            // With no replica left for later stages, there is nothing to wait for.
            if self.count(progress.stage + 1..) == 0 && progress.stage != last {
                progress = self.open(cx, last, progress.began_after);
            }
            let stage = progress.stage;
            let is_done = stage < last && self.count(stage..=stage) == 0;
            progress.done_at = is_done.then(|| progress.done_at.unwrap_or(now.as_millisecond()));
            // Each write of the last stage would otherwise change the record.
            if stage < last {
                progress.waiting = self.print_after(stage);
                progress.changes = progress.changes.max(self.count(stage..=stage));
                progress.passed_over = self.count(..stage);
            }
            let is_over = next_at(cx, &progress).is_some_and(|next| next <= now)
                || cx.resource.approves(progress.id);
            if stage == last || !is_over || cx.is_cordoned() {
                return progress;
            }
            progress = self.open(cx, stage + 1, progress.began_after);
        }
    }

    pub(crate) fn next_timer(&self) -> Option<Instant> {
        self.timer
    }

    /// What to store. `None` while that is not known.
    pub(crate) fn record(&self) -> Option<Option<Progress>> {
        self.is_judged.then_some(self.progress)
    }

    /// Whether any replica lacks a change that goes by stages.
    pub fn is_under_way(&self) -> bool {
        !self.outdated.is_empty()
    }

    /// Counted from one.
    pub fn stage_of(&self, key: &ObjectKey) -> Option<usize> {
        Some(self.outdated.get(key)?.stage + 1)
    }

    pub fn rolling_out(&self, cx: &Context) -> Option<RollingOut> {
        let progress = self.progress?;
        let (wait, stage) = (
            cx.spec.rollout.wait_after(progress.stage)?,
            progress.stage + 1,
        );
        let (next, next_at) = (stage + 1, next_at(cx, &progress));
        let command = progress.id.after(&cx.spec.id.command("approve"));
        let replicas = format!(
            "{} {}",
            progress.changes,
            if progress.changes == 1 {
                "replica"
            } else {
                "replicas"
            }
        );
        let (reason, rest) = match (progress.done_at, next_at, wait) {
            (None, _, StageWait::For(time)) => (
                "Writing",
                format!(
                    "is changing {replicas}; stage {next} begins {time:?} after the last of them, or at once with {command}"
                ),
            ),
            (None, _, StageWait::Approval) => (
                "Writing",
                format!("is changing {replicas}; stage {next} waits for {command}"),
            ),
            (Some(_), Some(at), _) => (
                "Waiting",
                format!(
                    "has changed {replicas}; stage {next} begins at {at:.0}, or at once with {command}"
                ),
            ),
            (Some(_), None, _) => (
                "AwaitingApproval",
                format!("has changed {replicas}; stage {next} waits for {command}"),
            ),
        };
        Some(RollingOut {
            message: format!(
                "stage {stage} of {} {rest}",
                cx.spec.rollout.last_stage() + 1
            ),
            done_at: progress
                .done_at
                .and_then(|at| Timestamp::from_millisecond(at).ok()),
            stage,
            reason,
            next_at,
        })
    }
}

/// When the next stage begins by itself.
fn next_at(cx: &Context, progress: &Progress) -> Option<Timestamp> {
    let StageWait::For(time) = cx.spec.rollout.wait_after(progress.stage)? else {
        return None;
    };
    Timestamp::from_millisecond(progress.done_at?)
        .ok()?
        .saturating_add(time)
        .ok()
}
