//! The entries on ServiceAccounts.

use e2e::prelude::*;
use futures::future::join_all;

use crate::cli;
use crate::install::SHIPPED_USER;
use crate::support::*;

const REASON: &str = "ServiceAccounts";

async fn wait_unattached(api: &Client, resource: &Value, reason: &str) -> Value {
    api.wait_for(Kind::of(resource), &key_of(resource), |live| {
        let attached = condition(live, ATTACHED);
        attached["status"] == "False"
            && attached["reason"] == reason
            && condition(live, "Ready")["status"] == "False"
    })
    .await
}

#[tokio::test]
async fn present_and_future_accounts_are_served_with_one_request_each() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "solar", 1).await;
    api.create(&account("solar-0/old", &["theirs"])).await;
    let mark = cluster.audit().mark();
    attach(api, &resource, REASON).await;
    let old = api.get(SERVICE_ACCOUNT, "solar-0/old").await.unwrap();
    assert_eq!(names(&old), ["theirs", "regcred"]);
    assert_eq!(records(&old), 1);

    api.create(&account("solar-0/new", &[])).await;
    wait_listing(api, "solar-0/new", &["regcred"]).await;
    for index in 1..=10 {
        api.add_namespace(&format!("solar-{index}"), "solar").await;
    }
    for index in 0..=10 {
        wait_listing(api, &format!("solar-{index}/default"), &["regcred"]).await;
    }
    let writes = eventually("a write for each account in the audit log", async || {
        let requests = cluster.audit().of_user_since(SHIPPED_USER, mark);
        let writes = requests.on("serviceaccounts").writes();
        let writes = writes.matching(|it| it.namespace.starts_with("solar-"));
        (writes.len() >= 13).then_some(writes)
    })
    .await;
    assert_eq!(
        format!("{writes:?}"),
        r#"{"patch serviceaccounts 200": 13}"#
    );
}

#[tokio::test]
async fn only_matching_accounts_are_served_and_a_new_pattern_moves_the_entry() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "picky", 1).await;
    api.create(&account("picky-0/builder-1", &[])).await;
    let bystander = api.create(&account("picky-0/my-builder-1", &[])).await;
    for (pattern, served, left) in [
        ("builder-*", "picky-0/builder-1", "picky-0/default"),
        ("default", "picky-0/default", "picky-0/builder-1"),
    ] {
        let block = attaching_to(&[pattern], copy_of(SECRET, "picky-system/regcred"));
        let resource = with_spec(resource.clone(), json!({"resources": [block]}));
        attach(api, &resource, REASON).await;
        wait_listing(api, served, &["regcred"]).await;
        assert_eq!(records(&wait_listing(api, left, &[]).await), 0);
    }
    let after = api.get(SERVICE_ACCOUNT, "picky-0/my-builder-1").await;
    assert_eq!(after, Some(bystander));
}

#[tokio::test]
async fn only_what_was_added_leaves_with_the_selection_or_the_resource() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "leave", 2).await;
    api.create(&account("leave-0/had-it", &["regcred"])).await;
    api.create(&account("leave-0/web", &["before"])).await;
    attach(api, &resource, REASON).await;
    let append = json!([{"op": "add", "path": "/imagePullSecrets/-", "value": {"name": "after"}}]);
    let web = api.patch(SERVICE_ACCOUNT, "leave-0/web", &append).await;
    assert_eq!(names(&web), ["before", "regcred", "after"]);

    let leaving = json!({"metadata": {"labels": {TENANT_LABEL: null}, "ownerReferences": null}});
    wait_listing(api, "leave-1/default", &["regcred"]).await;
    api.patch(NAMESPACE, "leave-1", &leaving).await;
    assert_eq!(records(&wait_listing(api, "leave-1/default", &[]).await), 0);

    remove(api, &resource).await;
    for (key, expected) in [
        ("leave-0/web", &["before", "after"][..]),
        ("leave-0/had-it", &["regcred"]),
        ("leave-0/default", &[]),
    ] {
        let account = api.get(SERVICE_ACCOUNT, key).await.unwrap();
        assert_eq!(names(&account), expected, "{key}");
        assert_eq!(records(&account), 0, "{key}");
    }
}

#[tokio::test]
async fn edits_and_deletions_that_race_with_the_controller_stand() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "race", 1).await;
    attach(api, &resource, REASON).await;
    let keys = |prefix| (0..10).map(move |index| format!("race-0/{prefix}-{index}"));
    let edit = async |key: String| {
        api.create(&account(&key, &["first"])).await;
        let list = json!({"imagePullSecrets": references(&["second"]), "automountServiceAccountToken": false});
        api.patch(SERVICE_ACCOUNT, &key, &list).await;
    };
    let delete = async |key: String| {
        api.create(&account(&key, &[])).await;
        api.delete(SERVICE_ACCOUNT, &key).await;
    };
    tokio::join!(
        join_all(keys("edited").map(edit)),
        join_all(keys("deleted").map(delete))
    );
    for key in keys("edited") {
        let account = wait_listing(api, &key, &["second", "regcred"]).await;
        assert_eq!(account["automountServiceAccountToken"], false);
    }
    api.delete(SERVICE_ACCOUNT, "race-0/edited-0").await;
    api.wait_ready(&resource).await;

    // Once the resource is gone, none of its writes is still on its way.
    remove(api, &resource).await;
    for key in keys("deleted").chain(keys("edited").take(1)) {
        assert_eq!(api.get(SERVICE_ACCOUNT, &key).await, None);
    }
    let requests = cluster
        .audit()
        .of_user_since(SHIPPED_USER, Default::default());
    let creations = requests.on("serviceaccounts").matching(|it| it.code == 201);
    assert_eq!(creations.len(), 0);
}

#[tokio::test]
async fn a_name_that_two_resources_attach_is_listed_once_until_both_are_gone() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let first = tenant_with_source(api, "twice", 1).await;
    let second = cli::named(first.clone(), "twice-again");
    let listed = async || names(&api.get(SERVICE_ACCOUNT, "twice-0/default").await.unwrap());
    attach(api, &first, REASON).await;
    attach(api, &second, REASON).await;
    assert_eq!(listed().await, ["regcred"]);

    let mut changes = api.watch(&SERVICE_ACCOUNT.within("twice-0")).await;
    remove(api, &first).await;
    assert_eq!(listed().await, ["regcred"]);
    for change in changes.drain() {
        assert_eq!(names(&change.object), ["regcred"]);
    }
    remove(api, &second).await;
    assert_eq!(listed().await, NONE);
}

/// Where the policy is served, which only global resources use.
#[tokio::test]
async fn a_tenant_resource_uses_accounts_with_its_own_accounts_rights() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    api.add_tenant("own", 1).await;
    let rights = |resources: &[&str]| {
        let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]);
        cli::account("own-0/sharer", "own-0", rules)
    };
    api.apply_all(&rights(&["secrets"])).await;
    let block = attaching_to(&["default"], raw_items(&[robots_secret("regcred")]));
    let resource = tenant_resource("own-0/share", json!([block]));
    let resource = with_spec(resource, json!({"serviceAccount": {"name": "sharer"}}));
    api.apply(&resource).await;
    let live = wait_unattached(api, &resource, "MissingRight").await;
    let message = condition(&live, ATTACHED)["message"].to_string();
    assert!(message.contains("serviceaccounts"), "{message}");
    wait_listing(api, "own-0/default", &[]).await;

    api.apply_all(&rights(&["secrets", "serviceaccounts"]))
        .await;
    attach(api, &resource, REASON).await;
    wait_listing(api, "own-0/default", &["regcred"]).await;
    remove(api, &resource).await;
    wait_listing(api, "own-0/default", &[]).await;
}

#[tokio::test]
async fn a_block_without_a_pull_secret_says_so() {
    for (cluster, reason) in [
        (accounts_cluster().await, REASON),
        (admission_cluster().await, "Admission"),
    ] {
        let api = &cluster.admin;
        api.add_tenant("plain", 1).await;
        let giving = |block| global_resource("plain", json!([block]));
        let opaque = raw_items(&[secret("opaque", &[])]);
        let resource = giving(attaching(opaque.clone()));
        api.apply(&resource).await;
        wait_unattached(api, &resource, "NoPullSecret").await;
        api.wait_present(SECRET, "plain-0/opaque").await;
        assert_eq!(admit(api, &pod("plain-0/default", &[])).await, NONE);

        let sound = attaching(raw_items(&[robots_secret("regcred")]));
        attach(api, &giving(sound), reason).await;
        api.apply(&giving(opaque)).await;
        let live = api.wait_ready(&resource).await;
        assert_eq!(*condition(&live, ATTACHED), Value::Null);
        wait_admitted_with(api, &pod("plain-0/default", &[]), &[]).await;
    }
}

#[tokio::test]
async fn a_name_whose_secret_was_left_behind_goes_once_that_secret_is_pruned() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let first = tenant_with_source(api, "back", 1).await;
    // By the same resource, as in the runbook's recovery, and by one of another name.
    for heir in [first.clone(), cli::named(first.clone(), "back-again")] {
        attach(api, &first, REASON).await;
        let path = GLOBAL_TENANT_RESOURCE.path("back") + "?propagationPolicy=Orphan";
        api.request("DELETE", &path, None).await.unwrap();
        api.wait_absent(GLOBAL_TENANT_RESOURCE, "back").await;
        wait_listing(api, "back-0/default", &["regcred"]).await;
        // Nobody serves new accounts now, so their pods must not wait.
        api.apply(&account("back-0/late", &[])).await;
        wait_admitted_with(api, &pod("back-0/late", &[]), &[]).await;
        api.delete(SERVICE_ACCOUNT, "back-0/late").await;

        attach(api, &heir, REASON).await;
        remove(api, &heir).await;
        assert_eq!(api.get(SECRET, "back-0/regcred").await, None);
        assert_eq!(records(&wait_listing(api, "back-0/default", &[]).await), 0);
    }
}
