use e2e::prelude::*;

use crate::support::*;

#[tokio::test]
async fn with_names_it_needs_only_to_read_in_the_namespace() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("job", 1).await;
    api.apply(&note("job-0/own", "x")).await;
    let rules =
        json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get"]}]);
    let user = User::confined(&cluster, "job-0", rules).await;
    user.run("wait -n job-0 secret/regcred cm/own deploy.apps/web --timeout 500ms")
        .await
        .exits(1)
        .says(&[
            "timed out after 500ms",
            "Secret/regcred: it does not exist",
            "ConfigMap/own: it exists, but is not a replica",
            "Deployment/web: forbidden",
        ]);
    let resource = giving("job", &[secret("regcred", &[("token", "x")])]);
    let (waited, _) = tokio::join!(
        user.run("wait -n job-0 Secret/regcred"),
        api.apply(&resource)
    );
    waited.exits(0).says(&["Secret/regcred is in place"]);
    assert!(api.get(SECRET, "job-0/regcred").await.is_some());
    user.run("wait -n job-0")
        .await
        .exits(2)
        .says(&["cannot list", "forbidden"]);
    user.run("wait -n job-0 secrte/regcred")
        .await
        .exits(2)
        .says(&["no kind \"secrte\""]);
    user.run("wait -n job-0 regcred")
        .await
        .exits(2)
        .says(&["expected KIND/NAME"]);
}

#[tokio::test]
async fn without_names_it_waits_for_all_that_is_meant_for_the_namespace() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("all", 1).await;
    let resource = |text, cordoned| {
        with_spec(
            giving("all", &[service("web"), note("note", text)]),
            json!({"cordoned": cordoned}),
        )
    };
    apply_ready(api, &resource("old", false), 2).await;
    let (waited, _) = tokio::join!(user.run("wait -n all-1"), api.add_namespace("all-1", "all"));
    waited
        .exits(0)
        .says(&["ConfigMap/note is in place", "Service/web is in place"]);
    api.apply(&resource("new", true)).await;
    let late = user.run("wait -n all-1 --timeout 200ms").await.exits(1);
    late.says(&["still lacks", "ConfigMap/note: the resource is cordoned"])
        .never_says(&["Service/web:"]);
    api.apply(&resource("new", false)).await;
    user.run("wait -n all-1").await.exits(0);
    assert_eq!(
        api.get(CONFIG_MAP, "all-1/note").await.unwrap()["data"]["text"],
        "new"
    );
    user.run("wait -n all-system")
        .await
        .exits(0)
        .says(&["Nothing is meant"]);
}
