//! `make demo`: replicates and rotates the sample's pull secret on a control plane of its own.

use std::collections::BTreeSet;
use std::time::Instant;

use clap::Parser;
use e2e::prelude::*;
use e2e::watch::Watch;
use tokio::signal::unix::{SignalKind, signal};

const SAMPLE: &str = "config/samples/pull-secrets.yaml";
const SOURCE: &str = "platform/regcred";
const TARGETS: [&str; 3] = ["solar-prod", "solar-staging", "wind-prod"];
const DOCKER_CONFIG: &str = ".dockerconfigjson";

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
    show_arrivals(&mut secrets, "first", start).await;
    let live = api.wait_ready(&resource).await;
    let (name, size) = (key_of(&live), &live["status"]["size"]);
    println!("GlobalTenantResource {name} is Ready with {size} items");

    println!("\nRotating the password in {SOURCE}");
    let login = json!({"username": "puller", "password": "second"});
    let config = json!({"auths": {"registry.example.com": login}}).to_string();
    let rotation = json!({"stringData": {DOCKER_CONFIG: config}});
    let start = Instant::now();
    api.patch(SECRET, SOURCE, &rotation).await;
    let took = show_arrivals(&mut secrets, "second", start).await;
    println!(
        "The rotation reached {} namespaces in {took:.1?}",
        TARGETS.len()
    );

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

/// Prints each replica as it gets the password, and returns how long the last one took.
async fn show_arrivals(secrets: &mut Watch, password: &str, start: Instant) -> Duration {
    let mut waiting = BTreeSet::from(TARGETS);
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
