//! config/monitoring, against a real Prometheus.

use std::path::Path;

use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::{Process, Scratch, free_port};
use e2e::proxy::{Fault, Proxy};
use e2e::transport::{Certificate, http_get};

use crate::support::*;

const JOB: &str = "tenant-replicator";

fn read(path: &str) -> String {
    std::fs::read_to_string(tools::repository(path)).unwrap()
}

fn alerts() -> Vec<Value> {
    let file = manifests(&read("config/monitoring/alerts.yaml")).remove(0);
    elements(&file["groups"][0]["rules"]).to_vec()
}

struct Prometheus {
    address: String,
    _process: Process,
    _files: Scratch,
}

impl Prometheus {
    fn scraping(program: &Path, target: &str) -> Self {
        let monitor = manifests(&read("config/monitoring/service-monitor.yaml")).remove(0);
        let config = json!({"scrape_configs": [{
            "job_name": JOB,
            "scrape_interval": "1s",
            "metrics_path": monitor["spec"]["endpoints"][0]["path"],
            "static_configs": [{"targets": [target]}],
        }]});
        let files = Scratch::new();
        files.write("prometheus.yml", config.to_string());
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = isolated(program);
        command
            .current_dir(files.path())
            .args(["--web.listen-address", &address]);
        Self {
            _process: Process::spawn(&mut command),
            _files: files,
            address,
        }
    }

    /// Waits until the query returns a number.
    async fn wait_data(&self, query: &str) {
        let encoded: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let url = format!("http://{}/api/v1/query?query={encoded}", self.address);
        eventually(&format!("data for {query}"), async || {
            let (_, body) = http_get(&url).await?;
            let reply: Value = serde_json::from_str(&body)?;
            let series = elements(&reply["data"]["result"]);
            anyhow::ensure!(series.iter().any(|it| it["value"][1] != "NaN"), body);
            Ok(())
        })
        .await;
    }
}

/// One resource for each series that is absent while all is well. Nothing listens at `closed`.
async fn rarer_troubles(api: &Client, closed: &str) {
    rolling_out(api, "graph-staged").await;
    api.apply(&copying(api, "graph-slow", 1).await).await;
    api.apply(&with_spec(
        copying(api, "graph-paused", 1).await,
        json!({"cordoned": true}),
    ))
    .await;
    api.add_tenant("graph-rare", 1).await;
    let named = |name: &str, block| {
        merged(
            global_resource("graph-rare", json!([block])),
            json!({"metadata": {"name": name}}),
        )
    };
    let pair = Certificate::generate();
    let tls = merged(
        secret(
            "tls",
            &[("tls.crt", &pair.cert_pem), ("tls.key", &pair.key_pem)],
        ),
        json!({"type": "kubernetes.io/tls"}),
    );
    let pull = named(
        "pull",
        raw_items(&[pull_secret("pull", &login(closed, "one"))]),
    );
    let remote = json!({"namespacedItems": [{"cluster": "hub", "kind": "Secret", "namespace": "a", "name": "b"}]});
    api.apply_all(&[
        named("tls", raw_items(&[tls])),
        named("remote", remote),
        with_spec(
            pull,
            json!({"rollout": {"verifyImages": [format!("{closed}/app:1")]}}),
        ),
        merged(
            tenant_resource("graph-rare-0/hanging", json!([])),
            json!({"metadata": {"annotations": {"tenant-replicator.dev/debug-panic": "hang"}}}),
        ),
    ])
    .await;
}

#[tokio::test]
async fn every_dashboard_query_returns_data_and_every_alert_reads_real_series() {
    let program = tools::expect("prometheus");
    let cluster = ControlPlane::start().await;
    let (proxy, closed) = (Proxy::start(&cluster), format!("127.0.0.1:{}", free_port()));
    let hub = cluster.kubeconfig_for(
        &format!("https://{closed}"),
        &cluster.certificate.cert_pem,
        "none",
    );
    let flags = [
        format!("--source-cluster=hub={}", hub.display()),
        "--stall-timeout=2s".into(),
    ];
    let controller = proxy.controller().args(flags).start().await;
    let prometheus = Prometheus::scraping(&program, &controller.http_address);
    let _hanging = proxy.inject(Fault::Swallow, |call| {
        call.writes("secrets") && call.touches("graph-slow-0")
    });
    rarer_troubles(&cluster.admin, &closed).await;
    partly_failing(&cluster.admin, "graph").await;
    held(&cluster.admin, "graph-held").await;
    // It belongs to no tenant, so it is not ready.
    cluster
        .admin
        .apply(&tenant_resource(
            "graph-system/stray",
            json!([raw_items(&[config_map("x", &[])])]),
        ))
        .await;
    prometheus.wait_data("up == 1").await;
    rotate(&cluster.admin, "graph", "two").await;

    let dashboard: Value = serde_json::from_str(&read("config/monitoring/dashboard.json")).unwrap();
    assert!(!elements(&dashboard["panels"]).is_empty());
    for panel in elements(&dashboard["panels"]) {
        assert!(
            !elements(&panel["targets"]).is_empty(),
            "{}",
            panel["title"]
        );
        for target in elements(&panel["targets"]) {
            let query = target["expr"].as_str().unwrap().replace("$job", JOB);
            prometheus
                .wait_data(
                    &query
                        .replace("$__rate_interval", "2m")
                        .replace("$__range", "1h"),
                )
                .await;
        }
    }
    // With no leader, as under a job that is not there, nothing may read as "all is well".
    for panel in elements(&dashboard["panels"]) {
        let when_down = panel["fieldConfig"]["defaults"]["noValue"].as_str();
        assert!(
            when_down.is_none_or(|text| text.starts_with("Unknown")),
            "{}",
            panel["title"]
        );
        if let Some(target) = elements(&panel["targets"])
            .iter()
            .find(|it| it["legendFormat"] == "All ready")
        {
            let query = target["expr"].as_str().unwrap();
            prometheus
                .wait_data(&format!("absent({})", query.replace("$job", "down")))
                .await;
            prometheus
                .wait_data(&format!("({}) == 0", query.replace("$job", JOB)))
                .await;
        }
    }
    for alert in alerts() {
        let words = alert["expr"]
            .as_str()
            .unwrap()
            .split(|it: char| !it.is_alphanumeric() && it != '_');
        for metric in
            words.filter(|it| it.starts_with("tenant_replicator_") || it.starts_with("capsule_"))
        {
            prometheus.wait_data(metric).await;
        }
    }
}

#[test]
fn the_alerts_pass_their_promtool_tests() {
    let promtool = tools::expect("promtool");
    let mut command = isolated(promtool);
    command.current_dir(tools::repository("config/monitoring"));
    let output = command
        .args(["test", "rules", "alerts.test.yaml"])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

#[test]
fn every_alert_has_a_test_an_owner_and_a_section_of_the_runbook_that_ends_in_a_cure() {
    let (tests, manual) = (
        read("config/monitoring/alerts.test.yaml"),
        read("docs/runbook.md"),
    );
    for alert in alerts() {
        let name = alert["alert"].as_str().unwrap();
        assert!(
            tests.contains(&format!("alertname: {name}\n")),
            "{name} has no test"
        );
        assert!(
            ["platform", "tenant"]
                .map(Value::from)
                .contains(&alert["labels"]["owner"]),
            "{name}"
        );
        let link = alert["annotations"]["runbook_url"].as_str().unwrap();
        let anchor = |section: &str| {
            section
                .lines()
                .next()
                .unwrap()
                .to_lowercase()
                .replace(' ', "-")
                .replace('\'', "")
        };
        let section = manual
            .split("\n## ")
            .find(|it| link == format!("docs/runbook.md#{}", anchor(it)))
            .expect(link);
        assert!(
            section.contains(&format!("`{name}`")),
            "{link} does not name {name}"
        );
        assert!(section.contains("\n**Cure.**"), "{link} has no cure");
    }
}

#[test]
fn the_service_monitor_selects_the_shipped_service() {
    let build = |folder| {
        let mut kubectl = isolated(tools::expect("kubectl"));
        let output = kubectl
            .arg("kustomize")
            .arg(tools::repository(folder))
            .output()
            .unwrap();
        manifests(&String::from_utf8_lossy(&output.stdout))
    };
    let find = |folder, kind| {
        build(folder)
            .into_iter()
            .find(|it| it["kind"] == kind)
            .unwrap()
    };
    let (service, monitor) = (
        find("config/default", "Service"),
        find("config/monitoring", "ServiceMonitor"),
    );
    let selector = monitor["spec"]["selector"]["matchLabels"].clone();
    assert_eq!(labelled(service.clone(), selector), service);
    assert_eq!(
        monitor["metadata"]["namespace"],
        service["metadata"]["namespace"]
    );
    assert_eq!(
        monitor["spec"]["endpoints"][0]["port"],
        service["spec"]["ports"][0]["name"]
    );
}
