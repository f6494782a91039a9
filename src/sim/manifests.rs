//! A history's data as Kubernetes objects.

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::{
    fields::{Fields, LABELS, PULL_SECRETS, RANDOM, SHARE, TYPE, fields},
    history::{
        Block, CANARY, Content, HUB, Id, Install, Item, KEY, Key, Kind, Listing, Name, Namespace,
        SETTINGS, Spec, StageWait,
    },
};

pub const PAUSED: &str = "tenant-replicator.dev/paused";
pub const TENANT_LABEL: &str = "capsule.clastix.io/tenant";

/// Keeps the account's own list, so its output depends on the object that it writes.
const ATTACH_PULL_SECRET: &str = r#"{{- range .found }}{{ if eq .metadata.name "builder" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .metadata.name }}
imagePullSecrets:
{{- range .imagePullSecrets }}{{ if ne .name "pull" }}
  - name: {{ .name }}
{{- end }}{{ end }}
  - name: pull
{{- end }}{{ end }}"#;

pub fn api_version(kind: &str) -> &'static str {
    match kind {
        "Tenant" | "TenantResource" | "GlobalTenantResource" => "capsule.clastix.io/v1beta2",
        "ClusterRole" => "rbac.authorization.k8s.io/v1",

        "MutatingAdmissionPolicy" | "MutatingAdmissionPolicyBinding" => {
            "admissionregistration.k8s.io/v1"
        }
        _ => "v1",
    }
}

pub fn named(kind: &str, namespace: &str, name: &str) -> Value {
    let mut object =
        json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

pub fn tenant(name: Name, plan: Name) -> Value {
    let mut object = named("Tenant", "", name);
    object["metadata"]["labels"] = json!({"plan": plan});
    object["spec"] = json!({});
    object
}

pub fn namespace(name: Name, namespace: Namespace) -> Value {
    let mut object = named("Namespace", "", name);
    object["metadata"]["labels"] = json!({"stage": namespace.stage});
    if let Some(tenant) = namespace.tenant {
        object["metadata"]["labels"][TENANT_LABEL] = tenant.into();
    }
    object
}

pub fn account(namespace: Name, name: Name, listing: Listing) -> Value {
    let mut account = named("ServiceAccount", namespace, name);
    let entries = listing.entries().iter().map(|name| json!({"name": name}));
    account["imagePullSecrets"] = entries.collect();
    if listing == Listing::Declared {
        let manifest =
            json!({"kubectl.kubernetes.io/last-applied-configuration": account.to_string()});
        account["metadata"]["annotations"] = manifest;
    }
    account
}

pub fn object(key: Key, fields: &Fields) -> Value {
    let mut object = named(key.kind.name(), key.namespace, key.name);
    if key.kind == Kind::PersistentVolumeClaim {
        object["spec"] = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    }
    for (&name, value) in fields {
        match name {
            TYPE => object[TYPE] = value.as_str().into(),
            PULL_SECRETS => {
                object[name] = value.split(',').map(|name| json!({"name": name})).collect()
            }
            _ if LABELS.contains(&name) => {
                object["metadata"]["labels"][name] = value.as_str().into()
            }
            _ if key.kind == Kind::Secret => {
                object["data"][name] = BASE64.encode(value.as_bytes()).into()
            }
            _ => object["data"][name] = value.as_str().into(),
        }
    }
    object
}

pub fn resource(id: Id, spec: &Spec) -> Value {
    let mut object = named(id.kind(), id.namespace, id.name);
    // Settings that no block follows must change nothing.
    let is_moot = !spec.blocks.is_empty() && spec.blocks.iter().all(|block| block.policy.is_some());
    object["spec"] = json!({
        "resources": spec.blocks.iter().map(|each| block(id, spec, each)).collect::<Value>(),
        "settings": {"adopt": spec.adopt != is_moot, "force": spec.force, "takeOver": spec.take_over},
        "pruningOnDelete": !spec.disowns,
        "cordoned": spec.cordoned && !spec.pauses,
        "pruneLimit": spec.limited.then_some(0),
        // No resync may make up for a missed change.
        "resyncPeriod": "24h",
        // `plan` merges a manifest into what is stored, so no field may be left out.
        "dependsOn": spec.depends_on.iter().map(|name| json!({"name": name})).collect::<Value>(),
    });

    object["metadata"]["annotations"] = json!({PAUSED: (spec.cordoned && spec.pauses).to_string()});
    if id.is_global() {
        let stage = |wait| {
            let wait = match wait {
                StageWait::Seconds(seconds) => format!("{seconds}s"),
                StageWait::Approval => "approval".into(),
            };
            json!({"namespaceSelector": {"matchLabels": {"stage": CANARY}}, "wait": wait})
        };
        object["spec"]["rollout"] = json!({
            "verifyImages": Vec::from_iter(spec.verifies.then_some("registry.example/app")),
            "stages": Vec::from_iter(spec.staged.map(stage)),
        });
        let selector = |plan| json!({"matchLabels": {"plan": plan}});
        let all = spec.namespaces.map_or(json!({}), |_| Value::Null);
        object["spec"]["tenantSelector"] = spec.plan.map_or(all, selector);
        object["spec"]["namespaces"] = json!(spec.namespaces.map(|selection| json!({
            "selector": selection.stage.map(|stage| json!({"matchLabels": {"stage": stage}})),
            "names": [selection.name.unwrap_or("*")],
            "except": selection.except.map(|name| [name]),
        })));
    }
    object
}

/// With a hub, what a global resource copies is there.
pub fn resource_for(install: Install, id: Id, spec: &Spec) -> Value {
    let mut resource = resource(id, spec);
    let blocks = resource["spec"]["resources"]
        .as_array_mut()
        .into_iter()
        .flatten();
    for block in blocks.filter(|_| install.has_hub && id.is_global()) {
        if let Some(reference) = block.pointer_mut("/namespacedItems/0") {
            reference["cluster"] = HUB.into();
        }
    }
    resource
}

fn block(id: Id, spec: &Spec, block: &Block) -> Value {
    let home = id.source_namespace();
    let raw = |key, content| object(key, &fields(key, content, "{{tenant.name}}"));
    let generator = |mut context: Value, template: &str| {
        context["index"] = "found".into();
        json!({"context": {"resources": [context]}, "generators": [{"template": template}]})
    };
    let mut manifest = match block.item {
        Item::Copy(kind, name) | Item::CopyRequired(kind, name) => {
            let optional = matches!(block.item, Item::Copy(..));
            json!({"namespacedItems": [{"kind": kind.name(), "namespace": home, "name": name, "optional": optional}]})
        }
        Item::CopyShared(kind) => {
            json!({"namespacedItems": [{"kind": kind.name(), "namespace": home, "selector": {"matchLabels": {SHARE: "true"}}}]})
        }
        Item::Raw(kind, name, content) => json!({"rawItems": [raw(kind.at("", name), content)]}),
        Item::Generate(kind, name) => {
            let output = match kind {
                Kind::ClusterRole => raw(kind.at("", name), Content::Label(1)),
                _ => object(
                    kind.at("", name),
                    &[("value", "{{ .data.value }}".into())].into(),
                ),
            };
            let guard = r#"{{ if eq .data.value "v0" }}{{ fail "bad settings" }}{{ end }}"#;
            let template = format!("{{{{ range .found }}}}{guard}{output}{{{{ end }}}}");
            generator(json!({"kind": "ConfigMap", "name": SETTINGS}), &template)
        }
        Item::Password(version) => {
            let mut secret = raw(Kind::Secret.at("", KEY), Content::Extra(version));
            secret["stringData"]["value"] = format!("{RANDOM}{{{{ randAlphaNum 12 }}}}").into();
            json!({"generators": [{"template": secret.to_string()}]})
        }
        Item::Fail => json!({"generators": [{"template": r#"{{ fail "always" }}"#}]}),
        Item::AttachPullSecret => generator(json!({"kind": "ServiceAccount"}), ATTACH_PULL_SECRET),
    };
    if let Some(policy) = block.policy {
        let creation = if spec.adopt { "Merge" } else { "Owner" };
        manifest["policy"] = json!({"creation": creation, "force": spec.force});
        if let Some(deletion) = policy.deletion {
            manifest["policy"]["deletion"] = format!("{deletion:?}").into();
        }
        if policy.once {
            manifest["policy"]["condition"] = "object == null".into();
        }
    }
    if spec.attaches(block) {
        manifest["attachPullSecrets"] = json!({"serviceAccounts": spec.attach});
    }
    if let Some(stage) = block.stage {
        manifest["namespaceSelector"] = json!({"matchLabels": {"stage": stage}});
    }
    manifest
}
