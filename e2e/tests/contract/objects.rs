//! Builders for blocks and resources, and readers for the marks on a replica.

use e2e::prelude::*;

pub const CLAIM_PREFIX: &str = "claim.tenant-replicator.dev/";
pub const ITEM_PREFIX: &str = "item.tenant-replicator.dev/";
pub const LEGACY_LABEL: &str = "capsule.clastix.io/resources";
pub const LEGACY_FINALIZER: &str = "capsule.clastix.io/resources";
pub const BLOCKER: &str = "example.com/blocker";

pub const READ: &[&str] = &["get", "list"];
/// What Capsule documents for an account: notably, no `watch`.
pub const WRITE: &[&str] = &["get", "create", "patch", "delete"];

pub fn user_of(account: &str) -> String {
    format!("system:serviceaccount:{}", account.replace('/', ":"))
}

/// A block with one raw ConfigMap.
pub fn raw_map(name: &str, data: &[(&str, &str)]) -> Value {
    raw_items(&[config_map(name, data)])
}

pub fn generated(template: &str) -> Value {
    json!({"generators": [{"template": template}]})
}

/// A block that generates one ConfigMap. `data` is the inside of a YAML flow map.
pub fn generated_map(name: &str, data: &str) -> Value {
    generated(&format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata: {{ {data} }}\n"
    ))
}

/// `block`, with the Secrets labelled `use=context` in `namespace` as `.found`.
pub fn with_secrets_of(namespace: &str, block: Value) -> Value {
    let reference = json!({
        "index": "found", "apiVersion": "v1", "kind": "Secret", "namespace": namespace,
        "selector": {"matchLabels": {"use": "context"}},
    });
    merged(block, json!({"context": {"resources": [reference]}}))
}

pub fn context_secret(key: &str) -> Value {
    labelled(secret(key, &[("k", "v")]), json!({"use": "context"}))
}

/// A block that writes the number of context Secrets in `namespace` to the ConfigMap `count`.
pub fn counting_secrets_of(namespace: &str) -> Value {
    let count = r#"count: "{{ with .found }}{{ len . }}{{ else }}0{{ end }}""#;
    with_secrets_of(namespace, generated_map("count", count))
}

pub fn only_where(labels: Value, block: Value) -> Value {
    merged(block, json!({"namespaceSelector": {"matchLabels": labels}}))
}

pub fn adopting(resource: Value) -> Value {
    with_spec(resource, json!({"settings": {"adopt": true}}))
}

pub fn forcing(resource: Value) -> Value {
    with_spec(resource, json!({"settings": {"force": true}}))
}

pub fn cluster_role(name: &str) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    object(CLUSTER_ROLE, name, json!({"rules": rules}))
}

pub fn labels_of(object: &Value) -> &Value {
    &object["metadata"]["labels"]
}

pub fn ready_message(resource: &Value) -> &str {
    let message = condition(resource, "Ready")["message"].as_str();
    message.expect("the resource has a Ready message")
}

/// The values of the object's claim annotations.
pub fn claims(object: &Value) -> Vec<&str> {
    let annotations = object["metadata"]["annotations"].as_object();
    (annotations.into_iter().flatten())
        .filter(|(key, _)| key.starts_with(CLAIM_PREFIX))
        .filter_map(|(_, value)| value.as_str())
        .collect()
}

/// The managers that have applied to the object, sorted.
pub fn appliers(object: &Value) -> Vec<String> {
    let mut managers: Vec<_> = elements(&object["metadata"]["managedFields"])
        .iter()
        .filter(|record| record["operation"] == "Apply")
        .filter_map(|record| record["manager"].as_str().map(str::to_owned))
        .collect();
    managers.sort();
    managers
}

pub fn assert_created(object: &Value) {
    assert_eq!(labels_of(object)[CREATED_BY], "replications", "{object}");
    assert_eq!(labels_of(object)[MANAGED_BY], "replications", "{object}");
}

pub fn depending_on(name: &str, resource: Value) -> Value {
    with_spec(resource, json!({"dependsOn": [{"name": name}]}))
}

pub fn has_finalizer(resource: &Value) -> bool {
    resource["metadata"]["finalizers"] == json!([FINALIZER])
}
