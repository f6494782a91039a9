use serde_json::{Value, json};

use crate::plan::{
    TargetPlan,
    testing::{World, applied, compiled, config_map},
};

fn world() -> World {
    World::new(&[
        ("solar-a", "solar"),
        ("solar-b", "solar"),
        ("wind-a", "wind"),
        ("zone", ""),
    ])
}

fn copies(reference: Value) -> Value {
    json!({"resources": [{"namespacedItems": [reference]}]})
}

fn failures(plan: &TargetPlan) -> Vec<&str> {
    plan.failures
        .iter()
        .map(|failure| &*failure.message)
        .collect()
}

/// Replicas in a cluster carry these exact marks. A change here would rewrite or disown them all.
#[test]
fn the_stored_marks_keep_their_format() {
    let labels = json!({"share": "yes", "team": "a", "argocd.argoproj.io/instance": "x"});
    let mut world = world().with_secret(
        json!({"namespace": "zone", "name": "regcred", "labels": labels, "finalizers": ["x"]}),
    );
    let spec = compiled(
        "pull-secrets",
        copies(
            json!({"kind": "Secret", "namespace": "zone", "selector": {"matchLabels": {"share": "yes"}}}),
        ),
    );
    let object = applied(&spec, &world.plan(&spec, "solar-a").items[0], true);
    assert_eq!(
        object["metadata"]["managedFields"][0]["manager"],
        "32jvux6bbvgr0/solar-a/solar/replica/"
    );
    assert_eq!(object["metadata"]["finalizers"], Value::Null);
    assert_eq!(
        object["metadata"]["labels"],
        json!({"team": "a", "projectcapsule.dev/created-by": "replications", "projectcapsule.dev/managed-by": "replications"})
    );
    assert_eq!(
        object["metadata"]["annotations"],
        json!({
            "claim.tenant-replicator.dev/e287ea875796f190": "created capsule.clastix.io/GlobalTenantResource/pull-secrets Secret solar-a/regcred",
            "item.tenant-replicator.dev/7151cc5ca92309ec": "afdb4f46463398f562ec75fc2da8e0b5 Secret zone/regcred",
        })
    );
}

#[test]
fn of_two_sources_with_one_name_the_one_outside_tenants_wins_and_neither_is_overwritten() {
    let mut world = world()
        .with_secret(json!({"namespace": "solar-b", "name": "regcred"}))
        .with_secret(json!({"namespace": "zone", "name": "regcred"}));
    let from = |namespace| json!({"kind": "Secret", "namespace": namespace});
    let both = json!({"resources": [{"namespacedItems": [from("solar-b"), from("zone")]}]});
    let spec = compiled("all", both);
    let plan = world.plan(&spec, "wind-a");
    assert_eq!(
        &*plan.clashes[0].message,
        "Secret solar-b/regcred clashes with Secret zone/regcred, which wins"
    );
    assert!(
        applied(&spec, &plan.items[0], true)
            .to_string()
            .contains(" Secret zone/regcred")
    );
    assert!(world.plan(&spec, "solar-b").items.is_empty());
}

#[test]
fn a_failing_item_leaves_its_siblings_and_marks_the_plan_incomplete() {
    let unknown = json!({"apiVersion": "v1", "kind": "Unknown", "metadata": {"name": "a"}});
    let plan = world().plan(
        &compiled(
            "mixed",
            json!({"resources": [{"rawItems": [unknown, config_map("b")]}]}),
        ),
        "solar-a",
    );
    assert_eq!(
        failures(&plan),
        ["unknown kind (spec.resources[0].rawItems[0])"]
    );
    assert_eq!((plan.items.len(), plan.incomplete.len()), (1, 1));
}

#[test]
fn a_tenant_resource_reaches_no_other_tenant() {
    let mut world = world().with_secret(json!({"namespace": "wind-a", "name": "regcred"}));
    let spec = compiled(
        "solar-a/steal",
        copies(json!({"kind": "Secret", "namespace": "wind-a"})),
    );
    let plan = world.plan(&spec, "solar-b");
    assert!(
        plan.items.is_empty()
            && failures(&plan)[0].starts_with("cross-namespace selection is not allowed: wind-a")
    );
    assert!(
        spec.target(&world.cluster, "wind-a").is_none()
            && spec.target(&world.cluster, "zone").is_none()
    );
}

#[test]
fn the_resync_period_is_kept_between_a_second_and_a_year() {
    for (period, seconds) in [
        ("1ns", Some(1)),
        ("90s", Some(90)),
        ("18446744073000000000s", Some(31_536_000)),
        ("0s", None),
    ] {
        let spec = compiled("main", json!({"resources": [], "resyncPeriod": period}));
        assert_eq!(
            spec.resync.map(|period| period.as_secs()),
            seconds,
            "{period}"
        );
    }
}
