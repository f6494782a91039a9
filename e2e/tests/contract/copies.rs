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
