//! The commands foresee the refusals that the controller meets, and no others.

use e2e::prelude::*;
use e2e::webhook::{Verdict, Webhook};

use crate::support::*;

#[tokio::test]
async fn a_replacement_that_admission_denies_is_refused_and_is_one_error() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("denied", 1).await;
    let sealed = |value| {
        let item = merged(note("sealed", value), json!({"immutable": true}));
        giving("denied", &[item])
    };
    apply_ready(api, &sealed("old"), 1).await;
    user.plan("", &[sealed("new")]).await.says(&["replace"]);
    let webhook = Webhook::install(&cluster, "denied-0", |request| {
        match request["operation"] == "CREATE" {
            true => Verdict::Refuse("first rule\nsecond rule".into()),
            false => Verdict::Allow,
        }
    })
    .await;
    let planned = user.plan("", &[sealed("new")]).await;
    planned
        .says(&["refused", "first rule"])
        .never_says(&["replace "]);

    api.apply(&sealed("new")).await;
    let live = api
        .wait_failed(&sealed("new"), "first rule second rule")
        .await;
    let message = condition(&live, "Ready")["message"].as_str().unwrap();
    assert_eq!(message.lines().count(), 1, "{message}");
    webhook.remove(api).await;
}

#[tokio::test]
async fn a_binding_may_come_with_its_role_and_else_the_missing_role_is_named() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("bound", 1).await;
    let verbs = ["get", "list", "watch", "create", "patch", "delete"];
    let rules = json!([
        {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["roles", "rolebindings"], "verbs": verbs},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]},
    ]);
    api.apply_all(&account("bound-system/writer", "bound-0", rules))
        .await;
    let right = json!({"namespace": "bound-0", "resource": "pods", "verb": "get"});
    api.wait_allowed("system:serviceaccount:bound-system:writer", right)
        .await;
    let reads_pods = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let [_, role, binding] = account("bound-0/viewer", "bound-0", reads_pods);
    let as_writer = |items: &[Value]| {
        let account = json!({"serviceAccount": {"namespace": "bound-system", "name": "writer"}});
        with_spec(giving("bound", items), account)
    };
    let (alone, pair) = (
        as_writer(std::slice::from_ref(&binding)),
        as_writer(&[binding, role]),
    );
    let missing = r#"role "viewer" not found"#;

    user.plan("", std::slice::from_ref(&pair))
        .await
        .says(&["2 to create"])
        .never_says(&["refused"]);
    user.plan("", std::slice::from_ref(&alone))
        .await
        .says(&["refused", missing]);
    api.apply(&alone).await;
    api.wait_failed(&alone, missing).await;
    apply_ready(api, &pair, 2).await;
}
