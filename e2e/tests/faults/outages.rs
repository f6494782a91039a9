//! An API server that is down, overloaded, forgetful or silent.

use crate::rig::*;

#[tokio::test]
async fn replication_survives_restarts_of_the_api_server_and_etcd() {
    let mut rig = Rig::new("restart", 3).await;
    rig.rotate("one").await;
    rig.api.apply(&rig.copier()).await;
    let command = rig.plane().controller().args(["--stall-timeout", "3s"]);
    let mut controller = command.start().await;
    rig.wait_copies("one").await;
    let before = rig.wait_value(&rig.replica(0), "one").await;

    rig.plane_mut().stop_apiserver();
    consistently(
        Duration::from_secs(4),
        "/healthz to pass during an outage",
        async || matches!(controller.get("/healthz").await, Ok((200, _))),
    )
    .await;
    rig.plane_mut().start_apiserver().await;
    rig.rotate("two").await;
    rig.wait_copies("two").await;

    rig.plane_mut().restart_etcd().await;
    rig.rotate("three").await;
    rig.wait_copies("three").await;
    assert_eq!(
        uid(&rig.wait_value(&rig.replica(0), "three").await),
        uid(&before)
    );
    controller.assert_running();
}

#[tokio::test]
async fn a_relist_after_410_gone_notices_what_vanished() {
    let rig = Rig::new("gone", 3).await;
    let leaver = rig.api.add_tenant("gone-leaver", 1).await;
    rig.api
        .patch(TENANT, "gone-leaver", &set_labels(json!({"team": "gone"})))
        .await;
    let shared = json!({"shared": "yes"});
    for name in ["regcred", "retired"] {
        let source = secret(&rig.source(name), &[("value", "one")]);
        rig.api.apply(&labelled(source, shared.clone())).await;
    }
    rig.api
        .apply(&rig.resource("gone", copies_of(SECRET, "gone-system", shared)))
        .await;
    rig.api
        .apply(&rig.resource("doomed", raw(CONFIG_MAP, "doomed", "one")))
        .await;
    let _controller = rig.start(&["--source-grace", "0s"]).await;
    let everywhere = [rig.targets.clone(), leaver].concat();
    let replicas = [
        (SECRET, "regcred"),
        (SECRET, "retired"),
        (CONFIG_MAP, "doomed"),
    ];
    let add = |all: Contents, (kind, name)| all.with(kind, &everywhere, name, "one");
    rig.wait_exactly(&replicas.into_iter().fold(Contents::default(), add))
        .await;

    rig.proxy.set_network(Network::Cut).await;
    rig.api.delete(SECRET, &rig.replica(0)).await;
    rig.api.delete(SECRET, &rig.source("retired")).await;
    rig.api.delete(TENANT, "gone-leaver").await;
    rig.api.delete(GLOBAL_TENANT_RESOURCE, "doomed").await;
    rig.destroy_namespace(&rig.targets[2]).await;
    let expiry = rig.proxy.expire_history();
    rig.proxy.set_network(Network::Up).await;

    rig.wait_exactly(&Contents::default().with(SECRET, &rig.targets[..2], "regcred", "one"))
        .await;
    rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, "doomed").await;
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, "gone", |live| {
            entries(live).len() == 2
        })
        .await;
    assert!(
        expiry.hits() >= 5,
        "only {} watches were expired",
        expiry.hits()
    );
}

#[tokio::test]
async fn bursts_of_429_and_500_only_delay_replication() {
    let rig = Rig::new("burst", 8).await;
    let _controller = rig.replicating(&[]).await;
    for code in [429, 500, 503] {
        let writes = rig
            .proxy
            .inject_at(0..10, Fault::Refuse(code), Call::is_write);
        let reads = rig
            .proxy
            .inject_at(0..6, Fault::Refuse(code), |call| call.method == "GET");
        rig.proxy.set_network(Network::Cut).await;
        rig.proxy.set_network(Network::Up).await;
        rig.rotate(&code.to_string()).await;
        rig.wait_copies(&code.to_string()).await;
        assert!(writes.hits() >= 8 && reads.hits() > 0);
    }
    rig.api.wait_ready(&rig.copier()).await;
}

#[tokio::test]
async fn writes_whose_replies_are_lost_are_still_owned() {
    let rig = Rig::new("lost", 4).await;
    let lose_next = || {
        [("secrets", 4), ("globaltenantresources", 2)].map(|(plural, count)| {
            rig.proxy
                .inject_at(0..count, Fault::LoseReply, move |call| call.writes(plural))
        })
    };
    let losses = lose_next();
    let _controller = rig.replicating(&[]).await;
    assert_eq!(losses[0].hits(), 4);
    let created = |live: &Value| {
        let created = entries(live)
            .iter()
            .filter(|entry| entry["status"]["created"] == true);
        created.count() == 4
    };
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, "lost", created)
        .await;

    let losses = lose_next();
    rig.rotate("two").await;
    rig.wait_copies("two").await;
    assert_eq!(losses[0].hits(), 4);

    let losses = lose_next();
    rig.api.delete(GLOBAL_TENANT_RESOURCE, "lost").await;
    rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, "lost").await;
    rig.api
        .has_contents("lost", &Contents::default())
        .await
        .unwrap();
    assert_eq!(losses[0].hits(), 4);
}

#[tokio::test]
async fn a_create_that_lands_after_its_deadline_leaves_no_orphan() {
    let rig = Rig::new("straggler", 1).await;
    let _controller = rig.start(&["--request-timeout", "4s"]).await;
    let mut secrets = rig.api.watch(&SECRET.within(&rig.targets[0])).await;
    let pause = Fault::Delay(Duration::from_secs(7));
    let late = rig.proxy.inject(pause, |call| {
        call.method == "PATCH" && call.touches("early")
    });
    rig.api
        .apply(&rig.resource("straggler", raw(SECRET, "early", "one")))
        .await;
    late.wait_hits(1).await;
    rig.api
        .apply(&rig.resource("straggler", raw(SECRET, "regcred", "two")))
        .await;

    while secrets.next().await.object["metadata"]["name"] != "early" {}
    rig.wait_copies("two").await;
}

#[tokio::test]
async fn connections_that_go_quiet_are_replaced() {
    let rig = Rig::new("quiet", 2).await;
    for version in ["1.1", "2"] {
        let flags = [
            "--watch-timeout",
            "1s",
            "--request-timeout",
            "2s",
            "--http-version",
            version,
        ];
        let _controller = rig.replicating(&flags).await;
        rig.proxy.set_network(Network::Silent).await;
        rig.proxy.set_network(Network::Up).await;
        rig.rotate("two").await;
        let wanted = rig.copies("two");
        let what = format!("a rotation over HTTP/{version}");
        let arrived = async || rig.api.has_contents("quiet", &wanted).await;
        eventually_within(Duration::from_secs(60), &what, arrived).await;
    }
}

/// Relays TCP to `port`, and closes a connection that has carried nothing for `patience`.
async fn balance(listener: tokio::net::TcpListener, port: u16, patience: Duration) {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    while let Ok((mut client, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut server = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
            let (mut up, mut down) = ([0; 4096], [0; 4096]);
            loop {
                let (bytes, to) = tokio::select! {
                    read = client.read(&mut up) => (&up[..read?], &mut server),
                    read = server.read(&mut down) => (&down[..read?], &mut client),
                    () = tokio::time::sleep(patience) => break,
                };
                if bytes.is_empty() {
                    break;
                }
                to.write_all(bytes).await?;
            }
            std::io::Result::Ok(())
        });
    }
}

#[tokio::test]
async fn a_balancer_that_closes_idle_connections_costs_no_list_and_no_warning() {
    // As in kubeadm's example for HAProxy.
    let patience = Duration::from_secs(20);
    let rig = Rig::new("balanced", 2).await;
    let plane = rig.plane();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(balance(listener, plane.port, patience));
    let kubeconfig =
        plane.kubeconfig_for(&url, &plane.certificate.cert_pem, &plane.controller_token);
    let controller = ControllerCommand::new(&kubeconfig).start().await;
    let source = rig.source("settings");
    rig.api.apply(&config_map(&source, &[])).await;
    apply_ready(
        &rig.api,
        &rig.resource("balanced", copy_of(CONFIG_MAP, &source)),
        2,
    )
    .await;
    tokio::time::sleep(MOMENT).await;

    let (idle, logged) = (plane.audit().mark(), controller.logs().len());
    tokio::time::sleep(patience + 3 * MOMENT).await;
    let sent = plane.audit().since(idle);
    assert!(
        !sent.is_empty() && sent.without_watches().is_empty(),
        "{sent:?}"
    );
    let logs = &controller.logs()[logged..];
    assert!(!logs.contains("WARN"), "{logs}");
}

#[tokio::test]
async fn an_unanswered_write_shows_as_pending_and_is_sent_again() {
    let rig = Rig::new("unanswered", 2).await;
    let controller = rig.replicating(&["--request-timeout", "3s"]).await;
    let oldest = async || {
        controller
            .metrics()
            .await
            .sum("tenant_replicator_oldest_pending_seconds", &[])
    };
    let hole = rig
        .proxy
        .inject(Fault::Swallow, |call| call.writes("secrets"));
    rig.rotate("two").await;
    eventually("the age of pending work to grow", async || {
        oldest().await >= 1.0
    })
    .await;
    drop(hole);
    rig.wait_copies("two").await;
    eventually("no work to be pending", async || oldest().await == 0.0).await;
}

#[tokio::test]
async fn readiness_waits_for_the_watches_and_liveness_does_not() {
    let rig = Rig::new("unsynced", 1).await;
    let hole = rig
        .proxy
        .inject(Fault::Swallow, |call| call.path.ends_with("/namespaces"));
    let mut controller = rig
        .proxy
        .controller()
        .args(["--request-timeout", "4s"])
        .spawn();
    // The second hit shows that a list has a deadline too.
    hole.wait_hits(2).await;
    assert_eq!(controller.get("/readyz").await.unwrap().0, 503);
    assert_eq!(controller.get("/healthz").await.unwrap().0, 200);
    drop(hole);
    controller.wait_ready().await;
}

#[tokio::test]
async fn an_outage_in_the_middle_of_a_start_is_waited_out() {
    let rig = Rig::new("interrupted", 1).await;
    let lookup = |call: &Call| call.touches("customresourcedefinitions");
    let outage = rig.proxy.inject_at(0..1, Fault::LoseReply, lookup);
    let _controller = rig.replicating(&[]).await;
    assert_eq!(outage.hits(), 1);
}
