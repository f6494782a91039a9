//! A status that etcd could not store is cut, and nothing else depends on it.

use e2e::prelude::*;

use crate::support::*;

const NAMESPACES: usize = 100;
const OBJECT_LIMIT: usize = 5 * 1024 * 1024 / 4;

/// Long names reach the limit with half as many replicas.
fn item_name(index: usize) -> String {
    format!("{index:02}-{}", "x".repeat(247))
}

fn resource_with(items: usize) -> Value {
    let items: Vec<_> = (0..items)
        .map(|index| config_map(&item_name(index), &[]))
        .collect();
    global_resource("wide", json!([raw_items(&items)]))
}

#[tokio::test]
async fn past_the_size_limit_failures_stay_listed_and_repair_pruning_and_recovery_still_work() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    api.add_tenant("wide", NAMESPACES).await;
    let mut controller = plane.controller().start().await;

    let live = apply_ready(api, &resource_with(25), 25 * NAMESPACES).await;
    assert!(
        live.to_string().len() > OBJECT_LIMIT * 4 / 5,
        "this is not near the limit"
    );
    assert_eq!(entries(&live).len(), 25 * NAMESPACES);
    assert_eq!(*condition(&live, "ItemsTruncated"), Value::Null);

    // The last object in any sort order.
    let taken = format!("wide-99/{}", item_name(35));
    let theirs = api.create(&config_map(&taken, &[("theirs", "kept")])).await;
    let resource = resource_with(36);
    api.apply(&resource).await;
    let live = api
        .wait_for(GLOBAL_TENANT_RESOURCE, "wide", |live| {
            live["status"]["size"] == 36 * NAMESPACES
                && condition(live, "Ready")["status"] == "False"
        })
        .await;
    assert!(live.to_string().len() <= OBJECT_LIMIT);
    assert!(entries(&live).len() < 36 * NAMESPACES);
    assert_eq!(condition(&live, "ItemsTruncated")["status"], "True");
    let key = |entry: &Value| key_of(&json!({"metadata": entry}));
    let failed = entries(&live)
        .iter()
        .filter(|entry| entry["status"]["status"] == "False");
    assert_eq!(failed.map(key).collect::<Vec<_>>(), [taken.as_str()]);

    let replicas = eventually("every other replica", async || {
        let replicas = api.list(&replicas_of(CONFIG_MAP)).await;
        (replicas.len() == 36 * NAMESPACES - 1).then_some(replicas)
    })
    .await;
    let listed: std::collections::HashSet<_> = entries(&live).iter().map(key).collect();
    let unlisted = replicas
        .iter()
        .map(key_of)
        .find(|key| !listed.contains(key))
        .unwrap();
    api.delete(CONFIG_MAP, &unlisted).await;
    api.wait_present(CONFIG_MAP, &unlisted).await;

    controller.kill();
    let resource = resource_with(1);
    api.apply(&resource).await;
    let _controller = plane.controller().start().await;
    let live = api
        .wait_for(GLOBAL_TENANT_RESOURCE, "wide", |live| {
            live["status"]["size"] == NAMESPACES
        })
        .await;
    assert_eq!(*condition(&live, "ItemsTruncated"), Value::Null);
    eventually("listed and unlisted replicas to be pruned", async || {
        api.list(&replicas_of(CONFIG_MAP)).await.len() == NAMESPACES
    })
    .await;
    assert_eq!(api.get(CONFIG_MAP, &taken).await, Some(theirs));
}
