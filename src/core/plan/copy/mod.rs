//! What a copy leaves behind of its source, and what is not copied at all.

mod allocated;
mod passed_over;
mod strip_keys;

use serde_json::Value;

pub use allocated::drop_allocated;
pub use passed_over::is_passed_over;
pub use strip_keys::StripKeys;

pub fn remove(object: &mut Value, pointer: &str, unwanted: impl Fn(&str) -> bool) {
    if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|key, _| !unwanted(key));
    }
}
