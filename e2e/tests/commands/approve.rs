//! A held prune, from the plan that foresees it to its approval.

use e2e::prelude::*;

use crate::support::*;

async fn wait_held(api: &Client, resource: &Value, start: &str) -> String {
    let message = |live: &Value| {
        condition(live, "PruneHeld")["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    message(
        &api.wait_for(Kind::of(resource), &key_of(resource), |live| {
            message(live).starts_with(start)
        })
        .await,
    )
}

/// The UID and version of each ConfigMap called `name`.
async fn versions(api: &Client, name: &str) -> Vec<[Value; 2]> {
    let found = api
        .list(
            &CONFIG_MAP
                .all()
                .with_fields(&format!("metadata.name={name}")),
        )
        .await;
    found
        .iter()
        .map(|it| ["uid", "resourceVersion"].map(|field| it["metadata"][field].clone()))
        .collect()
}

fn with_a_typo(resource: &Value) -> Value {
    with_spec(
        resource.clone(),
        json!({"tenantSelector": {"matchLabels": {"team": "typo"}}}),
    )
}

#[tokio::test]
async fn a_slip_is_foreseen_held_through_a_restart_reverted_and_then_approved() {
    let plane = ControlPlane::start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("solar", 8).await;
    let command = plane.controller().args(["--prune-limit", "20%"]);
    let mut controller = command.start().await;
    let resource = giving("solar", &[note("note", "x")]);
    apply_ready(api, &resource, 8).await;
    let slip = with_spec(resource.clone(), json!({"resources": []}));
    let before = versions(api, "note").await;
    let summary = "8 of 8 replicas would be removed, and the prune limit of 20% allows 5";

    // The plan learns the controller's flag from the status.
    let planned = user.plan("", std::slice::from_ref(&slip)).await.exits(1);
    planned
        .says(&[
            "held     ConfigMap/note in 8 namespaces",
            summary,
            "spec.resources is empty",
        ])
        .never_says(&["delete"]);
    api.apply(&slip).await;
    let message = wait_held(api, &slip, summary).await;
    assert!(
        message.contains("cause: a change to GlobalTenantResource solar (generation 2)"),
        "{message}"
    );
    user.run("status solar --watch").await.exits(1).says(&[
        "8 held",
        &message,
        "history",
        "8 created",
    ]);
    user.run("explain -n solar-3")
        .await
        .says(&["held     ConfigMap/note", &message]);
    api.apply(&resource).await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, "solar", |live| {
        condition(live, "PruneHeld").is_null()
    })
    .await;
    assert_eq!(versions(api, "note").await, before);
    user.run("approve solar")
        .await
        .exits(2)
        .says(&["holds no prune"]);

    api.apply(&slip).await;
    let old_id = message.rsplit(' ').next().unwrap().trim_end_matches('`');
    let message = wait_held(api, &slip, summary).await;
    user.run(&format!("approve solar --id {old_id}"))
        .await
        .exits(2)
        .says(&["the hold has changed"]);
    controller.kill();
    controller = command.start().await;
    user.run("approve solar --dry-run").await.exits(0).says(&[
        "delete   ConfigMap/note in 8 namespaces",
        "8 replicas would be removed",
    ]);
    consistently(Duration::from_secs(1), "the replicas to stay", async || {
        versions(api, "note").await == before
    })
    .await;

    // The command of the condition, while no controller runs.
    controller.kill();
    let printed = message
        .split('`')
        .nth(1)
        .unwrap()
        .trim_start_matches("tenant-replicator ");
    user.run(&format!("{printed} --timeout 300ms"))
        .await
        .exits(1)
        .says(&[
            "Approved",
            "has not taken the approval up",
            "no controller is running",
        ]);
    let _controller = command.start().await;
    eventually("the prune", async || versions(api, "note").await.is_empty()).await;

    // The approval that is still on the resource does not cover the same mistake again.
    apply_ready(api, &resource, 8).await;
    api.apply(&slip).await;
    assert_ne!(wait_held(api, &slip, summary).await, message);
    assert_eq!(versions(api, "note").await.len(), 8);
}

#[tokio::test]
async fn a_resource_that_was_deleted_by_mistake_takes_its_replicas_back() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("undo", 3).await;
    api.empower("undo-0").await;
    let global = giving("undo", &[note("undo-global", "x")]);
    let local = tenant_resource(
        "undo-0/undo",
        json!([raw_items(&[note("undo-local", "x")])]),
    );
    for (resource, name) in [(global, "undo-global"), (local, "undo-local")] {
        let (resource, uids) = (with_spec(resource, json!({"pruneLimit": 2})), async || {
            Vec::from_iter(versions(api, name).await.into_iter().map(|[uid, _]| uid))
        });
        let (kind, key) = (Kind::of(&resource), key_of(&resource));
        apply_ready(api, &resource, 3).await;
        let before = uids().await;
        api.delete(kind, &key).await;
        wait_held(api, &resource, "3 of 3 replicas would be removed, and the prune limit is 2; cause: the resource's deletion").await;
        user.run(&format!("approve {key} --keep"))
            .await
            .exits(0)
            .says(&["disown", name, "3 replicas will be disowned"]);
        api.wait_absent(kind, &key).await;

        let live = apply_ready(api, &resource, 3).await;
        assert_eq!(uids().await, before);
        assert!(
            entries(&live)
                .iter()
                .all(|entry| entry["status"]["created"] == true)
        );
        api.delete(kind, &key).await;
        wait_held(api, &resource, "3 of 3").await;
        user.run(&format!("approve {key}"))
            .await
            .exits(0)
            .says(&["delete"]);
        api.wait_absent(kind, &key).await;
        assert_eq!(uids().await, [Value::Null; 0]);
    }
}

#[tokio::test]
async fn a_limit_that_is_no_count_or_percentage_is_refused() {
    let cluster = shared().await;
    for limit in [json!(-1), json!("150%"), json!("some"), json!(true)] {
        let resource = with_spec(giving("nonsense", &[]), json!({"pruneLimit": limit}));
        let refusal = cluster.admin.try_apply(&resource).await.unwrap_err();
        assert!(refusal.message.contains("pruneLimit"), "{refusal}");
        offline("", stream(&[resource]))
            .await
            .exits(2)
            .says(&["spec.pruneLimit"]);
    }
    run(&mut replicator("run --prune-limit 1.5%"), "")
        .await
        .exits(2)
        .says(&["neither a count"]);
}

#[tokio::test]
async fn every_view_tells_of_a_selector_that_finds_nothing_and_approve_releases_it() {
    let plane = ControlPlane::start().await;
    let controller = plane.controller().start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("solar", 2).await;
    let resource = giving("solar", &[note("note", "x")]);
    apply_ready(api, &resource, 2).await;
    let typo = with_a_typo(&resource);
    let told = [
        "2 of 2 replicas would be removed, because tenantSelector",
        "matches no Tenant",
        "tenant-replicator approve solar",
    ];
    user.plan("", std::slice::from_ref(&typo))
        .await
        .exits(1)
        .says(&told)
        .never_says(&["delete"]);

    api.apply(&typo).await;
    let message = wait_held(api, &typo, told[0]).await;
    api.wait_failed(&typo, &message).await;
    user.run("status solar --watch").await.exits(1).says(&told);
    user.run("explain -n solar-0").await.says(&told);
    let events = EVENT.within("default").with_fields("reason=PruneHeld");
    eventually("an Event and the page", async || {
        let texts = [
            json!(api.list(&events).await).to_string(),
            controller.page_state().await,
        ];
        texts
            .iter()
            .all(|text| told.iter().all(|words| text.contains(words)))
    })
    .await;
    assert_eq!(versions(api, "note").await.len(), 2);

    user.run("approve solar")
        .await
        .exits(0)
        .says(&["ConfigMap/note in 2 namespaces"]);
    api.wait_ready(&typo).await;
    assert!(versions(api, "note").await.is_empty());
}

#[tokio::test]
async fn a_misspelt_source_fails_a_wait_and_a_misspelt_tenant_is_named() {
    let plane = ControlPlane::start().await;
    let _controller = plane.controller().start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.add_tenant("solar", 1).await;
    let misspelt = global_resource("solar", json!([copy_of(SECRET, "solar-system/regcerd")]));
    api.apply(&misspelt).await;
    let cause = "finds nothing: it looks for Secret/regcerd in solar-system";
    api.wait_failed(&misspelt, cause).await;
    user.run("wait -n solar-0 --timeout 1s")
        .await
        .exits(1)
        .says(&[cause]);

    let limited = with_spec(
        giving("solar", &[note("note", "x")]),
        json!({"pruneLimit": 0}),
    );
    apply_ready(api, &limited, 1).await;
    let moved = labelled(namespace("solar-0"), json!({TENANT_LABEL: "solra"}));
    user.plan("", &[moved]).await.says(&[
        "held     ConfigMap/note",
        "Tenant solra, which does not exist",
    ]);
}
