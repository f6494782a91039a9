//! `targetName` and `keys`.

use e2e::prelude::*;

fn copying(name: &str, references: Value) -> Value {
    global_resource(name, json!([{"namespacedItems": references}]))
}

#[tokio::test]
async fn a_copy_gets_another_name_and_some_keys_and_follows_its_source() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("shape", 2).await;
    let source = |certificate| {
        secret(
            "shape-0/ca",
            &[
                ("ca.crt", certificate),
                ("ca.key", "private"),
                ("note", "n"),
            ],
        )
    };
    api.apply(&source("one")).await;
    let resource = copying(
        "shape",
        json!([{
            "kind": "Secret", "namespace": "shape-0", "name": "ca", "targetName": "trust-{{tenant.name}}",
            "keys": [{"from": "ca.crt", "to": "ca.pem"}, {"from": "note"}],
        }]),
    );
    apply_ready(api, &resource, 2).await;
    api.apply(&source("two")).await;
    // The source's own namespace gets one too, since the name is free there.
    for key in ["shape-0/trust-shape", "shape-1/trust-shape"] {
        let expected = json!({"ca.pem": base64("two"), "note": base64("n")});
        api.wait_for(SECRET, key, |copy| copy["data"] == expected)
            .await;
    }
    assert_eq!(api.get(SECRET, "shape-1/ca").await, None);
}

#[tokio::test]
async fn a_shape_that_cannot_be_made_is_an_error_and_the_copies_stay() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("misshape", 1).await;
    let pair = secret(
        "misshape-system/pair",
        &[("tls.crt", "public"), ("tls.key", "private")],
    );
    api.apply(&merged(pair, json!({"type": "kubernetes.io/tls"})))
        .await;
    api.apply(&secret("misshape-system/other", &[("a", "b")]))
        .await;
    let renamed = |name: &str, fields| {
        merged(
            json!({"kind": "Secret", "namespace": "misshape-system", "name": name, "targetName": "copy"}),
            fields,
        )
    };
    apply_ready(
        api,
        &copying("misshape", json!([renamed("pair", json!({}))])),
        1,
    )
    .await;
    let copy = api.get(SECRET, "misshape-0/copy").await;

    let with_keys = |keys| json!([renamed("pair", json!({"keys": keys}))]);
    for (references, cause) in [
        (
            with_keys(json!([{"from": "tls.crt"}, {"from": "tls.kye"}])),
            "Secret misshape-system/pair has no key tls.kye",
        ),
        (
            with_keys(json!([{"from": "tls.crt"}])),
            "type kubernetes.io/tls needs the keys tls.crt and tls.key",
        ),
        (
            with_keys(json!([{"from": "tls.crt"}, {"from": "tls.key", "to": "tls.crt"}])),
            "the key tls.crt twice",
        ),
        (
            with_keys(json!([{"from": "tls.crt", "to": "a/b"}])),
            "\"a/b\" is not a valid key",
        ),
        (
            json!([renamed("other", json!({})), renamed("pair", json!({}))]),
            "two copies would be called copy",
        ),
        (
            json!([renamed("pair", json!({"name": null}))]),
            "targetName needs name",
        ),
    ] {
        let resource = copying("misshape", references);
        api.apply(&resource).await;
        api.wait_failed(&resource, cause).await;
        assert_eq!(api.get(SECRET, "misshape-0/copy").await, copy, "{cause}");
    }
}
