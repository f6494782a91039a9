//! What the stored status says of the time before this process took the resource up.

use std::{collections::HashSet, sync::Arc, time::Instant};

use super::{context::Context, removals::Permit};

use crate::{
    aggregate::Former,
    api::status::{CORDONED, ProcessedItem, Status, Truth},
    model::{ObjectKey, TypeName, is_path_segment, resource::Resource},
    plan::CompiledSpec,
};

#[derive(Default)]
pub(super) struct Past {
    /// The generation whose objects the status lists, if it tells of this very resource.
    pub generation: Option<i64>,
    /// Replicas may have been written that the status does not list.
    pub has_gaps: bool,
    /// It has no room for all entries, so no later status lists them either.
    pub is_cut: bool,
    /// The objects that had failed.
    pub failed: HashSet<ObjectKey>,
    /// The objects that were waiting for their Tenant. No generation is known to have wanted them.
    pub awaiting: HashSet<ObjectKey>,
}

/// An object that the status lists. That is a hint, which is checked against the object.
pub struct Listed {
    pub key: ObjectKey,
    pub type_name: TypeName,
    pub(super) created: bool,
    pub(super) former: Former,
    pub(super) permit: Option<Permit>,
}

impl Past {
    /// The end of the grace for replicas that are found at the start: a source may have been caught
    /// between its delete and its create. An edit gets no grace.
    pub fn grace(&self, cx: &Context) -> Option<Instant> {
        let edited = self
            .generation
            .is_some_and(|past| past != 0 && past != cx.spec.generation);
        (!edited).then(|| cx.now.at + cx.source_grace)
    }

    pub fn read(resource: &Resource, status: &Status, spec: &CompiledSpec) -> (Self, Vec<Listed>) {
        // A cordon freezes the entries, while `observedGeneration` moves on.
        let frozen = status
            .condition(CORDONED)
            .is_some_and(|cordoned| cordoned.status == Truth::True);
        let generation = Some(status.observed_generation.filter(|_| !frozen).unwrap_or(0))
            .filter(|_| !resource.is_older_than_itself(status));
        let is_cut = status.processed_items.len() as i64 != status.size;
        let is_whole = generation == Some(resource.generation) && !is_cut;
        let mut past = Self {
            generation,
            has_gaps: !is_whole && !resource.finalizers.is_empty(),
            is_cut,
            ..Self::default()
        };
        let mut listed = Vec::new();
        for item in &status.processed_items {
            let Some((key, type_name)) = identify(item, spec) else {
                continue;
            };
            let state = item.status.as_ref();
            if let Some(state) = state.filter(|state| state.status == Truth::False) {
                past.failed.insert(key.clone());
                if state.last_apply.is_none() && !state.created {
                    continue;
                }
            }
            if item.truth() == Truth::Unknown && item.tenant.is_empty() {
                past.awaiting.insert(key.clone());
            }
            // Only what nothing else keeps is held.
            let was_held = state.is_some_and(|state| Permit::is_all_that_is_said(&state.message));
            let generation = generation.filter(|_| was_held || item.truth() != Truth::Unknown);
            let former = Former::listed(item, spec.owner, generation);
            listed.push(Listed {
                key,
                type_name,
                created: state.is_none_or(|state| state.created),
                permit: state
                    .filter(|state| !state.message.is_empty())
                    .and_then(|state| Permit::listed(&state.message)),
                former,
            });
        }
        (past, listed)
    }
}

/// `None` for an entry that is malformed.
fn identify(item: &ProcessedItem, spec: &CompiledSpec) -> Option<(ObjectKey, TypeName)> {
    let cluster_scoped = item
        .status
        .as_ref()
        .is_some_and(|status| status.cluster_scoped);
    let namespace = if cluster_scoped { "" } else { &item.namespace };
    if item.kind.is_empty()
        || !is_path_segment(&item.name)
        || !(namespace.is_empty() || is_path_segment(namespace))
    {
        return None;
    }
    let api_version = match (
        item.api_version.as_str(),
        item.group.as_str(),
        item.version.as_str(),
    ) {
        // Capsule's newer CRD prunes the type from its older entries.
        ("", "", "") => spec.api_version_of(&item.kind).unwrap_or("v1").to_owned(),
        ("", "", version) | (version, "", "") => version.to_owned(),
        (_, group, version) => format!("{group}/{version}")
            .trim_start_matches('/')
            .to_owned(),
    };
    let type_name = TypeName::new(&api_version, &item.kind);
    let key = ObjectKey {
        namespace: namespace.into(),
        group_kind: Arc::new(type_name.group_kind()),
        name: item.name.as_str().into(),
    };
    Some((key, type_name))
}
