//! The whole move from a real kubernetes-replicator, as docs/migrating.md describes it.

use e2e::kubernetes_replicator::{self, PREFIX, annotated};
use e2e::prelude::*;

use crate::support::*;

const COPIES: [(Kind, &str); 9] = [
    (SECRET, "app-1/regcred"),
    (SECRET, "app-2/regcred"),
    (SECRET, "shop/regcred"),
    (SECRET, "team/login"),
    (CONFIG_MAP, "app-1/settings"),
    (CONFIG_MAP, "app-2/settings"),
    (ROLE, "app-1/reader"),
    (ROLE_BINDING, "app-1/reader"),
    (SERVICE_ACCOUNT, "app-1/builder"),
];

fn sources() -> [Value; 5] {
    let data = [("token", "one"), ("retired", "x")];
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
        "subjects": [{"kind": "User", "name": "someone"}],
    });
    let account = json!({"imagePullSecrets": [{"name": "regcred"}]});
    let to_one = |object| annotated(object, &[("replicate-to", "app-1")]);
    [
        annotated(
            labelled(secret("platform/regcred", &data), json!({"team": "a"})),
            &[
                ("replicate-to", "app-[0-9]+"),
                ("replicate-to-matching", "stage=prod"),
                ("replication-allowed", "true"),
                ("replication-allowed-namespaces", "team"),
            ],
        ),
        annotated(
            config_map("platform/settings", &data),
            &[("replicate-to", "app-.*")],
        ),
        to_one(object(ROLE, "platform/reader", rules)),
        to_one(object(ROLE_BINDING, "platform/reader", binding)),
        to_one(object(SERVICE_ACCOUNT, "platform/builder", account)),
    ]
}

async fn uids(api: &Client) -> Vec<Value> {
    let mut uids = Vec::new();
    for (kind, key) in COPIES {
        let is_filled = |copy: &Value| copy.to_string().contains("replicated-from-version");
        let is_ours = |copy: &Value| copy["metadata"]["labels"].get(CREATED_BY).is_some();
        let mut copy = api
            .wait_for(kind, key, |copy| is_filled(copy) || is_ours(copy))
            .await;
        uids.push(copy["metadata"]["uid"].take());
    }
    uids
}

#[tokio::test]
#[ignore = "needs KUBERNETES_REPLICATOR_BINARY"]
async fn the_copies_of_kubernetes_replicator_become_replicas_in_place() {
    let binary = tools::input("KUBERNETES_REPLICATOR_BINARY");
    let plane = ControlPlane::builder().crds(&[tools::repository("crds")]);
    let plane = plane.start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    api.create_all(["platform", "app-1", "team", "other"].map(namespace))
        .await;
    let prod = |name| labelled(namespace(name), json!({"stage": "prod"}));
    api.create_all(["app-2", "shop"].map(prod)).await;
    api.apply_all(&sources()).await;
    let asking = [("replicate-from", "platform/regcred")];
    api.apply(&annotated(secret("team/login", &[]), &asking))
        .await;
    let start =
        async || kubernetes_replicator::start(&binary, &plane, &plane.unaudited_token).await;
    let mut old = start().await;
    let before = uids(api).await;
    old.kill();

    let resources = manifests(&user.run("import").await.exits(0).stdout);
    user.plan("", &resources)
        .await
        .exits(1)
        .says(&["Secret/regcred", "replicated-from-version"])
        .never_says(&["create ", "delete ", "refused"]);
    let _controller = plane.controller().start().await;
    api.apply_all(&resources).await;
    for resource in &resources {
        api.wait_ready(resource).await;
    }
    assert_eq!(uids(api).await, before);

    // Started by mistake, it writes each pushed copy again.
    let mut old = start().await;
    let is_for_settings = |found: &&Value| key_of(found) == "configmap.platform.settings";
    let settings = resources.iter().find(is_for_settings).unwrap();
    api.wait_failed(settings, "kubernetes-replicator is still writing")
        .await;
    let version = async || {
        let mut copy = api.wait_present(CONFIG_MAP, "app-1/settings").await;
        let is_marked = copy.to_string().contains(PREFIX);
        is_marked.then(|| copy["metadata"]["resourceVersion"].take())
    };
    let written = eventually("the tool's marks", &version).await;
    let is_untouched = async || version().await.as_ref() == Some(&written);
    consistently(Duration::from_secs(10), "no fight", is_untouched).await;
    old.kill();

    for source in sources() {
        let unmarked = json!({"metadata": {"annotations": null}, "data": {"retired": null}});
        let mut source = merged(source, unmarked);
        if source["data"] == json!({}) {
            source = merged(source, json!({"data": null}));
        }
        api.apply(&source).await;
    }
    for (kind, key) in COPIES {
        eventually_within(Duration::from_secs(180), key, async || {
            let copy = api.wait_present(kind, key).await.to_string();
            !copy.contains(PREFIX) && !copy.contains("retired")
        })
        .await;
    }
    assert_eq!(uids(api).await, before);
    assert_eq!(api.get(SECRET, "other/regcred").await, None);
    for resource in &resources {
        api.wait_ready(resource).await;
        api.delete(GLOBAL_TENANT_RESOURCE, &key_of(resource)).await;
    }
    for (kind, key) in COPIES {
        api.wait_absent(kind, key).await;
    }
}
