//! Gives each object its state, from its next step and from what that step must wait for.

use std::{num::NonZeroU64, sync::Arc, time::Instant};

use super::{Reconciler, kinds::Whereabouts};
use crate::{
    aggregate::{Entry, State},
    index::{Cause, Trouble},
    model::{Failure, Name, ObjectKey, observed::Observed, quick_hash},
    plan::{
        TargetPlan,
        decide::{Fate, Situation, Step, decide},
        fate::{Leftover, Progress, Unclaimed},
        program::Home,
        rivalry::Want,
    },
    telemetry::report::Trigger,
    watch::Health,
    worker::{Lane, Setback},
};

impl Reconciler {
    pub(super) fn review_where(&mut self, chosen: impl Fn(&ObjectKey, &Entry) -> bool) {
        self.ledger
            .keys_where(chosen)
            .iter()
            .for_each(|key| self.review(key));
    }

    /// Queues the object if it has a step to take.
    pub(super) fn review(&mut self, key: &ObjectKey) {
        if self.next_step(key).is_none() {
            return;
        }
        let Some(entry) = self.ledger.get(key) else {
            return;
        };
        let urgent =
            entry.attempts == 0 && entry.cause.as_ref().is_some_and(|cause| cause.is_urgent());
        let lane = if urgent { Lane::Urgent } else { Lane::Bulk };
        if entry.state() != State::Queued(lane) {
            self.queues[lane as usize].push_back(key.clone());
        }
        self.set_state(key, State::Queued(lane));
    }

    /// The step that can be taken now. If there is none, the object gets the state that says why.
    pub(super) fn next_step(&mut self, key: &ObjectKey) -> Option<Step> {
        if self.ledger.get(key)?.state() == State::Running {
            self.publish_want(key, State::Running);
            return None;
        }
        match self.assess(key) {
            Ok(step) => return Some(step),
            Err(Some(state)) => self.set_state(key, state),
            Err(None) => self.forget(key),
        }
        None
    }

    /// `Err(None)` means that the object is no longer our concern.
    fn assess(&mut self, key: &ObjectKey) -> Result<Step, Option<State>> {
        let sighting = self.sighting(key);
        let tracked = self.kinds.get(&key.group_kind).ok_or(None)?;
        let entry = self.ledger.get_mut(key).ok_or(None)?;
        entry
            .grace_until
            .take_if(|until| *until <= crate::clock::now());
        if let Some(sighting) = sighting {
            entry.sight(&self.program, sighting);
        }
        if !key.namespace.is_empty() && self.cluster.open_namespace(&key.namespace).is_none() {
            // It is remembered while the watch has it, in case our view of namespaces is behind.
            let watched = tracked.health == Health::Synced
                && !entry.unsure
                && entry
                    .observed
                    .as_ref()
                    .is_some_and(|observed| observed.managed_label);
            return Err((watched || !entry.wanted.is_empty()).then_some(State::Dormant));
        }
        let inherited =
            |observed: &Arc<Observed>| self.program.is_a_namesakes(&self.cluster, key, observed);
        if entry.wanted.is_empty() && entry.observed.as_ref().is_some_and(inherited) {
            return Err(None);
        }
        match (&tracked.whereabouts, &tracked.health) {
            (Whereabouts::Nowhere, _) => {
                return Err((!entry.wanted.is_empty()).then_some(State::Waiting));
            }
            (_, Health::Failing(_)) => return Err(Some(State::Kept)),
            (Whereabouts::Unknown, _) | (_, Health::Syncing | Health::Gone) => {
                return Err(Some(State::Waiting));
            }
            // An older entry of Capsule's gives a cluster-scoped object a namespace.
            (Whereabouts::Served(kind, _), _) if kind.namespaced == key.namespace.is_empty() => {
                return Err(None);
            }
            _ if entry.resting => return Err(Some(State::Idle)),
            _ => {}
        }
        loop {
            let step = self.decide(key).ok_or(None)?;
            let entry = self.ledger.get_mut(key).ok_or(None)?;
            let state = match step {
                Step::Forget => return Err(None),
                Step::Refuse {
                    item,
                    failure,
                    retry,
                } => {
                    if retry {
                        // Nothing watches someone else's object, so the next try starts with a read.
                        entry.set_back(&Setback::lasting(failure.clone()), crate::clock::now());
                    }
                    entry.refuse(item, Some(failure));
                    self.tell_tenant(key);
                    self.remind_later();
                    continue;
                }
                Step::Rest => {
                    entry.come_to_rest();
                    State::Idle
                }
                Step::Keep(fate) => {
                    entry.come_to_rest();
                    entry.stands_in = fate == Fate::StandsIn;
                    self.park_leftover(key, fate)
                }
                Step::KeepFor(failure) => {
                    entry.awaits_heir = true;
                    entry.failure = Some(failure.within("pruning failed for item"));
                    State::Kept
                }
                Step::AwaitPlans => State::Settling,
                Step::AwaitRival => {
                    entry.awaits_heir = entry.wanted.is_empty();
                    State::Waiting
                }
                step => {
                    return self
                        .obstacle(key, &step)
                        .map_or(Ok(step), |state| Err(Some(state)));
                }
            };
            return Err(Some(state));
        }
    }

    fn decide(&self, key: &ObjectKey) -> Option<Step> {
        let entry = self.ledger.get(key)?;
        let capsule_owners = self.engine.capsule_owners();
        let leftover = Leftover {
            program: &self.program,
            cluster: &self.cluster,
            key,
            deleting: self.resource.deleting,
            released: &entry.released,
            in_grace: entry.grace_until.is_some(),
        };
        Some(decide(&Situation {
            program: &self.program,
            key,
            wanted: &entry.wanted,
            seen: &entry.seen(),
            memory: entry.memory,
            rivals: &self.engine.index.wants.rivals(key, &self.handle),
            settled: self.is_settled(entry),
            prune: self.program.prune && !self.orphaning(),
            deleting: self.resource.deleting,
            capsule_owners: capsule_owners.as_deref(),
            blocked: matches!(self.unready_dependency(key), Some((_, Trouble::Failed))),
            fate: &|part| leftover.fate(part, self),
            keeps_source: &|part, item| leftover.keeps_source(part, item, self),
        }))
    }

    fn is_settled(&self, entry: &Entry) -> bool {
        entry.round <= self.barrier.completed
    }

    /// Arranges for a piece that stays to be looked at again when its target moves on.
    fn park_leftover(&mut self, key: &ObjectKey, fate: Fate) -> State {
        let Some(entry) = self.ledger.get(key) else {
            return State::Kept;
        };
        let mut parts: Vec<_> = entry
            .observed
            .iter()
            .flat_map(|observed| observed.parts_of(self.program.owner))
            .map(Some)
            .collect();
        if parts.is_empty() {
            parts.push(None);
        }
        for part in parts {
            let name = if let Home::Target(name) = self.program.home(&self.cluster, key, part) {
                name
            } else {
                Name::default()
            };
            self.parked.entry(name).or_default().insert(key.clone());
        }
        if key.namespace.is_empty() {
            let for_any_target = self.parked.entry(Name::default()).or_default();
            for_any_target.insert(key.clone());
        }
        let grace = entry.grace_until;
        self.timers.extend(grace.map(|until| (until, key.clone())));
        if fate == Fate::Lingers && grace.is_none() {
            State::Waiting
        } else {
            State::Kept
        }
    }

    pub(super) fn unpark(&mut self, target: &str) {
        let homeless = self
            .targets
            .all_planned()
            .then(|| self.parked.remove(""))
            .flatten();
        for key in self
            .parked
            .remove(target)
            .into_iter()
            .chain(homeless)
            .flatten()
        {
            self.review(&key);
        }
    }

    /// What keeps a step from being taken.
    fn obstacle(&mut self, key: &ObjectKey, step: &Step) -> Option<State> {
        let entry = self.ledger.get(key)?;
        if self.account.is_err() {
            return Some(State::Kept);
        }
        if self.resource.deleting {
            let recorded = !self.orphaning() || self.resource.stored_orphan;
            return (!recorded || matches!(step, Step::Apply { .. })).then_some(State::Waiting);
        }
        if *step == Step::Read {
            return None;
        }
        if let Some(target) = entry
            .wanted
            .iter()
            .map(|wanted| &wanted.item.target)
            .find(|target| self.targets.is_invalid(target))
        {
            self.parked
                .entry(target.clone())
                .or_default()
                .insert(key.clone());
            return Some(State::Waiting);
        }
        let selected = !entry.wanted.is_empty() || self.targets.plan(&key.namespace).is_some();
        let evicts = || {
            entry
                .observed
                .as_ref()
                .is_some_and(|observed| step.evicts(&self.program, &self.cluster, key, observed))
        };
        if selected && !self.program.depends_on.is_empty() && !evicts() {
            if !self.is_settled(entry) {
                return Some(State::Settling);
            }
            match self.unready_dependency(key) {
                Some((_, Trouble::Pending)) => return Some(State::Waiting),
                Some((_, Trouble::Failed)) => return Some(State::Blocked),
                None => {}
            }
        }
        let writes = matches!(step, Step::Apply { .. } | Step::TakeOver { .. });
        (writes && !self.is_recorded(&key.group_kind)).then_some(State::Waiting)
    }

    pub(super) fn set_state(&mut self, key: &ObjectKey, state: State) {
        let Some(entry) = self.ledger.get(key) else {
            return;
        };
        let (before, trouble) = (entry.state(), entry.trouble());
        self.timers.extend(entry.due.map(|due| (due, key.clone())));
        if state == State::Settling && before != state {
            self.barrier.waiting.push(key.clone());
        }
        if state == State::Blocked && before != state {
            self.remind_soon();
        }
        self.ledger
            .set_state(key, state, self.cluster.tenant_of(&key.namespace).is_none());
        self.publish_want(key, state);
        self.scribe.touch();
        let Some(entry) = self.ledger.get(key).filter(|entry| {
            !self.parked.is_empty()
                && entry.trouble() != trouble
                && entry.trouble() != Some(Trouble::Pending)
        }) else {
            return;
        };
        let targets: Vec<_> = entry
            .wanted
            .iter()
            .map(|wanted| wanted.item.target.clone())
            .collect();
        targets.iter().for_each(|target| self.unpark(target));
    }

    /// An object that may still be wanted counts as such, so that nobody takes its claim for given up.
    fn publish_want(&mut self, key: &ObjectKey, state: State) {
        let Some(entry) = self.ledger.get_mut(key) else {
            return;
        };
        let holds = entry.wanted.is_empty()
            && state == State::Kept
            && entry.failure.is_none()
            && !entry.stands_in;
        let want = (holds || !entry.wanted.is_empty()).then(|| Want {
            rank: self.program.rank.clone(),
            digests: entry
                .wanted
                .iter()
                .map(|wanted| wanted.item.content.digest)
                .collect(),
            footprint: (entry.wanted.first())
                .filter(|_| state != State::Kept)
                .and_then(|first| first.footprint(&self.program, entry.observed.as_deref())),
            // Losing to a rival has no back-off, and ends as soon as that rival lets go.
            stalled: holds
                || self.program.cordoned
                || state == State::Blocked
                || entry.attempts > 0 && entry.failures().next().is_some(),
        });
        let hash = want.as_ref().map(|want| {
            NonZeroU64::MIN
                | quick_hash((&want.digests, want.footprint, want.stalled, want.rank.force))
        });
        let listens = want.is_none() && entry.awaits_heir;
        let hash = hash.or(listens.then_some(NonZeroU64::MAX));
        if std::mem::replace(&mut entry.published_want, hash) == hash {
            return;
        }
        if listens {
            self.engine.index.wants.listen(key, &self.handle);
        } else {
            self.engine.index.wants.set(key, &self.handle, want);
        }
    }

    fn forget(&mut self, key: &ObjectKey) {
        if self
            .ledger
            .close(key)
            .is_some_and(|entry| entry.published_want.is_some())
        {
            self.engine.index.wants.set(key, &self.handle, None);
        }
        self.scribe.touch();
    }

    pub(super) fn timer_fired(&mut self, key: &ObjectKey, now: Instant) {
        let Some(entry) = self.ledger.get_mut(key) else {
            return;
        };
        if entry.due.is_some_and(|due| due <= now) {
            entry.wake();
            // No watch tells us what became of an object without our label.
            entry.unsure |= entry
                .observed
                .as_ref()
                .is_some_and(|observed| !observed.managed_label || observed.terminating);
            let first = entry
                .cause
                .take()
                .unwrap_or_else(|| Cause::now(Trigger::Retry));
            entry.cause = Some(Arc::new(Cause {
                trigger: Trigger::Retry,
                at: first.at,
                span: first.span.clone(),
            }));
        }
        self.review(key);
    }

    pub(super) fn start_round(&mut self) {
        if self.barrier.wait.is_none() && !self.barrier.waiting.is_empty() {
            self.barrier.started += 1;
            self.barrier.wait = Some(Box::pin(self.engine.index.barrier.all_planned()));
        }
    }

    pub(super) fn complete_round(&mut self) {
        (self.barrier.wait, self.barrier.completed) = (None, self.barrier.started);
        let mut waiting = std::mem::take(&mut self.barrier.waiting);
        waiting.sort();
        waiting.dedup();
        for key in waiting {
            self.review(&key);
            if self
                .ledger
                .get(&key)
                .is_some_and(|entry| entry.state() == State::Settling)
            {
                self.barrier.waiting.push(key);
            }
        }
    }

    /// The failure of a step that keeps being needed.
    pub(super) fn going_in_circles() -> Setback {
        Setback::lasting(Failure::new(
            "the object does not stay as it is written; a webhook or another controller may be undoing it",
        ))
    }
}

impl Progress for Reconciler {
    fn all_planned(&self) -> bool {
        self.targets.all_planned()
    }

    fn all_complete(&self) -> bool {
        self.targets.plans().all(|plan| plan.incomplete.is_empty())
    }

    fn is_dirty(&self, target: &str) -> bool {
        self.targets.is_dirty(target)
    }

    fn plan(&self, target: &str) -> Option<&TargetPlan> {
        self.targets.plan(target)
    }

    fn unrendered_may_want(&self, key: &ObjectKey, counts: &dyn Fn(&str) -> bool) -> bool {
        self.targets.unrendered.may_want(key, counts)
    }

    fn unclaimed(&self, key: &ObjectKey) -> Option<Unclaimed> {
        let entry = self.ledger.get(key)?;
        let observed = entry.observed.as_ref();
        match entry.trouble()? {
            _ if observed.is_some_and(|seen| seen.claim_of(&self.program.id).is_some()) => None,
            Trouble::Pending => Some(Unclaimed::Pending),
            Trouble::Failed => Some(Unclaimed::Failed),
        }
    }
}
