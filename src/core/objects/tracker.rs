//! Takes in what has happened, and keeps the state of each object in step with it.

use std::{
    collections::BTreeMap,
    num::NonZeroU64,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    context::{Context, Interest},
    dependencies::{DependencyState, Moved},
    draw,
    past::{Listed, Past},
    review::{Next, Notice, Review},
    schedule::{Entries, Schedule},
    targets::Replanned,
};
use crate::{
    aggregate::{Entry, Former, Lane, Place, State, Trouble},
    decide::{
        Keep, Memory, Step, Wait, Want,
        job::{Job, Outcome, Purpose},
    },
    model::{Cause, Change, GroupKind, Name, ObjectKey, Trigger, quick_hash},
    plan::{Item, TargetPlan},
};

/// How long to wait for another resource's job on the same object.
const TURN_RETRY: Duration = Duration::from_millis(10);

/// Methods that take in news only note which objects it concerns. `review_due` looks at those.
#[derive(Default)]
pub struct Objects {
    entries: Entries,
    schedule: Schedule,
    past: Past,
    running: usize,
    notices: Vec<Notice>,
    changed: bool,
}

/// A job, the change that it answers, and the caller's right to write the object.
pub struct Drawn<T> {
    pub job: Job,
    pub cause: Arc<Cause>,
    pub turn: T,
}

impl Objects {
    pub fn entries(&self) -> &Entries {
        &self.entries
    }

    /// Whether any object has a step ahead that nothing is known to stop.
    pub fn is_working(&self) -> bool {
        self.entries.total(Trouble::Pending) > 0 || self.running > 0
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// Whether any state was set since the last call.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    /// Starts from the stored status. Returns the objects that it lists, for their kinds' sake.
    pub fn take_over_status(&mut self, cx: &Context) -> Vec<Listed> {
        let (past, listed) = Past::read(&cx.resource, &cx.spec);
        self.past = past;
        let grace_until = self.grace_after_restart(cx);
        for Listed {
            key,
            created,
            former,
            ..
        } in &listed
        {
            let (entry, booking) = self.entries.open(key);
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
                self.schedule.unsettle(booking);
                self.schedule.due.push_back(key.clone());
            }
        }
        listed
    }

    /// A source may have been caught between its delete and its create. An edit gets no grace.
    fn grace_after_restart(&self, cx: &Context) -> Option<Instant> {
        let edited = self
            .past
            .generation
            .is_some_and(|past| past != 0 && past != cx.spec.generation);
        (!edited).then(|| cx.now.at + cx.source_grace)
    }

    /// Takes in a target's new plan. `vanished_at` is when one of its sources last vanished.
    pub fn retarget(&mut self, cx: &Context, replanned: &Replanned, vanished_at: Option<Instant>) {
        let (name, old, new) = (
            &replanned.name,
            replanned.old.as_ref(),
            cx.targets.plan(&replanned.name),
        );
        for (plan, present) in [(new, true), (old, false)] {
            if let Some(plan) = plan.filter(|plan| !plan.is_complete()) {
                self.entries
                    .tally(&plan.target.namespace_name(), Trouble::Failed, present);
            }
        }
        // A grace outlasts a restart and other sources' changes, but no change of what is asked for.
        let edited = old.map_or(
            replanned.from_spec && self.grace_after_restart(cx).is_none(),
            |old| old.generation != cx.spec.generation,
        );
        let retargeted = old.is_some_and(|old| {
            new.is_none_or(|new| !cx.spec.treats_alike(&old.target, &new.target))
        });
        let grace_until = vanished_at
            .filter(|_| !edited && !retargeted)
            .map(|at| at + cx.source_grace);
        for (key, [were, items]) in by_object([old, new]) {
            let (entry, booking) = self.entries.open(key);
            if !entry.is_wanted()
                && entry.sight.memory() == Memory::Nothing
                && !self.past.failed.remove(key)
            {
                entry.added_in = replanned.number;
            }
            let differs = entry.want(name, &items);
            let lifted = entry
                .grace_until
                .take_if(|_| edited || retargeted && differs)
                .is_some();
            let reread = old
                .zip(new)
                .is_some_and(|(old, new)| old.version_read(key) != new.version_read(key));
            if !(differs || lifted || reread && entry.trouble().is_some()) {
                continue;
            }
            entry.wake();
            if let Some(old) = old.filter(|_| differs && !were.is_empty()) {
                let dropped = were
                    .iter()
                    .filter(|was| items.iter().all(|item| item.token != was.token));
                entry
                    .formers
                    .extend(dropped.map(|was| Former::of(was, old.generation, replanned.number)));
                entry.grace_until = entry.grace_until.max(grace_until);
            }
            let (cause, is_running) = (&replanned.change.cause, *entry.state() == State::Running);
            if entry.cause.is_none() || cause.is_urgent() || is_running {
                entry.cause = Some(cause.clone());
            }
            booking.listens = false;
            self.schedule.unsettle(booking);
            self.schedule.due.push_back(key.clone());
            // Siblings and rivals must see the new work before anything is decided.
            self.set_state(
                cx,
                key,
                if is_running {
                    State::Running
                } else {
                    State::Waiting(Wait::Target(name.clone()))
                },
            );
            if replanned.in_epoch {
                self.entries.join_epoch(key);
            }
        }
        for wait in [Wait::Target(name.clone())]
            .into_iter()
            .chain(cx.targets.all_planned().then_some(Wait::AllTargets))
        {
            for key in self
                .schedule
                .take_waiting(wait.clone(), |other| *other == wait)
            {
                // The change that frees a leftover may be one that makes another resource want it.
                if let Some((_, booking)) = self
                    .entries
                    .get_mut(&key)
                    .filter(|(entry, _)| !entry.is_wanted())
                {
                    self.schedule.unsettle(booking);
                }
                self.schedule.due.push_back(key);
            }
        }
    }

    /// The replica watch has an event for an object that this resource claims or wants.
    pub fn replica_changed(&mut self, cx: &Context, key: &ObjectKey) {
        self.discover(key, Some(cx.now.at + cx.source_grace))
            .sight
            .note_event();
        self.schedule.due.push_back(key.clone());
    }

    /// The search for a kind's replicas has moved on, or was made again.
    pub fn kind_searched(&mut self, cx: &Context, kind: &Arc<GroupKind>, claimed: &[ObjectKey]) {
        let grace_until = self.grace_after_restart(cx);
        claimed
            .iter()
            .for_each(|key| _ = self.discover(key, grace_until));
        self.schedule.take_waiting(
            Wait::Kind(kind.clone()),
            |wait| matches!(wait, Wait::Kind(other) if other == kind),
        );
        self.touch(
            |key, _| key.group_kind == *kind,
            |entry| entry.sight.note_relisted(),
        );
    }

    fn discover(&mut self, key: &ObjectKey, grace_until: Option<Instant>) -> &mut Entry {
        let is_new = self.entries.get(key).is_none();
        let (entry, booking) = self.entries.open(key);
        if is_new {
            entry.grace_until = grace_until;
            self.schedule.unsettle(booking);
        }
        entry
    }

    /// Replicas that no watch covers are read again.
    pub fn poll(&mut self, cx: &Context) {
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
    pub fn start_over(&mut self, all: bool) {
        for key in self.entries.keys_where(|_, entry| {
            all || *entry.state() != State::Idle || entry.trouble().is_some()
        }) {
            self.entries.open(&key).0.start_afresh();
            self.reconsider(key);
        }
    }

    /// What failed need not wait out its back-off, as when the process may write again.
    pub fn retry_now(&mut self) {
        self.touch(|_, entry| entry.retry_at().is_some(), Entry::wake);
    }

    fn touch(&mut self, chosen: impl Fn(&ObjectKey, &Entry) -> bool, change: impl Fn(&mut Entry)) {
        for key in self.entries.keys_where(chosen) {
            change(self.entries.open(&key).0);
            self.schedule.due.push_back(key);
        }
    }

    pub fn rival_changed(&mut self, key: &ObjectKey) {
        if let Some((entry, _)) = self
            .entries
            .get_mut(key)
            .filter(|(entry, _)| entry.retry_at().is_none())
        {
            entry.wake();
        }
        self.reconsider(key.clone());
    }

    pub fn namespace_changed(&mut self, namespace: &Name) {
        self.entries
            .keys_in(namespace)
            .into_iter()
            .for_each(|key| self.reconsider(key));
    }

    /// Looks at an object again after a change that other resources may yet have to plan.
    fn reconsider(&mut self, key: ObjectKey) {
        if let Some((_, booking)) = self.entries.get_mut(&key) {
            self.schedule.unsettle(booking);
            self.schedule.due.push_back(key);
        }
    }

    pub fn dependency_moved(&mut self, moved: &Moved) {
        match moved {
            Moved::In(places) => places
                .iter()
                .for_each(|place| self.wake(&Wait::Dependency(place.clone()))),
            Moved::Everywhere => {
                let keys = self
                    .schedule
                    .take_waiting(Wait::Dependency(Name::default()), |wait| {
                        matches!(wait, Wait::Dependency(_))
                    });
                self.schedule.due.extend(keys);
            }
        }
    }

    /// What these objects wait for has moved.
    pub fn wake(&mut self, wait: &Wait) {
        self.schedule.wake(wait);
    }

    /// Takes the part that is there for the item's own. A preview has no apply to learn that from.
    pub fn acknowledge(&mut self, cx: &Context, key: &ObjectKey, token: u64) {
        if let Some(((entry, _), cached)) = self.entries.get_mut(key).zip(cx.around.cached(key)) {
            entry.sight.take_in(&cx.spec.id, cached, true);
            entry.acknowledge(&cx.spec, token);
        }
    }

    pub fn has_due(&self) -> bool {
        !self.schedule.due.is_empty()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.schedule.next_timer()
    }

    /// Whether the caller must now wait at the barrier, and then call `complete_round`.
    pub fn start_round(&mut self) -> bool {
        self.schedule.start_round()
    }

    pub fn complete_round(&mut self) {
        self.schedule.complete_round();
    }

    /// Ready waits for every object that is pending now.
    pub fn join_epoch(&mut self) {
        if self.entries.total(Trouble::Pending) > 0 {
            let pending = self
                .entries
                .keys_where(|_, entry| entry.trouble() == Some(Trouble::Pending));
            pending.iter().for_each(|key| self.entries.join_epoch(key));
        }
    }

    /// Brings `state` up to date. `has_run` is whether the status has ever had a verdict.
    pub fn tell_dependants(
        &mut self,
        cx: &Context,
        state: &mut DependencyState,
        has_run: bool,
    ) -> Option<Moved> {
        let places = self.entries.take_moved().into_iter();
        state.update(
            cx,
            has_run,
            places.map(|place| (place.clone(), self.entries.trouble_in(&place))),
        )
    }

    /// Looks at every object that has news, or whose time has come.
    pub fn review_due(&mut self, cx: &Context) {
        while let Some(at) = self.next_timer().filter(|at| *at <= cx.now.at) {
            self.wake(&Wait::Until(at));
        }
        while let Some(key) = self.schedule.due.pop_front() {
            self.review(cx, &key);
        }
        self.schedule.due.shrink_to(16);
    }

    /// Queues the object and returns its step, or gives it the state that says why there is none.
    fn review(&mut self, cx: &Context, key: &ObjectKey) -> Option<Step> {
        // The outcome says what a job did, and the object is looked at again after it.
        let (_, booking) = self
            .entries
            .get_mut(key)
            .filter(|(entry, _)| *entry.state() != State::Running)?;
        let settled = self.schedule.is_settled(booking);
        let mut review = Review {
            cx,
            past: &self.past,
            key,
            settled,
            notices: &mut self.notices,
            waits: Vec::new(),
        };
        let next = review.run(&mut self.entries)?;
        review
            .waits
            .into_iter()
            .for_each(|wait| self.schedule.wait(wait, key));
        let (state, step) = match next {
            Next::Be(state) => (state, None),
            Next::Take(step) => {
                let entry = self.entries.get(key)?;
                let urgent = !entry.has_been_retried()
                    && entry.cause.as_deref().is_some_and(Cause::is_urgent);
                (
                    State::Queued(if urgent { Lane::Urgent } else { Lane::Bulk }),
                    Some(step),
                )
            }
            Next::Forget => {
                self.forget(cx, key);
                return None;
            }
        };
        if let State::Waiting(wait) = &state {
            self.schedule.wait(wait.clone(), key);
        }
        self.set_state(cx, key, state);
        step
    }

    pub fn has_work_in(&self, lane: Lane) -> bool {
        self.schedule.first_in(lane).is_some()
    }

    /// The first job of a lane. It is decided now, so it is never an outdated one. `take_turn`
    /// gives `None` while another resource has a job in flight for the object.
    pub fn draw<T>(
        &mut self,
        cx: &Context,
        lane: Lane,
        take_turn: impl Fn(&ObjectKey) -> Option<T>,
    ) -> Option<Drawn<T>> {
        loop {
            let key = self.schedule.first_in(lane)?.clone();
            let Some(step) = self.review(cx, &key) else {
                continue;
            };
            let (entry, _) = self.entries.get_mut(&key)?;
            let wait = if let Some(target) = draw::outdated_target(cx, entry) {
                self.notices.push(Notice::Replan(
                    target.clone(),
                    Change::own(Trigger::Namespace, cx.now.at),
                ));
                Wait::Target(target.clone())
            } else if let Some(failure) = draw::going_in_circles(entry) {
                entry.merge(
                    &cx.spec,
                    Purpose::TakeOver,
                    Outcome::Failed(failure.into()),
                    cx.now,
                );
                self.set_state(cx, &key, State::Idle);
                continue;
            } else if let Some((turn, job)) = take_turn(&key).zip(draw::job(cx, &key, entry, step))
            {
                entry.count_job();
                // Without a planned change behind it, a job answers something that happened to the object.
                let cause = entry
                    .cause
                    .clone()
                    .unwrap_or_else(|| Cause::new(Trigger::Drift, cx.now.at));
                self.set_state(cx, &key, State::Running);
                self.running += 1;
                return Some(Drawn { job, cause, turn });
            } else {
                Wait::Until(cx.now.at + TURN_RETRY)
            };
            self.schedule.wait(wait.clone(), &key);
            self.set_state(cx, &key, State::Waiting(wait));
        }
    }

    /// Takes in the outcome of a job that was drawn for `cause`.
    pub fn merge(
        &mut self,
        cx: &Context,
        key: &ObjectKey,
        purpose: Purpose,
        outcome: Outcome,
        cause: Arc<Cause>,
    ) {
        self.running -= 1;
        let Some((entry, _)) = self.entries.get_mut(key) else {
            return;
        };
        match &outcome {
            Outcome::Failed(_) => {
                entry.cause = Some(cause);
                self.notices.push(Notice::Failed(key.clone()));
            }
            Outcome::Abandoned(_, failure) => self
                .notices
                .push(Notice::Abandoned(key.clone(), failure.clone())),
            _ => {}
        }
        entry.merge(&cx.spec, purpose, outcome, cx.now);
        self.set_state(cx, key, State::Waiting(Wait::Until(cx.now.at)));
        self.schedule.due.push_back(key.clone());
    }

    fn set_state(&mut self, cx: &Context, key: &ObjectKey, state: State) {
        let Some((entry, booking)) = self.entries.get_mut(key) else {
            return;
        };
        if let State::Queued(lane) = *entry.state() {
            self.schedule.dequeue(lane, booking);
        }
        match state {
            State::Queued(lane) => self.schedule.enqueue(lane, key, booking),
            State::Waiting(_) => {}
            State::Blocked if *entry.state() != state => self.notices.push(Notice::Blocked),
            _ => booking.turn = None,
        }
        if let Some(at) = entry.retry_at().filter(|_| state != State::Running) {
            self.schedule.wait(Wait::Until(at), key);
        }
        let listens = !entry.is_wanted()
            && matches!(
                state,
                State::Waiting(Wait::Rival) | State::Kept(Keep::Rival)
            );
        if listens && !std::mem::replace(&mut booking.listens, true) {
            // The rivals may have changed between our look at them and our listening.
            self.schedule.due.push_back(key.clone());
        }
        let interest = interest(cx, entry, &state, booking.listens);
        let hash = match &interest {
            Interest::None => None,
            Interest::Listens => Some(NonZeroU64::MAX),
            Interest::Wants(want) => Some(
                NonZeroU64::MIN
                    | quick_hash((&want.digests, want.footprint, want.stalled, want.rank.force)),
            ),
        };
        if std::mem::replace(&mut booking.published, hash) != hash {
            cx.around.publish(key, interest);
        }
        let place = match cx.cluster.tenant_of(&key.namespace) {
            _ if booking.listens => Place::Nowhere,
            Some(_) => Place::OwnNamespace,
            None => Place::OutsideTenants,
        };
        if self.entries.set_state(key, state, place) {
            self.wake_siblings(key);
        }
        self.changed = true;
    }

    fn wake_siblings(&mut self, key: &ObjectKey) {
        if self.schedule.has_waits() {
            self.wake(&Wait::Sibling(Arc::new(key.clone())));
        }
    }

    fn forget(&mut self, cx: &Context, key: &ObjectKey) {
        if let Some((entry, booking)) = self.entries.get_mut(key)
            && let State::Queued(lane) = *entry.state()
        {
            self.schedule.dequeue(lane, booking);
        }
        if self
            .entries
            .close(key)
            .is_some_and(|booking| booking.published.is_some())
        {
            cx.around.publish(key, Interest::None);
        }
        self.wake_siblings(key);
        self.changed = true;
    }
}

/// The items of an old and a new plan, by the object that they are for.
fn by_object(plans: [Option<&TargetPlan>; 2]) -> BTreeMap<&ObjectKey, [Vec<&Arc<Item>>; 2]> {
    let mut objects: BTreeMap<_, [Vec<_>; 2]> = BTreeMap::new();
    for (side, plan) in plans.into_iter().enumerate() {
        for item in plan.iter().flat_map(|plan| &plan.items) {
            objects.entry(&item.key).or_default()[side].push(item);
        }
    }
    objects
}

/// An object that may still be wanted counts as such, so that nobody takes its claim for given up.
fn interest(cx: &Context, entry: &Entry, state: &State, listens: bool) -> Interest {
    let may_be_wanted =
        matches!(state, State::Kept(keep) if !matches!(keep, Keep::Rival | Keep::Replacement));
    if !entry.is_wanted() && !may_be_wanted {
        return if listens {
            Interest::Listens
        } else {
            Interest::None
        };
    }
    let first = entry
        .wanted()
        .first()
        .filter(|_| !matches!(state, State::Kept(_)));
    Interest::Wants(Want {
        rank: cx.spec.rank.clone(),
        digests: entry
            .wanted()
            .iter()
            .map(|wanted| wanted.item.content.digest)
            .collect(),
        footprint: first
            .and_then(|first| first.footprint(&cx.spec, entry.sight.observed().map(Arc::as_ref))),
        // Losing to a rival has no back-off, and ends as soon as that rival lets go.
        stalled: !entry.is_wanted()
            || cx.spec.cordoned
            || matches!(state, State::Blocked | State::Kept(Keep::Unusable))
            || entry.has_been_retried() && entry.failures().next().is_some(),
    })
}
