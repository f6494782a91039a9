//! The `status` of both kinds. Doc comments here become the CRDs' descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::ServiceAccount;

pub const READY: &str = "Ready";
pub const CORDONED: &str = "Cordoned";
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
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == kind)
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
    /// True if the object was created, and absent if it was adopted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub created: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cluster_scoped: bool,
}
