//! Beside a running Capsule 0.14.

use std::collections::BTreeMap;

use e2e::capsule::{Capsule, RunningCapsule};
use e2e::prelude::*;

use super::world;
use crate::case::*;
use crate::two_groups::*;

pub async fn start() -> (ControlPlane, RunningCapsule) {
    let capsule = Capsule::from_environment();
    let plane = start_plane(std::slice::from_ref(&capsule.crds)).await;
    let running = start_capsule(&capsule, &plane).await;
    (plane, running)
}

/// All that both controllers must agree on: less the server's bookkeeping, messages, our marks and
/// Capsule's owner reference.
async fn outcome(api: &Client, resource: &Value) -> BTreeMap<String, Value> {
    api.apply(resource).await;
    world::verdict(api, resource).await;
    // Capsule can fail in the pass that creates an object, and succeed in the next.
    let live = request_pass(api, resource).await;
    let summary = json!({
        "ready": condition(&live, "Ready")["status"],
        "size": live["status"]["size"],
        "tenants": live["status"]["selectedTenants"],
    });
    let mut outcome = BTreeMap::from([("status".to_owned(), summary)]);
    for entry in entries(&live) {
        let text = |field: &str| entry[field].as_str().unwrap_or_default();
        let api_version = format!("{}/{}", text("group"), text("version"));
        let kind = Kind::new(api_version.trim_start_matches('/'), text("kind"));
        let key = match entry["status"]["clusterScoped"] == true {
            true => text("name").to_owned(),
            false => format!("{}/{}", text("namespace"), text("name")),
        };
        let replica = api.get(kind, &key).await.map(comparable);
        let mut entry = merged(
            entry.clone(),
            json!({"status": {"lastApply": null, "message": null}}),
        );
        if replica.is_none() {
            // Capsule calls an object created as soon as it has tried to.
            entry = merged(entry, json!({"status": {"created": null}}));
        }
        let title = format!("{} {key} from {}", kind.name, text("origin"));
        outcome.insert(title, json!({"entry": entry, "replica": replica}));
    }
    // Capsule adds its finalizer after the status.
    if !entries(&live).is_empty() {
        api.wait_for(Kind::of(resource), &key_of(resource), has_finalizer)
            .await;
    }
    api.delete(Kind::of(resource), &key_of(resource)).await;
    api.wait_absent(Kind::of(resource), &key_of(resource)).await;
    outcome
}

fn comparable(replica: Value) -> Value {
    let mut annotations = replica["metadata"]["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    annotations.retain(|key, _| !key.starts_with(CLAIM_PREFIX) && !key.starts_with(ITEM_PREFIX));
    let metadata = json!({"labels": labels_of(&replica), "annotations": annotations, "appliers": appliers(&replica)});
    let mut content = merged(replica, json!({"status": null}));
    content["metadata"] = metadata;
    // This one ranges over a context list, which Capsule does not sort.
    if let Some(Value::String(text)) = content.pointer_mut("/data/overrides.yaml") {
        let mut lines: Vec<_> = text.lines().collect();
        lines.sort_unstable();
        *text = lines.join("\n");
    }
    content
}

/// What the published examples leave out: the template data, and several items on one object.
fn further_examples() -> [(String, Value); 2] {
    let data = "rbac: {{ .tenant.rbac | toJson | quote }}, \
        id: {{ deterministicUUID .tenant.metadata.name .namespace.metadata.name }}, \
        yaml: {{ .namespace.metadata.labels | toYaml | quote }}, \
        context: {{ .found | toJson | quote }}";
    let context = json!({"context": {"resources": [
        {"index": "found", "apiVersion": "v1", "kind": "Secret", "namespace": "harbor-system", "name": "harbor"},
    ]}});
    let documents = "---\n# nothing\n---\n{{ range $name := list \"a\" \"b\" }}\n---\n\
        {apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }}}, data: {made: 'yes'}}\n{{ end }}";
    [
        (
            "template data",
            json!([merged(generated_map("data", data), context)]),
        ),
        (
            "several items",
            json!([
                generated(documents),
                raw_map("a", &[("raw", "{{ namespace }}")])
            ]),
        ),
    ]
    .map(|(name, blocks)| (name.to_owned(), global_resource("solar", blocks)))
}

#[tokio::test]
#[ignore = "needs CAPSULE_BINARY, CAPSULE_CRDS and CAPSULE_DIR"]
async fn the_same_manifests_give_the_same_objects_entries_and_field_managers() {
    let dir = tools::input("CAPSULE_DIR");
    let (plane, _capsule) = start().await;
    let api = &plane.admin;
    world::build(&plane).await;
    let _controller = start_beside(&plane).await;
    for (tenant, size) in [("solar", 3), ("wind", 1), ("oil", 1)] {
        api.wait_for(TENANT, tenant, |live| live["status"]["size"] == size)
            .await;
    }

    let examples: Vec<_> = world::examples(&dir)
        .into_iter()
        .chain(further_examples())
        .collect();
    let outcomes = async |in_group: fn(&Value) -> Value| {
        let dependencies = world::dependencies().map(|resource| in_group(&resource));
        for dependency in &dependencies {
            api.apply(dependency).await;
            api.wait_ready(dependency).await;
        }
        let mut outcomes = BTreeMap::new();
        for (name, resource) in &examples {
            let parts = outcome(api, &in_group(resource)).await.into_iter();
            outcomes.extend(parts.map(|(part, value)| (format!("{name}: {part}"), value)));
        }
        for dependency in &dependencies {
            api.delete(Kind::of(dependency), &key_of(dependency)).await;
        }
        outcomes
    };
    let (capsules, ours) = (outcomes(Value::clone).await, outcomes(in_our_group).await);

    let mut differences = String::new();
    for part in capsules
        .keys()
        .chain(ours.keys().filter(|part| !capsules.contains_key(*part)))
    {
        let [theirs, mine] = [&capsules, &ours].map(|all| all.get(part).unwrap_or(&Value::Null));
        if theirs != mine {
            differences += &format!("{part}\n  Capsule: {theirs}\n  ours:    {mine}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
    println!(
        "{} manifests and {} parts agree",
        examples.len(),
        ours.len()
    );
}

#[tokio::test]
#[ignore = "needs CAPSULE_BINARY and CAPSULE_CRDS"]
async fn resources_move_both_ways_and_the_two_controllers_never_share_a_replica() {
    let (plane, _capsule) = start().await;
    let _controller = start_beside(&plane).await;
    assert_capsules_replicas_are_left_alone(&plane).await;
    assert_round_trip_keeps_every_replica(&plane).await;
}

#[tokio::test]
#[ignore = "needs CAPSULE_BINARY and CAPSULE_CRDS"]
async fn in_capsules_group_we_give_way_to_it_and_take_over_once_it_is_stopped() {
    let (plane, capsule) = start().await;
    let case = Case::on(&plane, "replaced", true).await;
    let source = |version| config_map("replaced-system/copied", &[("v", version)]);
    case.apply(&source("1")).await;
    let resource = case.resource(json!([copy_of(CONFIG_MAP, "replaced-system/copied")]));
    let rival = plane.controller().start().await;
    case.apply(&with_spec(
        case.settings_resource("bait", &[]),
        json!({"resyncPeriod": "1s"}),
    ))
    .await;
    rival.wait_log("--api-group").await;
    case.ready(&resource).await;
    let made = case.read(CONFIG_MAP, "replaced-1/copied").await;
    assert_eq!(claims(&made).len(), 0);
    let uids = case.uids(CONFIG_MAP, "copied").await;

    drop((rival, capsule));
    let _controller = plane.controller().start().await;
    case.apply(&source("2")).await;
    case.wait_data_everywhere("copied", json!({"v": "2"})).await;
    case.wait_for(CONFIG_MAP, "replaced-1/copied", |copy| {
        elements(&copy["metadata"]["ownerReferences"]).is_empty()
    })
    .await;
    assert_eq!(case.uids(CONFIG_MAP, "copied").await, uids);
    case.remove(&resource).await;
    case.assert_absent_everywhere(CONFIG_MAP, "copied").await;
}

#[tokio::test]
#[ignore = "needs CAPSULE_BINARY and CAPSULE_CRDS"]
async fn resources_can_be_moved_after_capsule_was_stopped() {
    let (plane, capsule) = start().await;
    let case = Case::on(&plane, "stopped", true).await;
    let resource = case.settings_resource("main", &[("a", "1")]);
    let original = case.ready(&resource).await;
    case.wait_until(&resource, has_finalizer).await;
    let uids = case.uids(CONFIG_MAP, "settings").await;
    drop(capsule);

    let _controller = start_beside(&plane).await;
    assert_migrate_refuses(
        &plane,
        &["--apply", "--timeout", "3s"],
        "--old-controller-stopped",
    )
    .await;
    migrate(&plane, &["--apply", "--old-controller-stopped"]).await;
    assert_moved(&case, &original, &in_our_group(&resource), &resource).await;
    assert_eq!(case.uids(CONFIG_MAP, "settings").await, uids);
}
