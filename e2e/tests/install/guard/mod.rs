//! The admission policies alone: no controller runs, so no repair can hide a gap.

mod inheriting;
mod owners;
mod passing;
mod tenant_label;

use e2e::prelude::*;
use tokio::sync::OnceCell;

use crate::support::*;

const CLAIM: &str = "claim.tenant-replicator.dev/a";
const ITEM: &str = "item.tenant-replicator.dev/a";
const GUARDED: &str = "replica of GlobalTenantResource/pull-secrets";

static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();

/// A namespace with an owner.
struct Scene {
    admin: Client,
    controller: Client,
    owner: Client,
}

impl Scene {
    async fn new(name: &str) -> Self {
        let admin = PLANE.get_or_init(guarded_plane).await.admin.clone();
        admin.apply(&namespace(name)).await;
        Self {
            controller: admin
                .impersonating(SHIPPED_USER, &[])
                .with_manager("replicator"),
            owner: owner_of(&admin, name, &format!("{name}-owner")).await,
            admin,
        }
    }

    /// A client that holds one rule, in one namespace or everywhere.
    async fn user_with(&self, name: &str, namespace: Option<&str>, rule: Value) -> Client {
        let binding = match namespace {
            Some(namespace) => role_binding(&format!("{namespace}/{name}"), name, name),
            None => cluster_role_binding(name, name, name),
        };
        let role = object(CLUSTER_ROLE, name, json!({"rules": [rule]}));
        self.admin.apply_all(&[role, binding]).await;
        let attributes = json!({
            "namespace": namespace, "group": rule["apiGroups"][0], "resource": rule["resources"][0],
            "verb": rule["verbs"][0], "name": rule["resourceNames"][0],
        });
        self.admin.wait_allowed(name, attributes).await;
        self.admin.impersonating(name, &[])
    }
}

/// `subject` is the object as a claim names it, such as `Secret solar/regcred`.
fn marks(subject: &str, how: &str) -> Value {
    let claim = format!("{how} capsule.clastix.io/GlobalTenantResource/pull-secrets {subject}");
    metadata(json!({
        "labels": {CREATED_BY: "replications", MANAGED_BY: "replications", "copied": "yes"},
        "annotations": {CLAIM: claim, ITEM: "0123 platform/regcred", "copied": "yes"},
    }))
}

fn replica(key: &str, how: &str) -> Value {
    merged(
        secret(key, &[("token", "one")]),
        marks(&format!("Secret {key}"), how),
    )
}

fn metadata(fields: Value) -> Value {
    json!({"metadata": fields})
}

fn annotations(fields: Value) -> Value {
    metadata(json!({"annotations": fields}))
}

fn new_token() -> Value {
    json!({"data": {"token": base64("two")}})
}
