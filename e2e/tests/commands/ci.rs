//! What a pipeline relies on: exit codes, a comment for a pull request, and waits that end rightly.

use e2e::prelude::*;
use e2e::webhook::{Verdict, Webhook};

use crate::support::*;

#[tokio::test]
async fn fail_on_names_the_verbs_that_count_and_a_held_removal_is_a_delete() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("gate", 4).await;
    let resource = |items: &[Value]| [with_spec(giving("gate", items), json!({"pruneLimit": 4}))];
    let [a, b, c] = ["a", "b", "c"].map(|name| note(name, "x"));
    apply_ready(api, &resource(&[a.clone(), b.clone(), c.clone()])[0], 12).await;
    api.create(&note("gate-0/taken", "theirs")).await;

    let flags = "--fail-on refused,delete";
    let edited = resource(&[note("a", "y"), b.clone(), c.clone()]);
    user.plan(flags, &edited)
        .await
        .exits(0)
        .says(&["4 to update"]);
    user.plan("--fail-on update", &edited).await.exits(1);
    user.plan(flags, &resource(&[a.clone(), b.clone()]))
        .await
        .exits(1)
        .says(&["4 to delete"]);
    user.plan("--fail-on delete", &resource(std::slice::from_ref(&a)))
        .await
        .exits(1)
        .says(&["8 held"]);
    user.plan(flags, &resource(&[a, b, c, note("taken", "x")]))
        .await
        .exits(1)
        .says(&["1 refused"]);
    user.plan("--fail-on remove", &edited)
        .await
        .exits(2)
        .says(&["possible values: delete"]);

    let hostile = resource(&[note("a", "````\n@everyone <img src=x>\u{1b}[2J")]);
    let comment = user.plan("-o markdown", &hostile).await.exits(1).stdout;
    let [head, fenced, tail] = Vec::from_iter(comment.split("````"))[..] else {
        panic!("{comment}")
    };
    assert_eq!((head, tail), ("**Plan: 4 to update, 8 held.**\n\n", "\n"));
    assert!(
        fenced.contains("@everyone <img src=x>") && !fenced.contains('\u{1b}'),
        "{fenced}"
    );
}

#[tokio::test]
async fn prune_shows_a_tenant_that_the_files_have_lost_and_wait_does_not_pass_before_a_tenant() {
    let plane = ControlPlane::start().await;
    let _controller = plane.controller().start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    for name in ["stays", "goes"] {
        api.add_tenant(name, 2).await;
    }
    let mut resource = giving("all", &[note("note", "x")]);
    resource["spec"]["tenantSelector"] = json!({});
    apply_ready(api, &resource, 4).await;

    let files = [resource.clone(), tenant("stays")];
    user.plan("", &files).await.exits(0);
    user.plan("--prune", &files).await.exits(1).says(&[
        "delete   ConfigMap/note in 2 namespaces",
        "goes-0, goes-1",
        "Tenant goes is not in the files",
    ]);
    user.plan("--prune", &files[..1])
        .await
        .exits(0)
        .says(&["the files hold no Tenant"]);
    api.patch(
        TENANT,
        "goes",
        &json!({"metadata": {"labels": {"from": "git"}}}),
    )
    .await;
    user.plan("--prune -l from=git", &files[..1])
        .await
        .exits(1)
        .says(&["2 to delete"]);

    api.apply(&labelled(namespace("early"), json!({TENANT_LABEL: "late"})))
        .await;
    user.run("wait -n early --timeout 0")
        .await
        .exits(1)
        .says(&["Tenant/late: "]);
    api.apply(&tenant("late")).await;
    user.run("wait -n early")
        .await
        .exits(0)
        .says(&["ConfigMap/note is in place"]);
}

#[tokio::test]
async fn watching_does_not_fail_on_a_cause_that_is_over() {
    let plane = ControlPlane::start().await;
    let controller = plane.controller().start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("back", 2).await;
    let mut required = global_resource("back", json!([copy_of(CONFIG_MAP, "back-system/note")]));
    required["spec"]["resources"][0]["namespacedItems"][0]["optional"] = false.into();
    api.apply(&required).await;
    user.run("status back --watch").await.exits(1);
    api.apply(&note("back-system/note", "x")).await;
    user.run("status back --watch").await.exits(0);

    // No event tells the controller that a webhook has relented, so it waits out its back-off.
    let webhook = Webhook::install(&plane, "back-0", |_| Verdict::Refuse("not today".into())).await;
    api.apply(&note("back-system/note", "y")).await;
    api.wait_failed(&required, "not today").await;
    user.run("status back --watch")
        .await
        .exits(1)
        .says(&["not today"]);
    let refusals = async || {
        controller
            .metrics()
            .await
            .sum("tenant_replicator_api_requests_total", &[("code", "403")])
    };
    tokio::time::sleep(Duration::from_secs(8)).await;
    let before = refusals().await;
    eventually("the next try", async || refusals().await > before).await;
    webhook.remove(api).await;
    user.run("status back --watch").await.exits(0);
}

#[tokio::test]
async fn watching_ends_with_the_new_version_and_wait_tells_a_spared_copy_from_a_bad_one() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("spared", 1).await;
    let source = |config: &str| pull_secret("spared-system/regcred", config);
    api.apply(&source(&login("r.example", "one"))).await;
    let resource = global_resource("spared", json!([copy_of(SECRET, "spared-system/regcred")]));
    let first = apply_ready(api, &resource, 1).await["status"]["sources"][0]["version"].take();
    api.apply(&source(&login("r.example", "two"))).await;
    user.run("status spared --watch")
        .await
        .exits(0)
        .says(&["version "])
        .never_says(&[first.as_str().unwrap()]);

    api.apply(&source("{}")).await;
    api.wait_failed(&resource, "has no login").await;
    api.add_namespace("spared-new", "spared").await;
    api.wait_present(SECRET, "spared-new/regcred").await;
    user.run("wait -n spared-0")
        .await
        .exits(0)
        .says(&["keeps its value"]);
    user.run("wait -n spared-new --timeout 0")
        .await
        .exits(1)
        .says(&["it is there, but the pull secret has no login"]);
}
