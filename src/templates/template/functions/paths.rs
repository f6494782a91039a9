//! Slash-separated paths. These only handle text, and touch no file.

use super::definition::{Definition, lenient};
use crate::template::value::Value;

pub const FUNCTIONS: &[Definition] = &[
    lenient("pathBase base osBase", 1..=1, |c| {
        let path = c.text(0)?;
        let fallback = if path.is_empty() { "." } else { "/" };
        Ok(Value::Text(
            path.rsplit('/')
                .find(|name| !name.is_empty())
                .unwrap_or(fallback),
        ))
    }),
    lenient("pathDir dir osDir", 1..=1, |c| {
        c.heap
            .string(clean(c.text(0)?.trim_end_matches(|c| c != '/')))
    }),
    lenient("pathExt ext osExt", 1..=1, |c| {
        let name = c.text(0)?.rsplit('/').next().unwrap_or_default();
        Ok(Value::Text(name.rfind('.').map_or("", |dot| &name[dot..])))
    }),
    lenient("pathClean clean osClean", 1..=1, |c| {
        c.heap.string(clean(c.text(0)?))
    }),
    lenient("pathIsAbs isAbs osIsAbs", 1..=1, |c| {
        Ok(Value::Bool(c.text(0)?.starts_with('/')))
    }),
];

fn clean(path: &str) -> String {
    let absolute = path.starts_with('/');
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." if absolute || names.last().is_some_and(|last| *last != "..") => _ = names.pop(),
            _ => names.push(name),
        }
    }
    match names.join("/") {
        joined if absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}
