//! Whether one resource gets to write one object, and what that does to the other holders.

use super::{
    Claim, Object, Part, Undecided,
    settle::{Failure, Round},
    undecided_if,
    wish::{Origin, Wish},
};
use crate::sim::{
    fields::{FREE_KEYS, Fields, TYPE, has_blank},
    history::{Id, Item, Key},
};

impl Round<'_> {
    pub(super) fn wants(&self, id: Id, key: Key) -> bool {
        self.wishes
            .get(&id)
            .is_some_and(|wish| wish.wants.contains_key(&key))
            || self.held.contains_key(&(id, key))
    }

    pub(super) fn apply(&mut self, id: Id, key: Key) -> Result<Option<Failure>, Undecided> {
        if !id.is_global() && self.belongs_to_global(key) {
            self.check_shared_context(id, key)?;
            return Ok(Some(Failure::LostToRival));
        }
        self.trail.writable.insert((id, key));
        if let Some(part) = self.part(id, key).filter(|part| part.unapplied) {
            let is_stopped = self.world.resources[&id].spec.cordoned
                || self.waits(id, key.namespace)?
                || self.world.refused.contains(&key);
            undecided_if(
                is_stopped,
                "a restored part is right, and cannot be applied",
            )?;
            undecided_if(
                part.has_label() && part.fields != self.wishes[&id].wants[&key].fields,
                "a restored label is nobody's in particular",
            )?;
        }
        if self.is_intact(id, key) {
            self.take_over(id, key)?;
            self.note_targets(id, key);
            return Ok(None);
        }
        if self.world.resources[&id].spec.cordoned {
            return Ok(Some(Failure::Stopped));
        }
        // A condition is only read, so a dependency holds up just the mark or the apply that follows.
        let (block, waits) = (
            self.wishes[&id].wants[&key].block,
            self.waits(id, key.namespace)?,
        );
        let own = self.part(id, key).filter(|part| part.claim == Claim::Held);
        let needs_a_mark = own.is_some_and(|part| !part.records(key, block));
        if !(waits && needs_a_mark) && self.is_skipped(id, key)? {
            return Ok(None);
        } else if waits {
            return Ok(Some(Failure::Stopped));
        }
        let is_refused = self.world.refused.contains(&key);
        let takes = self.may_take_over(id, key);
        if (takes || self.may_write(id, key)) && self.holds_value(id, key)? {
            if !is_refused {
                self.record_policy(id, key);
            }
            self.trail.backs_off |=
                is_refused || self.world.objects[&key].claimants().next().is_none();
            return Ok(Some(Failure::BadValue));
        }
        self.take_over(id, key)?;
        if self.awaits_its_stage(id, key)? {
            return Ok(Some(Failure::Staged));
        }
        if is_refused || self.is_refused_by_owner(id, key)? {
            if !is_refused {
                self.record_policy(id, key);
            }
            self.trail.backs_off = true;
            return Ok(Some(Failure::Refused));
        }
        self.check_type(id, key)?;
        self.check_succession(id, key)?;
        let wanted = self.wishes[&id].wants[&key].fields.clone();
        let uncontested = self.without_lost_fields(id, key, &wanted);
        if uncontested == wanted {
            self.write(id, key, wanted, Claim::Held);
            return Ok(None);
        }
        // Had the loser written first, its other fields would have stayed.
        let part = self.world.objects[&key].parts.get(&id);
        let content = |fields: &Fields| {
            fields
                .clone()
                .into_iter()
                .filter(|(name, _)| *name != TYPE)
                .collect::<Vec<_>>()
        };
        let has = part.map(|part| content(&part.fields)).unwrap_or_default();
        undecided_if(
            has != content(&uncontested),
            "a loser's other fields depend on who wrote first",
        )?;
        let same_tenant =
            part.is_some_and(|part| part.targets == self.wishes[&id].wants[&key].targets);
        undecided_if(
            !has.is_empty() && !same_tenant,
            "a loser's fields are another tenant's",
        )?;
        if has.is_empty() {
            self.write(id, key, Fields::new(), Claim::Raced);
        }
        self.record_policy(id, key);
        Ok(Some(Failure::LostToRival))
    }

    fn may_take_over(&self, id: Id, key: Key) -> bool {
        let object = self.world.objects.get(&key);
        self.world.resources[&id].spec.take_over
            && id.is_global()
            && !self.world.install.has_hub
            && self.wishes[&id].wants[&key].origin == Origin::Copy
            && object.is_some_and(|object| object.reflected.is_some())
    }

    /// Another replicator's copy of the same source becomes ours, less what people have put into it.
    fn take_over(&mut self, id: Id, key: Key) -> Result<(), Undecided> {
        let takes = self.may_take_over(id, key);
        let is_contested = self
            .wishes
            .keys()
            .any(|other| *other != id && self.wants(*other, key));
        let object = self.world.objects.get_mut(&key);
        let Some(object) = object.filter(|_| takes) else {
            return Ok(());
        };
        undecided_if(
            is_contested || !object.parts.is_empty(),
            "a copy may be adopted before it is taken over",
        )?;
        undecided_if(
            self.world.refused.contains(&key),
            "a copy is half taken over",
        )?;
        let taken = object.reflected.take().unwrap_or_default();
        object.foreign.retain(|name, _| !taken.contains(name));
        object.created = true;
        self.trail.inherited.insert(key);
        Ok(())
    }

    /// Two generators watch their context separately, so the tenant's may be the first to see it.
    fn check_shared_context(&mut self, id: Id, key: Key) -> Result<(), Undecided> {
        let generates = |wish: &Wish| {
            wish.wants
                .get(&key)
                .is_some_and(|want| matches!(want.origin, Origin::Generator(_)))
        };
        let mut globals = self.wishes.iter().filter(|(other, _)| other.is_global());
        let Some((global, _)) =
            globals.find(|(_, wish)| generates(wish) && generates(&self.wishes[&id]))
        else {
            return Ok(());
        };
        self.trail.writable.insert((id, key));
        undecided_if(
            self.part(*global, key).is_none(),
            "a TenantResource may write before a global resource wants the object",
        )
    }

    pub(super) fn belongs_to_global(&self, key: Key) -> bool {
        let claims = |id| {
            self.world
                .objects
                .get(&key)
                .is_some_and(|object| object.claimants().any(|(other, _)| other == id))
        };
        self.wishes
            .keys()
            .any(|id| id.is_global() && (self.wants(*id, key) || claims(*id)))
    }

    fn is_intact(&self, id: Id, key: Key) -> bool {
        let want = &self.wishes[&id].wants[&key];
        let part = self
            .world
            .objects
            .get(&key)
            .and_then(|object| object.parts.get(&id));
        part.is_some_and(|part| {
            // Which of its targets a cluster-scoped object is applied for is the engine's choice.
            let same_place =
                part.targets == want.targets || key.namespace.is_empty() && self.runs_freely(id);
            part.claim == Claim::Held
                && part.fields == want.fields
                && part.applied == want.fields
                && part.origin == want.origin
                && part.was_written_like(key, want.block)
                && same_place
        })
    }

    fn runs_freely(&self, id: Id) -> bool {
        let spec = &self.world.resources[&id].spec;
        !spec.cordoned && spec.depends_on.is_none()
    }

    /// A target that fails to render is still one that had wanted the object.
    fn note_targets(&mut self, id: Id, key: Key) {
        let wish = &self.wishes[&id];
        if let Some(part) = self
            .world
            .objects
            .get_mut(&key)
            .and_then(|object| object.parts.get_mut(&id))
        {
            part.targets.retain(|name, _| {
                wish.targets
                    .get(name)
                    .is_some_and(|target| !target.failing.is_empty())
            });
            part.targets.extend(&wish.wants[&key].targets);
            (part.unapplied, part.approval) = (false, None);
            (part.policy, part.is_random) = (
                part.applied_by.policy,
                matches!(part.applied_by.item, Item::Password(_)),
            );
        }
    }

    /// A person's object needs `adopt`.
    fn may_write(&self, id: Id, key: Key) -> bool {
        self.world.resources[&id].spec.adopt
            || self
                .world
                .objects
                .get(&key)
                .is_none_or(|object| object.created || object.parts.contains_key(&id))
    }

    /// Whether a person's object needs `adopt`, or a person's field `force`.
    fn is_refused_by_owner(&self, id: Id, key: Key) -> Result<bool, Undecided> {
        let Some(object) = self.world.objects.get(&key) else {
            return Ok(false);
        };
        let disowned = object
            .parts
            .iter()
            .filter(|(_, part)| part.claim == Claim::Disowned);
        for (former, _) in disowned {
            undecided_if(
                *former != id && self.wants(*former, key),
                "a resource may claim again what it disowned",
            )?;
            undecided_if(
                !object.created,
                "a disowned object keeps a field manager and no claim",
            )?;
            undecided_if(
                former.is_global() != id.is_global(),
                "a disowned object changes sides",
            )?;
        }
        if object.created {
            return Ok(false);
        }
        let spec = &self.world.resources[&id].spec;
        match object.parts.get(&id).map(|part| part.claim) {
            None if !spec.adopt => return Ok(true),
            Some(Claim::Raced) => undecided_if(!spec.adopt, "only a claim would let it write")?,
            _ => {}
        }
        let has_data = |fields: &Fields| fields.keys().any(|name| FREE_KEYS.contains(name));
        let (leaving, staying): (Vec<_>, Vec<_>) = object
            .parts
            .iter()
            .partition(|(other, part)| part.claim != Claim::Disowned && !self.wants(**other, key));
        let disowned_first = |(other, part): &(&Id, &Part)| {
            self.disowns(**other, key, part).unwrap_or(true)
                && conflicts(&part.fields, &self.wishes[&id].wants[&key].fields)
                    .next()
                    .is_some()
        };
        undecided_if(
            !spec.force && leaving.iter().any(disowned_first),
            "a field may be disowned before it is taken",
        )?;
        let fills = !has_data(&object.foreign)
            && !staying.iter().any(|(_, part)| has_data(&part.fields))
            && has_data(&self.wishes[&id].wants[&key].fields);
        undecided_if(
            fills && !spec.force,
            "a person may still hold `data` itself, after its last key went",
        )?;
        let conflicts = !spec.force
            && conflicts(&object.foreign, &self.wishes[&id].wants[&key].fields)
                .next()
                .is_some();
        undecided_if(
            conflicts && has_blank(key, &object.foreign),
            "a blank is nobody's in particular",
        )?;
        Ok(conflicts)
    }

    /// An item that takes an object over from another item has a field manager of its own. The
    /// model knows one part for each resource, so the earlier part must be certain to go.
    fn check_succession(&self, id: Id, key: Key) -> Result<(), Undecided> {
        let (wish, part) = (&self.wishes[&id], self.part(id, key));
        let want = &wish.wants[&key];
        let Some(part) = part.filter(|part| part.origin != want.origin) else {
            return Ok(());
        };
        let fails = |name| {
            wish.targets
                .get(name)
                .is_some_and(|target| !target.failing.is_empty())
        };
        let disowned = (part.is_random
            || part.claim == Claim::Disowned && !part.vacated
            || self.is_left_by_policy(id, key, part)?)
            && !part.fields.keys().eq(want.fields.keys());
        let may_fail = |other: &Key| {
            other.namespace == key.namespace
                && (other.kind == key.kind || other.name == key.name)
                && self
                    .part(id, *other)
                    .is_none_or(|part| part.claim != Claim::Held)
                && *other != key
                && (self.world.refused.contains(other) || self.world.objects.contains_key(other))
        };
        let awaits_replacement =
            !part.fields.keys().eq(want.fields.keys()) && wish.wants.keys().any(may_fail);
        undecided_if(
            disowned || awaits_replacement || part.targets.keys().any(fails),
            "an earlier item's part may stay beside the new one",
        )
    }

    /// A Secret's type is immutable, so it matters who creates the object.
    fn check_type(&self, id: Id, key: Key) -> Result<(), Undecided> {
        let typed = self.wishes[&id].wants[&key].fields.contains_key(TYPE);
        let object = self.world.objects.get(&key);
        // A copy that has just been taken over has no field until it is written.
        let Some(object) = object.filter(|object| !object.created || !object.parts.is_empty())
        else {
            let rivals = self
                .wishes
                .iter()
                .filter(|(other, _)| other.is_global() == id.is_global());
            let mut wants = rivals.filter_map(|(_, wish)| wish.wants.get(&key));
            return undecided_if(
                wants.any(|want| want.fields.contains_key(TYPE) != typed),
                "the first writer sets the type",
            );
        };
        let had_type = object
            .parts
            .get(&id)
            .is_some_and(|part| part.fields.contains_key(TYPE));
        undecided_if(
            typed && !object.content().contains_key(TYPE) || had_type && !typed,
            "a type would have to change",
        )
    }

    fn without_lost_fields(&self, id: Id, key: Key, wanted: &Fields) -> Fields {
        let mut left = wanted.clone();
        for (rival, part) in self
            .world
            .objects
            .get(&key)
            .into_iter()
            .flat_map(Object::claimants)
        {
            if self.wants(rival, key) && self.world.rank(rival) < self.world.rank(id) {
                for name in conflicts(&part.fields, wanted) {
                    left.remove(name);
                }
            }
        }
        left
    }

    fn write(&mut self, id: Id, key: Key, fields: Fields, claim: Claim) {
        let want = &self.wishes[&id].wants[&key];
        let was_anothers = (self.part(id, key)).is_some_and(|old| self.is_reassigned(key, old));
        let object = self.world.objects.entry(key).or_insert(Object {
            created: true,
            ..Object::default()
        });
        // What it has left for another tenant is claimed again, to be taken away whole.
        if let Some(old) = object.parts.get_mut(&id).filter(|_| was_anothers) {
            old.claim = Claim::Held;
            object.inherit_disowned(id);
        }
        for (name, value) in &fields {
            object.take(name, Some(value));
        }
        let fails = |name: &_| {
            self.wishes[&id]
                .targets
                .get(name)
                .is_some_and(|target| !target.failing.is_empty())
        };
        let mut targets = object
            .parts
            .get(&id)
            .map(|old| old.targets.clone())
            .unwrap_or_default();
        targets.retain(|name, _| fails(name));
        targets.extend(&want.targets);
        let part = Part {
            applied: want.fields.clone(),
            fields,
            claim,
            targets,
            origin: want.origin,
            block: want.block,
            blocks: self.world.resources[&id].spec.blocks.clone(),
            beside: object
                .parts
                .remove(&id)
                .map(|old| old.beside)
                .unwrap_or_default(),
            kept: None,
            policy: want.block.policy,
            approval: None,
            approved_in: None,
            vacated: false,
            applied_by: want.block,
            is_random: matches!(want.block.item, Item::Password(_)),
            lost_its_source: false,
            generation: self.world.resources[&id].generation,
            restored: false,
            unapplied: false,
            is_of_the_rollout: true,
        };
        object.parts.insert(id, part);
        object
            .parts
            .retain(|_, part| !part.vacated || claim != Claim::Held);
        object.inherit_disowned(id);
    }
}

fn conflicts<'a>(held: &'a Fields, wanted: &'a Fields) -> impl Iterator<Item = &'static str> + 'a {
    let differing = wanted
        .iter()
        .filter(|(name, value)| held.get(*name).is_some_and(|held| held != *value));
    differing.map(|(name, _)| *name)
}
