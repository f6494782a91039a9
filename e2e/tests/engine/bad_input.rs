//! Bad input is named in the status, prunes nothing, and stops nobody else.

use e2e::prelude::*;

use crate::support::*;

/// Breaks a Ready resource with `spec`, expects every one of `named` in the message, and mends it.
async fn break_and_mend(name: &str, spec: impl Fn(&PullSecret) -> Value, named: &[&str]) {
    let cluster = shared().await;
    let api = &cluster.admin;
    let neighbour = PullSecret::replicate(api, &format!("{name}-neighbour"), 1).await;
    let pull = PullSecret::replicate(api, name, 1).await;
    let before = existing(api, SECRET, &pull.replicas[0]).await;

    api.apply(&with_spec(pull.resource.clone(), spec(&pull)))
        .await;
    let live = api.wait_failed(&pull.resource, "").await;
    let message = condition(&live, "Ready")["message"].to_string();
    for text in named {
        assert!(message.contains(text), "{text} is not named in {message}");
    }
    neighbour.rotate(api, "two").await;
    wait_token(api, &neighbour.replicas[0], "two").await;

    apply_ready(api, &pull.resource, 1).await;
    let after = existing(api, SECRET, &pull.replicas[0]).await;
    assert_eq!(
        after["metadata"]["uid"], before["metadata"]["uid"],
        "it was pruned"
    );
    assert_eq!(after["data"], before["data"]);
}

fn invalid_selector() -> Value {
    json!({"matchExpressions": [{"key": "stage", "operator": "Resembles", "values": ["prod"]}]})
}

#[tokio::test]
async fn a_source_of_an_unknown_kind_is_named() {
    let misspelt = Kind::new("v1", "Sekret");
    let spec = |pull: &PullSecret| json!({"resources": [copy_of(misspelt, &pull.source)]});
    break_and_mend("unknown-source", spec, &["Sekret"]).await;
}

#[tokio::test]
async fn a_raw_item_of_an_unknown_kind_is_named() {
    let item = object(Kind::new("v1", "Sekret"), "regcred", json!({}));
    let spec = |_: &PullSecret| json!({"resources": [{"rawItems": [item]}]});
    break_and_mend("unknown-raw", spec, &["Sekret"]).await;
}

#[tokio::test]
async fn an_invalid_tenant_selector_is_named() {
    let spec = |_: &PullSecret| json!({"tenantSelector": invalid_selector()});
    break_and_mend("bad-tenants", spec, &["tenantSelector", "Resembles"]).await;
}

#[tokio::test]
async fn an_invalid_namespace_selector_is_named() {
    let spec = |pull: &PullSecret| {
        let selector = json!({"namespaceSelector": invalid_selector()});
        json!({"resources": [merged(copy_of(SECRET, &pull.source), selector)]})
    };
    break_and_mend("bad-namespaces", spec, &["namespaceSelector", "Resembles"]).await;
}

#[tokio::test]
async fn an_invalid_source_selector_is_named() {
    let block = copies_of(SECRET, "bad-sources-system", json!({"not a key": "x"}));
    let spec = |_: &PullSecret| json!({"resources": [block]});
    break_and_mend("bad-sources", spec, &["selector", "not a key"]).await;
}

#[tokio::test]
async fn an_invalid_duration_is_named() {
    let spec = |_: &PullSecret| json!({"resyncPeriod": "hourly"});
    break_and_mend("bad-period", spec, &["resyncPeriod", "hourly"]).await;
}

#[tokio::test]
async fn an_item_without_a_name_is_named_by_its_place() {
    let item = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {}});
    let spec = |_: &PullSecret| json!({"resources": [{"rawItems": [item]}]});
    break_and_mend("nameless", spec, &["rawItems[0]", "metadata.name"]).await;
}

#[tokio::test]
async fn an_item_that_the_server_refuses_fails_alone() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::prepare(api, "refused", 1).await;
    let item = object(CONFIG_MAP, "numeric", json!({"data": {"port": 8080}}));
    let blocks = json!([raw_items(&[item]), copy_of(SECRET, &pull.source)]);
    api.apply(&global_resource("refused", blocks)).await;
    let live = api.wait_failed(&pull.resource, "numeric").await;
    let failed = entries(&live)
        .iter()
        .find(|entry| entry["name"] == "numeric");
    let message = failed.expect("the item has an entry")["status"]["message"].to_string();
    assert!(message.contains(".data.port"), "{message}");
    pull.rotate(api, "two").await;
    wait_token(api, &pull.replicas[0], "two").await;
}

#[tokio::test]
async fn a_block_that_fails_to_render_leaves_the_other_blocks_served() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::prepare(api, "partly", 1).await;
    let blocks = json!([{"rawItems": [{"kind": "ConfigMap"}]}, copy_of(SECRET, &pull.source)]);
    api.apply(&global_resource("partly", blocks)).await;
    api.wait_failed(&pull.resource, "rawItems[0]").await;
    wait_token(api, &pull.replicas[0], "one").await;
}
