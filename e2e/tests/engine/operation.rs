//! Starting, stopping, and what an operator sees meanwhile.

use e2e::control_plane::kubeconfig;
use e2e::controller::isolated;
use e2e::process::{Scratch, free_port};
use e2e::transport::Certificate;

use e2e::prelude::*;

use crate::support::*;

/// The controller must give up with one line that holds every one of `named`.
async fn assert_refuses_to_start(command: ControllerCommand, named: &[&str]) {
    let mut controller = command.args(["--log-level", "error"]).spawn();
    assert_eq!(controller.wait_exit().await.code(), Some(1));
    assert_one_line(&controller.logs(), named);
}

fn assert_one_line(output: &str, named: &[&str]) {
    assert_eq!(output.lines().count(), 1, "{output}");
    for text in named {
        assert!(output.contains(text), "{text} is not named in {output}");
    }
}

#[test]
fn without_a_kubeconfig_one_line_says_how_to_give_one() {
    let output = isolated(tools::controller_binary())
        .args([
            "run",
            "--http-address=127.0.0.1:0",
            "--page-address=off",
            "--log-level=error",
        ])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_one_line(&String::from_utf8_lossy(&output.stderr), &["--kubeconfig"]);
}

#[tokio::test]
async fn without_a_cluster_one_line_names_the_address() {
    let address = format!("127.0.0.1:{}", free_port());
    let config = kubeconfig(
        &format!("https://{address}"),
        &Certificate::generate().cert_pem,
        "t",
    );
    let files = Scratch::new();
    let command = ControllerCommand::new(&files.write("kubeconfig", config));
    assert_refuses_to_start(command, &[&address, "kubeconfig"]).await;
}

#[tokio::test]
async fn without_the_crds_one_line_says_how_to_install_them() {
    let cluster = shared().await;
    let command = cluster
        .controller()
        .args(["--api-group", "absent.example.com"]);
    assert_refuses_to_start(command, &["absent.example.com", "tenant-replicator crds"]).await;
}

#[tokio::test]
async fn without_a_permission_one_line_names_it() {
    let cluster = shared().await;
    let account = "default/powerless";
    cluster
        .admin
        .apply(&object(SERVICE_ACCOUNT, account, json!({})))
        .await;
    let token = cluster.admin.service_account_token(account).await;
    let command = ControllerCommand::new(&cluster.kubeconfig(&token));
    assert_refuses_to_start(command, &["powerless", "cannot list", "add the rule"]).await;
}

#[tokio::test]
async fn it_reports_health_latency_and_json_logs_and_stops_cleanly() {
    const LATENCY: &str = "tenant_replicator_replication_latency_seconds";
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let mut controller = plane
        .controller()
        .args(["--log-format", "json"])
        .start()
        .await;
    assert_eq!(controller.get("/healthz").await.unwrap().0, 200);
    let pull = PullSecret::replicate(api, "solar", 3).await;
    pull.rotate(api, "two").await;

    let metrics = eventually("one latency observation per write", async || {
        let metrics = controller.metrics().await;
        let count = metrics.sum(&format!("{LATENCY}_count"), &[]);
        if count == 6.0 {
            Ok(metrics)
        } else {
            Err(count)
        }
    })
    .await;
    assert_eq!(
        metrics.sum(&format!("{LATENCY}_bucket"), &[("le", "+Inf")]),
        6.0
    );
    assert!(metrics.sum(&format!("{LATENCY}_sum"), &[]) > 0.0);

    assert!(controller.terminate().await.success());
    for replica in &pull.replicas {
        existing(api, SECRET, replica).await;
    }
    let logs = controller.logs();
    assert!(!logs.is_empty());
    for line in logs.lines() {
        let record: Value =
            serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(
            record["level"].is_string() && record["level"] != "ERROR",
            "{line}"
        );
    }
}
