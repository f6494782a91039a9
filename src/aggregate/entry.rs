//! All that one resource knows of one object.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use smallvec::SmallVec;

use super::ledger::Standing;
use crate::{
    client::back_off,
    index::Cause,
    model::{Digest, Failure, observed::Observed, quick_hash},
    plan::{
        Item, Program,
        decide::{Memory, Seen},
        wanted::Wanted,
    },
    watch::replicas::Sighting,
    worker::{Outcome, Setback},
};

const MAX_BACK_OFF: Duration = Duration::from_secs(60);
/// A failure that may pass is reported only from this try on, so that a blip flips no condition.
const PATIENCE: u8 = 3;
/// This many repairs, each undone within `FIGHT_GAP`, are a fight.
const FIGHT_ROUNDS: u8 = 10;
const FIGHT_GAP: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Entry {
    /// Sorted by position.
    pub wanted: SmallVec<[Wanted; 1]>,
    /// The last sight of the object, kept for its entry even while `unsure`.
    pub observed: Option<Arc<Observed>>,
    pub unsure: bool,
    pub memory: Memory,
    /// Older sightings are outdated by what a job found.
    watermark: u64,
    /// The failure of a step other than an apply.
    pub failure: Option<Failure>,
    /// No step is taken until `due`.
    pub resting: bool,
    /// When what failed is tried again.
    pub due: Option<Instant>,
    pub attempts: u8,
    pub verify_namespace: bool,
    /// Jobs since it was last at rest, to notice one that gets nowhere.
    pub jobs: u16,
    repairs: u8,
    repaired_at: Option<Instant>,
    /// The change that the next write answers.
    pub cause: Option<Arc<Cause>>,
    /// The round of the barrier that must complete before it counts as settled.
    pub round: u32,
    /// Its source vanished, and may be back by then.
    pub grace_until: Option<Instant>,
    /// The tokens of items that were dropped for a reason of their own, so no failure holds them.
    pub released: Box<[u64]>,
    /// It is certainly unwanted, and stays only until its successor is in place.
    pub stands_in: bool,
    /// It is unwanted, and stays for another resource that wants it.
    pub awaits_heir: bool,
    /// It has work left from a change of the spec.
    pub behind: bool,
    /// The hash of what the index has been told that we want.
    pub published_want: Option<std::num::NonZeroU64>,
    /// Kept by the ledger, with its counts.
    pub(super) standing: Standing,
}

/// What a job was for.
#[derive(Clone, Debug)]
pub enum Purpose {
    Read,
    Apply { token: u64, digest: Digest },
    TakeOver,
    Prune,
    Disown,
}

/// A job that has ended.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub purpose: Purpose,
    pub outcome: Outcome,
}

impl Default for Entry {
    fn default() -> Self {
        Self {
            wanted: SmallVec::new(),
            observed: None,
            unsure: false,
            memory: Memory::Nothing,
            watermark: 0,
            failure: None,
            resting: false,
            due: None,
            attempts: 0,
            verify_namespace: false,
            jobs: 0,
            repairs: 0,
            repaired_at: None,
            cause: None,
            round: 0,
            grace_until: None,
            released: Box::default(),
            stands_in: false,
            awaits_heir: false,
            behind: false,
            published_want: None,
            standing: Standing::default(),
        }
    }
}

impl Entry {
    pub fn seen(&self) -> Seen {
        match &self.observed {
            _ if self.unsure => Seen::Unsure,
            Some(observed) => Seen::Present(observed.clone()),
            None => Seen::Absent,
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.failure.iter().chain(
            self.wanted
                .iter()
                .filter_map(|wanted| wanted.failure.as_ref()),
        )
    }

    /// Replaces what `target` wants of the object. Returns whether that is a change.
    pub fn want(&mut self, target: &str, items: &[&Arc<Item>]) -> bool {
        let mut old: Vec<Wanted> = Vec::new();
        while let Some(at) = self
            .wanted
            .iter()
            .position(|wanted| *wanted.item.target == *target)
        {
            old.push(self.wanted.remove(at));
        }
        let mut changed = old.len() != items.len();
        for item in items {
            let same = |wanted: &Wanted| {
                wanted.item.token == item.token && wanted.item.content.digest == item.content.digest
            };
            let kept = old.iter().position(same).map(|at| old.swap_remove(at));
            changed |= kept.is_none();
            let wanted = Wanted {
                item: Arc::clone(item),
                ..kept.unwrap_or_else(|| Wanted::new(Arc::clone(item)))
            };
            let at = self
                .wanted
                .partition_point(|other| other.position() < wanted.position());
            self.wanted.insert(at, wanted);
        }
        if changed {
            self.wake();
            self.awaits_heir = false;
            (self.failure, self.attempts, self.jobs) = (None, 0, 0);
        }
        changed
    }

    pub fn set_released(&mut self, token: u64, released: bool) {
        let others = self
            .released
            .iter()
            .copied()
            .filter(|other| *other != token);
        self.released = others.chain(released.then_some(token)).collect();
    }

    /// Takes in what the replica watch knows, if that is news. Returns whether the object changed.
    pub fn sight(&mut self, program: &Program, sighting: Sighting) -> bool {
        match sighting {
            Sighting::Present(seen) if seen.version > self.watermark => {
                let changed = !self
                    .observed
                    .as_ref()
                    .is_some_and(|known| known.same_state(&seen));
                self.observe(program, Some(seen));
                changed
            }
            Sighting::Present(seen) => {
                // The same version, so the watch's copy can serve both.
                if self
                    .observed
                    .as_ref()
                    .is_some_and(|known| known.version == seen.version)
                {
                    self.observed = Some(seen);
                }
                false
            }
            Sighting::AbsentAt(version) => {
                let dropped = !self.unsure
                    && self
                        .observed
                        .as_ref()
                        .is_some_and(|known| known.managed_label && known.version <= version);
                // It was deleted or lost its label. A create-only apply finds out, and repairs it.
                if dropped && !self.wanted.is_empty() {
                    self.observed = None;
                }
                self.unsure |= dropped && self.wanted.is_empty();
                dropped
            }
        }
    }

    pub fn observe(&mut self, program: &Program, observed: Option<Arc<Observed>>) {
        if let Some(observed) = &observed {
            self.watermark = observed.version;
            if let Some(claim) = observed.claim_of(&program.id) {
                self.memory = Memory::Claimed {
                    uid: quick_hash(&observed.uid),
                    created: claim.created,
                };
            }
        }
        (self.observed, self.unsure) = (observed, false);
    }

    /// Trusts nothing but a new read.
    pub fn doubt(&mut self) {
        (self.unsure, self.watermark) = (true, 0);
    }

    /// Lets what failed be tried again. Its failure stands until it succeeds.
    pub fn wake(&mut self) {
        (self.resting, self.due) = (false, None);
        for wanted in &mut self.wanted {
            (wanted.resting, wanted.conflict) = (false, None);
        }
    }

    pub fn merge(&mut self, program: &Program, attempt: Attempt, now: Instant) {
        let applied = |wanted: &Wanted| matches!(attempt.purpose, Purpose::Apply { token, digest } if token == wanted.item.token && digest == wanted.item.content.digest);
        let item = self.wanted.iter().position(applied);
        match attempt.outcome {
            Outcome::Written(observed) => {
                if matches!(attempt.purpose, Purpose::Prune | Purpose::Disown) {
                    self.memory = Memory::Nothing;
                }
                if let Some((wanted, observed)) = item
                    .map(|item| &mut self.wanted[item])
                    .zip(observed.as_ref())
                {
                    (wanted.acknowledged, wanted.failure, wanted.conflict) =
                        (Some(wanted.fingerprint(program, observed)), None, None);
                }
                self.observe(program, observed);
                (self.failure, self.verify_namespace) = (None, false);
                self.repaired_at = self.repaired_at.and(Some(now));
            }
            Outcome::Read(observed) => self.observe(program, observed),
            Outcome::Conflict(conflict) => {
                if let Some(item) = item {
                    self.wanted[item].conflict = Some(Box::new(conflict));
                }
            }
            Outcome::Failed(setback) => {
                let is_read = matches!(attempt.purpose, Purpose::Read);
                self.unsure |= setback.uncertain;
                self.resting |= self.unsure;
                self.verify_namespace |= setback.namespace_closed;
                let failure = self.set_back(&setback, now);
                match (item, attempt.purpose) {
                    (Some(item), _) => self.refuse(item, failure),
                    // The item changed meanwhile, so this says nothing of it.
                    (None, Purpose::Apply { .. }) => {}
                    (None, purpose) => {
                        let context = match (purpose, self.wanted.first()) {
                            (Purpose::Disown, _) => "disowning failed for item".to_owned(),
                            (Purpose::Read | Purpose::TakeOver, Some(wanted)) => {
                                format!("apply failed for item {}", wanted.item.origin)
                            }
                            _ => "pruning failed for item".to_owned(),
                        };
                        // The failure that made us read says more than the read's own.
                        if !(is_read && self.failures().next().is_some()) {
                            self.failure = failure
                                .map(|failure| failure.within(context))
                                .or(self.failure.take());
                        }
                        self.resting = true;
                    }
                }
            }
        }
    }

    /// Puts an item to rest. Without a failure, an earlier one stands.
    pub fn refuse(&mut self, item: usize, failure: Option<Failure>) {
        let wanted = &mut self.wanted[item];
        let failure = failure.map(|failure| {
            failure.within(format_args!("apply failed for item {}", wanted.item.origin))
        });
        (wanted.resting, wanted.failure) = (true, failure.or(wanted.failure.take()));
    }

    /// Schedules the next try, and returns the failure if it is time to report it.
    pub fn set_back(&mut self, setback: &Setback, now: Instant) -> Option<Failure> {
        // Items that fail in one round share one step of the back-off.
        if self.due.is_none() {
            self.attempts = self.attempts.saturating_add(1);
        }
        let wait = back_off(self.attempts.into(), MAX_BACK_OFF)
            .max(setback.retry_after.unwrap_or_default());
        (self.due, self.jobs) = (self.due.or(Some(now + wait)), 0);
        (!setback.transient || self.attempts >= PATIENCE).then(|| setback.failure.clone())
    }

    /// Counts a repair that is about to be made, and backs off if someone keeps undoing them.
    pub fn drifted(&mut self, now: Instant) {
        let recent = self
            .repaired_at
            .replace(now)
            .is_some_and(|at| now.duration_since(at) < FIGHT_GAP);
        self.repairs = if recent {
            self.repairs.saturating_add(1)
        } else {
            1
        };
        let Some(excess) = self.repairs.checked_sub(FIGHT_ROUNDS + 1) else {
            return;
        };
        let failure = match self
            .observed
            .as_ref()
            .and_then(|observed| observed.last_editor.as_deref())
        {
            Some(editor) => Failure::new(format_args!(
                "backing off: manager {editor:?} keeps changing this object"
            )),
            None => Failure::new("backing off: something keeps deleting this object, or its marks"),
        };
        (self.failure, self.resting) = (Some(failure), true);
        self.due = Some(now + back_off(u32::from(excess) + 3, MAX_BACK_OFF));
    }

    /// Notes that no step is left: whatever is not resting is in place.
    pub fn come_to_rest(&mut self) {
        self.wanted
            .iter_mut()
            .filter(|wanted| !wanted.resting)
            .for_each(|wanted| wanted.failure = None);
        (self.failure, self.jobs) = (None, 0);
        if self.wanted.iter().all(|wanted| !wanted.resting) {
            (self.attempts, self.due, self.cause) = (0, None, None);
        }
    }
}
