//! Metadata patches by which a replica changes hands. An apply would need the whole content.

use serde_json::{Map, Value, json};

use crate::{
    api::GLOBAL_KIND,
    model::{
        ResourceId,
        marks::{self, Owner},
        observed::{Observed, refers_to},
    },
};

const LABELS: &str = "/fieldsV1/f:metadata/f:labels";
const ANNOTATIONS: &str = "/fieldsV1/f:metadata/f:annotations";

/// Removes the marks of `resource`.
pub fn disown(observed: &Observed, resource: &ResourceId) -> Value {
    let items = observed
        .parts_of(Owner::of(resource))
        .map(|part| marks::item_key(&part.manager));
    let annotations: Map<_, _> = items
        .chain([marks::claim_key(resource)])
        .map(|key| (key, Value::Null))
        .collect();
    let mut metadata = json!({"annotations": annotations});
    if observed
        .claims
        .iter()
        .all(|claim| claim.resource == *resource)
    {
        metadata["labels"] = json!({marks::MANAGED_BY: null});
    }
    metadata
}

/// Removes Capsule's owner references. With `manager`, it also replaces the old label, and
/// hands that manager the old one's fields, so that its next apply drops those it does not name.
pub fn take_over(object: &Value, manager: Option<&str>) -> Option<Value> {
    let metadata = &object["metadata"];
    let mut patch = Value::Null;
    let owners = metadata["ownerReferences"]
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default();
    let others: Vec<_> = owners
        .iter()
        .filter(|owner| !refers_to(owner, GLOBAL_KIND))
        .collect();
    if others.len() < owners.len() {
        patch["ownerReferences"] = if others.is_empty() {
            Value::Null
        } else {
            json!(others)
        };
    }
    if let Some(manager) = manager.filter(|_| !metadata["labels"][marks::LEGACY].is_null()) {
        patch["labels"] = json!({marks::LEGACY: null, marks::CREATED_BY: marks::REPLICATIONS, marks::MANAGED_BY: marks::REPLICATIONS});
        let mut entries = metadata["managedFields"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let set_the_label = |entry: &Value| {
            entry
                .pointer(LABELS)
                .is_some_and(|labels| labels.get(format!("f:{}", marks::LEGACY)).is_some())
        };
        let already_ours = entries.iter().any(|entry| entry["manager"] == manager);
        if let Some(entry) = entries
            .iter_mut()
            .find(|entry| !already_ours && entry["operation"] == "Update" && set_the_label(entry))
        {
            entry["manager"] = manager.into();
            entry["operation"] = "Apply".into();
            // Policies may select by the old tenant label and annotation, so those stay.
            for pointer in [LABELS, ANNOTATIONS] {
                if let Some(fields) = entry.pointer_mut(pointer).and_then(Value::as_object_mut) {
                    fields.remove(&format!("f:{}", marks::TENANT_LABEL));
                    fields.remove(".");
                }
            }
            if let Some(fields) = entry
                .pointer_mut("/fieldsV1/f:metadata")
                .and_then(Value::as_object_mut)
            {
                fields.retain(|key, owned| {
                    key != "f:finalizers" && key != "f:ownerReferences" && owned != &json!({})
                });
            }
            patch["managedFields"] = entries.into();
        }
    }
    Some(patch).filter(|patch| !patch.is_null())
}
