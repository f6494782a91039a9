//! `wait`: returns when a namespace has its replicas.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    InspectArgs,
    output::{self, OutputArgs},
};
use crate::{
    api::{BESIDE_GROUP, CAPSULE_GROUP},
    client::Call,
    inspect::{
        Connection, Depth, Files, Settings, World, assess,
        groups::{Fate, Verb},
        names::{Named, ObjectName},
        outcome::{Assessment, Obstacle},
        reported,
    },
    model::{Reason, cluster::Cluster, is_path_segment, marks, observed::Metadata},
};

const ABSENT: &str = "it does not exist";
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// The first look gets this long at least, so that a short time-out still has an answer.
const FIRST_LOOK: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The replicas to wait for, which needs only the right to get them [default: all that are
    /// meant for the namespace, which needs the chart's role tenant-replicator-viewer]
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<ObjectName>,
    /// The namespace to wait for [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Give up after this long, with exit code 1; 0 looks once
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = super::run::duration)]
    timeout: Duration,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    inspect: InspectArgs,
}

#[derive(Default)]
struct Arrivals {
    in_place: Vec<String>,
    missing: Vec<Missing>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Missing {
    object: String,
    cause: String,
}

impl Arrivals {
    fn add(&mut self, object: String, cause: Option<String>) {
        match cause {
            Some(cause) => self.missing.push(Missing { object, cause }),
            None => self.in_place.push(object),
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let deadline = Instant::now() + args.timeout;
    let (settings, connection) = (args.inspect.settings(), args.inspect.connect().await?);
    let namespace = args.namespace.as_ref().unwrap_or(&connection.namespace);
    ensure!(
        is_path_segment(namespace),
        "{namespace:?} is not the name of a namespace"
    );
    let patience = args.timeout.max(FIRST_LOOK);
    let first_deadline = deadline - args.timeout + patience;
    let silent = || format!("the API server gave no full answer within {patience:?}");
    let mut named = Vec::new();
    for object in &args.objects {
        let resolved = timeout_at(first_deadline, object.resolve(&connection)).await;
        named.push(resolved.ok().with_context(silent)??);
    }
    let look = async || match named.as_slice() {
        [] => look_at_all(&connection, &settings, namespace).await,
        named => Ok(look_at(&connection, namespace, named).await),
    };
    let first = timeout_at(first_deadline, look()).await;
    let (mut arrivals, mut pause) = (first.ok().with_context(silent)??, FIRST_PAUSE);
    while !arrivals.missing.is_empty() && Instant::now() < deadline {
        sleep_until(deadline.min(Instant::now() + pause)).await;
        let started = Instant::now();
        // Once the cluster has answered, a failure may pass, and the last look stands meanwhile.
        if let Ok(Ok(newer)) = timeout_at(deadline + LONGEST_PAUSE, look()).await {
            arrivals = newer;
        }
        pause = LONGEST_PAUSE.min(2 * pause).max(started.elapsed());
    }
    if !named.is_empty() {
        let cluster = Cluster::default();
        let absence = connection.missing_controller(
            &settings.api_group,
            &cluster,
            arrivals
                .missing
                .iter()
                .any(|missing| missing.cause == ABSENT),
        );
        arrivals.notes.extend(
            timeout_at(Instant::now() + LONGEST_PAUSE, absence)
                .await
                .ok()
                .flatten(),
        );
    }
    let data = json!({
        "namespace": namespace, "inPlace": arrivals.in_place, "missing": arrivals.missing,
        "notes": arrivals.notes,
    });
    output::print(&args.output.render(&data, || {
        match (arrivals.in_place.as_slice(), arrivals.missing.is_empty()) {
            ([], true) => format!("Nothing is meant for namespace {namespace}.\n"),
            (objects, _) => objects
                .iter()
                .map(|object| output::indented(&format!("{object} is in place"), ""))
                .collect(),
        }
    })?)?;
    output::tell_notes(&arrivals.notes);
    if !arrivals.missing.is_empty() {
        output::tell(&format!(
            "error: timed out after {:?}; namespace {namespace} still lacks:",
            args.timeout
        ));
        for Missing { object, cause } in &arrivals.missing {
            output::tell(&format!("  {object}: {cause}"));
        }
    }
    Ok(u8::from(!arrivals.missing.is_empty()).into())
}

/// A refusal is waited out as well: the right to read may itself be a replica.
async fn look_at(connection: &Connection, namespace: &str, named: &[Named]) -> Arrivals {
    let mut arrivals = Arrivals::default();
    for object in named {
        let call = Call::get(&object.kind, namespace, &object.name).metadata_only();
        let cause = match connection.api.find(call).await {
            Err(error) => Some(
                error
                    .failure(object.kind.group_kind.is_secret())
                    .to_string(),
            ),
            Ok(None) => Some(ABSENT.into()),
            Ok(Some(found)) => match Metadata::of(&found) {
                Ok(metadata) if metadata.deletion_timestamp.is_some() => {
                    Some("it is being deleted".into())
                }
                Ok(metadata) if is_replica(object, &metadata) => {
                    reported_failure(connection, object, &metadata, &mut arrivals.notes).await
                }
                _ => Some("it exists, but is not a replica".into()),
            },
        };
        arrivals.add(object.to_string(), cause);
    }
    arrivals
}

fn is_replica(object: &Named, metadata: &Metadata) -> bool {
    let claims = metadata.own_claims(&object.kind.group_kind);
    metadata.has_mark(marks::MANAGED_BY) && !(claims.inherited_labels && claims.own.is_empty())
}

/// What a resource that claims the replica reports of it, as far as the user may read those.
async fn reported_failure(
    connection: &Connection,
    object: &Named,
    metadata: &Metadata<'_>,
    notes: &mut Vec<String>,
) -> Option<String> {
    for claim in metadata.own_claims(&object.kind.group_kind).own {
        let id = &claim.resource;
        match connection.api.resource(id).await {
            Ok(resource) => {
                let failures = resource
                    .map(|resource| reported::failures(&resource.status()))
                    .unwrap_or_default();
                if let Some((_, failure)) = failures
                    .iter()
                    .find(|(key, _)| object.is(key) && *key.namespace == *metadata.namespace)
                {
                    return Some(format!("{failure} ({id})"));
                }
            }
            Err(_) => notes.push(format!(
                "cannot read {id}, so it is not known whether {object} is as that wants it"
            )),
        }
    }
    None
}

async fn look_at_all(
    connection: &Connection,
    settings: &Settings,
    name: &str,
) -> anyhow::Result<Arrivals> {
    let (files, mut arrivals) = (Files::default(), Arrivals::default());
    let unknown =
        "cannot tell what is meant for the namespace; to need fewer rights, name the objects";
    let mut world = World::load(Some(connection), settings, &files)
        .await
        .context(unknown)?;
    world.narrow_to_namespace(name);
    let Some(namespace) = world.cluster.open_namespace(name) else {
        arrivals.add(
            format!("Namespace/{name}"),
            Some("it does not exist, or is being deleted".into()),
        );
        return Ok(arrivals);
    };
    let tenant = namespace
        .tenant
        .as_ref()
        .filter(|it| !world.cluster.tenants.contains_key(*it));
    if let Some(tenant) = tenant.filter(|_| world.needs_tenants()) {
        arrivals.add(
            format!("Tenant/{tenant}"),
            Some("the namespace's label names it, and it does not exist".into()),
        );
    }
    let assessments = assess(&world, Depth::Glance, Some(name), None)
        .await
        .context(unknown)?;
    if assessments.is_empty() && settings.api_group == CAPSULE_GROUP {
        check_other_group(connection).await?;
    }
    for assessment in &assessments {
        let passes_over = assessment.passes_over(&world.cluster, namespace).is_some();
        // A replica that waits for its stage, or is spared a bad value, has what the rest of the cluster runs on.
        let (_, groups) = assessment.standing(|finding| {
            let is_meant = finding.wanted && *finding.key.namespace == *name;
            let waits = match &finding.obstacle {
                Some(Obstacle::Staged(cause)) => Some(cause),
                Some(Obstacle::Refused(cause)) if cause.reason == Reason::BadValue => Some(cause),
                _ => None,
            };
            if let Some(cause) = waits.filter(|_| is_meant) {
                world.note(format!("{} is there, and {cause}", finding.key));
                return false;
            }
            is_meant
        });
        for group in groups.iter().filter(|group| group.concerns(namespace)) {
            let cause = format!("{} ({})", group.detail, group.resource);
            match group.verb {
                Verb::Is(Fate::Warning) => {}
                Verb::Is(Fate::Skipped) => group.objects.iter().for_each(|place| {
                    world.note(format!(
                        "{}/{} is not waited for: {cause}",
                        group.kind, place.name
                    ))
                }),
                // It may be meant for any namespace, and must not hold up every job in the cluster.
                Verb::Is(Fate::Error) if passes_over && group.objects.is_empty() => {
                    if assessment.may_mean(&world.cluster, namespace) {
                        world.note(format!(
                            "{} is passed over: {}",
                            group.resource, group.detail
                        ));
                    }
                }
                Verb::Is(Fate::Error | Fate::Pending) if group.kind.is_empty() => arrivals.add(
                    format!("objects of {}", group.resource),
                    Some(group.detail.to_string()),
                ),
                verb => {
                    for place in &group.objects {
                        let is_there = matches!(verb, Verb::Is(Fate::InPlace | Fate::Kept));
                        arrivals.add(
                            format!("{}/{}", group.kind, place.name),
                            (!is_there).then(|| cause.clone()),
                        );
                    }
                }
            }
        }
    }
    arrivals.notes = world.notes();
    arrivals.notes.extend(
        world
            .missing_controller(assessments.iter().any(Assessment::has_pending))
            .await,
    );
    Ok(arrivals)
}

/// Forgetting `--api-group` beside Capsule would let a job start without its secrets.
async fn check_other_group(connection: &Connection) -> anyhow::Result<()> {
    // Only a hint, so a user who may not list that group goes without it.
    let others = connection.resources_in(BESIDE_GROUP).await;
    ensure!(
        others.unwrap_or_default().is_empty(),
        "{CAPSULE_GROUP} has no resources, but {BESIDE_GROUP} has; pass --api-group {BESIDE_GROUP}"
    );
    Ok(())
}
