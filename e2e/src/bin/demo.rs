//! `make demo`: replicates the sample's pull secret on a control plane of its own, and shows a good
//! rotation, a bad one and one in stages.

use std::collections::BTreeSet;
use std::time::Instant;

use clap::Parser;
use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::watch::Watch;
use tokio::signal::unix::{SignalKind, signal};

const SAMPLE: &str = "config/samples/pull-secrets.yaml";
const REGISTRY: &str = "registry.example.com";
const SOURCE: &str = "platform/regcred";
const TARGETS: [&str; 3] = ["solar-prod", "solar-staging", "wind-prod"];

/// Replicates and rotates a pull secret on a local control plane
#[derive(Parser)]
struct Options {
    /// Stay up until interrupted, and print how to connect
    #[arg(long)]
    keep: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    println!("Starting etcd, kube-apiserver and tenant-replicator on loopback");
    let mut plane = ControlPlane::start().await;
    if options.keep && tools::find("kube-controller-manager").is_some() {
        plane.start_controller_manager();
    }
    let controller = plane.controller().start().await;
    let api = &plane.admin;
    let mut secrets = api.watch(&SECRET.all().named("regcred")).await;

    println!("\nApplying {SAMPLE}");
    let mut sample = read_manifests(&tools::repository(SAMPLE));
    let resource = sample.pop().expect("the sample ends with its resource");
    api.apply_all(&sample).await;
    let start = Instant::now();
    api.apply(&resource).await;
    show_arrivals(&mut secrets, &TARGETS, "first", start).await;
    let live = api.wait_ready(&resource).await;
    let (name, size) = (key_of(&live), &live["status"]["size"]);
    println!("GlobalTenantResource {name} is Ready with {size} items");

    println!("\nRotating the password in {SOURCE}");
    let start = rotate(api, &login(REGISTRY, "second")).await;
    let took = show_arrivals(&mut secrets, &TARGETS, "second", start).await;
    println!(
        "The rotation reached {} namespaces in {took:.1?}",
        TARGETS.len()
    );

    println!("\nPutting {{}} into {SOURCE} by mistake");
    rotate(api, "{}").await;
    show_condition(api, &name, "Ready", "no login").await;

    println!(
        "\nMending it, in two stages: {} first, and the rest after an approval",
        TARGETS[1]
    );
    let canary = json!({"matchLabels": {"kubernetes.io/metadata.name": TARGETS[1]}});
    let stages = json!([{"namespaceSelector": canary, "wait": "approval"}]);
    api.patch(
        GLOBAL_TENANT_RESOURCE,
        &name,
        &json!({"spec": {"rollout": {"stages": stages}}}),
    )
    .await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, &name, |live| {
        condition(live, "RollingOut").is_object()
    })
    .await;
    let start = rotate(api, &login(REGISTRY, "third")).await;
    show_arrivals(&mut secrets, &TARGETS[1..2], "third", start).await;
    show_condition(api, &name, "RollingOut", "has changed").await;
    println!("$ tenant-replicator approve {name}");
    let (start, mut approve) = (Instant::now(), isolated(tools::controller_binary()));
    tools::output(
        approve
            .args(["approve", &name, "--kubeconfig"])
            .arg(plane.kubeconfig(&plane.admin_token)),
    );
    show_arrivals(&mut secrets, &[TARGETS[0], TARGETS[2]], "third", start).await;

    if options.keep {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let kubectl = tools::find("kubectl").unwrap_or_else(|| "kubectl".into());
        println!("\nIn another terminal:");
        println!(
            "  export KUBECONFIG={}",
            plane.kubeconfig(&plane.admin_token).display()
        );
        println!("  {} get globaltenantresources", kubectl.display());
        println!("Status page: http://{}/", controller.page_address);
        println!("Metrics:     http://{}/metrics", controller.http_address);
        println!("Press Ctrl-C to stop.");
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
    Ok(())
}

/// Returns when it began.
async fn rotate(api: &Client, config: &str) -> Instant {
    let start = Instant::now();
    api.patch(
        SECRET,
        SOURCE,
        &json!({"stringData": {DOCKER_CONFIG: config}}),
    )
    .await;
    start
}

/// Prints a condition once its message has `text`.
async fn show_condition(api: &Client, resource: &str, name: &str, text: &str) {
    let field = |live: &Value, field| {
        condition(live, name)[field]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    let live = api
        .wait_for(GLOBAL_TENANT_RESOURCE, resource, |live| {
            field(live, "message").contains(text)
        })
        .await;
    println!(
        "  {name} is {}: {}",
        field(&live, "status"),
        field(&live, "message")
    );
}

/// Prints each replica as it gets the password, and returns how long the last one took.
async fn show_arrivals(
    secrets: &mut Watch,
    targets: &[&str],
    password: &str,
    start: Instant,
) -> Duration {
    let mut waiting = BTreeSet::from_iter(targets.iter().copied());
    loop {
        let event = secrets.next().await;
        let namespace = event.object["metadata"]["namespace"]
            .as_str()
            .unwrap_or_default();
        let config = secret_value(&event.object, DOCKER_CONFIG).unwrap_or_default();
        let took = event.seen - start;
        if config.contains(password) && waiting.remove(namespace) {
            println!("  {:<24} {took:.1?}", key_of(&event.object));
        }
        if waiting.is_empty() {
            return took;
        }
    }
}
