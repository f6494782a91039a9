//! What the process inherits: its limits, and a kubeconfig that was written for a person.

use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::Process;

use crate::support::*;

#[tokio::test]
async fn it_holds_more_watches_than_a_soft_limit_on_open_files_allows() {
    const NAMESPACES: usize = 100;
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    api.add_tenant("many", 1).await;
    let homes = api.add_tenant("homes", NAMESPACES).await;
    let sources: Vec<_> = homes.iter().map(|home| format!("{home}/{home}")).collect();
    let blocks = sources.iter().map(|key| copy_of(CONFIG_MAP, key)).collect();
    let resource = global_resource("many", blocks);
    let mut command = isolated("/bin/sh");
    command
        .args(["-c", r#"ulimit -S -n 64 && exec "$@""#, "sh"])
        .arg(tools::controller_binary())
        .args(["run", "--http-address=127.0.0.1:0", "--page-address=off"])
        .arg("--kubeconfig")
        .arg(plane.kubeconfig(&plane.controller_token));
    let _controller = Process::spawn(&mut command);
    api.apply(&resource).await;
    api.wait_failed(&resource, "nothing to copy").await;

    api.create_all(sources.iter().map(|key| config_map(key, &[])))
        .await;
    apply_ready(api, &resource, NAMESPACES).await;
}

#[tokio::test]
async fn a_kubeconfigs_own_groups_are_not_lent_to_an_account() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let pull = PullSecret::prepare(api, "sudo", 1).await;
    let mut config = read_manifests(&plane.kubeconfig(&plane.controller_token)).remove(0);
    let user = &mut config["users"][0]["user"];
    (user["as"], user["as-groups"]) = (json!("root"), json!(["system:masters"]));
    let path = plane.files().write("sudo", config.to_string());
    let _controller = ControllerCommand::new(&path).start().await;
    apply_ready(api, &pull.resource, 1).await;

    let local = tenant_resource("sudo-0/local", json!([raw_note("note")]));
    api.apply(&local).await;
    api.wait_failed(&local, "system:serviceaccount:sudo-0:default")
        .await;
    assert_eq!(api.get(CONFIG_MAP, "sudo-0/note").await, None);
}

#[tokio::test]
async fn it_serves_every_address_and_describes_its_process() {
    let plane = ControlPlane::start().await;
    let mut controller = plane.controller().args(["--http-address", ":0"]).spawn();
    let line: Value = serde_json::from_str(&controller.wait_log("serving probes").await).unwrap();
    let bound: std::net::SocketAddr = line["address"].as_str().unwrap().parse().unwrap();
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    for host in ["127.0.0.1", if has_ipv6 { "[::1]" } else { "localhost" }] {
        controller.http_address = format!("{host}:{}", bound.port());
        controller.wait_ready().await;
    }

    let metrics = controller.metrics().await;
    assert_eq!(metrics.values("tenant_replicator_build_info", &[]), [1.0]);
    assert!(metrics.sum("process_resident_memory_bytes", &[]) > 1e6);
}

#[tokio::test]
async fn an_idle_controller_meets_no_404_and_still_notices_a_tenant_crd() {
    let crds = [tools::repository("crds")];
    let plane = ControlPlane::builder().crds(&crds).start().await;
    let (api, audit) = (&plane.admin, plane.audit());
    let _controller = plane
        .controller()
        .args(["--watch-timeout", "4s"])
        .start()
        .await;
    let idle = audit.mark();
    // A write elsewhere leaves the server's cache of CRDs behind the newest version.
    api.create(&config_map("default/elsewhere", &[])).await;
    eventually("several watches on each absent CRD", async || {
        audit.since(idle).on("customresourcedefinitions").len() >= 4
    })
    .await;
    let missed = audit.since(idle).matching(|request| request.code == 404);
    assert!(missed.is_empty(), "{missed:?}");

    plane
        .install_crds(&read_manifests(&tools::repository("crds/standalone")))
        .await;
    let pull = PullSecret::prepare(api, "late", 1).await;
    apply_ready(api, &pull.resource, 1).await;
}
