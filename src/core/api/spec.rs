//! The `spec` of both kinds. Doc comments here become the CRDs' descriptions.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const LABEL_NAME: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

/// What to replicate, and into which tenants.
///
/// A `TenantResource` has the same fields less `scope`, `tenantSelector`, `namespaces`, `rollout`,
/// a reference's `cluster` and the account's namespace. One type serves both, and `crd` removes those
/// from its schema.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "What to replicate, and where.")]
pub struct Spec {
    /// Blocks of objects to replicate.
    pub resources: Vec<Block>,
    /// How often everything is planned again, as a Go duration. Zero or less turns the timer off.
    #[serde(default = "default_resync_period")]
    pub resync_period: String,
    /// Whether replicas that are no longer wanted are deleted. If false they are left in place.
    #[serde(default = "yes")]
    pub pruning_on_delete: bool,
    /// How many replicas may be removed in ten minutes, as a count or a percentage. A change that
    /// would remove more removes none until it is approved. Defaults to the controller's --prune-limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "count_or_percentage")]
    pub prune_limit: Option<IntOrString>,
    /// Pauses all writes until it is false again. Deleting the resource still prunes.
    #[serde(default)]
    pub cordoned: bool,
    #[serde(default)]
    pub settings: Settings,
    /// Resources of the same kind whose replicas must be in place first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Dependency>,
    /// The account that reads sources and writes replicas.
    pub service_account: Option<ServiceAccount>,
    #[serde(default)]
    pub scope: Scope,
    /// Selects Tenants by label. Absent or {} selects all.
    pub tenant_selector: Option<LabelSelector>,
    /// Selects namespaces whether or not a Tenant owns them. It needs names or selector. A
    /// tenantSelector beside it narrows that to the namespaces of those Tenants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Namespaces>,
    /// How a change reaches the replicas that exist. New replicas never wait for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// Private images. A changed pull secret replaces no copy until their registries accept it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), inner(length(min = 1, max = 512)))]
    pub verify_images: Vec<String>,
    /// A change reaches one stage at a time. The remaining targets follow the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub stages: Vec<Stage>,
}

/// Some targets, by selectors or by share. A target belongs to the first stage that takes it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub namespace_selector: Option<LabelSelector>,
    pub tenant_selector: Option<LabelSelector>,
    /// About this part of all targets, such as 25%. Their names decide which.
    #[schemars(regex(pattern = r"^([1-9][0-9]?|100)%$"))]
    pub share: Option<String>,
    /// What follows the stage: a Go duration, or the word approval.
    pub wait: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct Namespaces {
    /// Selects namespaces by label. {} selects all.
    pub selector: Option<LabelSelector>,
    /// Only these: names, globs, or regular expressions between slashes.
    #[schemars(length(min = 1))]
    pub names: Option<Vec<String>>,
    /// None of these, in the same forms.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
}

/// How to treat objects and fields that others own.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Merge into an object of the same name that someone else created.
    pub adopt: bool,
    /// Take over fields that another manager set to a different value.
    pub force: bool,
    /// Take over the copy that reflector or kubernetes-replicator made of the same source.
    #[serde(rename = "takeOver")]
    pub take_over: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Dependency {
    #[schemars(length(max = 63), pattern(LABEL_NAME))]
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
pub struct ServiceAccount {
    #[schemars(length(max = 63), pattern(LABEL_NAME))]
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(SUBDOMAIN))]
    pub namespace: String,
}

/// Whether a block is rendered per namespace, per tenant, or once.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Namespace,
    Tenant,
    None,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Block {
    /// Narrows this block to some of each tenant's namespaces.
    pub namespace_selector: Option<LabelSelector>,
    /// Existing objects to copy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaced_items: Vec<Reference>,
    /// Objects written out here. The placeholders tenant.name and namespace are replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "free_form_objects")]
    pub raw_items: Vec<Value>,
    /// Go templates that render objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub generators: Vec<Generator>,
    /// Objects that this block's generators can read.
    pub context: Option<Context>,
    /// Laid over the labels and annotations of every object of this block.
    pub additional_metadata: Option<AdditionalMetadata>,
    /// Makes pods use the pull secrets of this block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attach_pull_secrets: Option<AttachPullSecrets>,
    /// Governs this block's objects, in place of settings and pruningOnDelete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Policy {
    #[serde(default)]
    pub creation: Creation,
    /// Take over fields that another manager set to a different value.
    #[serde(default)]
    pub force: bool,
    /// Whether the guard refuses others' edits and deletes of an object that was created.
    #[serde(default = "yes")]
    pub protect: bool,
    /// What becomes of an object that is no longer wanted. Orphan leaves it in place, and Remove
    /// deletes it. If absent, it is deleted unless it cannot be made again, as a volume claim or a
    /// random password cannot.
    pub deletion: Option<Deletion>,
    /// A CEL expression of object, which is null if there is none, and now. A write is made only if it is true.
    #[schemars(length(max = 4096))]
    pub condition: Option<String>,
}

/// Merge adopts an object that someone else created. Owner refuses it.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Creation {
    #[default]
    Owner,
    Merge,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Deletion {
    Remove,
    Orphan,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttachPullSecrets {
    /// The accounts whose pods get them: names, globs, or regular expressions between slashes.
    /// Absent or empty means every account.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(max = 1024)))]
    pub service_accounts: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    #[schemars(length(min = 1))]
    pub kind: String,
    /// Defaults to v1.
    pub api_version: Option<String>,
    /// Where to read. Without it, a source never leaves its tenant.
    pub namespace: Option<String>,
    /// Reads in this other cluster, which the controller's --source-cluster names. Needs namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(LABEL_NAME))]
    pub cluster: Option<String>,
    /// Reads this one object. Without it, objects are listed by the selector.
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// Selects objects by label. Its keys are removed from the copies.
    pub selector: Option<LabelSelector>,
    /// Whether the named object may be missing.
    #[serde(default = "yes")]
    pub optional: bool,
    /// The name of the copy, if it is to differ from the source's. Needs name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub target_name: Option<String>,
    /// The keys of a Secret or ConfigMap to copy. Absent means all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1000))]
    pub keys: Option<Vec<Key>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
pub struct Key {
    /// The key in the source.
    pub from: String,
    /// The key in the copy. Defaults to from.
    pub to: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct Context {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ContextReference>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct ContextReference {
    /// The key under which templates find the list of results. Defaults to the position.
    pub index: Option<String>,
    #[serde(flatten)]
    pub reference: Reference,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Generator {
    /// A Go template that renders any number of YAML or JSON documents.
    pub template: Option<String>,
    /// What the template does with a key that is not there. If absent, printing such a key fails
    /// the render, while if, with, range and default accept it. The values are those of Go's
    /// missingkey option, except that zero counts as absent where a Secret is read or rendered.
    pub missing_key: Option<MissingKey>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MissingKey {
    Invalid,
    Zero,
    Error,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct AdditionalMetadata {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

fn default_resync_period() -> String {
    "60s".into()
}

fn yes() -> bool {
    true
}

fn count_or_percentage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "minimum": 0,
        "pattern": "^([0-9]{1,9}|[0-9]{1,2}%|100%)$",
    })
}

fn free_form_objects(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    })
}
