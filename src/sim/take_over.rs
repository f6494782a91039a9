//! Hand-written histories in which `settings.takeOver` meets the copies of other replicators.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    history::{Block, Change, Fault, Id, Item, Key, Kind, Name, Namespace, PLATFORM, Spec},
    manifests,
    observe::{claims, elements, ready_condition, text},
    request::Record,
    simulation::{Options, Simulation, simulate},
};

const RESOURCE: Id = Id::global("a");
const SOURCE: Key = Key {
    kind: Kind::ConfigMap,
    namespace: PLATFORM,
    name: "app",
};
const REFLECTOR: &str = "reflector.v1.k8s.emberstack.com";
const REPLICATOR: &str = "replicator.v1.mittwald.de";
/// Each is named for the way in which its copy was made.
const NAMESPACES: [Name; 4] = ["reflected", "mirrored", "pushed", "pulled"];
const MINUTE: Duration = Duration::from_secs(60);

fn key(namespace: Name) -> Key {
    Key {
        namespace,
        ..SOURCE
    }
}

fn stored(sim: &Simulation, namespace: Name) -> Value {
    let cluster = sim.network.lock();
    let object = cluster.server.get(&key(namespace).stored());
    object.map_or(Value::Null, |object| Value::clone(object))
}

/// Creates the object in `namespace`, or merges `fields` into it.
fn write(sim: &Simulation, manager: &str, namespace: Name, mut fields: Value) {
    let (mut key, mut method) = (key(namespace).stored(), "PATCH");
    if stored(sim, namespace).is_null() {
        (fields["apiVersion"], fields["kind"]) = (json!("v1"), json!("ConfigMap"));
        fields["metadata"]["name"] = std::mem::take(&mut key.name).into();
        method = "POST";
    }
    let query = format!("?fieldManager={manager}");
    sim.network.lock().send(method, &key, &query, &fields);
}

fn annotations(tool: &str, pairs: &[(&str, &str)]) -> Value {
    let prefixed = |(name, value): &(&str, &str)| (format!("{tool}/{name}"), json!(value));
    json!({"annotations": pairs.iter().map(prefixed).collect::<Value>()})
}

/// Writes what the tool of this namespace writes for `source` as it is now.
fn sync(sim: &Simulation, namespace: Name, source: Name) {
    let (origin, source) = (format!("{source}/app"), stored(sim, source));
    let version = text(&source["metadata"]["resourceVersion"]);
    let keys = source["data"].as_object().unwrap().keys();
    let keys = Vec::from_iter(keys.map(String::as_str)).join(",");
    let (tool, pointer, stamps) = match namespace {
        "reflected" | "mirrored" => (
            REFLECTOR,
            "reflects",
            [("reflected-version", version), ("reflected-at", "now")],
        ),
        _ => (
            REPLICATOR,
            "replicate-from",
            [
                ("replicated-from-version", version),
                ("replicated-keys", &keys),
            ],
        ),
    };
    if matches!(namespace, "mirrored" | "pulled") {
        let metadata = annotations(tool, &[(pointer, &origin)]);
        write(sim, "helm", namespace, json!({"metadata": metadata}));
    }
    let own_pointer = (namespace == "reflected").then_some((pointer, &*origin));
    let mut metadata = annotations(tool, &Vec::from_iter(stamps.into_iter().chain(own_pointer)));
    if namespace == "pushed" {
        metadata["labels"] = json!({"old": "label"});
        for label in ["created-by", "managed-by"] {
            if !stored(sim, namespace).is_null() {
                metadata["labels"][format!("projectcapsule.dev/{label}")] = Value::Null;
            }
        }
    }
    let fields = json!({"metadata": metadata, "data": source["data"]});
    write(sim, "old-tool", namespace, fields);
}

fn resource(settings: Value) -> Value {
    let block = Block {
        policy: None,
        stage: Some("prod"),
        item: Item::Copy(SOURCE.kind, SOURCE.name),
    };
    let spec = Spec {
        blocks: vec![block],
        ..Spec::default()
    };
    let mut resource = manifests::resource(RESOURCE, &spec);
    resource["spec"]["settings"] = settings;
    resource
}

fn put_resource(sim: &Simulation, settings: Value) {
    sim.network.lock().put(resource(settings));
}

fn take_over(sim: &Simulation) {
    put_resource(sim, json!({"takeOver": true}));
}

/// All that the status says.
fn status(sim: &Simulation) -> String {
    let cluster = sim.network.lock();
    let resource = cluster.server.get(&RESOURCE.stored()).unwrap();
    ready_condition(resource).map_or_else(String::new, |_| resource["status"].to_string())
}

fn uids(sim: &Simulation) -> [Value; 4] {
    NAMESPACES.map(|namespace| stored(sim, namespace)["metadata"]["uid"].take())
}

fn writes_since(sim: &Simulation, since: Duration) -> Vec<Record> {
    sim.requests(|record| {
        record.at > since && record.is_write() && record.uri.contains("configmaps")
    })
}

fn is_ours_alone(sim: &Simulation, namespace: Name) -> bool {
    let copy = stored(sim, namespace);
    let metadata = copy["metadata"].to_string();
    claims(&copy).into_values().eq([true])
        && !metadata.contains(REFLECTOR)
        && !metadata.contains(REPLICATOR)
}

/// Runs `history` from a source, a copy of each sort, and a running controller with no resource.
fn with_copies(seed: u64, history: impl AsyncFnOnce(&mut Simulation)) {
    let options = Options {
        seed,
        ..Options::default()
    };
    simulate(options, async |sim| {
        sim.change(&Change::PutTenant("solar", "gold")).await;
        let data = json!({"data": {"value": "1", "retired": "x"}});
        write(sim, "kubectl", PLATFORM, data);
        for name in NAMESPACES {
            sim.change(&place(name, "prod")).await;
            sync(sim, name, PLATFORM);
        }
        sim.start();
        sleep(Duration::from_secs(2)).await;
        history(sim).await;
        sim.assert_no_violation();
    });
}

fn place(name: Name, stage: Name) -> Change {
    let tenant = Some("solar");
    Change::PutNamespace(name, Namespace { tenant, stage })
}

#[test]
fn copies_become_ours_in_place_whenever_the_controller_dies_or_a_reply_is_lost() {
    let mut halfway = 0;
    for step in 0..20 {
        with_copies(step, async |sim| {
            let before = uids(sim);
            for name in NAMESPACES {
                write(sim, "kubectl", name, json!({"data": {"theirs": "kept"}}));
            }
            take_over(sim);
            sleep(Duration::from_millis(4 * step)).await;
            sim.fault(Fault::LoseReplies(step as u32 % 3)).await;
            sim.kill();
            let copies = NAMESPACES.map(|name| stored(sim, name));
            let is_halfway =
                |copy: &&Value| claims(copy).is_empty() && copy.to_string().contains("/replica/");
            halfway += copies.iter().filter(is_halfway).count();
            sim.start();
            sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
            let rotation = json!({"data": {"value": "2", "retired": null}});
            write(sim, "kubectl", PLATFORM, rotation);
            sleep(MINUTE).await;
            assert_eq!(uids(sim), before, "step {step}");
            for name in NAMESPACES {
                let copy = stored(sim, name);
                let managers = elements(&copy["metadata"]["managedFields"]);
                assert!(
                    is_ours_alone(sim, name)
                        && copy["data"] == json!({"value": "2", "theirs": "kept"})
                        && copy["metadata"]["labels"]["old"].is_null()
                        && managers.iter().all(|entry| entry["manager"] != "old-tool"),
                    "step {step}: {copy}"
                );
            }
            let since = sim.now();
            sim.kill();
            sim.start();
            sleep(MINUTE).await;
            assert_eq!(writes_since(sim, since), []);
            sim.change(&Change::DeleteResource(RESOURCE)).await;
            sim.until(|sim| uids(sim).iter().all(Value::is_null)).await;
        });
    }
    assert!(halfway > 0, "no kill came between the two writes");
}

#[test]
fn without_the_setting_a_copy_is_refused_with_a_hint_and_one_that_was_adopted_can_be_taken_over() {
    with_copies(0, async |sim| {
        put_resource(sim, json!({}));
        sleep(MINUTE).await;
        assert_eq!(sim.ready(RESOURCE), Some(false));
        for tool in ["reflector", "kubernetes-replicator"] {
            let hint = format!("a copy by {tool}, which settings.takeOver takes over");
            assert!(status(sim).contains(&hint), "{}", status(sim));
        }
        let writes = writes_since(sim, Duration::ZERO);
        assert!(writes.iter().all(|write| write.code == 409), "{writes:?}");

        put_resource(sim, json!({"adopt": true}));
        sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
        assert!(claims(&stored(sim, "pushed")).into_values().eq([false]));
        take_over(sim);
        sim.until(|sim| NAMESPACES.iter().all(|name| is_ours_alone(sim, name)))
            .await;
    });
}

#[test]
fn a_copy_of_another_source_is_refused_and_left_as_it_is() {
    with_copies(0, async |sim| {
        write(sim, "kubectl", "default", json!({"data": {"value": "7"}}));
        for name in NAMESPACES {
            sim.change(&Change::Delete(key(name))).await;
            sync(sim, name, "default");
        }
        let before = NAMESPACES.map(|name| stored(sim, name));
        take_over(sim);
        sleep(5 * MINUTE).await;
        assert_eq!(NAMESPACES.map(|name| stored(sim, name)), before);
        for cause in [
            "it is reflector's copy of default/app",
            "it is kubernetes-replicator's copy of default/app",
            "nothing shows that it is of the same source",
        ] {
            assert!(status(sim).contains(cause), "{}", status(sim));
        }
    });
}

#[test]
fn an_outdated_pushed_copy_is_taken_over_once_its_source_says_that_it_was_pushed_there() {
    with_copies(0, async |sim| {
        let rotation = json!({"data": {"value": "2", "retired": null}});
        write(sim, "kubectl", PLATFORM, rotation);
        take_over(sim);
        sleep(MINUTE).await;
        assert_eq!(
            NAMESPACES.map(|name| is_ours_alone(sim, name)),
            [true, true, false, true]
        );
        let metadata = annotations(REPLICATOR, &[("replicate-to", "push.*")]);
        write(sim, "kubectl", PLATFORM, json!({"metadata": metadata}));
        sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
        for name in NAMESPACES {
            assert_eq!(stored(sim, name)["data"], json!({"value": "2"}));
        }
    });
}

#[test]
fn a_pushed_copy_with_the_content_of_its_source_is_taken_over_whatever_its_version() {
    with_copies(0, async |sim| {
        let label = json!({"metadata": {"labels": {"new": "label"}}});
        write(sim, "kubectl", PLATFORM, label);
        take_over(sim);
        sim.until(|sim| is_ours_alone(sim, "pushed")).await;
    });
}

#[test]
fn a_tool_that_writes_back_at_once_is_reported_and_answered_at_most_once_a_minute() {
    with_copies(0, async |sim| {
        let before = uids(sim);
        take_over(sim);
        sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
        let since = sim.now();
        for tick in 0..6000 {
            for name in NAMESPACES {
                if is_ours_alone(sim, name) {
                    sync(sim, name, PLATFORM);
                }
            }
            sleep(Duration::from_millis(100)).await;
            if tick == 300 {
                assert_eq!(sim.ready(RESOURCE), Some(false));
                for tool in ["reflector", "kubernetes-replicator"] {
                    let cause = format!("{tool} is still writing");
                    assert!(status(sim).contains(&cause), "{}", status(sim));
                }
                sim.kill();
                sim.start();
            }
        }
        let writes = writes_since(sim, since);
        let landed = writes.iter().filter(|write| write.code == 200).count();
        assert!(landed <= 2 * 10 * NAMESPACES.len(), "{landed} writes");

        let all_ours = |sim: &Simulation| NAMESPACES.iter().all(|name| is_ours_alone(sim, name));
        assert!(sim.until(all_ours).await <= 2 * MINUTE);
        sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
        assert_eq!(uids(sim), before);
    });
}

#[test]
fn a_replica_that_the_old_tool_has_written_again_is_still_pruned() {
    with_copies(0, async |sim| {
        take_over(sim);
        sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
        for name in NAMESPACES {
            sync(sim, name, PLATFORM);
        }
        sim.until(|sim| sim.ready(RESOURCE) == Some(false)).await;
        for name in NAMESPACES {
            sim.change(&place(name, "dev")).await;
        }
        let took = sim.until(|sim| uids(sim).iter().all(Value::is_null)).await;
        assert!(took < Duration::from_secs(5), "{took:?}");
    });
}

fn take_over_under(sim: &Simulation, policy: Value) {
    let mut resource = resource(json!({"takeOver": true}));
    resource["spec"]["resources"][0]["policy"] = policy;
    sim.network.lock().put(resource);
}

#[test]
fn a_false_condition_takes_nothing_over() {
    with_copies(0, async |sim| {
        let before = NAMESPACES.map(|name| stored(sim, name));
        take_over_under(sim, json!({"condition": "object == null"}));
        sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
        sim.change(&Change::DeleteResource(RESOURCE)).await;
        sleep(MINUTE).await;
        assert_eq!(NAMESPACES.map(|name| stored(sim, name)), before);
    });
}

#[test]
fn a_copy_that_is_taken_over_is_deleted_or_orphaned_as_its_policy_says() {
    for (deletion, stays) in [("Remove", false), ("Orphan", true)] {
        with_copies(0, async |sim| {
            let before = uids(sim);
            take_over_under(
                sim,
                json!({"condition": "object != null", "deletion": deletion}),
            );
            sim.until(|sim| sim.ready(RESOURCE) == Some(true)).await;
            assert_eq!(uids(sim), before);
            assert!(NAMESPACES.iter().all(|name| is_ours_alone(sim, name)));
            sim.change(&Change::DeleteResource(RESOURCE)).await;
            sleep(MINUTE).await;
            for (name, uid) in NAMESPACES.into_iter().zip(before) {
                let copy = stored(sim, name);
                assert_eq!(
                    copy["metadata"]["uid"],
                    if stays { uid } else { Value::Null }
                );
                assert!(claims(&copy).is_empty(), "{copy}");
            }
        });
    }
}
