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
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Message;
use crate::{
    model::{Name, ResourceId, resource::Resource},
    telemetry::report::ResourceReport,
};

/// One incarnation of a resource. The watch writes `resource`; its reconciler writes the rest.
pub struct Handle {
    pub id: ResourceId,
    pub resource: ArcSwap<Resource>,
    /// Latched, because the garbage collector soon removes the finalizer that says so.
    pub orphaning: AtomicBool,
    pub gone: CancellationToken,
    pub outlook: ArcSwap<Outlook>,
    pub report: ArcSwap<ResourceReport>,
    /// Since when the reconciler has been working without a pause.
    pub busy_since: Mutex<Option<Instant>>,
    mailbox: mpsc::UnboundedSender<Message>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Pending,
    Failed,
}

/// Where a resource has work left, for those that depend on it.
#[derive(Clone, Debug, Default)]
pub struct Outlook {
    pub everywhere: Option<Trouble>,
    /// By tenant namespace. The empty name stands for everything outside them.
    pub places: imbl::HashMap<Name, Trouble>,
    pub failed_places: usize,
    /// Pending work will not get done.
    pub cordoned: bool,
    pub depends_on: Vec<ResourceId>,
}

impl Outlook {
    /// What a dependant meets in `place`. Outside tenant namespaces it waits for everything.
    pub fn trouble(&self, place: &str) -> Option<Trouble> {
        let local = match place {
            "" if self.failed_places > 0 => Some(Trouble::Failed),
            "" => (!self.places.is_empty()).then_some(Trouble::Pending),
            place => self.places.get(place).max(self.places.get("")).copied(),
        };
        self.everywhere.max(local.map(|trouble| {
            if self.cordoned {
                Trouble::Failed
            } else {
                trouble
            }
        }))
    }
}

/// The first of the dependencies with the worst trouble. `trouble` gives `None` for one that is missing.
pub fn worst_dependency(
    dependencies: &[ResourceId],
    trouble: impl Fn(&ResourceId) -> Option<Option<Trouble>>,
) -> Option<(&ResourceId, Trouble)> {
    let unready = dependencies
        .iter()
        .rev()
        .filter_map(|id| Some((id, trouble(id).unwrap_or(Some(Trouble::Failed))?)));
    unready.max_by_key(|(_, trouble)| *trouble)
}

impl Handle {
    pub fn new(resource: Arc<Resource>) -> (Arc<Self>, mpsc::UnboundedReceiver<Message>) {
        let (mailbox, messages) = mpsc::unbounded_channel();
        let id = resource.id.clone();
        let report = ResourceReport {
            namespace: id.namespace().map(str::to_owned),
            name: id.name().to_owned(),
            ..ResourceReport::default()
        };
        let handle = Self {
            orphaning: resource.orphaning().into(),
            resource: ArcSwap::new(resource),
            gone: CancellationToken::new(),
            outlook: ArcSwap::from_pointee(Outlook {
                everywhere: Some(Trouble::Pending),
                ..Outlook::default()
            }),
            report: ArcSwap::from_pointee(report),
            busy_since: Mutex::default(),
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

    pub fn send(&self, message: Message) {
        // A reconciler that has ended has no use for it.
        let _ = self.mailbox.send(message);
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
            self.set_dependencies(id, &handle.outlook.load().depends_on, &[]);
        }
    }

    pub fn send(&self, id: &ResourceId, message: Message) {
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
                self.send(&dependant, Message::Dependency(None));
            }
        }
    }

    pub fn dependants_of(&self, id: &ResourceId) -> Vec<ResourceId> {
        self.dependants
            .read_sync(id, |_, dependants| dependants.iter().cloned().collect())
            .unwrap_or_default()
    }
}
