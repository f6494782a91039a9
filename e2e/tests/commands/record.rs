//! What an audit asks: who has which version, and what became of a replica.

use e2e::prelude::*;

use crate::rollouts::wait_condition;
use crate::support::*;

async fn holders(user: &User, object: &str) -> Vec<Value> {
    let ran = user
        .run(&format!("status --who-has {object} -o json"))
        .await;
    elements(&ran.exits(0).json()["namespaces"]).to_vec()
}

#[tokio::test]
async fn who_has_follows_a_staged_rotation_and_reads_no_secret() {
    let plane = ControlPlane::start().await;
    let _controller = plane.controller().start().await;
    let api = &plane.admin;
    api.add_tenant("audit", 3).await;
    api.patch(
        NAMESPACE,
        "audit-0",
        &json!({"metadata": {"labels": {"canary": "yes"}}}),
    )
    .await;
    api.create(&secret("audit-2/regcred", &[])).await;
    let source = |password| secret("audit-system/regcred", &[("password", password)]);
    api.apply(&source("one")).await;
    let stages =
        json!([{"namespaceSelector": {"matchLabels": {"canary": "yes"}}, "wait": "approval"}]);
    let resource = with_spec(
        global_resource("audit", json!([copy_of(SECRET, "audit-system/regcred")])),
        json!({"rollout": {"stages": stages}}),
    );
    api.apply(&resource).await;
    api.wait_failed(&resource, "cannot be adopted").await;

    let rules = json!({"rules": [{"apiGroups": ["capsule.clastix.io"], "resources": ["globaltenantresources"], "verbs": ["list"]}]});
    let auditor = "system:serviceaccount:default:auditor";
    api.apply_all(&[
        object(SERVICE_ACCOUNT, "default/auditor", json!({})),
        object(CLUSTER_ROLE, "auditor", rules),
        cluster_role_binding("auditor", "auditor", auditor),
    ])
    .await;
    api.wait_allowed(
        auditor,
        json!({"group": "capsule.clastix.io", "resource": "globaltenantresources", "verb": "list"}),
    )
    .await;
    let user = User(plane.kubeconfig(&api.service_account_token("default/auditor").await));
    let states = |all: &[Value]| Value::from_iter(all.iter().map(|it| it["state"].clone()));
    let first = holders(&user, "secret/regcred").await;
    assert_eq!(states(&first), json!(["current", "current", "absent"]));
    assert!(first[0]["version"].is_string() && first[0]["version"] == first[1]["version"]);

    api.delete(SECRET, "audit-2/regcred").await;
    api.patch(
        GLOBAL_TENANT_RESOURCE,
        "audit",
        &json!({"metadata": {"annotations": {"reconcile.projectcapsule.dev/requestedAt": "now"}}}),
    )
    .await;
    api.wait_ready(&resource).await;
    api.apply(&source("two")).await;
    wait_condition(api, &resource, "RollingOut", "approve").await;
    let second = eventually("the first stage to be listed", async || {
        let all = holders(&user, "secret/regcred").await;
        if states(&all) == json!(["current", "behind", "behind"]) {
            Ok(all)
        } else {
            Err(all)
        }
    })
    .await;
    assert!(second[0]["version"].is_string() && second[0]["version"] != first[0]["version"]);
    for field in ["version", "since"] {
        assert_eq!(second[1][field], first[1][field]);
    }
    let row = [
        "audit-1",
        "audit",
        "behind",
        first[1]["version"].as_str().unwrap(),
        first[1]["since"].as_str().unwrap(),
    ];
    user.run("status --who-has secret/regcred")
        .await
        .exits(0)
        .says(&row);
    user.run("status --who-has secret/other")
        .await
        .exits(0)
        .says(&["No resource reports"]);
}

#[tokio::test]
async fn who_has_names_every_namespace_of_a_status_that_is_cut() {
    let plane = ControlPlane::start().await;
    let _controller = plane.controller().start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("cut", 120).await;
    api.apply(&secret("cut-system/regcred", &[("password", "one")]))
        .await;
    // A large spec leaves the status little room.
    let padding = json!({"namespaceSelector": {"matchLabels": {"no": "such"}}, "rawItems": [note("a", &"x".repeat(640_000)), note("b", &"x".repeat(640_000))]});
    let resource = global_resource(
        "cut",
        json!([copy_of(SECRET, "cut-system/regcred"), padding]),
    );
    let live = apply_ready(api, &resource, 120).await;
    assert!(
        (1..120).contains(&entries(&live).len()),
        "{}",
        entries(&live).len()
    );

    let all = holders(&user, "secret/regcred").await;
    let version = &live["status"]["sources"][0]["version"];
    assert_eq!(
        (
            all.len(),
            all.iter().filter(|it| it["implied"] == true).count()
        ),
        (120, 120 - entries(&live).len())
    );
    assert!(
        all.iter().all(|it| it["state"] == "current"
            && it["version"] == *version
            && it["since"].is_string()),
        "{all:?}"
    );
}

#[tokio::test]
async fn a_removal_outlasts_later_rotations_and_the_deletion_of_its_resource_is_told() {
    let plane = ControlPlane::start().await;
    let controller = plane.controller().start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("kept", 7).await;
    api.apply(&note("kept-system/note", "0")).await;
    let copy = copy_of(CONFIG_MAP, "kept-system/note");
    apply_ready(
        api,
        &global_resource("kept", json!([copy, raw_items(&[note("old", "x")])])),
        14,
    )
    .await;
    apply_ready(api, &global_resource("kept", json!([copy])), 7).await;
    let logged = || {
        let logs = controller.logs();
        let changes = logs.lines().filter(|it| it.contains("replicas changed"));
        changes.filter(|it| it.contains("kept-system/note")).count()
    };
    for round in 1..=11 {
        api.apply(&note("kept-system/note", &round.to_string()))
            .await;
        // A change is over after a second of quiet.
        eventually("the rotation to be logged", async || logged() >= round).await;
    }
    let status = user.run("status kept").await.says(&["7 removed"]).stdout;
    assert_eq!(
        status.matches("source: ConfigMap kept-system/note").count(),
        10,
        "{status}"
    );

    api.delete(GLOBAL_TENANT_RESOURCE, "kept").await;
    eventually("status to tell of the deletion", async || {
        let ran = user.run("status kept").await;
        ran.stderr
            .contains("not found; one of that name made these changes")
            && ran
                .stderr
                .lines()
                .last()
                .is_some_and(|it| it.contains("7 removed"))
    })
    .await;
}
