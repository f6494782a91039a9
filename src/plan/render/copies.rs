//! `namespacedItems`: gathers the sources of each name, and copies the one that wins.

use std::sync::Arc;

use super::{Render, Stop};
use crate::{
    model::{Failure, Kind, Name, observed::Part},
    plan::{
        block::Block,
        item::Copied,
        reference::{EmptyNamespace, Reference},
        source::Source,
    },
};

pub(super) struct Candidate<'a> {
    source: Arc<Source>,
    kind: Arc<Kind>,
    block: &'a Block,
    reference: &'a Reference,
}

impl<'a> Render<'a> {
    pub(super) fn gather(
        &mut self,
        block: &'a Block,
        reference: &'a Reference,
    ) -> Result<(), Stop> {
        let kind = self.kind(&reference.type_name, false)?;
        let empty = self
            .program
            .id
            .namespace()
            .map_or(EmptyNamespace::All, EmptyNamespace::Fixed);
        for source in self.read(reference, kind.clone(), empty)?.iter() {
            if !source.is_replica {
                let candidate = Candidate {
                    source: source.clone(),
                    kind: kind.clone(),
                    block,
                    reference,
                };
                self.copies
                    .entry((kind.group_kind.clone(), source.name.clone()))
                    .or_default()
                    .push(candidate);
            } else if reference.is_by_name() {
                return Err(Failure::new(format_args!(
                    "{source} is a replica, and a replica is never a source"
                ))
                .into());
            }
        }
        Ok(())
    }

    pub(super) fn copy(&mut self, mut candidates: Vec<Candidate<'a>>, origin: &Name) {
        let contested = candidates
            .iter()
            .any(|other| other.source.namespace != candidates[0].source.namespace);
        if contested {
            candidates
                .iter()
                .for_each(|candidate| self.inputs.consults(&candidate.source.namespace));
            let first_block = candidates[0].block.index;
            // A tenant must not displace the platform's source by making one of the same name.
            candidates.sort_by_key(|candidate| {
                self.cluster
                    .tenant_of(&candidate.source.namespace)
                    .is_some()
            });
            let winner = &candidates[0];
            let losers = candidates[1..].iter();
            let provenances = losers.map(|loser| Part::provenance_of(&loser.source.to_string()));
            self.plan.outranked.extend(provenances);
            // A later block that gives way to an earlier one is an intended override.
            let clashes = |other: &&Candidate| {
                other.source.namespace != winner.source.namespace
                    && (other.block.index == winner.block.index || other.block.index == first_block)
            };
            if let Some(loser) = candidates.iter().find(clashes) {
                self.plan.clashes.push(Failure::new(format_args!(
                    "{} clashes with {}, which wins",
                    loser.source, winner.source
                )));
            }
        }
        if candidates
            .iter()
            .any(|candidate| *candidate.source.namespace == *self.placeholders.namespace)
        {
            return;
        }
        let Candidate {
            source,
            kind,
            block,
            reference,
        } = &candidates[0];
        let selector_keys = reference.selector_keys(self.placeholders);
        let copied = Copied {
            source: source.to_string(),
            selector_keys: &selector_keys,
            strip_keys: self.strip_keys,
        };
        let finish = self.finish_of(block);
        let added = source
            .blueprint()
            .map_err(Stop::from)
            .and_then(|blueprint| self.add(block, origin, kind, blueprint, &finish, Some(copied)));
        self.note(block, Some(&reference.path), added);
    }
}
