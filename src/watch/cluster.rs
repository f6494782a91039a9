//! Keeps the snapshots of Tenants and namespaces, and tells every reconciler of a change.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;

use super::{mirror::Pair, position::Position};
use crate::{
    index::{Index, Message},
    model::Trigger,
    model::cluster::{Cluster, Namespaces, TenantOrNamespace, Tenants},
};

/// Each half has one writer, its watch.
#[derive(Default)]
pub struct LiveCluster {
    tenants: ArcSwap<Tenants>,
    namespaces: ArcSwap<Namespaces>,
    positions: OnceLock<[Position; 2]>,
}

impl LiveCluster {
    pub fn snapshot(&self) -> Cluster {
        Cluster {
            tenants: self.tenants.load_full(),
            namespaces: self.namespaces.load_full(),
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
        let messages = differences(pairs).map(|(member, _, selecting)| Message::Namespace {
            name: member.name.clone(),
            selecting,
            change: change.clone(),
        });
        index.directory.broadcast(messages);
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
        self.tenants.store(Arc::new(tenants));
        let messages = differences(pairs).map(|(member, _, selecting)| Message::Tenant {
            name: member.name.clone(),
            selecting,
            change: change.clone(),
        });
        index.directory.broadcast(messages);
    }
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
