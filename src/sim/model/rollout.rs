//! Which changes do not reach a replica: values that cannot work, and stages yet to come.

use std::collections::BTreeMap;

use super::{
    Claim, Undecided,
    policy::{Marks, marks_of},
    settle::{Failure, Outcome, Round},
    undecided_if,
    wish::Origin,
};
use crate::sim::{
    fields::{Fields, fields, has_blank, secret_type},
    history::{CANARY, Content, Id, Key, Kind, PULL, StageWait},
};

fn is(content: Content, key: Key, wanted: &Fields) -> bool {
    let own = fields(key, content, "");
    secret_type(key).is_some()
        && own
            .iter()
            .all(|(name, value)| wanted.get(name) == Some(value))
}

impl Round<'_> {
    /// Whether the resource wants a password that the registry refuses, wherever that may be.
    pub(super) fn has_revoked_login(&self, id: Id) -> bool {
        self.wishes[&id]
            .wants
            .keys()
            .any(|key| self.is_revoked(id, *key))
    }

    fn is_revoked(&self, id: Id, key: Key) -> bool {
        self.world.resources[&id].spec.verifies
            && key.name == PULL
            && is(Content::REVOKED, key, &self.wishes[&id].wants[&key].fields)
    }

    /// Whether the object is there, and has neither this very content nor another tenant's.
    fn replaces(&self, id: Id, key: Key) -> bool {
        let want = &self.wishes[&id].wants[&key];
        let own = self
            .part(id, key)
            .filter(|part| part.claim != Claim::Disowned);
        let is_same = own.is_some_and(|part| {
            part.applied == want.fields
                && (part.origin == Origin::Copy) == (want.origin == Origin::Copy)
                && part.was_written_like(key, want.block)
        });
        let mut targets = self
            .part(id, key)
            .into_iter()
            .flat_map(|part| &part.targets);
        let has_moved = !key.namespace.is_empty()
            && targets.any(|(namespace, tenant)| {
                self.world.has_left(namespace, tenant)
                    || !id.is_global() && self.world.has_left(id.namespace, tenant)
            });
        self.world.objects.contains_key(&key) && !is_same && !has_moved
    }

    /// Whether the value cannot work, and would replace something.
    pub(super) fn holds_value(&self, id: Id, key: Key) -> Result<bool, Undecided> {
        let wanted = &self.wishes[&id].wants[&key].fields;
        let is_broken =
            key.name != "ssh" && (is(Content::BROKEN, key, wanted) || has_blank(key, wanted));
        if !is_broken && !self.is_revoked(id, key) || self.world.resources[&id].is_approved {
            return Ok(false);
        }
        let is_contested = self
            .wishes
            .keys()
            .any(|other| *other != id && self.wants(*other, key));
        let is_placed = self
            .part(id, key)
            .is_some_and(|part| part.claim == Claim::Held);
        undecided_if(
            is_contested && !is_placed,
            "a bad value is a first copy only if it is written first",
        )?;
        Ok(self.replaces(id, key))
    }

    /// An object that several targets share comes last.
    pub(super) fn is_canary(&self, id: Id, key: Key) -> bool {
        let targets = &self.wishes[&id].wants[&key].targets;
        targets.len() == 1
            && targets
                .keys()
                .all(|name| self.world.namespaces[name].stage == CANARY)
    }

    fn is_outdated(&self, id: Id, key: Key) -> bool {
        let is_placed = self
            .part(id, key)
            .is_some_and(|part| part.claim != Claim::Disowned);
        is_placed
            && self.replaces(id, key)
            && (!self.is_made_once(id, key) || self.lacks_only_marks(id, key))
    }

    fn changes(&self, id: Id) -> BTreeMap<Key, (Fields, Marks)> {
        let wants = self.wishes[&id].wants.iter();
        let outdated = wants.filter(|(key, _)| self.is_outdated(id, **key));
        outdated
            .map(|(key, want)| (*key, (want.fields.clone(), marks_of(*key, want.block))))
            .collect()
    }

    /// Only a newer change goes back to the first stage.
    fn is_in_last_stage(&self, id: Id) -> bool {
        let let_through = &self.world.resources[&id].let_through;
        !let_through.is_empty()
            && (self.changes(id).iter()).all(|(key, change)| let_through.get(key) == Some(change))
    }

    /// The first stage must have had its turn.
    pub(super) fn awaits_its_stage(&self, id: Id, key: Key) -> Result<bool, Undecided> {
        let resource = &self.world.resources[&id];
        let Some(wait) = resource.spec.staged.filter(|_| !resource.is_approved) else {
            return Ok(false);
        };
        let keys = || self.wishes[&id].wants.keys().copied();
        let has_raced = |key| {
            self.part(id, key)
                .is_some_and(|part| part.claim == Claim::Raced)
        };
        undecided_if(
            keys().any(has_raced),
            "a loser has a replica to change only if it wrote first",
        )?;
        Ok(!self.is_canary(id, key)
            && self.is_outdated(id, key)
            && !self.is_in_last_stage(id)
            && (wait == StageWait::Approval
                || keys().any(|key| self.is_canary(id, key) && self.is_outdated(id, key))))
    }

    /// Notes what an approval would release, and that the last one is used up.
    pub(super) fn finish_rollouts(&mut self) -> Result<(), Undecided> {
        // Rollouts and approvals outlast an outage.
        let is_hub_away = self.world.is_hub_away;
        for (id, outcome) in self.outcomes.iter().filter(|_| !is_hub_away) {
            let staged = Vec::from_iter(outcome.staged());
            let is_new = |key: &Key| {
                self.part(*id, *key)
                    .is_some_and(|part| part.is_of_the_rollout)
            };
            undecided_if(
                self.world.resources[id].awaits_approval
                    && !staged.is_empty()
                    && staged.iter().all(is_new),
                "a change of only what the rollout has written counts as its revert",
            )?;
            let resource = &self.world.resources[id];
            let mut failed = outcome.failed.keys();
            undecided_if(
                resource.is_approved
                    && (failed
                        .any(|key| key.kind == Kind::Secret || resource.spec.staged.is_some())
                        || outcome.has_unrendered()),
                "an approval stands until each replica has the value",
            )?;
            let waits =
                !staged.is_empty() || outcome.failed.values().any(|it| *it == Failure::BadValue);
            let is_under_way = waits && resource.spec.staged.is_some()
                || resource.spec.cordoned && resource.awaits_approval;
            let was_under_way = resource.awaits_approval;
            let mut let_through = resource
                .spec
                .staged
                .map(|_| self.changes(*id))
                .unwrap_or_default();
            let has_waited = matches!(resource.spec.staged, Some(StageWait::Seconds(_)))
                && !resource.spec.cordoned
                && !let_through.keys().any(|key| self.is_canary(*id, *key));
            if !has_waited && !self.is_in_last_stage(*id) {
                let_through.clear();
            }
            let own = self
                .world
                .objects
                .iter_mut()
                .filter_map(|(key, object)| Some((key, object.parts.get_mut(id)?)));
            for (key, part) in own {
                part.is_of_the_rollout &=
                    is_under_way && (was_under_way || !outcome.failed.contains_key(key));
            }
            if let Some(resource) = self.world.resources.get_mut(id) {
                (resource.awaits_approval, resource.is_approved) = (waits, false);
                resource.let_through = let_through;
            }
        }
        Ok(())
    }
}

impl Outcome {
    pub fn staged(&self) -> impl Iterator<Item = Key> {
        let staged = self
            .failed
            .iter()
            .filter(|(_, failure)| **failure == Failure::Staged);
        staged.map(|(key, _)| *key)
    }
}
