//! The removals that wait for an approval: those over a prune limit, and those after which a
//! selector or a reference finds nothing.

use std::collections::BTreeMap;

use super::{
    Keep, Part, Undecided,
    settle::Round,
    undecided_if,
    wish::{Origin, Wish},
};
use crate::sim::{
    fields::TYPE,
    history::{Block, Id, Item, Key, Kind, Name, Selection, Spec},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Selector {
    Targets(Option<Name>, Option<Selection>),
    Namespaces(Name),
    /// Without a name, those that are shared.
    Sources(Kind, Option<Name>),
}

/// The selectors that are no longer new, each with whether it is expected to find something.
pub(super) type Known = BTreeMap<Selector, bool>;

fn reference(block: &Block) -> Option<Selector> {
    match block.item {
        Item::Copy(kind, name) | Item::CopyRequired(kind, name) => {
            Some(Selector::Sources(kind, Some(name)))
        }
        Item::CopyShared(kind) => Some(Selector::Sources(kind, None)),
        _ => None,
    }
}

fn targets(spec: &Spec) -> Option<Selector> {
    (spec.plan.is_some() || spec.namespaces.is_some())
        .then_some(Selector::Targets(spec.plan, spec.namespaces))
}

fn selectors(spec: &Spec) -> impl Iterator<Item = Selector> {
    let of_block = |block: &Block| {
        block
            .stage
            .map(Selector::Namespaces)
            .into_iter()
            .chain(reference(block))
    };
    spec.blocks.iter().flat_map(of_block).chain(targets(spec))
}

impl Wish {
    /// For each target that the block reaches: whether it finds a source there. `None` if it fails.
    fn findings(&self, chosen: impl Fn(&Block) -> bool) -> impl Iterator<Item = Option<bool>> {
        let all = self.targets.values().flat_map(|target| {
            target
                .blocks
                .iter()
                .map(|(block, found)| (block, (!target.failing.contains(block)).then_some(*found)))
        });
        all.filter(move |(block, _)| chosen(block))
            .map(|(_, found)| found)
    }

    fn all_find_nothing(&self, chosen: impl Fn(&Block) -> bool) -> bool {
        let mut findings = self.findings(chosen).peekable();
        findings.peek().is_some() && findings.all(|found| found == Some(false))
    }

    pub(super) fn finds_nothing(&self) -> bool {
        self.all_find_nothing(|block| block.item.is_copy())
    }

    fn matches(&self, selector: Selector) -> bool {
        match selector {
            Selector::Targets(..) => !self.targets.is_empty(),
            Selector::Namespaces(stage) => self
                .findings(|block| block.stage == Some(stage))
                .next()
                .is_some(),
            sources => self
                .findings(|block| reference(block) == Some(sources))
                .any(|found| found == Some(true)),
        }
    }
}

impl Round<'_> {
    /// Why the removal of an unwanted part waits for an approval, if it does.
    pub(super) fn hold(&self, id: Id, key: Key, part: &Part) -> Result<Option<Keep>, Undecided> {
        let must_go =
            self.is_reassigned(key, part) || !id.is_global() && self.has_moved(id, key, part);
        let is_intruder = !id.is_global()
            && self
                .wishes
                .keys()
                .any(|other| other.is_global() && self.wants(*other, key));
        if self.world.approves
            || part.approval.is_some()
            || must_go
            || is_intruder
            || self.wishes[&id].wants.contains_key(&key)
            || self.disowns(id, key, part)?
        {
            return Ok(None);
        }
        // What a deleted namespace leaves behind goes with it.
        let deleted = part
            .targets
            .keys()
            .filter(|name| !self.world.namespaces.contains_key(*name))
            .count();
        if deleted == part.targets.len() {
            return Ok(None);
        }
        let object = &self.world.objects[&key];
        let others = || object.claimants().filter(|(other, _)| *other != id);
        let is_shared = |name| others().any(|(_, other)| other.fields.contains_key(name));
        let is_redundant = part
            .fields
            .keys()
            .all(|name| *name == TYPE || is_shared(*name));
        let want_of = |other: Id| self.wishes[&other].wants.get(&key);
        let all_stand_by = others().all(|(other, part)| {
            part.fields.keys().all(|name| *name == TYPE)
                || want_of(other).is_some_and(|want| {
                    part.is_as_wanted(key, want)
                        || want.block.is_made_once() && part.origin == want.origin
                })
        });
        if is_redundant && all_stand_by && others().any(|(other, _)| want_of(other).is_some()) {
            return Ok(None);
        }
        let limit = self.world.resources[&id]
            .spec
            .limited
            .then_some(Keep::OverLimit);
        let hold = self
            .finds_nothing_for(id, key, part)?
            .then_some(Keep::NothingFound)
            .or(limit);
        undecided_if(
            hold.is_some() && part.unapplied,
            "nothing says who held which field",
        )?;
        undecided_if(
            hold.is_some() && deleted > 0,
            "it matters which target a cluster-scoped object was applied for",
        )?;
        Ok(hold)
    }

    fn finds_nothing_for(&self, id: Id, key: Key, part: &Part) -> Result<bool, Undecided> {
        let (resource, wish) = (&self.world.resources[&id], &self.wishes[&id]);
        let Some(known) = resource.known.as_ref().filter(|_| !resource.deleting) else {
            return Ok(false);
        };
        let is_typo = |selector| !known.contains_key(&selector) && !wish.matches(selector);
        let mut holds = targets(&resource.spec).is_some_and(is_typo);
        for (index, block) in resource.spec.blocks.iter().enumerate() {
            holds |= block.stage.map(Selector::Namespaces).is_some_and(is_typo)
                && part.is_named_by(key, index, block).is_some();
            let Some(sources @ Selector::Sources(kind, name)) = reference(block) else {
                continue;
            };
            let mut reaching = wish
                .targets
                .get(key.namespace)
                .into_iter()
                .flat_map(|target| &target.blocks);
            // Without its manager, a part may have been a copy.
            if part.origin != Origin::Copy && !part.unapplied
                || kind != key.kind
                || !reaching.any(|(other, _)| other == block)
                || !wish.all_find_nothing(|other| other == block)
            {
                continue;
            }
            let is_gone = part.lost_its_source
                || !self
                    .world
                    .objects
                    .contains_key(&kind.at(id.source_namespace(), key.name));
            undecided_if(
                name.is_none()
                    && is_gone
                    && !part.lost_its_source
                    && part.kept == Some(Keep::Stopped),
                "nothing watches a source once it has lost its label",
            )?;
            holds |= known
                .get(&sources)
                .is_none_or(|expected| *expected && name.map_or(is_gone, |name| name == key.name));
        }
        Ok(holds)
    }

    pub(super) fn remember_selectors(&mut self, kept: &BTreeMap<(Id, Key), Keep>) {
        for (id, resource) in self
            .world
            .resources
            .iter_mut()
            .filter(|(_, resource)| !resource.spec.cordoned)
        {
            let (wish, has_leftovers) = (
                &self.wishes[id],
                kept.keys().any(|(keeper, _)| keeper == id),
            );
            let known = selectors(&resource.spec).filter_map(|selector| {
                let before = resource
                    .known
                    .as_ref()
                    .map_or(Some(true), |known| known.get(&selector).copied());
                let expected = match selector {
                    _ if wish.matches(selector) => true,
                    _ if has_leftovers => before?,
                    Selector::Sources(..) => {
                        before == Some(true)
                            && !wish.all_find_nothing(|block| reference(block) == Some(selector))
                    }
                    _ => true,
                };
                Some((selector, expected))
            });
            resource.known = (has_leftovers || !wish.wants.is_empty()).then(|| known.collect());
        }
    }
}
