//! Capsule's older CRDs, and newer ones.

use e2e::prelude::*;

use crate::case::*;
use crate::takeover::{assert_taken_over, leave_as_0_7_2, sharing_secrets};
use crate::two_groups::*;

#[tokio::test]
#[ignore = "needs CAPSULE_DIR"]
async fn under_the_crds_of_0_7_2_resources_can_be_migrated_or_the_crds_upgraded() {
    let dir = tools::input("CAPSULE_DIR");
    let crds = [dir.join("crds-0.7.2"), tools::repository("crds/standalone")];
    let plane = start_plane(&crds).await;
    let (moved, upgraded) = (
        Case::on(&plane, "moved", true).await,
        Case::on(&plane, "upgraded", true).await,
    );
    leave_as_0_7_2(&moved).await;
    leave_as_0_7_2(&upgraded).await;
    let moved_uids = moved.uids(SECRET, "regcred").await;
    let upgraded_uids = upgraded.uids(SECRET, "regcred").await;

    let mut refusing = plane.controller().spawn();
    assert!(!refusing.wait_exit().await.success());
    let log = refusing.logs();
    assert!(
        log.contains("globaltenantresources") && log.contains("tenant-replicator crds"),
        "{log}"
    );

    let beside = start_beside(&plane).await;
    migrate(&plane, &["--apply", "moved-main"]).await;
    assert_taken_over(&moved, &in_our_group(&sharing_secrets(&moved)), &moved_uids).await;

    let modern =
        in_our_group(&moved.resource_named("modern", json!([generated_map("made", "a: b")])));
    let plain = in_our_group(&moved.settings_resource("plain", &[("a", "1")]));
    moved.ready(&modern).await;
    moved.ready(&plain).await;
    let cause = "cannot store spec.resources[0].generators";
    assert_migrate_refuses(&plane, &["--apply", "--back", "moved-modern"], cause).await;
    let limited = with_spec(
        moved.settings_resource("limited", &[("a", "1")]),
        json!({"pruneLimit": 1, "resources": []}),
    );
    moved.ready(&in_our_group(&limited)).await;
    assert_migrate_refuses(
        &plane,
        &["--apply", "--back", "moved-limited"],
        "cannot store spec.pruneLimit",
    )
    .await;
    migrate(&plane, &["--apply", "--back", "moved-plain"]).await;
    let returned = moved.read(GLOBAL_TENANT_RESOURCE, "moved-plain").await;
    assert_eq!(returned["spec"]["resources"], plain["spec"]["resources"]);
    assert_eq!(moved.data("moved-1/settings").await, json!({"a": "1"}));
    drop(beside);

    plane
        .install_crds(&read_manifests(&tools::repository("crds")))
        .await;
    upgraded
        .wait_until(&sharing_secrets(&upgraded), |live| {
            live["spec"]["scope"] == "Namespace"
        })
        .await;
    let _controller = plane
        .controller()
        .args(["--source-grace", "1s"])
        .start()
        .await;
    assert_taken_over(&upgraded, &sharing_secrets(&upgraded), &upgraded_uids).await;
}

#[tokio::test]
#[ignore = "needs CAPSULE_DIR"]
async fn a_field_of_a_newer_capsule_stops_a_resource_only_if_it_is_set() {
    let dir = tools::input("CAPSULE_DIR");
    let mut crds = read_manifests(&dir.join("crds-0.14.0"));
    crds.retain(|crd| crd["spec"]["names"]["kind"] != TENANT.name);
    for crd in &mut crds {
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"]["properties"]["healthChecks"] =
            json!({"type": "string", "default": ""});
    }
    let plane = ControlPlane::builder()
        .crds(&[tools::repository("crds/standalone")])
        .start()
        .await;
    plane.install_crds(&crds).await;
    let _controller = plane.controller().start().await;
    let case = Case::seen_on(&plane, "newer", true).await;
    let resource = case.settings_resource("main", &[("a", "1")]);
    let using = with_spec(resource.clone(), json!({"healthChecks": "strict"}));
    case.fails(&using, "spec.healthChecks").await;
    case.assert_stays_absent(CONFIG_MAP, &case.key(0, "settings"))
        .await;
    let live = case.ready(&resource).await;
    assert_eq!(live["spec"]["healthChecks"], "");
    case.wait_data_everywhere("settings", json!({"a": "1"}))
        .await;
}
