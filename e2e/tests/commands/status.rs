use e2e::prelude::*;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[tokio::test]
async fn failures_are_grouped_by_cause_also_those_that_the_status_has_no_room_for() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("cut", 8).await;
    api.apply_all(&[note("cut-0/fine", "theirs"), note("cut-1/fine", "theirs")])
        .await;
    let resource = giving(
        "cut",
        &[
            note("fine", "x"),
            service("web"),
            config_map("odd", &[("no spaces", "x")]),
        ],
    );
    // A spec this large leaves the status no room for entries.
    let ballast =
        json!({"generators": [{"template": format!("{{{{/* {} */}}}}", "x".repeat(1280 << 10))}]});
    let resource = with_spec(
        resource.clone(),
        json!({"resources": [resource["spec"]["resources"][0], ballast]}),
    );
    api.apply(&resource).await;
    let live = api
        .wait_failed(&resource, "applying of 10 resources failed")
        .await;
    assert!(entries(&live).len() < 8, "the status is cut");
    user.run("status cut --watch").await.exits(1).says(&[
        "GlobalTenantResource cut: 14 of 24 in place, 10 failed",
        "failed   ConfigMap/odd in 8 namespaces",
        "a valid config key",
        "failed   ConfigMap/fine in 2 namespaces",
        "cut-0, cut-1",
        "exists and cannot be adopted",
    ]);
    let data = user.run("status cut -o json").await.exits(0).json();
    assert_eq!(
        elements(&data["resources"][0]["groups"][0]["objects"]).len(),
        8
    );
    api.delete(GLOBAL_TENANT_RESOURCE, "cut").await;
}

#[tokio::test]
async fn a_name_or_a_namespace_picks_the_resources() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("pick", 1).await;
    apply_ready(api, &giving("pick", &[note("global", "x")]), 1).await;
    let local = tenant_resource("pick-0/pick", json!([raw_items(&[note("local", "x")])]));
    api.apply(&local).await;
    api.wait_failed(&local, "forbidden").await;
    let (global, local) = (
        "GlobalTenantResource pick: 1 of 1 in place",
        "TenantResource pick-0/pick: 0 of 1 in place, 1 failed",
    );
    user.run("status").await.exits(0).says(&[global, local]);
    user.run("status pick")
        .await
        .says(&[global])
        .never_says(&[local]);
    for arguments in [
        "status -n pick-0",
        "status -n pick-0 pick",
        "status pick-0/pick",
    ] {
        user.run(arguments)
            .await
            .says(&[local, "forbidden"])
            .never_says(&[global]);
    }
    user.run("status nothing")
        .await
        .exits(2)
        .says(&["GlobalTenantResource nothing not found"]);
}

#[tokio::test]
async fn watching_shows_a_bar_until_nothing_is_pending_and_drift_counts_as_pending() {
    let plane = ControlPlane::start().await;
    plane.admin.add_tenant("bar", 3).await;
    plane
        .admin
        .apply(&giving("bar", &[note("note", "x")]))
        .await;
    let mut watch = User::admin(&plane)
        .command("status --watch")
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let first = lines.next_line().await.unwrap().unwrap();
    assert_eq!(
        first,
        format!("[{}] 0 of 3 in place, 3 pending", "-".repeat(30))
    );
    let mut controller = plane.controller().start().await;
    let full = format!("[{}] 3 of 3 in place", "#".repeat(30));
    while lines.next_line().await.unwrap().expect("a full bar") != full {}
    assert!(watch.wait().await.unwrap().success());
    controller.kill();
    plane
        .admin
        .patch(
            CONFIG_MAP,
            "bar-1/note",
            &json!({"data": {"text": "edited"}}),
        )
        .await;
    let status = User::admin(&plane).run("status").await;
    status.says(&[
        "2 of 3 in place",
        "ConfigMap/note in bar-1",
        "yet to be updated",
    ]);
}

#[tokio::test]
async fn watching_ends_when_a_dependency_is_refused_by_the_server() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("chain", 1).await;
    let first = giving("chain", &[config_map("odd", &[("no spaces", "x")])]);
    let second = named(giving("chain", &[note("note", "x")]), "chain-next");
    api.apply_all(&[
        first,
        with_spec(second, json!({"dependsOn": [{"name": "chain"}]})),
    ])
    .await;
    let watch = tokio::time::timeout(
        Duration::from_secs(60),
        user.run("status chain-next --watch"),
    )
    .await;
    watch
        .expect("the watch ends")
        .exits(1)
        .says(&["1 held", "dependency chain not ready"]);
}

#[tokio::test]
async fn a_dependency_that_never_ran_holds_its_dependant_everywhere() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("dormant", 1).await;
    api.apply(&with_spec(
        giving("dormant-elsewhere", &[]),
        json!({"cordoned": true}),
    ))
    .await;
    let dependant = with_spec(
        giving("dormant", &[note("note", "x")]),
        json!({"dependsOn": [{"name": "dormant-elsewhere"}]}),
    );
    let cause = "dependency dormant-elsewhere not ready";
    user.plan("", std::slice::from_ref(&dependant))
        .await
        .says(&["held", cause]);
    api.wait_failed(&api.apply(&dependant).await, cause).await;
}
