//! What the model says of a burst: changes that follow each other before the controller can finish.
//!
//! Watches lag independently, so the controller may act on any selection of the changes before it
//! sees the others. A burst is fit for a history only if all selections end alike.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    fields::Fields,
    history::{Change, Group, Id, Key, Kind},
    model::{Claim, Outcome, Trail, Undecided, World},
};

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub world: World,
    pub outcomes: BTreeMap<Id, Outcome>,
    pub trail: Trail,
    /// The objects that are wanted or kept at every moment.
    pub protected: BTreeSet<Key>,
    /// The claims that stand at every moment.
    pub lasting: BTreeSet<(Key, Id)>,
    /// The resources that have `adopt` at some moment.
    pub adopting: BTreeSet<Id>,
    /// For each edited resource, what must have been written before it calls its last edit Ready.
    pub due: BTreeMap<Id, BTreeMap<Key, Fields>>,
}

/// A change, with its place in the history.
pub type Timed = (usize, Change);

/// What a change is made to. Changes to one subject are seen in their order.
#[derive(PartialEq)]
enum Subject {
    Tenant(&'static str),
    Namespace(&'static str),
    Resource(Id),
    Object(Key),
    Webhook(Key),
    Policy,
    Cluster,
}

impl Subject {
    fn of(change: &Change) -> Self {
        match change {
            Change::PutTenant(name, _) | Change::DeleteTenant(name) => Self::Tenant(name),
            Change::PutNamespace(name, _) | Change::DeleteNamespace(name) => Self::Namespace(name),
            Change::PutResource(id, _) | Change::DeleteResource(id) | Change::Approve(id, _) => {
                Self::Resource(*id)
            }
            Change::Create(key, _)
            | Change::Reflect(key, _)
            | Change::Edit(key, _)
            | Change::Share(key, _)
            | Change::Delete(key) => Self::Object(*key),
            Change::PutAccount(namespace, name, _) | Change::WipeAccount(namespace, name) => {
                Self::Object(Kind::ServiceAccount.at(namespace, name))
            }
            Change::InstallMutatingPolicy(_) => Self::Policy,
            Change::Refuse(key, _) => Self::Webhook(*key),
            Change::SaveEtcd | Change::RestoreEtcd | Change::RestoreBackup(_) => Self::Cluster,
        }
    }

    fn shares_watch(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tenant(_), Self::Tenant(_)) | (Self::Namespace(_), Self::Namespace(_)) => true,
            (Self::Resource(one), Self::Resource(other)) => one.is_global() == other.is_global(),
            _ => self == other,
        }
    }
}

/// A selection of changes, one bit for each.
type Selection = u32;

fn keeps_order(
    changes: &[Timed],
    seen: Selection,
    ordered: impl Fn(&Subject, &Subject) -> bool,
) -> bool {
    let subject = |index: usize| Subject::of(&changes[index].1);
    let is_seen = |index: &usize| seen >> index & 1 == 1;
    (0..changes.len()).filter(is_seen).all(|later| {
        (0..later).all(|earlier| is_seen(&earlier) || !ordered(&subject(earlier), &subject(later)))
    })
}

fn play(
    world: &mut World,
    changes: &[Timed],
    chosen: Selection,
    trail: &mut Trail,
) -> Result<BTreeMap<Id, Outcome>, Undecided> {
    for (_, (time, change)) in changes
        .iter()
        .enumerate()
        .filter(|(index, _)| chosen >> index & 1 == 1)
    {
        world.change(change, *time)?;
    }
    world.settle(trail)
}

impl Forecast {
    /// `self` is the forecast of the burst before.
    pub fn after(&self, changes: &[Timed]) -> Result<Self, Undecided> {
        let all: Selection = (1 << changes.len()) - 1;
        let mut next = Self {
            world: self.world.clone(),
            ..Self::default()
        };
        next.outcomes = play(&mut next.world, changes, all, &mut next.trail)?;
        // What is kept can leave the next look at the same world open.
        next.world.clone().settle(&mut Trail::default())?;
        next.protected = claimed(&next.world).collect();
        next.lasting = claims(&next.world).collect();
        next.note(changes, all, &next.world.clone(), &next.outcomes.clone());
        for seen in (0..all).filter(|seen| keeps_order(changes, *seen, Subject::eq)) {
            let (mut world, mut trail) = (self.world.clone(), Trail::default());
            let outcomes = play(&mut world, changes, seen, &mut trail)?;
            // Reconcilers work at their own pace, but a delete must wait until all of them have
            // planned what the watches have delivered.
            let delivered = keeps_order(changes, seen, Subject::shares_watch);
            if delivered {
                next.protected = &next.protected & &claimed(&world).collect();
                next.lasting = &next.lasting & &claims(&world).collect();
            }
            next.note(changes, seen, &world, &outcomes);
            if seen != 0 {
                let mut restarted = world.clone();
                restarted.forget_all_but(&self.world, &self.outcomes);
                for mut world in [restarted, world] {
                    play(&mut world, changes, all & !seen, &mut trail)?;
                    next.agrees_with(&world)?;
                }
            }
            if !delivered {
                trail.deleted.clear();
            }
            next.trail.extend(trail);
        }
        if let [(time, change @ Change::RestoreBackup(backup))] = changes
            && backup.order.last() == Some(&Group::Tenants)
        {
            // The controller acts before the Tenants are back.
            let mut world = self.world.clone();
            world.change(change, *time)?;
            let tenants = std::mem::take(&mut world.tenants);
            world.settle(&mut next.trail)?;
            world.tenants = tenants;
            world.settle(&mut next.trail)?;
            next.looks_like(&world)?;
        }
        if changes.len() > 1 {
            let mut world = self.world.clone();
            for (time, change) in changes {
                world.plan_only()?;
                world.change(change, *time)?;
            }
            world.settle(&mut next.trail)?;
            next.agrees_with(&world)?;
        }
        if changes.len() > 2 {
            let mut world = self.world.clone();
            for index in 0..changes.len() {
                world.forget_all_but(&self.world, &self.outcomes);
                play(&mut world, changes, 1 << index, &mut next.trail)?;
            }
            next.agrees_with(&world)?;
        }
        // The previous tenant's objects do not wait for a successor that is held up.
        next.protected = &(&next.protected - &next.trail.deleted) - &next.trail.moved;
        // A shared object that is made anew is away for a moment, though it had been written.
        for due in next.due.values_mut() {
            due.retain(|key, _| !next.trail.deleted.contains(key));
        }
        changes.iter().for_each(|(_, change)| next.excuse(change));
        Ok(next)
    }

    /// As `next`, for a controller that may meet `changes` with no source from the hub, as after a start
    /// during an outage. It then keeps more, and knows less of who wants what. `None` if it ends otherwise.
    pub fn without_the_hub(&self, changes: &[Timed], next: &Self) -> Option<Self> {
        let (mut world, mut next) = (self.world.clone(), next.clone());
        world.is_hub_away = true;
        play(&mut world, changes, Selection::MAX, &mut next.trail).ok()?;
        next.protected = &next.protected & &claimed(&world).collect();
        world.is_hub_away = false;
        world.settle(&mut next.trail).ok()?;
        (world == next.world).then_some(next)
    }

    /// Going back to `saved`, the controller may for a moment act on either world.
    pub fn back_to(&self, saved: &Self) -> Result<Self, Undecided> {
        let (now, mut next) = (self.after(&[])?, saved.after(&[])?);
        next.protected = &next.protected & &now.protected;
        next.adopting.extend(now.adopting);
        next.trail.extend(now.trail);
        next.trail.backs_off = true;
        Ok(next)
    }

    /// A resource that cannot read its sources does not know what it wants, so an object that is
    /// on its way to that resource may be deleted first.
    pub fn protects(&self, key: Key, reads_fail: bool) -> bool {
        self.protected.contains(&key)
            && (!reads_fail || self.lasting.iter().any(|(claimed, _)| *claimed == key))
    }

    fn agrees_with(&self, world: &World) -> Result<(), Undecided> {
        match *world == self.world {
            true => Ok(()),
            false => Err(Undecided("the end depends on what is seen first")),
        }
    }

    /// As `agrees_with`, for what can be seen on the objects.
    fn looks_like(&self, world: &World) -> Result<(), Undecided> {
        let looks = |world: &World| {
            let contents = world.objects.iter().map(|(key, it)| (*key, it.content()));
            (Vec::from_iter(contents), Vec::from_iter(claims(world)))
        };
        match looks(world) == looks(&self.world) {
            true => Ok(()),
            false => self.agrees_with(world),
        }
    }

    /// Takes in one state that the controller may act on.
    fn note(
        &mut self,
        changes: &[Timed],
        seen: Selection,
        world: &World,
        outcomes: &BTreeMap<Id, Outcome>,
    ) {
        let adopting = world
            .resources
            .iter()
            .filter(|(_, resource)| resource.spec.adopt);
        self.adopting.extend(adopting.map(|(id, _)| *id));
        for (id, outcome) in outcomes {
            let edit = changes.iter().rposition(
                |(_, change)| matches!(change, Change::PutResource(edited, _) if edited == id),
            );
            // Ready speaks for the edit and for everything that came before it.
            if edit.is_some_and(|edit| seen.trailing_ones() as usize > edit) {
                let due = self
                    .due
                    .entry(*id)
                    .or_insert_with(|| outcome.in_place.clone());
                due.retain(|key, fields| outcome.in_place.get(key) == Some(fields));
            }
        }
    }

    /// Lifts the expectations that a change puts out of the controller's reach.
    fn excuse(&mut self, change: &Change) {
        let subject = Subject::of(change);
        for due in self.due.values_mut() {
            due.retain(|key, _| {
                subject != Subject::Object(*key)
                    && *change != Change::DeleteNamespace(key.namespace)
            });
        }
        if let Change::DeleteResource(id) = change {
            self.due.remove(id);
        }
        // Until the namespaces are back, no target wants a cluster-scoped object.
        if matches!(change, Change::RestoreBackup(_)) {
            self.protected.retain(|key| key.kind != Kind::ClusterRole);
        }
    }
}

fn claims(world: &World) -> impl Iterator<Item = (Key, Id)> {
    world.objects.iter().flat_map(|(key, object)| {
        let held = object
            .claimants()
            .filter(|(_, part)| part.claim == Claim::Held);
        held.map(|(id, _)| (*key, id))
    })
}

fn claimed(world: &World) -> impl Iterator<Item = Key> {
    claims(world).map(|(key, _)| key)
}
