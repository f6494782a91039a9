//! Several items, targets or resources on one object.

use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn reordering_items_recreates_nothing() {
    let case = Case::global("reordered").await;
    let (a, b) = (
        config_map("a", &[("k", "a")]),
        config_map("b", &[("k", "b")]),
    );
    case.ready(&case.resource(json!([raw_items(&[a.clone(), b.clone()])])))
        .await;
    let uids = case.uids(CONFIG_MAP, "a").await;

    let changed = config_map("a", &[("other", "a")]);
    case.ready(&case.resource(json!([raw_items(&[b, changed])])))
        .await;
    case.wait_data_everywhere("a", json!({"other": "a"})).await;
    assert_eq!(case.uids(CONFIG_MAP, "a").await, uids);
}

#[tokio::test]
async fn removing_one_of_two_items_withdraws_its_fields_only() {
    let case = Case::global("one-item").await;
    let (a, b) = (
        raw_map("settings", &[("a", "1")]),
        raw_map("settings", &[("b", "2")]),
    );
    case.ready(&case.resource(json!([a, b]))).await;
    let uids = case.uids(CONFIG_MAP, "settings").await;
    case.ready(&case.resource(json!([a]))).await;
    case.wait_data_everywhere("settings", json!({"a": "1"}))
        .await;
    assert_created(&case.read(CONFIG_MAP, &case.key(1, "settings")).await);
    assert_eq!(case.uids(CONFIG_MAP, "settings").await, uids);
}

#[tokio::test]
async fn a_shared_object_goes_with_its_last_resource() {
    for_both_kinds("last-out", async |case| {
        let first = case.settings_resource("first", &[("a", "1")]);
        let second = case.settings_resource("second", &[("b", "2")]);
        case.ready(&first).await;
        case.ready(&second).await;
        let uids = case.uids(CONFIG_MAP, "settings").await;

        case.remove(&first).await;
        let left = case.read(CONFIG_MAP, &case.key(1, "settings")).await;
        assert_eq!(left["data"], json!({"b": "2"}));
        assert_created(&left);
        assert_eq!(case.uids(CONFIG_MAP, "settings").await, uids);

        case.remove(&second).await;
        case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
    })
    .await;
}

#[tokio::test]
async fn disowning_leaves_the_label_that_another_resource_needs() {
    let case = Case::global("co-owned").await;
    let leaving = case.settings_resource("leaving", &[("a", "1")]);
    let leaving = with_spec(leaving, json!({"pruningOnDelete": false}));
    case.ready(&leaving).await;
    case.ready(&case.settings_resource("staying", &[("b", "2")]))
        .await;
    let mut changes = case.watch(&CONFIG_MAP.within(&case.namespace(1))).await;
    case.remove(&leaving).await;
    let left = changes.next().await.object;
    assert_eq!(left["data"], json!({"a": "1", "b": "2"}));
    assert_eq!(claims(&left).len(), 1);
    assert_created(&left);
}

#[tokio::test]
async fn with_pruning_off_a_removed_item_is_disowned() {
    let case = Case::global("let-go").await;
    let keeping = |blocks| with_spec(case.resource(blocks), json!({"pruningOnDelete": false}));
    case.ready(&keeping(json!([raw_map("settings", &[("a", "1")])])))
        .await;
    case.ready(&keeping(json!([]))).await;
    let key = case.key(1, "settings");
    let left = case
        .wait_for(CONFIG_MAP, &key, |left| claims(left).is_empty())
        .await;
    assert_eq!(left["data"], json!({"a": "1"}));
}

#[tokio::test]
async fn a_cluster_scoped_object_goes_with_its_last_target() {
    let case = Case::global("counted").await;
    let on = json!({"wanted": "yes"});
    for index in [0, 1] {
        case.label(NAMESPACE, &case.namespace(index), on.clone())
            .await;
    }
    let block = only_where(on, raw_items(&[cluster_role("counted-role")]));
    let resource = case.resource(json!([block]));
    case.apply(&resource).await;
    case.wait_until(&resource, |live| live["status"]["size"] == 2)
        .await;
    let uid = case.wait_present(CLUSTER_ROLE, "counted-role").await["metadata"]["uid"].take();

    case.label(NAMESPACE, &case.namespace(0), json!({"wanted": null}))
        .await;
    consistently(QUIET, "the role to stay", async || {
        case.read(CLUSTER_ROLE, "counted-role").await["metadata"]["uid"] == uid
    })
    .await;

    case.label(NAMESPACE, &case.namespace(1), json!({"wanted": null}))
        .await;
    case.wait_absent(CLUSTER_ROLE, "counted-role").await;
}

#[tokio::test]
async fn of_two_forcing_resources_the_older_wins_and_the_other_reports_it() {
    let case = Case::global("both-force").await;
    let older = forcing(case.settings_resource("b", &[("k", "older")]));
    case.ready(&older).await;
    // Ages are in seconds, and among equals the name would decide the other way.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let younger = forcing(case.settings_resource("a", &[("k", "younger")]));
    case.fails(&younger, "applying of").await;
    case.wait_data_everywhere("settings", json!({"k": "older"}))
        .await;
    case.assert_data_stays(&case.key(1, "settings"), json!({"k": "older"}))
        .await;

    case.remove(&older).await;
    case.wait_ready(&younger).await;
    case.wait_data_everywhere("settings", json!({"k": "younger"}))
        .await;
}

#[tokio::test]
async fn a_winner_that_gives_up_force_loses_the_field_at_once() {
    let case = Case::global("unforced").await;
    let first = case.settings_resource("a", &[("k", "first")]);
    case.ready(&forcing(first.clone())).await;
    let second = forcing(case.settings_resource("b", &[("k", "second")]));
    case.fails(&second, "applying of 3").await;

    case.apply(&first).await;
    case.wait_data_everywhere("settings", json!({"k": "second"}))
        .await;
    case.wait_ready(&second).await;
    case.wait_failed(&first, "conflict with").await;
}

#[tokio::test]
async fn on_an_adopted_object_only_force_takes_a_field_from_its_owner() {
    let case = Case::global("contested").await;
    let key = case.key(1, "settings");
    case.create(&config_map(&key, &[("k", "theirs")])).await;
    let resource = adopting(case.settings_resource("main", &[("k", "ours")]));
    case.fails(&resource, "applying of 1 resources failed")
        .await;
    assert_eq!(case.data(&key).await, json!({"k": "theirs"}));
    case.ready(&forcing(resource)).await;
    assert_eq!(case.data(&key).await, json!({"k": "ours"}));
}
