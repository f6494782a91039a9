//! What `plan`, `status`, `explain` and `wait` say of attachment.

use e2e::prelude::*;
use e2e::shared::Shared;

use crate::cli::User;
use crate::install::role_binding;
use crate::support::*;

async fn follow_an_attachment(cluster: Shared, reason: &str) {
    let holder = SERVICE_ACCOUNT.name;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    let resource = tenant_with_source(api, "told", 1).await;
    let block = copy_of(SECRET, "told-system/regcred");
    let copying = with_spec(resource.clone(), json!({"resources": [block]}));
    apply_ready(api, &copying, 1).await;
    let plan = async |resource: &Value| user.plan("", std::slice::from_ref(resource)).await;
    plan(&resource)
        .await
        .exits(1)
        .says(&["attach", holder, "regcred"]);

    // The Secret is in place, so only the attachment is owed.
    api.apply(&with_spec(resource.clone(), json!({"cordoned": true})))
        .await;
    let wait = "wait -n told-0 --timeout 0";
    user.run(wait).await.exits(1).says(&[holder]);
    user.run("explain -n told-0")
        .await
        .says(&["held", holder, "cordoned"]);
    user.run("status told")
        .await
        .says(&["1 of 1 in place, 0 of 1 account attached"]);

    attach(api, &resource, reason).await;
    user.run(wait).await.exits(0);
    user.run("status told")
        .await
        .exits(0)
        .says(&["1 of 1 in place, 1 of 1 account attached"]);
    user.run("explain -n told-0")
        .await
        .exits(0)
        .says(&["in place", holder]);
    plan(&resource).await.exits(0).says(&["No changes"]);
    plan(&copying)
        .await
        .exits(1)
        .says(&["detach", holder, "regcred"]);

    let idle = attaching(raw_items(&[secret("opaque", &[])]));
    let idle = with_spec(resource, json!({"resources": [idle]}));
    let cause = "attachPullSecrets: the block gives no Secret of type";
    plan(&idle).await.exits(2).says(&[cause]);
    api.apply(&idle).await;
    api.wait_failed(&idle, cause).await;
    user.run("status told").await.exits(0).says(&[cause]);
    remove(api, &idle).await;
}

#[tokio::test]
async fn the_commands_follow_an_attachment_at_admission() {
    let cluster = admission_cluster().await;
    follow_an_attachment(cluster, "Admission").await;
}

#[tokio::test]
async fn the_commands_follow_an_attachment_on_accounts() {
    let cluster = accounts_cluster().await;
    follow_an_attachment(cluster, "ServiceAccounts").await;
}

/// Creates a pod, and reports for its kubelet why its container waits.
async fn add_waiting_pod(api: &Client, name: &str, reason: &str, fields: Value) {
    let named = json!({"metadata": {"name": name}});
    let pod = merged(merged(pod("stuck-0/default", &[]), named), fields);
    api.create(&pod).await;
    let container = json!({
        "name": "app", "image": "registry.example/app", "imageID": "", "ready": false,
        "restartCount": 0, "state": {"waiting": {"reason": reason}},
    });
    let status = json!({"status": {"containerStatuses": [container]}});
    api.patch_status(POD, &key_of(&pod), &status).await;
}

#[tokio::test]
async fn explain_names_the_pods_that_came_too_early_with_the_cure() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "stuck", 1).await;
    let parent = api.create(&config_map("stuck-0/parent", &[])).await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent["metadata"]["uid"], "controller": true});
    let naming = |name| json!({"spec": {"imagePullSecrets": references(&[name])}});
    let pods = [
        ("bare-pod", "ImagePullBackOff", json!({})),
        (
            "owned-pod",
            "ErrImagePull",
            json!({"metadata": {"ownerReferences": [owner]}}),
        ),
        ("choosy-pod", "ImagePullBackOff", naming("own")),
        ("starting-pod", "ContainerCreating", json!({})),
        ("misspelt-image", "ImagePullBackOff", naming("regcred")),
    ];
    for (name, reason, fields) in &pods {
        add_waiting_pod(api, name, reason, fields.clone()).await;
    }
    attach(api, &resource, "ServiceAccounts").await;

    let tenant_owner = "system:serviceaccount:stuck-0:default";
    api.apply(&role_binding("stuck-0/owner", "admin", tenant_owner))
        .await;
    let pods_there = json!({"namespace": "stuck-0", "resource": "pods", "verb": "list"});
    api.wait_allowed(tenant_owner, pods_there).await;
    let token = api.service_account_token("stuck-0/default").await;
    for user in [User::admin(&cluster), User(cluster.kubeconfig(&token))] {
        let ran = user.run("explain -n stuck-0").await.exits(0);
        let ran = ran.never_says(&["starting-pod", "failed   Pod/misspelt-image"]);
        for (pod, cure) in [
            ("Pod/bare-pod", "delete the pod and create it again"),
            ("Pod/owned-pod", "its controller makes a new one"),
            ("Pod/choosy-pod", "add regcred there"),
        ] {
            let (_, rest) = ran.stdout.split_once(pod).expect(pod);
            let entry = rest.split("Pod/").next().unwrap();
            assert!(entry.contains(cure), "{pod}: {entry}");
        }
    }
    assert_eq!(api.list(&POD.within("stuck-0")).await.len(), pods.len());

    add_waiting_pod(api, "wrong-password", "ErrImagePull", naming("regcred")).await;
    let mut status = api.get(POD, "stuck-0/wrong-password").await.unwrap()["status"].take();
    status["containerStatuses"][0]["state"]["waiting"]["message"] =
        "unexpected status: 401 Unauthorized".into();
    api.patch_status(POD, "stuck-0/wrong-password", &json!({"status": status}))
        .await;
    User::admin(&cluster)
        .run("explain -n stuck-0")
        .await
        .says(&[
            "failed   Pod/wrong-password",
            "though it has regcred: unexpected status: 401",
            "check the password",
            "warning  Pod/misspelt-image",
            "check the image's name",
        ]);
}
