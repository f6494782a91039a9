//! The controller at work with exactly the shipped RBAC and guard.

use e2e::client::JSON;
use e2e::prelude::*;

use crate::support::*;

#[tokio::test]
async fn every_default_kind_is_created_repaired_and_pruned() {
    let cluster = installed().await;
    let api = &cluster.admin;
    api.add_tenant("kinds", 1).await;
    let item = |api_version, kind, fields| object(Kind::new(api_version, kind), "usual", fields);
    let items = [
        secret("usual", &[("token", "one")]),
        config_map("usual", &[("key", "one")]),
        item("v1", "ServiceAccount", json!({})),
        item(
            "v1",
            "LimitRange",
            json!({"spec": {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}}),
        ),
        item(
            "v1",
            "ResourceQuota",
            json!({"spec": {"hard": {"pods": "10"}}}),
        ),
        item(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            json!({"spec": {"podSelector": {}}}),
        ),
        item(
            "policy/v1",
            "PodDisruptionBudget",
            json!({"spec": {"maxUnavailable": 1}}),
        ),
        item(
            ROLE.api_version,
            "Role",
            json!({"rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]}),
        ),
        role_binding("usual", "view", "auditor"),
    ];
    let resource = global_resource("kinds", json!([raw_items(&items)]));
    api.apply(&resource).await;
    let live = api.wait_ready(&resource).await;
    assert_eq!(
        live["status"]["serviceAccount"],
        json!({"namespace": NAME, "name": NAME})
    );
    // The guard lets Kubernetes write a replica's status.
    let quota = Kind::new("v1", "ResourceQuota");
    api.wait_for(quota, "kinds-0/usual", |it| {
        it["status"]["hard"]["pods"] == "10"
    })
    .await;

    for kind in items.iter().map(Kind::of) {
        api.delete(kind, "kinds-0/usual").await;
        api.wait_present(kind, "kinds-0/usual").await;
    }
    api.delete(GLOBAL_TENANT_RESOURCE, "kinds").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "kinds").await;
    for kind in items.iter().map(Kind::of) {
        assert_eq!(api.get(kind, "kinds-0/usual").await, None);
    }
}

#[tokio::test]
async fn a_missing_right_is_named_in_status_and_aggregation_grants_it() {
    let cluster = installed().await;
    let api = &cluster.admin;
    api.add_tenant("grow", 1).await;
    let service = Kind::new("v1", "Service");
    let spec = json!({"spec": {"type": "ExternalName", "externalName": "registry.example"}});
    let resource = global_resource(
        "grow",
        json!([raw_items(&[object(service, "registry", spec)])]),
    );
    api.apply(&resource).await;
    let live = api.wait_failed(&resource, "add the rule").await;
    let message = text(&condition(&live, "Ready")["message"]);
    let (_, rule) = message.split_once("add the rule").unwrap();
    assert!(rule.contains("services"), "{message}");

    api.apply_all(&documented("install", "Allow more kinds"))
        .await;
    api.wait_ready(&resource).await;
    api.wait_present(service, "grow-0/registry").await;
}

#[tokio::test]
async fn a_resource_that_never_had_the_right_to_write_can_be_deleted() {
    let cluster = installed().await;
    let api = &cluster.admin;
    api.add_tenant("denied", 1).await;
    let item = object(Kind::new("v1", "PodTemplate"), "template", json!({}));
    let resource = global_resource("denied", json!([raw_items(&[item])]));
    api.apply(&resource).await;
    api.wait_failed(&resource, "add the rule").await;
    api.delete(GLOBAL_TENANT_RESOURCE, "denied").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "denied").await;
}

#[tokio::test]
async fn the_controller_cannot_hand_out_rights_that_it_was_not_given() {
    let cluster = installed().await;
    let api = &cluster.admin;
    api.add_tenant("escalate", 1).await;
    let binding = role_binding("root", "cluster-admin", "someone");
    let resource = global_resource("escalate", json!([raw_items(&[binding])]));
    api.apply(&resource).await;
    api.wait_failed(&resource, "applying of 1 resources failed")
        .await;
    assert_eq!(api.get(ROLE_BINDING, "escalate-0/root").await, None);

    let shipped = api.impersonating(SHIPPED_USER, &[]);
    assert_refused(
        shipped
            .try_list(&CLUSTER_ROLE_BINDING.all())
            .await
            .map(Value::from),
        "cannot list",
    );
    assert_refused(
        shipped.try_delete(NAMESPACE, "escalate-0").await,
        "cannot delete",
    );
    assert_refused(
        shipped.try_delete(TENANT, "escalate").await,
        "cannot delete",
    );
    assert_refused(
        shipped.try_delete(CRD, "tenants.capsule.clastix.io").await,
        "cannot delete",
    );
}

#[tokio::test]
async fn an_owner_reads_only_their_own_tenant_resources_and_writes_them_once_allowed() {
    let cluster = installed().await;
    let api = &cluster.admin;
    api.add_tenant("reader", 1).await;
    let owner = owner_of(api, "reader-0", "rita").await;
    let own = TENANT_RESOURCE.within("reader-0");
    eventually("the aggregated right", async || owner.try_list(&own).await).await;
    for others in [
        TENANT_RESOURCE.within("reader-system"),
        GLOBAL_TENANT_RESOURCE.all(),
    ] {
        assert_refused(
            owner.try_list(&others).await.map(Value::from),
            "cannot list",
        );
    }
    let resource = tenant_resource("reader-0/mine", json!([]));
    assert_refused(owner.try_create(&resource).await, "cannot create");
    api.apply(&role_binding(
        "reader-0/author",
        "tenant-replicator-author",
        "rita",
    ))
    .await;
    eventually("the author role", async || {
        owner.try_create(&resource).await
    })
    .await;
}

#[tokio::test]
async fn the_guard_admits_the_impersonating_controller_but_not_the_account_that_it_acts_as() {
    let cluster = installed().await;
    let api = &cluster.admin;
    let account = "system:serviceaccount:acting-0:default";
    api.add_tenant("acting", 2).await;
    owner_of(api, "acting-0", account).await;
    let same_account = owner_of(api, "acting-1", account).await;
    api.apply(&secret("acting-0/db", &[("password", "one")]))
        .await;
    let resource = tenant_resource("acting-0/share", json!([copy_of(SECRET, "acting-0/db")]));
    api.apply(&resource).await;
    api.wait_ready(&resource).await;

    api.apply(&secret("acting-0/db", &[("password", "two")]))
        .await;
    let rotated = |it: &Value| secret_value(it, "password").as_deref() == Some("two");
    api.wait_for(SECRET, "acting-1/db", rotated).await;
    assert_refused(
        same_account.try_delete(SECRET, "acting-1/db").await,
        "TenantResource/acting-0/share",
    );
    api.delete(TENANT_RESOURCE, "acting-0/share").await;
    api.wait_absent(SECRET, "acting-1/db").await;
}

#[tokio::test]
async fn a_real_replica_names_its_origin_and_is_guarded_until_it_is_disowned() {
    let cluster = installed().await;
    let api = &cluster.admin;
    api.add_tenant("real", 1).await;
    let owner = owner_of(api, "real-0", "rosa").await;
    api.apply(&labelled(
        secret("real-system/regcred", &[("token", "one")]),
        json!({"use": "pull"}),
    ))
    .await;
    let resource = global_resource("real", json!([copy_of(SECRET, "real-system/regcred")]));
    let resource = with_spec(resource, json!({"pruningOnDelete": false}));
    apply_ready(api, &resource, 1).await;

    let key = "real-0/regcred";
    let replica = owner.get(SECRET, key).await.unwrap();
    let marks = replica["metadata"]["annotations"].to_string();
    assert!(
        marks.contains("GlobalTenantResource/real") && marks.contains("real-system/regcred"),
        "{marks}"
    );
    let relabel = labelled(json!({}), json!({"use": "other"}));
    assert_refused(
        owner.try_patch(SECRET, key, &relabel).await,
        "GlobalTenantResource/real",
    );
    assert_refused(
        owner.try_delete(SECRET, key).await,
        "GlobalTenantResource/real",
    );
    let own_label = labelled(replica, json!({"mine": "yes"}));
    owner
        .request("PUT", &SECRET.path(key), Some((JSON, &own_label)))
        .await
        .unwrap();

    api.delete(GLOBAL_TENANT_RESOURCE, "real").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "real").await;
    owner.delete(SECRET, key).await;
}
