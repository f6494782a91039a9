//! Where the controller may go: its namespaces, and the other clusters that it reads sources in.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use http::Response;
use parking_lot::Mutex;
use tower::{ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{Api, ApiError, Body, Options, Request, Transport, config::read_config, gate::Gate};
use crate::{
    clock,
    model::{Failure, Name, NamespaceList, Reason},
    stored::ready::Lead,
    telemetry::Metrics,
};

/// Every resource's deletes wait for a plan that waits for its first read.
const DEADLINE: Duration = Duration::from_secs(5);
/// So high that no request waits behind those that hang.
const CONCURRENCY: usize = 1024;
const REREAD_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Reach {
    pub namespaces: NamespaceList,
    pub clusters: SourceClusters,
}

/// Their clients cannot write, and count in no metric of our own API server.
#[derive(Clone, Default)]
pub struct SourceClusters(Arc<BTreeMap<Name, Api>>);

impl SourceClusters {
    pub fn over(transports: impl IntoIterator<Item = (Name, Transport)>) -> Self {
        let options = Options {
            deadline: DEADLINE,
            concurrency: CONCURRENCY,
            ..Options::default()
        };
        let connect =
            |transport| Api::new(transport, &options, Gate::read_only(), Metrics::default());
        let all = transports
            .into_iter()
            .map(|(name, transport)| (name, connect(transport)));
        Self(Arc::new(all.collect()))
    }

    /// Each is a name and a kubeconfig. A file is first read when it is needed, so one that is
    /// missing fails only the resources that name its cluster.
    pub fn from_files(files: &[(Name, PathBuf)]) -> Self {
        Self::over(
            files
                .iter()
                .map(|(name, path)| (name.clone(), following(path.clone()))),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Result<&Api, Failure> {
        self.0.get(name).ok_or_else(|| {
            let known = match Vec::from_iter(self.0.keys().map(Name::as_str)).as_slice() {
                [] => "there is none".into(),
                names => format!("there is only {}", names.join(", ")),
            };
            let why = format_args!(
                "no --source-cluster (the chart's value `sourceClusters`) is called {name}; {known}"
            );
            Failure::new(Reason::UnknownCluster, why)
        })
    }
}

/// A failure there, as Ready tells it.
pub fn in_cluster(name: &str, cause: &Failure) -> Failure {
    // A right that is missing there is none that an account or a user of this cluster lacks.
    Lead::SourceCluster.before(&Failure::new(Reason::Unavailable, cause.within(name)))
}

/// Reads its kubeconfig again after a request has failed, and so picks up a new token or certificate.
struct Following {
    path: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With the time at which the file was read.
    transport: Option<(Transport, Instant)>,
    has_failed: bool,
}

fn following(path: PathBuf) -> Transport {
    let following = Arc::new(Following {
        path,
        state: Mutex::default(),
    });
    let stack =
        BoxCloneSyncService::new(service_fn(move |request| following.clone().send(request)));
    Transport {
        calls: stack.clone(),
        streams: stack,
        server: http::Uri::default(),
        namespace: String::new(),
    }
}

impl Following {
    async fn send(self: Arc<Self>, request: Request) -> Result<Response<Body>, ApiError> {
        let transport = self.transport().await.map_err(|error| {
            ApiError::unanswered(format_args!(
                "cannot use {}: {error:#}",
                self.path.display()
            ))
        })?;
        let reply = transport.streams.oneshot(request).await;
        if !matches!(&reply, Ok(reply) if !matches!(reply.status().as_u16(), 401 | 403)) {
            self.state.lock().has_failed = true;
        }
        reply
    }

    async fn transport(&self) -> anyhow::Result<Transport> {
        let (old, has_failed) = {
            let state = self.state.lock();
            (state.transport.clone(), state.has_failed)
        };
        let old = match old {
            Some((old, read_at)) if !has_failed || clock::now() < read_at + REREAD_PAUSE => {
                return Ok(old);
            }
            old => old.map(|(old, _)| old),
        };
        let config = read_config(&self.path).await?;
        // A watch that is resumed would take one server's versions to the other.
        anyhow::ensure!(
            old.is_none_or(|old| old.server == config.cluster_url),
            "it now names another server; restart the controller to follow it"
        );
        // An exec plugin may take its time.
        let connect = move || Transport::connect(&config, Options::default().http_version);
        let transport = tokio::task::spawn_blocking(connect).await??;
        *self.state.lock() = State {
            transport: Some((transport.clone(), clock::now())),
            has_failed: false,
        };
        Ok(transport)
    }
}
