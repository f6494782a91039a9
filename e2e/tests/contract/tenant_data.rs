//! What Capsule's Tenant controller would have supplied, and the resource's own metadata.

use e2e::prelude::*;

fn noting(name: &str, expression: &str) -> Value {
    let template = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: note}}\ndata:\n  text: '{expression}'"
    );
    global_resource(
        name,
        json!([{"generators": [{"template": template, "missingKey": "error"}]}]),
    )
}

async fn wait_note(api: &Client, namespace: &str, text: &str) -> Value {
    api.wait_for(CONFIG_MAP, &format!("{namespace}/note"), |note| {
        note["data"]["text"] == text
    })
    .await
}

#[tokio::test]
async fn a_tenant_has_its_name_label_its_owners_and_its_present_namespaces() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("supplied", 1).await;
    let expression = r#"{{ join "," .tenant.status.namespaces }} {{ range .tenant.rbac }}{{ .Name }}{{ .Roles }}{{ end }}"#;
    let selector =
        json!({"matchLabels": {"team": null, "kubernetes.io/metadata.name": "supplied"}});
    let resource = with_spec(
        noting("supplied", expression),
        json!({"tenantSelector": selector, "resyncPeriod": "0s"}),
    );
    api.apply(&resource).await;
    let tenant = api.get(TENANT, "supplied").await;
    let owner = "supplied-owner[admin capsule-namespace-deleter]";
    wait_note(api, "supplied-0", &format!("supplied-0 {owner}")).await;

    api.add_namespace("supplied-1", "supplied").await;
    wait_note(api, "supplied-0", &format!("supplied-0,supplied-1 {owner}")).await;
    let leave = json!({"metadata": {"labels": {TENANT_LABEL: null}, "ownerReferences": null}});
    api.patch(NAMESPACE, "supplied-1", &leave).await;
    wait_note(api, "supplied-0", &format!("supplied-0 {owner}")).await;
    assert_eq!(
        api.get(TENANT, "supplied").await,
        tenant,
        "no Tenant is written"
    );
}

#[tokio::test]
async fn a_template_follows_its_resources_labels_and_not_our_own_writes() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("itself", 1).await;
    let expression =
        "{{ .replications.metadata.labels.owner }} {{ keys .replications.metadata | sortAlpha }}";
    let fields = "[creationTimestamp generation labels name uid]";
    for owner in ["ana", "ben"] {
        apply_ready(
            api,
            &labelled(noting("itself", expression), json!({"owner": owner})),
            1,
        )
        .await;
        wait_note(api, "itself-0", &format!("{owner} {fields}")).await;
    }
}
