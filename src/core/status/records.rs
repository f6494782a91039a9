//! The finalizer and the kinds, which the resource has before any replica of that kind is written.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    aggregate::{State, Trouble},
    model::{
        Failure, GroupKind, TypeName, elements, marks,
        resource::{Attached, Resource},
    },
    objects::{Context, Objects, TrackedKind},
};

/// A change to the resource's finalizers and annotations.
#[derive(Clone)]
pub struct Patch {
    pub metadata: Value,
    /// The kinds that it leaves unrecorded. Without the finalizer, that is all of them.
    pub erases: Vec<GroupKind>,
}

impl Patch {
    /// Whether `resource` has the finalizer and the annotations that the patch sets.
    pub fn is_stored_in(&self, resource: &Resource) -> bool {
        let sets_finalizer = elements(&self.metadata["finalizers"])
            .iter()
            .any(|name| name == marks::FINALIZER);
        let kinds = self.metadata["annotations"][marks::KINDS]
            .as_str()
            .unwrap_or_default()
            .split(',');
        let removals = self.metadata["annotations"][marks::REMOVALS].as_str();
        let attached = self.metadata["annotations"][marks::ATTACHED].as_str();
        let selectors = self.metadata["annotations"][marks::SELECTORS].as_str();
        (!sets_finalizer || resource.has_finalizer(marks::FINALIZER))
            && attached.is_none_or(|attached| resource.stored_attached == Attached::parse(attached))
            && selectors
                .is_none_or(|selectors| resource.stored_selectors.as_deref() == Some(selectors))
            && removals.is_none_or(|removals| resource.stored_removals.as_deref() == Some(removals))
            && kinds
                .filter_map(TypeName::parse)
                .all(|name| resource.stored_kinds.contains(&name))
    }
}

/// `attached` is where pull secrets may be attached, `idle` whether no work is under way, and
/// `reported` whether the status tells of a failure of this generation.
pub fn metadata_patch(
    cx: &Context,
    objects: &Objects,
    attached: Attached,
    idle: bool,
    reported: bool,
) -> Option<Patch> {
    let (resource, entries) = (&cx.resource, objects.entries());

    let is_attached = attached != Attached::default();
    let acts = !cx.is_cordoned() && !may_await_restore(cx, objects);
    let is_clear = entries.live() == 0 && !is_attached;
    let finished = idle
        && (is_clear && cx.kinds.values().all(TrackedKind::is_searched)
            || reported && gives_up(cx, objects));
    let (mut metadata, mut erases) = (Value::Null, Vec::new());

    let mut finalizers = resource.finalizers.clone();
    if acts && finished {
        finalizers.retain(|finalizer| finalizer != marks::FINALIZER && finalizer != marks::LEGACY);
    } else if (acts || is_attached && !cx.is_cordoned()) && !resource.deleting && !is_clear {
        finalizers.retain(|finalizer| finalizer != marks::LEGACY);
        finalizers.extend(
            (!resource.has_finalizer(marks::FINALIZER)).then(|| marks::FINALIZER.to_owned()),
        );
    }
    if resource.has_finalizer(marks::FINALIZER) && acts && finished && !resource.deleting {
        erases.extend(resource.stored_kinds.iter().map(TypeName::group_kind));
    }
    if finalizers != resource.finalizers {
        metadata["finalizers"] = Some(finalizers)
            .filter(|finalizers| !finalizers.is_empty())
            .into();
    }

    // A restore brings one kind after another, and what waits for its Tenant is a sign of one.
    let may_drop_kinds = idle && entries.kept() == 0;
    let in_use = cx.kinds.iter().filter(|(kind, tracked)| {
        !may_drop_kinds || entries.has_kind(kind) || !tracked.is_searched()
    });
    let kinds: BTreeSet<_> = in_use.map(|(_, tracked)| &tracked.name).collect();
    // A deletion applies nothing, so it has no kinds to record or to stop relying on.
    if acts && !resource.deleting && (idle || !is_clear) {
        if !kinds.iter().copied().eq(&resource.stored_kinds) {
            let names: Vec<_> = kinds.iter().map(ToString::to_string).collect();
            metadata["annotations"][marks::KINDS] = Some(names.join(","))
                .filter(|names| !names.is_empty())
                .into();
        }
        let is_at_rest = || {
            idle && entries
                .iter()
                .all(|(_, entry)| entry.is_wanted() || *entry.state() == State::Dormant)
        };
        let selectors = match kinds.is_empty() {
            true => Some(None),
            // The annotation also says that the replicas have this release's marks.
            false if resource.predates_safe_defaults() && (cx.is_cordoned() || !is_at_rest()) => {
                None
            }
            false => objects.selectors().record(cx, is_at_rest).map(Some),
        };
        if let Some(selectors) =
            selectors.filter(|selectors| *selectors != resource.stored_selectors.as_deref())
        {
            metadata["annotations"][marks::SELECTORS] = selectors.into();
        }
        let is_defaulted = cx.spec.says_remove && resource.may_be_defaulted();
        if is_defaulted != resource.stored_defaulted && cx.spec.knows_its_targets() {
            metadata["annotations"][marks::DEFAULTED] = is_defaulted.then_some("true").into();
        }
        erases.extend(
            resource
                .stored_kinds
                .iter()
                .filter(|name| !kinds.contains(name))
                .map(TypeName::group_kind),
        );
    }
    if attached != resource.stored_attached && !cx.is_cordoned() && !resource.deleting {
        metadata["annotations"][marks::ATTACHED] = attached.annotation().into();
    }
    if cx.is_orphaning() && !resource.stored_orphan && !finished {
        metadata["annotations"][marks::ORPHAN] = "true".into();
    }
    let removals = objects.removals().record();
    let is_settled = objects.removals().hold().is_some() || !objects.removals().are_under_way();
    if acts
        && (idle || is_settled)
        && !(resource.deleting && finished)
        && removals.as_deref() != resource.stored_removals.as_deref()
    {
        metadata["annotations"][marks::REMOVALS] = removals.into();
    }
    if resource.requested_at.is_some() && idle {
        metadata["annotations"][marks::REQUESTED_AT] = Value::Null;
    }
    (!metadata.is_null()).then_some(Patch { metadata, erases })
}

/// A namespace that is being deleted loses its accounts' rights, and must not wait for ever for
/// the `TenantResource` in it.
fn gives_up(cx: &Context, objects: &Objects) -> bool {
    let is_going =
        |namespace| cx.resource.deleting && cx.cluster.open_namespace(namespace).is_none();
    let mut entries = objects.entries().iter().map(|(_, entry)| entry);
    cx.spec.id.namespace().is_some_and(is_going)
        && entries.all(|entry| {
            *entry.state() == State::Dormant
                || entry.own_failure().is_some_and(Failure::lacks_a_right)
        })
}

/// A resource that came with records, and has seen no replica, may be the first thing that a restore
/// has brought back. Until its targets render, it needs its kinds to find the replicas that follow.
fn may_await_restore(cx: &Context, objects: &Objects) -> bool {
    let Context {
        resource, targets, ..
    } = cx;
    !resource.deleting
        && !resource.stored_kinds.is_empty()
        && !objects.entries().was_used()
        && (targets.plans().next().is_none() || objects.entries().total(Trouble::Failed) > 0)
}
