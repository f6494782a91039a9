//! Finds the replicas that exist, by a watch on each kind that the resource has used.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::OptionFuture;

use crate::{
    aggregate::CacheEntry,
    client::ApiError,
    clock,
    engine::Engine,
    index::{Handle, Message},
    model::{GroupKind, Kind, ObjectKey, TypeName},
    objects::{Search, TrackedKind},
    watch::{Health, replicas::ReplicaWatch},
};

const LOOK_UP_RETRY: Duration = Duration::from_secs(2);

pub(super) struct ReplicaKinds {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    kinds: BTreeMap<Arc<GroupKind>, Followed>,
}

struct Followed {
    name: TypeName,
    watch: Option<(Arc<Kind>, ReplicaWatch)>,
    /// As of the last message from the watch.
    health: Health,
    look_up_at: Option<Instant>,
    looking_up: bool,
}

/// What discovery says of a kind. `None` if no version of it is served.
pub(super) struct LookedUp(pub Arc<GroupKind>, Result<Option<Arc<Kind>>, ApiError>);

impl Followed {
    fn new(name: TypeName) -> Self {
        Self {
            name,
            watch: None,
            health: Health::Syncing,
            look_up_at: None,
            looking_up: false,
        }
    }

    fn tracked(&self, search: Search) -> TrackedKind {
        TrackedKind {
            name: self.name.clone(),
            search,
        }
    }
}

/// Each method that returns a `TrackedKind` has news of that kind's search.
impl ReplicaKinds {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            kinds: BTreeMap::new(),
        }
    }

    pub fn cached(&self, key: &ObjectKey) -> Option<CacheEntry> {
        let followed = self
            .kinds
            .get(&key.group_kind)
            .filter(|followed| followed.health == Health::Synced)?;
        followed.watch.as_ref()?.1.get(key)
    }

    /// For a kind that a plan has found to be served.
    pub fn follow(&mut self, kind: &Arc<Kind>) -> Option<TrackedKind> {
        let is_watched = self
            .kinds
            .get(&kind.group_kind)
            .is_some_and(|followed| followed.watch.is_some());
        (!is_watched).then(|| self.watch(kind.clone()))
    }

    /// For a kind that the resource has recorded, which may no longer be served.
    pub fn follow_name(&mut self, name: TypeName) {
        let (kind, look_up_at) = (Arc::new(name.group_kind()), Some(clock::now()));
        self.kinds.entry(kind).or_insert(Followed {
            look_up_at,
            ..Followed::new(name)
        });
    }

    fn watch(&mut self, kind: Arc<Kind>) -> TrackedKind {
        let (engine, group_kind) = (&self.engine, kind.group_kind.clone());
        let watch = engine
            .replicas
            .subscribe(&engine.feeds, &engine.index, &kind, &self.handle);
        let followed = Followed {
            watch: Some((kind.clone(), watch)),
            ..Followed::new(kind.name.clone())
        };
        let tracked = followed.tracked(Search::UnderWay);
        self.kinds.insert(group_kind.clone(), followed);
        // The watch may be an old one, which will not announce itself again.
        self.handle.send(Message::Replicas(group_kind));
        tracked
    }

    pub fn retain(&mut self, in_use: &[Arc<GroupKind>]) {
        self.kinds.retain(|kind, _| in_use.contains(kind));
    }

    /// The watch has listed or failed. Also returns the objects that have the resource's claim.
    pub fn listed(&mut self, group_kind: &GroupKind) -> Option<(TrackedKind, Vec<ObjectKey>)> {
        let followed = self.kinds.get_mut(group_kind)?;
        let (kind, watch) = followed.watch.as_ref()?;
        followed.health = watch.health();
        let search = match &followed.health {
            Health::Synced => Search::Watched(kind.clone()),
            Health::Denied(cause) => Search::Polled(kind.clone(), cause.clone()),
            Health::Failing(cause) => Search::Failed(cause.clone()),
            Health::Syncing => Search::UnderWay,
            Health::Gone => {
                followed.look_up_at = Some(clock::now() + LOOK_UP_RETRY / 2);
                Search::UnderWay
            }
        };
        Some((followed.tracked(search), watch.claimed_by(&self.handle.id)))
    }

    pub fn is_gone(&self, group_kind: &GroupKind) -> bool {
        self.kinds
            .get(group_kind)
            .is_some_and(|followed| followed.health == Health::Gone)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.kinds
            .values()
            .filter_map(|followed| followed.look_up_at)
            .min()
    }

    pub fn next_look_up(&mut self, now: Instant) -> Option<impl Future<Output = LookedUp> + use<>> {
        let (group_kind, followed) = self.kinds.iter_mut().find_map(|(group_kind, followed)| {
            followed.look_up_at.take_if(|at| *at <= now)?;
            (!std::mem::replace(&mut followed.looking_up, true))
                .then_some((group_kind.clone(), followed))
        })?;
        let (engine, name, again) = (
            self.engine.clone(),
            followed.name.clone(),
            followed.watch.is_some(),
        );
        let slot = OptionFuture::from(self.handle.tab.budget().map(|budget| budget.slot()));
        Some(async move {
            let _slot = slot.await;
            LookedUp(
                group_kind,
                engine.discovery.find_any_version(&name, again).await,
            )
        })
    }

    pub fn looked_up(&mut self, LookedUp(group_kind, found): LookedUp) -> Option<TrackedKind> {
        let followed = self.kinds.get_mut(&group_kind)?;
        followed.looking_up = false;
        let watched = followed.watch.as_ref().map(|(kind, _)| kind);
        match found {
            _ if watched.is_some() && followed.health != Health::Gone => None,
            Ok(Some(kind)) if watched != Some(&kind) => Some(self.watch(kind)),
            Ok(None) => {
                followed.watch = None;
                Some(followed.tracked(Search::NotServed))
            }
            found => {
                followed.look_up_at = Some(clock::now() + LOOK_UP_RETRY);
                let error = found.err().filter(|_| followed.watch.is_none())?;
                Some(followed.tracked(Search::Failed(error.failure(false))))
            }
        }
    }
}
