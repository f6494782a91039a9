//! Draws jobs as the pool has room, and merges their outcomes.

use std::{sync::Arc, time::Duration};

use tracing::Instrument;

use super::{Done, Reconciler};
use crate::{
    aggregate::{Attempt, Entry, Purpose, State},
    index::{Cause, Change, Turn},
    model::{ObjectKey, cluster::Member},
    plan::{decide::Step, item::Guard, wanted::is_replaceable},
    telemetry::report::Trigger,
    worker::{Action, Apply, Job, Lane, Outcome, Slot},
};

/// How long to wait for another resource's job on the same object.
const TURN_RETRY: Duration = Duration::from_millis(10);
/// After this many jobs, an object whose version keeps moving is guarded by its UID alone.
const STRICT_JOBS: u16 = 4;

pub(super) struct Finished {
    key: ObjectKey,
    attempt: Attempt,
    cause: Arc<Cause>,
    _turn: Turn,
}

impl Reconciler {
    /// A deletion goes ahead in spite of `spec.cordoned`.
    pub(super) fn is_cordoned(&self) -> bool {
        self.program.cordoned && !self.resource.deleting
    }

    fn is_paused(&self) -> bool {
        !self.may_write || self.is_cordoned()
    }

    fn lane_with_work(&self) -> Option<Lane> {
        [Lane::Urgent, Lane::Bulk]
            .into_iter()
            .find(|lane| !self.is_paused() && !self.queues[*lane as usize].is_empty())
    }

    /// Takes the slots that are free, and then waits in line for one more.
    pub(super) fn fill_pool(&mut self) {
        while let Some((lane, slot)) = self
            .lane_with_work()
            .and_then(|lane| Some((lane, self.engine.pool.free_slot(lane)?)))
        {
            self.draw(lane, slot);
        }
        let lane = self.lane_with_work();
        if self.slot.as_ref().map(|(lane, _)| *lane) != lane {
            self.slot = lane.map(|lane| (lane, Box::pin(self.engine.pool.clone().slot(lane)) as _));
        }
        if self.is_paused() {
            self.drop_stale_keys();
        }
    }

    /// Nothing draws from the queues of a standby, so they would grow with each change.
    fn drop_stale_keys(&mut self) {
        for lane in [Lane::Urgent, Lane::Bulk] {
            if self.queues[lane as usize].len() > 2 * self.ledger.len() {
                self.queues[lane as usize] = self
                    .ledger
                    .keys_where(|_, entry| entry.state() == State::Queued(lane))
                    .into();
            }
        }
    }

    /// Starts the first job that is still needed. It is decided now, so it is never an outdated one.
    pub(super) fn draw(&mut self, lane: Lane, slot: Slot) {
        while !self.is_paused() {
            let Some(key) = self.queues[lane as usize].pop_front() else {
                return self.queues[lane as usize].shrink_to(16);
            };
            if self
                .ledger
                .get(&key)
                .is_none_or(|entry| entry.state() != State::Queued(lane))
            {
                continue;
            }
            self.check_target(&key);
            let Some(step) = self.next_step(&key) else {
                continue;
            };
            let Some(turn) = self.engine.index.wants.take_turn(&key) else {
                self.timers
                    .insert((crate::clock::now() + TURN_RETRY, key.clone()));
                self.set_state(&key, State::Waiting);
                continue;
            };
            if let Some((job, purpose)) = self.job_for(&key, step) {
                return self.start(job, purpose, slot, turn);
            }
        }
    }

    /// The message about a namespace may still be on its way when the snapshot already has it.
    fn check_target(&mut self, key: &ObjectKey) {
        let Some(wanted) = self.ledger.get(key).and_then(|entry| entry.wanted.first()) else {
            return;
        };
        let name = wanted.item.target.clone();
        let Some(planned) = self
            .targets
            .plan(&name)
            .map(|plan| &plan.target)
            .filter(|_| !self.targets.is_invalid(&name))
        else {
            return;
        };
        let identity = |namespace: &Member| {
            (
                namespace.uid.clone(),
                namespace.tenant.clone(),
                namespace.other_owner.clone(),
            )
        };
        let current = self.program.target(&self.engine.cluster.snapshot(), &name);
        if current.is_none_or(|current| {
            current.namespace.as_deref().map(identity) != planned.namespace.as_deref().map(identity)
        }) {
            self.targets
                .mark(name, &Change::own(Trigger::Namespace), false);
        }
    }

    fn job_for(&mut self, key: &ObjectKey, step: Step) -> Option<(Job, Purpose)> {
        let entry = self.ledger.get_mut(key)?;
        entry.jobs += 1;
        let parts = entry
            .observed
            .as_ref()
            .map_or(0, |observed| observed.parts.len());
        if usize::from(entry.jobs) > 16 + 4 * (entry.wanted.len() + parts) {
            entry.merge(
                &self.program,
                Attempt {
                    purpose: Purpose::TakeOver,
                    outcome: Outcome::Failed(Self::going_in_circles()),
                },
                crate::clock::now(),
            );
            self.set_state(key, State::Idle);
            return None;
        }
        let entry = self.ledger.get(key)?;
        let observed = entry.observed.clone();
        let mut kind = self.kinds.get(&key.group_kind)?.kind()?.clone();
        let (action, purpose) = match step {
            Step::Apply {
                item,
                guard,
                force,
                created,
            } => {
                let apply = self.apply_for(key, entry, item, guard, force, created);
                kind = apply.item.content.kind.clone();
                let purpose = Purpose::Apply {
                    token: apply.item.token,
                    digest: apply.item.content.digest,
                };
                (Action::Apply(apply), purpose)
            }
            Step::TakeOver { manager } => (Action::TakeOver { manager }, Purpose::TakeOver),
            Step::Withdraw { manager } => (
                Action::Withdraw {
                    observed: observed?,
                    manager,
                },
                Purpose::Prune,
            ),
            Step::Delete => (Action::Delete(observed?), Purpose::Prune),
            Step::Disown => (Action::Disown(observed?), Purpose::Disown),
            _ => (Action::Read, Purpose::Read),
        };
        let own_tenant = self
            .program
            .own_tenant(&self.cluster)
            .and_then(Result::ok)
            .map(|tenant| &tenant.name);
        let outside = own_tenant.is_none() || self.cluster.tenant_of(&key.namespace) != own_tenant;
        let claimed = entry
            .observed
            .as_ref()
            .is_some_and(|observed| observed.claim_of(&self.program.id).is_some());
        let job = Job {
            api: self.engine.api.acting_as(self.account.clone().ok()?),
            resource: self.program.id.clone(),
            key: key.clone(),
            namespace: self.cluster.namespace(&key.namespace).cloned(),
            verify_namespace: entry.verify_namespace,
            confined_to: own_tenant.cloned(),
            evicts: !self.program.id.is_global() && entry.wanted.is_empty() && claimed && outside,
            kind,
            action,
        };
        Some((job, purpose))
    }

    fn apply_for(
        &self,
        key: &ObjectKey,
        entry: &Entry,
        item: usize,
        mut guard: Guard,
        force: bool,
        created: bool,
    ) -> Apply {
        let wanted = &entry.wanted[item];
        let alone = self.engine.index.wants.rivals(key, &self.handle).is_empty();
        if let Guard::Same { version, .. } = &mut guard
            && force
            && alone
            && wanted.conflict.is_none()
            && entry.jobs > STRICT_JOBS
        {
            *version = None;
        }
        let replaceable = entry.observed.clone().filter(|observed| {
            alone && is_replaceable(&self.program, &entry.wanted, &wanted.item, observed)
        });
        Apply {
            item: wanted.item.clone(),
            guard,
            force,
            created,
            replaceable,
        }
    }

    fn start(&mut self, job: Job, purpose: Purpose, slot: Slot, turn: Turn) {
        let key = job.key.clone();
        let cause = self.ledger.get(&key).and_then(|entry| entry.cause.clone());
        // Without a planned change behind it, a job answers something that happened to the object.
        let cause = cause.unwrap_or_else(|| Cause::now(Trigger::Drift));
        let span = tracing::info_span!(parent: &cause.span, "write", resource = %self.program.id, object = %key);
        self.set_state(&key, State::Running);
        self.running += 1;
        self.scribe.cause = Some(cause.clone());
        let (pool, metrics) = (self.engine.pool.clone(), self.engine.metrics.clone());
        let fails_on_purpose = self.resource.debug_fault.as_deref() == Some("job");
        let work = async move {
            assert!(!fails_on_purpose, "the resource asks for a panic");
            let outcome = job.run(&pool).await;
            drop(slot);
            if matches!(outcome, Outcome::Written(_)) {
                metrics.replicated(cause.trigger, crate::clock::now() - cause.at);
            }
            Done::Job(Box::new(Finished {
                key,
                attempt: Attempt { purpose, outcome },
                cause,
                _turn: turn,
            }))
        };
        self.tasks.spawn(work.instrument(span));
    }

    pub(super) fn merge(&mut self, finished: Finished) {
        let Finished {
            key,
            attempt,
            cause,
            _turn: turn,
        } = finished;
        drop(turn);
        self.running -= 1;
        let Some(entry) = self.ledger.get_mut(&key) else {
            return;
        };
        let failed = match &attempt.outcome {
            Outcome::Failed(setback) => {
                tracing::debug!(resource = %self.program.id, object = %key, cause = %setback.failure, "job failed");
                // A retry counts from the first change.
                entry.cause = Some(cause);
                true
            }
            outcome => {
                tracing::trace!(resource = %self.program.id, object = %key, written = matches!(outcome, Outcome::Written(_)), "job done");
                false
            }
        };
        entry.merge(&self.program, attempt, crate::clock::now());
        if failed {
            self.tell_tenant(&key);
        }
        self.set_state(&key, State::Waiting);
        self.review(&key);
    }
}
