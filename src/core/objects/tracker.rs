//! Takes in what has happened, and keeps the state of each object in step with it.

use std::{sync::Arc, time::Instant};

use super::{
    context::Context,
    dependencies::{DependencyState, Moved},
    draw,
    past::{Listed, Past},
    removals::Removals,
    retarget::retarget,
    review::{Next, Notice, Review},
    rollout::Rollout,
    schedule::Entries,
    selectors::Selectors,
    states::States,
    targets::Replanned,
};
use crate::{
    aggregate::{CacheEntry, Entry, State, Trouble},
    decide::{Memory, Step, Wait},
    model::{
        Cause, Failure, GroupKind, Name, ObjectKey, Reason, cluster::Member, observed::Observed,
    },
};

/// Methods that take in news only note which objects it concerns. `review_due` looks at those.
#[derive(Default)]
pub struct Objects {
    pub(super) states: States,
    past: Past,
    pub(super) running: usize,
    /// A removal has begun to wait for the prune limit since the last judgement.
    unjudged: bool,
}

impl Objects {
    pub fn entries(&self) -> &Entries {
        &self.states.entries
    }

    pub fn removals(&self) -> &Removals {
        &self.states.removals
    }

    pub fn selectors(&self) -> &Selectors {
        &self.states.selectors
    }

    pub fn rollout(&self) -> &Rollout {
        &self.states.rollout
    }

    pub(crate) fn rollout_mut(&mut self) -> &mut Rollout {
        &mut self.states.rollout
    }

    /// What is wrong because a selector or a reference finds nothing, a registry refuses a login, or
    /// another cluster is away. None of that holds up a dependant.
    pub fn problems(&self, cx: &Context) -> impl Iterator<Item = Failure> {
        let hold = self.removals().hold().filter(|hold| hold.finds_nothing);
        let held = hold.map(|hold| Failure::new(Reason::Kept, &hold.message));
        held.or_else(|| self.selectors().problem().cloned())
            .filter(|_| !cx.resource.deleting)
            .into_iter()
            .chain(self.rollout().checks.problems())
            .chain(cx.outages.clone())
    }

    /// Whether any object has a step ahead that nothing is known to stop.
    pub fn is_working(&self) -> bool {
        self.states.entries.total(Trouble::Pending) > 0 || self.running > 0
    }

    /// Counts the trouble of work that is no replica's, so that Ready and dependants wait for it too.
    pub(crate) fn retally(&mut self, place: &Name, old: Option<Trouble>, new: Option<Trouble>) {
        if old != new {
            new.inspect(|new| self.states.entries.tally(place, *new, true));
            old.inspect(|old| self.states.entries.tally(place, *old, false));
            self.states.changed = true;
        }
    }

    pub(crate) fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.states.notices)
    }

    /// The namespaces and Tenants that objects have come to depend on since the last call.
    pub(crate) fn take_members(&mut self) -> Vec<Member> {
        let namespaces = self
            .states
            .entries
            .take_namespaces()
            .into_iter()
            .map(Member::Namespace);
        namespaces
            .chain(std::mem::take(&mut self.states.schedule.awaited))
            .collect()
    }

    pub fn depends_on(&self, member: &Member) -> bool {
        match member {
            Member::Namespace(name) => {
                self.states.entries.keys_in(name).next().is_some()
                    || self.removals().counts(name)
                    || self
                        .states
                        .schedule
                        .is_awaited(&Wait::Namespace(name.clone()))
            }
            Member::Tenant(name) => self.states.schedule.is_awaited(&Wait::Tenant(name.clone())),
        }
    }

    /// Whether any state was set since the last call.
    pub(crate) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.states.changed)
    }

    /// Starts from the stored status. Returns the objects that it lists, for their kinds' sake.
    pub(crate) fn load_status(&mut self, cx: &Context) -> Vec<Listed> {
        let status = cx.resource.status();
        let (past, listed) = Past::read(&cx.resource, &status, &cx.spec);
        let mut permits = Vec::new();
        self.past = past;
        let grace_until = self.past.grace(cx);
        for Listed {
            key,
            created,
            former,
            permit,
            ..
        } in &listed
        {
            let (entry, booking) = self.states.entries.open(key);
            if entry.former(former.token).is_none()
                && entry
                    .wanted()
                    .iter()
                    .all(|wanted| wanted.item.token != former.token)
            {
                entry.formers.push(former.clone());
            }
            if entry.sight.note_listed(*created) {
                entry.grace_until = grace_until;
                entry.wake();
                self.states.schedule.unsettle(booking);
                self.states.schedule.due.push_back(key.clone());
            }
            if let Some(permit) = permit.filter(|_| !entry.is_wanted()) {
                // A removal is held only after its grace.
                entry.grace_until = None;
                permits.push((key, permit));
                self.states.schedule.due.push_back(key.clone());
            }
        }
        self.states.removals.load(cx, &status, &permits);
        self.wake(&Wait::Approval);
        listed
    }

    /// Takes in a target's new plan. `vanished_at` is when one of its sources last vanished.
    pub(crate) fn retarget(
        &mut self,
        cx: &Context,
        replanned: &Replanned,
        vanished_at: Option<Instant>,
    ) {
        retarget(cx, &mut self.states, &mut self.past, replanned, vanished_at);
    }

    /// The replica watch has an event for an object that this resource claims or wants.
    pub(crate) fn replica_changed(&mut self, cx: &Context, key: &ObjectKey) {
        self.discover(key, Some(cx.now.at + cx.source_grace))
            .sight
            .note_event();
        self.states.schedule.due.push_back(key.clone());
    }

    /// The search for a kind's replicas has moved on, or was made again.
    pub(crate) fn kind_searched(
        &mut self,
        cx: &Context,
        kind: &Arc<GroupKind>,
        claimed: &[ObjectKey],
    ) {
        self.states.changed = true;
        let grace_until = self.past.grace(cx);
        claimed
            .iter()
            .for_each(|key| _ = self.discover(key, grace_until));
        self.states.schedule.take_waiting(
            Wait::Kind(kind.clone()),
            |wait| matches!(wait, Wait::Kind(other) if other == kind),
        );
        self.touch(
            |key, _| key.group_kind == *kind,
            |entry| entry.sight.note_relisted(),
        );
    }

    fn discover(&mut self, key: &ObjectKey, grace_until: Option<Instant>) -> &mut Entry {
        let is_new = self.states.entries.get(key).is_none();
        let (entry, booking) = self.states.entries.open(key);
        if is_new {
            entry.grace_until = grace_until;
            self.states.schedule.unsettle(booking);
        }
        entry
    }

    /// Replicas that no watch covers are read again, and conditions that were false are evaluated again.
    pub(crate) fn poll(&mut self, cx: &Context) {
        if cx.spec.has_conditions() {
            self.touch(|_, entry| entry.is_skipped(), Entry::wake);
        }
        for (kind, _) in cx
            .kinds
            .iter()
            .filter(|(_, tracked)| tracked.why_polled().is_some())
        {
            // Where we have never written, a read that is refused must not hold up a deletion.
            let may_exist = |entry: &Entry| {
                entry.sight.observed().is_some() || entry.sight.memory() != Memory::Nothing
            };
            self.touch(
                |key, entry| key.group_kind == *kind && may_exist(entry),
                |entry| entry.sight.invalidate(),
            );
        }
    }

    /// After an edit, whatever is not in place gets a new try. With `all`, so does the rest.
    /// The resource's `deletion` becomes the cause of every prune that was still to come.
    pub(crate) fn start_over(&mut self, all: bool, deletion: Option<&Arc<Cause>>) {
        for key in self.states.entries.keys_where(|_, entry| {
            all || *entry.state() != State::Idle || entry.trouble().is_some()
        }) {
            let (entry, _) = self.states.entries.open(&key);
            entry.start_afresh();
            entry.cause = deletion.cloned().or(entry.cause.take());
            self.reconsider(key);
        }
    }

    /// What failed need not wait out its back-off, as when the process may write again.
    pub(crate) fn retry_now(&mut self) {
        self.touch(|_, entry| entry.retry_at().is_some(), Entry::wake);
    }

    fn touch(&mut self, chosen: impl Fn(&ObjectKey, &Entry) -> bool, change: impl Fn(&mut Entry)) {
        for key in self.states.entries.keys_where(chosen) {
            change(self.states.entries.open(&key).0);
            self.states.schedule.due.push_back(key);
        }
    }

    pub(crate) fn rival_changed(&mut self, key: &ObjectKey) {
        if let Some((entry, _)) = self
            .states
            .entries
            .get_mut(key)
            .filter(|(entry, _)| !entry.is_backing_off())
        {
            entry.wake();
        }
        self.reconsider(key.clone());
    }

    /// Another resource's job on the object has ended, and has `left` it so.
    pub(crate) fn turn_is_free(
        &mut self,
        cx: &Context,
        key: &ObjectKey,
        left: Option<Arc<Observed>>,
    ) {
        let waits = |entry: &Entry| matches!(entry.state(), State::Waiting(Wait::Until(_)));
        if let Some((entry, _)) = self
            .states
            .entries
            .get_mut(key)
            .filter(|(entry, _)| waits(entry))
        {
            if let Some(left) =
                left.filter(|left| left.managed_label && left.version.number().is_some())
            {
                entry
                    .sight
                    .take_in(&cx.spec.id, CacheEntry::Present(left), entry.is_wanted());
            }
            self.states.schedule.due.push_back(key.clone());
        }
    }

    pub(crate) fn namespace_changed(&mut self, cx: &Context, namespace: &Name) {
        if cx.cluster.open_namespace(namespace).is_none() {
            self.states.removals.discount(namespace);
            self.states
                .wake_after_change(&Wait::Namespace(namespace.clone()));
        }
        if cx.spec.id.namespace() == Some(namespace) {
            self.wake(&Wait::Approval);
        }
        let keys: Vec<_> = self.states.entries.keys_in(namespace).cloned().collect();
        keys.into_iter().for_each(|key| self.reconsider(key));
    }

    /// Looks at an object again after a change that other resources may yet have to plan.
    fn reconsider(&mut self, key: ObjectKey) {
        if let Some((_, booking)) = self.states.entries.get_mut(&key) {
            self.states.schedule.unsettle(booking);
            self.states.schedule.due.push_back(key);
        }
    }

    pub(crate) fn dependency_moved(&mut self, moved: &Moved) {
        match moved {
            Moved::In(places) => places
                .iter()
                .for_each(|place| self.wake(&Wait::Dependency(place.clone()))),
            Moved::Everywhere => {
                let keys = self
                    .states
                    .schedule
                    .take_waiting(Wait::Dependency(Name::default()), |wait| {
                        matches!(wait, Wait::Dependency(_))
                    });
                self.states.schedule.due.extend(keys);
            }
        }
    }

    /// What these objects wait for has moved.
    pub(crate) fn wake(&mut self, wait: &Wait) {
        match wait {
            Wait::Tenant(_) => self.states.wake_after_change(wait),
            // An item whose value was refused has been set aside.
            Wait::Value => {
                for key in self
                    .states
                    .schedule
                    .take_waiting(Wait::Value, |other| other == wait)
                {
                    if let Some((entry, _)) = self.states.entries.get_mut(&key) {
                        entry.wake();
                    }
                    self.states.schedule.due.push_back(key);
                }
            }
            _ => self.states.schedule.wake(wait),
        }
    }

    /// Takes the part that is there for the item's own. A preview has no apply to learn that from.
    pub(crate) fn acknowledge(&mut self, cx: &Context, key: &ObjectKey, token: u64) {
        if let Some(((entry, _), cached)) =
            self.states.entries.get_mut(key).zip(cx.around.cached(key))
        {
            entry.sight.take_in(&cx.spec.id, cached, true);
            entry.acknowledge(&cx.spec, token);
        }
    }

    pub fn has_due(&self) -> bool {
        !self.states.schedule.due.is_empty() || self.unjudged
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let timers = [
            self.states.schedule.next_timer(),
            self.rollout().stages.next_timer(),
        ];
        timers.into_iter().flatten().min()
    }

    /// Whether the caller must now wait at the barrier, and then call `complete_round`.
    pub(crate) fn start_round(&mut self) -> bool {
        self.states.schedule.start_round()
    }

    pub(crate) fn complete_round(&mut self) {
        self.states.schedule.complete_round();
    }

    /// Ready waits for every object that is pending now.
    pub(crate) fn join_epoch(&mut self) {
        if self.states.entries.total(Trouble::Pending) > 0 {
            let pending = self
                .states
                .entries
                .keys_where(|_, entry| entry.trouble() == Some(Trouble::Pending));
            pending
                .iter()
                .for_each(|key| self.states.entries.join_epoch(key));
        }
    }

    /// Brings `state` up to date. `has_run` is whether the status has ever had a verdict.
    pub(crate) fn tell_dependants(
        &mut self,
        cx: &Context,
        state: &mut DependencyState,
        has_run: bool,
    ) -> Option<Moved> {
        let places = self.states.entries.take_moved().into_iter();
        state.update(
            cx,
            has_run,
            places.map(|place| (place.clone(), self.states.entries.trouble_in(&place))),
        )
    }

    /// Looks at every object that has news, or whose time has come.
    pub(crate) fn review_due(&mut self, cx: &Context) {
        if self.states.selectors.follow(cx) {
            self.states.changed = true;
            self.states.removals.restate();
            self.wake(&Wait::Approval);
        }
        while let Some(at) = self
            .states
            .schedule
            .next_timer()
            .filter(|at| *at <= cx.now.at)
        {
            self.wake(&Wait::Until(at));
        }
        if self.states.rollout.checks.take_changed() {
            self.states.changed = true;
            self.wake(&Wait::Value);
        }
        loop {
            while let Some(key) = self.states.schedule.due.pop_front() {
                self.review(cx, &key);
            }
            self.judge_removals(cx);
            self.judge_stages(cx);
            if !self.has_due() {
                break;
            }
        }
        self.states.schedule.due.shrink_to(16);
    }

    fn judge_stages(&mut self, cx: &Context) {
        let States {
            rollout,
            entries,
            schedule,
            changed,
            ..
        } = &mut self.states;
        let before = rollout.stages.record();
        if rollout.stages.judge(cx, entries) {
            schedule.wake(&Wait::Stage);
        }
        *changed |= before != rollout.stages.record();
    }

    fn judge_removals(&mut self, cx: &Context) {
        self.unjudged = false;
        let States {
            removals,
            entries,
            schedule,
            selectors,
            changed,
            ..
        } = &mut self.states;
        let (before, is_due) = (removals.hold().cloned(), schedule.is_awaited(&Wait::Limit));
        let was_over_limit = removals.is_over_limit();
        let released = removals.judge(cx, (entries, selectors), is_due);
        if released || was_over_limit && !removals.is_over_limit() {
            schedule.wake(&Wait::Approval);
        }
        if is_due && (released || removals.is_over_limit() || !removals.any_awaited()) {
            schedule.wake(&Wait::Limit);
        }
        *changed |= before.as_ref() != removals.hold();
    }

    /// Queues the object and returns its step, or gives it the state that says why there is none.
    pub(super) fn review(&mut self, cx: &Context, key: &ObjectKey) -> Option<Step> {
        // The outcome says what a job did, and the object is looked at again after it.
        let (_, booking) = self
            .states
            .entries
            .get_mut(key)
            .filter(|(entry, _)| *entry.state() != State::Running)?;
        let settled = self.states.schedule.is_settled(booking);
        let mut review = Review {
            cx,
            past: &self.past,
            siblings: &self.states.siblings,
            removals: &self.states.removals,
            selectors: &self.states.selectors,
            rollout: &self.states.rollout,
            context_graces: &self.states.context_graces,
            key,
            settled,
            notices: &mut self.states.notices,
            waits: Vec::new(),
        };
        let next = review.run(&mut self.states.entries)?;
        review
            .waits
            .into_iter()
            .for_each(|wait| self.states.schedule.wait(wait, key));
        let (state, step) = match next {
            Next::Be(state) => (state, None),
            Next::Take(step) => {
                let entry = self.states.entries.get(key)?;
                (State::Queued(draw::lane(cx, entry)), Some(step))
            }
            Next::Forget => {
                self.states.forget(cx, key);
                return None;
            }
        };
        if let State::Waiting(wait) = &state {
            self.unjudged |= *wait == Wait::Limit;
            self.states.schedule.wait(wait.clone(), key);
        }
        self.states.set(cx, key, state);
        step
    }
}
