//! Random values over time: each is written once.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    history::{Change, Id, Key, Kind, Namespace},
    manifests::named,
    simulation::{Options, Simulation, simulate},
};

const RESOURCE: Id = Id::global("a");
const APP: Key = Key {
    kind: Kind::ConfigMap,
    namespace: "n1",
    name: "app",
};
const DB: Key = Key { name: "db", ..APP };
const MINUTE: Duration = Duration::from_secs(60);
const RANDOM: &str = "{{ randAlpha 20 }}";

fn document(key: Key, data: Value) -> String {
    let mut object = named("ConfigMap", "", key.name);
    object["data"] = data;
    format!("\n---\n{object}")
}

/// Applies a resource with one generator, and lets the controller finish.
async fn apply(sim: &Simulation, template: &str) {
    let mut resource = named(RESOURCE.kind(), "", RESOURCE.name);
    resource["spec"] = json!({"resources": [{"generators": [{"template": template}]}]});
    sim.network.lock().put(resource);
    sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
    sleep(MINUTE / 6).await;
}

fn field(sim: &Simulation, key: Key, name: &str) -> Option<String> {
    sim.object(key)?.content.get(name).cloned()
}

fn writes(sim: &Simulation) -> usize {
    sim.requests(|record| record.is_write() && record.uri.contains("/configmaps/"))
        .len()
}

async fn put_namespace(sim: &mut Simulation, tenant: &'static str, stage: &'static str) {
    let tenant = Some(tenant);
    sim.change(&Change::PutNamespace("n1", Namespace { tenant, stage }))
        .await;
}

async fn restart(sim: &mut Simulation) {
    sim.kill();
    sim.start();
    sleep(3 * MINUTE).await;
}

fn in_one_namespace(history: impl AsyncFn(&mut Simulation)) {
    for seed in 0..5 {
        let options = Options {
            seed,
            ..Options::default()
        };
        simulate(options, async |sim| {
            sim.change(&Change::PutTenant("solar", "gold")).await;
            sim.change(&Change::PutTenant("wind", "gold")).await;
            put_namespace(sim, "solar", "prod").await;
            sim.start();
            history(sim).await;
            assert_eq!(sim.ready(RESOURCE), Some(true));
            sim.assert_no_violation();
        });
    }
}

#[test]
fn a_value_outlasts_resyncs_restarts_labels_edits_and_a_move() {
    in_one_namespace(async |sim| {
        apply(sim, &document(APP, json!({"value": RANDOM}))).await;
        let first = field(sim, APP, "value");
        assert_eq!(first.as_ref().map(String::len), Some(20));
        sleep(3 * MINUTE).await;
        restart(sim).await;
        put_namespace(sim, "solar", "dev").await;
        sleep(3 * MINUTE).await;
        assert_eq!(writes(sim), 1);

        let edited =
            json!({"value": "{{ randAlpha 30 }}", "tenant": "{{ .tenant.metadata.name }}"});
        apply(sim, &document(APP, edited)).await;
        assert_eq!(field(sim, APP, "tenant").as_deref(), Some("solar"));
        put_namespace(sim, "wind", "dev").await;
        sleep(3 * MINUTE).await;
        assert_eq!(field(sim, APP, "tenant").as_deref(), Some("wind"));
        assert_eq!(field(sim, APP, "value"), first);
    });
}

#[test]
fn removing_the_field_or_the_object_makes_a_new_value_at_once() {
    in_one_namespace(async |sim| {
        apply(
            sim,
            &document(APP, json!({"value": RANDOM, "other": RANDOM})),
        )
        .await;
        let (first, other) = (field(sim, APP, "value"), field(sim, APP, "other"));
        let removal = json!({"data": {"value": null}});
        sim.network
            .lock()
            .send("PATCH", &APP.stored(), "", &removal);
        assert!(sim.until(|sim| field(sim, APP, "value").is_some()).await < MINUTE / 20);
        assert_ne!(field(sim, APP, "value"), first);
        assert_eq!(field(sim, APP, "other"), other);

        sleep(MINUTE / 6).await;
        sim.change(&Change::Delete(APP)).await;
        assert!(sim.until(|sim| sim.object(APP).is_some()).await < MINUTE / 20);
        assert_ne!(field(sim, APP, "other"), other);
        sleep(MINUTE / 6).await;
    });
}

#[test]
fn two_objects_that_share_a_value_agree_after_one_is_lost() {
    in_one_namespace(async |sim| {
        let both = [APP, DB].map(|key| document(key, json!({"value": "{{ $p }}"})));
        apply(
            sim,
            &format!("{{{{ $p := randAlpha 20 }}}}{}", both.concat()),
        )
        .await;
        let first = field(sim, APP, "value");
        assert_eq!((field(sim, DB, "value"), writes(sim)), (first.clone(), 2));
        sim.kill();
        sim.change(&Change::Delete(APP)).await;
        sim.start();
        sleep(3 * MINUTE).await;
        assert_eq!(
            [APP, DB].map(|key| field(sim, key, "value")),
            [first.clone(), first]
        );
    });
}

#[test]
fn the_time_beside_a_value_changes_at_each_resync_and_no_write_causes_another() {
    in_one_namespace(async |sim| {
        let sealed = "{{ now.UnixNano }} {{ encryptAES `key` `text` }}";
        let data = json!({"value": RANDOM, "at": "{{ now.UnixNano }}", "sealed": sealed});
        apply(sim, &document(APP, data)).await;
        let (first, at) = (field(sim, APP, "value"), field(sim, APP, "at"));
        assert_eq!(writes(sim), 1);
        sleep(3 * MINUTE).await;
        assert!((3..=4).contains(&writes(sim)), "{}", writes(sim));
        assert_eq!(field(sim, APP, "value"), first);
        assert_ne!(field(sim, APP, "at"), at);
    });
}
