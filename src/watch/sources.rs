//! Watches on sources and context, narrowed by namespace, name and selector.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;

use super::{
    Feeds, Health, Mirror, Objects, Position, RunningFeed, Update,
    shared::{Roster, Shared},
};
use crate::{
    client::{Api, Call, Collection},
    index::{Handle, Index, Message},
    model::{Failure, Selector, Trigger},
    plan::source::{Selection, Source, Sources},
};

/// A watch costs a connection. Past this many on one kind in one namespace, further
/// selections share one watch on all of it.
const NARROW_WATCHES: usize = 16;

#[derive(Default)]
pub struct SourceWatches {
    watches: Shared<Selection, Watch>,
    /// Each watch holds the token of its kind and namespace, so the holders can be counted.
    neighbours: Shared<Selection, ()>,
}

struct Watch {
    state: Arc<State>,
    _neighbour: Arc<()>,
    feed: RunningFeed,
}

#[derive(Default)]
struct State {
    snapshot: ArcSwap<Snapshot>,
    subscribers: Roster<Subscriber>,
}

struct Subscriber {
    handle: Arc<Handle>,
    watched: Arc<Selection>,
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub health: Health,
    objects: Objects<Source>,
}

/// Keeps a watch running, and its messages coming.
pub struct SourceWatch {
    watch: Arc<Watch>,
    _subscriber: Arc<Subscriber>,
}

impl SourceWatches {
    pub fn subscribe(
        &self,
        feeds: &Feeds,
        index: &Arc<Index>,
        watched: &Selection,
        handle: &Arc<Handle>,
    ) -> SourceWatch {
        let whole = Selection {
            name: None,
            selector: Selector::default(),
            ..watched.clone()
        };
        let watch = self.watches.find(watched).unwrap_or_else(|| {
            let neighbour = self.neighbours.get(&whole, || ());
            let crowded =
                !watched.namespace.is_empty() && Arc::strong_count(&neighbour) > NARROW_WATCHES;
            let selection = if crowded { &whole } else { watched };
            self.watches.get(selection, || {
                Watch::start(feeds, index, selection, neighbour)
            })
        });
        let subscriber = Subscriber {
            handle: handle.clone(),
            watched: Arc::new(watched.clone()),
        };
        SourceWatch {
            _subscriber: watch.state.subscribers.add(subscriber),
            watch,
        }
    }
}

impl Watch {
    fn start(feeds: &Feeds, index: &Arc<Index>, selection: &Selection, neighbour: Arc<()>) -> Self {
        let state = Arc::new(State::default());
        let (kind, writer, index) = (selection.kind.clone(), state.clone(), index.clone());
        let (secret, started) = (kind.group_kind.is_secret(), crate::clock::now());
        let store = Mirror::new(
            move |object: &str| Source::decode(&kind, object),
            move |update: Update<Source>| writer.update(&index, secret, started, update),
        );
        Self {
            feed: feeds.start("source", collection(selection), store),
            _neighbour: neighbour,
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

impl Snapshot {
    pub fn select(&self, selection: &Selection) -> Sources {
        let Selection {
            namespace, name, ..
        } = selection;
        let first = (
            namespace.clone(),
            name.clone()
                .filter(|_| !namespace.is_empty())
                .unwrap_or_default(),
        );
        let in_range = |source: &&Arc<Source>| {
            namespace.is_empty()
                || source.namespace == *namespace
                    && name.as_ref().is_none_or(|name| source.name == *name)
        };
        let range = self
            .objects
            .range(first..)
            .map(|(_, source)| source)
            .take_while(in_range);
        range
            .filter(|source| selection.contains(source))
            .cloned()
            .collect()
    }
}

impl State {
    fn update(&self, index: &Index, secret: bool, started: Instant, update: Update<Source>) {
        let current = self.snapshot.load();
        // The versions of the one object that changed. None if anything may have.
        let mut touched = Vec::new();
        let snapshot = match update {
            Update::Changed { all, pairs, .. } => {
                let snapshot = Snapshot {
                    health: Health::Synced,
                    objects: all.clone(),
                };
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
                health => Snapshot {
                    health,
                    objects: Objects::new(),
                },
            },
            Update::Watching => return,
        };
        let change = index.barrier.change(Trigger::Source);
        self.snapshot.store(Arc::new(snapshot));
        let namespace = touched.first().map(|source| &source.namespace);
        for subscriber in self.subscribers.snapshot() {
            let Subscriber { handle, watched } = &*subscriber;
            if touched.is_empty() || touched.iter().any(|source| watched.contains(source)) {
                handle.send(Message::Source {
                    watched: watched.clone(),
                    namespace: namespace.cloned(),
                    change: change.clone(),
                });
            }
        }
    }
}

fn collection(selection: &Selection) -> Collection {
    let Selection {
        kind,
        namespace,
        name,
        selector,
    } = selection.clone();
    // Sources can be large, and a page is held whole.
    Collection {
        namespace,
        name,
        labels: selector.as_str().to_owned(),
        page_size: 100,
        ..Collection::all(kind)
    }
}

/// Why a selection could not be read.
pub struct Unread {
    pub failure: Failure,
    /// For a failure that may pass by itself, the pause that the server asks for.
    pub may_pass_in: Option<Duration>,
}

/// Reads a selection afresh, with the rights of `api`.
pub async fn read(api: &Api, selection: &Selection) -> Result<Sources, Unread> {
    let Selection {
        kind,
        namespace,
        name,
        ..
    } = selection;
    let mut decoded = Vec::new();
    let mut visit = |object: &str| decoded.push(Source::decode(kind, object).map(Arc::new));
    let read = match name {
        Some(name) => api
            .find(Call::get(kind, namespace, name))
            .await
            .map(|object| object.as_deref().into_iter().for_each(&mut visit)),
        None => api.list(&collection(selection), visit).await.map(drop),
    };
    let sources = read.and_then(|()| {
        decoded
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
            .map_err(crate::client::ApiError::unreadable)
    });
    let mut sources = sources.map_err(|error| {
        let failure = failed_to_read(selection, &error.failure(kind.group_kind.is_secret()));
        Unread {
            failure,
            may_pass_in: error
                .is_transient()
                .then(|| error.retry_after().unwrap_or_default()),
        }
    })?;
    sources.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(sources.into())
}

pub fn failed_to_read(selection: &Selection, cause: &Failure) -> Failure {
    match &selection.name {
        Some(name) => cause.within(format_args!(
            "failed to get {}/{name}",
            selection.kind.name.kind
        )),
        None => cause.within(format_args!("failed to list {}", selection.kind.name.kind)),
    }
}
