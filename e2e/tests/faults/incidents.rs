//! The crashes and hangs of similar controllers, in small. `make soak` runs them at full size.

use crate::rig::*;

#[tokio::test]
async fn concurrent_copies_under_churn_end_exact_with_one_sorted_entry_each() {
    let mut rig = Rig::new("churn", 30).await;
    let mut controller = rig
        .replicating(&["--workers", "32", "--log-level", "trace"])
        .await;
    for round in 0..15 {
        let (newcomer, value) = (format!("churn-new-{round}"), round.to_string());
        let passer_by = rig.resource("passer-by", copy_of(SECRET, &rig.source("regcred")));
        let passer_by = with_spec(
            passer_by,
            json!({"tenantSelector": {"matchLabels": {"round": value}}}),
        );
        let victim = rig.replica(round);
        tokio::join!(
            rig.rotate(&value),
            rig.api.add_namespace(&newcomer, "churn"),
            rig.api.apply(&passer_by),
            rig.api.delete(SECRET, &victim),
        );
        rig.targets.push(newcomer);
    }

    rig.wait_copies("14").await;
    rig.targets.sort();
    let complete = |live: &Value| {
        entries(live)
            .iter()
            .map(|entry| &entry["namespace"])
            .eq(rig.targets.iter())
    };
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, "churn", complete)
        .await;
    controller.assert_running();
}

#[tokio::test]
async fn rivals_for_one_object_settle_and_the_loser_inherits() {
    let rig = Rig::new("rivals", 3).await;
    let [elder, younger] =
        ["elder", "younger"].map(|name| rig.resource(name, raw(SECRET, "regcred", name)));
    rig.api.apply_all(&[elder.clone(), younger.clone()]).await;
    let _controller = rig.start(&[]).await;

    rig.api.wait_ready(&elder).await;
    rig.api
        .wait_failed(&younger, "applying of 3 resources failed")
        .await;
    rig.wait_quiet().await;
    rig.stays_exactly(&rig.copies("elder")).await;
    let before = rig.wait_value(&rig.replica(0), "elder").await;

    rig.api.delete(GLOBAL_TENANT_RESOURCE, "elder").await;
    assert_eq!(
        uid(&rig.wait_value(&rig.replica(0), "younger").await),
        uid(&before)
    );
    rig.api.wait_ready(&younger).await;
}

#[tokio::test]
async fn our_own_writes_and_irrelevant_updates_cause_no_write_at_any_log_level() {
    for level in ["error", "trace"] {
        let rig = Rig::new(&format!("idle-{level}"), 3).await;
        let controller = rig.replicating(&["--log-level", level]).await;
        let writes = rig.wait_quiet().await;
        assert_eq!(
            writes.iter().filter(|call| call.writes("secrets")).count(),
            3
        );

        for round in 0..10 {
            let note = annotated(json!({}), "example.com/note", &round.to_string());
            rig.api.patch(NAMESPACE, &rig.targets[0], &note).await;
            rig.api.patch(TENANT, &rig.name, &note).await;
            rig.api
                .patch(GLOBAL_TENANT_RESOURCE, &rig.name, &note)
                .await;
            let finalizers = json!({"metadata": {"finalizers": [format!("example.com/{round}")]}});
            rig.api
                .patch(SECRET, &rig.source("regcred"), &finalizers)
                .await;
            rig.api
                .apply(&secret(
                    &rig.source("unrelated"),
                    &[("value", &round.to_string())],
                ))
                .await;
        }
        let writes = rig.wait_quiet().await;
        assert!(writes.is_empty(), "{writes:?}");
        assert_eq!(controller.get("/healthz").await.unwrap().0, 200);
    }
}
