//! The part of etcd: the objects, and the log of their changes.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use crate::{Change, Key};

/// The revision of an empty etcd. No object has it, so clients may use it as a stale version.
const FIRST_REVISION: u64 = 1;

#[derive(Clone, Default)]
pub struct Store {
    /// The objects whose status is still the default of their CRD. The first update stores that, and so is never a no-op.
    pub defaulted: std::collections::BTreeSet<Key>,
    objects: BTreeMap<Key, Arc<Value>>,
    log: Vec<Arc<Change>>,
    compacted: u64,
    uids: u64,
}

impl Store {
    pub fn revision(&self) -> u64 {
        FIRST_REVISION + self.log.len() as u64
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Value>> {
        self.objects.get(key)
    }

    pub fn objects(&self) -> impl Iterator<Item = (&Key, &Arc<Value>)> {
        self.objects.iter()
    }

    /// The objects of a kind as they were at `revision`. An empty namespace stands for all.
    pub fn objects_at(
        &self,
        revision: u64,
        kind: &str,
        namespace: &str,
    ) -> BTreeMap<&Key, &Arc<Value>> {
        let within =
            |key: &Key| key.kind == kind && (namespace.is_empty() || key.namespace == namespace);
        let mut found: BTreeMap<_, _> = (self.objects.range(Key::new(kind, namespace, "")..))
            .take_while(|(key, _)| within(key))
            .collect();
        let later = self.changes_since(revision).rev();
        for change in later.filter(|change| within(&change.key)) {
            match &change.before {
                Some(before) => found.insert(&change.key, before),
                None => found.remove(&change.key),
            };
        }
        found
    }

    pub fn changes_since(&self, revision: u64) -> impl DoubleEndedIterator<Item = &Change> {
        let seen = revision.min(self.revision()).saturating_sub(FIRST_REVISION);
        self.log[seen as usize..].iter().map(Arc::as_ref)
    }

    pub fn compact(&mut self) {
        self.compacted = self.revision();
    }

    pub fn is_compacted(&self, revision: u64) -> bool {
        revision < self.compacted
    }

    /// A restore takes the counter back, but not the time.
    pub fn new_uid(&mut self, now: Timestamp) -> String {
        self.uids += 1;
        let (seconds, nanos) = (now.as_second() as u32, now.subsec_nanosecond() as u32);
        let (high, low) = (nanos >> 16, nanos & 0xffff);
        format!("{seconds:08x}-{high:04x}-{low:04x}-8000-{:012x}", self.uids)
    }

    pub fn put(&mut self, key: &Key, mut object: Value) -> Arc<Value> {
        object["metadata"]["resourceVersion"] = (self.revision() + 1).to_string().into();
        let object = Arc::new(object);
        let before = self.objects.insert(key.clone(), object.clone());
        self.record(key, before, Some(object.clone()));
        object
    }

    pub fn remove(&mut self, key: &Key) {
        let before = self.objects.remove(key);
        self.record(key, before, None);
    }

    fn record(&mut self, key: &Key, before: Option<Arc<Value>>, after: Option<Arc<Value>>) {
        self.log.push(Arc::new(Change {
            revision: self.revision() + 1,
            key: key.clone(),
            before,
            after,
        }));
    }
}
