//! Answers one plan from the cache, and records what that plan has read.

use std::{sync::Arc, time::Instant};

use super::cache::{Input, InputCache};
use crate::{
    model::{Kind, Name, TypeName},
    objects::Due,
    plan::{
        Inputs, Lookup,
        source::{Query, Sources},
    },
};

pub struct TargetInputs<'a> {
    cache: &'a mut InputCache,
    due: &'a Due,
    used: Vec<Input>,
    usage: Usage,
}

#[derive(Default)]
pub struct Usage {
    /// When one of the plan's sources last vanished.
    pub vanished_at: Option<Instant>,
    /// A source has changed again since it was read.
    pub outdated: bool,
}

impl<'a> TargetInputs<'a> {
    pub fn new(cache: &'a mut InputCache, due: &'a Due) -> Self {
        Self {
            cache,
            due,
            used: Vec::new(),
            usage: Usage::default(),
        }
    }

    fn uses(&mut self, input: Input) {
        if !self.used.contains(&input) {
            self.used.push(input);
        }
    }

    pub fn finish(self) -> Usage {
        self.cache.note_reads(&self.due.name, self.used);
        self.usage
    }
}

impl Inputs for TargetInputs<'_> {
    fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>> {
        self.uses(Input::Kind(name.clone()));
        self.cache.kind(name)
    }

    fn objects(&mut self, query: &Query) -> Lookup<Sources> {
        let query = self.cache.register(query);
        self.uses(Input::Query(query.clone()));
        let Some(answer) = self
            .cache
            .answer(&query, self.due.since, self.due.cause.is_urgent())
        else {
            return Lookup::Pending;
        };
        self.usage.outdated |= answer.outdated;
        self.usage.vanished_at = self.usage.vanished_at.max(answer.vanished_at);
        answer.result
    }

    fn consults(&mut self, namespace: &Name) {
        self.uses(Input::Namespace(namespace.clone()));
    }
}
