//! A cluster-scoped object carries the marks of one target, however many want it.

use crate::rig::*;

/// A block that generates a ClusterRole, for each namespace that has the ConfigMap `permit`.
fn role_by_permit(name: &str) -> Value {
    let role = object(CLUSTER_ROLE, name, json!({}));
    let permit =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "permit", "optional": false});
    merged(
        generator(&role.to_string()),
        json!({"context": {"resources": [permit]}}),
    )
}

async fn permit(rig: &Rig, index: usize) -> String {
    let permit = config_map(&format!("{}/permit", rig.targets[index]), &[]);
    key_of(&rig.api.apply(&permit).await)
}

async fn assert_stays(rig: &Rig, role: &Value) {
    consistently(MOMENT, "the role to stay", async || {
        let live = rig.api.get(CLUSTER_ROLE, &key_of(role)).await;
        live.is_some_and(|live| uid(&live) == uid(role))
    })
    .await;
}

#[tokio::test]
async fn it_outlives_its_first_target_though_the_next_one_is_refused() {
    let rig = Rig::new("communal", 2).await;
    let _controller = rig.start(&[]).await;
    let role = object(CLUSTER_ROLE, "communal", json!({}));
    let resource = rig.resource("communal", raw_items(&[role]));
    apply_ready(&rig.api, &resource, 2).await;
    let role = rig.api.wait_present(CLUSTER_ROLE, "communal").await;

    let refusals = rig.proxy.inject(Fault::Refuse(403), |call| {
        call.method == "PATCH" && call.touches("clusterroles")
    });
    leave_tenant(&rig, 0).await;
    refusals.wait_hits(2).await;
    assert_stays(&rig, &role).await;
    drop(refusals);
    apply_ready(&rig.api, &resource, 1).await;
    assert_stays(&rig, &role).await;
}

#[tokio::test]
async fn it_stays_for_a_target_that_fails_to_render_also_after_a_restart() {
    let rig = Rig::new("unrendered", 2).await;
    permit(&rig, 0).await;
    let second = permit(&rig, 1).await;
    let args = ["--source-grace", "0s"];
    let mut controller = rig.start(&args).await;
    let resource = rig.resource("unrendered", role_by_permit("unrendered"));
    apply_ready(&rig.api, &resource, 2).await;
    let role = rig.api.wait_present(CLUSTER_ROLE, "unrendered").await;

    rig.api.delete(CONFIG_MAP, &second).await;
    rig.api.wait_failed(&resource, "permit").await;
    leave_tenant(&rig, 0).await;
    assert_stays(&rig, &role).await;
    controller.kill();
    let lost = json!({"status": null});
    rig.api
        .patch_status(GLOBAL_TENANT_RESOURCE, "unrendered", &lost)
        .await;
    let _controller = rig.start(&args).await;
    assert_stays(&rig, &role).await;

    leave_tenant(&rig, 1).await;
    rig.api.wait_absent(CLUSTER_ROLE, "unrendered").await;
}

#[tokio::test]
async fn one_of_a_single_target_goes_with_it_though_another_fails() {
    let rig = Rig::new("private", 2).await;
    permit(&rig, 0).await;
    let _controller = rig.start(&[]).await;
    let resource = rig.resource("private", role_by_permit("{{ .namespace.metadata.name }}"));
    rig.api.apply(&resource).await;
    rig.api.wait_failed(&resource, "permit").await;
    rig.api.wait_present(CLUSTER_ROLE, "private-0").await;

    leave_tenant(&rig, 0).await;
    rig.api.wait_absent(CLUSTER_ROLE, "private-0").await;
}

#[tokio::test]
async fn one_that_the_next_tenant_wants_unchanged_survives_the_move_and_a_refusal() {
    let rig = Rig::new("heritage", 1).await;
    let next = labelled(tenant("heritage-next"), json!({"team": "heritage"}));
    let next = rig.api.apply(&next).await;
    let _controller = rig.start(&[]).await;
    let role = object(CLUSTER_ROLE, "{{namespace}}", json!({}));
    apply_ready(&rig.api, &rig.resource("heritage", raw_items(&[role])), 1).await;
    let role = rig.api.wait_present(CLUSTER_ROLE, "heritage-0").await;

    let refusals = rig.proxy.inject(Fault::Refuse(403), |call| {
        call.method == "PATCH" && call.touches("clusterroles")
    });
    let moved = tenant_namespace("heritage-0", &next);
    rig.api.patch(NAMESPACE, "heritage-0", &moved).await;
    refusals.wait_hits(2).await;
    assert_stays(&rig, &role).await;
}
