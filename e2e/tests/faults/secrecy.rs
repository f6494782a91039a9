//! Secret values stay in Secrets.

use e2e::marker::{Detector, MARKER, failing_resources};
use e2e::webhook::{Verdict, Webhook};

use crate::rig::*;

#[tokio::test]
async fn a_marker_in_secrets_appears_in_no_log_status_event_metric_or_page() {
    let rig = Rig::new("secrecy", 2).await;
    let indiscreet = Webhook::install(rig.plane(), &rig.targets[1], |request| {
        let value = secret_value(&request["object"], "value");
        Verdict::Refuse(format!(
            "{value:?} is not welcome, nor is {}",
            request["object"]
        ))
    })
    .await;
    // kubectl leaves a copy of a Secret's values in its metadata.
    let value = format!("{MARKER}-1");
    let source = secret(&rig.source("regcred"), &[("value", &value)]);
    let applied = source.to_string();
    rig.api
        .apply(&annotated(
            source,
            "kubectl.kubernetes.io/last-applied-configuration",
            &applied,
        ))
        .await;
    let mut failing = failing_resources("secrecy", &rig.source("regcred"));
    failing.push(rig.copier());
    rig.api.apply_all(&failing).await;
    let controller = rig.start(&["--log-level", "trace"]).await;

    for resource in &failing {
        rig.api.wait_failed(resource, "").await;
    }
    rig.wait_value(&rig.replica(0), &value).await;
    rig.api
        .patch(
            SECRET,
            &rig.replica(0),
            &set_value(&format!("{MARKER}-drift")),
        )
        .await;
    rig.wait_value(&rig.replica(0), &value).await;
    eventually("Events about the failures", async || {
        rig.api.list(&EVENT.all()).await.len() >= failing.len()
    })
    .await;

    let (detector, logs) = (Detector::default(), controller.logs());
    assert!(
        logs.contains("TRACE") || logs.contains("DEBUG"),
        "the log level had no effect"
    );
    let mut leaks = detector
        .search_reports(&rig.api, &controller)
        .await
        .unwrap();
    leaks.extend(detector.find("log", &logs));
    assert!(leaks.is_empty(), "{leaks:#?}");
    indiscreet.remove(&rig.api).await;
}

#[tokio::test]
async fn a_refused_delete_does_not_quote_what_was_generated_from_a_secret() {
    let rig = Rig::new("derived", 1).await;
    rig.rotate(MARKER).await;
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: out}, data: {value: {{ (index .found 0).data.value }} }}";
    let source = json!({"index": "found", "kind": "Secret", "namespace": "derived-system", "name": "regcred"});
    let resource = rig.resource(
        "derived",
        merged(
            generator(template),
            json!({"context": {"resources": [source]}}),
        ),
    );
    let controller = rig.start(&[]).await;
    rig.api.wait_ready(&rig.api.apply(&resource).await).await;
    let quote = |request: &Value| Verdict::Refuse(request["oldObject"]["data"].to_string());
    let indiscreet = Webhook::install(rig.plane(), &rig.targets[0], quote).await;

    rig.api.delete(GLOBAL_TENANT_RESOURCE, "derived").await;
    rig.api
        .wait_failed(&resource, "pruning of 1 resources failed")
        .await;
    let leaks = Detector::default()
        .search_reports(&rig.api, &controller)
        .await;
    assert_eq!(leaks.unwrap(), [""; 0]);
    indiscreet.remove(&rig.api).await;
}
