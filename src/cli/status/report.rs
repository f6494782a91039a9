//! One look at the chosen resources: at their replicas if those can be read, and else at their statuses.

use std::sync::Arc;

use serde::Serialize;

use super::args::Args;
use crate::{
    api::status::{HistoryEntry, SourceVersion, Status},
    inspect::{
        Connection, Counts, Depth, Files, Settings, World, assess,
        groups::{Fate, Group, Verb},
        outcome::Assessment,
        reported, unreadable,
    },
    model::cluster::Cluster,
    stored::Resource,
};

#[derive(Serialize)]
pub(super) struct Report {
    pub resource: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// All but what is in place.
    pub groups: Vec<Group>,
    /// Oldest first.
    pub history: Vec<Arc<HistoryEntry>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceVersion>,
    /// The earliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub certificates: Vec<Certificate>,
    /// The replicas have a version that the status does not tell of yet.
    #[serde(skip)]
    pub lags: bool,
}

#[derive(Serialize)]
pub(super) struct Certificate {
    pub source: String,
    pub expires: String,
}

impl Report {
    fn new(resource: &Resource, (counts, mut groups): (Counts, Vec<Group>)) -> Self {
        groups.retain(|group| group.verb != Verb::Is(Fate::InPlace));
        let Status {
            history, sources, ..
        } = resource.summary();
        Self {
            resource: resource.id.to_string(),
            history,
            sources,
            certificates: Vec::new(),
            lags: false,
            counts,
            groups,
        }
    }

    pub fn has_pending(&self) -> bool {
        self.groups
            .iter()
            .any(|group| group.verb == Verb::Is(Fate::Pending))
    }
}

/// The reports, and the notes.
type Reports = (Vec<Report>, Vec<String>);

pub(super) async fn look(
    args: &Args,
    connection: &Connection,
    settings: &Settings,
) -> anyhow::Result<Reports> {
    let error = match look_at_replicas(args, connection, settings).await {
        Ok(reports) => return Ok(reports),
        Err(error) => error,
    };
    let Some(refusal) = unreadable(&error) else {
        return Err(error);
    };
    let (resources, mut notes) = args.readable_resources(connection).await?;
    notes.retain(|note| note != refusal);
    notes.insert(
        0,
        format!(
            "this is what the controller last reported, and the replicas are not checked: {refusal}"
        ),
    );
    let chosen = args.chooser(connection, settings, &|id| {
        resources.iter().any(|resource| resource.id == *id)
    })?;
    let chosen = resources.iter().filter(|resource| chosen(&resource.id));
    let reports: Vec<_> = chosen
        .map(|resource| Report::new(resource, reported::standing(resource)))
        .collect();
    // Nothing in a status shows that it is out of date.
    notes.extend(
        connection
            .missing_controller(&settings.api_group, &Cluster::default(), true)
            .await,
    );
    Ok((reports, notes))
}

async fn look_at_replicas(
    args: &Args,
    connection: &Connection,
    settings: &Settings,
) -> anyhow::Result<Reports> {
    let files = Files::default();
    let mut world = World::load(Some(connection), settings, &files).await?;
    let chosen = args.chooser(connection, settings, &|id| world.has_resource(id));
    if args.namespace.is_some()
        || args.name.as_ref().is_some_and(|name| name.contains('/'))
        || chosen.is_err()
    {
        world.require_local_resources()?;
    }
    let chosen = chosen?;
    if args.is_narrowed() {
        let asked = world
            .resource_ids()
            .filter(|id| chosen(id))
            .cloned()
            .collect();
        World::narrow_to_resources(&mut [&mut world], asked).await;
    }
    let chosen = |assessment: &&Assessment| chosen(&assessment.spec.id);
    let mut assessments = assess(&world, Depth::Glance, None, None).await?;
    if assessments
        .iter()
        .filter(chosen)
        .any(|assessment| reported::has_unlisted_failures(&assessment.resource.status()))
    {
        assessments = assess(&world, Depth::DryRun, None, None).await?;
    }
    let reports = assessments.iter().filter(chosen).map(|assessment| Report {
        certificates: Vec::from_iter(assessment.certificates.iter().map(|(source, expires)| {
            Certificate {
                source: source.to_string(),
                expires: expires.to_string(),
            }
        })),
        lags: lags(assessment),
        ..Report::new(
            &assessment.resource,
            match assessment.unseen {
                Some(_) => reported::standing(&assessment.resource),
                None => assessment.standing(|_| true),
            },
        )
    });
    let mut notes = world.notes();
    notes.extend(
        world
            .missing_controller(assessments.iter().any(Assessment::has_pending))
            .await,
    );
    Ok((reports.collect(), notes))
}

fn lags(assessment: &Assessment) -> bool {
    let told = assessment.resource.summary().sources;
    let read = assessment
        .plans
        .values()
        .take(1)
        .flat_map(|plan| &plan.sources);
    read.map(|source| source.as_next_version()).any(|now| {
        told.iter()
            .any(|it| it.identity() == now.identity() && it.version != now.next)
    })
}
