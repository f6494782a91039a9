//! What a resource asks of one ServiceAccount, by its plan and by the Secrets that it still holds.

use std::sync::Arc;

use super::Route;
use crate::{
    attach::{Account, Wish},
    model::{GroupKind, ObjectKey},
    objects::{Context, Entries},
};

/// `None` while the namespace is about to be planned again, or is being deleted.
pub fn wish(cx: &Context, entries: &Entries, route: Route, account: &Account) -> Option<Wish> {
    let (
        Context {
            spec,
            cluster,
            targets,
            resource,
            ..
        },
        (namespace, name),
    ) = (cx, &account.key);
    let (plan, target) = (
        targets.plan(namespace),
        spec.target(cluster, namespace)
            .filter(|_| !resource.deleting),
    );
    let plan = plan.filter(|plan| plan.target.namespace.is_some());
    let is_current = match (plan, target.filter(|target| target.namespace.is_some())) {
        (Some(plan), Some(target)) => target.has_same_owner(&plan.target),
        (plan, target) => plan.is_none() && target.is_none(),
    };
    if !is_current || targets.is_dirty(namespace) || cluster.open_namespace(namespace).is_none() {
        return None;
    }

    let mut wish = Wish::default();
    let blocks = plan.iter().flat_map(|plan| &plan.pull_secrets);
    let blocks = blocks.filter(|own| {
        spec.attach_of(own.block)
            .is_some_and(|attach| attach.is_for(name))
    });
    if route == Route::Accounts {
        wish.add.extend(blocks.flat_map(|own| &own.names).cloned());
    }
    let is_unsure = matches!(route, Route::Undecided | Route::TowardsAdmission)
        || cx.is_searching()
        || !resource.deleting && !spec.knows_its_targets()
        || plan.is_some_and(|plan| !plan.is_complete());
    let secrets = Arc::new(GroupKind {
        group: "".into(),
        kind: "Secret".into(),
    });
    for name in account.record_of(&spec.id) {
        let key = ObjectKey {
            namespace: namespace.clone(),
            group_kind: secrets.clone(),
            name: name.clone(),
        };
        let list = match entries.get(&key) {
            _ if wish.add.contains(name) => continue,
            _ if is_unsure => &mut wish.keep,
            Some(entry) if entry.is_wanted() => continue,
            Some(_) => &mut wish.keep,
            None if cx.leaves_pull_secrets() => &mut wish.leave,
            None => &mut wish.leave_if_disowned,
        };
        list.push(name.clone());
    }
    Some(wish)
}
