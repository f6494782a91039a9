use e2e::prelude::*;

use crate::support::*;

async fn failures_of(api: &Client, namespace: &str, name: &str) -> Vec<Value> {
    events_about(api, namespace, name, "ReplicationFailed").await
}

#[tokio::test]
async fn a_failure_is_told_once_on_the_resource_and_once_to_the_tenant_that_it_affects() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let resource = partly_failing(api, "told").await;
    let first = async |namespace, name| {
        eventually("an Event", async || {
            failures_of(api, namespace, name).await.pop()
        })
        .await
    };
    let (on_resource, for_tenant) = (
        first("default", "told").await,
        first("told-0", "regcred").await,
    );
    assert_eq!(
        on_resource["involvedObject"]["uid"],
        resource["metadata"]["uid"]
    );
    assert_eq!(for_tenant["involvedObject"]["kind"], "Secret");
    for event in [&on_resource, &for_tenant] {
        assert_eq!(
            [&event["type"], &event["reason"]],
            ["Warning", "ReplicationFailed"]
        );
        assert_no_token(&event.to_string());
    }
    let note = for_tenant["message"].as_str().unwrap();
    assert!(note.contains("cannot be adopted"), "{note}");

    let mark = cluster.audit().mark();
    eventually("a retry", async || {
        !cluster
            .audit()
            .since(mark)
            .on("secrets")
            .matching(|it| it.namespace == "told-0")
            .is_empty()
    })
    .await;
    consistently(Duration::from_secs(1), "no further Event", async || {
        failures_of(api, "told-0", "regcred").await.len() == 1
            && failures_of(api, "default", "told").await.len() == 1
    })
    .await;
    assert_eq!(
        failures_of(api, "told-1", "regcred").await,
        Vec::<Value>::new()
    );
}

#[tokio::test]
async fn a_tenant_is_told_of_a_missing_dependency_and_of_a_failure_that_a_standby_met() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let dependant = copying(api, "blocked", 1).await;
    api.add_tenant("unmade", 1).await;
    let template = json!([{"context": {"resources": [{"kind": "ConfigMap", "name": "settings"}]}, "generators": [{"template": r#"{{ fail "platform detail" }}"#}]}]);
    let holder = json!({"spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}});
    let lease = "default/tenant-replicator.capsule.clastix.io";
    api.apply_all(&[
        with_spec(dependant, json!({"dependsOn": [{"name": "absent"}]})),
        global_resource("unmade", template),
        object(LEASE, lease, holder),
    ])
    .await;
    let args = ["--leader-elect", "--leader-elect-namespace", "default"];
    let controller = plane.controller().args(args).start().await;
    let sent = async || {
        let metrics = controller.metrics().await;
        metrics.sum("tenant_replicator_events_total", &[("outcome", "sent")])
    };
    consistently(Duration::from_secs(1), "no Event", async || {
        sent().await == 0.0
    })
    .await;

    api.patch(LEASE, lease, &json!({"spec": {"holderIdentity": ""}}))
        .await;
    for (namespace, name, cause) in [
        ("blocked-0", "regcred", "depends on"),
        (
            "unmade-0",
            "unmade-0",
            "a template fails, or gives an invalid object; it reads ConfigMap/settings in this namespace",
        ),
    ] {
        let event = eventually(cause, async || {
            failures_of(api, namespace, name).await.pop()
        })
        .await;
        let note = event["message"].as_str().unwrap();
        assert!(note.contains(cause) && !note.contains("detail"), "{note}");
    }
    eventually("one on each resource too", async || sent().await >= 4.0).await;
}
