//! Turns the sources of `namespacedItems` into items.

use super::Render;
use crate::{
    model::{Failure, Name, Reason, observed::Part},
    plan::{
        block::Block,
        clash::{self, Candidate},
        item::Copied,
        reference::{EmptyNamespace, Reference, Unread},
        stop::Stop,
    },
};

impl<'a> Render<'a> {
    /// Collects the sources of a reference in `namespacedItems`. They are copied once all are known.
    /// Returns whether there are any.
    pub(super) fn gather(
        &mut self,
        block: &'a Block,
        reference: &'a Reference,
    ) -> Result<bool, Stop> {
        let mut found = false;
        let kind = self.kind(&reference.type_name, false)?;
        let empty = self
            .spec
            .id
            .namespace()
            .map_or(EmptyNamespace::Confined, EmptyNamespace::Fixed);
        for source in self.read(reference, kind.clone(), empty)?.iter() {
            if source.is_passed_over() && !reference.is_by_name() {
                continue;
            }
            if !source.is_replica {
                found = true;
                let name = reference.name_of_copy(self.placeholders, &source.name)?;
                let same_name = self.copies.entry((kind.group_kind.clone(), name));
                let (source, kind) = (source.clone(), kind.clone());
                same_name.or_default().push(Candidate {
                    source,
                    kind,
                    block,
                    reference,
                });
            } else if reference.is_by_name() {
                let message = format!("{source} is a replica, and a replica is never a source");
                return Err(Failure::new(Reason::InvalidObject, message).into());
            }
        }
        Ok(found)
    }

    pub(super) fn copy(&mut self, name: &Name, mut candidates: Vec<Candidate<'a>>, origin: &Name) {
        if !self.inputs.may_go_on(0) {
            self.pending = true;
            return;
        }
        if let Some(failure) = clash::among_shaped(&candidates, name) {
            let shaped = candidates
                .iter()
                .find(|candidate| candidate.reference.shapes())
                .unwrap_or(&candidates[0]);
            self.plan
                .unread
                .push(Unread::one(&shaped.kind.group_kind, name));
            return self.note(
                shaped.block,
                Some(&shaped.reference.path),
                Err(failure.into()),
            );
        }
        let is_in =
            |namespace: &str, candidate: &Candidate| *candidate.source.namespace == *namespace;
        if !candidates
            .iter()
            .all(|other| is_in(&candidates[0].source.namespace, other))
        {
            candidates
                .iter()
                .for_each(|candidate| self.inputs.consults(&candidate.source.namespace));
            self.plan
                .clashes
                .extend(clash::settle(&mut candidates, self.spec, self.cluster));
            let losers = candidates[1..].iter().map(|loser| loser.source.to_string());
            self.plan
                .outranked
                .extend(losers.map(|source| Part::provenance_of(&source)));
        }
        let is_the_source = |candidate: &&Candidate| {
            is_in(self.placeholders.namespace, candidate) && candidate.source.name == *name
        };
        let local = candidates.iter().find(is_the_source);
        // Pods in the source's own namespace use the source.
        if local
            .unwrap_or(&candidates[0])
            .source
            .prepared()
            .is_ok_and(|prepared| prepared.is_pull_secret())
        {
            candidates
                .iter()
                .for_each(|candidate| self.note_pull_secret(candidate.block, name));
        }
        if local.is_some() {
            return;
        }
        let Candidate {
            source,
            kind,
            block,
            reference,
        } = &candidates[0];
        self.note_source(source);
        let selector_keys = reference.selector_keys(self.placeholders);
        let copied = Copied {
            source: source.to_string(),
            selector_keys: &selector_keys,
            strip_keys: self.strip_keys,
            keys: reference.keys.as_deref().map(|keys| (keys, &**source)),
        };
        let mut finish = block.finish(&self.spec.id, self.placeholders);
        finish.salt = source.salt;
        let added = source.prepared().map_err(Stop::from).and_then(|prepared| {
            self.add(block, origin, (kind, name), prepared, &finish, Some(copied))
        });
        if added.is_err() {
            self.plan.unread.push(Unread::one(&kind.group_kind, name));
        }
        self.note(block, Some(&reference.path), added);
    }
}
