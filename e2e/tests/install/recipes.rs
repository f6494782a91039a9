//! The manifests of docs/recipes.md, applied as they are printed.

use e2e::client::JSON;
use e2e::prelude::*;

use crate::support::*;

const NETWORK_POLICY: Kind = Kind::new("networking.k8s.io/v1", "NetworkPolicy");
const CONFIG: &str = ".dockerconfigjson";
const LOGIN: &str = r#"{"auths":{"registry.example":{"auth":"cm9ib3Q6eA=="}}}"#;

/// Applies a recipe for a tenant with the namespace `standard-0`, and waits until it is ready.
async fn follow(api: &Client, heading: &str, sources: &[Value]) {
    serve(api, "standard", &documented("recipes", heading), sources).await;
}

/// The tenant is named after its tier, and has the namespace `<tier>-0`.
async fn serve(api: &Client, tier: &str, resources: &[Value], sources: &[Value]) {
    let tenant = labelled(tenant(tier), json!({"tier": tier}));
    let tenant = api.apply(&tenant).await;
    let target = format!("{tier}-0");
    api.apply_all(&[namespace("platform"), tenant_namespace(&target, &tenant)])
        .await;
    api.apply_all(sources).await;
    api.apply_all(resources).await;
    for resource in resources {
        // Ready alone may speak of a time before the controller saw the namespace.
        let served = |live: &Value| entries(live).iter().any(|it| it["namespace"] == *target);
        api.wait_for(Kind::of(resource), &key_of(resource), served)
            .await;
        api.wait_ready(resource).await;
    }
}

async fn wait_until_pods_get(api: &Client, account: &str, name: &str) {
    let (namespace, account) = account.split_once('/').unwrap();
    let containers = json!([{"name": "app", "image": "registry.example/app"}]);
    let spec = json!({"spec": {"serviceAccountName": account, "containers": containers}});
    let pod = object(Kind::new("v1", "Pod"), "app", spec);
    let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
    eventually("a pod to be given the secret", async || {
        let created = api.request("POST", &path, Some((JSON, &pod))).await;
        created.is_ok_and(|it| {
            elements(&it["spec"]["imagePullSecrets"]).contains(&json!({"name": name}))
        })
    })
    .await;
}

#[tokio::test]
async fn one_resource_gives_the_pull_secret_to_the_pods_of_every_account() {
    let cluster = installed().await;
    let api = &cluster.admin;
    let source = pull_secret("platform/regcred", LOGIN);
    follow(api, "A pull secret for every pod", &[source]).await;
    wait_until_pods_get(api, "standard-0/default", "regcred").await;

    api.add_namespace("standard-late", "standard").await;
    api.create(&object(SERVICE_ACCOUNT, "standard-late/web", json!({})))
        .await;
    wait_until_pods_get(api, "standard-late/web", "regcred").await;
    let replica = api.wait_present(SECRET, "standard-late/regcred").await;
    assert_eq!(secret_value(&replica, CONFIG).as_deref(), Some(LOGIN));
}

#[tokio::test]
async fn two_registries_are_merged_into_one_secret_that_follows_a_rotation() {
    let cluster = installed().await;
    let api = &cluster.admin;
    let source = |key, auths| pull_secret(key, &json!({"auths": auths}).to_string());
    let inhouse = json!({"a.example": {"password": "a"}, "both.example": {"username": "a"}});
    let vendor = |auth| json!({"b.example": {"password": auth}, "both.example": {"password": "b"}});
    let sources = [
        source("platform/inhouse", inhouse),
        source("platform/vendor", vendor("first")),
    ];
    follow(api, "Two registries in one Secret", &sources).await;
    for auth in ["first", "second"] {
        api.apply(&source("platform/vendor", vendor(auth))).await;
        let auths = merged(vendor(auth), json!({"a.example": {"password": "a"}}));
        api.wait_for(SECRET, "standard-0/registries", |it| {
            let config = secret_value(it, CONFIG).unwrap();
            serde_json::from_str::<Value>(&config).unwrap() == json!({"auths": auths})
        })
        .await;
    }
    wait_until_pods_get(api, "standard-0/default", "registries").await;
}

#[tokio::test]
async fn a_second_resource_can_adopt_the_default_account_which_outlives_it() {
    let cluster = installed().await;
    let api = &cluster.admin;
    let resources = manifests(include_str!("two_resources.yaml"));
    let source = pull_secret("platform/regcred", LOGIN);
    serve(api, "adopting", &resources, &[source]).await;

    api.add_namespace("adopting-late", "adopting").await;
    let attached = |it: &Value| it["imagePullSecrets"] == json!([{"name": "regcred"}]);
    api.wait_for(SERVICE_ACCOUNT, "adopting-late/default", attached)
        .await;
    let replica = api.get(SECRET, "adopting-late/regcred").await.unwrap();
    assert_eq!(secret_value(&replica, CONFIG).as_deref(), Some(LOGIN));
    wait_until_pods_get(api, "adopting-late/default", "regcred").await;

    let own = json!({"imagePullSecrets": [{"name": "own"}]});
    api.patch(SERVICE_ACCOUNT, "adopting-late/default", &own)
        .await;
    let attach = object(GLOBAL_TENANT_RESOURCE, "attach-pull-secret", json!({}));
    api.wait_failed(&attach, "conflict").await;
    let force = json!({"spec": {"settings": {"force": true}}});
    api.patch(GLOBAL_TENANT_RESOURCE, "attach-pull-secret", &force)
        .await;
    api.wait_for(SERVICE_ACCOUNT, "adopting-late/default", attached)
        .await;

    let before = api
        .wait_for(SERVICE_ACCOUNT, "adopting-0/default", attached)
        .await;
    api.delete(GLOBAL_TENANT_RESOURCE, "attach-pull-secret")
        .await;
    let detached = |it: &Value| it["imagePullSecrets"].is_null();
    let after = api
        .wait_for(SERVICE_ACCOUNT, "adopting-0/default", detached)
        .await;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
}

#[tokio::test]
async fn a_ca_is_shared_without_its_key_and_follows_a_renewal() {
    let cluster = installed().await;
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

    api.apply(&secret("platform/internal-ca", &[("tls.key", "private")]))
        .await;
    let resource = &documented("recipes", "A CA without its key")[0];
    api.wait_failed(
        resource,
        r#"missing value: index (index .ca 0).data "ca.crt""#,
    )
    .await;
    assert_eq!(
        api.get(CONFIG_MAP, key).await.unwrap()["data"],
        json!({"ca.crt": pem("second")})
    );
}

#[tokio::test]
async fn default_deny_policies_name_the_tenant_and_its_owner_cannot_remove_them() {
    let cluster = installed().await;
    let api = &cluster.admin;
    follow(api, "Default-deny network policies", &[]).await;
    let deny = api
        .get(NETWORK_POLICY, "standard-0/default-deny")
        .await
        .unwrap();
    assert_eq!(
        deny["spec"],
        json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]})
    );
    let allow = api
        .get(NETWORK_POLICY, "standard-0/allow-tenant-and-dns")
        .await
        .unwrap();
    let peer = &allow["spec"]["ingress"][0]["from"][0]["namespaceSelector"];
    assert_eq!(peer["matchLabels"], json!({TENANT_LABEL: "standard"}));

    let owner = owner_of(api, "standard-0", "sam").await;
    assert_refused(
        owner
            .try_delete(NETWORK_POLICY, "standard-0/default-deny")
            .await,
        "GlobalTenantResource/default-deny",
    );
}

#[tokio::test]
async fn default_deny_on_openshift_allows_its_dns_and_its_router() {
    let cluster = installed().await;
    let api = &cluster.admin;
    follow(api, "Default-deny on OpenShift", &[]).await;
    let spec = async |key| api.get(NETWORK_POLICY, key).await.unwrap()["spec"].take();
    assert_eq!(
        spec("standard-0/deny-all").await,
        json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]})
    );
    let allow = spec("standard-0/allow-tenant-and-openshift").await;
    let peer = |key: &str, value| json!({"namespaceSelector": {"matchLabels": {key: value}}});
    let own = peer(TENANT_LABEL, "standard");
    let router = peer("policy-group.network.openshift.io/ingress", "");
    assert_eq!(allow["ingress"], json!([{"from": [own, router]}]));
    let dns = json!({
        "to": [peer("kubernetes.io/metadata.name", "openshift-dns")],
        "ports": [{"protocol": "UDP", "port": 5353}, {"protocol": "TCP", "port": 5353}],
    });
    assert_eq!(allow["egress"], json!([{"to": [own]}, dns]));
}

#[tokio::test]
async fn a_key_is_made_once() {
    let cluster = installed().await;
    let (api, key) = (&cluster.admin, "standard-0/sops-age");
    follow(api, "A key that is made once", &[]).await;
    let first = api.get(SECRET, key).await.unwrap();
    assert!(
        secret_value(&first, "age.agekey")
            .unwrap()
            .starts_with("AGE-SECRET-KEY-1")
    );
    let resync = json!({"metadata": {"annotations": {REQUESTED_AT: "now"}}});
    api.patch(GLOBAL_TENANT_RESOURCE, "sops-age", &resync).await;
    let is_answered = |live: &Value| live["metadata"]["annotations"].get(REQUESTED_AT).is_none();
    api.wait_for(GLOBAL_TENANT_RESOURCE, "sops-age", is_answered)
        .await;
    api.delete(GLOBAL_TENANT_RESOURCE, "sops-age").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "sops-age").await;
    assert_eq!(api.get(SECRET, key).await.unwrap()["data"], first["data"]);
}

#[tokio::test]
async fn another_controller_may_fill_only_a_replica_that_is_not_protected() {
    let cluster = installed().await;
    let api = &cluster.admin;
    let block = |name, protect| {
        merged(
            raw_items(&[config_map(name, &[])]),
            json!({"policy": {"protect": protect}}),
        )
    };
    let resource = global_resource(
        "filled",
        json!([block("open", false), block("closed", true)]),
    );
    api.add_tenant("filled", 1).await;
    apply_ready(api, &resource, 2).await;
    let injector = owner_of(api, "filled-0", "injector").await;
    let bundle = json!({"data": {"ca.crt": "injected"}});
    let refusal = injector
        .try_patch(CONFIG_MAP, "filled-0/closed", &bundle)
        .await
        .unwrap_err();
    assert!(
        refusal.message.contains("this is a replica of"),
        "{refusal}"
    );
    let closed = api
        .get(CONFIG_MAP, "filled-0/closed")
        .await
        .unwrap()
        .to_string();
    let token = &closed
        .split_once("\"claim.tenant-replicator.dev/")
        .unwrap()
        .1[..16];
    let mark = json!({"metadata": {"annotations": {format!("item.tenant-replicator.dev/{token}-unprotected"): "true"}}});
    let refusal = injector
        .try_patch(CONFIG_MAP, "filled-0/closed", &mark)
        .await
        .unwrap_err();
    assert!(
        refusal.message.contains("only tenant-replicator may set"),
        "{refusal}"
    );

    injector.patch(CONFIG_MAP, "filled-0/open", &bundle).await;
    let labelled = merged(
        block("open", false),
        json!({"additionalMetadata": {"labels": {"new": "label"}}}),
    );
    apply_ready(api, &global_resource("filled", json!([labelled])), 1).await;
    let open = api.get(CONFIG_MAP, "filled-0/open").await.unwrap();
    assert_eq!(
        (&open["data"], &open["metadata"]["labels"]["new"]),
        (&bundle["data"], &json!("label"))
    );
}

#[tokio::test]
async fn a_team_gets_its_baseline_and_what_it_asks_for_and_loses_both_with_its_label() {
    let plane = guarded_plane().await;
    let _controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
    let api = &plane.admin;
    follow(
        api,
        "A team's baseline",
        &[secret("platform/smtp", &[("password", "a")])],
    )
    .await;
    api.apply_all(&documented("recipes", "An optional secret"))
        .await;

    let team = "Onboard and offboard a team";
    api.apply_all(&documented("recipes", team)).await;
    let quotas = Kind::new("v1", "ResourceQuota");
    let quota = api.wait_present(quotas, "wind-prod/baseline").await;
    assert_eq!(quota["spec"]["hard"]["pods"], "50");
    let member = api.impersonating("someone", &["wind-admins"]);
    eventually("the team's rights", async || {
        member.try_create(&config_map("wind-prod/data", &[])).await
    })
    .await;
    assert_refused(
        member.try_delete(quotas, "wind-prod/baseline").await,
        "cannot delete",
    );
    assert_refused(member.try_get(SECRET, "standard-0/any").await, "cannot get");

    assert_eq!(api.get(SECRET, "wind-prod/smtp").await, None);
    run(
        &plane,
        "kubectl label namespace wind-prod example.com/smtp=true",
    );
    api.wait_present(SECRET, "wind-prod/smtp").await;
    assert_eq!(api.get(SECRET, "standard-0/smtp").await, None);

    run(&plane, &code_blocks("recipes", team, "sh")[0]);
    for (kind, name) in [
        (SECRET, "smtp"),
        (ROLE_BINDING, "owners"),
        (quotas, "baseline"),
    ] {
        api.wait_absent(kind, &format!("wind-prod/{name}")).await;
    }
    assert!(api.get(CONFIG_MAP, "wind-prod/data").await.is_some());
}

/// Applies a recipe whose first objects are an operator's. The test then stands in for that operator.
async fn follow_with_operator(
    plane: &ControlPlane,
    heading: &str,
    made: impl Fn(&Value) -> Value,
) -> Value {
    let mut objects = documented("recipes", heading);
    let resource = objects.pop().unwrap();
    plane
        .install_crds(&Vec::from_iter(
            objects.iter().map(|it| open_crd(Kind::of(it))),
        ))
        .await;
    let order = objects.last().unwrap().clone();
    objects.push(made(&order));
    serve(&plane.admin, "standard", &[resource], &objects).await;
    order
}

#[tokio::test]
async fn a_renewed_certificate_reaches_its_copy_which_has_reloaders_mark_and_not_cert_managers() {
    let cluster = installed().await;
    let issue = |certificate: &Value| {
        let pair = e2e::transport::Certificate::generate();
        let key = format!("platform/{}", text(&certificate["spec"]["secretName"]));
        let marks = json!({"cert-manager.io/certificate-name": certificate["metadata"]["name"]});
        merged(
            secret(
                &key,
                &[("tls.crt", &pair.cert_pem), ("tls.key", &pair.key_pem)],
            ),
            json!({"type": "kubernetes.io/tls", "metadata": {"annotations": marks}}),
        )
    };
    let certificate =
        follow_with_operator(&cluster, "A certificate from cert-manager", issue).await;
    let renewed = cluster.admin.apply(&issue(&certificate)).await;
    let copy = cluster
        .admin
        .wait_for(SECRET, "standard-0/wildcard-tls", |it| {
            it["data"] == renewed["data"]
        })
        .await;
    let annotations = &copy["metadata"]["annotations"];
    assert_eq!(annotations["reloader.stakater.com/match"], "true");
    assert!(annotations["cert-manager.io/certificate-name"].is_null());
}

#[tokio::test]
async fn a_refreshed_token_reaches_pods() {
    let cluster = installed().await;
    let api = &cluster.admin;
    let fetch = |external: &Value, token: &str| {
        let template = text(&external["spec"]["target"]["template"]["data"][CONFIG]);
        let values = [
            ("proxy_endpoint", "https://1.ecr.example"),
            ("username", "AWS"),
            ("password", token),
        ];
        let config = values
            .iter()
            .fold(template.to_owned(), |text, (key, value)| {
                text.replace(&format!("{{{{ .{key} }}}}"), value)
            });
        pull_secret(&key_of(external), &config)
    };
    let external =
        follow_with_operator(&cluster, "Short-lived tokens from External Secrets", |it| {
            fetch(it, "first")
        })
        .await;
    wait_until_pods_get(api, "standard-0/default", "ecr").await;
    api.apply(&fetch(&external, "second")).await;
    api.wait_for(SECRET, "standard-0/ecr", |it| {
        secret_value(it, CONFIG).unwrap().contains("second")
    })
    .await;
}
