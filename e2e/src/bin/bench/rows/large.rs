//! Everything that needs 100,000 replicas, from one fan-out by each contender.

use std::cell::Cell;
use std::time::Instant;

use e2e::prelude::*;
use tokio::time::sleep;

use super::Bench;
use crate::fleet::{Fleet, create_unrelated};
use crate::probe::{self, Prober};
use crate::report::{Section, Target, percentile};
use crate::run::{
    BARE, FAN_OUT, OURS, ROTATION, Run, restart, server_millis, server_share, settle,
};

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let options = bench.options;
    let fleet = Fleet {
        secrets: options.large_secrets,
        ..Fleet::of(options.large_namespaces)
    };
    section.title = format!(
        "{} Secrets in each of {} namespaces",
        fleet.secrets, fleet.namespaces
    );

    // In turns, so that a noisy quarter of an hour falls on both.
    let (mut bare, mut run) = (bench.bare(fleet).await, bench.ours(fleet).await);
    let bare_seconds = bare.record(FAN_OUT, BARE, section).await;
    let pause = Duration::from_secs_f64(bare_seconds / (2 * options.samples) as f64);
    fan_out_with_probes(&mut run, pause, section).await;
    run.rest().await;
    run.record(ROTATION, OURS, section).await;
    run.rest().await;
    bare.record(ROTATION, BARE, section).await;
    drop(bare);
    for work in [FAN_OUT, ROTATION] {
        section.compare(work, [OURS, BARE], Target::AtMost(1.2));
        section.compare(&server_share(work), [OURS, BARE], None);
    }
    probe::measure_quiet(&run, options.samples, section).await;
    probe::compare_quiet(section);
    record_memory(section, "fan-out and rotation", run.peak_memory_mib());

    create_unrelated(&run.plane.admin, fleet, options.unrelated).await;
    run.rest().await;
    let crowded = format!("with {} unrelated Secrets", options.unrelated);
    record_memory(section, &crowded, run.peak_memory_mib());
    run.stop();
    let controller = restart_and_idle(bench, &run.plane, fleet, section).await;
    record_memory(
        section,
        &format!("a restart {crowded}"),
        controller.peak_memory_mib(),
    );
}

fn record_memory(section: &mut Section, subject: &str, peak: Option<f64>) {
    if let Some(mib) = peak {
        section
            .record("peak memory", subject, "MiB", mib)
            .aim(Target::AtMost(150.0));
    }
}

/// The probes' own replicas add to the controller's time, and not to the bare loop's.
async fn fan_out_with_probes(run: &mut Run, pause: Duration, section: &mut Section) {
    run.plane.admin.add_tenant("small", 1).await;
    let prober = Prober::new(run).await;
    let (finished, before) = (Cell::new(false), server_millis(&run.plane));
    let fan_out = async {
        let seconds = run.fan_out().await;
        finished.set(true);
        seconds
    };
    let probes = async {
        let (mut namespaces, mut resources) = (Vec::new(), Vec::new());
        for index in 0_usize.. {
            sleep(pause).await;
            match index % 2 {
                _ if finished.get() => break,
                0 => namespaces.push(prober.new_namespace(&format!("busy-{index}")).await),
                _ => resources.push(prober.small_resource(index).await),
            }
        }
        [("new namespace", namespaces), ("small resource", resources)]
    };
    let (seconds, probes) = tokio::join!(fan_out, probes);
    run.record_since(before, FAN_OUT, OURS, seconds, section);
    for (change, times) in probes.iter().filter(|(_, times)| !times.is_empty()) {
        let work = format!("{change} during the fan-out");
        probe::record(
            section,
            &work,
            &format!("{OURS}, {} samples", times.len()),
            times,
        );
        let share = percentile(times, 0.99) / 1000.0 / seconds * 100.0;
        (section.record(
            &format!("{work}, p99"),
            "share of the fan-out's time",
            "%",
            share,
        ))
        .aim(Target::AtMost(0.5));
    }
}

/// This process runs as the identity that the audit log records.
async fn restart_and_idle(
    bench: &Bench<'_>,
    plane: &ControlPlane,
    fleet: Fleet,
    section: &mut Section,
) -> Controller {
    let (audit, start) = (plane.audit(), Instant::now());
    let restarted = audit.mark();
    let command = bench.controller(plane, &plane.controller_token);
    let controller = restart(&command, fleet.replicas()).await;
    section.record("restart", OURS, "s", start.elapsed().as_secs_f64());
    settle(plane).await;

    let period = Duration::from_secs(bench.options.idle_seconds as u64);
    let (idle, cpu_before) = (audit.mark(), controller.cpu_time());
    sleep(period).await;
    let cpu = controller
        .cpu_time()
        .zip(cpu_before)
        .map(|(after, before)| after - before);
    let requests = audit
        .since(idle)
        .without_watches()
        .matching(|r| r.resource != "leases");
    let written = audit.since(restarted).on("secrets").writes();

    (section.record("restart", "replicas written", "", written.len() as f64))
        .aim(Target::AtMost(0.0));
    let work = format!("idle for {period:?}");
    (section.record(
        &work,
        "requests but watches and the lease",
        "",
        requests.len() as f64,
    ))
    .aim(Target::AtMost(0.0));
    if let Some(cpu) = cpu {
        (section.record(
            &work,
            "processor",
            "% of a core",
            cpu.div_duration_f64(period) * 100.0,
        ))
        .aim(Target::AtMost(2.0));
    }
    controller
}
