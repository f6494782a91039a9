//! Moves what another replicator wrote to our field manager, so that our next apply drops whatever
//! it does not name: the tool's marks, and keys that the source no longer has.

use serde_json::{Map, Value, json};

use crate::model::{
    elements, marks,
    replicators::{REPLICATED_KEYS, Tool},
};

const MAPS: [&str; 2] = ["data", "binaryData"];

/// The `managedFields` of a whole object after the move. `None` if the tool's marks are gone.
pub(super) fn managed_fields(object: &Value, tool: Tool, manager: &str) -> Option<Vec<Value>> {
    let annotations = &object["metadata"]["annotations"];
    annotations.get(tool.version())?;
    let is_pushed = annotations.get(tool.pointer()).is_none();
    let mut entries = elements(&object["metadata"]["managedFields"]).to_vec();
    let mut taken = marks_and_keys(object, tool, &entries);
    for entry in entries.iter().filter(|entry| is_writer(entry, tool)) {
        unite(&mut taken, &other_fields(&entry["fieldsV1"], is_pushed));
    }
    drop_dots(&mut taken);

    let is_own = |entry: &Value| entry["manager"] == manager && entry["operation"] == "Apply";
    let own = entries.iter().position(is_own).map(|at| entries.remove(at));
    let mut own = own.unwrap_or_else(|| {
        json!({
            "manager": manager, "operation": "Apply", "apiVersion": object["apiVersion"],
            "fieldsType": "FieldsV1", "fieldsV1": {},
        })
    });
    // Beside the record of an apply, the marks would pass for its content.
    let record = format!("f:{}", marks::item_key(manager));
    subtract(
        &mut own["fieldsV1"],
        &json!({"f:metadata": {"f:annotations": {record: {}}}}),
    );
    unite(&mut own["fieldsV1"], &taken);
    entries.retain_mut(|entry| {
        if is_writer(entry, tool) {
            drop_dots(&mut entry["fieldsV1"]);
        }
        if !is_applied_item(entry) {
            subtract(&mut entry["fieldsV1"], &taken);
        }
        entry["fieldsV1"] != json!({})
    });
    entries.push(own);
    Some(entries)
}

fn holds_annotation(entry: &Value, key: &str) -> bool {
    let annotations = &entry["fieldsV1"]["f:metadata"]["f:annotations"];
    annotations.get(format!("f:{key}")).is_some()
}

/// A manager is named for the tool's program, which differs between builds, so its marks tell it.
fn is_writer(entry: &Value, tool: Tool) -> bool {
    let stamps = tool.stamps();
    !is_applied_item(entry) && stamps.iter().any(|key| holds_annotation(entry, key))
}

fn is_applied_item(entry: &Value) -> bool {
    let manager = entry["manager"].as_str().unwrap_or_default();
    holds_annotation(entry, &marks::item_key(manager))
}

/// Keys that someone else added stay theirs.
fn marks_and_keys(object: &Value, tool: Tool, entries: &[Value]) -> Value {
    let annotations = &object["metadata"]["annotations"];
    let mut fields = json!({});
    let marks = tool.stamps().into_iter().chain([tool.pointer()]);
    for key in marks.filter(|key| annotations.get(key).is_some()) {
        fields["f:metadata"]["f:annotations"][format!("f:{key}")] = json!({});
    }
    let listed = annotations[REPLICATED_KEYS].as_str();
    for map in MAPS {
        let field = format!("f:{map}");
        for key in object[map].as_object().into_iter().flat_map(Map::keys) {
            let member = format!("f:{key}");
            let holds = |entry: &&Value| entry["fieldsV1"][&field].get(&member).is_some();
            let mut holders = entries.iter().filter(holds).peekable();
            let is_the_tools = match listed.filter(|_| tool == Tool::Replicator) {
                Some(listed) => listed.split(',').any(|listed| listed == key),
                None => holders.peek().is_none() || holders.any(|entry| is_writer(entry, tool)),
            };
            if is_the_tools {
                fields[&field][&member] = json!({});
            }
        }
    }
    fields
}

/// The rest of what a writer holds. Only a pushed copy has its source's labels and owners. After a
/// restore the writer is the restoring tool, which holds everyone's metadata.
fn other_fields(written: &Value, is_pushed: bool) -> Value {
    let mut fields = written.as_object().cloned().unwrap_or_default();
    fields.retain(|key, _| !matches!(key.as_str(), "f:metadata" | "f:data" | "f:binaryData"));
    let mut fields = Value::Object(fields);
    for key in ["f:labels", "f:ownerReferences"] {
        if let Some(held) = written["f:metadata"].get(key).filter(|_| is_pushed) {
            fields["f:metadata"][key] = held.clone();
        }
    }
    fields
}

/// Adds to one `fieldsV1` tree the fields of another.
pub(super) fn unite(tree: &mut Value, fields: &Value) {
    for (key, inner) in fields.as_object().into_iter().flatten() {
        match tree.get_mut(key) {
            Some(known) => unite(known, inner),
            None => tree[key] = inner.clone(),
        }
    }
}

/// A `.` stands for a map as a whole. No apply records one, and a manager that gave one up would
/// take the map along.
pub(super) fn drop_dots(tree: &mut Value) {
    for pointer in [
        "/f:data",
        "/f:binaryData",
        "/f:metadata/f:labels",
        "/f:metadata/f:annotations",
    ] {
        let Some(map) = tree.pointer_mut(pointer).and_then(Value::as_object_mut) else {
            continue;
        };
        map.remove(".");
        if let Some((parent, key)) = pointer.rsplit_once('/').filter(|_| map.is_empty()) {
            let parent = tree.pointer_mut(parent).and_then(Value::as_object_mut);
            parent.map(|parent| parent.remove(key));
        }
    }
}

/// Removes from one `fieldsV1` tree the fields of another.
pub(super) fn subtract(tree: &mut Value, fields: &Value) {
    let Some(tree) = tree.as_object_mut() else {
        return;
    };
    tree.retain(|key, inner| match fields.get(key) {
        None => true,
        Some(leaf) if *leaf == json!({}) => false,
        Some(fields) => {
            subtract(inner, fields);
            *inner != json!({})
        }
    });
}
