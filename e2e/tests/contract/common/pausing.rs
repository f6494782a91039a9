//! `cordoned`, `dependsOn` and the request annotation.

use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn a_cordoned_resource_changes_nothing_until_it_is_released() {
    for_both_kinds("cordon", async |case| {
        case.ready(&case.resource(json!([raw_map("old", &[("a", "1")])])))
            .await;
        let changed = case.resource(json!([raw_map("new", &[("a", "2")])]));
        case.apply(&with_spec(changed.clone(), json!({"cordoned": true})))
            .await;
        let live = case
            .wait_until(&changed, |live| {
                condition(live, "Cordoned")["status"] == "True"
            })
            .await;
        assert_eq!(entries(&live)[0]["name"], "old");
        case.assert_stays_absent(CONFIG_MAP, &case.key(1, "new"))
            .await;
        assert_eq!(case.data(&case.key(1, "old")).await, json!({"a": "1"}));

        let live = case.ready(&changed).await;
        assert_eq!(condition(&live, "Cordoned")["reason"], "Active");
        case.wait_data_everywhere("new", json!({"a": "2"})).await;
        case.wait_absent_everywhere(CONFIG_MAP, "old").await;
    })
    .await;
}

#[tokio::test]
async fn deletion_ignores_a_cordon_and_a_missing_dependency() {
    let case = Case::global("regardless").await;
    let resource = case.settings_resource("main", &[]);
    case.ready(&resource).await;
    case.wait_until(&resource, has_finalizer).await;
    let paused = json!({"cordoned": true, "dependsOn": [{"name": "missing"}]});
    case.edit(&resource, json!({"spec": paused})).await;
    case.remove(&resource).await;
    case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
}

#[tokio::test]
async fn a_dependant_waits_until_its_dependency_exists_and_is_ready() {
    for_both_kinds("depends", async |case| {
        let name = format!("{}-base", case.name);
        let dependant = depending_on(&name, case.settings_resource("main", &[("a", "1")]));
        case.fails(&dependant, &format!("dependency {name} not found"))
            .await;

        let broken = case.resource_named("base", json!([generated("{{ broken")]));
        case.fails(&broken, "error running generator").await;
        case.wait_failed(&dependant, &format!("dependency {name} not ready"))
            .await;
        case.assert_absent_everywhere(CONFIG_MAP, "settings").await;

        case.ready(&case.resource_named("base", json!([raw_map("base", &[])])))
            .await;
        case.wait_ready(&dependant).await;
        case.wait_data_everywhere("settings", json!({"a": "1"}))
            .await;
    })
    .await;
}

#[tokio::test]
async fn the_request_annotation_is_removed_even_when_cordoned() {
    let case = Case::global("requested").await;
    let resource = case.settings_resource("main", &[]);
    case.ready(&resource).await;
    for cordoned in [false, true] {
        let request = json!({"annotations": {REQUESTED_AT: "now"}});
        case.edit(
            &resource,
            json!({"metadata": request, "spec": {"cordoned": cordoned}}),
        )
        .await;
        case.wait_until(&resource, |live| {
            live["metadata"]["annotations"].get(REQUESTED_AT).is_none()
        })
        .await;
    }
}
