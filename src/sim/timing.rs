//! The durations that the manual promises, in hand-written histories.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::{
    history::{Block, Change, Content, Fault, Id, Item, Key, Kind, Namespace, PLATFORM, Spec},
    manifests,
    request::Record,
    simulation::{Options, Simulation, simulate},
};

const RESOURCE: Id = Id::global("a");
const SOURCE: Key = Key {
    kind: Kind::ConfigMap,
    namespace: PLATFORM,
    name: "app",
};
const REPLICA: Key = Key {
    namespace: "n1",
    ..SOURCE
};
const IN_TENANT: Namespace = Namespace {
    tenant: Some("solar"),
    stage: "prod",
};
const GRACE: Duration = Duration::from_secs(30);
/// For the few requests that follow a timer.
const LATENCY: Duration = Duration::from_millis(200);

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn copy_the_source() -> Change {
    let block = Block {
        policy: None,
        stage: None,
        item: Item::Copy(SOURCE.kind, SOURCE.name),
    };
    Change::PutResource(
        RESOURCE,
        Spec {
            blocks: vec![block],
            ..Spec::default()
        },
    )
}

/// Runs `history` under several seeds, each time from a source that is copied into one namespace.
fn with_a_copy(standby: bool, history: impl AsyncFn(&mut Simulation)) {
    for seed in 0..5 {
        simulate(
            Options {
                seed,
                standby,
                grace: GRACE,
                // The copy of a last source would otherwise be held when its grace ends.
                prune_limit: "100%",
                ..Options::default()
            },
            async |sim| {
                sim.change(&Change::PutTenant("solar", "gold")).await;
                sim.change(&Change::PutNamespace(REPLICA.namespace, IN_TENANT))
                    .await;
                sim.change(&Change::Create(SOURCE, Content::Value(1))).await;
                sim.change(&copy_the_source()).await;
                sim.start();
                sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
                // Each seed meets the Lease's timers at another point.
                sleep(seconds(3) + Duration::from_millis(seed * 450)).await;
                history(sim).await;
                sim.assert_no_violation();
            },
        );
    }
}

fn has_value(sim: &Simulation, value: &str) -> bool {
    sim.object(REPLICA)
        .is_some_and(|replica| replica.content["value"] == value)
}

fn writes_the_replica(record: &Record) -> bool {
    record.is_write() && record.uri.contains("/n1/configmaps/app")
}

#[test]
fn a_standby_takes_over_within_twenty_seconds_of_a_kill() {
    with_a_copy(true, async |sim| {
        sim.kill();
        sim.change(&Change::Edit(SOURCE, Content::Value(2))).await;
        let took = sim.until(|sim| has_value(sim, "v2")).await;
        assert!((seconds(12)..seconds(20)).contains(&took), "{took:?}");
    });
}

#[test]
fn a_deposed_leader_stops_five_seconds_before_the_next_starts() {
    with_a_copy(true, async |sim| {
        let old = sim.network.lock().monitor.leader.unwrap();
        sim.network.lock().faults.no_lease = Some(old);
        let cut_off = sim.now();
        for version in 2..=250 {
            sim.change(&Change::Edit(SOURCE, Content::Value(version)))
                .await;
            sleep(Duration::from_millis(100)).await;
        }
        let last = sim
            .requests(|record| writes_the_replica(record) && record.process == old)
            .pop()
            .unwrap()
            .at;
        let first =
            sim.requests(|record| writes_the_replica(record) && record.process != old)[0].at;
        assert!(
            last > cut_off + seconds(7),
            "it stopped as early as {last:?}"
        );
        assert!(first >= last + seconds(5), "{last:?}, then {first:?}");
    });
}

#[test]
fn a_copy_outlives_its_source_by_the_grace() {
    with_a_copy(false, async |sim| {
        sim.change(&Change::Delete(SOURCE)).await;
        let took = sim.until(|sim| sim.object(REPLICA).is_none()).await;
        assert!((GRACE..GRACE + LATENCY).contains(&took), "{took:?}");
    });
}

#[test]
fn a_source_that_returns_within_the_grace_keeps_its_copy() {
    with_a_copy(false, async |sim| {
        let uid = sim.object(REPLICA).unwrap().uid;
        sim.change(&Change::Delete(SOURCE)).await;
        sleep(GRACE - LATENCY).await;
        sim.change(&Change::Create(SOURCE, Content::Value(2))).await;
        sleep(GRACE * 2).await;
        assert!(has_value(sim, "v2"));
        assert_eq!(sim.object(REPLICA).unwrap().uid, uid);
    });
}

#[test]
fn a_restart_begins_the_grace_again() {
    with_a_copy(false, async |sim| {
        sim.change(&Change::Delete(SOURCE)).await;
        sleep(seconds(20)).await;
        sim.kill();
        sim.start();
        let took = sim.until(|sim| sim.object(REPLICA).is_none()).await;
        assert!((GRACE..GRACE + seconds(1)).contains(&took), "{took:?}");
    });
}

#[test]
fn the_back_off_doubles_up_to_a_minute() {
    with_a_copy(false, async |sim| {
        sim.change(&Change::Refuse(REPLICA, true)).await;
        sim.change(&Change::Edit(SOURCE, Content::Value(2))).await;
        sleep(seconds(300)).await;
        let tries = sim.requests(|record| writes_the_replica(record) && record.code == 403);
        assert!(tries.len() >= 12, "{tries:#?}");
        for (index, pair) in tries.windows(2).enumerate() {
            let full = (Duration::from_millis(250) * (1 << index)).min(seconds(60));
            // Jitter takes off up to a fifth.
            let gap = pair[1].at - pair[0].at;
            assert!(
                (full.mul_f64(0.8)..full + LATENCY).contains(&gap),
                "gap {index} is {gap:?}"
            );
        }
    });
}

#[test]
fn ready_waits_for_a_lagging_namespace_watch() {
    with_a_copy(false, async |sim| {
        sim.change(&Change::DeleteResource(RESOURCE)).await;
        sleep(seconds(5)).await;
        sim.fault(Fault::Lag("namespaces", 3000)).await;
        sim.change(&Change::PutNamespace("n2", IN_TENANT)).await;
        sim.change(&copy_the_source()).await;
        sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
        assert!(
            sim.object(Key {
                namespace: "n2",
                ..SOURCE
            })
            .is_some()
        );
    });
}

#[test]
fn a_tenant_resource_alone_holds_still_for_two_resyncs_after_the_last_foreign_status() {
    let held = Id {
        namespace: "n1",
        name: "x",
    };
    let own = Kind::ConfigMap.at("n1", "own");
    let block = Block {
        policy: None,
        stage: None,
        item: Item::Raw(own.kind, own.name, Content::Value(1)),
    };
    let mut resource = manifests::resource(
        held,
        &Spec {
            blocks: vec![block],
            ..Spec::default()
        },
    );
    resource["spec"]["resyncPeriod"] = "10s".into();
    with_a_copy(false, async |sim| {
        sim.network.lock().put(resource.clone());
        sim.until(|sim| sim.ready(held) == Some(true)).await;
        for size in [98, 99] {
            sleep(seconds(5)).await;
            let status = json!({"status": {"size": size}});
            sim.network.lock().send(
                "PATCH",
                &held.stored(),
                "/status?fieldManager=manager",
                &status,
            );
        }
        sleep(seconds(1)).await;
        sim.change(&Change::Delete(own)).await;
        sim.change(&Change::Edit(SOURCE, Content::Value(2))).await;
        let rotated = sim.until(|sim| has_value(sim, "v2")).await;
        assert!(rotated < LATENCY, "{rotated:?}");
        let repaired = seconds(1) + rotated + sim.until(|sim| sim.object(own).is_some()).await;
        assert!(
            (seconds(20)..seconds(20) + LATENCY).contains(&repaired),
            "{repaired:?}"
        );
    });
}
