//! What Capsule 0.14 does where we do otherwise: the evidence for docs/migrating.md.

use e2e::prelude::*;

use super::{peer, world};
use crate::case::*;

/// Capsule settles a Tenant's namespaces first; a resource made before that is failed and retried.
async fn settled(plane: &ControlPlane, name: &str, global: bool) -> Case {
    let case = Case::on(plane, name, global).await;
    case.wait_for(TENANT, name, |live| live["status"]["size"] == 3)
        .await;
    case
}

#[tokio::test]
#[ignore = "needs CAPSULE_BINARY and CAPSULE_CRDS"]
async fn capsule_differs_as_documented() {
    let (plane, _capsule) = peer::start().await;
    sources(&plane).await;
    text(&plane).await;
    replicas(&plane).await;
    verdicts(&plane).await;
}

async fn sources(plane: &ControlPlane) {
    let case = settled(plane, "sources", true).await;
    let source = |version| {
        let metadata = json!({"finalizers": [BLOCKER], "labels": {"app.kubernetes.io/instance": "app"},
            "annotations": {"argocd.argoproj.io/tracking-id": "app"}});
        merged(
            config_map("sources-system/sources", &[("v", version)]),
            json!({"metadata": metadata}),
        )
    };
    case.apply(&source("1")).await;
    let copying = |name, key| case.resource_named(name, json!([copy_of(CONFIG_MAP, key)]));

    let live = case
        .ready(&copying("placeholder", "sources-system/{{tenant.name}}"))
        .await;
    assert_eq!(
        live["status"]["size"], 0,
        "a placeholder in a source's name is not filled"
    );

    let mut versionless = copying("versionless", "sources-system/sources");
    versionless["spec"]["resources"][0]["namespacedItems"][0]["apiVersion"] = "".into();
    case.fails(&versionless, "").await;

    case.ready(&copying("main", "sources-system/sources")).await;
    let copy = case.read(CONFIG_MAP, "sources-1/sources").await;
    assert_eq!(copy["metadata"]["finalizers"], json!([BLOCKER]));
    assert_eq!(
        copy["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"],
        "app"
    );
    assert_eq!(
        copy["metadata"]["ownerReferences"][0]["name"],
        "sources-main"
    );
    case.apply(&source("2")).await;
    case.assert_data_stays("sources-1/sources", json!({"v": "1"}))
        .await;

    let bare = labelled(
        config_map("sources-system/bare", &[]),
        json!({"share": "yes"}),
    );
    case.apply(&bare).await;
    let block = copies_of(CONFIG_MAP, "sources-system", json!({"share": "yes"}));
    let selecting = case.resource_named("selecting", json!([block]));
    case.fails(&selecting, "applying of 3 resources failed")
        .await;
    request_pass(&case, &selecting).await;
    case.wait_ready(&selecting).await;

    let tenant = case.other_kind();
    case.apply(&config_map("sources-1/sibling", &[])).await;
    let sibling = tenant.resource(json!([copy_of(CONFIG_MAP, "sources-1/sibling")]));
    tenant
        .fails(&sibling, "applying of 1 resources failed")
        .await;
    case.assert_absent(CONFIG_MAP, "sources-0/sibling").await;
}

async fn text(plane: &ControlPlane) {
    let case = settled(plane, "text", true).await;
    case.ready(&case.settings_resource("braces", &[("alert", "pod {{ $labels.pod }} is down")]))
        .await;
    assert_eq!(case.data("text-1/settings").await["alert"], "pod  is down");

    let failing = generated_map("failing", r#"v: "a{{ $_ := fail "stop" }}b""#);
    case.ready(&case.resource_named("failing", json!([failing])))
        .await;
    assert_eq!(case.data("text-1/failing").await["v"], "ab");

    let malformed = generated("kind: ConfigMap\ndata: [{{ upper \"hush\" }}\n  - : }\n");
    case.fails(
        &case.resource_named("malformed", json!([malformed])),
        "HUSH",
    )
    .await;

    let blocks = json!([raw_map("healthy", &[]), generated("{{ broken")]);
    case.fails(
        &case.resource_named("blocked", blocks),
        "error running generator",
    )
    .await;
    case.assert_absent_everywhere(CONFIG_MAP, "healthy").await;
}

async fn replicas(plane: &ControlPlane) {
    let case = settled(plane, "replicas", true).await;
    let (a, b) = (
        config_map("a", &[("k", "v")]),
        config_map("b", &[("k", "v")]),
    );
    case.ready(&case.resource(json!([raw_items(&[a.clone(), b.clone()])])))
        .await;
    let uids = case.uids(CONFIG_MAP, "a").await;
    case.ready(&case.resource(json!([raw_items(&[b, a])])))
        .await;
    assert_ne!(
        case.uids(CONFIG_MAP, "a").await,
        uids,
        "reordering recreates"
    );

    let first = case.settings_resource("first", &[("a", "1")]);
    case.ready(&first).await;
    case.ready(&case.settings_resource("second", &[("b", "2")]))
        .await;
    case.remove(&first).await;
    case.assert_absent_everywhere(CONFIG_MAP, "settings").await;

    let long = settled(plane, &"long".repeat(14), true).await;
    long.fails(
        &long.resource(json!([generated_map("settings", "a: b")])),
        "applying of",
    )
    .await;
}

async fn verdicts(plane: &ControlPlane) {
    let case = settled(plane, "verdicts", true).await;
    case.ready(&with_spec(
        case.settings_resource("cordoned", &[]),
        json!({"cordoned": true}),
    ))
    .await;
    case.assert_absent_everywhere(CONFIG_MAP, "settings").await;

    case.ready(&tenant_resource(
        "verdicts-system/outside",
        json!([raw_map("settings", &[])]),
    ))
    .await;

    let circular = depending_on(
        "verdicts-circular",
        case.resource_named("circular", json!([])),
    );
    case.apply(&circular).await;
    let live = world::verdict(&case, &circular).await;
    assert_eq!(
        ready_message(&live),
        "dependency verdicts-circular not ready"
    );
}
