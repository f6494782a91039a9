//! A hold keeps neither a namespace nor the installation from being removed.

use e2e::prelude::*;

use crate::support::*;

const MAP: &str = "solar-1/settings";

/// A resource that would hold its own deletion.
fn limited(resource: Value) -> Value {
    with_spec(resource, json!({"pruneLimit": 0}))
}

fn blocks(name: &str) -> Value {
    json!([raw_items(&[config_map(name, &[("a", "b")])])])
}

#[tokio::test]
async fn a_namespace_goes_though_the_deletion_of_its_resource_is_held() {
    let plane = guarded_plane().await;
    let _controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
    let api = &plane.admin;
    api.add_tenant("solar", 2).await;
    api.empower("solar-0").await;
    let resource = limited(tenant_resource("solar-0/own", blocks("settings")));
    api.apply(&resource).await;
    api.wait_present(CONFIG_MAP, MAP).await;
    api.delete(TENANT_RESOURCE, "solar-0/own").await;
    api.wait_for(TENANT_RESOURCE, "solar-0/own", |live| {
        condition(live, "PruneHeld")["status"] == "True"
    })
    .await;

    api.delete(NAMESPACE, "solar-0").await;
    api.wait_absent(NAMESPACE, "solar-0").await;
    assert_eq!(api.get(CONFIG_MAP, MAP).await, None);
}

#[tokio::test]
async fn the_manuals_steps_remove_resources_that_have_a_prune_limit() {
    let plane = ControlPlane::start().await;
    let _controller = plane.controller().start().await;
    let api = &plane.admin;
    api.add_tenant("solar", 2).await;
    api.empower("solar-0").await;
    let resources = [
        global_resource("solar", blocks("settings")),
        tenant_resource("solar-0/own", blocks("own")),
    ];
    for resource in resources.map(limited) {
        apply_ready(api, &resource, 2).await;
    }

    let steps = code_blocks("install", "Remove everything", "sh");
    let kubectl = tools::expect("kubectl");
    let mut shell = as_admin(&plane, "timeout 60");
    shell.env("PATH", kubectl.parent().unwrap());
    output(shell.arg(tools::expect("bash")).args(["-ec", &steps[0]]));
    for key in [MAP, "solar-1/own"] {
        assert_eq!(api.get(CONFIG_MAP, key).await, None);
    }
}
