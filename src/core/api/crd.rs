//! The CRDs, generated from the Rust types.

use kube_core::schema::StructuralSchemaRewriter;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    CAPSULE_GROUP, GLOBAL_KIND, TENANT_KIND, VERSION,
    spec::Spec,
    status::{CORDONED, NEVER_OBSERVED, PRUNE_HELD, READY, Status},
};

/// Both resource kinds in `group`.
pub fn resources(group: &str) -> [Value; 2] {
    [resource(group, true), resource(group, false)]
}

/// A Tenant for clusters without Capsule. It keeps unknown fields, so Capsule's manifests apply.
pub fn standalone_tenant() -> Value {
    let free_form = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({
        "description": "A group of namespaces: those whose label capsule.clastix.io/tenant names it.",
        "type": "object",
        "properties": {"spec": free_form, "status": free_form},
    });
    definition(CAPSULE_GROUP, "Tenant", "tnt", "Cluster", schema, vec![])
}

/// Whether a stored spec has had the defaults of our CRD, and not those of Capsule's.
/// The chart's field-guard.yaml tells it the same way.
pub fn has_defaulted(spec: &Value) -> bool {
    spec["settings"].get("takeOver").is_some()
}

pub fn spec_schema(global: bool) -> Value {
    let mut spec = schema_of::<Spec>();
    spec["required"] = json!(["resources", "resyncPeriod", "settings"]);
    let block = &mut spec["properties"]["resources"]["items"]["properties"];
    let copies = &mut block["namespacedItems"]["items"];
    keep_nulls(copies, &["name", "keys"]);
    let only_global = (!global).then_some("cluster");
    only_global.inspect(|field| drop_property(copies, field));
    let context = &mut block["context"]["properties"]["resources"]["items"];
    keep_nulls(context, &["name"]);
    for field in ["targetName", "keys"].into_iter().chain(only_global) {
        drop_property(context, field);
    }
    if global {
        keep_nulls(&mut spec["properties"]["namespaces"], &["names"]);
        spec["properties"]["serviceAccount"]["required"] = json!(["name", "namespace"]);
    } else {
        drop_property(&mut spec, "scope");
        drop_property(&mut spec, "tenantSelector");
        drop_property(&mut spec, "namespaces");
        drop_property(&mut spec, "rollout");
        drop_property(&mut spec["properties"]["serviceAccount"], "namespace");
    }
    keep_unknown_fields(&mut spec);
    spec
}

/// The server would drop a misspelt field, and with it what the field narrows.
fn keep_unknown_fields(schema: &mut Value) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(keep_unknown_fields);
        schema["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    schema.get_mut("items").map(keep_unknown_fields);
}

/// For fields whose absence means all, so that the controller can tell one that lost its value.
fn keep_nulls(schema: &mut Value, names: &[&str]) {
    for name in names {
        schema["properties"][name]["nullable"] = true.into();
    }
}

fn resource(group: &str, global: bool) -> Value {
    let spec = spec_schema(global);
    let mut status = schema_of::<Status>();
    status["required"] = json!(["size"]);
    status["default"] = json!({"size": 0, "observedGeneration": NEVER_OBSERVED});
    status["properties"]["serviceAccount"]["required"] = json!(["name", "namespace"]);
    if !global {
        drop_property(&mut status, "selectedTenants");
        drop_property(&mut status, "namespaces");
    }
    let (kind, short, scope, description) = if global {
        (
            GLOBAL_KIND,
            "gtr",
            "Cluster",
            "Replicates objects into the namespaces of selected tenants.",
        )
    } else {
        (
            TENANT_KIND,
            "tr",
            "Namespaced",
            "Replicates objects into the namespaces of its own tenant.",
        )
    };
    // Beside Capsule, the plain short names must keep meaning Capsule's kinds.
    let short = if group == CAPSULE_GROUP {
        short.to_owned()
    } else {
        format!("r{short}")
    };
    let schema = json!({
        "description": description,
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": spec, "status": status},
    });
    let condition = |name: &str, kind: &str, field: &str| {
        let path = format!(r#".status.conditions[?(@.type=="{kind}")].{field}"#);
        json!({"name": name, "type": "string", "jsonPath": path})
    };
    let count = |name: &str, field: &str| json!({"name": name, "type": "integer", "jsonPath": format!(".status.replicas.{field}")});
    let wide = |mut column: Value| {
        column["priority"] = 1.into();
        column
    };
    let columns = vec![
        json!({"name": "Items", "type": "integer", "jsonPath": ".status.size"}),
        condition("Ready", READY, "status"),
        condition("Status", READY, "reason"),
        json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}),
        condition("Cordoned", CORDONED, "status"),
        condition("Prune-Held", PRUNE_HELD, "status"),
        count("Failed", "failed"),
        wide(count("Ready-Replicas", "ready")),
        wide(condition("Message", READY, "message")),
    ];
    definition(group, kind, &short, scope, schema, columns)
}

fn definition(
    group: &str,
    kind: &str,
    short: &str,
    scope: &str,
    schema: Value,
    columns: Vec<Value>,
) -> Value {
    let singular = kind.to_lowercase();
    let mut version = json!({
        "name": VERSION,
        "served": true,
        "storage": true,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    });
    if !columns.is_empty() {
        version["additionalPrinterColumns"] = columns.into();
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{singular}s.{group}")},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {
                "kind": kind,
                "listKind": format!("{kind}List"),
                "plural": format!("{singular}s"),
                "singular": singular,
                "shortNames": [short],
            },
            "versions": [version],
        },
    })
}

fn schema_of<T: JsonSchema>() -> Value {
    let mut schema = SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(StructuralSchemaRewriter)
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value();
    tidy(&mut schema);
    schema
}

/// Without `nullable` the server drops a null, as it does under Capsule's CRDs.
fn tidy(schema: &mut Value) {
    let Some(node) = schema.as_object_mut() else {
        return;
    };
    node.remove("nullable");
    node.remove("title");
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    node.get_mut("items").map(tidy);
    let Some(Value::Object(properties)) = node.get_mut("properties") else {
        return;
    };
    properties.values_mut().for_each(tidy);
    if properties.contains_key("matchExpressions") {
        properties.values_mut().for_each(drop_descriptions);
        // A selector merged from two managers would mean what neither wrote.
        schema["x-kubernetes-map-type"] = "atomic".into();
        keep_nulls(schema, &["matchLabels", "matchExpressions"]);
        schema["properties"]["matchLabels"]["additionalProperties"]["nullable"] = true.into();
    }
}

/// `kubectl explain` needs no second copy of Kubernetes' own text on selectors.
fn drop_descriptions(schema: &mut Value) {
    if let Some(node) = schema.as_object_mut() {
        node.remove("description");
        node.values_mut().for_each(drop_descriptions);
    }
}

fn drop_property(schema: &mut Value, name: &str) {
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.remove(name);
    }
}
