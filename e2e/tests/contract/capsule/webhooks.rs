//! Beside a running Capsule 0.14, with its webhooks on.

use e2e::capsule::{CAPSULE_CONFIGURATION, Capsule, RunningCapsule};
use e2e::prelude::*;

use crate::case::*;
use crate::two_groups::*;

async fn start() -> (ControlPlane, RunningCapsule, Controller) {
    let capsule = Capsule::from_environment();
    let plane = start_plane(std::slice::from_ref(&capsule.crds)).await;
    let running = capsule.start_with_webhooks(&plane).await;
    let controller = start_beside(&plane).await;
    (plane, running, controller)
}

#[tokio::test]
#[ignore = "needs CAPSULE_BINARY and CAPSULE_CRDS"]
async fn resources_move_both_ways_and_the_two_controllers_never_share_a_replica() {
    let (plane, _capsule, _controller) = start().await;
    assert_capsules_replicas_are_left_alone(&plane).await;
    assert_round_trip_keeps_every_replica(&plane).await;
}

#[tokio::test]
#[ignore = "needs CAPSULE_BINARY and CAPSULE_CRDS"]
async fn a_move_raises_no_failure() {
    let (plane, _capsule, _controller) = start().await;
    assert_a_move_raises_no_failure(&plane).await;
}

#[tokio::test]
#[ignore = "needs CAPSULE_BINARY and CAPSULE_CRDS"]
async fn a_tenants_rule_or_cordon_stops_a_move_before_anything_changes() {
    let (plane, _capsule, _controller) = start().await;
    let case = Case::seen_on(&plane, "ruled", true).await;
    let resource = case.settings_resource("main", &[("a", "1")]);
    let original = case.ready(&resource).await;
    let users = json!({"spec": {"users": [{"kind": "Group", "name": "system:serviceaccounts"}]}});
    let annotations = json!({"claim.*": {"values": [{"exp": ".*"}]}});
    let metadata =
        json!([{"kinds": ["ConfigMap"], "apiGroups": ["*"], "annotations": annotations}]);
    let rule = json!({"rules": [{"enforce": {"action": "deny", "metadata": metadata}}]});
    case.patch(TENANT, "ruled", &json!({"spec": rule})).await;
    run_until_refused(&plane, &[], "generic.rules.validating").await;

    case.patch(CAPSULE_CONFIGURATION, "default", &users).await;
    let cordon = json!({"spec": {"rules": null, "cordoned": true}});
    case.patch(TENANT, "ruled", &cordon).await;
    run_until_refused(&plane, &[], "cordoning.validating").await;
    assert_migrate_refuses(&plane, &["--apply"], "nothing was changed").await;
    let live = case.read(GLOBAL_TENANT_RESOURCE, "ruled-main").await;
    assert_eq!(live["spec"], original["spec"]);
    case.assert_absent(Kind::of(&in_our_group(&resource)), "ruled-main")
        .await;
}

#[tokio::test]
#[ignore = "needs CAPSULE_BINARY and CAPSULE_CRDS"]
async fn a_resource_of_capsules_that_blocks_a_rotation_is_named() {
    let (plane, _capsule, _controller) = start().await;
    let case = Case::seen_on(&plane, "blocked", true).await;
    let version = |value| {
        let item = secret("token", &[("v", value)]);
        in_our_group(&case.resource(json!([raw_items(&[item])])))
    };
    case.ready(&version("1")).await;
    let rival = case.other_kind().resource_named(
        "rival",
        json!([raw_items(&[secret("token", &[("v", "0")])])]),
    );
    case.apply(&rival).await;
    case.wait_until(&rival, |live| entries(live).len() == 3)
        .await;
    let named = "Capsule's TenantResource blocked-0/blocked-rival lists this object";
    case.apply(&version("2")).await;
    case.wait_until(&version("2"), |live| {
        live["status"].to_string().contains(named)
    })
    .await;
    case.remove(&rival).await;
    case.wait_ready(&version("2")).await;
}
