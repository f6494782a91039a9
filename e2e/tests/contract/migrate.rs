//! `migrate` and the mode beside Capsule. A second controller, in the default mode, stands in for
//! Capsule; `capsule::peer` repeats the essentials with the real one.

use std::process::Stdio;

use e2e::control_plane::CONTROLLER_USER;
use e2e::prelude::*;
use e2e::webhook::{Verdict, Webhook};
use tokio::sync::OnceCell;

use crate::case::*;
use crate::two_groups::*;

async fn plane() -> &'static ControlPlane {
    static CLUSTER: OnceCell<(ControlPlane, [Controller; 2])> = OnceCell::const_new();
    let start = async || {
        let plane = start_plane(&["crds", "crds/standalone"].map(tools::repository)).await;
        let controllers = [plane.controller().start().await, start_beside(&plane).await];
        (plane, controllers)
    };
    &CLUSTER.get_or_init(start).await.0
}

/// A tenant with one Ready resource, `<name>-main`, in Capsule's group.
async fn served(plane: &ControlPlane, name: &str) -> (Case, Value) {
    let case = Case::seen_on(plane, name, true).await;
    let live = case
        .ready(&case.settings_resource("main", &[("a", "1")]))
        .await;
    (case, live)
}

#[tokio::test]
async fn beside_capsule_its_replicas_are_left_alone() {
    let plane = plane().await;
    assert_capsules_replicas_are_left_alone(plane).await;
}

#[tokio::test]
async fn a_round_trip_keeps_every_replica() {
    let plane = plane().await;
    assert_round_trip_keeps_every_replica(plane).await;
}

#[tokio::test]
async fn a_move_raises_no_failure() {
    let plane = plane().await;
    assert_a_move_raises_no_failure(plane).await;
}

#[tokio::test]
async fn a_source_that_the_copy_could_not_read_stops_a_move_and_one_that_the_user_cannot_does_not()
{
    let crds = ["crds", "crds/standalone"].map(tools::repository);
    let plane = start_plane(&crds).await;
    let _controllers = [plane.controller().start().await, start_beside(&plane).await];
    let case = Case::seen_on(&plane, "unread", true).await;
    case.apply_all(&[
        secret("unread-system/token", &[]),
        secret("unread-1/token", &[]),
    ])
    .await;
    let resource = case.resource(json!([copy_of(SECRET, "unread-system/token")]));
    case.fails(&resource, "cannot be adopted").await;
    let powerless = ["--global-default-service-account", "unread-1/default"];
    assert_migrate_refuses(&plane, &powerless, "unread-1:default\" cannot get").await;

    let rules = json!({"rules": [
        {"apiGroups": ["capsule.clastix.io", OUR_GROUP, "apiextensions.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]},
    ]});
    let binding = cluster_role_binding("mover", "mover", "mover");
    case.apply_all(&[object(CLUSTER_ROLE, "mover", rules), binding])
        .await;
    case.wait_allowed("mover", json!({"resource": "namespaces", "verb": "list"}))
        .await;
    let text = migrate(&plane, &["--as", "mover"]).await;
    assert!(text.contains("the replicas are not checked"), "{text}");
}

#[tokio::test]
async fn a_preview_lists_the_steps_and_changes_nothing() {
    let plane = plane().await;
    let (case, live) = served(plane, "preview").await;
    let text = migrate(plane, &["preview-main"]).await;
    for part in [
        "GlobalTenantResource preview-main",
        "create a copy",
        "--apply",
    ] {
        assert!(text.contains(part), "{text}");
    }
    assert_eq!(
        case.read(GLOBAL_TENANT_RESOURCE, "preview-main").await,
        live
    );
    case.assert_absent(Kind::of(&in_our_group(&live)), "preview-main")
        .await;
}

#[tokio::test]
async fn a_namespace_selects_its_tenant_resources_only_and_a_second_run_does_nothing() {
    let plane = plane().await;
    let (case, global) = served(plane, "by-namespace").await;
    let own = case.other_kind().resource(json!([raw_map("own", &[])]));
    let original = case.ready(&own).await;
    let args = ["--apply", "-n", "by-namespace-0"];
    migrate(plane, &args).await;
    assert_moved(&case, &original, &in_our_group(&own), &own).await;
    assert_eq!(
        case.read(GLOBAL_TENANT_RESOURCE, "by-namespace-main").await,
        global
    );
    assert!(migrate(plane, &args).await.contains("Nothing to move"));
}

#[tokio::test]
async fn a_remove_that_nobody_wrote_is_not_trusted_after_a_move() {
    const DEFAULTED: &str = "tenant-replicator.dev/defaulted-remove";
    let plane = plane().await;
    let case = Case::seen_on(plane, "defaulted", true).await;
    let block = merged(
        raw_map("settings", &[]),
        json!({"policy": {"deletion": "Remove"}}),
    );
    let marked = json!({"metadata": {"annotations": {DEFAULTED: "true"}}});
    let live = case
        .ready(&merged(case.resource(json!([block])), marked))
        .await;
    migrate(plane, &["--apply", "defaulted-main"]).await;
    let moved = case
        .read(Kind::of(&in_our_group(&live)), "defaulted-main")
        .await;
    assert_eq!(moved["metadata"]["annotations"][DEFAULTED], "true");
}

/// A token that may read, and make only the first `writes` kinds of write that a move needs.
async fn token_for(case: &Case, back: bool, writes: usize) -> String {
    let (capsule, ours) = ("capsule.clastix.io", OUR_GROUP);
    let (from, to) = if back {
        (ours, capsule)
    } else {
        (capsule, ours)
    };
    let plural = "globaltenantresources";
    let rule = |group, resource, verb| json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]});
    let needed = [
        rule("*", "*", "get"),
        rule("*", "*", "list"),
        rule(to, plural, "create"),
        rule(to, "globaltenantresources/status", "patch"),
        rule(from, plural, "patch"),
        rule(from, plural, "delete"),
    ];
    let (role, account) = (
        format!("{}-{back}", case.name),
        case.source(&back.to_string()),
    );
    case.apply_all(&[
        object(SERVICE_ACCOUNT, &account, json!({})),
        object(CLUSTER_ROLE, &role, json!({"rules": needed[..2 + writes]})),
        cluster_role_binding(&role, &role, &user_of(&account)),
    ])
    .await;
    let token = case.service_account_token(&account).await;
    let client = case.with_token(&token);
    eventually("the rights", async || {
        client.try_get(TENANT, &case.name).await
    })
    .await;
    token
}

/// Stops a move at the write after the first `writes`, by lacking the right to make it.
async fn interrupt(plane: &ControlPlane, case: &Case, back: bool, writes: usize) {
    let token = token_for(case, back, writes).await;
    let name = format!("{}-main", case.name);
    let mut args = vec!["--apply", &name];
    args.extend(back.then_some("--back"));
    let text = migrate_as(plane, &token, &args)
        .await
        .expect_err("a right is missing");
    assert!(
        text.contains("forbidden") && text.contains("again to continue"),
        "{text}"
    );
}

#[tokio::test]
async fn a_move_that_was_interrupted_at_any_step_is_continued() {
    let plane = plane().await;
    let continued = async |writes| {
        let (case, capsules) = served(plane, &format!("resumed-{writes}")).await;
        let (ours, name) = (in_our_group(&capsules), key_of(&capsules));
        let uids = case.uids(CONFIG_MAP, "settings").await;
        interrupt(plane, &case, false, writes).await;
        migrate(plane, &["--apply", &name]).await;
        assert_moved(&case, &capsules, &ours, &capsules).await;
        interrupt(plane, &case, true, writes).await;
        migrate(plane, &["--apply", "--back", &name]).await;
        assert_moved(&case, &capsules, &capsules, &ours).await;
        assert_eq!(case.uids(CONFIG_MAP, "settings").await, uids);
    };
    futures::future::join_all((1..=4).map(continued)).await;
}

#[tokio::test]
async fn a_move_that_was_interrupted_is_undone_by_the_other_direction() {
    let plane = plane().await;
    let (case, capsules) = served(plane, "undone").await;
    let uids = case.uids(CONFIG_MAP, "settings").await;
    interrupt(plane, &case, false, 3).await;
    let released = case.read(GLOBAL_TENANT_RESOURCE, "undone-main").await;
    assert_eq!(released["spec"]["pruningOnDelete"], false);
    migrate(plane, &["--apply", "--back", "undone-main"]).await;
    assert_moved(&case, &capsules, &capsules, &in_our_group(&capsules)).await;
    assert_eq!(case.uids(CONFIG_MAP, "settings").await, uids);
}

#[tokio::test]
async fn a_move_whose_copy_is_not_ready_fails_on_every_run_until_it_is() {
    let plane = plane().await;
    let case = Case::seen_on(plane, "unready", true).await;
    let taken = case.create(&config_map("unready-1/settings", &[])).await;
    let resource = case.settings_resource("main", &[("a", "1")]);
    let original = case.fails(&resource, "cannot be adopted").await;
    let (args, cause) = (
        ["--apply", "--timeout", "3s", "unready-main"],
        "not everything is Ready",
    );
    run_until_refused(plane, &args, cause).await;
    assert_migrate_refuses(plane, &args, cause).await;
    case.remove(&taken).await;
    migrate(plane, &["--apply", "unready-main"]).await;
    assert_moved(&case, &original, &in_our_group(&resource), &resource).await;
}

#[tokio::test]
async fn without_the_old_controller_a_move_needs_the_flag_and_warns_of_a_lost_account() {
    let crds = ["crds", "crds/standalone"].map(tools::repository);
    let plane = start_plane(&crds).await;
    let mut old_controller = plane.controller().start().await;
    let case = Case::seen_on(&plane, "stopped", false).await;
    let resource = case.settings_resource("main", &[("a", "1")]);
    let original = case.ready(&resource).await;
    let uids = case.uids(CONFIG_MAP, "settings").await;
    old_controller.kill();
    let account = json!({"serviceAccount": {"namespace": "capsule-system", "name": "capsule"}});
    case.patch_status(
        TENANT_RESOURCE,
        &key_of(&resource),
        &json!({"status": account}),
    )
    .await;
    let _ours = start_beside(&plane).await;

    let preview = migrate(&plane, &[]).await;
    assert!(
        preview.contains("acts as capsule-system/capsule"),
        "{preview}"
    );
    let hint = "--old-controller-stopped";
    run_until_refused(&plane, &["--apply", "--timeout", "3s"], hint).await;
    migrate(&plane, &["--apply", hint]).await;
    assert_moved(&case, &original, &in_our_group(&resource), &resource).await;
    assert_eq!(case.uids(CONFIG_MAP, "settings").await, uids);
}

#[tokio::test]
async fn a_closed_pipe_neither_stops_a_move_nor_is_reported() {
    let plane = plane().await;
    let (case, capsules) = served(plane, "piped").await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = migrate_command(plane, &plane.admin_token, &["--apply", "piped-main"]);
    let child = command
        .stdout(writer)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(0), &[][..])
    );
    assert_moved(&case, &capsules, &in_our_group(&capsules), &capsules).await;
}

#[tokio::test]
async fn resources_that_belong_together_are_not_separated() {
    let plane = plane().await;
    let (case, main) = served(plane, "tied").await;
    let sharing = case.settings_resource("sharing", &[("b", "2")]);
    case.ready(&sharing).await;
    assert_migrate_refuses(
        plane,
        &["--apply", "tied-main"],
        "shares ConfigMap tied-0/settings",
    )
    .await;
    case.remove(&sharing).await;

    case.ready(&depending_on(
        "tied-main",
        case.resource_named("dependant", json!([])),
    ))
    .await;
    assert_migrate_refuses(plane, &["--apply", "tied-main"], "is a dependency of").await;
    assert_migrate_refuses(plane, &["--apply", "tied-dependant"], "depends on").await;
    case.assert_absent(Kind::of(&in_our_group(&main)), "tied-main")
        .await;
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause() {
    let plane = plane().await;
    let (case, _) = served(plane, "unlike").await;
    case.apply(&in_our_group(
        &case.settings_resource("main", &[("a", "2")]),
    ))
    .await;
    let keys = case.resource_named(
        "keys",
        json!([generated(r#"{{ getHostByName "ca" 365 }}"#)]),
    );
    case.apply(&keys).await;
    for (args, cause) in [
        (
            &["--apply", "unlike-main"][..],
            "differs at spec.resources[0].rawItems[0].data.a",
        ),
        (
            &["--apply", "unlike-keys"],
            "could not serve it: error running generator",
        ),
        (
            &["nonesuch"],
            "GlobalTenantResource nonesuch exists in neither",
        ),
        (
            &["--api-group", "example.com"],
            "globaltenantresources.example.com is not installed",
        ),
        (
            &["--api-group", "capsule.clastix.io"],
            "--api-group must name",
        ),
        (&["--timeout", "0s"], "more than zero"),
    ] {
        assert_migrate_refuses(plane, args, cause).await;
    }
}

#[tokio::test]
async fn nothing_is_given_up_while_no_controller_serves_the_other_group() {
    let plane = plane().await;
    let unserved = "unserved.example.com";
    let crds = read_manifests(&tools::repository("crds/beside-capsule"));
    let renamed = |crd: &Value| serde_json::from_str(&crd.to_string().replace(OUR_GROUP, unserved));
    let crds: Result<Vec<Value>, _> = crds.iter().map(renamed).collect();
    plane.install_crds(&crds.unwrap()).await;

    let (case, live) = served(plane, "unserved").await;
    let args = [
        "--apply",
        "--api-group",
        unserved,
        "--timeout",
        "1s",
        "unserved-main",
    ];
    assert_migrate_refuses(plane, &args, "is a controller running").await;
    assert_eq!(
        case.read(GLOBAL_TENANT_RESOURCE, "unserved-main").await,
        live
    );

    let api_version = format!("{unserved}/v1beta2");
    let large = merged(
        case.resource_named("large", json!([])),
        json!({"apiVersion": api_version}),
    );
    case.apply(&large).await;
    let entry = json!({"version": "v1", "kind": "Secret", "name": "n".repeat(200)});
    let truncated = json!({"status": {"size": 10_000, "processedItems": [entry]}});
    case.patch_status(Kind::of(&large), "unserved-large", &truncated)
        .await;
    let args = ["--back", "--api-group", unserved, "unserved-large"];
    assert_migrate_refuses(plane, &args, "10000 entries would not fit").await;
}

#[tokio::test]
async fn a_write_that_would_be_refused_stops_a_move_before_anything_changes() {
    let plane = plane().await;
    let (case, live) = served(plane, "refused").await;

    let _webhook = Webhook::install(plane, "refused-1", |request| {
        let ours = request["object"]["metadata"]["annotations"]
            .to_string()
            .contains(&format!("{OUR_GROUP}/Global"));
        match ours && request["userInfo"]["username"] == CONTROLLER_USER {
            true => Verdict::Refuse("no such annotations here".into()),
            false => Verdict::Allow,
        }
    })
    .await;
    for args in [&["refused-main"][..], &["--apply", "refused-main"]] {
        let text = migrate_as(plane, &plane.admin_token, args)
            .await
            .expect_err("a refusal");
        for part in [
            "ConfigMap refused-1/settings",
            "no such annotations here",
            "--skip-dry-runs",
        ] {
            assert!(text.contains(part), "{text}");
        }
    }
    assert_eq!(
        case.read(GLOBAL_TENANT_RESOURCE, "refused-main").await,
        live
    );
    case.assert_absent(Kind::of(&in_our_group(&live)), "refused-main")
        .await;
    let text = migrate(plane, &["refused-main", "--skip-dry-runs"]).await;
    assert!(text.contains("Add --apply"), "{text}");
}

#[tokio::test]
async fn a_shared_object_that_a_status_leaves_out_still_ties_two_resources() {
    let crds = ["crds", "crds/standalone"].map(tools::repository);
    let plane = start_plane(&crds).await;
    let mut controller = start_beside(&plane).await;
    let case = Case::on(&plane, "cut", true).await;
    let [main, sharing] = [("main", "a"), ("sharing", "b")]
        .map(|(name, key)| in_our_group(&case.settings_resource(name, &[(key, "1")])));
    apply_ready(&case, &main, 3).await;
    apply_ready(&case, &sharing, 3).await;
    controller.kill();
    let cut = json!({"status": {"processedItems": []}});
    case.patch_status(Kind::of(&sharing), "cut-sharing", &cut)
        .await;
    assert_migrate_refuses(
        &plane,
        &["--back", "cut-main"],
        "shares ConfigMap cut-0/settings",
    )
    .await;
}
