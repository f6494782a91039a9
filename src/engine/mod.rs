//! Starts the controller, and holds what its tasks share.

pub mod preflight;
mod probe;
mod resources;
mod rivals;
mod start;
mod watches;

use std::{collections::HashSet, sync::Arc, time::Duration};

use arc_swap::{ArcSwap, ArcSwapOption};
use k8s_openapi::api::core::v1::ObjectReference;
#[cfg(test)]
pub use start::Running;
pub use start::{Addresses, run};
use tokio::sync::Semaphore;

use crate::{
    api::spec::ServiceAccount,
    client::{self, Api, discovery::Discovery, gate::Gate},
    index::Index,
    model::{Kind, ResourceId, marks::Owner, resource::Resource},
    plan::StripKeys,
    telemetry::{
        Metrics,
        events::{Events, Notice},
    },
    watch::{
        Feeds, capsule::DefaultAccounts, cluster::LiveCluster, replicas::ReplicaWatches,
        sources::SourceWatches,
    },
    worker::Pool,
};

/// The reason of the Events about failures.
pub const REPLICATION_FAILED: &str = "ReplicationFailed";

pub struct Settings {
    pub api_group: String,
    pub workers: usize,
    pub client: client::Options,
    pub watch_timeout: Duration,
    pub stall_timeout: Duration,
    pub source_grace: Duration,
    pub strip_keys: StripKeys,
    pub capsule_configuration: String,
    pub default_accounts: DefaultAccounts,
    /// The namespace of the Lease, with leader election.
    pub lease_namespace: Option<String>,
}

pub struct Engine {
    pub settings: Settings,
    pub api: Api,
    pub discovery: Discovery,
    pub gate: Arc<Gate>,
    pub feeds: Feeds,
    pub index: Arc<Index>,
    pub cluster: LiveCluster,
    pub sources: SourceWatches,
    pub replicas: ReplicaWatches,
    pub pool: Pool,
    /// Bounds the threads that run templates.
    pub renderers: Semaphore,
    pub metrics: Metrics,
    pub events: Events,
    pub default_accounts: ArcSwap<DefaultAccounts>,
    pub own_account: Option<ServiceAccount>,
    kinds: preflight::Kinds,
    ended: tokio_util::sync::CancellationToken,
    /// Beside Capsule, its resources.
    capsule_owners: ArcSwapOption<HashSet<Owner>>,
}

impl Engine {
    /// Runs a task that ends with the engine.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // Boxed, because each wrapper would hold its own copy, for every resource.
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(Box::pin(task)));
    }

    pub fn resource_kind(&self, id: &ResourceId) -> &Kind {
        if id.is_global() {
            &self.kinds.global
        } else {
            &self.kinds.local
        }
    }

    pub fn capsule_owners(&self) -> Option<Arc<HashSet<Owner>>> {
        self.capsule_owners.load_full()
    }

    /// Beside Capsule, whether it has a resource of the same kind and name.
    pub fn capsule_serves(&self, id: &ResourceId) -> bool {
        self.capsule_owners
            .load()
            .as_ref()
            .is_some_and(|owners| owners.contains(&Owner::of(id)))
    }

    pub fn warn(&self, resource: &Resource, reason: &'static str, note: String) {
        let (id, kind) = (&resource.id, self.resource_kind(&resource.id));
        let [api_version, kind, name, uid] = [
            &*kind.name.api_version,
            &kind.name.kind,
            id.name(),
            &resource.uid,
        ]
        .map(|text| Some(text.to_owned()));
        let regarding = ObjectReference {
            api_version,
            kind,
            name,
            uid,
            namespace: id.namespace().map(str::to_owned),
            ..ObjectReference::default()
        };
        self.events.publish(Notice {
            regarding,
            reason,
            note,
        });
    }
}
