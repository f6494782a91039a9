//! One step for one object, carried out. Every write to a replica is made here.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{Pool, patches};
use crate::{
    client::{Api, ApiError, Call},
    model::{
        Failure, Kind, Name, ObjectKey, ResourceId,
        cluster::Member,
        marks::{self, Claim, Owner},
        observed::{Metadata, Observed},
    },
    plan::{Item, item::Guard, rivalry::Conflict},
};

pub struct Job {
    /// Impersonates the resource's account, if it has one.
    pub api: Api,
    pub resource: ResourceId,
    pub kind: Arc<Kind>,
    pub key: ObjectKey,
    pub action: Action,
    /// The object's namespace, when the job was drawn.
    pub namespace: Option<Arc<Member>>,
    /// Reads the namespace first, because it was gone or going at the last try.
    pub verify_namespace: bool,
    /// The tenant that a `TenantResource` is confined to.
    pub confined_to: Option<Name>,
    /// The namespace and the resource no longer share a tenant. The account may have lost its
    /// rights there, but what it put there must go.
    pub evicts: bool,
}

pub enum Action {
    Read,
    Apply(Apply),
    TakeOver {
        manager: Option<String>,
    },
    Withdraw {
        observed: Arc<Observed>,
        manager: Box<str>,
    },
    Delete(Arc<Observed>),
    Disown(Arc<Observed>),
}

pub struct Apply {
    pub item: Arc<Item>,
    pub guard: Guard,
    pub force: bool,
    pub created: bool,
    /// The object, if it is ours alone and may be replaced when it cannot be changed.
    pub replaceable: Option<Arc<Observed>>,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// The object as the write left it. `None` if it was deleted.
    Written(Option<Arc<Observed>>),
    /// Nothing was written, and this is what is there.
    Read(Option<Arc<Observed>>),
    Conflict(Conflict),
    Failed(Setback),
}

#[derive(Clone, Debug)]
pub struct Setback {
    pub failure: Failure,
    /// It may pass by itself.
    pub transient: bool,
    /// The write may have taken effect all the same.
    pub uncertain: bool,
    pub namespace_closed: bool,
    pub retry_after: Option<Duration>,
}

impl Setback {
    pub fn lasting(failure: Failure) -> Self {
        Self {
            failure,
            transient: false,
            uncertain: false,
            namespace_closed: false,
            retry_after: None,
        }
    }
}

impl Job {
    pub async fn run(mut self, pool: &Pool) -> Outcome {
        if let Err(failure) = self.check_boundary() {
            return Outcome::Failed(Setback::lasting(failure));
        }
        let size = match &self.action {
            Action::Apply(apply) => apply.item.content.size(),
            _ => 0,
        };
        let _room = pool.room_for(size).await;
        let mut result = self.act().await;
        if self.evicts && matches!(&result, Err(error) if error.code == 403) {
            self.api = self.api.acting_as(None);
            result = self.act().await;
        }
        let result = match result {
            Err(error) if error.is_namespace_closed() => Err(error),
            Err(error) if error.is_guard_failure() || error.is_missing_object() => {
                self.read().await.map(Outcome::Read)
            }
            result => result,
        };
        result.unwrap_or_else(|error| {
            Outcome::Failed(Setback {
                failure: error.failure(self.may_meet_a_secret()),
                transient: error.is_transient() || error.is_namespace_closed(),
                uncertain: error.is_transient() && error.code != 429,
                namespace_closed: error.is_namespace_closed(),
                retry_after: error.retry_after(),
            })
        })
    }

    /// Whether a refusal could quote a Secret's value. What a generator once read is not recorded.
    fn may_meet_a_secret(&self) -> bool {
        self.key.group_kind.is_secret()
            || match &self.action {
                Action::Apply(apply) => apply.item.content.secret,
                Action::Withdraw { observed, .. }
                | Action::Delete(observed)
                | Action::Disown(observed) => observed
                    .parts
                    .iter()
                    .any(|part| marks::is_generated(&part.manager)),
                Action::Read | Action::TakeOver { .. } => false,
            }
    }

    /// The one check that keeps a `TenantResource` inside its tenant, whatever was planned.
    fn check_boundary(&self) -> Result<(), Failure> {
        if self.resource.is_global() {
            return Ok(());
        }
        if !self.kind.namespaced {
            return Err(Failure::new(format_args!(
                "cluster-scoped kind {} is not allowed",
                self.kind.name
            )));
        }
        let inside = self.confined_to.is_some()
            && self
                .namespace
                .as_ref()
                .is_some_and(|namespace| namespace.tenant == self.confined_to);
        if matches!(self.action, Action::Apply(_)) && !inside {
            return Err(Failure::new(format_args!(
                "namespace {} is not a namespace of this tenant",
                self.key.namespace
            )));
        }
        Ok(())
    }

    async fn act(&self) -> Result<Outcome, ApiError> {
        let ObjectKey {
            namespace, name, ..
        } = &self.key;
        match &self.action {
            Action::Read => self.read().await.map(Outcome::Read),
            Action::Apply(apply) => self.apply(apply).await,
            Action::TakeOver { manager } => {
                let object = self
                    .api
                    .send(Call::get(&self.kind, namespace, name).metadata_only())
                    .await?;
                let current = observe(&object)?;
                let object = serde_json::from_str(&object).map_err(ApiError::unreadable)?;
                match patches::take_over(&object, manager.as_deref()) {
                    Some(patch) => self.patch_metadata(&current, patch).await,
                    None => Ok(Outcome::Read(Some(current))),
                }
            }
            Action::Withdraw { observed, manager } => {
                let metadata = json!({"name": name, "uid": observed.uid, "resourceVersion": observed.version.to_string()});
                let body = json!({"apiVersion": self.kind.name.api_version, "kind": self.kind.name.kind, "metadata": metadata});
                let left = self
                    .write(Call::apply(
                        &self.kind,
                        namespace,
                        name,
                        manager,
                        body.to_string().into(),
                    ))
                    .await?;
                // Capsule set its label by a patch, so no apply takes it away.
                let marks_remain = left.parts.is_empty() && left.managed_label
                    || left.parts_of(Owner::of(&self.resource)).next().is_none()
                        && left.claim_of(&self.resource).is_some();
                if marks_remain {
                    self.disown(&left).await
                } else {
                    Ok(Outcome::Written(Some(left)))
                }
            }
            Action::Delete(observed) => {
                self.delete(observed).await.map(|()| Outcome::Written(None))
            }
            Action::Disown(observed) => self.disown(observed).await,
        }
    }

    async fn apply(&self, apply: &Apply) -> Result<Outcome, ApiError> {
        if self.verify_namespace && !self.namespace_is_unchanged().await? {
            let failure = Failure::new(format_args!(
                "namespace {} was deleted or moved",
                self.key.namespace
            ));
            return Ok(Outcome::Failed(Setback {
                transient: true,
                namespace_closed: true,
                ..Setback::lasting(failure)
            }));
        }
        let ObjectKey {
            namespace, name, ..
        } = &self.key;
        let manager = apply.item.manager(Owner::of(&self.resource));
        let claim = Claim {
            resource: self.resource.clone(),
            created: apply.created,
        };
        let call = |guard| {
            Call::apply(
                &self.kind,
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
            Ok(observed) => return Ok(Outcome::Written(Some(observed))),
            Err(error) => error,
        };
        match (&apply.guard, &apply.replaceable) {
            (
                Guard::Same {
                    version: Some(version),
                    ..
                },
                _,
            ) if !error.conflicts().is_empty() => Ok(Outcome::Conflict(Conflict {
                version: *version,
                fields: error.conflicts(),
            })),
            (_, Some(observed)) if error.is_immutable() => {
                // The server validates and admits a create before it notices that the name is taken.
                let rehearsal = Call::create(
                    &self.kind,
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
                    Err(error) if error.code != 409 => return Err(error),
                    _ => self.delete(observed).await?,
                }
                self.write(call(&Guard::Absent))
                    .await
                    .map(|observed| Outcome::Written(Some(observed)))
            }
            _ => Err(error),
        }
    }

    async fn namespace_is_unchanged(&self) -> Result<bool, ApiError> {
        let Some(drawn) = &self.namespace else {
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
        let live = Member::decode(&kind, &live).map_err(ApiError::unreadable)?;
        Ok((&live.uid, &live.tenant, live.terminating) == (&drawn.uid, &drawn.tenant, false))
    }

    async fn disown(&self, observed: &Observed) -> Result<Outcome, ApiError> {
        self.patch_metadata(observed, patches::disown(observed, &self.resource))
            .await
    }

    async fn patch_metadata(
        &self,
        observed: &Observed,
        metadata: Value,
    ) -> Result<Outcome, ApiError> {
        let call = Call::patch_metadata(
            &self.kind,
            &self.key.namespace,
            &self.key.name,
            observed.version,
            metadata,
        );
        self.write(call)
            .await
            .map(|observed| Outcome::Written(Some(observed)))
    }

    async fn delete(&self, observed: &Observed) -> Result<(), ApiError> {
        self.api
            .send(Call::delete(
                &self.kind,
                &self.key.namespace,
                &self.key.name,
                &observed.uid,
                observed.version,
            ))
            .await
            .map(drop)
    }

    async fn write(&self, call: Call) -> Result<Arc<Observed>, ApiError> {
        observe(&self.api.send(call.metadata_only()).await?)
    }

    async fn read(&self) -> Result<Option<Arc<Observed>>, ApiError> {
        let object = self
            .api
            .find(Call::get(&self.kind, &self.key.namespace, &self.key.name).metadata_only())
            .await?;
        object.as_deref().map(observe).transpose()
    }
}

fn observe(object: &str) -> Result<Arc<Observed>, ApiError> {
    Metadata::of(object)
        .map(|metadata| Arc::new(Observed::new(&metadata)))
        .map_err(ApiError::unreadable)
}
