//! Targets that refuse or alter a write, and controllers that undo it.

use e2e::webhook::{Verdict, Webhook};

use crate::rig::*;

const QUOTA: Kind = Kind::new("v1", "ResourceQuota");

#[tokio::test]
async fn a_refusing_webhook_fails_its_target_alone_and_is_retried_with_back_off() {
    let rig = Rig::new("refused", 3).await;
    let judge = |_: &Value| Verdict::Refuse("not today".into());
    let webhook = Webhook::install(rig.plane(), &rig.targets[0], judge).await;
    let resource = rig
        .api
        .apply(&rig.resource("refused", raw(CONFIG_MAP, "settings", "one")))
        .await;
    let _controller = rig.start(&[]).await;

    let cause = rig.wait_one_failure(&resource).await;
    assert!(cause.contains("not today"), "{cause}");
    rig.wait_exactly(&Contents::default().with(CONFIG_MAP, &rig.targets[1..], "settings", "one"))
        .await;
    // Retries that did not slow down would never leave a quiet moment.
    let writes = rig.wait_quiet().await;
    let attempts = |target: &str| writes.iter().filter(|call| call.touches(target)).count();
    assert!((2..10).contains(&attempts(&rig.targets[0])), "{writes:?}");
    assert_eq!(attempts(&rig.targets[1]), 1);

    webhook.remove(&rig.api).await;
    rig.api.wait_ready(&resource).await;
    rig.wait_exactly(&Contents::default().with(CONFIG_MAP, &rig.targets, "settings", "one"))
        .await;
}

#[tokio::test]
async fn a_refused_delete_keeps_the_finalizer_until_it_succeeds() {
    let rig = Rig::new("undeletable", 2).await;
    let _controller = rig.replicating(&[]).await;
    let judge = |_: &Value| Verdict::Refuse("not today".into());
    let webhook = Webhook::install(rig.plane(), &rig.targets[0], judge).await;

    rig.api.delete(GLOBAL_TENANT_RESOURCE, "undeletable").await;
    rig.api
        .wait_failed(&rig.copier(), "pruning of 1 resources failed")
        .await;
    rig.wait_exactly(&Contents::default().with(SECRET, &rig.targets[..1], "regcred", "one"))
        .await;
    webhook.remove(&rig.api).await;
    rig.api
        .wait_absent(GLOBAL_TENANT_RESOURCE, "undeletable")
        .await;
    rig.api
        .has_contents("undeletable", &Contents::default())
        .await
        .unwrap();
}

#[tokio::test]
async fn a_mutating_webhook_causes_no_write_loop() {
    let rig = Rig::new("mutated", 1).await;
    // It rewrites a field of ours, and adds one that differs on every call.
    let webhook = Webhook::install(rig.plane(), &rig.targets[0], |request| {
        match request["operation"] == "DELETE" {
            true => Verdict::Allow,
            false => Verdict::Mutate(json!([
                {"op": "add", "path": "/data/value", "value": base64("mutated")},
                {"op": "add", "path": "/metadata/labels/stamp", "value": request["uid"]},
            ])),
        }
    })
    .await;
    rig.rotate("one").await;
    rig.api.apply(&rig.copier()).await;
    let _controller = rig.start(&[]).await;

    rig.api.wait_ready(&rig.copier()).await;
    let writes = rig.wait_quiet().await;
    assert_eq!(
        writes.iter().filter(|call| call.writes("secrets")).count(),
        1
    );
    rig.wait_copies("mutated").await;
    webhook.remove(&rig.api).await;
}

#[tokio::test]
async fn a_full_quota_fails_its_target_alone_until_there_is_room() {
    let rig = Rig::new("quota", 3).await;
    let quota = format!("{}/secrets", rig.targets[0]);
    rig.api
        .create(&object(
            QUOTA,
            &quota,
            json!({"spec": {"hard": {"secrets": "1"}}}),
        ))
        .await;
    // Admission goes by the status, which no quota controller is here to fill in.
    let usage = |used| json!({"status": {"hard": {"secrets": "1"}, "used": {"secrets": used}}});
    rig.api.patch_status(QUOTA, &quota, &usage("1")).await;
    rig.rotate("one").await;
    rig.api.apply(&rig.copier()).await;
    let _controller = rig.start(&[]).await;

    let cause = rig.wait_one_failure(&rig.copier()).await;
    assert!(cause.contains("quota"), "{cause}");
    rig.wait_exactly(&Contents::default().with(SECRET, &rig.targets[1..], "regcred", "one"))
        .await;
    rig.api.patch_status(QUOTA, &quota, &usage("0")).await;
    rig.wait_copies("one").await;
    rig.api.wait_ready(&rig.copier()).await;
}

#[tokio::test]
async fn a_namespace_that_rbac_closes_fails_alone_until_it_opens() {
    let rig = Rig::new("closed", 2).await;
    let grant = |namespace: &str| {
        let binding = cluster_role_binding(
            "-",
            "cluster-admin",
            "system:serviceaccount:closed-system:writer",
        );
        merged(
            binding,
            object(ROLE_BINDING, &format!("{namespace}/writer"), json!({})),
        )
    };
    rig.api.apply(&grant(&rig.targets[1])).await;
    let account = json!({"serviceAccount": {"namespace": "closed-system", "name": "writer"}});
    let resource = with_spec(
        rig.resource("closed", raw(SECRET, "regcred", "one")),
        account,
    );
    rig.api.apply(&resource).await;
    let _controller = rig.start(&[]).await;

    let cause = rig.wait_one_failure(&resource).await;
    assert!(cause.to_lowercase().contains("forbidden"), "{cause}");
    rig.wait_value(&rig.replica(1), "one").await;
    rig.api.apply(&grant(&rig.targets[0])).await;
    rig.wait_copies("one").await;
}

#[tokio::test]
async fn a_terminating_namespace_is_skipped_and_touches_no_other() {
    let rig = Rig::new("terminating", 3).await;
    let _controller = rig.replicating(&[]).await;
    rig.wait_quiet().await;
    rig.api.delete(NAMESPACE, &rig.targets[0]).await;
    rig.api.delete(SECRET, &rig.replica(0)).await;

    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, "terminating", |live| {
            entries(live).len() == 2
        })
        .await;
    let writes = rig.wait_quiet().await;
    let elsewhere = |call: &Call| rig.targets[1..].iter().any(|target| call.touches(target));
    assert!(!writes.iter().any(elsewhere), "{writes:?}");
    rig.rotate("two").await;
    rig.wait_exactly(&Contents::default().with(SECRET, &rig.targets[1..], "regcred", "two"))
        .await;
    rig.api.wait_ready(&rig.copier()).await;
}

#[tokio::test]
async fn a_fight_with_another_controller_backs_off_and_names_it() {
    let rig = Rig::new("fight", 2).await;
    let _controller = rig.replicating(&[]).await;
    fight(&rig).await;
}

#[tokio::test]
async fn a_fight_over_an_object_that_two_resources_share_backs_off_too() {
    let rig = Rig::new("brawl", 2).await;
    let _controller = rig.replicating(&[]).await;
    let sharer = rig.resource(
        "sharer",
        raw_items(&[labelled(secret("regcred", &[]), json!({"shared": "yes"}))]),
    );
    rig.api.wait_ready(&rig.api.apply(&sharer).await).await;
    fight(&rig).await;
}

async fn fight(rig: &Rig) {
    let (rival, prize) = (rig.api.with_manager("other-operator"), rig.replica(0));
    let mut changes = rig.api.watch(&SECRET.within(&rig.targets[0])).await;
    // The next repair clears the failure, so a poll could miss it.
    let mut statuses = rig
        .api
        .watch(&GLOBAL_TENANT_RESOURCE.all().named(&rig.name))
        .await;

    let named = |live: &Value| failure_in(live, &rig.targets[0]).contains("other-operator");
    let (mut repairs, mut told) = (0, false);
    rival.patch(SECRET, &prize, &set_value("theirs")).await;
    eventually(
        "a long pause, and a status that names the rival",
        async || {
            while let Some(change) = changes.next_within(Duration::from_secs(3)).await {
                if secret_value(&change.object, "value").as_deref() == Some("one") {
                    repairs += 1;
                    assert!(repairs < 25, "the fight does not slow down");
                    rival.patch(SECRET, &prize, &set_value("theirs")).await;
                }
            }
            told |= statuses.drain().iter().any(|event| named(&event.object));
            told
        },
    )
    .await;
    assert!(repairs >= 5, "gave way after {repairs} repairs");

    // The rival has stopped, so the next attempt sticks.
    rig.wait_copies("one").await;
    rig.api.wait_ready(&rig.copier()).await;
}
