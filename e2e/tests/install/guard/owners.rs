//! What the owner of a namespace can do to a replica.

use e2e::client::MERGE_PATCH;

use super::*;

#[tokio::test]
async fn an_owner_can_neither_edit_nor_delete_a_created_replica() {
    let Scene {
        controller, owner, ..
    } = Scene::new("edit").await;
    let key = "edit/regcred";
    let before = controller.apply(&replica(key, "created")).await;
    let some_owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"});
    for patch in [
        new_token(),
        json!({"data": {"more": base64("x")}}),
        json!({"data": null}),
        json!({"immutable": true}),
        metadata(json!({"labels": {MANAGED_BY: null}})),
        metadata(json!({"labels": {"copied": "no"}})),
        metadata(json!({"labels": null})),
        annotations(json!({CLAIM: null})),
        annotations(json!({ITEM: "4567 platform/regcred"})),
        annotations(json!({"copied": null})),
        annotations(Value::Null),
        metadata(json!({"managedFields": [{}]})),
        metadata(json!({"ownerReferences": [some_owner]})),
    ] {
        assert_refused(owner.try_patch(SECRET, key, &patch).await, GUARDED);
    }
    let relabelled = labelled(replica(key, "created"), json!({"copied": "no"}));
    assert_refused(
        owner
            .with_manager("replicator")
            .try_apply(&relabelled)
            .await,
        GUARDED,
    );
    assert_refused(owner.try_delete(SECRET, key).await, GUARDED);
    assert_refused(
        owner
            .request("DELETE", "/api/v1/namespaces/edit/secrets", None)
            .await,
        GUARDED,
    );
    assert_eq!(owner.get(SECRET, key).await, Some(before));
}

#[tokio::test]
async fn a_cluster_scoped_replica_is_guarded_too() {
    let scene = Scene::new("wide").await;
    let (kind, name) = (Kind::new("scheduling.k8s.io/v1", "PriorityClass"), "wide");
    let class = object(kind, name, json!({"value": 1}));
    scene
        .admin
        .apply(&merged(
            class,
            marks("PriorityClass.scheduling.k8s.io /wide", "created"),
        ))
        .await;
    let rule = json!({"apiGroups": ["scheduling.k8s.io"], "resources": ["priorityclasses"], "verbs": ["delete"]});
    let user = scene.user_with("scheduler-admin", None, rule).await;
    assert_refused(user.try_delete(kind, name).await, GUARDED);
}

#[tokio::test]
async fn finalizers_and_other_peoples_labels_and_annotations_pass() {
    let Scene {
        controller, owner, ..
    } = Scene::new("extras").await;
    let key = "extras/regcred";
    controller.apply(&replica(key, "created")).await;
    for value in [json!("one"), json!("two"), Value::Null] {
        let own = json!({"labels": {"mine": value}, "annotations": {"mine": value}});
        owner.patch(SECRET, key, &metadata(own)).await;
    }
    for finalizers in [json!(["example.com/hold"]), Value::Null] {
        owner
            .patch(SECRET, key, &metadata(json!({"finalizers": finalizers})))
            .await;
    }
}

#[tokio::test]
async fn a_status_write_passes_unless_it_touches_a_mark() {
    let scene = Scene::new("status").await;
    let (kind, key) = (
        Kind::new("policy/v1", "PodDisruptionBudget"),
        "status/budget",
    );
    let budget = object(kind, key, json!({"spec": {"maxUnavailable": 1}}));
    scene
        .controller
        .apply(&merged(
            budget,
            marks("PodDisruptionBudget.policy status/budget", "created"),
        ))
        .await;
    let rule = json!({"apiGroups": ["policy"], "resources": ["poddisruptionbudgets/status"], "verbs": ["patch"]});
    let operator = scene.user_with("operator", Some("status"), rule).await;
    operator
        .patch_status(kind, key, &json!({"status": {"expectedPods": 3}}))
        .await;
    let (path, unmark) = (
        format!("{}/status", kind.path(key)),
        annotations(json!({CLAIM: null})),
    );
    assert_refused(
        operator
            .request("PATCH", &path, Some((MERGE_PATCH, &unmark)))
            .await,
        GUARDED,
    );
}

#[tokio::test]
async fn an_owner_cannot_forge_a_mark() {
    let Scene {
        controller, owner, ..
    } = Scene::new("forge").await;
    owner.create(&secret("forge/own", &[])).await;
    for how in ["created", "adopted"] {
        assert_refused(owner.try_create(&replica("forge/new", how)).await, FORGED);
        assert_refused(
            owner
                .try_patch(SECRET, "forge/own", &marks("Secret forge/own", how))
                .await,
            FORGED,
        );
    }
    let key = "forge/adopted";
    controller.apply(&replica(key, "adopted")).await;
    for patch in [
        marks("Secret forge/adopted", "created"),
        annotations(json!({ITEM: "4567 platform/regcred"})),
    ] {
        assert_refused(owner.try_patch(SECRET, key, &patch).await, FORGED);
    }
}

#[tokio::test]
async fn what_we_did_not_create_is_free() {
    let Scene {
        controller, owner, ..
    } = Scene::new("free").await;
    controller.apply(&replica("free/adopted", "adopted")).await;
    controller.apply(&replica("free/disowned", "created")).await;
    controller
        .patch(
            SECRET,
            "free/disowned",
            &annotations(json!({CLAIM: null, ITEM: null})),
        )
        .await;
    let capsules = json!({CREATED_BY: "replications", MANAGED_BY: "replications"});
    controller
        .apply(&labelled(secret("free/capsules", &[]), capsules))
        .await;
    // As a Deployment's annotations are copied to its ReplicaSets.
    owner
        .create(&merged(
            secret("free/copy", &[]),
            marks("Secret free/original", "created"),
        ))
        .await;
    for key in [
        "free/adopted",
        "free/disowned",
        "free/capsules",
        "free/copy",
    ] {
        owner.patch(SECRET, key, &new_token()).await;
        owner.delete(SECRET, key).await;
    }
}
