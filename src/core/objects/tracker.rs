//! Takes in what has happened, and keeps the state of each object in step with it.

use std::{collections::HashMap, sync::Arc, time::Instant};

use indexmap::IndexMap;

use super::{
    context::Context,
    dependencies::{DependencyState, Moved},
    line::{Entries, Line},
    notice::Notice,
    past::{Listed, Past},
    removals::Removals,
    rollout::Rollout,
    selectors::Selectors,
    siblings::Siblings,
};
use crate::{
    aggregate::{CacheEntry, Entry, State, Trouble},
    decide::{Memory, Wait},
    model::{
        Cause, Failure, GroupKind, Name, ObjectKey, Reason, cluster::Member, observed::Observed,
    },
    schedule::Schedule,
};

/// Methods that take in news only note which objects it concerns. `review_due` looks at those.
#[derive(Default)]
pub struct Objects {
    pub(super) entries: Entries,
    pub(super) schedule: Schedule<Wait, ObjectKey>,
    pub(super) line: Line,
    pub(super) past: Past,
    pub(super) siblings: Siblings,
    pub(super) removals: Removals,
    pub(super) selectors: Selectors,
    pub(super) rollout: Rollout,
    /// By target: until when its generated objects wait for context that has vanished.
    pub(super) context_graces: HashMap<Name, Instant>,
    /// Each object is restarted once, however many targets have replanned it.
    pub(super) replanned: IndexMap<ObjectKey, Restart>,
    pub(super) running: usize,
    /// A removal has begun to wait for the prune limit since the last judgement.
    pub(super) unjudged: bool,

    /// What objects have begun to wait for, until the caller takes it.
    pub(super) awaited: Vec<Member>,
    pub(super) notices: Vec<Notice>,
    pub(super) changed: bool,
}

/// What the plans since the last review have done to an object.
#[derive(Default)]
pub(super) struct Restart {
    pub target: Name,
    pub differs: bool,
    pub cause: Option<Arc<Cause>>,
    pub in_epoch: bool,
}

impl Objects {
    pub fn entries(&self) -> &Entries {
        &self.entries
    }

    pub fn removals(&self) -> &Removals {
        &self.removals
    }

    pub fn selectors(&self) -> &Selectors {
        &self.selectors
    }

    pub fn rollout(&self) -> &Rollout {
        &self.rollout
    }

    pub(crate) fn rollout_mut(&mut self) -> &mut Rollout {
        &mut self.rollout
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
        self.entries.total(Trouble::Pending) > 0 || self.running > 0
    }

    /// Counts the trouble of work that is no replica's, so that Ready and dependants wait for it too.
    pub(crate) fn retally(&mut self, place: &Name, old: Option<Trouble>, new: Option<Trouble>) {
        if old != new {
            new.inspect(|new| self.entries.tally(place, *new, true));
            old.inspect(|old| self.entries.tally(place, *old, false));
            self.changed = true;
        }
    }

    pub(crate) fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// The namespaces and Tenants that objects have come to depend on since the last call.
    pub(crate) fn take_members(&mut self) -> Vec<Member> {
        let namespaces = self
            .entries
            .take_namespaces()
            .into_iter()
            .map(Member::Namespace);
        namespaces
            .chain(std::mem::take(&mut self.awaited))
            .collect()
    }

    pub fn depends_on(&self, member: &Member) -> bool {
        match member {
            Member::Namespace(name) => {
                self.entries.keys_in(name).next().is_some()
                    || self.removals().counts(name)
                    || self.schedule.is_awaited(&Wait::Namespace(name.clone()))
            }
            Member::Tenant(name) => self.schedule.is_awaited(&Wait::Tenant(name.clone())),
        }
    }

    /// Whether any state was set since the last call.
    pub(crate) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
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
                self.line.unsettle(booking);
                self.schedule.make_due(key);
            }
            if let Some(permit) = permit.filter(|_| !entry.is_wanted()) {
                // A removal is held only after its grace.
                entry.grace_until = None;
                permits.push((key, permit));
                self.schedule.make_due(key);
            }
        }
        self.removals.load(cx, &status, &permits);
        self.wake(&Wait::Approval);
        listed
    }

    /// The replica watch has an event for an object that this resource claims or wants.
    pub(crate) fn replica_changed(&mut self, cx: &Context, key: &ObjectKey) {
        self.discover(key, Some(cx.now.at + cx.source_grace))
            .sight
            .note_event();
        self.schedule.make_due(key);
    }

    pub(crate) fn claim_found(&mut self, cx: &Context, key: &ObjectKey, observed: Arc<Observed>) {
        let entry = self.discover(key, Some(cx.now.at + cx.source_grace));
        if entry.sight.observed().is_none() {
            let found = CacheEntry::Present(observed);
            entry.sight.take_in(&cx.spec.id, found, entry.is_wanted());
        }
        self.schedule.make_due(key);
    }

    /// The search for a kind's replicas has moved on, or was made again.
    pub(crate) fn kind_searched(
        &mut self,
        cx: &Context,
        kind: &Arc<GroupKind>,
        claimed: &[ObjectKey],
    ) {
        self.changed = true;
        let grace_until = self.past.grace(cx);
        claimed
            .iter()
            .for_each(|key| _ = self.discover(key, grace_until));
        self.wake(&Wait::Kind(kind.clone()));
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
            self.line.unsettle(booking);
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
        for key in self.entries.keys_where(|_, entry| {
            all || *entry.state() != State::Idle || entry.trouble().is_some()
        }) {
            let (entry, _) = self.entries.open(&key);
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
        for key in self.entries.keys_where(chosen) {
            change(self.entries.open(&key).0);
            self.schedule.make_due(&key);
        }
    }

    pub(crate) fn rival_changed(&mut self, key: &ObjectKey) {
        if let Some((entry, _)) = self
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
        if let Some((entry, _)) = self.entries.get_mut(key).filter(|(entry, _)| waits(entry)) {
            if let Some(left) =
                left.filter(|left| left.managed_label && left.version.number().is_some())
            {
                entry
                    .sight
                    .take_in(&cx.spec.id, CacheEntry::Present(left), entry.is_wanted());
            }
            self.schedule.make_due(key);
        }
    }

    pub(crate) fn namespace_changed(&mut self, cx: &Context, namespace: &Name) {
        if cx.cluster.open_namespace(namespace).is_none() {
            self.removals.discount(namespace);
            self.wake(&Wait::Namespace(namespace.clone()));
        }
        if cx.spec.id.namespace() == Some(namespace) {
            self.wake(&Wait::Approval);
        }
        let keys: Vec<_> = self.entries.keys_in(namespace).cloned().collect();
        keys.into_iter().for_each(|key| self.reconsider(key));
    }

    /// Looks at an object again after a change that other resources may yet have to plan.
    fn reconsider(&mut self, key: ObjectKey) {
        if let Some((_, booking)) = self.entries.get_mut(&key) {
            self.line.unsettle(booking);
            self.schedule.make_due(&key);
        }
    }

    pub(crate) fn dependency_moved(&mut self, moved: &Moved) {
        let waits: Vec<_> = match moved {
            Moved::In(places) => places.iter().cloned().map(Wait::Dependency).collect(),
            Moved::Everywhere => (self.schedule.waits_from(&Wait::Dependency(Name::default())))
                .take_while(|wait| matches!(wait, Wait::Dependency(_)))
                .cloned()
                .collect(),
        };
        waits.iter().for_each(|wait| self.wake(wait));
    }

    /// Takes the part that is there for the item's own. A preview has no apply to learn that from.
    pub(crate) fn acknowledge(&mut self, cx: &Context, key: &ObjectKey, token: u64) {
        if let Some(((entry, _), cached)) = self.entries.get_mut(key).zip(cx.around.cached(key)) {
            entry.sight.take_in(&cx.spec.id, cached, true);
            entry.acknowledge(&cx.spec, token);
        }
    }

    pub fn has_due(&self) -> bool {
        self.schedule.has_due() || !self.replanned.is_empty() || self.unjudged
    }

    /// `Wait::Until` sorts before every other wait.
    pub(super) fn next_wait_until(&self) -> Option<Instant> {
        match self.schedule.first()? {
            Wait::Until(at) => Some(*at),
            _ => None,
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let timers = [self.next_wait_until(), self.rollout().stages.next_timer()];
        timers.into_iter().flatten().min()
    }

    /// Whether the caller must now wait at the barrier, and then call `complete_round`.
    pub(crate) fn start_round(&mut self) -> bool {
        self.schedule.is_awaited(&Wait::Barrier) && self.line.start_round()
    }

    pub(crate) fn complete_round(&mut self) {
        self.line.complete_round();
        self.wake(&Wait::Barrier);
    }

    /// Ready waits for every object that is pending now.
    pub(crate) fn join_epoch(&mut self) {
        if self.entries.total(Trouble::Pending) > 0 {
            let pending = self
                .entries
                .keys_where(|_, entry| entry.trouble() == Some(Trouble::Pending));
            pending.iter().for_each(|key| self.entries.join_epoch(key));
        }
    }

    /// Brings `state` up to date. `has_run` is whether the status has ever had a verdict.
    pub(crate) fn tell_dependants(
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
}
