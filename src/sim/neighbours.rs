//! What a hostile tenant costs the platform, another tenant, and its own working resources.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    history::{Block, Change, Content, Fault, Id, Item, Key, Kind, Name, Namespace, Spec},
    hostile::{self, NAMESPACE},
    observe::{ready_condition, text},
    simulation::{Options, Simulation, simulate},
};

const PLATFORMS: Id = Id::global("platform");
const NEIGHBOURS: Id = Id {
    namespace: "n1",
    name: "neighbour",
};
/// The hostile tenant's resource that asks for little.
const WORKING: Id = Id {
    namespace: NAMESPACE,
    name: "working",
};
const ATTACKER: Id = Id {
    namespace: NAMESPACE,
    name: hostile::RESOURCES[0],
};
/// For a few requests in a row.
const MOMENT: Duration = Duration::from_millis(300);
const MINUTE: Duration = Duration::from_secs(60);

fn put(id: Id, value: u8) -> Change {
    let item = Item::Raw(Kind::ConfigMap, id.name, Content::Value(value));
    Change::PutResource(
        id,
        Spec {
            blocks: vec![Block {
                policy: None,
                stage: None,
                item,
            }],
            ..Spec::default()
        },
    )
}

fn replica(id: Id, namespace: Name) -> Key {
    Kind::ConfigMap.at(namespace, id.name)
}

fn has(sim: &Simulation, key: Key, value: &str) -> bool {
    sim.object(key)
        .is_some_and(|replica| replica.content["value"] == value)
}

fn message(sim: &Simulation, id: Id) -> String {
    let resource = sim
        .network
        .lock()
        .server
        .get(&id.stored())
        .cloned()
        .unwrap_or_default();
    ready_condition(&resource)
        .map_or("", |ready| text(&ready["message"]))
        .to_owned()
}

fn items(prefix: &str, count: usize) -> Value {
    let item = |index| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{prefix}-{index}")}});
    json!({"rawItems": (0..count).map(item).collect::<Value>()})
}

/// Runs `history` under so many seeds, from three resources that are Ready.
fn with_neighbours(seeds: u64, history: impl AsyncFn(&mut Simulation)) {
    for seed in 0..seeds {
        simulate(
            Options {
                seed,
                workers: 8,
                ..Options::default()
            },
            async |sim| {
                let neighbour = [
                    Change::PutTenant("solar", "gold"),
                    Change::PutNamespace(
                        "n1",
                        Namespace {
                            tenant: Some("solar"),
                            stage: "prod",
                        },
                    ),
                ];
                let resources = [PLATFORMS, NEIGHBOURS, WORKING];
                for change in [hostile::setup(), neighbour]
                    .concat()
                    .into_iter()
                    .chain(resources.map(|id| put(id, 1)))
                {
                    sim.change(&change).await;
                }
                sim.start();
                sim.until(|sim| resources.iter().all(|id| sim.ready(*id) == Some(true)))
                    .await;
                history(sim).await;
                sim.assert_no_violation();
            },
        );
    }
}

/// The platform revokes in the hostile tenant's own namespace, and another tenant writes.
async fn assert_others_are_served(sim: &mut Simulation) {
    sim.change(&Change::DeleteResource(PLATFORMS)).await;
    sim.change(&put(NEIGHBOURS, 2)).await;
    let took = sim
        .until(|sim| {
            sim.object(replica(PLATFORMS, NAMESPACE)).is_none()
                && has(sim, replica(NEIGHBOURS, "n1"), "v2")
        })
        .await;
    assert!(took < MOMENT, "{took:?}");
}

#[test]
fn runaway_templates_hold_up_no_one_else_and_are_soon_refused() {
    with_neighbours(3, async |sim| {
        sim.fault(Fault::Attack(4)).await;
        sleep(MOMENT).await;
        assert_others_are_served(sim).await;
        let attackers = hostile::RESOURCES.map(|name| Id { name, ..ATTACKER });
        assert_ne!(
            sim.ready(attackers[3]),
            Some(false),
            "the attack is over too early to show anything"
        );
        let took = sim
            .until(|sim| {
                attackers
                    .iter()
                    .all(|id| message(sim, *id).contains("(--tenant-render-time)"))
            })
            .await;
        assert!(took < Duration::from_secs(10), "{took:?}");
    });
}

#[test]
fn a_working_resource_goes_on_while_its_tenant_keeps_using_up_the_budget() {
    with_neighbours(3, async |sim| {
        for value in 2..8 {
            sim.fault(Fault::Attack(4)).await;
            sim.change(&put(WORKING, value)).await;
            let took = sim
                .until(|sim| {
                    has(sim, replica(WORKING, NAMESPACE), &format!("v{value}"))
                        && sim.ready(WORKING) == Some(true)
                })
                .await;
            assert!(took < Duration::from_secs(10), "{took:?}");
        }
        assert!(
            message(sim, ATTACKER).contains("more than 10s a minute"),
            "{}",
            message(sim, ATTACKER)
        );
    });
}

#[test]
fn a_resource_past_its_budget_prunes_nothing_until_it_is_deleted() {
    with_neighbours(3, async |sim| {
        let key = replica(WORKING, NAMESPACE);
        let before = sim.object(key);
        sim.network
            .lock()
            .put(hostile::resource(WORKING.name, json!([hostile::runaway()])));
        sim.until(|sim| sim.ready(WORKING) == Some(false)).await;
        for second in 0..150 {
            if second == 100 {
                sim.kill();
                sim.start();
            }
            sleep(Duration::from_secs(1)).await;
            assert_eq!(
                (sim.ready(WORKING), sim.object(key)),
                (Some(false), before.clone()),
                "after {second} s"
            );
        }
        sim.change(&Change::DeleteResource(WORKING)).await;
        assert!(sim.until(|sim| sim.object(key).is_none()).await < MOMENT);
    });
}

#[test]
fn a_namespace_that_leaves_loses_the_replicas_of_a_resource_past_its_budget() {
    with_neighbours(3, async |sim| {
        let owned_by = |tenant| {
            Change::PutNamespace(
                "n2",
                Namespace {
                    tenant: Some(tenant),
                    stage: "prod",
                },
            )
        };
        sim.change(&owned_by(hostile::TENANT)).await;
        sim.until(|sim| sim.object(replica(WORKING, "n2")).is_some())
            .await;
        sim.network
            .lock()
            .put(hostile::resource(WORKING.name, json!([hostile::runaway()])));
        sim.until(|sim| sim.ready(WORKING) == Some(false)).await;
        sim.change(&owned_by("solar")).await;
        assert!(
            sim.until(|sim| sim.object(replica(WORKING, "n2")).is_none())
                .await
                < MOMENT
        );
        assert!(sim.object(replica(WORKING, NAMESPACE)).is_some());
    });
}

#[test]
fn failing_writes_take_a_share_of_the_pool_and_are_retried_within_the_budget() {
    with_neighbours(1, async |sim| {
        const COUNT: usize = 100;
        for name in hostile::RESOURCES {
            let mut cluster = sim.network.lock();
            cluster.refused.extend((0..COUNT).map(|index| {
                fake_apiserver::Key::new("ConfigMap", NAMESPACE, &format!("{name}-{index}"))
            }));
            cluster.put(hostile::resource(name, json!([items(name, COUNT)])));
        }
        sleep(MOMENT).await;
        assert_others_are_served(sim).await;
        sleep(MINUTE / 2).await;
        // 400 first tries, a minute's worth of retries, and what came back since. Without a budget, 2,800.
        let refused = sim.requests(|record| record.code == 403).len();
        assert!((900..1300).contains(&refused), "{refused}");
        let events = sim
            .requests(|record| record.uri.contains("/den/events"))
            .len();
        assert!((30..=180).contains(&events), "{events}");

        sim.network.lock().refused.clear();
        let took = sim
            .until(|sim| {
                hostile::RESOURCES
                    .iter()
                    .all(|name| sim.ready(Id { name, ..ATTACKER }) == Some(true))
            })
            .await;
        assert!(took < MINUTE, "{took:?}");
    });
}
