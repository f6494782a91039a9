//! The manifests of docs/recipes.md, applied as they are printed.

use e2e::prelude::*;

use crate::support::*;

/// Applies a recipe for a tenant with the namespace `standard-0`, and waits until it is ready.
async fn follow(api: &Client, heading: &str, sources: &[Value]) {
    let tenant = labelled(tenant("standard"), json!({"tier": "standard"}));
    let tenant = api.apply(&tenant).await;
    api.apply_all(&[
        namespace("platform"),
        tenant_namespace("standard-0", &tenant),
    ])
    .await;
    api.apply_all(sources).await;
    let resources = documented("recipes", heading);
    api.apply_all(&resources).await;
    for resource in &resources {
        // Ready alone may speak of a time before the controller saw the namespace.
        let served = |live: &Value| {
            entries(live)
                .iter()
                .any(|it| it["namespace"] == "standard-0")
        };
        api.wait_for(Kind::of(resource), &key_of(resource), served)
            .await;
        api.wait_ready(resource).await;
    }
}

#[tokio::test]
async fn pull_secrets_are_attached_to_the_default_account_which_outlives_the_recipe() {
    let Some(cluster) = installed().await else {
        return;
    };
    let api = &cluster.admin;
    let config = r#"{"auths":{"registry.example":{"auth":"cm9ib3Q6eA=="}}}"#;
    let source = secret("platform/regcred", &[(".dockerconfigjson", config)]);
    let source = merged(source, json!({"type": "kubernetes.io/dockerconfigjson"}));
    follow(api, "Pull secrets on the default ServiceAccount", &[source]).await;

    api.add_namespace("standard-late", "standard").await;
    let attached = |it: &Value| it["imagePullSecrets"] == json!([{"name": "regcred"}]);
    api.wait_for(SERVICE_ACCOUNT, "standard-late/default", attached)
        .await;
    let replica = api.get(SECRET, "standard-late/regcred").await.unwrap();
    assert_eq!(
        secret_value(&replica, ".dockerconfigjson").as_deref(),
        Some(config)
    );
    let pod = json!({"spec": {"containers": [{"name": "app", "image": "registry.example/app"}]}});
    let pod = object(Kind::new("v1", "Pod"), "standard-late/app", pod);
    eventually("a pod to be given the secret", async || {
        let body = Some((e2e::client::JSON, &pod));
        let created = api
            .request(
                "POST",
                "/api/v1/namespaces/standard-late/pods?dryRun=All",
                body,
            )
            .await;
        created.is_ok_and(|it| attached(&it["spec"]))
    })
    .await;

    let own = json!({"imagePullSecrets": [{"name": "own"}]});
    api.patch(SERVICE_ACCOUNT, "standard-late/default", &own)
        .await;
    let attach = object(GLOBAL_TENANT_RESOURCE, "attach-pull-secret", json!({}));
    api.wait_failed(&attach, "conflict").await;
    let force = json!({"spec": {"settings": {"force": true}}});
    api.patch(GLOBAL_TENANT_RESOURCE, "attach-pull-secret", &force)
        .await;
    api.wait_for(SERVICE_ACCOUNT, "standard-late/default", attached)
        .await;

    let before = api
        .wait_for(SERVICE_ACCOUNT, "standard-0/default", attached)
        .await;
    api.delete(GLOBAL_TENANT_RESOURCE, "attach-pull-secret")
        .await;
    let detached = |it: &Value| it["imagePullSecrets"].is_null();
    let after = api
        .wait_for(SERVICE_ACCOUNT, "standard-0/default", detached)
        .await;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
}

#[tokio::test]
async fn a_ca_is_shared_without_its_key_and_follows_a_renewal() {
    let Some(cluster) = installed().await else {
        return;
    };
    let api = &cluster.admin;
    let pem = |body| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
    let source = |body| {
        secret(
            "platform/internal-ca",
            &[("ca.crt", &pem(body)), ("tls.key", "private")],
        )
    };
    follow(api, "A CA without its key", &[source("first")]).await;
    let key = "standard-0/internal-ca";
    assert_eq!(
        api.get(CONFIG_MAP, key).await.unwrap()["data"],
        json!({"ca.crt": pem("first")})
    );
    assert_eq!(api.get(SECRET, key).await, None);

    api.apply(&source("second")).await;
    api.wait_for(CONFIG_MAP, key, |it| {
        it["data"] == json!({"ca.crt": pem("second")})
    })
    .await;
}

#[tokio::test]
async fn default_deny_policies_name_the_tenant_and_its_owner_cannot_remove_them() {
    let Some(cluster) = installed().await else {
        return;
    };
    let api = &cluster.admin;
    follow(api, "Default-deny network policies", &[]).await;
    let kind = Kind::new("networking.k8s.io/v1", "NetworkPolicy");
    let deny = api.get(kind, "standard-0/default-deny").await.unwrap();
    assert_eq!(
        deny["spec"],
        json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]})
    );
    let allow = api
        .get(kind, "standard-0/allow-tenant-and-dns")
        .await
        .unwrap();
    let peer = &allow["spec"]["ingress"][0]["from"][0]["namespaceSelector"];
    assert_eq!(peer["matchLabels"], json!({TENANT_LABEL: "standard"}));

    let owner = owner_of(api, "standard-0", "sam").await;
    assert_refused(
        owner.try_delete(kind, "standard-0/default-deny").await,
        "GlobalTenantResource/default-deny",
    );
}
