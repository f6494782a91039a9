//! What the defaults spare, and what they still take away.

use e2e::prelude::*;

use crate::case::*;

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
const DATABASE: Kind = Kind::new("safety.example.com/v1", "Database");

fn claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object(CLAIM, name, json!({"spec": spec}))
}

fn under(policy: Value, block: Value) -> Value {
    merged(block, json!({"policy": policy}))
}

async fn wait_disowned(case: &Case, kind: Kind<'_>, key: &str) -> Value {
    let live = case
        .wait_for(kind, key, |live| claims(live).is_empty())
        .await;
    assert!(live["metadata"]["deletionTimestamp"].is_null(), "{live}");
    live
}

#[tokio::test]
async fn what_cannot_be_made_again_is_disowned_and_taken_back_and_only_remove_deletes_it() {
    let case = Case::global("irreplaceable").await;
    case.apply(&open_crd(DATABASE)).await;
    let database = |name, spec| object(DATABASE, name, json!({"spec": spec}));
    let password = "{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {value: '{{ randAlphaNum 24 }}'}}";
    let blocks = [
        raw_items(&[
            claim("data"),
            database("main", json!({"nodes": [{"storage": {"size": "1Gi"}}]})),
            database("cache", json!({"replicas": 1})),
            namespace("{{namespace}}-extra"),
        ]),
        generated(password),
    ];
    let spared = [
        (CLAIM, case.key(0, "data")),
        (DATABASE, case.key(0, "main")),
        (SECRET, case.key(0, "password")),
        (NAMESPACE, format!("{}-extra", case.namespace(0))),
    ];
    let essences = async || {
        let mut all = Vec::new();
        for (kind, key) in &spared {
            let live = case.read(*kind, key).await;
            all.push(json!([live["metadata"]["uid"], live["data"]]));
        }
        all
    };
    let resource = case.resource(json!(blocks));
    case.ready(&resource).await;
    let before = essences().await;

    case.ready(&case.resource(json!([]))).await;
    case.wait_absent(DATABASE, &case.key(0, "cache")).await;
    for (kind, key) in &spared {
        wait_disowned(&case, *kind, key).await;
    }
    case.wait_until(&resource, |live| {
        let last = elements(&live["status"]["history"]).last();
        last.is_some_and(|last| {
            last["disowned"] == 12 && last["cause"].to_string().contains("cannot be made again")
        })
    })
    .await;

    let removing = blocks.map(|block| under(json!({"deletion": "Remove"}), block));
    case.ready(&case.resource(json!(removing))).await;
    assert_eq!(essences().await, before);
    case.remove(&resource).await;
    for (kind, key) in &spared {
        let left = case.get(*kind, key).await;
        assert!(
            left.is_none_or(|left| !left["metadata"]["deletionTimestamp"].is_null()),
            "{key}"
        );
    }
}

#[tokio::test]
async fn a_shared_claim_outlasts_the_resource_that_made_it() {
    let case = Case::global("shared-claim").await;
    let maker = case.resource(json!([raw_items(&[claim("data")])]));
    case.ready(&maker).await;
    let label = labelled(object(CLAIM, "data", json!({})), json!({"backup": "daily"}));
    let labeller = case.resource_named("label", json!([raw_items(&[label])]));
    case.ready(&labeller).await;
    let before = case.uids(CLAIM, "data").await;

    for resource in [&maker, &labeller] {
        case.remove(resource).await;
    }
    let left = wait_disowned(&case, CLAIM, &case.key(0, "data")).await;
    assert!(labels_of(&left)["backup"].is_null(), "{left}");
    assert_eq!(case.uids(CLAIM, "data").await, before);
}

#[tokio::test]
async fn a_namespace_that_changes_tenant_loses_its_replicas_whatever_the_resource_says() {
    let case = Case::global("moved").await;
    case.add_tenant("moved-on", 0).await;
    let give = |name: &str| raw_items(&[secret(name, &[("token", "{{tenant.name}}")])]);
    let once = json!({"condition": "object == null", "deletion": "Orphan"});
    case.grant("writer", WRITE, &[]).await;
    let resources = [
        case.resource_named(
            "cordoned",
            json!([give("cordoned"), raw_items(&[claim("data")])]),
        ),
        with_spec(
            case.resource_named("kept", json!([give("kept")])),
            json!({"pruningOnDelete": false, "pruneLimit": 0}),
        ),
        case.resource_named("once", json!([under(once, give("once"))])),
        case.acting_as(
            "writer",
            case.resource_named("account", json!([give("account")])),
        ),
    ];
    for resource in &resources {
        case.ready(resource).await;
    }
    let cordoned = case
        .edit(&resources[0], json!({"spec": {"cordoned": true}}))
        .await;
    case.wait_until(&cordoned, |live| {
        condition(live, "Cordoned")["status"] == "True"
    })
    .await;
    case.revoke_secrets("writer").await;

    let mut moved = case.read(NAMESPACE, &case.namespace(1)).await;
    moved = merged(
        moved,
        json!({"metadata": {"labels": {TENANT_LABEL: "moved-on"}}}),
    );
    let metadata = json!({"labels": labels_of(&moved), "ownerReferences": null});
    case.patch(
        NAMESPACE,
        &case.namespace(1),
        &json!({"metadata": metadata}),
    )
    .await;
    for name in ["cordoned", "kept", "once", "account"] {
        case.wait_absent(SECRET, &case.key(1, name)).await;
        case.read(SECRET, &case.key(2, name)).await;
    }
    let data = case.read(CLAIM, &case.key(1, "data")).await;
    assert!(data["metadata"]["deletionTimestamp"].is_null(), "{data}");
}

#[tokio::test]
async fn disowned_fields_stay_until_another_resource_sets_them() {
    let case = Case::global("left-fields").await;
    let orphan = under(
        json!({"deletion": "Orphan"}),
        raw_map("settings", &[("a", "1"), ("b", "1")]),
    );
    let first = case.resource(json!([orphan, raw_map("settings", &[("c", "1")])]));
    case.ready(&first).await;
    case.ready(&case.resource(json!([raw_map("settings", &[("c", "1")])])))
        .await;
    case.remove(&first).await;
    case.wait_data_everywhere("settings", json!({"a": "1", "b": "1"}))
        .await;

    let second = |data| case.resource_named("second", json!([raw_map("settings", data)]));
    case.ready(&second(&[("a", "1"), ("d", "1")])).await;
    case.ready(&second(&[("d", "1")])).await;
    case.wait_data_everywhere("settings", json!({"b": "1", "d": "1"}))
        .await;
    case.ready(&second(&[("b", "1")])).await;
    case.remove(&second(&[])).await;
    case.wait_absent_everywhere(CONFIG_MAP, "settings").await;
}

#[tokio::test]
async fn a_deleted_resources_fields_go_once_the_next_owner_can_write() {
    let case = Case::global("vacate").await;
    let old = case.resource(json!([raw_map("settings", &[("old", "1")])]));
    case.ready(&old).await;
    let before = case.uids(CONFIG_MAP, "settings").await;
    let new = case.resource_named("new", json!([raw_map("settings", &[("new", "1")])]));
    let paused = case
        .apply(&with_spec(new.clone(), json!({"cordoned": true})))
        .await;
    case.wait_until(&paused, |live| {
        condition(live, "Cordoned")["status"] == "True"
    })
    .await;
    case.remove(&old).await;
    assert_eq!(
        case.data(&case.key(0, "settings")).await,
        json!({"old": "1"})
    );

    case.ready(&new).await;
    case.wait_data_everywhere("settings", json!({"new": "1"}))
        .await;
    assert_eq!(case.uids(CONFIG_MAP, "settings").await, before);
}

#[tokio::test]
async fn a_last_source_that_is_unlabelled_is_pruned_and_one_that_is_deleted_is_held_until_the_resource_goes()
 {
    for_both_kinds("last-source", async |case| {
        let (key, labels) = (case.source("shared"), json!({"share": case.name}));
        let source = labelled(config_map(&key, &[("a", "1")]), labels.clone());
        case.apply(&source).await;
        let resource = case.resource(json!([copies_of(CONFIG_MAP, &case.home(), labels)]));
        case.ready(&resource).await;
        let copy = case.key(1, "shared");
        case.label(CONFIG_MAP, &key, json!({"share": null})).await;
        case.wait_absent(CONFIG_MAP, &copy).await;
        case.wait_failed(&resource, "nothing to copy").await;

        case.apply(&source).await;
        case.wait_present(CONFIG_MAP, &copy).await;
        case.wait_ready(&resource).await;
        case.remove(&source).await;
        case.wait_failed(&resource, "tenant-replicator approve")
            .await;
        case.read(CONFIG_MAP, &copy).await;
        case.remove(&resource).await;
        case.assert_absent(CONFIG_MAP, &copy).await;
    })
    .await;
}

#[tokio::test]
async fn a_typo_is_held_though_a_replace_drops_the_annotations() {
    let case = Case::global("replaced").await;
    let resource = case.settings_resource("main", &[("a", "1")]);
    case.ready(&resource).await;
    let typo = json!({"tenantSelector": {"matchLabels": {"team": "replaecd"}}});
    let (kind, key) = (Kind::of(&resource), key_of(&resource));
    // The second one comes during the hold.
    for period in ["1h", "2h"] {
        let spec = merged(typo.clone(), json!({"resyncPeriod": period}));
        eventually("the replace to succeed", async || {
            let version = &case.read(kind, &key).await["metadata"]["resourceVersion"];
            let version = json!({"metadata": {"resourceVersion": version}});
            let body = merged(with_spec(resource.clone(), spec.clone()), version);
            case.request("PUT", &kind.path(&key), Some((e2e::client::JSON, &body)))
                .await
        })
        .await;
        case.wait_failed(&resource, "tenant-replicator approve")
            .await;
        case.wait_data_everywhere("settings", json!({"a": "1"}))
            .await;
    }
}

#[tokio::test]
async fn a_password_that_leaves_a_shared_secret_is_reported_as_disowned() {
    let case = Case::global("spared-key").await;
    let plain = raw_items(&[secret("login", &[("user", "app")])]);
    let password = generated(
        "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: '{{ randAlphaNum 24 }}'}}",
    );
    case.ready(&case.resource(json!([plain, password]))).await;
    let before = case.read(SECRET, &case.key(0, "login")).await;
    let resource = case.resource(json!([plain]));
    case.ready(&resource).await;
    case.wait_until(&resource, |live| {
        let mut history = elements(&live["status"]["history"]).iter();
        history.any(|entry| {
            entry["disowned"] == 3 && entry["cause"].to_string().contains("cannot be made again")
        })
    })
    .await;
    assert_eq!(
        case.read(SECRET, &case.key(0, "login")).await["data"],
        before["data"]
    );
}
