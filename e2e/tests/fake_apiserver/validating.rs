//! What each kind refuses, above all when an applier withdraws.

use e2e::prelude::*;

use crate::pair::Pair;
use crate::request::*;

pub async fn script(pair: &mut Pair) {
    typed_secrets(pair).await;
    immutable_objects(pair).await;
    roles(pair).await;
    claims(pair).await;
    pair.expect(422, apply("ours", &secret("validate/Bad_Name", &[])))
        .await;
    let bad_label = labelled(secret("validate/label", &[]), json!({"a": "two words"}));
    pair.expect(422, apply("ours", &bad_label)).await;
}

async fn typed_secrets(pair: &mut Pair) {
    let required: [(&str, &[&str]); 5] = [
        ("dockerconfigjson", &[".dockerconfigjson"]),
        ("dockercfg", &[".dockercfg"]),
        ("tls", &["tls.crt", "tls.key"]),
        ("basic-auth", &["password"]),
        ("ssh-auth", &["ssh-privatekey"]),
    ];
    for (name, keys) in required {
        let key = format!("validate/{name}");
        let typed = |keys: &[&str], value: &str| {
            let data: Vec<_> = keys.iter().map(|key| (*key, value)).collect();
            merged(
                secret(&key, &data),
                json!({"type": format!("kubernetes.io/{name}")}),
            )
        };
        let (theirs, ours) = (typed(keys, "{}"), typed(keys, r#"{"auths":{}}"#));
        let needs_json = name.starts_with("docker");
        pair.expect(422, apply("ours", &typed(&["other"], "{}")))
            .await;
        pair.expect(
            if needs_json { 422 } else { 201 },
            create(&typed(keys, "text")).dry(),
        )
        .await;
        let may_be_empty = matches!(name, "tls" | "basic-auth");
        pair.expect(
            if may_be_empty { 201 } else { 422 },
            create(&typed(keys, "")).dry(),
        )
        .await;

        // Ours alone: withdrawing would take the type too.
        pair.expect(201, apply("ours", &ours)).await;
        pair.expect(422, apply("ours", &emptied(&ours))).await;
        pair.expect(422, apply("ours", &secret(&key, &[("a", "1")])))
            .await;
        // The rehearsal of a replacement is validated before the name is found taken.
        pair.expect(422, create(&typed(&[], "")).dry()).await;
        pair.expect(409, create(&secret(&key, &[])).dry()).await;
        pair.expect(200, delete(&ours, Value::Null)).await;

        // Adopted: withdrawing works only while the creator shares the required keys.
        pair.expect(201, create(&theirs)).await;
        pair.expect(200, apply("ours", &theirs)).await;
        pair.expect(200, apply("ours", &emptied(&ours))).await;
        pair.expect(200, apply("ours", &ours).forced()).await;
        pair.expect(422, apply("ours", &emptied(&ours))).await;
        pair.expect(200, patch(&ours, json!({"data": theirs["data"]})))
            .await;
        pair.expect(200, apply("ours", &emptied(&ours))).await;
    }
    let opaque = merged(
        secret("validate/opaque", &[("a", "1")]),
        json!({"type": "Opaque"}),
    );
    pair.expect(201, apply("ours", &opaque)).await;
    pair.expect(422, patch(&opaque, json!({"type": "example.com/other"})))
        .await;
    pair.expect(200, apply("ours", &emptied(&opaque))).await;
}

async fn immutable_objects(pair: &mut Pair) {
    for build in [secret, config_map] {
        let of = |value, immutable: bool| {
            merged(
                build("validate/frozen", &[("a", value)]),
                json!({"immutable": immutable}),
            )
        };
        pair.expect(201, apply("ours", &of("1", false))).await;
        pair.expect(200, apply("ours", &of("2", true))).await;
        pair.expect(422, apply("ours", &of("3", true))).await;
        pair.expect(422, apply("ours", &of("2", false))).await;
        pair.expect(422, apply("ours", &emptied(&of("2", true))))
            .await;
        pair.expect(
            200,
            apply("ours", &labelled(of("2", true), json!({"a": "1"}))),
        )
        .await;
    }
}

async fn roles(pair: &mut Pair) {
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let role = object(CLUSTER_ROLE, "reader", rules);
    pair.expect(201, apply("ours", &role)).await;
    pair.expect(200, apply("ours", &emptied(&role))).await;

    let binding = |role: &str, user: &str| {
        let fields = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user}],
        });
        object(ROLE_BINDING, "validate/readers", fields)
    };
    let first = binding("reader", "ann");
    pair.expect(201, apply("ours", &first)).await;
    pair.expect(200, apply("ours", &first)).await;
    pair.expect(200, apply("ours", &binding("reader", "bob")))
        .await;
    pair.expect(422, apply("ours", &binding("view", "bob")))
        .await;
    pair.expect(409, apply("rival", &binding("view", "bob")))
        .await;
    pair.expect(422, apply("ours", &emptied(&first))).await;
    pair.expect(200, delete(&first, Value::Null)).await;
    pair.expect(201, create(&first)).await;
}

async fn claims(pair: &mut Pair) {
    let claim = |size: &str| {
        let spec =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        object(
            Kind::new("v1", "PersistentVolumeClaim"),
            "validate/data",
            json!({"spec": spec}),
        )
    };
    let small = claim("1Gi");
    pair.expect(201, apply("ours", &small)).await;
    pair.expect(
        200,
        apply("ours", &labelled(claim("1Gi"), json!({"a": "1"}))),
    )
    .await;
    pair.expect(422, apply("ours", &claim("2Gi"))).await;
    pair.expect(422, apply("ours", &emptied(&small))).await;
    pair.expect(200, delete(&small, Value::Null)).await;
    pair.expect(201, create(&small)).await;
}
