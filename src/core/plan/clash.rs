//! Which of several sources of one kind and name is copied.

use std::sync::Arc;

use super::{block::Block, compiled::CompiledSpec, reference::Reference, source::Source};
use crate::model::{Failure, Kind, Reason, cluster::Cluster};

/// A source, and the reference that found it.
pub(super) struct Candidate<'a> {
    pub source: Arc<Source>,
    pub kind: Arc<Kind>,
    pub block: &'a Block,
    pub reference: &'a Reference,
}

/// Sources of one name are fallbacks for each other. A renamed or cut copy beside another is a mistake.
pub(super) fn among_shaped(candidates: &[Candidate], name: &str) -> Option<Failure> {
    let shaped = candidates
        .iter()
        .find(|candidate| candidate.reference.shapes())?;
    let other = candidates.iter().find(|other| {
        (
            &other.source.namespace,
            &other.source.name,
            &other.reference.keys,
        ) != (
            &shaped.source.namespace,
            &shaped.source.name,
            &shaped.reference.keys,
        )
    })?;
    let message = format!(
        "two copies would be called {name}: that of {} and, by {}, that of {}",
        shaped.source, other.reference.path, other.source
    );
    Some(Failure::new(Reason::SourceClash, message))
}

/// Takes candidates in the order of the spec, and puts the winner first. Returns what to report.
pub(super) fn settle(
    candidates: &mut [Candidate],
    spec: &CompiledSpec,
    cluster: &Cluster,
) -> Option<Failure> {
    let first_block = candidates[0].block.index;
    // A tenant must not displace the platform's source by making one of the same name.
    candidates.sort_by_key(|candidate| {
        let namespace = &candidate.source.namespace;
        let is_plain_target =
            spec.namespaces.is_some() && spec.target(cluster, namespace).is_some();
        (cluster.tenant_of(namespace).is_some(), is_plain_target)
    });
    let winner = &candidates[0];
    // A later block that gives way to an earlier one is an intended override.
    let loser = candidates.iter().find(|other| {
        other.source.namespace != winner.source.namespace
            && (other.block.index == winner.block.index || other.block.index == first_block)
    })?;
    let message = format!(
        "{} clashes with {}, which wins",
        loser.source, winner.source
    );
    Some(Failure::new(Reason::SourceClash, message))
}
