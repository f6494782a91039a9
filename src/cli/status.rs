//! `status`: how far each resource has got, counted from the replicas themselves.

use std::{process::ExitCode, time::Duration};

use anyhow::bail;
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    InspectArgs,
    output::{self, BOLD, Format, GREEN, OutputArgs, RED},
};
use crate::{
    inspect::{
        Connection, Counts, Depth, Files, Settings, World, assess,
        groups::{Group, Verb, Verdict},
        outcome::Assessment,
    },
    model::ResourceId,
};

const BAR_WIDTH: usize = 30;
const REFRESH: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// A GlobalTenantResource, or a TenantResource as NAMESPACE/NAME or with -n [default: all]
    name: Option<String>,
    /// Show the TenantResources of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Show a progress bar until nothing is pending; exit with 1 if anything has then failed
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    inspect: InspectArgs,
}

#[derive(Serialize)]
struct Report {
    resource: String,
    #[serde(flatten)]
    counts: Counts,
    /// All but what is in place.
    groups: Vec<Group>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (settings, connection) = (args.inspect.settings(), args.inspect.connect().await?);
    let redraws = args.watch && args.output.output.is_none() && output::is_terminal();
    let mut last = None;
    loop {
        let started = Instant::now();
        let (reports, notes) = look(&args, &connection, &settings).await?;
        let counts: Vec<_> = reports.iter().map(|report| report.counts).collect();
        let done = !args.watch || counts.iter().all(|counts| counts.pending == 0);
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
        if last.as_ref() != Some(&counts) && !output::print(&shown)? {
            return Ok(ExitCode::SUCCESS);
        }
        if done {
            output::tell_notes(&notes);
            return Ok(u8::from(args.watch && !counts.iter().all(Counts::is_well)).into());
        }
        last = Some(counts);
        // On a large cluster, looking must not crowd out the work that is being watched.
        sleep(REFRESH.max(2 * started.elapsed())).await;
    }
}

async fn look(
    args: &Args,
    connection: &Connection,
    settings: &Settings,
) -> anyhow::Result<(Vec<Report>, Vec<String>)> {
    let files = Files::default();
    let world = World::load(Some(connection), settings, &files).await?;
    let id = |namespace, name| ResourceId::new(&settings.api_group, namespace, name);
    let named =
        args.name.as_deref().map(
            |name| match (name.split_once('/'), args.namespace.as_deref()) {
                (Some((namespace, name)), _) => id(Some(namespace), name),
                (None, None)
                    if !world.has_resource(&id(None, name))
                        && world.has_resource(&id(Some(&connection.namespace), name)) =>
                {
                    id(Some(&connection.namespace), name)
                }
                (None, namespace) => id(namespace, name),
            },
        );
    if let Some(id) = named.as_ref().filter(|id| !world.has_resource(id)) {
        bail!("{id} not found");
    }
    let chosen = |assessment: &&Assessment| match (&named, args.namespace.as_deref()) {
        (Some(id), _) => assessment.spec.id == *id,
        (None, namespace) => namespace.is_none() || assessment.spec.id.namespace() == namespace,
    };
    let mut assessments = assess(&world, Depth::Glance, None, None).await?;
    if assessments
        .iter()
        .filter(chosen)
        .any(Assessment::has_unlisted_failures)
    {
        assessments = assess(&world, Depth::DryRun, None, None).await?;
    }
    let reports = assessments.iter().filter(chosen).map(|assessment| {
        let (counts, mut groups) = assessment.standing(|_| true);
        groups.retain(|group| group.verb != Verb::Is(Verdict::InPlace));
        Report {
            resource: assessment.spec.id.to_string(),
            counts,
            groups,
        }
    });
    Ok((reports.collect(), world.notes()))
}

fn progress(counts: &Counts) -> String {
    let mut text = format!(
        "{} of {} in place",
        output::number(counts.in_place),
        output::number(counts.wanted)
    );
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
        pending: sum(|counts| counts.pending),
        held: sum(|counts| counts.held),
        failed: sum(|counts| counts.failed),
        errors: sum(|counts| counts.errors),
    };
    let (good, bad) = (total.in_place, total.failed + total.held);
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
        format!(
            "{}: {}\n{}",
            output::paint(BOLD, &report.resource),
            progress(&report.counts),
            groups.collect::<String>()
        )
    });
    sections.collect()
}
