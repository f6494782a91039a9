//! `plan` settles a conflict between resources as the controller does.

use e2e::prelude::*;

use crate::support::*;

/// Writes the ConfigMap `shared`, and fails once its context says so.
const FRAGILE: &str = r#"
{{- range index . "0" }}{{ if eq .data.text "bad" }}{{ fail "bad context" }}{{ end }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {text: first}}
"#;

#[tokio::test]
async fn a_conflict_with_what_a_failing_generator_holds_is_foreseen() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("contest", 1).await;
    let context = "contest-system/context";
    api.apply(&note(context, "good")).await;
    let references = copy_of(CONFIG_MAP, context)["namespacedItems"].take();
    let block =
        json!({"context": {"resources": references}, "generators": [{"template": FRAGILE}]});
    let holder = named(global_resource("contest", json!([block])), "contest-a");
    apply_ready(api, &holder, 1).await;
    api.apply(&note(context, "bad")).await;
    api.wait_failed(&holder, "bad context").await;

    let rival = named(giving("contest", &[note("shared", "second")]), "contest-b");
    let plan = user.plan("", std::slice::from_ref(&rival)).await;
    let cause = "conflict with GlobalTenantResource contest-a";
    api.wait_failed(&api.apply(&rival).await, cause).await;
    let live = api.get(CONFIG_MAP, "contest-0/shared").await.unwrap();
    assert_eq!(live["data"]["text"], "first");
    plan.says(&["refused ", cause, "Plan: 1 refused."]).exits(1);
}

#[tokio::test]
async fn an_owners_empty_labels_or_annotations_are_no_conflict() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    let namespaces = api.add_tenant("blank", 4).await;
    let blanks = [
        ("labels", json!({})),
        ("labels", Value::Null),
        ("annotations", json!({})),
        ("annotations", Value::Null),
    ];
    for (namespace, (field, blank)) in namespaces.iter().zip(blanks) {
        let mut own = config_map(&format!("{namespace}/shared"), &[("own", "kept")]);
        own["metadata"][field] = blank;
        api.apply(&own).await;
    }
    let resource = with_spec(
        giving("blank", &[note("shared", "added")]),
        json!({"settings": {"adopt": true}}),
    );
    user.plan("", std::slice::from_ref(&resource))
        .await
        .exits(1)
        .never_says(&["refused"]);
    user.plan("--reads-only", std::slice::from_ref(&resource))
        .await
        .exits(1)
        .never_says(&["refused"]);
    apply_ready(api, &resource, 4).await;
    for namespace in namespaces {
        let live = api
            .get(CONFIG_MAP, &format!("{namespace}/shared"))
            .await
            .unwrap();
        assert_eq!(live["data"], json!({"own": "kept", "text": "added"}));
    }
}
