//! The values that most charts have, the monitoring objects, and the chart as a dependency.

use std::process::Command;

use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::Scratch;

use crate::support::*;

fn charted(flags: &str) -> Vec<Value> {
    sorted(&output(template(flags).arg("--kube-version=1.30.0")))
}

fn first<'a>(objects: &'a [Value], kind: &str) -> Option<&'a Value> {
    objects.iter().find(|it| it["kind"] == kind)
}

#[test]
fn the_usual_values_reach_the_pod_and_leave_its_selector_alone() {
    let values = read_manifests(&tools::repository(USUAL_VALUES)).remove(0);
    let objects = charted(&format!("-f {USUAL_VALUES}"));
    for object in &objects {
        assert_eq!(object["metadata"]["labels"]["team"], "platform", "{object}");
    }
    assert_eq!(first(&objects, "PodDisruptionBudget"), None);

    let deployment = first(&objects, "Deployment").unwrap();
    assert_eq!(deployment["metadata"]["name"], "copier");
    let selector = json!({"app.kubernetes.io/name": NAME, "app.kubernetes.io/instance": NAME});
    assert_eq!(deployment["spec"]["selector"]["matchLabels"], selector);
    let service = first(&objects, "Service").unwrap();
    assert_eq!(service["spec"]["selector"], selector);

    let pod = &deployment["spec"]["template"];
    let labels = merged(selector, json!({"team": "platform", "tier": "1"}));
    assert_eq!(pod["metadata"]["labels"], labels);
    let (pod, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    let digest = text(&values["image"]["digest"]);
    assert_eq!(container["image"], format!("{NAME}:20260131@{digest}"));
    assert_eq!(container["volumeMounts"], values["extraVolumeMounts"]);
    assert_eq!(pod["volumes"], values["extraVolumes"]);
    for field in ["affinity", "topologySpreadConstraints"] {
        assert_eq!(pod[field], values[field]);
    }
    assert_eq!(
        pod["securityContext"],
        json!({"fsGroup": 7, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
    );
    assert_eq!(
        container["securityContext"],
        json!({"readOnlyRootFilesystem": false, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}})
    );
}

#[test]
fn rights_flow_control_and_the_guard_follow_the_accounts_name() {
    let mut named = charted("--set serviceAccount.name=robot,serviceAccount.annotations.a=b");
    let account = first(&named, "ServiceAccount").unwrap();
    assert_eq!(key_of(account), format!("{NAME}/robot"));
    assert_eq!(account["metadata"]["annotations"], json!({"a": "b"}));

    named = charted("--set serviceAccount.name=robot,serviceAccount.create=false");
    assert_eq!(first(&named, "ServiceAccount"), None);
    for object in &named {
        let name = match text(&object["kind"]) {
            "ClusterRoleBinding" | "RoleBinding" => "/subjects/0/name",
            "FlowSchema" => "/spec/rules/0/subjects/0/serviceAccount/name",
            "Deployment" => "/spec/template/spec/serviceAccountName",
            _ => continue,
        };
        assert_eq!(object.pointer(name).unwrap(), "robot", "{object}");
    }
    let all = json!(named).to_string();
    assert!(all.contains(&format!("'system:serviceaccount:{NAME}:robot'")));
    assert!(!all.contains(SHIPPED_USER));
}

#[test]
fn a_value_that_could_not_work_is_refused() {
    for (setting, cause) in [
        (r"podLabels.app\.kubernetes\.io/name=x", "selects the pods"),
        ("enabled=false", "condition: tenant-replicator.enabled"),
    ] {
        let refusal = failure(template("--kube-version 1.30.0 --set").arg(setting));
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn the_monitoring_objects_are_those_of_kustomize_with_the_users_labels() {
    let settings = ["serviceMonitor", "rules", "dashboard"].map(|it| {
        format!("--set monitoring.{it}.enabled=true,monitoring.{it}.labels.release={it}")
    });
    let objects = charted(&settings.join(" "));
    let shipped = kustomized(&tools::repository("config/monitoring"));
    for (kind, label, content) in [
        ("ServiceMonitor", "serviceMonitor", "/spec/endpoints"),
        ("PrometheusRule", "rules", "/spec"),
        ("ConfigMap", "dashboard", "/data"),
    ] {
        let [ours, theirs] = [&objects, &shipped].map(|it| first(it, kind).unwrap());
        assert_eq!(key_of(ours), key_of(theirs));
        assert_eq!(ours["metadata"]["labels"]["release"], label);
        assert_eq!(ours.pointer(content), theirs.pointer(content), "{kind}");
    }
    let monitor = &first(&objects, "ServiceMonitor").unwrap()["spec"];
    let service = &first(&objects, "Service").unwrap()["metadata"];
    assert_eq!(monitor["selector"]["matchLabels"], service["labels"]);
    assert_eq!(monitor["namespaceSelector"]["matchNames"], json!([NAME]));

    let plain =
        charted("--set monitoring.dashboard.enabled=true,monitoring.dashboard.namespace=grafana");
    let dashboard = &first(&plain, "ConfigMap").unwrap()["metadata"];
    assert_eq!(dashboard["labels"]["grafana_dashboard"], "1");
    assert_eq!(dashboard["namespace"], "grafana");
}

#[test]
fn a_parent_chart_can_rename_it_and_switch_it_off() {
    let helm = tools::expect("helm");
    let parent = Scratch::new();
    let charts = parent.path().join("charts");
    std::fs::create_dir(&charts).unwrap();
    output(
        Command::new("cp")
            .args(["-R", "config/chart"])
            .arg(charts.join(NAME)),
    );
    let dependency =
        json!({"name": NAME, "version": "*", "alias": "myCopier", "condition": "myCopier.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]});
    parent.write("Chart.yaml", chart.to_string());
    parent.write("values.yaml", "global: {domain: example.org}");
    let render = |flags: &str| {
        let mut command = isolated(&helm);
        command.args(["template", "platform"]).arg(parent.path());
        command.args(flags.split(' '));
        command
    };

    let objects = sorted(&output(&mut render("--kube-version 1.30.0")));
    let deployment = first(&objects, "Deployment").unwrap();
    assert_eq!(deployment["metadata"]["name"], "platform-mycopier");
    assert_eq!(
        output(&mut render("--set myCopier.enabled=false")).trim(),
        ""
    );
    let refusal = failure(&mut render("--kube-version 1.29.0"));
    assert!(
        refusal.contains("myCopier.guard.replicas=false"),
        "{refusal}"
    );
}
