//! Keeps the snapshots of Tenants and namespaces, and tells the reconcilers that a change concerns.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::{mirror::Pair, position::Position};
use crate::{
    index::Index,
    machine::News,
    model::cluster::{Cluster, Member, Namespaces, TenantOrNamespace, Tenants},
    model::{Cause, Change, Name, NamespaceList, Trigger},
};

/// Each half has one writer, its watch.
pub struct LiveCluster {
    listed: NamespaceList,
    /// Those of a limited install that are open.
    open: watch::Sender<BTreeSet<Name>>,
    tenants: ArcSwap<Tenants>,
    namespaces: ArcSwap<Namespaces>,
    positions: OnceLock<[Position; 2]>,
}

impl LiveCluster {
    pub fn new(listed: NamespaceList) -> Self {
        Self {
            listed,
            open: watch::Sender::default(),
            tenants: ArcSwap::default(),
            namespaces: ArcSwap::default(),
            positions: OnceLock::new(),
        }
    }

    /// The namespaces to watch one by one. `None` for a full install.
    pub fn listed_and_open(&self) -> Option<watch::Receiver<BTreeSet<Name>>> {
        self.listed.is_limited().then(|| self.open.subscribe())
    }

    pub fn snapshot(&self) -> Cluster {
        Cluster {
            tenants: self.tenants.load_full(),
            namespaces: self.namespaces.load_full(),
            listed: self.listed.clone(),
        }
    }

    /// Of the two watches, once they run.
    pub fn positions(&self) -> Vec<Position> {
        self.positions.get().map(Vec::from).unwrap_or_default()
    }

    pub fn set_positions(&self, positions: [Position; 2]) {
        self.positions.get_or_init(|| positions);
    }

    pub fn update_namespaces(&self, index: &Index, pairs: &[Pair<TenantOrNamespace>]) {
        let change = index.barrier.change(Trigger::Namespace);
        let mut namespaces = Namespaces::clone(&self.namespaces.load());
        differences(pairs).for_each(|(member, new, _)| namespaces.set(&member.name, new.cloned()));
        self.namespaces.store(Arc::new(namespaces));
        for (member, new, _) in differences(pairs).filter(|_| self.listed.is_limited()) {
            let is_open =
                self.listed.covers(&member.name) && new.is_some_and(|new| !new.terminating);
            self.open.send_if_modified(|open| match is_open {
                true => open.insert(member.name.clone()),
                false => open.remove(&member.name),
            });
        }
        // Read after the store. A Tenant that changes later has its reconcilers see these namespaces.
        let tenants = self.tenants.load_full();
        for (member, new, selecting) in differences(pairs) {
            let (name, tenant) = (&member.name, new.and_then(|new| new.tenant.as_ref()));
            let members: Vec<_> = tenant
                .cloned()
                .map(Member::Tenant)
                .into_iter()
                .chain([Member::Namespace(name.clone())])
                .collect();
            let labels = tenant
                .and_then(|tenant| tenants.get(tenant))
                .map(|tenant| &tenant.labels);
            for handle in index
                .listeners
                .concerned(&members, new.map(Arc::as_ref), labels)
            {
                handle.send(News::Namespace {
                    name: name.clone(),
                    selecting,
                    change: change.clone(),
                });
            }
        }
        // As a Tenant's change, so that the tenant's other namespaces do not go before a new one.
        let change = Change {
            cause: Cause::new(Trigger::Tenant, change.cause.at),
            ..change
        };
        for tenant in pairs
            .iter()
            .flat_map(tenants_changed)
            .collect::<BTreeSet<_>>()
        {
            let labels = tenants.get(tenant).map(|tenant| &tenant.labels);
            for handle in index
                .listeners
                .concerned(&[Member::Tenant(tenant.clone())], None, labels)
            {
                handle.send(News::Membership {
                    tenant: tenant.clone(),
                    change: change.clone(),
                });
            }
        }
    }

    pub fn update_tenants(&self, index: &Index, pairs: &[Pair<TenantOrNamespace>]) {
        let change = index.barrier.change(Trigger::Tenant);
        let mut tenants = Tenants::clone(&self.tenants.load());
        for (member, new, _) in differences(pairs) {
            match new {
                Some(new) => tenants.insert(member.name.clone(), new.clone()),
                None => tenants.remove(&member.name),
            };
        }
        let before = self.tenants.swap(Arc::new(tenants));
        for (member, new, selecting) in differences(pairs) {
            let (name, old) = (&member.name, before.get(&member.name));
            let labels = old.into_iter().chain(new).map(|tenant| &tenant.labels);
            for handle in index
                .listeners
                .concerned(&[Member::Tenant(name.clone())], None, labels)
            {
                handle.send(News::Tenant {
                    name: name.clone(),
                    selecting,
                    change: change.clone(),
                });
            }
        }
    }
}

/// The tenants whose list of namespaces the change of one namespace alters.
fn tenants_changed((old, new): &Pair<TenantOrNamespace>) -> impl Iterator<Item = &Name> {
    let [old, new] = [old, new].map(|namespace| {
        let member = namespace
            .as_ref()
            .filter(|namespace| !namespace.terminating && namespace.other_owner.is_none())?;
        Some((member.tenant.as_ref()?, &member.uid))
    });
    [old, new]
        .into_iter()
        .flatten()
        .filter(move |_| old != new)
        .map(|(tenant, _)| tenant)
}

/// Each member that changed, its new version, and whether the change can alter a selection.
fn differences(
    pairs: &[Pair<TenantOrNamespace>],
) -> impl Iterator<Item = (&TenantOrNamespace, Option<&Arc<TenantOrNamespace>>, bool)> {
    pairs.iter().filter_map(|pair| match pair {
        (Some(old), Some(new)) => {
            (old.json != new.json).then(|| (&**new, Some(new), !old.selects_like(new)))
        }
        (old, new) => Some((&**old.as_ref().or(new.as_ref())?, new.as_ref(), true)),
    })
}
