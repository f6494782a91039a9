//! The `Status` replies, with the reasons and details that clients tell errors apart by.

use serde_json::{Value, json};

use crate::{Reply, kinds::Kind, value::set};

pub struct Cause {
    pub reason: &'static str,
    pub field: String,
    pub message: String,
}

impl Cause {
    pub fn invalid(field: &str, why: &str) -> Self {
        Self::new("FieldValueInvalid", field, format!("Invalid value: {why}"))
    }

    pub fn forbidden(field: &str, why: &str) -> Self {
        Self::new("FieldValueForbidden", field, format!("Forbidden: {why}"))
    }

    pub fn required(field: &str) -> Self {
        Self::new("FieldValueRequired", field, "Required value".into())
    }

    pub fn new(reason: &'static str, field: &str, message: String) -> Self {
        Self {
            reason,
            field: field.to_owned(),
            message,
        }
    }
}

pub fn status(code: u16, reason: &str, message: &str, details: Value) -> Reply {
    let mut status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "message": message,
    });
    if !reason.is_empty() {
        status["reason"] = reason.into();
    }
    set(&mut status, "details", details);
    Reply::json(code, &status)
}

pub fn details(group: &str, kind: &str, name: &str, causes: &[Cause]) -> Value {
    let named = [("group", group), ("kind", kind), ("name", name)].into_iter();
    let mut details: Value = named.filter(|(_, value)| !value.is_empty()).collect();
    if !causes.is_empty() {
        details["causes"] = (causes.iter())
            .map(|c| json!({"reason": c.reason, "field": c.field, "message": c.message}))
            .collect();
    }
    details
}

fn about(code: u16, reason: &str, kind: &Kind, name: &str, what: &str) -> Reply {
    let message = format!("{} {name:?} {what}", kind.plural);
    let details = details(kind.group(), kind.plural, name, &[]);
    status(code, reason, &message, details)
}

fn summary(causes: &[Cause]) -> String {
    let each = causes.iter().map(|c| format!("{}: {}", c.field, c.message));
    each.collect::<Vec<_>>().join(", ")
}

pub fn not_found(kind: &Kind, name: &str) -> Reply {
    about(404, "NotFound", kind, name, "not found")
}

pub fn already_exists(kind: &Kind, name: &str) -> Reply {
    about(409, "AlreadyExists", kind, name, "already exists")
}

pub fn conflict(kind: &Kind, name: &str, why: &str) -> Reply {
    let what = format!("cannot be changed: {why}");
    about(409, "Conflict", kind, name, &what)
}

pub fn field_conflicts(causes: &[Cause]) -> Reply {
    let message = format!("Apply failed with conflicts: {}", summary(causes));
    status(409, "Conflict", &message, details("", "", "", causes))
}

/// Unlike other refusals, this one names the kind and not its plural.
pub fn invalid(group: &str, kind: &str, name: &str, causes: &[Cause]) -> Reply {
    let message = format!("{kind} {name:?} is invalid: {}", summary(causes));
    status(422, "Invalid", &message, details(group, kind, name, causes))
}

pub fn namespace_missing(namespace: &str) -> Reply {
    let message = format!("namespaces {namespace:?} not found");
    let details = details("", "namespaces", namespace, &[]);
    status(404, "NotFound", &message, details)
}

pub fn namespace_terminating(kind: &Kind, namespace: &str, name: &str) -> Reply {
    let why = format!("namespace {namespace} is being terminated");
    let message = format!("{} {name:?} is forbidden: {why}", kind.plural);
    let cause = Cause::new("NamespaceTerminating", "metadata.namespace", why);
    let details = details(kind.group(), kind.plural, name, &[cause]);
    status(403, "Forbidden", &message, details)
}

pub fn bad_request(message: &str) -> Reply {
    status(400, "BadRequest", message, Value::Null)
}

/// What the server makes of an error that has no status of its own.
pub fn internal(message: &str) -> Reply {
    status(500, "", message, Value::Null)
}

pub fn expired(revision: u64) -> Reply {
    let message = format!("too old resource version: {revision}");
    status(410, "Expired", &message, Value::Null)
}

pub fn from_the_future(revision: u64) -> Reply {
    let why = "Too large resource version";
    let cause = json!({"reason": "ResourceVersionTooLarge", "message": why});
    let details = json!({"causes": [cause], "retryAfterSeconds": 1});
    let message = format!("Timeout: {why}: {revision}");
    status(504, "Timeout", &message, details)
}

pub fn method_not_allowed() -> Reply {
    let message = "the server does not allow this method on the requested resource";
    status(405, "MethodNotAllowed", message, json!({}))
}

/// Within a built-in group the reply is a `Status`, but it names no object.
pub fn unknown_path(path: &str) -> Reply {
    let built_in = (crate::kinds::KINDS.iter().filter(|kind| !kind.is_custom()))
        .any(|kind| path.starts_with(&format!("/apis/{}/", kind.group())));
    if built_in || path.starts_with("/api/") {
        let message = "the server could not find the requested resource";
        return status(404, "NotFound", message, json!({}));
    }
    Reply {
        code: 404,
        body: b"404 page not found\n".to_vec(),
    }
}

/// This conflict names the kind and not its plural.
pub fn failed_precondition(kind: &Kind, name: &str, field: &str) -> Reply {
    let message = format!(
        "{} {name:?} has another {field} than the precondition",
        kind.name
    );
    let details = details(kind.group(), kind.name, name, &[]);
    status(409, "Conflict", &message, details)
}
