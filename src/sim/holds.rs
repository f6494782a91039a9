//! The prune limit: who approves in generated histories, and hand-written ones where nobody does.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    history::{
        Approval, Block, Change, Content, Id, Item, Key, Kind, Name, Namespace, PLATFORM, Spec,
    },
    network::{Cluster, Network},
    observe::{elements, is_resource, text},
    simulation::{Options, Simulation, simulate},
};

const RESOURCE: Id = Id::global("a");
const SOURCE: Key = Key {
    kind: Kind::ConfigMap,
    namespace: PLATFORM,
    name: "app",
};
const NAMESPACES: [Name; 8] = ["n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7"];
const GRACE: Duration = Duration::from_secs(30);
const MINUTE: Duration = Duration::from_secs(60);

fn hold_of(resource: &Value) -> Option<&str> {
    let mut conditions = elements(&resource["status"]["conditions"]).iter();
    Some(text(
        &conditions.find(|condition| condition["type"] == "PruneHeld")?["message"],
    ))
}

impl Cluster {
    pub fn approve(&mut self, key: &fake_apiserver::Key, approval: Approval) {
        let annotation = format!("tenant-replicator.dev/approve-{approval:?}").to_lowercase();
        let id = self.server.get(key).and_then(|resource| {
            let id = hold_of(resource)?
                .trim_end_matches('`')
                .rsplit(' ')
                .next()?;
            (resource["metadata"]["annotations"][&annotation] != id).then(|| id.to_owned())
        });
        if let Some(id) = id {
            self.send(
                "PATCH",
                key,
                "",
                &json!({"metadata": {"annotations": {&annotation: id}}}),
            );
        }
    }
}

pub async fn approve_every_hold(network: Network) {
    loop {
        sleep(Duration::from_millis(170)).await;
        let mut cluster = network.lock();
        let keys = cluster.server.objects().map(|(key, _)| key);
        for key in Vec::from_iter(keys.filter(|key| is_resource(&key.kind)).cloned()) {
            cluster.approve(&key, Approval::Prune);
        }
    }
}

fn place(name: Name, tenant: Option<Name>, stage: Name) -> Change {
    Change::PutNamespace(name, Namespace { tenant, stage })
}

fn copier(plan: Name) -> Change {
    let block = Block {
        policy: None,
        stage: Some("prod"),
        item: Item::Copy(SOURCE.kind, SOURCE.name),
    };
    Change::PutResource(
        RESOURCE,
        Spec {
            plan: Some(plan),
            blocks: vec![block],
            ..Spec::default()
        },
    )
}

/// The UID and version of each replica.
fn replicas(sim: &Simulation) -> BTreeSet<(String, String)> {
    let found = NAMESPACES.iter().filter_map(|namespace| {
        sim.object(Key {
            namespace,
            ..SOURCE
        })
    });
    found
        .map(|replica| (replica.uid, replica.version))
        .collect()
}

fn hold(sim: &Simulation) -> Option<String> {
    hold_of(sim.network.lock().server.get(&RESOURCE.stored())?).map(str::to_owned)
}

/// Runs `history` with one controller and with two, from eight replicas and a limit of three.
fn with_a_limit(history: impl AsyncFn(&mut Simulation)) {
    for seed in 0..4 {
        let options = Options {
            seed,
            standby: seed % 2 == 1,
            grace: GRACE,
            prune_limit: "3",
            ..Options::default()
        };
        simulate(options, async |sim| {
            let setup = [
                Change::PutTenant("solar", "gold"),
                Change::PutTenant("wind", "basic"),
                Change::Create(SOURCE, Content::Value(1)),
            ];
            for change in setup
                .into_iter()
                .chain(NAMESPACES.map(|name| place(name, Some("solar"), "prod")))
                .chain([copier("gold")])
            {
                sim.change(&change).await;
            }
            sim.start();
            sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
            history(sim).await;
            sim.assert_no_violation();
        });
    }
}

#[test]
fn every_cause_is_held_through_a_restart_and_a_revert_touches_no_replica() {
    let restore_source = Change::Create(SOURCE, Content::Value(1));
    let no_blocks = Change::PutResource(RESOURCE, Spec::default());
    for (mistake, revert, cause) in [
        (
            copier("glod"),
            copier("gold"),
            "because tenantSelector \"plan=glod\" matches no Tenant",
        ),
        (
            no_blocks,
            copier("gold"),
            "GlobalTenantResource a (generation 2)",
        ),
        (
            Change::Delete(SOURCE),
            restore_source,
            "finds nothing: it looks for ConfigMap/app in platform",
        ),
        (
            Change::PutTenant("solar", "none"),
            Change::PutTenant("solar", "gold"),
            "Tenant solar",
        ),
        (
            Change::DeleteTenant("solar"),
            Change::PutTenant("solar", "gold"),
            "Tenant solar",
        ),
    ] {
        with_a_limit(async |sim| {
            let before = replicas(sim);
            sim.change(&mistake).await;
            sim.until(|sim| hold(sim).is_some()).await;
            let message = hold(sim).unwrap();
            assert!(
                message.starts_with("8 of 8 replicas") && message.contains(cause),
                "{message}"
            );
            sim.kill();
            sim.start();
            for _ in 0..45 {
                sleep(Duration::from_secs(2)).await;
                assert_eq!(hold(sim).as_ref(), Some(&message));
            }
            sim.change(&revert).await;
            sim.until(|sim| hold(sim).is_none()).await;
            sleep(MINUTE).await;
            assert_eq!(
                (replicas(sim), sim.ready(RESOURCE)),
                (before, Some(true)),
                "{mistake:?}"
            );
        });
    }
}

#[test]
fn removals_that_trickle_in_add_up_across_a_restart_while_other_writes_go_on() {
    with_a_limit(async |sim| {
        for name in &NAMESPACES[..5] {
            sim.change(&place(name, Some("solar"), "dev")).await;
            sleep(MINUTE / 2).await;
            sim.kill();
            sim.start();
            sleep(MINUTE / 2).await;
        }
        sleep(20 * MINUTE).await;
        assert_eq!(replicas(sim).len(), 5);
        assert!(
            hold(sim)
                .unwrap()
                .starts_with("2 of 8 replicas would be removed after 3 others"),
            "{:?}",
            hold(sim)
        );
        sim.change(&Change::Edit(SOURCE, Content::Value(2))).await;
        let rotated = |sim: &Simulation| {
            sim.object(Key {
                namespace: "n7",
                ..SOURCE
            })
            .is_some_and(|replica| replica.content["value"] == "v2")
        };
        assert!(sim.until(rotated).await < Duration::from_secs(1));
    });
}

#[test]
fn a_namespace_that_moves_never_waits_and_one_that_is_deleted_does_not_count() {
    with_a_limit(async |sim| {
        sim.change(&Change::PutTenant("solar", "none")).await;
        sim.until(|sim| hold(sim).is_some()).await;
        sim.change(&place("n0", Some("wind"), "prod")).await;
        assert!(sim.until(|sim| replicas(sim).len() == 7).await < Duration::from_secs(1));
        sim.change(&place("n1", None, "prod")).await;
        for name in &NAMESPACES[2..5] {
            sim.change(&Change::DeleteNamespace(name)).await;
        }
        sleep(MINUTE).await;
        assert_eq!(
            replicas(sim).len(),
            4,
            "a namespace that only loses its label is held too"
        );
        sim.change(&Change::DeleteNamespace("n5")).await;
        sim.until(|sim| replicas(sim).is_empty() && hold(sim).is_none())
            .await;
    });
}

#[test]
fn a_resource_that_was_deleted_by_mistake_takes_back_what_was_kept_whenever_the_controller_dies() {
    for millis in [0, 15, 30, 60, 5000] {
        with_a_limit(async |sim| {
            let uids =
                |sim: &Simulation| Vec::from_iter(replicas(sim).into_iter().map(|(uid, _)| uid));
            let before = uids(sim);
            sim.change(&Change::DeleteResource(RESOURCE)).await;
            sim.until(|sim| hold(sim).is_some()).await;
            sim.change(&Change::Approve(RESOURCE, Approval::Keep)).await;
            sleep(Duration::from_millis(millis)).await;
            sim.kill();
            sim.start();
            sim.until(|sim| sim.network.lock().server.get(&RESOURCE.stored()).is_none())
                .await;
            sim.change(&copier("gold")).await;
            sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
            assert_eq!(uids(sim), before, "{millis} ms");
            let claims = sim
                .object(Key {
                    namespace: "n0",
                    ..SOURCE
                })
                .unwrap()
                .claims;
            assert_eq!(claims.into_values().collect::<Vec<_>>(), [true]);
        });
    }
}

#[test]
fn each_change_leaves_one_entry_and_one_event_under_its_own_trigger_and_then_nothing_is_written() {
    with_a_limit(async |sim| {
        for change in [
            Change::Edit(SOURCE, Content::Value(2)),
            place("n0", Some("solar"), "dev"),
            Change::Delete(SOURCE),
        ] {
            sleep(MINUTE).await;
            sim.change(&change).await;
        }
        sim.until(|sim| hold(sim).is_some()).await;
        sim.change(&Change::Approve(RESOURCE, Approval::Prune))
            .await;
        sleep(MINUTE).await;
        let resource = sim
            .network
            .lock()
            .server
            .get(&RESOURCE.stored())
            .cloned()
            .unwrap();
        let told = |entry: &Value| {
            json!(["trigger", "cause", "created", "updated", "removed"].map(|field| &entry[field]))
        };
        assert_eq!(
            elements(&resource["status"]["history"])
                .iter()
                .map(told)
                .collect::<Value>(),
            json!([
                ["spec", "GlobalTenantResource a (generation 1)", 8, 0, 0],
                ["source", "ConfigMap platform/app", 0, 8, 0],
                ["namespace", "Namespace n0", 0, 0, 1],
                ["source", "ConfigMap platform/app", 0, 0, 7],
            ])
        );
        let events = |reason: &str| {
            sim.network
                .lock()
                .server
                .objects()
                .filter(|(_, object)| object["reason"] == reason)
                .count()
        };
        assert_eq!(
            [
                "ReplicasChanged",
                "ReplicaRemoved",
                "PruneHeld",
                "NothingSelected"
            ]
            .map(events),
            [4, 8, 1, 1]
        );

        let since = sim.now();
        sleep(15 * MINUTE).await;
        assert_eq!(
            sim.requests(|record| record.at > since
                && record.is_write()
                && !record.uri.contains("leases")),
            []
        );
    });
}
