//! Objects that exist already, objects that two resources want, and deletion.

use e2e::prelude::*;

use crate::case::*;

async fn occupy(case: &Case) {
    for key in case.keys("settings") {
        case.create(&config_map(&key, &[("theirs", "0")])).await;
    }
}

#[tokio::test]
async fn deleting_a_resource_deletes_its_replicas() {
    for_both_kinds("pruned", async |case| {
        let resource = case.settings_resource("main", &[("a", "1")]);
        case.ready(&resource).await;
        case.wait_data_everywhere("settings", json!({"a": "1"}))
            .await;
        case.wait_until(&resource, has_finalizer).await;
        case.remove(&resource).await;
        case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
    })
    .await;
}

#[tokio::test]
async fn with_pruning_off_replicas_outlive_their_resource_unmanaged() {
    for_both_kinds("spared", async |case| {
        let resource = case.settings_resource("main", &[("a", "1")]);
        let resource = with_spec(resource, json!({"pruningOnDelete": false}));
        case.ready(&resource).await;
        case.wait_until(&resource, has_finalizer).await;
        case.remove(&resource).await;
        for key in case.keys("settings") {
            let left = case.read(CONFIG_MAP, &key).await;
            assert_eq!(left["data"], json!({"a": "1"}));
            assert_eq!(labels_of(&left), &json!({CREATED_BY: "replications"}));
            assert_eq!(claims(&left), Vec::<&str>::new());
        }
    })
    .await;
}

#[tokio::test]
async fn an_existing_object_is_not_touched_without_adopt_even_by_force() {
    for_both_kinds("taken", async |case| {
        occupy(&case).await;
        let before = case.read(CONFIG_MAP, &case.key(1, "settings")).await;
        for resource in [
            case.settings_resource("first", &[("a", "1")]),
            forcing(case.settings_resource("second", &[("b", "2")])),
        ] {
            let live = case
                .fails(&resource, "applying of 3 resources failed")
                .await;
            assert_eq!(entries(&live).len(), 3);
            for status in entries(&live).iter().map(|entry| &entry["status"]) {
                assert_eq!(status["status"], "False");
                assert_eq!(status.get("created"), None);
                let message = status["message"].as_str().unwrap();
                assert!(
                    message.ends_with("exists and cannot be adopted"),
                    "{message}"
                );
            }
            case.remove(&resource).await;
        }
        assert_eq!(
            case.read(CONFIG_MAP, &case.key(1, "settings")).await,
            before
        );
    })
    .await;
}

#[tokio::test]
async fn an_adopted_object_gains_fields_and_loses_only_those_again() {
    for_both_kinds("adopted", async |case| {
        occupy(&case).await;
        let resource = adopting(case.settings_resource("main", &[("a", "1")]));
        let live = case.ready(&resource).await;
        let key = case.key(1, "settings");
        let adopted = case.wait_data(&key, json!({"theirs": "0", "a": "1"})).await;
        assert_eq!(labels_of(&adopted), &json!({MANAGED_BY: "replications"}));
        assert_eq!(entries(&live)[0]["status"].get("created"), None);

        case.wait_until(&resource, has_finalizer).await;
        case.remove(&resource).await;
        let left = case.read(CONFIG_MAP, &key).await;
        assert_eq!(left["data"], json!({"theirs": "0"}));
        assert_eq!(labels_of(&left).get(MANAGED_BY), None);
    })
    .await;
}

#[tokio::test]
async fn two_resources_adopt_one_object() {
    let case = Case::tenant("co-adopted").await;
    occupy(&case).await;
    case.ready(&adopting(case.settings_resource("first", &[("a", "1")])))
        .await;
    case.ready(&adopting(case.settings_resource("second", &[("b", "2")])))
        .await;
    for key in case.keys("settings") {
        let object = case
            .wait_data(&key, json!({"theirs": "0", "a": "1", "b": "2"}))
            .await;
        assert_eq!(labels_of(&object).get(CREATED_BY), None);
    }
}

#[tokio::test]
async fn two_resources_share_a_new_object_without_adopt() {
    for_both_kinds("co-created", async |case| {
        let first = case.settings_resource("first", &[("a", "1")]);
        let second = case.settings_resource("second", &[("b", "2")]);
        tokio::join!(case.ready(&first), case.ready(&second));
        case.wait_data_everywhere("settings", json!({"a": "1", "b": "2"}))
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_second_value_for_one_field_fails_unless_it_is_forced() {
    for_both_kinds("rivals", async |case| {
        case.ready(&case.settings_resource("first", &[("a", "first")]))
            .await;
        let second = case.settings_resource("second", &[("a", "second")]);
        case.fails(&second, "applying of").await;
        case.assert_data_stays(&case.key(1, "settings"), json!({"a": "first"}))
            .await;

        case.ready(&forcing(second)).await;
        case.wait_data_everywhere("settings", json!({"a": "second"}))
            .await;
        case.assert_data_stays(&case.key(1, "settings"), json!({"a": "second"}))
            .await;
    })
    .await;
}

#[tokio::test]
async fn an_object_with_the_legacy_label_counts_as_created() {
    let case = Case::tenant("legacy-label").await;
    let key = case.key(1, "settings");
    let legacy = json!({LEGACY_LABEL: "0", TENANT_LABEL: case.name});
    case.create(&labelled(config_map(&key, &[("a", "1")]), legacy))
        .await;
    case.ready(&case.settings_resource("main", &[("a", "1"), ("b", "2")]))
        .await;
    let object = case.wait_data(&key, json!({"a": "1", "b": "2"})).await;
    assert_created(&object);
    assert_eq!(labels_of(&object)[TENANT_LABEL], case.name);
    assert_eq!(labels_of(&object).get(LEGACY_LABEL), None);
}

#[tokio::test]
async fn field_managers_are_named_after_resource_target_and_item() {
    let case = Case::global("solar").await;
    case.apply(&config_map(&case.source("settings"), &[("a", "1")]))
        .await;
    let resource = case.resource(json!([copy_of(CONFIG_MAP, &case.source("settings"))]));
    case.ready(&merged(
        resource,
        json!({"metadata": {"name": "pull-secrets"}}),
    ))
    .await;
    let copy = case.wait_present(CONFIG_MAP, "solar-1/settings").await;
    assert_eq!(appliers(&copy), ["32jvux6bbvgr0/solar-1/solar/replica/"]);
}
