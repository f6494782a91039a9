//! Which reconcilers a change to a Tenant or a namespace concerns.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::directory::Handle;
use crate::{
    model::{
        Labels, Selector, Sieve,
        cluster::{Member, TenantOrNamespace},
    },
    plan::NamespaceSelection,
};

#[derive(Default)]
pub struct Listeners {
    by_member: Mutex<HashMap<Member, SmallVec<[Arc<Handle>; 1]>>>,
    by_selector: Mutex<Sieve<(Selector, Arc<Handle>)>>,
    /// For resources that select namespaces with or without a Tenant.
    by_namespaces: Mutex<Sieve<(NamespaceSelection, Arc<Handle>)>>,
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

    /// Replaces the selection of namespaces that `handle` listens with.
    pub fn select_namespaces(
        &self,
        old: Option<&NamespaceSelection>,
        new: Option<&NamespaceSelection>,
        handle: &Arc<Handle>,
    ) {
        let mut by_namespaces = self.by_namespaces.lock();
        if let Some(old) = old {
            by_namespaces.remove(old.selector.required(), |(_, other)| {
                Arc::ptr_eq(other, handle)
            });
        }
        if let Some(new) = new {
            by_namespaces.insert(new.selector.required(), (new.clone(), handle.clone()));
        }
    }

    /// Those who listen to one of `members`, or select `namespace`, or a Tenant with one of these
    /// sets of labels.
    pub fn concerned<'a>(
        &self,
        members: &[Member],
        namespace: Option<&TenantOrNamespace>,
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
        if let Some(namespace) = namespace {
            let by_namespaces = self.by_namespaces.lock();
            let candidates =
                by_namespaces.candidates(|key| namespace.labels.get(key).map(String::as_str));
            let selecting = candidates
                .into_iter()
                .filter(|(selection, _)| selection.matches(namespace));
            found.extend(selecting.map(|(_, handle)| handle.clone()));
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
