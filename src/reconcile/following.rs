//! Asks to be told of the Tenants and namespaces that the resource depends on, and of no others.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    engine::Engine,
    index::Handle,
    machine::News,
    model::{
        Selector, Trigger,
        cluster::{Cluster, Member},
    },
    plan::{CompiledSpec, NamespaceSelection},
};

pub(super) struct Following {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    selector: Option<Selector>,
    namespaces: Option<NamespaceSelection>,
    /// A `TenantResource`'s namespace and Tenant.
    own: Vec<Member>,
    members: BTreeSet<Member>,
    sweep_at: usize,
}

impl Following {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            selector: None,
            namespaces: None,
            own: Vec::new(),
            members: BTreeSet::new(),
            sweep_at: 0,
        }
    }

    /// Follows the tenants that `spec` selects, with their namespaces. No change to those is missed
    /// after the next snapshot.
    pub fn select(&mut self, spec: &CompiledSpec) {
        let selector = spec.tenant_selector();
        self.engine
            .index
            .listeners
            .select(self.selector.as_ref(), selector, &self.handle);
        self.selector = selector.cloned();
        let namespaces = spec.namespaces.clone().filter(|_| spec.needs_no_tenant());
        self.engine.index.listeners.select_namespaces(
            self.namespaces.as_ref(),
            namespaces.as_ref(),
            &self.handle,
        );
        self.namespaces = namespaces;
        if let Some(home) = spec.id.namespace() {
            self.own = vec![Member::Namespace(home.into())];
            self.add(&self.own[0].clone());
            if let Some(tenant) = self.engine.assign_budget(&self.handle).map(Member::Tenant) {
                self.add(&tenant);
                self.own.push(tenant);
            }
        }
    }

    /// Follows what decisions have come to depend on. They were made on `seen`, so a change since
    /// then is told here.
    pub fn follow(&mut self, seen: &Cluster, members: impl Iterator<Item = Member>) {
        for member in members {
            if !self.add(&member)
                || seen.get(&member).map(Arc::as_ptr)
                    == self.engine.cluster.snapshot().get(&member).map(Arc::as_ptr)
            {
                continue;
            }
            let (barrier, selecting) = (&self.engine.index.barrier, true);
            self.handle.send(match member {
                Member::Tenant(name) => News::Tenant {
                    name,
                    selecting,
                    change: barrier.change(Trigger::Tenant),
                },
                Member::Namespace(name) => News::Namespace {
                    name,
                    selecting,
                    change: barrier.change(Trigger::Namespace),
                },
            });
        }
    }

    /// Lets go of what is no longer needed, each time that the list has doubled.
    pub fn sweep(&mut self, is_needed: impl Fn(&Member) -> bool) {
        if self.members.len() >= self.sweep_at {
            for member in self.members.extract_if(.., |member| {
                !self.own.contains(member) && !is_needed(member)
            }) {
                self.engine.index.listeners.remove(&member, &self.handle);
            }
            self.sweep_at = 2 * self.members.len() + 8;
        }
    }

    /// Returns whether the member is new.
    fn add(&mut self, member: &Member) -> bool {
        let is_new = self.members.insert(member.clone());
        if is_new {
            self.engine
                .index
                .listeners
                .add(member.clone(), &self.handle);
        }
        is_new
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let listeners = &self.engine.index.listeners;
        listeners.select(self.selector.as_ref(), None, &self.handle);
        listeners.select_namespaces(self.namespaces.as_ref(), None, &self.handle);
        self.members
            .iter()
            .for_each(|member| listeners.remove(member, &self.handle));
    }
}
