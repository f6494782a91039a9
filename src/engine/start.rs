//! Start-up, in the order that makes the first plan a complete one, and a clean stop.

use std::{
    collections::HashSet,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, anyhow};
use arc_swap::{ArcSwap, ArcSwapOption};
use serde_json::Value;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{Semaphore, oneshot},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Engine, Settings, preflight, probe::EngineProbe, resources, rivals::Watchman};
use crate::{
    api::CAPSULE_GROUP,
    client::{
        Api, Collection,
        discovery::Discovery,
        gate::{Gate, Hold},
    },
    index::{Change, Message},
    leader::Election,
    model::{Kind, ResourceId, cluster::Member, marks::Owner, resource::Resource},
    telemetry::{Telemetry, events::Events, report::Trigger},
    watch::{Feeds, Mirror, Objects, Pair, Update, capsule},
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
        let engine = assemble(&config, settings, telemetry).await?;
        let probe = Arc::new(EngineProbe {
            engine: engine.clone(),
            synced: false.into(),
        });
        telemetry
            .serve(probe.clone(), addresses.http, addresses.page)
            .await?;
        let watches = watch_all(&engine).await?;
        probe.synced.store(true, Ordering::Relaxed);
        anyhow::Ok((engine, watches))
    };
    let (engine, _watches) = tokio::select! {
        started = starting => started?,
        () = &mut stop => return Ok(()),
    };
    let election = engine
        .settings
        .lease_namespace
        .as_ref()
        .map(|namespace| campaign(&engine, namespace));
    tracing::info!(
        api_group = engine.settings.api_group,
        workers = engine.pool.size(),
        "started"
    );

    stop.await;
    tracing::info!("stopping");
    engine.gate.set(Hold::Stopping, Some("stopping".into()));
    let drained = async {
        while engine.pool.busy() > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let _ = tokio::time::timeout(DRAIN, drained).await;
    if let Some((election, follower)) = election {
        drop(follower);
        engine.gate.set_term(None);
        election.resign().await;
    }
    Ok(())
}

async fn assemble(
    config: &kube::Config,
    settings: Settings,
    telemetry: &Telemetry,
) -> anyhow::Result<Arc<Engine>> {
    let gate = Arc::new(Gate::default());
    let api = Api::new(config, &settings.client, gate.clone(), telemetry.metrics())?;
    let discovery = Discovery::new(api.clone());
    let kinds = preflight::kinds(&discovery, &settings.api_group, &config.cluster_url).await?;
    let own_account = preflight::own_account(&api).await;
    if settings.lease_namespace.is_some() {
        gate.set_term(None);
    }
    Ok(Arc::new(Engine {
        feeds: Feeds::new(api.clone(), settings.watch_timeout),
        index: Arc::default(),
        cluster: Default::default(),
        sources: Default::default(),
        replicas: Default::default(),
        pool: Pool::new(settings.workers),
        renderers: Semaphore::new(RENDER_THREADS),
        metrics: telemetry.metrics(),
        events: Events::start(api.plain()),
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

fn campaign(engine: &Engine, namespace: &str) -> (Election, AbortOnDropHandle<()>) {
    let election = Election::start(
        engine.api.plain(),
        namespace,
        &format!("tenant-replicator.{}", engine.settings.api_group),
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

/// Resources come last: a reconciler must never take a missing list for an empty one.
async fn watch_all(engine: &Arc<Engine>) -> anyhow::Result<Vec<AbortOnDropHandle<()>>> {
    let watchman = Arc::new(Watchman::start(engine));
    let member = |kind: Arc<Kind>| move |object: &str| Member::decode(&kind, object);
    let json = |object: &str| serde_json::from_str::<Value>(object);
    let (tenant, namespace) = (engine.kinds.tenant.clone(), Kind::namespace());
    let mut watches = vec![
        follow(
            engine,
            "tenant",
            Collection::all(tenant.clone()),
            member(tenant),
            |engine, _, pairs| engine.cluster.update_tenants(&engine.index, pairs),
        )
        .await?,
        follow(
            engine,
            "namespace",
            Collection::all(namespace.clone()),
            member(namespace),
            |engine, _, pairs| engine.cluster.update_namespaces(&engine.index, pairs),
        )
        .await?,
        follow(
            engine,
            "capsule",
            capsule::configuration(&engine.settings.capsule_configuration),
            json,
            configure,
        )
        .await?,
    ];
    if engine.settings.api_group == CAPSULE_GROUP {
        let watchman = watchman.clone();
        watches.push(
            follow(
                engine,
                "capsule",
                capsule::leases(),
                json,
                move |engine, _, pairs| watchman.compare_leases(engine, pairs),
            )
            .await?,
        );
    } else {
        for collection in capsule::resources_in(CAPSULE_GROUP) {
            watches.push(
                follow(
                    engine,
                    "capsule",
                    collection,
                    |object| capsule::resource_id(CAPSULE_GROUP, object),
                    |engine, _, pairs| note_capsule_resources(engine, pairs),
                )
                .await?,
            );
        }
    }
    // Until both kinds are listed, nobody knows who else wants an object.
    let _listing = engine.index.barrier.open();
    for kind in [&engine.kinds.global, &engine.kinds.local] {
        let (group, watchman) = (engine.settings.api_group.clone(), watchman.clone());
        // A status can be a megabyte, and a page is held whole.
        let collection = Collection {
            page_size: 100,
            ..Collection::all(kind.clone())
        };
        let decode = move |object: &str| Resource::decode(&group, object);
        watches.push(
            follow(
                engine,
                "resource",
                collection,
                decode,
                move |engine, _, pairs| resources::update(engine, &watchman, pairs),
            )
            .await?,
        );
    }
    Ok(watches)
}

/// Starts a watch that decides who gets what, and waits for its first list. While it is broken
/// nothing is written. In the role `capsule`, a kind that is not served is as good as empty.
async fn follow<T: Send + Sync + 'static>(
    engine: &Arc<Engine>,
    role: &'static str,
    collection: Collection,
    decode: impl Fn(&str) -> serde_json::Result<T> + Send + 'static,
    changed: impl Fn(&Arc<Engine>, &Objects<T>, &[Pair<T>]) + Send + 'static,
) -> anyhow::Result<AbortOnDropHandle<()>> {
    let (kind, shared) = (collection.kind.clone(), engine.clone());
    // Rights are checked before existence, so an absent kind can look forbidden.
    let mut absent = role == "capsule" && !is_served(engine, &kind).await?;
    let (listed, first) = oneshot::channel();
    let mut listed = Some(listed);
    let notify = move |update: Update<T>| {
        let blind = |reason| shared.gate.set(Hold::Blind(kind.name.clone()), reason);
        let verdict = match update {
            Update::Changed { all, pairs } => {
                absent = false;
                return changed(&shared, all, &pairs);
            }
            Update::Failed(error)
                if role == "capsule" && (error.code == 404 || error.code == 403 && absent) =>
            {
                blind(None);
                Ok(())
            }
            Update::Watching => {
                blind(None);
                Ok(())
            }
            Update::Failed(error) => {
                let reason = format!("cannot watch {}: {}", kind.plural, error.failure(true));
                blind(Some(reason.clone()));
                if !matches!(error.code, 401 | 403) {
                    return;
                }
                Err(anyhow!(reason))
            }
        };
        listed.take().map(|listed| listed.send(verdict));
    };
    let mirror = Mirror::new(decode, notify).relisting_after_failure();
    let feed = engine.feeds.start(role, collection, mirror);
    first
        .await
        .context("a watch ended before its first list")??;
    Ok(feed)
}

/// The server has answered before, so an outage is waited out, as the watches do.
async fn is_served(engine: &Engine, kind: &Kind) -> anyhow::Result<bool> {
    loop {
        match engine.discovery.find(&kind.name, false).await {
            Ok(found) => return Ok(found.is_some()),
            Err(error) if error.is_transient() && error.code != 401 => {
                tracing::warn!(kind = %kind.name, cause = %error, "cannot look up a kind");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Err(error) => return Err(error).context(format!("cannot look up kind {}", kind.name)),
        }
    }
}

fn configure(engine: &Arc<Engine>, all: &Objects<Value>, _: &[Pair<Value>]) {
    let accounts = engine
        .settings
        .default_accounts
        .under(all.values().next().map(|configuration| &**configuration));
    if **engine.default_accounts.load() != accounts {
        let change = Change::seen(&engine.index.barrier, Trigger::Spec);
        engine.default_accounts.store(Arc::new(accounts));
        engine
            .index
            .directory
            .broadcast([Message::Settings(change)]);
    }
}

fn note_capsule_resources(engine: &Engine, pairs: &[Pair<ResourceId>]) {
    let changes: Vec<_> = pairs
        .iter()
        .filter(|(old, new)| old.is_some() != new.is_some())
        .filter_map(|(old, new)| Some((old.as_ref().or(new.as_ref())?, new.is_some())))
        .collect();
    if changes.is_empty() {
        return;
    }
    let change = Change::seen(&engine.index.barrier, Trigger::Spec);
    engine.capsule_owners.rcu(|owners| {
        let mut owners = owners.as_deref().cloned().unwrap_or_default();
        for (id, exists) in &changes {
            if *exists {
                owners.insert(Owner::of(id))
            } else {
                owners.remove(&Owner::of(id))
            };
        }
        Some(Arc::new(owners))
    });
    for (id, _) in changes {
        engine.index.directory.send(
            &ResourceId::new(&engine.settings.api_group, id.namespace(), id.name()),
            Message::Settings(change.clone()),
        );
    }
}
