//! What fails or vanishes is held, whatever else shares its object or its name.

use crate::rig::*;

/// A block that generates `object` while the ConfigMap `permit` is there.
fn by_permit(permit: &str, object: &Value) -> Value {
    let (namespace, name) = permit.split_once('/').unwrap();
    let reference = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": name,
        "optional": false,
    });
    merged(
        generator(&object.to_string()),
        json!({"context": {"resources": [reference]}}),
    )
}

async fn assert_data_stays(rig: &Rig, key: &str, data: Value) {
    consistently(MOMENT, &format!("{key} to hold {data}"), async || {
        let live = rig.api.get(CONFIG_MAP, key).await;
        live.is_some_and(|live| live["data"] == data)
    })
    .await;
}

#[tokio::test]
async fn a_failing_block_keeps_its_fields_in_an_object_that_a_sound_one_edits_or_drops() {
    let rig = Rig::new("lodger", 1).await;
    let _controller = rig.start(&["--source-grace", "0s"]).await;
    let permit = rig.source("permit");
    rig.api.apply(&config_map(&permit, &[])).await;
    let failing = by_permit(&permit, &config_map("both", &[("a", "1")]));
    let sound = |value| raw_items(&[config_map("both", &[("b", value)])]);
    let resource = |blocks| with_spec(rig.copier(), json!({"resources": blocks}));
    apply_ready(&rig.api, &resource(json!([failing, sound("1")])), 2).await;

    rig.api.delete(CONFIG_MAP, &permit).await;
    for (blocks, data) in [
        (json!([failing, sound("1")]), json!({"a": "1", "b": "1"})),
        (json!([failing, sound("2")]), json!({"a": "1", "b": "2"})),
    ] {
        let live = rig.api.apply(&resource(blocks)).await;
        rig.api.wait_failed(&live, "permit").await;
        let updated = |live: &Value| live["data"]["b"] == data["b"];
        rig.api.wait_for(CONFIG_MAP, "lodger-0/both", updated).await;
        assert_data_stays(&rig, "lodger-0/both", data).await;
    }
    let live = rig.api.apply(&resource(json!([failing]))).await;
    rig.api.wait_failed(&live, "permit").await;
    consistently(MOMENT, "the failing block's key to stay", async || {
        let live = rig.api.get(CONFIG_MAP, "lodger-0/both").await;
        live.is_some_and(|live| live["data"]["a"] == "1")
    })
    .await;
}

#[tokio::test]
async fn an_object_that_two_tenants_share_stays_for_the_one_that_fails() {
    let rig = Rig::new("joint", 0).await;
    let other = labelled(tenant("joint-other"), json!({"team": "joint"}));
    let permits = ["joint", "joint-other"].map(|name| config_map(&rig.source(name), &[]));
    rig.api.apply_all(&permits).await;
    rig.api.apply(&other).await;
    let _controller = rig.start(&["--source-grace", "0s"]).await;
    let key = rig.source("shared");
    let block = by_permit(
        &rig.source("{{tenant.name}}"),
        &config_map(&key, &[("a", "1")]),
    );
    let resource = with_spec(rig.resource("joint", block), json!({"scope": "Tenant"}));
    apply_ready(&rig.api, &resource, 2).await;

    rig.api.delete(CONFIG_MAP, &rig.source("joint")).await;
    rig.api.wait_failed(&resource, "not found").await;
    rig.wait_quiet().await;
    rig.api.delete(TENANT, "joint-other").await;
    assert_data_stays(&rig, &key, json!({"a": "1"})).await;
}

/// Copies `regcred` from `<name>-system`, or else from `<name>-spare`.
async fn with_fallback(rig: &Rig) -> Value {
    let spare = format!("{}-spare", rig.name);
    rig.api.apply(&namespace(&spare)).await;
    let fallback = format!("{spare}/regcred");
    rig.api
        .apply(&secret(&fallback, &[("value", "fallback")]))
        .await;
    rig.rotate("one").await;
    let blocks = [rig.source("regcred"), fallback].map(|key| copy_of(SECRET, &key));
    with_spec(rig.copier(), json!({"resources": blocks}))
}

async fn assert_value_stays(rig: &Rig, value: &str) {
    consistently(MOMENT, &format!("the value {value}"), async || {
        let live = rig.api.get(SECRET, &rig.replica(0)).await.unwrap();
        secret_value(&live, "value").as_deref() == Some(value)
    })
    .await;
}

#[tokio::test]
async fn a_source_that_cannot_be_read_is_not_displaced_by_its_namesake() {
    let rig = Rig::new("unread", 1).await;
    let mut resource = with_fallback(&rig).await;
    resource["spec"]["resources"][0]["namespacedItems"][0]["optional"] = false.into();
    let args = ["--source-grace", "0s"];
    let mut controller = rig.start(&args).await;
    apply_ready(&rig.api, &resource, 1).await;

    rig.api.delete(SECRET, &rig.source("regcred")).await;
    rig.api.wait_failed(&resource, "not found").await;
    assert_value_stays(&rig, "one").await;
    controller.kill();
    let _controller = rig.start(&args).await;
    assert_value_stays(&rig, "one").await;
    rig.rotate("two").await;
    rig.wait_value(&rig.replica(0), "two").await;
}

#[tokio::test]
async fn a_vanished_source_gives_way_to_its_namesake_only_after_the_grace() {
    let rig = Rig::new("understudy", 1).await;
    let resource = with_fallback(&rig).await;
    let _controller = rig.start(&["--source-grace", "6s"]).await;
    apply_ready(&rig.api, &resource, 1).await;

    rig.api.delete(SECRET, &rig.source("regcred")).await;
    assert_value_stays(&rig, "one").await;
    rig.wait_value(&rig.replica(0), "fallback").await;
    rig.rotate("two").await;
    rig.wait_value(&rig.replica(0), "two").await;
}

/// Copies `regcred`, which it creates, as an account that may do anything.
async fn as_an_account(rig: &Rig) -> Value {
    let home = format!("{}-system", rig.name);
    rig.empower(&home).await;
    rig.rotate("one").await;
    let account = json!({"serviceAccount": {"namespace": home, "name": "default"}});
    with_spec(rig.copier(), account)
}

#[tokio::test]
async fn a_blip_in_an_accounts_read_flips_no_condition() {
    let rig = Rig::new("blip", 1).await;
    let resource = as_an_account(&rig).await;
    let _controller = rig.start(&[]).await;
    apply_ready(&rig.api, &resource, 1).await;

    let all = GLOBAL_TENANT_RESOURCE.all();
    let mut statuses = rig.api.watch(&all).await;
    let blip = rig.proxy.inject_at(0..2, Fault::Refuse(500), |call| {
        call.path.ends_with("/blip-system/secrets/regcred")
    });
    rig.rotate("two").await;
    rig.wait_copies("two").await;
    rig.wait_quiet().await;
    assert_eq!(blip.hits(), 2);
    for event in statuses.drain() {
        assert_eq!(condition(&event.object, "Ready")["status"], "True");
    }
}

async fn assert_an_edit_ends_the_grace(rig: &Rig, mut resource: Value) {
    assert_value_stays(rig, "one").await;

    let blocks = resource["spec"]["resources"].as_array_mut().unwrap();
    blocks.remove(0);
    apply_ready(&rig.api, &resource, 1).await;
    assert_value_stays(rig, "fallback").await;
}

#[tokio::test]
async fn a_restart_keeps_the_grace_and_an_edit_of_the_spec_ends_it() {
    let rig = Rig::new("regent", 1).await;
    let resource = with_fallback(&rig).await;
    let args = ["--source-grace", "1h"];
    let mut controller = rig.start(&args).await;
    apply_ready(&rig.api, &resource, 1).await;
    controller.kill();
    rig.api.delete(SECRET, &rig.source("regcred")).await;
    let _controller = rig.start(&args).await;
    assert_an_edit_ends_the_grace(&rig, resource).await;
}

#[tokio::test]
async fn a_copy_changes_its_source_beside_a_failure_that_is_not_a_sources() {
    let rig = Rig::new("switch", 1).await;
    let both = with_fallback(&rig).await;
    let _controller = rig.start(&[]).await;
    for (index, value) in ["one", "fallback"].into_iter().enumerate() {
        let copying = both["spec"]["resources"][index].clone();
        let block = merged(copying, generator(r#"{{ fail "no" }}"#));
        rig.api.apply(&rig.resource("switch", block)).await;
        rig.wait_value(&rig.replica(0), value).await;
    }
}

#[tokio::test]
async fn a_source_that_vanished_and_then_cannot_be_read_loses_no_replica() {
    let rig = Rig::new("veiled", 1).await;
    let resource = as_an_account(&rig).await;
    let _controller = rig.start(&["--source-grace", "6s"]).await;
    apply_ready(&rig.api, &resource, 1).await;

    rig.api.delete(SECRET, &rig.source("regcred")).await;
    rig.stays_exactly(&rig.copies("one")).await;
    let _refusals = rig.proxy.inject(Fault::Refuse(403), |call| {
        call.path.ends_with("/veiled-system/secrets/regcred")
    });
    rig.rotate("two").await;
    rig.api.wait_failed(&resource, "failed to get").await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    rig.stays_exactly(&rig.copies("one")).await;
}

fn invalid_selector() -> Value {
    json!({"matchExpressions": [{"key": "a", "operator": "in", "values": ["b"]}]})
}

#[tokio::test]
async fn a_typo_does_not_hand_a_copy_to_its_namesake() {
    let rig = Rig::new("typo", 1).await;
    let resource = with_fallback(&rig).await;
    let _controller = rig.start(&["--source-grace", "0s"]).await;
    apply_ready(&rig.api, &resource, 1).await;

    let [mut of_block, mut of_reference, mut of_kind] = [(); 3].map(|()| resource.clone());
    of_block["spec"]["resources"][0]["namespaceSelector"] = invalid_selector();
    of_reference["spec"]["resources"][0]["namespacedItems"][0]["selector"] = invalid_selector();
    of_kind["spec"]["resources"][0]["namespacedItems"][0]["kind"] = "Secrte".into();
    for (edit, field) in [
        (of_block, "namespaceSelector"),
        (of_reference, ".selector"),
        (of_kind, "Secrte"),
    ] {
        let live = rig.api.apply(&edit).await;
        rig.api.wait_failed(&live, field).await;
        assert_value_stays(&rig, "one").await;
    }
}

#[tokio::test]
async fn an_edit_before_the_first_plan_ends_the_grace_of_a_restart() {
    let rig = Rig::new("hasty", 1).await;
    let resource = with_fallback(&rig).await;
    let args = ["--source-grace", "1h"];
    let mut controller = rig.start(&args).await;
    apply_ready(&rig.api, &resource, 1).await;
    controller.kill();
    let source_list = rig.proxy.inject(Fault::Swallow, |call| {
        call.path.ends_with("/hasty-system/secrets")
    });
    let _controller = rig.start(&args).await;
    source_list.wait_hits(1).await;
    assert_an_edit_ends_the_grace(&rig, resource).await;
}

#[tokio::test]
async fn a_source_that_is_still_there_gives_way_at_once_after_a_restart() {
    let rig = Rig::new("outranked", 1).await;
    let resource = with_fallback(&rig).await;
    rig.api.delete(SECRET, &rig.source("regcred")).await;
    let args = ["--source-grace", "1h"];
    let mut controller = rig.start(&args).await;
    apply_ready(&rig.api, &resource, 1).await;
    controller.kill();

    rig.rotate("two").await;
    let _controller = rig.start(&args).await;
    rig.wait_value(&rig.replica(0), "two").await;
}

#[tokio::test]
async fn a_label_that_selects_nothing_leaves_a_grace_running() {
    let rig = Rig::new("badge", 1).await;
    let resource = with_fallback(&rig).await;
    let _controller = rig.start(&["--source-grace", "1h"]).await;
    apply_ready(&rig.api, &resource, 1).await;
    rig.api.delete(SECRET, &rig.source("regcred")).await;
    rig.wait_quiet().await;

    let label = set_labels(json!({"cost-centre": "7"}));
    rig.api.patch(NAMESPACE, "badge-0", &label).await;
    assert_value_stays(&rig, "one").await;
}

#[tokio::test]
async fn a_source_that_is_still_there_gives_way_beside_a_broken_reference() {
    let rig = Rig::new("overtaken", 1).await;
    let mut resource = with_fallback(&rig).await;
    rig.api.delete(SECRET, &rig.source("regcred")).await;
    let mut broken = copies_of(SECRET, "overtaken-system", json!({"other": "yes"}));
    broken["namespaceSelector"] = invalid_selector();
    resource["spec"]["resources"]
        .as_array_mut()
        .unwrap()
        .push(broken);
    let _controller = rig.start(&[]).await;
    rig.api.apply(&resource).await;
    rig.wait_value(&rig.replica(0), "fallback").await;

    rig.rotate("two").await;
    rig.wait_value(&rig.replica(0), "two").await;
}

#[tokio::test]
async fn a_label_that_arrives_with_a_sources_deletion_does_not_skip_the_grace() {
    let rig = Rig::new("coincidence", 1).await;
    let resource = as_an_account(&rig).await;
    let _controller = rig.start(&["--source-grace", "1h"]).await;
    apply_ready(&rig.api, &resource, 1).await;

    let slow_read = rig
        .proxy
        .inject(Fault::Delay(Duration::from_secs(1)), |call| {
            call.path.ends_with("/coincidence-system/secrets/regcred")
        });
    rig.api.delete(SECRET, &rig.source("regcred")).await;
    slow_read.wait_hits(1).await;
    let label = set_labels(json!({"cost-centre": "7"}));
    rig.api.patch(NAMESPACE, "coincidence-0", &label).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    rig.stays_exactly(&rig.copies("one")).await;
}
