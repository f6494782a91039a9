//! Kubeconfigs and proxies.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use e2e::prelude::*;
use e2e::process::{Scratch, free_port};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

/// The administrator, after `edit` has changed the kubeconfig's cluster and user.
fn edited(plane: &ControlPlane, edit: impl FnOnce(&mut Value, &mut Value)) -> User {
    let path = User::admin(plane).0;
    let mut config = read_manifests(&path).remove(0);
    let mut user = config["users"][0]["user"].take();
    edit(&mut config["clusters"][0]["cluster"], &mut user);
    config["users"][0]["user"] = user;
    std::fs::write(&path, config.to_string()).unwrap();
    User(path)
}

/// A SOCKS5 proxy that leads only to `plane`, and the count of its connections.
async fn socks_proxy(plane: &ControlPlane) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("socks5://{}", listener.local_addr().unwrap());
    let (server, count) = (
        plane.url.replace("https://", ""),
        Arc::<AtomicUsize>::default(),
    );
    let counted = count.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            // One method is offered, and then one IPv4 address is asked for.
            client.read_exact(&mut [0; 3]).await.unwrap();
            client.write_all(&[5, 0]).await.unwrap();
            client.read_exact(&mut [0; 10]).await.unwrap();
            client
                .write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
                .await
                .unwrap();
            counted.fetch_add(1, Ordering::Relaxed);
            let mut server = TcpStream::connect(&server).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (url, count)
}

#[tokio::test]
async fn each_kind_of_login_and_proxy_reaches_the_server() {
    let plane = ControlPlane::start().await;
    let admin = User::admin(&plane);

    let list = format!("{0}:{0}", admin.0.display());
    run(replicator("status").env("KUBECONFIG", list), "")
        .await
        .exits(0);

    let file = plane.files().write("token", &plane.admin_token);
    let user = edited(&plane, |_, user| *user = json!({"tokenFile": file}));
    user.run("status").await.exits(0);

    // Nothing listens there, so only a command that bypasses the proxy succeeds.
    let mut proxied = admin.command("status");
    proxied.env(
        "HTTPS_PROXY",
        format!("http://me:hunter2@127.0.0.1:{}", free_port()),
    );
    let ran = run(&mut proxied, "").await.exits(2);
    ran.says(&["through the proxy 127.0.0.1"])
        .never_says(&["hunter2"]);
    run(proxied.env("NO_PROXY", "127.0.0.1"), "").await.exits(0);

    let (proxy, connections) = socks_proxy(&plane).await;
    let user = edited(&plane, |cluster, _| cluster["proxy-url"] = proxy.into());
    user.run("status").await.exits(0);
    assert_ne!(connections.load(Ordering::Relaxed), 0);

    let runs = plane.files().write("runs", "");
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": plane.admin_token}});
    let user = edited(&plane, |_, user| {
        *user = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "interactiveMode": "Never",
            "command": "/bin/sh",
            "args": ["-c", r#"echo ran >> "$0"; echo "$1""#, runs, credential.to_string()],
        }});
    });
    user.run("status").await.exits(0);
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "ran\n");

    admin.run("status --as jane").await.exits(2).says(&["jane"]);
    admin
        .run("status --as jane --as-group system:masters")
        .await
        .exits(0);
}

#[tokio::test]
async fn what_cannot_be_used_is_named() {
    let plane = shared().await;
    for command in ["status", "migrate"] {
        let plugin =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "no-such-login"});
        let user = edited(&plane, |_, user| *user = json!({"exec": plugin}));
        user.run(command)
            .await
            .exits(2)
            .says(&["no-such-login", "exec plugin"]);

        let user = edited(&plane, |_, user| {
            *user = json!({
                "client-certificate-data": base64(include_str!("version-1.crt")),
                "client-key-data": base64(&plane.certificate.key_pem),
            });
        });
        user.run(command)
            .await
            .exits(2)
            .says(&["client certificate", "version 1"]);

        let file = plane.files().write("token", "hunter2\n");
        let user = edited(&plane, |_, user| *user = json!({"tokenFile": file}));
        let ran = user.run(command).await.exits(2);
        ran.says(&["tokenFile", "line break"])
            .never_says(&["hunter2"]);

        let text = "users:\n- name: me\n  user:\n    token: hunter2\n    as: a: b\n";
        let ran = User(plane.files().write("broken", text)).run(command).await;
        ran.exits(2)
            .says(&["broken", "line 5"])
            .never_says(&["hunter2"]);
    }
    let mut command = User::admin(&plane).command("status");
    let closed = format!("127.0.0.1:{}", free_port());
    command
        .env("HTTPS_PROXY", closed)
        .env("NO_PROXY", "localhost,");
    run(&mut command, "")
        .await
        .exits(2)
        .says(&["NO_PROXY", "comma"]);
    let missing = plane.files().path().join("missing");
    let ran = run(replicator("status").env("KUBECONFIG", missing), "").await;
    ran.exits(2)
        .says(&["KUBECONFIG", "missing", "No such file"]);
}

/// A server without TLS, and the requests that it got.
async fn plain_server() -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let requests = Arc::<Mutex<Vec<String>>>::default();
    let noted = requests.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut head = [0; 4096];
            let length = client.read(&mut head).await.unwrap();
            let request = String::from_utf8_lossy(&head[..length]).into_owned();
            noted.lock().unwrap().push(request);
            _ = client
                .write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n")
                .await;
        }
    });
    (address, requests)
}

#[tokio::test]
async fn no_credential_is_sent_without_tls() {
    let (address, requests) = plain_server().await;
    let folder = Scratch::new();
    let user_of = |server: &str, user: &Value| {
        let config = json!({
            "current-context": "plain",
            "contexts": [{"name": "plain", "context": {"cluster": "plain", "user": "me"}}],
            "clusters": [{"name": "plain", "cluster": {"server": server}}],
            "users": [{"name": "me", "user": user}],
        });
        User(folder.write("kubeconfig", config.to_string()))
    };
    let version = "client.authentication.k8s.io/v1";
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "hunter2"}});
    let logins = [
        json!({"token": "hunter2"}),
        json!({"tokenFile": folder.write("token", "hunter2")}),
        json!({"username": "me", "password": "hunter2"}),
        json!({"auth-provider": {"name": "oidc", "config": {"id-token": "hunter2"}}}),
        json!({"exec": {"apiVersion": version, "command": "/bin/echo", "args": [credential.to_string()]}}),
    ];
    let plain = format!("http://{address}");
    for login in &logins {
        for (server, cause) in [
            (&address, "must start with https://"),
            (&plain, "only over TLS"),
        ] {
            for command in ["status", "migrate", "run"] {
                let ran = user_of(server, login).run(command).await;
                assert_ne!(ran.says(&[cause]).code, 0);
            }
        }
    }
    assert_eq!(*requests.lock().unwrap(), [""; 0]);

    // As with `kubectl proxy`.
    user_of(&plain, &json!({})).run("status").await.exits(2);
    assert!(requests.lock().unwrap()[0].starts_with("GET /apis/"));
}
