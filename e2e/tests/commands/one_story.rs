//! The commands agree with the controller, and say what they cannot see.

use e2e::prelude::*;
use e2e::process::Scratch;

use crate::support::*;

#[tokio::test]
async fn what_the_controller_reports_as_failed_is_in_place_for_no_command() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("story", 2).await;
    let account = |key: &str, secret: &str| {
        object(
            SERVICE_ACCOUNT,
            key,
            json!({"imagePullSecrets": [{"name": secret}]}),
        )
    };
    let resource = with_spec(
        giving("story", &[account("default", "regcred")]),
        json!({"settings": {"adopt": true}}),
    );
    apply_ready(api, &resource, 2).await;
    let rules = json!([{"apiGroups": [""], "resources": ["serviceaccounts", "events"], "verbs": ["get", "list"]}]);
    let owner = User::confined(&cluster, "story-0", rules).await;
    owner.run("explain -n story-0").await.exits(0).says(&[
        "in place ServiceAccount/default",
        "adopted",
        "you cannot list secrets",
    ]);

    api.apply(&account("story-0/default", "own")).await;
    api.wait_failed(&resource, "conflict").await;
    user.run("status story --watch")
        .await
        .exits(1)
        .says(&["1 of 2 in place, 1 failed", "conflict"]);
    user.run("explain -n story-0").await.says(&[
        "story reaches it\n  failed   ServiceAccount/default",
        "conflict",
    ]);
    user.plan("", std::slice::from_ref(&resource))
        .await
        .exits(1)
        .says(&["refused  ServiceAccount/default in story-0"]);
    for objects in ["", "sa/default"] {
        user.run(&format!("wait -n story-0 {objects} --timeout 0"))
            .await
            .exits(1)
            .says(&["ServiceAccount/default", "conflict"]);
        user.run(&format!("wait -n story-1 {objects} --timeout 0"))
            .await
            .exits(0);
    }
    let owner_sees = async |text: &str| {
        eventually(text, async || {
            owner.run("explain -n story-0").await.stdout.contains(text)
        })
        .await
    };
    owner_sees("failed   ServiceAccount/default").await;

    api.apply(&account("story-0/default", "regcred")).await;
    api.wait_ready(&resource).await;
    user.run("status story --watch").await.exits(0);
    owner_sees("in place ServiceAccount/default").await;
}

#[tokio::test]
async fn someone_who_may_read_resources_and_no_secret_gets_what_the_controller_reported() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("on-call", 3).await;
    api.wait_seen().await;
    api.apply_all(&[
        secret("on-call-system/regcred", &[("token", "x")]),
        secret("on-call-0/regcred", &[]),
    ])
    .await;
    let resource = api
        .apply(&global_resource(
            "on-call",
            json!([copy_of(SECRET, "on-call-system/regcred")]),
        ))
        .await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, &key_of(&resource), |live| {
        live["status"]["replicas"] == json!({"ready": 2, "failed": 1, "held": 0})
    })
    .await;

    let user = User::confined(&cluster, "on-call-system", json!([])).await;
    user.run("status").await.exits(2).says(&["forbidden"]);
    let name = "system:serviceaccount:on-call-system:job";
    for resources in [
        &["globaltenantresources"][..],
        &[
            "globaltenantresources",
            "tenantresources",
            "tenants",
            "namespaces",
        ],
    ] {
        let rules = json!([{"apiGroups": ["", "capsule.clastix.io"], "resources": resources, "verbs": ["get", "list"]}]);
        api.apply_all(&[
            object(CLUSTER_ROLE, "on-call", json!({"rules": rules})),
            cluster_role_binding("on-call", "on-call", name),
        ])
        .await;
        api.wait_allowed(
            name,
            json!({"group": "capsule.clastix.io", "resource": resources.last(), "verb": "list"}),
        )
        .await;
        user.run("status on-call --watch")
            .await
            .exits(1)
            .says(&[
                "2 of 3 in place, 1 failed\n",
                "Secret/regcred in on-call-0",
                "cannot be adopted",
                "2 created, 1 failed",
                "the controller last reported",
                "not checked",
            ])
            .never_says(&["configmaps"]);
    }
}

#[tokio::test]
async fn every_command_says_when_no_controller_is_running_and_a_watch_can_give_up() {
    let plane = ControlPlane::start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("alone", 1).await;
    let resource = giving("alone", &[note("note", "x")]);
    let outputs = async || {
        let mut outputs = vec![user.plan("", std::slice::from_ref(&resource)).await];
        for arguments in [
            "status",
            "explain -n alone-0",
            "wait -n alone-0 --timeout 0",
            "wait -n alone-0 cm/note --timeout 0",
        ] {
            outputs.push(user.run(arguments).await);
        }
        outputs
    };
    api.apply(&resource).await;
    for ran in outputs().await {
        ran.says(&["no controller is running, unless it runs without --leader-elect"]);
    }
    user.run("status --watch --timeout 700ms")
        .await
        .exits(1)
        .says(&[
            "1 pending",
            "no controller is running",
            "timed out after 700ms",
        ]);

    let mut controller = plane
        .controller()
        .args(["--leader-elect", "--leader-elect-namespace", "default"])
        .start()
        .await;
    api.wait_ready(&resource).await;
    for ran in outputs().await {
        ran.exits(0).never_says(&["no controller"]);
    }
    controller.terminate().await;
    for ran in outputs().await {
        ran.says(&["no controller is running: nobody renews the Lease default/tenant-replicator.capsule.clastix.io"]);
    }
}

#[tokio::test]
async fn a_folder_is_planned_without_its_kustomization_and_with_prune_a_missing_resource_is_deleted()
 {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("folder", 2).await;
    let [stays, goes] = ["stays", "goes"].map(|name| {
        labelled(
            named(
                giving("folder", &[note(name, "x")]),
                &format!("folder-{name}"),
            ),
            json!({"from": "folder"}),
        )
    });
    for resource in [&stays, &goes] {
        apply_ready(api, resource, 2).await;
    }
    let folder = Scratch::new();
    folder.write("kustomization.yaml", "resources: [stays.json]\n");
    let plan = async |flags: &str| {
        user.run(&format!("plan -f {} {flags}", folder.path().display()))
            .await
    };
    plan("").await.exits(2).says(&["only a kustomization"]);
    folder.write("stays.json", stays.to_string());
    plan("")
        .await
        .exits(0)
        .says(&["No changes", "--prune shows"]);
    plan("--prune -l from=folder").await.exits(1).says(&[
        "delete   ConfigMap/goes in 2 namespaces",
        "counts as deleted",
        "Plan: 2 to delete, 1 warning.",
    ]);

    let loose = json!({"kind": "ConfigMap", "optional": false, "selector": {"matchLabels": {"share": "folder"}}});
    let loose = with_spec(
        global_resource("folder-loose", json!([{"namespacedItems": [loose]}])),
        json!({"tenantSelector": null}),
    );
    let loose = with_spec(loose, json!({"tenantSelector": {"matchLabels": {}}}));
    user.plan("", &[loose]).await.exits(2).says(&[
        "nothing to copy",
        "matchLabels is empty",
        "optional: false does nothing",
    ]);
}

#[tokio::test]
async fn every_view_tells_why_a_spec_is_refused() {
    // Its targets are unknown, so it would appear in every `explain` of a shared cluster.
    let plane = ControlPlane::start().await;
    let controller = plane.controller().start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("refused", 1).await;
    let mut resource = giving("refused", &[secret("key", &[("a", "1")])]);
    resource["spec"]["tenantSelector"]["matchLabels"]["plan"] = Value::Null;
    let cause = "spec.tenantSelector.matchLabels has no value for plan";
    let planned = user.plan("", std::slice::from_ref(&resource)).await;
    planned.exits(2).says(&[cause]).never_says(&["Secret/key"]);

    api.apply(&resource).await;
    api.wait_failed(&resource, cause).await;
    user.run("status refused --watch")
        .await
        .exits(1)
        .says(&[cause]);
    user.run("explain -n refused-0").await.says(&[cause]);
    let events = EVENT.within("default");
    let events = events.with_fields("involvedObject.name=refused");
    eventually("an Event", async || {
        json!(api.list(&events).await).to_string().contains(cause)
    })
    .await;
    eventually("the page", async || {
        controller.page_state().await.contains(cause)
    })
    .await;
    assert_eq!(api.get(SECRET, "refused-0/key").await, None);
}
