//! Carries out one step for one object, for the controller and for the commands alike.

use std::sync::Arc;

use serde_json::Value;

use super::server::{Abort, Server, Written};
use crate::{
    client::ApiError,
    decide::{
        Conflict,
        job::{Action, Apply, Job, JobError, Outcome, Remedy, TakeOver},
        patches, prove_source,
    },
    model::{
        Failure, Reason,
        marks::{OWN_MANAGER, Owner},
        observed::{Metadata, Observed},
        replicators::ForeignCopy,
    },
    plan::{Condition, Format, Item, item::Guard},
};

pub async fn act(job: &Job, server: &impl Server) -> Result<Outcome, Abort> {
    job.check_boundary()
        .map_err(|failure| Abort::Failed(failure.into()))?;
    let worker = Worker { job, server };
    match &job.action {
        Action::Read => Ok(Outcome::Read(worker.read().await?)),
        Action::Check(item, condition) => Box::pin(worker.check(item, condition)).await,
        Action::FindSource(manager) => Box::pin(worker.find_source(manager)).await,
        Action::Apply(apply) => worker.apply(apply).await,
        Action::TakeOver(how) => Box::pin(worker.take_over(how)).await,
        Action::Withdraw {
            observed,
            manager,
            if_invalid,
        } => Ok(Box::pin(worker.withdraw(observed, manager, *if_invalid)).await?),
        Action::Delete(observed) => Ok(worker.delete(observed).await?),
        Action::Disown(observed) => Ok(written(worker.disown(observed).await?)),
    }
}

/// A guard that has failed proves nothing, so the object is read before any verdict.
pub async fn conclude(job: &Job, server: &impl Server, result: Result<Outcome, Abort>) -> Outcome {
    let error = match result {
        Ok(outcome) => return outcome,
        Err(Abort::Failed(error)) => return Outcome::Failed(error),
        Err(Abort::Server(error)) if !error.is_guard_failure(&job.kind, &job.key.name) => error,
        Err(Abort::Server(_)) => match (Worker { job, server }).read().await {
            Ok(found) => return Outcome::Read(found),
            Err(error) => error,
        },
    };
    Outcome::Failed(JobError {
        failure: error.failure(job.may_meet_a_secret()),
        // A 409 that is not about our object is a race for something else, such as a quota.
        // Capsule's webhook answers from a cache, which may still hold a deleted resource.
        transient: error.is_transient()
            || error.is_namespace_closed()
            || error.code == 409
            || error.capsule_holder().is_some(),
        uncertain: error.is_transient() && error.code != 429,
        namespace_closed: error.is_namespace_closed(),
        retry_after: error.retry_after(),
    })
}

pub fn observe(job: &Job, object: &str) -> Written {
    let metadata = Metadata::of(object).map_err(ApiError::unreadable)?;
    Ok(Arc::new(Observed::new(&job.kind.group_kind, &metadata)))
}

fn written(observed: Arc<Observed>) -> Outcome {
    Outcome::Written(Some(observed))
}

struct Worker<'a, S> {
    job: &'a Job,
    server: &'a S,
}

impl<S: Server> Worker<'_, S> {
    async fn read(&self) -> Result<Option<Arc<Observed>>, ApiError> {
        let found = self.server.get(false).await?;
        found.map(|found| observe(self.job, &found)).transpose()
    }

    async fn read_as_json(&self, whole: bool) -> Result<Option<(Arc<Observed>, Value)>, ApiError> {
        let Some(object) = self.server.get(whole).await? else {
            return Ok(None);
        };
        let value = serde_json::from_str(&object).map_err(ApiError::unreadable)?;
        Ok(Some((observe(self.job, &object)?, value)))
    }

    async fn check(&self, item: &Item, condition: &Condition) -> Result<Outcome, Abort> {
        let (observed, object) = self.read_as_json(true).await?.unzip();
        let (object, secret) = (
            object.unwrap_or_default(),
            self.job.may_meet_a_secret() || self.job.holds_generated,
        );
        let holds = patches::lacks_only_marks(&object, &self.job.resource, item)
            || self
                .server
                .holds(condition, &object, secret)
                .await
                .map_err(Abort::Failed)?;
        Ok(Outcome::Checked(observed, holds))
    }

    async fn find_source(&self, manager: &str) -> Result<Outcome, Abort> {
        let Some((_, copy)) = self.read_as_json(false).await? else {
            return Ok(Outcome::Read(None));
        };
        Ok(Outcome::SourceFound(
            match patches::source_of(&copy, manager) {
                Some((namespace, name)) => self.server.has_source(namespace, name).await?,
                None => false,
            },
        ))
    }

    async fn apply(&self, apply: &Apply) -> Result<Outcome, Abort> {
        let (Self { job, server }, guard) = (self, &apply.guard);
        let may_pass = |failure: Failure| JobError {
            transient: true,
            ..failure.into()
        };
        if job.verify_namespace && !server.namespace_is_unchanged().await? {
            let why = format!("namespace {} was deleted or moved", job.key.namespace);
            let error = may_pass(Failure::new(Reason::Terminating, why));
            return Err(Abort::Failed(JobError {
                namespace_closed: true,
                ..error
            }));
        }
        let (manager, claim) = (
            apply.item.manager(Owner::of(&job.resource)),
            apply.claim(&job.resource),
        );
        let body = |guard| apply.item.body(&manager, &claim, guard);
        let error = match server.apply(&manager, body(Some(guard)), apply.force).await {
            Ok(observed) => return Ok(written(observed)),
            Err(error) => error,
        };
        let version = if let Guard::Same { version, .. } = guard {
            version.clone()
        } else {
            None
        };
        let (body, force) = match (version, &apply.replaceable) {
            // The version keeps out any conflict that has arisen since.
            (Some(_), _) if error.conflicts_over_nothing() => (body(Some(guard)), true),
            (Some(version), _) if !error.conflicts().is_empty() => {
                return Ok(Outcome::Conflict(Conflict {
                    version,
                    fields: error.conflicts(),
                }));
            }
            _ if error.would_thaw() && apply.may_stay_immutable() => (
                [br#"{"immutable":true,"#, &body(Some(guard))[1..]].concat(),
                apply.force,
            ),
            (_, Some(observed)) if error.is_immutable() => {
                if let Some(refusal) = &apply.loss_of_type
                    && let Some((_, old)) = self.read_as_json(true).await?
                    && Format::of(old["type"].as_str().unwrap_or_default()).is_some()
                {
                    return Err(Abort::Failed(refusal.clone().into()));
                }
                // The old object goes only if the new one would be admitted.
                match server.try_create(body(None)).await {
                    Err(error)
                        if error.code != 409 || !error.is_about(&job.kind, &job.key.name) =>
                    {
                        return Err(error.into());
                    }
                    _ => server.delete(observed).await?,
                }
                (body(Some(&Guard::Absent)), false)
            }
            _ => {
                let missing = error.missing_role().map(|role| {
                    let why = format!("role {role:?} not found; it must exist before its binding");
                    Abort::Failed(may_pass(Failure::new(Reason::Refused, why)))
                });
                return Err(missing.unwrap_or(error.into()));
            }
        };
        Ok(written(server.apply(&manager, body, force).await?))
    }

    async fn take_over(&self, how: &TakeOver) -> Result<Outcome, Abort> {
        let (job, whole) = (self.job, matches!(how, TakeOver::FromReplicator { .. }));
        let Some((current, object)) = self.read_as_json(whole).await? else {
            return Ok(Outcome::Read(None));
        };
        if let TakeOver::FromReplicator {
            tool,
            source,
            prove_source_in,
            ..
        } = how
        {
            // What the patch is guarded by is this read, so it must show what the decision saw.
            let named = |copy: &ForeignCopy| (copy.tool, copy.source.clone());
            if current.foreign_copy.as_deref().map(named) != Some((*tool, source.clone())) {
                return Ok(Outcome::Read(Some(current)));
            }
            if let Some(namespace) = prove_source_in {
                let source = self.server.source(namespace, &job.key.name).await?;
                prove_source(job, &object, source.as_deref())
                    .map_err(|failure| Abort::Failed(failure.into()))?;
            }
        }
        Ok(
            match patches::take_over(&job.kind.group_kind, &object, how, &job.resource) {
                Some(patch) => written(self.server.patch_metadata(&current, patch).await?),
                None => Outcome::Read(Some(current)),
            },
        )
    }

    async fn withdraw(
        &self,
        observed: &Observed,
        manager: &str,
        if_invalid: Remedy,
    ) -> Result<Outcome, ApiError> {
        let refusal = match self.withdraw_fields(observed, manager).await {
            Err(error) if error.is_invalid_object() => error,
            result => return result,
        };
        if if_invalid == Remedy::Delete {
            return self.delete(observed).await;
        }
        let (mut current, object) = match self.read_as_json(true).await? {
            Some((current, object)) if current.version == observed.version => (current, object),
            other => return Ok(Outcome::Read(other.map(|(current, _)| current))),
        };
        let mut result = Err(refusal);
        if let Some(blanks) = patches::blanks(&object, manager) {
            result = match self
                .server
                .apply(OWN_MANAGER, blanks.to_string().into(), true)
                .await
            {
                Ok(blanked) => {
                    current = blanked;
                    self.withdraw_fields(&current, manager).await
                }
                Err(error) => Err(error),
            };
        }
        match result {
            Err(error) if error.is_invalid_object() && if_invalid == Remedy::BlankOrAbandon => {
                let cause = error.failure(self.job.may_meet_a_secret());
                Ok(Outcome::Abandoned(self.disown(&current).await?, cause))
            }
            result => result,
        }
    }

    async fn withdraw_fields(
        &self,
        observed: &Observed,
        manager: &str,
    ) -> Result<Outcome, ApiError> {
        let (left, resource) = (
            self.server.withdraw(observed, manager).await?,
            &self.job.resource,
        );
        // Capsule set its label by a patch, so no apply takes it away.
        let marks_remain = left.parts.is_empty() && left.managed_label
            || left.parts_of(Owner::of(resource)).next().is_none()
                && left.claim_of(resource).is_some();
        Ok(written(if marks_remain {
            self.disown(&left).await?
        } else {
            left
        }))
    }

    async fn disown(&self, observed: &Observed) -> Written {
        let patch = patches::disown(observed, &self.job.resource);
        self.server.patch_metadata(observed, patch).await
    }

    async fn delete(&self, observed: &Observed) -> Result<Outcome, ApiError> {
        self.server
            .delete(observed)
            .await
            .map(|()| Outcome::Written(None))
    }
}
