//! The guard on the label that gives a namespace to a Tenant.

use e2e::client::JSON;

use super::*;

#[tokio::test]
async fn a_tenants_label_needs_a_right_on_that_tenant() {
    let scene = Scene::new("label").await;
    let resources = ["namespaces", "namespaces/status", "namespaces/finalize"];
    let rule = json!({"apiGroups": [""], "resources": resources, "verbs": ["*"]});
    let user = scene.user_with("alice", None, rule).await;
    let label = |tenant: Value| metadata(json!({"labels": {TENANT_LABEL: tenant}}));
    let in_solar = merged(namespace("label-new"), label(json!("solar")));

    assert_refused(user.try_create(&in_solar).await, "on Tenant solar");
    let relabelled = merged(
        user.get(NAMESPACE, "label").await.unwrap(),
        label(json!("solar")),
    );
    for subresource in ["", "/status", "/finalize"] {
        let path = NAMESPACE.path("label") + subresource;
        assert_refused(
            user.request("PUT", &path, Some((JSON, &relabelled))).await,
            LABEL_GUARDED,
        );
    }

    scene
        .admin
        .apply_all(&documented("security", "The tenant label"))
        .await;
    eventually("the right on solar", async || {
        user.try_create(&in_solar).await
    })
    .await;
    assert_refused(
        user.try_patch(NAMESPACE, "label-new", &label(json!("wind")))
            .await,
        "on Tenant wind",
    );

    scene
        .admin
        .patch(NAMESPACE, "label", &label(json!("wind")))
        .await;
    for tenant in [json!("solar"), Value::Null] {
        assert_refused(
            user.try_patch(NAMESPACE, "label", &label(tenant)).await,
            "on Tenant wind",
        );
    }
    user.patch(
        NAMESPACE,
        "label",
        &metadata(json!({"labels": {"other": "free"}})),
    )
    .await;
}
