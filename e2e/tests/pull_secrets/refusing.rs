//! The policy that refuses a pod whose account is not served yet.

use e2e::prelude::*;

use crate::install::{NAME, assert_refused};
use crate::support::*;

const BINDING: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicyBinding",
);

/// No controller serves the accounts of a handwritten attachment, so its pods stay too early.
#[tokio::test]
async fn only_a_pod_that_a_second_try_can_help_is_refused() {
    let Some(cluster) = accounts_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    let shipped = api.get(BINDING, &format!("{NAME}-early-pods")).await;
    let group = json!({"paramRef": {"selector": {"matchLabels": {GROUP_LABEL: "handwritten"}}}});
    let spec = merged(shipped.unwrap()["spec"].take(), group);
    let rule = json!({"secrets": ["regcred"], "namespaces": ["early", NAME], "accountsMatching": "^(default|web)$"});
    api.apply_all(&[
        namespace("early"),
        account("early/web", &["platform"]),
        account("early/other", &[]),
        object(BINDING, "handwritten", json!({"spec": spec})),
        handwritten("early", "handwritten", json!([rule])),
    ])
    .await;
    let cause = "does not name the pull secret regcred of GlobalTenantResource/early yet";
    eventually("a refusal", async || {
        match try_admit(api, &pod("early/default", &[])).await {
            Err(error) if error.message.contains(cause) => Ok(()),
            other => Err(other),
        }
    })
    .await;
    // It has the account's other entry by now, and must not pass for a pod that names its own.
    let web = pod("early/web", &[]);
    assert_refused(api.try_create(&web).await, cause);
    assert_refused(api.try_apply(&web).await, "tries again");

    let own = pod("early/web", &["own"]);
    assert_eq!(admit(api, &own).await, ["own"]);
    assert_eq!(names(&api.apply(&own).await["spec"]), ["own"]);
    api.delete(POD, "early/app").await;
    assert_eq!(admit(api, &mirror_pod("early")).await, NONE);
    assert_eq!(admit(api, &pod("early/other", &[])).await, NONE);
    assert_eq!(admit(api, &pod("default/default", &[])).await, NONE);
    let controllers = pod(&format!("{NAME}/default"), &[]);
    assert_eq!(admit(api, &controllers).await, NONE);

    api.apply(&account("early/web", &["platform", "regcred"]))
        .await;
    wait_admitted_with(api, &web, &["platform", "regcred"]).await;
}

#[tokio::test]
async fn no_pod_created_with_its_namespace_is_admitted_without_the_secret() {
    let Some(cluster) = accounts_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "eager", 1).await;
    attach(api, &resource, "ServiceAccounts").await;
    // Cordoned, it serves no new account. That shows when the API server has learnt the rules.
    let cordon = |cordoned| json!({"spec": {"cordoned": cordoned}});
    let held = api
        .patch(GLOBAL_TENANT_RESOURCE, "eager", &cordon(true))
        .await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, "eager", |it| {
        it["status"]["observedGeneration"] == held["metadata"]["generation"]
    })
    .await;
    api.create(&account("eager-0/late", &[])).await;
    let late = pod("eager-0/late", &[]);
    eventually("a refusal", async || match try_admit(api, &late).await {
        Err(error) if error.message.contains("GlobalTenantResource/eager") => Ok(()),
        other => Err(other),
    })
    .await;
    api.patch(GLOBAL_TENANT_RESOURCE, "eager", &cordon(false))
        .await;
    wait_admitted_with(api, &late, &["regcred"]).await;

    for index in 1..6 {
        api.add_namespace(&format!("eager-{index}"), "eager").await;
        let key = format!("eager-{index}/web");
        api.create(&account(&key, &[])).await;
        let pod = pod(&key, &[]);
        let first = eventually("an admission", async || try_admit(api, &pod).await).await;
        assert_eq!(first, ["regcred"]);
    }
}
