//! Replicas that Capsule left behind become ours in place.

use e2e::prelude::*;

use crate::case::*;

/// Capsule's binary is called `manager`, and so are its updates.
const CAPSULE: &str = "manager";

fn source(case: &Case, data: &[(&str, &str)]) -> Value {
    labelled(
        secret(&case.source("regcred"), data),
        json!({"share": "yes"}),
    )
}

pub fn sharing_secrets(case: &Case) -> Value {
    case.resource(json!([copies_of(
        SECRET,
        &case.home(),
        json!({"share": "yes"})
    )]))
}

const FIRST: &[(&str, &str)] = &[("token", "one"), ("retired", "x")];

/// The copies in the tenant, and one whose source is gone.
fn left_behind(case: &Case) -> impl Iterator<Item = String> {
    case.keys("regcred")
        .into_iter()
        .chain([case.key(1, "stale")])
}

/// Writes a resource, its status and its replicas as Capsule 0.7.2 leaves them.
pub async fn leave_as_0_7_2(case: &Case) {
    let capsule = case.with_manager(CAPSULE);
    case.apply(&source(case, FIRST)).await;
    let finalizer = json!({"metadata": {"finalizers": [LEGACY_FINALIZER]}});
    let resource = case.create(&merged(sharing_secrets(case), finalizer)).await;
    let mut listed = Vec::new();
    for key in left_behind(case) {
        let marks = json!({"metadata": {
            "labels": {LEGACY_LABEL: "0", TENANT_LABEL: case.name, "share": "yes"},
            "annotations": {TENANT_LABEL: case.name},
        }});
        capsule.create(&merged(secret(&key, FIRST), marks)).await;
        let (namespace, name) = key.split_once('/').unwrap();
        listed.push(
            json!({"apiVersion": "v1", "kind": "Secret", "namespace": namespace, "name": name}),
        );
    }
    // `size` is unknown to the old CRD, which drops it, and required by the newer ones.
    let status = json!({"size": 0, "selectedTenants": [case.name], "processedItems": listed});
    capsule
        .patch_status(
            GLOBAL_TENANT_RESOURCE,
            &key_of(&resource),
            &json!({"status": status}),
        )
        .await;
}

/// `home` is a namespace, or `Cluster`.
fn manager_prefix(home: &str, resource_name: &str) -> String {
    let mut hash = (format!("{home}\0{resource_name}").bytes())
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
    let mut digits = String::new();
    while hash > 0 {
        digits.insert(0, char::from_digit((hash % 36) as u32, 36).unwrap());
        hash /= 36;
    }
    digits
}

/// The same as Capsule 0.14 leaves them.
async fn leave_as_0_14(case: &Case) {
    case.apply(&source(case, FIRST)).await;
    let finalizer = json!({"metadata": {"finalizers": [FINALIZER]}});
    let resource = case.create(&merged(sharing_secrets(case), finalizer)).await;
    let name = key_of(&resource);
    let owner = json!({
        "apiVersion": resource["apiVersion"], "kind": resource["kind"],
        "name": name, "uid": resource["metadata"]["uid"],
    });
    let marks = json!({"metadata": {
        "labels": {CREATED_BY: "replications", MANAGED_BY: "replications"},
        "ownerReferences": [owner],
    }});
    let mut listed = Vec::new();
    for key in left_behind(case) {
        let (namespace, object) = key.split_once('/').unwrap();
        let manager = format!(
            "{}/{namespace}/{}/replica/",
            manager_prefix("Cluster", &name),
            case.name
        );
        case.with_manager(&manager)
            .apply(&secret(&key, FIRST))
            .await;
        let marker = case.with_manager("projectcapsule.dev/resource/controller");
        marker.patch(SECRET, &key, &marks).await;
        listed.push(json!({
            "version": "v1", "kind": "Secret", "namespace": namespace, "name": object,
            "tenant": case.name, "origin": "replica",
            "status": {"type": "Ready", "status": "True", "created": true},
        }));
    }
    let status = json!({"status": {"size": listed.len(), "processedItems": listed}});
    case.with_manager(CAPSULE)
        .patch_status(GLOBAL_TENANT_RESOURCE, &name, &status)
        .await;
}

/// The replicas keep `uids`, follow a rotation that drops a key, and are pruned in the end.
pub async fn assert_taken_over(case: &Case, resource: &Value, uids: &[Value]) {
    let live = case.wait_ready(resource).await;
    assert_eq!(live["metadata"]["finalizers"], json!([FINALIZER]));
    case.wait_absent(SECRET, &case.key(1, "stale")).await;
    case.apply(&source(case, &[("token", "two")])).await;
    for key in case.keys("regcred") {
        let rotated = |copy: &Value| copy["data"] == json!({"token": base64("two")});
        let copy = case.wait_for(SECRET, &key, rotated).await;
        assert_created(&copy);
        assert_eq!(claims(&copy).len(), 1);
        assert_eq!(labels_of(&copy).get(LEGACY_LABEL), None);
        assert_eq!(
            elements(&copy["metadata"]["ownerReferences"]),
            [] as [Value; 0]
        );
    }
    assert_eq!(case.uids(SECRET, "regcred").await, uids);
    case.remove(resource).await;
    case.assert_absent_everywhere(SECRET, "regcred").await;
}

#[tokio::test]
async fn replicas_of_capsule_0_7_2_and_0_14_are_taken_over_in_place() {
    let plane = ControlPlane::start().await;
    let (old, new) = (
        Case::on(&plane, "old", true).await,
        Case::on(&plane, "new", true).await,
    );
    leave_as_0_7_2(&old).await;
    leave_as_0_14(&new).await;
    let (old_uids, new_uids) = (
        old.uids(SECRET, "regcred").await,
        new.uids(SECRET, "regcred").await,
    );
    // Listed by Capsule, but replaced since by somebody's own Secret.
    let bystander = Case::on(&plane, "bystander", true).await;
    leave_as_0_7_2(&bystander).await;
    let own = secret(&bystander.key(1, "stale"), &[]);
    bystander.remove(&own).await;
    let own = bystander.create(&own).await;

    let _controller = plane
        .controller()
        .args(["--source-grace", "1s"])
        .start()
        .await;
    assert_taken_over(&old, &sharing_secrets(&old), &old_uids).await;
    assert_taken_over(&new, &sharing_secrets(&new), &new_uids).await;
    bystander.remove(&sharing_secrets(&bystander)).await;
    assert_eq!(bystander.read(SECRET, &key_of(&own)).await, own);
}

#[tokio::test]
async fn a_tenant_resource_loses_what_it_added_to_a_global_replica_and_can_be_deleted() {
    let plane = ControlPlane::start().await;
    let case = Case::on(&plane, "mixed", true).await;
    leave_as_0_14(&case).await;
    let mut locals = Vec::new();
    for (index, name) in ["staying", "leaving"].into_iter().enumerate() {
        let addition = secret(&case.key(index, "regcred"), &[(name, "x")]);
        let local = (case.other_kind()).resource_named(name, json!([{"rawItems": [addition]}]));
        let local = merged(local, json!({"metadata": {"finalizers": [FINALIZER]}}));
        case.create(&local).await;
        let prefix = manager_prefix("mixed-0", &format!("mixed-{name}"));
        let manager = format!("{prefix}/mixed-{index}/mixed/0/raw-0/");
        case.with_manager(&manager).apply(&addition).await;
        let entry = json!({
            "version": "v1", "kind": "Secret", "namespace": case.namespace(index), "name": "regcred",
            "status": {"type": "Ready", "status": "True", "created": true},
        });
        let status = json!({"status": {"size": 1, "processedItems": [entry]}});
        case.with_manager(CAPSULE)
            .patch_status(TENANT_RESOURCE, &key_of(&local), &status)
            .await;
        locals.push(key_of(&local));
    }
    case.delete(TENANT_RESOURCE, &locals[1]).await;

    let _controller = plane.controller().start().await;
    case.wait_absent(TENANT_RESOURCE, &locals[1]).await;
    let cleaned = |live: &Value| live["data"].get("staying").is_none();
    case.wait_for(SECRET, "mixed-0/regcred", cleaned).await;
}
