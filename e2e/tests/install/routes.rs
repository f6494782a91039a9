//! kustomize and Helm, in both modes.

use std::process::Command;

use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::Scratch;

use crate::support::*;

const BESIDE: &str = "tenant-replicator.dev/v1beta2";

#[test]
fn both_routes_install_the_same_objects_and_no_crd() {
    let helm = tools::expect("helm");
    for (folder, mode) in [
        ("default", "in-place"),
        ("beside-capsule", "beside-capsule"),
    ] {
        let mut kubectl = isolated(tools::expect("kubectl"));
        let mut kustomized = sorted(&output(
            kubectl.args(["kustomize", &format!("config/{folder}")]),
        ));
        kustomized.retain(|it| it["kind"] != "Namespace");
        let line = format!(
            "template {NAME} config/chart -n {NAME} --include-crds --kube-version 1.33.0 --set mode={mode}"
        );
        let charted = sorted(&output(isolated(&helm).args(line.split(' '))));
        assert_eq!(kustomized, charted, "{mode}: run config/render.sh");
        assert!(charted.iter().all(|it| it["kind"] != CRD.name));
    }
}

#[test]
fn the_generated_manifests_are_current() {
    let helm = tools::expect("helm");
    let fresh = Scratch::new();
    let path = format!(
        "{}:{}",
        helm.parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    output(
        Command::new(tools::repository("config/render.sh"))
            .env("PATH", path)
            .arg(fresh.path()),
    );
    let mut paths = vec![fresh.path().to_owned()];
    while let Some(path) = paths.pop() {
        if let Ok(folder) = path.read_dir() {
            paths.extend(folder.map(|it| it.unwrap().path()));
            continue;
        }
        let name = path.strip_prefix(fresh.path()).unwrap();
        let committed = std::fs::read(tools::repository("config").join(name)).ok();
        assert!(
            committed == std::fs::read(&path).ok(),
            "{name:?} is stale: run config/render.sh"
        );
    }
}

#[test]
fn the_chart_names_a_value_that_it_does_not_know() {
    let helm = tools::expect("helm");
    for (setting, named) in [("mode=beside", "mode"), ("replicaCount=3", "replicaCount")] {
        let mut command = isolated(&helm);
        command.args(["template", "--kube-version=1.33.0", "--set", setting]);
        let output = command
            .arg(tools::repository("config/chart"))
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && errors.contains(named),
            "{errors}"
        );
    }
}

#[test]
fn the_charts_values_reach_what_it_installs() {
    let helm = tools::expect("helm");
    let settings = "rbac.impersonatedNames={robot},extraArgs={--qps=9},flowControl.enabled=false,\
        guard.replicas=false,guard.tenantLabel=false,guard.orphaning=false,guard.fields=false,\
        pullSecrets.refusingPolicy=false";
    let line = format!("template {NAME} config/chart --kube-version 1.33.0 --set {settings}");
    let objects = manifests(&output(isolated(&helm).args(line.split(' '))));
    let of_kind = |kind: &'static str| objects.iter().filter(move |it| it["kind"] == kind);
    let absent = [
        "FlowSchema",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
    ];
    assert_eq!(absent.map(|kind| of_kind(kind).count()), [0; 3]);
    let pod = &of_kind("Deployment").next().unwrap()["spec"]["template"]["spec"];
    assert_eq!(
        elements(&pod["containers"][0]["args"]).last().unwrap(),
        "--qps=9"
    );
    let impersonated: Vec<_> = of_kind("ClusterRole")
        .flat_map(|role| elements(&role["rules"]))
        .filter(|rule| {
            rule["verbs"] == json!(["impersonate"])
                && rule["resources"] == json!(["serviceaccounts"])
        })
        .map(|rule| &rule["resourceNames"])
        .collect();
    assert_eq!(impersonated, [&json!(["robot"])]);
}

#[tokio::test]
async fn the_pod_meets_the_restricted_level_that_its_namespace_enforces() {
    let cluster = installed().await;
    let (api, key) = (&cluster.admin, format!("{NAME}/{NAME}"));
    let spec = &api.get(DEPLOYMENT, &key).await.unwrap()["spec"];
    assert_eq!(spec["replicas"], 2);
    let pod = object(Kind::new("v1", "Pod"), &key, spec["template"].clone());
    let unconfined = merged(pod.clone(), json!({"spec": {"securityContext": null}}));
    assert_refused(api.try_create(&unconfined).await, "restricted");
    api.create(&pod).await;
}

#[tokio::test]
async fn the_controllers_requests_use_its_own_flow_schemas() {
    let cluster = installed().await;
    eventually("requests in both schemas", async || {
        let metrics = cluster.admin.server_metrics().await;
        [
            (NAME, NAME),
            ("tenant-replicator-leader-election", "leader-election"),
        ]
        .iter()
        .all(|(schema, level)| {
            let labels = [("flow_schema", *schema), ("priority_level", *level)];
            metrics.sum("apiserver_flowcontrol_dispatched_requests_total", &labels) > 0.0
        })
    })
    .await;
}

/// Replicates under one installation, removes it, and expects the replica and the CRDs to stay.
async fn use_and_uninstall(
    plane: &ControlPlane,
    tenant: &str,
    api_version: &str,
    deployment: &str,
    uninstall: &str,
) {
    let api = &plane.admin;
    let mut controller = start_as_deployed(plane, deployment).await;
    api.add_tenant(tenant, 1).await;
    let source = format!("{tenant}-system/regcred");
    api.apply(&secret(&source, &[("token", "one")])).await;
    let resource = global_resource(tenant, json!([copy_of(SECRET, &source)]));
    let resource = merged(resource, json!({"apiVersion": api_version}));
    apply_ready(api, &resource, 1).await;
    let key = format!("{tenant}-0/regcred");
    let replica = api.get(SECRET, &key).await.unwrap();

    let (namespace, name) = deployment.split_once('/').unwrap();
    let user = format!("system:serviceaccount:{namespace}:{name}");
    let requests = plane.audit().of_user_since(&user, Default::default());
    assert!(!requests.on("secrets").writes().is_empty());
    let refused = requests.matching(|it| it.code == 403);
    assert!(refused.is_empty(), "{refused:?}");

    assert!(controller.terminate().await.success());
    run(plane, uninstall);
    assert_eq!(api.get(DEPLOYMENT, deployment).await, None);
    assert_eq!(api.get(SECRET, &key).await, Some(replica));
    wait_for_guards(plane, false).await;
}

#[tokio::test]
async fn an_installation_works_in_either_mode_and_leaves_replicas_and_crds_behind() {
    let crds = ["crds", "crds/standalone", "crds/beside-capsule"].map(tools::repository);
    let plane = ControlPlane::builder().crds(&crds).start().await;
    let versions = async || -> Vec<Value> {
        let crds = plane.admin.list(&CRD.all().metadata_only()).await;
        crds.iter().map(|it| it["metadata"].clone()).collect()
    };
    let before = versions().await;

    for (mode, api_version) in [("in-place", TENANT.api_version), ("beside-capsule", BESIDE)] {
        run(
            &plane,
            &format!(
                "helm install {mode} config/chart -n ops --create-namespace --set mode={mode}"
            ),
        );
        let (deployment, uninstall) = (
            format!("ops/{mode}-{NAME}"),
            format!("helm uninstall {mode} -n ops"),
        );
        use_and_uninstall(&plane, mode, api_version, &deployment, &uninstall).await;
    }
    run(&plane, "kubectl apply -k config/beside-capsule");
    let uninstall = "kubectl delete -k config/beside-capsule --wait=false";
    use_and_uninstall(
        &plane,
        "kustomized",
        BESIDE,
        &format!("{NAME}/{NAME}"),
        uninstall,
    )
    .await;
    assert_eq!(versions().await, before);
}
