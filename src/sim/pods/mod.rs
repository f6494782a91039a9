//! Pull secrets on their way to pods, with and without Tenants. These histories have a small model
//! of their own, in `world`, since the main one knows replicas alone.

pub mod admission;
mod scenes;
mod world;

use std::{ops::Range, time::Duration};

use tokio::time::sleep;

use self::world::World;
use super::{
    chosen_seeds,
    history::Fault,
    panics,
    random::Random,
    runner::in_parallel,
    simulation::{Options, Simulation, simulate},
    spin::spins,
};

const WATCHED: [&str; 7] = [
    "namespaces",
    "tenants",
    "secrets",
    "serviceaccounts",
    "globaltenantresources",
    "clusterroles",
    "mutatingadmissionpolicybindings",
];

fn fault(random: &mut Random) -> Fault {
    let long = random.pick(&[30, 300, 1500, 4000]);
    match random.below(10) {
        0 | 1 => Fault::Kill,
        2 => Fault::Start,
        3..=5 => Fault::Lag(random.pick(&WATCHED), long),
        6 => Fault::Compact,
        7 => Fault::LoseReplies(random.pick(&[1, 2])),
        8 => Fault::Errors(random.pick(&[1, 2])),
        _ => Fault::Partition(long),
    }
}

/// Lets the faults end and the controller finish, and compares the cluster with the model.
async fn rest(sim: &mut Simulation, world: &World) -> Result<(), String> {
    sim.start();
    sim.end_faults().await;
    sleep(Duration::from_secs(if sim.options.standby {
        40
    } else {
        20
    }))
    .await;
    world.compare(&sim.network.lock().server)?;
    let since = sim.network.lock().trace.len();
    sleep(Duration::from_secs(6)).await;
    let mut cluster = sim.network.lock();
    let idle = cluster.trace[since..]
        .iter()
        .find(|record| record.is_write() || record.uri.contains("dryRun"));
    idle.map_or(Ok(()), |record| Err(format!("writes go on: {record}")))?;
    let violation = cluster
        .monitor
        .violation
        .take()
        .map_or_else(panics::check, Err);
    violation.map_err(|violation| format!("{violation:?}"))
}

async fn history(
    sim: &mut Simulation,
    random: &mut Random,
    steps: &mut Vec<String>,
) -> Result<(), String> {
    let mut world = World::new(
        &mut sim.network.lock(),
        sim.options.pull_secret_policy.is_some(),
    );
    sim.start();
    for _ in 0..4 {
        for _ in 0..3 + random.below(6) {
            if random.percent(25) {
                let fault = fault(random);
                steps.push(format!("{fault:?}"));
                sim.fault(fault).await;
            }
            let change = world.change(random, &mut sim.network.lock());
            steps.push(format!("{:.3?} {change}", sim.now()));
            let pause = random.pick(&[1, 8, 40, 40, 300, 2500]);
            sleep(Duration::from_millis(random.below(pause))).await;
        }
        steps.push("-- rest".into());
        rest(sim, &world).await?;
    }
    Ok(())
}

/// The failure, with the steps that led to it.
fn play(seed: u64) -> Option<String> {
    let (mut random, mut steps) = (Random::new(seed), Vec::new());
    let options = Options {
        seed,
        workers: random.pick(&[1, 2, 8]),
        standby: random.percent(12),
        // Holds are the main model's business.
        prune_limit: "100%",
        pull_secret_policy: random.percent(65).then_some(admission::POLICY),
        ..Options::default()
    };
    panics::watch();
    simulate(options, async |sim| {
        let verdict = tokio::select! {
            biased;
            verdict = history(sim, &mut random, &mut steps) => verdict,
            () = spins() => Err("the controller spins".into()),
        };
        if std::env::var_os("SIM_TRACE").is_some() {
            sim.requests(|_| true)
                .iter()
                .for_each(|record| println!("{record}"));
        }
        verdict
            .err()
            .map(|why| format!("seed {seed}: {why}\n  {}", steps.join("\n  ")))
    })
}

fn play_all(seeds: Range<u64>) {
    let failures: Vec<_> = in_parallel(seeds.clone(), play)
        .into_iter()
        .flatten()
        .collect();
    let headings: Vec<_> = failures
        .iter()
        .filter_map(|failure| failure.lines().next())
        .take(20)
        .collect();
    println!(
        "{} histories of pull secrets, {} failed",
        seeds.count(),
        failures.len()
    );
    assert!(
        failures.is_empty(),
        "{}\n\n{}",
        headings.join("\n"),
        failures[0]
    );
}

#[test]
fn fixed_seeds() {
    play_all(0..60);
}

#[test]
fn a_kept_rule_goes_when_one_secret_is_pruned_as_another_is_added() {
    play_all(107..108);
}

#[test]
fn no_rules_are_written_once_their_record_is_being_erased() {
    play_all(249..250);
}

#[test]
#[ignore = "takes minutes, even in an optimised build"]
fn many_histories() {
    play_all(chosen_seeds());
}
