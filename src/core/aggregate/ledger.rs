//! One resource's entries, and counts that follow their states.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    entry::Entry,
    state::{State, Trouble},
};
use crate::model::{GroupKind, Name, ObjectKey};

/// `T` is what the ledger's owner keeps beside each entry.
#[derive(Default)]
pub struct Ledger<T> {
    /// Boxed, because the tree's nodes are half empty.
    rows: BTreeMap<ObjectKey, Box<Row<T>>>,
    by_kind: HashMap<Arc<GroupKind>, usize>,
    /// Pending and failed entries and targets, by tenant namespace. The empty name is the rest.
    by_place: HashMap<Name, [usize; 2]>,
    totals: [usize; 2],
    dormant: usize,
    kept: usize,
    left_in_epoch: usize,
    has_closed: bool,
    /// The places whose trouble may have changed since `take_moved`.
    moved: Vec<Name>,
    /// The namespaces of the entries that were opened since `take_namespaces`.
    opened_in: Vec<Name>,
}

#[derive(Default)]
struct Row<T> {
    entry: Entry,
    beside: T,
    counted: Counted,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Counted {
    trouble: Option<Trouble>,
    place: Place,
    in_epoch: bool,
}

/// Where an entry's trouble holds up dependants.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Place {
    #[default]
    OwnNamespace,
    OutsideTenants,
    /// The entry waits for a Tenant, or for another resource, which may be a dependant.
    Nowhere,
}

impl<T: Default> Ledger<T> {
    pub fn get(&self, key: &ObjectKey) -> Option<&Entry> {
        self.rows.get(key).map(|row| &row.entry)
    }

    pub fn get_mut(&mut self, key: &ObjectKey) -> Option<(&mut Entry, &mut T)> {
        self.rows
            .get_mut(key)
            .map(|row| (&mut row.entry, &mut row.beside))
    }

    pub fn open(&mut self, key: &ObjectKey) -> (&mut Entry, &mut T) {
        let row = self.rows.entry(key.clone()).or_insert_with(|| {
            *self.by_kind.entry(key.group_kind.clone()).or_default() += 1;
            if self.opened_in.last() != Some(&key.namespace) {
                self.opened_in.push(key.namespace.clone());
            }
            Box::default()
        });
        (&mut row.entry, &mut row.beside)
    }

    pub fn close(&mut self, key: &ObjectKey) -> Option<T> {
        self.set_state(key, State::Dormant, Place::Nowhere);
        let row = self.rows.remove(key)?;
        self.dormant -= 1;
        self.has_closed = true;
        self.by_kind
            .entry(key.group_kind.clone())
            .and_modify(|count| *count -= 1);
        Some(row.beside)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        self.rows.iter().map(|(key, row)| (key, &row.entry))
    }

    pub fn keys_where(&self, chosen: impl Fn(&ObjectKey, &Entry) -> bool) -> Vec<ObjectKey> {
        let found = self.iter().filter(|(key, entry)| chosen(key, entry));
        found.map(|(key, _)| key.clone()).collect()
    }

    pub fn take_namespaces(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.opened_in)
    }

    pub fn keys_in(&self, namespace: &Name) -> impl Iterator<Item = &ObjectKey> {
        let from = self
            .rows
            .range(ObjectKey::first_in(namespace)..)
            .map(|(key, _)| key);
        from.take_while(|key| key.namespace == *namespace)
    }

    /// The number of entries whose namespace is not being deleted.
    pub fn live(&self) -> usize {
        self.rows.len() - self.dormant
    }

    /// The number of entries that are kept for some reason.
    pub fn kept(&self) -> usize {
        self.kept
    }

    /// Whether there has ever been an entry, apart from those whose namespace may be yet to be seen.
    pub fn was_used(&self) -> bool {
        self.has_closed || self.live() > 0
    }

    pub fn has_kind(&self, kind: &GroupKind) -> bool {
        self.by_kind.get(kind).is_some_and(|count| *count > 0)
    }

    pub fn total(&self, trouble: Trouble) -> usize {
        self.totals[trouble as usize]
    }

    /// Ready waits for this entry until it is no longer pending.
    pub fn join_epoch(&mut self, key: &ObjectKey) {
        if let Some(row) = self
            .rows
            .get_mut(key)
            .filter(|row| row.counted.trouble == Some(Trouble::Pending))
        {
            self.left_in_epoch += usize::from(!std::mem::replace(&mut row.counted.in_epoch, true));
        }
    }

    pub fn left_in_epoch(&self) -> usize {
        self.left_in_epoch
    }

    /// Returns whether the entry's trouble differs from what was last counted.
    pub fn set_state(&mut self, key: &ObjectKey, state: State, place: Place) -> bool {
        let Some(row) = self.rows.get_mut(key) else {
            return false;
        };
        self.dormant = self.dormant + usize::from(state == State::Dormant)
            - usize::from(row.entry.state == State::Dormant);
        let is_kept = |state: &State| usize::from(matches!(state, State::Kept(_)));
        self.kept = self.kept + is_kept(&state) - is_kept(&row.entry.state);
        row.entry.state = state;
        let (old, trouble) = (row.counted, row.entry.trouble());
        let new = Counted {
            trouble,
            place,
            in_epoch: old.in_epoch && trouble == Some(Trouble::Pending),
        };
        row.counted = new;
        self.left_in_epoch -= usize::from(old.in_epoch && !new.in_epoch);
        for (counted, present) in [(new, true), (old, false)]
            .into_iter()
            .filter(|_| old != new)
        {
            match (counted.trouble, counted.place) {
                (None, _) => {}
                (Some(trouble), Place::OwnNamespace) => {
                    self.tally(&key.namespace, trouble, present)
                }
                (Some(trouble), Place::OutsideTenants) => {
                    self.tally(&Name::default(), trouble, present)
                }
                (Some(trouble), Place::Nowhere) => {
                    step(&mut self.totals[trouble as usize], present)
                }
            }
        }
        old.trouble != trouble
    }

    /// Counts trouble that belongs to no entry, or with `present` false takes it back.
    pub fn tally(&mut self, place: &Name, trouble: Trouble, present: bool) {
        let counts = self.by_place.entry(place.clone()).or_default();
        step(&mut counts[trouble as usize], present);
        step(&mut self.totals[trouble as usize], present);
        if counts[trouble as usize] == usize::from(present) {
            self.moved.push(place.clone());
        }
        if *counts == [0, 0] {
            self.by_place.remove(place);
        }
    }

    pub fn trouble_in(&self, place: &str) -> Option<Trouble> {
        let [_, failed] = self.by_place.get(place)?;
        Some(if *failed > 0 {
            Trouble::Failed
        } else {
            Trouble::Pending
        })
    }

    pub fn take_moved(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.moved)
    }
}

fn step(count: &mut usize, up: bool) {
    *count = count.saturating_add_signed(if up { 1 } else { -1 });
}
