//! The server's own priority and fairness refuses most of what the workers could send.

use e2e::audit::{Mark, Requests};
use e2e::prelude::*;

use crate::support::*;

const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io/v1";
const FLOW_SCHEMA: Kind = Kind::new(FLOW_CONTROL, "FlowSchema");
const PRIORITY_LEVEL: Kind = Kind::new(FLOW_CONTROL, "PriorityLevelConfiguration");
const NAMESPACES: usize = 400;
const WORKERS: usize = 64;
/// One share of the default 600 seats.
const SEATS: usize = 3;

async fn narrow_secret_writes(api: &Client) {
    let limited = json!({
        "nominalConcurrencyShares": 1,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    });
    let level = json!({"spec": {"type": "Limited", "limited": limited}});
    api.apply(&object(PRIORITY_LEVEL, "narrow", level)).await;
    let schema = json!({"spec": {
        "matchingPrecedence": 100,
        "priorityLevelConfiguration": {"name": "narrow"},
        "rules": [{
            "subjects": [{"kind": "User", "user": {"name": CONTROLLER_USER}}],
            "resourceRules": [
                {"verbs": ["patch"], "apiGroups": [""], "resources": ["secrets"], "namespaces": ["*"]}
            ],
        }],
    }});
    api.apply(&object(FLOW_SCHEMA, "narrow", schema)).await;
    api.wait_for(FLOW_SCHEMA, "narrow", |live| {
        condition(live, "Dangling")["status"] == "False"
    })
    .await;
}

fn secret_writes(plane: &ControlPlane, mark: Mark) -> Requests {
    plane.audit().since(mark).on("secrets").writes()
}

#[tokio::test]
async fn concurrency_shrinks_under_429_honours_retry_after_and_grows_again() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    narrow_secret_writes(api).await;
    let pull = PullSecret::prepare(api, "queue", NAMESPACES).await;
    let _controller = plane
        .controller()
        .args([format!("--workers={WORKERS}")])
        .start()
        .await;
    apply_ready(api, &pull.resource, NAMESPACES).await;
    assert_eq!(api.list(&replicas_of(SECRET)).await.len(), NAMESPACES);

    let writes = secret_writes(&plane, Mark::default());
    let refused = writes.matching(|write| write.code == 429);
    assert!(
        !refused.is_empty(),
        "flow control did not apply: {writes:?}"
    );
    // Workers that kept their number would be refused several times for each replica.
    assert!(refused.len() < NAMESPACES / 2, "{writes:?}");
    for refusal in refused.iter() {
        let later =
            writes.matching(|w| w.namespace == refusal.namespace && w.received > refusal.received);
        let retry = later
            .iter()
            .map(|write| write.received)
            .min()
            .expect("it was retried");
        let waited = retry.duration_since(refusal.received);
        // The server never asks for less than a second.
        assert!(
            waited.as_secs() >= 1,
            "{} was retried after {waited:#}",
            refusal.namespace
        );
    }

    api.delete(FLOW_SCHEMA, "narrow").await;
    let mut round = 0;
    eventually("concurrency to grow again", async || {
        round += 1;
        let (mark, token) = (plane.audit().mark(), round.to_string());
        pull.rotate(api, &token).await;
        let granted = eventually("the rotation", async || {
            let granted = secret_writes(&plane, mark).matching(|write| write.code == 200);
            (granted.len() >= NAMESPACES).then_some(granted)
        })
        .await;
        let peak = granted.peak_in_flight();
        if peak > 4 * SEATS { Ok(()) } else { Err(peak) }
    })
    .await;
}
