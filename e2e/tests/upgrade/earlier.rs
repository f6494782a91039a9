//! What releases before 0.3.0 stored, and the recordings lack: immutable copies, two items in one
//! object, and restored replicas. Each is made by changing what this release has written.

use e2e::prelude::*;

const ITEM_PREFIX: &str = "item.tenant-replicator.dev/";

fn claims(object: &Value) -> Vec<&str> {
    let annotations = object["metadata"]["annotations"].as_object().unwrap();
    let claims = annotations
        .iter()
        .filter(|(key, _)| key.starts_with("claim."));
    claims.filter_map(|(_, claim)| claim.as_str()).collect()
}

/// Creates the Secret anew with claims that name no kind, after `change` has had its way with it.
async fn backdate(api: &Client, key: &str, change: impl Fn(&mut Value)) -> Value {
    let stored = api.get(SECRET, key).await.unwrap().to_string();
    let stored = stored.replace(&format!(" Secret {key}"), &format!(" {key}"));
    let unset = json!({"metadata": {"uid": null, "resourceVersion": null}});
    let mut old = merged(serde_json::from_str(&stored).unwrap(), unset);
    change(&mut old);
    api.delete(SECRET, key).await;
    let created = api.with_manager("restore").create(&old).await;
    let managers = &old["metadata"]["managedFields"];
    if managers.is_null() {
        return created;
    }
    api.patch(
        SECRET,
        key,
        &json!({"metadata": {"managedFields": managers}}),
    )
    .await
}

fn drop_managers(object: &mut Value) {
    object["metadata"]["managedFields"] = Value::Null;
}

fn freeze(copy: &mut Value) {
    copy["immutable"] = true.into();
    for entry in copy["metadata"]["managedFields"].as_array_mut().unwrap() {
        entry["fieldsV1"]["f:immutable"] = json!({});
    }
    for (key, record) in copy["metadata"]["annotations"].as_object_mut().unwrap() {
        if key.starts_with(ITEM_PREFIX) {
            let (_, source) = record.as_str().unwrap().split_once(' ').unwrap();
            *record = format!("{:032x} {source}", 1).into();
        }
    }
}

#[tokio::test]
async fn an_immutable_copy_is_replaced_by_a_mutable_one_unless_it_is_shared() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    api.add_tenant("solar", 1).await;
    let copy = |name| copy_of(SECRET, &format!("solar-system/{name}"));
    for name in ["alone", "shared"] {
        let source = secret(&format!("solar-system/{name}"), &[("value", "one")]);
        api.create(&merged(source, json!({"immutable": true})))
            .await;
    }
    let first = global_resource("solar", json!([copy("alone"), copy("shared")]));
    let second = global_resource("solar", json!([copy("shared")]));
    let second = merged(second, json!({"metadata": {"name": "second"}}));
    let mut controller = plane.controller().start().await;
    apply_ready(api, &first, 2).await;
    apply_ready(api, &second, 1).await;
    controller.kill();
    let alone = backdate(api, "solar-0/alone", freeze).await;
    let shared = backdate(api, "solar-0/shared", freeze).await;

    let mut controller = plane.controller().start().await;
    let thawed = api
        .wait_for(SECRET, "solar-0/alone", |live| live["immutable"].is_null())
        .await;
    assert_eq!(thawed["data"], alone["data"]);
    let outdated = format!("{:032x}", 1);
    let kept = api
        .wait_for(SECRET, "solar-0/shared", |live| {
            !live.to_string().contains(&outdated)
        })
        .await;
    assert_eq!(
        (&kept["metadata"]["uid"], &kept["data"]),
        (&shared["metadata"]["uid"], &shared["data"])
    );

    controller.kill();
    let mark = plane.audit().mark();
    let _controller = plane.controller().start().await;
    api.add_namespace("solar-1", "solar").await;
    apply_ready(api, &first, 4).await;
    apply_ready(api, &second, 2).await;
    let writes = plane.audit().since(mark).on("secrets").writes();
    assert_eq!(
        writes
            .matching(|request| request.namespace == "solar-0")
            .len(),
        0
    );
}

#[tokio::test]
async fn a_claim_gets_its_kind_at_the_next_write_unless_two_items_hold_it() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    api.add_tenant("solar", 1).await;
    let resource = |value| {
        let items = [
            secret("alone", &[("a", value)]),
            secret("both", &[("a", "one")]),
            secret("both", &[("b", value)]),
        ];
        global_resource("solar", json!([raw_items(&items)]))
    };
    let mut controller = plane.controller().start().await;
    api.wait_ready(&api.apply(&resource("one")).await).await;
    controller.kill();
    for key in ["solar-0/alone", "solar-0/both"] {
        backdate(api, key, |_| {}).await;
    }

    let _controller = plane.controller().start().await;
    api.wait_ready(&api.apply(&resource("two")).await).await;
    for (name, key, subject) in [
        ("alone", "a", "Secret solar-0/alone"),
        ("both", "b", "solar-0/both"),
    ] {
        let live = api.get(SECRET, &format!("solar-0/{name}")).await.unwrap();
        assert_eq!(secret_value(&live, key).as_deref(), Some("two"));
        let claim = format!("created capsule.clastix.io/GlobalTenantResource/solar {subject}");
        assert_eq!(claims(&live), [claim]);
    }
}

#[tokio::test]
async fn replicas_that_are_restored_without_their_managers_are_taken_back() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    api.add_tenant("solar", 1).await;
    api.create(&secret("solar-system/dropped", &[("a", "one")]))
        .await;
    let random = "{apiVersion: v1, kind: Secret, metadata: {name: random}, stringData: {a: '{{ randAlphaNum 24 }}'}}";
    let blocks = |edited: &[(&str, &str)], later: &[(&str, &str)]| {
        let items = [secret("edited", edited), secret("later", later)];
        vec![
            raw_items(&items),
            json!({"generators": [{"template": random}]}),
        ]
    };
    let (both, one) = (&[("a", "one"), ("b", "one")][..], &[("a", "one")][..]);
    let copy = copy_of(SECRET, "solar-system/dropped");
    let at_first = global_resource("solar", [blocks(both, both), vec![copy]].concat().into());
    let mut controller = plane.controller().start().await;
    apply_ready(api, &at_first, 4).await;
    controller.kill();
    let mut restored = Vec::new();
    for name in ["random", "edited", "later", "dropped"] {
        restored.push(backdate(api, &format!("solar-0/{name}"), drop_managers).await);
    }

    let resource = api
        .apply(&global_resource("solar", blocks(one, both).into()))
        .await;
    let _controller = plane.controller().start().await;
    api.wait_ready(&resource).await;
    api.wait_absent(SECRET, "solar-0/dropped").await;
    apply_ready(api, &global_resource("solar", blocks(one, one).into()), 3).await;
    for old in &restored[..3] {
        let live = api.get(SECRET, &key_of(old)).await.unwrap();
        assert_eq!(
            live["data"],
            json!({"a": old["data"]["a"]}),
            "{}",
            key_of(old)
        );
        assert_eq!(live["metadata"]["uid"], old["metadata"]["uid"]);
    }
    api.delete(GLOBAL_TENANT_RESOURCE, "solar").await;
    for name in ["edited", "later"] {
        api.wait_absent(SECRET, &format!("solar-0/{name}")).await;
    }
}
