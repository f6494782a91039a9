//! Resources that are random, broken or in the other API group, and what they do to each answer.

use e2e::prelude::*;
use e2e::proxy::{Fault, Proxy};

use crate::support::*;

fn generating(name: &str, template: &str) -> Value {
    global_resource(name, json!([{"generators": [{"template": template}]}]))
}

#[tokio::test]
async fn a_stored_random_value_is_no_change_whatever_else_changes() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("lots", 2).await;
    let resource = |length| {
        let text = format!("{{{{ randAlphaNum {length} }}}}");
        generating("lots", &note("drawn", &text).to_string())
    };
    apply_ready(api, &resource(16), 2).await;
    let status = user.run("status lots --watch").await;
    status.exits(0).says(&["2 of 2 in place"]);
    user.plan("", &[resource(24)]).await.exits(0);
    let fixed = generating("lots", &note("drawn", "fixed").to_string());
    let replaced = user.plan("", &[fixed]).await;
    replaced.exits(1).says(&["Plan: 2 to update."]);
}

#[tokio::test]
async fn a_template_that_reads_the_clock_is_in_place_until_its_spec_or_an_input_changes() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("dice", 2).await;
    let resource = |length| {
        let text = format!("{length} {{{{ now.UnixNano }}}}");
        with_spec(
            generating("dice", &note("roll", &text).to_string()),
            json!({"resyncPeriod": "0s"}),
        )
    };
    apply_ready(api, &resource(16), 2).await;

    user.run("wait -n dice-0").await.exits(0);
    let status = user.run("status dice --watch").await;
    status.exits(0).says(&["2 of 2 in place"]);
    for unchanged in [resource(16), note("dice-system/unrelated", "x")] {
        user.plan("", &[unchanged]).await.exits(0);
    }
    let longer = user.plan("", &[resource(24)]).await;
    longer.exits(1).says(&["Plan: 2 to update."]);
    let labels = json!({TENANT_LABEL: "dice", "new": "label"});
    let relabelled = [labelled(namespace("dice-1"), labels)];
    user.plan("", &relabelled)
        .await
        .exits(1)
        .says(&["dice-1", "1 to update."]);
}

#[tokio::test]
async fn a_kind_that_cannot_be_searched_fails_only_the_resources_that_use_it() {
    let plane = ControlPlane::start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("sound", 1).await;
    api.add_tenant("odd", 1).await;
    let _controller = plane.controller().start().await;
    apply_ready(api, &giving("sound", &[note("note", "x")]), 1).await;
    api.break_api_group("broken.example.com").await;
    let unlistable = object(Kind::new("v1", "Binding"), "binding", json!({}));
    let kinds = json!({"tenant-replicator.dev/kinds": "broken.example.com/v1/Gizmo"});
    let stored = json!({"metadata": {"name": "stored", "annotations": kinds}});
    api.apply_all(&[
        giving("odd", &[unlistable]),
        merged(giving("odd", &[]), stored),
    ])
    .await;

    user.run("wait -n sound-0").await.exits(0);
    let status = user.run("status").await.exits(0);
    status.says(&[
        "GlobalTenantResource odd",
        "unknown kind v1/Binding",
        "GlobalTenantResource sound: 1 of 1 in place",
        "GlobalTenantResource stored",
        "cannot look for replicas of kind broken.example.com/v1/Gizmo",
    ]);
    let late = user.run("wait -n odd-0 --timeout 0").await;
    late.exits(1).says(&["still lacks", "v1/Binding"]);
    let plan = user.plan("", &[giving("sound", &[])]).await.exits(1);
    plan.says(&["1 to delete"]).never_says(&["cannot look for"]);
    // A Tenant may concern every resource.
    let plan = user
        .plan("", &[giving("sound", &[]), tenant("sound")])
        .await;
    plan.exits(1)
        .says(&["1 to delete", "note: cannot look for"]);

    api.delete(GLOBAL_TENANT_RESOURCE, "odd").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "odd").await;
}

#[tokio::test]
async fn wait_passes_no_broken_resource_and_no_wrong_group_in_silence() {
    let crds = ["crds", "crds/standalone", "crds/beside-capsule"].map(tools::repository);
    let plane = ControlPlane::builder().crds(&crds).start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("solar", 1).await;
    api.add_tenant("wind", 1).await;
    let beside = json!({"apiVersion": "tenant-replicator.dev/v1beta2"});
    api.apply(&merged(giving("solar", &[note("note", "x")]), beside))
        .await;
    let misled = user.run("wait -n solar-0").await;
    misled.exits(2).says(&["--api-group tenant-replicator.dev"]);

    let failing = generating("solar", r#"{{ fail "no quota" }}"#);
    let nonsense = json!({"matchExpressions": [{"key": "team", "operator": "Near"}]});
    api.apply_all(&[
        with_spec(failing, json!({"scope": "Tenant"})),
        with_spec(giving("aimless", &[]), json!({"tenantSelector": nonsense})),
    ])
    .await;
    let late = user.run("wait -n solar-0 --timeout 0").await;
    late.exits(1).says(&["still lacks", "no quota"]);
    let other = user.run("wait -n wind-0 --timeout 0").await.exits(0);
    other
        .says(&["note: GlobalTenantResource aimless is passed over", "Near"])
        .never_says(&["no quota"]);
}

#[tokio::test]
async fn wait_gives_up_on_a_silent_server() {
    let cluster = shared().await;
    let proxy = Proxy::start(&cluster);
    let _silence = proxy.inject(Fault::Swallow, |call| call.path.contains("/namespaces"));
    let authority = &cluster.certificate.cert_pem;
    let user = User(cluster.kubeconfig_for(proxy.url(), authority, &cluster.admin_token));
    let (all, named) = tokio::join!(
        user.run("wait -n default --timeout 1s"),
        user.run("wait -n default secret/regcred --timeout 1s"),
    );
    for ran in [all, named] {
        ran.exits(2).says(&["no full answer within 10s"]);
    }
}
