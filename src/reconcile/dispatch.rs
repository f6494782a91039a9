//! Draws jobs as the pool has room.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::BoxFuture};
use tracing::Instrument;

use super::live::Live;
use crate::{
    aggregate::{Lane, Trouble},
    clock,
    decide::job::{Outcome, Purpose},
    engine::Engine,
    index::{Handle, Lesson, ObjectTurn},
    machine::{Event, Machine},
    model::{Cause, ObjectKey},
    objects::{Context, Drawn},
    worker::{self, Evaluator, Slot},
};

/// The cost of a retry that needs no request, as a share of one that does.
const SPARED_RETRY: f64 = 0.1;
/// Or the resource that is first to ask would get every retry.
const RETRY_SPREAD: Duration = Duration::from_millis(500);

pub(super) struct Dispatch {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    /// When the resource was last edited, or asked to try again.
    pub asked_at: Instant,
    /// When the tenant's budget will allow the next retry.
    retry_at: Option<Instant>,
    /// The resource's one place in the line for the pool.
    waiting: Option<(Lane, BoxFuture<'static, Slot>)>,
    granted: Option<(Lane, Slot)>,
}

/// What a job brings back. It has written to nothing that other jobs share.
pub(super) struct Finished {
    key: ObjectKey,
    purpose: Purpose,
    outcome: Outcome,
    cause: Arc<Cause>,
    lane: Lane,
    lesson: Option<Lesson>,
    /// Held until the outcome is merged. A `TenantResource` has let go of it, since the platform must
    /// not wait for its reconciler.
    _turn: Option<ObjectTurn>,
}

impl Dispatch {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            asked_at: clock::now(),
            retry_at: None,
            waiting: None,
            granted: None,
        }
    }

    /// Completes when the pool has granted the slot that `next_job` asked for.
    pub async fn room(&mut self) {
        let Some((lane, slot)) = &mut self.waiting else {
            return std::future::pending().await;
        };
        self.granted = Some((*lane, slot.await));
        self.waiting = None;
    }

    pub fn leave_line(&mut self) {
        (self.waiting, self.granted, self.retry_at) = (None, None, None);
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.retry_at
    }

    /// Retries go before bulk work, since the budget keeps them few. A resource with many failures
    /// leaves more of the budget, so that it does not keep one with few from its retry.
    fn lane(&mut self, machine: &Machine<Live>) -> Option<Lane> {
        let budget = self
            .handle
            .tab
            .budget()
            .filter(|_| machine.has_job_in(Lane::Retry));
        let allowed_at = budget.and_then(|budget| {
            budget
                .retries
                .ready_at(machine.objects().entries().total(Trouble::Failed) as f64)
        });
        self.retry_at = allowed_at.map(|at| at + clock::jittered(RETRY_SPREAD, 0.0..=1.0));
        let is_open = |lane: &Lane| {
            machine.has_job_in(*lane) && (*lane != Lane::Retry || allowed_at.is_none())
        };
        [Lane::Urgent, Lane::Retry, Lane::Bulk]
            .into_iter()
            .find(is_open)
    }

    /// The next job to start. Without a free slot, the resource gets in line for one.
    pub fn next_job(
        &mut self,
        machine: &mut Machine<Live>,
    ) -> Option<impl Future<Output = Finished> + use<>> {
        let engine = self.engine.clone();
        let Engine { pool, index, .. } = &*engine;
        loop {
            let granted = self.granted.take();
            let Some(lane) = self.lane(machine) else {
                self.waiting = None;
                return None;
            };
            let queue = self.handle.queue(lane == Lane::Urgent);
            // A slot for urgent work is outside the bound on bulk work.
            let granted = granted
                .filter(|(granted, _)| *granted == lane || *granted != Lane::Urgent)
                .map(|(_, slot)| slot);
            let Some(slot) = granted.or_else(|| pool.free_slot(&queue)) else {
                if self
                    .waiting
                    .as_ref()
                    .is_none_or(|(waiting, _)| (*waiting == Lane::Urgent) != (lane == Lane::Urgent))
                {
                    self.waiting = Some((lane, pool.clone().slot(queue).boxed()));
                }
                return None;
            };
            if let Some(drawn) = machine.poll_job(lane, |key| index.turns.take(key, &self.handle)) {
                return Some(self.work(machine.context(), drawn, lane, slot));
            }
        }
    }

    pub fn merge(&self, job: Finished, machine: &mut Machine<Live>) {
        let Finished {
            key,
            purpose,
            outcome,
            cause,
            lane,
            lesson,
            _turn,
        } = job;
        if let (Some(budget), Lane::Retry, Outcome::Failed(_)) =
            (self.handle.tab.budget(), lane, &outcome)
        {
            let is_spared = lesson.as_ref().is_some_and(|lesson| lesson.is_spared);
            budget
                .retries
                .spend(if is_spared { SPARED_RETRY } else { 1.0 });
        }
        if let Some(lesson) = lesson {
            self.engine.index.rights.learn(lesson, &key.name, &outcome);
        }
        machine.handle(Event::Outcome {
            key,
            purpose,
            outcome,
            cause,
        });
    }

    fn work(
        &self,
        cx: &Context,
        Drawn {
            job,
            cause,
            mut turn,
        }: Drawn<ObjectTurn>,
        lane: Lane,
        slot: Slot,
    ) -> impl Future<Output = Finished> + use<> {
        let span = tracing::info_span!(parent: &cause.span, "write", resource = %job.resource, object = %job.key);
        let (engine, account) = (self.engine.clone(), cx.account.clone().unwrap_or_default());
        let fails_on_purpose = cx.resource.debug_fault.as_deref() == Some("job");
        let (budget, changed_at) = (self.handle.tab.budget(), cause.at.max(self.asked_at));
        let work = async move {
            assert!(!fails_on_purpose, "the resource asks for a panic");
            let api = engine
                .api
                .acting_as(account.clone())
                .for_tenant(budget.is_some())
                .with_secrets(job.may_meet_a_secret() || job.holds_generated);
            let evaluator = Evaluator {
                renderers: &engine.renderers,
                budget: budget.clone(),
            };
            let work = worker::run(&job, api.clone(), &slot, &evaluator, &engine.settings.reach);
            // What must leave another tenant's namespace goes without the account's rights too.
            let (outcome, lesson) = match account.as_ref().filter(|_| !job.evicts) {
                Some(account) => {
                    let attempt =
                        engine
                            .index
                            .rights
                            .attempt(&job, (account, &api), changed_at, work);
                    let (outcome, lesson) = Box::pin(attempt).await;
                    (outcome, Some(lesson))
                }
                None => (work.await, None),
            };
            drop(slot);
            if let Outcome::Written(left) = &outcome {
                turn.left.clone_from(left);
            }
            let (resource, object) = (&job.resource, &job.key);
            let written = matches!(outcome, Outcome::Written(_) | Outcome::Abandoned(..));
            match &outcome {
                Outcome::Failed(error) => {
                    crate::telemetry::fail_span(error.failure.reason);
                    tracing::debug!(%resource, %object, reason = ?error.failure.reason, cause = %error.failure, "job failed")
                }
                Outcome::Conflict(_) => crate::telemetry::fail_span("Conflict"),
                _ if written => {
                    tracing::debug!(%resource, %object, action = job.action.name(), trigger = cause.trigger.label(), cause = %cause.subject, "written")
                }
                _ => tracing::trace!(%resource, %object, "job done"),
            }
            if written {
                engine
                    .metrics
                    .replicated(cause.trigger, clock::now() - cause.at);
            }
            Finished {
                purpose: job.purpose(),
                key: job.key,
                outcome,
                cause,
                lane,
                lesson,
                _turn: budget.is_none().then_some(turn),
            }
        };
        work.instrument(span)
    }
}
