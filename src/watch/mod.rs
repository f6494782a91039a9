//! Watches, and the snapshots that they keep. Equal watches are shared, and unused ones stop.

pub mod capsule;
pub mod cluster;
mod feed;
mod mirror;
pub mod replicas;
pub mod sources;

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

pub use feed::Feeds;
pub use mirror::{Mirror, Objects, Pair, Update};
use parking_lot::Mutex;

use crate::{client::ApiError, model::Failure};

/// How a watch that was started on demand is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Syncing,
    /// It has been listed. A later outage leaves what it knew in place.
    Synced,
    /// We may not watch the kind, so it is polled.
    Denied(Failure),
    /// The server does not serve the kind, at least in this version.
    Gone,
    /// It has never been listed.
    Failing(Failure),
}

impl Health {
    fn after(&self, error: &ApiError, secret: bool) -> Self {
        match (error.code, self) {
            (403 | 405, _) => Self::Denied(error.failure(secret)),
            (404, _) => Self::Gone,
            (410 | 429, _) | (_, Self::Synced | Self::Denied(_) | Self::Failing(_)) => self.clone(),
            _ => Self::Failing(error.failure(secret)),
        }
    }
}

/// Hands out one value per key for as long as anyone holds it.
struct Shared<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Eq + Hash + Clone, V> Shared<K, V> {
    /// `create` runs outside the lock. If two race, the loser's value is dropped unused.
    fn get(&self, key: &K, create: impl FnOnce() -> V) -> Arc<V> {
        let existing = self.0.lock().get(key).and_then(Weak::upgrade);
        existing.unwrap_or_else(|| {
            let created = Arc::new(create());
            let mut shared = self.0.lock();
            if shared.len() == shared.capacity() {
                shared.retain(|_, value| value.strong_count() > 0);
            }
            shared.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
                shared.insert(key.clone(), Arc::downgrade(&created));
                created.clone()
            })
        })
    }
}

impl<K, V> Default for Shared<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
