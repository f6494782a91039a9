//! `keys`: a copy with some of its source's keys, under the same names or others.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{prepared::PreparedObject, source::Source};
use crate::{
    api::spec::Key,
    model::{Failure, GroupKind, Reason},
};

fn key_in_copy(key: &Key) -> &str {
    key.to.as_deref().unwrap_or(&key.from)
}

/// What is wrong with the list itself.
pub(super) fn check(kind: &GroupKind, keys: &[Key]) -> Result<(), String> {
    if !kind.is_secret() && !kind.is("", "ConfigMap") {
        return Err(format!(
            "only Secrets and ConfigMaps have keys, and this is a {}",
            kind.kind
        ));
    } else if keys.is_empty() {
        return Err("the list is empty; leave it out to copy every key".into());
    }
    let mut taken = HashSet::new();
    for key in keys.iter().map(key_in_copy) {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        if matches!(key, "" | ".")
            || key.starts_with("..")
            || key.len() > 253
            || !key.chars().all(is_allowed)
        {
            return Err(format!(
                "{key:?} is not a valid key: use letters, digits, '-', '_' and '.'"
            ));
        } else if !taken.insert(key) {
            return Err(format!("the copy would have the key {key} twice"));
        }
    }
    Ok(())
}

pub(super) fn with_keys(source: &Source, keys: &[Key]) -> Result<PreparedObject, Failure> {
    let mut object = source.prepared()?.value();
    let mut missing: Vec<_> = keys.iter().map(|key| key.from.as_str()).collect();
    for field in ["data", "binaryData"] {
        let mut picked = Map::new();
        for key in keys {
            if let Some(value) = object[field].get(&key.from) {
                picked.insert(key_in_copy(key).into(), value.clone());
                missing.retain(|other| *other != key.from);
            }
        }
        object[field] = picked.into();
    }
    if !missing.is_empty() {
        let why = format!("{source} has no key {}", missing.join(" or "));
        return Err(Failure::new(Reason::SourceMissing, why));
    }
    if let Some(needed) = lacks(&object) {
        let why = format!(
            "a Secret of type {} needs {needed}, and keys leaves that out of the copy of {source}; a generator can make another type",
            object["type"].as_str().unwrap_or_default()
        );
        return Err(Failure::new(Reason::InvalidObject, why));
    }
    PreparedObject::new(object)
}

/// What the API server would miss in a Secret of this type.
fn lacks(secret: &Value) -> Option<&'static str> {
    let has = |key: &str| secret["data"].get(key).is_some();
    let (needed, is_there) = match secret["type"].as_str()? {
        "kubernetes.io/dockerconfigjson" => ("the key .dockerconfigjson", has(".dockerconfigjson")),
        "kubernetes.io/dockercfg" => ("the key .dockercfg", has(".dockercfg")),
        "kubernetes.io/ssh-auth" => ("the key ssh-privatekey", has("ssh-privatekey")),
        "kubernetes.io/tls" => (
            "the keys tls.crt and tls.key",
            has("tls.crt") && has("tls.key"),
        ),
        "kubernetes.io/basic-auth" => (
            "the key username or password",
            has("username") || has("password"),
        ),
        _ => return None,
    };
    (!is_there).then_some(needed)
}
