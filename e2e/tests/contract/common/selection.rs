//! Which tenants and namespaces are served, and what happens when they no longer are.

use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn only_the_selected_tenant_is_served() {
    let (case, other) = (Case::global("chosen").await, Case::global("passed").await);
    let live = case
        .ready(&case.settings_resource("main", &[("a", "1")]))
        .await;
    case.wait_data_everywhere("settings", json!({"a": "1"}))
        .await;
    other.assert_absent_everywhere(CONFIG_MAP, "settings").await;
    case.assert_absent(CONFIG_MAP, &case.source("settings"))
        .await;
    assert_eq!(live["status"]["selectedTenants"], json!(["chosen"]));
}

#[tokio::test]
async fn a_replica_follows_the_label_that_the_namespace_selector_names() {
    let case = Case::global("ns-label").await;
    let [first, second, third] = case.keys("settings");
    for index in [0, 1] {
        case.label(NAMESPACE, &case.namespace(index), json!({"stage": "prod"}))
            .await;
    }
    let block = only_where(json!({"stage": "prod"}), raw_map("settings", &[("a", "1")]));
    case.ready(&case.resource(json!([block]))).await;
    case.wait_present(CONFIG_MAP, &first).await;
    case.wait_present(CONFIG_MAP, &second).await;
    case.assert_absent(CONFIG_MAP, &third).await;

    case.label(NAMESPACE, &case.namespace(1), json!({"stage": null}))
        .await;
    case.wait_absent(CONFIG_MAP, &second).await;
    assert_eq!(case.data(&first).await, json!({"a": "1"}));
}

#[tokio::test]
async fn narrowing_the_tenant_selector_prunes_the_dropped_tenant_only() {
    let (kept, dropped) = (Case::global("kept").await, Case::global("dropped").await);
    let narrow = kept.settings_resource("main", &[("a", "1")]);
    let both = json!([{"key": "team", "operator": "In", "values": ["kept", "dropped"]}]);
    let selector = json!({"matchLabels": null, "matchExpressions": both});
    kept.ready(&with_spec(
        narrow.clone(),
        json!({"tenantSelector": selector}),
    ))
    .await;
    dropped
        .wait_data_everywhere("settings", json!({"a": "1"}))
        .await;
    let uids = kept.uids(CONFIG_MAP, "settings").await;

    kept.ready(&narrow).await;
    dropped.wait_absent_everywhere(CONFIG_MAP, "settings").await;
    assert_eq!(kept.uids(CONFIG_MAP, "settings").await, uids);
}

#[tokio::test]
async fn a_terminating_namespace_is_skipped_and_the_others_are_served() {
    for_both_kinds("ending", async |case| {
        let ending = case.namespace(2);
        case.patch(
            NAMESPACE,
            &ending,
            &json!({"metadata": {"finalizers": [BLOCKER]}}),
        )
        .await;
        case.delete(NAMESPACE, &ending).await;
        let resource = case.settings_resource("main", &[("a", "1")]);
        case.ready(&resource).await;
        let live = case
            .wait_until(&resource, |live| live["status"]["size"] == 2)
            .await;
        assert!(
            entries(&live)
                .iter()
                .all(|entry| entry["namespace"] != ending)
        );
        case.wait_data(&case.key(1, "settings"), json!({"a": "1"}))
            .await;
        case.assert_absent(CONFIG_MAP, &case.key(2, "settings"))
            .await;
    })
    .await;
}

#[tokio::test]
async fn scope_tenant_renders_once_per_tenant_where_the_item_says() {
    let case = Case::global("per-tenant").await;
    let item = raw_map(
        "{{tenant.name}}-system/about",
        &[("tenant", "{{ tenant.name }}")],
    );
    let resource = case.resource(json!([item]));
    let live = case
        .ready(&with_spec(resource, json!({"scope": "Tenant"})))
        .await;
    assert_eq!(
        case.data(&case.source("about")).await,
        json!({"tenant": "per-tenant"})
    );
    assert_eq!(live["status"]["size"], 1);
    assert_eq!(entries(&live)[0]["tenant"], "per-tenant");
}

#[tokio::test]
async fn outside_scope_namespace_an_item_without_a_namespace_fails() {
    let case = Case::global("nowhere").await;
    for scope in ["Tenant", "None"] {
        let resource = case.settings_resource(&scope.to_lowercase(), &[("a", "1")]);
        case.fails(&with_spec(resource, json!({"scope": scope})), "")
            .await;
    }
    case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
    case.assert_absent(CONFIG_MAP, "default/settings").await;
}

#[tokio::test]
async fn scope_none_makes_raw_and_generated_cluster_scoped_objects_once() {
    let case = Case::global("once").await;
    let blocks = json!([
        raw_items(&[cluster_role("once-raw")]),
        generated(&cluster_role("once-generated").to_string()),
    ]);
    let live = case
        .ready(&with_spec(case.resource(blocks), json!({"scope": "None"})))
        .await;
    for name in ["once-raw", "once-generated"] {
        assert_created(&case.read(CLUSTER_ROLE, name).await);
    }
    assert_eq!(entries(&live).len(), 2);
    for entry in entries(&live) {
        assert_eq!(entry.get("namespace"), None);
        assert_eq!(entry["tenant"], "None");
        assert_eq!(entry["status"]["status"], "True");
        assert_eq!(entry["status"]["clusterScoped"], true);
    }
}
