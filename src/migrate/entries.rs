//! Status entries, in the shapes of Capsule 0.7.2 and 0.14.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Map, Value};

use super::resource::Resource;
use crate::model::ObjectKey;

/// A little under etcd's default request limit of 1.5 MiB.
const STORABLE_BYTES: u64 = 1_500_000;

/// The object that an entry is about. The group is left out because an old
/// entry read under a newer CRD has lost it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object<'a> {
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
}

impl<'a> Object<'a> {
    pub fn of(entry: &'a Value) -> Self {
        let cluster_scoped = entry["status"]["clusterScoped"] == true;
        Self {
            kind: text(entry, "kind"),
            namespace: if cluster_scoped {
                ""
            } else {
                text(entry, "namespace")
            },
            name: text(entry, "name"),
        }
    }

    pub fn at(key: &'a ObjectKey) -> Self {
        Self {
            kind: &key.group_kind.kind,
            namespace: &key.namespace,
            name: &key.name,
        }
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

fn text<'a>(entry: &'a Value, key: &str) -> &'a str {
    entry[key].as_str().unwrap_or_default()
}

/// The entries of `old` that `new` lacks, in today's shape.
pub fn not_carried(old: &Resource, new: &Resource) -> Vec<Value> {
    let carried: BTreeSet<_> = new.entries().iter().map(identity).collect();
    let hints = old.entries().iter().map(as_hint);
    hints
        .filter(|hint| !carried.contains(&identity(hint)))
        .collect()
}

fn identity(entry: &Value) -> (&str, Object<'_>) {
    (text(entry, "group"), Object::of(entry))
}

fn as_hint(entry: &Value) -> Value {
    let (group, version) = match entry["apiVersion"].as_str() {
        Some(api_version) => api_version.split_once('/').unwrap_or(("", api_version)),
        None => (text(entry, "group"), text(entry, "version")),
    };
    let mut hint: Map<String, Value> = ["kind", "namespace", "name", "tenant", "origin"]
        .map(|key| (key, text(entry, key)))
        .into_iter()
        .chain([("group", group), ("version", version)])
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect();
    if let Some(mut status) = entry["status"].as_object().cloned() {
        // Capsule's messages can quote a Secret.
        status.remove("message");
        hint.insert("status".to_owned(), status.into());
    }
    Value::Object(hint)
}

/// The number of entries, if a status that listed every one could not be stored.
pub fn too_many_to_list(resource: &Resource) -> Option<u64> {
    let bytes = |value: &Value| value.to_string().len() as u64;
    let listed = resource.entries().len() as u64;
    let size = resource.status()["size"].as_u64().unwrap_or(0).max(listed);
    let listed_bytes: u64 = resource.entries().iter().map(bytes).sum();
    let each = listed_bytes.checked_div(listed)? + 1;
    let total = size
        .saturating_mul(each)
        .saturating_add(bytes(resource.spec()));
    (total > STORABLE_BYTES).then_some(size)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_status(status: Value) -> Resource {
        Resource(serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap())
    }

    #[test]
    fn an_old_entry_is_carried_with_its_group_and_version() {
        let old = with_status(json!({"processedItems": [
            {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "namespace": "a", "name": "p"},
            {"apiVersion": "v1", "kind": "Secret", "namespace": "a", "name": "s"},
        ]}));
        let carried = not_carried(&old, &with_status(json!({})));
        assert_eq!(carried[0]["group"], "networking.k8s.io");
        assert_eq!(carried[0]["version"], "v1");
        assert_eq!(carried[1].get("group"), None);
        assert_eq!(carried[1]["version"], "v1");

        let new = with_status(json!({"processedItems": carried}));
        assert_eq!(not_carried(&old, &new), Vec::<Value>::new());
    }

    #[test]
    fn a_truncated_status_is_judged_by_its_size() {
        let entry = json!({"kind": "Secret", "name": "n".repeat(220)});
        let sized = |size: u64| with_status(json!({"size": size, "processedItems": [entry]}));
        assert_eq!(too_many_to_list(&sized(5_000)), None);
        assert_eq!(too_many_to_list(&sized(7_000)), Some(7_000));
    }
}
