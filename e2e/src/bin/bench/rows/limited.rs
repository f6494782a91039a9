//! A limited install against a full one. They take turns on one control plane.

use e2e::prelude::*;

use super::Bench;
use crate::fleet::{self, Fleet, SOURCES};
use crate::report::{Section, Target};
use crate::run::{Contender, OURS, ROTATION, restart, server_millis};

const LIMITED: &str = "with --namespaces";
const IDLE: &str = "idle, server CPU";
const LISTED: usize = 200;
/// Two of the watches' timeouts.
const IDLE_TIME: Duration = Duration::from_secs(30);
/// One takes a tenth of a second, so a single one would measure noise.
const ROTATIONS: usize = 10;

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let fleet = Fleet::of(LISTED);
    section.title = format!("One Secret in {LISTED} listed namespaces");
    let mut run = bench.ours(fleet).await;
    run.fan_out().await;
    run.rest().await;
    let names = (0..LISTED)
        .map(fleet::namespace_name)
        .chain([SOURCES.into()]);
    let full = bench.controller(&run.plane, &run.plane.unaudited_token);
    let limited = full
        .clone()
        .args(["--namespaces", &Vec::from_iter(names).join(",")]);
    let mut forms = [(OURS, full), (LIMITED, limited)];
    for repeat in 0..bench.options.repeats {
        for (subject, command) in &forms {
            run.stop();
            run.contender = Contender::Ours(restart(command, fleet.replicas()).await);
            // The first opens the connections.
            run.rotate().await;
            let (before, mut seconds) = (server_millis(&run.plane), 0.0);
            for _ in 0..ROTATIONS {
                seconds += run.rotate().await;
            }
            let (each, spent) = (
                seconds / ROTATIONS as f64,
                server_millis(&run.plane) - before,
            );
            run.record_since(
                before + spent * (1.0 - 1.0 / ROTATIONS as f64),
                ROTATION,
                subject,
                each,
                section,
            );
            section.record(
                "peak memory",
                subject,
                "MiB",
                run.peak_memory_mib().unwrap_or(f64::NAN),
            );
            if repeat == 0 {
                run.rest().await;
                let before = server_millis(&run.plane);
                tokio::time::sleep(IDLE_TIME).await;
                section.record(
                    IDLE,
                    subject,
                    "ms a second",
                    (server_millis(&run.plane) - before) / IDLE_TIME.as_secs_f64(),
                );
            }
        }
        forms.reverse();
    }
    section.compare(ROTATION, [LIMITED, OURS], Target::AtMost(1.2));
}
