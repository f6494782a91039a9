//! YAML as Kubernetes reads it.
//!
//! A library parser supplies the events. What a scalar means is decided here, because
//! Kubernetes follows neither YAML 1.1 nor 1.2 exactly.

mod compose;
mod document;
mod emit;
mod error;
mod json;
mod scalar;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::compose::Composer;
pub use self::document::Document;
pub use self::emit::to_indented_string;
pub use self::error::YamlError;
use self::scalar::Dialect;
pub use self::scalar::{float_text, integer_literal};

/// Reads YAML documents or concatenated JSON objects, and drops the empty ones.
pub fn documents(text: &str) -> Result<Vec<Document>, YamlError> {
    if !text.trim_start().starts_with('{') {
        return Composer::new(Dialect::Kubernetes, 0).documents(text);
    }
    let prefix = json::read_prefix(text);
    let Some(json_error) = prefix.error else {
        return Ok(prefix.documents);
    };
    // An opening brace may also start YAML. After two JSON objects the question is settled.
    if prefix.documents.len() > 1 || json_error.is_limit() {
        return Err(json_error);
    }
    let (read, rest) = text.split_at(prefix.length);
    let mut documents = prefix.documents;
    let composer = Composer::new(Dialect::Kubernetes, read.matches('\n').count());
    documents.extend(composer.documents(rest)?);
    Ok(documents)
}

/// Reads the first document as YAML 1.2: `yes` is a string and `1.0` stays a float.
pub fn first_modern_document(text: &str) -> Result<Value, YamlError> {
    let documents = Composer::new(Dialect::Modern, 0).documents(text)?;
    Ok(documents
        .into_iter()
        .next()
        .map_or(Value::Null, |document| document.value))
}

/// Reads one JSON value of any type, within the same limits as YAML.
pub fn json_value(text: &str) -> Result<Value, YamlError> {
    json::read_one(text)
}

/// Writes YAML that Kubernetes reads back as the same value.
pub fn to_string(value: &Value) -> String {
    to_indented_string(value, 2, usize::MAX).expect("no string is longer than usize::MAX")
}
