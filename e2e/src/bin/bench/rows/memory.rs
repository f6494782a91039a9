use super::Bench;
use crate::fleet::{Fleet, create_unrelated};
use crate::report::{Section, Target};
use crate::run::{Run, restart, settle};

const PEAK: &str = "peak memory";

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let options = bench.options;
    let fleet = Fleet::of(options.namespaces);
    section.title = format!(
        "Memory over a fan-out and a restart, {} replicas",
        fleet.replicas()
    );

    let run = bench.ours(fleet).await;
    let Some(plain) = peak(bench, run).await else {
        return eprintln!("Memory is read from /proc, which this system lacks.");
    };
    section
        .record(PEAK, "a small source", "MiB", plain)
        .aim(Target::AtMost(60.0));

    let run = bench.ours(fleet).await;
    create_unrelated(&run.plane.admin, fleet, options.unrelated).await;
    if let Some(mib) = peak(bench, run).await {
        let subject = format!("with {} unrelated Secrets", options.unrelated);
        section
            .record(PEAK, &subject, "MiB", mib)
            .aim(Target::AtMost(60.0));
    }

    let run = bench
        .ours(Fleet {
            payload: options.source_kib << 10,
            ..fleet
        })
        .await;
    if let Some(mib) = peak(bench, run).await {
        section.record(
            PEAK,
            &format!("a source of {} KiB", options.source_kib),
            "MiB",
            mib,
        );
        section
            .record(PEAK, "large less small", "MiB", mib - plain)
            .aim(Target::AtMost(20.0));
    }
}

/// The higher peak of the process that fans out and of the one that follows it.
async fn peak(bench: &Bench<'_>, mut run: Run) -> Option<f64> {
    run.fan_out().await;
    run.rest().await;
    let first = run.peak_memory_mib()?;
    run.stop();
    let command = bench.controller(&run.plane, &run.plane.unaudited_token);
    let restarted = restart(&command, run.fleet.replicas()).await;
    settle(&run.plane).await;
    Some(first.max(restarted.peak_memory_mib()?))
}
