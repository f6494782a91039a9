//! What the mutating policy adds to creating a pod.

use std::time::Instant;

use e2e::prelude::*;

use crate::support::*;

const ROUNDS: usize = 500;

/// Each case has a binding of its own, chosen by a label of the pod, so that the cases can take turns.
#[tokio::test]
#[ignore = "a measurement"]
async fn measure_pod_creation_against_a_pod_that_no_binding_selects() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    api.add_tenant("cost", 1).await;
    // The match comes last, which is the worst case.
    let rule = |field: &str, count, last: &str| {
        let others = (1..count).map(|index| format!("another-{index:05}"));
        let list: Vec<_> = others.chain([last.to_owned()]).collect();
        json!([{"secrets": ["regcred"], field: list}])
    };
    let cases = [
        ("no-policy", vec![]),
        ("1-tenant", vec![rule("tenants", 1, "cost")]),
        ("10000-tenants", vec![rule("tenants", 10_000, "cost")]),
        (
            "10000-namespaces",
            vec![rule("namespaces", 10_000, "cost-0")],
        ),
        ("10-resources", vec![rule("tenants", 1, "cost"); 10]),
    ];
    let pod_of = |case| labelled(pod("cost-0/default", &[]), json!({"case": case}));
    for (case, attachments) in &cases[1..] {
        let pods = json!({"matchResources": {"objectSelector": {"matchLabels": {"case": case}}}});
        api.apply(&with_spec(binding_for(api, case).await, pods))
            .await;
        for (index, rules) in attachments.iter().enumerate() {
            let name = format!("{case}-{index}");
            api.create(&handwritten(&name, case, rules.clone())).await;
        }
        wait_admitted_with(api, &pod_of(*case), &["regcred"]).await;
    }

    let mut times = vec![Vec::new(); cases.len()];
    for round in 0..ROUNDS {
        for index in (0..cases.len()).map(|turn| (round + turn) % cases.len()) {
            let (case, attachments) = &cases[index];
            let name = json!({"metadata": {"name": format!("{case}-{round}")}});
            let pod = merged(pod_of(*case), name);
            let start = Instant::now();
            let created = api.create(&pod).await;
            times[index].push(start.elapsed());
            assert_eq!(names(&created["spec"]).is_empty(), attachments.is_empty());
        }
    }
    times.iter_mut().for_each(|times| times.sort());
    for ((case, _), of_case) in cases.iter().zip(&times) {
        let median = of_case[ROUNDS / 2];
        let ratio = median.div_duration_f64(times[0][ROUNDS / 2]);
        println!("{case:18} median {median:8.2?}  {ratio:.2} times");
    }
}
