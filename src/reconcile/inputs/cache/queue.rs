//! The reads that wait to start, are in flight, or wait for a retry.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use crate::{
    model::{Name, TypeName},
    plan::source::Query,
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Input {
    Kind(TypeName),
    Query(Arc<Query>),
    Namespace(Name),
}

#[derive(Default)]
pub(super) struct Queue {
    pub to_load: VecDeque<Input>,
    /// What is in `to_load`, or in flight.
    pub loading: HashSet<Input>,
    pub in_flight: usize,
    pub retries: HashMap<Input, Instant>,
    pub next_retry: Option<Instant>,
}

impl Queue {
    pub fn has(&self, input: &Input) -> bool {
        self.loading.contains(input)
    }

    pub fn push(&mut self, input: Input, urgent: bool) {
        if self.loading.insert(input.clone()) {
            if urgent {
                self.to_load.push_front(input)
            } else {
                self.to_load.push_back(input)
            }
        }
    }

    pub fn cancel_retry(&mut self, input: &Input) {
        self.retries.remove(input);
    }
}
