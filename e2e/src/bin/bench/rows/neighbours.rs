//! The platform's work and another tenant's, alone and beside hostile tenants.

use std::cell::Cell;
use std::time::Instant;

use e2e::hostile::{Hostile, large_source};
use e2e::prelude::*;
use futures::future::join_all;

use super::Bench;
use crate::fleet::{self, Fleet};
use crate::probe::{Prober, series};
use crate::report::{Section, Target, percentile};
use crate::run::{Contender, PRUNE, ROTATION, Run, server_millis};

const ALONE: &str = "alone";
const NEW_NAMESPACE: &str = "new namespace, p50";
const TENANT_WRITE: &str = "another tenant's write, p50";
const MEMORY: &str = "peak memory";
const NAMESPACES: usize = 20;
/// Few enough to end within an attack's first second or two, which are its worst.
const SAMPLES: usize = 21;

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let fleet = Fleet::of(bench.options.neighbour_namespaces);
    section.title = format!(
        "One Secret in {} namespaces, beside hostile tenants",
        fleet.namespaces
    );
    let mut cases = vec![(ALONE.to_owned(), Vec::new())];
    cases.extend(Hostile::ALL.map(|hostile| (hostile.name(), vec![hostile])));
    cases.push(("all four".into(), Hostile::ALL.into()));
    cases.retain(|(subject, _)| subject == ALONE || bench.options.has_case(subject));
    for _ in 0..bench.options.repeats {
        for (subject, hostile) in &cases {
            beside(bench, fleet, (subject, hostile), section).await;
        }
    }
    for (subject, _) in &cases[1..] {
        for work in [ROTATION, NEW_NAMESPACE, TENANT_WRITE, PRUNE] {
            section.compare(work, [subject, ALONE], Target::AtMost(2.0));
        }
        if let Some((own, alone)) = section
            .value(MEMORY, subject)
            .zip(section.value(MEMORY, ALONE))
        {
            section
                .record(
                    MEMORY,
                    &format!("{subject} less {ALONE}"),
                    "MiB",
                    own - alone,
                )
                .aim(Target::AtMost(256.0));
        }
    }
}

fn home(hostile: Hostile) -> String {
    format!("{}-0", hostile.name())
}

async fn beside(
    bench: &mut Bench<'_>,
    fleet: Fleet,
    (subject, hostile): (&str, &[Hostile]),
    section: &mut Section,
) {
    let plane = bench.plane(fleet).await;
    let api = plane.admin.clone();
    for each in Hostile::ALL {
        api.add_tenant(&each.name(), NAMESPACES).await;
    }
    api.add_tenant("small", 1).await;
    api.create(&large_source(&home(Hostile::Reader))).await;
    for namespace in ["small-0", &home(Hostile::Reader)] {
        api.empower(namespace).await;
    }
    // The first namespaces of the fleet join the hostile tenants, so the platform writes and prunes there too.
    for (index, each) in Hostile::ALL.into_iter().enumerate() {
        let joined =
            json!({"metadata": {"labels": {TENANT_LABEL: each.name()}, "ownerReferences": null}});
        api.patch(NAMESPACE, &fleet::namespace_name(index), &joined)
            .await;
        api.patch(
            TENANT,
            &each.name(),
            &labelled(json!({}), json!({"team": "fleet"})),
        )
        .await;
    }
    let controller = bench
        .controller(&plane, &plane.unaudited_token)
        .args(["--stall-timeout=2s"])
        .start()
        .await;
    let address = controller.http_address.clone();
    let mut run = Run::new(plane, fleet, Contender::Ours(controller)).await;
    run.fan_out().await;
    run.rest().await;

    let red = Cell::new(0.0);
    tokio::select! {
        () = under_attack(&mut run, (subject, hostile), section) => {}
        () = count_red_probes(&address, &red) => {}
    }
    section
        .record("probes that failed", subject, "", red.get())
        .aim(Target::AtMost(0.0));
    if let Contender::Ours(controller) = &run.contender {
        let refused = controller
            .metrics()
            .await
            .sum("tenant_replicator_api_requests_total", &[("code", "403")]);
        section.record("refused requests", subject, "", refused);
    }
    if let Some(mib) = run.peak_memory_mib() {
        section.record(MEMORY, subject, "MiB", mib);
    }
}

/// The hostile resources are edited before each piece of work, since a budget soon stops them.
async fn under_attack(
    run: &mut Run,
    (subject, hostile): (&str, &[Hostile]),
    section: &mut Section,
) {
    let api = run.plane.admin.clone();
    let resources = |version| {
        Vec::from_iter(
            hostile
                .iter()
                .flat_map(|each| each.resources(&home(*each), version)),
        )
    };
    let attack = async |version| {
        drop(
            join_all(
                resources(version)
                    .iter()
                    .map(|resource| api.apply(resource)),
            )
            .await,
        )
    };
    let mut record = |work: &str, unit: &str, value: f64| {
        eprintln!("{subject}, {work}: {value:.2} {unit}");
        section.record(work, subject, unit, value);
    };
    attack(1).await;
    let spent = |run: &Run| {
        let own = run
            .process()
            .and_then(|process| process.cpu_time())
            .unwrap_or_default();
        [server_millis(&run.plane) / 1000.0, own.as_secs_f64()]
    };
    let before = spent(run);
    record(ROTATION, "s", run.rotate().await);
    for (who, (after, before)) in ["server", "controller"]
        .into_iter()
        .zip(spent(run).into_iter().zip(before))
    {
        record(
            &format!("during the rotation, {who} CPU"),
            "s",
            after - before,
        );
    }
    let prober = Prober::new(run).await;
    attack(2).await;
    let times = series(SAMPLES, async |index| {
        prober.new_namespace(&format!("new-{index}")).await
    })
    .await;
    record(NEW_NAMESPACE, "ms", percentile(&times, 0.5));
    attack(3).await;
    let times = series(SAMPLES, async |index| prober.tenant_write(index).await).await;
    record(TENANT_WRITE, "ms", percentile(&times, 0.5));
    attack(4).await;
    let attacked = Instant::now();
    record(PRUNE, "s", run.prune().await);
    // The first resource of each is enough to read, and a list of all would disturb the rest.
    for each in hostile {
        let first = each.resources(&home(*each), 4).swap_remove(0);
        match each {
            Hostile::Reader => api.wait_ready(&first).await,
            _ => api.wait_failed(&first, "").await,
        };
    }
    if !hostile.is_empty() {
        record(
            "until the hostile resources have a verdict",
            "s",
            attacked.elapsed().as_secs_f64(),
        );
    }
}

async fn count_red_probes(address: &str, red: &Cell<f64>) {
    for path in ["healthz", "readyz"].iter().cycle() {
        let url = format!("http://{address}/{path}");
        let reply =
            tokio::time::timeout(Duration::from_secs(1), e2e::transport::http_get(&url)).await;
        red.update(|count| count + f64::from(!matches!(reply, Ok(Ok((200, _))))));
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
