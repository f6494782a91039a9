//! What becomes of an object on its way through the server's Go types.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{
    kinds::Kind,
    value::{is_empty, remove, text},
};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The zero value of a kind. Its fields are always there, so no write is credited with them.
pub fn blank(kind: &Kind) -> Value {
    let mut blank = match kind.name {
        "Namespace" => json!({"spec": {}, "status": {}}),
        "PersistentVolumeClaim" => json!({"spec": {"resources": {}}, "status": {}}),
        "Lease" => json!({"spec": {}}),
        "ClusterRole" => json!({"rules": null}),
        "RoleBinding" => json!({"roleRef": {"apiGroup": "", "kind": "", "name": ""}}),
        "Event" => json!({
            "involvedObject": {}, "source": {}, "reportingComponent": "", "reportingInstance": "",
            "firstTimestamp": null, "lastTimestamp": null, "eventTime": null,
        }),
        _ => json!({}),
    };
    blank["apiVersion"] = kind.api_version.into();
    blank["kind"] = kind.name.into();
    blank["metadata"] = json!({});
    blank
}

/// The first field that has the wrong type, as far as types are known here.
pub fn mistyped_field(object: &Value) -> Option<&'static str> {
    let is_struct = |value: &Value| value.is_null() || value.is_object();
    let is_string_map = |value: &Value| match value {
        Value::Object(map) => map.values().all(|v| v.is_string() || v.is_null()),
        other => other.is_null(),
    };
    let metadata = &object["metadata"];
    let checks = [
        (".", object.is_object()),
        (".metadata", is_struct(metadata)),
        (".spec", is_struct(&object["spec"])),
        (".status", is_struct(&object["status"])),
        (".roleRef", is_struct(&object["roleRef"])),
        (".metadata.labels", is_string_map(&metadata["labels"])),
        (
            ".metadata.annotations",
            is_string_map(&metadata["annotations"]),
        ),
        (".data", is_string_map(&object["data"])),
        (".stringData", is_string_map(&object["stringData"])),
    ];
    (checks.into_iter()).find_map(|(field, fits)| (!fits).then_some(field))
}

pub fn unknown_field<'a>(kind: &Kind, object: &'a Value) -> Option<&'a String> {
    (object.as_object()?.keys()).find(|name| !kind.has_field(name))
}

/// Drops what is unknown or empty, and fills in defaults.
pub fn normalise(kind: &Kind, object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|name, value| {
            kind.has_field(name) && !value.is_null() && (kind.is_custom() || !is_empty(value))
        });
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        // An empty list of managers is an order to forget them.
        metadata.retain(|name, value| name == "managedFields" || !is_empty(value) && value != "");
    }
    fill(object, blank(kind));
    match kind.name {
        "Secret" => {
            if text(&object["type"]).is_empty() {
                object["type"] = "Opaque".into();
            }
            if let Value::Object(strings) = remove(object, "stringData") {
                for (key, value) in strings {
                    object["data"][key] = BASE64_STANDARD.encode(text(&value)).into();
                }
            }
        }
        "Namespace" => {
            let metadata = &mut object["metadata"];
            metadata["labels"]["kubernetes.io/metadata.name"] = metadata["name"].clone();
        }
        "PersistentVolumeClaim" => fill(object, json!({"spec": {"volumeMode": "Filesystem"}})),
        "RoleBinding" => {
            if object["roleRef"]["apiGroup"] == "" {
                object["roleRef"]["apiGroup"] = RBAC_GROUP.into();
            }
            let subjects = object.get_mut("subjects").and_then(Value::as_array_mut);
            for subject in subjects.into_iter().flatten() {
                if subject["kind"] != "ServiceAccount" {
                    fill(subject, json!({"apiGroup": RBAC_GROUP}));
                }
            }
        }
        _ => {}
    }
}

/// What the server sets on a new object. No manager owns it.
pub fn initialise(kind: &Kind, object: &mut Value) {
    match kind.name {
        "Namespace" => {
            object["spec"]["finalizers"] = json!(["kubernetes"]);
            object["status"] = json!({"phase": "Active"});
        }
        "PersistentVolumeClaim" => object["status"] = json!({"phase": "Pending"}),
        "GlobalTenantResource" | "TenantResource" => {
            object["metadata"]["generation"] = 1.into();
            object["status"] = json!({"size": 0, "observedGeneration": -1});
        }
        _ if kind.is_custom() => object["metadata"]["generation"] = 1.into(),
        _ => {}
    }
}

fn fill(target: &mut Value, defaults: Value) {
    match (target, defaults) {
        (Value::Object(target), Value::Object(defaults)) => {
            for (name, value) in defaults {
                fill(target.entry(name).or_insert(Value::Null), value);
            }
        }
        (target @ Value::Null, defaults) => *target = defaults,
        _ => {}
    }
}
