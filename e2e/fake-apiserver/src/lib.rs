//! A Kubernetes API server in memory. It has no threads, clock or randomness, so the same
//! requests always get the same replies. `e2e/tests/fake_apiserver` holds it to the real one.
//!
//! It starts empty, without even the namespace `default`, and runs no controllers: the caller
//! empties and finalizes a terminating namespace, and removes the `orphan` finalizer.
//!
//! Left out:
//! - RBAC, flow control, size limits and all admission but the namespace checks, so a
//!   PersistentVolumeClaim gets no protection finalizer.
//! - The schemas of custom kinds. Their objects are neither defaulted, pruned nor validated.
//! - Merging of lists other than `metadata.finalizers` and `metadata.ownerReferences`.
//! - The folding of more than ten updaters of one object into one manager.
//! - Lag: lists, watches and admission all see the latest write.
//! - YAML bodies, strategic merge patches, and deletion of collections.

mod call;
mod commit;
mod defaults;
mod delete;
mod discovery;
mod fields;
mod kinds;
mod managers;
mod patch;
mod read;
mod refusal;
mod selector;
mod store;
mod validate;
mod value;
mod watch;
mod write;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use call::Call;
use store::Store;
pub use watch::Watch;

/// A clone is a snapshot of etcd, and assigning it back is a restore. The revision then goes
/// back, but no UID repeats, provided that time has passed since the last one was given out.
#[derive(Clone, Default)]
pub struct Server {
    store: Store,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: String,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

/// One write. Each has a revision of its own.
#[derive(Clone, Debug)]
pub struct Change {
    pub revision: u64,
    pub key: Key,
    pub before: Option<Arc<Value>>,
    pub after: Option<Arc<Value>>,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub code: u16,
    pub body: Vec<u8>,
}

/// An error is the refusal to send.
type Result<T = Reply> = std::result::Result<T, Reply>;

impl Key {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl Reply {
    fn json(code: u16, body: &Value) -> Self {
        let mut reply = Self {
            code,
            body: Vec::new(),
        };
        value::write_json(&mut reply.body, body);
        reply
    }
}

impl Server {
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers anything but a watch.
    pub fn handle(&mut self, request: &http::Request<Vec<u8>>, now: Timestamp) -> Reply {
        discovery::answer(request).unwrap_or_else(|| {
            Call::parse(request)
                .and_then(|call| self.dispatch(&call, now))
                .unwrap_or_else(|refusal| refusal)
        })
    }

    fn dispatch(&mut self, call: &Call, now: Timestamp) -> Result {
        let store = &mut self.store;
        match (call.method(), call.key.name.is_empty()) {
            ("GET", true) => read::list(store, call),
            ("GET", false) => read::get(store, call),
            ("POST", true) => write::create(store, call, now),
            ("PUT", false) => write::replace(store, call, now),
            ("PATCH", false) => write::patch(store, call, now),
            ("DELETE", false) => delete::delete(store, call, now),
            _ => Err(refusal::method_not_allowed()),
        }
    }

    pub fn watch(&self, request: &http::Request<Vec<u8>>) -> Result<Watch> {
        Watch::open(&self.store, &Call::parse(request)?)
    }

    pub fn revision(&self) -> u64 {
        self.store.revision()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Value>> {
        self.store.get(key)
    }

    /// In the order of their keys.
    pub fn objects(&self) -> impl Iterator<Item = (&Key, &Arc<Value>)> {
        self.store.objects()
    }

    /// The changes after `revision`, oldest first, compacted or not.
    pub fn changes_since(&self, revision: u64) -> impl Iterator<Item = &Change> {
        self.store.changes_since(revision)
    }

    /// From now on, a watch or a page of a list that starts from an older revision gets a 410.
    /// Watches that are open go on.
    pub fn compact(&mut self) {
        self.store.compact();
    }
}
