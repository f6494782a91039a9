//! Accounts whose list is another tool's, or that Kubernetes holds to their list.

use e2e::prelude::*;

use crate::cli::User;
use crate::install::SHIPPED_USER;
use crate::support::*;

/// One account each as Flux, Helm 3 and `kubectl apply` leave it.
async fn declare(api: &Client, namespace: &str) -> Vec<Value> {
    let listing = |name| account(&format!("{namespace}/{name}"), &["theirs"]);
    let manifest =
        json!({"kubectl.kubernetes.io/last-applied-configuration": listing("applied").to_string()});
    let applied = merged(
        listing("applied"),
        json!({"metadata": {"annotations": manifest}}),
    );
    vec![
        api.with_manager("kustomize-controller")
            .apply(&listing("flux"))
            .await,
        api.with_manager("helm").create(&listing("helm")).await,
        api.create(&applied).await,
    ]
}

async fn assert_untouched(api: &Client, accounts: &[Value]) {
    for account in accounts {
        assert_eq!(
            api.get(SERVICE_ACCOUNT, &key_of(account)).await.as_ref(),
            Some(account)
        );
    }
}

#[tokio::test]
async fn a_declared_list_is_left_alone_and_admission_serves_its_pods() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "gitops", 1).await;
    let accounts = declare(api, "gitops-0").await;
    attach(api, &resource, "Admission").await;
    for account in &accounts {
        assert_eq!(
            admit(api, &pod(&key_of(account), &[])).await,
            ["theirs", "regcred"]
        );
    }
    assert_untouched(api, &accounts).await;
    User::admin(&cluster)
        .run("wait -n gitops-0 --timeout 0")
        .await
        .exits(0);
}

#[tokio::test]
async fn without_the_mutating_policy_the_status_says_what_to_add_and_no_pod_waits_for_it() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "gitops", 1).await;
    let accounts = declare(api, "gitops-0").await;
    api.apply(&resource).await;
    api.wait_failed(&resource, "attaching to 3 accounts failed")
        .await;
    api.wait_failed(&resource, "add `- name: regcred` to that list")
        .await;
    for account in &accounts {
        wait_admitted_with(api, &pod(&key_of(account), &[]), &["theirs"]).await;
    }
    assert_untouched(api, &accounts).await;

    api.delete(SERVICE_ACCOUNT, "gitops-0/helm").await;
    api.delete(SERVICE_ACCOUNT, "gitops-0/applied").await;
    let flux = api.with_manager("kustomize-controller");
    let mended = flux
        .apply(&account("gitops-0/flux", &["theirs", "regcred"]))
        .await;
    api.wait_ready(&resource).await;
    remove(api, &resource).await;
    assert_untouched(api, &[mended]).await;
}

#[tokio::test]
async fn a_list_that_a_tool_comes_to_declare_is_given_up_in_one_write() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    attach(api, &tenant_with_source(api, "late", 1).await, "Admission").await;
    let (mark, flux) = (
        cluster.audit().mark(),
        api.with_manager("kustomize-controller"),
    );
    for _ in 0..3 {
        flux.apply(&account("late-0/default", &["theirs"])).await;
        let is_given_up = |it: &Value| records(it) == 0 && names(it) == ["theirs"];
        api.wait_for(SERVICE_ACCOUNT, "late-0/default", is_given_up)
            .await;
    }
    consistently(Duration::from_secs(1), "one write", async || {
        let requests = cluster
            .audit()
            .of_user_since(SHIPPED_USER, mark)
            .on("serviceaccounts");
        requests
            .matching(|it| it.namespace == "late-0")
            .writes()
            .len()
            <= 1
    })
    .await;
}

#[tokio::test]
async fn no_pod_is_refused_because_its_account_enforces_its_list() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "strict", 1).await;
    let enforce =
        json!({"metadata": {"annotations": {"kubernetes.io/enforce-mountable-secrets": "true"}}});
    api.create(&merged(account("strict-0/open", &[]), enforce.clone()))
        .await;
    attach(api, &resource, "Admission").await;
    assert_eq!(admit(api, &pod("strict-0/open", &[])).await, ["regcred"]);

    api.apply(&merged(account("strict-0/declared", &["theirs"]), enforce))
        .await;
    api.wait_failed(&resource, "ServiceAccount strict-0/declared")
        .await;
    wait_admitted_with(api, &pod("strict-0/declared", &[]), &["theirs"]).await;
    assert_eq!(admission_adds(api, "strict-0/default").await, ["regcred"]);
}
