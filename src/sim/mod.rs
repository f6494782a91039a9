//! The real engine on a paused clock, against an in-memory API server.
//!
//! `generate` makes a `history` from a seed, and `script` divides it into bursts whose end the
//! `model` can tell. `play` runs those in a `simulation`, where `invariants` are checked at every
//! request. `rest`, `reasons`, `pull_secrets` and `prediction` check the outcome, and `shrink`
//! shortens a history that fails.
//!
//! docs/maintaining.md has the variables that choose the histories. `SIM_REPEATED` (12) is how many
//! seeds `a_seed_repeats_a_run_exactly` runs twice.

mod admission;
mod attaching;
mod features;
mod fields;
mod forecast;
mod generate;
mod history;
mod holds;
mod hostile;
mod invariants;
mod manifests;
mod model;
mod neighbours;
mod network;
mod observe;
mod panics;
mod people;
mod play;

mod policy;
mod prediction;
mod pull_secrets;
mod random;
mod random_values;
mod reach;
mod reasons;
mod registry;
mod regressions;
mod request;
mod rest;
mod rollouts;
mod runner;
mod script;
mod seam;
mod shrink;
mod simulation;
mod slips;
mod spin;
mod take_over;
mod timing;
mod violation;

use features::Feature;
use generate::{generate, with_restarts};
use play::{Checks, play};
use runner::Batch;

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{variable} is not a number"))
    })
}

/// Seeds that the engine was mended against prove little, so by default these have never run.
fn chosen_seeds() -> std::ops::Range<u64> {
    let first = number("SIM_SEED", rand::random_range(1 << 32..1 << 48));
    let count = number("SIM_HISTORIES", 10_000);
    println!("SIM_SEED={first} SIM_HISTORIES={count}");
    first..first + count
}

fn chosen_features() -> Vec<Feature> {
    Feature::allowed_by(&std::env::var("SIM_FEATURES").unwrap_or_default())
}

#[test]
fn fixed_seeds() {
    Batch {
        seeds: 0..200,
        features: Feature::allowed_by(""),
        shown: 1,
    }
    .run();
}

#[test]
#[ignore = "takes minutes, even in an optimised build"]
fn many_histories() {
    Batch {
        seeds: chosen_seeds(),
        features: chosen_features(),
        shown: number("SIM_SHOWN", 1) as usize,
    }
    .run();
}

#[test]
#[ignore = "prints the requests of one seed's shortened failure, for debugging"]
fn print_trace() {
    let features = chosen_features();
    let checks = Checks::among(&features);
    let (script, _) = generate(number("SIM_SEED", 0), &features);
    // A history that hangs is never shortened.
    println!("{}", script.history());
    let failure = |script, checks| {
        play(&script, checks)
            .verdict
            .err()
            .map(|violation| (script, violation, checks))
    };
    let twin = with_restarts(&script);
    let (script, violation, checks) = failure(script, checks)
        .or_else(|| failure(twin, checks.without_plan()))
        .expect("this seed does not fail");
    let (history, violation) = shrink::shrink(&script, violation, checks);
    for record in play(&script::Script::of(&history), checks).trace {
        println!("{record}");
    }
    println!("{violation:?}\n{history}");
}

#[test]
fn a_seed_repeats_a_run_exactly() {
    for seed in 0..number("SIM_REPEATED", 12) {
        let trace = || {
            play(
                &with_restarts(&generate(seed, &Feature::allowed_by("")).0),
                Checks::among(&[]),
            )
            .trace
        };
        let (first, second) = (
            trace(),
            std::thread::scope(|scope| scope.spawn(trace).join().unwrap()),
        );
        assert!(
            first.iter().any(request::Record::is_write),
            "seed {seed} writes nothing"
        );
        let difference = first.iter().zip(&second).find(|(one, other)| one != other);
        assert_eq!(
            (difference, first.len()),
            (None, second.len()),
            "seed {seed}"
        );
    }
}
