//! The objects that resources want or hold: as they are, then as the steps so far would leave them.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap, HashSet, hash_map::Entry},
    sync::Arc,
};

use arcstr::ArcStr;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{
    connection::{CONCURRENCY, Connection, Unreadable, read_whole, unreadable},
    files::stored,
    world::World,
};
use crate::{
    client::{ApiError, Call, Collection},
    model::{
        GroupKind, Kind, Name, ObjectKey, ResourceId, TypeName, marks,
        observed::{Metadata, Observed},
    },
    objects::{Search, TrackedKind},
    plan::source::{Selection, Sources},
    watch::replicas,
};

/// Above any version that a cluster has, so that what a step leaves counts as newer.
const IMAGINED_VERSIONS: u64 = 1 << 62;
/// From this many objects of one name on, one list costs less than a read of each.
const LIST_FROM: usize = 8;

/// A kind, and whether its objects can be read: the cluster serves it already, and the user may.
type KindInUse = (Arc<Kind>, bool);

#[derive(Default)]
pub struct Store {
    kinds: RefCell<BTreeMap<Arc<GroupKind>, KindInUse>>,
    known: RefCell<HashMap<ObjectKey, Known>>,
    diffs: RefCell<HashSet<ArcStr>>,
    writes: Cell<u64>,
}

struct Known {
    observed: Option<Arc<Observed>>,
    /// The whole object, once it is no longer as the cluster has it.
    imagined: Option<Value>,
}

impl Store {
    /// Looks a kind up in any version, and has `find` search it.
    pub async fn locate(&self, world: &World<'_>, name: &TypeName) -> TrackedKind {
        let found = match (world.kind(name).await, world.connection) {
            (Err(_), Some(connection)) => connection
                .discovery
                .find_any_version(name, false)
                .await
                .map(|found| found.map(|kind| (kind, true))),
            (found, _) => Ok(found.ok()),
        };
        let search = match found {
            Ok(Some(found)) => Search::Watched(
                self.kinds
                    .borrow_mut()
                    .entry(found.0.group_kind.clone())
                    .or_insert(found)
                    .0
                    .clone(),
            ),
            Ok(None) => Search::NotServed,
            Err(error) => Search::Failed(error.failure(false)),
        };
        TrackedKind {
            name: name.clone(),
            search,
        }
    }

    /// The kind of an object that the cluster has as we see it, so that a dry run tells the truth.
    pub fn served_as_it_is(&self, key: &ObjectKey) -> Option<Arc<Kind>> {
        let is_imagined = self
            .known
            .borrow()
            .get(key)
            .is_some_and(|known| known.imagined.is_some());
        self.kinds
            .borrow()
            .get(&key.group_kind)
            .filter(|(_, served)| *served && !is_imagined)
            .map(|(kind, _)| kind.clone())
    }

    pub fn observed(&self, key: &ObjectKey) -> Option<Arc<Observed>> {
        self.known
            .borrow()
            .get(key)
            .and_then(|known| known.observed.clone())
    }

    /// Takes the object as a step leaves it. Null means that it is gone.
    pub fn imagine(&self, key: &ObjectKey, mut object: Value) -> Option<Arc<Observed>> {
        if let Some(metadata) = object.get_mut("metadata") {
            self.writes.update(|writes| writes + 1);
            metadata["resourceVersion"] =
                (IMAGINED_VERSIONS + self.writes.get()).to_string().into();
        }
        let observed = observe(key, &object);
        self.known.borrow_mut().insert(
            key.clone(),
            Known {
                observed: observed.clone(),
                imagined: Some(object),
            },
        );
        observed
    }

    /// What a read by name gives, if a step has written that replica.
    pub fn as_written(&self, selection: &Selection) -> Option<Sources> {
        let key = ObjectKey {
            namespace: selection.namespace.clone(),
            group_kind: selection.kind.group_kind.clone(),
            name: selection.name.clone()?,
        };
        let known = self.known.borrow();
        let source = selection.decode(&known.get(&key)?.imagined.as_ref()?.to_string());
        let source = source.ok().filter(|source| selection.contains(source))?;
        Some([Arc::new(source)].into_iter().collect())
    }

    /// Frees the content of an object that no further step will read.
    pub fn release(&self, key: &ObjectKey) {
        self.known
            .borrow_mut()
            .entry(key.clone())
            .and_modify(|known| known.imagined = None);
    }

    /// The one copy of a diff that thousands of objects may have.
    pub fn share(&self, diff: &str) -> ArcStr {
        let mut diffs = self.diffs.borrow_mut();
        let shared = diffs.get(diff).cloned().unwrap_or_else(|| diff.into());
        diffs.insert(shared.clone());
        shared
    }

    pub fn claims(&self) -> HashMap<ResourceId, Vec<ObjectKey>> {
        let mut claims: HashMap<_, Vec<_>> = HashMap::new();
        for (key, known) in self.known.borrow().iter() {
            for claim in known.observed.iter().flat_map(|observed| &observed.claims) {
                claims
                    .entry(claim.resource.clone())
                    .or_default()
                    .push(key.clone());
            }
        }
        claims
    }

    /// The whole object, or null.
    pub async fn whole(&self, world: &World<'_>, key: &ObjectKey) -> anyhow::Result<Value> {
        let served = self
            .served_as_it_is(key)
            .filter(|_| self.observed(key).is_some());
        let Some((connection, kind)) = world.connection.zip(served) else {
            return Ok(self
                .known
                .borrow()
                .get(key)
                .and_then(|known| known.imagined.clone())
                .unwrap_or_default());
        };
        let object = read_whole(&connection.api, &kind, &key.namespace, &key.name).await;
        Ok(object.map_err(Unreadable)?.unwrap_or_default())
    }

    /// Finds whatever has one of `keys`. If the world lists replicas, also every other, or those in `focus`.
    pub async fn find(
        &self,
        world: &World<'_>,
        keys: &[&ObjectKey],
        focus: Option<&str>,
    ) -> anyhow::Result<()> {
        let kinds = self.kinds.borrow().clone();
        let served = kinds.values().filter(|(_, served)| *served);
        for ((kind, _), connection) in served.flat_map(|kind| Some(kind).zip(world.connection)) {
            if !world.reading.borrow().hidden.contains_key(&kind.group_kind) {
                match search(world, connection, kind, keys, focus).await {
                    Err(error)
                        if world.settings.trusts_statuses && unreadable(&error).is_some() =>
                    {
                        let refusal = error.downcast::<Unreadable>()?.0;
                        world
                            .reading
                            .borrow_mut()
                            .hidden
                            .insert(kind.group_kind.clone(), (refusal, HashSet::new()));
                    }
                    searched => searched?,
                }
            }
            if let Some((refusal, _)) = world.reading.borrow().hidden.get(&kind.group_kind) {
                world.note_unseen(kind, refusal);
                self.kinds
                    .borrow_mut()
                    .insert(kind.group_kind.clone(), (kind.clone(), false));
            }
        }
        let known = |(key, observed): (&ObjectKey, &Option<Arc<Observed>>)| {
            Some((
                key.clone(),
                Known {
                    observed: Some(observed.clone()?),
                    imagined: None,
                },
            ))
        };
        self.known.borrow_mut().extend(
            world
                .reading
                .borrow()
                .objects
                .iter()
                .filter(|(key, _)| kinds.contains_key(&key.group_kind))
                .filter_map(known),
        );
        kinds
            .values()
            .for_each(|(kind, _)| self.add_written(world, kind));
        Ok(())
    }

    /// Takes in the objects that only statuses tell of.
    pub fn take_reported(&self, world: &World<'_>) {
        for (key, object) in &world.reading.borrow().reported {
            self.imagine(key, object.clone());
        }
    }

    /// An object in the files is in the way of a replica as much as one in the cluster.
    fn add_written(&self, world: &World<'_>, kind: &Kind) {
        for (key, manifest) in world.files.of_kind(kind) {
            let metadata = &manifest.object["metadata"];
            // A dumped replica tells nothing without its managed fields, or beside the cluster.
            let useless = !metadata["labels"][marks::MANAGED_BY].is_null()
                && (metadata["managedFields"].is_null() || world.connection.is_some());
            if !useless && self.observed(&key).is_none() {
                self.imagine(&key, stored(&key, manifest, None));
            }
        }
    }
}

async fn search(
    world: &World<'_>,
    connection: &Connection,
    kind: &Arc<Kind>,
    keys: &[&ObjectKey],
    focus: Option<&str>,
) -> anyhow::Result<()> {
    if world.lists_replicas
        && world
            .reading
            .borrow_mut()
            .replicas_listed
            .insert(kind.group_kind.clone())
    {
        let replicas = Collection {
            namespace: focus.unwrap_or_default().into(),
            ..replicas::collection(kind)
        };
        connection
            .list_within(&world.cluster.listed, &replicas, |object| {
                note(world, kind, object)
            })
            .await?;
    }
    find_unmarked(world, connection, kind, keys).await
}

/// Reads those of `keys` that have not been seen: someone else's object may have the name.
async fn find_unmarked(
    world: &World<'_>,
    connection: &Connection,
    kind: &Arc<Kind>,
    keys: &[&ObjectKey],
) -> anyhow::Result<()> {
    let mut by_name: BTreeMap<&Name, Vec<&ObjectKey>> = BTreeMap::new();
    for key in keys.iter().filter(|key| {
        key.group_kind == kind.group_kind && world.cluster.listed.covers(&key.namespace)
    }) {
        if let Entry::Vacant(unseen) = world.reading.borrow_mut().objects.entry((*key).clone()) {
            unseen.insert(None);
            by_name.entry(&key.name).or_default().push(key);
        }
    }
    let mut single = Vec::new();
    for (name, keys) in by_name {
        if keys.len() < LIST_FROM {
            single.extend(keys);
            continue;
        }
        let named = Collection {
            name: Some(name.clone()),
            metadata_only: true,
            ..Collection::all(kind.clone())
        };
        connection
            .list_within(&world.cluster.listed, &named, |object| {
                note(world, kind, object)
            })
            .await?;
    }
    let reads = stream::iter(single).map(async |key| {
        let call = Call::get(kind, &key.namespace, &key.name).metadata_only();
        let found = connection.api.find(call).await?;
        found.map_or(Ok(()), |object| {
            note(world, kind, &object).map_err(ApiError::unreadable)
        })
    });
    let read = reads
        .buffer_unordered(CONCURRENCY)
        .try_collect::<()>()
        .await;
    read.map_err(|error| {
        Unreadable(
            error
                .failure(false)
                .within(format_args!("cannot read {}", kind.plural)),
        )
        .into()
    })
}

/// The first sight of an object stands.
fn note(world: &World<'_>, kind: &Kind, object: &str) -> serde_json::Result<()> {
    let metadata = Metadata::of(object)?;
    let key = ObjectKey {
        namespace: metadata.namespace.as_ref().into(),
        group_kind: kind.group_kind.clone(),
        name: metadata.name.as_ref().into(),
    };
    let mut reading = world.reading.borrow_mut();
    reading
        .objects
        .entry(key)
        .or_default()
        .get_or_insert_with(|| Arc::new(Observed::new(&kind.group_kind, &metadata)));
    Ok(())
}

fn observe(key: &ObjectKey, object: &Value) -> Option<Arc<Observed>> {
    let text = format!(r#"{{"metadata":{}}}"#, object.get("metadata")?);
    Some(Arc::new(Observed::new(
        &key.group_kind,
        &Metadata::of(&text).ok()?,
    )))
}
