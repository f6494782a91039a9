//! Whatever a resource waits for, the wait ends.

use crate::rig::*;

fn depending_on(name: &str, resource: Value) -> Value {
    with_spec(resource, json!({"dependsOn": [{"name": name}]}))
}

#[tokio::test]
async fn a_deleted_resource_does_not_wait_for_an_heir_that_is_refused() {
    let rig = Rig::new("heirless", 1).await;
    let _controller = rig.start(&[]).await;
    let typed = |name: &str, kind: &str| {
        let item = merged(secret("regcred", &[]), json!({"type": kind}));
        rig.resource(name, raw_items(&[item]))
    };
    let (first, second) = (
        typed("first", "example.com/a"),
        typed("second", "example.com/b"),
    );
    rig.api.wait_ready(&rig.api.apply(&first).await).await;
    rig.api
        .wait_failed(&rig.api.apply(&second).await, "conflict with")
        .await;

    rig.api.delete(GLOBAL_TENANT_RESOURCE, "first").await;
    rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, "first").await;
}

#[tokio::test]
async fn an_object_kept_for_an_heir_goes_with_that_heir() {
    let rig = Rig::new("bequest", 1).await;
    let _controller = rig.replicating(&[]).await;
    let heir = rig.resource("heir", raw(SECRET, "regcred", "two"));
    rig.api
        .apply(&with_spec(heir, json!({"cordoned": true})))
        .await;
    let emptied = rig
        .api
        .apply(&rig.resource("bequest", raw_items(&[])))
        .await;
    rig.api
        .wait_failed(&emptied, "is kept for GlobalTenantResource heir")
        .await;

    rig.api.delete(GLOBAL_TENANT_RESOURCE, "heir").await;
    rig.wait_exactly(&Contents::default()).await;
    rig.api.wait_ready(&emptied).await;
}

#[tokio::test]
async fn an_object_can_be_handed_to_a_dependant() {
    let rig = Rig::new("heirloom", 2).await;
    let plan = |name: &str| global_resource(name, json!([raw(SECRET, "regcred", name)]));
    rig.api
        .apply_all(&[plan("heirloom"), depending_on("heirloom", plan("premium"))])
        .await;
    let _controller = rig.start(&[]).await;
    rig.wait_copies("heirloom").await;
    let before = rig.wait_value(&rig.replica(0), "heirloom").await;

    rig.api
        .patch(TENANT, "heirloom", &set_labels(json!({"team": "premium"})))
        .await;
    rig.wait_copies("premium").await;
    assert_eq!(
        uid(&rig.wait_value(&rig.replica(0), "premium").await),
        uid(&before)
    );
}

#[tokio::test]
async fn a_failing_dependency_keeps_no_secret_of_the_previous_tenant() {
    let rig = Rig::new("evicted", 1).await;
    let next = labelled(tenant("evicted-next"), json!({"team": "evicted"}));
    let next = rig.api.apply(&next).await;
    let fussy = r#"{{ if ne .tenant.metadata.name "evicted" }}{{ fail "not here" }}{{ end }}"#;
    let secrets = raw_items(&["regcred", "of-{{tenant.name}}"].map(|name| {
        object(
            SECRET,
            name,
            json!({"stringData": {"value": "{{tenant.name}}"}}),
        )
    }));
    rig.api
        .apply_all(&[
            rig.resource("base", generator(fussy)),
            depending_on("base", rig.resource("evicted", secrets)),
        ])
        .await;
    let _controller = rig.start(&[]).await;
    rig.wait_exactly(
        &rig.copies("evicted")
            .with(SECRET, &rig.targets, "of-evicted", "evicted"),
    )
    .await;

    let name = &rig.targets[0];
    rig.api
        .patch(NAMESPACE, name, &tenant_namespace(name, &next))
        .await;
    rig.wait_exactly(&Contents::default()).await;
}

#[tokio::test]
async fn a_source_that_is_always_throttled_holds_up_no_other_resources_deletes() {
    let rig = Rig::new("throttled", 1).await;
    let _controller = rig.replicating(&[]).await;
    let refusals = rig.proxy.inject(Fault::Refuse(429), |call| {
        call.touches("throttled-system") && call.touches("configmaps")
    });
    rig.api
        .apply(&config_map(&rig.source("settings"), &[]))
        .await;
    let stuck = rig.resource("stuck", copy_of(CONFIG_MAP, &rig.source("settings")));
    rig.api.apply(&stuck).await;
    refusals.wait_hits(1).await;

    rig.api.delete(GLOBAL_TENANT_RESOURCE, "throttled").await;
    rig.wait_exactly(&Contents::default()).await;
    rig.api.wait_failed(&stuck, "429").await;
    drop(refusals);
    rig.api.wait_ready(&stuck).await;
}

#[tokio::test]
async fn a_slowly_planned_edit_that_changes_no_replica_ends_ready() {
    let rig = Rig::new("pondered", 1).await;
    rig.empower("pondered-system").await;
    let account = json!({"serviceAccount": {"namespace": "pondered-system", "name": "default"}});
    let resource = with_spec(rig.copier(), account);
    rig.rotate("one").await;
    let _controller = rig.start(&[]).await;
    rig.api.wait_ready(&rig.api.apply(&resource).await).await;

    // An edit makes the account read its source again.
    let _slow = rig
        .proxy
        .inject(Fault::Delay(Duration::from_secs(2)), |call| {
            call.touches("pondered-system") && call.touches("regcred")
        });
    let edited = with_spec(resource, json!({"resyncPeriod": "1h"}));
    rig.api.wait_ready(&rig.api.apply(&edited).await).await;
}

#[tokio::test]
async fn a_random_item_is_written_when_its_namespace_comes() {
    let rig = Rig::new("belated", 0).await;
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: belated-0}, stringData: {value: a{{ randAlpha 8 }} }}";
    let resource = with_spec(
        rig.resource("belated", generator(template)),
        json!({"scope": "None"}),
    );
    let _controller = rig.start(&[]).await;
    rig.api.wait_ready(&rig.api.apply(&resource).await).await;
    rig.api.add_namespace("belated-0", "belated").await;
    rig.api.wait_present(SECRET, "belated-0/key").await;
}

#[tokio::test]
async fn an_object_that_stays_for_a_refused_successor_yields_to_a_resource_that_wants_it() {
    let rig = Rig::new("interim", 1).await;
    let _controller = rig.replicating(&[]).await;
    rig.api
        .create(&secret("interim-0/taken", &[("value", "theirs")]))
        .await;
    let renamed = rig
        .api
        .apply(&rig.resource("interim", raw(SECRET, "taken", "ours")))
        .await;
    rig.api.wait_failed(&renamed, "cannot be adopted").await;
    rig.wait_value(&rig.replica(0), "one").await;

    rig.api
        .apply(&rig.resource("younger", raw(SECRET, "regcred", "two")))
        .await;
    rig.wait_exactly(
        &rig.copies("two")
            .with(SECRET, &rig.targets, "taken", "theirs"),
    )
    .await;
}

#[tokio::test]
async fn a_resource_whose_failure_is_over_is_ready_only_once_its_replicas_are_written() {
    let rig = Rig::new("recovering", 2).await;
    let _controller = rig.start(&["--request-timeout", "8s"]).await;
    let mut block = copy_of(SECRET, &rig.source("regcred"));
    block["namespacedItems"][0]["optional"] = false.into();
    let resource = rig.resource("recovering", block);
    rig.api.apply(&resource).await;
    rig.api.wait_failed(&resource, "not found").await;

    let hole = rig
        .proxy
        .inject(Fault::Swallow, |call| call.writes("secrets"));
    rig.rotate("one").await;
    let verdict = |live: &Value| condition(live, "Ready")["status"].clone();
    let moved_on = |live: &Value| verdict(live) != "False";
    let live = (rig
        .api
        .wait_for(GLOBAL_TENANT_RESOURCE, "recovering", moved_on))
    .await;
    assert_eq!(verdict(&live), "Unknown");
    drop(hole);
    rig.api.wait_ready(&resource).await;
    rig.stays_exactly(&rig.copies("one")).await;
}

#[tokio::test]
async fn a_tenant_resource_does_not_wait_for_a_global_one_whose_own_items_conflict() {
    let rig = Rig::new("discord", 1).await;
    rig.empower("discord-0").await;
    let _controller = rig.start(&[]).await;
    let own = raw_items(&[config_map("both", &[("theirs", "1")])]);
    let local = tenant_resource("discord-0/local", json!([own]));
    apply_ready(&rig.api, &local, 1).await;
    let items = ["1", "2"].map(|value| config_map("both", &[("ours", value)]));
    let global = rig
        .api
        .apply(&rig.resource("discord", raw_items(&items)))
        .await;
    rig.api.wait_failed(&global, "conflict with item").await;

    rig.api.delete(TENANT_RESOURCE, "discord-0/local").await;
    rig.api
        .wait_absent(TENANT_RESOURCE, "discord-0/local")
        .await;
    let live = rig.api.get(CONFIG_MAP, "discord-0/both").await;
    assert_eq!(live.unwrap()["data"], json!({"ours": "1"}));
}

#[tokio::test]
async fn a_failure_that_the_status_never_told_does_not_make_a_resource_ready_early() {
    let rig = Rig::new("untold", 1).await;
    let _controller = rig.start(&["--request-timeout", "8s"]).await;
    let mut statuses = rig
        .api
        .watch(&GLOBAL_TENANT_RESOURCE.all().named("untold"))
        .await;
    // A second block keeps it busy, so that the first one's failure is over before it is told.
    let hole = rig
        .proxy
        .inject(Fault::Swallow, |call| call.writes("secrets"));
    let slow = rig
        .proxy
        .inject(Fault::Delay(Duration::from_secs(2)), |call| {
            call.writes("configmaps")
        });
    let mut required = copy_of(SECRET, &rig.source("regcred"));
    required["namespacedItems"][0]["optional"] = false.into();
    let blocks = json!({"resources": [required, raw(CONFIG_MAP, "slow", "one")]});
    rig.api.apply(&with_spec(rig.copier(), blocks)).await;
    slow.wait_hits(1).await;
    rig.rotate("one").await;

    hole.wait_hits(2).await;
    for event in statuses.drain() {
        assert_ne!(condition(&event.object, "Ready")["status"], "True");
    }
}
