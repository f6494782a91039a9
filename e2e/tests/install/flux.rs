//! Flux's real kustomize-controller applies the resources. The test stands in for source-controller.

use std::sync::{Arc, Mutex};

use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::{Process, Scratch};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::support::*;

const KUSTOMIZATION: Kind = Kind::new("kustomize.toolkit.fluxcd.io/v1", "Kustomization");
const REPOSITORY: Kind = Kind::new("source.toolkit.fluxcd.io/v1", "GitRepository");
const KEY: &str = "flux-system/tenants";

struct Flux {
    api: Client,
    url: String,
    archive: Arc<Mutex<Vec<u8>>>,
    passes: u32,
    _process: Process,
}

impl Flux {
    async fn start(plane: &ControlPlane) -> Self {
        plane
            .install_crds(&read_manifests(&tools::input("FLUX_CRDS")))
            .await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/archive.tar.gz", listener.local_addr().unwrap());
        let archive = Arc::<Mutex<Vec<u8>>>::default();
        let served = archive.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (mut client, mut head) = (BufReader::new(client), String::new());
                while client.read_line(&mut head).await.unwrap() > 2 {}
                let reply = [b"HTTP/1.0 200 OK\r\n\r\n", &served.lock().unwrap()[..]].concat();
                client.write_all(&reply).await.unwrap();
            }
        });
        let api = plane.admin.clone();
        let repository = json!({"spec": {"interval": "1h", "url": url}});
        let settings = json!({"interval": "1h", "timeout": "10m", "prune": true, "sourceRef": {"kind": REPOSITORY.name, "name": "tenants"}});
        let shipped = read_manifests(&tools::repository("config/flux/health.yaml")).remove(0);
        api.apply_all(&[
            namespace("flux-system"),
            object(REPOSITORY, KEY, repository),
            with_spec(shipped, settings),
        ])
        .await;
        let mut command = isolated(tools::input("FLUX_BINARY"));
        command.env("KUBECONFIG", plane.kubeconfig(&plane.admin_token));
        command.args(["--metrics-addr=0", "--health-addr=0"]);
        Self {
            _process: Process::spawn(&mut command),
            passes: 0,
            api,
            url,
            archive,
        }
    }

    /// Commits `objects`, and returns Ready's message once Flux has judged that commit.
    async fn deliver(&mut self, objects: &[Value], ready: &str) -> String {
        let files = Scratch::new();
        files.write(
            "all.yaml",
            String::from_iter(objects.iter().map(|it| format!("---\n{it}\n"))),
        );
        let path = files.path().join("archive");
        output(
            isolated("tar")
                .arg("-czf")
                .arg(&path)
                .arg("-C")
                .arg(files.path())
                .arg("all.yaml"),
        );
        let digest = output(isolated("sha256sum").arg(&path))[..64].to_owned();
        *self.archive.lock().unwrap() = std::fs::read(path).unwrap();
        self.passes += 1;
        let revision = format!("main@sha1:{:040}", self.passes);
        let artifact = json!({
            "url": self.url, "path": "archive", "revision": revision, "digest": format!("sha256:{digest}"),
            "lastUpdateTime": format!("{:.0}", jiff::Timestamp::now()),
        });
        self.api
            .patch_status(REPOSITORY, KEY, &json!({"status": {"artifact": artifact}}))
            .await;
        let is_judged = |live: &Value| {
            live["status"]["lastAttemptedRevision"] == revision
                && condition(live, "Ready")["status"] != "Unknown"
                && (condition(live, "Ready")["status"] == "False"
                    || live["status"]["lastAppliedRevision"] == revision)
        };
        let live = self.api.wait_for(KUSTOMIZATION, KEY, is_judged).await;
        assert_eq!(condition(&live, "Ready")["status"], ready, "{live}");
        text(&condition(&live, "Ready")["message"]).into()
    }
}

#[tokio::test]
#[ignore = "needs FLUX_BINARY and FLUX_CRDS"]
async fn flux_sees_failures_and_holds_at_once_leaves_a_pause_alone_and_restores_a_deleted_resource()
{
    let plane = guarded_plane().await;
    let _controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
    let (api, mut flux) = (&plane.admin, Flux::start(&plane).await);
    api.add_tenant("solar", 3).await;
    let source = |password| secret("solar-system/regcred", &[("password", password)]);
    let resource = global_resource("solar", json!([copy_of(SECRET, "solar-system/regcred")]));
    let has = |password: &'static str| {
        move |copy: &Value| secret_value(copy, "password").as_deref() == Some(password)
    };
    flux.deliver(&[source("one"), resource.clone()], "True")
        .await;
    assert!(has("one")(
        &api.get(SECRET, "solar-2/regcred").await.unwrap()
    ));

    // Flux's timeout is far longer than any wait here.
    let broken = global_resource(
        "solar",
        json!([copy_of(SECRET, "solar-system/regcred"), {"generators": [{"template": "{{ fail \"no\" }}"}]}]),
    );
    let held = with_spec(
        resource.clone(),
        json!({"pruneLimit": 1, "tenantSelector": {"matchLabels": {"plan": "typo"}}}),
    );
    for wrong in [broken, held] {
        let message = flux.deliver(&[source("one"), wrong], "False").await;
        assert!(
            message.contains("GlobalTenantResource/solar") && message.contains("Failed"),
            "{message}"
        );
        flux.deliver(&[source("one"), resource.clone()], "True")
            .await;
    }

    let command = |verb| {
        output(
            isolated(tools::controller_binary())
                .args([verb, "solar", "--kubeconfig"])
                .arg(plane.kubeconfig(&plane.admin_token)),
        )
    };
    command("pause");
    let relabelled = labelled(resource.clone(), json!({"edited": "yes"}));
    flux.deliver(&[source("two"), relabelled], "True").await;
    consistently(
        Duration::from_secs(2),
        "the copy to keep its value",
        async || has("one")(&api.get(SECRET, "solar-2/regcred").await.unwrap()),
    )
    .await;
    command("resume");
    api.wait_for(SECRET, "solar-2/regcred", has("two")).await;

    api.delete(GLOBAL_TENANT_RESOURCE, "solar").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "solar").await;
    assert_eq!(api.get(SECRET, "solar-2/regcred").await, None);
    // As `flux reconcile kustomization` does.
    api.patch(
        KUSTOMIZATION,
        KEY,
        &json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": "now"}}}),
    )
    .await;
    api.wait_for(SECRET, "solar-2/regcred", has("two")).await;
    api.wait_ready(&resource).await;
}
