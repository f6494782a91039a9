//! Small helpers for JSON values.

use jiff::Timestamp;
use serde_json::Value;

/// The string, or "" for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The elements of an array, or none for anything else.
pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn remove(object: &mut Value, field: &str) -> Value {
    let removed = (object.as_object_mut()).and_then(|fields| fields.remove(field));
    removed.unwrap_or_default()
}

/// Sets the field, or removes it if `value` is null.
pub fn set(object: &mut Value, field: &str, value: Value) {
    if value.is_null() {
        remove(object, field);
    } else {
        object[field] = value;
    }
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// The API keeps whole seconds.
pub fn time(now: Timestamp) -> Value {
    format!("{now:.0}").into()
}

pub fn write_json(out: &mut Vec<u8>, value: &Value) {
    serde_json::to_writer(out, value).expect("a value always serialises");
}
