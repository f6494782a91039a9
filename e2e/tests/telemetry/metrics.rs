use std::time::Instant;

use e2e::prelude::*;

use crate::support::*;

const WRITES: &str = "tenant_replicator_replication_latency_seconds_count";
const SECONDS: &str = "tenant_replicator_replication_latency_seconds_sum";
const REPLICAS: &str = "tenant_replicator_replicas";
const GLOBAL_CONDITION: &str = "capsule_global_resource_condition";

async fn wait_metric(
    controller: &Controller,
    name: &str,
    labels: &[(&str, &str)],
    expected: &[f64],
) {
    eventually(
        &format!("{name}{labels:?} to be {expected:?}"),
        async || {
            let metrics = controller.metrics().await;
            let text = metrics.text.lines().filter(|it| it.starts_with(name));
            (metrics.values(name, labels) == expected)
                .then_some(())
                .ok_or_else(|| text.collect::<Vec<_>>().join(" "))
        },
    )
    .await;
}

#[tokio::test]
async fn each_write_is_observed_once_under_the_change_that_caused_it() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    // First, or a namespace that is seen after the resource would be the trigger.
    let resource = copying(api, "solar", 2).await;
    api.add_tenant("wind", 1).await;
    let controller = plane.controller().start().await;
    let expect_writes = async |trigger, count| {
        wait_metric(&controller, WRITES, &[("trigger", trigger)], &[count]).await
    };
    let expect_replicas = async |state, count| {
        wait_metric(&controller, REPLICAS, &[("state", state)], &[count]).await
    };
    expect_writes("spec", 0.0).await;

    apply_ready(api, &resource, 2).await;
    expect_writes("spec", 2.0).await;
    rotate(api, "solar", "two").await;
    expect_writes("source", 2.0).await;
    api.add_namespace("solar-new", "solar").await;
    expect_writes("namespace", 1.0).await;
    api.delete(SECRET, "solar-0/regcred").await;
    expect_writes("drift", 1.0).await;
    api.patch(
        TENANT,
        "wind",
        &labelled(json!({}), json!({"team": "solar"})),
    )
    .await;
    expect_writes("tenant", 1.0).await;

    partly_failing(api, "hydro").await;
    let failing_since = Instant::now();
    expect_replicas("failed", 1.0).await;
    // Past the first retries, so that counting from the last one would give less.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let failed_for = failing_since.elapsed().as_secs_f64();
    api.delete(SECRET, "hydro-0/regcred").await;
    expect_writes("retry", 1.0).await;
    expect_replicas("ready", 7.0).await;
    expect_replicas("failed", 0.0).await;
    for idle in [
        "queue_depth",
        "oldest_pending_seconds",
        "workers_busy",
        "holding",
    ] {
        wait_metric(
            &controller,
            &format!("tenant_replicator_{idle}"),
            &[],
            &[0.0],
        )
        .await;
    }

    let metrics = controller.metrics().await;
    assert!(metrics.sum(SECONDS, &[("trigger", "retry")]) >= failed_for);
    assert_eq!(metrics.sum(WRITES, &[]), 10.0);
    assert_eq!(metrics.values("tenant_replicator_leader", &[]), [1.0]);
    let created = plane
        .audit()
        .since(Default::default())
        .on("secrets")
        .matching(|it| it.code == 201);
    let counted = metrics.sum(
        "tenant_replicator_api_requests_total",
        &[("verb", "patch"), ("code", "201")],
    );
    assert_eq!((counted, created.len()), (8.0, 8));
    for role in ["resource", "tenant", "namespace", "source", "replica"] {
        assert!(
            !metrics
                .values("tenant_replicator_watch_age_seconds", &[("role", role)])
                .is_empty(),
            "{role}"
        );
    }
    assert!(
        !metrics.text.contains("solar-"),
        "a label names a namespace"
    );
    assert_no_token(&metrics.text);
}

#[tokio::test]
async fn a_resources_condition_series_follow_it_and_go_with_it() {
    let cluster = shared().await;
    let (api, controller) = (&cluster.admin, cluster.controller);
    replicated(api, "series", 1).await;
    api.apply(&tenant_resource("series-0/own", json!([]))).await;
    for (metric, kind, key, label) in [
        (
            GLOBAL_CONDITION,
            GLOBAL_TENANT_RESOURCE,
            "series",
            ("name", "series"),
        ),
        (
            "capsule_resource_condition",
            TENANT_RESOURCE,
            "series-0/own",
            ("target_namespace", "series-0"),
        ),
    ] {
        wait_metric(controller, metric, &[label, ("condition", "Ready")], &[1.0]).await;
        wait_metric(
            controller,
            metric,
            &[label, ("condition", "Cordoned")],
            &[0.0],
        )
        .await;
        api.patch(kind, key, &json!({"spec": {"cordoned": true}}))
            .await;
        wait_metric(
            controller,
            metric,
            &[label, ("condition", "Cordoned")],
            &[1.0],
        )
        .await;
        api.delete(kind, key).await;
        wait_metric(controller, metric, &[label], &[]).await;
    }
}

#[tokio::test]
async fn all_of_3000_resources_have_their_series() {
    let plane = ControlPlane::start().await;
    let resources = (0..3000).map(|index| global_resource(&format!("r{index}"), json!([])));
    plane.admin.create_all(resources).await;
    let controller = plane.controller().start().await;
    eventually("two series for every resource", async || {
        let series = controller
            .metrics()
            .await
            .values(GLOBAL_CONDITION, &[])
            .len();
        (series == 6000).then_some(()).ok_or(series)
    })
    .await;
}

#[tokio::test]
async fn an_address_in_use_is_an_error_that_names_its_flag() {
    let cluster = shared().await;
    let taken = &cluster.controller.page_address;
    let args = ["--page-address", taken];
    let mut second = cluster.plane.controller().args(args).spawn();
    assert!(!second.wait_exit().await.success());
    let expected = format!("cannot listen on --page-address {taken}");
    assert!(second.logs().contains(&expected), "{}", second.logs());
}
