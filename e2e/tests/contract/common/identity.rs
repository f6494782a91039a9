//! The account that a resource acts as.

use e2e::control_plane::CONTROLLER_NAMESPACE;
use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn a_global_resource_without_an_account_reports_the_controllers() {
    let case = Case::global("itself").await;
    let live = case.ready(&case.settings_resource("main", &[])).await;
    let own = json!({"namespace": CONTROLLER_NAMESPACE, "name": "controller"});
    assert_eq!(live["status"]["serviceAccount"], own);
}

#[tokio::test]
async fn a_tenant_resource_reports_its_named_account_or_else_default() {
    let case = Case::tenant("whoami").await;
    case.grant("writer", &[], WRITE).await;
    let plain = case.settings_resource("main", &[]);
    let named = case.acting_as("writer", plain.clone());
    for (resource, name) in [(&plain, "default"), (&named, "writer"), (&plain, "default")] {
        let live = case.ready(resource).await;
        let account = json!({"namespace": case.home(), "name": name});
        assert_eq!(live["status"]["serviceAccount"], account);
    }
}

#[tokio::test]
async fn an_account_that_may_not_write_creates_nothing() {
    for_both_kinds("read-only", async |case| {
        case.grant("reader", &[], READ).await;
        let resource = case.acting_as("reader", case.settings_resource("main", &[]));
        case.fails(&resource, "applying of").await;
        case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
    })
    .await;
}

#[tokio::test]
async fn an_account_that_may_not_read_gets_neither_sources_nor_context() {
    for_both_kinds("blind", async |case| {
        case.apply(&context_secret(&case.source("hidden"))).await;
        case.grant("writer", &["create", "patch"], WRITE).await;
        for (name, block) in [
            ("context", counting_secrets_of(&case.home())),
            ("copied", copy_of(SECRET, &case.source("hidden"))),
        ] {
            let resource = case.acting_as("writer", case.resource_named(name, json!([block])));
            case.fails(&resource, "forbidden").await;
        }
        case.assert_absent_everywhere(CONFIG_MAP, "count").await;
        case.assert_absent(SECRET, &case.key(1, "hidden")).await;
    })
    .await;
}

#[tokio::test]
async fn a_deletion_waits_for_an_account_that_may_delete() {
    for_both_kinds("stuck", async |case| {
        case.grant("keeper", &[], &["get", "create", "patch"]).await;
        let resource = case.settings_resource("main", &[("a", "1")]);
        case.ready(&resource).await;
        case.ready(&case.acting_as("keeper", resource.clone()))
            .await;
        case.delete(Kind::of(&resource), &key_of(&resource)).await;
        case.wait_failed(&resource, "pruning of 3 resources failed")
            .await;
        case.wait_data_everywhere("settings", json!({"a": "1"}))
            .await;

        case.edit(&resource, json!({"spec": {"serviceAccount": null}}))
            .await;
        case.wait_absent(Kind::of(&resource), &key_of(&resource))
            .await;
        case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
    })
    .await;
}
