//! Compares specs that were stored under CRDs with different defaults.

use serde_json::{Value, json};

/// Fields whose default not every CRD fills in; `*` stands for each element of a list.
fn defaults() -> [(&'static str, Value); 11] {
    [
        ("pruningOnDelete", json!(true)),
        ("cordoned", json!(false)),
        ("scope", json!("Namespace")),
        ("tenantSelector", json!({})),
        ("settings.adopt", json!(false)),
        ("settings.force", json!(false)),
        ("settings.takeOver", json!(false)),
        ("settings", json!({})),
        ("resources.*.namespacedItems.*.optional", json!(true)),
        ("resources.*.context.resources.*.optional", json!(true)),
        ("resources.*.generators.*.missingKey", json!("zero")),
    ]
}

/// The path of the first field in which two specs mean different things.
pub fn first_difference(left: &Value, right: &Value) -> Option<String> {
    differ(&without_defaults(left), &without_defaults(right)).map(|path| format!("spec{path}"))
}

fn without_defaults(spec: &Value) -> Value {
    let mut spec = spec.clone();
    for (path, default) in defaults() {
        remove_if_equal(&mut spec, path, &default);
    }
    spec
}

fn remove_if_equal(value: &mut Value, path: &str, default: &Value) {
    match (value, path.split_once('.')) {
        (Value::Array(elements), Some(("*", rest))) => {
            for element in elements {
                remove_if_equal(element, rest, default);
            }
        }
        (Value::Object(fields), Some((key, rest))) => {
            if let Some(field) = fields.get_mut(key) {
                remove_if_equal(field, rest, default);
            }
        }
        (Value::Object(fields), None) if fields.get(path) == Some(default) => {
            fields.remove(path);
        }
        _ => {}
    }
}

fn differ(left: &Value, right: &Value) -> Option<String> {
    match (left, right) {
        _ if left == right => None,
        (Value::Object(a), Value::Object(b)) => a
            .keys()
            .chain(b.keys())
            .find_map(|key| differ(&left[key], &right[key]).map(|rest| format!(".{key}{rest}"))),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            (0..a.len()).find_map(|i| differ(&a[i], &b[i]).map(|rest| format!("[{i}]{rest}")))
        }
        _ => Some(String::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_that_was_filled_in_is_no_difference() {
        let bare = json!({"resources": [{"namespacedItems": [{"kind": "Secret"}]}]});
        let filled = json!({
            "cordoned": false, "scope": "Namespace", "pruningOnDelete": true,
            "settings": {"adopt": false, "force": false},
            "resources": [{"namespacedItems": [{"kind": "Secret", "optional": true}]}],
        });
        assert_eq!(first_difference(&bare, &filled), None);
    }

    #[test]
    fn a_field_on_one_side_only_is_named() {
        let bare = json!({"resources": [{}, {}]});
        let more = json!({"resources": [{}, {"generators": [{"template": ""}]}]});
        for (left, right) in [(&bare, &more), (&more, &bare)] {
            let path = first_difference(left, right);
            assert_eq!(path.as_deref(), Some("spec.resources[1].generators"));
        }
    }

    #[test]
    fn a_raw_item_has_no_defaults() {
        let with = json!({"resources": [{"rawItems": [{"optional": true}]}]});
        let without = json!({"resources": [{"rawItems": [{}]}]});
        assert!(first_difference(&with, &without).is_some());
    }
}
