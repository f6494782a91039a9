//! Sharing by weak reference: what nobody holds any more is gone.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use crate::model::Name;

/// Values that stay listed for as long as someone holds them.
pub(super) struct Roster<T>(Mutex<Vec<Weak<T>>>);

impl<T> Roster<T> {
    pub fn add(&self, value: T) -> Arc<T> {
        let value = Arc::new(value);
        let mut listed = self.0.lock();
        if listed.len() == listed.capacity() {
            listed.retain(|value| value.strong_count() > 0);
        }
        listed.push(Arc::downgrade(&value));
        value
    }

    pub fn snapshot(&self) -> Vec<Arc<T>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl<T> Default for Roster<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// Hands out one value per key for as long as anyone holds it.
pub(super) struct Shared<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Eq + Hash + Clone, V> Shared<K, V> {
    pub fn find(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().get(key).and_then(Weak::upgrade)
    }

    /// `create` runs outside the lock. If two race, the loser's value is dropped unused.
    pub fn get(&self, key: &K, create: impl FnOnce() -> V) -> Arc<V> {
        self.find(key).unwrap_or_else(|| {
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

/// One copy of each name, for the thousands of objects that have it.
#[derive(Default)]
pub(super) struct Names(HashSet<Name>);

impl Names {
    pub fn share(&mut self, name: &str) -> Name {
        if let Some(known) = self.0.get(name) {
            return known.clone();
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|name| Name::strong_count(name) > Some(1));
            // Or the next name could fill it again.
            self.0.reserve(self.0.len());
        }
        let name = Name::from(name);
        self.0.insert(name.clone());
        name
    }
}
