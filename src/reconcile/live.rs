//! The running controller, as the core sees it from one resource.

use std::sync::Arc;

use super::kinds::ReplicaKinds;
use crate::{
    aggregate::{CacheEntry, Trouble},
    decide::Want,
    engine::Engine,
    index::Handle,
    machine::News,
    model::{Failure, ObjectKey, ResourceId},
    objects::{DependencyState, Interest, Moved, Surroundings, dependency_problem},
    plan::CompiledSpec,
};

pub(super) struct Live {
    pub engine: Arc<Engine>,
    pub handle: Arc<Handle>,
    pub kinds: ReplicaKinds,
}

impl Live {
    /// Publishes whom the resource depends on, and returns what is wrong with that.
    pub fn depend_on(&self, spec: &CompiledSpec) -> Option<Failure> {
        let (directory, published) = (
            &self.engine.index.directory,
            self.handle.dependency_state.load_full(),
        );
        if published.depends_on != spec.depends_on {
            let mut state = DependencyState::clone(&published);
            state.depends_on.clone_from(&spec.depends_on);
            self.handle.dependency_state.store(Arc::new(state));
            directory.set_dependencies(&spec.id, &published.depends_on, &spec.depends_on);
        }
        dependency_problem(spec, |id| {
            Some(
                directory
                    .get(id)?
                    .dependency_state
                    .load()
                    .depends_on
                    .clone(),
            )
        })
    }

    pub fn tell_dependants(&self, state: &DependencyState, moved: &Moved) {
        let (directory, mut state) = (&self.engine.index.directory, state.clone());
        state
            .depends_on
            .clone_from(&self.handle.dependency_state.load().depends_on);
        self.handle.dependency_state.store(Arc::new(state));
        for dependant in directory.dependants_of(&self.handle.id) {
            directory.send(&dependant, News::Dependency(moved.clone()));
        }
    }
}

impl Surroundings for Live {
    fn cached(&self, key: &ObjectKey) -> Option<CacheEntry> {
        self.kinds.cached(key)
    }

    fn rivals(&self, key: &ObjectKey) -> Vec<Want> {
        self.engine.index.wants.rivals(key, &self.handle)
    }

    fn publish(&self, key: &ObjectKey, interest: Interest) {
        self.engine.index.wants.set(key, &self.handle, interest);
    }

    fn trouble_of(&self, dependency: &ResourceId, place: &str) -> Option<Trouble> {
        let found = self.engine.index.directory.get(dependency);
        found.map_or(Some(Trouble::Failed), |handle| {
            handle.dependency_state.load().trouble(place)
        })
    }
}
