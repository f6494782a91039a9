//! What a TenantResource is refused, although its account may do anything.

use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn a_tenant_resource_cannot_emit_a_cluster_scoped_kind() {
    let case = Case::tenant("cluster-wide").await;
    let role = cluster_role("cluster-wide-role");
    let source =
        json!({"apiVersion": CLUSTER_ROLE.api_version, "kind": "ClusterRole", "name": "view"});
    for (name, block) in [
        ("raw", raw_items(std::slice::from_ref(&role))),
        ("generated", generated(&role.to_string())),
        ("copied", json!({"namespacedItems": [source]})),
    ] {
        let refusal = "cluster-scoped kind rbac.authorization.k8s.io/v1/ClusterRole is not allowed";
        case.fails(&case.resource_named(name, json!([block])), refusal)
            .await;
    }
    case.assert_absent(CLUSTER_ROLE, "cluster-wide-role").await;
}

#[tokio::test]
async fn a_tenant_resource_cannot_read_a_namespace_outside_its_tenant() {
    let case = Case::tenant("outside").await;
    case.apply(&context_secret("kube-system/outside")).await;
    for (name, block) in [
        ("context", counting_secrets_of("kube-system")),
        ("copied", copy_of(SECRET, "kube-system/outside")),
    ] {
        let resource = case.resource_named(name, json!([block]));
        case.fails(&resource, "cross-namespace selection is not allowed")
            .await;
        case.wait_failed(&resource, "kube-system").await;
    }
    case.assert_absent_everywhere(CONFIG_MAP, "count").await;
    case.assert_absent_everywhere(SECRET, "outside").await;
}
