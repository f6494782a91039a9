//! What copies, raw items, generators and context produce.

use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn every_replica_follows_an_edited_raw_item() {
    for_both_kinds("edited", async |case| {
        case.ready(&case.settings_resource("main", &[("a", "1"), ("b", "1")]))
            .await;
        let live = case
            .ready(&case.settings_resource("main", &[("a", "2")]))
            .await;
        for key in case.keys("settings") {
            assert_created(&case.wait_data(&key, json!({"a": "2"})).await);
        }
        assert_eq!(live["status"]["size"], 3);
        for entry in entries(&live) {
            assert_eq!(entry["origin"], "0/raw-0");
            assert_eq!(entry["tenant"], case.name);
            assert_eq!(entry["status"]["created"], true);
            assert_eq!(entry["status"]["status"], "True");
            assert!(entry["status"]["lastApply"].is_string(), "{entry}");
        }
    })
    .await;
}

#[tokio::test]
async fn an_item_lands_in_its_target_whatever_namespace_it_names() {
    for_both_kinds("stray", async |case| {
        let blocks = json!([
            raw_map("kube-system/stray-raw", &[("a", "1")]),
            generated(&config_map("kube-system/stray-made", &[("a", "1")]).to_string()),
        ]);
        case.ready(&case.resource(blocks)).await;
        for name in ["stray-raw", "stray-made"] {
            case.wait_data_everywhere(name, json!({"a": "1"})).await;
            case.assert_absent(CONFIG_MAP, &format!("kube-system/{name}"))
                .await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_raw_item_and_a_generator_fill_one_object() {
    for_both_kinds("joint", async |case| {
        let block = merged(
            raw_map("both", &[("raw", "1")]),
            generated_map("both", "made: '2'"),
        );
        let live = case.ready(&case.resource(json!([block]))).await;
        case.wait_data_everywhere("both", json!({"raw": "1", "made": "2"}))
            .await;
        assert_eq!(live["status"]["size"], 6);
    })
    .await;
}

#[tokio::test]
async fn a_generator_sees_its_tenant_and_namespace() {
    let case = Case::tenant("names").await;
    let data = r#"at: "{{ .tenant.metadata.name }}/{{ .namespace.metadata.name }}""#;
    let live = case
        .ready(&case.resource(json!([generated_map("names", data)])))
        .await;
    for index in 0..3 {
        let expected = json!({"at": format!("names/names-{index}")});
        case.wait_data(&case.key(index, "names"), expected).await;
    }
    assert_eq!(entries(&live)[0]["origin"], "0/generator-0-0");
}

#[tokio::test]
async fn additional_metadata_is_substituted_and_wins_over_the_item() {
    let case = Case::global("extra").await;
    let item = labelled(
        config_map("settings", &[]),
        json!({"owner": "item", "own": "kept"}),
    );
    let extra = json!({"additionalMetadata": {
        "labels": {"owner": "{{tenant.name}}"},
        "annotations": {"example.com/{{ namespace }}": "here"},
    }});
    case.ready(&case.resource(json!([merged(raw_items(&[item]), extra)])))
        .await;
    let replica = case
        .wait_present(CONFIG_MAP, &case.key(1, "settings"))
        .await;
    assert_eq!(labels_of(&replica)["owner"], "extra");
    assert_eq!(labels_of(&replica)["own"], "kept");
    assert_eq!(
        replica["metadata"]["annotations"]["example.com/extra-1"],
        "here"
    );
}

#[tokio::test]
async fn context_from_one_namespace_reaches_every_target() {
    for_both_kinds("fixed", async |case| {
        case.apply_all(&[
            context_secret(&case.source("one")),
            context_secret(&case.source("two")),
            secret(&case.source("unlabelled"), &[]),
        ])
        .await;
        case.ready(&case.resource(json!([counting_secrets_of(&case.home())])))
            .await;
        case.wait_data_everywhere("count", json!({"count": "2"}))
            .await;
    })
    .await;
}

#[tokio::test]
async fn the_namespace_placeholder_and_unknown_ones_both_mean_the_targets_own_context() {
    let case = Case::tenant("own").await;
    for key in [case.key(0, "one"), case.key(0, "two"), case.key(1, "one")] {
        case.apply(&context_secret(&key)).await;
    }
    for placeholder in ["{{ namespace }}", "{{.namespace}}", "{{ unknown }}"] {
        let resource = case.resource(json!([counting_secrets_of(placeholder)]));
        case.ready(&resource).await;
        for (key, count) in case.keys("count").iter().zip(["2", "1", "0"]) {
            case.wait_data(key, json!({"count": count})).await;
        }
        case.remove(&resource).await;
    }
}

#[tokio::test]
async fn a_copy_loses_the_label_that_selected_it_and_keeps_the_others() {
    for_both_kinds("copied", async |case| {
        let source = secret(&case.source("regcred"), &[("token", "one")]);
        case.apply(&labelled(source, json!({"share": "yes", "colour": "red"})))
            .await;
        let block = copies_of(SECRET, &case.home(), json!({"share": "yes"}));
        let live = case.ready(&case.resource(json!([block]))).await;
        let copy = case.wait_present(SECRET, &case.key(1, "regcred")).await;
        assert_eq!(secret_value(&copy, "token").as_deref(), Some("one"));
        let labels =
            json!({"colour": "red", CREATED_BY: "replications", MANAGED_BY: "replications"});
        assert_eq!(labels_of(&copy), &labels);
        assert_eq!(entries(&live)[0]["origin"], "replica");
    })
    .await;
}

#[tokio::test]
async fn a_missing_named_source_is_an_error_only_if_it_is_not_optional() {
    let case = Case::global("optional").await;
    let mut block = copy_of(CONFIG_MAP, &case.source("late"));
    case.apply(&config_map(&case.source("early"), &[])).await;
    let beside_another = json!([block, copy_of(CONFIG_MAP, &case.source("early"))]);
    assert_eq!(
        case.ready(&case.resource(beside_another)).await["status"]["size"],
        3
    );

    block["namespacedItems"][0]["optional"] = false.into();
    let resource = case.resource(json!([block]));
    case.fails(&resource, "failed to get ConfigMap/late").await;

    case.apply(&config_map(&case.source("late"), &[("a", "1")]))
        .await;
    case.wait_ready(&resource).await;
    case.wait_data_everywhere("late", json!({"a": "1"})).await;
}
