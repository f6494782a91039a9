//! What happens around an upgrade, and what must come of it. The checks are on the replicas that
//! the old release wrote, in the namespaces `stays` and `leaves`.

use e2e::audit::Mark;
use e2e::prelude::*;

use crate::scene::{CONTENT, Scene};

/// While no controller runs, one namespace joins the tenant and one leaves it.
pub async fn change_namespaces(plane: &ControlPlane, scene: Scene) {
    let api = &plane.admin;
    api.add_namespace(&scene.name("joins"), scene.tenant).await;
    api.create_all(Scene::tenants_own(&scene.name("joins")))
        .await;
    let leave = json!({"metadata": {"labels": {TENANT_LABEL: null}, "ownerReferences": null}});
    api.patch(NAMESPACE, &scene.name("leaves"), &leave).await;
}

pub async fn take_up(plane: &ControlPlane, scene: Scene) {
    let api = &plane.admin;
    // The recorded status is Ready already. One that names the new namespace is this controller's.
    let [base, extra, _, local] = scene.resources();
    for resource in [base, extra, local] {
        api.wait_for(Kind::of(&resource), &key_of(&resource), |live| {
            let serves = |suffix| {
                entries(live)
                    .iter()
                    .any(|e| e["namespace"] == scene.name(suffix))
            };
            condition(live, "Ready")["status"] == "True" && serves("joins") && !serves("leaves")
        })
        .await;
    }
    // Only the stored marks can tell what to prune here.
    wait_until_cleared(api, &scene.name("leaves")).await;
    consistently(
        Duration::from_secs(2),
        "no write to a replica",
        async || {
            let writes = writes_to_kept_replicas(plane, scene);
            if writes.is_empty() {
                Ok(())
            } else {
                Err(writes)
            }
        },
    )
    .await;
}

pub async fn rotate(plane: &ControlPlane, scene: Scene) {
    let api = &plane.admin;
    let source = api.apply(&scene.pull_secret("created", "second")).await;
    let rotated = &source["data"][".dockerconfigjson"];
    for (name, key) in [("created", ".dockerconfigjson"), ("generated", "config")] {
        let replica = scene.name(&format!("stays/{name}"));
        api.wait_for(SECRET, &replica, |live| live["data"][key] == *rotated)
            .await;
    }
    let writes = eventually("the audit log to catch up", async || {
        Some(writes_to_kept_replicas(plane, scene)).filter(|writes| writes.len() >= 2)
    })
    .await;
    assert_eq!(writes, ["patch secrets created", "patch secrets generated"]);
}

/// `base` keeps its first block, and so only the Secret `created`.
pub async fn drop_blocks(plane: &ControlPlane, scene: Scene) {
    let api = &plane.admin;
    let key = |name: &str| scene.name(&format!("stays/{name}"));
    let shared = async |kind| api.get(kind, &key("shared")).await.unwrap();
    let before = [shared(SECRET).await, shared(CONFIG_MAP).await];
    assert_eq!(before.each_ref().map(claims), [2, 2]);

    let [base, ..] = scene.resources();
    let edit = json!({"spec": {"resources": [base["spec"]["resources"][0]]}});
    api.patch(Kind::of(&base), &key_of(&base), &edit).await;

    api.wait_absent(SECRET, &key("generated")).await;
    wait_until_given_back(api, &scene.name("stays")).await;
    let left_to_extra = [before[0]["data"].clone(), json!({"extra": "kept"})];
    for (old, data) in before.iter().zip(left_to_extra) {
        let live = api
            .wait_for(Kind::of(old), &key("shared"), |live| claims(live) == 1)
            .await;
        assert_eq!(live["metadata"]["uid"], old["metadata"]["uid"]);
        assert_eq!(live["data"], data);
    }
    api.wait_ready(&base).await;
    assert!(api.get(SECRET, &key("created")).await.is_some());
}

pub async fn delete_resources(plane: &ControlPlane, scene: Scene) {
    let api = &plane.admin;
    let role = scene.name("reader");
    assert!(api.get(CLUSTER_ROLE, &role).await.is_some());
    for resource in scene.resources() {
        let (kind, key) = (Kind::of(&resource), key_of(&resource));
        let live = api.wait_ready(&resource).await;
        assert_eq!(live["metadata"]["finalizers"], json!([FINALIZER]));
        api.delete(kind, &key).await;
        api.wait_absent(kind, &key).await;
    }
    assert_eq!(api.get(CLUSTER_ROLE, &role).await, None);
    wait_until_cleared(api, &scene.name("stays")).await;
}

/// Every write since the control plane started, refused ones and those that changed nothing too.
fn writes_to_kept_replicas(plane: &ControlPlane, scene: Scene) -> Vec<String> {
    let writes = plane
        .audit()
        .since(Mark::default())
        .writes()
        .matching(|request| {
            CONTENT.iter().any(|kind| kind.plural() == request.resource)
                && (request.namespace == scene.name("stays")
                    || request.name == scene.name("reader"))
        });
    let mut writes: Vec<_> = (writes.iter())
        .map(|request| format!("{} {} {}", request.verb, request.resource, request.name))
        .collect();
    writes.sort();
    writes
}

fn claims(object: &Value) -> usize {
    let annotations = object["metadata"]["annotations"].as_object();
    let keys = annotations.into_iter().flat_map(|all| all.keys());
    keys.filter(|key| key.starts_with("claim.tenant-replicator.dev/"))
        .count()
}

/// The adopted objects are there, as they were before their adoption.
async fn wait_until_given_back(api: &Client, namespace: &str) {
    let unset = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null});
    for own in Scene::tenants_own(namespace) {
        api.wait_for(Kind::of(&own), &key_of(&own), |live| {
            merged(live.clone(), json!({"metadata": unset})) == own
        })
        .await;
    }
}

/// Nothing is left but the tenant's own objects.
async fn wait_until_cleared(api: &Client, namespace: &str) {
    wait_until_given_back(api, namespace).await;
    for name in ["created", "shared", "generated"] {
        api.wait_absent(SECRET, &format!("{namespace}/{name}"))
            .await;
    }
    for name in ["shared", "local"] {
        api.wait_absent(CONFIG_MAP, &format!("{namespace}/{name}"))
            .await;
    }
}
