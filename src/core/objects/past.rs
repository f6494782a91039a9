//! What the stored status says of the time before this process took the resource up.

use std::{collections::HashSet, time::Instant};

use super::{context::Context, removals::Permit};

use crate::{
    aggregate::Former,
    api::status::{CORDONED, Status, Truth},
    model::{ObjectKey, TypeName},
    plan::CompiledSpec,
    stored::{
        Resource,
        entry::{self, Removal},
    },
};

#[derive(Default)]
pub(super) struct Past {
    /// The generation whose objects the status lists, if it tells of this very resource.
    pub generation: Option<i64>,
    /// Replicas may have been written that the status does not list.
    pub has_gaps: bool,
    /// It has no room for all entries, so no later status lists them either.
    pub is_cut: bool,
    /// The objects that are not new to the first plan, though the ledger has no memory of them: they
    /// had failed, or were lost before that plan.
    pub known: HashSet<ObjectKey>,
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
        let frozen = status.condition(CORDONED).is_some_and(|cordoned| {
            cordoned.status == Truth::True
                && cordoned.observed_generation != Some(resource.generation)
        });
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
            let Some((key, type_name)) = entry::object_of(item, |kind| spec.api_version_of(kind))
            else {
                continue;
            };
            let state = item.status.as_ref();
            if let Some(state) = state.filter(|state| state.status == Truth::False) {
                // The object may have been dropped since, and then be a new one to the next plan.
                past.known.extend((!frozen).then(|| key.clone()));
                if state.last_apply.is_none() && !state.created {
                    continue;
                }
            }
            if item.truth() == Truth::Unknown && item.tenant.is_empty() {
                past.awaiting.insert(key.clone());
            }
            // Only what nothing else keeps is held.
            let removal = Removal::of(item);
            let was_held = removal.is_some_and(|(_, is_alone)| is_alone);
            let generation = generation.filter(|_| was_held || item.truth() != Truth::Unknown);
            let former = Former::listed(item, spec.owner, generation);
            listed.push(Listed {
                key,
                type_name,
                created: state.is_none_or(|state| state.created),
                permit: removal.map(|(removal, _)| removal.into()),
                former,
            });
        }
        (past, listed)
    }
}
