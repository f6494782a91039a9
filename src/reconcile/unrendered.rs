//! The cluster-scoped objects that targets wanted before they failed to render. Such an object
//! carries the marks of one target only, so it cannot tell who else needs it.

use std::collections::{HashMap, HashSet};

use crate::model::{Name, ObjectKey};

#[derive(Default)]
pub(super) struct Unrendered {
    wanted: HashMap<Name, HashSet<ObjectKey>>,
    /// They have not rendered since a restart, so they may have wanted anything.
    unknown: HashSet<Name>,
}

impl Unrendered {
    pub fn add(&mut self, target: &Name, key: &ObjectKey) {
        let wanted = self.wanted.entry(target.clone()).or_default();
        wanted.insert(key.clone());
    }

    pub fn add_unknown(&mut self, target: &Name) {
        self.unknown.insert(target.clone());
    }

    /// The target has rendered, or is no longer one.
    pub fn clear(&mut self, target: &str) {
        self.wanted.remove(target);
        self.unknown.remove(target);
    }

    pub fn may_want(&self, key: &ObjectKey, counts: &dyn Fn(&str) -> bool) -> bool {
        let known = self.wanted.iter().filter(|(_, keys)| keys.contains(key));
        let mut targets = self.unknown.iter().chain(known.map(|(target, _)| target));
        targets.any(|target| counts(target))
    }
}
