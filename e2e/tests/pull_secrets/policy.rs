//! The mutating policy alone, with handwritten attachments.

use e2e::client::MERGE_PATCH;
use e2e::prelude::*;

use crate::support::*;

const GROUP: &str = "handwritten";
const ECHO: &str = "tenant-replicator.dev/revision-in-force";

async fn echo(api: &Client, name: &str, query: &str) -> Result<Value, ApiError> {
    let path = ATTACHMENT.path(name) + query;
    let reply = api
        .request("PATCH", &path, Some((MERGE_PATCH, &json!({}))))
        .await?;
    Ok(reply["metadata"]["annotations"][ECHO].clone())
}

/// Stores an attachment, and waits until the policy has it.
async fn enforce(api: &Client, attachment: &Value) {
    api.apply(&binding_for(api, GROUP).await).await;
    api.apply(attachment).await;
    eventually("the echo of the revision", async || {
        match echo(api, &key_of(attachment), "?dryRun=All").await {
            Ok(revision) if revision == attachment["spec"]["revision"] => Ok(()),
            other => Err(other),
        }
    })
    .await;
}

#[tokio::test]
async fn a_pod_gets_the_secrets_of_each_rule_whose_every_field_it_meets() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    let labels = json!({TENANT_LABEL: "rule", "stage": "prod"});
    api.apply_all(&[
        labelled(namespace("rule-a"), labels),
        namespace("rule-b"),
        account("rule-a/builder-1", &[]),
    ])
    .await;
    let term =
        |operator, values: &[&str]| json!({"key": "stage", "operator": operator, "values": values});
    // Whether a rule holds for `rule-a/builder-1`, and for `rule-b/default`.
    let cases = [
        (json!({}), [true, true]),
        (json!({"accountsMatching": "^builder-.*$"}), [true, false]),
        (json!({"tenants": ["other", "rule"]}), [true, false]),
        (json!({"tenants": [""]}), [false, true]),
        (json!({"tenants": []}), [false, false]),
        (json!({"namespaces": ["rule-b"]}), [false, true]),
        (json!({"namespaces": []}), [false, false]),
        (json!({"exceptNamespaces": ["rule-b"]}), [true, false]),
        (json!({"namespacesMatching": "^rule-a$"}), [true, false]),
        (json!({"exceptNamespacesMatching": "^.*-a$"}), [false, true]),
        (json!({"labels": []}), [true, true]),
        (json!({"labels": [term("In", &["prod"])]}), [true, false]),
        (json!({"labels": [term("In", &["test"])]}), [false, false]),
        (json!({"labels": [term("NotIn", &["prod"])]}), [false, true]),
        (json!({"labels": [term("NotIn", &["test"])]}), [true, true]),
        (json!({"labels": [term("Exists", &[])]}), [true, false]),
        (
            json!({"labels": [term("DoesNotExist", &[])]}),
            [false, true],
        ),
        (
            json!({"labels": [term("Exists", &[]), term("NotIn", &["prod"])]}),
            [false, false],
        ),
        (
            json!({"tenants": ["rule"], "namespaces": ["rule-b"]}),
            [false, false],
        ),
    ];
    let rules = cases.iter().enumerate().map(|(index, (fields, _))| {
        let rule = json!({"secrets": [format!("case-{index}")], "namespacesMatching": "^rule-.$"});
        merged(rule, fields.clone())
    });
    enforce(api, &handwritten("rules", GROUP, rules.collect())).await;

    for (side, account) in ["rule-a/builder-1", "rule-b/default"].iter().enumerate() {
        let met = (0..cases.len()).filter(|&index| cases[index].1[side]);
        let expected: Vec<_> = met.map(|index| format!("case-{index}")).collect();
        assert_eq!(admit(api, &pod(account, &[])).await, expected, "{account}");
    }
    assert_eq!(admit(api, &pod("default/default", &[])).await, NONE);
}

#[tokio::test]
async fn names_are_filled_and_added_once_after_the_pods_or_the_accounts_own() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    api.add_tenant("fill", 1).await;
    api.apply(&account("fill-0/helm", &["theirs"])).await;
    let rule = |secrets: &[&str]| json!({"secrets": secrets, "tenants": ["fill"]});
    let rules = json!([
        rule(&["a", "{{tenant.name}}.{{namespace}}", "a"]),
        rule(&[]),
        rule(&["fill.fill-0"])
    ]);
    enforce(api, &handwritten("fill", GROUP, rules)).await;
    enforce(api, &handwritten("fill-too", GROUP, json!([rule(&["a"])]))).await;

    for (account, own, expected) in [
        ("fill-0/default", &[][..], &["a", "fill.fill-0"][..]),
        ("fill-0/helm", &[], &["theirs", "a", "fill.fill-0"]),
        ("fill-0/helm", &["own"], &["own", "a", "fill.fill-0"]),
        ("fill-0/default", &["fill.fill-0"], &["fill.fill-0", "a"]),
        (
            "fill-0/default",
            &["fill.fill-0", "a"],
            &["fill.fill-0", "a"],
        ),
    ] {
        assert_eq!(admit(api, &pod(account, own)).await, expected);
    }
    assert_eq!(admit(api, &mirror_pod("fill-0")).await, NONE);
}

#[tokio::test]
async fn a_broken_or_empty_attachment_blocks_no_pod_and_no_other_attachment() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    api.apply(&namespace("broken")).await;
    let rules = |secret, accounts| json!([{"secrets": [secret], "namespaces": ["broken"], "accountsMatching": accounts}]);
    for (name, rules) in [
        ("broken", rules("never", "(")),
        ("broken-empty", json!([])),
        ("broken-absent", Value::Null),
        ("broken-sound", rules("sound", "^.*$")),
    ] {
        enforce(api, &handwritten(name, GROUP, rules)).await;
    }
    assert_eq!(admit(api, &pod("broken/default", &[])).await, ["sound"]);
}

#[tokio::test]
async fn only_a_dry_run_echoes_the_revision() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    let first = handwritten("echo", GROUP, json!([]));
    enforce(api, &first).await;
    let edit =
        json!({"metadata": {"annotations": {"note": "kept"}}, "spec": {"revision": "second"}});
    enforce(api, &merged(first, edit)).await;
    assert_eq!(echo(api, "echo", "").await.unwrap(), Value::Null);

    api.apply(&handwritten("unbound", "another-group", json!([])))
        .await;
    let unbound = echo(api, "unbound", "?dryRun=All").await;
    assert_eq!(unbound.unwrap(), Value::Null);
}

#[tokio::test]
async fn a_hundred_rules_with_a_hundred_thousand_names_fit_the_cost_limit() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    api.add_tenant("long", 1).await;
    let ending_in = |last: &str| -> Vec<_> {
        let others = (1..10_000).map(|index| format!("n{index}"));
        others.chain([last.to_owned()]).collect()
    };
    let expected: Vec<_> = (0..100).map(|index| format!("secret-{index}")).collect();
    let rules = expected.iter().enumerate().map(|(index, secret)| {
        let rule = json!({"secrets": [secret], "namespacesMatching": "^long-.*$"});
        match index {
            0..5 => merged(rule, json!({"tenants": ending_in("long")})),
            5..10 => merged(rule, json!({"namespaces": ending_in("long-0")})),
            _ => rule,
        }
    });
    let attachment = handwritten("long", GROUP, rules.collect());
    api.apply(&binding_for(api, GROUP).await).await;
    api.create(&attachment).await;
    let expected: Vec<_> = expected.iter().map(String::as_str).collect();
    wait_admitted_with(api, &pod("long-0/default", &[]), &expected).await;
    api.delete(ATTACHMENT, "long").await;
}
