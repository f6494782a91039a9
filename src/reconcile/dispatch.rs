//! Draws jobs as the pool has room.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use tracing::Instrument;

use crate::{
    aggregate::Lane,
    decide::job::{Outcome, Purpose},
    engine::Engine,
    index::Turn,
    model::{Cause, ObjectKey},
    objects::{Context, Drawn, Objects},
    worker::{self, Slot},
};

pub(super) struct Dispatch {
    engine: Arc<Engine>,
    /// The resource's one place in the line for the pool.
    waiting: Option<(Lane, BoxFuture<'static, Slot>)>,
    granted: Option<(Lane, Slot)>,
}

pub(super) struct Finished {
    pub key: ObjectKey,
    pub purpose: Purpose,
    pub outcome: Outcome,
    pub cause: Arc<Cause>,
    /// Held until the outcome is merged.
    _turn: Turn,
}

impl Dispatch {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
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
        (self.waiting, self.granted) = (None, None);
    }

    /// The next job to start, with its cause. Without a free slot, the resource gets in line for one.
    pub fn next_job(
        &mut self,
        cx: &Context,
        objects: &mut Objects,
    ) -> Option<(Arc<Cause>, impl Future<Output = Finished> + use<>)> {
        let Engine { pool, index, .. } = &*self.engine;
        loop {
            let granted = self.granted.take();
            let Some(lane) = [Lane::Urgent, Lane::Bulk]
                .into_iter()
                .find(|lane| objects.has_work_in(*lane))
            else {
                self.waiting = None;
                return None;
            };
            // A slot for urgent work is outside the bound on bulk work.
            let granted = granted
                .filter(|(granted, _)| *granted == lane || *granted == Lane::Bulk)
                .map(|(_, slot)| slot);
            let Some(slot) = granted.or_else(|| pool.free_slot(lane)) else {
                if self
                    .waiting
                    .as_ref()
                    .is_none_or(|(waiting, _)| *waiting != lane)
                {
                    self.waiting = Some((lane, pool.clone().slot(lane).boxed()));
                }
                return None;
            };
            if let Some(drawn) = objects.draw(cx, lane, |key| index.wants.take_turn(key)) {
                return Some((drawn.cause.clone(), self.work(cx, drawn, slot)));
            }
        }
    }

    fn work(
        &self,
        cx: &Context,
        Drawn { job, cause, turn }: Drawn<Turn>,
        slot: Slot,
    ) -> impl Future<Output = Finished> + use<> {
        let span = tracing::info_span!(parent: &cause.span, "write", resource = %job.resource, object = %job.key);
        let (engine, account) = (self.engine.clone(), cx.account.clone().unwrap_or_default());
        let fails_on_purpose = cx.resource.debug_fault.as_deref() == Some("job");
        let work = async move {
            assert!(!fails_on_purpose, "the resource asks for a panic");
            let outcome = worker::run(&job, engine.api.acting_as(account), &engine.pool).await;
            drop(slot);
            let (resource, object) = (&job.resource, &job.key);
            let written = matches!(outcome, Outcome::Written(_) | Outcome::Abandoned(..));
            match &outcome {
                Outcome::Failed(error) => {
                    tracing::debug!(%resource, %object, reason = ?error.failure.reason, cause = %error.failure, "job failed")
                }
                _ => tracing::trace!(%resource, %object, written, "job done"),
            }
            if written {
                engine
                    .metrics
                    .replicated(cause.trigger, crate::clock::now() - cause.at);
            }
            Finished {
                purpose: job.purpose(),
                key: job.key,
                outcome,
                cause,
                _turn: turn,
            }
        };
        work.instrument(span)
    }
}
