//! `--cascade=orphan` with the garbage collector running, and the controller not.

use e2e::prelude::*;

use crate::support::*;

#[tokio::test]
async fn an_orphaning_delete_keeps_the_replicas_though_no_controller_saw_it() {
    let plane = guarded_plane().await;
    let (api, deployment) = (&plane.admin, format!("{NAME}/{NAME}"));
    let mut controller = start_as_deployed(&plane, &deployment).await;
    api.add_tenant("solar", 1).await;
    let names = ["kept", "released"];
    for name in names {
        let item = config_map(name, &[("a", "1")]);
        let resource = merged(
            global_resource("solar", json!([raw_items(&[item])])),
            json!({"metadata": {"name": name}}),
        );
        apply_ready(api, &resource, 1).await;
    }
    assert!(controller.terminate().await.success());

    for name in names {
        api.delete_with(GLOBAL_TENANT_RESOURCE, name, "Orphan")
            .await;
    }
    eventually("the garbage collector to be refused", async || {
        let labels = [
            ("policy", "tenant-replicator-orphaning"),
            ("enforcement_action", "deny"),
        ];
        let checks = "apiserver_validating_admission_policy_check_total";
        api.server_metrics().await.sum(checks, &labels) >= 2.0
    })
    .await;
    // The documented way to let a resource go without a controller still works.
    let release = json!({"metadata": {"finalizers": null}});
    api.patch(GLOBAL_TENANT_RESOURCE, "released", &release)
        .await;

    let _controller = start_as_deployed(&plane, &deployment).await;
    for name in names {
        api.wait_absent(GLOBAL_TENANT_RESOURCE, name).await;
        let left = api.get(CONFIG_MAP, &format!("solar-0/{name}")).await;
        assert_eq!(left.expect(name)["data"], json!({"a": "1"}));
    }
    let kept = api.get(CONFIG_MAP, "solar-0/kept").await.unwrap();
    assert_eq!(kept["metadata"].get("annotations"), None);
}
