//! The end of every write but a delete: the last checks, the fields that the server sets, storage.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Key, Result,
    call::Call,
    defaults, delete,
    managers::{self, Managers},
    read,
    refusal::{self, Cause},
    store::Store,
    validate,
    value::{remove, set, text, time},
};

pub fn commit(
    store: &mut Store,
    call: &Call,
    old: Option<&Value>,
    mut new: Value,
    managers: Managers,
    now: Timestamp,
) -> Result {
    let entries = managers.encode(call.kind.api_version);
    set(&mut new["metadata"], "managedFields", entries);
    let name = text(&new["metadata"]["name"]);
    let key = Key::new(call.kind.name, &call.key.namespace, name);
    if call.kind.namespaced {
        let namespace = (store.get(&Key::new("Namespace", "", &key.namespace)))
            .ok_or_else(|| refusal::namespace_missing(&key.namespace))?;
        if old.is_none() && namespace["status"]["phase"] == "Terminating" {
            return Err(refusal::namespace_terminating(
                call.kind,
                &key.namespace,
                name,
            ));
        }
    }
    match old {
        None => insert(store, call, &key, new, now),
        Some(old) => overwrite(store, call, old, new),
    }
}

fn insert(store: &mut Store, call: &Call, key: &Key, mut new: Value, now: Timestamp) -> Result {
    defaults::initialise(call.kind, &mut new);
    validate::check(call.kind, None, &new)?;
    // Only a POST minds a version. That makes an apply with a stale one a guarded create.
    let has_version = !new["metadata"]["resourceVersion"].is_null();
    if call.method() == "POST" && has_version && !call.is_dry_run() {
        let message = "resourceVersion should not be set on objects to be created";
        return Err(refusal::internal(message));
    }
    if store.get(key).is_some() {
        return Err(refusal::already_exists(call.kind, &key.name));
    }
    new["metadata"]["uid"] = store.new_uid(now).into();
    new["metadata"]["creationTimestamp"] = time(now);
    if call.kind.name.ends_with("TenantResource") && !call.is_dry_run() {
        store.defaulted.insert(key.clone());
    }
    Ok(match call.is_dry_run() {
        true => read::reply(call, 201, &new),
        false => read::reply(call, 201, &store.put(key, new)),
    })
}

fn overwrite(store: &mut Store, call: &Call, old: &Value, mut new: Value) -> Result {
    check_version(call, old, &new)?;
    inherit(call, old, &mut new);
    validate::check(call.kind, Some(old), &new)?;

    let is_released = !old["metadata"]["deletionTimestamp"].is_null() && !delete::is_held(&new);
    if is_released && !call.is_dry_run() {
        // This last change is never stored, so watchers see the object go with its finalizer on.
        store.remove(&call.key);
    }
    Ok(if is_released || call.is_dry_run() {
        read::reply(call, 200, &new)
    } else if !store.defaulted.remove(&call.key) && is_unchanged(old, &mut new) {
        read::reply(call, 200, old)
    } else {
        read::reply(call, 200, &store.put(&call.key, new))
    })
}

fn check_version(call: &Call, old: &Value, new: &Value) -> Result<()> {
    let (kind, name) = (call.kind, &call.key.name);
    match &new["metadata"]["resourceVersion"] {
        Value::Null if kind.needs_version_to_update() => {
            let why = "must be specified for an update";
            let cause = Cause::invalid("metadata.resourceVersion", why);
            Err(refusal::invalid(kind.group(), kind.plural, name, &[cause]))
        }
        version if version.is_null() || *version == old["metadata"]["resourceVersion"] => Ok(()),
        _ => Err(refusal::conflict(
            kind,
            name,
            "the object has been modified",
        )),
    }
}

/// Carries over the metadata that is the server's to set.
fn inherit(call: &Call, old: &Value, new: &mut Value) {
    let is_new_generation = call.kind.is_custom() && old["spec"] != new["spec"];
    let (old, new) = (&old["metadata"], &mut new["metadata"]);
    if call.subresource == "status" && call.kind.is_custom() {
        let entries = remove(new, "managedFields");
        *new = old.clone();
        set(new, "managedFields", entries);
    }
    for field in ["resourceVersion", "creationTimestamp", "generation"] {
        set(new, field, old[field].clone());
    }
    for field in ["deletionTimestamp", "deletionGracePeriodSeconds"] {
        if let Some(value) = old.get(field) {
            new[field] = value.clone();
        }
    }
    if new["uid"].is_null() {
        new["uid"] = old["uid"].clone();
    }
    if is_new_generation {
        new["generation"] = (old["generation"].as_u64().unwrap_or_default() + 1).into();
    }
}

/// A new time in `managedFields` is not worth a write.
fn is_unchanged(old: &Value, new: &mut Value) -> bool {
    let stored = &old["metadata"]["managedFields"];
    if !managers::same_but_for_times(stored, &new["metadata"]["managedFields"]) {
        return false;
    }
    let entries = remove(&mut new["metadata"], "managedFields");
    set(&mut new["metadata"], "managedFields", stored.clone());
    let is_unchanged = old == new;
    set(&mut new["metadata"], "managedFields", entries);
    is_unchanged
}
