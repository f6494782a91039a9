//! `spec.namespaces` and `policy.condition`, in the controller and the commands.

use e2e::prelude::*;

use crate::support::*;

fn selecting(name: &str, namespaces: Value, blocks: Value) -> Value {
    object(
        GLOBAL_TENANT_RESOURCE,
        name,
        json!({"spec": {"namespaces": namespaces, "resources": blocks}}),
    )
}

#[tokio::test]
async fn the_controller_and_the_commands_need_no_tenant_and_notice_one_that_comes() {
    let plane = ControlPlane::builder()
        .crds(&[tools::repository("crds")])
        .start()
        .await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    let _controller = plane.controller().start().await;
    let staged = |name, stage| labelled(namespace(name), json!({"stage": stage}));
    api.apply_all(&[
        staged("app-1", "prod"),
        staged("app-2", "dev"),
        staged("app-test", "prod"),
        staged("web", "prod"),
    ])
    .await;
    let namespaces = json!({"selector": {"matchLabels": {"stage": "prod"}}, "names": ["app-*", "/ci-[0-9]+/"], "except": ["*-test"]});
    let resource = selecting(
        "plain",
        namespaces.clone(),
        json!([raw_items(&[note("note", "{{namespace}}")])]),
    );
    user.plan("", std::slice::from_ref(&resource))
        .await
        .exits(1)
        .says(&["create", "ConfigMap/note in app-1", "1 to create"]);
    apply_ready(api, &resource, 1).await;

    api.apply(&staged("ci-7", "prod")).await;
    user.run("wait -n ci-7")
        .await
        .exits(0)
        .says(&["ConfigMap/note is in place"]);
    user.run("status").await.exits(0).says(&["2 of 2 in place"]);
    user.run("explain -n app-2").await.says(&[
        "does not reach it",
        "namespaces.selector",
        "stage=dev",
    ]);
    user.run("explain -n app-test")
        .await
        .says(&["does not reach it", "not named *-test"]);
    api.apply(&staged("ci-7", "dev")).await;
    api.wait_absent(CONFIG_MAP, "ci-7/note").await;

    let generator = |template: &str| json!([{"generators": [{"template": template}]}]);
    for blocks in [
        json!([raw_items(&[note("named", "{{tenant.name}}")])]),
        generator("{{ .tenant.metadata.name }}"),
    ] {
        let named = selecting("named", namespaces.clone(), blocks);
        api.apply(&named).await;
        api.wait_failed(&named, "the namespace belongs to no Tenant")
            .await;
    }
    let named = selecting(
        "named",
        namespaces.clone(),
        json!([raw_items(&[note("named", "{{tenant.name}}")])]),
    );
    let narrowed = with_spec(named.clone(), json!({"tenantSelector": {}}));
    let live = apply_ready(api, &narrowed, 0).await;
    assert_eq!(condition(&live, "NothingSelected")["reason"], "NoTenant");

    let before = api.get(CONFIG_MAP, "app-1/note").await.unwrap();
    plane
        .install_crds(&read_manifests(&tools::repository("crds/standalone")))
        .await;
    api.apply(&tenant("solar")).await;
    api.patch(
        NAMESPACE,
        "app-1",
        &json!({"metadata": {"labels": {TENANT_LABEL: "solar"}}}),
    )
    .await;
    api.wait_for(CONFIG_MAP, "app-1/named", |note| {
        note["data"]["text"] == "solar"
    })
    .await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, "plain", |live| {
        live["status"]["selectedTenants"] == json!(["solar"])
    })
    .await;
    let after = api.get(CONFIG_MAP, "app-1/note").await.unwrap();
    assert_eq!(
        after["metadata"]["uid"], before["metadata"]["uid"],
        "gaining a Tenant recreates nothing"
    );
}

#[tokio::test]
async fn a_selection_that_reaches_nothing_says_why() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("unreached", 0).await;
    let blocks = json!([raw_items(&[note("note", "x")])]);
    for (resource, reason, message) in [
        (
            selecting("unreached", json!({"names": ["no-such-*"]}), blocks.clone()),
            "NoNamespace",
            "no namespace is named no-such-*",
        ),
        (
            global_resource("unreached", blocks),
            "NoNamespace",
            "no selected Tenant has a namespace",
        ),
        (
            global_resource("unreached", json!([])),
            "NoBlock",
            "spec.resources is empty",
        ),
    ] {
        let live = apply_ready(api, &resource, 0).await;
        let found = condition(&live, "NothingSelected");
        assert!(
            found["reason"] == reason && found["message"].as_str().unwrap().contains(message),
            "{found}"
        );
    }
}

#[tokio::test]
async fn a_write_that_a_condition_skips_is_no_change_and_nothing_to_wait_for() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("once", 1).await;
    let once = |text| {
        let block = merged(
            raw_items(&[note("once", text)]),
            json!({"policy": {"condition": "object == null"}}),
        );
        [global_resource("once", json!([block]))]
    };
    user.plan("", &once("first"))
        .await
        .exits(1)
        .says(&["1 to create"]);
    apply_ready(api, &once("first")[0], 1).await;
    user.plan("", &once("second"))
        .await
        .exits(0)
        .says(&["No changes"]);
    apply_ready(api, &once("second")[0], 1).await;
    user.run("explain -n once-0")
        .await
        .says(&["skipped", "ConfigMap/once", "ConditionNotMet"]);
    user.run("wait -n once-0").await.exits(0);
}
