//! Our controller as it is installed, and bare loops under the same account, in turns on one
//! control plane.

use e2e::capsule::TUNED;
use e2e::prelude::*;
use futures::future::OptionFuture;

use super::{Bench, WITH_MARKS};
use crate::bare::BareLoop;
use crate::fleet::{self, Fleet};
use crate::installed;
use crate::report::{Section, Target};
use crate::run::{
    BARE, Contender, FAN_OUT, OURS, PRUNE, REPLICATOR, ROTATION, Run, requests_served,
    server_millis, server_share, settle,
};

const TUNED_PEER: &str = "Capsule, tuned";
const PLAIN: &str = "ours, by spec.namespaces";
const WITH_WATCH: &str = "bare, marks and watch";

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let options = bench.options;
    let (fleet, in_flight) = (Fleet::of(options.namespaces), bench.best_in_flight().await);
    section.title = format!("One Secret in {} namespaces", fleet.namespaces);
    let plane = super::restore(&installed::snapshot().await).await;
    fleet.create_namespaces(&plane.admin).await;
    let token = installed::token(&plane).await;
    let command = bench.controller(&plane, &token).args([
        "--leader-elect",
        "--leader-elect-namespace",
        installed::NAME,
    ]);
    let (mut ours, bare) = (
        Contender::Ours(command.start().await),
        BareLoop::with_token(&plane, &token, in_flight),
    );
    let mut run = Run::new(plane, fleet, Contender::Bare(bare)).await;
    // The first round would pay for the server's cold caches.
    life_cycle(&mut run, "warming up", &mut Section::new(String::new())).await;

    let mut order = [BARE, OURS, PLAIN, WITH_MARKS, WITH_WATCH];
    for repeat in 0..options.repeats {
        for subject in order {
            if let Contender::Bare(bare) = &mut run.contender {
                bare.marks = subject != BARE;
            }
            let replicas = SECRET
                .all()
                .labelled(&format!("{MANAGED_BY}=replications"))
                .metadata_only();
            let _watch = OptionFuture::from(
                (subject == WITH_WATCH).then(|| run.plane.admin.watch(&replicas)),
            )
            .await;
            let is_ours = [OURS, PLAIN].contains(&subject);
            run.resource = if subject == PLAIN {
                fleet::plain_resource()
            } else {
                fleet::resource()
            };
            if is_ours {
                std::mem::swap(&mut run.contender, &mut ours);
            }
            life_cycle(&mut run, subject, section).await;
            if is_ours {
                std::mem::swap(&mut run.contender, &mut ours);
            }
        }
        // So that neither a noisy minute nor a growing etcd falls on one contender.
        order.reverse();
        if repeat < options.peer_repeats.unwrap_or(options.repeats)
            && let Some(mut run) = bench.peer(TUNED).await
        {
            life_cycle(&mut run, TUNED_PEER, section).await;
        }
    }
    // Its client sends five requests a second and has no flag for more, so one run takes long and
    // a second would say the same.
    if let Some(mut run) = bench.replicator().await {
        life_cycle(&mut run, REPLICATOR, section).await;
    }
    for work in [FAN_OUT, ROTATION, PRUNE] {
        section.compare(work, [OURS, BARE], Target::AtMost(1.2));
        section.compare(work, [PLAIN, BARE], Target::AtMost(1.2));
        section.compare(work, [TUNED_PEER, OURS], Target::AtLeast(3.0));
        section.compare(work, [REPLICATOR, OURS], None);
        for subject in [WITH_MARKS, WITH_WATCH, OURS, PLAIN] {
            section.compare(&server_share(work), [subject, BARE], None);
        }
    }
    section.record("in flight", BARE, "requests", in_flight as f64);
}

pub async fn measure_peer_defaults(bench: &mut Bench<'_>, section: &mut Section) {
    let namespaces = bench.options.namespaces;
    section.title = format!("One Secret in {namespaces} namespaces, by Capsule with its defaults");
    if let Some(mut run) = bench.peer(&[]).await {
        life_cycle(&mut run, "Capsule, defaults", section).await;
    }
}

pub async fn life_cycle(run: &mut Run, subject: &str, section: &mut Section) {
    let replicas = run.fleet.replicas() as f64;
    let cpu = |run: &Run| run.process().and_then(|process| process.cpu_time());
    let (requests, cpu_before) = (requests_served(&run.plane).await, cpu(run));
    run.fleet
        .write_sources(&run.plane.admin, run.revision)
        .await;
    run.record(FAN_OUT, subject, section).await;
    let written = server_millis(&run.plane);
    run.rest().await;
    // As long as a controller's rest, so that the difference is its status.
    if run.process().is_none() {
        settle(&run.plane).await;
    }
    section.record(
        "after the first fan-out, server CPU",
        subject,
        "ms a write",
        (server_millis(&run.plane) - written) / replicas,
    );
    section.record(
        "requests of the first fan-out",
        subject,
        "per replica",
        (requests_served(&run.plane).await - requests) / replicas,
    );
    run.record(ROTATION, subject, section).await;
    run.rest().await;
    // A status that only has newer times may wait for some seconds, and must not fall into the prune.
    if run.process().is_some() {
        tokio::time::sleep(Duration::from_secs(1)).await;
        settle(&run.plane).await;
    }
    run.record(PRUNE, subject, section).await;
    run.plane
        .admin
        .wait_absent(GLOBAL_TENANT_RESOURCE, "fleet")
        .await;
    if let Some((after, before)) = cpu(run).zip(cpu_before) {
        section.record(
            "all three, controller CPU",
            subject,
            "ms a write",
            (after - before).as_secs_f64() * 1000.0 / (3.0 * replicas),
        );
    }
    if let Some(mib) = run.peak_memory_mib() {
        section.record("peak memory", subject, "MiB", mib).target =
            (subject == OURS).then_some(Target::AtMost(60.0));
    }
}
