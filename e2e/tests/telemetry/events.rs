use e2e::prelude::*;

use crate::support::*;

async fn events_about(api: &Client, namespace: &str, name: &str) -> Vec<Value> {
    api.list(
        &EVENT
            .within(namespace)
            .with_fields(&format!("involvedObject.name={name}")),
    )
    .await
}

#[tokio::test]
async fn a_failure_is_told_once_on_the_resource_and_once_to_the_tenant_that_it_affects() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let resource = partly_failing(api, "told").await;
    let first = async |namespace, name| {
        eventually("an Event", async || {
            events_about(api, namespace, name).await.pop()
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
        events_about(api, "told-0", "regcred").await.len() == 1
            && events_about(api, "default", "told").await.len() == 1
    })
    .await;
    assert_eq!(
        events_about(api, "told-1", "regcred").await,
        Vec::<Value>::new()
    );
}
