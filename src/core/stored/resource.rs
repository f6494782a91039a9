//! A `GlobalTenantResource` or `TenantResource`, as it was last read.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, OnceLock},
};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{approval::Id, records::Records};
use crate::{
    api::{
        spec::Spec,
        status::{NEVER_OBSERVED, Status},
    },
    model::{
        Failure, Reason, ResourceId, Version,
        cluster::LAST_APPLIED,
        marks,
        observed::Metadata,
        quick_hash,
        written::{self, Findings, is_set},
    },
};

#[derive(Clone, Debug)]
pub struct Resource {
    pub id: ResourceId,
    pub uid: Box<str>,
    pub version: Version,
    pub generation: i64,
    /// RFC 3339 in UTC, so it sorts as time does.
    pub created_at: Arc<str>,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    pub records: Records,
    pub requested_at: Option<String>,
    /// The IDs of the held prunes that its user has released.
    pub approved_prune: Option<Box<str>>,
    pub approved_keep: Option<Box<str>>,
    /// The held values and the stages that its user has released, sorted.
    pub approved_changes: Vec<Id>,
    pub paused: bool,
    /// Changes when another controller writes the status.
    pub foreign_status: Option<(String, String)>,
    /// Makes a debug build fail on purpose, so that tests can show the failure is contained.
    pub debug_fault: Option<String>,
    /// The size of the object without its status.
    pub other_bytes: usize,
    /// Both stay text, so that no content can fail a watch, and a large status stays small.
    spec: Box<str>,
    status: Box<str>,
    served_tenants: OnceLock<HashSet<String>>,
    /// As templates see it.
    metadata: Box<str>,
}

/// Leaves out what the controller's own writes change, or each of them would set off a render.
fn metadata_for_templates(metadata: &Metadata) -> Value {
    let mut annotations = metadata.annotations.clone();
    annotations.retain(|key, _| {
        !key.starts_with("tenant-replicator.dev/")
            && key != marks::REQUESTED_AT
            && key != LAST_APPLIED
    });
    let mut fields = json!({
        "name": metadata.name,
        "namespace": metadata.namespace,
        "uid": metadata.uid,
        "generation": metadata.generation,
        "creationTimestamp": metadata.creation_timestamp,
        "labels": metadata.labels,
        "annotations": annotations,
        "ownerReferences": metadata.owner_references,
    });
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| {
            is_set(value) || value.as_object().is_some_and(|map| !map.is_empty())
        });
    }
    fields
}

/// A spec, with what had to be left out to read it.
pub struct ParsedSpec {
    pub spec: Spec,
    pub findings: Findings,
}

impl Resource {
    pub fn decode(group: &str, object: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
            spec: Option<&'a RawValue>,
            status: Option<&'a RawValue>,
        }
        let Object {
            metadata,
            spec,
            status,
        } = serde_json::from_str(object)?;
        let namespace = Some(&*metadata.namespace).filter(|namespace| !namespace.is_empty());
        let annotation = |key: &str| metadata.annotations.get(key).cloned();
        let is_controller = |manager: &str| {
            !manager.starts_with(marks::OWN_MANAGER) && !manager.starts_with("kubectl")
        };
        let status_writers = metadata
            .managed_fields
            .iter()
            .filter(|entry| entry.subresource == "status" && is_controller(&entry.manager));
        let spec = spec.map_or("{}", RawValue::get);
        let applied = metadata.annotations.get(LAST_APPLIED);
        let as_written = applied
            .and_then(|applied| written::with_stripped_nulls(spec, applied, namespace.is_none()));
        Ok(Self {
            id: ResourceId::new(group, namespace, &metadata.name),
            uid: metadata.uid.as_ref().into(),
            version: Version::parse(&metadata.resource_version),
            generation: metadata.generation,
            created_at: metadata
                .creation_timestamp
                .as_deref()
                .unwrap_or_default()
                .into(),
            deleting: metadata.deletion_timestamp.is_some(),
            records: Records::read(
                |key| metadata.annotations.get(key).map(String::as_str),
                namespace.is_none(),
            ),
            metadata: metadata_for_templates(&metadata).to_string().into(),
            requested_at: annotation(marks::REQUESTED_AT).filter(|value| !value.is_empty()),
            approved_prune: annotation(marks::APPROVE_PRUNE).map(Box::from),
            approved_keep: annotation(marks::APPROVE_KEEP).map(Box::from),
            approved_changes: Id::list(&annotation(marks::APPROVE_CHANGE).unwrap_or_default()),
            paused: marks::pauses(annotation(marks::PAUSED)),
            foreign_status: status_writers
                .map(|entry| (entry.time.to_string(), entry.manager.to_string()))
                .max(),
            debug_fault: annotation("tenant-replicator.dev/debug-panic")
                .filter(|_| cfg!(debug_assertions)),
            other_bytes: object.len() - status.map_or(0, |status| status.get().len()),
            spec: as_written.map_or_else(|| spec.into(), Box::from),
            status: status.map_or("{}", RawValue::get).into(),
            finalizers: metadata.finalizers.clone(),
            served_tenants: OnceLock::new(),
        })
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    pub fn approves(&self, id: Id) -> bool {
        self.approved_changes.binary_search(&id).is_ok()
    }

    /// Whether its records are those of a release before 0.3.0.
    pub fn predates_safe_defaults(&self) -> bool {
        !self.records.kinds.is_empty() && self.records.selectors.is_none()
    }

    /// Whether a `deletion: Remove` in its spec may be one that nobody wrote.
    pub fn may_be_defaulted(&self) -> bool {
        self.records.defaulted || self.predates_safe_defaults()
    }

    /// Whether it is being deleted with `--cascade=orphan`.
    pub fn orphaning(&self) -> bool {
        self.deleting && (self.records.orphan || self.has_finalizer("orphan"))
    }

    /// An unreadable status counts as lost: the replicas hold the truth.
    pub fn status(&self) -> Status {
        let mut status: Status = serde_json::from_str(&self.status).unwrap_or_default();
        status
            .observed_generation
            .take_if(|generation| *generation == NEVER_OBSERVED);
        status
    }

    /// The same, with only the entries whose namespace is `chosen`. That of a cluster-scoped object is
    /// empty here. A status that was whole stays so.
    pub fn with_entries(&self, chosen: impl Fn(&str) -> bool) -> Self {
        #[derive(Deserialize)]
        struct Entry<'a> {
            #[serde(default)]
            namespace: &'a str,
        }
        let mut status: BTreeMap<&str, &RawValue> =
            serde_json::from_str(&self.status).unwrap_or_default();
        let mut take = |key| status.remove(key).map_or("", RawValue::get);
        let mut entries: Vec<&RawValue> =
            serde_json::from_str(take("processedItems")).unwrap_or_default();
        let unlisted = take("size").parse::<i64>().unwrap_or_default() - entries.len() as i64;
        entries.retain(|entry| {
            let namespace =
                serde_json::from_str::<Entry>(entry.get()).map_or("", |entry| entry.namespace);
            chosen(if entry.get().contains(r#""clusterScoped":true"#) {
                ""
            } else {
                namespace
            })
        });
        let mut status = json!(status);
        (status["size"], status["processedItems"]) =
            (json!(unlisted + entries.len() as i64), json!(entries));
        Self {
            status: status.to_string().into(),
            served_tenants: OnceLock::new(),
            ..self.clone()
        }
    }

    /// The status without its entries, which are most of it.
    pub fn summary(&self) -> Status {
        self.with_entries(|_| false).status()
    }

    /// Whether the status says that this very generation is in place.
    pub fn is_ready(&self) -> bool {
        let status = self.summary();
        status.observed_generation == Some(self.generation)
            && status.verdict() == Some(true)
            && !self.is_older_than_itself(&status)
    }

    /// Whether `status` came with the resource from a backup, and so tells of its predecessor.
    pub fn is_older_than_itself(&self, status: &Status) -> bool {
        // The controller's clock wrote the conditions, and the API server's the creation time.
        const SKEW: jiff::SignedDuration = jiff::SignedDuration::from_mins(1);
        let time = |text: &str| text.parse::<jiff::Timestamp>().ok();
        let latest = status
            .conditions
            .iter()
            .filter_map(|condition| time(&condition.last_transition_time))
            .max();
        latest
            .zip(time(&self.created_at))
            .is_some_and(|(latest, created)| created.duration_since(latest) > SKEW)
    }

    /// Whether the status shows that this resource has served the tenant.
    pub fn has_served(&self, tenant: &str) -> bool {
        let served = self.served_tenants.get_or_init(|| {
            let status = self.status();
            if self.is_older_than_itself(&status) {
                return HashSet::new();
            }
            status
                .processed_items
                .into_iter()
                .map(|item| item.tenant)
                .chain(status.selected_tenants)
                .collect()
        });
        served.contains(tenant)
    }

    /// Whether no edit, pause or deletion lies between the two versions.
    pub fn asks_the_same(&self, other: &Self) -> bool {
        (self.generation, self.deleting, self.paused)
            == (other.generation, other.deleting, other.paused)
            && self.has_same_spec(other)
    }

    /// This version, as the cause of a change.
    pub fn as_cause(&self) -> String {
        match self.deleting {
            true => format!("{} (deleted)", self.id),
            false => format!("{} (generation {})", self.id, self.generation),
        }
    }

    pub fn has_same_spec(&self, other: &Self) -> bool {
        self.spec == other.spec
    }

    /// Its metadata as templates see it, in JSON.
    pub fn metadata(&self) -> &str {
        &self.metadata
    }

    pub fn spec_bytes(&self) -> usize {
        self.spec.len()
    }

    pub fn status_hash(&self) -> u64 {
        quick_hash(&self.status)
    }

    /// Empty if the spec cannot be read.
    pub fn depends_on(&self) -> Vec<ResourceId> {
        let named = self
            .spec()
            .into_iter()
            .flat_map(|parsed| parsed.spec.depends_on);
        named
            .map(|dependency| self.id.sibling(&dependency.name))
            .collect()
    }

    pub fn spec(&self) -> Result<ParsedSpec, Failure> {
        let mut value: Value = serde_json::from_str(&self.spec)
            .map_err(|error| Failure::new(Reason::InvalidSpec, format_args!("spec: {error}")))?;
        let findings = written::sift(&mut value, self.id.is_global());
        let spec = serde_path_to_error::deserialize(&value).map_err(|error| {
            Failure::new(
                Reason::InvalidSpec,
                format_args!("spec.{}: {}", error.path(), error.inner()),
            )
        })?;
        Ok(ParsedSpec { spec, findings })
    }
}
