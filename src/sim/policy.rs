//! `resources[].policy` over time: conditions, and deletions that outlive their block.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    history::{Change, Content, Id, Key, Kind, Namespace},
    manifests::named,
    observe::Observed,
    simulation::{Options, Simulation, simulate},
};

const RESOURCE: Id = Id::global("a");
const OBJECT: Key = Key {
    kind: Kind::ConfigMap,
    namespace: "n1",
    name: "app",
};
const MINUTE: Duration = Duration::from_secs(60);

fn block(value: &str, policy: &Value) -> Value {
    let mut object = named("ConfigMap", "", OBJECT.name);
    object["data"] = json!({"value": value});
    json!({"generators": [{"template": object.to_string()}], "policy": policy})
}

/// Applies a spec, and lets the controller finish.
async fn apply(sim: &Simulation, spec: Value) {
    let mut resource = named(RESOURCE.kind(), "", RESOURCE.name);
    resource["spec"] = spec;
    sim.network.lock().put(resource);
    sim.until(|sim| sim.ready(RESOURCE).is_some()).await;
    sleep(MINUTE / 6).await;
}

fn status(sim: &Simulation) -> String {
    sim.network.lock().server.get(&RESOURCE.stored()).unwrap()["status"].to_string()
}

fn value(sim: &Simulation) -> Option<String> {
    sim.object(OBJECT)
        .map(|object: Observed| object.content["value"].clone())
}

async fn one_namespace(sim: &mut Simulation) {
    sim.change(&Change::PutTenant("solar", "gold")).await;
    sim.change(&Change::PutNamespace(
        "n1",
        Namespace {
            tenant: Some("solar"),
            stage: "prod",
        },
    ))
    .await;
    sim.start();
}

fn in_one_namespace(history: impl AsyncFn(&mut Simulation)) {
    for seed in 0..3 {
        simulate(
            Options {
                seed,
                ..Options::default()
            },
            async |sim| {
                one_namespace(sim).await;
                history(sim).await;
                sim.assert_no_violation();
            },
        );
    }
}

#[test]
fn a_random_value_is_made_once_through_resyncs_and_restarts_and_again_when_deleted() {
    in_one_namespace(async |sim| {
        apply(sim, json!({"resources": [block("{{ randAlphaNum 20 }}", &json!({"condition": "object == null"}))]})).await;
        let first = sim.object(OBJECT).unwrap();
        sleep(3 * MINUTE).await;
        sim.kill();
        sim.start();
        sleep(3 * MINUTE).await;
        assert_eq!(
            (sim.object(OBJECT).as_ref(), sim.ready(RESOURCE)),
            (Some(&first), Some(true))
        );
        assert!(
            status(sim).contains("ConditionNotMet: apply skipped"),
            "{}",
            status(sim)
        );
        let before = sim.requests(|record| record.is_write()).len();
        sleep(5 * MINUTE).await;
        assert_eq!(
            sim.requests(|record| record.is_write()).len(),
            before,
            "not even a status is written"
        );

        sim.change(&Change::Delete(OBJECT)).await;
        assert!(sim.until(|sim| value(sim).is_some()).await < Duration::from_secs(1));
        apply(sim, json!({"resources": []})).await;
        let left = sim.object(OBJECT).unwrap();
        assert!(
            left.claims.is_empty(),
            "what was skipped is still ours to disown"
        );
    });
}

#[test]
fn a_rotation_that_reads_its_own_object_loses_no_key_when_a_standby_takes_over() {
    let template = r#"{{ $old := getResourceByName "app" (index . "own" | default (list)) }}
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {value: "{{ dig "data" "value" "" $old }}{{ randAlpha 1 }}"}"#;
    let resource = |length: usize| {
        json!({"resyncPeriod": "24h", "resources": [{
            "context": {"resources": [{"index": "own", "kind": "ConfigMap", "name": "app"}]},
            "generators": [{"template": template}],
            "policy": {"condition": format!("object == null || size(object.data.value) < {length} || 'due' in object.metadata.labels && size(object.data.value) < 4")},
        }]})
    };
    simulate(
        Options {
            standby: true,
            ..Options::default()
        },
        async |sim| {
            one_namespace(sim).await;
            apply(sim, resource(3)).await;
            let three = value(sim).unwrap();
            sim.kill();
            sim.network.lock().send(
                "PATCH",
                &OBJECT.stored(),
                "",
                &json!({"metadata": {"labels": {"due": "true"}}}),
            );
            sleep(MINUTE).await;
            let four = value(sim).unwrap();
            assert!(
                (three.len(), four.len()) == (3, 4) && four.starts_with(&three),
                "{three}, then {four}"
            );
        },
    );
}

#[test]
fn a_false_condition_adopts_nothing_and_is_evaluated_again_at_each_resync() {
    in_one_namespace(async |sim| {
        sim.change(&Change::Create(OBJECT, Content::Value(1))).await;
        let policy =
            json!({"creation": "Merge", "force": true, "condition": "object.data.value == 'v2'"});
        let strangers = sim.object(OBJECT);
        apply(sim, json!({"resources": [block("ours", &policy)]})).await;
        assert_eq!(
            (sim.object(OBJECT), sim.ready(RESOURCE)),
            (strangers, Some(true))
        );
        sim.change(&Change::Edit(OBJECT, Content::Value(2))).await;
        assert!(sim.until(|sim| value(sim).unwrap() == "ours").await < 2 * MINUTE);
    });
}

#[test]
fn a_condition_that_cannot_be_read_or_evaluated_writes_and_prunes_nothing() {
    for (condition, cause) in [
        ("object.data.absent == 'x'", "policy.condition"),
        ("object ==", "spec.resources[0].policy.condition"),
    ] {
        in_one_namespace(async |sim| {
            apply(sim, json!({"resources": [block("one", &json!({}))]})).await;
            apply(
                sim,
                json!({"resources": [block("two", &json!({"condition": condition}))]}),
            )
            .await;
            assert_eq!(
                (value(sim).as_deref(), sim.ready(RESOURCE)),
                (Some("one"), Some(false))
            );
            assert!(status(sim).contains(cause), "{}", status(sim));
        });
    }
}

#[test]
fn the_policy_last_in_force_decides_a_deletion_after_a_restart_even_if_its_write_was_skipped() {
    for (first, last, prunes_by_default, stays) in [
        (Value::Null, json!({"deletion": "Orphan"}), true, true),
        (json!({"deletion": "Orphan"}), json!({}), false, false),
        (json!({"deletion": "Orphan"}), Value::Null, true, false),
        (
            json!({}),
            json!({"deletion": "Orphan", "condition": "object == null"}),
            true,
            true,
        ),
    ] {
        in_one_namespace(async |sim| {
            for policy in [&first, &last] {
                apply(sim, json!({"resources": [block("one", policy)], "pruningOnDelete": prunes_by_default})).await;
            }
            sim.kill();
            sim.start();
            apply(
                sim,
                json!({"resources": [], "pruningOnDelete": prunes_by_default}),
            )
            .await;
            let left = sim
                .network
                .lock()
                .server
                .get(&OBJECT.stored())
                .map(|object| object["metadata"]["annotations"].is_null());
            assert_eq!(
                left,
                stays.then_some(true),
                "{first} then {last}: it stays without marks, or goes"
            );
        });
    }
}

#[test]
fn a_deletion_that_overtakes_the_edit_to_orphan_still_leaves_the_object() {
    in_one_namespace(async |sim| {
        apply(sim, json!({"resources": [block("one", &Value::Null)]})).await;
        sim.kill();
        let patch = json!({"spec": {"resources": [block("one", &json!({"deletion": "Orphan"}))]}});
        sim.network
            .lock()
            .send("PATCH", &RESOURCE.stored(), "", &patch);
        sim.change(&Change::DeleteResource(RESOURCE)).await;
        sim.start();
        sim.until(|sim| sim.network.lock().server.get(&RESOURCE.stored()).is_none())
            .await;
        assert_eq!(value(sim).as_deref(), Some("one"));
    });
}
