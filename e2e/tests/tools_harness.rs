//! The harness's own guarantees, on which the other tests rest.

use e2e::prelude::*;

#[tokio::test]
async fn the_audit_log_counts_the_controllers_requests_and_data_survives_a_restart() {
    let mut plane = ControlPlane::builder().crds(&[]).start().await;
    let controller = plane.admin.with_token(&plane.controller_token);
    let mark = plane.audit().mark();
    let mut watch = controller.watch(&CONFIG_MAP.within("e2e-system")).await;
    let note = config_map("e2e-system/note", &[("text", "a\u{85}b")]);
    controller.apply(&note).await;
    plane.admin.apply(&namespace("not-counted")).await;
    assert_eq!(watch.next().await.object["data"], note["data"]);
    let seen = eventually("the list, the watch and the apply", async || {
        let seen = plane.audit().since(mark);
        if seen.len() == 3 { Ok(seen) } else { Err(seen) }
    })
    .await;
    assert_eq!(seen.writes().on("configmaps").len(), 1, "{seen:?}");

    let restored = {
        plane.restart_etcd().await;
        let snapshot = plane.into_snapshot();
        ControlPlane::builder()
            .crds(&[])
            .restoring(&snapshot)
            .start()
            .await
    };
    assert!(
        restored
            .admin
            .get(CONFIG_MAP, "e2e-system/note")
            .await
            .is_some()
    );
}
