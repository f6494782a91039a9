//! A TenantResource neither inherits nor holds an object that a global resource created.

use crate::rig::*;

const NAMES: [&str; 2] = ["pull", "token"];

#[derive(Clone, Copy, PartialEq)]
enum Squatter {
    WithRights,
    WithoutRights,
    Cordoned,
}

/// Applies a TenantResource that wants only a label on these Secrets, and waits until it is seen.
async fn squat(rig: &Rig, squatter: Squatter, names: &[&str]) -> Value {
    let home = &rig.targets[0];
    if squatter != Squatter::WithoutRights {
        rig.empower(home).await;
    }
    let label = |name: &&str| object(SECRET, name, set_labels(json!({"mine": "yes"})));
    let items: Vec<_> = names.iter().map(label).collect();
    let key = format!("{home}/squatter");
    let resource = tenant_resource(&key, json!([raw_items(&items)]));
    let cordoned = squatter == Squatter::Cordoned;
    rig.api
        .apply(&with_spec(resource.clone(), json!({"cordoned": cordoned})))
        .await;
    if cordoned {
        let seen = |live: &Value| condition(live, "Cordoned")["status"] == "True";
        rig.api.wait_for(TENANT_RESOURCE, &key, seen).await
    } else {
        rig.api.wait_failed(&resource, "").await
    }
}

/// Replicates a pull secret and an opaque one, and returns the replicas.
async fn replicate(rig: &Rig) -> Vec<Value> {
    let [pull, token] = NAMES.map(|name| rig.source(name));
    let login = secret(&pull, &[(".dockerconfigjson", r#"{"auths":{"a":{}}}"#)]);
    let sources = [
        typed(login, "kubernetes.io/dockerconfigjson"),
        secret(&token, &[("value", "one")]),
    ];
    rig.api.apply_all(&sources).await;
    let blocks = [copy_of(SECRET, &pull), copy_of(SECRET, &token)];
    apply_ready(&rig.api, &with_blocks(rig.copier(), &blocks), 2).await;
    let replicas = rig.api.list(&SECRET.within(&rig.targets[0])).await;
    assert_eq!(replicas.len(), 2);
    replicas
}

async fn delete_the_global_resource(rig: &Rig) {
    rig.api.delete(GLOBAL_TENANT_RESOURCE, &rig.name).await;
    rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, &rig.name).await;
}

async fn assert_objects_go_with_the_global_resource(name: &str, squatter: Squatter) {
    let rig = Rig::new(name, 1).await;
    let _controller = rig.start(&[]).await;
    replicate(&rig).await;
    squat(&rig, squatter, &NAMES).await;

    delete_the_global_resource(&rig).await;
    rig.stays_exactly(&Contents::default()).await;
}

#[tokio::test]
async fn an_object_that_a_cordoned_tenant_resource_wants_goes_with_the_global_one() {
    assert_objects_go_with_the_global_resource("revoked", Squatter::Cordoned).await;
}

#[tokio::test]
async fn an_object_that_a_tenant_resource_without_rights_wants_goes_with_the_global_one() {
    assert_objects_go_with_the_global_resource("powerless", Squatter::WithoutRights).await;
}

#[tokio::test]
async fn a_tenant_resource_with_rights_makes_its_own_object_once_the_global_one_is_gone() {
    let rig = Rig::new("successor", 1).await;
    let _controller = rig.start(&[]).await;
    let replicas = replicate(&rig).await;
    let squatter = squat(&rig, Squatter::WithRights, &NAMES).await;

    delete_the_global_resource(&rig).await;
    rig.api.wait_ready(&squatter).await;
    for before in &replicas {
        let live = rig.api.get(SECRET, &key_of(before)).await.unwrap();
        assert_ne!(uid(&live), uid(before));
        assert_eq!(live["data"], Value::Null);
        assert_eq!(live["metadata"]["labels"]["mine"], "yes");
    }
}

#[tokio::test]
async fn an_object_that_a_global_resource_drops_is_not_kept_for_a_tenant_resource() {
    let rig = Rig::new("unkept", 1).await;
    let _controller = rig.start(&[]).await;
    replicate(&rig).await;
    squat(&rig, Squatter::WithoutRights, &NAMES).await;

    let emptied = rig.api.apply(&rig.resource("unkept", raw_items(&[]))).await;
    rig.wait_exactly(&Contents::default()).await;
    rig.api.wait_ready(&emptied).await;
}

#[tokio::test]
async fn a_tenant_resource_does_not_block_the_rotation_of_an_immutable_replica() {
    let rig = Rig::new("sealed", 1).await;
    let source = rig.source("regcred");
    let sealed = |value| {
        merged(
            secret(&source, &[("value", value)]),
            // A copy is mutable, but its type is not.
            json!({"immutable": true, "type": format!("example.com/{value}")}),
        )
    };
    rig.api.create(&sealed("one")).await;
    let _controller = rig.start(&[]).await;
    apply_ready(&rig.api, &rig.copier(), 1).await;

    for (squatter, value) in [
        (Squatter::WithoutRights, "two"),
        (Squatter::WithRights, "three"),
        (Squatter::Cordoned, "four"),
    ] {
        squat(&rig, squatter, &["regcred"]).await;
        rig.api.delete(SECRET, &source).await;
        rig.api.create(&sealed(value)).await;
        rig.wait_copies(value).await;
        rig.api.wait_ready(&rig.copier()).await;
    }
}

#[tokio::test]
async fn a_forged_status_that_is_read_at_the_start_prunes_nothing_outside_the_tenant() {
    let rig = Rig::new("forgery", 1).await;
    rig.empower(&rig.targets[0]).await;
    let namespaces = [rig.targets[0].as_str(), "forgery-system"];
    for namespace in namespaces {
        let object = config_map(&format!("{namespace}/old"), &[]);
        rig.api
            .create(&labelled(
                object,
                json!({"capsule.clastix.io/resources": "0"}),
            ))
            .await;
    }
    let resource = tenant_resource("forgery-0/forger", json!([raw(SECRET, "own", "one")]));
    rig.api.apply(&resource).await;
    let listed = namespaces.map(|namespace| json!({"version": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "old"}));
    let status = json!({"status": {"size": 2, "processedItems": listed}});
    rig.api
        .patch_status(TENANT_RESOURCE, &key_of(&resource), &status)
        .await;
    let _controller = rig.start(&["--source-grace=0s"]).await;
    rig.api.wait_absent(CONFIG_MAP, "forgery-0/old").await;
    rig.api.delete(TENANT_RESOURCE, &key_of(&resource)).await;
    rig.api
        .wait_absent(TENANT_RESOURCE, &key_of(&resource))
        .await;
    assert!(
        rig.api
            .get(CONFIG_MAP, "forgery-system/old")
            .await
            .is_some()
    );
}
