//! Server-side apply: guards, ownership, conflicts and withdrawal.

use e2e::prelude::*;

use crate::pair::Pair;
use crate::request::*;

pub async fn script(pair: &mut Pair) {
    guards(pair).await;
    sharing(pair).await;
    adoption(pair).await;
    string_data(pair).await;
    merged_lists(pair).await;
    times(pair).await;
    bad_bodies(pair).await;
}

async fn guards(pair: &mut Pair) {
    for plain in [
        secret("apply/guarded", &[("a", "1")]),
        resource(TENANT_RESOURCE, "apply/guarded"),
    ] {
        let guarded = |guard| apply("ours", &with_metadata(&plain, guard));
        let if_absent = guarded(json!({"resourceVersion": "1"}));
        pair.expect(409, guarded(json!({"uid": OTHER_UID}))).await;
        pair.expect(201, if_absent.clone().dry()).await;
        pair.expect(201, if_absent.clone()).await;
        pair.expect(409, if_absent.forced()).await;
        pair.expect(422, guarded(json!({"uid": OTHER_UID}))).await;
        pair.expect(
            409,
            guarded(json!({"uid": OTHER_UID, "resourceVersion": "1"})),
        )
        .await;
        pair.expect(200, guarded(json!({"uid": UID}))).await;
        let change = guarded(json!({"uid": UID, "resourceVersion": VERSION, "labels": {"a": "1"}}));
        pair.expect(200, change.clone().dry()).await;
        pair.expect(200, change.accepting("PartialObjectMetadata"))
            .await;
    }
}

async fn sharing(pair: &mut Pair) {
    let of = |data: &[(&str, &str)]| labelled(secret("apply/shared", data), json!({"mark": "x"}));
    let first = of(&[("both", "1"), ("first", "1")]);
    pair.expect(201, apply("first", &first)).await;
    pair.expect(200, apply("twin", &first)).await;
    pair.expect(200, apply("second", &of(&[("both", "1"), ("second", "1")])))
        .await;
    let rival = of(&[("both", "2"), ("first", "2")]);
    pair.expect(409, apply("second", &rival)).await;
    // The conflict comes before the guard.
    let stale = with_metadata(&rival, json!({"resourceVersion": "1"}));
    pair.expect(409, apply("second", &stale)).await;
    pair.expect(200, apply("twin", &emptied(&first))).await;
    pair.expect(200, apply("second", &of(&[("both", "2")])).forced())
        .await;
    pair.expect(
        200,
        patch(&first, json!({"data": {"first": base64("edited")}})),
    )
    .await;
    pair.expect(409, apply("first", &first)).await;
    pair.expect(200, apply("first", &first).forced()).await;
    pair.expect(
        200,
        patch(&first, json!({"data": null, "metadata": {"labels": null}})),
    )
    .await;
    pair.expect(200, apply("first", &first)).await;
    for manager in ["second", "first", "stranger"] {
        pair.expect(200, apply(manager, &emptied(&first))).await;
    }
}

async fn adoption(pair: &mut Pair) {
    let marked = |object| {
        with_metadata(
            &object,
            json!({"labels": {"l": "1"}, "annotations": {"a": "1"}}),
        )
    };
    let theirs = labelled(
        config_map("apply/adopted", &[("theirs", "1")]),
        json!({"own": "1"}),
    );
    let ours = marked(config_map(
        "apply/adopted",
        &[("ours", "1"), ("theirs", "1")],
    ));
    pair.expect(201, create(&theirs)).await;
    pair.expect(200, apply("ours", &ours)).await;
    pair.expect(200, apply("ours", &emptied(&ours))).await;
    // A creator that applies under its own name is another manager.
    let changed = config_map("apply/adopted", &[("theirs", "2")]);
    pair.expect(409, apply("script", &changed)).await;
    pair.expect(200, apply("ours", &changed).forced()).await;
    pair.expect(200, apply("ours", &emptied(&ours))).await;

    let account = |secrets| {
        object(
            SERVICE_ACCOUNT,
            "apply/default",
            json!({"imagePullSecrets": secrets}),
        )
    };
    let ours = marked(account(json!([{"name": "ours"}])));
    pair.expect(201, create(&account(Value::Null))).await;
    pair.expect(200, apply("ours", &ours)).await;
    pair.expect(200, apply("ours", &emptied(&ours))).await;
    pair.expect(200, put(&account(json!([{"name": "theirs"}]))))
        .await;
    pair.expect(409, apply("ours", &ours)).await;
    pair.expect(200, apply("ours", &ours).forced()).await;
    pair.expect(200, apply("ours", &account(json!([])))).await;
}

async fn string_data(pair: &mut Pair) {
    let plain = |strings| object(SECRET, "apply/strings", json!({"stringData": strings}));
    pair.expect(201, apply("editor", &plain(json!({"a": "1", "b": "1"}))))
        .await;
    pair.expect(200, apply("editor", &plain(json!({"a": "1"}))))
        .await;
    let ours = secret("apply/strings", &[("a", "2")]);
    pair.expect(200, apply("ours", &ours)).await;
    pair.expect(200, apply("editor", &plain(json!({"a": "3"}))))
        .await;
    pair.expect(200, apply("ours", &emptied(&ours))).await;
    pair.expect(200, patch(&ours, json!({"stringData": {"c": "1"}})))
        .await;
}

async fn merged_lists(pair: &mut Pair) {
    let plain = config_map("apply/lists", &[("a", "1")]);
    let owner = |name: &str, uid: &str| json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid}]);
    let held = |name: &str, uid: &str| {
        let finalizers = [format!("example.com/{name}")];
        with_metadata(
            &plain,
            json!({"finalizers": finalizers, "ownerReferences": owner(name, uid)}),
        )
    };
    pair.expect(201, create(&held("one", "1"))).await;
    pair.expect(200, apply("two", &held("two", "2"))).await;
    pair.expect(409, apply("two", &held("three", "1"))).await;
    pair.expect(200, apply("two", &plain)).await;
    pair.expect(
        200,
        patch(&plain, json!({"metadata": {"ownerReferences": null}})),
    )
    .await;
}

async fn times(pair: &mut Pair) {
    let of = |data: &[(&str, &str)]| secret("apply/times", data);
    let ours = of(&[("a", "1")]);
    pair.expect(201, create(&of(&[("b", "1"), ("c", "1"), ("d", "1")])))
        .await;
    pair.expect(200, apply("ours", &ours)).await;
    pair.pause().await;
    pair.expect(200, apply("ours", &ours)).await;
    pair.expect(
        200,
        apply(
            "ours",
            &with_metadata(&ours, json!({"uid": UID, "resourceVersion": VERSION})),
        ),
    )
    .await;
    pair.expect(200, apply("ours", &of(&[("a", "1"), ("b", "1")])))
        .await;
    pair.expect(200, patch(&ours, json!({"data": {"c": null}})))
        .await;
    pair.expect(200, patch(&ours, json!({"data": {"d": base64("2")}})))
        .await;
    pair.expect(200, apply("ours", &of(&[("a", "2")]))).await;
}

async fn bad_bodies(pair: &mut Pair) {
    let of = |fields| object(CONFIG_MAP, "apply/bad", fields);
    for bad in [of(json!({"unknown": 1})), of(json!({"data": {"a": 1}}))] {
        pair.expect(500, apply("ours", &bad)).await;
        pair.expect(400, create(&bad).dry().with("fieldValidation", "Strict"))
            .await;
    }
    let managed = of(json!({"metadata": {"managedFields": [{"manager": "x"}]}}));
    pair.expect(400, apply("ours", &managed)).await;
    pair.expect(422, apply(&"m".repeat(129), &of(json!({}))))
        .await;
    pair.expect(422, apply("", &of(json!({})))).await;
    pair.expect(201, create(&of(json!({"unknown": 1, "data": {}}))))
        .await;
}
