//! Every example manifest of Capsule, under Capsule 0.14's own CRDs.

use e2e::prelude::*;

use super::world::{self, *};
use crate::case::*;

const LIMIT_RANGE: Kind = Kind::new("v1", "LimitRange");
const NETWORK_POLICY: Kind = Kind::new("networking.k8s.io/v1", "NetworkPolicy");

enum Expected {
    /// The number of entries, and one value at a JSON pointer into one replica.
    Ready(u64, Kind<'static>, &'static str, &'static str, Value),
    /// The API server refuses the item, for this cause.
    Refused(&'static str),
}

fn expected(example: &str) -> Expected {
    use Expected::*;
    match example {
        "docs-cilium" => Ready(
            5,
            CILIUM_POLICY,
            "wind-test/default-policy",
            "/spec/egress/1/toNamespaces/0/matchLabels",
            json!({TENANT_LABEL: "wind"}),
        ),
        "docs-clusterrole-per-tenant" => Ready(
            3,
            CLUSTER_ROLE,
            "tenant:oil:priority",
            "/metadata/labels/k8s.company.com~1tenant",
            json!("oil"),
        ),
        "docs-cnpg-database" => Ready(
            1,
            DATABASE,
            "solar-db/postgres-solar-db",
            "/spec/description",
            json!("PostgreSQL cluster for the solar Project"),
        ),
        "docs-default-sa-pullsecrets" => Ready(
            1,
            SERVICE_ACCOUNT,
            "oil-prod/default",
            "/imagePullSecrets",
            json!([{"name": "rig"}]),
        ),
        "docs-dependson" => Refused(".dockerconfigjson"),
        "docs-envoy-gateway" => Ready(
            6,
            GATEWAY,
            "tenant-solar-system/tenant-solar-gateway",
            "/spec/listeners/1/hostname",
            json!("shop.example"),
        ),
        "docs-limitranges" => Ready(
            4,
            LIMIT_RANGE,
            "oil-prod/service-level-gold",
            "/spec/limits/0/default/cpu",
            json!("128m"),
        ),
        "docs-mimir-overrides" => {
            let limits = |(name, rate)| {
                format!("  {name}:\n    ingestion_rate: {rate}\n    ingestion_burst_size: 20000\n")
            };
            let tenants = [("oil", 10_000), ("solar", 7), ("wind", 10_000)]
                .map(limits)
                .concat();
            Ready(
                1,
                CONFIG_MAP,
                "observability-system/mimir-overrides",
                "/data/overrides.yaml",
                json!(format!("overrides:\n{tenants}")),
            )
        }
        "docs-netpol" => Ready(
            5,
            NETWORK_POLICY,
            "solar-prod/default-policy",
            "/spec/egress/1/to/0/namespaceSelector/matchLabels",
            json!({TENANT_LABEL: "solar"}),
        ),
        "docs-pull-secrets" => Ready(
            3,
            SECRET,
            "solar-db/harbor",
            "/data/token",
            json!(base64("green")),
        ),
        "docs-rancher-netpol" => Refused("ports"),
        "docs-rolebinding" => Ready(
            5,
            ROLE_BINDING,
            "wind-test/operators-rw",
            "/subjects/0/name",
            json!("tenant:wind:operators"),
        ),
        "playground-proxy-settings" => Ready(
            3,
            PROXY_SETTINGS,
            "wind-proxy-settings",
            "/spec/rules/0/subjects",
            json!([{"kind": "User", "name": "wind-owner"}]),
        ),
        "playground-sa-owner" => Ready(
            5,
            TENANT_OWNER,
            "oil-oil-prod",
            "/spec/name",
            json!("system:serviceaccount:oil-prod:gitops-reconciler"),
        ),
        other => panic!("nothing is expected of {other} yet"),
    }
}

#[tokio::test]
#[ignore = "needs CAPSULE_DIR"]
async fn every_example_gives_its_output_or_the_servers_refusal() {
    let dir = tools::input("CAPSULE_DIR");
    let plane = ControlPlane::builder()
        .crds(&[dir.join("crds-0.14.0")])
        .start()
        .await;
    let api = &plane.admin;
    world::build(&plane).await;
    let _controller = plane.controller().start().await;
    for dependency in world::dependencies() {
        api.apply(&dependency).await;
        api.wait_ready(&dependency).await;
    }

    let examples = world::examples(&dir);
    assert!(!examples.is_empty());
    for (name, resource) in examples {
        api.apply(&resource).await;
        let live = world::verdict(api, &resource).await;
        let message = ready_message(&live);
        match expected(&name) {
            Expected::Ready(size, kind, key, pointer, value) => {
                assert_eq!(
                    (message, &live["status"]["size"]),
                    ("reconciled", &json!(size)),
                    "{name}"
                );
                let replica = api
                    .get(kind, key)
                    .await
                    .unwrap_or_else(|| panic!("{name} made no {key}"));
                assert_eq!(replica.pointer(pointer), Some(&value), "{name}");
            }
            Expected::Refused(cause) => {
                assert!(
                    message.starts_with("applying of") && message.contains(cause),
                    "{name}: {message}"
                );
            }
        }
        api.delete(Kind::of(&resource), &key_of(&resource)).await;
        api.wait_absent(Kind::of(&resource), &key_of(&resource))
            .await;
    }
    let marked = format!("{MANAGED_BY}=replications");
    for kind in [
        CLUSTER_ROLE,
        GATEWAY,
        NETWORK_POLICY,
        SECRET,
        SERVICE_ACCOUNT,
        TENANT_OWNER,
    ] {
        assert_eq!(
            api.list(&kind.all().labelled(&marked)).await,
            [] as [Value; 0]
        );
    }
    assert!(api.get(SERVICE_ACCOUNT, "oil-prod/default").await.is_some());
}
