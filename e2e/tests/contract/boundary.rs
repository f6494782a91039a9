//! A TenantResource stays inside its tenant by every route, although its account may do anything.

use e2e::prelude::*;

use crate::case::*;

const CROSSING: &str = "cross-namespace selection is not allowed";

#[tokio::test]
async fn no_reference_reaches_another_tenant() {
    let (case, victim) = (Case::tenant("near").await, Case::tenant("near-by").await);
    case.apply(&context_secret(&victim.key(0, "private"))).await;
    for (name, block) in [
        ("named", copy_of(SECRET, "near-by-0/private")),
        ("selected", copies_of(SECRET, "near-by-0", json!({}))),
        (
            "placeholder",
            copy_of(SECRET, "{{tenant.name}}-by-0/private"),
        ),
        ("context", counting_secrets_of("near-by-0")),
        (
            "context-placeholder",
            counting_secrets_of("{{ tenant.name }}-by-0"),
        ),
    ] {
        case.fails(&case.resource_named(name, json!([block])), CROSSING)
            .await;
    }
    case.assert_absent_everywhere(SECRET, "private").await;
    case.assert_absent_everywhere(CONFIG_MAP, "count").await;
}

#[tokio::test]
async fn an_empty_source_namespace_means_the_resources_own_and_never_all() {
    let case = Case::tenant("blank").await;
    for key in ["blank-0/own", "blank-system/foreign"] {
        case.apply(&labelled(secret(key, &[]), json!({"blank": "yes"})))
            .await;
    }
    for namespace in ["", "{{ unknown }}"] {
        let block = copies_of(SECRET, namespace, json!({"blank": "yes"}));
        case.ready(&case.resource(json!([block]))).await;
        assert_created(&case.read(SECRET, "blank-1/own").await);
        case.assert_absent_everywhere(SECRET, "foreign").await;
    }
}

#[tokio::test]
async fn a_name_is_never_a_path() {
    let case = Case::tenant("paths").await;
    case.apply(&secret("paths-system/private", &[("k", "v")]))
        .await;
    let reading = copy_of(SECRET, "paths-0/../../paths-system/secrets/private");
    let mut item = config_map("x", &[]);
    item["metadata"]["name"] = "../../paths-system/configmaps/planted".into();
    for (name, block, cause) in [
        ("read", reading, "not a valid name"),
        ("write", raw_items(&[item]), "contain / or %"),
    ] {
        case.fails(&case.resource_named(name, json!([block])), cause)
            .await;
    }
    case.assert_absent_everywhere(SECRET, "private").await;
    case.assert_absent(CONFIG_MAP, "paths-system/planted").await;
}

#[tokio::test]
async fn cluster_scoped_context_is_refused() {
    let case = Case::tenant("wide-context").await;
    let context = json!({"context": {"resources": [{"apiVersion": "v1", "kind": "Namespace"}]}});
    let block = merged(generated_map("out", "a: b"), context);
    case.fails(
        &case.resource(json!([block])),
        "cluster-scoped kind v1/Namespace is not allowed",
    )
    .await;
    case.assert_absent_everywhere(CONFIG_MAP, "out").await;
}

#[tokio::test]
async fn neither_a_namespace_field_nor_a_list_smuggles_a_cluster_scoped_object() {
    let case = Case::tenant("smuggled").await;
    let list = json!({
        "apiVersion": "v1", "kind": "List", "metadata": {"name": "list"},
        "items": [cluster_role("smuggled-role")],
    });
    for (name, item, cause) in [
        (
            "placed",
            cluster_role("smuggled-0/smuggled-role"),
            "ClusterRole is not allowed",
        ),
        ("listed", list, "v1/List"),
    ] {
        let blocks = json!([
            raw_items(std::slice::from_ref(&item)),
            generated(&item.to_string())
        ]);
        case.fails(&case.resource_named(name, blocks), cause).await;
    }
    case.assert_absent(CLUSTER_ROLE, "smuggled-role").await;
}

#[tokio::test]
async fn a_namespace_selector_cannot_widen_the_tenant() {
    let (case, victim) = (
        Case::tenant("widened").await,
        Case::tenant("widened-to").await,
    );
    let block = only_where(json!({TENANT_LABEL: victim.name}), raw_map("settings", &[]));
    assert_eq!(
        case.ready(&case.resource(json!([block]))).await["status"]["size"],
        0
    );
    victim
        .assert_absent_everywhere(CONFIG_MAP, "settings")
        .await;
}

#[tokio::test]
async fn forged_status_entries_prune_nothing_outside_the_tenant() {
    let (case, victim) = (
        Case::tenant("forger").await,
        Case::global("forged-on").await,
    );
    let marks = json!({CREATED_BY: "replications", MANAGED_BY: "replications", LEGACY_LABEL: "0"});
    let foreign = case
        .create(&labelled(
            config_map(&victim.key(0, "theirs"), &[]),
            marks.clone(),
        ))
        .await;
    let role = case
        .create(&labelled(cluster_role("forged-on-role"), marks))
        .await;
    let resource = case.settings_resource("main", &[]);
    case.apply(&with_spec(resource.clone(), json!({"cordoned": true})))
        .await;
    let status = json!({"type": "Ready", "status": "True", "created": true});
    let forged = json!([
        {"version": "v1", "kind": "ConfigMap", "namespace": "forged-on-0", "name": "theirs", "status": status},
        {"group": "rbac.authorization.k8s.io", "version": "v1", "kind": "ClusterRole",
         "namespace": "forger-0", "name": "forged-on-role", "status": status},
    ]);
    let patch = json!({"status": {"size": 2, "processedItems": forged}});
    case.patch_status(TENANT_RESOURCE, &key_of(&resource), &patch)
        .await;
    case.ready(&resource).await;
    case.remove(&resource).await;
    for object in [foreign, role] {
        assert_eq!(case.read(Kind::of(&object), &key_of(&object)).await, object);
    }
}

#[tokio::test]
async fn a_source_stops_flowing_when_its_namespace_leaves_the_tenant() {
    let case = Case::tenant("moved-out").await;
    let source = config_map(&case.key(2, "shared"), &[("v", "1")]);
    case.apply(&source).await;
    let resource = case.resource(json!([copy_of(CONFIG_MAP, &key_of(&source))]));
    case.ready(&resource).await;
    let leave = json!({"metadata": {"labels": {TENANT_LABEL: null}, "ownerReferences": null}});
    case.patch(NAMESPACE, &case.namespace(2), &leave).await;
    case.wait_failed(&resource, CROSSING).await;
    case.edit(&source, json!({"data": {"v": "2"}})).await;
    case.assert_data_stays(&case.key(1, "shared"), json!({"v": "1"}))
        .await;
}

#[tokio::test]
async fn a_tenant_resource_never_overrides_a_global_one() {
    let case = Case::tenant("outranked").await;
    let platform = case.other_kind();
    // The tenant is there first, and uses every setting that it has.
    let insistent = |data| forcing(adopting(case.settings_resource("main", data)));
    case.ready(&insistent(&[("k", "tenant")])).await;
    platform
        .ready(&platform.settings_resource("platform", &[("k", "platform")]))
        .await;
    case.wait_data_everywhere("settings", json!({"k": "platform"}))
        .await;

    let resource = insistent(&[("k", "tenant"), ("extra", "1")]);
    case.fails(&resource, "applying of").await;
    case.assert_data_stays(&case.key(1, "settings"), json!({"k": "platform"}))
        .await;
    let uids = case.uids(CONFIG_MAP, "settings").await;
    case.remove(&resource).await;
    assert_eq!(case.uids(CONFIG_MAP, "settings").await, uids);
    assert_eq!(
        case.data(&case.key(1, "settings")).await,
        json!({"k": "platform"})
    );
}

#[tokio::test]
async fn a_tenant_resource_outside_any_tenant_is_not_ready() {
    let case = Case::tenant("homeless").await;
    let resource = tenant_resource("homeless-system/main", json!([raw_map("settings", &[])]));
    case.fails(&resource, "does not belong to a tenant").await;
    case.assert_absent(CONFIG_MAP, "homeless-system/settings")
        .await;
}

#[tokio::test]
async fn a_tenant_resource_is_cleaned_up_after_its_tenant_is_gone() {
    let case = Case::tenant("bereft").await;
    let resource = case.settings_resource("main", &[]);
    case.ready(&resource).await;
    case.remove(&tenant("bereft")).await;
    case.wait_failed(&resource, "Tenant bereft not found").await;
    case.remove(&resource).await;
    case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
}
