//! Carries out one step for one object. Every write to a replica is made here.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Evaluator, Slot};
use crate::{
    client::{Api, ApiError, Call, Collection},
    decide::{
        Conflict,
        job::{Action, Apply, Job, JobError, Outcome, Remedy, TakeOver},
        patches, prove_source,
    },
    model::{
        Failure, Kind, ObjectKey, Reason,
        cluster::TenantOrNamespace,
        marks::{OWN_MANAGER, Owner},
        observed::{Metadata, Observed},
        replicators::ForeignCopy,
    },
    plan::{Condition, Item, item::Guard, source::Source},
    telemetry::fail_span,
};

/// `api` impersonates the resource's account, if it has one.
pub async fn run(job: &Job, api: Api, slot: &Slot, evaluator: &Evaluator<'_>) -> Outcome {
    if let Err(failure) = job.check_boundary() {
        return Outcome::Failed(failure.into());
    }
    let size = if let Action::Apply(apply) = &job.action {
        apply.item.content.size()
    } else {
        0
    };
    let _room = slot.room_for(size).await;
    let mut worker = Worker {
        job,
        key: &job.key,
        kind: &job.kind,
        api,
        evaluator,
    };
    let mut result = worker.act().await;
    if job.evicts && matches!(&result, Err(error) if error.code == 403) {
        worker.api = worker.api.acting_as(None);
        result = worker.act().await;
    }
    if let Err(error) = &result {
        fail_span(format_args!("HTTP {}", error.code));
    }
    if matches!(&result, Err(error) if error.is_guard_failure(&job.kind, &job.key.name)) {
        result = worker.read().await.map(Outcome::Read);
    }
    result.unwrap_or_else(|error| {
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
    })
}

struct Worker<'a> {
    job: &'a Job,
    key: &'a ObjectKey,
    kind: &'a Kind,
    api: Api,
    evaluator: &'a Evaluator<'a>,
}

impl Worker<'_> {
    async fn act(&self) -> Result<Outcome, ApiError> {
        match &self.job.action {
            Action::Read => self.read().await.map(Outcome::Read),
            Action::Check(item, condition) => Box::pin(self.check(item, condition)).await,
            Action::FindSource(manager) => Box::pin(self.find_source(manager)).await,
            Action::Apply(apply) => self.apply(apply).await,
            Action::TakeOver(how) => self.take_over(how).await,
            Action::Withdraw {
                observed,
                manager,
                if_invalid,
            } => self.withdraw(observed, manager, *if_invalid).await,
            Action::Delete(observed) => self.delete(observed).await,
            Action::Disown(observed) => self.disown(observed).await.map(written),
        }
    }

    async fn check(&self, item: &Item, condition: &Condition) -> Result<Outcome, ApiError> {
        let found = self.api.find(self.get()).await?;
        let object = serde_json::from_str(found.as_deref().unwrap_or("null"))
            .map_err(ApiError::unreadable)?;
        let secret = self.job.may_meet_a_secret() || self.job.holds_generated;
        let holds = match patches::lacks_only_marks(&object, &self.job.resource, item) {
            true => Ok(true),
            false => self.evaluator.holds(condition, &object, secret).await,
        };
        Ok(match holds {
            Ok(holds) => Outcome::Checked(
                found
                    .as_deref()
                    .map(|found| self.observe(found))
                    .transpose()?,
                holds,
            ),
            Err(error) => Outcome::Failed(error),
        })
    }

    /// It is listed, since an account that reads by a selector need not have the right to get.
    async fn find_source(&self, manager: &str) -> Result<Outcome, ApiError> {
        let (_, copy) = self.read_as_json(self.get().metadata_only()).await?;
        let Some((namespace, name)) = patches::source_of(&copy, manager) else {
            return Ok(Outcome::SourceFound(false));
        };
        let source = Collection {
            namespace: namespace.into(),
            name: Some(name.into()),
            metadata_only: true,
            ..Collection::all(self.job.kind.clone())
        };
        let mut exists = false;
        self.api.list(&source, |_| exists = true).await?;
        Ok(Outcome::SourceFound(exists))
    }

    async fn apply(&self, apply: &Apply) -> Result<Outcome, ApiError> {
        let ObjectKey {
            namespace, name, ..
        } = self.key;
        if self.job.verify_namespace && !self.namespace_is_unchanged().await? {
            let failure = Failure::new(
                Reason::Terminating,
                format_args!("namespace {namespace} was deleted or moved"),
            );
            return Ok(Outcome::Failed(JobError {
                transient: true,
                namespace_closed: true,
                ..failure.into()
            }));
        }
        let manager = apply.item.manager(Owner::of(&self.job.resource));
        let claim = apply.claim(&self.job.resource);
        let call = |guard| {
            Call::apply(
                self.kind,
                namespace,
                name,
                &manager,
                apply.item.body(&manager, &claim, Some(guard)),
            )
        };
        let error = match self
            .write(call(&apply.guard).with("force", if apply.force { "true" } else { "" }))
            .await
        {
            Ok(observed) => return Ok(written(observed)),
            Err(error) => error,
        };
        match (&apply.guard, &apply.replaceable) {
            // The version keeps out any conflict that has arisen since.
            (
                Guard::Same {
                    version: Some(_), ..
                },
                _,
            ) if error.conflicts_over_nothing() => {
                let forced = call(&apply.guard).with("force", "true");
                self.write(forced).await.map(written)
            }
            (
                Guard::Same {
                    version: Some(version),
                    ..
                },
                _,
            ) if !error.conflicts().is_empty() => Ok(Outcome::Conflict(Conflict {
                version: version.clone(),
                fields: error.conflicts(),
            })),
            _ if error.would_thaw() && apply.may_stay_immutable() => {
                let body = apply.item.body(&manager, &claim, Some(&apply.guard));
                let body = [br#"{"immutable":true,"#, &body[1..]].concat();
                let call = Call::apply(self.kind, namespace, name, &manager, body);
                let call = call.with("force", if apply.force { "true" } else { "" });
                self.write(call).await.map(written)
            }
            (_, Some(observed)) if error.is_immutable() => {
                // The server validates and admits a create before it notices that the name is taken.
                let rehearsal = Call::create(
                    self.kind,
                    namespace,
                    apply.item.body(&manager, &claim, None),
                );
                match self
                    .api
                    .send(
                        rehearsal
                            .with("dryRun", "All")
                            .with("fieldValidation", "Strict")
                            .metadata_only(),
                    )
                    .await
                {
                    Err(error) if error.code != 409 || !error.is_about(self.kind, name) => {
                        return Err(error);
                    }
                    _ => self.delete(observed).await?,
                };
                self.write(call(&Guard::Absent)).await.map(written)
            }
            _ => Err(error),
        }
    }

    async fn namespace_is_unchanged(&self) -> Result<bool, ApiError> {
        let Some(drawn) = &self.job.namespace else {
            return Ok(true);
        };
        let kind = Kind::namespace();
        let Some(live) = self
            .api
            .acting_as(None)
            .find(Call::get(&kind, "", &drawn.name))
            .await?
        else {
            return Ok(false);
        };
        let live = TenantOrNamespace::decode(&kind, &live).map_err(ApiError::unreadable)?;
        Ok((&live.uid, &live.tenant, live.terminating) == (&drawn.uid, &drawn.tenant, false))
    }

    async fn take_over(&self, how: &TakeOver) -> Result<Outcome, ApiError> {
        let call = match how {
            TakeOver::FromReplicator { .. } => self.get(),
            _ => self.get().metadata_only(),
        };
        let (current, object) = self.read_as_json(call).await?;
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
            if let Some(namespace) = prove_source_in
                && let Err(failure) =
                    prove_source(self.job, &object, self.source(namespace).await?.as_ref())
            {
                return Ok(Outcome::Failed(failure.into()));
            }
        }
        match patches::take_over(&self.kind.group_kind, &object, how, &self.job.resource) {
            Some(patch) => self.patch_metadata(&current, patch).await.map(written),
            None => Ok(Outcome::Read(Some(current))),
        }
    }

    /// The object of the same kind and name in `namespace`.
    async fn source(&self, namespace: &str) -> Result<Option<Source>, ApiError> {
        let call = Call::get(self.kind, namespace, &self.key.name);
        let found = self.api.find(call).await?;
        found
            .map(|object| Source::decode(&self.job.kind, &object))
            .transpose()
            .map_err(ApiError::unreadable)
    }

    async fn withdraw(
        &self,
        observed: &Observed,
        manager: &str,
        if_invalid: Remedy,
    ) -> Result<Outcome, ApiError> {
        let refusal = match self.apply_nothing(observed, manager).await {
            Err(error) if error.is_invalid_object() => error,
            result => return result,
        };
        if if_invalid == Remedy::Delete {
            return self.delete(observed).await;
        }
        let (mut current, object) = self.read_as_json(self.get()).await?;
        if current.version != observed.version {
            return Ok(Outcome::Read(Some(current)));
        }
        let mut result = Err(refusal);
        if let Some(blanks) = patches::blanks(&object, manager) {
            let call = Call::apply(
                self.kind,
                &self.key.namespace,
                &self.key.name,
                OWN_MANAGER,
                blanks.to_string().into(),
            );
            result = match self.write(call.with("force", "true")).await {
                Ok(blanked) => {
                    current = blanked;
                    self.apply_nothing(&current, manager).await
                }
                Err(error) => Err(error),
            };
        }
        match result {
            Err(error) if error.is_invalid_object() && if_invalid == Remedy::BlankOrAbandon => {
                Ok(Outcome::Abandoned(
                    self.disown(&current).await?,
                    error.failure(self.job.may_meet_a_secret()),
                ))
            }
            result => result,
        }
    }

    /// An empty apply removes every field that the manager alone holds.
    async fn apply_nothing(&self, observed: &Observed, manager: &str) -> Result<Outcome, ApiError> {
        let (
            ObjectKey {
                namespace, name, ..
            },
            resource,
        ) = (self.key, &self.job.resource);
        let metadata = json!({"name": name, "uid": observed.uid, "resourceVersion": observed.version.to_string()});
        let body = json!({"apiVersion": self.kind.name.api_version, "kind": self.kind.name.kind, "metadata": metadata});
        let left = self
            .write(Call::apply(
                self.kind,
                namespace,
                name,
                manager,
                body.to_string().into(),
            ))
            .await?;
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

    async fn disown(&self, observed: &Observed) -> Result<Arc<Observed>, ApiError> {
        self.patch_metadata(observed, patches::disown(observed, &self.job.resource))
            .await
    }

    async fn patch_metadata(
        &self,
        observed: &Observed,
        metadata: Value,
    ) -> Result<Arc<Observed>, ApiError> {
        self.write(Call::patch_metadata(
            self.kind,
            &self.key.namespace,
            &self.key.name,
            &observed.version,
            metadata,
        ))
        .await
    }

    async fn delete(&self, observed: &Observed) -> Result<Outcome, ApiError> {
        let call = Call::delete(
            self.kind,
            &self.key.namespace,
            &self.key.name,
            &observed.uid,
            &observed.version,
        );
        self.api.send(call).await.map(|_| Outcome::Written(None))
    }

    async fn write(&self, call: Call) -> Result<Arc<Observed>, ApiError> {
        self.observe(&self.api.send(call.metadata_only()).await?)
    }

    fn observe(&self, object: &str) -> Result<Arc<Observed>, ApiError> {
        Metadata::of(object)
            .map(|metadata| Arc::new(Observed::new(&self.kind.group_kind, &metadata)))
            .map_err(ApiError::unreadable)
    }

    fn get(&self) -> Call {
        Call::get(self.kind, &self.key.namespace, &self.key.name)
    }

    async fn read(&self) -> Result<Option<Arc<Observed>>, ApiError> {
        self.api
            .find(self.get().metadata_only())
            .await?
            .as_deref()
            .map(|found| self.observe(found))
            .transpose()
    }

    async fn read_as_json(&self, call: Call) -> Result<(Arc<Observed>, Value), ApiError> {
        let object = self.api.send(call).await?;
        Ok((
            self.observe(&object)?,
            serde_json::from_str(&object).map_err(ApiError::unreadable)?,
        ))
    }
}

fn written(observed: Arc<Observed>) -> Outcome {
    Outcome::Written(Some(observed))
}
