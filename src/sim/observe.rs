//! Reads stored objects by the marks that docs/ownership.md describes.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use fake_apiserver::Server;
use serde_json::Value;

use super::{
    fields::{Fields, PULL_SECRETS, RANDOM, TYPE},
    history::{Id, Key, Kind, POD_ACCOUNTS, TABLE},
};

const MARK_LABELS: &str = "projectcapsule.dev/";

/// An object of a kind that histories replicate.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed {
    pub content: BTreeMap<String, String>,
    /// By resource, spelt as [`Id`] spells it: whether the claim says "created".
    pub claims: BTreeMap<String, bool>,
    pub managed: bool,
    pub random: Option<String>,
    pub uid: String,
    pub version: String,
}

/// By key, spelt as [`Key`] spells it.
pub type Snapshot = BTreeMap<String, Observed>;

impl Observed {
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let labels =
            entries(&metadata["labels"]).filter(|(name, _)| !name.starts_with(MARK_LABELS));
        let mut content: BTreeMap<_, _> = labels
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        for (name, value) in entries(&object["data"]) {
            let decoded = BASE64
                .decode(value.as_bytes())
                .ok()
                .filter(|_| object["kind"] == "Secret");
            content.insert(
                name.to_owned(),
                String::from_utf8_lossy(&decoded.unwrap_or(value.into())).into(),
            );
        }
        let value = content
            .get_mut("value")
            .filter(|value| value.starts_with(RANDOM));
        let random = value.map(|value| std::mem::replace(value, RANDOM.into()));
        if let Some(name) = object[TYPE].as_str().filter(|name| *name != "Opaque") {
            content.insert(TYPE.into(), name.into());
        }
        if let Some(list) = object[PULL_SECRETS].as_array() {
            let names: Vec<_> = list.iter().map(|entry| text(&entry["name"])).collect();
            content.insert(PULL_SECRETS.into(), names.join(","));
        }
        Self {
            content,
            random,
            claims: claims(object),
            managed: metadata["labels"]
                .get("projectcapsule.dev/managed-by")
                .is_some(),
            uid: text(&metadata["uid"]).into(),
            version: text(&metadata["resourceVersion"]).into(),
        }
    }

    pub fn has(&self, fields: &Fields) -> bool {
        fields
            .iter()
            .all(|(name, value)| self.content.get(*name) == Some(value))
    }
}

pub fn snapshot(server: &Server) -> Snapshot {
    let objects = server
        .objects()
        .filter(|(key, _)| is_replicated(&key.kind) && !is_attached_to(key));
    objects
        .map(|(key, object)| (spell(key), Observed::of(object)))
        .collect()
}

pub fn is_replicated(kind: &str) -> bool {
    Kind::ALL.iter().any(|replicated| replicated.name() == kind)
}

pub fn is_resource(kind: &str) -> bool {
    kind.ends_with("TenantResource")
}

pub fn spell(key: &fake_apiserver::Key) -> String {
    format!("{} {}/{}", key.kind, key.namespace, key.name)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn entries(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    map.as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.as_str(), text(value)))
}

pub fn claims(object: &Value) -> BTreeMap<String, bool> {
    let marks = entries(&object["metadata"]["annotations"])
        .filter(|(name, _)| name.starts_with("claim.tenant-replicator.dev/"));
    let parse = |(_, claim): (_, &str)| {
        let mut words = claim.split(' ');
        let created = words.next()? == "created";
        Some((words.next()?.split_once('/')?.1.to_owned(), created))
    };
    marks.filter_map(parse).collect()
}

/// Whether no resource has left any mark on it.
pub fn is_strangers(object: &Value) -> bool {
    claims(object).is_empty()
        && !entries(&object["metadata"]["labels"]).any(|(name, _)| name.starts_with(MARK_LABELS))
}

pub fn ready_condition(resource: &Value) -> Option<&Value> {
    elements(&resource["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == "Ready")
}

/// `None` while there is no verdict on the present generation.
pub fn ready(resource: &Value) -> Option<bool> {
    let current = resource["status"]["observedGeneration"] == resource["metadata"]["generation"];
    match text(&ready_condition(resource).filter(|_| current)?["status"]) {
        "True" => Some(true),
        "False" => Some(false),
        _ => None,
    }
}

impl Key {
    pub fn stored(self) -> fake_apiserver::Key {
        fake_apiserver::Key::new(self.kind.name(), self.namespace, self.name)
    }
}

impl Id {
    pub fn stored(self) -> fake_apiserver::Key {
        fake_apiserver::Key::new(self.kind(), self.namespace, self.name)
    }
}

/// Attaching writes these, and no resource replicates them.
pub fn is_attached_to(key: &fake_apiserver::Key) -> bool {
    key.kind == "ServiceAccount" && POD_ACCOUNTS.contains(&&*key.name) || key.name == TABLE
}
