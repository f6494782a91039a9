//! Who passes the replica guard.

use e2e::client::JSON;

use super::*;

const POD: Kind = Kind::new("v1", "Pod");

#[tokio::test]
async fn only_a_cluster_wide_override_lets_a_user_through() {
    let scene = Scene::new("override").await;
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
    let Scene {
        admin, controller, ..
    } = Scene::new("pose").await;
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

fn pod(key: &str) -> Value {
    let spec = json!({"nodeName": "one", "containers": [{"name": "a", "image": "a"}]});
    let pod = object(POD, key, json!({"spec": spec}));
    merged(pod, marks(&format!("Pod {key}"), "created"))
}

fn every_right_on(resource: &str) -> Value {
    json!({"apiGroups": [""], "resources": [resource], "verbs": ["*"]})
}

#[tokio::test]
async fn kubernetes_makes_its_own_deletes() {
    let scene = Scene::new("doomed").await;
    let (admin, key) = (&scene.admin, "doomed/pod");
    admin.wait_present(SERVICE_ACCOUNT, "doomed/default").await;
    admin.apply(&pod(key)).await;
    let delete = format!("{}?dryRun=All", POD.path(key));
    // The test's controller manager is an administrator, so its usual identities are impersonated.
    let accounts = [
        "namespace-controller",
        "generic-garbage-collector",
        "node-controller",
        "pod-garbage-collector",
    ];
    let accounts = accounts.map(|name| format!("system:serviceaccount:kube-system:{name}"));
    for user in accounts
        .iter()
        .map(String::as_str)
        .chain(["system:kube-scheduler"])
    {
        let reply = admin
            .impersonating(user, &[])
            .request("DELETE", &delete, None)
            .await;
        assert!(reply.is_ok(), "{user}: {reply:?}");
    }
    let kubelet = owner_of(admin, "doomed", "system:node:one").await;
    kubelet.request("DELETE", &delete, None).await.unwrap();
    assert_refused(scene.owner.request("DELETE", &delete, None).await, GUARDED);
}

#[tokio::test]
async fn an_operator_that_runs_in_kube_system_is_not_kubernetes() {
    let scene = Scene::new("addon").await;
    let (admin, key) = (&scene.admin, "addon/regcred");
    let account = "kube-system/addon-controller";
    admin
        .apply(&object(SERVICE_ACCOUNT, account, json!({})))
        .await;
    let spec = json!({"serviceAccountName": "addon-controller", "containers": [{"name": "a", "image": "a"}]});
    admin
        .apply(&object(POD, "kube-system/addon", json!({"spec": spec})))
        .await;
    let user = "system:serviceaccount:kube-system:addon-controller";
    owner_of(admin, "addon", user).await;
    scene.controller.apply(&replica(key, "created")).await;

    let request =
        json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "addon"}}});
    let path = format!("{}/token", SERVICE_ACCOUNT.path(account));
    let reply = admin.request("POST", &path, Some((JSON, &request))).await;
    let in_pod = admin.with_token(text(&reply.unwrap()["status"]["token"]));
    assert_refused(in_pod.try_delete(SECRET, key).await, GUARDED);

    // The controller manager asks for such a token.
    let unbound = admin.with_token(&admin.service_account_token(account).await);
    unbound.delete(SECRET, key).await;
    assert_refused(unbound.try_create(&replica(key, "created")).await, FORGED);
}

#[tokio::test]
async fn anyone_may_finish_a_delete_that_has_begun() {
    let Scene { admin, owner, .. } = Scene::new("finish").await;
    let key = "finish/pod";
    admin.wait_present(SERVICE_ACCOUNT, "finish/default").await;
    admin.apply(&pod(key)).await;
    let at_once = format!("{}?gracePeriodSeconds=0", POD.path(key));
    assert_refused(owner.try_delete(POD, key).await, GUARDED);
    assert_refused(owner.request("DELETE", &at_once, None).await, GUARDED);

    admin.delete(POD, key).await;
    let terminating = admin.get(POD, key).await.unwrap();
    assert!(terminating["metadata"]["deletionTimestamp"].is_string());
    owner.request("DELETE", &at_once, None).await.unwrap();
    assert_eq!(admin.get(POD, key).await, None);
}

#[tokio::test]
async fn whoever_may_update_in_every_namespace_passes_but_cannot_delete_or_unmark() {
    let scene = Scene::new("operate").await;
    let key = "operate/regcred";
    scene.controller.apply(&replica(key, "created")).await;
    let rule = every_right_on("secrets");
    let by_name = merged(rule.clone(), json!({"resourceNames": ["regcred"]}));
    for user in [
        scene
            .user_with("local-operator", Some("operate"), rule.clone())
            .await,
        scene.user_with("named-operator", None, by_name).await,
        scene
            .user_with("operate-owner", None, every_right_on("configmaps"))
            .await,
    ] {
        assert_refused(user.try_patch(SECRET, key, &new_token()).await, GUARDED);
    }

    let operator = scene.user_with("wide-operator", None, rule).await;
    let own = metadata(json!({"finalizers": ["example.com/hold"], "labels": {"copied": "no"}}));
    let whole = merged(
        operator.get(SECRET, key).await.unwrap(),
        merged(new_token(), own),
    );
    let updated = operator
        .request("PUT", &SECRET.path(key), Some((JSON, &whole)))
        .await;
    assert_eq!(updated.unwrap()["data"], new_token()["data"]);
    assert_refused(operator.try_delete(SECRET, key).await, GUARDED);
    for patch in [
        annotations(json!({CLAIM: null})),
        annotations(json!({ITEM: null})),
        metadata(json!({"labels": {MANAGED_BY: null}})),
    ] {
        assert_refused(operator.try_patch(SECRET, key, &patch).await, GUARDED);
    }
    let forgery = replica("operate/forged", "created");
    assert_refused(operator.try_create(&forgery).await, FORGED);

    // OpenShift's controllers have only this verb for some of their work.
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["patch"]});
    let patcher = scene.user_with("patcher", None, rule).await;
    patcher
        .patch(SECRET, key, &json!({"data": {"more": base64("x")}}))
        .await;
}

#[tokio::test]
async fn the_right_to_patch_every_namespace_is_no_pass() {
    let scene = Scene::new("provision").await;
    let (name, relabel) = ("provisioned", metadata(json!({"labels": {"copied": "no"}})));
    let made = merged(namespace(name), marks("Namespace /provisioned", "created"));
    scene.admin.apply(&made).await;
    // Capsule gives this to every tenant owner.
    let rule =
        json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create", "patch"]});
    let owner = scene.user_with("provisioner", None, rule).await;
    assert_refused(owner.try_patch(NAMESPACE, name, &relabel).await, GUARDED);
    let operator = scene
        .user_with("namespacer", None, every_right_on("namespaces"))
        .await;
    operator.patch(NAMESPACE, name, &relabel).await;
}

#[tokio::test]
async fn many_claims_on_one_object_do_not_exhaust_the_policys_budget() {
    let scene = Scene::new("crowd").await;
    let claim = |index| {
        let value = format!("created a/GlobalTenantResource/{index} /crowd");
        [
            (format!("{CLAIM}{index}"), value.into()),
            (format!("{ITEM}{index}"), "0123 0/raw-0".into()),
        ]
    };
    let marks = Value::Object((0..1500).flat_map(claim).collect());
    let role = object(CLUSTER_ROLE, "crowd", annotations(marks));
    scene
        .admin
        .with_manager("a/crowd/solar/0/raw-0/")
        .apply(&role)
        .await;
    let aggregator = "system:serviceaccount:kube-system:clusterrole-aggregation-controller";
    let rules = json!({"rules": [every_right_on("pods")]});
    (scene.admin.impersonating(aggregator, &[]))
        .patch(CLUSTER_ROLE, "crowd", &rules)
        .await;
}
