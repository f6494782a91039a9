//! The common operations of JSON patch (RFC 6902).

use serde_json::Value;

use crate::value::{remove, text};

/// `None` if a test fails, a path leads nowhere, or the operation is `move` or `copy`.
pub fn operate(target: &mut Value, mut operation: Value) -> Option<()> {
    let value = remove(&mut operation, "value");
    let (verb, path) = (text(&operation["op"]), text(&operation["path"]));
    if verb == "test" {
        return (*target.pointer(path).unwrap_or(&Value::Null) == value).then_some(());
    }
    let (parent, step) = path.rsplit_once('/')?;
    let step = step.replace("~1", "/").replace("~0", "~");
    match (verb, target.pointer_mut(parent)?) {
        ("add" | "replace", Value::Object(fields)) => drop(fields.insert(step, value)),
        ("remove", Value::Object(fields)) => drop(fields.remove(&step)?),
        ("add", Value::Array(items)) if step == "-" => items.push(value),
        (_, Value::Array(items)) => match (verb, step.parse::<usize>().ok()?) {
            ("add", index) if index <= items.len() => items.insert(index, value),
            ("replace", index) => *items.get_mut(index)? = value,
            ("remove", index) if index < items.len() => drop(items.remove(index)),
            _ => return None,
        },
        _ => return None,
    }
    Some(())
}
