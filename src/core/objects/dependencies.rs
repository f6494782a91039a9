//! `dependsOn`: what is wrong with the list itself, and where a dependency has work left.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use super::context::Context;
use crate::{
    aggregate::Trouble,
    model::{Failure, Name, Reason, ResourceId},
    plan::CompiledSpec,
};

/// Where a resource has work left, for those that depend on it.
#[derive(Clone, Debug)]
pub struct DependencyState {
    pub depends_on: Vec<ResourceId>,
    everywhere: Option<Trouble>,
    /// By tenant namespace. The empty name stands for everything outside them.
    places: imbl::HashMap<Name, Trouble>,
    failed_places: usize,
    /// Pending work will not get done.
    cordoned: bool,
}

/// Where dependants must look again.
#[derive(Clone)]
pub enum Moved {
    In(Arc<[Name]>),
    Everywhere,
}

impl DependencyState {
    pub fn everywhere(trouble: Trouble, depends_on: Vec<ResourceId>) -> Self {
        Self {
            depends_on,
            everywhere: Some(trouble),
            places: imbl::HashMap::new(),
            failed_places: 0,
            cordoned: false,
        }
    }

    /// What a dependant meets in `place`. Outside tenant namespaces it waits for everything.
    pub fn trouble(&self, place: &str) -> Option<Trouble> {
        let local = match place {
            "" if self.failed_places > 0 => Some(Trouble::Failed),
            "" => (!self.places.is_empty()).then_some(Trouble::Pending),
            place => self.places.get(place).max(self.places.get("")).copied(),
        };
        self.everywhere.max(local.map(|trouble| {
            if self.cordoned {
                Trouble::Failed
            } else {
                trouble
            }
        }))
    }

    /// `has_run` is whether the status has ever had a verdict.
    pub(super) fn update(
        &mut self,
        cx: &Context,
        has_run: bool,
        places: impl Iterator<Item = (Name, Option<Trouble>)>,
    ) -> Option<Moved> {
        let spec = &cx.spec;
        let unusable = cx.resource.deleting
            || cx.dependency_problem.is_some()
            || cx.account.is_err()
            || !spec.knows_its_targets()
            || spec
                .own_tenant(&cx.cluster)
                .is_some_and(|tenant| tenant.is_err())
            || spec.cordoned && !has_run;
        // A dependant that has waited for us passed the barrier before this spec was seen.
        let unplanned = (!cx.targets.spec_planned()).then_some(Trouble::Pending);
        let before = (self.everywhere, self.cordoned, self.trouble(""));
        (self.everywhere, self.cordoned) = (
            unusable.then_some(Trouble::Failed).or(unplanned),
            spec.cordoned,
        );
        let moved: Vec<_> = places
            .filter_map(|(place, new)| {
                let old = match new {
                    Some(new) => self.places.insert(place.clone(), new),
                    None => self.places.remove(&place),
                };
                let failed = |trouble| usize::from(trouble == Some(Trouble::Failed));
                self.failed_places = self.failed_places + failed(new) - failed(old);
                (old != new).then_some(place)
            })
            .collect();
        if before != (self.everywhere, self.cordoned, self.trouble(""))
            || moved.iter().any(|place| place.is_empty())
        {
            return Some(Moved::Everywhere);
        }
        (!moved.is_empty()).then(|| Moved::In(moved.into()))
    }
}

/// A missing dependency, or a cycle. `depends_on` gives `None` for a resource that does not exist.
pub fn dependency_problem(
    spec: &CompiledSpec,
    depends_on: impl Fn(&ResourceId) -> Option<Vec<ResourceId>>,
) -> Option<Failure> {
    let why = match spec
        .depends_on
        .iter()
        .find(|dependency| depends_on(dependency).is_none())
    {
        Some(missing) => format!("dependency {} not found", missing.name()),
        None => {
            let cycle = cycle(&spec.id, depends_on)?;
            let names: Vec<_> = cycle.iter().map(ResourceId::name).collect();
            format!("dependency cycle: {}", names.join(" -> "))
        }
    };
    Some(Failure::new(Reason::DependencyNotReady, why))
}

pub fn not_ready(dependency: &ResourceId) -> Failure {
    Failure::new(
        Reason::DependencyNotReady,
        format_args!("dependency {} not ready", dependency.name()),
    )
}

/// A chain of dependencies from `id` back to itself.
fn cycle(
    id: &ResourceId,
    depends_on: impl Fn(&ResourceId) -> Option<Vec<ResourceId>>,
) -> Option<Vec<ResourceId>> {
    let (mut reached_from, mut next) = (HashMap::new(), vec![id.clone()]);
    while let Some(last) = next.pop() {
        for dependency in depends_on(&last).into_iter().flatten() {
            if dependency == *id {
                let back = std::iter::successors(Some(&last), |link| reached_from.get(*link));
                let mut chain: Vec<_> = [id].into_iter().chain(back).cloned().collect();
                chain.reverse();
                return Some(chain);
            } else if let Entry::Vacant(unvisited) = reached_from.entry(dependency.clone()) {
                unvisited.insert(last.clone());
                next.push(dependency);
            }
        }
    }
    None
}
