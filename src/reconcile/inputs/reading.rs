//! Answers one plan from the cache, and records what that plan has read.

use std::{collections::HashSet, sync::Arc, time::Instant};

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
    may_go_on: &'a dyn Fn(usize) -> bool,
    used: HashSet<Input>,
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
    pub fn new(
        cache: &'a mut InputCache,
        due: &'a Due,
        may_go_on: &'a dyn Fn(usize) -> bool,
    ) -> Self {
        Self {
            cache,
            due,
            may_go_on,
            used: HashSet::new(),
            usage: Usage::default(),
        }
    }

    pub fn finish(self, is_whole: bool) -> Usage {
        self.cache.note_reads(&self.due.name, self.used, is_whole);
        self.usage
    }
}

impl Inputs for TargetInputs<'_> {
    fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>> {
        self.used.insert(Input::Kind(name.clone()));
        self.cache.kind(name)
    }

    fn objects(&mut self, query: &Query) -> Lookup<Sources> {
        let query = match self.cache.register(query) {
            Ok(query) => query,
            Err(unknown) => return Lookup::Failed(unknown),
        };
        self.used.insert(Input::Query(query.clone()));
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
        self.used.insert(self.cache.consult(namespace));
    }

    fn may_go_on(&self, scratch_bytes: usize) -> bool {
        (self.may_go_on)(scratch_bytes)
    }
}
