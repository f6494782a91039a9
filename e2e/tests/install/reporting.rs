//! What kubectl and Helm make of a resource's status.

use e2e::prelude::*;
use e2e::process::Scratch;

use crate::support::*;

#[tokio::test]
async fn helm_waits_for_the_replicas_and_kubectl_shows_counts_and_a_cordon() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    api.add_tenant("solar", 3).await;
    let resource = global_resource("solar", json!([raw_items(&[config_map("note", &[])])]));
    let chart = Scratch::new();
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    chart.write("Chart.yaml", "{apiVersion: v2, name: note, version: 1.0.0}");
    chart.write("templates/resource.yaml", resource.to_string());
    // A Tenant that nothing gives a status must not hold the wait up.
    chart.write("templates/tenant.yaml", tenant("idle").to_string());
    let install = format!(
        "upgrade --install note {} --wait --timeout",
        chart.path().display()
    );

    let complaint = failure(&mut as_admin(&plane, &format!("helm {install} 2s")));
    assert!(complaint.contains("solar"), "{complaint}");
    let _controller = plane.controller().start().await;
    run(&plane, &format!("helm {install} 60s"));
    assert_eq!(
        api.list(&CONFIG_MAP.all().labelled(MANAGED_BY)).await.len(),
        3
    );

    let columns = async |expected: &[(&str, &str)]| {
        eventually("the columns", async || {
            let table = run(&plane, "kubectl get gtr solar -o wide");
            let (head, row) = table.split_once('\n').unwrap();
            let has = |(name, value): &(&str, &str)| {
                head.find(name)
                    .and_then(|at| row.get(at..))
                    .is_some_and(|cell| cell.starts_with(value))
            };
            expected.iter().all(has).then_some(()).ok_or(table)
        })
        .await
    };
    columns(&[
        ("CORDONED", "False"),
        ("READY-REPLICAS", "3"),
        ("FAILED", "0"),
    ])
    .await;
    api.patch(
        GLOBAL_TENANT_RESOURCE,
        "solar",
        &json!({"spec": {"cordoned": true}}),
    )
    .await;
    columns(&[("CORDONED", "True")]).await;
    assert!(run(&plane, "kubectl get gtr").contains("CORDONED"));

    api.apply(&config_map("solar-0/taken", &[])).await;
    let failing = global_resource("solar", json!([raw_items(&[config_map("taken", &[])])]));
    let failing = merged(failing, json!({"metadata": {"name": "failing"}}));
    chart.write("templates/failing.yaml", failing.to_string());
    run(
        &plane,
        &format!("helm upgrade note {}", chart.path().display()),
    );
    api.wait_failed(&failing, "cannot be adopted").await;
    let complaint = failure(&mut as_admin(&plane, &format!("helm {install} 2s")));
    assert!(
        complaint.contains("failing") && complaint.contains("InProgress"),
        "{complaint}"
    );
    assert!(
        !complaint.contains("name: solar") && !complaint.contains("/solar"),
        "a cordoned resource is done: {complaint}"
    );
}

#[test]
fn the_chart_passes_a_prune_limit_on_even_if_it_is_zero() {
    let helm = tools::expect("helm");
    let files = Scratch::new();
    for (value, flag) in [
        ("''", None),
        ("0", Some("0")),
        ("1000000", Some("1000000")),
        ("20%", Some("20%")),
    ] {
        let values = files.write("values.yaml", format!("pruneLimit: {value}"));
        let mut template = e2e::controller::isolated(&helm);
        let rendered = output(
            template
                .args([
                    "template",
                    "x",
                    "config/chart",
                    "--kube-version",
                    "1.33.0",
                    "-f",
                ])
                .arg(values),
        );
        assert_eq!(
            rendered
                .lines()
                .find_map(|line| line.trim().strip_prefix("- --prune-limit=")),
            flag
        );
    }
}
