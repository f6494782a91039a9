//! `status`: how far each resource has got, counted from the replicas themselves.

mod args;
mod compare;
mod report;
mod text;
mod who_has;

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use serde_json::json;
use tokio::time::{Instant, sleep_until};

pub use self::args::Args;
use self::{
    args::NotFound,
    report::{Report, look},
    text::{bar, text},
};
use super::output::{self, Format};
use crate::{
    inspect::{
        Connection, Counts, Depth, Files, Settings, World, assess, inside,
        outcome::{Assessment, Obstacle},
    },
    model::ResourceId,
};

/// With --watch, a failure counts once it has stood this long: the controller may be about to mend it.
const SETTLING: Duration = Duration::from_secs(2);
/// Or this long, if a dry run finds that its cause is over. The controller tries again within a minute.
const NEXT_RETRY: Duration = Duration::from_secs(70);
/// How long the report waits for the status to name the version that the replicas have.
const STATUS_DELAY: Duration = Duration::from_secs(6);
const REFRESH: Duration = Duration::from_millis(500);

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
            reports => reports?,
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
