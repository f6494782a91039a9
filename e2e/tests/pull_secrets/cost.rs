//! What attaching costs in requests, and what others' accounts and patterns can make it cost.

use e2e::prelude::*;

use crate::install::SHIPPED_USER;
use crate::support::*;

#[tokio::test]
async fn twenty_resources_reach_a_new_account_in_two_requests_and_leave_without_a_read() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    api.add_tenant("many", 1).await;
    let resources = (0..20).map(|at| {
        let block = attaching(raw_items(&[robots_secret(&format!("many-{at}"))]));
        crate::cli::named(
            global_resource("many", json!([block])),
            &format!("many-{at}"),
        )
    });
    let resources: Vec<_> = resources.collect();
    api.apply_all(&resources).await;
    for resource in &resources {
        api.wait_ready(resource).await;
    }
    let history = async || api.wait_ready(&resources[0]).await["status"]["history"].take();
    let (before, mark) = (history().await, cluster.audit().mark());
    api.create(&account("many-0/new", &[])).await;
    api.wait_for(SERVICE_ACCOUNT, "many-0/new", |it| names(it).len() == 20)
        .await;
    let sent = |kind| {
        let requests = cluster.audit().of_user_since(SHIPPED_USER, mark);
        requests.on(kind).matching(|it| it.namespace == "many-0")
    };
    eventually("the audit log", async || {
        !sent("serviceaccounts").is_empty()
    })
    .await;
    consistently(Duration::from_secs(2), "two requests", async || {
        assert_eq!(history().await, before);
        sent("serviceaccounts")
            .matching(|it| it.name == "new")
            .len()
            <= 2
    })
    .await;

    for resource in &resources {
        remove(api, resource).await;
    }
    assert_eq!(records(&wait_listing(api, "many-0/new", &[]).await), 0);
    let secrets = sent("secrets");
    assert_eq!(
        (secrets.len(), secrets.writes().len()),
        (20, 20),
        "{secrets:?}"
    );
}

#[tokio::test]
async fn an_account_outside_the_selected_namespaces_holds_nothing_up() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "forged", 1).await;
    attach(api, &resource, "ServiceAccounts").await;
    let served = api.get(SERVICE_ACCOUNT, "forged-0/default").await.unwrap();
    let record = json!({"metadata": {"annotations": served["metadata"]["annotations"]}});
    let copying = |name, entries: &[&str]| {
        merged(
            account(&format!("forged-system/{name}"), entries),
            record.clone(),
        )
    };
    let huge = api.create(&copying("huge", &["regcred"; 50_000])).await;
    let webhook =
        e2e::webhook::Webhook::install_for(SERVICE_ACCOUNT, &cluster, "forged-system", |request| {
            match request["operation"] == "UPDATE" {
                true => e2e::webhook::Verdict::Refuse("frozen".into()),
                false => e2e::webhook::Verdict::Allow,
            }
        })
        .await;
    api.create(&copying("frozen", &["regcred"])).await;
    consistently(Duration::from_secs(2), "Ready", async || {
        let live = api.get(GLOBAL_TENANT_RESOURCE, "forged").await.unwrap();
        condition(&live, "Ready")["status"] == "True"
    })
    .await;
    remove(api, &resource).await;
    assert_eq!(
        api.get(SERVICE_ACCOUNT, "forged-system/huge").await,
        Some(huge)
    );
    webhook.remove(api).await;
}

#[tokio::test]
async fn a_tenants_patterns_and_accounts_stop_neither_the_platform_nor_the_probe() {
    let plane = ControlPlane::start().await;
    let (api, controller) = (&plane.admin, plane.controller().start().await);
    api.add_tenant("slow", 1).await;
    let long = |at| account(&format!("slow-0/{}-{at}", "a".repeat(240)), &[]);
    api.create_all((0..700).map(long)).await;
    let slow = |at| format!("/(.*a){{{}}}b/", 240 + at % 10);
    let block = |at| {
        attaching_to(
            &[&slow(at), &slow(at + 1), &slow(at + 2)],
            raw_items(&[robots_secret("regcred")]),
        )
    };
    let hostile = |name, blocks| tenant_resource(name, (0..blocks).map(block).collect());
    api.create(&hostile("slow-0/slow", 40)).await;
    let large = hostile("slow-0/large", 1000);
    api.create(&large).await;
    api.wait_failed(&large, "--tenant-memory").await;

    api.add_tenant("prompt", 1).await;
    let resource = global_resource(
        "prompt",
        json!([attaching(raw_items(&[robots_secret("regcred")]))]),
    );
    attach(api, &resource, "ServiceAccounts").await;
    api.create(&account("prompt-0/new", &[])).await;
    wait_listing(api, "prompt-0/new", &["regcred"]).await;
    assert_eq!(controller.get("/healthz").await.unwrap().0, 200);
}

#[tokio::test]
async fn long_lists_on_accounts_use_up_the_memory_of_their_own_tenant_alone() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let entries = Vec::from_iter((0..900).map(|at| format!("own-{at}")));
    let entries = Vec::from_iter(entries.iter().map(String::as_str));
    for (tenant, count) in [("greedy", 60), ("modest", 1)] {
        api.add_tenant(tenant, 1).await;
        let long = |at| account(&format!("{tenant}-0/long-{at:02}"), &entries);
        api.create_all((0..count).map(long)).await;
        api.create(&account(&format!("{tenant}-0/usual"), &[]))
            .await;
    }
    let command = plane.controller().args(["--tenant-memory", "1"]);
    let _controller = command.start().await;
    let [greedy, modest] = ["greedy", "modest"].map(|tenant| {
        global_resource(
            tenant,
            json!([attaching(raw_items(&[robots_secret("regcred")]))]),
        )
    });
    api.apply(&greedy).await;
    api.wait_failed(&greedy, "--tenant-memory").await;
    wait_listing(api, "greedy-0/usual", &["regcred"]).await;
    attach(api, &modest, "ServiceAccounts").await;
    let served = api.get(SERVICE_ACCOUNT, "modest-0/long-00").await.unwrap();
    assert_eq!(names(&served).len(), entries.len() + 1);
    let shed = api.get(SERVICE_ACCOUNT, "greedy-0/long-59").await.unwrap();
    assert_eq!(names(&shed), entries);
    // An account that fitted still does once it has been written.
    let greedy_now = api.wait_failed(&greedy, "--tenant-memory").await;
    let ready = condition(&greedy_now, "Ready")["message"].to_string();
    assert!(!ready.contains("greedy-0/long-0"), "{ready}");

    for at in 1..60 {
        api.delete(SERVICE_ACCOUNT, &format!("greedy-0/long-{at:02}"))
            .await;
    }
    api.wait_ready(&greedy).await;
}

#[tokio::test]
async fn an_account_outside_the_selected_namespaces_costs_no_request() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "inside", 1).await;
    attach(api, &resource, "ServiceAccounts").await;
    api.apply(&namespace("outside")).await;
    let mark = cluster.audit().mark();
    let outside = |at| account(&format!("outside/account-{at}"), &["own"]);
    api.create_all((0..50).map(outside)).await;
    // The one watch brings this after the others.
    api.create(&account("inside-0/last", &[])).await;
    let sent_to = |namespace| {
        let requests = cluster.audit().of_user_since(SHIPPED_USER, mark);
        requests
            .on("serviceaccounts")
            .matching(|it| it.namespace == namespace)
    };
    eventually("a write", async || !sent_to("inside-0").is_empty()).await;
    assert!(sent_to("outside").is_empty(), "{:?}", sent_to("outside"));
}
