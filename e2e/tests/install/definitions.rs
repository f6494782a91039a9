//! A CRD that the controller watches is removed, or only seems to be.

use e2e::prelude::*;
use e2e::proxy::{Fault, Network, Proxy};

use crate::support::*;

const TENANTS: &str = "tenants.capsule.clastix.io";
const SOURCE: &str = "solar-system/regcred";

/// A resource that selects the Tenant `solar`, and one that needs no Tenant. Both are in place.
async fn two_resources(api: &Client) -> [Value; 2] {
    api.add_tenant("solar", 1).await;
    api.create(&namespace("plain")).await;
    api.apply(&secret(SOURCE, &[("token", "first")])).await;
    let blocks = json!([copy_of(SECRET, SOURCE)]);
    let spec = json!({"tenantSelector": null, "namespaces": {"names": ["plain"]}});
    let resources = [
        global_resource("solar", blocks.clone()),
        with_spec(global_resource("plain", blocks), spec),
    ];
    for resource in &resources {
        apply_ready(api, resource, 1).await;
    }
    resources
}

async fn rotate(api: &Client, token: &str) {
    let source = api.apply(&secret(SOURCE, &[("token", token)])).await;
    api.wait_for(SECRET, "plain/regcred", |live| {
        live["data"] == source["data"]
    })
    .await;
}

/// As an administrator does when its objects hang on a finalizer.
async fn force_out(api: &Client, crd: &str) {
    api.delete(CRD, crd).await;
    let released = json!({"metadata": {"finalizers": null}});
    api.patch(CRD, crd, &released).await;
    api.wait_absent(CRD, crd).await;
}

#[tokio::test]
async fn resources_go_on_when_a_crd_is_removed_under_objects_that_hang() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    run(&plane, "kubectl apply -k config/default");
    let mut controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
    let [_, plain] = two_resources(api).await;
    let hanging = json!({"metadata": {"finalizers": ["example.org/backup"]}});
    api.patch(TENANT, "solar", &hanging).await;
    let local = merged(tenant_resource("solar-0/local", json!([])), hanging);
    api.apply(&local).await;
    api.wait_ready(&local).await;

    for (crd, kind) in [
        (TENANTS, "Tenant"),
        ("tenantresources.capsule.clastix.io", "TenantResource"),
    ] {
        force_out(api, crd).await;
        eventually("the log to name the kind", async || {
            let logs = controller.logs();
            (logs.lines()).any(|line| line.contains("the CRD is gone") && line.contains(kind))
        })
        .await;
        rotate(api, crd).await;
    }
    api.wait_ready(&plain).await;
    controller.wait_ready().await;
}

#[tokio::test]
async fn a_tenant_crd_that_went_during_an_outage_counts_as_its_tenants_deletion() {
    let plane = ControlPlane::start().await;
    let (api, proxy) = (&plane.admin, Proxy::start(&plane));
    let controller = proxy.controller().start().await;
    let [solar, _] = two_resources(api).await;

    proxy.set_network(Network::Cut).await;
    api.delete(CRD, TENANTS).await;
    api.wait_absent(CRD, TENANTS).await;
    proxy.set_network(Network::Up).await;
    rotate(api, "second").await;
    api.wait_absent(SECRET, "solar-0/regcred").await;
    controller.wait_log("the CRD is gone").await;

    let crds = read_manifests(&tools::repository("crds/standalone"));
    plane.install_crds(&crds).await;
    let tenant = api.create(&tenant("solar")).await;
    api.apply(&tenant_namespace("solar-0", &tenant)).await;
    apply_ready(api, &solar, 1).await;
}

#[tokio::test]
async fn a_404_without_proof_prunes_nothing_and_nothing_is_green_meanwhile() {
    let plane = ControlPlane::start().await;
    let (api, proxy) = (&plane.admin, Proxy::start(&plane));
    let mut controller = proxy.controller().start().await;
    let resources = two_resources(api).await;
    let replica = api.get(SECRET, "solar-0/regcred").await;
    let hide_tenants = || proxy.inject(Fault::Refuse(404), |call| call.touches("tenants"));

    let hidden = hide_tenants();
    proxy.set_network(Network::Cut).await;
    proxy.set_network(Network::Up).await;
    for resource in &resources {
        api.wait_failed(resource, "cannot watch tenants").await;
    }
    controller.wait_log("holding still").await;
    assert_eq!(controller.get("/readyz").await.unwrap().0, 503);
    drop(hidden);
    for resource in &resources {
        api.wait_ready(resource).await;
    }

    // At a start, and with a 404 for the CRD itself too.
    controller.kill();
    let hidden = hide_tenants();
    let unproven = proxy.inject(Fault::Refuse(404), |call| {
        call.touches("customresourcedefinitions")
    });
    let mut controller = proxy.controller().spawn();
    unproven.wait_hits(3).await;
    drop(unproven);
    hidden.wait_hits(hidden.hits() + 2).await;
    drop(hidden);
    controller.wait_ready().await;
    assert_eq!(api.get(SECRET, "solar-0/regcred").await, replica);
    rotate(api, "second").await;
}

#[tokio::test]
async fn deleting_the_crd_of_the_resources_leaves_their_replicas() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    run(&plane, "kubectl apply -k config/default");
    let _controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
    two_resources(api).await;

    let crd = "globaltenantresources.capsule.clastix.io";
    api.delete(CRD, crd).await;
    api.wait_absent(CRD, crd).await;
    for key in ["solar-0/regcred", "plain/regcred"] {
        let left = api.get(SECRET, key).await.expect(key);
        assert!(left["metadata"]["labels"][MANAGED_BY].is_null(), "{left}");
    }
}
