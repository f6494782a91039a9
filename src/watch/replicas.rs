//! Watches on replicas: metadata only, narrowed by label, one per kind.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use arc_swap::ArcSwap;

use super::{
    Feeds, Health,
    feed::{RunningFeed, Store},
    shared::{Names, Roster, Shared},
};
use crate::{
    aggregate::CacheEntry,
    client::{ApiError, Collection},
    index::{Handle, Index, Message},
    machine::News,
    model::{
        Kind, Name, ObjectKey, ResourceId, Version, marks,
        observed::{Metadata, Observed},
        quick_hash,
    },
};

#[derive(Default)]
pub struct ReplicaWatches(Shared<Arc<Kind>, Watch>);

struct Watch {
    cache: Arc<Cache>,
    _feed: RunningFeed,
}

/// Written by its feed alone.
#[derive(Default)]
struct Cache {
    objects: scc::HashMap<ObjectKey, Arc<Observed>>,
    /// Every change up to this version is in `objects`. A limited install has one for each namespace
    /// that it can watch, and a full one has one under the empty name.
    complete_through: ArcSwap<BTreeMap<Name, AtomicU64>>,
    by_claimant: scc::HashMap<ResourceId, HashSet<ObjectKey>>,
    health: ArcSwap<Health>,
    subscribers: Roster<Subscriber>,
}

impl Cache {
    fn version_in<T>(&self, namespace: &str, visit: impl FnOnce(&AtomicU64) -> T) -> Option<T> {
        let versions = self.complete_through.load();
        versions
            .get("")
            .or_else(|| versions.get(namespace))
            .map(visit)
    }
}

struct Subscriber(Arc<Handle>);

/// Keeps a watch running, and its messages coming.
pub struct ReplicaWatch {
    watch: Arc<Watch>,
    _subscription: Arc<Subscriber>,
}

/// Every object of `kind` that a resource, ours or Capsule's, manages.
pub fn collection(kind: &Arc<Kind>) -> Collection {
    Collection {
        labels: format!("{}={}", marks::MANAGED_BY, marks::REPLICATIONS),
        metadata_only: true,
        ..Collection::all(kind.clone())
    }
}

impl ReplicaWatches {
    pub fn subscribe(
        &self,
        feeds: &Feeds,
        index: &Arc<Index>,
        kind: &Arc<Kind>,
        handle: &Arc<Handle>,
    ) -> ReplicaWatch {
        let watch = self.0.get(kind, || {
            let cache = Arc::new(Cache::default());
            let store = Writer {
                kind: kind.clone(),
                cache: cache.clone(),
                index: index.clone(),
                listed: HashSet::new(),
                started: crate::clock::now(),
                names: Names::default(),
            };
            Watch {
                _feed: feeds.start_everywhere("replica", collection(kind), store),
                cache,
            }
        });
        ReplicaWatch {
            _subscription: watch.cache.subscribers.add(Subscriber(handle.clone())),
            watch,
        }
    }
}

impl ReplicaWatch {
    pub fn health(&self) -> Health {
        Health::clone(&self.watch.cache.health.load())
    }

    /// `None` for a namespace that the watch does not cover.
    pub fn get(&self, key: &ObjectKey) -> Option<CacheEntry> {
        let cache = &self.watch.cache;
        // Read first, so that the absence is at least as recent as the version.
        let version =
            cache.version_in(&key.namespace, |version| version.load(Ordering::Acquire))?;
        let found = cache.objects.read_sync(key, |_, observed| observed.clone());
        Some(found.map_or(CacheEntry::AbsentAt(version), CacheEntry::Present))
    }

    pub fn claimed_by(&self, resource: &ResourceId) -> Vec<ObjectKey> {
        let by_claimant = &self.watch.cache.by_claimant;
        let keys = by_claimant.read_sync(resource, |_, keys| keys.iter().cloned().collect());
        let mut keys: Vec<_> = keys.unwrap_or_default();
        keys.sort();
        keys
    }
}

struct Writer {
    kind: Arc<Kind>,
    cache: Arc<Cache>,
    index: Arc<Index>,
    /// Hashes of the keys in the list in progress.
    listed: HashSet<u64>,
    started: Instant,
    names: Names,
}

fn claimants_of(observed: &Option<Arc<Observed>>) -> BTreeSet<ResourceId> {
    let claims = observed.iter().flat_map(|observed| &observed.claims);
    claims.map(|claim| claim.resource.clone()).collect()
}

impl Writer {
    fn key(&mut self, metadata: &Metadata) -> ObjectKey {
        ObjectKey {
            namespace: self.names.share(&metadata.namespace),
            group_kind: self.kind.group_kind.clone(),
            name: self.names.share(&metadata.name),
        }
    }

    /// Returns the old version and the new.
    fn set(&self, key: &ObjectKey, mut new: Option<Observed>) -> [Option<Arc<Observed>>; 2] {
        let by_claimant = &self.cache.by_claimant;
        for claim in new.iter_mut().flat_map(|new| &mut new.claims) {
            let mut entry = by_claimant.entry_sync(claim.resource.clone()).or_default();
            // One copy of the name serves all of a resource's replicas.
            claim.resource = entry.key().clone();
            entry.get_mut().insert(key.clone());
        }
        let new = new.map(Arc::new);
        let old = match &new {
            Some(new) => self.cache.objects.upsert_sync(key.clone(), new.clone()),
            None => self.cache.objects.remove_sync(key).map(|(_, old)| old),
        };
        let kept = claimants_of(&new);
        for dropped in claimants_of(&old).difference(&kept) {
            by_claimant.remove_if_sync(dropped, |keys| keys.remove(key) && keys.is_empty());
        }
        [old, new]
    }

    fn event(&mut self, metadata: &Metadata, new: Option<Observed>) {
        let key = self.key(metadata);
        let [old, new] = self.set(&key, new);
        let version = Version::parse(&metadata.resource_version).number();
        self.cache.version_in(&key.namespace, |known| {
            known.fetch_max(version.unwrap_or_default(), Ordering::AcqRel)
        });
        let actors = match old.as_ref().zip(new.as_ref()) {
            Some((old, new)) if old.same_state(new) => return,
            Some((old, new)) if old.claims.len() + new.claims.len() > 2 => {
                old.changed_claimants(new)
            }
            _ => None,
        };
        let claimants = &claimants_of(&old) | &claimants_of(&new);
        for claimant in &self
            .index
            .wants
            .replica_changed(&key, actors.as_deref(), claimants)
        {
            self.index
                .directory
                .send(claimant, News::Replica(key.clone()));
        }
    }

    fn forget_unless(&self, keep: impl Fn(&ObjectKey) -> bool) {
        let mut keys = Vec::new();
        self.cache.objects.iter_sync(|key, _| {
            keys.push(key.clone());
            true
        });
        for key in keys.iter().filter(|key| !keep(key)) {
            self.set(key, None);
        }
    }

    fn announce(&self, health: Health) {
        self.cache.health.store(Arc::new(health));
        for subscriber in self.cache.subscribers.snapshot() {
            subscriber
                .0
                .send(Message::Replicas(self.kind.group_kind.clone()));
        }
    }
}

impl Store for Writer {
    fn list_started(&mut self) {
        self.listed.clear();
    }

    fn listed(&mut self, metadata: &Metadata, _: &str) {
        let key = self.key(metadata);
        self.listed.insert(quick_hash(&key));
        // After a restore of etcd, the same version can be another object.
        let observed = Observed::new(&self.kind.group_kind, metadata);
        let is_known = self.cache.objects.read_sync(&key, |_, known| {
            known.version == observed.version && known.same_state(&observed)
        });
        if is_known != Some(true) {
            self.set(&key, Some(observed));
        }
    }

    fn list_done(&mut self, versions: &[(Name, u64)]) {
        let listed = std::mem::take(&mut self.listed);
        // First, or the replicas of a namespace that can no longer be watched would seem deleted.
        let versions = versions
            .iter()
            .map(|(namespace, version)| (namespace.clone(), (*version).into()));
        self.cache
            .complete_through
            .store(Arc::new(versions.collect()));
        self.forget_unless(|key| listed.contains(&quick_hash(key)));
        self.announce(Health::Synced);
    }

    fn put(&mut self, metadata: &Metadata, _: &str) {
        self.event(
            metadata,
            Some(Observed::new(&self.kind.group_kind, metadata)),
        );
    }

    fn remove(&mut self, metadata: &Metadata) {
        self.event(metadata, None);
    }

    fn failed(&mut self, error: &ApiError) {
        let current = self.cache.health.load_full();
        let health = current.after(error, false, self.started);
        if health != *current {
            self.cache.complete_through.store(Arc::default());
            self.forget_unless(|_| false);
            self.announce(health);
        }
    }
}
