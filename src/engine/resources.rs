//! Starts a reconciler for each resource that appears, and hands it each later version.

use std::sync::Arc;

use super::{Engine, rivals::Watchman};
use crate::{
    index::{Change, Handle, Message},
    model::resource::Resource,
    reconcile::supervise,
    telemetry::report::Trigger,
};

type Pair = (Option<Arc<Resource>>, Option<Arc<Resource>>);

pub(super) fn update(engine: &Arc<Engine>, watchman: &Watchman, pairs: &[Pair]) {
    let change = Change::seen(&engine.index.barrier, Trigger::Spec);
    let directory = &engine.index.directory;
    let mut appeared = Vec::new();
    for (old, new) in pairs {
        if let Some((old, new)) = old
            .as_ref()
            .zip(new.as_ref())
            .filter(|(old, new)| old.uid == new.uid)
        {
            watchman.compare_status(engine, old, new);
            if let Some(handle) = directory
                .get(&new.id)
                .filter(|_| old.version != new.version)
            {
                handle.update(new.clone());
                handle.send(Message::Resource(change.clone()));
            }
            continue;
        }
        if let Some(old) = old {
            directory.remove(&old.id);
        }
        if let Some(new) = new {
            watchman.compare_new(engine, new);
            let (handle, mailbox) = Handle::new(new.clone());
            directory.insert(handle.clone());
            appeared.push((handle, mailbox));
        }
    }
    // All are listed before any starts, so that none finds its dependency missing.
    for (handle, mailbox) in appeared {
        directory.set_dependencies(&handle.id, &[], &[]);
        engine.spawn(supervise(engine.clone(), handle, mailbox, change.clone()));
    }
}
