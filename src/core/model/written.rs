//! What a spec says that its types would lose: fields that we do not know, and fields left blank.

use std::sync::LazyLock;

use serde_json::{Map, Value};

use super::elements;
use crate::api::{GLOBAL_KIND, crd};

/// Enough to act on, however many a spec has.
const TOLD: usize = 10;

/// Each finding names its field, and says how to go on.
#[derive(Debug, Default)]
pub struct Findings {
    pub unknown: Vec<String>,
    /// Fields that narrow a selection, and have no value.
    pub blank: Vec<String>,
}

fn schema(global: bool) -> &'static Value {
    static SCHEMAS: LazyLock<[Value; 2]> = LazyLock::new(|| [false, true].map(crd::spec_schema));
    &SCHEMAS[usize::from(global)]
}

/// Takes unknown fields and nulls out of `spec`, so that the rest can be read.
pub(crate) fn sift(spec: &mut Value, global: bool) -> Findings {
    let mut sifter = Sifter {
        findings: Findings::default(),
        is_our_crd: crd::has_defaulted(spec),
    };
    sifter.walk(spec, schema(global), "spec");
    sifter.findings
}

struct Sifter {
    findings: Findings,
    /// Under Capsule's, an unknown field is one that a newer release declares, and may default.
    is_our_crd: bool,
}

impl Sifter {
    fn walk(&mut self, value: &mut Value, schema: &Value, path: &str) {
        match (value, schema["properties"].as_object()) {
            (Value::Array(items), _) => {
                for (at, item) in items.iter_mut().enumerate() {
                    self.walk(item, &schema["items"], &format!("{path}[{at}]"));
                }
            }
            (Value::Object(fields), Some(known)) => self.fields(fields, known, path),
            (Value::Object(entries), None) if schema["additionalProperties"].is_object() => {
                entries.retain(|_, value| !value.is_null());
            }
            _ => {}
        }
    }

    fn fields(&mut self, fields: &mut Map<String, Value>, known: &Map<String, Value>, path: &str) {
        let is_selector = known.contains_key("matchLabels");
        if is_selector {
            note(&mut self.findings.blank, emptied(fields, path));
        }
        fields.retain(|key, value| {
            let path = format!("{path}.{key}");
            match known.get(key) {
                None if self.is_our_crd || is_set(value) => {
                    let finding = format!("{path}: {}", unknown_field(key, known));
                    note(&mut self.findings.unknown, Some(finding));
                }
                None => {}
                Some(schema) if value.is_null() => {
                    let narrows = schema["nullable"] == true && !is_selector;
                    let finding = format!(
                        "{path} has no value, which would mean all; fill it in, or leave it out to mean all"
                    );
                    note(&mut self.findings.blank, narrows.then_some(finding));
                }
                Some(schema) => {
                    self.walk(value, schema, &path);
                    return true;
                }
            }
            false
        });
    }
}

fn note(findings: &mut Vec<String>, finding: Option<String>) {
    if findings.len() < TOLD {
        findings.extend(finding);
    }
}

/// `{}` says "all" on purpose. A selector with an empty part has usually lost a value.
fn emptied(selector: &Map<String, Value>, path: &str) -> Option<String> {
    let part = match (
        selector.get("matchLabels"),
        selector.get("matchExpressions"),
    ) {
        (Some(Value::Object(labels)), _) if !labels.is_empty() => {
            let (key, _) = labels.iter().find(|(_, value)| value.is_null())?;
            return Some(format!(
                "{path}.matchLabels has no value for {key}, which would select more; give it one, or leave it out"
            ));
        }
        (Some(_), _) => "matchLabels",
        (None, Some(expressions)) if elements(expressions).is_empty() => "matchExpressions",
        (None, _) => return None,
    };
    Some(format!(
        "{path}.{part} is empty, which would select all; fill it in or leave it out, as a selector of {{}} means all"
    ))
}

/// `kubectl apply` strips the nulls of a manifest, and keeps them only in its annotation, `applied`.
/// Returns the spec with those that `sift` looks for put back, if there are any.
pub(crate) fn with_stripped_nulls(spec: &str, applied: &str, global: bool) -> Option<String> {
    if !applied.contains(":null") {
        return None;
    }
    let applied: Value = serde_json::from_str(applied).ok()?;
    let mut spec: Value = serde_json::from_str(spec).ok()?;
    restore(&mut spec, &applied["spec"], schema(global)).then(|| spec.to_string())
}

fn restore(stored: &mut Value, applied: &Value, schema: &Value) -> bool {
    let mut restored = false;
    match (stored, applied) {
        (Value::Array(stored), Value::Array(applied)) if stored.len() == applied.len() => {
            for (stored, applied) in stored.iter_mut().zip(applied) {
                restored |= restore(stored, applied, &schema["items"]);
            }
        }
        (Value::Object(stored), Value::Object(applied)) => {
            let known = schema.get("properties");
            for (key, applied) in applied {
                let inner = known.map_or(&schema["additionalProperties"], |known| &known[key]);
                let is_unknown = known.is_some() && inner.is_null();
                if let Some(stored) = stored.get_mut(key) {
                    restored |= restore(stored, applied, inner);
                } else if applied.is_null() && (is_unknown || inner["nullable"] == true) {
                    stored.insert(key.clone(), Value::Null);
                    restored = true;
                }
            }
        }
        _ => {}
    }
    restored
}

/// What to say of `key`, which is none of the `known` fields.
pub fn unknown_field(key: &str, known: &Map<String, Value>) -> String {
    let names = known.keys().map(String::as_str);
    let is_spec = known.contains_key("resources") && known.contains_key("resyncPeriod");
    let is_global_only = is_spec && schema(true)["properties"].get(key).is_some()
        || key == "cluster" && known.contains_key("optional");
    match nearest(key, names.clone()) {
        Some(meant) => format!("unknown field; did you mean {meant}?"),
        None if is_global_only => format!("unknown field; only a {GLOBAL_KIND} has it"),
        None => format!(
            "unknown field; the fields here are {}",
            Vec::from_iter(names).join(", ")
        ),
    }
}

/// The candidate that `word` may be a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= 2)
        .map(|candidate| {
            (
                strsim::osa_distance(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(distance, _)| *distance <= 2)
        .min()
        .map(|(_, candidate)| candidate)
}

pub(crate) fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(set) => *set,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(is_set),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(findings: &[String]) -> Vec<&str> {
        let paths = findings.iter().filter_map(|it| it.split([':', ' ']).next());
        paths.collect()
    }

    #[test]
    fn under_our_crd_an_unknown_field_is_found_at_any_depth_and_with_any_value() {
        let reference = json!({"kind": "Secret", "selector": {"matchLabel": {}}});
        let mut spec = json!({
            "settings": {"takeOver": false},
            "pruningOnDelte": false,
            "resources": [{
                "context": {"resources": [reference, {"kind": "Secret", "keys": []}]},
                "namespacedItems": [{"kind": "Secret", "keys": [{"from": "a", "too": null}]}],
                "rawItems": [{"anything": null}],
            }],
        });
        let unknown = sift(&mut spec, true).unknown;
        assert_eq!(
            paths(&unknown),
            [
                "spec.pruningOnDelte",
                "spec.resources[0].context.resources[0].selector.matchLabel",
                "spec.resources[0].context.resources[1].keys",
                "spec.resources[0].namespacedItems[0].keys[0].too",
            ]
        );
        assert!(unknown[0].ends_with("did you mean pruningOnDelete?"));
        assert_eq!(
            spec["resources"][0]["rawItems"],
            json!([{"anything": null}])
        );
    }

    #[test]
    fn under_capsules_crd_only_unknown_fields_in_use_are_found() {
        let mut spec = json!({"dryRun": false, "triggers": {"on": []}, "wave": 2});
        assert_eq!(paths(&sift(&mut spec, true).unknown), ["spec.wave"]);
    }

    #[test]
    fn a_tenant_resource_does_not_know_the_global_fields() {
        let mut spec = json!({"namespaces": {"names": ["a"]}});
        assert_eq!(
            sift(&mut spec, false).unknown,
            ["spec.namespaces: unknown field; only a GlobalTenantResource has it"]
        );
    }

    #[test]
    fn a_null_is_put_back_only_where_it_narrows_and_nothing_has_taken_its_place() {
        let spec = |labels: Value, raw: Value| json!({"tenantSelector": {"matchLabels": labels}, "resources": [{"rawItems": [raw]}]});
        let applied = json!({"spec": spec(json!({"plan": null}), json!({"data": null}))});
        let restored = |labels| {
            let stored = spec(labels, json!({})).to_string();
            with_stripped_nulls(&stored, &applied.to_string(), true)
        };
        assert_eq!(
            restored(json!({})),
            Some(spec(json!({"plan": null}), json!({})).to_string())
        );
        assert_eq!(restored(json!({"plan": "paid"})), None);
    }
}
