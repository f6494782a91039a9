//! The finalizer and the kinds, which the resource has before any replica of that kind is written.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    aggregate::{State, Trouble},
    decide::Keep,
    model::{Failure, GroupKind, TypeName, Version, elements, marks},
    objects::{Context, Objects, TrackedKind},
    stored::{Attached, Records, Resource, approval::Id},
};

/// A change to the resource's finalizers and annotations.
#[derive(Clone)]
pub struct Patch {
    /// As a merge patch.
    pub metadata: Value,
    /// What it leaves.
    finalizers: Vec<String>,
    records: Records,
    /// The kinds that it leaves unrecorded. Without the finalizer, that is all of them.
    pub erases: Vec<GroupKind>,
}

impl Patch {
    /// The next version of `resource`, for a driver that sends nothing.
    pub fn applied_to(self, resource: &Resource) -> Resource {
        let mut next = resource.clone();
        next.version =
            Version::parse(&(resource.version.number().unwrap_or_default() + 1).to_string());
        next.requested_at.take_if(|_| {
            self.metadata["annotations"]
                .get(marks::REQUESTED_AT)
                .is_some()
        });
        if let Some(ids) = self.metadata["annotations"].get(marks::APPROVE_CHANGE) {
            next.approved_changes = Id::list(ids.as_str().unwrap_or_default());
        }
        (next.finalizers, next.records) = (self.finalizers, self.records);
        next
    }

    /// Whether `resource` has the finalizer and the annotations that the patch sets.
    pub fn is_stored_in(&self, resource: &Resource) -> bool {
        let sets_finalizer = elements(&self.metadata["finalizers"])
            .iter()
            .any(|name| name == marks::FINALIZER);
        let has = |(key, value): &(&str, Option<String>)| {
            let set = self.metadata["annotations"][key].as_str();
            set.is_none() || set == value.as_deref()
        };
        (!sets_finalizer || resource.has_finalizer(marks::FINALIZER))
            && resource.records.annotations().iter().all(has)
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

    let (mut finalizers, mut records) = (resource.finalizers.clone(), resource.records.clone());
    if acts && finished {
        finalizers.retain(|finalizer| finalizer != marks::FINALIZER && finalizer != marks::LEGACY);
    } else if (acts || is_attached && !cx.is_cordoned()) && !resource.deleting && !is_clear {
        finalizers.retain(|finalizer| finalizer != marks::LEGACY);
        finalizers.extend(
            (!resource.has_finalizer(marks::FINALIZER)).then(|| marks::FINALIZER.to_owned()),
        );
    }
    if resource.has_finalizer(marks::FINALIZER) && acts && finished && !resource.deleting {
        erases.extend(resource.records.kinds.iter().map(TypeName::group_kind));
    }
    if finalizers != resource.finalizers {
        metadata["finalizers"] = Some(finalizers.clone())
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
        records.kinds = kinds.iter().copied().cloned().collect();
        let is_at_rest = || {
            idle && entries.iter().all(|(_, entry)| {
                entry.is_wanted()
                    || matches!(entry.state(), State::Dormant | State::Kept(Keep::Unlisted))
            })
        };
        // The annotation of selectors also says that the replicas have this release's marks.
        let is_early = || resource.predates_safe_defaults() && (cx.is_cordoned() || !is_at_rest());
        if kinds.is_empty() {
            records.selectors = None;
        } else if !is_early()
            && let Some(selectors) = objects.selectors().record(cx, is_at_rest)
        {
            records.selectors = Some(selectors.clone());
        }
        if cx.spec.knows_its_targets() {
            records.defaulted = cx.spec.says_remove && resource.may_be_defaulted();
        }
        erases.extend(
            resource
                .records
                .kinds
                .iter()
                .filter(|name| !kinds.contains(name))
                .map(TypeName::group_kind),
        );
    }
    if !cx.is_cordoned() && !resource.deleting {
        records.attached = attached;
    }
    records.orphan |= cx.is_orphaning() && !finished;
    let is_settled = objects.removals().hold().is_some() || !objects.removals().are_under_way();
    if acts && (idle || is_settled) && !(resource.deleting && finished) {
        records.removed.clone_from(objects.removals().record());
    }
    let stages = &objects.rollout().stages;
    if let Some(progress) = stages.record().filter(|_| acts && !resource.deleting) {
        records.rollout = progress;
    }
    if acts && idle && !resource.deleting {
        let unspent = objects.rollout().unspent_approvals(cx, entries);
        if unspent != resource.approved_changes {
            metadata["annotations"][marks::APPROVE_CHANGE] = Id::join(&unspent).into();
        }
    }
    if records != resource.records {
        let pairs = records
            .annotations()
            .into_iter()
            .zip(resource.records.annotations());
        for ((key, value), _) in pairs.filter(|(new, old)| new != old) {
            metadata["annotations"][key] = value.into();
        }
    }
    if resource.requested_at.is_some() && idle {
        metadata["annotations"][marks::REQUESTED_AT] = Value::Null;
    }
    (!metadata.is_null()).then_some(Patch {
        metadata,
        finalizers,
        records,
        erases,
    })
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
        && !resource.records.kinds.is_empty()
        && !objects.entries().was_used()
        && (targets.plans().next().is_none() || objects.entries().total(Trouble::Failed) > 0)
}
