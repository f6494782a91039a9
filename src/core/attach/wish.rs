//! What a resource asks of one ServiceAccount, by its plan and by the Secrets that it still has.
//!
//! A name is attached as soon as it is planned: a pod that names a Secret which comes later
//! recovers, and one that names none never does. It is detached only once its Secret has gone, so
//! whatever keeps a replica keeps its name too.

use super::account::{Account, Wish};
use crate::{
    model::ObjectKey,
    objects::{Context, Entries},
};

/// `None` while the namespace is about to be planned again, or is being deleted.
pub fn wish(
    cx: &Context,
    entries: &Entries,
    account: &Account,
    was_deleted: impl Fn(&ObjectKey) -> bool,
) -> Option<Wish> {
    let Context {
        spec,
        cluster,
        targets,
        resource,
        ..
    } = cx;
    let (namespace, name) = &account.key;
    let plan = targets
        .plan(namespace)
        .filter(|plan| plan.target.namespace.is_some());
    let target = spec
        .target(cluster, namespace)
        .filter(|_| !resource.deleting);
    let is_current = match (plan, target.filter(|target| target.namespace.is_some())) {
        (Some(plan), Some(target)) => target.has_same_owner(&plan.target),
        (plan, target) => plan.is_none() && target.is_none(),
    };
    if !is_current || targets.is_dirty(namespace) || cluster.open_namespace(namespace).is_none() {
        return None;
    }

    let blocks = plan.iter().flat_map(|plan| &plan.pull_secrets);
    let blocks = blocks.filter(|own| {
        spec.attach_of(own.block)
            .is_some_and(|attach| attach.is_for(name))
    });
    let mut wish = Wish {
        add: blocks.flat_map(|own| &own.names).cloned().collect(),
        ..Wish::default()
    };
    let is_unsure = cx.is_searching()
        || !resource.deleting && !spec.knows_what_it_attaches()
        || plan.is_some_and(|plan| !plan.is_complete());
    for name in account.held_by(&spec.id) {
        if is_unsure || wish.add.contains(name) {
            continue;
        }
        let key = ObjectKey::secret(namespace, name);
        match entries.get(&key).map(|entry| entry.is_wanted()) {
            Some(true) => wish.remove.push(name.clone()),
            None if was_deleted(&key) => wish.remove.push(name.clone()),
            None if !cx.leaves_pull_secrets() => wish.remove_unless_disowned.push(name.clone()),
            // The record stays too, so the resource finds its names if it is applied again.
            None | Some(false) => {}
        }
    }
    Some(wish)
}
