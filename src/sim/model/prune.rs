//! What becomes of a part that is no longer wanted, once any grace has run out.

use std::collections::BTreeMap;

use super::{
    Claim, Keep, Part, Undecided,
    settle::{Failure, Round},
    undecided_if,
    wish::Origin,
};
use crate::sim::{
    fields::{TYPE, secret_type},
    history::{Approval, Id, Key, Kind, Name},
};

impl Round<'_> {
    fn claimed_parts(&self) -> Vec<(Id, Key)> {
        let objects = self.world.objects.iter();
        objects
            .flat_map(|(key, object)| object.claimants().map(|(id, _)| (id, *key)))
            .collect()
    }

    pub(super) fn part(&self, id: Id, key: Key) -> Option<&Part> {
        self.world.objects.get(&key)?.parts.get(&id)
    }

    /// Whether the namespace and the resource no longer share the tenant that the part was made for.
    pub(super) fn has_moved(&self, id: Id, key: Key, part: &Part) -> bool {
        part.targets.get(key.namespace).is_some_and(|tenant| {
            let left = |namespace| self.world.has_left(namespace, tenant);
            left(key.namespace) || !id.is_global() && left(id.namespace)
        })
    }

    fn was_edited(&self, id: Id, part: &Part) -> bool {
        part.blocks != self.world.resources[&id].spec.blocks
    }

    fn has_lost_its_source(&self, id: Id, key: Key, part: &Part) -> bool {
        let source = key.kind.at(id.source_namespace(), key.name);
        part.block.item.is_copy() && !self.world.objects.contains_key(&source)
    }

    pub(super) fn find_held(&mut self) -> Result<(), Undecided> {
        for (id, key) in self.claimed_parts() {
            let part = &self.world.objects[&key].parts[&id];
            if self.has_moved(id, key, part) {
                self.trail.moved.insert(key);
            }
            if !self.wishes[&id].wants.contains_key(&key)
                && let Some(keep) = self.why_held(id, key, part)?
            {
                undecided_if(part.claim == Claim::Raced, "only a claim can be kept")?;
                self.held.insert((id, key), keep);
            }
        }
        Ok(())
    }

    /// A resource that is cordoned, only keeps its part or is about to disown it takes nothing on.
    pub(super) fn inherit_disowned(&mut self) -> Result<(), Undecided> {
        for (id, key) in self.claimed_parts() {
            let (resource, object) = (&self.world.resources[&id], &self.world.objects[&key]);
            let inherits = object.claimants().count() < object.parts.len()
                && (resource.deleting
                    || !resource.spec.cordoned
                    || self.is_reassigned(key, &object.parts[&id]))
                && !self.held.contains_key(&(id, key))
                && (self.wants(id, key) || !self.disowns(id, key, &object.parts[&id])?);
            if let Some(object) = self.world.objects.get_mut(&key).filter(|_| inherits) {
                object.inherit_disowned(id);
            }
        }
        Ok(())
    }

    /// The reasons to stay that do not depend on how other objects fare.
    fn why_held(&self, id: Id, key: Key, part: &Part) -> Result<Option<Keep>, Undecided> {
        let resource = &self.world.resources[&id];
        let missing = |tenant: &Name| self.world.is_missing(tenant);
        let owners = part
            .targets
            .get(key.namespace)
            .zip(self.world.tenant_of(key.namespace));
        let awaits_next = owners
            .is_some_and(|(old, new)| self.world.has_left(key.namespace, old) && missing(&new));
        let is_wanted = self
            .wishes
            .values()
            .any(|wish| wish.wants.contains_key(&key));
        if awaits_next
            && !resource.deleting
            && (self.is_left_by_policy(id, key, part)?
                || !is_wanted && self.is_spared(id, key, part)?)
        {
            return Ok(Some(Keep::TenantNotRestored));
        }
        if part.restored && part.targets.values().any(missing) {
            let unchanged = |(namespace, tenant)| {
                missing(tenant) && self.world.tenant_of(namespace) == Some(*tenant)
            };
            let plain = part
                .targets
                .iter()
                .all(|(namespace, tenant)| unchanged((*namespace, tenant)));
            undecided_if(
                !plain || resource.deleting || self.has_moved(id, key, part),
                "a missing Tenant meets a reason to go",
            )?;
            return Ok(Some(Keep::TenantNotRestored));
        }
        let mut targets = self.wishes[&id].targets.values();
        let mut fails_elsewhere = key.namespace.is_empty()
            && part.generation != resource.generation
            && targets.any(|target| !target.failing.is_empty());
        for (name, tenant) in &part.targets {
            let Some(target) = self.wishes[&id]
                .targets
                .get(name)
                .filter(|target| !target.failing.is_empty())
            else {
                continue;
            };

            undecided_if(
                part.kept == Some(Keep::NextOwnerCannotWrite)
                    || part.is_held() && !self.has_lost_its_source(id, key, part)
                    || part.kept == Some(Keep::Stopped) && is_wanted,
                "a part that could have gone meets a new failure",
            )?;
            fails_elsewhere = key.namespace.is_empty();
            if self.world.has_left(name, tenant) {
                continue;
            }
            let is_copy = part.block.item.is_copy();
            if is_copy
                && target
                    .failing
                    .iter()
                    .any(|block| block.item.is_copy() && part.is_named_by(key, 0, block).is_some())
            {
                return Ok(Some(Keep::ReferenceFails));
            } else if part.approved_in == Some(resource.generation) {
                // The edit that dropped it is accepted, so only a block in its position speaks for it.
                let mut blocks = resource.spec.blocks.iter().enumerate();
                if blocks.any(|(index, block)| {
                    target.failing.contains(block)
                        && [Origin::Raw(index), Origin::Generator(index)].contains(&part.origin)
                }) {
                    return Ok(Some(Keep::OwnBlockFails));
                }
                continue;
            } else if !is_copy && target.failing.contains(&part.block) {
                return Ok(Some(Keep::OwnBlockFails));
            } else if !self.was_edited(id, part) && part.has_no_known_generation() {
                return Ok(Some(Keep::EditFails));
            } else if self.was_edited(id, part) {
                let other_cause = self.has_lost_its_source(id, key, part)
                    || resource.spec.blocks.contains(&part.block);
                undecided_if(
                    other_cause,
                    "an edit may or may not be why a part was dropped",
                )?;
                return Ok(Some(Keep::EditFails));
            }
            undecided_if(
                part.generation != resource.generation,
                "any edit may count as the one that dropped a part",
            )?;
        }
        undecided_if(
            fails_elsewhere,
            "it matters which target a cluster-scoped object was applied for",
        )?;
        Ok(None)
    }

    /// Whether something that may replace the part cannot be applied.
    fn awaits_replacement(&self, id: Id, key: Key, part: &Part) -> Result<bool, Undecided> {
        let was_kept = matches!(
            part.kept,
            Some(Keep::EditFails | Keep::ReplacementFails | Keep::TenantNotRestored)
        );
        let (mut awaits, mut unclear) = (false, false);
        for other in self.outcomes[&id].failed.keys() {
            let similar = other.namespace == key.namespace
                && (other.kind == key.kind || other.name == key.name);
            let claim = self.part(id, *other).map(|part| part.claim);
            let failed_before = part.beside.get(other).filter(|_| !was_kept);
            if similar && claim != Some(Claim::Held) && failed_before != Some(&true) {
                let certain = claim != Some(Claim::Raced)
                    && failed_before.is_none()
                    && !key.namespace.is_empty();
                awaits |= certain;
                unclear |= !certain;
            }
        }
        let edited = self.was_edited(id, part);
        if self.has_lost_its_source(id, key, part) && !edited {
            return Ok(false);
        }
        let source_left =
            part.block.item.is_copy() && (!edited || self.has_lost_its_source(id, key, part));
        undecided_if(
            unclear && !awaits || awaits && source_left,
            "a failure may or may not be that of a replacement",
        )?;
        Ok(awaits)
    }

    /// For a part that is stopped: whether it has been held and approved, or is kept for its next
    /// owner, so that the edit which dropped it is accepted.
    pub(super) fn is_approved(&self, id: Id, key: Key) -> bool {
        self.part(id, key).is_some_and(|part| {
            let object = &self.world.objects[&key];
            let is_awaited =
                object.created && object.parts.len() == 1 && self.has_next_owner(id, key);
            (self.world.approves || part.approval == Some(Approval::Prune) || is_awaited)
                && !self.world.resources[&id].spec.cordoned
                && matches!(
                    (
                        self.disowns(id, key, part),
                        self.awaits_replacement(id, key, part)
                    ),
                    (Ok(false), Ok(false))
                )
        })
    }

    /// A TenantResource's wish keeps nothing that a global resource created.
    fn has_next_owner(&self, id: Id, key: Key) -> bool {
        self.wishes.keys().any(|other| {
            *other != id && other.is_global() == id.is_global() && self.wants(*other, key)
        })
    }

    /// Removes what must go, and returns what stays.
    pub(super) fn prune(&mut self) -> Result<BTreeMap<(Id, Key), Keep>, Undecided> {
        let mut kept = BTreeMap::new();
        let mut leaving = Vec::new();
        for (id, key) in self.claimed_parts() {
            self.trail.writable.insert((id, key));
            let part = &self.world.objects[&key].parts[&id];
            match self.fate(id, key, part)? {
                Fate::Wanted => {}
                Fate::Kept(keep) => drop(kept.insert((id, key), keep)),
                Fate::Goes => leaving.push((part.claim != Claim::Raced, id, key)),
            }
        }
        // A claim that may not exist goes first, so that nothing depends on it.
        leaving.sort();
        for &(_, id, key) in &leaving {
            for &(_, other, _) in leaving
                .iter()
                .filter(|(_, other, same)| *same == key && *other != id)
            {
                self.check_order(key, id, other)?;
            }
        }
        for (_, id, key) in leaving {
            if let Some(keep) = self.remove(id, key)? {
                kept.insert((id, key), keep);
            }
        }
        Ok(kept)
    }

    /// What one resource disowns outlasts another's removal, unless it is a label or the other has it too.
    fn check_order(&self, key: Key, id: Id, other: Id) -> Result<(), Undecided> {
        let Some((own, others)) = self.part(id, key).zip(self.part(other, key)) else {
            return Ok(());
        };
        let shares = own
            .fields
            .keys()
            .any(|name| others.fields.contains_key(name));
        let mixed = self.disowns(id, key, own)? && !self.disowns(other, key, others)?;

        let is_spared = key.kind == Kind::PersistentVolumeClaim;
        // The last one's fields are kept for a next owner that cannot write.
        let is_awaited = self
            .outcomes
            .values()
            .any(|outcome| outcome.failed.contains_key(&key));
        undecided_if(
            mixed && (shares || !own.has_data()) || is_spared || is_awaited,
            "it matters who leaves an object last",
        )
    }

    fn fate(&self, id: Id, key: Key, part: &Part) -> Result<Fate, Undecided> {
        let resource = &self.world.resources[&id];
        let moved = self.has_moved(id, key, part);
        let mut globals = self
            .outcomes
            .iter()
            .filter(|(other, _)| other.is_global() && self.wants(**other, key))
            .peekable();
        if !id.is_global() && globals.peek().is_some() {
            let written = globals.any(|(other, outcome)| {
                outcome.in_place.contains_key(&key) && !self.world.resources[other].spec.cordoned
            });
            undecided_if(
                !written || self.disowns(id, key, part)?,
                "a global resource cannot take a tenant's object",
            )?;
            return Ok(Fate::Goes);
        }
        let want = self.wishes[&id].wants.get(&key);
        if resource.deleting {
            return Ok(Fate::Goes);
        } else if let Some(want) = want {
            let stopped = self.outcomes[&id].failed.get(&key) == Some(&Failure::Stopped);
            undecided_if(
                stopped && key.namespace.is_empty() && !resource.spec.cordoned,
                "a cluster-scoped object may need no write",
            )?;
            // What the new tenant would get just as it is need not go first.
            let is_skipped = self.is_made_once(id, key) && !self.lacks_only_marks(id, key);
            let loses_to_owner = self.outcomes[&id].failed.get(&key) == Some(&Failure::Refused)
                && !self.world.refused.contains(&key);
            if !self.is_reassigned(key, part)
                || part.is_as_wanted(key, want) && !is_skipped && !loses_to_owner
                || self.is_spared(id, key, part)?
            {
                return Ok(Fate::Wanted);
            }
            undecided_if(
                part.unapplied,
                "nothing says for which tenant a restored object was made",
            )?;
            return Ok(Fate::Goes);
        } else if let Some(keep) = self.held.get(&(id, key)) {
            return Ok(Fate::Kept(*keep));
        } else if self.is_reassigned(key, part) && !self.is_spared(id, key, part)? {
            return Ok(Fate::Goes);
        } else if resource.spec.cordoned {
            return Ok(Fate::Kept(Keep::Stopped));
        }
        let has_new_tenant =
            self.world.tenant_of(key.namespace) != part.targets.get(key.namespace).copied();
        let evicted = moved && has_new_tenant && !self.disowns(id, key, part)?;
        let deselected =
            !key.namespace.is_empty() && !self.wishes[&id].targets.contains_key(key.namespace);
        let is_held = self.hold(id, key, part)?.is_some();
        if !evicted && !deselected && !is_held && self.waits(id, key.namespace)? {
            undecided_if(
                moved || part.claim == Claim::Raced || key.namespace.is_empty(),
                "a dependency may or may not hold this prune",
            )?;
            return Ok(Fate::Kept(Keep::Stopped));
        }
        if moved || !self.awaits_replacement(id, key, part)? {
            return Ok(Fate::Goes);
        }
        let shared = self.world.objects[&key].parts.len() > 1;
        undecided_if(
            shared && !part.fields.is_empty() || part.claim == Claim::Raced && !shared,
            "how much of a part yields is open",
        )?;
        Ok(Fate::Kept(Keep::ReplacementFails))
    }

    fn remove(&mut self, id: Id, key: Key) -> Result<Option<Keep>, Undecided> {
        let Some(part) = self.part(id, key) else {
            return Ok(None);
        };
        let (resource, object) = (&self.world.resources[&id], &self.world.objects[&key]);
        let others: Vec<_> = object
            .claimants()
            .filter(|(other, _)| *other != id)
            .collect();
        let only_raced =
            !others.is_empty() && others.iter().all(|(_, part)| part.claim == Claim::Raced);
        undecided_if(
            only_raced || others.is_empty() && part.claim == Claim::Raced,
            "a claim that may not exist decides",
        )?;
        let is_next = |other: &Id| {
            *other != id
                && self.wants(*other, key)
                && others.iter().all(|(holder, _)| holder != other)
        };
        undecided_if(
            key.kind == Kind::ServiceAccount
                && (self.wishes.keys().any(is_next)
                    || self.is_reassigned(key, part) && !others.is_empty()),
            "a write-back may or may not still find the entries that are withdrawn",
        )?;

        undecided_if(
            part.unapplied && part.has_label() && !others.is_empty(),
            "a restored label is nobody's in particular",
        )?;
        let mut disowned = object
            .parts
            .values()
            .filter(|part| part.claim == Claim::Disowned && !part.vacated);
        let is_ours_to_delete = object.created && !disowned.any(Part::has_data);
        let deletes = is_ours_to_delete && others.is_empty();
        let hold = self.hold(id, key, part)?;
        let awaited = deletes && !self.has_moved(id, key, part) && self.has_next_owner(id, key);
        let is_left = self.disowns(id, key, part)?;
        let disowns = is_left || awaited && resource.deleting;
        if awaited && !disowns {
            return Ok(Some(Keep::NextOwnerCannotWrite));
        }
        if hold.is_some() && !disowns {
            undecided_if(part.claim == Claim::Raced, "only a claim can be kept")?;
            return Ok(hold);
        }
        let Some(mut object) = self.world.objects.remove(&key) else {
            return Ok(None);
        };
        let its_type = object.content().remove(TYPE);
        let typed = secret_type(key).filter(|_| its_type.is_some());
        let part = object
            .parts
            .remove(&id)
            .filter(|part| disowns && part.claim == Claim::Held);
        object.parts.extend(part.map(|part| {
            (
                id,
                Part {
                    claim: Claim::Disowned,
                    kept: None,
                    approval: None,
                    vacated: !is_left && !part.unapplied,
                    lost_its_source: false,
                    ..part
                },
            )
        }));
        let content = object.content();
        let lacking = typed
            .iter()
            .flat_map(|typed| typed.blanks)
            .filter(|(name, _)| !content.contains_key(name));
        // A type is immutable, so it stays too.
        let its_type = its_type.filter(|_| typed.is_some() && !content.contains_key(TYPE));
        let blanks: Vec<_> = lacking
            .map(|(name, blank)| (*name, (*blank).to_owned()))
            .chain(its_type.map(|value| (TYPE, value)))
            .collect();
        let invalid = !blanks.is_empty();
        if is_ours_to_delete && !disowns && (deletes || invalid) {
            self.trail.deleted.insert(key);
        } else {
            object.foreign.extend(blanks);
            self.world.objects.insert(key, object);
        }
        Ok(None)
    }
}

enum Fate {
    Wanted,
    Kept(Keep),
    Goes,
}
