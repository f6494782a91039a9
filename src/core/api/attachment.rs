//! The parameter of the admission policies that give pods their pull secrets. The chart's CEL reads
//! these fields, so they are a stored format. Doc comments here become the CRD's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "PullSecretAttachment";
/// Has the API group of the resource, so that each installation's policies find their own.
pub const GROUP_LABEL: &str = "tenant-replicator.dev/api-group";
/// In a dry run, the mutating policy sets this annotation to the `revision` that it has as its parameter.
pub const ECHO: &str = "tenant-replicator.dev/revision-in-force";

/// Which pods get which pull secrets. The controller writes it, for one GlobalTenantResource.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default)]
pub struct AttachmentSpec {
    /// The name of the GlobalTenantResource.
    pub resource: String,
    /// A digest of the rules.
    pub revision: String,
    /// A pod gets the secrets of every rule that it matches.
    pub rules: Vec<Rule>,
}

/// A pod matches if it meets every field that is present.
#[derive(
    Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord,
)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// The names to add. The placeholders for tenant.name and namespace, with no spaces, are filled.
    pub secrets: Vec<String>,
    /// A regular expression for the name of the pod's account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accounts_matching: Option<String>,
    /// The namespace's tenant label is one of these. The empty name stands for no label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenants: Option<Vec<String>>,
    /// The namespace is one of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
    /// The namespace is none of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub except_namespaces: Option<Vec<String>>,
    /// A regular expression for the name of the namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces_matching: Option<String>,
    /// A regular expression that the name of the namespace must not match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub except_namespaces_matching: Option<String>,
    /// The namespace's labels meet all of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<Requirement>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: String,
    pub values: Vec<String>,
}
