//! The watches that decide who gets what, started in the order that makes the first plan complete.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use serde_json::Value;
use tokio::sync::oneshot;

use super::{Engine, blindness, resources, rivals::Watchman};
use crate::{
    api::CAPSULE_GROUP,
    client::{Collection, gate::WriteBan},
    index::Message,
    model::{Kind, ResourceId, Trigger, cluster::TenantOrNamespace, marks::Owner},
    stored::Resource,
    watch::{Mirror, Objects, Pair, RunningFeed, Update, WithoutCrd, capsule},
};

/// After an outage, writes wait this long for the watches of sources and replicas.
const RELIST_PATIENCE: Duration = Duration::from_secs(5);

struct Changed<'a, T> {
    all: &'a Objects<T>,
    pairs: &'a [Pair<T>],
    listed: bool,
}

/// Resources come last: a reconciler must never take a missing list for an empty one.
pub(super) async fn watch_all(engine: &Arc<Engine>) -> anyhow::Result<Vec<RunningFeed>> {
    let watchman = Arc::new(Watchman::start(engine));
    engine.spawn(blindness::report(engine.clone()));
    let member = |kind: Arc<Kind>| move |object: &str| TenantOrNamespace::decode(&kind, object);
    let json = |object: &str| serde_json::from_str::<Value>(object);
    let (tenant, namespace) = (engine.kinds.tenant.clone(), Kind::namespace());
    let mut watches = vec![
        follow(
            engine,
            "tenant",
            Collection::all(tenant.clone()),
            member(tenant),
            |engine, changed| engine.cluster.update_tenants(&engine.index, changed.pairs),
        )
        .await?,
        follow(
            engine,
            "namespace",
            Collection::all(namespace.clone()),
            member(namespace),
            |engine, changed| {
                engine
                    .cluster
                    .update_namespaces(&engine.index, changed.pairs)
            },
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
    engine
        .cluster
        .set_positions([0, 1].map(|at| watches[at].position.clone()));
    if engine.settings.api_group == CAPSULE_GROUP {
        let watchman = watchman.clone();
        watches.push(
            follow(
                engine,
                "capsule",
                capsule::leases(),
                json,
                move |engine, changed| watchman.compare_leases(engine, changed.pairs),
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
                    |engine, changed| note_capsule_resources(engine, changed.pairs),
                )
                .await?,
            );
        }
    }
    // Global resources come first, since a `TenantResource` must know what they want.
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
                move |engine, changed| {
                    resources::update(engine, &watchman, changed.pairs, changed.listed)
                },
            )
            .await?,
        );
    }
    Ok(watches)
}

/// Starts a watch that decides who gets what, and waits for its first list. While it is broken
/// nothing is written. A kind whose CRD is absent, from the start or later, has no objects.
async fn follow<T: Send + Sync + 'static>(
    engine: &Arc<Engine>,
    role: &'static str,
    collection: Collection,
    decode: impl Fn(&str) -> serde_json::Result<T> + Send + 'static,
    changed: impl Fn(&Arc<Engine>, Changed<T>) + Send + 'static,
) -> anyhow::Result<RunningFeed> {
    let (kind, shared) = (collection.kind.clone(), engine.clone());
    let is_custom = [CAPSULE_GROUP, &engine.settings.api_group].contains(&kind.name.group());
    let without_crd = match is_custom {
        true => WithoutCrd::IsEmpty,
        false => WithoutCrd::Fails,
    };
    let (listed, first) = oneshot::channel();
    let mut listed = Some(listed);
    let notify = move |update: Update<T>| {
        let blind = |reason| shared.gate.set(WriteBan::Blind(kind.name.clone()), reason);
        let verdict = match update {
            Update::Changed { all, pairs, listed } => {
                return changed(
                    &shared,
                    Changed {
                        all,
                        pairs: &pairs,
                        listed,
                    },
                );
            }
            Update::Watching => {
                blind(None);
                Ok(())
            }
            Update::Failed(error) => {
                let reason = format!("cannot watch {}: {}", kind.plural, error.failure(true));
                blind(Some(reason.clone()));
                hold_until_relisted(&shared);
                if !matches!(error.code, 401 | 403) {
                    return;
                }
                Err(anyhow!(reason))
            }
        };
        listed.take().map(|listed| listed.send(verdict));
    };
    let mirror = Mirror::new(decode, notify);
    let feed = (engine.feeds).start_with(role, collection, mirror, None, without_crd);
    first
        .await
        .context("a watch ended before its first list")??;
    Ok(feed)
}

/// An outage breaks every watch, and may hide a restore of etcd. A write from a source that has
/// not been listed again could hand out a value that was discarded.
fn hold_until_relisted(engine: &Arc<Engine>) {
    if !engine.gate.set(
        WriteBan::Relisting,
        Some("the watches are being listed again".into()),
    ) {
        return;
    }
    let shared = engine.clone();
    engine.spawn(async move {
        let mut blind_at = crate::clock::now();
        while shared.gate.is_blind()
            || shared.feeds.any_interrupted() && crate::clock::now() < blind_at + RELIST_PATIENCE
        {
            if shared.gate.is_blind() {
                blind_at = crate::clock::now();
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        shared.gate.set(WriteBan::Relisting, None);
    });
}

fn configure(engine: &Arc<Engine>, Changed { all, .. }: Changed<Value>) {
    let accounts = engine
        .settings
        .default_accounts
        .under(all.values().next().map(|configuration| &**configuration));
    if **engine.default_accounts.load() != accounts {
        let change = engine.index.barrier.change(Trigger::Spec);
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
    let change = engine.index.barrier.change(Trigger::Spec);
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
