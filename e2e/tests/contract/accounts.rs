//! Impersonation: the least rights that work, a warm cache, and the defaults.

use e2e::capsule::CAPSULE_CONFIGURATION;
use e2e::prelude::*;

use crate::case::*;

const READ_AND_WRITE: &[&str] = &["get", "list", "create", "patch", "delete"];

async fn wait_token(case: &Case, key: &str, token: &str) {
    let current = |copy: &Value| secret_value(copy, "token").as_deref() == Some(token);
    case.wait_for(SECRET, key, current).await;
}

#[tokio::test]
async fn an_account_without_watch_follows_rotations_and_makes_every_write() {
    for_both_kinds("minimal", async |case| {
        let source = |token| {
            labelled(
                secret(&case.source("regcred"), &[("token", token)]),
                json!({"share": "yes"}),
            )
        };
        case.apply(&source("one")).await;
        case.grant("minimal", READ_AND_WRITE, &[]).await;
        let block = copies_of(SECRET, &case.home(), json!({"share": "yes"}));
        let resource = case.acting_as("minimal", case.resource(json!([block])));
        let audit = case.audit().await;
        let mark = audit.mark();
        case.ready(&resource).await;

        let copy = case.key(1, "regcred");
        case.apply(&source("two")).await;
        wait_token(&case, &copy, "two").await;
        case.delete(SECRET, &copy).await;
        wait_token(&case, &copy, "two").await;
        case.remove(&resource).await;
        case.assert_absent(SECRET, &copy).await;

        let writes = audit.since(mark).on("secrets").writes();
        let writes = writes.matching(|request| request.namespace == case.namespace(1));
        assert!(writes.len() >= 4, "{writes:?}");
        for write in writes.iter() {
            assert_eq!(write.impersonated, user_of(&case.source("minimal")));
        }
    })
    .await;
}

#[tokio::test]
async fn a_warm_cache_lends_no_rights() {
    for_both_kinds("warm", async |case| {
        case.apply(&context_secret(&case.source("private"))).await;
        let privileged = counting_secrets_of(&case.home());
        case.ready(&case.resource_named("privileged", json!([privileged])))
            .await;

        case.grant("blind", &[], WRITE).await;
        let leak = generated_map("leak", r#"v: "{{ range .found }}{{ .data.k }}{{ end }}""#);
        let resource = case.resource(json!([with_secrets_of(&case.home(), leak)]));
        case.fails(&case.acting_as("blind", resource), "forbidden")
            .await;
        case.assert_absent_everywhere(CONFIG_MAP, "leak").await;
    })
    .await;
}

#[tokio::test]
async fn a_revoked_account_gets_no_later_value_and_loses_no_replica() {
    let case = Case::global("revoked").await;
    let source = case.apply(&context_secret(&case.source("private"))).await;
    case.grant("reader", READ, WRITE).await;
    let value = generated_map(
        "value",
        r#"v: "{{ range .found }}{{ .data.k | b64dec }}{{ end }}""#,
    );
    let resource = case.resource(json!([with_secrets_of(&case.home(), value)]));
    let resource = case.acting_as("reader", resource);
    case.ready(&resource).await;

    case.revoke_secrets("reader").await;
    case.edit(&source, json!({"data": {"k": base64("later")}}))
        .await;
    case.wait_failed(&resource, "forbidden").await;
    case.add_namespace(&case.namespace(3), &case.name).await;
    case.assert_data_stays(&case.key(1, "value"), json!({"v": "v"}))
        .await;
    case.assert_absent(CONFIG_MAP, &case.key(3, "value")).await;

    case.grant("reader", READ, WRITE).await;
    case.wait_data_everywhere("value", json!({"v": "later"}))
        .await;
}

#[tokio::test]
async fn a_tenant_resource_never_has_the_controllers_rights() {
    let case = Case::tenant("powerless").await;
    // Only the default account of the first namespace was given rights.
    let resource = tenant_resource(&case.key(1, "main"), json!([raw_map("settings", &[])]));
    let live = case.fails(&resource, "forbidden").await;
    let account = json!({"namespace": "powerless-1", "name": "default"});
    assert_eq!(live["status"]["serviceAccount"], account);
    case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
}

async fn wait_account(case: &Case, resource: &Value, key: &str) {
    let (namespace, name) = key.split_once('/').unwrap();
    let account = json!({"namespace": namespace, "name": name});
    case.wait_until(resource, |live| live["status"]["serviceAccount"] == account)
        .await;
}

#[tokio::test]
async fn default_accounts_come_from_the_capsule_configuration_and_else_from_flags() {
    let plane = ControlPlane::start().await;
    let cluster_scoped = json!({"spec": {"scope": "Cluster"}});
    plane
        .install_crds(&[merged(open_crd(CAPSULE_CONFIGURATION), cluster_scoped)])
        .await;
    let _controller = (plane.controller())
        .args([
            "--global-default-service-account",
            "defaults-system/flagged",
        ])
        .args(["--tenant-default-service-account", "flagged"])
        .args(["--capsule-configuration", "ours"])
        .start()
        .await;
    let global = Case::on(&plane, "defaults", true).await;
    let tenant = global.other_kind();
    let everyone = user_of("defaults-system/flagged");
    global
        .apply(&cluster_role_binding("flagged", "cluster-admin", &everyone))
        .await;
    let ours = global.resource(json!([raw_map("global", &[("v", "1")])]));
    let theirs = tenant.resource(json!([raw_map("tenant", &[])]));
    global.ready(&ours).await;
    tenant.fails(&theirs, &user_of("defaults-0/flagged")).await;
    wait_account(&global, &ours, "defaults-system/flagged").await;

    let configuration = |name, impersonation| {
        object(
            CAPSULE_CONFIGURATION,
            name,
            json!({"spec": {"impersonation": impersonation}}),
        )
    };
    let complete = configuration(
        "ours",
        json!({
            "globalDefaultServiceAccount": "default",
            "globalDefaultServiceAccountNamespace": "defaults-0",
            "tenantDefaultServiceAccount": "default",
        }),
    );
    let unrelated = configuration(
        "default",
        json!({"tenantDefaultServiceAccount": "unrelated"}),
    );
    global.apply_all(&[complete.clone(), unrelated]).await;
    wait_account(&global, &ours, "defaults-0/default").await;
    wait_account(&tenant, &theirs, "defaults-0/default").await;
    tenant.wait_ready(&theirs).await;

    global
        .apply(&configuration(
            "ours",
            json!({"globalDefaultServiceAccount": "default"}),
        ))
        .await;
    global
        .wait_failed(&ours, "globalDefaultServiceAccount")
        .await;
    let changed = global.resource(json!([raw_map("global", &[("v", "2")])]));
    global.fails(&changed, "globalDefaultServiceAccount").await;
    global
        .assert_data_stays("defaults-1/global", json!({"v": "1"}))
        .await;

    // Having no account to act as is no reason to stay in another tenant's namespace.
    global.add_tenant("defaults-next", 0).await;
    let owned_by = async |tenant: &str| {
        let patch =
            json!({"metadata": {"labels": {TENANT_LABEL: tenant}, "ownerReferences": null}});
        global.patch(NAMESPACE, "defaults-2", &patch).await
    };
    owned_by("defaults-next").await;
    global.wait_absent(CONFIG_MAP, "defaults-2/global").await;
    owned_by("defaults").await;

    global.remove(&complete).await;
    global
        .wait_data_everywhere("global", json!({"v": "2"}))
        .await;
    wait_account(&global, &ours, "defaults-system/flagged").await;
}
