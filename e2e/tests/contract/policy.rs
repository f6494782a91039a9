//! `resources[].policy`, where the real server has a say. The simulator has the orderings.

use e2e::prelude::*;

fn governed(name: &str, items: &[Value], policy: Value) -> Value {
    global_resource(
        name,
        json!([merged(raw_items(items), json!({"policy": policy}))]),
    )
}

#[tokio::test]
async fn creation_and_force_take_the_place_of_the_settings() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("governed", 1).await;
    api.apply(&config_map("governed-0/note", &[("text", "theirs")]))
        .await;
    let note = [config_map("note", &[("text", "ours")])];
    let resource = |policy| {
        with_spec(
            governed("governed", &note, policy),
            json!({"settings": {"adopt": true, "force": true}}),
        )
    };
    for (policy, cause) in [
        (json!({}), "cannot be adopted"),
        (json!({"creation": "Merge"}), "policy.force is off"),
    ] {
        api.apply(&resource(policy.clone())).await;
        api.wait_failed(&resource(policy), cause).await;
    }
    let resource = governed(
        "governed",
        &note,
        json!({"creation": "Merge", "force": true, "deletion": "Orphan"}),
    );
    apply_ready(api, &resource, 1).await;
    api.delete(GLOBAL_TENANT_RESOURCE, "governed").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "governed").await;
    let left = api.get(CONFIG_MAP, "governed-0/note").await.unwrap();
    assert_eq!(
        (&left["data"]["text"], &left["metadata"]["annotations"]),
        (&json!("ours"), &Value::Null)
    );
}

#[tokio::test]
async fn a_condition_reads_as_the_account_and_quotes_no_secret() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("checked", 1).await;
    let resource = |condition: &str| {
        let block = merged(
            raw_items(&[secret("token", &[("key", "ours")])]),
            json!({"policy": {"condition": condition}}),
        );
        tenant_resource("checked-0/once", json!([block]))
    };
    api.apply(&secret("checked-0/token", &[("key", "theirs-to-keep")]))
        .await;
    api.apply(&resource("object == null")).await;
    api.wait_failed(&resource(""), "cannot get resource \"secrets\"")
        .await;

    api.empower("checked-0").await;
    api.apply(&resource("int(object.data.key) > 0")).await;
    let failed = api.wait_failed(&resource(""), "policy.condition").await;
    assert!(
        !failed["status"]
            .to_string()
            .contains(&base64("theirs-to-keep")),
        "{failed}"
    );

    let live = apply_ready(api, &resource("object == null"), 1).await;
    assert_eq!(
        entries(&live)[0]["status"]["message"],
        "ConditionNotMet: apply skipped"
    );
    let token = api.get(SECRET, "checked-0/token").await.unwrap();
    assert_eq!(
        secret_value(&token, "key").as_deref(),
        Some("theirs-to-keep")
    );
}
