//! A cluster that serves the resources in Capsule's API group and in ours.

use std::path::PathBuf;
use std::process::Output;
use std::sync::atomic::{AtomicBool, Ordering};

use e2e::control_plane::{CONTROLLER_NAMESPACE, CONTROLLER_USER};
use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::webhook::{Verdict, Webhook};

use crate::case::*;

pub const OUR_GROUP: &str = "tenant-replicator.dev";

pub fn in_our_group(resource: &Value) -> Value {
    merged(
        resource.clone(),
        json!({"apiVersion": format!("{OUR_GROUP}/v1beta2")}),
    )
}

/// With Capsule's group as `crds` define it, and the garbage collector that an orphaning delete needs.
pub async fn start_plane(crds: &[PathBuf]) -> ControlPlane {
    let crds = [crds, &[tools::repository("crds/beside-capsule")]].concat();
    let mut plane = ControlPlane::builder().crds(&crds).start().await;
    plane.start_controller_manager();
    plane
}

pub async fn start_beside(plane: &ControlPlane) -> Controller {
    let args = [
        "--api-group",
        OUR_GROUP,
        "--source-grace",
        "1s",
        "--leader-elect",
        "--leader-elect-namespace",
        CONTROLLER_NAMESPACE,
    ];
    plane.controller().args(args).start().await
}

pub fn migrate_command(
    plane: &ControlPlane,
    token: &str,
    args: &[&str],
) -> tokio::process::Command {
    let mut command = isolated(tools::controller_binary());
    command
        .args(["migrate", "--kubeconfig"])
        .arg(plane.kubeconfig(token))
        .args(args);
    command.into()
}

/// What the command printed, as `Err` if it failed.
pub async fn migrate_as(
    plane: &ControlPlane,
    token: &str,
    args: &[&str],
) -> Result<String, String> {
    let output = migrate_command(plane, token, args).output().await;
    let Output {
        status,
        stdout,
        stderr,
    } = output.expect("the binary starts");
    let text = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    if status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

pub async fn migrate(plane: &ControlPlane, args: &[&str]) -> String {
    let result = migrate_as(plane, &plane.admin_token, args).await;
    result.unwrap_or_else(|text| panic!("migrate {args:?} failed:\n{text}"))
}

pub async fn assert_migrate_refuses(plane: &ControlPlane, args: &[&str], cause: &str) {
    let text = migrate_as(plane, &plane.admin_token, args)
        .await
        .expect_err("a refusal");
    assert!(text.contains(cause), "{text}");
}

/// For a cause that takes a moment to arise, or a short `--timeout` that may end a run too early.
pub async fn run_until_refused(plane: &ControlPlane, args: &[&str], cause: &str) {
    eventually(cause, async || {
        match migrate_as(plane, &plane.admin_token, args).await {
            Err(text) if text.contains(cause) => Ok(()),
            other => Err(other),
        }
    })
    .await;
}

/// Writes are slow, as behind many webhooks, and Capsule's webhook is late to see its resource go.
pub async fn assert_a_move_raises_no_failure(plane: &ControlPlane) {
    let case = Case::seen_on(plane, "quiet", true).await;
    let ours = in_our_group(
        &case
            .ready(&case.settings_resource("main", &[("a", "1")]))
            .await,
    );
    let is_first = AtomicBool::new(true);
    let hook = Webhook::install(plane, "quiet-1", move |request| {
        if request["dryRun"] == true || request["userInfo"]["username"] != CONTROLLER_USER {
            Verdict::Allow
        } else if is_first.swap(false, Ordering::Relaxed) {
            Verdict::Refuse(
                "resource settings is managed by a global capsule replication quiet-main".into(),
            )
        } else {
            std::thread::sleep(Duration::from_millis(2500));
            Verdict::Allow
        }
    })
    .await;
    let mut versions = case.watch(&Kind::of(&ours).all()).await;
    migrate(plane, &["--apply", "quiet-main"]).await;
    hook.remove(&case).await;
    for version in versions.drain() {
        if key_of(&version.object) == "quiet-main" {
            assert_ne!(
                condition(&version.object, "Ready")["status"],
                "False",
                "{}",
                version.object
            );
        }
    }
    let mut events = case.list(&EVENT.within("quiet-1")).await;
    events.retain(|event| {
        event["type"] == "Warning" && event["involvedObject"]["name"] == "settings"
    });
    assert_eq!(events, [] as [Value; 0]);
}

/// `arrived` has the spec that `original` had, its namesake is gone, and no trace of the move is left.
pub async fn assert_moved(case: &Case, original: &Value, arrived: &Value, left: &Value) {
    let live = case.wait_ready(arrived).await;
    assert_eq!(live["spec"], original["spec"]);
    assert_eq!(
        live["metadata"]["annotations"].get("tenant-replicator.dev/migrating"),
        None
    );
    case.assert_absent(Kind::of(left), &key_of(left)).await;
}

/// Moves copies, an adopted object, a dependant and a TenantResource to our group and back.
/// Some controller must serve each group.
pub async fn assert_round_trip_keeps_every_replica(plane: &ControlPlane) {
    let case = Case::seen_on(plane, "trip", true).await;
    let source = |version| config_map("trip-system/copied", &[("v", version)]);
    case.apply_all(&[
        source("1"),
        config_map("trip-1/adopted", &[("theirs", "0")]),
    ])
    .await;
    let dependant = case.resource_named("adopter", json!([raw_map("adopted", &[("ours", "1")])]));
    let resources = [
        case.resource(json!([copy_of(CONFIG_MAP, "trip-system/copied")])),
        adopting(depending_on("trip-main", dependant)),
        case.other_kind()
            .resource_named("own", json!([generated_map("made", "a: b")])),
    ];
    let mut originals = Vec::new();
    for resource in &resources {
        originals.push(case.ready(resource).await);
    }
    let mut changes = case.watch(&CONFIG_MAP.within("trip-1")).await;
    let names = ["--apply", "trip-main", "trip-adopter", "trip-0/trip-own"];

    migrate(plane, &names).await;
    for (resource, original) in resources.iter().zip(&originals) {
        assert_moved(&case, original, &in_our_group(resource), resource).await;
    }
    case.apply(&source("2")).await;
    let copy = case.wait_data("trip-1/copied", json!({"v": "2"})).await;
    assert_eq!(
        claims(&copy),
        [format!(
            "created {OUR_GROUP}/GlobalTenantResource/trip-main ConfigMap trip-1/copied"
        )]
    );
    assert_eq!(elements(&copy["metadata"]["ownerReferences"]).len(), 0);

    migrate(plane, &[&names[..], &["--back"]].concat()).await;
    for (resource, original) in resources.iter().zip(&originals) {
        assert_moved(&case, original, resource, &in_our_group(resource)).await;
    }
    for name in ["copied", "made"] {
        let replica = case.read(CONFIG_MAP, &case.key(1, name)).await;
        assert_created(&replica);
        assert!(
            claims(&replica)
                .iter()
                .all(|claim| !claim.contains(OUR_GROUP)),
            "{replica}"
        );
    }
    case.apply(&source("3")).await;
    request_pass(&case, &resources[0]).await;
    case.wait_data_everywhere("copied", json!({"v": "3"})).await;

    for event in changes.drain() {
        assert_eq!(event.change, "MODIFIED", "{}", event.object);
        if key_of(&event.object) == "trip-1/adopted" {
            assert_eq!(event.object["data"], json!({"theirs": "0", "ours": "1"}));
        }
    }
    for resource in &resources {
        case.remove(resource).await;
    }
    case.assert_absent_everywhere(CONFIG_MAP, "copied").await;
    case.assert_absent_everywhere(CONFIG_MAP, "made").await;
    assert_eq!(case.data("trip-1/adopted").await, json!({"theirs": "0"}));
}

/// Ours writes nothing beside a namesake, and never touches what Capsule's other resources made.
pub async fn assert_capsules_replicas_are_left_alone(plane: &ControlPlane) {
    let case = Case::seen_on(plane, "beside", true).await;
    let capsules = case.settings_resource("main", &[("by", "capsule")]);
    case.ready(&capsules).await;
    let before = case.read(CONFIG_MAP, "beside-1/settings").await;

    let blocks = json!([raw_map("settings", &[("by", "us")]), raw_map("extra", &[])]);
    let namesake = in_our_group(&case.resource(blocks));
    case.apply(&namesake).await;
    let held = case
        .wait_until(&namesake, |live| !condition(live, "Ready").is_null())
        .await;
    assert_ne!(condition(&held, "Ready")["status"], "True");
    case.assert_stays_absent(CONFIG_MAP, "beside-1/extra").await;
    case.remove(&namesake).await;

    let rival = forcing(adopting(case.settings_resource("rival", &[("by", "us")])));
    case.fails(&in_our_group(&rival), "applying of 3 resources failed")
        .await;
    case.remove(&in_our_group(&rival)).await;
    assert_eq!(case.read(CONFIG_MAP, "beside-1/settings").await, before);

    let separate = case.resource_named("separate", json!([raw_map("separate", &[])]));
    case.ready(&in_our_group(&separate)).await;
    assert_created(&case.read(CONFIG_MAP, "beside-1/separate").await);
}
