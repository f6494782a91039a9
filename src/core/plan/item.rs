//! One wanted piece of one object, and the body that applies it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use serde_json::json;

use super::{
    block::Block,
    copy::StripKeys,
    credential::{Credential, Login},
    limits,
    placeholders::Placeholders,
    prepared::{PreparedObject, json, members},
    shape,
    source::Source,
    storage,
};
use crate::api::spec::Key;
use crate::model::{
    Digest, Failure, Kind, Labels, Name, ObjectKey, ResourceId, Version,
    cluster::LAST_APPLIED,
    fields_of_body,
    marks::{self, Claim, Manager, Owner, PolicyMarks},
    observed::Part,
    quick_hash,
};

/// The origin of every copy.
pub const COPY_ORIGIN: &str = "replica";

/// An object with no part, as after a restore, counts as a copy.
pub fn origin_of(part: Option<&Part>) -> &str {
    part.and_then(Part::parsed)
        .map_or(COPY_ORIGIN, |manager| manager.origin)
}

/// The position of the block that an origin names. A copy's names none.
pub fn block_of(origin: &str) -> Option<usize> {
    origin.split_once('/')?.0.parse().ok()
}
const RESERVED_LABELS: [&str; 2] = [marks::LEGACY, "capsule.clastix.io/managed-by"];

#[derive(Debug)]
pub struct Item {
    pub key: ObjectKey,
    /// The target that wants it.
    pub target: Name,
    /// The namespace in its entry and manager: the target's, also for a cluster-scoped object.
    pub place: Name,
    pub tenant: Name,
    pub origin: Name,
    /// `quick_hash` of its field manager.
    pub token: u64,
    /// Its position in its target. The earlier of two items wins a field.
    pub order: u32,
    /// The position of its block in the spec.
    pub block: u32,
    pub content: Arc<Content>,
}

/// What an item says, less where it goes. Targets that get the same share one.
#[derive(Debug)]
pub struct Content {
    pub kind: Arc<Kind>,
    pub digest: Digest,
    /// What the server's record of its apply should sum to.
    pub fields: u64,
    /// Whether a Secret went into it, or it is one.
    pub secret: bool,
    pub marks: PolicyMarks,
    pub credential: Option<Box<Credential>>,
    /// The source that it was copied from.
    source: Option<Box<str>>,
    labels: Box<str>,
    annotations: Box<str>,
    finalizers: Box<str>,
    payload: Bytes,
    bytes_alive: Arc<AtomicUsize>,
}

/// What keeps an apply from landing on the wrong object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Guard {
    /// Creates, and fails if anything is there.
    Absent,
    /// Changes this very object, and with a version only that version.
    Same {
        uid: Box<str>,
        version: Option<Version>,
    },
}

impl Guard {
    /// The guard as members of `metadata`, each followed by a comma.
    pub fn members(&self) -> String {
        match self {
            // A create ignores the version, and no stored object has this one.
            Self::Absent => r#""resourceVersion":"1","#.to_owned(),
            Self::Same { uid, version: None } => format!(r#""uid":{},"#, json(uid)),
            Self::Same {
                uid,
                version: Some(version),
            } => format!(
                r#""uid":{},"resourceVersion":{},"#,
                json(uid),
                json(&version.to_string())
            ),
        }
    }
}

impl Item {
    pub fn manager(&self, owner: Owner) -> String {
        Manager {
            owner,
            namespace: &self.place,
            tenant: &self.tenant,
            origin: &self.origin,
        }
        .name()
    }

    /// Whether it is a copy, and `part` was copied from somewhere else.
    pub fn displaces(&self, part: &Part) -> bool {
        let sources = self.content.source.as_deref().zip(part.provenance);
        sources.is_some_and(|(own, theirs)| Part::provenance_of(own) != theirs)
    }

    /// Content and marks in one JSON body.
    pub fn body(&self, manager: &str, claim: &Claim, guard: Option<&Guard>) -> Vec<u8> {
        let content = &*self.content;
        let mut labels = Labels::from([(marks::MANAGED_BY.into(), marks::REPLICATIONS.into())]);
        if claim.created {
            labels.insert(marks::CREATED_BY.into(), marks::REPLICATIONS.into());
        }
        let provenance = content.source.as_deref().unwrap_or(&self.origin);
        let annotations = Labels::from([
            (marks::claim_key(&claim.resource), claim.value(&self.key)),
            (
                marks::item_key(manager),
                format!("{} {provenance}", content.digest),
            ),
        ]);
        let envelope = format!(
            r#""apiVersion":{},"kind":{},"metadata":{{{}{}"labels":{{{}{},"annotations":{{{}{},"name":{}}}}}"#,
            json(&content.kind.name.api_version),
            json(&content.kind.name.kind),
            guard.map(Guard::members).unwrap_or_default(),
            content.finalizers,
            content.labels,
            &json(&labels)[1..],
            content.annotations,
            &json(&annotations)[1..],
            json(&self.key.name),
        );
        [b"{", &*content.payload, envelope.as_bytes()].concat()
    }
}

impl Content {
    /// What it was copied from, such as `Secret platform/regcred`.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    /// Whether a part that sums to `fields` has all of this content. A copy from before 0.3.0 may
    /// have had to stay immutable.
    pub fn has_fields(&self, fields: u64) -> bool {
        let flag = || fields_of_body(0, &json!({"immutable": true}));
        fields == self.fields || self.source.is_some() && fields == self.fields.wrapping_add(flag())
    }

    /// Empty unless it is a pull secret.
    pub fn logins(&self) -> Vec<Login> {
        let read = |credential: &Credential| {
            let secret = [b"{", &*self.payload, br#""kind":"Secret"}"#].concat();
            credential
                .format
                .logins(&serde_json::from_slice(&secret).ok()?)?
                .ok()
        };
        self.credential
            .as_deref()
            .and_then(read)
            .unwrap_or_default()
    }

    /// Whether it is more than metadata.
    pub fn has_payload(&self) -> bool {
        !self.payload.is_empty()
    }

    pub fn size(&self) -> usize {
        self.payload.len() + self.labels.len() + self.annotations.len() + self.finalizers.len()
    }
}

impl Drop for Content {
    fn drop(&mut self) {
        self.bytes_alive.fetch_sub(self.size(), Ordering::Relaxed);
    }
}

/// What a block does to the metadata of its objects in one target.
#[derive(Default, Hash)]
pub(super) struct Finish {
    pub labels: Labels,
    pub annotations: Labels,
    /// What its policy says, and the resource whose marks record that.
    pub marks: PolicyMarks,
    pub resource: Option<ResourceId>,
    pub secret: bool,
    /// The sum of the salts of the Secrets that went into it.
    pub salt: u64,
    /// The object holds the output of a random or key-making function.
    pub random: bool,
}

impl Block {
    /// Its `additionalMetadata`, for one target.
    pub fn finish(&self, resource: &ResourceId, target: Placeholders) -> Finish {
        let fill = |map: &Labels| {
            map.iter()
                .map(|(key, value)| (target.fill(key).into(), target.fill(value).into()))
                .collect()
        };
        Finish {
            labels: fill(&self.additional_metadata.labels),
            annotations: fill(&self.additional_metadata.annotations),
            marks: self.policy.marks,
            resource: Some(resource.clone()),
            secret: false,
            salt: 0,
            random: false,
        }
    }
}

/// Marks an object as a copy, which loses the keys that selected or tracked its source.
pub(super) struct Copied<'a> {
    pub source: String,
    pub selector_keys: &'a [String],
    pub strip_keys: &'a StripKeys,
    /// With `keys`, the source to pick those from.
    pub keys: Option<(&'a [Key], &'a Source)>,
}

/// The contents that one resource has in use, so that equal ones are built and held once.
#[derive(Default)]
pub struct Contents {
    by_recipe: HashMap<(Digest, u64), Weak<Content>>,
    sweep_at: usize,
    bytes_alive: Arc<AtomicUsize>,
}

impl Contents {
    pub(super) fn bytes(&self) -> usize {
        self.bytes_alive.load(Ordering::Relaxed)
    }

    pub(super) fn finish(
        &mut self,
        kind: &Arc<Kind>,
        prepared: &PreparedObject,
        finish: &Finish,
        copied: Option<Copied>,
    ) -> Result<Arc<Content>, Failure> {
        let recipe = (
            prepared.digest,
            quick_hash((
                kind,
                finish,
                copied.as_ref().map(|copied| {
                    (
                        &copied.source,
                        copied.selector_keys,
                        copied.keys.map(|(keys, _)| keys),
                    )
                }),
            )),
        );
        if let Some(content) = self.by_recipe.get(&recipe).and_then(Weak::upgrade) {
            return Ok(content);
        }
        let keys = copied.as_ref().and_then(|copied| copied.keys);
        let shaped = keys
            .map(|(keys, source)| shape::with_keys(source, keys))
            .transpose()?;
        let prepared = shaped.as_ref().unwrap_or(prepared);
        let (mut labels, mut annotations) = (prepared.labels.clone(), prepared.annotations.clone());
        if let Some(copied) = &copied {
            let is_stripped = |key: &str| copied.strip_keys.matches(&kind.name.kind, key);
            labels.retain(|key, _| !copied.selector_keys.contains(key) && !is_stripped(key));
            annotations.retain(|key, _| !is_stripped(key));
        }
        labels.extend(finish.labels.clone());
        annotations.extend(finish.annotations.clone());
        labels.retain(|key, _| !marks::is_mark(key) && !RESERVED_LABELS.contains(&key.as_str()));
        annotations.retain(|key, _| !marks::is_mark(key) && key != LAST_APPLIED);

        let metadata_fields = [("labels", &labels), ("annotations", &annotations)]
            .into_iter()
            .filter(|(_, map)| !map.is_empty())
            .map(|(key, map)| fields_of_body(0, &json!({"metadata": {key: map}})));
        let fields = metadata_fields.fold(prepared.payload_fields, u64::wrapping_add);
        let irreplaceable = finish.random || storage::is_asked_for(&kind.group_kind, prepared);
        let marks = PolicyMarks {
            irreplaceable,
            destroy: finish.marks.destroy && (irreplaceable || kind.group_kind.is_irreplaceable()),
            ..finish.marks
        };
        let resource = finish
            .resource
            .iter()
            .filter(|_| marks != PolicyMarks::default());
        let keys = resource
            .flat_map(|resource| marks.keys(resource))
            .filter(|(_, is_set)| *is_set);
        annotations.extend(keys.map(|(key, _)| (key, "true".into())));
        let finalizers = if prepared.finalizers.is_empty() {
            String::new()
        } else {
            members(&json!({"finalizers": prepared.finalizers}))
        };
        let (labels, annotations) = (members(&labels), members(&annotations));
        let source = copied.map(|copied| copied.source.into_boxed_str());
        let digest = Digest::of(&[
            kind.name.api_version.as_bytes(),
            prepared.payload_digest.bytes(),
            labels.as_bytes(),
            annotations.as_bytes(),
            finalizers.as_bytes(),
            source.as_deref().unwrap_or_default().as_bytes(),
        ]);
        let content = Arc::new(Content {
            kind: kind.clone(),
            credential: prepared.credential(finish.salt).map(Box::new),
            secret: finish.secret || kind.group_kind.is_secret(),
            labels: labels.into(),
            annotations: annotations.into(),
            finalizers: finalizers.into(),
            payload: prepared.payload.clone(),
            bytes_alive: self.bytes_alive.clone(),
            digest,
            fields,
            marks,
            source,
        });
        if self
            .bytes_alive
            .fetch_add(content.size(), Ordering::Relaxed)
            > limits::BYTES_PER_RESOURCE
        {
            return Err(limits::too_many_bytes(
                limits::BYTES_PER_RESOURCE,
                "per resource",
            ));
        }
        if self.by_recipe.len() >= self.sweep_at {
            self.by_recipe
                .retain(|_, content| content.strong_count() > 0);
            self.sweep_at = 2 * self.by_recipe.len() + 8;
        }
        self.by_recipe.insert(recipe, Arc::downgrade(&content));
        Ok(content)
    }
}
