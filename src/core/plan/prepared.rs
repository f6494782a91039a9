//! An object as it should be, before it is given a target.

use bytes::Bytes;
use data_encoding::BASE64;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    credential::{Credential, Format},
    limits,
};
use crate::model::{
    Digest, Failure, Labels, Name, Reason, TypeName, fields_of_body, is_path_segment,
};

/// Metadata that the server sets. It may be there, as in the output of `kubectl get`.
const SERVER_METADATA: [&str; 10] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

#[derive(Debug)]
pub struct PreparedObject {
    pub type_name: TypeName,
    pub name: Name,
    pub namespace: Name,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<String>,
    /// Every field but the type and the metadata, as JSON members that each end in a comma.
    pub payload: Bytes,
    pub payload_digest: Digest,
    pub payload_fields: u64,
    pub format: Option<Format>,
    /// Of everything but the name and the namespace.
    pub digest: Digest,
}

impl PreparedObject {
    /// No failure quotes a value, since the object may be a Secret.
    pub fn new(object: Value) -> Result<Self, Failure> {
        if nesting(&object) > limits::NESTING {
            return Err(limits::exceeded(format_args!(
                "nested more than {} deep",
                limits::NESTING
            )));
        }
        let Value::Object(mut object) = object else {
            return Err(invalid("not an object"));
        };
        let api_version = required(&mut object, "apiVersion", "apiVersion")?;
        let type_name = TypeName::new(&api_version, &required(&mut object, "kind", "kind")?);
        let mut metadata: Map<String, Value> =
            take(&mut object, "metadata", "metadata must be an object")?;
        let name = required(&mut metadata, "name", "metadata.name")?;
        if !is_path_segment(&name) {
            return Err(invalid(
                "metadata.name must not be . or .., contain / or %, or pass 253 bytes",
            ));
        }
        let namespace: String = take(
            &mut metadata,
            "namespace",
            "metadata.namespace must be a string",
        )?;
        let labels: Labels = take(
            &mut metadata,
            "labels",
            "metadata.labels must map strings to strings",
        )?;
        let annotations: Labels = take(
            &mut metadata,
            "annotations",
            "metadata.annotations must map strings to strings",
        )?;
        let finalizers: Vec<String> = take(
            &mut metadata,
            "finalizers",
            "metadata.finalizers must be a list of strings",
        )?;
        if let Some(unknown) = metadata
            .keys()
            .find(|key| !SERVER_METADATA.contains(&key.as_str()))
        {
            return Err(invalid(format_args!("metadata.{unknown} is not a field")));
        }
        object.remove("status");
        let group_kind = type_name.group_kind();
        if group_kind.is_secret() {
            fold_string_data(&mut object)?;
        }
        if group_kind.is_secret() || group_kind.is("", "ConfigMap") {
            // The server stores neither, and would seem to have lost them after a restart.
            object.retain(|_, value| {
                !value.is_null() && value.as_object().is_none_or(|map| !map.is_empty())
            });
        }
        let secret_type = object.get("type").filter(|_| group_kind.is_secret());
        let format = secret_type.and_then(|name| Format::of(name.as_str()?));
        let payload = members(&object);
        if payload.len() > limits::BYTES_PER_OBJECT {
            return Err(limits::too_many_bytes(
                limits::BYTES_PER_OBJECT,
                "per object",
            ));
        }
        let described = serde_json::json!([
            api_version,
            *type_name.kind,
            labels,
            annotations,
            finalizers
        ])
        .to_string();
        let payload_digest = Digest::of(&[payload.as_bytes()]);
        Ok(Self {
            digest: Digest::of(&[described.as_bytes(), payload_digest.bytes()]),
            payload_digest,
            format,
            payload_fields: fields_of_body(0, &Value::Object(object)),
            payload: payload.into_boxed_str().into_boxed_bytes().into(),
            name: name.into(),
            namespace: namespace.into(),
            type_name,
            labels,
            annotations,
            finalizers,
        })
    }

    pub fn is_pull_secret(&self) -> bool {
        self.format.is_some_and(Format::is_pull_secret)
    }

    pub(super) fn credential(&self, salt: u64) -> Option<Credential> {
        Credential::of(self.format?, &self.value(), self.payload_digest, salt)
    }

    /// The object that it stands for, in the form that the server stores.
    pub fn value(&self) -> Value {
        let rest = json(&serde_json::json!({
            "apiVersion": *self.type_name.api_version,
            "kind": *self.type_name.kind,
            "metadata": {
                "name": *self.name,
                "namespace": *self.namespace,
                "labels": self.labels,
                "annotations": self.annotations,
                "finalizers": self.finalizers,
            },
        }));
        let whole = [b"{", &*self.payload, &rest.as_bytes()[1..]].concat();
        serde_json::from_slice(&whole)
            .expect("it was written as JSON, and is not nested too deeply")
    }
}

fn invalid(why: impl std::fmt::Display) -> Failure {
    Failure::new(Reason::InvalidObject, why)
}

fn take<T: DeserializeOwned + Default>(
    object: &mut Map<String, Value>,
    key: &str,
    rule: &str,
) -> Result<T, Failure> {
    let value = object.remove(key).filter(|value| !value.is_null());
    value.map_or_else(
        || Ok(T::default()),
        |value| serde_json::from_value(value).map_err(|_| invalid(rule)),
    )
}

fn required(object: &mut Map<String, Value>, key: &str, path: &str) -> Result<String, Failure> {
    match object.remove(key) {
        Some(Value::String(text)) if !text.is_empty() => Ok(text),
        None | Some(Value::Null | Value::String(_)) => {
            Err(invalid(format_args!("{path} is missing")))
        }
        Some(_) => Err(invalid(format_args!("{path} must be a string"))),
    }
}

/// A key that is dropped from `stringData` would stay in `data` for ever.
fn fold_string_data(secret: &mut Map<String, Value>) -> Result<(), Failure> {
    let plain: Labels = take(
        secret,
        "stringData",
        "stringData must map strings to strings",
    )?;
    let mut data: Labels = take(secret, "data", "data must map strings to base64 strings")?;
    data.extend(
        plain
            .into_iter()
            .map(|(key, text)| (key, BASE64.encode(text.as_bytes()))),
    );
    secret.insert("data".into(), data.into_iter().collect());
    Ok(())
}

fn nesting(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}

/// JSON that means the same when read as YAML, which is how the server reads an apply.
pub fn json(value: &impl serde::Serialize) -> String {
    let text = serde_json::to_string(value).expect("JSON values and string maps always serialise");
    let misread = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !text.contains(misread) {
        return text;
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if misread(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// The members of a JSON object, each followed by a comma, ready to have more put after them.
pub fn members(object: &impl serde::Serialize) -> String {
    let mut text = json(object);
    text.pop();
    text.remove(0);
    if !text.is_empty() {
        text.push(',');
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(metadata: Value, rest: Value) -> Result<PreparedObject, Failure> {
        let mut object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        object
            .as_object_mut()
            .unwrap()
            .extend(rest.as_object().unwrap().clone());
        PreparedObject::new(object)
    }

    #[test]
    fn string_data_becomes_data() {
        let prepared = secret(
            json!({"name": "a"}),
            json!({"data": {"a": "eA==", "b": "eA=="}, "stringData": {"b": "y"}}),
        )
        .unwrap();
        assert_eq!(prepared.payload, r#""data":{"a":"eA==","b":"eQ=="},"#);
    }

    #[test]
    fn characters_that_yaml_would_change_are_escaped() {
        assert_eq!(
            json(&"a\u{85}\u{7f}\u{fffe}é😀"),
            "\"a\\u0085\\u007f\\ufffeé😀\""
        );
    }

    #[test]
    fn a_malformed_item_names_its_field_and_no_value() {
        for (metadata, rest, cause) in [
            (json!({}), json!({}), "metadata.name is missing"),
            (
                json!({"name": "../a"}),
                json!({}),
                "metadata.name must not be . or .., contain / or %, or pass 253 bytes",
            ),
            (
                json!({"name": "a", "lables": {}}),
                json!({}),
                "metadata.lables is not a field",
            ),
            (
                json!({"name": "a"}),
                json!({"stringData": {"pin": 1234}}),
                "stringData must map strings to strings",
            ),
        ] {
            assert_eq!(&*secret(metadata, rest).unwrap_err().message, cause);
        }
    }
}
