//! An object that an operator has made of a replica, with the replica's marks, is not ours.
//! A ConfigMap stands for the ExternalSecret.

use e2e::prelude::*;

use crate::case::*;

/// The Secret that an operator makes of `parent`.
fn product(parent: &Value, name: &str, owned: bool) -> Value {
    let of = &parent["metadata"];
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": of["name"], "uid": of["uid"], "controller": true});
    let mut labels = of["labels"].clone();
    labels["made"] = "yes".into();
    let metadata = json!({
        "labels": labels, "annotations": of["annotations"], "ownerReferences": owned.then_some([owner]),
    });
    let key = format!("{}/{name}", of["namespace"].as_str().unwrap());
    merged(
        secret(&key, &[("value", "one")]),
        json!({"metadata": metadata}),
    )
}

/// The same with its claims spelt as before 0.3.0.
fn kindless(mut object: Value) -> Value {
    let annotations = object["metadata"]["annotations"].as_object_mut().unwrap();
    for (_, claim) in annotations
        .iter_mut()
        .filter(|(key, _)| key.starts_with(CLAIM_PREFIX))
    {
        *claim = claim.as_str().unwrap().replace(" ConfigMap ", " ").into();
    }
    object
}

#[tokio::test]
async fn an_operators_product_is_never_pruned() {
    let case = Case::global("product").await;
    let items = ["new", "old", "unowned"].map(|name| config_map(name, &[]));
    let resource = case.resource(json!([
        raw_items(&items),
        raw_items(&[secret("ours", &[])])
    ]));
    case.ready(&resource).await;
    let parent = async |name| case.read(CONFIG_MAP, &case.key(0, name)).await;
    let mut made = Vec::new();
    for secret in [
        product(&parent("new").await, "new", false),
        kindless(product(&parent("old").await, "old", true)),
        kindless(product(&parent("unowned").await, "unowned", false)),
    ] {
        made.push(case.create(&secret).await);
    }
    // One watch shows them all, so the repair comes after they have been seen.
    case.delete(SECRET, &case.key(0, "ours")).await;
    case.wait_present(SECRET, &case.key(0, "ours")).await;
    case.remove(&resource).await;
    case.assert_absent_everywhere(SECRET, "ours").await;
    for secret in made {
        assert_eq!(case.get(SECRET, &key_of(&secret)).await, Some(secret));
    }
}

#[tokio::test]
async fn an_operators_product_is_a_source_and_is_not_taken_over() {
    let case = Case::global("product-source").await;
    let items = ["named", "selected"].map(|name| config_map(name, &[]));
    case.ready(&case.resource(json!([raw_items(&items)]))).await;
    let parent = async |name| case.read(CONFIG_MAP, &case.key(0, name)).await;
    let named = kindless(product(&parent("named").await, "named", true));
    case.create(&labelled(named, json!({"made": null}))).await;
    let selected = product(&parent("selected").await, "renamed", false);
    case.create(&selected).await;

    let by_label =
        json!({"apiVersion": "v1", "kind": "Secret", "selector": {"matchLabels": {"made": "yes"}}});
    let whole = json!({"apiVersion": "v1", "kind": "Secret", "namespace": case.namespace(0)});
    for (block, name) in [
        (copy_of(SECRET, &case.key(0, "named")), "named"),
        (json!({"namespacedItems": [by_label]}), "renamed"),
        (json!({"namespacedItems": [whole]}), "renamed"),
    ] {
        let copier = case.resource_named("copier", json!([block]));
        case.ready(&copier).await;
        let copy = case.read(SECRET, &case.key(1, name)).await;
        assert_eq!(secret_value(&copy, "value").as_deref(), Some("one"));
        assert_eq!(claims(&copy).len(), 1);
        case.remove(&copier).await;
    }

    let rival = case.resource_named("rival", json!([raw_items(&[secret("renamed", &[])])]));
    case.fails(&rival, "cannot be adopted").await;
    case.remove(&rival).await;
    assert_eq!(
        case.read(SECRET, &key_of(&selected)).await["data"],
        selected["data"]
    );
}
