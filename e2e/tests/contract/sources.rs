//! Which objects are copied, where to, and what of them.

use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn placeholders_in_a_source_reference_are_filled_per_tenant_and_target() {
    for_both_kinds("filled", async |case| {
        for name in [case.name.clone(), format!("for-{}", case.namespace(1))] {
            case.apply(&config_map(&case.source(&name), &[("a", "1")]))
                .await;
        }
        let blocks = json!([
            copy_of(CONFIG_MAP, &case.source("{{tenant.name}}")),
            copy_of(CONFIG_MAP, &case.source("for-{{ namespace }}")),
        ]);
        case.ready(&case.resource(blocks)).await;
        case.wait_data_everywhere(&case.name, json!({"a": "1"}))
            .await;
        let own = format!("for-{}", case.namespace(1));
        assert_created(&case.read(CONFIG_MAP, &case.key(1, &own)).await);
        case.assert_absent(CONFIG_MAP, &case.key(2, &own)).await;
    })
    .await;
}

#[tokio::test]
async fn a_source_in_a_sibling_namespace_is_copied_to_the_others_and_never_written() {
    let case = Case::tenant("sibling").await;
    let key = case.key(1, "shared");
    let source = case.apply(&config_map(&key, &[("a", "1")])).await;
    case.ready(&adopting(case.resource(json!([copy_of(CONFIG_MAP, &key)]))))
        .await;
    for index in [0, 2] {
        assert_created(&case.read(CONFIG_MAP, &case.key(index, "shared")).await);
    }
    assert_eq!(case.read(CONFIG_MAP, &key).await, source);
}

#[tokio::test]
async fn a_replica_is_never_a_source() {
    let case = Case::global("echo").await;
    let item = labelled(config_map("made", &[]), json!({"echo": "yes"}));
    let first_only = json!({"kubernetes.io/metadata.name": case.namespace(0)});
    let maker = only_where(first_only, raw_items(&[item]));
    case.ready(&case.resource_named("maker", json!([maker])))
        .await;
    let real = config_map(&case.key(0, "real"), &[]);
    case.apply(&labelled(real, json!({"echo": "yes"}))).await;

    let block = copies_of(CONFIG_MAP, &case.namespace(0), json!({"echo": "yes"}));
    case.ready(&case.resource(json!([block]))).await;
    assert_created(&case.read(CONFIG_MAP, &case.key(1, "real")).await);
    case.assert_absent(CONFIG_MAP, &case.key(1, "made")).await;
}

#[tokio::test]
async fn a_copy_carries_no_finalizer_or_deletion_mark_of_its_source() {
    let case = Case::global("held").await;
    let key = case.source("held");
    let held = json!({"metadata": {"finalizers": [BLOCKER]}});
    case.apply(&merged(config_map(&key, &[("a", "1")]), held))
        .await;
    case.delete(CONFIG_MAP, &key).await;
    case.ready(&case.resource(json!([copy_of(CONFIG_MAP, &key)])))
        .await;
    let copy = case.read(CONFIG_MAP, &case.key(1, "held")).await;
    for field in [
        "finalizers",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ] {
        assert_eq!(copy["metadata"].get(field), None, "{field}");
    }
}

#[tokio::test]
async fn a_global_resource_refuses_a_cluster_scoped_source() {
    let case = Case::global("no-cluster-source").await;
    let role = case.apply(&cluster_role("no-cluster-source-role")).await;
    let reference =
        json!({"apiVersion": role["apiVersion"], "kind": "ClusterRole", "name": key_of(&role)});
    let resource = adopting(case.resource(json!([{"namespacedItems": [reference]}])));
    case.fails(&resource, "cluster-scoped kind").await;
    assert_eq!(case.read(CLUSTER_ROLE, &key_of(&role)).await, role);
}

#[tokio::test]
async fn of_two_sources_with_one_name_the_one_outside_tenants_wins_and_the_clash_is_reported() {
    let (case, neighbour) = (Case::global("clash").await, Case::global("a-clash").await);
    let rival = neighbour.key(0, "shared");
    for (key, from) in [(&rival, "tenant"), (&case.source("shared"), "platform")] {
        let source = config_map(key, &[("from", from)]);
        case.apply(&labelled(source, json!({"clash": "yes"}))).await;
    }
    let blocks = [neighbour.namespace(0), case.home()]
        .map(|namespace| copies_of(CONFIG_MAP, &namespace, json!({"clash": "yes"})));
    let resource = case.resource(json!(blocks));
    let live = case.ready(&resource).await;
    assert_eq!(condition(&live, "SourceClash")["status"], "True");
    case.wait_data_everywhere("shared", json!({"from": "platform"}))
        .await;

    case.delete(CONFIG_MAP, &rival).await;
    case.wait_until(&resource, |live| condition(live, "SourceClash").is_null())
        .await;
}

#[tokio::test]
async fn a_reference_without_an_api_version_means_v1() {
    let case = Case::global("core").await;
    case.apply(&config_map(&case.source("plain"), &[("a", "1")]))
        .await;
    let reference = json!({"kind": "ConfigMap", "namespace": case.home(), "name": "plain"});
    case.ready(&case.resource(json!([{"namespacedItems": [reference]}])))
        .await;
    assert_eq!(case.data(&case.key(1, "plain")).await, json!({"a": "1"}));
}

#[tokio::test]
async fn a_global_resource_reports_a_source_name_without_a_namespace() {
    let case = Case::global("unplaced").await;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "plain"});
    case.fails(
        &case.resource(json!([{"namespacedItems": [reference]}])),
        "namespace",
    )
    .await;
}

#[tokio::test]
async fn a_tenant_that_is_being_deleted_is_no_longer_served() {
    let case = Case::global("leaving").await;
    let resource = case.settings_resource("main", &[]);
    case.ready(&resource).await;
    case.patch(
        TENANT,
        &case.name,
        &json!({"metadata": {"finalizers": [BLOCKER]}}),
    )
    .await;
    case.delete(TENANT, &case.name).await;
    case.wait_absent_everywhere(CONFIG_MAP, "settings").await;
    let live = case
        .wait_until(&resource, |live| live["status"]["size"] == 0)
        .await;
    assert_eq!(live["status"].get("selectedTenants"), None);
}
