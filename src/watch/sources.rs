//! Watches on sources and context, narrowed by namespace, name and selector.

use std::{sync::Arc, time::Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::{
    Feeds, Health, Mirror, Position, RunningFeed, Update, shared::Shared, snapshot::Snapshot,
    source_read::collection,
};
use crate::{
    budget::{Charge, Holding},
    index::{Handle, Index, Message},
    model::{Selector, Sieve, Trigger},
    plan::source::{Selection, Source},
};

/// A watch costs a connection. Past this many on one kind in one namespace, further
/// selections share one watch on all of it.
const NARROW_WATCHES: usize = 16;
/// A connection's buffers.
const WATCH_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct SourceWatches {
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
    pub fn subscribe(
        &self,
        feeds: &Feeds,
        index: &Arc<Index>,
        watched: &Selection,
        handle: &Arc<Handle>,
    ) -> SourceWatch {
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
            let crowded =
                !watched.namespace.is_empty() && Arc::strong_count(&neighbour) > NARROW_WATCHES;
            let key = if crowded { &whole } else { &narrow };
            self.watches
                .get(key, || Watch::start(feeds, index, key, handle, neighbour))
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
        SourceWatch { watch, subscriber }
    }
}

impl Watch {
    fn start(
        feeds: &Feeds,
        index: &Arc<Index>,
        key: &Key,
        starter: &Handle,
        neighbour: Arc<()>,
    ) -> Self {
        let (state, for_tenants) = (Arc::new(State::default()), key.for_tenants);
        let (kind, writer, index) = (key.selection.kind.clone(), state.clone(), index.clone());
        let (secret, started) = (kind.group_kind.is_secret(), crate::clock::now());
        // What other tenants put in their namespaces must not use up this one's budget.
        let mut held = (for_tenants && !key.selection.namespace.is_empty())
            .then(|| starter.tab.charge(Holding::Memory));
        let store = Mirror::new(
            move |object: &str| {
                Source::decode(&kind, object).map(|source| {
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
        self.watch.feed.position.clone()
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
            Update::Failed(error) => match current.health.after(error, secret, started) {
                health if health == current.health => return,
                health => Snapshot::empty(health),
            },
            Update::Watching => return,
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
