//! Two controllers and one Lease.

use std::time::Instant;

use crate::rig::*;

const ELECT: [&str; 3] = ["--leader-elect", "--leader-elect-namespace", "default"];

/// A second controller, on a proxy of its own.
async fn standby(rig: &Rig) -> (Controller, Proxy) {
    let proxy = Proxy::start(rig.plane());
    (proxy.controller().args(ELECT).start().await, proxy)
}

async fn leads(controller: &Controller) -> bool {
    controller
        .metrics()
        .await
        .sum("tenant_replicator_leader", &[])
        == 1.0
}

fn writes(proxy: &Proxy) -> Vec<Call> {
    proxy
        .take_calls()
        .into_iter()
        .filter(Call::is_write)
        .collect()
}

#[tokio::test]
async fn a_warm_standby_takes_over_within_3_seconds_of_a_sigterm() {
    let rig = Rig::new("sigterm", 3).await;
    let mut leader = rig.replicating(&ELECT).await;
    let (second, proxy) = standby(&rig).await;
    rig.rotate("two").await;
    rig.wait_copies("two").await;
    rig.wait_quiet().await;
    assert!(leads(&leader).await && !leads(&second).await);
    assert_eq!(writes(&proxy).len(), 0);

    let signalled = Instant::now();
    assert!(leader.terminate().await.success());
    rig.rotate("three").await;
    rig.wait_copies("three").await;
    let calls = proxy.take_calls();
    let takeover = calls.iter().find(|call| call.writes("secrets")).unwrap().at - signalled;
    println!("took over after {takeover:?}");
    assert!(takeover < Duration::from_secs(3));
    let list = |call: &&Call| call.path.ends_with("/secrets") && !call.is_watch();
    assert_eq!(calls.iter().filter(list).count(), 0, "the caches were cold");
}

#[tokio::test]
async fn a_standby_takes_over_after_a_kill() {
    let rig = Rig::new("sigkill", 3).await;
    let mut leader = rig.replicating(&ELECT).await;
    let (_second, proxy) = standby(&rig).await;

    leader.kill();
    rig.rotate("two").await;
    rig.wait_copies("two").await;
    assert!(writes(&proxy).iter().any(|call| call.touches("secrets")));
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_writing_before_the_standby_starts() {
    let rig = Rig::new("deposed", 2).await;
    let mut leader = rig.replicating(&ELECT).await;
    let (mut second, proxy) = standby(&rig).await;

    // It still sees every change and could still write replicas. Only the Lease is out of reach.
    let hole = rig.proxy.inject(Fault::Swallow, |call| {
        call.method == "PUT" && call.touches("leases")
    });
    let mut rotations = 0;
    eventually("the standby to lead", async || {
        rotations += 1;
        rig.rotate(&rotations.to_string()).await;
        leads(&second).await
    })
    .await;
    rig.rotate("two").await;
    rig.wait_copies("two").await;
    let (last, first) = (writes(&rig.proxy).pop().unwrap().at, writes(&proxy)[0].at);
    assert!(
        last + Duration::from_secs(4) < first,
        "a gap of {:?}",
        first - last
    );
    assert!(!leads(&leader).await);

    drop(hole);
    second.terminate().await;
    rig.rotate("three").await;
    rig.wait_copies("three").await;
    leader.assert_running();
}

#[tokio::test]
async fn a_refused_lease_is_explained_once_and_nothing_is_written() {
    let rig = Rig::new("no-lease", 1).await;
    let rules = json!([
        {"apiGroups": ["", "capsule.clastix.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["coordination.k8s.io", "apiextensions.k8s.io"], "resources": ["*"], "verbs": ["list", "watch"]},
    ]);
    let account = "system:serviceaccount:no-lease-system:controller";
    let rights = [
        object(SERVICE_ACCOUNT, "no-lease-system/controller", json!({})),
        object(CLUSTER_ROLE, "no-lease", json!({"rules": rules})),
        cluster_role_binding("no-lease", "no-lease", account),
    ];
    rig.api.apply_all(&rights).await;
    rig.rotate("one").await;
    rig.api.apply(&rig.copier()).await;
    let token = rig
        .api
        .service_account_token("no-lease-system/controller")
        .await;
    let controller = ControllerCommand::new(&rig.plane().kubeconfig(&token))
        .args(ELECT)
        .spawn();

    let advice = "grant get, create and update on leases.coordination.k8s.io";
    controller.wait_log(advice).await;
    rig.stays_exactly(&Contents::default()).await;
    assert_eq!(controller.logs().matches(advice).count(), 1);

    rig.api
        .apply(&cluster_role_binding(
            "no-lease-cured",
            "cluster-admin",
            account,
        ))
        .await;
    rig.wait_copies("one").await;
}
