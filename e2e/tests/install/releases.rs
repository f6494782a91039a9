//! The life of a Helm release: where it may be installed, what an upgrade brings, and its end.

use std::path::PathBuf;
use std::process::Command;

use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::Scratch;

use crate::support::*;

const JOB: Kind = Kind::new("batch/v1", "Job");
const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
const SOURCE: &str = "solar-system/regcred";
const REPLICA: &str = "solar-0/regcred";

/// A copy of the chart at `path` within `folder`.
fn copy_chart(folder: &Scratch, path: &str) -> PathBuf {
    let copy = folder.path().join(path);
    std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
    output(Command::new("cp").args(["-R", "config/chart"]).arg(&copy));
    copy
}

fn chart_of(objects: &[Value]) -> Scratch {
    let chart = Scratch::new();
    let about = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0"});
    chart.write("Chart.yaml", about.to_string());
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    for (at, object) in objects.iter().enumerate() {
        chart.write(&format!("templates/{at}.yaml"), format!("{object:#}"));
    }
    chart
}

#[tokio::test]
async fn the_in_place_mode_is_not_installed_where_capsule_runs() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let leftovers = "e2e/tests/install/capsule_leftovers.yaml";
    let webhook = read_manifests(&tools::repository(leftovers)).pop().unwrap();
    let install = |flags: &str| format!("helm install {NAME} config/chart {flags}");
    // As Capsule 0.7.2 and 0.14 name it.
    for name in ["", "validating."].map(|it| format!("namespaces.{it}projectcapsule.dev")) {
        let mut webhook = webhook.clone();
        webhook["webhooks"][0]["name"] = name.into();
        api.apply(&webhook).await;
        for flags in ["", "--set mode=in-place"] {
            let refusal = failure(&mut as_admin(&plane, &install(flags)));
            assert!(refusal.contains("--set mode=beside-capsule"), "{refusal}");
        }
    }
    assert_eq!(
        api.get(SERVICE_ACCOUNT, &format!("default/{NAME}")).await,
        None
    );
    run(
        &plane,
        &install("--set mode=beside-capsule --dry-run=server"),
    );

    // The steps that replace Capsule.
    run(&plane, &install("--set replicas=0"));
    let start = format!("helm upgrade {NAME} config/chart --set replicas=2");
    failure(&mut as_admin(&plane, &start));
    api.delete(Kind::of(&webhook), &key_of(&webhook)).await;
    run(&plane, &start);
}

#[test]
fn with_only_capsules_kinds_to_go_by_the_mode_must_be_written() {
    let flags = "--kube-version 1.33.0 -a capsule.clastix.io/v1beta2/CapsuleConfiguration";
    let refusal = failure(&mut template(flags));
    assert!(refusal.contains("--set mode=beside-capsule"), "{refusal}");
    for mode in ["in-place", "beside-capsule"] {
        output(&mut template(&format!("{flags} --set mode={mode}")));
    }
}

#[tokio::test]
async fn a_changed_safe_default_reaches_an_upgrade_that_reuses_values() {
    let plane = ControlPlane::start().await;
    let folder = Scratch::new();
    let earlier = copy_chart(&folder, "earlier");
    let mut edit = Command::new("find");
    edit.arg(&earlier)
        .args(["-type", "f", "-exec", "sed", "-i"]);
    for (now, before) in [
        ("orphaning: true", "orphaning: false"),
        ("refusingPolicy: auto", "refusingPolicy: false"),
        ("view, edit, admin", "view, cluster-admin"),
    ] {
        edit.arg(format!("-es/{now}/{before}/"));
    }
    output(edit.args(["{}", "+"]));
    let helm = |line: &str| run(&plane, &format!("helm {line}"));
    let installed = || sorted(&helm(&format!("get manifest {NAME}")));
    let own = "--set guard.replicas=false";

    helm(&format!("install {NAME} config/chart {own}"));
    let fresh = installed();
    helm(&format!("uninstall {NAME}"));
    helm(&format!("install {NAME} {} {own}", earlier.display()));
    assert_ne!(installed(), fresh);
    helm(&format!("upgrade {NAME} config/chart --reuse-values"));
    assert_eq!(installed(), fresh);
}

/// `--reuse-values` keeps whatever values.yaml once said.
#[test]
fn values_yaml_has_no_default_that_bears_on_safety() {
    let values = read_manifests(&tools::repository("config/chart/values.yaml")).remove(0);
    for section in [
        "guard",
        "pullSecrets",
        "rbac",
        "podSecurityContext",
        "securityContext",
    ] {
        assert_eq!(values[section], json!({}), "{section}");
    }
    assert_eq!([&values["mode"], &values["pruneLimit"]], ["", ""]);
}

/// A Tenant with one namespace, and the resource that copies a Secret into it.
async fn copier(api: &Client) -> Value {
    api.add_tenant("solar", 1).await;
    api.apply(&secret(SOURCE, &[("token", "one")])).await;
    global_resource("solar", json!([copy_of(SECRET, SOURCE)]))
}

#[tokio::test]
async fn a_chart_of_resources_is_uninstalled_without_an_approval() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let _controller = plane.controller().start().await;
    let mut resource = copier(api).await;
    for at in 1..10 {
        api.add_namespace(&format!("solar-{at}"), "solar").await;
    }
    let storage =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = raw_items(&[object(CLAIM, "data", json!({"spec": storage}))]);
    resource["spec"]["resources"]
        .as_array_mut()
        .unwrap()
        .push(claim);
    let chart = chart_of(std::slice::from_ref(&resource));
    run(
        &plane,
        &format!("helm install platform {}", chart.path().display()),
    );
    api.wait_for(GLOBAL_TENANT_RESOURCE, "solar", |live| {
        entries(live).len() == 20
    })
    .await;
    api.wait_ready(&resource).await;

    run(&plane, "helm uninstall platform --wait --timeout 60s");
    assert_eq!(api.get(GLOBAL_TENANT_RESOURCE, "solar").await, None);
    assert_eq!(api.get(SECRET, REPLICA).await, None);
}

/// Stands in for the kubelet and the Job controller.
async fn run_hook(plane: &ControlPlane, key: &str) {
    let api = &plane.admin;
    let pod = api.wait_present(JOB, key).await["spec"]["template"]["spec"].take();
    let account = text(&pod["serviceAccountName"]);
    let right =
        json!({"group": "capsule.clastix.io", "resource": "tenantresources", "verb": "delete"});
    api.wait_allowed(&format!("system:serviceaccount:default:{account}"), right)
        .await;
    let token = api
        .service_account_token(&format!("default/{account}"))
        .await;
    output(
        isolated(tools::controller_binary())
            .env("KUBECONFIG", plane.kubeconfig(&token))
            .args(elements(&pod["containers"][0]["args"]).iter().map(text)),
    );
    let time = "2026-01-01T00:00:00Z";
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|it| json!({"type": it, "status": "True"}));
    let status = json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions});
    api.patch_status(JOB, key, &json!({"status": status})).await;
}

#[tokio::test]
async fn a_chart_that_holds_the_controller_and_a_resource_loses_no_copy_and_never_hangs() {
    let mut plane = ControlPlane::start().await;
    plane.start_controller_manager();
    let api = &plane.admin;
    let resource = copier(api).await;
    let stranger = global_resource("stranger", json!([]));
    let chart = chart_of(std::slice::from_ref(&resource));
    copy_chart(&chart, &format!("charts/{NAME}"));
    let install = format!("helm install platform {}", chart.path().display());
    let deployment = format!("default/platform-{NAME}");
    let mut uids = Vec::new();
    let mut deploy = async || {
        run(&plane, &install);
        let controller = start_as_deployed(&plane, &deployment).await;
        api.wait_for(GLOBAL_TENANT_RESOURCE, "solar", |live| {
            entries(live).len() == 1
        })
        .await;
        api.wait_ready(&resource).await;
        uids.push(api.get(SECRET, REPLICA).await.unwrap()["metadata"]["uid"].take());
        controller
    };

    for controller_runs in [true, false] {
        let mut controller = deploy().await;
        apply_ready(api, &stranger, 0).await;
        if !controller_runs {
            controller.terminate().await;
        }
        let mut uninstall = as_admin(&plane, "helm uninstall platform --wait --timeout 60s");
        let uninstall = tokio::task::spawn_blocking(move || output(&mut uninstall));
        run_hook(&plane, &format!("{deployment}-uninstall")).await;
        uninstall.await.unwrap();
        assert_eq!(api.get(GLOBAL_TENANT_RESOURCE, "solar").await, None);
        let stranger = api.get(GLOBAL_TENANT_RESOURCE, "stranger").await.unwrap();
        assert_eq!(stranger["metadata"]["deletionTimestamp"], Value::Null);
    }

    // Without the hook the resource hangs, and the next install says how to let it go.
    deploy().await.terminate().await;
    run(&plane, "helm uninstall platform --no-hooks");
    let refusal = failure(&mut as_admin(&plane, &install));
    let (_, remedy) = refusal.split_once("kubectl ").expect(&refusal);
    let remedy = remedy.lines().next().unwrap().replace('\'', "");
    run(&plane, &format!("kubectl {remedy}"));
    let _controller = deploy().await;
    assert!(uids.iter().all(|uid| *uid == uids[0]), "{uids:?}");
}
