//! The policy that refuses a pod whose account is not served yet.

use e2e::prelude::*;

use crate::install::{NAME, assert_refused};
use crate::support::*;

#[tokio::test]
async fn only_a_pod_that_a_second_try_can_help_is_refused() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let block = attaching_to(&["web"], raw_items(&[robots_secret("regcred")]));
    let spec = json!({"namespaces": {"names": ["early", NAME]}, "resources": [block]});
    api.apply(&namespace("early")).await;
    let resource = object(GLOBAL_TENANT_RESOURCE, "early", json!({"spec": spec}));
    attach(api, &resource, "ServiceAccounts").await;
    // It now serves no new account, so their pods stay too early.
    cordon(api, "early", true).await;
    api.create(&account("early/web", &["platform"])).await;
    api.create(&account(&format!("{NAME}/web"), &[])).await;
    let web = pod("early/web", &[]);
    let cause = "the ServiceAccount web does not name the pull secret regcred yet";
    eventually("a refusal", async || {
        try_admit(api, &web)
            .await
            .is_err_and(|error| error.message.contains(cause))
    })
    .await;
    // It has the account's other entry by now, and must not pass for a pod that names its own.
    assert_refused(api.try_create(&web).await, "create a bare pod again");
    assert_refused(
        api.try_apply(&web).await,
        "GlobalTenantResource/early is cordoned",
    );

    let own = pod("early/web", &["own"]);
    assert_eq!(admit(api, &own).await, ["own"]);
    assert_eq!(names(&api.apply(&own).await["spec"]), ["own"]);
    api.delete(POD, "early/app").await;
    assert_eq!(admit(api, &mirror_pod("early")).await, NONE);
    assert_eq!(admit(api, &pod("early/default", &[])).await, NONE);
    assert_eq!(admit(api, &pod("default/default", &[])).await, NONE);
    assert_eq!(admit(api, &pod(&format!("{NAME}/web"), &[])).await, NONE);

    cordon(api, "early", false).await;
    wait_admitted_with(api, &web, &["platform", "regcred"]).await;
}

#[tokio::test]
async fn no_pod_created_with_its_namespace_is_admitted_without_the_secret() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "eager", 1).await;
    attach(api, &resource, "ServiceAccounts").await;
    for index in 1..6 {
        api.add_namespace(&format!("eager-{index}"), "eager").await;
        let key = format!("eager-{index}/web");
        api.create(&account(&key, &[])).await;
        let pod = pod(&key, &[]);
        let first = eventually("an admission", async || try_admit(api, &pod).await).await;
        assert_eq!(first, ["regcred"]);
    }
}
