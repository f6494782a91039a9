//! Watches on sources and context, narrowed by namespace, name and selector.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio_util::task::AbortOnDropHandle;

use super::{Feeds, Health, Mirror, Shared, Update, mirror::Objects};
use crate::{
    client::{Api, Call},
    index::{Change, Handle, Index, Message, Subscribers},
    model::{Failure, Name},
    plan::source::{Selection, Source, Sources},
    telemetry::report::Trigger,
};

#[derive(Default)]
pub struct SourceWatches(Shared<Selection, Watch>);

struct Watch {
    state: Arc<State>,
    _feed: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    snapshot: ArcSwap<Snapshot>,
    subscribers: Subscribers,
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub health: Health,
    objects: Objects<Source>,
}

/// Keeps a watch running, and its messages coming.
pub struct SourceWatch {
    watch: Arc<Watch>,
    _subscription: Arc<Arc<Handle>>,
}

impl SourceWatches {
    pub fn subscribe(
        &self,
        feeds: &Feeds,
        index: &Arc<Index>,
        watched: &Selection,
        handle: &Arc<Handle>,
    ) -> SourceWatch {
        let watch = self.0.get(watched, || {
            let state = Arc::new(State::default());
            let (kind, writer, index, shared) = (
                watched.kind.clone(),
                state.clone(),
                index.clone(),
                Arc::new(watched.clone()),
            );
            let store = Mirror::new(
                move |object: &str| Source::decode(&kind, object),
                move |update: Update<Source>| writer.update(&index, &shared, update),
            );
            Watch {
                _feed: feeds.start("source", watched.collection(), store),
                state,
            }
        });
        SourceWatch {
            _subscription: watch.state.subscribers.add(handle),
            watch,
        }
    }
}

impl SourceWatch {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.watch.state.snapshot.load_full()
    }
}

impl Snapshot {
    pub fn select(&self, selection: &Selection) -> Sources {
        let from = self
            .objects
            .range((selection.namespace.clone(), Name::default())..)
            .map(|(_, source)| source);
        let in_namespace = from.take_while(|source| {
            selection.namespace.is_empty() || source.namespace == selection.namespace
        });
        in_namespace
            .filter(|source| selection.contains(source))
            .cloned()
            .collect()
    }
}

impl State {
    fn update(&self, index: &Index, watched: &Arc<Selection>, update: Update<Source>) {
        let current = self.snapshot.load();
        let (snapshot, namespace) = match update {
            Update::Changed { all, pairs }
                if pairs.len() != 1 || current.health != Health::Synced =>
            {
                (
                    Snapshot {
                        health: Health::Synced,
                        objects: all.clone(),
                    },
                    None,
                )
            }
            Update::Changed { all, pairs } => {
                let digest =
                    |source: &Option<Arc<Source>>| source.as_ref().map(|source| source.digest);
                let Some((old, new)) = pairs.iter().find(|(old, new)| digest(old) != digest(new))
                else {
                    return;
                };
                (
                    Snapshot {
                        health: Health::Synced,
                        objects: all.clone(),
                    },
                    old.as_ref()
                        .or(new.as_ref())
                        .map(|source| source.namespace.clone()),
                )
            }
            Update::Failed(error) => match current
                .health
                .after(error, watched.kind.group_kind.is_secret())
            {
                health if health == current.health => return,
                health => (
                    Snapshot {
                        health,
                        objects: Objects::new(),
                    },
                    None,
                ),
            },
            Update::Watching => return,
        };
        let change = Change::seen(&index.barrier, Trigger::Source);
        self.snapshot.store(Arc::new(snapshot));
        self.subscribers.send(&Message::Source {
            watched: watched.clone(),
            namespace,
            change,
        });
    }
}

/// Reads a selection afresh, with the rights of `api`.
pub async fn read(api: &Api, selection: &Selection) -> Result<Sources, Failure> {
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
        None => api.list(&selection.collection(), visit).await.map(drop),
    };
    let sources = read.and_then(|()| {
        decoded
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
            .map_err(crate::client::ApiError::unreadable)
    });
    let mut sources = sources
        .map_err(|error| failed_to_read(selection, &error.failure(kind.group_kind.is_secret())))?;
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
