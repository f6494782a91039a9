//! docs/install.md: what Argo CD's health checks make of live objects.

use e2e::controller::isolated;
use e2e::prelude::*;

use crate::support::*;

/// A Lua expression for a JSON value.
fn lua(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[==[{text}]==]"),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => {
            let field = |(key, value)| format!("[ [==[{key}]==] ]={}", lua(value));
            table(fields.iter().map(field).collect())
        }
        plain => plain.to_string(),
    }
}

/// Runs the script that a mode's settings have for an object's kind. Returns `STATUS: MESSAGE`.
fn health(mode: &str, object: &Value) -> String {
    let settings = read_manifests(&tools::repository(&format!("config/argocd/{mode}.yaml")));
    let (group, _) = text(&object["apiVersion"]).split_once('/').unwrap();
    let kind = text(&object["kind"]);
    let script = &settings[0]["data"][format!("resource.customizations.health.{group}_{kind}")];
    // Argo CD opens neither the string nor the math library for a user's script.
    let program = format!(
        "obj = {}
        getmetatable('').__index, string, math = nil
        local health = (function() {} end)()
        io.write(health.status, ': ', health.message or '')",
        lua(object),
        text(script),
    );
    output(isolated(tools::expect("lua")).args(["-e", &program]))
}

#[track_caller]
fn assert_health(resource: &Value, status: &str, message: &str) {
    for (mode, group) in [
        ("in-place", "capsule.clastix.io"),
        ("beside-capsule", "tenant-replicator.dev"),
    ] {
        for kind in [GLOBAL_TENANT_RESOURCE.name, TENANT_RESOURCE.name] {
            let identity = json!({"apiVersion": format!("{group}/v1beta2"), "kind": kind});
            let said = health(mode, &merged(resource.clone(), identity));
            assert!(said.starts_with(status) && said.contains(message), "{said}");
        }
    }
}

#[tokio::test]
async fn argo_cd_follows_a_resource_through_its_life() {
    let cluster = installed().await;
    let (api, kind) = (&cluster.admin, GLOBAL_TENANT_RESOURCE);
    api.add_tenant("argo", 1).await;
    let tenant = api.get(TENANT, "argo").await.unwrap();
    assert_eq!(health("in-place", &tenant), "Healthy: ");

    let wanting = |names: &[&str]| {
        let items: Vec<_> = names.iter().map(|name| config_map(name, &[])).collect();
        let resource = global_resource("argo", json!([raw_items(&items)]));
        with_spec(resource, json!({"pruneLimit": 0}))
    };
    let new = api.apply(&wanting(&["a", "b"])).await;
    assert_health(&new, "Progressing", "waiting");
    // Capsule's CRDs give a new resource no status at all.
    let bare = merged(new.clone(), json!({"status": null}));
    assert_health(&bare, "Progressing", "waiting");
    assert_health(&api.wait_ready(&new).await, "Healthy", "");

    api.apply(&config_map("argo-0/taken", &[])).await;
    let edited = api.apply(&wanting(&["a", "b", "taken"])).await;
    assert_health(&edited, "Progressing", "waiting");
    let failed = api.wait_failed(&edited, "cannot be adopted").await;
    assert_health(&failed, "Degraded", "cannot be adopted");

    let edited = api.apply(&wanting(&["a"])).await;
    api.wait_ready(&edited).await;
    let held = eventually("the prune to be held", async || {
        let live = api.get(kind, "argo").await?;
        (condition(&live, "PruneHeld")["status"] == "True").then_some(live)
    })
    .await;
    assert_health(
        &held,
        "Degraded",
        text(&condition(&held, "PruneHeld")["message"]),
    );

    let with = |name: &str| {
        let mut resource = merged(held.clone(), json!({"status": {"conditions": []}}));
        resource["status"]["conditions"] =
            json!([condition(&held, "Ready"), {"type": name, "status": "True", "message": "why"}]);
        resource
    };
    assert_health(&with("RollingOut"), "Progressing", "why");
    assert_health(&with("Cordoned"), "Suspended", "why");

    let cordon = json!({"spec": {"cordoned": true}});
    let cordoned = api.patch(kind, "argo", &cordon).await;
    assert_health(&cordoned, "Suspended", "cordoned");

    let deletion = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    assert_health(
        &merged(cordoned, deletion.clone()),
        "Progressing",
        "deleted",
    );
    let tenant = merged(tenant, deletion);
    assert_eq!(health("in-place", &tenant), "Progressing: being deleted");
}
