//! Rotations by one controller after another on one control plane, each with other settings.

use e2e::prelude::*;

use super::Bench;
use crate::fleet::Fleet;
use crate::relay::Relay;
use crate::report::Section;
use crate::run::{Contender, restart, settle};

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let options = bench.options;
    let fleet = Fleet::of(options.namespaces);
    section.title = format!("HTTP versions and workers, {} namespaces", fleet.namespaces);
    let mut run = bench.ours(fleet).await;
    run.fan_out().await;
    run.rest().await;

    for &round_trip in (0..options.repeats).flat_map(|_| &options.sweep_round_trips) {
        let plane = &run.plane;
        let relay = Relay::start(plane.port, Duration::from_millis(round_trip)).await;
        let server = if round_trip == 0 {
            &plane.url
        } else {
            &relay.url
        };
        let kubeconfig =
            plane.kubeconfig_for(server, &plane.certificate.cert_pem, &plane.unaudited_token);
        let work = format!("rotation, {round_trip} ms added");
        for workers in &options.sweep_workers {
            for version in ["1.1", "2"] {
                let flags = [
                    format!("--http-version={version}"),
                    format!("--workers={workers}"),
                ];
                let command = ControllerCommand::new(&kubeconfig).args(flags);
                run.stop();
                run.contender = Contender::Ours(restart(&command, fleet.replicas()).await);
                settle(&run.plane).await;
                let subject = format!("HTTP/{version}, {workers} workers");
                let seconds = run.rotate().await;
                eprintln!("{work}, {subject}: {seconds:.2} s");
                section.record(&work, &subject, "s", seconds);
            }
        }
    }
}
