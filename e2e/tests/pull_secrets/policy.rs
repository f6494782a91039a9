//! How the mutating policy reads the table. Each pod names a Secret of its own, so that nothing
//! comes from its account.

use e2e::prelude::*;
use e2e::webhook::{Verdict, Webhook};

use crate::install::{NAME, run, start_as_deployed};
use crate::support::*;

/// Attaches a Secret of its own name in the namespaces that `selection` selects.
fn selecting(name: &str, selection: Value) -> Value {
    let block = attaching(raw_items(&[robots_secret(name)]));
    let spec = json!({"namespaces": selection, "resources": [block]});
    object(GLOBAL_TENANT_RESOURCE, name, json!({"spec": spec}))
}

#[tokio::test]
async fn a_pod_gets_the_secret_of_each_resource_that_would_select_its_new_namespace() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    let term =
        |operator, values: &[&str]| json!({"key": "stage", "operator": operator, "values": values});
    let terms = |terms: &[Value]| json!({"selector": {"matchExpressions": terms}});
    // Whether it selects `rule-a1`, whose stage is prod, and `rule-b22`, which has no stage.
    let cases = [
        (json!({}), [true, true]),
        (json!({"names": ["rule-b22"]}), [false, true]),
        (json!({"names": ["rule-a1", "rule-b*"]}), [true, true]),
        (json!({"names": ["*e-a?"]}), [true, false]),
        (json!({"names": ["rule-is-far-longer-*"]}), [false, false]),
        (
            json!({"names": ["/rule-.[0-9]{2, 3}/", "rule-a1"]}),
            [true, true],
        ),
        (json!({"names": ["/rule-a[0-9]++/"]}), [true, false]),
        (json!({"names": ["/rule-[a-z&&[^a]].*/"]}), [false, true]),
        (json!({"except": ["rule-b22"]}), [true, false]),
        (json!({"except": ["*1"]}), [false, true]),
        (terms(&[term("In", &["prod"])]), [true, false]),
        (terms(&[term("In", &["test"])]), [false, false]),
        (terms(&[term("NotIn", &["prod"])]), [false, true]),
        (terms(&[term("NotIn", &["test"])]), [true, true]),
        (terms(&[term("Exists", &[])]), [true, false]),
        (terms(&[term("DoesNotExist", &[])]), [false, true]),
        (
            terms(&[term("Exists", &[]), term("NotIn", &["prod"])]),
            [false, false],
        ),
        (
            terms(&[term("In", &["prod", "a"]), term("In", &["a", "b"])]),
            [false, false],
        ),
    ];
    let name = |at| format!("case-{at:02}");
    for (at, (fields, _)) in cases.iter().enumerate() {
        let selection = merged(json!({"names": ["rule-*"]}), fields.clone());
        attach(api, &selecting(&name(at), selection), "Admission").await;
    }

    let prod = labelled(namespace("rule-a1"), json!({"stage": "prod"}));
    for (side, new) in [prod, namespace("rule-b22")].iter().enumerate() {
        api.apply(new).await;
        let met = (0..cases.len()).filter(|&at| cases[at].1[side]);
        let expected: Vec<_> = met.map(name).collect();
        assert_eq!(
            admission_adds(api, &format!("{}/default", key_of(new))).await,
            expected
        );
        for secret in expected {
            api.wait_present(SECRET, &format!("{}/{secret}", key_of(new)))
                .await;
        }
    }
    assert_eq!(admission_adds(api, "default/default").await, NONE);
    assert_eq!(admit(api, &mirror_pod("rule-a1")).await, NONE);
}

#[tokio::test]
async fn a_name_that_a_pod_has_or_that_two_rules_give_is_added_once() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    api.add_tenant("fill", 1).await;
    let block = |name| attaching(raw_items(&[robots_secret(name)]));
    let blocks = json!([
        block("{{tenant.name}}-{{namespace}}"),
        block("a"),
        attaching_to(&["default"], raw_items(&[robots_secret("a")]))
    ]);
    attach(api, &global_resource("fill", blocks), "Admission").await;
    assert_eq!(
        admission_adds(api, "fill-0/default").await,
        ["a", "fill-fill-0"]
    );
    let admitted = admit(api, &pod("fill-0/default", &["fill-fill-0"])).await;
    assert_eq!(admitted, ["fill-fill-0", "a"]);
}

#[tokio::test]
async fn ten_thousand_long_names_are_served_and_a_resource_past_the_limit_harms_no_other() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    let long = |at: usize| format!("long-{at:058}");
    let listing =
        |name, count| selecting(name, json!({"names": Vec::from_iter((0..count).map(long))}));
    let (fitting, too_long) = (listing("long", 10_000), listing("longer", 15_000));
    for (resource, reason) in [(&fitting, "Admission"), (&too_long, "ServiceAccounts")] {
        api.create(resource).await;
        let live = api.wait_ready(resource).await;
        let attached = condition(&live, ATTACHED);
        assert_eq!(attached["reason"], reason);
        let says_why = attached["message"]
            .to_string()
            .contains("would pass its limits");
        assert_eq!(says_why, reason != "Admission");
    }
    for (at, expected) in [
        (0, &["long"][..]),
        (4321, &["long"]),
        (9999, &["long"]),
        (10_000, &[]),
    ] {
        api.apply(&namespace(&long(at))).await;
        assert_eq!(
            admission_adds(api, &format!("{}/default", long(at))).await,
            expected
        );
    }
    wait_listing(api, &format!("{}/default", long(10_000)), &["longer"]).await;
    remove(api, &too_long).await;
    remove(api, &fitting).await;
}

#[tokio::test]
async fn a_pod_whose_account_a_webhook_sets_gets_that_accounts_secret() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    api.add_tenant("hook", 1).await;
    api.create(&account("hook-0/builder", &[])).await;
    let block = attaching_to(&["builder"], raw_items(&[robots_secret("push")]));
    attach(api, &global_resource("hook", json!([block])), "Admission").await;
    let set = |field| json!({"op": "add", "path": format!("/spec/{field}"), "value": "builder"});
    let patch = json!([set("serviceAccountName"), set("serviceAccount")]);
    let webhook = Webhook::install_for(POD, &cluster, "hook-0", move |_| {
        Verdict::Mutate(patch.clone())
    })
    .await;
    assert_eq!(admission_adds(api, "hook-0/default").await, ["push"]);
    webhook.remove(api).await;
}

#[tokio::test]
async fn the_policy_works_at_once_after_a_restart_and_follows_the_table_after_a_reinstall() {
    let mut plane = ControlPlane::builder()
        .with_mutating_policies()
        .start()
        .await;
    let install = format!("helm install {NAME} config/chart -n {NAME} --create-namespace");
    run(&plane, &install);
    let api = plane.admin.clone();
    api.apply_all(&[namespace("again"), account("again/default", &[])])
        .await;
    let controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
    attach(
        &api,
        &selecting("first", json!({"names": ["again"]})),
        "Admission",
    )
    .await;
    let own = pod("again/default", &["own"]);
    wait_admitted_with(&api, &own, &["own", "first"]).await;
    drop(controller);
    for _ in 0..3 {
        plane.restart_apiserver().await;
        assert_eq!(admit(&api, &own).await, ["own", "first"]);
    }

    let binding = format!("{NAME}-attach");
    api.delete(MUTATING_BINDING, &binding).await;
    wait_admitted_with(&api, &own, &["own"]).await;
    run(
        &plane,
        &format!("helm upgrade {NAME} config/chart -n {NAME}"),
    );
    let _controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
    attach(
        &api,
        &selecting("second", json!({"names": ["again"]})),
        "Admission",
    )
    .await;
    wait_admitted_with(&api, &own, &["own", "first", "second"]).await;
}
