//! Builders for the objects that tests create, and readers for the ones that they get back.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::client::Client;
use crate::kind::*;
use crate::wait::eventually;

pub const TENANT_LABEL: &str = "capsule.clastix.io/tenant";
pub const CREATED_BY: &str = "projectcapsule.dev/created-by";
pub const MANAGED_BY: &str = "projectcapsule.dev/managed-by";
pub const FINALIZER: &str = "controller.projectcapsule.dev/finalize";
pub const REQUESTED_AT: &str = "reconcile.projectcapsule.dev/requestedAt";

/// An object of any kind, with `fields` merged into it.
pub fn object(kind: Kind<'_>, key: &str, fields: Value) -> Value {
    let metadata = match key.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": key}),
    };
    let base = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata});
    merged(base, fields)
}

/// `base` after a JSON merge patch.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn labelled(object: Value, labels: Value) -> Value {
    merged(object, json!({"metadata": {"labels": labels}}))
}

/// A Tenant labelled `team=<name>`.
pub fn tenant(name: &str) -> Value {
    let owners = json!([{"kind": "User", "name": format!("{name}-owner")}]);
    let tenant = object(TENANT, name, json!({"spec": {"owners": owners}}));
    labelled(tenant, json!({"team": name}))
}

pub fn namespace(name: &str) -> Value {
    object(NAMESPACE, name, json!({}))
}

/// A namespace of a live Tenant, with the label and the owner reference that Capsule would set.
pub fn tenant_namespace(name: &str, tenant: &Value) -> Value {
    let (tenant_name, uid) = (&tenant["metadata"]["name"], &tenant["metadata"]["uid"]);
    let owner = json!({"apiVersion": TENANT.api_version, "kind": "Tenant", "name": tenant_name, "uid": uid});
    let metadata = json!({"labels": {TENANT_LABEL: tenant_name}, "ownerReferences": [owner]});
    object(NAMESPACE, name, json!({"metadata": metadata}))
}

pub fn secret(key: &str, data: &[(&str, &str)]) -> Value {
    let data: Value = (data.iter().map(|&(key, value)| (key, base64(value)))).collect();
    object(SECRET, key, json!({"data": data}))
}

pub const DOCKER_CONFIG: &str = ".dockerconfigjson";

pub fn pull_secret(key: &str, config: &str) -> Value {
    let typed = json!({"type": "kubernetes.io/dockerconfigjson"});
    merged(secret(key, &[(DOCKER_CONFIG, config)]), typed)
}

/// The content of a pull secret with one login, that of `robot`.
pub fn login(registry: &str, password: &str) -> String {
    json!({"auths": {registry: {"username": "robot", "password": password}}}).to_string()
}

pub fn config_map(key: &str, data: &[(&str, &str)]) -> Value {
    let data: Value = data.iter().copied().collect();
    object(CONFIG_MAP, key, json!({"data": data}))
}

/// A GlobalTenantResource for the tenants labelled `team=<name>`.
pub fn global_resource(name: &str, blocks: Value) -> Value {
    let spec = json!({"tenantSelector": {"matchLabels": {"team": name}}, "resources": blocks});
    object(GLOBAL_TENANT_RESOURCE, name, json!({"spec": spec}))
}

pub fn tenant_resource(key: &str, blocks: Value) -> Value {
    object(TENANT_RESOURCE, key, json!({"spec": {"resources": blocks}}))
}

/// `resource` with `fields` merged into its spec.
pub fn with_spec(resource: Value, fields: Value) -> Value {
    merged(resource, json!({"spec": fields}))
}

/// A block that copies one source.
pub fn copy_of(kind: Kind<'_>, key: &str) -> Value {
    let (namespace, name) = key.split_once('/').expect("a source has a namespace");
    json!({"namespacedItems": [
        {"apiVersion": kind.api_version, "kind": kind.name, "namespace": namespace, "name": name}
    ]})
}

/// A block that copies the sources with these labels.
pub fn copies_of(kind: Kind<'_>, namespace: &str, labels: Value) -> Value {
    json!({"namespacedItems": [{
        "apiVersion": kind.api_version, "kind": kind.name,
        "namespace": namespace, "selector": {"matchLabels": labels},
    }]})
}

/// A block of raw items.
pub fn raw_items(items: &[Value]) -> Value {
    json!({"rawItems": items})
}

/// Grants `user` a ClusterRole everywhere.
pub fn cluster_role_binding(name: &str, role: &str, user: &str) -> Value {
    let fields = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "User", "name": user}],
    });
    object(CLUSTER_ROLE_BINDING, name, fields)
}

/// A namespaced custom kind that accepts any fields.
pub fn open_crd(kind: Kind<'_>) -> Value {
    let (group, version) = kind
        .api_version
        .split_once('/')
        .expect("a custom kind has a group");
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind.name, "plural": kind.plural()},
        "versions": [
            {"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}
        ],
    });
    object(
        CRD,
        &format!("{}.{group}", kind.plural()),
        json!({"spec": spec}),
    )
}

impl Client {
    /// Creates the Tenant `name`, `count` namespaces `<name>-0`, `<name>-1`... of it, and the
    /// namespace `<name>-system` outside it, for sources. Returns the tenant's namespaces.
    pub async fn add_tenant(&self, name: &str, count: usize) -> Vec<String> {
        let tenant = self.apply(&tenant(name)).await;
        self.apply(&namespace(&format!("{name}-system"))).await;
        let names: Vec<_> = (0..count).map(|index| format!("{name}-{index}")).collect();
        let namespaces = names.iter().map(|name| tenant_namespace(name, &tenant));
        self.create_all(namespaces).await;
        names
    }

    /// Waits until a running controller has seen every Tenant and namespace so far. Watches are not
    /// ordered, so a later resource could else meet some of its namespaces as new ones.
    pub async fn wait_seen(&self) {
        let probe = json!({"metadata": {"generateName": "seen-", "name": null}});
        let probe = self
            .create(&merged(global_resource("nobody", json!([])), probe))
            .await;
        self.wait_ready(&probe).await;
        self.delete(GLOBAL_TENANT_RESOURCE, &key_of(&probe)).await;
    }

    /// Lets the default account of `namespace` do anything, and waits until the server knows.
    pub async fn empower(&self, namespace: &str) -> Value {
        let account = format!("system:serviceaccount:{namespace}:default");
        let binding = self
            .apply(&cluster_role_binding(namespace, "cluster-admin", &account))
            .await;
        self.wait_allowed(
            &account,
            json!({"group": "*", "resource": "*", "verb": "*"}),
        )
        .await;
        binding
    }

    /// Registers an aggregated API with no server behind it, and returns its APIService.
    pub async fn break_api_group(&self, group: &str) -> Value {
        let spec = json!({"spec": {
            "group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": "default", "name": "absent"},
        }});
        let kind = Kind::new("apiregistration.k8s.io/v1", "APIService");
        let service = self
            .create(&object(kind, &format!("v1.{group}"), spec))
            .await;
        eventually("the group to fail", async || {
            let discovery = self
                .request("GET", &format!("/apis/{group}/v1"), None)
                .await;
            discovery.is_err_and(|error| error.code == 503)
        })
        .await;
        service
    }

    /// Adds one namespace to an existing Tenant.
    pub async fn add_namespace(&self, name: &str, tenant: &str) -> Value {
        let tenant = self.get(TENANT, tenant).await.expect("the tenant exists");
        self.create(&tenant_namespace(name, &tenant)).await
    }
}

/// The documents of a YAML text.
pub fn manifests(yaml: &str) -> Vec<Value> {
    let documents: Vec<Value> =
        serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("invalid YAML: {error}"));
    documents.into_iter().filter(|d| !d.is_null()).collect()
}

/// The documents of a YAML file, or of the `.yaml` files directly in a folder.
pub fn read_manifests(path: &Path) -> Vec<Value> {
    let unreadable = |error: std::io::Error| -> ! { panic!("{}: {error}", path.display()) };
    if !path.is_dir() {
        return manifests(&fs::read_to_string(path).unwrap_or_else(|error| unreadable(error)));
    }
    let entries = fs::read_dir(path).unwrap_or_else(|error| unreadable(error));
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension == "yaml")
            && !file.ends_with("kustomization.yaml")
    });
    files.sort();
    files.iter().flat_map(|file| read_manifests(file)).collect()
}

pub fn key_of(object: &Value) -> String {
    let name = object["metadata"]["name"]
        .as_str()
        .expect("an object has a name");
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    }
}

/// The condition of this type, or null.
pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut conditions = elements(&object["status"]["conditions"]).iter();
    (conditions.find(|condition| condition["type"] == name)).unwrap_or(&Value::Null)
}

/// `status.processedItems`.
pub fn entries(resource: &Value) -> &[Value] {
    elements(&resource["status"]["processedItems"])
}

/// The elements of an array; none for anything else.
pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// The decoded value of one key of a Secret.
pub fn secret_value(secret: &Value, key: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?;
    String::from_utf8(bytes).ok()
}
