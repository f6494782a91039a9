//! A refusal or a missing reply, and how to tell of it without quoting a Secret.

use std::{fmt, sync::LazyLock, time::Duration};

use regex::Regex;
use serde::Deserialize;

use crate::{
    api::{GLOBAL_KIND, TENANT_KIND},
    model::{Failure, Kind, Reason},
};

/// `Display` quotes the server. Where a Secret is involved, use `failure(true)`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ApiError {
    /// Zero if there was no reply. The request may still have taken effect.
    pub code: u16,
    reason: Box<str>,
    message: Box<str>,
    details: Box<Details>,
    /// The request impersonated an account. No account is ever asked to watch.
    #[serde(skip)]
    pub(super) as_account: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    name: String,
    kind: String,
    causes: Vec<Cause>,
    retry_after_seconds: u64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
    field: String,
    message: String,
}

/// Ends the name of the admission policy that keeps everyone but the controller from changing replicas.
const GUARD: &str = "-replicas'";

/// The patterns name ASCII classes: with Unicode's, each thread's cache grows by megabytes.
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a literal")
}

static MISSING_RIGHT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^\S+( "[^"]*")? is forbidden: (?<what>User "[^"]*" cannot (?<verb>[[:word:]]+) resource "(?<resource>[^"]*)" in API group "(?<group>[^"]*)"( in the namespace "[^"]*"| at the cluster scope))"#,
    )
});
static REFUSER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:\S+ "[^"]*" is (?:forbidden|invalid): (?:: )?|Internal error occurred: )?(exceeded quota: [[:word:].-]+|admission webhook "[[:word:].-]+" denied the request|failed calling webhook "[[:word:].-]+"|ValidatingAdmissionPolicy '[[:word:].-]+')"#,
    )
});
/// Capsule's webhook gives a TenantResource's name before its namespace.
static CAPSULE_HOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^admission webhook "[[:word:].-]+" denied the request: resource \S+ is managed by a (?:global|tenant) capsule replication (?<name>[a-z0-9.-]+)(?:/(?<namespace>[a-z0-9-]+))?$"#,
    )
});
static SCHEMA_MISMATCH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^failed to create typed patch object \([^)]*\): (?:errors:\s+)?(\.[[:word:]./-]+): (field not declared in schema|expected [[:word:]]+)?",
    )
});
static CONFLICTING_MANAGER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^conflict with "([^"]*)""#));

impl ApiError {
    pub fn unanswered(cause: impl fmt::Display) -> Self {
        Self {
            message: cause.to_string().into(),
            ..Self::default()
        }
    }

    /// serde's own message can quote the reply.
    pub fn unreadable(error: serde_json::Error) -> Self {
        Self::unanswered(format_args!(
            "the reply cannot be read at byte {}",
            error.column()
        ))
    }

    pub fn from_reply(code: u16, body: &[u8], retry_after_seconds: Option<u64>) -> Self {
        let mut error: Self = serde_json::from_slice(body).unwrap_or_default();
        if error.reason.is_empty() {
            error.reason = http::StatusCode::from_u16(code)
                .ok()
                .and_then(|code| code.canonical_reason())
                .unwrap_or_default()
                .into();
        }
        error.details.retry_after_seconds =
            retry_after_seconds.unwrap_or(error.details.retry_after_seconds);
        Self { code, ..error }
    }

    /// What the server would answer to an apply that meets these managers' fields.
    pub fn of_conflicts(conflicts: Vec<(String, String)>) -> Self {
        let cause = |(manager, field)| Cause {
            reason: "FieldManagerConflict".into(),
            message: format!("conflict with {manager:?}"),
            field,
        };
        Self::with_causes(409, conflicts.into_iter().map(cause).collect())
    }

    /// What the server would answer to a write that leaves `field` invalid.
    pub fn of_invalid(field: &str, why: &str) -> Self {
        let cause = Cause {
            reason: why.into(),
            field: field.into(),
            message: why.into(),
        };
        Self::with_causes(422, vec![cause])
    }

    fn with_causes(code: u16, causes: Vec<Cause>) -> Self {
        let mut error = Self::from_reply(code, b"", None);
        error.details.causes = causes;
        error
    }

    /// For an apply. An account without `bind` cannot refer to a role that does not exist, and the
    /// server then says that a binding of the role's name is missing.
    pub fn missing_role(&self) -> Option<&str> {
        let is_rbac =
            self.details.kind.ends_with("rolebindings") || self.details.kind.ends_with("roles");
        (self.code == 404 && is_rbac).then_some(&self.details.name)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(
            self.details.retry_after_seconds.min(60),
        ))
        .filter(|wait| !wait.is_zero())
    }

    /// A 404 for an object. One for a path says that the kind is not served, and proves nothing.
    pub fn is_missing_object(&self) -> bool {
        self.code == 404 && !self.details.name.is_empty()
    }

    pub fn is_namespace_closed(&self) -> bool {
        self.code == 404 && self.details.kind == "namespaces"
            || self.causes("NamespaceTerminating").next().is_some()
    }

    /// Whether the details name this object. A write can also fail over another one, such as the
    /// role that a binding refers to.
    pub fn is_about(&self, kind: &Kind, name: &str) -> bool {
        // A failed precondition of a delete gives the kind in place of the plural.
        self.details.name == name
            && [&kind.plural, &kind.name.kind]
                .iter()
                .any(|word| ***word == self.details.kind)
    }

    /// The object is not the one, or not the version, that the request was guarded by.
    pub fn is_guard_failure(&self, kind: &Kind, name: &str) -> bool {
        match self.code {
            404 | 409 => self.is_about(kind, name) || !self.conflicts().is_empty(),
            422 => self
                .details
                .causes
                .iter()
                .any(|cause| cause.field == "metadata.uid"),
            _ => false,
        }
    }

    /// The kind's own validation refuses the result. A policy's refusal names no field.
    pub fn is_invalid_object(&self) -> bool {
        let fields = || self.details.causes.iter().map(|cause| &*cause.field);
        self.code == 422
            && fields().any(|field| !field.is_empty())
            && fields().all(|field| field != "metadata.uid")
    }

    /// The request fails only because it would change fields that cannot change.
    pub fn is_immutable(&self) -> bool {
        let immutable = |cause: &Cause| {
            cause.message.contains("field is immutable")
                || cause.message.ends_with("cannot change roleRef")
        };
        self.code == 422
            && !self.details.causes.is_empty()
            && self.details.causes.iter().all(immutable)
    }

    /// The request fails only because it would make an immutable Secret or ConfigMap mutable.
    pub fn would_thaw(&self) -> bool {
        let causes = &self.details.causes;
        self.is_immutable() && causes.iter().all(|cause| cause.field == "immutable")
    }

    /// The same request may well succeed soon. A body that does not fit its schema also gets a 500.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, 0 | 401 | 408 | 429 | 500..)
            && !self
                .message
                .starts_with("failed to create typed patch object")
    }

    /// The managers and fields that an apply conflicts with.
    pub fn conflicts(&self) -> Vec<(String, String)> {
        let manager =
            |cause: &Cause| Some(CONFLICTING_MANAGER.captures(&cause.message)?[1].to_owned());
        self.causes("FieldManagerConflict")
            .map(|cause| (manager(cause).unwrap_or_default(), cause.field.clone()))
            .collect()
    }

    /// Whether an apply has conflicts, and forcing it would take no value from anyone.
    pub fn conflicts_over_nothing(&self) -> bool {
        let conflicts = self.conflicts();

        !conflicts.is_empty()
            && conflicts
                .iter()
                .all(|(_, field)| crate::model::marks::holds_no_value(field))
    }

    /// The resource of Capsule's for whose sake its webhook refuses the write.
    pub fn capsule_holder(&self) -> Option<String> {
        let found = CAPSULE_HOLDER.captures(&self.message)?;
        Some(match found.name("namespace") {
            Some(namespace) => format!("{TENANT_KIND} {}/{}", namespace.as_str(), &found["name"]),
            None => format!("{GLOBAL_KIND} {}", &found["name"]),
        })
    }

    /// A webhook or an admission policy refuses the write, or cannot be asked. Quotas do not count,
    /// of which Capsule has its own.
    pub fn is_denied_by_admission(&self) -> bool {
        (REFUSER.captures(&self.message)).is_some_and(|found| !found[1].contains("quota"))
    }

    /// With `secret`, only the code, the reason, field paths and who refused: the rest can quote values.
    pub fn failure(&self, secret: bool) -> Failure {
        if let Some(right) = MISSING_RIGHT
            .captures(&self.message)
            .filter(|_| self.code == 403)
        {
            let mut verbs = verbs_beside(&right["verb"], &right["resource"]);
            verbs.retain(|verb| *verb != "watch" || !self.as_account);
            let rule = format!(
                r#"{{apiGroups: ["{}"], resources: ["{}"], verbs: ["{}"]}}"#,
                &right["group"],
                &right["resource"],
                verbs.join(r#"", ""#)
            );
            let reason = if &right["verb"] == "impersonate" {
                Reason::CannotImpersonate
            } else {
                Reason::Forbidden
            };
            return Failure::missing_right(reason, &right["what"], &rule);
        }
        if let Some(holder) = self.capsule_holder() {
            return Failure::new(
                Reason::Refused,
                format_args!(
                    "Capsule's webhook refuses the write, because Capsule's {holder} lists this object; take it out of that resource"
                ),
            );
        }
        let refuser = REFUSER
            .captures(&self.message)
            .map(|found| found[1].to_owned());
        let reason = match &refuser {
            Some(policy)
                if policy.starts_with("ValidatingAdmissionPolicy") && policy.ends_with(GUARD) =>
            {
                Reason::ReplicaProtected
            }
            _ if self.is_transient() => Reason::Unavailable,
            _ => Reason::Refused,
        };
        if !secret || self.code == 0 {
            return Failure::new(reason, self);
        }
        let mut facts = Vec::from_iter(refuser);
        facts.extend(SCHEMA_MISMATCH.captures(&self.message).map(|found| {
            format!(
                "{}: {}",
                &found[1],
                found.get(2).map_or("wrong type", |why| why.as_str())
            )
        }));
        facts.extend(
            self.details
                .causes
                .iter()
                .filter(|cause| !cause.field.is_empty())
                .map(|cause| {
                    let why = if cause.message.contains("field is immutable") {
                        "field is immutable"
                    } else {
                        &cause.reason
                    };
                    format!("{}: {why}", cause.field)
                }),
        );
        match facts.as_slice() {
            [] => Failure::new(reason, format_args!("{} {}", self.code, self.reason)),
            facts => Failure::new(
                reason,
                format_args!("{} {}: {}", self.code, self.reason, facts.join("; ")),
            ),
        }
    }

    fn causes(&self, reason: &'static str) -> impl Iterator<Item = &Cause> {
        self.details
            .causes
            .iter()
            .filter(move |cause| cause.reason == reason)
    }
}

/// Every verb that goes with a refused one, so that adding the rule once is enough.
fn verbs_beside<'a>(verb: &'a str, resource: &str) -> Vec<&'a str> {
    let is_own = resource.contains('/') || resource.ends_with("tenantresources") && verb == "patch";
    match verb {
        "get" | "list" | "watch" => vec!["get", "list", "watch"],
        "create" | "patch" | "delete" if !is_own => {
            vec!["get", "list", "watch", "create", "patch", "delete"]
        }
        _ => vec![verb],
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, &*self.message) {
            (0, message) => write!(f, "no reply from the API server: {message}"),
            (code, "") => write!(f, "{code} {}", self.reason),
            (code, message) => write!(f, "{code} {}: {message}", self.reason),
        }
    }
}

impl std::error::Error for ApiError {}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn told(code: u16, status: Value) -> String {
        ApiError::from_reply(code, status.to_string().as_bytes(), None)
            .failure(true)
            .to_string()
    }

    #[test]
    fn a_refused_secret_is_told_without_its_values() {
        let cause = json!({"reason": "FieldValueInvalid", "field": "data[.dockerconfigjson]", "message": "Invalid value: hunter2"});
        let invalid =
            json!({"reason": "Invalid", "message": "hunter2", "details": {"causes": [cause]}});
        assert_eq!(
            told(422, invalid),
            "422 Invalid: data[.dockerconfigjson]: FieldValueInvalid"
        );

        let webhook = json!({"message": "admission webhook \"deny.example\" denied the request: saw hunter2"});
        assert_eq!(
            told(400, webhook),
            "400 Bad Request: admission webhook \"deny.example\" denied the request"
        );

        let typed = json!({"message": "failed to create typed patch object (a/b; /v1, Kind=Secret): .data.k: expected string, got hunter2"});
        assert_eq!(
            told(500, typed),
            "500 Internal Server Error: .data.k: expected string"
        );
    }

    #[test]
    fn capsules_refusal_names_its_resource_even_for_a_secret() {
        for (words, holder) in [
            (
                "global capsule replication pull",
                "GlobalTenantResource pull",
            ),
            (
                "tenant capsule replication pull/solar-0",
                "TenantResource solar-0/pull",
            ),
        ] {
            let message = format!(
                r#"admission webhook "replications.validating.projectcapsule.dev" denied the request: resource regcred is managed by a {words}"#
            );
            let told = told(403, json!({"message": message}));
            assert!(
                told.contains(&format!("Capsule's {holder} lists")),
                "{told}"
            );
        }
    }

    #[test]
    fn a_missing_right_comes_with_the_rule_to_add() {
        let message = r#"secrets "a" is forbidden: User "u" cannot patch resource "secrets" in API group "" in the namespace "n""#;
        assert!(told(403, json!({"message": message})).ends_with(r#"add the rule {apiGroups: [""], resources: ["secrets"], verbs: ["get", "list", "watch", "create", "patch", "delete"]} to its role"#));
    }

    #[test]
    fn a_404_for_a_path_does_not_prove_an_object_absent() {
        assert!(!ApiError::from_reply(404, b"404 page not found", None).is_missing_object());
        assert!(
            ApiError::from_reply(
                404,
                br#"{"details": {"name": "a", "kind": "secrets"}}"#,
                None
            )
            .is_missing_object()
        );
    }

    #[test]
    fn a_404_or_409_fails_a_guard_only_if_it_names_the_object() {
        let binding = Kind::new(
            "rbac.authorization.k8s.io/v1",
            "RoleBinding",
            "rolebindings",
            true,
        );
        for (code, name, kind, ours) in [
            (404, "view", "rolebindings", true),
            (404, "view", "clusterroles", false),
            (409, "view", "RoleBinding", true),
            (409, "other", "rolebindings", false),
            (409, "quota", "resourcequotas", false),
        ] {
            let status = json!({"details": {"name": name, "kind": kind}}).to_string();
            assert_eq!(
                ApiError::from_reply(code, status.as_bytes(), None)
                    .is_guard_failure(&binding, "view"),
                ours,
                "{code} {kind}/{name}"
            );
        }
    }
}
