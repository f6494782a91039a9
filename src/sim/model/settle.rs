//! Plays the controller to the end: applies, prunes, and again until nothing changes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    Claim, Keep, Resource, Undecided, World, undecided_if,
    wish::{NO_TENANT, Wish},
};
use crate::sim::{
    fields::Fields,
    history::{Id, KEY, Key, Name, StageWait},
};

const MAX_ROUNDS: usize = 10;

/// How a resource stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// `None` while it is cordoned or rolls out, when the condition depends on what came before.
    pub ready: Option<bool>,
    pub in_place: BTreeMap<Key, Fields>,
    pub failed: BTreeMap<Key, Failure>,
    /// The targets in which a block fails to render.
    unrendered: BTreeSet<Name>,
}

impl Outcome {
    /// An object that was never tried has no entry in the status.
    pub(super) fn is_listed_as_failed(&self, key: &Key) -> bool {
        self.failed
            .get(key)
            .is_some_and(|failure| !matches!(failure, Failure::Stopped | Failure::Staged))
    }

    pub(super) fn has_unrendered(&self) -> bool {
        !self.unrendered.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// By a webhook, or by a person's object or field. Only a retry notices when that ends.
    Refused,
    LostToRival,
    /// It is cordoned, or waits for a dependency.
    Stopped,
    /// Its value cannot work, and would replace one.
    BadValue,
    /// No failure: it keeps what it has until its stage comes.
    Staged,
}

/// What may happen on the way.
#[derive(Clone, Debug, Default)]
pub struct Trail {
    pub deleted: BTreeSet<Key>,
    /// The objects with a part that was made for another tenant.
    pub moved: BTreeSet<Key>,
    pub writable: BTreeSet<(Id, Key)>,
    /// The copies of another replicator that are taken over.
    pub inherited: BTreeSet<Key>,
    /// Something is retried, so its end may go unnoticed for a whole back-off.
    pub backs_off: bool,
}

impl Trail {
    pub fn extend(&mut self, other: Self) {
        self.deleted.extend(other.deleted);
        self.moved.extend(other.moved);
        self.writable.extend(other.writable);
        self.inherited.extend(other.inherited);
        self.backs_off |= other.backs_off;
    }
}

/// One look at the world by all resources.
pub(super) struct Round<'a> {
    pub world: &'a mut World,
    pub trail: &'a mut Trail,
    pub wishes: BTreeMap<Id, Wish>,
    pub outcomes: BTreeMap<Id, Outcome>,
    /// The unwanted parts that still count as wanted against rivals.
    pub held: BTreeMap<(Id, Key), Keep>,
}

impl World {
    pub fn settle(&mut self, trail: &mut Trail) -> Result<BTreeMap<Id, Outcome>, Undecided> {
        let any_depends = self
            .resources
            .keys()
            .any(|id| self.dependency(*id).is_some());
        let other = any_depends.then(|| self.clone());
        let outcomes = self.settle_with(true, trail)?;
        let is_timed = |it: &Resource| matches!(it.spec.staged, Some(StageWait::Seconds(_)));
        let lingering = other
            .as_ref()
            .filter(|it| it.resources.values().any(is_timed));
        let lingering = lingering.map(|it| it.between_stages(trail)).transpose()?;
        for mut other in other.into_iter().chain(lingering) {
            other.settle_with(false, trail)?;
            undecided_if(
                other.objects != self.objects,
                "a rival may write while a dependant waits",
            )?;
        }
        Ok(outcomes)
    }

    /// While a stage waits for its time, nothing fails in the later ones, so dependants go on there.
    fn between_stages(&self, trail: &mut Trail) -> Result<Self, Undecided> {
        let mut world = self.clone();
        for resource in world.resources.values_mut() {
            resource.spec.staged = resource.spec.staged.and(Some(StageWait::Approval));
        }
        world.settle_with(true, trail)?;
        for (id, resource) in &mut world.resources {
            *resource = self.resources[id].clone();
        }
        Ok(world)
    }

    fn settle_with(
        &mut self,
        quick_dependencies: bool,
        trail: &mut Trail,
    ) -> Result<BTreeMap<Id, Outcome>, Undecided> {
        for _ in 0..MAX_ROUNDS {
            let before = self.objects.clone();
            let wishes = self
                .resources
                .iter()
                .map(|(id, resource)| Ok((*id, self.wish(*id, resource)?)));
            let wishes = wishes.collect::<Result<_, _>>()?;
            let mut round = Round {
                world: self,
                trail,
                wishes,
                outcomes: BTreeMap::new(),
                held: BTreeMap::new(),
            };
            round.find_held()?;
            round.inherit_disowned()?;
            round.apply_all(quick_dependencies)?;
            let kept = round.prune()?;
            if round.world.objects == before {
                return round.finish(&kept);
            }
        }
        Err(Undecided("the resources do not settle"))
    }

    /// The lower rank wins a conflict.
    pub(super) fn rank(&self, id: Id) -> impl Ord + use<> {
        let resource = &self.resources[&id];
        (!id.is_global(), Reverse(resource.spec.force), resource.born)
    }

    fn dependency(&self, id: Id) -> Option<Id> {
        let name = self
            .resources
            .get(&id)
            .filter(|resource| !resource.deleting)?
            .spec
            .depends_on?;
        Some(Id { name, ..id })
    }

    /// Whether its dependency is missing, or leads back to it.
    fn is_stopped_everywhere(&self, id: Id) -> bool {
        let missing = |other| {
            self.resources
                .get(&other)
                .is_none_or(|resource| resource.deleting)
        };
        self.dependency(id).is_some_and(missing) || self.dependencies(id).any(|other| other == id)
    }

    /// Its dependency, that one's, and so on.
    fn dependencies(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(self.dependency(id), |other| self.dependency(*other))
            .take(self.resources.len())
    }

    /// Whether the specs name each other in a circle, counting those whose deletion `lingers`.
    fn is_in_cycle(&self, id: Id, lingers: impl Fn(Id) -> bool) -> bool {
        let named = |id: &Id| {
            Some(Id {
                name: self
                    .resources
                    .get(id)
                    .filter(|resource| !resource.deleting || lingers(*id))?
                    .spec
                    .depends_on?,
                ..*id
            })
        };
        let mut chain = std::iter::successors(named(&id), named).take(self.resources.len());
        chain.any(|other| other == id)
    }
}

impl Round<'_> {
    /// With `quick_dependencies`, a dependant writes before those that it outranks.
    fn apply_all(&mut self, quick_dependencies: bool) -> Result<(), Undecided> {
        let mut ranked: Vec<Id> = self.wishes.keys().copied().collect();
        ranked.sort_by_key(|id| self.world.rank(*id));
        let mut order = Vec::new();
        for id in ranked {
            let chain = self
                .world
                .dependencies(id)
                .filter(|other| quick_dependencies && self.wishes.contains_key(other));
            for id in chain.collect::<Vec<_>>().into_iter().rev().chain([id]) {
                if !order.contains(&id) {
                    order.push(id);
                }
            }
        }
        for _ in 0..MAX_ROUNDS {
            let before = self.outcomes.clone();
            for &id in &order {
                let unplanned = |dependency| !self.outcomes.contains_key(&dependency);
                if !self.world.dependency(id).is_some_and(unplanned)
                    || self.world.is_stopped_everywhere(id)
                {
                    let outcome = self.apply_wish(id)?;
                    self.outcomes.insert(id, outcome);
                }
            }
            // One pass is enough where no resource can affect another.
            if self.outcomes == before || order.len() == 1 {
                return Ok(());
            }
        }
        Err(Undecided("the resources do not settle"))
    }

    fn apply_wish(&mut self, id: Id) -> Result<Outcome, Undecided> {
        let wish = &self.wishes[&id];
        let failing = wish
            .targets
            .iter()
            .filter(|(_, target)| !target.failing.is_empty());
        let mut outcome = Outcome {
            unrendered: failing.map(|(name, _)| *name).collect(),
            ..Outcome::default()
        };
        let mut keys = Vec::from_iter(wish.wants.keys().copied());
        if self.world.resources[&id].spec.staged.is_some() {
            keys.sort_by_key(|key| !self.is_canary(id, *key));
        }
        for key in keys {
            match self.apply(id, key)? {
                Some(failure) => drop(outcome.failed.insert(key, failure)),
                // What these hold is not for the resource alone to say.
                None if self.is_made_once(id, key) || key.name == KEY => {}
                None => drop(
                    outcome
                        .in_place
                        .insert(key, self.wishes[&id].wants[&key].fields.clone()),
                ),
            }
        }
        Ok(outcome)
    }

    /// Whether `dependsOn` keeps a resource from work that it has in `namespace`.
    pub(super) fn waits(&self, id: Id, namespace: Name) -> Result<bool, Undecided> {
        let Some(dependency) = self.world.dependency(id) else {
            return Ok(false);
        };
        let further = self
            .world
            .dependency(dependency)
            .and_then(|other| self.world.resources.get(&other));
        undecided_if(
            further.is_some_and(|other| other.deleting),
            "a dependency is in place until its own dependency is gone",
        )?;
        if self.world.is_stopped_everywhere(id) || self.world.is_stopped_everywhere(dependency) {
            return Ok(true);
        }
        let outcome = &self.outcomes[&dependency];
        let mut parts = self
            .world
            .objects
            .values()
            .filter_map(|object| object.parts.get(&dependency));
        let has_leftovers =
            parts.any(|part| matches!(part.kept, Some(Keep::NextOwnerCannotWrite | Keep::Stopped)));
        undecided_if(has_leftovers, "a dependency's leftovers may count as work")?;
        // What it has lost is no work left, as long as a dependant wants the object.
        let is_contested = |key| {
            (dependency.is_global() || !self.belongs_to_global(key))
                && self.wishes.keys().any(|other| {
                    self.world.dependency(*other) == Some(dependency) && self.wants(*other, key)
                })
        };
        let failed: Vec<_> = outcome
            .failed
            .iter()
            .filter(|(_, failure)| **failure != Failure::Staged)
            .filter(|(key, failure)| **failure != Failure::LostToRival || !is_contested(**key))
            .collect();
        let attaching = self.world.attaching(dependency)?;
        let fails =
            !failed.is_empty() || !outcome.unrendered.is_empty() || !attaching.unserved.is_empty();
        undecided_if(
            namespace.is_empty() && fails,
            "a cluster-scoped object is in no namespace",
        )?;
        let mut waits = attaching.is_idle
            || attaching.unserved.contains(namespace)
            || outcome.unrendered.contains(namespace);
        for (key, failure) in failed {
            if [namespace, ""].contains(&key.namespace) {
                undecided_if(
                    *failure == Failure::LostToRival,
                    "the dependency may have been in place for a moment",
                )?;
                waits = true;
            }
        }
        Ok(waits)
    }

    /// Records what later changes are judged by, and lets deleted resources go.
    fn finish(
        mut self,
        kept: &BTreeMap<(Id, Key), Keep>,
    ) -> Result<BTreeMap<Id, Outcome>, Undecided> {
        let stopped = kept
            .iter()
            .filter(|(_, keep)| **keep == Keep::Stopped)
            .map(|(part, _)| *part);
        let approved: Vec<_> = stopped
            .filter(|(id, key)| self.is_approved(*id, *key))
            .collect();
        for (key, object) in &mut self.world.objects {
            let contested = object.claimants().any(|(id, _)| id.is_global())
                && self
                    .wishes
                    .iter()
                    .any(|(id, wish)| !id.is_global() && wish.wants.contains_key(key));
            for (id, part) in object
                .parts
                .iter_mut()
                .filter(|(_, part)| part.claim != Claim::Disowned)
            {
                part.kept = kept.get(&(*id, *key)).copied();
                part.approved_in = approved
                    .contains(&(*id, *key))
                    .then_some(self.world.resources[id].generation)
                    .or(part.approved_in.filter(|_| part.kept.is_some()));
                part.lost_its_source = part.kept == Some(Keep::NothingFound)
                    || part.lost_its_source && part.kept == Some(Keep::Stopped);
                part.restored &= part
                    .targets
                    .values()
                    .any(|tenant| *tenant != NO_TENANT && !self.world.tenants.contains_key(tenant));
                let yields = part.kept.is_some() && !self.held.contains_key(&(*id, *key));
                undecided_if(
                    contested && yields,
                    "a TenantResource wants what a global resource has left over",
                )?;
                let (wish, outcome) = (&self.wishes[id], &self.outcomes[id]);
                // A cordon freezes the status, which is all that tells a later process of a failure.
                let is_frozen = self.world.resources[id].spec.cordoned;
                let beside = || {
                    let wanted = wish.wants.keys();
                    let here = wanted.filter(|other| other.namespace == key.namespace);
                    here.map(|other| (*other, !is_frozen && outcome.is_listed_as_failed(other)))
                        .collect()
                };
                if let Some(want) = wish.wants.get(key) {
                    (part.block, part.restored) = (want.block, false);
                    part.generation = self.world.resources[id].generation;
                    part.blocks
                        .clone_from(&self.world.resources[id].spec.blocks);
                    part.beside = beside();
                    // An outdated copy gets a manager, which names its tenant, before its value is judged.
                    let failure = outcome.failed.get(key);
                    if part.unapplied
                        && matches!(failure, Some(Failure::BadValue | Failure::Staged))
                    {
                        part.targets.clone_from(&want.targets);
                    }
                } else if matches!(part.kept, Some(Keep::OwnBlockFails | Keep::ReferenceFails)) {
                    // It is as good as wanted. After an edit, anything may be its replacement.
                    let generation = self.world.resources[id].generation;
                    let is_current =
                        part.generation == generation || part.approved_in == Some(generation);
                    part.beside = is_current.then(beside).unwrap_or_default();
                } else {
                    part.forget_dropped_failures(wish);
                    // Only what could go is held, so the edit that dropped it is accepted.
                    if part.is_held() {
                        part.blocks
                            .clone_from(&self.world.resources[id].spec.blocks);
                    }
                    // Only the status tells a later process that a failure is an old one.
                    for (other, failed) in &mut part.beside {
                        *failed &= outcome
                            .failed
                            .get(other)
                            .is_none_or(|it| !is_frozen && *it != Failure::Stopped);
                    }
                    // What is in place beside a part that could go is no replacement that it waits for.
                    if part.is_held() || part.kept == Some(Keep::NextOwnerCannotWrite) {
                        let placed = wish.wants.keys().filter(|other| {
                            other.namespace == key.namespace && !outcome.failed.contains_key(other)
                        });
                        part.beside.extend(placed.map(|other| (*other, true)));
                    }
                }
            }
        }
        self.remember_selectors(kept);
        self.finish_rollouts()?;
        let keeps = |id| kept.keys().any(|(keeper, _)| *keeper == id);
        for (id, resource) in &self.world.resources {
            let cordoned = |other| {
                self.world
                    .resources
                    .get(&other)
                    .is_some_and(|other| other.spec.cordoned)
            };
            undecided_if(
                self.world.dependency(*id).is_some_and(cordoned),
                "a cordoned dependency may never have run",
            )?;

            // A dependency whose deletion is held stops only the work that there is.
            let lingers = self.world.dependency(*id).is_some_and(|dependency| {
                self.world
                    .resources
                    .get(&dependency)
                    .is_some_and(|other| other.deleting)
                    && keeps(dependency)
            });
            let is_revoked = self.has_revoked_login(*id);
            let outcome = self.outcomes.entry(*id).or_default();
            let attaching = self.world.attaching(*id)?;
            let staged = outcome.staged().count();
            let ready = outcome.failed.len() == staged
                && !is_revoked
                && self.world.is_listed(id.namespace)
                && !attaching.is_idle
                && attaching.unserved.is_empty()
                && outcome.unrendered.is_empty()
                && kept
                    .iter()
                    .all(|((keeper, _), keep)| keeper != id || *keep == Keep::OverLimit)
                && !self.wishes[id].finds_nothing()
                && (lingers || !self.world.is_stopped_everywhere(*id))
                && !self.world.is_in_cycle(*id, keeps)
                && (id.is_global() || self.world.own_tenant(*id).is_some());
            outcome.ready = (!(resource.spec.cordoned || resource.deleting || ready && staged > 0))
                .then_some(ready);
        }
        self.world
            .resources
            .retain(|id, resource| !resource.deleting || keeps(*id));
        self.outcomes
            .retain(|id, _| self.world.resources.contains_key(id));
        Ok(self.outcomes)
    }
}
