//! The objects that wait for the pool, and the rounds of the barrier.

use std::{collections::BTreeMap, num::NonZeroU64};

use crate::{
    aggregate::{Lane, Ledger},
    model::ObjectKey,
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
    /// Stands for the UID of the object whose other claimants have been waited for.
    pub(super) met: u16,
    /// The object is unwanted, and has waited for another resource.
    pub(super) listens: bool,
    /// The object has failed, and has not been in place since.
    pub(super) has_failed: bool,
    /// The hash of the interest that other resources have been told.
    pub(super) published: Option<NonZeroU64>,
}

#[derive(Default)]
pub(super) struct Line {
    lanes: [BTreeMap<NonZeroU64, ObjectKey>; 3],
    numbers_given: u64,
    /// Waits at the barrier are numbered, so that one serves every object that needs it.
    rounds_started: u32,
    rounds_completed: u32,
}

impl Line {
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

    /// The object is settled only once every resource has planned the changes seen so far.
    pub fn unsettle(&self, booking: &mut Booking) {
        booking.round = self.rounds_started + 1;
    }

    pub fn is_settled(&self, booking: &Booking) -> bool {
        booking.round <= self.rounds_completed
    }

    pub fn start_round(&mut self) -> bool {
        let starts = self.rounds_started == self.rounds_completed;
        self.rounds_started += u32::from(starts);
        starts
    }

    pub fn complete_round(&mut self) {
        self.rounds_completed = self.rounds_started;
    }
}
