//! Slips that the model has no words for: time, several items on one object, and the counting of removals.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    history::{Approval, Change, Content, Id, Key, Kind, Name, Namespace, PLATFORM},
    manifests::named,
    observe::{elements, text},
    simulation::{Options, Simulation, simulate},
};

const A: Id = Id::global("a");
const GRACE: Duration = Duration::from_secs(30);
const MINUTE: Duration = Duration::from_secs(60);

fn map(name: Name) -> Key {
    Kind::ConfigMap.at("n1", name)
}

fn raw(name: &str, data: Value, policy: Value) -> Value {
    let mut object = named("ConfigMap", "", name);
    object["data"] = data;
    json!({"rawItems": [object], "policy": policy})
}

fn place(name: Name, tenant: Option<Name>) -> Change {
    Change::PutNamespace(
        name,
        Namespace {
            tenant,
            stage: "prod",
        },
    )
}

/// Applies a spec, and lets the controller finish.
async fn apply(sim: &Simulation, id: Id, spec: Value) {
    let mut resource = named(id.kind(), "", id.name);
    resource["spec"] = spec;
    sim.network.lock().put(resource);
    sleep(MINUTE / 6).await;
}

fn data(sim: &Simulation, key: Key) -> Value {
    json!(sim.object(key).map(|object| object.content))
}

fn status(sim: &Simulation) -> Value {
    sim.network.lock().server.get(&A.stored()).unwrap()["status"].clone()
}

fn hold(sim: &Simulation) -> Option<String> {
    let status = status(sim);
    let held = elements(&status["conditions"])
        .iter()
        .find(|condition| condition["type"] == "PruneHeld");
    held.map(|held| text(&held["message"]).to_owned())
}

fn restart(sim: &mut Simulation) {
    sim.kill();
    sim.start();
}

/// Runs `history` from the Tenants `solar` and `wind`, of which the first has `n1`.
fn in_one_namespace(history: impl AsyncFn(&mut Simulation)) {
    for seed in 0..3 {
        simulate(
            Options {
                seed,
                grace: GRACE,
                ..Options::default()
            },
            async |sim| {
                for change in [
                    Change::PutTenant("solar", "gold"),
                    Change::PutTenant("wind", "basic"),
                    place("n1", Some("solar")),
                ] {
                    sim.change(&change).await;
                }
                sim.start();
                history(sim).await;
                sim.assert_no_violation();
            },
        );
    }
}

#[test]
fn each_block_decides_for_its_own_keys_in_whatever_order_they_leave() {
    let orphan = raw("app", json!({"stays": "1"}), json!({"deletion": "Orphan"}));
    let remove = raw("app", json!({"goes": "1"}), json!({"deletion": "Remove"}));
    let (both, only_stays) = (json!({"goes": "1", "stays": "1"}), json!({"stays": "1"}));
    for first in [json!([orphan, remove]), json!([remove, orphan])] {
        for (next, left) in [
            (json!([orphan]), &only_stays),
            (json!([remove]), &both),
            (json!([]), &only_stays),
        ] {
            in_one_namespace(async |sim| {
                apply(sim, A, json!({"resources": first})).await;
                assert_eq!(data(sim, map("app")), both);
                apply(sim, A, json!({"resources": next})).await;
                assert_eq!(&data(sim, map("app")), left, "{first} then {next}");
                restart(sim);
                apply(sim, A, json!({"resources": []})).await;
                assert_eq!(data(sim, map("app")), only_stays, "{first} then {next}");
                let object = sim.object(map("app")).unwrap();
                assert!(object.claims.is_empty() && !object.managed, "{object:?}");
            });
        }
    }
}

#[test]
fn an_item_that_is_renamed_while_its_condition_is_false_keeps_its_object() {
    in_one_namespace(async |sim| {
        let spec = |name, condition: &str| json!({"resources": [raw(name, json!({"a": "1"}), json!({"condition": condition}))]});
        apply(sim, A, spec("app", "true")).await;
        apply(sim, A, spec("db", "false")).await;
        for _ in 0..2 {
            sleep(3 * MINUTE).await;
            assert_eq!(
                [map("app"), map("db")].map(|key| sim.object(key).is_some()),
                [true, false]
            );
            assert!(
                status(sim)
                    .to_string()
                    .contains("it is kept because what should take its place"),
                "{}",
                status(sim)
            );
            restart(sim);
        }
        apply(sim, A, spec("db", "true")).await;
        assert_eq!(
            [map("app"), map("db")].map(|key| sim.object(key).is_some()),
            [false, true]
        );
    });
}

#[test]
fn what_vanishes_from_context_has_the_grace_and_what_comes_back_is_followed_at_once() {
    let source = Kind::ConfigMap.at(PLATFORM, "login");
    let mut output = named("ConfigMap", "", "app");
    output["data"] = json!({"value": "{{ range .logins }}{{ .data.value }}{{ end }}"});
    let spec = json!({"resources": [{
        "context": {"resources": [{"index": "logins", "kind": "ConfigMap", "namespace": PLATFORM, "name": "login"}]},
        "generators": [{"template": output.to_string()}],
    }]});
    in_one_namespace(async |sim| {
        let is =
            |value: &'static str| move |sim: &Simulation| data(sim, map("app"))["value"] == value;
        sim.change(&Change::Create(source, Content::Value(1))).await;
        apply(sim, A, spec.clone()).await;
        sim.change(&Change::Delete(source)).await;
        sleep(GRACE - Duration::from_secs(2)).await;
        assert!(is("v1")(sim));
        restart(sim);
        sleep(GRACE / 2).await;
        assert!(is("v1")(sim));
        sim.change(&Change::Create(source, Content::Value(2))).await;
        assert!(sim.until(is("v2")).await < Duration::from_secs(1));

        sim.change(&Change::Delete(source)).await;
        let waited = sim.until(is("")).await;
        assert!(
            (GRACE..GRACE + Duration::from_secs(1)).contains(&waited),
            "{waited:?}"
        );
        sleep(MINUTE).await;
        assert_eq!(sim.ready(A), Some(true));
    });
}

#[test]
fn only_the_deletion_of_a_last_source_is_held_and_a_limit_of_all_turns_that_off() {
    let [first, last] = ["app", "db"].map(|name| Kind::ConfigMap.at(PLATFORM, name));
    let reference = json!({"kind": "ConfigMap", "namespace": PLATFORM, "selector": {"matchLabels": {"share": "true"}}});
    for (change, limit, is_held) in [
        (Change::Delete(last), Value::Null, true),
        (Change::Share(last, false), Value::Null, false),
        (Change::Delete(last), json!("100%"), false),
    ] {
        in_one_namespace(async |sim| {
            for source in [first, last] {
                sim.change(&Change::Create(source, Content::Value(1))).await;
                sim.change(&Change::Share(source, true)).await;
            }
            apply(
                sim,
                A,
                json!({"pruneLimit": limit, "resources": [{"namespacedItems": [reference]}]}),
            )
            .await;
            sim.change(&Change::Delete(first)).await;
            sleep(MINUTE).await;
            assert_eq!((sim.object(map("app")), sim.ready(A)), (None, Some(true)));

            sim.change(&change).await;
            sleep(MINUTE).await;
            let (message, since) = (hold(sim), sim.now());
            sleep(10 * MINUTE).await;
            let is_idle = |uri: &str| uri.contains("watch=") || uri.contains("/events");
            assert_eq!(
                sim.requests(|record| record.at > since && !is_idle(&record.uri)),
                []
            );
            restart(sim);
            sleep(2 * MINUTE).await;
            assert_eq!(
                (
                    sim.object(map("db")).is_some(),
                    message.is_some(),
                    sim.ready(A)
                ),
                (is_held, is_held, Some(false)),
                "{change:?}"
            );
            assert_eq!(hold(sim), message);
            sim.change(&Change::Approve(A, Approval::Prune)).await;
            sleep(MINUTE).await;
            assert_eq!((sim.object(map("db")), hold(sim)), (None, None));
        });
    }
}

#[test]
fn a_namespace_that_only_loses_its_label_keeps_what_was_made_once() {
    in_one_namespace(async |sim| {
        let block = raw(
            "app",
            json!({"for": "{{namespace}}"}),
            json!({"condition": "object == null"}),
        );
        let spec = |value: &str| {
            let mut block = block.clone();
            block["rawItems"][0]["data"]["version"] = value.into();
            json!({"namespaces": {"names": ["n1"]}, "resources": [block]})
        };
        apply(sim, A, spec("1")).await;
        let made = sim.object(map("app")).unwrap();
        apply(sim, A, spec("2")).await;
        for tenant in [None, Some("solra"), Some("solar")] {
            sim.change(&place("n1", tenant)).await;
            sleep(MINUTE).await;
            assert_eq!(sim.object(map("app")).as_ref(), Some(&made), "{tenant:?}");
        }
        sim.change(&place("n1", Some("wind"))).await;
        sleep(MINUTE).await;
        assert_eq!(data(sim, map("app"))["version"], "2");
    });
}

#[test]
fn removals_stop_counting_once_their_namespaces_are_deleted() {
    const LEAVING: [Name; 3] = ["n2", "n3", "n4"];
    in_one_namespace(async |sim| {
        for name in LEAVING {
            sim.change(&place(name, Some("wind"))).await;
        }
        apply(
            sim,
            A,
            json!({"pruneLimit": 3, "resources": [raw("app", json!({"a": "1"}), Value::Null)]}),
        )
        .await;
        sim.change(&Change::DeleteTenant("wind")).await;
        sleep(MINUTE / 6).await;
        for name in LEAVING {
            assert_eq!(sim.object(Kind::ConfigMap.at(name, "app")), None);
            sim.change(&Change::DeleteNamespace(name)).await;
        }
        sleep(MINUTE / 6).await;
        restart(sim);
        sim.change(&place("n1", None)).await;
        sleep(MINUTE).await;
        assert_eq!((sim.object(map("app")), hold(sim)), (None, None));
    });
}

#[test]
fn a_deletion_that_is_held_names_both_ways_out() {
    in_one_namespace(async |sim| {
        apply(
            sim,
            A,
            json!({"pruneLimit": 0, "resources": [raw("app", json!({"a": "1"}), Value::Null)]}),
        )
        .await;
        sim.change(&Change::DeleteResource(A)).await;
        sleep(MINUTE).await;
        let message = hold(sim).unwrap();
        let ways = [
            "to keep them, run `tenant-replicator approve a --keep --id h",
            "apply the resource again",
            "to remove them, run `tenant-replicator approve a --id h",
        ];
        assert!(
            ways.iter().all(|way| message.contains(way)) && !message.contains("revert"),
            "{message}"
        );
    });
}
