//! The metadata of an object, read without its body.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Labels, marks};
use crate::api::CAPSULE_GROUP;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: Labels,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Value>,
    #[serde(borrow)]
    pub managed_fields: Vec<ManagedFields<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields<'a> {
    #[serde(borrow)]
    pub manager: Cow<'a, str>,
    #[serde(borrow)]
    pub operation: Cow<'a, str>,
    #[serde(borrow)]
    pub subresource: Cow<'a, str>,
    #[serde(borrow)]
    pub time: Cow<'a, str>,
    #[serde(borrow)]
    pub fields_v1: Option<&'a RawValue>,
}

impl<'a> Metadata<'a> {
    /// Reads the metadata of a whole object, skipping the rest.
    pub fn of(object: &'a str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
        }
        serde_json::from_str::<Object>(object).map(|object| object.metadata)
    }

    pub fn has_mark(&self, label: &str) -> bool {
        self.labels
            .get(label)
            .is_some_and(|value| value == marks::REPLICATIONS)
    }
}

/// Whether an owner reference points to an object of one of Capsule's kinds.
pub fn refers_to(reference: &Value, kind: &str) -> bool {
    let group = reference["apiVersion"]
        .as_str()
        .and_then(|api_version| api_version.split('/').next());
    reference["kind"] == kind && group == Some(CAPSULE_GROUP)
}
