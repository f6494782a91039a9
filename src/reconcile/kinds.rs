//! Finds the replicas that exist: by a watch on each kind in use, and by the entries in the status.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Done, Reconciler};
use crate::{
    aggregate::State,
    api::status::ProcessedItem,
    client::ApiError,
    model::{Failure, GroupKind, Kind, ObjectKey, TypeName},
    plan::{decide::Memory, listed::Listed},
    watch::{
        Health,
        replicas::{ReplicaWatch, Sighting},
    },
};

const LOCATE_RETRY: Duration = Duration::from_secs(2);

/// A kind that this resource has, wants or may have left replicas of.
pub(super) struct Tracked {
    pub name: TypeName,
    pub whereabouts: Whereabouts,
    pub locate_at: Option<Instant>,
    locating: bool,
    /// What we have taken in. Until that is `Synced`, or a reason not to wait, nothing is decided.
    pub health: Health,
    rewinds: u64,
}

pub(super) enum Whereabouts {
    Unknown,
    Served(Arc<Kind>, ReplicaWatch),
    /// No version of it is served, so no object of it exists.
    Nowhere,
}

impl Tracked {
    fn new(name: TypeName) -> Self {
        Self {
            name,
            whereabouts: Whereabouts::Unknown,
            locate_at: None,
            locating: false,
            health: Health::Syncing,
            rewinds: 0,
        }
    }

    /// Whether we know of every replica of it that we can know of.
    pub fn is_searched(&self) -> bool {
        matches!(self.whereabouts, Whereabouts::Nowhere)
            || matches!(self.health, Health::Synced | Health::Denied(_))
    }

    pub fn kind(&self) -> Option<&Arc<Kind>> {
        if let Whereabouts::Served(kind, _) = &self.whereabouts {
            Some(kind)
        } else {
            None
        }
    }

    pub fn problem(&self) -> Option<Failure> {
        let Health::Failing(cause) = &self.health else {
            return None;
        };
        Some(cause.within(format_args!(
            "cannot look for replicas of kind {}",
            self.name
        )))
    }

    pub fn polled(&self) -> Option<Failure> {
        let Health::Denied(cause) = &self.health else {
            return None;
        };
        Some(cause.within(format_args!(
            "{} replicas are read at each resync",
            self.name.kind
        )))
    }
}

impl Reconciler {
    pub(super) fn sighting(&self, key: &ObjectKey) -> Option<Sighting> {
        match self.kinds.get(&key.group_kind)? {
            Tracked {
                whereabouts: Whereabouts::Served(_, watch),
                health: Health::Synced,
                ..
            } => Some(watch.sight(key)),
            _ => None,
        }
    }

    pub(super) fn track(&mut self, kind: &Arc<Kind>) {
        let tracked = self
            .kinds
            .entry(kind.group_kind.clone())
            .or_insert_with(|| Tracked::new(kind.name.clone()));
        if tracked.kind().is_none() {
            self.watch_kind(kind.clone());
        }
    }

    fn watch_kind(&mut self, kind: Arc<Kind>) {
        let engine = &self.engine;
        let watch = engine
            .replicas
            .subscribe(&engine.feeds, &engine.index, &kind, &self.handle);
        let group_kind = kind.group_kind.clone();
        let tracked = Tracked {
            rewinds: watch.rewinds(),
            ..Tracked::new(kind.name.clone())
        };
        self.kinds.insert(
            group_kind.clone(),
            Tracked {
                whereabouts: Whereabouts::Served(kind, watch),
                ..tracked
            },
        );
        // The watch may be an old one, that will not announce itself again.
        self.handle
            .send(crate::index::Message::Replicas(group_kind));
    }

    fn track_by_name(&mut self, name: TypeName) -> Arc<GroupKind> {
        let entry = self.kinds.entry(Arc::new(name.group_kind()));
        let group_kind = entry.key().clone();
        entry.or_insert_with(|| Tracked {
            locate_at: Some(crate::clock::now()),
            ..Tracked::new(name)
        });
        group_kind
    }

    pub(super) fn track_stored_kinds(&mut self) {
        for name in self.resource.stored_kinds.clone() {
            self.track_by_name(name);
        }
    }

    /// Starts from what the resource records. Its entries are hints: each is checked against the object.
    pub(super) fn take_over_records(&mut self) {
        self.track_stored_kinds();
        if self.scribe.wrote(&self.resource) {
            return;
        }
        for item in self.resource.status().processed_items {
            let Some((key, created)) = self.listed_key(&item) else {
                continue;
            };
            let (round, grace_until) = (self.barrier.started + 1, self.grace_after_restart());
            let entry = self.ledger.open(&key);
            if entry.memory == Memory::Nothing {
                (entry.memory, entry.round) = (Memory::Listed { created }, round);
                (entry.unsure, entry.grace_until) = (entry.observed.is_none(), grace_until);
                entry.wake();
                self.review(&key);
            }
        }
    }

    fn listed_key(&mut self, item: &ProcessedItem) -> Option<(ObjectKey, bool)> {
        let listed = Listed::of(item, &self.program)?;
        let key = ObjectKey {
            namespace: listed.namespace,
            group_kind: self.track_by_name(listed.type_name),
            name: listed.name,
        };
        Some((key, listed.created))
    }

    /// A source may have been caught between its delete and its create.
    fn grace_after_restart(&self) -> Option<Instant> {
        self.scribe
            .resumed_at
            .filter(|_| self.scribe.resumed_generation == Some(self.program.generation))
            .map(|at| at + self.engine.settings.source_grace)
    }

    pub(super) fn locate_kinds(&mut self, now: Instant) {
        for (group_kind, tracked) in &mut self.kinds {
            if tracked.locate_at.take_if(|at| *at <= now).is_some()
                && !std::mem::replace(&mut tracked.locating, true)
            {
                let (engine, group_kind, name, doubt) = (
                    self.engine.clone(),
                    group_kind.clone(),
                    tracked.name.clone(),
                    tracked.kind().is_some(),
                );
                self.tasks.spawn(async move {
                    Done::KindLocated(
                        group_kind,
                        engine.discovery.find_any_version(&name, doubt).await,
                    )
                });
            }
        }
    }

    pub(super) fn kind_located(
        &mut self,
        group_kind: &Arc<GroupKind>,
        found: Result<Option<Arc<Kind>>, ApiError>,
    ) {
        let Some(tracked) = self.kinds.get_mut(group_kind) else {
            return;
        };
        tracked.locating = false;
        if tracked.kind().is_some() && tracked.health != Health::Gone {
            return;
        }
        match found {
            Ok(Some(kind)) if tracked.kind() != Some(&kind) => self.watch_kind(kind),
            Ok(None) => {
                (tracked.whereabouts, tracked.health) = (Whereabouts::Nowhere, Health::Gone);
                self.review_where(|key, _| key.group_kind == *group_kind);
            }
            found => {
                tracked.locate_at = Some(crate::clock::now() + LOCATE_RETRY);
                if let Some(error) = found.err().filter(|_| tracked.kind().is_none()) {
                    tracked.health = Health::Failing(error.failure(false));
                    self.review_where(|key, _| key.group_kind == *group_kind);
                }
            }
        }
        self.scribe.touch();
    }

    pub(super) fn replicas_listed(&mut self, group_kind: &Arc<GroupKind>) {
        let grace_until = self.grace_after_restart();
        let Some(tracked) = self.kinds.get_mut(group_kind) else {
            return;
        };
        let Whereabouts::Served(kind, watch) = &tracked.whereabouts else {
            return;
        };
        tracked.health = watch.health();
        let rewound = std::mem::replace(&mut tracked.rewinds, watch.rewinds()) != tracked.rewinds;
        if tracked.health == Health::Gone {
            tracked.locate_at = Some(crate::clock::now() + LOCATE_RETRY / 2);
            self.inputs.doubt_kind(&kind.name);
        }
        for key in watch.claimed_by(&self.program.id) {
            if self.ledger.get(&key).is_none() {
                let entry = self.ledger.open(&key);
                (entry.round, entry.grace_until, entry.behind) =
                    (self.barrier.started + 1, grace_until, self.targets.behind);
            }
        }
        for key in self
            .ledger
            .keys_where(|key, _| key.group_kind == *group_kind)
        {
            if let Some(entry) = self.ledger.get_mut(&key).filter(|_| rewound) {
                entry.doubt();
            }
            self.replica_changed(&key);
            self.review(&key);
        }
        self.scribe.touch();
    }

    /// Replicas that no watch covers are read again.
    pub(super) fn doubt_polled_kinds(&mut self) {
        let polled: Vec<_> = self
            .kinds
            .iter()
            .filter(|(_, tracked)| tracked.polled().is_some())
            .map(|(kind, _)| kind.clone())
            .collect();
        if polled.is_empty() {
            return;
        }
        for key in self.ledger.keys_where(|key, entry| {
            // Where we have never written, a read that is refused must not hold up a deletion.
            let may_exist = entry.observed.is_some() || entry.memory != Memory::Nothing;
            polled.contains(&key.group_kind) && entry.state() != State::Running && may_exist
        }) {
            if let Some(entry) = self.ledger.get_mut(&key) {
                entry.doubt();
            }
            self.review(&key);
        }
    }
}
