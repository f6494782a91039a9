//! What is wrong with a resource's `dependsOn` itself.

use std::collections::HashSet;

use super::Program;
use crate::model::{Failure, ResourceId};

/// A missing dependency, or a cycle. `depends_on` gives `None` for a resource that does not exist.
pub fn problem(
    program: &Program,
    depends_on: impl Fn(&ResourceId) -> Option<Vec<ResourceId>>,
) -> Option<Failure> {
    let mut dependencies = program.depends_on.iter();
    if let Some(missing) = dependencies.find(|dependency| depends_on(dependency).is_none()) {
        return Some(not_found(missing));
    }
    let cycle = cycle(&program.id, depends_on)?;
    let names: Vec<_> = cycle.iter().map(ResourceId::name).collect();
    Some(Failure::new(format_args!(
        "dependency cycle: {}",
        names.join(" -> ")
    )))
}

pub fn not_found(dependency: &ResourceId) -> Failure {
    Failure::new(format_args!("dependency {} not found", dependency.name()))
}

pub fn not_ready(dependency: &ResourceId) -> Failure {
    Failure::new(format_args!("dependency {} not ready", dependency.name()))
}

/// A chain of dependencies from `id` back to itself.
fn cycle(
    id: &ResourceId,
    depends_on: impl Fn(&ResourceId) -> Option<Vec<ResourceId>>,
) -> Option<Vec<ResourceId>> {
    let (mut visited, mut chains) = (HashSet::new(), vec![vec![id.clone()]]);
    while let Some(chain) = chains.pop() {
        for dependency in chain.last().and_then(&depends_on).into_iter().flatten() {
            let longer = [chain.as_slice(), std::slice::from_ref(&dependency)].concat();
            if dependency == *id {
                return Some(longer);
            } else if visited.insert(dependency) {
                chains.push(longer);
            }
        }
    }
    None
}
