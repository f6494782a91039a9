//! Which of several sources of one kind and name is copied.

use std::sync::Arc;

use super::{block::Block, reference::Reference, source::Source};
use crate::model::{Failure, Kind, Reason, cluster::Cluster};

/// A source, and the reference that found it.
pub(super) struct Candidate<'a> {
    pub source: Arc<Source>,
    pub kind: Arc<Kind>,
    pub block: &'a Block,
    pub reference: &'a Reference,
}

/// Takes candidates in the order of the spec, and puts the winner first. Returns what to report.
pub(super) fn settle(candidates: &mut [Candidate], cluster: &Cluster) -> Option<Failure> {
    let first_block = candidates[0].block.index;
    // A tenant must not displace the platform's source by making one of the same name.
    candidates.sort_by_key(|candidate| cluster.tenant_of(&candidate.source.namespace).is_some());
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
