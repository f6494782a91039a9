use e2e::prelude::*;

/// A secret value that must show up in no telemetry.
pub const TOKEN: &str = "hunter2-hunter2";

/// A tenant whose namespaces are to receive `regcred`. The resource is not yet applied.
pub async fn copying(api: &Client, tenant: &str, namespaces: usize) -> Value {
    api.add_tenant(tenant, namespaces).await;
    let source = format!("{tenant}-system/regcred");
    api.apply(&secret(&source, &[("token", TOKEN)])).await;
    global_resource(tenant, json!([copy_of(SECRET, &source)]))
}

pub async fn replicated(api: &Client, tenant: &str, namespaces: usize) -> Value {
    let resource = copying(api, tenant, namespaces).await;
    apply_ready(api, &resource, namespaces).await
}

/// Replicates into three namespaces, of which `<tenant>-0` has the name taken.
pub async fn partly_failing(api: &Client, tenant: &str) -> Value {
    let resource = copying(api, tenant, 3).await;
    api.wait_seen().await;
    api.apply(&secret(&format!("{tenant}-0/regcred"), &[]))
        .await;
    api.apply(&resource).await;
    api.wait_failed(&resource, "applying of 1 resources failed")
        .await
}

/// Six replicas, of which a typo in the selector would remove all.
pub async fn held(api: &Client, tenant: &str) -> Value {
    let resource = with_spec(copying(api, tenant, 6).await, json!({"pruneLimit": "20%"}));
    apply_ready(api, &resource, 6).await;
    api.apply(&with_spec(
        resource,
        json!({"tenantSelector": {"matchLabels": {"team": "typo"}}}),
    ))
    .await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, tenant, |live| {
        condition(live, "PruneHeld")["status"] == "True"
    })
    .await
}

/// A rotation that has reached half of six namespaces, and waits for an approval.
pub async fn rolling_out(api: &Client, tenant: &str) {
    let stages = json!({"rollout": {"stages": [{"share": "50%", "wait": "approval"}]}});
    apply_ready(api, &with_spec(copying(api, tenant, 6).await, stages), 6).await;
    api.apply(&secret(
        &format!("{tenant}-system/regcred"),
        &[("token", "two")],
    ))
    .await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, tenant, |live| {
        condition(live, "RollingOut")["reason"] == "AwaitingApproval"
    })
    .await;
}

pub async fn events_about(api: &Client, namespace: &str, name: &str, reason: &str) -> Vec<Value> {
    api.list(
        &EVENT
            .within(namespace)
            .with_fields(&format!("involvedObject.name={name},reason={reason}")),
    )
    .await
}

pub async fn rotate(api: &Client, tenant: &str, token: &str) {
    api.apply(&secret(
        &format!("{tenant}-system/regcred"),
        &[("token", token)],
    ))
    .await;
    let rotated = |it: &Value| secret_value(it, "token").as_deref() == Some(token);
    api.wait_for(SECRET, &format!("{tenant}-1/regcred"), rotated)
        .await;
}

#[track_caller]
pub fn assert_no_token(text: &str) {
    assert!(
        !text.contains(TOKEN) && !text.contains(&base64(TOKEN)),
        "the token is in {text}"
    );
}
