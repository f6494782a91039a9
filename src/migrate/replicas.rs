//! What a move needs to know of the replicas, and the statuses cannot tell.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;

use super::checks::Unlisted;
use super::entries::Object;
use super::progress::say;
use super::resource::{Id, Pair, Resource};
use crate::{
    inspect::{Connection, Depth, Files, Settings, World, assess, outcome::Assessment, unreadable},
    manifests::Manifest,
    model::{Failure, TypeName},
};

/// How many causes are told for one resource.
const SHOWN: usize = 3;

pub struct Inspector<'a> {
    pub connection: Connection,
    /// The controller's flags, for an API group.
    pub settings: &'a dyn Fn(&str) -> Settings,
    pub dry_runs: bool,
}

impl Inspector<'_> {
    /// The objects of the resources in `group`, if any status leaves some out.
    pub async fn unlisted(&self, group: &str, pairs: &[Pair]) -> anyhow::Result<Unlisted> {
        let mut olds = pairs.iter().filter_map(|pair| pair.old.as_ref());
        if !olds.any(Resource::is_truncated) {
            return Ok(Unlisted::new());
        }
        let objects = objects(&self.connection, &(self.settings)(group)).await;
        unless_forbidden(objects, "the objects that a status leaves out")
    }

    /// What the copies in `group` would be refused, and then the way past that.
    pub async fn refusals(
        &self,
        group: &str,
        moves: &[(&Resource, Resource)],
    ) -> anyhow::Result<Vec<String>> {
        if !self.dry_runs || moves.is_empty() {
            return Ok(Vec::new());
        }
        let found = refusals(&self.connection, &(self.settings)(group), moves).await;
        let mut lines = unless_forbidden(found, "the replicas")?;
        if !lines.is_empty() {
            lines.push("mend that, or add --skip-dry-runs to move in spite of it".into());
        }
        Ok(lines)
    }
}

/// A move needs no right on the replicas, so a check that the user may not make is only noted.
fn unless_forbidden<T: Default>(check: anyhow::Result<T>, what: &str) -> anyhow::Result<T> {
    check.or_else(|error| match unreadable(&error) {
        Some(cause) => {
            say(format_args!("note: {what} are not checked: {cause}"));
            Ok(T::default())
        }
        None => Err(error.context(format!("cannot check {what}"))),
    })
}

fn id_of(assessment: &Assessment) -> Id {
    let id = &assessment.spec.id;
    Id {
        namespace: id.namespace().map(str::to_owned),
        name: id.name().to_owned(),
    }
}

/// Every object of each resource in the group of `settings`, listed in its status or not.
async fn objects(connection: &Connection, settings: &Settings) -> anyhow::Result<Unlisted> {
    let no_files = Files::default();
    let world = World::load(Some(connection), settings, &no_files).await?;
    let keys = |assessment: Assessment| {
        let id = id_of(&assessment);
        (
            id,
            assessment
                .findings
                .into_iter()
                .map(|finding| finding.key)
                .collect(),
        )
    };
    Ok(assess(&world, Depth::Glance, None, None)
        .await?
        .into_iter()
        .map(keys)
        .collect())
}

/// What works for each old resource now, and would fail for its copy. One line for each cause.
async fn refusals(
    connection: &Connection,
    settings: &Settings,
    moves: &[(&Resource, Resource)],
) -> anyhow::Result<Vec<String>> {
    let manifest = |(_, copy): &(_, Resource)| {
        let types = copy.0.types.as_ref().context("the server names no kind")?;
        anyhow::Ok(Manifest {
            type_name: TypeName::new(&types.api_version, &types.kind),
            object: serde_json::to_value(&copy.0)?,
            place: copy.id().to_string(),
        })
    };
    let files = Files::new(moves.iter().map(manifest).collect::<Result<_, _>>()?, "");
    let world = World::load(Some(connection), settings, &files).await?;
    let olds: BTreeMap<_, _> = moves.iter().map(|(old, _)| (old.id(), old)).collect();
    let mut lines = Vec::new();
    for assessment in assess(&world, Depth::Glance, None, None).await? {
        let id = id_of(&assessment);
        let Some(old) = olds.get(&id).filter(|old| !old.is_cordoned()) else {
            continue;
        };
        let working_entries =
            || (old.entries().iter()).filter(|entry| entry["status"]["status"] != "False");
        let working: BTreeSet<_> = working_entries().map(Object::of).collect();
        let refused = world
            .refusals(&assessment, |key| working.contains(&Object::at(key)))
            .await;
        let refused = refused
            .iter()
            .map(|(key, failure)| (key.to_string(), failure));
        let served: BTreeSet<_> = (working_entries()
            .flat_map(|entry| ["namespace", "tenant"].map(|key| entry[key].as_str())))
        .flatten()
        .collect();
        let plans = assessment
            .plans
            .iter()
            .filter(|(target, _)| old.is_ready() || served.contains(&***target));
        let unplanned = plans.flat_map(|(target, plan)| {
            plan.failures
                .iter()
                .map(move |failure| (target.to_string(), failure))
        });
        lines.extend(summary(unplanned.chain(refused)).map(|cause| format!("{id}: {cause}")));
    }
    for note in world.notes() {
        say(format_args!("note: {note}"));
    }
    Ok(lines)
}

fn summary<'a>(
    failures: impl Iterator<Item = (String, &'a Failure)>,
) -> impl Iterator<Item = String> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for (place, failure) in failures {
        by_cause.entry(&*failure.message).or_default().push(place);
    }
    let unshown = by_cause.len().checked_sub(SHOWN).filter(|count| *count > 0);
    let line = |(cause, places): (_, Vec<_>)| match places.len() - 1 {
        0 => format!("its copy would fail at {}: {cause}", places[0]),
        more => format!(
            "its copy would fail at {} and {more} more: {cause}",
            places[0]
        ),
    };
    (by_cause.into_iter().take(SHOWN).map(line))
        .chain(unshown.map(|count| format!("and {count} more failures")))
}
