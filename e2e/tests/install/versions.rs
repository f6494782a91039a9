//! Kubernetes 1.28 and later. `make test-version` runs this on a server of any such version.

use e2e::prelude::*;

use crate::support::*;

const UNGUARDED: &str = "guard.orphaning=false,guard.replicas=false,guard.tenantLabel=false";
const FOR_1_28: [&str; 2] = ["without-guards", "flow-control-v1beta3"];
const POLICY: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicy",
);

/// What the chart's refusal says to set.
fn advice(refusal: &str) -> &str {
    let (_, rest) = refusal.split_once("--set ").expect(refusal);
    rest.lines().next().unwrap()
}

#[test]
fn the_chart_names_each_value_that_needs_a_missing_api() {
    for (flags, expected) in [
        ("--kube-version 1.28.0", UNGUARDED),
        (
            "--kube-version 1.29.15-eks-1 --set mode=beside-capsule",
            "guard.orphaning=false,guard.replicas=false",
        ),
        (
            &format!("--kube-version 1.29.0 --set {UNGUARDED},pullSecrets.refusingPolicy=true"),
            "pullSecrets.refusingPolicy=false",
        ),
        // A newer server that has the API switched off.
        (
            "--kube-version 1.31.0 -a admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration",
            UNGUARDED,
        ),
    ] {
        assert_eq!(advice(&failure(&mut template(flags))), expected, "{flags}");
    }
    let oldest = sorted(&output(&mut template("--kube-version 1.30.0-gke.1")));
    let guards = oldest.iter().filter(|it| it["kind"] == POLICY.name);
    assert_eq!(guards.count(), 5);
}

#[test]
fn the_components_for_old_servers_install_what_the_chart_does() {
    for (folder, mode, version, components) in [
        ("default", "in-place", "1.28.0", &FOR_1_28[..]),
        ("beside-capsule", "beside-capsule", "1.29.0", &FOR_1_28[..1]),
    ] {
        let flags = format!("--kube-version {version} --set mode={mode},{UNGUARDED}");
        let charted = sorted(&output(&mut template(&flags)));
        assert_eq!(kustomized(overlay(folder, components).path()), charted);
    }
}

#[tokio::test]
async fn both_routes_install_replicate_and_upgrade_on_this_server() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let guarded = api.try_list(&POLICY.all()).await.is_ok();
    let deployment = format!("{NAME}/{NAME}");

    let mut install = format!("helm install {NAME} config/chart -n {NAME} --create-namespace");
    if !guarded {
        let refusal = failure(&mut as_admin(&plane, &install));
        assert_eq!(api.get(NAMESPACE, NAME).await, None);
        install += &format!(" --set {}", advice(&refusal));
    }
    let notes = run(&plane, &install);
    let warnings = notes.matches("WARNING: guard.").count();
    assert_eq!(warnings, if guarded { 0 } else { 3 }, "{notes}");
    wait_for_guards(&plane, guarded).await;

    let mut controller = start_as_deployed(&plane, &deployment).await;
    api.add_tenant("solar", 1).await;
    let rotate = async |token: &str| {
        let source = secret("solar-system/regcred", &[("token", token)]);
        api.apply(&source).await;
        eventually("the replica to follow its source", async || {
            let replica = api.get(SECRET, "solar-0/regcred").await?;
            (replica["data"] == source["data"]).then(|| replica["metadata"]["uid"].clone())
        })
        .await
    };
    let blocks = json!([copy_of(SECRET, "solar-system/regcred")]);
    api.apply(&global_resource("solar", blocks)).await;
    let uid = rotate("installed").await;

    assert!(controller.terminate().await.success());
    let upgrade = format!("helm upgrade {NAME} config/chart -n {NAME} --reset-then-reuse-values");
    run(
        &plane,
        &format!("{upgrade} -f {USUAL_VALUES} --set fullnameOverride="),
    );
    let account = format!("system:serviceaccount:{NAME}:robot");
    let right = json!({"resource": "secrets", "verb": "patch"});
    api.wait_allowed(&account, right).await;
    let mut controller = start_as_deployed(&plane, &deployment).await;
    assert_eq!(rotate("upgraded").await, uid);

    assert!(controller.terminate().await.success());
    run(&plane, &format!("helm uninstall {NAME} -n {NAME}"));
    // 1.29 still serves the flow control of 1.28.
    let components = if guarded { &[][..] } else { &FOR_1_28 };
    let overlay = overlay("default", components);
    run(
        &plane,
        &format!("kubectl apply -k {}", overlay.path().display()),
    );
    wait_for_guards(&plane, guarded).await;
    let _controller = start_as_deployed(&plane, &deployment).await;
    assert_eq!(rotate("kustomized").await, uid);
}
