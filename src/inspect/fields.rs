//! An apply, carried out on a copy of the object. Unlike the server, it takes every list as one value.

pub use json_patch::merge;
use serde_json::{Value, json};

use crate::model::{
    cluster::LAST_APPLIED,
    marks::{self, Manager},
};

/// The object after `manager` has applied `body`, or each manager and field that stand in the way.
pub fn apply(
    live: &Value,
    manager: &str,
    body: &Value,
    force: bool,
) -> Result<Value, Vec<(String, String)>> {
    let mut entries = managers(live).to_vec();
    let mut conflicts = Vec::new();
    for entry in entries
        .iter_mut()
        .filter(|entry| entry["manager"] != manager)
    {
        let holder = entry["manager"].as_str().unwrap_or_default().to_owned();
        yield_fields(&mut entry["fieldsV1"], live, body, "", &mut |field| {
            conflicts.push((holder.clone(), field))
        });
    }
    if !conflicts.is_empty() && !force {
        return Err(conflicts);
    }
    let mut object = withdraw(live, manager);
    merge(&mut object, body);
    entries.retain(|entry| entry["manager"] != manager);
    entries.push(json!({"manager": manager, "operation": "Apply", "fieldsV1": fields_of(body)}));
    object["metadata"]["managedFields"] = entries.into();
    Ok(object)
}

/// The object without the fields that `manager` alone holds.
pub fn withdraw(live: &Value, manager: &str) -> Value {
    let (own, others): (Vec<_>, Vec<_>) = managers(live)
        .iter()
        .partition(|entry| entry["manager"] == manager);
    let shared: Vec<_> = others.iter().map(|entry| &entry["fieldsV1"]).collect();
    let mut object = live.clone();
    for entry in own {
        remove(&mut object, &entry["fieldsV1"], &shared);
    }
    object["metadata"]["managedFields"] = others.into_iter().cloned().collect();
    object
}

/// The object after a user has applied `manifest`: what earlier manifests set and this one does not
/// is gone, and what the server or a controller set stays.
pub fn applied_over(live: &Value, manifest: &Value) -> Value {
    let from_manifests = |entry: &&Value| {
        let manager = entry["manager"].as_str().unwrap_or_default();
        let is_controller = manager.contains("capsule")
            || manager.starts_with(marks::OWN_MANAGER)
            || Manager::parse(manager).is_some();
        entry["operation"] == "Apply" && !is_controller || manager == "helm"
    };
    let mut object = live.clone();
    for entry in managers(live).iter().filter(from_manifests) {
        remove(&mut object, &entry["fieldsV1"], &[]);
    }
    let last = live["metadata"]["annotations"][LAST_APPLIED].as_str();
    if let Some(last) = last.and_then(|last| serde_json::from_str(last).ok()) {
        remove(&mut object, &fields_of(&last), &[]);
    }
    merge(&mut object, manifest);
    object
}

fn managers(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"]
        .as_array()
        .map_or(&[], Vec::as_slice)
}

/// The `fieldsV1` tree that an apply of `body` leaves.
fn fields_of(body: &Value) -> Value {
    fn tree(value: &Value) -> Value {
        let fields = value.as_object().into_iter().flatten();
        Value::Object(
            fields
                .map(|(key, child)| (format!("f:{key}"), tree(child)))
                .collect(),
        )
    }
    let mut fields = tree(body);
    let identity = json!({
        "f:apiVersion": null, "f:kind": null,
        "f:metadata": {"f:name": null, "f:namespace": null, "f:uid": null, "f:resourceVersion": null},
    });
    merge(&mut fields, &identity);
    fields
}

fn has_fields(tree: &Value) -> bool {
    tree.as_object()
        .is_some_and(|tree| tree.keys().any(|key| key.starts_with("f:")))
}

fn remove(object: &mut Value, tree: &Value, shared: &[&Value]) {
    let Some(fields) = object.as_object_mut() else {
        return;
    };
    fields.retain(|key, value| {
        let key = format!("f:{key}");
        let Some(inner) = tree.get(&key) else {
            return true;
        };
        let shared: Vec<_> = shared.iter().filter_map(|tree| tree.get(&key)).collect();
        if !has_fields(inner) {
            return !shared.is_empty() || key == "f:metadata";
        }
        remove(value, inner, &shared);
        *value != json!({})
    });
}

/// Takes from `tree` each field to which `body` gives another value.
fn yield_fields(
    tree: &mut Value,
    live: &Value,
    body: &Value,
    path: &str,
    lost: &mut dyn FnMut(String),
) {
    let Some(tree) = tree.as_object_mut() else {
        return;
    };
    tree.retain(|key, inner| {
        let Some((key, new)) = key
            .strip_prefix("f:")
            .and_then(|key| Some((key, body.get(key)?)))
        else {
            return true;
        };
        let path = format!("{path}.{key}");
        if has_fields(inner) {
            yield_fields(inner, &live[key], new, &path, lost);
            return *inner != json!({});
        }
        // Managers share a keyed list, or an emptied map, without conflict.
        let conflicts = *inner == json!({}) && live[key] != *new;
        if conflicts && !marks::holds_no_value(&path) {
            lost(path);
        }
        !conflicts
    });
}
