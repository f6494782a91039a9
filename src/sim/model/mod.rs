//! What the cluster must hold once the controller has finished. It shares no code with the engine.
//!
//! The model is exact. Where the rules allow two outcomes, it answers [`Undecided`], and the
//! history gets a rest before that change or does without it.

mod apply;
mod attach;
mod hold;
mod policy;
mod prune;
mod rollout;
mod settle;
mod wish;

use std::collections::{BTreeMap, BTreeSet};

pub use attach::Attaching;
pub use settle::{Failure, Outcome, Trail};

use super::{
    fields::{FREE_KEYS, Fields, LABELS, SHARE, TYPE, fields},
    history::{
        Approval, Backup, Block, Change, Content, Group, Id, Install, Item, Key, Listing, Name,
        Namespace, PLATFORM, Policy, Spec,
    },
};

/// The rules leave the outcome open, for this reason.
#[derive(Debug)]
pub struct Undecided(#[expect(dead_code, reason = "only `Debug` reads it")] pub &'static str);

fn undecided_if(open: bool, reason: &'static str) -> Result<(), Undecided> {
    if open { Err(Undecided(reason)) } else { Ok(()) }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct World {
    /// Each with its plan.
    pub tenants: BTreeMap<Name, Name>,
    pub namespaces: BTreeMap<Name, Namespace>,
    pub resources: BTreeMap<Id, Resource>,
    pub objects: BTreeMap<Key, Object>,
    pub refused: BTreeSet<Key>,
    /// The accounts of pods, by namespace and name.
    pub accounts: BTreeMap<(Name, Name), Listing>,
    pub has_mutating_policy: bool,
    /// Someone approves every hold, so none changes an end.
    pub approves: bool,
    pub install: Install,
    /// No source of the platform's can be read.
    pub is_hub_away: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub spec: Spec,
    /// Lower is older.
    pub born: usize,
    generation: usize,
    pub deleting: bool,
    /// It holds a value or a stage, and someone has just approved that.
    pub awaits_approval: bool,
    is_approved: bool,
    /// The changes that a rollout's last stage has let through, and that could not be written.
    let_through: BTreeMap<Key, (Fields, policy::Marks)>,
    /// What it remembers of its selectors. `None` while it has no replica.
    known: Option<hold::Known>,
}

/// As under server-side apply, a field may have several holders, and they agree on its value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    /// By a resource, as opposed to a person.
    pub created: bool,
    /// What people hold.
    pub foreign: Fields,
    /// In another replicator's copy, those of the fields that the tool holds.
    reflected: Option<BTreeSet<Name>>,
    pub parts: BTreeMap<Id, Part>,
}

/// One resource's fields on one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub fields: Fields,
    pub claim: Claim,
    /// The namespaces that it was rendered for, each with its tenant.
    targets: BTreeMap<Name, Name>,
    origin: wish::Origin,
    /// Its block, all blocks, and the generation, when it was last wanted.
    pub block: Block,
    blocks: Vec<Block>,
    generation: usize,
    /// What else was wanted in its namespace at that time, and whether it failed.
    beside: BTreeMap<Key, bool>,
    /// Why it is there although it is unwanted.
    pub kept: Option<Keep>,
    /// The policy that is recorded on the object.
    policy: Option<Policy>,
    approval: Option<Approval>,
    /// The generation in which its removal was approved, and then stopped by a dependency.
    approved_in: Option<usize>,
    /// It is disowned only until the next owner has written the object.
    vacated: bool,
    /// Its fields before anyone took any.
    applied: Fields,
    applied_by: Block,
    is_random: bool,
    /// It has been held because its source was deleted.
    lost_its_source: bool,
    /// It came from a backup, and its Tenant has not been seen since.
    restored: bool,
    /// It came from a backup without its manager, and has not been applied since.
    unapplied: bool,
    /// It was written while others waited for their stage.
    is_of_the_rollout: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    Held,
    /// It lost a conflict, and has a claim only if it happened to write before the winner.
    Raced,
    Disowned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    TenantNotRestored,
    ReferenceFails,
    OwnBlockFails,
    EditFails,
    ReplacementFails,
    NextOwnerCannotWrite,
    Stopped,
    OverLimit,
    NothingFound,
}

impl Part {
    /// Whether its removal waits for an approval.
    pub fn is_held(&self) -> bool {
        matches!(self.kept, Some(Keep::OverLimit | Keep::NothingFound))
    }

    /// An object that is dropped and wanted again is a new one, whatever became of it before.
    fn forget_dropped_failures(&mut self, wish: &wish::Wish) {
        self.beside
            .retain(|other, failed| !*failed || wish.wants.contains_key(other));
    }

    /// Nothing says that the present spec has ever wanted it, so an edit may have dropped it. A
    /// copy of a named source needs no such word.
    fn has_no_known_generation(&self) -> bool {
        let has_waited = self.restored && self.kept == Some(Keep::TenantNotRestored);
        (has_waited || self.kept == Some(Keep::EditFails))
            && !matches!(self.block.item, Item::Copy(..) | Item::CopyRequired(..))
    }

    fn has_data(&self) -> bool {
        self.fields
            .keys()
            .any(|name| !LABELS.contains(name) && *name != TYPE)
    }

    fn has_label(&self) -> bool {
        LABELS.iter().any(|label| self.fields.contains_key(label))
    }
}

impl Object {
    pub fn content(&self) -> Fields {
        let parts = self.parts.values().flat_map(|part| &part.fields);
        parts
            .chain(&self.foreign)
            .map(|(name, value)| (*name, value.clone()))
            .collect()
    }

    pub fn claimants(&self) -> impl Iterator<Item = (Id, &Part)> {
        let parts = self.parts.iter().map(|(id, part)| (*id, part));
        parts.filter(|(_, part)| part.claim != Claim::Disowned)
    }

    /// What was disowned is left alone, until a resource comes to hold the same field.
    fn inherit_disowned(&mut self, heir: Id) {
        let held = self
            .claimants()
            .filter(|(id, _)| *id == heir)
            .flat_map(|(_, part)| part.fields.keys().copied());
        let held: BTreeSet<_> = held.collect();
        for part in self
            .parts
            .values_mut()
            .filter(|part| part.claim == Claim::Disowned)
        {
            part.fields.retain(|name, _| !held.contains(name));
        }
    }

    /// Takes a field from everyone who holds another value than `value`.
    fn take(&mut self, name: Name, value: Option<&String>) {
        let parts = self.parts.values_mut().map(|part| &mut part.fields);
        for fields in parts.chain([&mut self.foreign]) {
            if fields.get(name) != value {
                fields.remove(name);
            }
        }
    }

    fn edit(&mut self, name: Name, value: Option<&String>) {
        if self.content().get(name) != value {
            self.take(name, value);
            self.reflected.as_mut().map(|held| held.remove(name));
            self.foreign
                .extend(value.map(|value| (name, value.clone())));
        }
    }
}

impl World {
    /// Makes a change as a person would, with no controller. `time` orders resources by age.
    pub fn change(&mut self, change: &Change, time: usize) -> Result<(), Undecided> {
        match change {
            Change::PutTenant(name, plan) => drop(self.tenants.insert(name, plan)),
            Change::DeleteTenant(name) => drop(self.tenants.remove(name)),
            Change::PutNamespace(name, namespace) => drop(self.namespaces.insert(name, *namespace)),
            Change::DeleteNamespace(name) => {
                let waits = self.resources.keys().any(|id| id.namespace == *name);
                undecided_if(waits, "the namespace would wait for a finalizer")?;
                self.namespaces.remove(name);
                self.accounts.retain(|(namespace, _), _| namespace != name);
                self.objects.retain(|key, _| key.namespace != *name);
            }
            Change::PutResource(id, spec) => {
                let homeless = !id.is_global() && !self.namespaces.contains_key(id.namespace);
                undecided_if(homeless, "the resource has no namespace")?;
                let new = Resource {
                    spec: Spec::default(),
                    born: time,
                    generation: 0,
                    deleting: false,
                    awaits_approval: false,
                    is_approved: false,
                    let_through: BTreeMap::new(),
                    known: None,
                };
                let resource = self.resources.entry(*id).or_insert(new);
                undecided_if(resource.deleting, "the resource may not have gone yet")?;
                let cordoned = if spec.pauses {
                    spec.cordoned
                } else {
                    resource.spec.cordoned
                };
                resource.generation += usize::from(
                    Spec {
                        cordoned,
                        ..resource.spec.clone()
                    } != *spec,
                );
                resource.spec = spec.clone();
            }
            Change::DeleteResource(id) => {
                if let Some(resource) = self.resources.get_mut(id) {
                    resource.deleting = true;
                }
            }
            Change::Approve(id, Approval::Change) => {
                if let Some(resource) = self.resources.get_mut(id) {
                    resource.is_approved = resource.awaits_approval;
                }
            }
            Change::Approve(id, approval) => {
                let parts = self
                    .objects
                    .values_mut()
                    .filter_map(|object| object.parts.get_mut(id));
                for part in parts.filter(|part| part.is_held()) {
                    part.approval = Some(*approval);
                }
            }
            Change::Create(key, content) | Change::Reflect(key, content) => {
                if key.namespace == PLATFORM || self.namespaces.contains_key(key.namespace) {
                    let foreign = fields(*key, *content, "");
                    let reflected = matches!(change, Change::Reflect(..))
                        .then(|| foreign.keys().copied().collect());
                    self.objects.insert(
                        *key,
                        Object {
                            foreign,
                            reflected,
                            ..Object::default()
                        },
                    );
                }
            }
            Change::PutAccount(namespace, name, listing) => {
                self.accounts.remove(&(namespace, name));
                let listing = listing.filter(|_| self.namespaces.contains_key(namespace));
                self.accounts
                    .extend(listing.map(|listing| ((*namespace, *name), listing)));
            }
            Change::WipeAccount(namespace, name) => {
                let listing = self.accounts.get_mut(&(namespace, name));
                if let Some(listing) = listing.filter(|it| **it != Listing::Declared) {
                    *listing = Listing::Own;
                }
            }
            Change::InstallMutatingPolicy(is_installed) => self.has_mutating_policy = *is_installed,
            Change::Edit(key, content) => self.edit(*key, *content)?,
            Change::Share(key, shared) => {
                if let Some(object) = self.objects.get_mut(key) {
                    object.edit(SHARE, shared.then(|| "true".to_owned()).as_ref());
                }
            }
            Change::Delete(key) => drop(self.objects.remove(key)),
            Change::Refuse(key, true) => drop(self.refused.insert(*key)),
            Change::Refuse(key, false) => drop(self.refused.remove(key)),
            Change::RestoreBackup(backup) => self.restore(backup)?,
            // These move between worlds, which is the script's business.
            Change::SaveEtcd | Change::RestoreEtcd => {}
        }
        Ok(())
    }

    fn edit(&mut self, key: Key, content: Content) -> Result<(), Undecided> {
        let Some(object) = self.objects.get_mut(&key) else {
            return Ok(());
        };
        let new = fields(key, content, "");
        undecided_if(
            new.get(TYPE) != object.content().get(TYPE),
            "a type cannot be edited",
        )?;
        for name in new.keys().chain(&FREE_KEYS) {
            object.edit(name, new.get(name));
        }
        Ok(())
    }

    fn restore(&mut self, backup: &Backup) -> Result<(), Undecided> {
        let cordoned = self
            .resources
            .values()
            .any(|resource| resource.spec.cordoned);
        undecided_if(
            cordoned,
            "a restored resource counts as cordoned since its creation",
        )?;
        let any_reflected = self
            .objects
            .values()
            .any(|object| object.reflected.is_some());
        undecided_if(
            any_reflected && !backup.keeps_managed_fields,
            "nothing says who held which field",
        )?;
        // A restored replica is another object, for which a rollout begins anew.
        self.resources
            .values_mut()
            .for_each(|it| it.let_through.clear());
        let mut is_kept_for_a_target = false;
        for (key, object) in self
            .objects
            .iter()
            .filter(|(key, _)| key.namespace.is_empty())
        {
            for (id, part) in object.claimants() {
                let wish = self.wish(id, &self.resources[&id])?;
                is_kept_for_a_target |= wish.wants.get(key).is_some_and(|want| {
                    part.targets.keys().any(|it| !want.targets.contains_key(it))
                });
            }
        }
        for object in self
            .objects
            .values_mut()
            .filter(|object| !object.parts.is_empty())
        {
            let alone = object.created && object.foreign.is_empty() && object.parts.len() == 1;
            for part in object.parts.values_mut() {
                undecided_if(
                    part.kept.is_some() || is_kept_for_a_target,
                    "why a part was kept is lost with the status",
                )?;
                let known = backup.keeps_managed_fields || alone && part.claim == Claim::Held;
                undecided_if(!known, "nothing says who held which field")?;
                part.restored = true;
                part.unapplied |= !backup.keeps_managed_fields;
            }
        }
        if !backup.order.contains(&Group::Tenants) {
            let shared = self
                .objects
                .iter()
                .any(|(key, object)| key.namespace.is_empty() && !object.parts.is_empty());
            undecided_if(
                shared,
                "a cluster-scoped object may be seen before its namespaces",
            )?;
            self.tenants.clear();
        }
        Ok(())
    }

    /// A controller that is killed before it writes the status cannot tell afterwards that a failure
    /// is older than the next change, or that it has served a Tenant. `reported` and `outcomes` are
    /// what the status is known to say.
    pub fn forget_all_but(&mut self, reported: &Self, outcomes: &BTreeMap<Id, Outcome>) {
        for (id, resource) in &mut self.resources {
            let stored = reported.resources.get(id).and_then(|old| old.known.clone());
            if stored.is_some() || resource.generation > 1 {
                resource.known = stored.or(resource.known.as_ref().map(|_| hold::Known::default()));
            }
        }
        for (id, part) in self
            .objects
            .values_mut()
            .flat_map(|object| &mut object.parts)
        {
            for (other, failed) in &mut part.beside {
                *failed &= outcomes
                    .get(id)
                    .is_some_and(|outcome| outcome.is_listed_as_failed(other));
            }
            part.restored |= part
                .targets
                .values()
                .any(|tenant| !reported.has_served(*id, tenant));
        }
    }

    /// The resources plan what they see, and the next change comes before their first write.
    pub fn plan_only(&mut self) -> Result<(), Undecided> {
        for (id, resource) in &self.resources {
            let wish = self.wish(*id, resource)?;
            let parts = self
                .objects
                .values_mut()
                .filter_map(|object| object.parts.get_mut(id));
            parts.for_each(|part| part.forget_dropped_failures(&wish));
        }
        Ok(())
    }

    fn has_served(&self, id: Id, tenant: Name) -> bool {
        let parts = self
            .objects
            .values()
            .filter_map(|object| object.parts.get(&id));
        parts
            .filter(|part| part.claim == Claim::Held && !part.restored)
            .any(|part| part.targets.values().any(|served| *served == tenant))
    }

    fn is_missing(&self, tenant: Name) -> bool {
        tenant != wish::NO_TENANT && !self.tenants.contains_key(tenant)
    }

    /// Whether a namespace no longer has the label of the tenant that something was made for.
    fn has_left(&self, namespace: Name, tenant: Name) -> bool {
        tenant != wish::NO_TENANT && self.tenant_of(namespace) != Some(tenant)
    }

    pub fn tenant_of(&self, namespace: Name) -> Option<Name> {
        self.namespaces.get(namespace)?.tenant
    }
}
