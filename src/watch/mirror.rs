//! A store that keeps a decoded copy of every object, and reports the differences.

use std::sync::Arc;

use super::feed::Store;
use crate::{
    client::ApiError,
    model::{Name, observed::Metadata},
};

/// By namespace and name.
pub type Objects<T> = imbl::OrdMap<(Name, Name), Arc<T>>;

pub enum Update<'a, T> {
    /// The pairs are the old and the new version of each object that was touched.
    Changed {
        all: &'a Objects<T>,
        pairs: Vec<Pair<T>>,
        /// They come from a list, and not from an event.
        listed: bool,
    },
    /// The watch is open, and all that an outage hid has been reported.
    Watching,
    Failed(&'a ApiError),
}

pub type Pair<T> = (Option<Arc<T>>, Option<Arc<T>>);

pub struct Mirror<T, D, N> {
    decode: D,
    notify: N,
    current: Objects<T>,
    /// A list in progress. Nobody sees it until it is whole.
    staged: Objects<T>,
}

impl<T, D: Fn(&str) -> serde_json::Result<T>, N: FnMut(Update<T>)> Mirror<T, D, N> {
    pub fn new(decode: D, notify: N) -> Self {
        Self {
            decode,
            notify,
            current: Objects::new(),
            staged: Objects::new(),
        }
    }

    /// An object that cannot be decoded keeps its last version: it is not gone.
    fn read(&self, metadata: &Metadata, object: &str) -> Option<Arc<T>> {
        let decoded = (self.decode)(object).map(Arc::new).ok();
        decoded.or_else(|| {
            tracing::warn!(
                namespace = &*metadata.namespace,
                name = &*metadata.name,
                "cannot decode an object"
            );
            self.current.get(&key(metadata)).cloned()
        })
    }
}

fn key(metadata: &Metadata) -> (Name, Name) {
    (
        metadata.namespace.as_ref().into(),
        metadata.name.as_ref().into(),
    )
}

impl<T, D, N> Store for Mirror<T, D, N>
where
    T: Send + Sync + 'static,
    D: Fn(&str) -> serde_json::Result<T> + Send + 'static,
    N: FnMut(Update<T>) + Send + 'static,
{
    fn list_started(&mut self) {
        self.staged.clear();
    }

    fn listed(&mut self, metadata: &Metadata, object: &str) {
        self.staged.extend(
            self.read(metadata, object)
                .map(|object| (key(metadata), object)),
        );
    }

    fn list_done(&mut self, _: &[(Name, u64)]) {
        let mut old = std::mem::replace(&mut self.current, std::mem::take(&mut self.staged));
        let mut pairs: Vec<_> = self
            .current
            .iter()
            .map(|(key, new)| (old.remove(key), Some(new.clone())))
            .collect();
        pairs.extend(old.values().map(|vanished| (Some(vanished.clone()), None)));
        (self.notify)(Update::Changed {
            all: &self.current,
            pairs,
            listed: true,
        });
    }

    fn put(&mut self, metadata: &Metadata, object: &str) {
        if let Some(new) = self.read(metadata, object) {
            let pairs = vec![(self.current.insert(key(metadata), new.clone()), Some(new))];
            (self.notify)(Update::Changed {
                all: &self.current,
                pairs,
                listed: false,
            });
        }
    }

    fn remove(&mut self, metadata: &Metadata) {
        if let Some(old) = self.current.remove(&key(metadata)) {
            (self.notify)(Update::Changed {
                all: &self.current,
                pairs: vec![(Some(old), None)],
                listed: false,
            });
        }
    }

    fn watching(&mut self) {
        (self.notify)(Update::Watching);
    }

    fn failed(&mut self, error: &ApiError) {
        (self.notify)(Update::Failed(error));
    }
}
