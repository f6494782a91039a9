//! `dependsOn`, cordons and requests, where they go beyond Capsule's.

use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn a_dependency_cycle_is_reported_and_heals_when_it_is_cut() {
    let case = Case::global("cycle").await;
    let plain = |name| case.resource_named(name, json!([raw_map(name, &[])]));
    let (a, b) = (
        depending_on("cycle-b", plain("a")),
        depending_on("cycle-a", plain("b")),
    );
    case.apply_all(&[a.clone(), b.clone()]).await;
    for resource in [&a, &b] {
        case.wait_failed(resource, "dependency cycle").await;
    }
    case.assert_absent_everywhere(CONFIG_MAP, "a").await;

    case.ready(&plain("b")).await;
    case.wait_ready(&a).await;
    case.fails(
        &depending_on("cycle-self", plain("self")),
        "dependency cycle",
    )
    .await;
}

#[tokio::test]
async fn a_resource_that_was_always_cordoned_releases_no_dependant() {
    let case = Case::global("never-ran").await;
    let base = case.resource_named("base", json!([raw_map("base", &[])]));
    case.apply(&with_spec(base.clone(), json!({"cordoned": true})))
        .await;
    let live = case
        .wait_until(&base, |live| {
            condition(live, "Cordoned")["status"] == "True"
        })
        .await;
    assert_ne!(condition(&live, "Ready")["status"], "True");

    let dependant = depending_on("never-ran-base", case.settings_resource("main", &[]));
    case.fails(&dependant, "dependency never-ran-base not ready")
        .await;
    case.add_namespace(&case.namespace(3), &case.name).await;
    case.assert_stays_absent(CONFIG_MAP, &case.key(3, "settings"))
        .await;
    case.assert_absent(CONFIG_MAP, &case.key(3, "base")).await;

    case.ready(&base).await;
    case.wait_present(CONFIG_MAP, &case.key(3, "settings"))
        .await;
}

#[tokio::test]
async fn a_cordon_keeps_the_last_verdict() {
    let case = Case::global("verdict").await;
    let failing = case.resource(json!([generated("{{ broken")]));
    case.fails(&failing, "error running generator").await;
    case.edit(&failing, json!({"spec": {"cordoned": true}}))
        .await;
    let live = case
        .wait_until(&failing, |live| {
            condition(live, "Cordoned")["status"] == "True"
        })
        .await;
    assert_eq!(condition(&live, "Ready")["status"], "False");
}

#[tokio::test]
async fn a_dependant_waits_only_where_its_dependency_failed() {
    let case = Case::global("locally").await;
    let obstacle = case.create(&config_map(&case.key(1, "base"), &[])).await;
    let base = case.resource_named("base", json!([raw_map("base", &[])]));
    case.fails(&base, "applying of 1 resources failed").await;
    let dependant = depending_on("locally-base", case.settings_resource("main", &[]));
    case.fails(&dependant, "dependency locally-base not ready")
        .await;
    case.wait_present(CONFIG_MAP, &case.key(2, "settings"))
        .await;
    case.assert_stays_absent(CONFIG_MAP, &case.key(1, "settings"))
        .await;

    case.delete(CONFIG_MAP, &key_of(&obstacle)).await;
    case.wait_ready(&dependant).await;
    assert_created(&case.read(CONFIG_MAP, &case.key(1, "settings")).await);
}

#[tokio::test]
async fn in_a_new_namespace_the_dependency_is_written_first() {
    let case = Case::global("in-order").await;
    case.ready(&case.resource_named("base", json!([raw_map("base", &[])])))
        .await;
    case.ready(&depending_on(
        "in-order-base",
        case.settings_resource("main", &[]),
    ))
    .await;
    for index in 3..9 {
        let mut arrivals = case.watch(&CONFIG_MAP.within(&case.namespace(index))).await;
        case.add_namespace(&case.namespace(index), &case.name).await;
        for name in ["base", "settings"] {
            assert_eq!(key_of(&arrivals.next().await.object), case.key(index, name));
        }
    }
}

#[tokio::test]
async fn a_request_reads_the_sources_again_as_the_account() {
    let case = Case::global("again").await;
    case.apply(&context_secret(&case.source("one"))).await;
    case.grant("reader", READ, WRITE).await;
    let resource = case.resource(json!([counting_secrets_of(&case.home())]));
    let resource = case.acting_as("reader", resource);
    case.ready(&resource).await;

    case.revoke_secrets("reader").await;
    case.edit(
        &resource,
        json!({"metadata": {"annotations": {REQUESTED_AT: "now"}}}),
    )
    .await;
    case.wait_failed(&resource, "forbidden").await;
}

#[tokio::test]
async fn a_dependency_that_is_still_being_planned_releases_nobody() {
    let case = Case::global("unplanned").await;
    let dependant = depending_on("unplanned-base", case.settings_resource("main", &[]));
    case.fails(&dependant, "not found").await;
    let slow_failure =
        r#"{{ range until 300 }}{{ range until 100 }}{{ end }}{{ end }}{{ fail "late" }}"#;
    case.fails(
        &case.resource_named("base", json!([generated(slow_failure)])),
        "late",
    )
    .await;
    case.wait_failed(&dependant, "not ready").await;
    case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
}
