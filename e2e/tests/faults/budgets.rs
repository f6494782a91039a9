//! TenantResources that ask for more than their tenant's budget.

use e2e::hostile::{Hostile, large_source};

use crate::rig::*;

const USED: &str = "tenant_replicator_tenant_budget_used";

fn own(rig: &Rig, name: &str, block: Value) -> Value {
    tenant_resource(&format!("{}/{name}", rig.targets[0]), json!([block]))
}

/// Starts the controller with the platform's pull secret, and a TenantResource that works.
async fn with_working(rig: &Rig, args: &[&str]) -> Controller {
    rig.empower(&rig.targets[0]).await;
    let controller = rig.replicating(args).await;
    assert_working(rig, "one").await;
    controller
}

async fn assert_working(rig: &Rig, value: &str) {
    apply_ready(
        &rig.api,
        &own(rig, "working", raw(SECRET, "working", value)),
        rig.targets.len(),
    )
    .await;
    rig.wait_value(&format!("{}/working", rig.targets[1]), value)
        .await;
}

fn assert_small(controller: &Controller) {
    if let Some(peak) = controller.peak_memory_mib() {
        assert!(peak < 256.0, "a peak of {peak} MiB");
    }
}

#[tokio::test]
async fn a_runaway_holds_up_no_prune_fails_no_probe_and_stops_when_it_is_edited() {
    let rig = Rig::new("endless", 2).await;
    // With this much, the render would go on for two minutes in each namespace.
    let controller = with_working(&rig, &["--tenant-render-time=10m", "--stall-timeout=1s"]).await;
    let runaway = Hostile::Runaway.resources(&rig.targets[0], 1).remove(0);
    rig.api.apply(&runaway).await;
    let idle = controller.cpu_time().unwrap_or_default();
    eventually("the render to be under way", async || {
        assert_eq!(controller.get("/healthz").await.unwrap().0, 200);
        controller
            .cpu_time()
            .is_none_or(|time| time > idle + Duration::from_secs(5))
    })
    .await;
    rig.api.delete(GLOBAL_TENANT_RESOURCE, &rig.name).await;
    rig.api.wait_absent(SECRET, &rig.replica(0)).await;
    let live = rig
        .api
        .get(TENANT_RESOURCE, &key_of(&runaway))
        .await
        .unwrap();
    assert_ne!(condition(&live, "Ready")["status"], "False");

    apply_ready(
        &rig.api,
        &with_blocks(runaway, &[raw(CONFIG_MAP, "mended", "one")]),
        2,
    )
    .await;
}

#[tokio::test]
async fn a_resource_past_a_budget_names_it_prunes_nothing_and_leaves_the_working_ones_alone() {
    let rig = Rig::new("spender", 4).await;
    let controller = with_working(
        &rig,
        &[
            "--tenant-render-time=5s",
            "--tenant-memory=4",
            "--tenant-watches=8",
        ],
    )
    .await;
    let resource = |block| own(&rig, "spender", block);
    apply_ready(&rig.api, &resource(raw(SECRET, "kept", "one")), 4).await;

    let large = config_map(
        "large",
        &[(
            "value",
            "{{ .namespace.metadata.name }}{{ repeat 1000000 `x` }}",
        )],
    );
    let slow =
        json!({"template": "{{ $l := until 900 }}{{ range $l }}{{ range $l }}{{ end }}{{ end }}"});
    let watched = (0..5).map(
        |index| json!({"kind": "ConfigMap", "selector": {"matchLabels": {"a": index.to_string()}}}),
    );
    let watching = json!({"context": {"resources": watched.collect::<Value>()}, "generators": [{"template": ""}]});
    for index in 0..3 {
        rig.api.create(&merged(large_source(&rig.targets[0]), json!({"metadata": {"name": format!("source-{index}"), "labels": {"large": "yes"}}}))).await;
    }
    let unused = json!({"namespaceSelector": {"matchLabels": {"no": "such"}}});
    let kept = raw(SECRET, "kept", "one");
    for (block, cause) in [
        (watching, "more than 8 watches (--tenant-watches)"),
        (
            copies_of(CONFIG_MAP, &rig.targets[0], json!({"large": "yes"})),
            "more than 4 MiB of memory (--tenant-memory)",
        ),
        (
            generator(&large.to_string()),
            "more than 4 MiB of memory (--tenant-memory)",
        ),
        (
            json!({"generators": vec![slow; 1000]}),
            "to render (--tenant-render-time)",
        ),
    ] {
        let greedy = with_blocks(resource(unused.clone()), &[kept.clone(), block]);
        rig.api
            .wait_failed(&rig.api.apply(&greedy).await, cause)
            .await;
        assert_working(&rig, cause).await;
        for namespace in &rig.targets {
            assert!(
                rig.api
                    .get(SECRET, &format!("{namespace}/kept"))
                    .await
                    .is_some(),
                "{cause}"
            );
        }
    }
    let metrics = controller.metrics().await;
    assert_eq!(
        metrics.sum("tenant_replicator_resources_over_budget", &[]),
        1.0
    );
    assert!(
        metrics.sum(USED, &[("tenant", "spender"), ("budget", "render-time")]) > 0.1,
        "{}",
        metrics.text
    );
    assert!(
        metrics.sum(USED, &[("tenant", "spender"), ("budget", "memory")]) < 0.25,
        "{}",
        metrics.text
    );

    apply_ready(&rig.api, &resource(kept), 4).await;
    rig.api
        .delete(TENANT_RESOURCE, &key_of(&resource(unused)))
        .await;
    rig.api.wait_absent(SECRET, "spender-3/kept").await;
}

#[tokio::test]
async fn many_references_to_one_large_object_hold_it_once() {
    let rig = Rig::new("reader", 2).await;
    let controller = with_working(&rig, &[]).await;
    rig.api.create(&large_source(&rig.targets[0])).await;
    apply_ready(
        &rig.api,
        &Hostile::Reader.resources(&rig.targets[0], 1)[0],
        2,
    )
    .await;
    let made = rig.api.wait_present(CONFIG_MAP, "reader-1/reader-0").await;
    assert_eq!(made["data"]["value"], "1502");
    assert_small(&controller);
}

#[tokio::test]
async fn an_account_without_rights_is_found_out_once_in_each_namespace() {
    let rig = Rig::new("rightless", 4).await;
    let _controller = rig.start(&[]).await;
    let account = "system:serviceaccount:rightless-0:default";
    let grant = async |namespace: &str, names: &[&str]| {
        let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"], "resourceNames": names});
        let (key, binding) = (
            format!("{namespace}/writer"),
            cluster_role_binding("", "writer", account),
        );
        let binding = object(
            ROLE_BINDING,
            &key,
            json!({"roleRef": merged(binding["roleRef"].clone(), json!({"kind": "Role"})), "subjects": binding["subjects"]}),
        );
        rig.api
            .apply_all(&[object(ROLE, &key, json!({"rules": [rule]})), binding])
            .await;
        rig.api.wait_allowed(account, json!({"namespace": namespace, "resource": "configmaps", "verb": "patch", "name": "refused-2-49"})).await;
    };
    grant("rightless-2", &["refused-2-49"]).await;
    grant("rightless-3", &[]).await;

    let resources = &Hostile::Refused.resources(&rig.targets[0], 1)[..3];
    let began = std::time::Instant::now();
    rig.api.apply_all(resources).await;
    for (resource, failed) in resources.iter().zip([150, 150, 149]) {
        let live = rig
            .api
            .wait_failed(resource, &format!("applying of {failed} resources failed"))
            .await;
        let cause = failure_in(&live, "rightless-1");
        assert!(cause.contains(r#"cannot patch resource "configmaps" in API group "" in the namespace "rightless-1""#), "{cause}");
    }
    // Ready can say False while the writes that are allowed are still under way.
    let allowed = CONFIG_MAP.within("rightless-3").labelled(MANAGED_BY);
    eventually("all 150 allowed objects", async || {
        rig.api.list(&allowed).await.len() == 150
    })
    .await;
    rig.api
        .wait_present(CONFIG_MAP, "rightless-2/refused-2-49")
        .await;
    // Of 449 refused objects: those in flight before the first refusal, then at most one a second in each namespace.
    let calls = rig.proxy.take_calls();
    let refused = calls
        .iter()
        .filter(|call| call.is_write() && call.path.contains("/configmaps/"))
        .count()
        - 151;
    assert!(
        refused <= 8 + 3 * (2 + began.elapsed().as_secs() as usize),
        "{refused} in {:?}",
        began.elapsed()
    );

    rig.empower(&rig.targets[0]).await;
    for resource in resources {
        rig.api.wait_ready(resource).await;
    }
}

#[cfg(debug_assertions)]
#[tokio::test]
async fn a_tenants_stuck_reconciler_shows_in_a_metric_and_fails_no_probe() {
    let rig = Rig::new("wedged", 1).await;
    let controller = rig.replicating(&["--stall-timeout=1s"]).await;
    let hanging = annotated(
        own(&rig, "hanging", raw(CONFIG_MAP, "never", "one")),
        "tenant-replicator.dev/debug-panic",
        "hang",
    );
    rig.api.apply(&hanging).await;
    eventually("the metric", async || {
        controller
            .metrics()
            .await
            .sum("tenant_replicator_resources_stuck", &[])
            == 1.0
    })
    .await;
    assert_eq!(controller.get("/healthz").await.unwrap().0, 200);
    rig.api.delete(GLOBAL_TENANT_RESOURCE, &rig.name).await;
    rig.api.wait_absent(SECRET, &rig.replica(0)).await;
}

#[tokio::test]
async fn an_account_gets_no_watch_on_what_it_may_not_read() {
    let rig = Rig::new("unwatched", 1).await;
    let _controller = rig.start(&[]).await;
    let entry = |at| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": format!("unread-{at}"), "index": format!("entry{at}")});
    let block = json!({"context": {"resources": Vec::from_iter((0..40).map(entry))}, "generators": [{"template": ""}]});
    let resource = own(&rig, "reader", block);
    rig.api.apply(&resource).await;
    rig.api.wait_failed(&resource, "forbidden").await;
    let calls = rig.proxy.take_calls();
    let on_sources = calls.iter().filter(|call| call.path.contains("configmaps"));
    let (watches, reads): (Vec<_>, Vec<_>) = on_sources.partition(|call| call.is_watch());
    assert!(
        watches.is_empty() && !reads.is_empty(),
        "{} watches",
        watches.len()
    );
}
