//! What the controller asks of the API server, and in which order.

use crate::rig::*;

#[tokio::test]
async fn neither_unrelated_secrets_nor_the_bodies_of_replicas_are_downloaded() {
    const SIZE: usize = 200_000;
    let rig = Rig::new("frugal", 12).await;
    let bulk = "x".repeat(SIZE);
    let unrelated = |index| {
        secret(
            &rig.source(&format!("unrelated-{index}")),
            &[("value", &bulk)],
        )
    };
    rig.api.create_all((0..12).map(unrelated)).await;
    rig.rotate(&bulk).await;
    rig.api.apply(&rig.copier()).await;
    let mut controller = rig.start(&[]).await;
    rig.api.wait_ready(&rig.copier()).await;
    controller.kill();

    let _controller = rig.start(&[]).await;
    rig.api.delete(SECRET, &rig.replica(0)).await;
    rig.api.wait_present(SECRET, &rig.replica(0)).await;
    // Each start needs the source once. The twelve of either sort would be 16 times `SIZE`.
    let downloaded = rig.proxy.bytes_delivered();
    assert!(
        (SIZE..10 * SIZE).contains(&downloaded),
        "{downloaded} bytes"
    );
}

#[tokio::test]
async fn requests_are_bounded_and_a_newer_version_replaces_an_unsent_one() {
    let rig = Rig::new("bounded", 30).await;
    let _controller = rig
        .replicating(&["--workers", "3", "--request-timeout", "10s"])
        .await;
    rig.proxy.take_calls();
    let hole = rig
        .proxy
        .inject(Fault::Swallow, |call| call.writes("secrets"));
    for version in 0..10 {
        rig.rotate(&version.to_string()).await;
    }
    hole.wait_hits(1).await;
    consistently(MOMENT, "at most 3 writes in flight", async || {
        hole.hits() <= 3
    })
    .await;
    drop(hole);

    rig.wait_copies("9").await;
    let writes = rig
        .proxy
        .take_calls()
        .into_iter()
        .filter(|call| call.writes("secrets"))
        .count();
    assert!(writes <= 30 + 3, "{writes} writes");
}

#[tokio::test]
async fn a_429_is_not_retried_before_the_server_allows() {
    let rig = Rig::new("patient", 1).await;
    let _controller = rig.replicating(&[]).await;
    rig.proxy.take_calls();
    let _limit = rig
        .proxy
        .inject_at(0..1, Fault::Refuse(429), |call| call.writes("secrets"));
    rig.rotate("two").await;
    rig.wait_copies("two").await;

    let calls = rig.proxy.take_calls();
    let attempts: Vec<_> = calls.iter().filter(|call| call.writes("secrets")).collect();
    assert!(
        attempts[1].at - attempts[0].at >= Duration::from_secs(1),
        "{attempts:?}"
    );
}

#[tokio::test]
async fn a_kind_whose_every_list_is_throttled_narrows_no_other_kinds_writes() {
    let rig = Rig::new("uncached", 8).await;
    let _controller = rig.replicating(&[]).await;
    let refusals = rig.proxy.inject(Fault::Refuse(429), |call| {
        call.path.ends_with("/configmaps")
    });
    let stuck = rig.resource("stuck", copy_of(CONFIG_MAP, &rig.source("settings")));
    rig.api.apply(&stuck).await;
    refusals.wait_hits(3).await;

    let hole = rig
        .proxy
        .inject(Fault::Swallow, |call| call.writes("secrets"));
    rig.rotate("two").await;
    // Well within a request's time-out, so these are all in flight at once.
    eventually_within(Duration::from_secs(20), "every write", async || {
        hole.hits() == 8
    })
    .await;
}

#[tokio::test]
async fn a_look_up_may_wait_its_turn_for_longer_than_it_may_take() {
    let rig = Rig::new("lineup", 20).await;
    let mut statuses = rig
        .api
        .watch(&GLOBAL_TENANT_RESOURCE.all().named("late"))
        .await;
    let _controller = rig.start(&["--qps", "3"]).await;
    rig.api
        .apply(&rig.resource("lineup", raw(SECRET, "regcred", "one")))
        .await;
    rig.wait_value(&rig.replica(0), "one").await;

    let role = object(ROLE, "late", json!({}));
    let late = rig.resource("late", raw_items(&[role]));
    rig.api.apply(&late).await;
    let verdict = loop {
        let live = statuses.next().await.object;
        let ready = condition(&live, "Ready").clone();
        if !ready.is_null() && ready["status"] != "Unknown" {
            break ready;
        }
    };
    assert_eq!(verdict["status"], "True", "{verdict}");
}

#[tokio::test]
async fn qps_spaces_the_requests() {
    let rig = Rig::new("paced", 21).await;
    let _controller = rig.replicating(&["--qps", "10"]).await;
    rig.proxy.take_calls();
    let start = std::time::Instant::now();
    rig.rotate("two").await;
    rig.wait_copies("two").await;
    let calls = rig.proxy.take_calls();
    let writes = calls.iter().filter(|call| call.writes("secrets"));
    let last = writes.map(|call| call.at).max().unwrap();
    assert!(last - start >= Duration::from_secs(2), "{calls:?}");
}

#[tokio::test]
async fn a_new_namespace_is_served_in_the_middle_of_a_fan_out() {
    let rig = Rig::new("queue", 60).await;
    let _controller = rig.replicating(&["--workers", "2"]).await;
    let pause = Fault::Delay(Duration::from_millis(300));
    let slow = rig.proxy.inject(pause, |call| call.writes("secrets"));
    rig.rotate("two").await;
    slow.wait_hits(2).await;

    // Its name sorts last, so only its priority can bring it forward.
    rig.api.add_namespace("queue-zzz", "queue").await;
    rig.wait_value("queue-zzz/regcred", "two").await;
    assert!(
        slow.hits() < 30,
        "it waited for {} of 60 other writes",
        slow.hits()
    );
}

#[tokio::test]
async fn a_status_too_large_for_etcd_is_bounded_and_loses_no_replica() {
    // With names this long, 2,800 entries take 1.7 MB, and etcd stores 1.5 MiB.
    let rig = Rig::new(&"w".repeat(54), 4).await;
    let item = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {}-{{{{ . }}}}}}",
        "n".repeat(248)
    );
    let template = format!("{{{{ range until 700 }}}}\n---\n{item}\n{{{{ end }}}}");
    let resource = rig
        .api
        .apply(&rig.resource("wide", generator(&template)))
        .await;
    let replicas = CONFIG_MAP.all().labelled(MANAGED_BY).metadata_only();
    let mut controller = rig.plane().controller().start().await;

    let live = rig.api.wait_ready(&resource).await;
    assert_eq!(rig.api.list(&replicas).await.len(), 2800);
    assert_eq!(condition(&live, "ItemsTruncated")["status"], "True");
    assert!(entries(&live).len() < 2800);

    controller.kill();
    rig.api.delete(GLOBAL_TENANT_RESOURCE, "wide").await;
    let _controller = rig.plane().controller().start().await;
    rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, "wide").await;
    assert_eq!(rig.api.list(&replicas).await.len(), 0);
}
