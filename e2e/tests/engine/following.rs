//! Every change arrives by watch: these resources have no resync timer.

use e2e::prelude::*;

use crate::support::*;

#[tokio::test]
async fn a_rotated_source_reaches_every_replica() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::replicate(api, "rotate", 3).await;
    pull.rotate(api, "two").await;
    for replica in &pull.replicas {
        wait_token(api, replica, "two").await;
    }
}

#[tokio::test]
async fn a_source_that_comes_after_its_resource_is_copied() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::prepare(api, "late", 1).await;
    api.delete(SECRET, &pull.source).await;
    api.apply(&pull.resource).await;
    api.wait_failed(&pull.resource, "nothing to copy").await;
    pull.rotate(api, "two").await;
    wait_token(api, &pull.replicas[0], "two").await;
    api.wait_ready(&pull.resource).await;
}

#[tokio::test]
async fn a_new_namespace_is_served_and_listed() {
    let cluster = shared().await;
    let api = &cluster.admin;
    PullSecret::replicate(api, "grow", 1).await;
    api.add_namespace("grow-new", "grow").await;
    wait_token(api, "grow-new/regcred", "one").await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, "grow", |live| {
        live["status"]["size"] == 2
    })
    .await;
}

#[tokio::test]
async fn a_relabelled_namespace_gains_and_loses_its_replica() {
    let cluster = shared().await;
    let api = &cluster.admin;
    PullSecret::replicate(api, "join", 1).await;
    api.apply(&labelled(
        namespace("join-guest"),
        json!({TENANT_LABEL: "nobody"}),
    ))
    .await;
    api.apply(&labelled(
        namespace("join-guest"),
        json!({TENANT_LABEL: "join"}),
    ))
    .await;
    wait_token(api, "join-guest/regcred", "one").await;
    api.apply(&namespace("join-guest")).await;
    api.wait_absent(SECRET, "join-guest/regcred").await;
    existing(api, SECRET, "join-0/regcred").await;
}

#[tokio::test]
async fn a_new_or_relabelled_tenant_gains_and_loses_its_replicas() {
    let cluster = shared().await;
    let api = &cluster.admin;
    PullSecret::replicate(api, "club", 1).await;
    api.apply(&labelled(
        namespace("guest-0"),
        json!({TENANT_LABEL: "guest"}),
    ))
    .await;
    let member = labelled(tenant("guest"), json!({"team": "club"}));
    for _created_then_relabelled in 0..2 {
        api.apply(&member).await;
        wait_token(api, "guest-0/regcred", "one").await;
        api.wait_for(GLOBAL_TENANT_RESOURCE, "club", |live| {
            live["status"]["selectedTenants"] == json!(["club", "guest"])
        })
        .await;
        api.apply(&tenant("guest")).await;
        api.wait_absent(SECRET, "guest-0/regcred").await;
    }
    existing(api, SECRET, "club-0/regcred").await;
}

#[tokio::test]
async fn an_edited_unlabelled_or_deleted_replica_is_repaired_every_time() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::replicate(api, "drift", 3).await;
    let [edited, unlabelled, deleted] = [0, 1, 2].map(|index| pull.replicas[index].as_str());
    for _ in 0..2 {
        api.patch(SECRET, edited, &json!({"stringData": {"token": "edited"}}))
            .await;
        api.patch(SECRET, unlabelled, &json!({"metadata": {"labels": null}}))
            .await;
        api.delete(SECRET, deleted).await;
        wait_token(api, edited, "one").await;
        api.wait_for(SECRET, unlabelled, |live| {
            live["metadata"]["labels"][MANAGED_BY] == "replications"
        })
        .await;
        wait_token(api, deleted, "one").await;
    }
}
