//! Whether a custom object asks for storage, which its operator would delete along with it.

use serde_json::Value;

use super::prepared::PreparedObject;
use crate::model::GroupKind;

/// In lower case, as they occur in `storage`, `walStorage`, `volumeClaimTemplates` or `persistence`.
const WORDS: [&str; 4] = ["storage", "volumeclaim", "persistence", "persistentvolume"];

pub(super) fn is_asked_for(kind: &GroupKind, object: &PreparedObject) -> bool {
    kind.is_custom() && {
        let members = object.payload.strip_suffix(b",").unwrap_or_default();
        serde_json::from_slice(&[b"{", members, b"}"].concat())
            .is_ok_and(|fields| names_it(&fields))
    }
}

pub(super) fn is_mentioned(text: &str) -> bool {
    let text = text.to_lowercase();
    WORDS.iter().any(|word| text.contains(word))
}

pub(super) fn names_it(value: &Value) -> bool {
    // A key such as `ephemeral-storage` or `requests.storage` names a quantity, and is no field.
    let is_such_a_field = |key: &str| !key.contains(['-', '.', '/']) && is_mentioned(key);
    match value {
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| is_such_a_field(key) || names_it(value)),
        Value::Array(elements) => elements.iter().any(names_it),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_custom_object_asks_for_storage_at_any_depth_and_a_quantity_does_not() {
        for (api_version, spec, asks) in [
            (
                "postgresql.cnpg.io/v1",
                json!({"storage": {"size": "1Gi"}}),
                true,
            ),
            (
                "elastic.co/v1",
                json!({"nodeSets": [{"volumeClaimTemplates": []}]}),
                true,
            ),
            ("rabbitmq.com/v1", json!({"persistence": {}}), true),
            (
                "example.com/v1",
                json!({"limits": {"ephemeral-storage": "1Gi"}, "name": "storage"}),
                false,
            ),
            ("v1", json!({"storage": "1Gi"}), false),
        ] {
            let object = json!({"apiVersion": api_version, "kind": "Some", "metadata": {"name": "a"}, "spec": spec});
            let prepared = PreparedObject::new(object).unwrap();
            assert_eq!(
                is_asked_for(&prepared.type_name.group_kind(), &prepared),
                asks,
                "{spec}"
            );
        }
    }
}
