//! Decides, before anything is written, which resources may move.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use kube::ResourceExt;

use super::entries::{self, Object};
use super::resource::{Id, MIGRATING, Pair, Resource};
use super::selection::Selection;
use super::spec;
use super::step::Route;
use crate::{
    model::{ObjectKey, marks},
    plan::CompiledSpec,
};

#[derive(Debug, PartialEq)]
pub enum Eligibility {
    Move,
    /// Not moved, and no obstacle to the others.
    Leave(&'static str),
    Refuse(String),
}

/// The objects of the old resources, where a status may not list them all.
pub type Unlisted = BTreeMap<Id, Vec<ObjectKey>>;

/// A verdict for each selected pair.
pub fn judge<'a>(
    route: Route,
    selection: &Selection,
    pairs: &'a [Pair],
    unlisted: &Unlisted,
) -> Vec<(&'a Pair, Eligibility)> {
    let staying = pairs
        .iter()
        .filter(|pair| !selection.includes(&pair.id) || reason_to_leave(pair).is_some())
        .filter_map(|pair| pair.old.as_ref());
    let staying = Staying::new(staying, unlisted);
    let verdict = |pair: &Pair| {
        if let Some(why) = reason_to_leave(pair) {
            return Eligibility::Leave(why);
        }
        let Some(old) = &pair.old else {
            return Eligibility::Move;
        };
        let obstacle =
            obstacle(route, old, pair.new.as_ref()).or_else(|| staying.tie_to(old, unlisted));
        obstacle.map_or(Eligibility::Move, Eligibility::Refuse)
    };
    pairs
        .iter()
        .filter(|pair| selection.includes(&pair.id))
        .map(|pair| (pair, verdict(pair)))
        .collect()
}

fn reason_to_leave(pair: &Pair) -> Option<&'static str> {
    match (&pair.old, &pair.new) {
        (None, Some(new)) if new.has_annotation(MIGRATING) => None,
        (None, _) => Some("already there"),
        (Some(old), _) if old.is_deleting() && !old.is_released() => {
            Some("left alone, because it is being deleted")
        }
        (Some(old), _) if is_replica(old) => {
            Some("left alone, because it is a replica: change the resource that makes it")
        }
        _ => None,
    }
}

fn is_replica(resource: &Resource) -> bool {
    let managed_by = resource.0.labels().get(marks::MANAGED_BY);
    managed_by.is_some_and(|value| value == marks::REPLICATIONS)
}

fn obstacle(route: Route, old: &Resource, new: Option<&Resource>) -> Option<String> {
    if let Some(problem) = new.and_then(|new| unfit_successor(old, new)) {
        return Some(problem);
    }
    if old.has_annotation(marks::ROLLOUT) {
        return Some(
            "a change is going by stages, which its copy would skip; let that end first".into(),
        );
    }
    let size = entries::too_many_to_list(old).filter(|_| route.back)?;
    Some(format!(
        "its {size} entries would not fit in Capsule's status; split it into smaller resources"
    ))
}

/// Fails if our controller would find fault with the spec, such as a function that only Capsule has.
pub fn servable(group: &str, copy: &Resource) -> anyhow::Result<()> {
    let copy = crate::stored::Resource::decode(group, &serde_json::to_string(&copy.0)?)?;
    match CompiledSpec::compile(&copy).problems.first() {
        Some(problem) => bail!("tenant-replicator could not serve it: {problem}"),
        None => Ok(()),
    }
}

/// The account that a TenantResource acts as, if it is one that it will not have with us.
pub fn account_lost(old: &Resource) -> Option<String> {
    let (home, account) = (old.0.namespace()?, &old.status()["serviceAccount"]);
    let (namespace, name) = account["namespace"]
        .as_str()
        .zip(account["name"].as_str())?;
    (namespace != home).then(|| format!("{namespace}/{name}"))
}

/// Why `new` cannot take the place of `old`.
pub fn unfit_successor(old: &Resource, new: &Resource) -> Option<String> {
    if new.is_deleting() {
        return Some(
            "its namesake in the other group is being deleted; let that finish first".to_owned(),
        );
    }
    let path = spec::first_difference(&old.original_spec(), &new.original_spec())?;
    Some(format!(
        "its namesake in the other group differs at {path}; make the two agree"
    ))
}

fn objects_of<'a>(
    resource: &'a Resource,
    unlisted: &'a Unlisted,
) -> impl Iterator<Item = Object<'a>> {
    let unlisted = unlisted.get(&resource.id()).into_iter().flatten();
    (resource.entries().iter().map(Object::of)).chain(unlisted.map(Object::at))
}

/// The resources that remain with the old controller.
#[derive(Default)]
struct Staying<'a> {
    ids: BTreeSet<Id>,
    by_dependency: BTreeMap<Id, Id>,
    by_object: BTreeMap<Object<'a>, Id>,
}

impl<'a> Staying<'a> {
    fn new(resources: impl Iterator<Item = &'a Resource>, unlisted: &'a Unlisted) -> Self {
        let mut staying = Self::default();
        for resource in resources {
            let id = resource.id();
            let dependencies = resource.dependencies().map(|on| (on, id.clone()));
            staying.by_dependency.extend(dependencies);
            let objects = objects_of(resource, unlisted);
            staying
                .by_object
                .extend(objects.map(|object| (object, id.clone())));
            staying.ids.insert(id);
        }
        staying
    }

    /// `dependsOn` does not reach across groups, and two controllers must not share an object.
    fn tie_to(&self, moving: &Resource, unlisted: &Unlisted) -> Option<String> {
        let tie = if let Some(id) = moving.dependencies().find(|id| self.ids.contains(id)) {
            format!("it depends on {id}")
        } else if let Some(id) = self.by_dependency.get(&moving.id()) {
            format!("it is a dependency of {id}")
        } else {
            objects_of(moving, unlisted).find_map(|object| {
                let id = self.by_object.get(&object)?;
                Some(format!("it shares {object} with {id}"))
            })?
        };
        Some(format!(
            "{tie}, which would stay behind; move them together"
        ))
    }
}
