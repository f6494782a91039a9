//! The kinds, tenants and objects that Capsule's example manifests take for granted.

use std::path::Path;

use e2e::prelude::*;

use crate::case::*;

pub const CILIUM_POLICY: Kind = Kind::new("cilium.io/v2", "CiliumNetworkPolicy");
pub const DATABASE: Kind = Kind::new("postgresql.cnpg.io/v1", "Cluster");
pub const ENVOY_PROXY: Kind = Kind::new("gateway.envoyproxy.io/v1alpha1", "EnvoyProxy");
pub const GATEWAY: Kind = Kind::new("gateway.networking.k8s.io/v1", "Gateway");
pub const PROXY_SETTINGS: Kind = Kind::new("capsule.clastix.io/v1beta1", "GlobalProxySettings");
pub const TENANT_OWNER: Kind = Kind::new("capsule.clastix.io/v1beta2", "TenantOwner");
const ROUTE: Kind = Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute");

pub async fn build(plane: &ControlPlane) {
    let api = &plane.admin;
    let cluster_scoped = |kind| merged(open_crd(kind), json!({"spec": {"scope": "Cluster"}}));
    let mut crds = [CILIUM_POLICY, DATABASE, ENVOY_PROXY, GATEWAY, ROUTE]
        .map(open_crd)
        .to_vec();
    crds.push(cluster_scoped(PROXY_SETTINGS));
    if api.try_list(&TENANT_OWNER.all()).await.is_err() {
        crds.push(cluster_scoped(TENANT_OWNER));
    }
    // The server asks this of any group under k8s.io.
    let unapproved =
        json!({"metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved"}}});
    let crds: Vec<_> = crds
        .into_iter()
        .map(|crd| merged(crd, unapproved.clone()))
        .collect();
    plane.install_crds(&crds).await;

    let data =
        json!({"limits": {"ingestionRate": 7}, "networking": {"ingress": {"bandwidth": "5M"}}});
    let tenants = [
        (
            labelled(
                with_spec(tenant("solar"), json!({"data": data})),
                json!({"energy": "renewable"}),
            ),
            &[
                ("solar-system", "dev"),
                ("solar-prod", "prod"),
                ("solar-db", "production"),
            ][..],
        ),
        (tenant("wind"), &[("wind-test", "test")]),
        (
            labelled(
                tenant("oil"),
                json!({"energy": "non-renewable", TENANT_LABEL: "oil"}),
            ),
            &[("oil-prod", "prod")],
        ),
    ];
    for (tenant, namespaces) in tenants {
        let tenant = api.apply(&tenant).await;
        let name = key_of(&tenant);
        let status = json!({"size": 0, "state": "Active", "conditions": [], "owners": tenant["spec"]["owners"]});
        api.patch_status(TENANT, &name, &json!({"status": status}))
            .await;
        api.apply(&namespace(&format!("tenant-{name}-system")))
            .await;
        for (namespace, environment) in namespaces {
            let labels = json!({"environment": environment});
            api.apply(&labelled(tenant_namespace(namespace, &tenant), labels))
                .await;
        }
    }

    let route = object(
        ROUTE,
        "solar-prod/shop",
        json!({"spec": {"hostnames": ["shop.example"]}}),
    );
    api.apply_all(
        &[
            "harbor-system",
            "system-imagepullsecrets",
            "observability-system",
        ]
        .map(namespace),
    )
    .await;
    api.apply_all(&[
        labelled(
            secret("harbor-system/harbor", &[("token", "green")]),
            json!({"tenant": "renewable"}),
        ),
        labelled(
            secret("system-imagepullsecrets/rig", &[("token", "black")]),
            json!({"imagePullSecret": "true", "energy": "non-renewable"}),
        ),
        labelled(route, json!({"projectcapsule.dev/tenant": "solar"})),
        object(SERVICE_ACCOUNT, "oil-prod/default", json!({})),
    ])
    .await;
    for account in [
        "capsule-system/gtr-reconciler",
        "solar-system/default",
        "wind-test/default",
    ] {
        let name = account.replace('/', "-");
        api.apply(&cluster_role_binding(
            &name,
            "cluster-admin",
            &user_of(account),
        ))
        .await;
    }
}

/// The resources that the examples name in `dependsOn`.
pub fn dependencies() -> [Value; 2] {
    [
        global_resource("replicate-imagepullsecrets-non-renewable", json!([])),
        tenant_resource("wind-test/custom-cm", json!([])),
    ]
}

/// Each example by the stem of its file name, as kubectl would send it.
pub fn examples(capsule_dir: &Path) -> Vec<(String, Value)> {
    let files = std::fs::read_dir(capsule_dir.join("manifests")).expect("the folder can be read");
    let mut examples: Vec<_> = (files.flatten().map(|file| file.path()))
        .map(|path| {
            let mut resource = read_manifests(&path).remove(0);
            if resource["kind"] == GLOBAL_TENANT_RESOURCE.name {
                resource = merged(resource, json!({"metadata": {"namespace": null}}));
            }
            (path.file_stem().unwrap().display().to_string(), resource)
        })
        .collect();
    examples.sort_by(|a, b| a.0.cmp(&b.0));
    examples
}

/// The resource once its controller has a verdict on it.
pub async fn verdict(api: &Client, resource: &Value) -> Value {
    api.wait_for(Kind::of(resource), &key_of(resource), |live| {
        live["status"]["observedGeneration"] == live["metadata"]["generation"]
            && matches!(
                condition(live, "Ready")["status"].as_str(),
                Some("True" | "False")
            )
    })
    .await
}
