//! Misspelt and empty fields, as the tools that users have deliver them.

use std::path::Path;

use e2e::prelude::*;
use e2e::process::Scratch;

use crate::support::*;

const TOOLS: usize = 4;
const GUARD: &str = "kubectl apply -f config/default/field-guard.yaml";

/// A resource that gives the Secret `<name>-system/key` to the tenant `name`.
async fn giving_a_key(api: &Client, name: &str) -> Value {
    api.add_tenant(name, 1).await;
    let source = format!("{name}-system/key");
    api.apply(&secret(&source, &[("a", "1")])).await;
    global_resource(name, json!([copy_of(SECRET, &source)]))
}

/// Each tool's command line that applies `resource`, nulls and all.
fn deliveries(files: &Scratch, resource: &Value) -> [String; TOOLS] {
    let name = key_of(resource);
    std::fs::create_dir_all(files.path().join("templates")).unwrap();
    files.write(
        "Chart.yaml",
        "{apiVersion: v2, name: given, version: 1.0.0}",
    );
    let file = files.write("templates/resource.yaml", resource.to_string());
    let [file, chart] = [&*file, files.path()].map(Path::display);
    [
        format!("kubectl apply -f {file}"),
        format!("kubectl apply --server-side -f {file}"),
        format!("helm upgrade --install {name} {chart}"),
        // As Helm 3 does it.
        format!("helm upgrade --install {name} {chart} --server-side=false"),
    ]
}

fn with_field(resource: &Value, parent: &str, key: &str, value: Value) -> Value {
    let mut resource = resource.clone();
    resource.pointer_mut(parent).expect(parent)[key] = value;
    resource
}

async fn wait_for_guard(plane: &ControlPlane) {
    run(plane, GUARD);
    eventually("the policy to be in force", async || {
        let misspelt = with_spec(global_resource("probe", json!([])), json!({"probe": 1}));
        dry_run(&plane.admin, &misspelt).await.is_err()
    })
    .await;
}

async fn dry_run(api: &Client, resource: &Value) -> Result<Value, ApiError> {
    let collection = match resource["kind"] == TENANT_RESOURCE.name {
        true => "namespaces/default/tenantresources",
        false => "globaltenantresources",
    };
    let path = format!("/apis/capsule.clastix.io/v1beta2/{collection}?dryRun=All");
    api.request("POST", &path, Some((e2e::client::JSON, resource)))
        .await
}

#[tokio::test]
async fn an_empty_value_spreads_no_secret_whichever_tool_applies_it() {
    let plane = ControlPlane::start().await;
    let (api, files) = (&plane.admin, Scratch::new());
    let _controller = plane.controller().start().await;
    let good = giving_a_key(api, "blank").await;
    let (spec, item) = ("/spec", "/spec/resources/0/namespacedItems/0");
    let labels = |labels| json!({"matchLabels": labels});
    let slips = [
        (spec, "tenantSelector", labels(json!({"plan": null}))),
        (
            spec,
            "tenantSelector",
            labels(json!({"team": "blank", "plan": null})),
        ),
        (spec, "tenantSelector", labels(json!(null))),
        (spec, "namespaces", json!({"names": null})),
        (item, "selector", labels(json!({"share": null}))),
        (item, "keys", json!(null)),
        (item, "name", json!(null)),
    ];
    for (at, (parent, key, value)) in slips.into_iter().enumerate() {
        for tool in 0..TOOLS {
            let mut resource = with_field(&good, parent, key, value.clone());
            resource["metadata"]["name"] = format!("blank-{at}-{tool}").into();
            run(&plane, &deliveries(&files, &resource)[tool]);
            api.wait_failed(&resource, &format!(".{key}")).await;
        }
    }
    assert_eq!(api.get(SECRET, "blank-0/key").await, None);

    // Only kubectl's annotation tells these two apart.
    let emptied = with_field(&good, spec, "tenantSelector", labels(json!(null)));
    run(&plane, &deliveries(&files, &emptied)[0]);
    api.wait_failed(&good, "matchLabels is empty").await;
    let all = with_field(&good, spec, "tenantSelector", json!({}));
    run(&plane, &deliveries(&files, &all)[0]);
    api.wait_present(SECRET, "blank-0/key").await;
    api.wait_ready(&good).await;

    for tool in 0..TOOLS {
        let good = giving_a_key(api, &format!("edited-{tool}")).await;
        run(&plane, &deliveries(&files, &good)[tool]);
        api.wait_ready(&good).await;
        let emptied = with_field(&good, spec, "tenantSelector", labels(json!({"team": null})));
        run(&plane, &deliveries(&files, &emptied)[tool]);
        api.wait_failed(&good, "spec.tenantSelector.matchLabels")
            .await;
    }
}

#[tokio::test]
async fn a_misspelt_field_is_refused_by_the_controller_and_then_by_the_guard() {
    let plane = ControlPlane::start().await;
    let (api, files) = (&plane.admin, Scratch::new());
    let _controller = plane.controller().start().await;
    let good = giving_a_key(api, "typo").await;
    apply_ready(api, &good, 1).await;
    let item = "/spec/resources/0/namespacedItems/0";
    let stored = with_field(&good, item, "key", json!([{"from": "a"}]));
    api.apply(&stored).await;
    api.wait_failed(&good, "did you mean keys?").await;

    wait_for_guard(&plane).await;
    let mut misspelt = with_field(&good, "/spec", "tenantSelecter", json!({}));
    misspelt["metadata"]["name"] = "new".into();
    for line in deliveries(&files, &misspelt) {
        let refusal = failure(&mut as_admin(&plane, &line));
        assert!(
            refusal.contains("unknown field: spec.tenantSelecter"),
            "{refusal}"
        );
    }

    api.delete(GLOBAL_TENANT_RESOURCE, "typo").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "typo").await;
    assert_eq!(api.get(SECRET, "typo-0/key").await, None);
}

/// A value with every field of `schema`. Each object's pointer goes to `objects`.
fn filled(schema: &Value, pointer: String, objects: &mut Vec<String>) -> Value {
    if let Some(fields) = schema["properties"].as_object() {
        objects.push(pointer.clone());
        let fields = fields.iter();
        return fields
            .map(|(key, inner)| (key, filled(inner, format!("{pointer}/{key}"), objects)))
            .collect();
    }
    match schema["type"].as_str() {
        Some("array") => json!([filled(&schema["items"], pointer + "/0", objects)]),
        Some("object") => json!({"any": "a"}),
        Some("boolean") => json!(true),
        Some(_) if pointer.ends_with("/share") => json!("5%"),
        Some(_) => schema["enum"].get(0).cloned().unwrap_or(json!("a")),
        None => json!(1),
    }
}

#[tokio::test]
async fn the_guard_knows_exactly_the_fields_of_the_crds_and_leaves_capsules_alone() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    wait_for_guard(&plane).await;
    let crds = ["globaltenantresources", "tenantresources"]
        .map(|it| read_manifests(&tools::repository(&format!("crds/{it}.yaml"))).remove(0));
    let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
    let full = |kind, crd: &Value| {
        let mut objects = Vec::new();
        let spec = filled(crd.pointer(spec).unwrap(), "/spec".into(), &mut objects);
        (object(kind, "full", json!({"spec": spec})), objects)
    };
    let kinds = [
        full(GLOBAL_TENANT_RESOURCE, &crds[0]),
        full(TENANT_RESOURCE, &crds[1]),
    ];
    // Every field of any object is tried on each object that lacks it.
    let mut fields = serde_json::Map::new();
    for pointer in &kinds[0].1 {
        let object = kinds[0].0.pointer(pointer).unwrap();
        fields.extend(object.as_object().unwrap().clone());
    }
    for (resource, objects) in &kinds {
        dry_run(api, resource).await.unwrap();
        for pointer in objects {
            let known = resource.pointer(pointer).unwrap();
            for (key, value) in fields.iter().filter(|(key, _)| known.get(key).is_none()) {
                let path = format!(
                    "{}.{key}",
                    pointer[1..].replace("/0", "[]").replace('/', ".")
                );
                let wrong = with_field(resource, pointer, key, value.clone());
                let refusal = dry_run(api, &wrong).await.expect_err(&path);
                assert!(refusal.message.contains(&path), "{path}: {refusal}");
            }
        }
    }

    let mut capsules = crds[0].clone();
    let closed = json!({"type": "object", "properties": {
        "resources": {"type": "array", "items": {"type": "string"}},
        "settings": {"type": "object", "default": {}},
        "dryRun": {"type": "boolean", "default": false},
    }});
    *capsules.pointer_mut(spec).unwrap() = closed;
    plane.install_crds(&[capsules]).await;
    eventually("the newer default to pass", async || {
        let stored = dry_run(api, &global_resource("newer", json!([]))).await;
        stored.is_ok_and(|stored| stored["spec"]["dryRun"] == false)
    })
    .await;
}
