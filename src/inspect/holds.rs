//! What keeps a resource from writing: a cordon, Capsule, its account, or a dependency.

use std::collections::{BTreeMap, HashMap};

use super::{
    World,
    case::Case,
    outcome::{Assessment, Obstacle},
};
use crate::{
    api::status::{READY, Truth},
    index::{Outlook, Trouble, worst_dependency},
    model::{Failure, ObjectKey, ResourceId},
    plan::dependencies,
};

pub enum Hold {
    /// Nothing of the resource is written.
    Resource(Obstacle),
    Dependency(Obstacle),
}

impl Hold {
    pub fn obstacle(&self) -> &Obstacle {
        let (Self::Resource(obstacle) | Self::Dependency(obstacle)) = self;
        obstacle
    }
}

/// What keeps the resource from writing this object.
pub fn hold(
    world: &World,
    assessment: &Assessment,
    case: &Case,
    outlooks: &HashMap<ResourceId, Outlook>,
) -> Option<Hold> {
    let program = &assessment.program;
    let held = |why: Failure| Some(Hold::Resource(Obstacle::Held(why)));
    if world
        .capsule_owners
        .as_ref()
        .is_some_and(|owners| owners.contains(&program.owner))
    {
        return held(Failure::new(
            "Capsule has a resource of this name; move it with `tenant-replicator migrate`",
        ));
    }
    if let Err(failure) = world
        .accounts
        .account_of(&program.id, program.service_account.as_ref())
    {
        return held(failure);
    }
    if assessment.resource.deleting {
        return None;
    }
    if program.cordoned {
        return held(Failure::new("the resource is cordoned"));
    }
    if case.wanted.is_empty() && !assessment.plans.contains_key(&case.key.namespace) {
        return None;
    }
    let place = world.cluster.place_of(&case.key.namespace);
    let trouble = |id: &ResourceId| Some(outlooks.get(id)?.trouble(place));
    let (id, trouble) = worst_dependency(&program.depends_on, trouble)?;
    Some(Hold::Dependency(match trouble {
        _ if !world.has_resource(id) => Obstacle::Held(dependencies::not_found(id)),
        Trouble::Failed => Obstacle::Held(dependencies::not_ready(id)),
        Trouble::Pending => Obstacle::Queued(Failure::new(format_args!(
            "waits for dependency {}",
            id.name()
        ))),
    }))
}

/// With `as_it_is`, what the controller has failed at counts as failed, and not as yet to be done.
pub fn outlook(
    world: &World,
    assessment: &Assessment,
    cases: &BTreeMap<ObjectKey, Case>,
    as_it_is: bool,
) -> Outlook {
    let recorded = as_it_is.then(|| assessment.recorded_failures());
    let program = &assessment.program;
    let verdict = assessment
        .resource
        .status()
        .condition(READY)
        .map(|ready| ready.status);
    let never_ran = program.cordoned && verdict.is_none_or(|verdict| verdict == Truth::Unknown);
    let unusable = assessment.resource.deleting
        || never_ran
        || !assessment.problems.is_empty()
        || !program.knows_its_targets();
    let incomplete = assessment
        .plans
        .values()
        .filter(|plan| !plan.incomplete.is_empty());
    let targets = incomplete.map(|plan| {
        (
            plan.target
                .namespace
                .as_ref()
                .map_or("", |namespace| &*namespace.name),
            Trouble::Failed,
        )
    });
    let objects = cases.values().filter_map(|case| {
        let trouble = match case.obstacle {
            Some(Obstacle::Refused(_) | Obstacle::Held(_)) => Trouble::Failed,
            _ if case.effects.is_empty() => return None,
            _ if recorded
                .as_ref()
                .is_some_and(|failed| failed.contains_key(&case.key)) =>
            {
                Trouble::Failed
            }
            _ => Trouble::Pending,
        };
        Some((world.cluster.place_of(&case.key.namespace), trouble))
    });
    let mut outlook = Outlook {
        everywhere: unusable.then_some(Trouble::Failed),
        ..Outlook::default()
    };
    for (place, trouble) in targets.chain(objects) {
        let worst = outlook.places.entry(place.into()).or_insert(trouble);
        *worst = trouble.max(*worst);
        outlook.failed_places += usize::from(trouble == Trouble::Failed);
    }
    outlook
}
