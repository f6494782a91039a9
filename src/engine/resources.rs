//! Starts a reconciler for each resource that appears, and hands it each later version.

use std::sync::Arc;

use super::{Engine, rivals::Watchman};
use crate::{
    index::{Handle, Message},
    model::Trigger,
    reconcile::supervise,
    stored::Resource,
};

type Pair = (Option<Arc<Resource>>, Option<Arc<Resource>>);

pub(super) fn update(engine: &Arc<Engine>, watchman: &Watchman, pairs: &[Pair], relisted: bool) {
    let change = engine.index.barrier.change(Trigger::Spec);
    let directory = &engine.index.directory;
    let mut appeared = Vec::new();
    for (old, new) in pairs {
        if let Some((old, new)) = old
            .as_ref()
            .zip(new.as_ref())
            .filter(|(old, new)| old.uid == new.uid && !is_rolled_back(old, new))
        {
            watchman.compare_status(engine, old, new);
            if let Some(handle) = directory.get(&new.id) {
                handle.update(new.clone());
                handle.send(Message::Resource {
                    change: change.clone(),
                    relisted,
                });
            }
            continue;
        }
        if let Some(old) = old {
            directory.remove(&old.id);
            engine.metrics.resource_gone(&old.id);
        }
        if let Some(new) = new {
            watchman.compare_new(engine, new);
            let (handle, mailbox) = Handle::new(new.clone());
            engine.assign_budget(&handle);
            engine.metrics.resource_appeared(&new.id);
            directory.insert(handle.clone());
            appeared.push((handle, mailbox, old.is_some() && relisted));
        }
    }
    // All are listed before any starts, so that none finds its dependency missing.
    for (handle, mailbox, replaces) in appeared {
        directory.set_dependencies(&handle.id, &[], &handle.dependency_state.load().depends_on);
        let first = handle.with_own_ticket(change.clone());
        let shared = engine.clone();
        engine.spawn(async move {
            // After a restore of etcd, a Tenant that is only left in our cache would count as served
            // and then as deleted.
            if replaces {
                shared.gate.relisted().await;
            }
            supervise(shared, handle, mailbox, first).await;
        });
    }
}

/// After a restore of etcd, nothing that the reconciler remembers can be trusted, so it starts anew.
fn is_rolled_back(old: &Resource, new: &Resource) -> bool {
    old.version.is_after(&new.version)
        || old.generation > new.generation
        || old.generation == new.generation && !old.has_same_spec(new)
}
