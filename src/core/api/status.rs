//! The `status` of both kinds. Doc comments here become the CRDs' descriptions.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::ServiceAccount;
use crate::model::Trigger;

pub const READY: &str = "Ready";
pub const CORDONED: &str = "Cordoned";
pub const PRUNE_HELD: &str = "PruneHeld";
/// Its reason, while the prune limit holds any removal.
pub const OVER_LIMIT: &str = "OverLimit";
pub const NOTHING_SELECTED: &str = "NothingSelected";
pub const ROLLING_OUT: &str = "RollingOut";
pub const NOT_VERIFIED: &str = "NotVerified";
pub const ITEMS_TRUNCATED: &str = "ItemsTruncated";
pub const LEFT_BEHIND: &str = "LeftBehind";
pub const PULL_SECRETS_ATTACHED: &str = "PullSecretsAttached";
/// The reasons of `PullSecretsAttached` while it is true.
pub const BY_ADMISSION: &str = "Admission";
pub const ON_ACCOUNTS: &str = "ServiceAccounts";
/// The `observedGeneration` that the CRD gives a new resource. Helm and Flux take a resource with
/// no status for done.
pub const NEVER_OBSERVED: i64 = -1;
/// The message of an entry whose `policy.condition` is false.
pub const CONDITION_NOT_MET: &str = "ConditionNotMet: apply skipped";
/// Of `Ready`, while Capsule has a resource of the same kind and name.
pub const HOLDING_REASON: &str = "HoldingStill";
pub const HOLDING_MESSAGE: &str = "holding still: Capsule has a resource of this kind and name";

/// What the controller last saw. Ownership is recorded on the replicas, not here.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The number of entries, also when processedItems is cut.
    #[serde(default)]
    pub size: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The identity that reads sources and writes replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccount>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selected_tenants: Vec<String>,
    /// One entry per item and target, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processed_items: Vec<ProcessedItem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<ReplicaCounts>,
    /// The prune limit in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prune_limit: Option<String>,
    /// The namespaces that the controller is limited to, with commas between them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespaces: String,
    /// The versions of up to 50 sources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceVersion>,
    /// The last ten removals, the last ten rotations and the last ten other changes, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Arc<HistoryEntry>>,
}

/// Which version of a source its replicas have. A version is a hash. A Secret's is salted with its UID,
/// so it tells nothing of the value.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
pub struct SourceVersion {
    pub api_version: String,
    pub kind: String,
    /// Absent for this cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// The last version that every replica has had. Absent if none is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub since: Option<String>,
    /// A newer version, which some replica does not have yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl SourceVersion {
    pub fn identity(&self) -> [&str; 5] {
        [
            &self.kind,
            &self.cluster,
            &self.namespace,
            &self.name,
            &self.api_version,
        ]
        .map(String::as_str)
    }
}

/// As a copy's mark names its source.
impl fmt::Display for SourceVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.cluster.is_empty() { "" } else { ":" };
        write!(
            f,
            "{} {}{colon}{}/{}",
            self.kind, self.cluster, self.namespace, self.name
        )
    }
}

/// How the replicas stand, also when processedItems is cut.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
pub struct ReplicaCounts {
    pub ready: i64,
    /// Replicas that have failed, and targets that cannot be rendered.
    pub failed: i64,
    /// Removals that wait for an approval.
    pub held: i64,
}

/// One change, or a burst of changes with one trigger.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
pub struct HistoryEntry {
    #[schemars(extend("format" = "date-time"))]
    pub time: String,
    /// One of source, namespace, tenant, spec, drift and retry.
    pub trigger: String,
    /// The object that changed.
    pub cause: String,
    pub created: i64,
    pub updated: i64,
    pub removed: i64,
    pub disowned: i64,
    pub failed: i64,
    /// Up to five of the namespaces, those that lost a replica first.
    pub namespaces: Vec<String>,
    /// From seeing the change to the last write, as a Go duration.
    pub duration: String,
}

/// How many entries of each class a history keeps.
pub const ENTRIES_PER_CLASS: usize = 10;

/// Entries of one class never push out those of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HistoryClass {
    Removal,
    /// A source or the spec changed.
    Rotation,
    /// New namespaces and accounts, repairs and retries.
    Routine,
}

impl HistoryEntry {
    pub fn class(&self) -> HistoryClass {
        let is_rotation = [Trigger::Source, Trigger::Spec]
            .map(Trigger::label)
            .contains(&&*self.trigger);
        match self.removed + self.disowned {
            0 if is_rotation => HistoryClass::Rotation,
            0 => HistoryClass::Routine,
            _ => HistoryClass::Removal,
        }
    }

    /// A filter that passes the first `most` entries of each class.
    pub fn first_of_each_class(most: usize) -> impl FnMut(&Self) -> bool {
        let mut seen = [0; 3];
        move |entry| {
            seen[entry.class() as usize] += 1;
            seen[entry.class() as usize] <= most
        }
    }

    pub fn counts(&self) -> [(i64, &'static str); 5] {
        [
            (self.created, "created"),
            (self.updated, "updated"),
            (self.removed, "removed"),
            (self.disowned, "disowned"),
            (self.failed, "failed"),
        ]
    }

    pub fn total(&self) -> i64 {
        self.counts().iter().map(|(count, _)| count).sum()
    }
}

impl fmt::Display for HistoryEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.counts().into_iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts
            .map(|(count, word)| format!("{count} {word}"))
            .collect();
        write!(
            f,
            "{} in {}; {}: {}",
            counts.join(", "),
            self.duration,
            self.trigger,
            self.cause
        )?;
        match self.namespaces.as_slice() {
            [] => Ok(()),
            few @ [_, _, _, _, _] if self.total() > 5 => {
                write!(f, "; namespaces include {}", few.join(", "))
            }
            all => write!(f, "; in {}", all.join(", ")),
        }
    }
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == kind)
    }

    /// The message of a condition that is present only while it is true.
    pub fn notice(&self, kind: &str) -> Option<&str> {
        let found = self
            .condition(kind)
            .filter(|found| found.status == Truth::True);
        found.map(|found| found.message.as_str())
    }

    /// Whether `Ready` is true or false. `None` while it is neither.
    pub fn verdict(&self) -> Option<bool> {
        let ready = self
            .condition(READY)
            .filter(|ready| ready.status != Truth::Unknown);
        ready.map(|ready| ready.status == Truth::True)
    }

    /// Replaces `Ready` as of now, and leaves the rest alone.
    pub fn set_ready(&mut self, status: Truth, reason: &str, message: &str, now: jiff::Timestamp) {
        let ready = Condition {
            r#type: READY.into(),
            status,
            reason: reason.into(),
            message: message.into(),
            last_transition_time: format!("{now:.0}"),
            observed_generation: None,
        };
        self.conditions.retain(|found| found.r#type != READY);
        self.conditions.insert(0, ready);
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[schemars(length(max = 316))]
    pub r#type: String,
    pub status: Truth,
    #[schemars(length(min = 1, max = 1024))]
    pub reason: String,
    #[schemars(length(max = 32768))]
    pub message: String,
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
pub struct ProcessedItem {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Read from entries that Capsule wrote before 0.13, and never written.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(description = "Only in entries that Capsule wrote before 0.13.")]
    pub api_version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tenant: String,
    /// The item that this entry came from.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub origin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<ItemStatus>,
}

impl ProcessedItem {
    /// An entry of Capsule before 0.13 has no status, and was only listed once applied.
    pub fn truth(&self) -> Truth {
        self.status
            .as_ref()
            .map_or(Truth::True, |status| status.status)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
pub struct ItemStatus {
    pub r#type: String,
    pub status: Truth,
    /// The cause of a failure.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 32768))]
    pub message: String,
    /// When the object's content was last changed by this item.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub last_apply: Option<String>,
    /// The version of the one source that the object was made from, as in status.sources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_version: Option<String>,
    /// True if the object was created, and absent if it was adopted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub created: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cluster_scoped: bool,
}
