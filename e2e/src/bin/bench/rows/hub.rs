//! A rotation from another cluster against a local one, and what readers cost that cluster.

use std::time::Instant;

use e2e::prelude::*;

use super::Bench;
use crate::fleet::{self, Fleet, SOURCES};
use crate::report::{Section, Target};
use crate::run::{Contender, OURS, ROTATION, restart, server_millis};

const FROM_HUB: &str = "from the hub";
const READERS: [usize; 3] = [0, 50, 200];
/// Two of the watches' timeouts.
const IDLE_TIME: Duration = Duration::from_secs(30);
const ROTATIONS: u64 = 200;

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let fleet = Fleet::of(bench.options.namespaces);
    section.title = format!(
        "One Secret of another cluster in {} namespaces",
        fleet.namespaces
    );
    let hub = ControlPlane::start().await;
    hub.admin.apply(&namespace(SOURCES)).await;
    let file = hub.kubeconfig(&hub.unaudited_token);
    let flag = |name: &str| format!("--source-cluster={name}={}", file.display());
    let source = format!("{SOURCES}/{}", fleet::secret_name(0));
    let reading = |cluster: Option<&str>| {
        let mut block = copy_of(SECRET, &source);
        if let Some(cluster) = cluster {
            block["namespacedItems"][0]["cluster"] = cluster.into();
        }
        block
    };

    let mut run = bench.ours(fleet).await;
    run.fan_out().await;
    run.stop();
    let command = bench.controller(&run.plane, &run.plane.unaudited_token);
    run.contender =
        Contender::Ours(restart(&command.clone().args([flag("hub")]), fleet.replicas()).await);
    let mut forms = [(OURS, None), (FROM_HUB, Some("hub"))];
    for _ in 0..bench.options.repeats {
        for (subject, cluster) in forms {
            let home = cluster.map_or(run.plane.admin.clone(), |_| hub.admin.clone());
            // A change of source rewrites every replica, and is not what is measured.
            run.revision += 1;
            fleet.write_sources(&home, run.revision).await;
            run.plane
                .admin
                .apply(&global_resource("fleet", json!([reading(cluster)])))
                .await;
            run.observer.all_at(run.revision, fleet.replicas()).await;
            run.rest().await;

            run.revision += 1;
            let (before, start) = (server_millis(&run.plane), Instant::now());
            let arrival = run.observer.all_at(run.revision, fleet.replicas());
            let ((), end) = tokio::join!(fleet.write_sources(&home, run.revision), arrival);
            run.record_since(
                before,
                ROTATION,
                subject,
                (end - start).as_secs_f64(),
                section,
            );
            run.rest().await;
        }
        forms.reverse();
    }
    section.compare(ROTATION, [FROM_HUB, OURS], Target::AtMost(1.1));
    let revision = run.revision;
    drop(run);

    // One controller stands in for the clusters: each name has a connection and a watch of its own.
    let plane = ControlPlane::start().await;
    plane.admin.add_tenant("fleet", 1).await;
    let mut costs = Vec::new();
    for readers in READERS {
        let names = Vec::from_iter((0..readers).map(|at| format!("hub-{at}")));
        let references = names
            .iter()
            .map(|name| reading(Some(name))["namespacedItems"][0].clone());
        let block = json!({"context": {"resources": Vec::from_iter(references)}});
        let _controller = plane
            .controller()
            .args(names.iter().map(|name| flag(name)))
            .start()
            .await;
        let resource = plane
            .admin
            .apply(&global_resource("fleet", json!([block])))
            .await;
        plane.admin.wait_ready(&resource).await;
        let watches = [
            ("resource", "secrets"),
            ("verb", "WATCH"),
            ("scope", "resource"),
        ];
        eventually("every reader's watch", async || {
            hub.admin
                .server_metrics()
                .await
                .sum("apiserver_longrunning_requests", &watches)
                == readers as f64
        })
        .await;

        let before = server_millis(&hub);
        tokio::time::sleep(IDLE_TIME).await;
        let (rested, start) = (server_millis(&hub), Instant::now());
        for rotation in 1..=ROTATIONS {
            fleet
                .write_sources(&hub.admin, revision + rotation + readers as u64 * ROTATIONS)
                .await;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let idle = (rested - before) / IDLE_TIME.as_secs_f64();
        let rotation = (server_millis(&hub) - rested - idle * start.elapsed().as_secs_f64())
            / ROTATIONS as f64;
        costs.push((format!("{readers} readers"), [idle, rotation]));
    }
    let (none, most) = (costs[0].1, costs[READERS.len() - 1].1);
    let each = [0, 1].map(|at| (most[at] - none[at]) / READERS[READERS.len() - 1] as f64);
    costs.push(("each reader".into(), each));
    costs.push((
        "1,000, estimated".into(),
        [0, 1].map(|at| none[at] + 1000.0 * each[at]),
    ));
    for (subject, [idle, rotation]) in costs {
        section.record("hub CPU, idle", &subject, "ms a second", idle);
        section.record("hub CPU, one rotation", &subject, "ms", rotation);
    }
}
