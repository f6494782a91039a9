//! Sets of fields, and the operations on objects that server-side apply is made of.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::value::is_empty;

/// Paths of `fieldsV1` steps, each step after a NUL. A field thus sorts right before its children.
pub type Fields = BTreeSet<String>;

const SEPARATOR: char = '\0';
const FINALIZERS: &str = "\0f:metadata\0f:finalizers";
const OWNERS: &str = "\0f:metadata\0f:ownerReferences";

/// Maps that have one owner as a whole.
fn is_atomic(path: &str) -> bool {
    matches!(
        path,
        "\0f:roleRef"
            | "\0f:involvedObject"
            | "\0f:spec\0f:tenantSelector"
            | "\0f:spec\0f:selector"
    ) || path.starts_with(OWNERS)
}

/// Fields that nobody can own.
fn is_untracked(path: &str) -> bool {
    match path.strip_prefix("\0f:metadata\0f:") {
        Some(field) => matches!(
            field,
            "name" | "namespace" | "uid" | "resourceVersion" | "generation" | "creationTimestamp"
        ),
        None => matches!(path, "" | "\0f:apiVersion" | "\0f:kind" | "\0f:metadata"),
    }
}

fn field_path(path: &str, name: &str) -> String {
    [path, "\0f:", name].concat()
}

/// For an item of a list that is merged.
fn item_path(path: &str, item: &Value) -> String {
    match path {
        OWNERS => format!("{path}\0k:{}", json!({"uid": item["uid"]})),
        _ => format!("{path}\0v:{item}"),
    }
}

fn is_merged_list(path: &str) -> bool {
    path == FINALIZERS || path == OWNERS
}

/// The parts of a value that can have owners of their own, or `None` if it is owned as a whole.
fn parts<'a>(path: &str, value: &'a Value) -> Option<Vec<(String, &'a Value)>> {
    match value {
        Value::Object(fields) if !is_atomic(path) => {
            Some((fields.iter().map(|(k, v)| (field_path(path, k), v))).collect())
        }
        Value::Array(items) if is_merged_list(path) => {
            Some(items.iter().map(|v| (item_path(path, v), v)).collect())
        }
        _ => None,
    }
}

/// What the applier of `body` comes to own.
pub fn applied(body: &Value) -> Fields {
    fn collect(path: String, value: &Value, found: &mut Fields) {
        match parts(&path, value) {
            Some(parts) if value.is_array() || !parts.is_empty() => {
                (parts.into_iter()).for_each(|(path, part)| collect(path, part, found));
            }
            _ if is_untracked(&path) => {}
            _ => drop(found.insert(path)),
        }
    }
    let mut found = Fields::new();
    collect(String::new(), body, &mut found);
    found
}

/// A map that comes or goes counts as a field, besides what is in it.
#[derive(Default)]
pub struct Difference {
    /// Added or modified.
    pub changed: Fields,
    pub removed: Fields,
}

impl Difference {
    pub fn between(old: &Value, new: &Value) -> Self {
        let mut difference = Self::default();
        difference.compare("", Some(old), Some(new));
        difference
    }

    fn compare(&mut self, path: &str, old: Option<&Value>, new: Option<&Value>) {
        if old == new {
            return;
        }
        let [before, after] = [old, new].map(|value| parts(path, value?));
        if (before.is_none() || after.is_none()) && !is_untracked(path) {
            match new {
                Some(_) => self.changed.insert(path.to_owned()),
                None => self.removed.insert(path.to_owned()),
            };
        }
        let mut before = before.unwrap_or_default();
        for (path, new) in after.unwrap_or_default() {
            let index = before.iter().position(|(other, _)| *other == path);
            let old = index.map(|index| before.swap_remove(index).1);
            self.compare(&path, old, Some(new));
        }
        for (path, old) in before {
            self.compare(&path, Some(old), None);
        }
    }
}

/// Lays an applied body over an object.
pub fn merge(path: &str, target: &mut Value, body: Value) {
    match (target, body) {
        (Value::Object(target), Value::Object(body)) if !is_atomic(path) => {
            for (name, value) in body {
                let path = field_path(path, &name);
                merge(&path, target.entry(name).or_insert(Value::Null), value);
            }
        }
        (Value::Array(target), Value::Array(body)) if is_merged_list(path) => {
            for item in body {
                let wanted = item_path(path, &item);
                match target.iter_mut().find(|v| item_path(path, v) == wanted) {
                    Some(present) => *present = item,
                    None => target.push(item),
                }
            }
        }
        (Value::Object(_), Value::Null) if !is_atomic(path) => {}
        (target, body) => *target = body,
    }
}

/// Whether the set has this field, or any inside it.
fn reaches(fields: &Fields, path: &str) -> bool {
    use std::ops::Bound::{Included, Unbounded};
    let next = fields.range::<str, _>((Included(path), Unbounded)).next();
    (next.and_then(|next| next.strip_prefix(path)))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(SEPARATOR))
}

/// Removes what an applier has dropped and none of `owners` holds. A map in which nobody holds
/// anything goes as a whole, with any keys that never had an owner.
pub fn prune(path: &str, value: &mut Value, dropped: &Fields, owners: &[&Fields]) {
    let keep = |path: String, part: &mut Value| {
        if !reaches(dropped, &path) {
            return true;
        }
        prune(&path, part, dropped, owners);
        is_untracked(&path) || owners.iter().any(|owned| reaches(owned, &path))
    };
    match value {
        Value::Object(fields) if !is_atomic(path) => {
            fields.retain(|name, part| keep(field_path(path, name), part));
        }
        Value::Array(items) if is_merged_list(path) => {
            items.retain_mut(|item| keep(item_path(path, item), item));
        }
        _ => {}
    }
}

pub fn to_fields_v1(fields: &Fields) -> Value {
    let mut root = Value::Object(Map::new());
    let mut paths = fields.iter().peekable();
    while let Some(path) = paths.next() {
        let node = (path.split(SEPARATOR).skip(1)).fold(&mut root, |node, step| &mut node[step]);
        let next = paths.peek().and_then(|next| next.strip_prefix(path));
        *node = match next.is_some_and(|rest| rest.starts_with(SEPARATOR)) {
            true => json!({".": {}}),
            false => json!({}),
        };
    }
    root
}

pub fn from_fields_v1(tree: &Value) -> Fields {
    fn collect(path: &str, node: &Value, found: &mut Vec<String>) {
        for (step, child) in node.as_object().into_iter().flatten() {
            match step.as_str() {
                "." => found.push(path.to_owned()),
                _ if is_empty(child) => found.push([path, "\0", step].concat()),
                _ => collect(&[path, "\0", step].concat(), child, found),
            }
        }
    }
    let mut found = Vec::new();
    collect("", tree, &mut found);
    found.into_iter().collect()
}

/// As a conflict names it: `.data.token`.
pub fn display(path: &str) -> String {
    let step = |step: &str| match step.split_once(':') {
        Some(("f", name)) => format!(".{name}"),
        Some(("v", item)) => format!("[={item}]"),
        _ => format!("[uid={}]", &step[r#"k:{"uid":"#.len()..step.len() - 1]),
    };
    path.split(SEPARATOR).skip(1).map(step).collect()
}
