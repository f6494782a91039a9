//! What is deleted, and what never is.

use e2e::prelude::*;

use crate::support::*;

#[tokio::test]
async fn a_removed_item_is_pruned_and_deleting_the_resource_prunes_the_rest() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::prepare(api, "prune", 2).await;
    let blocks = json!([copy_of(SECRET, &pull.source), raw_note("note")]);
    apply_ready(api, &global_resource("prune", blocks), 4).await;
    existing(api, CONFIG_MAP, "prune-1/note").await;

    api.apply(&pull.resource).await;
    api.wait_absent(CONFIG_MAP, "prune-1/note").await;
    existing(api, SECRET, "prune-1/regcred").await;

    delete_and_wait(api, &pull.resource).await;
    for replica in &pull.replicas {
        assert_eq!(api.get(SECRET, replica).await, None);
    }
    existing(api, SECRET, &pull.source).await;
}

#[tokio::test]
async fn without_pruning_the_replicas_outlive_a_foreground_deletion() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::prepare(api, "keep", 2).await;
    let resource = with_spec(pull.resource, json!({"pruningOnDelete": false}));
    let live = apply_ready(api, &resource, 2).await;
    let before = existing(api, SECRET, &pull.replicas[0]).await;
    // Its going shows that the garbage collector has dealt with this resource's dependants.
    let owner = json!({
        "apiVersion": live["apiVersion"], "kind": live["kind"], "name": "keep",
        "uid": live["metadata"]["uid"], "blockOwnerDeletion": true,
    });
    let owned = json!({"metadata": {"ownerReferences": [owner]}});
    api.create(&object(CONFIG_MAP, "keep-0/dependant", owned))
        .await;

    api.delete_with(GLOBAL_TENANT_RESOURCE, "keep", "Foreground")
        .await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "keep").await;
    api.wait_absent(CONFIG_MAP, "keep-0/dependant").await;
    for key in &pull.replicas {
        let replica = existing(api, SECRET, key).await;
        assert_eq!(replica["data"], before["data"]);
        assert_eq!(
            replica["metadata"]["labels"],
            json!({CREATED_BY: "replications"})
        );
    }
    let after = existing(api, SECRET, &pull.replicas[0]).await;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
}

#[tokio::test]
async fn someone_elses_object_is_reported_and_never_changed_or_deleted() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::prepare(api, "taken", 2).await;
    // With other keys, a plain apply would merge into it without a conflict.
    let theirs = api
        .create(&secret("taken-0/regcred", &[("theirs", "kept")]))
        .await;
    api.apply(&with_spec(
        pull.resource.clone(),
        json!({"settings": {"force": true}}),
    ))
    .await;
    let live = api
        .wait_failed(
            &pull.resource,
            "taken-0/regcred exists and cannot be adopted",
        )
        .await;
    assert_eq!(entries(&live)[0]["status"]["status"], "False");

    pull.rotate(api, "two").await;
    wait_token(api, "taken-1/regcred", "two").await;
    delete_and_wait(api, &pull.resource).await;
    assert_eq!(api.get(SECRET, "taken-1/regcred").await, None);
    assert_eq!(api.get(SECRET, "taken-0/regcred").await, Some(theirs));
}

#[tokio::test]
async fn a_taken_name_is_used_once_it_is_free() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::prepare(api, "freed", 1).await;
    api.create(&secret(&pull.replicas[0], &[("theirs", "kept")]))
        .await;
    api.apply(&pull.resource).await;
    api.wait_failed(&pull.resource, "cannot be adopted").await;
    api.delete(SECRET, &pull.replicas[0]).await;
    api.wait_ready(&pull.resource).await;
    wait_token(api, &pull.replicas[0], "one").await;
}

#[tokio::test]
async fn reordering_items_and_blocks_recreates_nothing() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("order", 1).await;
    let [a, b, c] = ["a", "b", "c"].map(|name| config_map(name, &[(name, "value")]));
    let blocks = json!([{"rawItems": [a, b]}, {"rawItems": [c]}]);
    apply_ready(api, &global_resource("order", blocks), 3).await;
    let notes = CONFIG_MAP.within("order-0");
    let before = api.list(&notes).await;
    assert_eq!(before.len(), 3);
    let mut watch = api.watch(&notes).await;

    let blocks = json!([{"rawItems": [c]}, {"rawItems": [b, a, config_map("last", &[])]}]);
    apply_ready(api, &global_resource("order", blocks), 4).await;
    // A write of the test's own ends the part of the stream that matters.
    api.delete(CONFIG_MAP, "order-0/last").await;
    loop {
        let event = watch.next().await;
        let key = key_of(&event.object);
        match before.iter().find(|old| key_of(old) == key) {
            Some(old) => {
                assert_eq!(event.change, "MODIFIED", "{key}");
                assert_eq!(event.object["data"], old["data"], "{key}");
            }
            None if event.change == "DELETED" => break,
            None => {}
        }
    }
}
