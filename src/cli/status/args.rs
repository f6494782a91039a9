//! The flags of `status`, and which resources they choose.

use std::time::Duration;

use crate::{
    cli::{InspectArgs, meant_by, output::OutputArgs},
    inspect::{Connection, Settings, names::ObjectName},
    model::ResourceId,
    stored::Resource,
};

#[derive(clap::Args)]
pub struct Args {
    /// A GlobalTenantResource, or a TenantResource as NAMESPACE/NAME or with -n [default: all]
    pub(super) name: Option<String>,
    /// Show the TenantResources of this namespace
    #[arg(short, long)]
    pub(super) namespace: Option<String>,
    /// List the namespaces that have this replica, with its version and since when; no Secret is read
    #[arg(long, value_name = "KIND/NAME", conflicts_with = "watch")]
    pub(super) who_has: Option<ObjectName>,
    /// Show a progress bar until nothing is pending; exit with 1 if anything has then failed
    #[arg(short, long)]
    pub(super) watch: bool,

    /// With --watch, give up after this long, with exit code 1 [default: never]
    #[arg(long, requires = "watch", value_name = "DURATION", value_parser = crate::cli::run::duration)]
    pub(super) timeout: Option<Duration>,
    #[command(flatten)]
    pub(super) output: OutputArgs,
    #[command(flatten)]
    pub(super) inspect: InspectArgs,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} not found")]
pub(super) struct NotFound(pub ResourceId);

impl Args {
    pub(super) fn is_narrowed(&self) -> bool {
        self.name.is_some() || self.namespace.is_some()
    }

    pub(super) async fn readable_resources(
        &self,
        connection: &Connection,
    ) -> anyhow::Result<(Vec<Resource>, Vec<String>)> {
        let named = self
            .name
            .as_deref()
            .and_then(|name| Some(name.split_once('/')?.0));
        let namespace = named
            .or(self.namespace.as_deref())
            .unwrap_or(&connection.namespace);
        connection
            .readable_resources(&self.inspect.cluster.group.api_group, namespace)
            .await
    }

    /// Tells which resources are to be shown.
    pub(super) fn chooser(
        &self,
        connection: &Connection,
        settings: &Settings,
        exists: &dyn Fn(&ResourceId) -> bool,
    ) -> anyhow::Result<impl Fn(&ResourceId) -> bool + use<>> {
        let find = |name| {
            let meant = meant_by(
                name,
                self.namespace.as_deref(),
                &connection.namespace,
                &settings.api_group,
            );
            meant
                .iter()
                .find(|id| exists(id))
                .cloned()
                .ok_or_else(|| NotFound(meant[0].clone()))
        };
        let (named, namespace) = (
            self.name.as_deref().map(find).transpose()?,
            self.namespace.clone(),
        );
        Ok(move |id: &ResourceId| match &named {
            Some(named) => id == named,
            None => namespace.is_none() || id.namespace() == namespace.as_deref(),
        })
    }
}
