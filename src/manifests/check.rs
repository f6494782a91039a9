//! Refuses what the API server would, in the kinds that decide a plan. No flaw quotes a value.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::locate::Segment;
use crate::{
    api::{BESIDE_GROUP, CAPSULE_GROUP, GLOBAL_KIND, TENANT_KIND, VERSION, crd},
    model::{
        Selector, TypeName,
        written::{nearest, unknown_field},
    },
};

/// A group of 253 characters, a slash and a version of 63.
const MAX_TYPE_BYTES: usize = 317;

pub struct Flaw {
    pub path: Vec<Segment>,
    pub cause: String,
}

impl Flaw {
    fn new(cause: impl Into<String>) -> Self {
        Self {
            path: Vec::new(),
            cause: cause.into(),
        }
    }

    fn under(mut self, segment: Segment) -> Self {
        self.path.insert(0, segment);
        self
    }

    fn at(self, key: &str) -> Self {
        self.under(Segment::Key(key.into()))
    }
}

pub struct Checker {
    group: String,
    schemas: BTreeMap<TypeName, Value>,
}

impl Checker {
    pub fn new(group: &str) -> Self {
        let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let encoded =
            json!({"type": "object", "additionalProperties": {"type": "string", "format": "byte"}});
        let (flag, text) = (json!({"type": "boolean"}), json!({"type": "string"}));
        let [global, local] = [true, false].map(crd::spec_schema);
        let (ours, capsules) = (
            format!("{group}/{VERSION}"),
            format!("{CAPSULE_GROUP}/{VERSION}"),
        );
        let kinds = [
            (&*ours, GLOBAL_KIND, json!({"spec": global})),
            (&*ours, TENANT_KIND, json!({"spec": local})),
            (&*capsules, "Tenant", json!({"spec": {}})),
            ("v1", "Namespace", json!({"spec": {}})),
            (
                "v1",
                "Secret",
                json!({"data": encoded, "stringData": strings, "type": text, "immutable": flag}),
            ),
            (
                "v1",
                "ConfigMap",
                json!({"data": strings, "binaryData": encoded, "immutable": flag}),
            ),
        ];
        let metadata = json!({"type": "object", "required": ["name"], "properties": {
            "name": text, "namespace": text, "labels": strings, "annotations": strings,
            "finalizers": {"type": "array", "items": text},
            "ownerReferences": {"type": "array"}, "managedFields": {"type": "array"},
            "creationTimestamp": text, "deletionTimestamp": text, "resourceVersion": text, "uid": text,
            "generation": {"type": "integer"},
            "deletionGracePeriodSeconds": {}, "generateName": {}, "selfLink": {},
        }});
        let schemas = kinds.into_iter().map(|(api_version, kind, mut fields)| {
            fields["metadata"] = metadata.clone();
            for free in ["apiVersion", "kind", "status"] {
                fields[free] = json!({});
            }
            let required: &[_] = match kind {
                GLOBAL_KIND | TENANT_KIND => &["metadata", "spec"],
                _ => &["metadata"],
            };
            let schema = json!({"type": "object", "required": required, "properties": fields});
            (TypeName::new(api_version, kind), schema)
        });
        Self {
            schemas: schemas.collect(),
            group: group.into(),
        }
    }

    pub fn check(&self, object: &Value) -> Result<TypeName, Flaw> {
        let Some(fields) = object.as_object() else {
            return Err(Flaw::new("expected an object with apiVersion and kind"));
        };
        let text = |key: &str| {
            let text = object[key].as_str().filter(|text| !text.is_empty());
            text.ok_or_else(|| match nearest(key, fields.keys().map(String::as_str)) {
                Some(typo) if typo != key => {
                    Flaw::new(format!("unknown field; did you mean {key}?")).at(typo)
                }
                _ => Flaw::new("missing, or not a string").at(key),
            })
        };
        let name = TypeName::new(text("apiVersion")?, text("kind")?);
        for (field, word) in [("apiVersion", &name.api_version), ("kind", &name.kind)] {
            if word.len() > MAX_TYPE_BYTES {
                return Err(
                    Flaw::new(format!("longer than {MAX_TYPE_BYTES} characters")).at(field),
                );
            }
            if !word.chars().all(|c| c.is_ascii_graphic()) {
                return Err(Flaw::new("has a space, or a character that is not ASCII").at(field));
            }
        }
        match self.schemas.get(&name) {
            Some(schema) => conforms(object, schema)?,
            None => return self.check_unrelated(&name).map(|()| name),
        }
        check_metadata(&name, &object["metadata"]).map_err(|flaw| flaw.at("metadata"))?;
        Ok(name)
    }

    /// A slip in the type of a kind that we read must not make it pass as some other kind.
    fn check_unrelated(&self, name: &TypeName) -> Result<(), Flaw> {
        let is_close =
            |a: &str, b: &str| strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()) <= 2;
        for known in self.schemas.keys() {
            let other_mode = [CAPSULE_GROUP, BESIDE_GROUP].contains(&name.group())
                && name.group() != self.group
                && [GLOBAL_KIND, TENANT_KIND].contains(&&*name.kind);
            if name.api_version == known.api_version && is_close(&name.kind, &known.kind) {
                return Err(
                    Flaw::new(format!("unknown kind; did you mean {}?", known.kind)).at("kind"),
                );
            }
            if name.kind == known.kind && is_close(name.group(), known.group()) && !other_mode {
                return Err(Flaw::new(format!("expected {}", known.api_version)).at("apiVersion"));
            }
        }
        Ok(())
    }
}

/// A name or label that the server would refuse could silently match nothing here.
fn check_metadata(kind: &TypeName, metadata: &Value) -> Result<(), Flaw> {
    let is_word = |word: &str| {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !word.is_empty() && word.trim_matches('-') == word && word.chars().all(allowed)
    };
    let namespace = metadata["namespace"]
        .as_str()
        .filter(|name| !name.is_empty());
    let names = [
        (
            "name",
            metadata["name"].as_str(),
            &*kind.kind == "Namespace",
        ),
        ("namespace", namespace, true),
    ];
    for (field, name, is_namespace) in names {
        let (valid, rule) = match is_namespace {
            true => (
                name.is_none_or(|name| name.len() <= 63 && is_word(name)),
                "63 of a-z, 0-9 and -",
            ),
            false => (
                name.is_none_or(|name| name.len() <= 253 && name.split('.').all(is_word)),
                "253 of a-z, 0-9, - and .",
            ),
        };
        if !valid {
            let cause =
                format!("not a valid name: use at most {rule}, with a letter or digit at each end");
            return Err(Flaw::new(cause).at(field));
        }
    }
    let labels = LabelSelector {
        match_labels: Deserialize::deserialize(&metadata["labels"]).ok(),
        match_expressions: None,
    };
    Selector::parse(Some(&labels))
        .map(drop)
        .map_err(|cause| Flaw::new(cause).at("labels"))
}

fn conforms(value: &Value, schema: &Value) -> Result<(), Flaw> {
    match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(fields)) => object_conforms(fields, schema),
        (Some("array"), Value::Array(items)) => {
            items.iter().enumerate().try_for_each(|(at, item)| {
                conforms(item, &schema["items"]).map_err(|flaw| flaw.under(Segment::Index(at)))
            })
        }
        (Some("string"), Value::String(text)) => text_conforms(text, schema),
        (None, _) | (Some("boolean"), Value::Bool(_)) | (Some("integer"), Value::Number(_)) => {
            Ok(())
        }
        (Some("string"), Value::Bool(_) | Value::Number(_)) => {
            Err(Flaw::new("expected a string; put the value in quotes"))
        }
        (Some(expected), _) => Err(Flaw::new(match expected {
            "object" => "expected a mapping",
            "array" => "expected a list",
            "boolean" => "expected true or false",
            "integer" => "expected a number",
            _ => "expected a string",
        })),
    }
}

fn object_conforms(fields: &Map<String, Value>, schema: &Value) -> Result<(), Flaw> {
    let known = schema["properties"].as_object();
    for (key, value) in fields {
        let inner = match known {
            None => &schema["additionalProperties"],
            Some(known) => known
                .get(key)
                .ok_or_else(|| Flaw::new(unknown_field(key, known)).at(key))?,
        };
        if !value.is_null() {
            conforms(value, inner).map_err(|flaw| flaw.at(key))?;
        }
    }
    let required = schema["required"].as_array().into_iter().flatten();
    let missing = required.filter_map(Value::as_str).find(|key| {
        fields.get(*key).is_none_or(Value::is_null)
            && schema["properties"][key]["default"].is_null()
    });
    missing.map_or(Ok(()), |key| Err(Flaw::new("missing").at(key)))
}

fn text_conforms(text: &str, schema: &Value) -> Result<(), Flaw> {
    let length = text.chars().count() as u64;
    let cause = if let Some(allowed) = schema["enum"]
        .as_array()
        .filter(|allowed| !allowed.contains(&text.into()))
    {
        let allowed: Vec<_> = allowed.iter().filter_map(Value::as_str).collect();
        format!("expected one of {}", allowed.join(", "))
    } else if schema["minLength"]
        .as_u64()
        .is_some_and(|least| length < least)
    {
        "must not be empty".into()
    } else if let Some(most) = schema["maxLength"].as_u64().filter(|most| length > *most) {
        format!("longer than {most} characters")
    } else if let Some(pattern) = schema["pattern"]
        .as_str()
        .filter(|pattern| regex::Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text)))
    {
        format!("must match {pattern}")
    } else if schema["format"] == "byte"
        && data_encoding::BASE64
            .decode(text.replace(['\r', '\n'], "").as_bytes())
            .is_err()
    {
        "expected base64".into()
    } else {
        return Ok(());
    };
    Err(Flaw::new(cause))
}
