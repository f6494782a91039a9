//! What keeps a resource from writing: a cordon, Capsule, its account, or a dependency.

use std::collections::{BTreeMap, HashMap};

use super::{
    World,
    case::Case,
    outcome::{Assessment, Obstacle},
};
use crate::{
    index::{Outlook, Trouble},
    model::{Failure, ObjectKey, ResourceId},
};

/// The namespace under which `dependsOn` counts an object. All outside tenants count as one.
pub fn place_of<'k>(world: &World, namespace: &'k str) -> &'k str {
    world.cluster.tenant_of(namespace).map_or("", |_| namespace)
}

/// What keeps the resource from writing this object.
pub fn hold(
    world: &World,
    assessment: &Assessment,
    case: &Case,
    outlooks: &HashMap<ResourceId, Outlook>,
) -> Option<Obstacle> {
    let (program, held) = (&assessment.program, |why: String| {
        Some(Obstacle::Held(Failure::new(why)))
    });
    if world
        .capsule_owners
        .as_ref()
        .is_some_and(|owners| owners.contains(&program.owner))
    {
        return held(
            "Capsule has a resource of this name; move it with `tenant-replicator migrate`".into(),
        );
    }
    if let Err(failure) = world
        .accounts
        .account_of(&program.id, program.service_account.as_ref())
    {
        return Some(Obstacle::Held(failure));
    }
    if assessment.resource.deleting {
        return None;
    }
    if program.cordoned {
        return held("the resource is cordoned".into());
    }
    if case.wanted.is_empty() && !assessment.plans.contains_key(&case.key.namespace) {
        return None;
    }
    let place = place_of(world, &case.key.namespace);
    let trouble = |id| {
        outlooks
            .get(id)
            .map_or(Some(Trouble::Failed), |outlook| outlook.trouble(place))
    };
    let unready = program
        .depends_on
        .iter()
        .rev()
        .filter_map(|id| Some((id, trouble(id)?)));
    match unready.max_by_key(|(_, trouble)| *trouble)? {
        (id, _) if !world.has_resource(id) => held(format!("dependency {} not found", id.name())),
        (id, Trouble::Failed) => held(format!("dependency {} is not ready", id.name())),
        (id, Trouble::Pending) => Some(Obstacle::Queued(Failure::new(format_args!(
            "waits for dependency {}",
            id.name()
        )))),
    }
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
    let unusable = assessment.resource.deleting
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
        Some((place_of(world, &case.key.namespace), trouble))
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
