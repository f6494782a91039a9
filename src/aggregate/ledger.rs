//! One resource's entries, and counts that follow their states.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::Entry;
use crate::{
    index::Trouble,
    model::{GroupKind, Name, ObjectKey},
    worker::Lane,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// In place, or failed and resting.
    #[default]
    Idle,
    Queued(Lane),
    Running,
    /// Waits for every resource to have planned.
    Settling,
    /// Waits for something that is under way: a rival, a sibling, a watch, a dependency.
    Waiting,
    /// Waits for a dependency that has failed.
    Blocked,
    /// Unwanted, but kept for now.
    Kept,
    /// Its namespace is going, and takes it along.
    Dormant,
}

/// How an entry is counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    state: State,
    trouble: Option<Trouble>,
    place: Place,
}

/// Where an entry's trouble holds up dependants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Place {
    #[default]
    OwnNamespace,
    OutsideTenants,
    /// It waits for another resource, which may be a dependant.
    Nowhere,
}

#[derive(Default)]
pub struct Ledger {
    /// Boxed, because the tree's nodes are half empty.
    entries: BTreeMap<ObjectKey, Box<Entry>>,
    by_kind: HashMap<Arc<GroupKind>, usize>,
    /// Pending and failed entries and targets, by tenant namespace. The empty name is the rest.
    unfinished: HashMap<Name, [usize; 2]>,
    totals: [usize; 2],
    dormant: usize,
    /// The places whose trouble may have changed since `take_moved`.
    moved: Vec<Name>,
}

impl Entry {
    pub fn state(&self) -> State {
        self.standing.state
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.standing.trouble
    }
}

impl Ledger {
    pub fn get(&self, key: &ObjectKey) -> Option<&Entry> {
        self.entries.get(key).map(|entry| &**entry)
    }

    pub fn get_mut(&mut self, key: &ObjectKey) -> Option<&mut Entry> {
        self.entries.get_mut(key).map(|entry| &mut **entry)
    }

    pub fn open(&mut self, key: &ObjectKey) -> &mut Entry {
        self.entries.entry(key.clone()).or_insert_with(|| {
            *self.by_kind.entry(key.group_kind.clone()).or_default() += 1;
            Box::default()
        })
    }

    pub fn close(&mut self, key: &ObjectKey) -> Option<Box<Entry>> {
        self.count(key, Standing::default());
        let entry = self.entries.remove(key)?;
        self.by_kind
            .entry(key.group_kind.clone())
            .and_modify(|count| *count -= 1);
        Some(entry)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        self.entries.iter().map(|(key, entry)| (key, &**entry))
    }

    pub fn keys_where(&self, chosen: impl Fn(&ObjectKey, &Entry) -> bool) -> Vec<ObjectKey> {
        self.iter()
            .filter(|(key, entry)| chosen(key, entry))
            .map(|(key, _)| key.clone())
            .collect()
    }

    pub fn in_namespace<'a>(
        &'a self,
        namespace: &'a Name,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a Entry)> {
        let from = self
            .entries
            .range(ObjectKey::first_in(namespace)..)
            .map(|(key, entry)| (key, &**entry));
        from.take_while(move |(key, _)| key.namespace == *namespace)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The entries whose namespace is not going.
    pub fn live(&self) -> usize {
        self.entries.len() - self.dormant
    }

    /// Whether nothing is left that we would have to clean up.
    pub fn is_clear(&self) -> bool {
        self.live() == 0
    }

    pub fn has_kind(&self, kind: &GroupKind) -> bool {
        self.by_kind.get(kind).is_some_and(|count| *count > 0)
    }

    pub fn total(&self, trouble: Trouble) -> usize {
        self.totals[trouble as usize]
    }

    pub fn set_state(&mut self, key: &ObjectKey, state: State, outside_tenants: bool) {
        let Some(entry) = self.get_mut(key) else {
            return;
        };
        let trouble = match state {
            State::Dormant => None,
            _ if state == State::Blocked || entry.failures().next().is_some() => {
                Some(Trouble::Failed)
            }
            State::Idle | State::Kept if entry.due.is_none() => None,
            _ => Some(Trouble::Pending),
        };
        entry.behind &= trouble == Some(Trouble::Pending);
        let place = match (entry.awaits_heir, outside_tenants) {
            (true, _) => Place::Nowhere,
            (_, true) => Place::OutsideTenants,
            _ => Place::OwnNamespace,
        };
        self.count(
            key,
            Standing {
                state,
                trouble,
                place,
            },
        );
    }

    /// Counts trouble that belongs to no entry, or with `present` false takes it back.
    pub fn tally(&mut self, place: &Name, trouble: Trouble, present: bool) {
        let counts = self.unfinished.entry(place.clone()).or_default();
        step(&mut counts[trouble as usize], present);
        step(&mut self.totals[trouble as usize], present);
        if counts[trouble as usize] == usize::from(present) {
            self.moved.push(place.clone());
        }
        if *counts == [0, 0] {
            self.unfinished.remove(place);
        }
    }

    pub fn trouble_in(&self, place: &str) -> Option<Trouble> {
        self.unfinished.get(place).map(|[_, failed]| {
            if *failed > 0 {
                Trouble::Failed
            } else {
                Trouble::Pending
            }
        })
    }

    pub fn take_moved(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.moved)
    }

    fn count(&mut self, key: &ObjectKey, new: Standing) {
        let Some(entry) = self.get_mut(key) else {
            return;
        };
        let old = std::mem::replace(&mut entry.standing, new);
        self.dormant = self.dormant + usize::from(new.state == State::Dormant)
            - usize::from(old.state == State::Dormant);
        if (old.trouble, old.place) == (new.trouble, new.place) {
            return;
        }
        for (standing, present) in [(new, true), (old, false)] {
            let Some(trouble) = standing.trouble else {
                continue;
            };
            match standing.place {
                Place::OwnNamespace => self.tally(&key.namespace, trouble, present),
                Place::OutsideTenants => self.tally(&Name::default(), trouble, present),
                Place::Nowhere => step(&mut self.totals[trouble as usize], present),
            }
        }
    }
}

fn step(count: &mut usize, up: bool) {
    *count = count.saturating_add_signed(if up { 1 } else { -1 });
}
