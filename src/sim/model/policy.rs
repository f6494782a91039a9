//! What `policy`, `pruningOnDelete` and the kind of an object say of a part.

use super::{
    Claim, Part, Undecided,
    settle::Round,
    undecided_if,
    wish::{Origin, Want},
};
use crate::sim::history::{
    ACCOUNT, Approval, Block, Deletion, Id, Item, KEY, Key, Kind, Name, Policy, Spec,
};

impl Spec {
    pub(super) fn prunes(&self, policy: Option<Policy>) -> bool {
        policy.map_or(!self.disowns, |policy| {
            policy.deletion != Some(Deletion::Orphan)
        })
    }
}

impl Block {
    pub(super) fn is_made_once(&self) -> bool {
        self.policy.is_some_and(|policy| policy.once)
    }
}

fn destroys(policy: Option<Policy>) -> bool {
    policy.is_some_and(|policy| policy.deletion == Some(Deletion::Remove))
}

pub(super) type Marks = (Option<bool>, bool, bool);

fn marks(key: Key, policy: Option<Policy>, is_random: bool) -> Marks {
    let orphans = policy.map(|policy| policy.deletion == Some(Deletion::Orphan));
    let is_irreplaceable = is_random || key.kind == Kind::PersistentVolumeClaim;
    (orphans, is_random, is_irreplaceable && destroys(policy))
}

pub(super) fn marks_of(key: Key, block: Block) -> Marks {
    marks(key, block.policy, matches!(block.item, Item::Password(_)))
}

impl Part {
    /// Whether `block` would leave the marks that the part was applied with.
    pub(super) fn was_written_like(&self, key: Key, block: Block) -> bool {
        marks_of(key, self.applied_by) == marks_of(key, block)
    }

    /// Whether it has the marks of `block` now.
    pub(super) fn records(&self, key: Key, block: Block) -> bool {
        marks(key, self.policy, self.is_random) == marks_of(key, block)
    }

    /// Whether it was applied just as it is wanted now, for whichever tenant.
    pub(super) fn is_as_wanted(&self, key: Key, want: &Want) -> bool {
        want.fields == self.applied
            && want.block.item.is_copy() == (self.origin == Origin::Copy)
            && self.was_written_like(key, want.block)
            && !(self.is_random && want.block.is_made_once())
    }

    /// Whether the block at `index` names the object. `Some(false)` if only its output could tell.
    pub(super) fn is_named_by(&self, key: Key, index: usize, block: &Block) -> Option<bool> {
        let generates = |kind, name| {
            let same_place = self.origin == Origin::Generator(index);
            let is_generated = matches!(self.origin, Origin::Generator(_));
            (kind == key.kind && is_generated && (same_place || name == key.name)).then_some(false)
        };
        match block.item {
            Item::Raw(kind, name, _) | Item::Copy(kind, name) | Item::CopyRequired(kind, name) => {
                (kind == key.kind && name == key.name).then_some(true)
            }
            Item::CopyShared(kind) => {
                (kind == key.kind && self.origin == Origin::Copy).then_some(false)
            }
            Item::Generate(kind, name) => generates(kind, name),
            Item::AttachPullSecret => generates(Kind::ServiceAccount, ACCOUNT),
            Item::Password(_) => generates(Kind::Secret, KEY),
            Item::Fail => None,
        }
    }
}

impl Round<'_> {
    /// Whether its namespace has gone to another Tenant, one that exists.
    pub(super) fn is_reassigned(&self, key: Key, part: &Part) -> bool {
        let owners = part
            .targets
            .get(key.namespace)
            .zip(self.world.tenant_of(key.namespace));
        owners.is_some_and(|(old, new)| {
            self.world.has_left(key.namespace, old) && self.world.tenants.contains_key(new)
        })
    }

    /// Whether the policy on the object allows something, and the blocks that would give it do not all forbid it.
    fn allows(
        &self,
        id: Id,
        key: Key,
        part: &Part,
        allows: impl Fn(Option<Policy>) -> bool,
    ) -> Result<bool, Undecided> {
        let wish = &self.wishes[&id];
        let wanting = wish.wants.get(&key).map(|want| want.block);
        let verdict_in = |target: &Name| {
            let is_rendered = |block: &Block| {
                let mut reaching = wish
                    .targets
                    .get(target)
                    .into_iter()
                    .flat_map(|target| &target.blocks);
                reaching.any(|(other, _)| other == block)
            };
            let blocks = self.world.resources[&id].spec.blocks.iter().enumerate();
            let speakers: Vec<_> = blocks
                .filter(|(_, block)| Some(**block) != wanting)
                .filter(|(index, block)| {
                    part.is_named_by(key, *index, block)
                        .is_some_and(|surely| surely || !is_rendered(block))
                })
                .collect();
            let own = speakers.iter().find(|(index, _)| {
                [Origin::Raw(*index), Origin::Generator(*index)].contains(&part.origin)
            });
            match own {
                Some((_, block)) => allows(block.policy),
                None => {
                    speakers.is_empty() || speakers.iter().any(|(_, block)| allows(block.policy))
                }
            }
        };
        let verdicts: Vec<_> = part.targets.keys().map(verdict_in).collect();
        undecided_if(
            verdicts.contains(&true) && verdicts.contains(&false),
            "it matters which target a cluster-scoped object was applied for",
        )?;
        Ok(allows(part.policy) && !verdicts.contains(&false))
    }

    /// Whether its removal would destroy what cannot be made again, and nobody has asked for that.
    pub(super) fn is_spared(&self, id: Id, key: Key, part: &Part) -> Result<bool, Undecided> {
        let object = &self.world.objects[&key];
        let is_last = object.created && object.claimants().all(|(other, _)| other == id);
        Ok(
            (key.kind == Kind::PersistentVolumeClaim && is_last || part.is_random)
                && !self.allows(id, key, part, destroys)?,
        )
    }

    pub(super) fn is_left_by_policy(
        &self,
        id: Id,
        key: Key,
        part: &Part,
    ) -> Result<bool, Undecided> {
        let spec = &self.world.resources[&id].spec;
        Ok(!self.allows(id, key, part, |policy| spec.prunes(policy))?)
    }

    /// Whether the part is left in place once it is unwanted.
    pub(super) fn disowns(&self, id: Id, key: Key, part: &Part) -> Result<bool, Undecided> {
        let is_left =
            part.approval == Some(Approval::Keep) || self.is_left_by_policy(id, key, part)?;
        Ok(is_left && !self.is_reassigned(key, part) || self.is_spared(id, key, part)?)
    }

    pub(super) fn is_made_once(&self, id: Id, key: Key) -> bool {
        self.wishes[&id].wants[&key].block.is_made_once()
    }

    /// Whether the object has what is wanted, from an apply for another tenant or position.
    pub(super) fn lacks_only_marks(&self, id: Id, key: Key) -> bool {
        let want = &self.wishes[&id].wants[&key];
        self.part(id, key).is_some_and(|part| {
            let content = self.world.objects[&key].content();
            part.claim == Claim::Held
                && part.is_as_wanted(key, want)
                && part.records(key, want.block)
                && (part.origin != want.origin || part.targets != want.targets)
                && want
                    .fields
                    .iter()
                    .all(|(name, value)| content.get(name) == Some(value))
        })
    }

    /// Whether the condition is false. The policy is recorded all the same.
    pub(super) fn is_skipped(&mut self, id: Id, key: Key) -> Result<bool, Undecided> {
        if !self.is_made_once(id, key) || self.lacks_only_marks(id, key) {
            return Ok(false);
        }
        let is_contested = self
            .wishes
            .keys()
            .any(|other| *other != id && self.wants(*other, key));
        undecided_if(is_contested, "another resource may create the object first")?;
        let want = &self.wishes[&id].wants[&key];
        let Some(object) = self.world.objects.get_mut(&key) else {
            return Ok(false);
        };
        undecided_if(
            object.parts.len() > 1,
            "another resource may create the object first",
        )?;
        let own = object
            .parts
            .get_mut(&id)
            .filter(|part| part.claim == Claim::Held && !part.unapplied);
        let part = own.ok_or(Undecided(
            "only a resync notices when someone else's object goes",
        ))?;
        undecided_if(
            part.origin != want.origin || key.namespace.is_empty(),
            "an earlier item's part may stay beside the new one",
        )?;
        self.record_policy(id, key);
        Ok(true)
    }

    /// For a write that is skipped, or loses a conflict.
    pub(super) fn record_policy(&mut self, id: Id, key: Key) {
        let (want, object) = (
            &self.wishes[&id].wants[&key],
            self.world.objects.get_mut(&key),
        );
        let own = object.and_then(|object| object.parts.get_mut(&id));
        let Some(part) = own.filter(|part| part.claim != Claim::Disowned) else {
            return;
        };
        let (policy, is_random) = (
            want.block.policy,
            matches!(want.block.item, Item::Password(_)),
        );
        // Another item's part keeps the marks that it has.
        let is_anothers = part.origin != want.origin;
        let weight = |policy: Option<Policy>| {
            policy.map(|it| it.deletion.map(|deletion| deletion == Deletion::Orphan))
        };
        if !is_anothers || weight(policy) >= weight(part.policy) {
            part.policy = policy;
        }
        part.is_random = is_random || is_anothers && part.is_random;
    }
}
