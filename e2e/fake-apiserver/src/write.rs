//! Create, replace, patch and apply: each works out the object that the client asks for, and who
//! then owns its fields. Checks come in the real server's order, which decides between refusals.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Result,
    call::Call,
    commit::commit,
    defaults,
    managers::Managers,
    patch,
    refusal::{self, Cause},
    store::Store,
    value::{remove, set, text},
};

pub fn create(store: &mut Store, call: &Call, now: Timestamp) -> Result {
    check_manager(call, "CreateOptions")?;
    let mut new = decode(call, call.body()?)?;
    if let (None, Some(prefix)) = (
        new["metadata"].get("name"),
        new["metadata"].get("generateName"),
    ) {
        new["metadata"]["name"] = format!("{}{:05x}", text(prefix), store.revision()).into();
    }
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        remove(&mut new["metadata"], field);
    }
    update(store, call, None, new, now)
}

pub fn replace(store: &mut Store, call: &Call, now: Timestamp) -> Result {
    check_manager(call, "UpdateOptions")?;
    let new = decode(call, call.body()?)?;
    let old = store.get(&call.key).cloned();
    if old.is_none() && !call.kind.is_created_by_put() {
        return Err(refusal::not_found(call.kind, &call.key.name));
    }
    let uid = new["metadata"].get("uid");
    if uid.is_some() && uid != old.as_ref().map(|old| &old["metadata"]["uid"]) {
        return Err(refusal::conflict(call.kind, &call.key.name, "another UID"));
    }
    update(store, call, old.as_deref(), new, now)
}

pub fn patch(store: &mut Store, call: &Call, now: Timestamp) -> Result {
    check_manager(call, "PatchOptions")?;
    let (body, old) = (call.body()?, store.get(&call.key).cloned());
    let is_merge = match call.header("content-type") {
        "application/apply-patch+yaml" => return apply(store, call, old.as_deref(), body, now),
        "application/merge-patch+json" => true,
        "application/json-patch+json" => false,
        other => {
            return Err(refusal::status(
                415,
                "UnsupportedMediaType",
                other,
                Value::Null,
            ));
        }
    };
    let old = old.ok_or_else(|| refusal::not_found(call.kind, &call.key.name))?;
    let mut new = Value::clone(&old);
    match body {
        Value::Object(_) if is_merge => json_patch::merge(&mut new, &body),
        Value::Array(operations) if !is_merge => (operations.into_iter())
            .try_for_each(|operation| patch::operate(&mut new, operation))
            .ok_or_else(|| refusal::status(422, "Invalid", "the patch failed", json!({})))?,
        _ => return Err(refusal::bad_request("the body is not such a patch")),
    }
    update(store, call, Some(&old), decode(call, new)?, now)
}

fn update(
    store: &mut Store,
    call: &Call,
    old: Option<&Value>,
    mut new: Value,
    now: Timestamp,
) -> Result {
    let (live, stored) = split(call, old);
    let given = remove(&mut new["metadata"], "managedFields");
    let mut managers = Managers::default();
    if call.subresource.is_empty() {
        managers = Managers::decode(&given);
    }
    let is_reset = call.subresource.is_empty() && (given == json!([]) || given == json!([{}]));
    if managers.is_empty() && !is_reset {
        managers = Managers::decode(&stored);
    }
    confine(call, &live, &mut new);
    // An object that has no managers gets none before its first apply.
    if old.is_none() || !managers.is_empty() {
        managers.update(call, &live, &new, now);
    }
    commit(store, call, old, new, managers, now)
}

fn apply(
    store: &mut Store,
    call: &Call,
    old: Option<&Value>,
    mut body: Value,
    now: Timestamp,
) -> Result {
    let Call { kind, key, .. } = call;
    if call.parameter("fieldManager").is_empty() {
        return Err(invalid_options(
            "PatchOptions",
            Cause::required("fieldManager"),
        ));
    }
    if old.is_none() && !call.subresource.is_empty() {
        return Err(refusal::not_found(kind, &key.name));
    }
    if body["apiVersion"] != kind.api_version || body["kind"] != kind.name {
        return Err(refusal::bad_request("invalid object type"));
    }
    if !body["metadata"]["managedFields"].is_null() {
        return Err(refusal::bad_request("metadata.managedFields must be nil"));
    }
    let unknown = defaults::unknown_field(kind, &body)
        .map(|name| format!(".{name}: field not declared in schema"));
    let mistyped = || defaults::mistyped_field(&body).map(|path| format!("{path}: wrong type"));
    if let Some(why) = unknown.or_else(mistyped) {
        let what = format!("{}/{}; Kind={}", key.namespace, key.name, kind.name);
        let message = format!("failed to create typed patch object ({what}): {why}");
        return Err(refusal::internal(&message));
    }
    match call.subresource {
        "" => remove(&mut body, "status"),
        _ => remove(&mut body, "spec"),
    };

    let (live, stored) = split(call, old);
    let mut managers = Managers::decode(&stored);
    let mut new = managers.apply(call, &live, body, now)?;
    if old.is_none() && !text(&new["metadata"]["uid"]).is_empty() {
        let why = "uid mismatch: no existing object was found";
        return Err(refusal::conflict(kind, &key.name, why));
    }
    identify(call, &mut new)?;
    defaults::normalise(kind, &mut new);
    confine(call, &live, &mut new);
    commit(store, call, old, new, managers, now)
}

/// The object without its `managedFields`, and those.
fn split(call: &Call, old: Option<&Value>) -> (Value, Value) {
    let mut live = old.cloned().unwrap_or_else(|| defaults::blank(call.kind));
    let entries = remove(&mut live["metadata"], "managedFields");
    (live, entries)
}

fn decode(call: &Call, mut object: Value) -> Result<Value> {
    if let Some(field) = defaults::mistyped_field(&object) {
        return Err(refusal::bad_request(&format!("{field} has the wrong type")));
    }
    let is_strict = call.parameter("fieldValidation") == "Strict";
    if let Some(name) = defaults::unknown_field(call.kind, &object).filter(|_| is_strict) {
        return Err(refusal::bad_request(&format!("unknown field {name:?}")));
    }
    identify(call, &mut object)?;
    defaults::normalise(call.kind, &mut object);
    Ok(object)
}

/// The object must be the one that the path names.
fn identify(call: &Call, object: &mut Value) -> Result<()> {
    let (key, metadata) = (&call.key, &mut object["metadata"]);
    if !key.name.is_empty() && metadata["name"] != key.name {
        return Err(refusal::bad_request("the name does not match the URL"));
    }
    let namespace = text(&metadata["namespace"]);
    if call.kind.namespaced && !namespace.is_empty() && namespace != key.namespace {
        return Err(refusal::bad_request("the namespace does not match the URL"));
    }
    metadata["namespace"] = key.namespace.as_str().into();
    Ok(())
}

/// Undoes what cannot be changed through this path.
fn confine(call: &Call, live: &Value, new: &mut Value) {
    let mut restore = |field| set(new, field, live[field].clone());
    if call.subresource != "status" && call.kind.has_status() {
        restore("status");
    }
    if call.subresource == "status" || call.kind.name == "Namespace" && call.subresource.is_empty()
    {
        restore("spec");
    }
}

fn check_manager(call: &Call, options: &str) -> Result<()> {
    if call.parameter("fieldManager").len() > 128 {
        let message = "Too long: may not be more than 128 bytes".to_owned();
        let cause = Cause::new("FieldValueTooLong", "fieldManager", message);
        return Err(invalid_options(options, cause));
    }
    Ok(())
}

fn invalid_options(options: &str, cause: Cause) -> crate::Reply {
    refusal::invalid("meta.k8s.io", options, "", &[cause])
}
