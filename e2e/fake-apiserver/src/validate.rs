//! The rules by which an object is refused with a 422.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{
    Result,
    kinds::Kind,
    refusal::{self, Cause},
    value::{elements, is_empty, text},
};

const IMMUTABLE: &str = "field is immutable";

/// `old` is `None` for a new object.
pub fn check(kind: &Kind, old: Option<&Value>, new: &Value) -> Result<()> {
    let mut causes = Vec::new();
    if let Some(old) = old {
        metadata_change(&old["metadata"], &new["metadata"], &mut causes);
        content_change(kind, old, new, &mut causes);
    }
    metadata(kind, &new["metadata"], &mut causes);
    match kind.name {
        "Secret" => secret(new, &mut causes),
        "PersistentVolumeClaim" => claim(&new["spec"], &mut causes),
        "RoleBinding" => role_reference(&new["roleRef"], &mut causes),
        _ => {}
    }
    let name = text(&new["metadata"]["name"]);
    match causes.is_empty() {
        true => Ok(()),
        false => Err(refusal::invalid(kind.group(), kind.name, name, &causes)),
    }
}

/// Letters and digits at both ends, and those or `inner` between.
fn is_word(word: &str, inner: &str, limit: usize) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    word.len() <= limit
        && word.starts_with(plain)
        && word.ends_with(plain)
        && word.chars().all(|c| plain(c) || inner.contains(c))
}

fn metadata(kind: &Kind, metadata: &Value, causes: &mut Vec<Cause>) {
    let name = text(&metadata["name"]);
    let is_lower_case = !name.contains(|c: char| c.is_ascii_uppercase());
    let name_fits = match kind.name {
        "ClusterRole" | "RoleBinding" | "Event" => true,
        "Namespace" => is_lower_case && is_word(name, "-", 63),
        _ => is_lower_case && is_word(name, "-.", 253),
    };
    if name.is_empty() {
        causes.push(Cause::required("metadata.name"));
    } else if !name_fits {
        causes.push(Cause::invalid("metadata.name", "not an RFC 1123 name"));
    }
    for (_, value) in metadata["labels"].as_object().into_iter().flatten() {
        if value != "" && !is_word(text(value), "-_.", 63) {
            causes.push(Cause::invalid("metadata.labels", "not a label value"));
        }
    }
}

fn metadata_change(old: &Value, new: &Value, causes: &mut Vec<Cause>) {
    let is_new = |finalizer| !elements(&old["finalizers"]).contains(finalizer);
    if !old["deletionTimestamp"].is_null() && elements(&new["finalizers"]).iter().any(is_new) {
        let why = "no new finalizers can be added if the object is being deleted";
        causes.push(Cause::forbidden("metadata.finalizers", why));
    }
    for field in ["uid", "deletionTimestamp"] {
        if old[field] != new[field] {
            causes.push(Cause::invalid(&format!("metadata.{field}"), IMMUTABLE));
        }
    }
}

fn content_change(kind: &Kind, old: &Value, new: &Value, causes: &mut Vec<Cause>) {
    let changed = |field: &str| old[field] != new[field];
    if kind.name == "Secret" && changed("type") {
        causes.push(Cause::invalid("type", IMMUTABLE));
    }
    if old["immutable"] == true {
        for field in ["immutable", "data", "binaryData"] {
            if changed(field) {
                let why = "field is immutable when `immutable` is set";
                causes.push(Cause::forbidden(field, why));
            }
        }
    }
    if kind.name == "RoleBinding" && changed("roleRef") {
        causes.push(Cause::invalid("roleRef", "cannot change roleRef"));
    }
    // Only a bound claim may grow, and nothing here binds one.
    if kind.name == "PersistentVolumeClaim" && changed("spec") {
        causes.push(Cause::forbidden("spec", "spec is immutable after creation"));
        if new["spec"]["resources"]["requests"]["storage"].is_null() {
            let why = "field can not be less than previous value";
            causes.push(Cause::forbidden("spec.resources.requests.storage", why));
        }
    }
}

fn secret(secret: &Value, causes: &mut Vec<Cause>) {
    let value = |key: &str| secret["data"][key].as_str();
    let field = |key: &str| format!("data[{key}]");
    let missing = |key: &str| Cause::required(&field(key));
    let json_under = |key: &str| match value(key) {
        None => Some(missing(key)),
        Some(encoded) => {
            let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
            let parsed = serde_json::from_slice::<Value>(&bytes);
            (!parsed.is_ok_and(|json| json.is_object() || json.is_null()))
                .then(|| Cause::invalid(&field(key), "not a JSON object"))
        }
    };
    match text(&secret["type"]).strip_prefix("kubernetes.io/") {
        Some("dockerconfigjson") => causes.extend(json_under(".dockerconfigjson")),
        Some("dockercfg") => causes.extend(json_under(".dockercfg")),
        Some("tls") => {
            let keys = ["tls.crt", "tls.key"].into_iter();
            causes.extend(keys.filter(|key| value(key).is_none()).map(missing));
        }
        Some("basic-auth") if value("username").or(value("password")).is_none() => {
            causes.extend(["username", "password"].map(missing));
        }
        Some("ssh-auth") if value("ssh-privatekey").is_none_or(str::is_empty) => {
            causes.push(missing("ssh-privatekey"));
        }
        _ => {}
    }
}

fn claim(spec: &Value, causes: &mut Vec<Cause>) {
    if is_empty(&spec["accessModes"]) {
        causes.push(Cause::required("spec.accessModes"));
    }
    if spec["resources"]["requests"]["storage"].is_null() {
        causes.push(Cause::required("spec.resources[storage]"));
    }
}

fn role_reference(role: &Value, causes: &mut Vec<Cause>) {
    if !matches!(text(&role["kind"]), "Role" | "ClusterRole") {
        let message = "Unsupported value".to_owned();
        causes.push(Cause::new(
            "FieldValueNotSupported",
            "roleRef.kind",
            message,
        ));
    }
    if text(&role["name"]).is_empty() {
        causes.push(Cause::required("roleRef.name"));
    }
}
