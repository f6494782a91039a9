//! Writes other than apply, and the status of custom kinds.

use e2e::prelude::*;

use crate::pair::Pair;
use crate::request::*;

pub async fn script(pair: &mut Pair) {
    creating_and_replacing(pair).await;
    backups(pair).await;
    leases_and_events(pair).await;
    for (kind, key) in [
        (GLOBAL_TENANT_RESOURCE, "solar"),
        (TENANT_RESOURCE, "update/solar"),
    ] {
        resources(pair, &resource(kind, key)).await;
    }
    tenants(pair).await;
}

async fn creating_and_replacing(pair: &mut Pair) {
    let plain = secret("update/plain", &[("a", "1")]);
    let with = |metadata| with_metadata(&plain, metadata);
    pair.expect(404, put(&plain)).await;
    pair.expect(404, patch(&plain, json!({}))).await;
    pair.expect(500, create(&with(json!({"resourceVersion": "7"}))))
        .await;
    pair.expect(201, create(&plain).dry()).await;
    pair.expect(201, create(&with(json!({"uid": OTHER_UID}))))
        .await;
    pair.expect(409, create(&plain)).await;
    pair.expect(409, create(&plain).dry()).await;
    pair.expect(200, put(&plain)).await;
    pair.expect(409, put(&with(json!({"resourceVersion": "1"}))))
        .await;
    pair.expect(409, put(&with(json!({"uid": OTHER_UID}))))
        .await;
    let other = secret("update/plain", &[("b", "1")]);
    pair.expect(200, put(&other).with("fieldManager", "editor"))
        .await;
    let label =
        |version, value| json!({"metadata": {"resourceVersion": version, "labels": {"a": value}}});
    pair.expect(409, patch(&plain, label("1", Some("1")))).await;
    for value in [Some("1"), Some("1"), None] {
        pair.expect(200, patch(&plain, label(VERSION, value))).await;
    }
    pair.expect(422, patch(&plain, json!({"metadata": {"uid": OTHER_UID}})))
        .await;
}

/// A create takes the fields from the managers that it names, so restoring them takes a patch.
async fn backups(pair: &mut Pair) {
    let entries = json!([{
        "manager": "ours", "operation": "Apply", "apiVersion": "v1", "time": "2020-01-01T00:00:00Z",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {"f:a": {}, "f:gone": {}}},
    }]);
    let plain = secret("update/restored", &[("a", "1"), ("b", "1")]);
    let managed_by = |entries: &Value| json!({"metadata": {"managedFields": entries}});
    pair.expect(201, create(&merged(plain.clone(), managed_by(&entries))))
        .await;
    pair.expect(200, patch(&plain, managed_by(&entries))).await;
    pair.expect(
        200,
        apply("ours", &secret("update/restored", &[("c", "1")])),
    )
    .await;
    let relabel = labelled(managed_by(&entries), json!({"new": "1"}));
    pair.expect(200, patch(&plain, relabel)).await;
    pair.expect(200, patch(&plain, managed_by(&Value::Null)))
        .await;
    pair.expect(200, patch(&plain, managed_by(&json!([]))))
        .await;
    pair.expect(200, patch(&plain, managed_by(&entries))).await;
    pair.expect(200, patch(&plain, managed_by(&json!([{}]))))
        .await;
    pair.expect(200, patch(&plain, json!({"data": {"a": base64("2")}})))
        .await;
    pair.expect(409, apply("ours", &plain)).await;
    pair.expect(200, apply("ours", &plain).forced()).await;
}

async fn leases_and_events(pair: &mut Pair) {
    let lease = |holder: &str, metadata: Value| {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"});
        object(
            LEASE,
            "update/leader",
            json!({"metadata": metadata, "spec": spec}),
        )
    };
    pair.expect(201, create(&lease("a", json!({})))).await;
    pair.expect(422, put(&lease("b", json!({})))).await;
    pair.expect(409, put(&lease("b", json!({"resourceVersion": "1"}))))
        .await;
    pair.expect(200, put(&lease("b", json!({"resourceVersion": VERSION}))))
        .await;
    pair.expect(200, delete(&lease("b", json!({})), Value::Null))
        .await;
    pair.expect(
        409,
        put(&lease(
            "b",
            json!({"resourceVersion": "1", "uid": OTHER_UID}),
        )),
    )
    .await;
    pair.expect(201, put(&lease("b", json!({"resourceVersion": "1"}))))
        .await;

    let fields = json!({
        "involvedObject": {"kind": "Secret", "namespace": "update", "name": "plain"},
        "reason": "Tested", "type": "Normal", "count": 1, "source": {"component": "script"},
    });
    let event = object(EVENT, "update/plain.1", fields);
    pair.expect(201, create(&event)).await;
    pair.expect(200, patch(&event, json!({"count": 2}))).await;
}

async fn resources(pair: &mut Pair, resource: &Value) {
    let status = |uid: &str, status: Value| {
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        patch(resource, operations)
            .on("status")
            .with("fieldManager", "controller")
    };
    let with_status = merged(resource.clone(), json!({"status": {"size": 9}}));
    pair.expect(404, status(OTHER_UID, json!({"size": 1})))
        .await;
    pair.expect(201, create(&with_status)).await;
    pair.expect(422, status(OTHER_UID, json!({"size": 1})))
        .await;
    pair.expect(
        200,
        status(UID, json!({"size": 1, "observedGeneration": 1})),
    )
    .await;
    pair.expect(
        200,
        status(UID, json!({"size": 1, "observedGeneration": 1})),
    )
    .await;
    pair.expect(200, status(UID, json!({"size": 2}))).await;
    let metadata = json!({"resourceVersion": VERSION, "finalizers": [FINALIZER], "annotations": {"kinds": "Secret"}});
    pair.expect(200, patch(resource, json!({"metadata": metadata})))
        .await;
    let everything = |cordoned: bool, size: u32| json!({"metadata": {"labels": {"size": size.to_string()}}, "spec": {"cordoned": cordoned}, "status": {"size": size}});
    pair.expect(200, patch(resource, everything(true, 3))).await;
    pair.expect(200, patch(resource, everything(false, 4)).on("status"))
        .await;
    pair.expect(409, apply("owner", &with_status)).await;
    pair.expect(200, apply("owner", &with_status).forced())
        .await;
    pair.expect(422, put(resource)).await;
    pair.expect(
        200,
        put(&with_metadata(
            resource,
            json!({"resourceVersion": VERSION}),
        )),
    )
    .await;
}

async fn tenants(pair: &mut Pair) {
    let solar = tenant("solar");
    pair.expect(201, apply("admin", &solar)).await;
    pair.expect(200, patch(&solar, json!({"spec": {"cordoned": true}})))
        .await;
    pair.expect(
        200,
        patch(&solar, json!({"status": {"state": "Cordoned"}})).on("status"),
    )
    .await;
    let member = tenant_namespace("solar-0", &with_metadata(&solar, json!({"uid": OTHER_UID})));
    pair.expect(201, apply("admin", &member)).await;
    pair.expect(200, apply("admin", &member)).await;
    pair.expect(
        200,
        patch(&member, labelled(json!({}), json!({TENANT_LABEL: "wind"}))),
    )
    .await;
    pair.expect(200, put(&namespace("solar-0"))).await;
}
