//! What the controller costs the API server at 1,680 namespaces, by the server's own audit log.

use e2e::audit::Mark;
use e2e::prelude::*;

use crate::support::*;

const NAMESPACES: usize = 1680;
/// Several periods of a resource that resyncs every second.
const RESYNCS: Duration = Duration::from_millis(3500);

#[tokio::test]
async fn a_replica_costs_one_request_and_neither_a_resync_nor_a_restart_writes_it_again() {
    let plane = ControlPlane::start().await;
    let (api, audit) = (&plane.admin, plane.audit());
    let pull = PullSecret::prepare(api, "fleet", NAMESPACES).await;
    let resource = with_spec(pull.resource.clone(), json!({"resyncPeriod": "1s"}));
    let mut controller = plane.controller().start().await;
    let live = apply_ready(api, &resource, NAMESPACES).await;
    assert_eq!(entries(&live).len(), NAMESPACES);
    assert_eq!(api.list(&replicas_of(SECRET)).await.len(), NAMESPACES);
    let requests = audit.since(Mark::default());
    assert!(
        requests.on("secrets").writes().len() >= NAMESPACES,
        "{requests:?}"
    );
    assert!(requests.len() * 100 <= NAMESPACES * 105, "{requests:?}");

    let blocks = json!({"resources": [copy_of(SECRET, &pull.source), raw_note("note")]});
    let resource = with_spec(resource, blocks);
    let live = apply_ready(api, &resource, 2 * NAMESPACES).await;
    assert_eq!(entries(&live).len(), 2 * NAMESPACES);
    let idle = eventually("the controller's last request", async || {
        let mark = audit.mark();
        // The record of a change follows a second after its last write.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        audit
            .since(mark)
            .without_watches()
            .is_empty()
            .then_some(mark)
    })
    .await;
    consistently(RESYNCS, "no request while idle", async || {
        let requests = audit.since(idle).without_watches();
        if requests.is_empty() {
            Ok(())
        } else {
            Err(requests)
        }
    })
    .await;

    controller.kill();
    let restart = audit.mark();
    // Its repair shows that the new process has compared the replicas with what it wants.
    api.delete(SECRET, "fleet-7/regcred").await;
    let controller = plane.controller().start().await;
    wait_token(api, "fleet-7/regcred", "one").await;
    eventually("every replica to count as ready", async || {
        let metrics = controller.metrics().await;
        metrics.sum("tenant_replicator_replicas", &[("state", "ready")]) == 2.0 * NAMESPACES as f64
    })
    .await;
    consistently(RESYNCS, "no write to an intact replica", async || {
        let writes = audit.since(restart).writes().matching(|write| {
            write.resource == "configmaps"
                || write.resource == "secrets" && write.namespace != "fleet-7"
        });
        if writes.is_empty() {
            Ok(())
        } else {
            Err(writes)
        }
    })
    .await;
}
