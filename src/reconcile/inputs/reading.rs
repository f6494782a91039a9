//! Answers one plan from the cache, and records what that plan has read.

use std::{sync::Arc, time::Instant};

use super::{Input, InputCache};
use crate::{
    model::{Kind, Name, TypeName},
    plan::{
        Inputs, Lookup,
        source::{Query, Sources},
    },
    watch::Health,
};

/// The inputs of one plan.
pub struct TargetInputs<'a> {
    cache: &'a mut InputCache,
    since: Instant,
    urgent: bool,
    used: Vec<Input>,
    usage: Usage,
}

#[derive(Default)]
pub struct Usage {
    /// When one of its sources last vanished.
    pub vanished_at: Option<Instant>,
    /// A source has changed again since it was read.
    pub outdated: bool,
}

impl InputCache {
    pub fn for_target(&mut self, since: Instant, urgent: bool) -> TargetInputs<'_> {
        TargetInputs {
            cache: self,
            since,
            urgent,
            used: Vec::new(),
            usage: Usage::default(),
        }
    }
}

impl TargetInputs<'_> {
    fn uses(&mut self, input: Input) {
        if !self.used.contains(&input) {
            self.used.push(input);
        }
    }

    /// Records what `target` has read, in place of what it read before.
    pub fn finish(self, target: &Name) -> Usage {
        let Self {
            cache,
            mut used,
            usage,
            ..
        } = self;
        let before = cache.by_target.remove(target).unwrap_or_default();
        for input in used.iter().filter(|input| !before.contains(input)) {
            cache
                .readers
                .entry(input.clone())
                .or_default()
                .insert(target.clone());
        }
        for input in before.iter().filter(|input| !used.contains(input)) {
            if cache
                .readers
                .get_mut(input)
                .is_some_and(|readers| readers.remove(target) && readers.is_empty())
            {
                cache.forget(input);
            }
        }
        if !used.is_empty() {
            used.shrink_to_fit();
            cache.by_target.insert(target.clone(), used);
        }
        usage
    }
}

impl Inputs for TargetInputs<'_> {
    fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>> {
        self.uses(Input::Kind(name.clone()));
        let lookup = self
            .cache
            .kinds
            .entry(name.clone())
            .or_insert(Lookup::Pending)
            .clone();
        if lookup == Lookup::Pending {
            self.cache.load(Input::Kind(name.clone()), true);
        }
        lookup
    }

    fn objects(&mut self, query: &Query) -> Lookup<Sources> {
        let query = self.cache.register(query);
        self.uses(Input::Query(query.clone()));
        let cache = &mut *self.cache;
        let (Some(state), Some(watched)) = (
            cache.queries.get_mut(&query),
            cache.watches.get(&query.watched),
        ) else {
            return Lookup::Pending;
        };
        let from_watch = cache.account.is_none()
            && !matches!(watched.watch.snapshot().health, Health::Denied(_));
        if from_watch && matches!(state.result, Lookup::Pending) {
            state.set(watched.lookup(&query).unwrap_or(Lookup::Pending));
            state.awaited |= matches!(state.result, Lookup::Pending);
        }
        if !from_watch && state.read_at.is_none_or(|at| at < self.since) {
            cache.load(Input::Query(query), self.urgent);
            return Lookup::Pending;
        }
        self.usage.outdated |= !from_watch && state.doubted_at > state.read_at;
        self.usage.vanished_at = self.usage.vanished_at.max(state.vanished_at);
        state.result.clone()
    }

    fn consults(&mut self, namespace: &Name) {
        self.uses(Input::Namespace(namespace.clone()));
    }
}
