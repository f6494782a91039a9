//! The running reconcilers, and what each has published.

use std::{
    collections::{BTreeSet, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{
    message::Message,
    turns::{Call, Waiter},
};
use crate::{
    aggregate::Trouble,
    budget::Tab,
    machine::News,
    model::{Change, ResourceId},
    objects::{DependencyState, Moved},
    status::ResourceReport,
    stored::Resource,
    worker::Queue,
};

/// One incarnation of a resource. The watch writes `resource`; its reconciler writes the rest.
pub struct Handle {
    pub id: ResourceId,
    pub resource: ArcSwap<Resource>,
    /// Latched, because the garbage collector soon removes the finalizer that says so.
    pub orphaning: AtomicBool,
    pub gone: CancellationToken,
    /// It attaches pull secrets, or has some to detach.
    pub follows_accounts: AtomicBool,
    pub dependency_state: ArcSwap<DependencyState>,
    pub report: ArcSwap<ResourceReport>,
    /// Since when the reconciler has been working without a pause.
    pub busy_since: Mutex<Option<Instant>>,
    pub tab: Arc<Tab>,
    /// Until when it writes nothing, because something else writes its status.
    pub held_until: Mutex<Option<watch::Sender<tokio::time::Instant>>>,
    /// Boxed, because a channel keeps room for 64 messages once it has been used for a while.
    mailbox: mpsc::UnboundedSender<Box<Message>>,
}

impl Handle {
    pub fn new(resource: Arc<Resource>) -> (Arc<Self>, mpsc::UnboundedReceiver<Box<Message>>) {
        let (mailbox, messages) = mpsc::unbounded_channel();
        // Known from the start, so that no dependant takes a new cycle for a dependency that has come.
        let (id, depends_on) = (resource.id.clone(), resource.depends_on());
        let report = ResourceReport {
            namespace: id.namespace().map(str::to_owned),
            name: id.name().to_owned(),
            ..ResourceReport::default()
        };
        let handle = Self {
            orphaning: resource.orphaning().into(),
            resource: ArcSwap::new(resource),
            gone: CancellationToken::new(),
            follows_accounts: false.into(),
            dependency_state: ArcSwap::from_pointee(DependencyState::everywhere(
                Trouble::Pending,
                depends_on,
            )),
            report: ArcSwap::from_pointee(report),
            busy_since: Mutex::default(),
            tab: Arc::default(),
            held_until: Mutex::default(),
            id,
            mailbox,
        };
        (Arc::new(handle), messages)
    }

    pub fn update(&self, resource: Arc<Resource>) {
        self.orphaning
            .fetch_or(resource.orphaning(), Ordering::Relaxed);
        self.resource.store(resource);
    }

    /// Where it waits for the pool.
    pub fn queue(&self, urgent: bool) -> Queue {
        Queue::of(
            self.tab.budget().map(|budget| budget.tenant.clone()),
            urgent,
        )
    }

    /// A `TenantResource` swaps a change's ticket for one of its tenant, so that nobody else waits for its plans.
    pub fn with_own_ticket(&self, mut change: Change) -> Change {
        if let Some((ticket, budget)) = change.ticket.as_mut().zip(self.tab.budget()) {
            *ticket = budget.barrier.open();
        }
        change
    }

    pub fn send(&self, message: impl Into<Message>) {
        let mut message = message.into();
        if let Some(change) = message.change() {
            *change = self.with_own_ticket(change.clone());
        }
        // A reconciler that has ended has no use for it.
        let _ = self.mailbox.send(Box::new(message));
    }
}

impl Waiter for Handle {
    fn is_gone(&self) -> bool {
        self.gone.is_cancelled()
    }

    fn call(&self, call: Call) {
        self.send(Message::Turn(Arc::new(call)));
    }
}

#[derive(Default)]
pub struct Directory {
    by_id: ArcSwap<imbl::OrdMap<ResourceId, Arc<Handle>>>,
    /// By the resource that they depend on, which need not exist.
    dependants: scc::HashMap<ResourceId, BTreeSet<ResourceId>>,
}

impl Directory {
    pub fn get(&self, id: &ResourceId) -> Option<Arc<Handle>> {
        self.by_id.load().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Handle>> {
        self.by_id.load().values().cloned().collect()
    }

    pub fn insert(&self, handle: Arc<Handle>) {
        self.by_id
            .rcu(|all| all.update(handle.id.clone(), handle.clone()));
    }

    pub fn remove(&self, id: &ResourceId) {
        if let Some(handle) = self.by_id.rcu(|all| all.without(id)).get(id) {
            handle.gone.cancel();
            self.set_dependencies(id, &handle.dependency_state.load().depends_on, &[]);
        }
    }

    pub fn send(&self, id: &ResourceId, message: impl Into<Message>) {
        if let Some(handle) = self.get(id) {
            handle.send(message);
        }
    }

    pub fn broadcast(&self, messages: impl IntoIterator<Item = Message>) {
        let all = self.all();
        for message in messages {
            all.iter().for_each(|handle| handle.send(message.clone()));
        }
    }

    /// Also tells every resource that depends on this one, however remotely: a cycle may have changed.
    pub fn set_dependencies(&self, id: &ResourceId, old: &[ResourceId], new: &[ResourceId]) {
        for dependency in old.iter().filter(|dependency| !new.contains(dependency)) {
            self.dependants.remove_if_sync(dependency, |dependants| {
                dependants.remove(id);
                dependants.is_empty()
            });
        }
        for dependency in new {
            self.dependants
                .entry_sync(dependency.clone())
                .or_default()
                .get_mut()
                .insert(id.clone());
        }
        let (mut told, mut next) = (HashSet::new(), self.dependants_of(id));
        while let Some(dependant) = next.pop() {
            if told.insert(dependant.clone()) {
                next.extend(self.dependants_of(&dependant));
                self.send(&dependant, News::Dependency(Moved::Everywhere));
            }
        }
    }

    pub fn dependants_of(&self, id: &ResourceId) -> Vec<ResourceId> {
        self.dependants
            .read_sync(id, |_, dependants| dependants.iter().cloned().collect())
            .unwrap_or_default()
    }
}
