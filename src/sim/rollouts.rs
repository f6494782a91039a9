//! Who approves a change, and hand-written histories for what depends on time.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    fields::fields,
    history::{
        Approval, Block, CANARY, Change, Content, Fault, Id, Item, Key, Kind, Name, Namespace,
        PLATFORM, PULL, Spec,
    },
    manifests,
    network::Cluster,
    observe::{elements, ready_condition, text},
    request::Record,
    simulation::{Options, Simulation, simulate},
};

pub fn message(resource: &Value) -> Option<&str> {
    let mut conditions = elements(&resource["status"]["conditions"]).iter();
    Some(text(
        &conditions.find(|condition| condition["type"] == "RollingOut")?["message"],
    ))
}

impl Cluster {
    pub fn approve_changes(&mut self, key: &fake_apiserver::Key) {
        let status = self
            .server
            .get(key)
            .map(|resource| resource["status"].to_string())
            .unwrap_or_default();
        let ids = status
            .split(" --id ")
            .skip(1)
            .filter_map(|rest| rest.split('`').next());
        let ids = Vec::from_iter(ids.filter(|id| id.starts_with(['s', 'v']))).join(",");
        let patch =
            json!({"metadata": {"annotations": {"tenant-replicator.dev/approve-change": ids}}});
        self.send("PATCH", key, "", &patch);
    }
}

const RESOURCE: Id = Id::global("a");
const SOURCE: Key = Key {
    kind: Kind::Secret,
    namespace: PLATFORM,
    name: PULL,
};
const NAMESPACES: [(Name, Name); 4] = [
    ("n1", CANARY),
    ("n2", "test"),
    ("n3", "prod"),
    ("n4", "prod"),
];
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

fn place(name: Name, tenant: Name, stage: Name) -> Change {
    Change::PutNamespace(
        name,
        Namespace {
            tenant: Some(tenant),
            stage,
        },
    )
}

/// Ten minutes after the canary comes `test`, and after an approval the rest.
fn three_stages() -> Value {
    let stage =
        |stage, wait| json!({"namespaceSelector": {"matchLabels": {"stage": stage}}, "wait": wait});
    json!({"stages": [stage(CANARY, "10m"), stage("test", "approval")]})
}

fn verifying() -> Value {
    json!({"verifyImages": ["registry.example/app"]})
}

/// Runs `history` with one controller and with two, from version 1 of a pull secret in four namespaces.
fn with_rollout(rollout: &Value, history: impl AsyncFn(&mut Simulation)) {
    for seed in 0..4 {
        simulate(
            Options {
                seed,
                standby: seed % 2 == 1,
                ..Options::default()
            },
            async |sim| {
                let tenants = ["solar", "wind"].map(|name| Change::PutTenant(name, "gold"));
                let namespaces = NAMESPACES.map(|(name, stage)| place(name, "solar", stage));
                for change in tenants
                    .iter()
                    .chain(&namespaces)
                    .chain([&Change::Create(SOURCE, Content::Value(1))])
                {
                    sim.change(change).await;
                }
                let block = Block {
                    policy: None,
                    stage: None,
                    item: Item::Copy(SOURCE.kind, PULL),
                };
                let mut resource = manifests::resource(
                    RESOURCE,
                    &Spec {
                        blocks: vec![block],
                        ..Spec::default()
                    },
                );
                resource["spec"]["rollout"] = rollout.clone();
                sim.network
                    .lock()
                    .put(super::people::without_nulls(resource));
                sim.start();
                sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
                sleep(5 * SECOND).await;
                history(sim).await;
                sim.assert_no_violation();
            },
        );
    }
}

impl Simulation {
    fn version_in(&self, namespace: Name) -> u8 {
        let copy = self.object(Key {
            namespace,
            ..SOURCE
        });
        let has = |version: &u8| {
            copy.as_ref()
                .is_some_and(|copy| copy.has(&fields(SOURCE, Content::Value(*version), "")))
        };
        (1..10).find(has).unwrap_or_default()
    }

    fn versions(&self) -> [u8; 4] {
        NAMESPACES.map(|(name, _)| self.version_in(name))
    }

    async fn rotate(&mut self, version: u8) {
        self.then(&Change::Edit(SOURCE, Content::Value(version)))
            .await;
    }

    async fn then(&mut self, change: &Change) {
        self.change(change).await;
        sleep(3 * SECOND).await;
    }

    async fn restart(&mut self, meanwhile: Option<u8>) {
        self.kill();
        if let Some(version) = meanwhile {
            self.rotate(version).await;
        }
        self.start();
        sleep(30 * SECOND).await;
    }

    fn stored(&self) -> Arc<Value> {
        self.network
            .lock()
            .server
            .get(&RESOURCE.stored())
            .expect("the resource is there")
            .clone()
    }

    fn rolling_out(&self) -> String {
        message(&self.stored()).unwrap_or_default().into()
    }

    fn writes_of_secrets(&self) -> usize {
        self.requests(|it: &Record| {
            it.is_write() && it.uri.contains("/secrets/") && !it.uri.contains(PLATFORM)
        })
        .len()
    }
}

const APPROVE: Change = Change::Approve(RESOURCE, Approval::Change);

#[test]
fn a_change_goes_stage_by_stage_and_no_restart_skips_or_prolongs_a_wait() {
    with_rollout(&three_stages(), async |sim| {
        let began = Instant::now();
        sim.rotate(2).await;
        let told = sim.rolling_out();
        assert!(
            told.starts_with("stage 1 of 3 has changed 1 replica; stage 2 begins at 2023-"),
            "{told}"
        );
        for _ in 0..3 {
            sim.restart(None).await;
            assert_eq!(
                (sim.versions(), sim.rolling_out()),
                ([2, 1, 1, 1], told.clone())
            );
        }
        sim.until(|sim| sim.versions() != [2, 1, 1, 1]).await;
        assert!(
            (10 * MINUTE..10 * MINUTE + 2 * SECOND).contains(&began.elapsed()),
            "{:?}",
            began.elapsed()
        );
        sim.restart(None).await;
        sleep(120 * MINUTE).await;
        assert_eq!(
            (sim.versions(), sim.ready(RESOURCE)),
            ([2, 2, 1, 1], Some(true))
        );
        assert!(
            sim.rolling_out()
                .contains("stage 3 waits for `tenant-replicator approve a --id s")
        );
        sim.then(&APPROVE).await;
        assert_eq!((sim.versions(), sim.rolling_out()), ([2; 4], String::new()));
        let annotations = sim.stored()["metadata"]["annotations"].to_string();
        assert!(
            !annotations.contains("rollout") && !annotations.contains("approve"),
            "{annotations}"
        );
    });
}

#[test]
fn new_namespaces_repairs_and_new_tenants_do_not_wait_or_start_it_again() {
    with_rollout(&three_stages(), async |sim| {
        sim.rotate(2).await;
        let told = sim.rolling_out();
        sim.then(&place("n5", "solar", "prod")).await;
        sim.then(&Change::Delete(Key {
            namespace: "n3",
            ..SOURCE
        }))
        .await;
        sim.then(&place("n4", "wind", "prod")).await;
        sim.restart(None).await;
        assert_eq!(
            (sim.versions(), sim.version_in("n5"), sim.rolling_out()),
            ([2, 1, 2, 2], 2, told)
        );
    });
}

#[test]
fn a_newer_change_starts_again_also_if_no_controller_saw_it_come() {
    for is_down in [false, true] {
        with_rollout(&three_stages(), async |sim| {
            sim.rotate(2).await;
            sim.then(&APPROVE).await;
            assert_eq!(sim.versions(), [2, 2, 1, 1]);
            // Only the later stages can tell of the change.
            sim.then(&Change::DeleteNamespace("n1")).await;
            sim.then(&Change::DeleteNamespace("n2")).await;
            let stale =
                sim.stored()["metadata"]["annotations"]["tenant-replicator.dev/rollout"].clone();
            let stale: Value = serde_json::from_str(text(&stale)).unwrap();
            match is_down {
                true => sim.restart(Some(3)).await,
                false => sim.rotate(3).await,
            }
            let approval = json!({"metadata": {"annotations": {"tenant-replicator.dev/approve-change": stale["id"]}}});
            sim.network
                .lock()
                .send("PATCH", &RESOURCE.stored(), "", &approval);
            sleep(MINUTE).await;
            assert_eq!(sim.versions(), [0, 0, 1, 1]);
            assert!(
                sim.rolling_out()
                    .starts_with("stage 1 of 3 has changed 0 replicas")
            );
        });
    }
}

#[test]
fn a_revert_writes_only_what_had_changed_and_ends_the_rollout() {
    for is_down in [false, true] {
        with_rollout(&three_stages(), async |sim| {
            sim.rotate(2).await;
            sim.then(&APPROVE).await;
            sim.rotate(3).await;
            sim.then(&place("n5", "solar", "prod")).await;
            assert_eq!((sim.versions(), sim.version_in("n5")), ([3, 2, 1, 1], 3));
            let writes = sim.writes_of_secrets();
            match is_down {
                true => sim.restart(Some(1)).await,
                false => sim.rotate(1).await,
            }
            assert_eq!((sim.versions(), sim.version_in("n5")), ([1; 4], 1));
            assert_eq!(
                (sim.writes_of_secrets() - writes, sim.rolling_out()),
                (3, String::new())
            );
            sim.rotate(2).await;
            assert_eq!(sim.versions(), [2, 1, 1, 1]);
        });
    }
}

#[test]
fn a_stage_that_fails_holds_the_next_until_someone_approves() {
    with_rollout(&three_stages(), async |sim| {
        let canary = Key {
            namespace: "n1",
            ..SOURCE
        };
        sim.then(&Change::Refuse(canary, true)).await;
        sim.rotate(2).await;
        sleep(20 * MINUTE).await;
        assert_eq!((sim.versions(), sim.ready(RESOURCE)), ([1; 4], Some(false)));
        sim.then(&APPROVE).await;
        sleep(5 * SECOND).await;
        sim.restart(None).await;
        assert_eq!(sim.versions(), [1, 2, 1, 1]);
        assert!(sim.rolling_out().starts_with("stage 2 of 3 has changed"));
        sim.change(&Change::Refuse(canary, false)).await;
        sim.until(|sim| sim.versions() == [2, 2, 1, 1]).await;
    });
}

#[test]
fn an_approved_value_goes_by_stages_and_is_held_again_the_next_time() {
    with_rollout(&three_stages(), async |sim| {
        for expected in [[7, 1, 1, 1], [7, 7, 1, 1], [7; 4]] {
            sim.rotate(7).await;
            let status = sim.stored()["status"].to_string();
            let id = status
                .split(" --id ")
                .skip(1)
                .map(|rest| &rest[..11])
                .max()
                .unwrap();
            let earlier =
                &sim.stored()["metadata"]["annotations"]["tenant-replicator.dev/approve-change"];
            let approval =
                json!({"tenant-replicator.dev/approve-change": format!("{},{id}", text(earlier))});
            sim.network.lock().send(
                "PATCH",
                &RESOURCE.stored(),
                "",
                &json!({"metadata": {"annotations": approval}}),
            );
            sim.restart(None).await;
            assert_eq!(sim.versions(), expected);
        }
        sim.rotate(1).await;
        sim.rotate(7).await;
        assert_eq!(
            (sim.versions(), sim.ready(RESOURCE)),
            ([1, 7, 7, 7], Some(false))
        );
    });
}

#[test]
fn a_password_spreads_once_the_registry_takes_it_and_is_checked_every_hour() {
    with_rollout(&verifying(), async |sim| {
        let checks = |sim: &Simulation| sim.network.lock().registry.checks;
        assert_eq!(checks(sim), 1);
        sim.rotate(8).await;
        sleep(MINUTE).await;
        assert_eq!((sim.versions(), sim.ready(RESOURCE)), ([1; 4], Some(false)));
        assert!((4..10).contains(&checks(sim)), "{}", checks(sim));
        sim.network.lock().registry.refused.clear();
        assert!(
            sim.until(|sim| sim.versions() == [8; 4] && sim.ready(RESOURCE) == Some(true))
                .await
                < MINUTE + SECOND
        );

        let before = checks(sim);
        sim.network.lock().registry.refused.insert(8);
        sleep(45 * MINUTE).await;
        assert_eq!((checks(sim), sim.ready(RESOURCE)), (before, Some(true)));
        sleep(16 * MINUTE).await;
        let stored = sim.stored();
        assert_eq!(
            text(&ready_condition(&stored).unwrap()["message"]),
            "verifyImages: Secret platform/pull: registry.example/app cannot be pulled: the registry answers 401 Unauthorized"
        );
    });
}

#[test]
fn a_slow_registry_delays_no_new_namespace_and_a_change_costs_one_check() {
    with_rollout(&verifying(), async |sim| {
        sim.network.lock().registry.latency = 9 * SECOND;
        sim.rotate(2).await;
        sim.change(&place("n5", "solar", "prod")).await;
        sim.fault(Fault::Pause(200)).await;
        assert_eq!((sim.versions(), sim.version_in("n5")), ([1; 4], 2));
        sim.until(|sim| sim.versions() == [2; 4]).await;
        assert_eq!(sim.network.lock().registry.checks, 2);
    });
}

#[test]
fn a_change_that_no_controller_saw_is_not_taken_for_the_last_stage_of_another() {
    with_rollout(&three_stages(), async |sim| {
        let keys = NAMESPACES.map(|(namespace, _)| Key {
            namespace,
            ..SOURCE
        });
        for key in keys {
            sim.change(&Change::Refuse(key, true)).await;
        }
        sim.rotate(2).await;
        for _ in 0..2 {
            sleep(10 * SECOND).await;
            sim.then(&APPROVE).await;
        }
        sleep(10 * SECOND).await;
        assert_eq!(sim.rolling_out(), "");
        sim.kill();
        sim.change(&Change::Edit(SOURCE, Content::Value(3))).await;
        for key in keys {
            sim.change(&Change::Refuse(key, false)).await;
        }
        sim.restart(None).await;
        sleep(MINUTE).await;
        assert_eq!(sim.versions(), [3, 1, 1, 1]);
    });
}

#[test]
fn a_revert_goes_at_once_in_the_last_stage_and_after_a_gap_in_the_source() {
    for (approvals, reached) in [(1, [2, 2, 1, 1]), (2, [2, 2, 2, 1])] {
        with_rollout(&three_stages(), async |sim| {
            sim.change(&Change::Refuse(
                Key {
                    namespace: "n4",
                    ..SOURCE
                },
                true,
            ))
            .await;
            sim.rotate(2).await;
            for _ in 0..approvals {
                sim.then(&APPROVE).await;
            }
            assert_eq!(sim.versions(), reached);
            sim.change(&Change::Delete(SOURCE)).await;
            sleep(SECOND).await;
            sim.then(&Change::Create(SOURCE, Content::Value(1))).await;
            assert_eq!((sim.versions(), sim.rolling_out()), ([1; 4], String::new()));
        });
    }
}
