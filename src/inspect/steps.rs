//! Stands in for a worker: carries out one job as a dry run, or on a copy of the object.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{diff, fields, outcome::Action, store::Store, world::World};
use crate::{
    client::{ApiError, Call},
    decide::{
        Conflict,
        job::{self, Apply, Job, Outcome, Remedy, TakeOver},
        patches, prove_source,
    },
    model::{Failure, Reason, Selector, marks::OWN_MANAGER, observed::Observed},
    objects::Account,
    plan::{
        CompiledSpec,
        source::{Selection, Source},
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only whether each object is in place, and its next step. There are no diffs.
    Glance,
    /// Every step, taken on a copy.
    Reads,
    /// Every step, with each apply also tried as a dry run.
    DryRun,
}

pub struct StandIn<'a> {
    pub world: &'a World<'a>,
    pub store: &'a Store,
    pub spec: &'a CompiledSpec,
    pub account: Account,
    pub depth: Depth,
}

/// What a job does, and the object that it leaves. The error is the outcome of one that writes nothing.
pub type Taken = Result<(Action, Value), Outcome>;

/// What a job sets out to do. `None` for a read.
pub fn action_of(job: &Job, observed: Option<&Observed>, is_wanted: bool) -> Option<Action> {
    Some(match (&job.action, observed) {
        (job::Action::Read | job::Action::FindSource(_) | job::Action::Check(..), _) => {
            return None;
        }
        (job::Action::Apply(_), None) => Action::Create,
        (job::Action::Apply(apply), Some(observed))
            if !apply.created && observed.claim_of(&job.resource).is_none() =>
        {
            Action::Adopt
        }
        (job::Action::TakeOver(TakeOver::FromReplicator { .. }), _) => Action::TakeOver,
        (job::Action::TakeOver(TakeOver::Leave(_)), _) => Action::Disown,
        (job::Action::TakeOver(TakeOver::DisownedFields), _) => Action::Update,
        (job::Action::Apply(_) | job::Action::TakeOver(_), _) if is_wanted => Action::Update,
        (job::Action::Withdraw { .. }, _) => Action::Withdraw,
        (job::Action::Delete(_), _) => Action::Delete,
        _ => Action::Disown,
    })
}

fn patched(object: &Value, metadata: Value) -> Value {
    let mut object = object.clone();
    fields::merge(&mut object, &json!({"metadata": metadata}));
    object
}

impl StandIn<'_> {
    pub async fn take(&self, job: &Job, action: Action, before: &Value) -> Taken {
        let after = match &job.action {
            job::Action::Apply(apply) => return self.apply(job, apply, action, before).await,
            job::Action::Withdraw {
                observed,
                manager,
                if_invalid,
            } => {
                return self
                    .withdraw(job, observed, manager, *if_invalid, before)
                    .await;
            }
            job::Action::TakeOver(how) => {
                let proof = self.prove(job, how, before).await;
                proof.map_err(|failure| Outcome::Failed(failure.into()))?;
                let patch = patches::take_over(&job.key.group_kind, before, how, &job.resource);
                patched(before, patch.unwrap_or(json!({})))
            }
            job::Action::Disown(observed) => {
                patched(before, patches::disown(observed, &job.resource))
            }
            job::Action::Delete(_)
            | job::Action::Read
            | job::Action::FindSource(_)
            | job::Action::Check(..) => Value::Null,
        };
        Ok((action, after))
    }

    /// Checks that a copy which does not name its source is of the item's.
    async fn prove(&self, job: &Job, how: &TakeOver, copy: &Value) -> Result<(), Failure> {
        let TakeOver::FromReplicator {
            prove_source_in: Some(namespace),
            ..
        } = how
        else {
            return Ok(());
        };
        prove_source(
            job,
            copy,
            self.source(job, (namespace, &job.key.name))
                .await?
                .as_deref(),
        )
    }

    pub async fn find_source(&self, job: &Job, manager: &str, copy: &Value) -> Outcome {
        let Some(source) = patches::source_of(copy, manager) else {
            return Outcome::SourceFound(false);
        };
        match self.source(job, source).await {
            Ok(found) => Outcome::SourceFound(found.is_some()),
            Err(failure) => Outcome::Failed(failure.into()),
        }
    }

    async fn source(
        &self,
        job: &Job,
        (namespace, name): (&str, &str),
    ) -> Result<Option<Arc<Source>>, Failure> {
        let selection = Selection {
            kind: job.kind.clone(),
            namespace: namespace.into(),
            name: Some(name.into()),
            selector: Selector::default(),
        };
        Ok(self
            .world
            .sources(&selection, &self.account)
            .await?
            .first()
            .cloned())
    }

    async fn apply(&self, job: &Job, apply: &Apply, action: Action, before: &Value) -> Taken {
        let (manager, mut body) = (
            apply.item.manager(self.spec.owner),
            diff::claimed_body(self.spec, &apply.item, &apply.claim(&job.resource)),
        );
        let mut rehearsed = self.dry_run(job, &manager, &body, apply.force).await;
        if matches!(&rehearsed, Some(Err(error)) if error.conflicts_over_nothing()) {
            rehearsed = self.dry_run(job, &manager, &body, true).await;
        }
        if matches!(&rehearsed, Some(Err(error)) if error.would_thaw() && apply.may_stay_immutable())
        {
            body["immutable"] = true.into();
            rehearsed = self.dry_run(job, &manager, &body, apply.force).await;
        }
        let conflicts = match rehearsed {
            // What the server allocates to each new object would make equal changes differ.
            Some(Ok(after)) if !before.is_null() => return Ok((action, after)),
            Some(Err(error)) if !error.conflicts().is_empty() => error.conflicts(),
            Some(Err(error)) if error.is_immutable() && apply.replaceable.is_some() => {
                return Ok((
                    Action::Replace,
                    fields::apply(&Value::Null, &manager, &body, true).unwrap_or_default(),
                ));
            }
            Some(Err(error)) => {
                return Err(Outcome::Failed(
                    error.failure(job.may_meet_a_secret()).into(),
                ));
            }
            _ => match fields::apply(before, &manager, &body, apply.force) {
                Ok(after) => return Ok((action, after)),
                Err(conflicts) => conflicts,
            },
        };
        Err(self
            .store
            .observed(&job.key)
            .map_or(Outcome::Read(None), |observed| {
                Outcome::Conflict(Conflict {
                    version: observed.version.clone(),
                    fields: conflicts,
                })
            }))
    }

    async fn withdraw(
        &self,
        job: &Job,
        observed: &Observed,
        manager: &str,
        if_invalid: Remedy,
        before: &Value,
    ) -> Taken {
        let (after, blanks) = (
            fields::withdraw(before, manager),
            patches::blanks(before, manager),
        );
        let nothing = json!({"apiVersion": job.kind.name.api_version, "kind": job.kind.name.kind, "metadata": {"name": job.key.name}});
        let needs = |blanks: &Value| {
            blanks["data"] != json!({}) || before["type"] != "Opaque" && after["type"].is_null()
        };
        let refusal = match self.dry_run(job, manager, &nothing, false).await {
            Some(Err(error)) if error.is_invalid_object() => error.failure(job.may_meet_a_secret()),
            Some(Err(error)) => {
                return Err(Outcome::Failed(
                    error.failure(job.may_meet_a_secret()).into(),
                ));
            }
            None if blanks.as_ref().is_some_and(needs) => Failure::new(
                Reason::Refused,
                "the Secret would not be valid without these fields",
            ),
            _ => return Ok((Action::Withdraw, after)),
        };
        match (if_invalid, blanks.filter(|_| before["immutable"] != true)) {
            (Remedy::Delete, _) => Ok((Action::Delete, Value::Null)),
            (_, Some(blanks)) => Ok((
                Action::Withdraw,
                fields::withdraw(
                    &fields::apply(before, OWN_MANAGER, &blanks, true).unwrap_or_default(),
                    manager,
                ),
            )),
            (Remedy::BlankOrAbandon, None) => Ok((
                Action::Disown,
                patched(before, patches::disown(observed, &job.resource)),
            )),
            (Remedy::Blank, None) => Err(Outcome::Failed(refusal.into())),
        }
    }

    /// `None` where the server cannot tell what the controller's apply would meet.
    async fn dry_run(
        &self,
        job: &Job,
        manager: &str,
        body: &Value,
        force: bool,
    ) -> Option<Result<Value, ApiError>> {
        if self.depth != Depth::DryRun {
            return None;
        }
        self.store.served_as_it_is(&job.key)?;
        // The controller evicts as itself where the account is refused.
        let account = self.account.clone().filter(|_| !job.evicts);
        let call = Call::apply(
            &job.kind,
            &job.key.namespace,
            &job.key.name,
            manager,
            body.to_string().into(),
        )
        .with("force", if force { "true" } else { "" });
        self.world.dry_run(account, call).await
    }
}
