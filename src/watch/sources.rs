//! Watches on sources and context, narrowed by namespace, name and selector.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::{
    Feeds, Health, Mirror, Position, RunningFeed, Update,
    shared::{Roster, Shared},
    snapshot::Snapshot,
    source_read::collection,
};
use crate::{
    budget::{Charge, Holding},
    client::SourceClusters,
    index::{Handle, Index, Message},
    model::{Failure, Name, Selector, Sieve, Trigger},
    plan::source::{Selection, Source},
};

/// A watch costs a connection. Past this many on one kind in one namespace, further
/// selections share one watch on all of it.
const NARROW_WATCHES: usize = 16;
/// A connection's buffers.
const WATCH_BYTES: usize = 64 * 1024;

/// A restart of another cluster's API server is over sooner, and flips no condition.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(10);
/// Before a first list the plans wait, and every resource's deletes with them.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct SourceWatches {
    clusters: SourceClusters,
    /// The watches in other clusters.
    remote: Roster<State>,
    watches: Shared<Key, Watch>,
    /// Each watch holds the token of its kind and namespace, so the holders can be counted.
    neighbours: Shared<Key, ()>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    selection: Selection,
    /// A `TenantResource` reads as its account, so its watches keep no content.
    for_tenants: bool,
}

struct Watch {
    state: Arc<State>,
    _neighbour: Arc<()>,
    /// On the tab of the resource that started it.
    _charges: [Charge; 2],
    feed: RunningFeed,
}

#[derive(Default)]
struct State {
    /// `None` for the controller's own.
    cluster: Option<Name>,
    /// When the watch began to fail, if it is in another cluster.
    failing_since: Mutex<Option<Instant>>,
    snapshot: ArcSwap<Snapshot>,
    subscribers: Mutex<Sieve<Arc<Subscriber>>>,
}

struct Subscriber {
    handle: Arc<Handle>,
    watched: Arc<Selection>,
}

/// Keeps a watch running, and its messages coming.
pub struct SourceWatch {
    watch: Arc<Watch>,
    subscriber: Arc<Subscriber>,
}

impl SourceWatches {
    pub fn new(clusters: SourceClusters) -> Self {
        Self {
            clusters,
            ..Self::default()
        }
    }

    /// Each other cluster that is read, and whether all its watches work.
    pub fn report(&self) -> BTreeMap<Name, bool> {
        let mut report = BTreeMap::new();
        for state in self.remote.snapshot() {
            let snapshot = state.snapshot.load();
            let is_up = snapshot.outage.is_none() && !matches!(snapshot.health, Health::Failing(_));
            *report
                .entry(state.cluster.clone().unwrap_or_default())
                .or_insert(true) &= is_up;
        }
        report
    }

    /// Fails for a cluster that is not declared.
    pub fn subscribe(
        &self,
        feeds: &Feeds,
        index: &Arc<Index>,
        watched: &Selection,
        handle: &Arc<Handle>,
    ) -> Result<SourceWatch, Failure> {
        let remote = watched
            .cluster()
            .map(|name| self.clusters.get(name))
            .transpose()?;
        let remote = remote.map(|api| feeds.of(api));
        let key = |selection| Key {
            selection,
            for_tenants: !handle.id.is_global(),
        };
        let narrow = key(watched.clone());
        let whole = key(Selection {
            name: None,
            selector: Selector::default(),
            ..watched.clone()
        });
        let watch = self.watches.find(&narrow).unwrap_or_else(|| {
            let neighbour = self.neighbours.get(&whole, || ());
            let crowded = remote.is_none()
                && !watched.namespace.is_empty()
                && Arc::strong_count(&neighbour) > NARROW_WATCHES;
            let key = if crowded { &whole } else { &narrow };
            self.watches.get(key, || {
                let state = match watched.cluster() {
                    Some(name) => self.remote.add(State {
                        cluster: Some(name.into()),
                        ..State::default()
                    }),
                    None => Arc::default(),
                };
                Watch::start(
                    remote.as_ref().unwrap_or(feeds),
                    index,
                    (key, state),
                    handle,
                    neighbour,
                )
            })
        });
        let subscriber = Arc::new(Subscriber {
            handle: handle.clone(),
            watched: Arc::new(narrow.selection),
        });
        watch
            .state
            .subscribers
            .lock()
            .insert(watched.terms(), subscriber.clone());
        Ok(SourceWatch { watch, subscriber })
    }
}

impl Watch {
    fn start(
        feeds: &Feeds,
        index: &Arc<Index>,
        (key, state): (&Key, Arc<State>),
        starter: &Handle,
        neighbour: Arc<()>,
    ) -> Self {
        let for_tenants = key.for_tenants;
        let (selection, writer, index) = (key.selection.clone(), state.clone(), index.clone());
        let (secret, started) = (selection.kind.group_kind.is_secret(), crate::clock::now());
        // What other tenants put in their namespaces must not use up this one's budget.
        let mut held = (for_tenants && !key.selection.namespace.is_empty())
            .then(|| starter.tab.charge(Holding::Memory));
        let store = Mirror::new(
            move |object: &str| {
                selection.decode(object).map(|source| {
                    if for_tenants {
                        source.without_content()
                    } else {
                        source
                    }
                })
            },
            move |update: Update<Source>| {
                writer.update(&index, secret, started, update);
                held.as_mut()
                    .map(|held| held.set(writer.snapshot.load().bytes));
            },
        );
        // A refusal stays on the tab, and stops the resource that asked for the watch.
        let charges =
            [(Holding::Watches, 1), (Holding::Memory, WATCH_BYTES)].map(|(holding, amount)| {
                let mut charge = starter.tab.charge(holding);
                let _ = charge.set(amount);
                charge
            });
        Self {
            feed: feeds.start(
                "source",
                collection(&key.selection, for_tenants),
                store,
                starter.tab.budget(),
            ),
            _neighbour: neighbour,
            _charges: charges,
            state,
        }
    }
}

impl SourceWatch {
    pub fn position(&self) -> Position {
        let position = self.watch.feed.position.clone();
        match self.watch.state.cluster {
            // By then Ready tells of the outage.
            Some(_) => position.within(3 * OUTAGE_PATIENCE),
            None => position,
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.watch.state.snapshot.load_full()
    }
}

impl Drop for SourceWatch {
    fn drop(&mut self) {
        let mut subscribers = self.watch.state.subscribers.lock();
        subscribers.remove(self.subscriber.watched.terms(), |other| {
            Arc::ptr_eq(other, &self.subscriber)
        });
    }
}

impl State {
    /// Whatever goes wrong in another cluster, what was read there stays, and nothing is polled. A
    /// cause stands until one of another sort comes, so that the status rests.
    fn after_remote_failure(&self, current: &Snapshot, cause: Failure) -> Option<Snapshot> {
        let since = *self.failing_since.lock().get_or_insert(crate::clock::now());
        let is_known = |known: &Failure| known.reason == cause.reason;
        match &current.health {
            Health::Failing(known) if is_known(known) => None,
            Health::Synced if current.outage.as_ref().is_some_and(is_known) => None,
            Health::Synced => (crate::clock::now() > since + OUTAGE_PATIENCE)
                .then(|| current.with_outage(Some(cause))),
            _ => Some(Snapshot::empty(Health::Failing(cause))),
        }
    }

    fn update(&self, index: &Index, secret: bool, started: Instant, update: Update<Source>) {
        let current = self.snapshot.load_full();
        let mut touched = Vec::new();
        let snapshot = match update {
            Update::Changed { all, pairs, .. } => {
                let snapshot = current.after(all, &pairs);
                if let ([(old, new)], Health::Synced) = (pairs.as_slice(), &current.health) {
                    if old
                        .as_ref()
                        .zip(new.as_ref())
                        .is_some_and(|(old, new)| old.digest == new.digest)
                    {
                        // Only the version has changed, which a plan asks for when it needs it.
                        return self.snapshot.store(Arc::new(snapshot));
                    }
                    touched.extend(old.iter().chain(new).cloned());
                }
                snapshot
            }
            Update::Failed(error) if self.cluster.is_some() => {
                let may_pass =
                    error.is_transient() && crate::clock::now() < started + FIRST_PATIENCE;
                if may_pass && current.health == Health::Syncing {
                    return;
                }
                match self.after_remote_failure(&current, error.failure(secret)) {
                    Some(snapshot) => snapshot,
                    None => return,
                }
            }
            Update::Failed(error) => match current.health.after(error, secret, started) {
                health if health == current.health => return,
                health => Snapshot::empty(health),
            },
            Update::Watching => {
                self.failing_since.lock().take();
                if current.outage.is_none() {
                    return;
                }
                current.with_outage(None)
            }
        };
        let change = index.barrier.change(Trigger::Source);
        self.snapshot.store(Arc::new(snapshot));
        let concerned = concerned(&self.subscribers.lock(), &touched, |subscriber| {
            &subscriber.watched
        });
        for subscriber in concerned {
            subscriber.handle.send(Message::Source {
                watched: subscriber.watched.clone(),
                touched: touched.clone(),
                change: change.clone(),
            });
        }
    }
}

/// The items whose selections hold one of the `touched` objects, or all if there is none.
pub fn concerned<T>(
    sieve: &Sieve<Arc<T>>,
    touched: &[Arc<Source>],
    selection: fn(&T) -> &Selection,
) -> Vec<Arc<T>> {
    if touched.is_empty() {
        return sieve.iter().cloned().collect();
    }
    let mut found = Vec::new();
    for (at, source) in touched.iter().enumerate() {
        let is_first_match = |item: &&Arc<T>| {
            touched
                .iter()
                .position(|source| selection(item).contains(source))
                == Some(at)
        };
        found.extend(
            sieve
                .candidates(|key| source.term(key))
                .into_iter()
                .filter(is_first_match)
                .cloned(),
        );
    }
    found
}
