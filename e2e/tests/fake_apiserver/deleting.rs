//! Preconditions, finalizers, and the end of a namespace.

use e2e::prelude::*;

use crate::pair::{Pair, Side};
use crate::request::*;

pub async fn script(pair: &mut Pair) {
    let objects = [
        secret("delete/one", &[("a", "1")]),
        object(SERVICE_ACCOUNT, "delete/one", json!({})),
        resource(TENANT_RESOURCE, "delete/one"),
    ];
    for object in &objects {
        preconditions(pair, object).await;
        finalizers(pair, object).await;
    }
    namespaces(pair).await;
}

async fn preconditions(pair: &mut Pair, object: &Value) {
    let guarded = |uid: &str, version: &str| {
        let preconditions = json!({"uid": uid, "resourceVersion": version});
        delete(
            object,
            json!({"preconditions": preconditions, "propagationPolicy": "Background"}),
        )
    };
    pair.expect(404, guarded(OTHER_UID, "1")).await;
    pair.expect(201, create(object)).await;
    pair.expect(409, guarded(OTHER_UID, VERSION)).await;
    pair.expect(409, guarded(UID, "1")).await;
    pair.expect(200, delete(object, Value::Null).dry()).await;
    pair.expect(200, guarded(UID, VERSION)).await;
}

async fn finalizers(pair: &mut Pair, object: &Value) {
    let set = |finalizers: &[&str]| patch(object, json!({"metadata": {"finalizers": finalizers}}));
    pair.expect(201, create(object)).await;
    pair.expect(200, set(&[FINALIZER])).await;
    pair.expect(200, delete(object, Value::Null)).await;
    pair.expect(200, delete(object, Value::Null)).await;
    pair.expect(422, set(&[FINALIZER, "example.com/late"]))
        .await;
    pair.expect(
        200,
        apply("ours", &labelled(object.clone(), json!({"a": "1"}))),
    )
    .await;
    pair.expect(200, set(&[]).dry()).await;
    pair.expect(200, set(&[])).await;

    pair.expect(201, create(object)).await;
    pair.expect(200, delete(object, json!({"propagationPolicy": "Orphan"})))
        .await;
    pair.expect(
        200,
        delete(object, Value::Null).with("propagationPolicy", "Foreground"),
    )
    .await;
    pair.expect(
        200,
        delete(object, json!({"propagationPolicy": "Background"})),
    )
    .await;
}

async fn namespaces(pair: &mut Pair) {
    let doomed = namespace("doomed");
    let (old, new) = (
        secret("doomed/old", &[("a", "1")]),
        secret("doomed/new", &[]),
    );
    pair.expect(404, apply("ours", &new)).await;
    pair.expect(404, create(&new)).await;
    pair.expect(404, patch(&new, json!({}))).await;
    pair.expect(
        409,
        apply("ours", &with_metadata(&new, json!({"uid": OTHER_UID}))),
    )
    .await;
    pair.expect(201, create(&doomed)).await;
    pair.expect(201, apply("ours", &old)).await;
    pair.expect(200, delete(&doomed, Value::Null)).await;
    pair.expect(200, delete(&doomed, Value::Null)).await;
    // The real server admits by a cache of namespaces.
    eventually("admission to see the deletion", async || {
        pair.send(Side::Real, &create(&new).dry()).await["code"] == 403
    })
    .await;
    pair.expect(403, apply("ours", &new)).await;
    pair.expect(403, create(&old)).await;
    pair.expect(200, apply("ours", &secret("doomed/old", &[("a", "2")])))
        .await;
    pair.expect(200, delete(&old, Value::Null)).await;
    pair.expect(409, create(&doomed)).await;
    pair.expect(200, put(&doomed)).await;
    pair.expect(200, put(&doomed).on("finalize")).await;
    pair.expect(201, create(&doomed)).await;
}
