//! The line for the pool, and the one table of what objects wait for.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    num::NonZeroU64,
    time::Instant,
};

use crate::{
    aggregate::{Lane, Ledger},
    decide::Wait,
    model::{ObjectKey, cluster::Member},
};

pub type Entries = Ledger<Booking>;

/// What is kept beside each entry to schedule it.
#[derive(Default)]
pub struct Booking {
    /// Its place in line. It keeps that through a wait, so that a source which changes all the
    /// time cannot starve the last namespaces.
    pub(super) number_in_line: Option<NonZeroU64>,
    /// The round of the barrier that must complete before the object counts as settled.
    pub(super) round: u32,
    /// The object is unwanted, and has waited for another resource.
    pub(super) listens: bool,
    /// The object has failed, and has not been in place since.
    pub(super) has_failed: bool,
    /// The hash of the interest that other resources have been told.
    pub(super) published: Option<NonZeroU64>,
}

#[derive(Default)]
pub(super) struct Schedule {
    lanes: [BTreeMap<NonZeroU64, ObjectKey>; 3],
    numbers_given: u64,
    /// An object that has moved on stays here until its wait ends. Looking at it again is harmless.
    waits: BTreeSet<(Wait, Option<ObjectKey>)>,
    /// The objects to look at again.
    pub due: VecDeque<ObjectKey>,
    /// What objects have begun to wait for, until the caller takes it.
    pub awaited: Vec<Member>,
    /// Waits at the barrier are numbered, so that one serves every object that needs it.
    rounds_started: u32,
    rounds_completed: u32,
}

impl Schedule {
    pub fn enqueue(&mut self, lane: Lane, key: &ObjectKey, booking: &mut Booking) {
        self.numbers_given += 1;
        let number = booking
            .number_in_line
            .get_or_insert(NonZeroU64::MIN.saturating_add(self.numbers_given));
        self.lanes[lane as usize].insert(*number, key.clone());
    }

    pub fn dequeue(&mut self, lane: Lane, booking: &Booking) {
        booking
            .number_in_line
            .and_then(|number| self.lanes[lane as usize].remove(&number));
    }

    pub fn first_in(&self, lane: Lane) -> Option<&ObjectKey> {
        self.lanes[lane as usize].values().next()
    }

    pub fn wait(&mut self, wait: Wait, key: &ObjectKey) {
        match &wait {
            Wait::Tenant(name) => self.awaited.push(Member::Tenant(name.clone())),
            Wait::Namespace(name) => self.awaited.push(Member::Namespace(name.clone())),
            _ => {}
        }
        // A change among rivals names its object, and an edit has every object looked at.
        if !matches!(wait, Wait::Rival | Wait::Uncordon) {
            self.waits.insert((wait, Some(key.clone())));
        }
    }

    pub fn is_awaited(&self, wait: &Wait) -> bool {
        let first = self.waits.range((wait.clone(), None)..).next();
        first.is_some_and(|(found, _)| found == wait)
    }

    pub fn has_waits(&self) -> bool {
        !self.waits.is_empty()
    }

    /// Takes the objects whose waits come from `first` on, for as long as `is_over` holds.
    pub fn take_waiting(&mut self, first: Wait, is_over: impl Fn(&Wait) -> bool) -> Vec<ObjectKey> {
        let found = self
            .waits
            .range((first, None)..)
            .take_while(|(wait, _)| is_over(wait));
        let found: Vec<_> = found.cloned().collect();
        found
            .into_iter()
            .filter_map(|row| self.waits.take(&row)?.1)
            .collect()
    }

    pub fn wake(&mut self, wait: &Wait) {
        let keys = self.take_waiting(wait.clone(), |other| other == wait);
        self.due.extend(keys);
    }

    /// `Wait::Until` sorts before every other wait.
    pub fn next_timer(&self) -> Option<Instant> {
        match self.waits.first()? {
            (Wait::Until(at), _) => Some(*at),
            _ => None,
        }
    }

    /// The object is settled only once every resource has planned the changes seen so far.
    pub fn unsettle(&self, booking: &mut Booking) {
        booking.round = self.rounds_started + 1;
    }

    pub fn is_settled(&self, booking: &Booking) -> bool {
        booking.round <= self.rounds_completed
    }

    pub fn start_round(&mut self) -> bool {
        let starts =
            self.rounds_started == self.rounds_completed && self.is_awaited(&Wait::Barrier);
        self.rounds_started += u32::from(starts);
        starts
    }

    pub fn complete_round(&mut self) {
        self.rounds_completed = self.rounds_started;
        self.wake(&Wait::Barrier);
    }
}
