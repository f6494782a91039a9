//! Turns messages into targets to plan and objects to look at.

use std::sync::{Arc, atomic::Ordering};

use super::Reconciler;
use crate::{
    aggregate::State,
    api::spec::Scope,
    index::{Cause, Change, Message},
    model::{Name, ObjectKey, resource::Resource},
    plan::{Program, runaways::Runaways},
    telemetry::report::Trigger,
};

impl Reconciler {
    pub(super) fn receive(&mut self, message: Message) {
        match message {
            Message::Resource(change) => {
                self.resource_seen(self.handle.resource.load_full(), &change)
            }
            Message::Namespace {
                name,
                selecting,
                change,
            } if selecting || self.program.has_generators() => {
                self.namespace_changed(&name, selecting, &change)
            }
            Message::Tenant {
                name,
                selecting,
                change,
            } if selecting || self.program.has_generators() => {
                self.tenant_changed(&name, selecting, &change)
            }
            Message::Namespace { .. } | Message::Tenant { .. } => {}
            Message::Source {
                watched,
                namespace,
                change,
            } => {
                for target in self.inputs.source_changed(&watched, namespace.as_ref()) {
                    self.targets.mark(target, &change, false);
                }
                self.scribe.touch();
            }
            Message::Gate => {}
            Message::Replica(key) => self.replica_changed(&key),
            Message::Replicas(group_kind) => self.replicas_listed(&group_kind),
            Message::Rival(key) => self.rival_changed(&key),
            Message::Dependency(places) => self.dependency_moved(places.as_deref()),
            Message::Settings(change) => self.start_over(&change),
        }
    }

    /// Takes in a version of the resource from its watch, or from the reply to our own write.
    pub(super) fn resource_seen(&mut self, resource: Arc<Resource>, change: &Change) {
        let old = std::mem::replace(&mut self.resource, resource);
        let new = self.resource.clone();
        if new.version < old.version && self.scribe.last_reply == old.version {
            self.resource = old;
            return;
        }
        self.fail_on_purpose();
        let requested = new.requested_at.is_some() && new.requested_at != old.requested_at;
        if new.status_hash() != old.status_hash() {
            self.scribe.status_changed(&new);
        }
        if new.stored_kinds != old.stored_kinds
            || new.finalizers != old.finalizers
            || new.stored_orphan != old.stored_orphan
        {
            self.track_stored_kinds();
            self.review_where(|_, entry| entry.state() == State::Waiting);
        }
        if new.generation != old.generation || new.deleting != old.deleting || requested {
            let old = std::mem::replace(&mut self.program, Arc::new(Program::compile(&new)));
            self.start_over(change);
            // These decide what becomes of an object whose items stay the same.
            let terms = |program: &Program| (program.rank.force, program.cordoned, program.prune);
            if terms(&old) != terms(&self.program) {
                self.review_where(|_, _| true);
            }
        }
        if new.version != old.version {
            self.end_erasure();
        }
    }

    /// Plans everything again, and gives whatever failed a new try.
    pub(super) fn start_over(&mut self, change: &Change) {
        self.fail_on_purpose();
        self.account = self
            .engine
            .default_accounts
            .load()
            .account_of(&self.program.id, self.program.service_account.as_ref());
        self.inputs.act_as(self.account.clone().ok().flatten());
        self.targets.runaways = Runaways::default();
        self.mark_all(change, true);
        self.targets.behind = true;
        self.check_dependencies();
        let round = self.barrier.started + 1;
        for key in self
            .ledger
            .keys_where(|_, entry| entry.state() != State::Idle || entry.trouble().is_some())
        {
            if let Some(entry) = self.ledger.get_mut(&key) {
                entry.wake();
                (entry.attempts, entry.round, entry.behind) = (0, round, true);
            }
            self.review(&key);
        }
        self.doubt_polled_kinds();
        self.set_resync_timer();
        self.scribe.cause = Some(change.cause.clone());
        self.scribe.touch();
    }

    pub(super) fn resync(&mut self) {
        self.targets.runaways = Runaways::default();
        self.mark_all(&Change::own(Trigger::Source), true);
        self.doubt_polled_kinds();
        self.set_resync_timer();
    }

    fn set_resync_timer(&mut self) {
        let period = self.program.resync.filter(|_| !self.is_cordoned());
        self.next_resync = period.and_then(|period| {
            crate::clock::now().checked_add(crate::clock::jittered(period, 1.0..=1.1))
        });
    }

    fn mark_all(&mut self, change: &Change, afresh: bool) {
        for target in self
            .targets
            .names()
            .into_iter()
            .chain(self.program.candidates(&self.cluster))
        {
            self.targets.mark(target, change, afresh);
        }
    }

    fn namespace_changed(&mut self, name: &Name, selecting: bool, change: &Change) {
        if selecting && self.program.id.namespace() == Some(name) {
            self.mark_all(change, false);
            self.scribe.touch();
        }
        if self.program.scope == Scope::Namespace
            && (self.targets.knows(name) || self.program.target(&self.cluster, name).is_some())
        {
            self.targets.mark(name.clone(), change, false);
        }
        if !selecting {
            return;
        }
        for target in self.inputs.consulting(name) {
            self.targets.mark(target, change, false);
        }
        let keys: Vec<_> = self
            .ledger
            .in_namespace(name)
            .map(|(key, _)| key.clone())
            .collect();
        keys.iter().for_each(|key| self.reconsider(key));
    }

    fn tenant_changed(&mut self, tenant: &Name, selecting: bool, change: &Change) {
        for target in self.program.candidates_of(&self.cluster, tenant) {
            if self.targets.knows(&target) || self.program.target(&self.cluster, &target).is_some()
            {
                self.targets.mark(target, change, false);
            }
        }
        if selecting {
            self.scribe.touch();
        }
    }

    pub(super) fn replica_changed(&mut self, key: &ObjectKey) {
        let Some(sighting) = self.sighting(key) else {
            return;
        };
        let round = self.barrier.started + 1;
        let is_new = self.ledger.get(key).is_none();
        let entry = self.ledger.open(key);
        // The outcome says what the job did, and the watch is asked again after it.
        if entry.state() == State::Running {
            return;
        }
        let was_in_place = !is_new && entry.state() == State::Idle && entry.trouble().is_none();
        let before = entry.observed.clone();
        if !entry.sight(&self.program, sighting) && !is_new {
            return;
        }
        if is_new {
            entry.round = round;
        }
        if entry.due.is_none() {
            entry.wake();
        }
        let intact = entry.observed.as_ref().is_some_and(|observed| {
            entry.wanted.iter().all(|wanted| {
                crate::plan::wanted::applier(&entry.wanted, wanted)
                    .is_intact(&self.program, observed)
            })
        });
        if was_in_place && !intact && !entry.wanted.is_empty() {
            let (cause, target) = (
                Cause::now(Trigger::Drift),
                entry.wanted[0].item.target.clone(),
            );
            entry.cause = Some(cause.clone());
            // A rival's write is settled by rank, and is no fight.
            let sightings = before.as_ref().zip(entry.observed.as_ref());
            if !sightings
                .is_some_and(|(before, now)| now.has_another_apply(before, self.program.owner))
            {
                entry.drifted(crate::clock::now());
            }
            // A repair hands out the source's content again, so the account must still be able to read it.
            if self.inputs.impersonates()
                && self
                    .targets
                    .plan(&target)
                    .is_some_and(|plan| plan.reads_sources)
            {
                self.targets.mark(
                    target,
                    &Change {
                        cause,
                        ticket: None,
                    },
                    false,
                );
            }
        }
        self.review(key);
    }

    fn rival_changed(&mut self, key: &ObjectKey) {
        if let Some(entry) = self.ledger.get_mut(key).filter(|entry| entry.due.is_none()) {
            entry.wake();
        }
        self.reconsider(key);
    }

    /// Looks at an object again after a change that other resources may yet have to plan.
    fn reconsider(&mut self, key: &ObjectKey) {
        if let Some(entry) = self.ledger.get_mut(key) {
            entry.round = self.barrier.started + 1;
            self.review(key);
        }
    }

    /// When we may write again, what failed for want of that need not wait out its back-off.
    pub(super) fn follow_gate(&mut self) {
        let may_write = self.engine.gate.reason().is_none() && !self.yields_to_capsule();
        if std::mem::replace(&mut self.may_write, may_write) || !may_write {
            return;
        }
        // Whoever wrote meanwhile may have listed replicas that we know nothing of.
        self.take_over_records();
        for key in self.ledger.keys_where(|_, entry| entry.due.is_some()) {
            if let Some(entry) = self.ledger.get_mut(&key) {
                entry.wake();
            }
            self.review(&key);
        }
        self.remind_soon();
        self.scribe.touch();
    }

    /// A deletion goes ahead beside Capsule's namesake, but only takes our marks away.
    pub(super) fn yields_to_capsule(&self) -> bool {
        !self.resource.deleting && self.engine.capsule_serves(&self.program.id)
    }

    pub(super) fn orphaning(&self) -> bool {
        self.resource.orphaning()
            || self.handle.orphaning.load(Ordering::Relaxed)
            || self.resource.deleting && self.engine.capsule_serves(&self.program.id)
    }

    /// Only in a debug build, for the tests of containment.
    fn fail_on_purpose(&self) {
        match self.resource.debug_fault.as_deref() {
            Some("reconciler") => panic!("the resource asks for a panic"),
            Some("hang") => {
                tokio::task::block_in_place(|| std::thread::sleep(std::time::Duration::MAX))
            }
            _ => {}
        }
    }
}
