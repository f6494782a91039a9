//! The admission policies alone: no controller runs, so no repair can hide a gap.

use e2e::client::{JSON, MERGE_PATCH};
use e2e::prelude::*;
use tokio::sync::OnceCell;

use crate::support::*;

const CLAIM: &str = "claim.tenant-replicator.dev/a";
const ITEM: &str = "item.tenant-replicator.dev/a";
const GUARDED: &str = "replica of GlobalTenantResource/pull-secrets";

static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();

/// A namespace with an owner.
struct Scene {
    admin: Client,
    controller: Client,
    owner: Client,
}

impl Scene {
    async fn new(name: &str) -> Option<Self> {
        tools::find_or_skip("kube-controller-manager")?;
        let admin = PLANE.get_or_init(guarded_plane).await.admin.clone();
        admin.apply(&namespace(name)).await;
        Some(Self {
            controller: admin
                .impersonating(SHIPPED_USER, &[])
                .with_manager("replicator"),
            owner: owner_of(&admin, name, &format!("{name}-owner")).await,
            admin,
        })
    }

    /// A client that holds one rule, in one namespace or everywhere.
    async fn user_with(&self, name: &str, namespace: Option<&str>, rule: Value) -> Client {
        let binding = match namespace {
            Some(namespace) => role_binding(&format!("{namespace}/{name}"), name, name),
            None => cluster_role_binding(name, name, name),
        };
        let role = object(CLUSTER_ROLE, name, json!({"rules": [rule]}));
        self.admin.apply_all(&[role, binding]).await;
        let attributes = json!({
            "namespace": namespace, "group": rule["apiGroups"][0], "resource": rule["resources"][0],
            "verb": rule["verbs"][0], "name": rule["resourceNames"][0],
        });
        self.admin.wait_allowed(name, attributes).await;
        self.admin.impersonating(name, &[])
    }
}

fn marks(key: &str, how: &str) -> Value {
    let claim = format!("{how} capsule.clastix.io/GlobalTenantResource/pull-secrets {key}");
    metadata(json!({
        "labels": {CREATED_BY: "replications", MANAGED_BY: "replications", "copied": "yes"},
        "annotations": {CLAIM: claim, ITEM: "0123 platform/regcred", "copied": "yes"},
    }))
}

fn replica(key: &str, how: &str) -> Value {
    merged(secret(key, &[("token", "one")]), marks(key, how))
}

fn metadata(fields: Value) -> Value {
    json!({"metadata": fields})
}

fn annotations(fields: Value) -> Value {
    metadata(json!({"annotations": fields}))
}

fn new_token() -> Value {
    json!({"data": {"token": base64("two")}})
}

#[tokio::test]
async fn an_owner_can_neither_edit_nor_delete_a_created_replica() {
    let Some(Scene {
        controller, owner, ..
    }) = Scene::new("edit").await
    else {
        return;
    };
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
    let Some(scene) = Scene::new("wide").await else {
        return;
    };
    let (kind, name) = (Kind::new("scheduling.k8s.io/v1", "PriorityClass"), "wide");
    let class = object(kind, name, json!({"value": 1}));
    scene
        .admin
        .apply(&merged(class, marks("/wide", "created")))
        .await;
    let rule = json!({"apiGroups": ["scheduling.k8s.io"], "resources": ["priorityclasses"], "verbs": ["delete"]});
    let user = scene.user_with("scheduler-admin", None, rule).await;
    assert_refused(user.try_delete(kind, name).await, GUARDED);
}

#[tokio::test]
async fn finalizers_and_other_peoples_labels_and_annotations_pass() {
    let Some(Scene {
        controller, owner, ..
    }) = Scene::new("extras").await
    else {
        return;
    };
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
    let Some(scene) = Scene::new("status").await else {
        return;
    };
    let (kind, key) = (
        Kind::new("policy/v1", "PodDisruptionBudget"),
        "status/budget",
    );
    let budget = object(kind, key, json!({"spec": {"maxUnavailable": 1}}));
    scene
        .controller
        .apply(&merged(budget, marks(key, "created")))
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
    let Some(Scene {
        controller, owner, ..
    }) = Scene::new("forge").await
    else {
        return;
    };
    owner.create(&secret("forge/own", &[])).await;
    for how in ["created", "adopted"] {
        assert_refused(owner.try_create(&replica("forge/new", how)).await, FORGED);
        assert_refused(
            owner
                .try_patch(SECRET, "forge/own", &marks("forge/own", how))
                .await,
            FORGED,
        );
    }
    let key = "forge/adopted";
    controller.apply(&replica(key, "adopted")).await;
    for patch in [
        marks(key, "created"),
        annotations(json!({ITEM: "4567 platform/regcred"})),
    ] {
        assert_refused(owner.try_patch(SECRET, key, &patch).await, FORGED);
    }
}

#[tokio::test]
async fn what_we_did_not_create_is_free() {
    let Some(Scene {
        controller, owner, ..
    }) = Scene::new("free").await
    else {
        return;
    };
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
            marks("free/original", "created"),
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

#[tokio::test]
async fn only_a_cluster_wide_override_lets_a_user_through() {
    let Some(scene) = Scene::new("override").await else {
        return;
    };
    let key = "override/regcred";
    scene.controller.apply(&replica(key, "created")).await;
    let everything = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
    let local = scene
        .user_with("local-root", Some("override"), everything.clone())
        .await;
    assert_refused(local.try_delete(SECRET, key).await, GUARDED);
    let root = scene.user_with("root", None, everything).await;
    root.patch(SECRET, key, &new_token()).await;

    let grant = cluster_role_binding("on-call", "tenant-replicator-override", "override-owner");
    scene.admin.apply(&grant).await;
    eventually("the override", async || {
        scene.owner.try_delete(SECRET, key).await
    })
    .await;
}

#[tokio::test]
async fn an_owner_cannot_pose_as_the_impersonating_controller() {
    let Some(Scene {
        admin, controller, ..
    }) = Scene::new("pose").await
    else {
        return;
    };
    let (key, account) = ("pose/regcred", "system:serviceaccount:pose:robot");
    controller.apply(&replica(key, "created")).await;
    owner_of(&admin, "pose", account).await;
    admin
        .apply(&object(SERVICE_ACCOUNT, "pose/robot", json!({})))
        .await;
    let acting = async |holder: &str| {
        let token = admin.service_account_token(holder).await;
        admin.with_token(&token).impersonating(account, &[])
    };
    let marked = |client: Client| {
        client.with_header(
            "Impersonate-Extra-tenant-replicator.dev%2Fcontroller",
            "true",
        )
    };
    assert_refused(
        acting("pose/robot").await.try_delete(SECRET, key).await,
        GUARDED,
    );
    assert_refused(
        marked(acting("pose/robot").await)
            .try_delete(SECRET, key)
            .await,
        "cannot impersonate",
    );
    marked(acting(&format!("{NAME}/{NAME}")).await)
        .delete(SECRET, key)
        .await;
}

#[tokio::test]
async fn namespace_deletion_and_garbage_collection_pass() {
    let Some(Scene {
        admin, controller, ..
    }) = Scene::new("doomed").await
    else {
        return;
    };
    // The test's controller manager is an administrator, so its usual identities are impersonated.
    for name in ["namespace-controller", "generic-garbage-collector"] {
        controller
            .apply(&replica("doomed/regcred", "created"))
            .await;
        let user = format!("system:serviceaccount:kube-system:{name}");
        admin
            .impersonating(&user, &[])
            .delete(SECRET, "doomed/regcred")
            .await;
    }
}

#[tokio::test]
async fn openshifts_controllers_pass_but_not_a_tenants_account_of_the_same_name() {
    let Some(scene) = Scene::new("openshift").await else {
        return;
    };
    let (admin, key) = (&scene.admin, "openshift/robot");
    let own = json!({"imagePullSecrets": [{"name": "regcred"}]});
    let account = merged(object(SERVICE_ACCOUNT, key, own), marks(key, "created"));
    let rule =
        json!({"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["patch", "delete"]});
    admin
        .apply(&object(CLUSTER_ROLE, "openshift", json!({"rules": [rule]})))
        .await;
    let everywhere = json!({"resource": "serviceaccounts", "verb": "patch"});
    for (name, passes) in [
        ("serviceaccount-pull-secrets-controller", true),
        ("image-trigger-controller", true),
        ("origin-namespace-controller", true),
        ("build-controller", false),
    ] {
        scene.controller.apply(&account).await;
        let user = format!("system:serviceaccount:openshift-infra:{name}");
        let platform = owner_of(admin, "openshift", &user).await;
        let lists = json!({"secrets": [{"name": name}], "imagePullSecrets": [{"name": "regcred"}, {"name": name}]});
        let edit = object(SERVICE_ACCOUNT, key, lists);
        assert_refused(platform.try_apply(&edit).await, GUARDED);

        admin
            .apply(&cluster_role_binding(name, "openshift", &user))
            .await;
        admin.wait_allowed(&user, everywhere.clone()).await;
        match platform.try_apply(&edit).await {
            Ok(live) if passes => assert_eq!(live["imagePullSecrets"], edit["imagePullSecrets"]),
            result => {
                assert!(!passes, "{name}: {result:?}");
                assert_refused(result, GUARDED);
            }
        }
        assert_refused(platform.try_delete(SERVICE_ACCOUNT, key).await, GUARDED);
        let forged = marks("openshift/default", "created");
        let forged = object(SERVICE_ACCOUNT, "openshift/default", forged);
        assert_refused(platform.try_apply(&forged).await, FORGED);
    }
}

#[tokio::test]
async fn a_tenants_label_needs_a_right_on_that_tenant() {
    let Some(scene) = Scene::new("label").await else {
        return;
    };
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
