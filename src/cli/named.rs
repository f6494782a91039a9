//! One resource that a command names, and the annotations by which people steer it.

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{ClusterArgs, meant_by, output};
use crate::{
    api::status::Status,
    client::{Api, Call, Options, Patch, Transport},
    inspect::Connection,
    model::{Kind, ResourceId, is_path_segment},
    stored::Resource,
    telemetry::Metrics,
};

const PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct NamedArgs {
    /// A GlobalTenantResource, or a TenantResource as NAMESPACE/NAME or with -n
    name: String,

    /// The namespace of the TenantResource
    #[arg(short, long)]
    namespace: Option<String>,

    /// How long to wait for the controller to take it up; exit with 1 if it has not
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = super::run::duration)]
    timeout: Duration,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub struct Named {
    pub resource: Resource,
    api: Api,
    connection: Connection,
    timeout: Duration,
}

impl NamedArgs {
    pub async fn find(&self) -> anyhow::Result<Named> {
        let options = Options::default();
        let transport = Transport::connect(&self.cluster.config().await?, options.http_version)?;
        let api = Api::new(
            transport.clone(),
            &options,
            Arc::default(),
            Metrics::default(),
        );
        let (group, connection) = (&self.cluster.group.api_group, Connection::over(transport));
        let candidates = meant_by(
            &self.name,
            self.namespace.as_deref(),
            &connection.namespace,
            group,
        );
        Ok(Named {
            resource: first_of(&api, &candidates).await?,
            timeout: self.timeout,
            api,
            connection,
        })
    }
}

/// A tenant's owner may not read global resources, and means its own.
async fn first_of(api: &Api, candidates: &[ResourceId]) -> anyhow::Result<Resource> {
    let mut first_error = None;
    for id in candidates {
        ensure!(
            is_path_segment(id.name()),
            "{:?} is not the name of a resource",
            id.name()
        );
        match api.resource(id).await {
            Ok(Some(resource)) => return Ok(resource),
            Ok(None) => {}
            Err(error) => {
                first_error =
                    first_error.or(Some(anyhow!("cannot read {id}: {}", error.failure(true))))
            }
        }
    }
    Err(first_error.unwrap_or_else(|| anyhow!("{} not found", candidates[0])))
}

impl Named {
    /// The field manager is our own. Flux removes what a manager named like `kubectl` has set.
    pub async fn annotate(&self, verb: &str, key: &str, value: Value) -> anyhow::Result<()> {
        let Resource { id, uid, .. } = &self.resource;
        let patch = json!({"metadata": {"uid": uid, "annotations": {key: value}}});
        let (kind, namespace) = (Kind::of_resource(id), id.namespace().unwrap_or_default());
        let call = Call::patch(
            &kind,
            namespace,
            id.name(),
            Patch::Merge,
            patch.to_string().into(),
        );
        let sent = self.api.send(call).await;
        sent.map(drop)
            .map_err(|error| anyhow!("cannot {verb}: {}", error.failure(true)))
    }

    /// The first status that `shows` what was asked for. A resource that is gone has an empty one.
    /// On a time-out, this tells the user that the controller has not taken up `what`.
    pub async fn wait(&self, what: &str, shows: impl Fn(&Status) -> bool) -> Option<Status> {
        let (Resource { id, uid, .. }, deadline) = (&self.resource, Instant::now() + self.timeout);
        loop {
            if let Ok(now) = self.api.resource(id).await {
                let status = now.filter(|now| now.uid == *uid).map(|now| now.status());
                if status.as_ref().is_none_or(&shows) {
                    return Some(status.unwrap_or_default());
                }
            }
            if Instant::now() >= deadline {
                break;
            }
            sleep(PAUSE).await;
        }
        output::tell(&format!(
            "error: the controller has not taken {what} up within {:?}; it stands, and needs no repeating",
            self.timeout
        ));
        let missing = self
            .connection
            .missing_controller(id.group(), &Default::default(), true)
            .await;
        output::tell_notes(missing.as_slice());
        None
    }
}
