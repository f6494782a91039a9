//! Deletion: at once, or by a timestamp while finalizers remain.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Reply, Result,
    call::Call,
    read, refusal,
    store::Store,
    value::{elements, is_empty, set, text, time},
};

/// Whether a finalizer keeps the object. A namespace has a second list of them in its spec.
pub fn is_held(object: &Value) -> bool {
    !is_empty(&object["metadata"]["finalizers"])
        || object["kind"] == "Namespace" && !is_empty(&object["spec"]["finalizers"])
}

pub fn delete(store: &mut Store, call: &Call, now: Timestamp) -> Result {
    let (kind, key, options) = (call.kind, &call.key, call.body()?);
    let old = (store.get(key).cloned()).ok_or_else(|| refusal::not_found(kind, &key.name))?;
    for field in ["uid", "resourceVersion"] {
        let wanted = &options["preconditions"][field];
        if !wanted.is_null() && *wanted != old["metadata"][field] {
            return Err(refusal::failed_precondition(kind, &key.name, field));
        }
    }
    let dry_run = call.is_dry_run() || !is_empty(&options["dryRun"]);
    let policy = options["propagationPolicy"].as_str();

    let mut new = Value::clone(&old);
    set_policy(
        &mut new,
        policy.unwrap_or(call.parameter("propagationPolicy")),
    );
    if is_held(&new) {
        mark(&mut new, now);
        return Ok(match dry_run || new == *old {
            true => read::reply(call, 200, &new),
            false => read::reply(call, 200, &store.put(key, new)),
        });
    }
    if !dry_run {
        store.remove(key);
    }
    if kind.returns_deleted_object() {
        let mut last = Value::clone(&old);
        last["metadata"]["resourceVersion"] = store.revision().to_string().into();
        return Ok(read::reply(call, 200, &last));
    }
    let mut details = refusal::details(kind.group(), kind.plural, &key.name, &[]);
    details["uid"] = old["metadata"]["uid"].clone();
    let status = json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "details": details});
    Ok(Reply::json(200, &status))
}

/// The policy is left as a finalizer for the garbage collector, in place of an earlier one.
fn set_policy(object: &mut Value, policy: &str) {
    if policy.is_empty() {
        return;
    }
    let mut finalizers = elements(&object["metadata"]["finalizers"]).to_vec();
    for (name, finalizer) in [("Orphan", "orphan"), ("Foreground", "foregroundDeletion")] {
        if name != policy {
            finalizers.retain(|present| present != finalizer);
        } else if !finalizers.iter().any(|present| text(present) == finalizer) {
            finalizers.push(finalizer.into());
        }
    }
    let finalizers = Some(finalizers).filter(|list| !list.is_empty());
    set(&mut object["metadata"], "finalizers", finalizers.into());
}

fn mark(object: &mut Value, now: Timestamp) {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return;
    }
    object["metadata"]["deletionTimestamp"] = time(now);
    if object["kind"] == "Namespace" {
        object["status"]["phase"] = "Terminating".into();
        return;
    }
    let metadata = &mut object["metadata"];
    metadata["deletionGracePeriodSeconds"] = 0.into();
    if let Some(generation) = metadata["generation"].as_u64() {
        metadata["generation"] = (generation + 1).into();
    }
}
