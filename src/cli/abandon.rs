//! `abandon`: the chart's hook for a Helm release that holds both the controller and resources.
//!
//! Helm deletes the controller and its rights first, so nothing would clear the resources'
//! finalizers. The uninstall would hang, and the next install would prune their replicas.

use std::sync::Arc;

use anyhow::anyhow;
use serde_json::{Value, json};

use super::{ClusterArgs, output};
use crate::{
    client::{Api, ApiError, Call, Options, Transport, discovery::Discovery},
    inspect::Connection,
    model::{Kind, ResourceId, marks},
    telemetry::Metrics,
    watch::capsule,
};

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Helm release
    #[arg(long, value_name = "NAME")]
    release: String,
    /// The namespace of the Helm release
    #[arg(long, value_name = "NAMESPACE")]
    release_namespace: String,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    fn is_uninstalled(&self, object: &Value) -> bool {
        let annotations = &object["metadata"]["annotations"];
        annotations["meta.helm.sh/release-name"] == *self.release
            && annotations["meta.helm.sh/release-namespace"] == *self.release_namespace
            && annotations["helm.sh/resource-policy"] != "keep"
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (group, options) = (&args.cluster.group.api_group, Options::default());
    let transport = Transport::connect(&args.cluster.config().await?, options.http_version)?;
    let api = Api::new(
        transport.clone(),
        &options,
        Arc::default(),
        Metrics::default(),
    );
    let (connection, discovery) = (Connection::over(transport), Discovery::new(api.clone()));
    for collection in capsule::resources_in(group) {
        // Without its CRD there is no resource to wait for.
        if let Ok(None) = discovery.find(&collection.kind.name, false).await {
            continue;
        }
        let decode = |object: &str| {
            let is_uninstalled = args.is_uninstalled(&serde_json::from_str(object)?);
            Ok(Some(capsule::resource_id(group, object)?).filter(|_| is_uninstalled))
        };
        for id in connection.list(&collection, decode).await?.iter().flatten() {
            (abandon(&api, id).await)
                .map_err(|error| anyhow!("cannot delete {id}: {}", error.failure(true)))?;
            output::tell(&format!("{id} is deleted, and its replicas stay"));
        }
    }
    Ok(())
}

/// Does not wait for the controller, which may be why the release is being uninstalled.
async fn abandon(api: &Api, id: &ResourceId) -> Result<(), ApiError> {
    let (kind, namespace) = (Kind::of_resource(id), id.namespace().unwrap_or_default());
    // Deleted first, since a running controller would put its finalizer back.
    api.find(Call::orphan(&kind, namespace, id.name())).await?;
    while let Some(mut resource) = api.resource(id).await?.filter(|it| it.deleting) {
        (resource.finalizers).retain(|name| name != marks::FINALIZER && name != marks::LEGACY);
        let metadata = json!({"finalizers": resource.finalizers});
        let call = Call::patch_metadata(&kind, namespace, id.name(), &resource.version, metadata);
        match api.find(call).await {
            Err(error) if error.code == 409 => {}
            reply => return reply.map(drop),
        }
    }
    Ok(())
}
