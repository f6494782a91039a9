//! When the chart and the kustomize components install the pull secret policies.

use std::path::Path;

use e2e::controller::isolated;
use e2e::prelude::*;

use crate::support::*;

const POLICY: &str = "tenant-replicator-attach";
const GROUP: &str = "admissionregistration.k8s.io";

fn charted(helm: &Path, flags: &str) -> Vec<Value> {
    let line = format!("template {NAME} config/chart -n {NAME} --kube-version 1.34.0 {flags}");
    sorted(&output(isolated(helm).args(line.split_whitespace())))
}

fn pod_of(objects: &mut [Value]) -> &mut Value {
    let deployment = objects.iter_mut().find(|it| it["kind"] == DEPLOYMENT.name);
    &mut deployment.unwrap()["spec"]["template"]
}

#[test]
fn the_chart_installs_the_mutating_policy_in_the_version_that_is_served_or_asked_for() {
    let helm = tools::expect("helm");
    for (served, value, expected) in [
        (&[][..], "auto", None),
        (&["v1beta1"], "auto", Some("v1beta1")),
        (&["v1", "v1beta1"], "auto", Some("v1")),
        (&["v1"], "null", Some("v1")),
        (&["v1"], "false", None),
        (&[], "true", Some("v1")),
        (&["v1beta1"], "true", Some("v1beta1")),
        (&[], "v1beta1", Some("v1beta1")),
    ] {
        let mut flags = format!("--set pullSecrets.mutatingPolicy={value}");
        for version in served {
            flags += &format!(" --api-versions {GROUP}/{version}/MutatingAdmissionPolicy");
        }
        let mut objects = charted(&helm, &flags);
        let expected = json!(expected.map(|version| format!("{GROUP}/{version}")));
        for kind in ["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"] {
            let found = (objects.iter()).find(|it| it["kind"] == kind && key_of(it) == POLICY);
            assert_eq!(
                json!(found.map(|it| &it["apiVersion"])),
                expected,
                "{flags}"
            );
        }
        let pod = pod_of(&mut objects);
        let rolled_by = &pod["metadata"]["annotations"]["tenant-replicator.dev/mutating-policy"];
        assert_eq!(*rolled_by, expected, "{flags}");
        let flag = json!(format!("--pull-secret-policy={POLICY}"));
        assert!(elements(&pod["spec"]["containers"][0]["args"]).contains(&flag));
        let refuses = objects
            .iter()
            .any(|it| key_of(it) == format!("{NAME}-await-attach"));
        assert_eq!(refuses, expected.is_null(), "{flags}");
    }
}

#[test]
fn the_components_install_what_the_chart_does_in_either_mode() {
    let helm = tools::expect("helm");
    for (folder, mode) in [
        ("default", "in-place"),
        ("beside-capsule", "beside-capsule"),
    ] {
        for (components, mutating) in [
            (&["mutating-policy"][..], "v1"),
            (&["refusing-policy"], "false"),
            (&["mutating-policy-v1beta1", "refusing-policy"], "v1beta1"),
        ] {
            let kustomized = kustomized(overlay(folder, components).path());
            let values = format!("--set mode={mode},pullSecrets.mutatingPolicy={mutating}");
            assert_eq!(
                kustomized,
                charted(&helm, &values),
                "{mode} with {components:?}"
            );
        }
    }
}

#[tokio::test]
async fn the_manuals_steps_mend_a_release_whose_policy_is_no_longer_served() {
    let mut plane = ControlPlane::builder()
        .with_mutating_policies()
        .start()
        .await;
    let release = format!("{NAME} config/chart -n {NAME}");
    run(
        &plane,
        &format!("helm install {release} --create-namespace --set replicas=3"),
    );
    let deployment = format!("{NAME}/{NAME}");
    let before = plane.admin.get(DEPLOYMENT, &deployment).await.unwrap();
    plane.restart_plain_apiserver().await;
    let upgrade = format!("helm upgrade {release} --reset-then-reuse-values");
    assert!(failure(&mut as_admin(&plane, &upgrade)).contains("v1beta1"));

    let steps = code_blocks("install", "When the cluster stops serving v1beta1", "sh");
    let mut shell = as_admin(&plane, "timeout 60");
    let folders = ["kubectl", "helm"].map(|tool| tools::expect(tool).with_file_name(""));
    shell
        .env("PATH", std::env::join_paths(folders).unwrap())
        .env("TMPDIR", plane.files().path());
    output(shell.arg(tools::expect("bash")).args(["-ec", &steps[0]]));
    run(&plane, &upgrade);
    let after = plane.admin.get(DEPLOYMENT, &deployment).await.unwrap();
    assert_eq!(
        (&after["metadata"]["uid"], &after["spec"]["replicas"]),
        (&before["metadata"]["uid"], &json!(3))
    );
}
