use std::time::{Duration, Instant};

use super::Bench;
use crate::fleet::Fleet;
use crate::report::{Section, Target};
use crate::run::OURS;

const INTERVAL: Duration = Duration::from_millis(100);
const CATCH_UP: &str = "after the last change";
const FAN_OUT: &str = "first fan-out";

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let options = bench.options;
    let (fleet, rotations) = (Fleet::of(options.namespaces), options.rotations);
    section.title = format!(
        "{rotations} rotations, ten a second, in {} namespaces",
        fleet.namespaces
    );
    let mut regressions = 0;
    for _ in 0..options.repeats {
        let mut run = bench.ours(fleet).await;
        section.record("time", FAN_OUT, "s", run.fan_out().await);
        run.rest().await;

        let last = run.revision + rotations as u64;
        let changes = async {
            let mut ticks = tokio::time::interval(INTERVAL);
            let mut sent = Instant::now();
            for revision in run.revision + 1..=last {
                ticks.tick().await;
                sent = Instant::now();
                fleet.write_sources(&run.plane.admin, revision).await;
            }
            sent
        };
        let (sent, end) = tokio::join!(changes, run.observer.all_at(last, fleet.replicas()));
        section.record("time", CATCH_UP, "s", (end - sent).as_secs_f64());
        run.revision = last;
        run.rest().await;
        // A late write of an old value would show during one more rotation.
        run.rotate().await;
        regressions += run.observer.regressions;
    }
    section.compare("time", [CATCH_UP, FAN_OUT], Target::AtMost(1.5));
    (section.record(
        "steps back to an older value",
        OURS,
        "in all runs",
        regressions as f64,
    ))
    .aim(Target::AtMost(0.0));
}
