//! The objects that resources want or hold: as they are, then as the steps so far would leave them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet, hash_map::Entry},
    sync::Arc,
};

use anyhow::anyhow;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{Connection, World, connection::CONCURRENCY, files::stored, inputs::read_whole};
use crate::{
    client::{ApiError, Call, Collection},
    model::{
        Failure, GroupKind, Kind, Name, ObjectKey, ResourceId, TypeName, marks,
        observed::{Metadata, Observed},
    },
    watch::replicas,
};

/// From this many objects of one name on, one list costs less than a read of each.
const LIST_FROM: usize = 8;

#[derive(Default)]
pub struct Objects {
    /// Each kind in use, and whether the cluster serves it.
    pub kinds: BTreeMap<Arc<GroupKind>, (Arc<Kind>, bool)>,
    pub unsearchable: BTreeMap<GroupKind, Failure>,
    known: RefCell<HashMap<ObjectKey, Known>>,
    diffs: RefCell<HashSet<Arc<str>>>,
}

struct Known {
    observed: Arc<Observed>,
    /// The whole object, once it is no longer as the cluster has it.
    imagined: Option<Value>,
}

impl Objects {
    pub fn give_up(&mut self, name: &TypeName, error: &ApiError) {
        let failure = error.failure(false);
        let failure = failure.within(format_args!("cannot look for replicas of kind {name}"));
        self.unsearchable.insert(name.group_kind(), failure);
    }

    pub fn observed(&self, key: &ObjectKey) -> Option<Arc<Observed>> {
        self.known
            .borrow()
            .get(key)
            .map(|known| known.observed.clone())
    }

    pub fn imagined(&self, key: &ObjectKey) -> Option<Value> {
        self.known.borrow().get(key)?.imagined.clone()
    }

    /// Null means that the object is gone.
    pub fn imagine(&self, key: &ObjectKey, object: &Value) {
        let mut known = self.known.borrow_mut();
        match observe(object) {
            Some(observed) => known.insert(
                key.clone(),
                Known {
                    observed,
                    imagined: Some(object.clone()),
                },
            ),
            None => known.remove(key),
        };
    }

    /// The one copy of a diff that thousands of objects may have.
    pub fn share(&self, diff: &str) -> Arc<str> {
        let mut diffs = self.diffs.borrow_mut();
        let shared = diffs.get(diff).cloned().unwrap_or_else(|| diff.into());
        diffs.insert(shared.clone());
        shared
    }

    pub fn claims(&self) -> Vec<(ResourceId, ObjectKey)> {
        let known = self.known.borrow();
        let claims = known.iter().flat_map(|(key, known)| {
            known
                .observed
                .claims
                .iter()
                .map(|claim| (claim.resource.clone(), key.clone()))
        });
        claims.collect()
    }

    /// The whole object as the cluster has it, or null.
    pub async fn read(&self, world: &World<'_>, key: &ObjectKey) -> anyhow::Result<Value> {
        let (Some(connection), Some((kind, true))) =
            (world.connection, self.kinds.get(&key.group_kind))
        else {
            return Ok(Value::Null);
        };
        let object = read_whole(&connection.api, kind, &key.namespace, &key.name).await;
        Ok(object
            .map_err(|failure| anyhow!("{failure}"))?
            .unwrap_or_default())
    }

    /// Finds every replica, or those in `focus`, and whatever else has one of `keys`.
    pub async fn find(
        &self,
        world: &World<'_>,
        keys: &[&ObjectKey],
        focus: Option<&str>,
    ) -> anyhow::Result<()> {
        let served = self.kinds.values().filter(|(_, served)| *served);
        for ((kind, _), connection) in served.flat_map(|kind| Some(kind).zip(world.connection)) {
            if world
                .reading
                .borrow_mut()
                .replicas_listed
                .insert(kind.group_kind.clone())
            {
                let namespace = focus.unwrap_or_default().into();
                let replicas = Collection {
                    namespace,
                    ..replicas::collection(kind)
                };
                connection
                    .list(&replicas, |object| note(world, kind, object))
                    .await?;
            }
            find_unmarked(world, connection, kind, keys).await?;
        }
        let known = |(key, observed): (&ObjectKey, &Option<Arc<Observed>>)| {
            Some((
                key.clone(),
                Known {
                    observed: observed.clone()?,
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
                .filter(|(key, _)| self.kinds.contains_key(&key.group_kind))
                .filter_map(known),
        );
        self.kinds
            .values()
            .for_each(|(kind, _)| self.add_written(world, kind));
        Ok(())
    }

    /// An object in the files is in the way of a replica as much as one in the cluster.
    fn add_written(&self, world: &World<'_>, kind: &Kind) {
        for (key, manifest) in world.files.of_kind(kind) {
            let metadata = &manifest.object["metadata"];
            // A dumped replica tells nothing without its managed fields, or beside the cluster.
            let useless = !metadata["labels"][marks::MANAGED_BY].is_null()
                && (metadata["managedFields"].is_null() || world.connection.is_some());
            if !useless && self.observed(&key).is_none() {
                self.imagine(&key, &stored(&key, manifest, None));
            }
        }
    }
}

/// Reads those of `keys` that have not been seen: someone else's object may have the name.
async fn find_unmarked(
    world: &World<'_>,
    connection: &Connection,
    kind: &Arc<Kind>,
    keys: &[&ObjectKey],
) -> anyhow::Result<()> {
    let mut by_name: BTreeMap<&Name, Vec<&ObjectKey>> = BTreeMap::new();
    for key in keys.iter().filter(|key| key.group_kind == kind.group_kind) {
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
            .list(&named, |object| note(world, kind, object))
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
    read.map_err(|error| anyhow!("cannot read {}: {}", kind.plural, error.failure(false)))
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
        .get_or_insert_with(|| Arc::new(Observed::new(&metadata)));
    Ok(())
}

pub fn observe(object: &Value) -> Option<Arc<Observed>> {
    let text = format!(r#"{{"metadata":{}}}"#, object.get("metadata")?);
    Some(Arc::new(Observed::new(&Metadata::of(&text).ok()?)))
}
