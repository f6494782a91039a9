//! The only part of the simulator that touches the product: it runs the controller and `plan`
//! over a transport that the simulator supplies.

use std::{sync::Arc, time::Duration};

use clap::Parser;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tower::{ServiceExt, service_fn, util::BoxCloneSyncService};

use super::history::{HUB, Install};
use crate::{
    cli,
    client::{ApiError, Reach, SourceClusters},
    engine::{Engine, Running},
    inspect::{Connection, Depth, Files, World},
    manifests::Manifest,
    model::TypeName,
    telemetry::Metrics,
};
pub use crate::{
    client::{Body, Transport},
    clock::{passes, simulate as seed},
    objects::Pull,
    registry::Registries,
};

pub struct Options {
    pub workers: usize,
    pub leader_elect: bool,
    pub source_grace: Duration,
    pub prune_limit: &'static str,
    pub pull_secret_policy: Option<&'static str>,
    pub registries: Registries,
    pub install: Install,
    pub hub: Transport,
}

#[derive(Parser)]
struct RunCommand {
    #[command(flatten)]
    args: cli::run::Args,
}

/// An error from `answer` stands for a request that got no reply.
pub fn transport<F>(
    answer: impl Fn(http::Request<Vec<u8>>) -> F + Send + Sync + 'static,
) -> Transport
where
    F: Future<Output = Result<http::Response<Body>, String>> + Send + 'static,
{
    let answer = Arc::new(answer);
    let service = service_fn(move |request: http::Request<kube::client::Body>| {
        let answer = answer.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await.map_err(ApiError::unanswered)?;
            let request = http::Request::from_parts(head, body.to_vec());
            answer(request).await.map_err(ApiError::unanswered)
        }
    });
    Transport {
        calls: BoxCloneSyncService::new(service.clone()),
        streams: BoxCloneSyncService::new(service),
        server: http::Uri::from_static("https://simulated"),
        namespace: "default".into(),
    }
}

/// Runs the controller with its default flags. Dropping the future is `kill -9`: no request
/// follows. It returns only if the start fails, as the process would exit.
pub async fn run_controller(mut transport: Transport, options: Options) -> anyhow::Result<()> {
    let killed = CancellationToken::new();
    let _kill = killed.clone().drop_guard();
    // The Lease is released, and Events are sent, by tasks that outlive the engine for a moment.
    let streams = transport.streams;
    transport.streams = BoxCloneSyncService::new(service_fn(move |request| {
        let (streams, killed) = (streams.clone(), killed.is_cancelled());
        async move {
            match killed {
                true => Err(ApiError::unanswered("killed")),
                false => streams.oneshot(request).await,
            }
        }
    }));
    let command = RunCommand::parse_from(
        [
            "run".to_owned(),
            format!("--workers={}", options.workers),
            format!("--leader-elect={}", options.leader_elect),
            format!("--source-grace={}ms", options.source_grace.as_millis()),
        ]
        .into_iter()
        .chain(
            (!options.prune_limit.is_empty())
                .then(|| format!("--prune-limit={}", options.prune_limit)),
        )
        .chain(
            options
                .pull_secret_policy
                .map(|name| format!("--pull-secret-policy={name}")),
        ),
    );
    let mut settings = command.args.settings("default")?;
    settings.registries = options.registries;
    settings.reach = reach(options.install, options.hub);
    let engine = Engine::assemble(transport, settings, Metrics::default()).await?;
    let _running = Running::start(engine).await?;
    std::future::pending().await
}

fn reach(install: Install, hub: Transport) -> Reach {
    let listed = install
        .listed()
        .map(|names| names.join(",").parse().expect("valid names"));
    Reach {
        namespaces: listed.unwrap_or_default(),
        clusters: SourceClusters::over(install.has_hub.then(|| (HUB.into(), hub))),
    }
}

/// What `plan -o json` prints for these manifests.
pub async fn plan(
    transport: Transport,
    install: Install,
    manifests: Vec<Value>,
) -> anyhow::Result<Value> {
    let manifests = manifests.into_iter().map(|object| Manifest {
        type_name: TypeName::new(
            object["apiVersion"].as_str().unwrap_or_default(),
            object["kind"].as_str().unwrap_or_default(),
        ),
        place: "history".into(),
        object,
    });
    let files = Files::new(manifests.collect(), "default");
    let defaults = RunCommand::parse_from(["run"]).args.settings("default")?;
    let settings = crate::inspect::Settings {
        api_group: defaults.api_group,
        strip_keys: defaults.strip_keys,
        capsule_configuration: defaults.capsule_configuration,
        default_accounts: defaults.default_accounts,
        prune_limit: None,
        trusts_statuses: false,
        reach: reach(install, transport.clone()),
    };
    let (connection, no_files) = (Connection::over(transport), Files::default());
    let mut now = World::load(Some(&connection), &settings, &no_files).await?;
    let mut world = now.with_files(&files).await?;
    let (_, groups) = cli::plan::changes(&mut now, &mut world, Depth::DryRun).await?;
    Ok(cli::plan::data(&groups, &world.notes()))
}
