//! docs/recipes.md, followed by someone with `admin` in one namespace.

use e2e::controller::isolated;
use e2e::prelude::*;

use crate::support::*;

#[tokio::test]
async fn an_owner_shares_a_secret_without_empowering_default_and_sees_what_its_namespace_has() {
    let cluster = installed().await;
    let api = &cluster.admin;
    let user = "system:serviceaccount:lunar-prod:owner";
    let owned = json!({"metadata": {"labels": {"tier": "sharing"}}, "spec": {"owners": [{"kind": "ServiceAccount", "name": user}]}});
    let tenant = api.apply(&merged(tenant("lunar"), owned)).await;
    let namespaces = ["lunar-shared", "lunar-prod"];
    api.apply_all(&namespaces.map(|name| tenant_namespace(name, &tenant)))
        .await;
    api.apply(&object(SERVICE_ACCOUNT, "lunar-prod/owner", json!({})))
        .await;
    owner_of(api, "lunar-shared", user).await;
    let owner = owner_of(api, "lunar-prod", user).await;
    // Other tests have the tenants of the tier `standard`.
    let grant = documented("recipes", "Let tenants share Secrets").remove(0);
    apply_ready(
        api,
        &with_spec(
            grant,
            json!({"tenantSelector": {"matchLabels": {"tier": "sharing"}}}),
        ),
        4,
    )
    .await;
    api.wait_allowed(user, json!({"group": "capsule.clastix.io", "resource": "tenantresources", "verb": "patch", "namespace": "lunar-shared"})).await;

    owner
        .apply(&secret("lunar-shared/api-key", &[("key", "hunter2")]))
        .await;
    let manifests = documented("recipes", "Share a Secret among your namespaces");
    owner.apply_all(&manifests).await;
    let resource = manifests.last().unwrap();
    api.wait_present(SECRET, "lunar-prod/api-key").await;
    api.add_namespace("lunar-later", "lunar").await;
    api.wait_present(SECRET, "lunar-later/api-key").await;
    api.wait_ready(resource).await;
    let stranger = api.impersonating("system:serviceaccount:default:replicator", &[]);
    assert_refused(
        stranger.try_get(SECRET, "lunar-shared/api-key").await,
        "cannot get",
    );
    for namespace in namespaces {
        let default = api.impersonating(&format!("system:serviceaccount:{namespace}:default"), &[]);
        assert_refused(
            default
                .try_get(SECRET, &format!("{namespace}/api-key"))
                .await,
            "cannot get",
        );
    }

    owner.apply(&config_map("lunar-prod/taken", &[])).await;
    let platforms = |names: &[&str]| {
        global_resource(
            "lunar",
            json!([raw_items(&Vec::from_iter(
                names.iter().map(|name| config_map(name, &[]))
            ))]),
        )
    };
    api.apply(&platforms(&["old"])).await;
    api.wait_present(CONFIG_MAP, "lunar-prod/old").await;
    api.apply(&platforms(&[])).await;
    api.wait_absent(CONFIG_MAP, "lunar-prod/old").await;
    api.apply(&platforms(&["taken"])).await;

    let kubeconfig = cluster.kubeconfig(&api.service_account_token("lunar-prod/owner").await);
    let expected = [
        "Namespace lunar-prod belongs to tenant lunar.",
        "GlobalTenantResource lunar reaches it\n  failed   ConfigMap/taken",
        "exists and cannot be adopted",
        "removed  ConfigMap/old",
        "TenantResource lunar-shared/api-key reaches it\n  in place Secret/api-key",
        "copied from Secret lunar-shared/api-key; created 20",
    ];
    let said = eventually("explain to tell of all three", async || {
        let said = output(
            isolated(tools::controller_binary())
                .args(["explain", "-n", "lunar-prod", "--kubeconfig"])
                .arg(&kubeconfig),
        );
        if expected.iter().all(|text| said.contains(text)) {
            Ok(said)
        } else {
            Err(said)
        }
    })
    .await;
    assert!(
        !said.contains("hunter2") && !said.contains(&base64("hunter2")),
        "{said}"
    );
}
