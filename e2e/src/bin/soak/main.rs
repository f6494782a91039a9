//! Runs the controller under constant churn at log level `trace`, and judges how it held up.

mod churn;
mod scene;
mod vitals;

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use e2e::prelude::*;
use tokio::time::sleep;

use crate::scene::Scene;
use crate::vitals::{STALL, Vitals};

/// How long the controller gets to reach the exact state, at the start and after the churn.
const CONVERGENCE: Duration = Duration::from_secs(300);

/// Churn Secrets, ConfigMaps, namespaces and resources on a local control plane, then check that
/// the controller never exited, stalled, grew or leaked, and that it ends exact and idle
#[derive(Parser)]
struct Options {
    /// Length of the churn
    #[arg(long, default_value_t = 1200, value_parser = clap::value_parser!(u64).range(10..))]
    seconds: u64,
    /// Tenant namespaces, which all get a pull secret and a ConfigMap
    #[arg(long, default_value_t = 1680, value_parser = clap::value_parser!(u32).range(2..))]
    namespaces: u32,
    /// Resources that each write one ConfigMap
    #[arg(long, default_value_t = 2500, value_parser = clap::value_parser!(u32).range(1..))]
    resources: u32,
    /// Further resources that want other values in those ConfigMaps
    #[arg(long, default_value_t = 500)]
    rivals: u32,
    /// Changes per second
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// How long to watch for writes afterwards; the default outlasts a resync
    #[arg(long, default_value_t = 70)]
    idle_seconds: u64,
    /// Chooses the changes
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

type Verdict = Result<String, String>;

fn verdict(passed: bool, figures: String) -> Verdict {
    if passed { Ok(figures) } else { Err(figures) }
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    let started = Instant::now();
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let mut scene = Scene::create(api, &options).await;
    println!(
        "{} namespaces, {} resources and {} rivals set up in {:.0?}",
        options.namespaces,
        options.resources,
        options.rivals,
        started.elapsed()
    );

    let mut controller = plane
        .controller()
        .args(["--log-level", "trace"])
        .start()
        .await;
    let mut verdicts = vec![("first fan-out", converge(api, &scene).await)];
    println!("first fan-out: {:?}", verdicts[0].1);

    let mut vitals = Vitals::new(&controller);
    let end = Instant::now() + Duration::from_secs(options.seconds);
    let (changes, probes) = tokio::select! {
        outcome = async { tokio::join!(churn::run(api, &mut scene, &options, end), churn::probe(api, end)) } => outcome,
        status = vitals.record(api, &mut controller) => {
            controller.print_log_tail(60);
            println!("FAIL  no exit: the controller ended with {status}");
            return ExitCode::FAILURE;
        }
    };
    println!("{changes} changes in {} s", options.seconds);

    verdicts.extend([
        ("no stall", judge_probes(probes)),
        ("always live", vitals.judge_liveness()),
        ("flat memory", vitals.judge_memory(&controller)),
        ("exact final state", converge(api, &scene).await),
        ("writes stop", judge_idleness(&plane, &options).await),
        ("no leak", vitals.judge_secrecy(api, &controller).await),
    ]);
    let ran = format!(
        "{:.0?} of CPU time",
        controller.cpu_time().unwrap_or_default()
    );
    verdicts.push(("no exit", verdict(controller.exit_status().is_none(), ran)));
    for (claim, outcome) in &verdicts {
        match outcome {
            Ok(figures) => println!("pass  {claim}: {figures}"),
            Err(figures) => println!("FAIL  {claim}: {figures}"),
        }
    }
    ExitCode::from(u8::from(
        verdicts.iter().any(|(_, outcome)| outcome.is_err()),
    ))
}

async fn converge(api: &Client, scene: &Scene) -> Verdict {
    let started = Instant::now();
    loop {
        let attempt = Instant::now();
        match scene.check(api).await {
            Ok(objects) => {
                return Ok(format!(
                    "{objects} objects within {:.0?}",
                    started.elapsed()
                ));
            }
            Err(difference) if started.elapsed() > CONVERGENCE => return Err(difference),
            Err(_) => sleep(Duration::from_millis(500) + attempt.elapsed() * 2).await,
        }
    }
}

fn judge_probes(mut delays: Vec<Duration>) -> Verdict {
    delays.sort();
    let (count, slowest) = (delays.len(), delays[delays.len() - 1]);
    let (median, p99) = (delays[count / 2], delays[count * 99 / 100]);
    let figures =
        format!("{count} probe rotations, p50 {median:.0?}, p99 {p99:.0?}, slowest {slowest:.0?}");
    verdict(slowest < STALL, figures)
}

/// Nothing may be written but the Secrets that the server refuses, which are retried for ever.
async fn judge_idleness(plane: &ControlPlane, options: &Options) -> Verdict {
    // A status that changed in nothing that `converge` compares may still be on its way.
    sleep(Duration::from_secs((options.idle_seconds / 4).max(2))).await;
    // Events leave at ten a second, from queues of 4,096.
    for _ in 0..410 {
        let mark = plane.audit().mark();
        sleep(Duration::from_secs(1)).await;
        if plane.audit().since(mark).on("events").len() < 5 {
            break;
        }
    }
    let mark = plane.audit().mark();
    sleep(Duration::from_secs(options.idle_seconds)).await;
    let writes = plane.audit().since(mark).writes();
    let retries = writes.matching(|write| match write.resource.as_str() {
        "events" => write.namespace == "refused-0" || write.name.starts_with("refused-"),
        _ => write.name.starts_with("bad-") && write.code >= 400,
    });
    // A tenant is reminded of a standing conflict about every half hour.
    let reminders =
        writes.matching(|write| write.resource == "events" && write.namespace.starts_with("soak-"));
    let excused = if options.seconds > 25 * 60 {
        reminders.len().min(options.rivals as usize)
    } else {
        0
    };
    let others = writes.len() - retries.len() - excused;
    let figures = format!(
        "{others} writes in {} s, and {} retries of invalid objects {writes:?}",
        options.idle_seconds,
        retries.len()
    );
    // Back-off from 250 ms allows each of the five about ten attempts, and then one a minute.
    let allowed = 5 * (10 + options.idle_seconds / 30);
    verdict(others == 0 && retries.len() as u64 <= allowed, figures)
}
