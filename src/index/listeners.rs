//! Which reconcilers a change to a Tenant or a namespace concerns.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::directory::Handle;
use crate::model::{Labels, Selector, Sieve, cluster::Member};

#[derive(Default)]
pub struct Listeners {
    by_member: Mutex<HashMap<Member, SmallVec<[Arc<Handle>; 1]>>>,
    by_selector: Mutex<Sieve<(Selector, Arc<Handle>)>>,
}

impl Listeners {
    pub fn add(&self, member: Member, handle: &Arc<Handle>) {
        self.by_member
            .lock()
            .entry(member)
            .or_default()
            .push(handle.clone());
    }

    pub fn remove(&self, member: &Member, handle: &Arc<Handle>) {
        let mut by_member = self.by_member.lock();
        if let Some(handles) = by_member.get_mut(member) {
            handles.retain(|other| !Arc::ptr_eq(other, handle));
            if handles.is_empty() {
                by_member.remove(member);
            }
        }
    }

    /// Replaces the selector of Tenants that `handle` listens with.
    pub fn select(&self, old: Option<&Selector>, new: Option<&Selector>, handle: &Arc<Handle>) {
        let mut by_selector = self.by_selector.lock();
        if let Some(old) = old {
            by_selector.remove(old.required(), |(_, other)| Arc::ptr_eq(other, handle));
        }
        if let Some(new) = new {
            by_selector.insert(new.required(), (new.clone(), handle.clone()));
        }
    }

    /// Those who listen to one of `members`, or select a Tenant with one of these sets of labels.
    pub fn concerned<'a>(
        &self,
        members: &[Member],
        tenants: impl IntoIterator<Item = &'a Labels>,
    ) -> Vec<Arc<Handle>> {
        let mut found = Vec::new();
        for member in members {
            found.extend(
                self.by_member
                    .lock()
                    .get(member)
                    .into_iter()
                    .flatten()
                    .cloned(),
            );
        }
        for labels in tenants {
            let by_selector = self.by_selector.lock();
            let candidates = by_selector.candidates(|key| labels.get(key).map(String::as_str));
            let selecting = candidates
                .into_iter()
                .filter(|(selector, _)| selector.matches(labels));
            found.extend(selecting.map(|(_, handle)| handle.clone()));
        }
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| Arc::ptr_eq(a, b));
        found
    }
}
