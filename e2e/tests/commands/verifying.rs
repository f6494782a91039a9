//! `verifyImages`, against a real registry.

use std::sync::{Arc, Mutex};

use e2e::prelude::*;
use e2e::registry::{PRIVATE, PUBLIC, Registry};
use e2e::transport::Certificate;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::rollouts::{copies, wait_condition, wait_metric};
use crate::support::*;

/// Applies a tenant with two namespaces, its source and its resource, all called `name`.
async fn verified(api: &Client, name: &str, config: &str, image: &str) -> (Value, Vec<String>) {
    let (namespaces, source) = (
        api.add_tenant(name, 2).await,
        format!("{name}-system/regcred"),
    );
    api.apply(&pull_secret(&source, config)).await;
    let resource = global_resource(name, json!([copy_of(SECRET, &source)]));
    (
        api.apply(&with_spec(
            resource,
            json!({"rollout": {"verifyImages": [image]}}),
        ))
        .await,
        namespaces,
    )
}

/// A proxy that leads every name to loopback. Returns its address, and the hosts that it was asked for.
async fn proxy() -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, hosts) = (
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
        Arc::<Mutex<Vec<String>>>::default(),
    );
    let (address, asked) = (
        format!("http://{}", listener.local_addr().unwrap()),
        hosts.clone(),
    );
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            let (host, port) = head.split(' ').nth(1).unwrap().rsplit_once(':').unwrap();
            asked.lock().unwrap().push(host.into());
            let mut server = TcpStream::connect(format!("127.0.0.1:{port}"))
                .await
                .unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    (address, hosts)
}

#[tokio::test]
async fn a_password_that_comes_before_the_registry_knows_it_spreads_by_itself() {
    let plane = ControlPlane::start().await;
    let (api, user, certificate) = (&plane.admin, User::admin(&plane), Certificate::generate());
    let (proxy, asked) = proxy().await;
    let ca = plane.files().write("registry.crt", &certificate.cert_pem);
    let command = plane.controller().args([
        "--log-level",
        "trace",
        "--registry-ca",
        ca.to_str().unwrap(),
    ]);
    let controller = command
        .env("HTTPS_PROXY", &proxy)
        .env("NO_PROXY", "127.0.0.1")
        .start()
        .await;
    let basic = Registry::basic("first-secret").await;
    let tokens = Registry::with_tokens("first-secret", &certificate, |url| {
        url.replace("127.0.0.1", "auth.registry.example")
    })
    .await;

    let by_name = tokens.host.replace("127.0.0.1", "eu.registry.example");
    for (name, registry, host, refusal) in [
        (
            "basic",
            &basic,
            &basic.host,
            "the registry answers 401 Unauthorized",
        ),
        (
            "tokens",
            &tokens,
            &by_name,
            "the registry's token service answers 401 Unauthorized",
        ),
    ] {
        let [first, second] =
            ["first-secret", "second-secret"].map(|password| login(host, password));
        let (resource, namespaces) =
            verified(api, name, &first, &format!("{host}/{PRIVATE}")).await;
        assert_eq!(
            *condition(&api.wait_ready(&resource).await, "NotVerified"),
            Value::Null
        );

        api.apply(&pull_secret(&format!("{name}-system/regcred"), &second))
            .await;
        let failed = api.wait_failed(&resource, refusal).await;
        wait_metric(&controller, "refused_logins", &[("name", name)], 1.0).await;
        user.run(&format!("status {name}"))
            .await
            .says(&["2 failed", refusal]);
        assert_eq!(
            copies(api, &namespaces, "regcred", DOCKER_CONFIG).await,
            [&*first; 2]
        );

        registry.set_password("second-secret");
        api.wait_ready(&resource).await;
        assert_eq!(
            copies(api, &namespaces, "regcred", DOCKER_CONFIG).await,
            [&*second; 2]
        );
        assert_eq!(registry.pulls(), 2, "one for each password");
        let told = [
            failed["status"].to_string(),
            controller.logs(),
            controller.page_state().await,
        ]
        .concat();
        assert!(!told.contains("-secret") && !told.contains(&base64("robot:second-secret")[..20]));
    }
    let mut asked = asked.lock().unwrap().clone();
    asked.sort();
    asked.dedup();
    assert_eq!(asked, ["auth.registry.example", "eu.registry.example"]);
}

#[tokio::test]
async fn what_proves_nothing_is_told_and_a_login_goes_nowhere_else() {
    let plane = ControlPlane::start().await;
    let (api, user, certificate) = (&plane.admin, User::admin(&plane), Certificate::generate());
    let (proxy, _) = proxy().await;
    let ca = plane.files().write("registry.crt", &certificate.cert_pem);
    let command = plane
        .controller()
        .args(["--registry-ca", ca.to_str().unwrap()]);
    let _controller = command
        .env("HTTPS_PROXY", &proxy)
        .env("NO_PROXY", "127.0.0.1")
        .start()
        .await;
    let with_realm =
        async |realm: fn(&str) -> String| Registry::with_tokens("x", &certificate, realm).await;
    let (good, huge) = (
        with_realm(str::to_owned).await,
        with_realm(|url| format!("{url}/huge")).await,
    );
    let plain =
        with_realm(|url| url.replace("https://127.0.0.1", "http://auth.registry.example")).await;
    let (untrusted, basic) = (
        Registry::with_tokens("x", &Certificate::generate(), str::to_owned).await,
        Registry::basic("x").await,
    );
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let far = |registry: &Registry| registry.host.replace("127.0.0.1", "eu.registry.example");

    let cases = [
        (
            "silent",
            silent.local_addr().unwrap().to_string(),
            PRIVATE,
            "gave no answer in 10s",
        ),
        (
            "absent",
            good.host.clone(),
            "absent:1",
            "the registry answers 404 Not Found",
        ),
        (
            "unnamed",
            good.host.clone(),
            "App:1",
            "not the name of an image",
        ),
        ("huge", huge.host.clone(), PRIVATE, "sends more than 64 KiB"),
        (
            "plain",
            plain.host.clone(),
            PRIVATE,
            "token service has no TLS",
        ),
        (
            "inward",
            far(&good),
            PRIVATE,
            "token service is on loopback",
        ),
        (
            "untrusted",
            untrusted.host.clone(),
            PRIVATE,
            "invalid peer certificate",
        ),
        ("no-tls", far(&basic), PRIVATE, "gave no answer"),
    ];
    let mut resources = Vec::new();
    for (name, host, image, _) in &cases {
        resources.push(
            verified(api, name, &login(host, "x"), &format!("{host}/{image}"))
                .await
                .0,
        );
    }

    let (public, _) = verified(
        api,
        "public",
        &login(&good.host, "x"),
        &format!("{}/{PUBLIC}", good.host),
    )
    .await;
    api.wait_ready(&public).await;
    wait_condition(
        api,
        &public,
        "NotVerified",
        "proves nothing, because anyone may pull it",
    )
    .await;
    user.run("status public")
        .await
        .says(&["warning", "anyone may pull it"]);

    // A typo in the registry's name leaves pods with no login at all.
    let (first, typo) = (login(&basic.host, "x"), login("typo.example", "x"));
    let (resource, namespaces) =
        verified(api, "typo", &first, &format!("{}/{PRIVATE}", basic.host)).await;
    api.wait_ready(&resource).await;
    api.apply(&pull_secret("typo-system/regcred", &typo)).await;
    api.wait_failed(&resource, "applying of 2 resources failed")
        .await;
    wait_condition(
        api,
        &resource,
        "NotVerified",
        "proves nothing of Secret typo-system/regcred, which has no login for it",
    )
    .await;
    assert_eq!(
        copies(api, &namespaces, "regcred", DOCKER_CONFIG).await,
        [&*first; 2]
    );
    user.run("approve typo").await.exits(0);
    assert_eq!(
        copies(api, &namespaces, "regcred", DOCKER_CONFIG).await,
        [&*typo; 2]
    );

    for (resource, (.., cause)) in resources.iter().zip(&cases) {
        api.wait_failed(resource, cause).await;
    }
    assert_eq!(basic.pulls(), 1, "only over loopback");

    // Nor does another namespace's login make up for it.
    let own = json!({"kind": "Secret", "namespace": "typo-system", "name": "{{namespace}}", "targetName": "own"});
    let each = |namespace: &String, login| pull_secret(&format!("typo-system/{namespace}"), login);
    api.apply_all(&[each(&namespaces[0], &first), each(&namespaces[1], &first)])
        .await;
    let edit = json!({"spec": {"resources": [{"namespacedItems": [own]}]}});
    let resource = api.patch(GLOBAL_TENANT_RESOURCE, "typo", &edit).await;
    api.wait_ready(&resource).await;
    api.apply(&each(&namespaces[1], &typo)).await;
    api.wait_failed(&resource, "the pull secret has no login for")
        .await;
    assert_eq!(
        copies(api, &namespaces, "own", DOCKER_CONFIG).await,
        [&*first; 2]
    );
}
