//! Writes to the resource itself that do not take effect.

use e2e::webhook::{Verdict, Webhook};

use crate::rig::*;

#[tokio::test]
async fn a_status_that_meets_a_conflict_is_sent_again() {
    let rig = Rig::new("resent", 1).await;
    let _controller = rig.replicating(&[]).await;
    rig.wait_quiet().await;
    let fault = Fault::Conflict {
        group: "capsule.clastix.io",
        plural: "globaltenantresources",
        name: "resent",
    };
    let conflict = rig
        .proxy
        .inject_at(0..1, fault, |call| call.writes("status"));

    // The edit changes no replica, so nothing else calls for another status.
    let edited = with_spec(rig.copier(), json!({"pruningOnDelete": false}));
    rig.api.apply(&edited).await;
    conflict.wait_hits(1).await;
    rig.api.wait_ready(&edited).await;
}

#[tokio::test]
async fn a_finalizer_that_a_webhook_strips_is_reported_and_nothing_is_written_without_it() {
    let rig = Rig::new("unanchored", 1).await;
    let strip = |request: &Value| match request["object"]["metadata"]["finalizers"] {
        Value::Null => Verdict::Allow,
        _ => Verdict::Mutate(json!([{"op": "remove", "path": "/metadata/finalizers"}])),
    };
    let webhook =
        Webhook::install_for(GLOBAL_TENANT_RESOURCE, rig.plane(), &rig.targets[0], strip).await;
    let _controller = rig.start(&[]).await;
    rig.rotate("one").await;
    let resource = rig.api.apply(&rig.copier()).await;
    rig.api.wait_failed(&resource, "finalizer").await;
    rig.stays_exactly(&Contents::default()).await;

    webhook.remove(&rig.api).await;
    rig.wait_copies("one").await;
    let live = rig.api.wait_ready(&resource).await;
    assert_eq!(live["metadata"]["finalizers"], json!([FINALIZER]));
}
