//! `status`: how far each resource has got, counted from the replicas themselves.

use std::{collections::BTreeSet, process::ExitCode, sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{
    InspectArgs, compare, meant_by,
    output::{self, BOLD, Format, GREEN, OutputArgs, RED},
    who_has,
};
use crate::{
    api::status::{HistoryEntry, SourceVersion, Status},
    inspect::{
        Connection, Counts, Depth, Files, Settings, World, assess,
        groups::{Group, Verb, Verdict},
        inside,
        names::ObjectName,
        outcome::{Assessment, Obstacle},
        reported, unreadable,
    },
    model::{ResourceId, cluster::Cluster},
    stored::Resource,
};

const BAR_WIDTH: usize = 30;
/// With --watch, a failure counts once it has stood this long: the controller may be about to mend it.
const SETTLING: Duration = Duration::from_secs(2);
/// Or this long, if a dry run finds that its cause is over. The controller tries again within a minute.
const NEXT_RETRY: Duration = Duration::from_secs(70);
/// How long the report waits for the status to name the version that the replicas have.
const STATUS_DELAY: Duration = Duration::from_secs(6);
const REFRESH: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// A GlobalTenantResource, or a TenantResource as NAMESPACE/NAME or with -n [default: all]
    name: Option<String>,
    /// Show the TenantResources of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// List the namespaces that have this replica, with its version and since when; no Secret is read
    #[arg(long, value_name = "KIND/NAME", conflicts_with = "watch")]
    pub(super) who_has: Option<ObjectName>,
    /// Show a progress bar until nothing is pending; exit with 1 if anything has then failed
    #[arg(short, long)]
    watch: bool,

    /// With --watch, give up after this long, with exit code 1 [default: never]
    #[arg(long, requires = "watch", value_name = "DURATION", value_parser = super::run::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub(super) output: OutputArgs,
    #[command(flatten)]
    pub(super) inspect: InspectArgs,
}

#[derive(Serialize)]
struct Report {
    resource: String,
    #[serde(flatten)]
    counts: Counts,
    /// All but what is in place.
    groups: Vec<Group>,
    /// Oldest first.
    history: Vec<Arc<HistoryEntry>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<SourceVersion>,
    /// The earliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    certificates: Vec<Certificate>,
    /// The replicas have a version that the status does not tell of yet.
    #[serde(skip)]
    lags: bool,
}

#[derive(Serialize)]
struct Certificate {
    source: String,
    expires: String,
}

impl Report {
    fn new(resource: &Resource, (counts, mut groups): (Counts, Vec<Group>)) -> Self {
        groups.retain(|group| group.verb != Verb::Is(Verdict::InPlace));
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

    fn has_pending(&self) -> bool {
        self.groups
            .iter()
            .any(|group| group.verb == Verb::Is(Verdict::Pending))
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.inspect.cluster.connection.context.len() > 1 {
        anyhow::ensure!(!args.watch, "--watch takes one --context");
        anyhow::ensure!(args.who_has.is_none(), "--who-has takes one --context");
        return compare::run(&args).await;
    } else if let Some(object) = &args.who_has {
        return who_has::run(&args, object).await;
    }
    let (settings, connection) = (args.inspect.settings(), args.inspect.connect().await?);
    let redraws = args.watch && args.output.output.is_none() && output::is_terminal();
    let deadline = args
        .timeout
        .and_then(|timeout| Instant::now().checked_add(timeout));
    let (mut last, mut told) = (None, BTreeSet::new());
    let (mut failing_since, mut standing_since, mut lagging_since) = (None, None, None);
    loop {
        let started = Instant::now();
        let (reports, notes) = match look(&args, &connection, &settings).await {
            Err(error) if error.is::<NotFound>() => {
                return Err(with_last_events(&connection, error).await);
            }
            sight => sight?,
        };
        let counts: Vec<_> = reports.iter().map(|report| report.counts).collect();
        let is_pending = args.watch && reports.iter().any(Report::has_pending);
        let is_failing = args.watch && !is_pending && !counts.iter().all(Counts::is_well);
        failing_since = is_failing.then(|| failing_since.unwrap_or(started));
        let is_over = failing_since.is_some_and(|since: Instant| started - since < NEXT_RETRY)
            && is_cause_over(&connection, &settings, &reports).await;
        standing_since = (is_failing && !is_over).then(|| standing_since.unwrap_or(started));
        let may_pass =
            is_failing && standing_since.is_none_or(|since: Instant| started - since < SETTLING);
        let lags = args.watch && !is_pending && !is_failing && reports.iter().any(|it| it.lags);
        lagging_since = lags.then(|| lagging_since.unwrap_or(started));
        let may_pass =
            may_pass || lagging_since.is_some_and(|since: Instant| started - since < STATUS_DELAY);
        let done =
            !is_pending && !may_pass || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let is_stalled = last.as_ref() == Some(&counts);
        let mut shown = match args.output.output {
            None if args.watch => format!(
                "{}{}{}",
                if redraws { "\r\x1b[2K" } else { "" },
                bar(&counts),
                if redraws && !done { "" } else { "\n" }
            ),
            Some(Format::Yaml) if args.watch => "---\n".into(),
            _ => String::new(),
        };
        if done || args.output.output.is_some() {
            shown += &args
                .output
                .render(&json!({"resources": reports, "notes": notes}), || {
                    text(&reports)
                })?;
        }
        if (done || !is_stalled) && !output::print(&shown)? {
            return Ok(ExitCode::SUCCESS);
        }
        // A note may be why the bar stands still.
        let news: Vec<_> = notes
            .into_iter()
            .filter(|note| (done || is_stalled) && told.insert(note.clone()))
            .collect();
        if redraws && !done && !news.is_empty() {
            output::print("\n")?;
        }
        output::tell_notes(&news);
        if done {
            if let Some(timeout) = args.timeout.filter(|_| is_pending) {
                output::tell(&format!("error: timed out after {timeout:?}"));
            }
            return Ok(
                u8::from(is_pending || args.watch && !counts.iter().all(Counts::is_well)).into(),
            );
        }
        last = Some(counts);
        // On a large cluster, looking must not crowd out the work that is being watched.
        let next = Instant::now() + REFRESH.max(2 * started.elapsed());
        sleep_until(deadline.map_or(next, |deadline| deadline.min(next))).await;
    }
}

/// Whether the server would now take every write that has failed, and nothing else is wrong.
async fn is_cause_over(connection: &Connection, settings: &Settings, reports: &[Report]) -> bool {
    let failing = Vec::from_iter(reports.iter().filter(|it| !it.counts.is_well()));
    let files = Files::default();
    let Ok(mut world) = World::load(Some(connection), settings, &files).await else {
        return false;
    };
    let is_failing = |id: &ResourceId| failing.iter().any(|it| it.resource == id.to_string());
    let asked = world
        .resource_ids()
        .filter(|id| is_failing(id))
        .cloned()
        .collect();
    World::narrow_to_resources(&mut [&mut world], asked).await;
    let Ok(ends) = assess(&world, Depth::DryRun, None, Some(&[])).await else {
        return false;
    };
    let would_pass = |end: &Assessment| {
        let is_checked = end.unseen.is_none() && end.spec.rollout.images.is_empty();
        is_checked
            && end.has_pending()
            && end.standing(|_| true).0.errors == 0
            && end
                .findings
                .iter()
                .all(|it| matches!(it.obstacle, None | Some(Obstacle::Skipped)))
    };
    // A note says that something was not checked.
    world.notes().is_empty()
        && ends
            .iter()
            .filter(|it| is_failing(&it.spec.id))
            .all(would_pass)
}

#[derive(Debug, thiserror::Error)]
#[error("{0} not found")]
struct NotFound(ResourceId);

/// What a deleted resource did is in its Events for an hour.
async fn with_last_events(connection: &Connection, error: anyhow::Error) -> anyhow::Error {
    let Some(NotFound(id)) = error.downcast_ref() else {
        return error;
    };
    if let Err(refusal) = connection.api.resource(id).await {
        return anyhow::anyhow!("cannot read {id}: {}", refusal.failure(true));
    }
    match inside::changes_of(connection, id).await.as_slice() {
        [] => error,
        changes => anyhow::anyhow!(
            "{error}; one of that name made these changes:\n  {}",
            changes.join("\n  ")
        ),
    }
}

/// The reports, and the notes.
type Sight = (Vec<Report>, Vec<String>);

async fn look(args: &Args, connection: &Connection, settings: &Settings) -> anyhow::Result<Sight> {
    let error = match look_at_replicas(args, connection, settings).await {
        Ok(sight) => return Ok(sight),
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
) -> anyhow::Result<Sight> {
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

impl Args {
    pub(super) fn is_narrowed(&self) -> bool {
        self.name.is_some() || self.namespace.is_some()
    }

    pub(super) async fn readable_resources(
        &self,
        connection: &Connection,
    ) -> anyhow::Result<(Vec<Resource>, Vec<String>)> {
        let named = self
            .name
            .as_deref()
            .and_then(|name| Some(name.split_once('/')?.0));
        let namespace = named
            .or(self.namespace.as_deref())
            .unwrap_or(&connection.namespace);
        connection
            .readable_resources(&self.inspect.cluster.group.api_group, namespace)
            .await
    }

    /// Tells which resources are to be shown.
    pub(super) fn chooser(
        &self,
        connection: &Connection,
        settings: &Settings,
        exists: &dyn Fn(&ResourceId) -> bool,
    ) -> anyhow::Result<impl Fn(&ResourceId) -> bool + use<>> {
        let find = |name| {
            let meant = meant_by(
                name,
                self.namespace.as_deref(),
                &connection.namespace,
                &settings.api_group,
            );
            meant
                .iter()
                .find(|id| exists(id))
                .cloned()
                .ok_or_else(|| NotFound(meant[0].clone()))
        };
        let (named, namespace) = (
            self.name.as_deref().map(find).transpose()?,
            self.namespace.clone(),
        );
        Ok(move |id: &ResourceId| match &named {
            Some(named) => id == named,
            None => namespace.is_none() || id.namespace() == namespace.as_deref(),
        })
    }
}

fn progress(counts: &Counts) -> String {
    let mut text = format!(
        "{} of {} in place",
        output::number(counts.in_place),
        output::number(counts.wanted)
    );
    if counts.accounts > 0 {
        text += &format!(
            ", {} of {} attached",
            output::number(counts.attached),
            output::counted(counts.accounts, "account")
        );
    }
    let others = [
        (counts.failed, "failed"),
        (counts.held, "held"),
        (counts.pending, "pending"),
    ];
    for (count, word) in others.into_iter().filter(|(count, _)| *count > 0) {
        text += &format!(", {} {word}", output::number(count));
    }
    if counts.errors > 0 {
        text += &format!(", {}", output::counted(counts.errors, "error"));
    }
    text
}

fn bar(all: &[Counts]) -> String {
    let sum = |field: fn(&Counts) -> usize| all.iter().map(field).sum();
    let total = Counts {
        wanted: sum(|counts| counts.wanted),
        in_place: sum(|counts| counts.in_place),
        accounts: sum(|counts| counts.accounts),
        attached: sum(|counts| counts.attached),
        pending: sum(|counts| counts.pending),
        held: sum(|counts| counts.held),
        failed: sum(|counts| counts.failed),
        errors: sum(|counts| counts.errors),
    };
    let (good, bad) = (total.in_place + total.attached, total.failed + total.held);
    let cells = |count: usize| {
        (count * BAR_WIDTH)
            .checked_div(good + bad + total.pending)
            .unwrap_or(BAR_WIDTH)
    };
    let (filled, failed) = (cells(good), cells(good + bad) - cells(good));
    format!(
        "[{}{}{}] {}",
        output::paint(GREEN, &"#".repeat(filled)),
        output::paint(RED, &"!".repeat(failed)),
        "-".repeat(BAR_WIDTH - filled - failed),
        progress(&total)
    )
}

fn text(reports: &[Report]) -> String {
    if reports.is_empty() {
        return "No resources found.\n".into();
    }
    let sections = reports.iter().map(|report| {
        let groups = report
            .groups
            .iter()
            .map(|group| output::group(group, "  ", "", false));
        let certificates = report
            .certificates
            .iter()
            .map(|Certificate { source, expires }| {
                output::indented(
                    &format!("the certificate of {source} is valid until {expires}"),
                    "  ",
                )
            });
        let sources = report.sources.iter().map(|source| {
            output::indented(&format!("{source}: {}", compare::version(source)), "  ")
        });
        let history = report.history.iter().map(|entry| {
            output::indented(
                &format!("{}Z  {entry}", entry.time.get(..19).unwrap_or_default()),
                "    ",
            )
        });
        format!(
            "{}: {}\n{}{}{}",
            output::paint(BOLD, &report.resource),
            progress(&report.counts),
            groups
                .chain(sources)
                .chain(certificates)
                .collect::<String>(),
            if report.history.is_empty() {
                ""
            } else {
                "  history\n"
            },
            history.collect::<String>()
        )
    });
    sections.collect()
}
