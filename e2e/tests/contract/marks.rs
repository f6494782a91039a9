//! What is written on a replica and in the status, and when.

use e2e::prelude::*;

use crate::case::*;

fn revision(object: &Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version
        .and_then(|text| text.parse().ok())
        .expect("etcd numbers its revisions")
}

#[tokio::test]
async fn the_finalizer_comes_first_and_a_replica_is_born_with_all_its_marks() {
    let case = Case::global("born").await;
    let resource = case.settings_resource("main", &[("a", "1")]);
    let mut resources = case
        .watch(&GLOBAL_TENANT_RESOURCE.all().named("born-main"))
        .await;
    let mut replicas = case.watch(&CONFIG_MAP.within("born-1")).await;
    case.ready(&resource).await;

    let born = replicas.next().await.object;
    assert_created(&born);
    let claim =
        "created capsule.clastix.io/GlobalTenantResource/born-main ConfigMap born-1/settings";
    assert_eq!(claims(&born), [claim]);
    assert_eq!(born["metadata"].get("ownerReferences"), None);
    assert!(
        replicas.next_within(QUIET).await.is_none(),
        "a second write followed"
    );

    let mut versions = resources.drain().into_iter().map(|event| event.object);
    let guarded = versions.find(has_finalizer);
    assert!(revision(&guarded.expect("the finalizer was added")) < revision(&born));
}

#[tokio::test]
async fn reserved_labels_of_an_item_are_dropped() {
    let case = Case::global("reserved").await;
    let forged = json!({LEGACY_LABEL: "0", "capsule.clastix.io/managed-by": "x", CREATED_BY: "x", MANAGED_BY: "x"});
    let item = labelled(config_map("settings", &[]), forged);
    case.ready(&case.resource(json!([raw_items(&[item])])))
        .await;
    let replica = case.read(CONFIG_MAP, &case.key(1, "settings")).await;
    assert_eq!(
        labels_of(&replica),
        &json!({CREATED_BY: "replications", MANAGED_BY: "replications"})
    );
}

#[tokio::test]
async fn entries_are_sorted_whatever_the_order_of_the_items() {
    let case = Case::global("sorted").await;
    let items = ["c", "a", "b"].map(|name| config_map(name, &[]));
    let live = case.ready(&case.resource(json!([raw_items(&items)]))).await;
    let text = |entry: &Value, field: &str| entry[field].as_str().unwrap().to_owned();
    let listed: Vec<_> = (entries(&live).iter())
        .map(|entry| (text(entry, "namespace"), text(entry, "name")))
        .collect();
    assert_eq!(listed.len(), 9);
    assert!(listed.is_sorted(), "{listed:?}");
}

#[tokio::test]
async fn a_lost_status_is_rebuilt_and_costs_no_replica() {
    let case = Case::global("wiped").await;
    let resource = case.settings_resource("main", &[]);
    let before = case.ready(&resource).await;
    let uids = case.uids(CONFIG_MAP, "settings").await;
    let wipe = json!([{"op": "replace", "path": "/status", "value": {"size": 0}}]);
    case.patch_status(GLOBAL_TENANT_RESOURCE, "wiped-main", &wipe)
        .await;
    assert_eq!(entries(&case.wait_ready(&resource).await), entries(&before));
    assert_eq!(case.uids(CONFIG_MAP, "settings").await, uids);
}

#[tokio::test]
async fn a_field_manager_that_would_be_too_long_is_shortened() {
    let case = Case::global(&"long".repeat(14)).await;
    let resource = case.resource(json!([generated_map("settings", "a: '1'")]));
    case.ready(&resource).await;
    let replica = case.read(CONFIG_MAP, &case.key(1, "settings")).await;
    assert_eq!(appliers(&replica).len(), 1);
    case.remove(&resource).await;
    case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
}

#[tokio::test]
async fn an_orphaning_delete_disowns_the_replicas() {
    let case = Case::global("orphaned").await;
    let resource = case.settings_resource("main", &[("a", "1")]);
    case.ready(&resource).await;
    case.delete_with(GLOBAL_TENANT_RESOURCE, "orphaned-main", "Orphan")
        .await;
    // No garbage collector runs here to take its own finalizer away.
    case.wait_until(&resource, |live| {
        live["metadata"]["finalizers"] == json!(["orphan"])
    })
    .await;
    let left = case.read(CONFIG_MAP, &case.key(1, "settings")).await;
    assert_eq!(left["data"], json!({"a": "1"}));
    assert_eq!(labels_of(&left), &json!({CREATED_BY: "replications"}));
    assert_eq!(left["metadata"].get("annotations"), None);
}
