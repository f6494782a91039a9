//! What a spec leaves out, or misspells, takes no Secret further than it would have gone.

use e2e::prelude::*;

use crate::case::*;

fn notices(resource: &Value) -> &str {
    let notices = condition(resource, "SourceWithheld")["message"].as_str();
    notices.unwrap_or_default()
}

#[tokio::test]
async fn a_source_found_with_no_namespace_follows_its_namespaces_tenant() {
    let (case, other) = (
        Case::global("placeless").await,
        Case::global("placeless-other").await,
    );
    let shared = json!({"own": "yes"});
    let keys = [case.source("platform"), other.key(0, "private")];
    for key in keys.iter().map(String::as_str).chain(["kube-system/own"]) {
        case.apply(&labelled(secret(key, &[]), shared.clone()))
            .await;
    }
    case.label(TENANT, &other.name, json!({"team": case.name}))
        .await;
    let resource = case.resource(json!([copies_of(SECRET, "", shared)]));
    case.ready(&resource).await;
    case.wait_present(SECRET, &other.key(1, "private")).await;
    case.wait_present(SECRET, &case.key(1, "platform")).await;
    let told = |live: &Value| {
        notices(live).contains("Secret placeless-other-0/private stays in its tenant")
            && notices(live).contains("Secret kube-system/own stays")
    };
    let live = case.wait_until(&resource, told).await;
    assert_eq!(condition(&live, "Ready")["status"], "True");
    for name in ["private", "own"] {
        case.assert_absent_everywhere(SECRET, name).await;
    }

    let moved = json!({"labels": {TENANT_LABEL: case.name}, "ownerReferences": null});
    case.patch(NAMESPACE, &other.namespace(0), &json!({"metadata": moved}))
        .await;
    case.wait_present(SECRET, &case.key(1, "private")).await;
    case.wait_absent(SECRET, &other.key(1, "private")).await;
}

#[tokio::test]
async fn a_scope_that_would_ignore_the_copies_is_refused_and_prunes_nothing() {
    let case = Case::global("ignored").await;
    case.apply(&config_map(&case.source("rules"), &[("a", "1")]))
        .await;
    let resource = case.resource(json!([copy_of(CONFIG_MAP, &case.source("rules"))]));
    case.ready(&resource).await;
    for scope in ["Tenant", "None"] {
        let cause = format!("spec.resources[0].namespacedItems needs scope Namespace, not {scope}");
        case.fails(
            &with_spec(resource.clone(), json!({"scope": scope})),
            &cause,
        )
        .await;
        case.assert_data_stays(&case.key(1, "rules"), json!({"a": "1"}))
            .await;
    }
}

#[tokio::test]
async fn an_unknown_field_stops_writes_and_prunes_but_not_a_deletion() {
    for_both_kinds("misspelt", async |case| {
        let resource = case.settings_resource("main", &[("a", "1")]);
        case.ready(&resource).await;
        let renamed = json!({"resources": [raw_map("renamed", &[])], "pruningOnDelte": false});
        let cause = "spec.pruningOnDelte: unknown field; did you mean pruningOnDelete?";
        case.fails(&with_spec(resource.clone(), renamed), cause)
            .await;
        case.assert_data_stays(&case.key(1, "settings"), json!({"a": "1"}))
            .await;
        case.assert_absent_everywhere(CONFIG_MAP, "renamed").await;

        case.remove(&resource).await;
        case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
    })
    .await;
}
