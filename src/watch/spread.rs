//! A watch on every namespace, for an install that has rights in some only.
//!
//! Each listed namespace that is open has a feed, which is a part. The store sees them as one feed:
//! an event goes straight through, and after a part's list the store gets a list of all parts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{
    StreamExt,
    future::{OptionFuture, join_all},
    stream::FuturesUnordered,
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    feed::{Feeds, RunningFeed, Store},
    position::{Position, Questions},
};
use crate::{
    client::{ApiError, Collection},
    model::{Name, observed::Metadata},
};

/// After an outage every part lists again, and they share the store's lists.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const PAUSE_PER_OBJECT: Duration = Duration::from_micros(100);

impl Feeds {
    /// Follows a collection in every namespace that the controller may read.
    pub(super) fn start_everywhere(
        &self,
        role: &'static str,
        collection: Collection,
        store: impl Store,
    ) -> RunningFeed {
        let Some(namespaces) = self.namespaces.clone() else {
            return self.start(role, collection, store, None);
        };
        let (position, questions) = Position::of_several();
        let spread = Spread {
            feeds: self.clone(),
            running: BTreeMap::new(),
            merge: Arc::new(Mutex::new(Merge {
                store,
                parts: BTreeMap::new(),
                is_stale: true,
                is_synced: false,
            })),
            changed: Arc::default(),
            role,
            collection,
        };
        RunningFeed {
            position,
            _task: AbortOnDropHandle::new(tokio::spawn(spread.run(namespaces, questions))),
        }
    }
}

struct Spread<S> {
    feeds: Feeds,
    role: &'static str,
    collection: Collection,
    running: BTreeMap<Name, RunningFeed>,
    merge: Arc<Mutex<Merge<S>>>,
    changed: Arc<Notify>,
}

/// The lock makes the parts one writer. The store's methods send messages, and wait for nothing.
struct Merge<S> {
    store: S,
    parts: BTreeMap<Name, Part>,
    /// The parts differ from what the store was last given.
    is_stale: bool,
    is_synced: bool,
}

/// As the server sent them, by name.
type Objects = BTreeMap<Box<str>, Box<str>>;

enum Part {
    Unlisted,
    /// Its Role may be yet to come. That fails the writes there, and no other namespace.
    Refused(ApiError),
    Listed {
        objects: Objects,
        version: u64,
        /// The store has had this list, and so can take its events.
        is_given: bool,
    },
}

impl<S: Store> Spread<S> {
    async fn run(
        mut self,
        mut namespaces: watch::Receiver<BTreeSet<Name>>,
        mut questions: Questions,
    ) {
        let (mut answers, mut give_at, mut rest_until) =
            (FuturesUnordered::new(), None, Instant::now());
        namespaces.mark_changed();
        loop {
            tokio::select! {
                biased;
                Ok(()) = namespaces.changed() => {
                    let open = namespaces.borrow_and_update().clone();
                    self.follow(&open);
                    give_at = Some(rest_until);
                }
                () = self.changed.notified() => give_at = Some(rest_until),
                Some((since, answer)) = questions.recv() => {
                    let reached = join_all(self.running.values().map(|part| part.position.reach(since)));
                    answers.push(async { (reached.await, answer) });
                }
                Some(_answered) = answers.next() => {
                    self.merge.lock().give();
                }
                Some(()) = OptionFuture::from(give_at.map(sleep_until)) => {
                    give_at = None;
                    if let Some(objects) = self.merge.lock().give() {
                        rest_until = Instant::now() + SHORTEST_PAUSE.max(PAUSE_PER_OBJECT * objects);
                    }
                }
            }
        }
    }

    fn follow(&mut self, open: &BTreeSet<Name>) {
        let mut merge = self.merge.lock();
        let is_open = |name: &Name| self.collection.kind.namespaced && open.contains(name);
        merge.is_stale |= !merge.parts.keys().all(is_open);
        merge.parts.retain(|name, _| is_open(name));
        self.running.retain(|name, _| is_open(name));
        for namespace in open.iter().filter(|name| is_open(name)) {
            self.running.entry(namespace.clone()).or_insert_with(|| {
                merge.parts.insert(namespace.clone(), Part::Unlisted);
                let writer = Writer {
                    namespace: namespace.clone(),
                    merge: self.merge.clone(),
                    changed: self.changed.clone(),
                    staged: Objects::new(),
                };
                let collection = Collection {
                    namespace: namespace.clone(),
                    ..self.collection.clone()
                };
                self.feeds.start(self.role, collection, writer, None)
            });
        }
    }
}

impl<S: Store> Merge<S> {
    /// Gives the store a list of all parts, if one is due. Returns how many objects that had.
    fn give(&mut self) -> Option<u32> {
        let is_early = !self.is_synced
            && self
                .parts
                .values()
                .any(|part| matches!(part, Part::Unlisted));
        if is_early || !std::mem::take(&mut self.is_stale) {
            return None;
        }
        // No Role has the kind, so it is polled as in a full install.
        if let Some(Part::Refused(error)) = self.parts.values().next()
            && self
                .parts
                .values()
                .all(|part| matches!(part, Part::Refused(_)))
        {
            self.is_synced = false;
            self.store.failed(error);
            return Some(0);
        }
        let (mut versions, mut count) = (Vec::new(), 0);
        self.store.list_started();
        for (namespace, part) in &mut self.parts {
            if let Part::Listed {
                objects,
                version,
                is_given,
            } = part
            {
                for object in objects.values() {
                    // Its feed has read it before.
                    if let Ok(metadata) = Metadata::of(object) {
                        self.store.listed(&metadata, object);
                    }
                }
                versions.push((namespace.clone(), *version));
                (count, *is_given) = (count + objects.len() as u32, true);
            }
        }
        self.store.list_done(&versions);
        self.is_synced = true;
        Some(count)
    }
}

/// The store of one part's feed.
struct Writer<S> {
    namespace: Name,
    merge: Arc<Mutex<Merge<S>>>,
    changed: Arc<Notify>,
    staged: Objects,
}

impl<S: Store> Writer<S> {
    fn set(&self, merge: &mut Merge<S>, new: Part) {
        // A feed may outlive its part by a moment.
        if let Some(part) = merge.parts.get_mut(&self.namespace) {
            merge.is_stale |= !matches!((&*part, &new), (Part::Refused(_), Part::Refused(_)));
            *part = new;
            self.changed.notify_one();
        }
    }

    fn event(&self, metadata: &Metadata, object: Option<&str>) {
        let Merge { store, parts, .. } = &mut *self.merge.lock();
        let Some(Part::Listed {
            objects,
            version,
            is_given,
        }) = parts.get_mut(&self.namespace)
        else {
            return;
        };
        *version = metadata.resource_version.parse().unwrap_or_default();
        match object {
            Some(object) => objects.insert((*metadata.name).into(), object.into()),
            None => objects.remove(&*metadata.name),
        };
        match object {
            _ if !*is_given => {}
            Some(object) => store.put(metadata, object),
            None => store.remove(metadata),
        }
    }
}

impl<S: Store> Store for Writer<S> {
    fn list_started(&mut self) {
        self.staged.clear();
    }

    fn listed(&mut self, metadata: &Metadata, object: &str) {
        self.staged.insert((*metadata.name).into(), object.into());
    }

    fn list_done(&mut self, versions: &[(Name, u64)]) {
        let listed = Part::Listed {
            objects: std::mem::take(&mut self.staged),
            version: versions.first().map_or(0, |(_, version)| *version),
            is_given: false,
        };
        self.set(&mut self.merge.lock(), listed);
    }

    fn put(&mut self, metadata: &Metadata, object: &str) {
        self.event(metadata, Some(object));
    }

    fn remove(&mut self, metadata: &Metadata) {
        self.event(metadata, None);
    }

    fn failed(&mut self, error: &ApiError) {
        let merge = &mut *self.merge.lock();
        match error.code {
            403 => return self.set(merge, Part::Refused(error.clone())),
            // These are about the kind, so the other parts will follow.
            404 | 405 => {
                merge.is_synced = false;
                self.set(merge, Part::Unlisted);
            }
            _ => {}
        }
        merge.store.failed(error);
    }
}
