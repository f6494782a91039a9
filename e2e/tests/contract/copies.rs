//! A copy carries nothing that harms.

use e2e::prelude::*;

use crate::case::*;

fn everything_in(case: &Case) -> Value {
    let every = |kind| json!({"apiVersion": "v1", "kind": kind, "namespace": case.home()});
    case.resource(json!([{"namespacedItems": [every("Secret"), every("ConfigMap")]}]))
}

#[tokio::test]
async fn a_selector_passes_over_release_records_tokens_and_the_root_certificate() {
    let case = Case::global("whole-namespace").await;
    let release = secret(
        &case.source("sh.helm.release.v1.app.v1"),
        &[("release", "values")],
    );
    let token = json!({
        "type": "kubernetes.io/service-account-token",
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}},
    });
    let root = |key: &str| config_map(key, &[("ca.crt", "root")]);
    case.apply_all(&[
        merged(release, json!({"type": "helm.sh/release.v1"})),
        object(SECRET, &case.source("token"), token),
        root(&case.source("kube-root-ca.crt")),
        root(&case.key(0, "kube-root-ca.crt")),
        secret(&case.source("regcred"), &[("token", "one")]),
    ])
    .await;
    let live = case.ready(&everything_in(&case)).await;
    let names: Vec<_> = entries(&live).iter().map(|entry| &entry["name"]).collect();
    assert_eq!(names, ["regcred"; 3]);
    case.delete(SECRET, &case.source("regcred")).await;
    case.wait_failed(&live, "3 of 3 replicas would be removed")
        .await;
    case.remove(&live).await;

    for (kind, name, cause) in [
        (SECRET, "token", "a service-account token cannot be copied"),
        (CONFIG_MAP, "kube-root-ca.crt", "cannot be adopted"),
    ] {
        let by_name = case.resource(json!([copy_of(kind, &case.source(name))]));
        case.fails(&by_name, cause).await;
    }
}

#[tokio::test]
async fn a_copy_keeps_what_means_something_and_is_not_written_for_what_only_tracks() {
    let case = Case::global("tracking").await;
    let source = labelled(
        secret(&case.source("repo"), &[("url", "one")]),
        json!({"argocd.argoproj.io/secret-type": "repository"}),
    );
    case.apply(&source).await;
    case.ready(&everything_in(&case)).await;
    let before = case.read(SECRET, &case.key(0, "repo")).await;
    assert_eq!(
        labels_of(&before)["argocd.argoproj.io/secret-type"],
        "repository"
    );

    let marks = json!({"metadata": {
        "labels": {"objectset.rio.cattle.io/hash": "1", "argocd.argoproj.io/instance": "a"},
        "annotations": {"replicator.v1.mittwald.de/replicate-to": ".*"},
    }});
    case.apply(&merged(source, marks)).await;
    // One watch brings both changes, so the first has been planned when the second arrives.
    case.apply(&secret(&case.source("later"), &[])).await;
    for key in case.keys("later") {
        case.wait_present(SECRET, &key).await;
    }
    assert_eq!(case.read(SECRET, &case.key(0, "repo")).await, before);
}

#[tokio::test]
async fn an_operators_marks_stay_behind_on_a_secret_only() {
    let case = Case::global("strimzi").await;
    let labels = json!({"strimzi.io/kind": "KafkaUser", "strimzi.io/cluster": "a", "team": "a"});
    for source in [secret, config_map] {
        let source = source(&case.source("user"), &[("password", "one")]);
        case.apply(&labelled(source, labels.clone())).await;
    }
    case.ready(&everything_in(&case)).await;
    let ours = json!({"team": "a", CREATED_BY: "replications", MANAGED_BY: "replications"});
    for (kind, expected) in [(SECRET, ours.clone()), (CONFIG_MAP, merged(ours, labels))] {
        let copy = case.read(kind, &case.key(0, "user")).await;
        assert_eq!(*labels_of(&copy), expected);
    }
}

#[tokio::test]
async fn a_replaced_immutable_source_reaches_its_copies_by_an_update() {
    let case = Case::global("thawed").await;
    let key = case.source("frozen");
    let replace = async |value| {
        for source in [secret, config_map] {
            let source = merged(source(&key, &[("a", value)]), json!({"immutable": true}));
            if case.get(Kind::of(&source), &key).await.is_some() {
                case.delete(Kind::of(&source), &key).await;
            }
            case.create(&source).await;
        }
    };
    replace("one").await;
    let mut shaped = copy_of(SECRET, &key);
    shaped["namespacedItems"][0]["targetName"] = "shaped".into();
    shaped["namespacedItems"][0]["keys"] = json!([{"from": "a"}]);
    let blocks = json!([copy_of(SECRET, &key), copy_of(CONFIG_MAP, &key), shaped]);
    case.ready(&case.resource(blocks)).await;
    let mut copies = Vec::new();
    for (kind, name) in [
        (SECRET, "frozen"),
        (CONFIG_MAP, "frozen"),
        (SECRET, "shaped"),
    ] {
        copies.push(case.read(kind, &case.key(0, name)).await);
    }

    replace("two").await;
    for old in copies {
        let is_new =
            |live: &Value| live["data"]["a"] == "two" || live["data"]["a"] == base64("two");
        let new = case.wait_for(Kind::of(&old), &key_of(&old), is_new).await;
        assert_eq!(new["metadata"]["uid"], old["metadata"]["uid"]);
        assert_eq!(new.get("immutable"), None);
    }
}
