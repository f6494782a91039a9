//! A block that begins to fail holds what it gave before its context vanished, and nothing else.

use crate::rig::*;

const GRACE: [&str; 2] = ["--source-grace", "8s"];

/// A block that generates `object` while the ConfigMap `context` is good, and fails while it is bad.
fn by_context(context: &str, object: &Value) -> Value {
    let check = r#"{{ if ne .data.value "good" }}{{ fail "bad" }}{{ end }}"#;
    let template = [
        r#"{{ range index . "0" }}"#,
        check,
        &object.to_string(),
        "{{ end }}",
    ];
    let references = copy_of(CONFIG_MAP, context)["namespacedItems"].take();
    merged(
        generator(&template.concat()),
        json!({"context": {"resources": references}}),
    )
}

async fn set_context(rig: &Rig, name: &str, value: &str) {
    let context = config_map(&rig.source(name), &[("value", value)]);
    rig.api.apply(&context).await;
}

async fn assert_stays(rig: &Rig, kind: Kind<'_>, key: &str) {
    consistently(MOMENT, &format!("{key} to stay"), async || {
        rig.api.get(kind, key).await.is_some()
    })
    .await;
}

/// A resource that generates the ConfigMap `made`.
async fn making(rig: &Rig) -> Value {
    set_context(rig, "context", "good").await;
    let block = by_context(&rig.source("context"), &config_map("made", &[]));
    let resource = rig.resource(&rig.name, block);
    apply_ready(&rig.api, &resource, 1).await;
    resource
}

#[tokio::test]
async fn what_a_vanished_context_gave_stays_if_its_return_fails_the_template() {
    let rig = Rig::new("relapse", 1).await;
    let _controller = rig.start(&GRACE).await;
    let resource = making(&rig).await;

    rig.api.delete(CONFIG_MAP, &rig.source("context")).await;
    assert_stays(&rig, CONFIG_MAP, "relapse-0/made").await;
    set_context(&rig, "context", "bad").await;
    rig.api.wait_failed(&resource, "bad").await;
    tokio::time::sleep(Duration::from_secs(7)).await;
    assert_stays(&rig, CONFIG_MAP, "relapse-0/made").await;
}

#[tokio::test]
async fn it_also_stays_if_its_block_was_edited_meanwhile() {
    let rig = Rig::new("amended", 1).await;
    let _controller = rig.start(&GRACE).await;
    let mut resource = making(&rig).await;

    rig.api.delete(CONFIG_MAP, &rig.source("context")).await;
    assert_stays(&rig, CONFIG_MAP, "amended-0/made").await;
    resource["spec"]["resources"][0]["additionalMetadata"] = json!({"labels": {"a": "b"}});
    let live = rig.api.apply(&resource).await;
    assert_stays(&rig, CONFIG_MAP, "amended-0/made").await;
    set_context(&rig, "context", "bad").await;
    rig.api.wait_failed(&live, "bad").await;
    tokio::time::sleep(Duration::from_secs(6)).await;
    assert_stays(&rig, CONFIG_MAP, "amended-0/made").await;
}

#[tokio::test]
async fn a_shared_role_stays_for_a_target_that_has_no_marks_on_it() {
    let rig = Rig::new("unmarked", 2).await;
    set_context(&rig, "unmarked-0", "good").await;
    let _controller = rig.start(&GRACE).await;
    let role = object(CLUSTER_ROLE, "unmarked", json!({}));
    let resource = rig.resource("unmarked", by_context(&rig.source("{{namespace}}"), &role));
    apply_ready(&rig.api, &resource, 1).await;
    set_context(&rig, "unmarked-1", "good").await;
    apply_ready(&rig.api, &resource, 2).await;

    rig.api.delete(CONFIG_MAP, &rig.source("unmarked-1")).await;
    assert_stays(&rig, CLUSTER_ROLE, "unmarked").await;
    set_context(&rig, "unmarked-1", "bad").await;
    rig.api.wait_failed(&resource, "bad").await;
    leave_tenant(&rig, 0).await;
    assert_stays(&rig, CLUSTER_ROLE, "unmarked").await;
}

#[tokio::test]
async fn it_also_stays_if_only_a_cordon_kept_it_until_then() {
    let rig = Rig::new("roped", 1).await;
    let _controller = rig.start(&["--source-grace", "0s"]).await;
    let resource = making(&rig).await;
    let cordoned = with_spec(resource.clone(), json!({"cordoned": true}));
    rig.api.apply(&cordoned).await;
    let seen = |live: &Value| condition(live, "Cordoned")["status"] == "True";
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, "roped", seen)
        .await;

    rig.api.delete(CONFIG_MAP, &rig.source("context")).await;
    rig.wait_quiet().await;
    set_context(&rig, "context", "bad").await;
    // A cordon freezes Ready, so nothing shows that the failure has been planned.
    tokio::time::sleep(Duration::from_secs(4)).await;
    let live = rig.api.apply(&resource).await;
    rig.api.wait_failed(&live, "bad").await;
    assert_stays(&rig, CONFIG_MAP, "roped-0/made").await;
}

#[tokio::test]
async fn a_revoked_copy_goes_though_a_generator_fails_during_its_grace() {
    let rig = Rig::new("recalled", 1).await;
    let _controller = rig.start(&GRACE).await;
    let mut resource = making(&rig).await;
    rig.rotate("one").await;
    let blocks = resource["spec"]["resources"].as_array_mut().unwrap();
    blocks.push(copy_of(SECRET, &rig.source("regcred")));
    apply_ready(&rig.api, &never_holding(resource), 2).await;

    rig.api.delete(SECRET, &rig.source("regcred")).await;
    assert_stays(&rig, SECRET, &rig.replica(0)).await;
    set_context(&rig, "context", "bad").await;
    rig.api.wait_absent(SECRET, &rig.replica(0)).await;
    assert_stays(&rig, CONFIG_MAP, "recalled-0/made").await;
}

#[tokio::test]
async fn a_revoked_role_goes_though_another_target_fails_during_its_grace() {
    let rig = Rig::new("bystander", 2).await;
    for target in &rig.targets {
        set_context(&rig, target, "good").await;
    }
    let _controller = rig.start(&GRACE).await;
    let role = object(CLUSTER_ROLE, "{{ $.namespace.metadata.name }}", json!({}));
    let block = by_context(&rig.source("{{namespace}}"), &role);
    apply_ready(&rig.api, &rig.resource("bystander", block), 2).await;

    rig.api.delete(CONFIG_MAP, &rig.source("bystander-0")).await;
    assert_stays(&rig, CLUSTER_ROLE, "bystander-0").await;
    set_context(&rig, "bystander-1", "bad").await;
    rig.api.wait_absent(CLUSTER_ROLE, "bystander-0").await;
    assert_stays(&rig, CLUSTER_ROLE, "bystander-1").await;
}

#[tokio::test]
async fn a_new_target_leaves_the_grace_of_anothers_fields_running() {
    let rig = Rig::new("newcomer", 0).await;
    let _controller = rig.start(&["--source-grace", "1h"]).await;
    for tenant in ["newcomer", "newcomer-late"] {
        set_context(&rig, tenant, "good").await;
    }
    let key = rig.source("roster");
    let roster = config_map(&key, &[("{{ $.tenant.metadata.name }}", "in")]);
    let block = by_context(&rig.source("{{tenant.name}}"), &roster);
    let resource = with_spec(rig.resource("newcomer", block), json!({"scope": "Tenant"}));
    apply_ready(&rig.api, &resource, 1).await;
    rig.api.delete(CONFIG_MAP, &rig.source("newcomer")).await;
    rig.wait_quiet().await;

    let late = labelled(tenant("newcomer-late"), json!({"team": "newcomer"}));
    rig.api.apply(&late).await;
    let joined = |live: &Value| live["data"]["newcomer-late"] == "in";
    rig.api.wait_for(CONFIG_MAP, &key, joined).await;
    rig.wait_quiet().await;
    let live = rig.api.wait_present(CONFIG_MAP, &key).await;
    assert_eq!(live["data"]["newcomer"], "in");
}
