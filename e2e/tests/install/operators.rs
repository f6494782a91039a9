//! An operator at work on replicas, with the guard and the controller both in place.

use e2e::client::JSON;
use e2e::prelude::*;

use crate::support::*;

const EXTERNAL: Kind = Kind::new("external-secrets.io/v1", "ExternalSecret");

#[tokio::test]
async fn an_operator_finalizes_a_replica_and_makes_its_secret_and_our_fields_are_repaired() {
    let cluster = installed().await;
    let (api, key) = (&cluster.admin, "operated-0/login");
    let rule = json!({"apiGroups": ["", "external-secrets.io"], "resources": ["secrets", "externalsecrets"], "verbs": ["*"]});
    api.apply_all(&[
        open_crd(EXTERNAL),
        object(CLUSTER_ROLE, "external", json!({"rules": [rule]})),
        cluster_role_binding("external", "external", "external"),
        cluster_role_binding("replicate-external", "external", SHIPPED_USER),
    ])
    .await;
    api.add_tenant("operated", 1).await;
    let item = object(
        EXTERNAL,
        "login",
        json!({"spec": {"refreshInterval": "5m"}}),
    );
    let resource = global_resource(
        "operated",
        json!([raw_items(&[item, secret("other", &[])])]),
    );
    apply_ready(api, &resource, 2).await;

    // A typed client sends the whole object, and spells a duration its own way.
    let operator = api.impersonating("external", &[]).with_manager("external");
    let finalizers = json!(["external-secrets.io/cleanup"]);
    let change =
        json!({"metadata": {"finalizers": finalizers}, "spec": {"refreshInterval": "5m0s"}});
    let whole = merged(operator.get(EXTERNAL, key).await.unwrap(), change);
    let updated = operator
        .request("PUT", &EXTERNAL.path(key), Some((JSON, &whole)))
        .await;
    assert_eq!(updated.unwrap()["spec"]["refreshInterval"], "5m0s");
    let repaired = api
        .wait_for(EXTERNAL, key, |live| {
            live["spec"]["refreshInterval"] == "5m"
        })
        .await;
    let marks = &repaired["metadata"];
    assert_eq!(marks["finalizers"], finalizers);
    assert_refused(
        operator.try_delete(EXTERNAL, key).await,
        "this is a replica of",
    );

    let inherited =
        json!({"metadata": {"labels": marks["labels"], "annotations": marks["annotations"]}});
    let made = operator
        .create(&merged(secret(key, &[("value", "one")]), inherited))
        .await;
    api.delete(GLOBAL_TENANT_RESOURCE, "operated").await;
    api.wait_for(EXTERNAL, key, |live| {
        live["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
    operator
        .patch(EXTERNAL, key, &json!({"metadata": {"finalizers": null}}))
        .await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "operated").await;
    assert_eq!(api.get(SECRET, "operated-0/other").await, None);
    assert_eq!(api.get(SECRET, key).await, Some(made));
    operator.delete(SECRET, key).await;
}

#[tokio::test]
async fn a_restart_of_a_replicated_deployment_passes_and_lasts() {
    let cluster = installed().await;
    let (api, key) = (&cluster.admin, "reloaded-0/app");
    let rule = json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["*"]});
    api.apply_all(&[
        object(CLUSTER_ROLE, "reloader", json!({"rules": [rule]})),
        cluster_role_binding("reloader", "reloader", "reloader"),
        cluster_role_binding("replicate-deployments", "reloader", SHIPPED_USER),
    ])
    .await;
    api.add_tenant("reloaded", 1).await;
    let pod = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": "a"}}, "template": pod});
    let item = object(DEPLOYMENT, "app", json!({"spec": spec}));
    apply_ready(
        api,
        &global_resource("reloaded", json!([raw_items(&[item])])),
        1,
    )
    .await;

    let stamp = json!({"reloader.stakater.com/last-reloaded-from": "a"});
    let restart = json!({"spec": {"template": {"metadata": {"annotations": stamp}}}});
    let owner = owner_of(api, "reloaded-0", "reloaded-owner").await;
    assert_refused(
        owner.try_patch(DEPLOYMENT, key, &restart).await,
        "this is a replica of",
    );
    let scaling = merged(restart, json!({"spec": {"replicas": 2}}));
    api.impersonating("reloader", &[])
        .patch(DEPLOYMENT, key, &scaling)
        .await;
    let repaired = api
        .wait_for(DEPLOYMENT, key, |live| live["spec"]["replicas"] == 1)
        .await;
    assert_eq!(
        repaired["spec"]["template"]["metadata"]["annotations"],
        stamp
    );
}
