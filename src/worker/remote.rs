//! Sends a job's requests to the API server. Every write to a replica is made here.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    condition::Evaluator,
    job::{act, conclude, observe},
    pool::Slot,
    server::{Abort, Server, Written},
};
use crate::{
    client::{Api, ApiError, Call, Collection, Reach, in_cluster},
    decide::job::{Action, Job, JobError, Outcome},
    model::{Kind, cluster::TenantOrNamespace, observed::Observed},
    plan::{
        Condition,
        source::{Source, split_cluster},
    },
    telemetry::fail_span,
};

/// `api` impersonates the resource's account, if it has one.
pub async fn run(
    job: &Job,
    api: Api,
    slot: &Slot,
    evaluator: &Evaluator<'_>,
    reach: &Reach,
) -> Outcome {
    let size = if let Action::Apply(apply) = &job.action {
        apply.item.content.size()
    } else {
        0
    };
    let _room = slot.room_for(size).await;
    let mut remote = Remote {
        job,
        api,
        evaluator,
        reach,
    };
    let mut result = act(job, &remote).await;
    if job.evicts && matches!(&result, Err(Abort::Server(error)) if error.code == 403) {
        remote.api = remote.api.acting_as(None);
        result = act(job, &remote).await;
    }
    if let Err(Abort::Server(error)) = &result {
        fail_span(format_args!("HTTP {}", error.code));
    }
    conclude(job, &remote, result).await
}

pub fn apply_call(job: &Job, manager: &str, body: Vec<u8>, force: bool) -> Call {
    Call::apply(&job.kind, &job.key.namespace, &job.key.name, manager, body)
        .with("force", if force { "true" } else { "" })
}

pub fn create_call(job: &Job, body: Vec<u8>) -> Call {
    Call::create(&job.kind, &job.key.namespace, body)
        .with("fieldValidation", "Strict")
        .metadata_only()
}

/// The body of an apply that withdraws. `metadata` may hold a guard.
pub fn empty_body(job: &Job, mut metadata: Value) -> Vec<u8> {
    metadata["name"] = json!(job.key.name);
    let name = &job.kind.name;
    json!({"apiVersion": name.api_version, "kind": name.kind, "metadata": metadata})
        .to_string()
        .into()
}

struct Remote<'a> {
    job: &'a Job,
    api: Api,
    evaluator: &'a Evaluator<'a>,
    reach: &'a Reach,
}

impl Remote<'_> {
    async fn write(&self, call: Call) -> Written {
        observe(self.job, &self.api.send(call.metadata_only()).await?)
    }
}

impl Server for Remote<'_> {
    async fn get(&self, whole: bool) -> Result<Option<String>, ApiError> {
        let call = Call::get(&self.job.kind, &self.job.key.namespace, &self.job.key.name);
        self.api
            .find(if whole { call } else { call.metadata_only() })
            .await
    }

    async fn apply(&self, manager: &str, body: Vec<u8>, force: bool) -> Written {
        self.write(apply_call(self.job, manager, body, force)).await
    }

    async fn withdraw(&self, observed: &Observed, manager: &str) -> Written {
        let guard = json!({"uid": observed.uid, "resourceVersion": observed.version.to_string()});
        self.apply(manager, empty_body(self.job, guard), false)
            .await
    }

    async fn patch_metadata(&self, observed: &Observed, metadata: Value) -> Written {
        let Job { kind, key, .. } = self.job;
        self.write(Call::patch_metadata(
            kind,
            &key.namespace,
            &key.name,
            &observed.version,
            metadata,
        ))
        .await
    }

    async fn delete(&self, observed: &Observed) -> Result<(), ApiError> {
        let Job { kind, key, .. } = self.job;
        let call = Call::delete(
            kind,
            &key.namespace,
            &key.name,
            &observed.uid,
            &observed.version,
        );
        self.api.send(call).await.map(drop)
    }

    async fn try_create(&self, body: Vec<u8>) -> Result<(), ApiError> {
        self.api
            .send(create_call(self.job, body).with("dryRun", "All"))
            .await
            .map(drop)
    }

    async fn source(&self, namespace: &str, name: &str) -> Result<Option<Arc<Source>>, Abort> {
        let found = self
            .api
            .find(Call::get(&self.job.kind, namespace, name))
            .await?;
        let source = found.map(|object| Source::decode(&self.job.kind, &object).map(Arc::new));
        Ok(source.transpose().map_err(ApiError::unreadable)?)
    }

    /// It is listed, since an account that reads by a selector need not have the right to get.
    async fn has_source(&self, namespace: &str, name: &str) -> Result<bool, Abort> {
        let (cluster, namespace) = split_cluster(namespace);
        let api = match cluster {
            None => Some(&self.api).filter(|_| self.reach.namespaces.covers(namespace)),
            // Whoever can write in a tenant's namespace may have forged the mark.
            Some(name) => self
                .reach
                .clusters
                .get(name)
                .ok()
                .filter(|_| self.job.resource.is_global()),
        };
        let Some(api) = api else {
            return Ok(false);
        };
        let source = Collection {
            namespace: namespace.into(),
            name: Some(name.into()),
            metadata_only: true,
            ..Collection::all(self.job.kind.clone())
        };
        let mut exists = false;
        match (api.list(&source, |_| exists = true).await, cluster) {
            (Ok(_), _) => Ok(exists),
            (Err(error), None) => Err(error.into()),
            (Err(error), Some(name)) => Err(Abort::Failed(JobError {
                transient: true,
                ..in_cluster(name, &error.failure(true)).into()
            })),
        }
    }

    async fn namespace_is_unchanged(&self) -> Result<bool, ApiError> {
        let (Some(drawn), kind) = (&self.job.namespace, Kind::namespace()) else {
            return Ok(true);
        };
        let call = Call::get(&kind, "", &drawn.name);
        let Some(live) = self.api.acting_as(None).find(call).await? else {
            return Ok(false);
        };
        let live = TenantOrNamespace::decode(&kind, &live).map_err(ApiError::unreadable)?;
        Ok((&live.uid, &live.tenant, live.terminating) == (&drawn.uid, &drawn.tenant, false))
    }

    async fn holds(
        &self,
        condition: &Condition,
        object: &Value,
        secret: bool,
    ) -> Result<bool, JobError> {
        self.evaluator.holds(condition, object, secret).await
    }
}
