//! Our controller beside other builds of it, in turns, to show what a change has cost.

use std::path::{Path, PathBuf};

use e2e::tools::controller_binary;

use super::{Bench, fan_out::life_cycle};
use crate::fleet::Fleet;
use crate::probe::measure_controller;
use crate::report::Section;
use crate::run::{Contender, OURS, Run};

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let options = bench.options;
    if options.builds.is_empty() {
        return eprintln!("No other build is measured: pass --build.");
    }
    section.title = "The work of fan-out and latency, beside other builds".into();
    let others = Vec::from_iter(options.builds.iter().map(|it| it.display().to_string()));
    let mut order = Vec::from_iter(others.iter().map(|it| (it.as_str(), PathBuf::from(it))));
    order.push((OURS, controller_binary()));

    let mut run = bench.bare(Fleet::of(options.namespaces)).await;
    // The first round would pay for the server's cold caches.
    life_cycle(&mut run, "warming up", &mut Section::new(String::new())).await;
    for _ in 0..options.repeats {
        for (subject, binary) in &order {
            start(bench, &mut run, binary).await;
            life_cycle(&mut run, subject, section).await;
            run.stop();

            let mut quiet = bench.bare(Fleet::of(options.latency_namespaces)).await;
            start(bench, &mut quiet, binary).await;
            quiet.fan_out().await;
            quiet.rest().await;
            measure_controller(&quiet, options.samples, subject, section).await;
        }
        // So that neither a noisy minute nor a growing etcd falls on one build.
        order.rotate_left(1);
    }
    let ours = section.figures.iter().filter(|it| it.subject == OURS);
    for measure in Vec::from_iter(ours.map(|it| it.measure.clone())) {
        for other in &others {
            section.compare(&measure, [OURS, other], None);
        }
    }
}

async fn start(bench: &Bench<'_>, run: &mut Run, binary: &Path) {
    let command = bench.controller(&run.plane, &run.plane.unaudited_token);
    run.contender = Contender::Ours(command.binary(binary).start().await);
}
