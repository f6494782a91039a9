//! Tenants that move between resources, and namespaces that move between tenants.

use e2e::proxy::Injection;
use e2e::watch::WatchEvent;

use crate::rig::*;

#[tokio::test]
async fn an_object_handed_between_resources_keeps_its_uid_and_is_never_absent() {
    let rig = Rig::new("handover", 4).await;
    for plan in ["basic", "premium"] {
        rig.api
            .apply(&global_resource(
                plan,
                json!([raw(SECRET, "regcred", plan)]),
            ))
            .await;
    }
    move_to(&rig, "basic").await;
    let mut controller = rig.start(&[]).await;
    rig.wait_copies("basic").await;
    let mut changes = rig.api.watch(&SECRET.all().named("regcred")).await;

    for plan in ["premium", "basic"].repeat(3) {
        move_to(&rig, plan).await;
        rig.wait_copies(plan).await;
    }
    controller.kill();
    move_to(&rig, "premium").await;
    let _controller = rig.start(&[]).await;
    rig.wait_copies("premium").await;
    rig.api.delete(GLOBAL_TENANT_RESOURCE, "basic").await;
    rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, "basic").await;
    rig.stays_exactly(&rig.copies("premium")).await;

    assert_never_empty(changes.drain(), 7 * 4);
}

#[tokio::test]
async fn an_object_handed_back_before_its_first_owner_let_go_never_lacks_its_value() {
    let rig = Rig::new("handed-back", 1).await;
    apply_both_plans(&rig, json!({})).await;
    move_to(&rig, "premium").await;
    let mut controller = rig.start(&[]).await;
    rig.wait_copies("premium").await;
    let outage = rig.proxy.inject(Fault::Refuse(500), is_by_premium);
    move_to(&rig, "basic").await;
    rig.wait_copies("basic").await;
    controller.kill();
    drop(outage);

    hand_over_to_a_slow_premium(&rig).await;
}

#[tokio::test]
async fn an_adopted_object_handed_between_resources_never_lacks_its_value() {
    let rig = Rig::new("handed-on", 1).await;
    rig.api
        .create(&object(SECRET, &rig.replica(0), json!({})))
        .await;
    apply_both_plans(&rig, json!({"settings": {"adopt": true}})).await;
    move_to(&rig, "basic").await;
    let mut controller = rig.start(&[]).await;
    rig.wait_copies("basic").await;
    controller.kill();

    hand_over_to_a_slow_premium(&rig).await;
}

async fn move_to(rig: &Rig, plan: &str) {
    let labels = set_labels(json!({"team": plan}));
    rig.api.patch(TENANT, &rig.name, &labels).await;
}

/// The empty block gives premium's field manager an ending of its own.
async fn apply_both_plans(rig: &Rig, spec: Value) {
    let item = |plan| raw(SECRET, "regcred", plan);
    let plans = [
        global_resource("basic", json!([item("basic")])),
        global_resource("premium", json!([{}, item("premium")])),
    ];
    let plans = plans.map(|plan| with_spec(plan, spec.clone()));
    rig.api.apply_all(&plans).await;
}

fn is_by_premium(call: &Call) -> bool {
    let manager = call.query.get("fieldManager");
    manager.is_some_and(|manager| manager.ends_with("/1/raw-0/"))
}

async fn hand_over_to_a_slow_premium(rig: &Rig) {
    let mut changes = rig.api.watch(&SECRET.all().named("regcred")).await;
    // A third refusal would be a failure, which nobody waits for.
    let blips = rig.proxy.inject_at(0..2, Fault::Refuse(500), is_by_premium);
    move_to(rig, "premium").await;
    let _controller = rig.start(&[]).await;
    rig.wait_copies("premium").await;
    let basic_let_go = |live: &Value| !live["metadata"].to_string().contains("Resource/basic");
    rig.api
        .wait_for(SECRET, &rig.replica(0), basic_let_go)
        .await;
    rig.stays_exactly(&rig.copies("premium")).await;
    assert_eq!(blips.hits(), 2);
    assert_never_empty(changes.drain(), 2);
}

fn assert_never_empty(changes: Vec<WatchEvent>, at_least: usize) {
    assert!(changes.len() >= at_least);
    for change in changes {
        assert_eq!(change.change, "MODIFIED");
        assert!(
            secret_value(&change.object, "value").is_some(),
            "{change:?}"
        );
    }
}

/// The rig's tenant gets `regcred`, and the tenant `<name>-next` gets `welcome`.
async fn with_next_tenant(rig: &Rig) -> Value {
    let next = format!("{}-next", rig.name);
    rig.api
        .apply(&global_resource(
            &next,
            json!([raw(SECRET, "welcome", "next")]),
        ))
        .await;
    rig.api.apply(&tenant(&next)).await
}

async fn move_namespace(rig: &Rig, name: &str, tenant: &Value) {
    rig.api
        .patch(NAMESPACE, name, &tenant_namespace(name, tenant))
        .await;
}

#[tokio::test]
async fn a_moved_namespace_loses_the_first_tenants_secrets_even_if_rendering_fails() {
    let rig = Rig::new("moved", 2).await;
    let next = with_next_tenant(&rig).await;
    let _controller = rig.replicating(&[]).await;
    let broken = rig.resource("moved", generator(r#"{{ fail "broken" }}"#));
    rig.api.apply(&broken).await;
    rig.api.wait_failed(&broken, "broken").await;

    move_namespace(&rig, &rig.targets[0], &next).await;
    let wanted = Contents::default().with(SECRET, &rig.targets[..1], "welcome", "next");
    rig.wait_exactly(&wanted.with(SECRET, &rig.targets[1..], "regcred", "one"))
        .await;
}

#[tokio::test]
async fn a_retry_never_delivers_to_a_namespace_that_changed_hands() {
    let rig = Rig::new("retaken", 2).await;
    let next = with_next_tenant(&rig).await;
    let outage = rig.proxy.inject(Fault::Refuse(500), |call| {
        call.is_write() && call.touches("regcred")
    });
    rig.rotate("one").await;
    rig.api.apply(&rig.copier()).await;
    let _controller = rig.start(&[]).await;
    outage.wait_hits(2).await;
    let mut deliveries = rig.api.watch(&SECRET.all().named("regcred")).await;

    move_namespace(&rig, &rig.targets[0], &next).await;
    rig.destroy_namespace(&rig.targets[1]).await;
    rig.api
        .create(&tenant_namespace(&rig.targets[1], &next))
        .await;
    let wanted = Contents::default().with(SECRET, &rig.targets, "welcome", "next");
    rig.wait_exactly(&wanted).await;
    drop(outage);

    // Nothing is left to retry once the failures are off the books.
    rig.api.wait_ready(&rig.copier()).await;
    rig.stays_exactly(&wanted).await;
    assert_eq!(deliveries.drain().len(), 0);
}

#[tokio::test]
async fn a_namespace_recreated_unseen_is_served_as_its_new_tenants() {
    recreate_namespaces_unseen("reborn", Proxy::expire_history).await;
}

#[tokio::test]
async fn a_namespace_watch_that_reopens_is_not_trusted_before_it_has_caught_up() {
    let withhold_backlog = |proxy: &Proxy| {
        proxy.inject(Fault::Mute, |call| {
            call.is_watch() && call.path.ends_with("/namespaces")
        })
    };
    recreate_namespaces_unseen("backlog", withhold_backlog).await;
}

async fn recreate_namespaces_unseen(name: &str, on_return: fn(&Proxy) -> Injection) {
    let rig = Rig::new(name, 2).await;
    let next = with_next_tenant(&rig).await;
    let _controller = rig.replicating(&[]).await;
    let mut deliveries = rig
        .api
        .watch(&SECRET.within(&rig.targets[0]).named("regcred"))
        .await;

    // The namespace watch alone lags, so the replicas are seen to vanish while the namespaces
    // still seem to be the first tenant's.
    let lag = rig.proxy.inject(Fault::Refuse(503), |call| {
        call.path.ends_with("/namespaces")
    });
    rig.proxy.set_network(Network::Cut).await;
    for name in &rig.targets {
        rig.destroy_namespace(name).await;
    }
    rig.api
        .create(&tenant_namespace(&rig.targets[0], &next))
        .await;
    rig.api.add_namespace(&rig.targets[1], name).await;
    let _fault = on_return(&rig.proxy);
    rig.proxy.set_network(Network::Up).await;
    lag.wait_hits(3).await;
    drop(lag);

    let wanted = Contents::default().with(SECRET, &rig.targets[..1], "welcome", "next");
    rig.wait_exactly(&wanted.with(SECRET, &rig.targets[1..], "regcred", "one"))
        .await;
    let seen: Vec<_> = deliveries
        .drain()
        .into_iter()
        .map(|event| event.change)
        .collect();
    assert_eq!(seen, ["DELETED"]);
}

#[tokio::test]
async fn a_tenant_resource_prunes_a_namespace_that_left_although_its_account_may_not() {
    let rig = Rig::new("left", 2).await;
    let binding = rig.empower("left-0").await;
    let resource = tenant_resource("left-0/main", json!([raw(SECRET, "regcred", "one")]));
    rig.api.apply(&resource).await;
    let _controller = rig.start(&[]).await;
    rig.wait_copies("one").await;
    rig.api.delete(CLUSTER_ROLE_BINDING, &binding).await;
    let account = rig
        .api
        .impersonating("system:serviceaccount:left-0:default", &[]);
    eventually("the refusal", async || {
        account.try_list(&SECRET.all()).await.is_err()
    })
    .await;

    move_namespace(&rig, "left-1", &rig.api.apply(&tenant("left-next")).await).await;
    rig.wait_exactly(&Contents::default().with(SECRET, &rig.targets[..1], "regcred", "one"))
        .await;
}

#[tokio::test]
async fn a_tenant_resource_leaves_alone_what_its_namesake_left_in_another_tenant() {
    let rig = Rig::new("namesake", 2).await;
    rig.empower("namesake-0").await;
    let resource = |name| tenant_resource("namesake-0/main", json!([raw(SECRET, name, "one")]));
    rig.api.apply(&resource("regcred")).await;
    let mut controller = rig.start(&[]).await;
    rig.wait_copies("one").await;
    controller.kill();
    let released = json!({"metadata": {"finalizers": null}});
    rig.api
        .patch(TENANT_RESOURCE, "namesake-0/main", &released)
        .await;
    rig.destroy_namespace("namesake-0").await;
    rig.api.delete(TENANT_RESOURCE, "namesake-0/main").await;
    // Times are recorded in seconds.
    tokio::time::sleep(MOMENT).await;

    rig.api.apply(&tenant("namesake-next")).await;
    rig.api.add_namespace("namesake-0", "namesake-next").await;
    rig.api.apply(&resource("other")).await;
    let _controller = rig.start(&[]).await;
    rig.api.wait_ready(&resource("other")).await;
    let wanted = Contents::default().with(SECRET, &rig.targets[..1], "other", "one");
    rig.stays_exactly(&wanted.with(SECRET, &rig.targets[1..], "regcred", "one"))
        .await;
}

#[tokio::test]
async fn a_namespace_whose_label_and_owner_disagree_is_skipped_and_reported() {
    let rig = Rig::new("disputed", 1).await;
    let other = rig.api.apply(&tenant("disputed-other")).await;
    let disputed = labelled(
        tenant_namespace("disputed-1", &other),
        json!({TENANT_LABEL: "disputed"}),
    );
    rig.api.create(&disputed).await;
    rig.rotate("one").await;
    rig.api.apply(&rig.copier()).await;
    let _controller = rig.start(&[]).await;
    rig.api
        .wait_failed(
            &rig.copier(),
            "its label names tenant disputed, but Tenant disputed-other owns it",
        )
        .await;
    rig.wait_copies("one").await;
}
