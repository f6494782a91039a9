//! Objects and their differences, as text that is safe to show.

use serde_json::{Value, json};
use similar::TextDiff;

use super::fields;
use crate::{
    model::{
        cluster::LAST_APPLIED,
        marks::{self, Claim},
    },
    plan::{CompiledSpec, Item},
    yaml,
};

const MASK: &str = "***";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrecy {
    Open,
    /// A Secret: all but its type and labels.
    Values,
    /// A template read a Secret, and may have put it anywhere.
    Everything,
}

impl Secrecy {
    /// `reads_secrets` is whether a generator of the item's resource has a Secret as context.
    pub fn of(item: &Item, reads_secrets: bool) -> Self {
        match item.content.secret {
            true if reads_secrets && marks::is_generated(&item.origin) => Self::Everything,
            _ if item.key.group_kind.is_secret() => Self::Values,
            _ => Self::Open,
        }
    }
}

/// The body with which the controller creates `item`.
pub(super) fn body(spec: &CompiledSpec, item: &Item) -> Value {
    let claim = Claim {
        resource: spec.id.clone(),
        created: true,
        kindless: false,
    };
    claimed_body(spec, item, &claim)
}

/// The body that the controller applies for `item`, with its namespace.
pub(super) fn claimed_body(spec: &CompiledSpec, item: &Item, claim: &Claim) -> Value {
    let body = item.body(&item.manager(spec.owner), claim, None);
    let mut body: Value = serde_json::from_slice(&body).expect("a body is JSON of bounded depth");
    if !item.key.namespace.is_empty() {
        body["metadata"]["namespace"] = (*item.key.namespace).into();
    }
    body
}

/// The object that `item` stands for, without our marks.
pub fn rendered(spec: &CompiledSpec, item: &Item, secrecy: Secrecy) -> Value {
    let whole = body(spec, item);
    let mut object = content(&whole);
    mask(&mut Value::Null, &mut object, secrecy);
    let identity = json!({
        "apiVersion": whole["apiVersion"], "kind": whole["kind"],
        "metadata": {"name": whole["metadata"]["name"], "namespace": whole["metadata"]["namespace"]},
    });
    fields::merge(&mut object, &identity);
    object
}

/// A unified diff without headers. Null stands for no object.
pub(super) fn between(before: &Value, after: &Value, secrecy: Secrecy) -> String {
    let (mut before, mut after) = (content(before), content(after));
    mask(&mut before, &mut after, secrecy);
    let [before, after] = [before, after].map(|object| {
        if object == json!({}) {
            String::new()
        } else {
            yaml::to_string(&object)
        }
    });
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(&before, &after);
    let hunks = diff.grouped_ops(3).into_iter().map(|hunk| {
        let changes = hunk
            .iter()
            .flat_map(|operation| diff.iter_changes(operation));
        changes
            .map(|change| format!("{} {}", change.tag(), change.value()))
            .collect::<String>()
    });
    hunks.collect::<Vec<_>>().join("  ...\n")
}

/// What is left of an object without its identity, its status, our marks and the server's records.
fn content(object: &Value) -> Value {
    let mut content = object.as_object().cloned().unwrap_or_default();
    content.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status"));
    let mut content = Value::Object(content);
    for part in ["labels", "annotations"] {
        let entries = object["metadata"][part].as_object().into_iter().flatten();
        for (key, value) in entries.filter(|(key, _)| !marks::is_mark(key) && *key != LAST_APPLIED)
        {
            content["metadata"][part][key] = value.clone();
        }
    }
    if let Some(finalizers) = object["metadata"].get("finalizers") {
        content["metadata"]["finalizers"] = finalizers.clone();
    }
    content
}

fn mask(before: &mut Value, after: &mut Value, secrecy: Secrecy) {
    let pointers: &[_] = match secrecy {
        Secrecy::Open => &[],
        Secrecy::Values => &["/data", "/stringData", "/metadata/annotations"],
        Secrecy::Everything => &[""],
    };
    for pointer in pointers {
        mask_pair(before.pointer_mut(pointer), after.pointer_mut(pointer));
    }
}

/// Masks every value, and still shows which of them differ.
fn mask_pair(before: Option<&mut Value>, after: Option<&mut Value>) {
    let is_leaf = |value: &Value| !value.is_object() && !value.is_array();
    match (before, after) {
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            for (key, value) in before.iter_mut() {
                mask_pair(Some(value), after.get_mut(key));
            }
            let added = after
                .iter_mut()
                .filter(|(key, _)| !before.contains_key(*key));
            added.for_each(|(_, value)| mask_whole(value));
        }
        (Some(Value::Array(before)), Some(Value::Array(after))) => {
            for at in 0..before.len().max(after.len()) {
                mask_pair(before.get_mut(at), after.get_mut(at));
            }
        }
        (Some(before), Some(after)) if before != after && is_leaf(before) && is_leaf(after) => {
            *before = format!("{MASK} (before)").into();
            *after = format!("{MASK} (after)").into();
        }
        (before, after) => before.into_iter().chain(after).for_each(mask_whole),
    }
}

fn mask_whole(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(mask_whole),
        Value::Array(items) => items.iter_mut().for_each(mask_whole),
        leaf => *leaf = MASK.into(),
    }
}
