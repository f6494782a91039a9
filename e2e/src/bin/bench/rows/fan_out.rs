use e2e::capsule::TUNED;

use super::Bench;
use crate::fleet::Fleet;
use crate::report::{Section, Target};
use crate::run::{BARE, OURS, Run, requests_served};

const TUNED_PEER: &str = "Capsule, tuned";
pub const FAN_OUT: &str = "first fan-out";
pub const ROTATION: &str = "rotation";
const PRUNE: &str = "prune";

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let options = bench.options;
    let fleet = Fleet::of(options.namespaces);
    section.title = format!("One Secret in {} namespaces", fleet.namespaces);
    // In turns, so that a noisy minute falls on every contender.
    for repeat in 0..options.repeats {
        life_cycle(bench.bare(fleet).await, BARE, section).await;
        life_cycle(bench.ours(fleet).await, OURS, section).await;
        if repeat < options.peer_repeats.unwrap_or(options.repeats)
            && let Some(run) = bench.peer(TUNED).await
        {
            life_cycle(run, TUNED_PEER, section).await;
        }
    }
    for work in [FAN_OUT, ROTATION, PRUNE] {
        section.compare(work, [OURS, BARE], Target::AtMost(1.3));
        section.compare(work, [TUNED_PEER, OURS], Target::AtLeast(3.0));
    }
    let in_flight = bench.best_in_flight().await;
    section.record("in flight", BARE, "requests", in_flight as f64);
}

pub async fn measure_peer_defaults(bench: &mut Bench<'_>, section: &mut Section) {
    let namespaces = bench.options.namespaces;
    section.title = format!("One Secret in {namespaces} namespaces, by Capsule with its defaults");
    if let Some(run) = bench.peer(&[]).await {
        life_cycle(run, "Capsule, defaults", section).await;
    }
}

async fn life_cycle(mut run: Run, subject: &str, section: &mut Section) {
    let before = requests_served(&run.plane).await;
    let fan_out = run.fan_out().await;
    run.rest().await;
    let requests = (requests_served(&run.plane).await - before) / run.fleet.replicas() as f64;
    let rotation = run.rotate().await;
    run.rest().await;
    let prune = run.prune().await;
    eprintln!("{subject}: {fan_out:.2} s, {rotation:.2} s, {prune:.2} s");

    for (work, seconds) in [(FAN_OUT, fan_out), (ROTATION, rotation), (PRUNE, prune)] {
        section.record(work, subject, "s", seconds);
    }
    section.record(
        "requests of the first fan-out",
        subject,
        "per replica",
        requests,
    );
    if let Some(mib) = run.peak_memory_mib() {
        section.record("peak memory", subject, "MiB", mib).target =
            (subject == OURS).then_some(Target::AtMost(60.0));
    }
}
