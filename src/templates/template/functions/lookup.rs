//! Finds one object in a context list.

use super::call::Call;
use super::definition::{Definition, strict};
use crate::template::error::{Fault, Result};
use crate::template::value::Value;

pub const FUNCTIONS: &[Definition] = &[
    strict("getResourceByName", 2..=2, |c| {
        find(c, None, c.text(0)?)?.map_or_else(|| c.new_dict([]), Ok)
    })
    .taking_missing(),
    strict("mustGetResourceByName", 2..=2, |c| {
        let name = c.text(0)?;
        find(c, None, name)?.ok_or_else(|| Fault::call(format!("no object is named {name:?}")))
    })
    .taking_missing(),
    strict("getResourceByNamespacedName", 3..=3, |c| {
        find(c, Some(c.text(0)?), c.text(1)?)?.map_or_else(|| c.new_dict([]), Ok)
    })
    .taking_missing(),
];

/// Searches the last argument. An object without a namespace is in the namespace `""`.
fn find<'a>(c: &Call<'_, 'a>, namespace: Option<&str>, name: &str) -> Result<Option<Value<'a>>> {
    let mut found = None;
    for (index, &item) in c.items(c.last())?.iter().enumerate() {
        let metadata = item
            .as_any_dict()
            .and_then(|object| object.get("metadata")?.as_any_dict())
            .ok_or_else(|| Fault::call(format!("item {index} is not an object with metadata")))?;
        let field = |key| metadata.get(key).and_then(Value::as_bytes);
        c.heap.scan(name.len() + namespace.map_or(0, str::len))?;
        let matches = field("name") == Some(name.as_bytes())
            && namespace
                .is_none_or(|wanted| field("namespace").unwrap_or(b"") == wanted.as_bytes());
        if matches && found.replace(item).is_some() {
            return Err(Fault::call(format!("several objects are named {name:?}")));
        }
    }
    Ok(found)
}
