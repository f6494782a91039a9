//! Stands in for the API server during one job: by a dry run, or on a copy of the object.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{fields, outcome::Action, world::World};
use crate::{
    client::{ApiError, Call},
    decide::{
        job::{self, Job, JobError, TakeOver},
        patches,
    },
    model::{Selector, marks::OWN_MANAGER, observed::Observed},
    objects::Account,
    plan::{
        Condition,
        source::{Selection, Source},
    },
    worker::{self, Abort, Server, Written},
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

pub struct StandIn<'a> {
    pub world: &'a World<'a>,

    pub job: &'a Job,
    pub account: Account,
    pub now: jiff::Timestamp,
    /// Whether the cluster has the object as `object` does, so that a dry run tells the truth.
    pub may_ask: Cell<bool>,
    /// As the job has left it so far. Null if it is not there.
    pub object: RefCell<Value>,
    pub has_deleted: Cell<bool>,
    /// An earlier step has deleted the object, which the cluster still has.
    pub may_try_create: bool,
}

impl StandIn<'_> {
    /// `None` where the server cannot tell what the controller's write would meet.
    async fn dry_run(&self, call: Call) -> Option<Result<Value, ApiError>> {
        self.may_ask.get().then_some(())?;
        self.ask(call).await
    }

    async fn ask(&self, call: Call) -> Option<Result<Value, ApiError>> {
        // The controller evicts as itself where the account is refused.
        let account = self.account.clone().filter(|_| !self.job.evicts);
        let answer = self.world.dry_run(account, call).await?;
        let role = answer.as_ref().err().and_then(ApiError::missing_role);
        let comes_first =
            role.is_some_and(|role| self.world.gives_role(&self.job.key.namespace, role));
        (!comes_first).then_some(answer)
    }

    fn leave(&self, object: Value) -> Written {
        let observed = worker::observe(
            self.job,
            &json!({"metadata": object["metadata"]}).to_string(),
        );
        self.object.replace(object);
        self.may_ask.set(false);
        observed
    }
}

impl Server for StandIn<'_> {
    async fn get(&self, _: bool) -> Result<Option<String>, ApiError> {
        let object = self.object.borrow();
        Ok((!object.is_null()).then(|| object.to_string()))
    }

    async fn apply(&self, manager: &str, body: Vec<u8>, force: bool) -> Written {
        let mut body: Value = serde_json::from_slice(&body).map_err(ApiError::unreadable)?;
        fields::merge(
            &mut body,
            &json!({"metadata": {"uid": null, "resourceVersion": null}}),
        );
        // The server takes it from the path, and a claim counts only on the object that it names.
        if !self.job.key.namespace.is_empty() {
            body["metadata"]["namespace"] = (*self.job.key.namespace).into();
        }
        let answer = self
            .dry_run(worker::apply_call(
                self.job,
                manager,
                body.to_string().into(),
                force,
            ))
            .await;
        if self.may_try_create {
            let answer = self
                .ask(worker::create_call(self.job, body.to_string().into()))
                .await;
            answer
                .and_then(Result::err)
                .filter(ApiError::is_denied_by_admission)
                .map_or(Ok(()), Err)?;
        }
        let before = self.object.borrow().clone();
        self.leave(match answer.transpose()? {
            // What the server allocates to each new object would make equal changes differ.
            Some(after) if !before.is_null() => after,
            None if manager == OWN_MANAGER && before["immutable"] == true => {
                return Err(ApiError::of_invalid("data", "field is immutable"));
            }
            _ => fields::apply(&before, manager, &body, force).map_err(ApiError::of_conflicts)?,
        })
    }

    async fn withdraw(&self, _: &Observed, manager: &str) -> Written {
        let call = worker::apply_call(
            self.job,
            manager,
            worker::empty_body(self.job, json!({})),
            false,
        );
        let is_admitted = self.dry_run(call).await.transpose()?.is_some();
        let before = self.object.borrow().clone();
        let after = fields::withdraw(&before, manager);
        let is_needed = |blanks: Value| {
            let mut keys = blanks["data"]
                .as_object()
                .into_iter()
                .flat_map(|data| data.keys());
            keys.any(|key| after["data"][key].is_null())
                || before["type"] != "Opaque" && after["type"].is_null()
        };
        match !is_admitted && patches::blanks(&before, manager).is_some_and(is_needed) {
            true => Err(ApiError::of_invalid(
                "data",
                "the Secret would not be valid without these fields",
            )),
            false => self.leave(after),
        }
    }

    async fn patch_metadata(&self, _: &Observed, metadata: Value) -> Written {
        let mut object = self.object.take();
        fields::merge(&mut object, &json!({"metadata": metadata}));
        self.leave(object)
    }

    async fn delete(&self, _: &Observed) -> Result<(), ApiError> {
        self.object.take();
        self.has_deleted.set(true);
        self.may_ask.set(false);
        Ok(())
    }

    async fn try_create(&self, body: Vec<u8>) -> Result<(), ApiError> {
        self.dry_run(worker::create_call(self.job, body))
            .await
            .transpose()
            .map(drop)
    }

    async fn source(&self, namespace: &str, name: &str) -> Result<Option<Arc<Source>>, Abort> {
        let selection = Selection {
            kind: self.job.kind.clone(),
            namespace: namespace.into(),
            name: Some(name.into()),
            selector: Selector::default(),
        };
        let found = self.world.sources(&selection, &self.account).await;
        Ok(found
            .map_err(|failure| Abort::Failed(failure.into()))?
            .first()
            .cloned())
    }

    async fn holds(
        &self,
        condition: &Condition,
        object: &Value,
        secret: bool,
    ) -> Result<bool, JobError> {
        Ok(condition.holds(object, self.now, secret)?)
    }
}
