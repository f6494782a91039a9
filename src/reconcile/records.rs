//! The finalizer and the kinds, which the resource has before any replica of that kind is written.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{Reconciler, kinds::Tracked};
use crate::{
    aggregate::{Entry, State},
    model::{FailureKind, GroupKind, TypeName, marks},
};

/// A patch that takes records away, and may have landed or may yet. It is guarded by the version
/// that we have, so any other version settles it. Until then it is sent again.
pub(super) struct Erasure {
    patch: Value,
    /// The kinds that it leaves unrecorded.
    kinds: Vec<GroupKind>,
}

impl Reconciler {
    /// Whether a replica of this kind would be found after a crash, and pruned with its resource.
    pub(super) fn is_recorded(&self, kind: &GroupKind) -> bool {
        self.resource.has_finalizer(marks::FINALIZER)
            && self.resource.stores_kind(kind)
            && !self
                .erasure
                .as_ref()
                .is_some_and(|erasure| erasure.kinds.contains(kind))
    }

    /// Stops relying on the records that `patch` is about to take away.
    pub(super) fn begin_erasure(&mut self, patch: &Value) {
        let keeps_finalizer = patch.get("finalizers").is_none_or(|kept| {
            kept.as_array()
                .is_some_and(|kept| kept.iter().any(|name| name == marks::FINALIZER))
        });
        let keeps = |name: &TypeName| {
            patch["annotations"].get(marks::KINDS).is_none_or(|kept| {
                let mut kept = kept.as_str().unwrap_or_default().split(',');
                kept.any(|kept| kept == name.to_string())
            })
        };
        let stored = self.resource.stored_kinds.iter();
        let kinds: Vec<_> = stored
            .filter(|name| !(keeps_finalizer && keeps(name)))
            .map(TypeName::group_kind)
            .collect();
        // A deletion applies nothing, and must keep its finalizer if a replica turns up.
        self.erasure = (!kinds.is_empty() && !self.resource.deleting).then(|| Erasure {
            patch: patch.clone(),
            kinds,
        });
    }

    pub(super) fn end_erasure(&mut self) {
        if self.erasure.take().is_some() {
            self.review_where(|_, entry| entry.state() == State::Waiting);
        }
    }

    /// What must change in the resource's finalizers and annotations.
    pub(super) fn metadata_patch(&mut self) -> Option<Value> {
        if let Some(erasure) = &self.erasure {
            return Some(erasure.patch.clone());
        }
        let idle = !self.is_busy();
        let resource = &self.resource;
        if idle {
            self.kinds.retain(|kind, tracked| {
                self.ledger.has_kind(kind)
                    || resource.stores_kind(&tracked.name.group_kind())
                    || !tracked.is_searched()
            });
        }
        let in_use = |(kind, tracked): &(&Arc<GroupKind>, &Tracked)| {
            self.ledger.has_kind(kind) || !tracked.is_searched() || !idle
        };
        let kinds: BTreeSet<_> = self
            .kinds
            .iter()
            .filter(in_use)
            .map(|(_, tracked)| &tracked.name)
            .collect();
        let acts = !self.is_cordoned();
        let finished =
            idle && self.kinds.values().all(Tracked::is_searched) && self.ledger.is_clear()
                || self.gives_up();

        let mut patch = Value::Null;
        let mut finalizers = resource.finalizers.clone();
        if acts && finished {
            finalizers
                .retain(|finalizer| finalizer != marks::FINALIZER && finalizer != marks::LEGACY);
        } else if acts && !resource.deleting && !self.ledger.is_clear() {
            finalizers.retain(|finalizer| finalizer != marks::LEGACY);
            finalizers.extend(
                (!resource.has_finalizer(marks::FINALIZER)).then(|| marks::FINALIZER.to_owned()),
            );
        }
        if finalizers != resource.finalizers {
            patch["finalizers"] = if finalizers.is_empty() {
                Value::Null
            } else {
                finalizers.into()
            };
        }
        if acts
            && !resource.deleting
            && !kinds.iter().copied().eq(&resource.stored_kinds)
            && (idle || !self.ledger.is_clear())
        {
            let names: Vec<_> = kinds.iter().map(ToString::to_string).collect();
            patch["annotations"][marks::KINDS] = Some(names.join(","))
                .filter(|names| !names.is_empty())
                .into();
        }
        if self.orphaning() && !resource.stored_orphan && !finished {
            patch["annotations"][marks::ORPHAN] = "true".into();
        }
        if resource.requested_at.is_some() && idle {
            patch["annotations"][marks::REQUESTED_AT] = Value::Null;
        }
        Some(patch).filter(|patch| !patch.is_null())
    }

    /// A namespace that is being deleted loses its accounts' rights, and must not wait for ever.
    fn gives_up(&self) -> bool {
        let going =
            |namespace| self.resource.deleting && self.cluster.open_namespace(namespace).is_none();
        let refused = |entry: &Entry| {
            entry.state() == State::Dormant
                || entry
                    .failure
                    .as_ref()
                    .is_some_and(|failure| failure.kind == FailureKind::Forbidden)
        };
        // The status and its Event name what is left, before the resource goes.
        let reported = self.scribe.ready == Some(false)
            && self.scribe.observed_generation == Some(self.program.generation);
        self.program.id.namespace().is_some_and(going)
            && reported
            && !self.is_busy()
            && self.ledger.iter().all(|(_, entry)| refused(entry))
    }
}
