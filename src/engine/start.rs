//! Start-up, and a clean stop.

use std::{
    collections::HashSet,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use super::{
    Engine, Settings, attacher, preflight, probe::EngineProbe, provisioner, watches::watch_all,
};
use crate::{
    api::CAPSULE_GROUP,
    budget::Budgets,
    client::{
        Api, Transport,
        discovery::Discovery,
        gate::{Gate, WriteBan},
    },
    index::Message,
    leader::{Election, Leader, lease_name},
    telemetry::{Metrics, Telemetry, events::Events},
    watch::{Feeds, RunningFeed, cluster::LiveCluster, sources::SourceWatches},
    worker::Pool,
};

const RENDER_THREADS: usize = 16;
/// Leaves time for a standby to take over within three seconds.
const DRAIN: Duration = Duration::from_millis(1500);

pub struct Addresses {
    pub http: SocketAddr,
    pub page: Option<SocketAddr>,
}

/// Runs the controller until SIGTERM or SIGINT.
pub async fn run(
    config: kube::Config,
    settings: Settings,
    addresses: Addresses,
    telemetry: &Telemetry,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut stop = std::pin::pin!(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    });
    let starting = async {
        let transport = Transport::connect(&config, settings.client.http_version)?;
        let engine = Engine::assemble(transport, settings, telemetry.metrics()).await?;
        let probe = Arc::new(EngineProbe {
            engine: engine.clone(),
            synced: false.into(),
        });
        telemetry.serve(probe.clone(), addresses.http, addresses.page)?;
        let api = engine.api.clone();
        engine.spawn(async move { provisioner::warn_if_unguarded(&api).await });
        let running = Running::start(engine).await?;
        probe.synced.store(true, Ordering::Relaxed);
        anyhow::Ok(running)
    };
    let running = tokio::select! {
        started = starting => started?,
        () = &mut stop => return Ok(()),
    };
    stop.await;
    running.stop().await;
    Ok(())
}

/// An engine at work. Dropping it ends every task at once.
pub struct Running {
    engine: Arc<Engine>,
    election: Option<(Election, AbortOnDropHandle<()>)>,
    _watches: Vec<RunningFeed>,
    _tasks: DropGuard,
}

impl Running {
    /// Returns once Tenants, namespaces and resources are listed.
    pub async fn start(engine: Arc<Engine>) -> anyhow::Result<Self> {
        let _tasks = engine.ended.clone().drop_guard();
        let (gate, index) = (engine.gate.clone(), engine.index.clone());
        let mailbox = engine.attacher.clone();
        engine.spawn(async move {
            loop {
                let changed = gate.changed();
                index.directory.broadcast([Message::Gate]);
                mailbox.send(attacher::Mail::Gate);
                changed.await;
            }
        });
        let _watches = watch_all(&engine).await?;
        engine.spawn(attacher::run(engine.clone()));
        let election = (engine.settings.lease_namespace.as_ref())
            .map(|namespace| campaign(&engine, namespace));
        tracing::info!(
            api_group = engine.settings.api_group,
            workers = engine.pool.size(),
            "started"
        );
        Ok(Self {
            engine,
            election,
            _watches,
            _tasks,
        })
    }

    /// Lets the writes in flight end, and then releases the Lease.
    async fn stop(self) {
        let engine = &self.engine;
        tracing::info!("stopping");
        engine.gate.set(WriteBan::Stopping, Some("stopping".into()));
        let drained = async {
            while engine.pool.busy() > 0 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let _ = tokio::time::timeout(DRAIN, drained).await;
        if let Some((election, follower)) = self.election {
            drop(follower);
            engine.gate.set_term(None);
            election.resign().await;
        }
    }
}

impl Engine {
    pub async fn assemble(
        transport: Transport,
        settings: Settings,
        metrics: Metrics,
    ) -> anyhow::Result<Arc<Self>> {
        let (gate, server) = (Arc::new(Gate::default()), transport.server.clone());
        let api = Api::new(transport, &settings.client, gate.clone(), metrics.clone());
        let discovery = Discovery::new(api.clone());
        let kinds = preflight::kinds(&discovery, &settings.api_group, &server).await?;
        let own_account = preflight::own_account(&api).await;
        let policy_kinds = match settings.pull_secret_policy {
            Some(_) => preflight::policy_kinds(&discovery, &server).await?,
            None => None,
        };
        if settings.lease_namespace.is_some() {
            gate.set_term(None);
        }
        let pool = Pool::new(settings.workers, settings.tenant_workers);
        let cluster = Arc::new(LiveCluster::new(settings.reach.namespaces.clone()));
        Ok(Arc::new(Engine {
            feeds: Feeds::new(
                api.clone(),
                settings.watch_timeout,
                cluster.listed_and_open(),
            ),
            index: Arc::default(),
            cluster,
            accounts: Default::default(),
            attacher: Default::default(),
            policy_kinds,
            sources: SourceWatches::new(settings.reach.clusters.clone()),
            replicas: Default::default(),
            budgets: Budgets::new(settings.budgets.clone(), pool.clone()),

            pool,
            renderers: Semaphore::new(RENDER_THREADS),
            metrics,
            ended: CancellationToken::new(),
            deleted: Default::default(),
            started: crate::clock::time_of_day(),
            events: Events::start(api.plain(), {
                let gate = gate.clone();
                move || gate.is_leader()
            }),
            default_accounts: ArcSwap::from_pointee(settings.default_accounts.clone()),
            capsule_owners: ArcSwapOption::from_pointee(
                (settings.api_group != CAPSULE_GROUP).then(HashSet::new),
            ),
            own_account,
            kinds,
            discovery,
            gate,
            api,
            settings,
        }))
    }
}

fn campaign(engine: &Engine, namespace: &str) -> (Election, AbortOnDropHandle<()>) {
    let election = Election::start(
        engine.api.plain(),
        namespace,
        &lease_name(&engine.settings.api_group),
        Leader {
            account: engine.own_account.clone(),
            namespaces: engine.settings.reach.namespaces.clone(),
        },
    );
    let (gate, mut term) = (engine.gate.clone(), election.term());
    let follow = async move {
        loop {
            gate.set_term(*term.borrow_and_update());
            if term.changed().await.is_err() {
                return gate.set_term(None);
            }
        }
    };
    (election, AbortOnDropHandle::new(tokio::spawn(follow)))
}
