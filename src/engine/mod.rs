//! Starts the controller, and holds what its tasks share.

mod admission;
pub mod attacher;
mod blindness;
mod deleted;
pub mod preflight;
mod probe;
mod provisioner;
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
    budget::{self, Budget, Budgets},
    client::{self, Api, Reach, discovery::Discovery, gate::Gate},
    index::{Handle, Index},
    model::{Kind, Name, PruneLimit, ResourceId, marks::Owner},
    plan::StripKeys,
    registry::Registries,
    stored::Resource,
    telemetry::{
        Metrics,
        events::{Events, Notice, Sender},
    },
    watch::{
        Feeds,
        accounts::{AccountWatch, AccountWatches},
        capsule::DefaultAccounts,
        cluster::LiveCluster,
        replicas::ReplicaWatches,
        sources::SourceWatches,
    },
    worker::Pool,
};

pub struct Settings {
    pub api_group: String,
    pub workers: usize,
    /// How many of them all tenants together may use.
    pub tenant_workers: Option<usize>,
    pub budgets: budget::Limits,
    pub client: client::Options,
    pub watch_timeout: Duration,
    pub stall_timeout: Duration,
    pub source_grace: Duration,
    pub prune_limit: Option<PruneLimit>,
    pub strip_keys: StripKeys,
    pub reach: Reach,
    pub registries: Registries,
    /// The name of the admission policies that give pods their pull secrets.
    pub pull_secret_policy: Option<String>,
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
    pub cluster: Arc<LiveCluster>,
    accounts: AccountWatches,
    pub attacher: attacher::Mailbox,
    /// The kinds of the mutating policy and its binding, if the controller has one and they are served.
    policy_kinds: Option<[Arc<Kind>; 2]>,
    pub sources: SourceWatches,
    pub replicas: ReplicaWatches,
    pub pool: Pool,
    pub budgets: Budgets,

    /// Bounds the threads that run the templates of global resources.
    pub renderers: Semaphore,
    pub metrics: Metrics,
    pub events: Events,
    pub deleted: deleted::Deleted,
    started: jiff::Timestamp,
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

    /// The watch runs for as long as anyone holds it.
    pub fn watch_accounts(&self) -> Arc<AccountWatch> {
        let mailbox = self.attacher.clone();
        let tell_attacher = move |key| mailbox.send(attacher::Mail::Account(key));
        let (cluster, budgets) = (self.cluster.clone(), self.budgets.clone());
        let budget_of = move |namespace: &Name| {
            budgets.of(&cluster
                .snapshot()
                .tenant_of(namespace)
                .cloned()
                .unwrap_or_default())
        };
        self.accounts
            .get(&self.feeds, &self.index, budget_of, tell_attacher)
    }

    pub fn resource_kind(&self, id: &ResourceId) -> &Kind {
        if id.is_global() {
            &self.kinds.global
        } else {
            &self.kinds.local
        }
    }

    /// Whether the resource may write nothing, not even its status.
    pub fn is_holding(&self, handle: &Handle) -> bool {
        self.gate.reason().is_some() || handle.held_until.lock().is_some()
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

    pub fn reference_to(&self, resource: &Resource) -> ObjectReference {
        let (id, kind) = (&resource.id, self.resource_kind(&resource.id));
        let [api_version, kind, name, uid] = [
            &*kind.name.api_version,
            &kind.name.kind,
            id.name(),
            &resource.uid,
        ]
        .map(|text| Some(text.to_owned()));
        ObjectReference {
            api_version,
            kind,
            name,
            uid,
            namespace: id.namespace().map(str::to_owned),
            ..ObjectReference::default()
        }
    }

    /// Publishes an Event on the resource itself.
    pub fn tell(&self, resource: &Resource, reason: &'static str, note: String) {
        let budget = self
            .index
            .directory
            .get(&resource.id)
            .and_then(|handle| handle.tab.budget());
        self.publish(
            budget,
            1.0,
            Notice {
                regarding: self.reference_to(resource),
                related: None,
                episode: resource.generation as u64,
                reason,
                note,
            },
        );
    }

    /// A tenant's Event is dropped unless `margin` is left of its budget.
    pub fn publish(&self, budget: Option<Arc<Budget>>, margin: f64, notice: Notice) {
        match budget {
            None => _ = self.events.publish(Sender::Platform, notice),
            Some(budget) if budget.events.ready_at(margin).is_some() => self.events.count_dropped(),
            Some(budget) => budget
                .events
                .spend(self.events.publish(Sender::Tenant, notice).into()),
        }
    }

    /// Has a `TenantResource` paid for by the tenant that its namespace now belongs to, and returns that.
    pub fn assign_budget(&self, handle: &Handle) -> Option<Name> {
        let tenant = self
            .cluster
            .snapshot()
            .tenant_of(handle.id.namespace()?)
            .cloned();
        handle
            .tab
            .assign(self.budgets.of(&tenant.clone().unwrap_or_default()));
        tenant
    }
}
