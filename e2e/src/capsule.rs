//! Capsule 0.14 as a peer, for comparison and hand-over. Its binary and CRDs come from outside.
//!
//! ```no_run
//! # async fn example() {
//! let capsule = e2e::capsule::Capsule::from_environment();
//! let plane = e2e::control_plane::ControlPlane::builder().crds(&[capsule.crds.clone()]);
//! let plane = plane.start().await;
//! let running = capsule.start(&plane, &plane.unaudited_token, e2e::capsule::TUNED).await;
//! # }
//! ```

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::client::JSON;
use crate::control_plane::{CONTROLLER_NAMESPACE, ControlPlane};
use crate::controller::isolated;
use crate::fixtures::{base64, manifests, merged, object};
use crate::kind::{Kind, TENANT};
use crate::process::{Process, Scratch, free_port};
use crate::tools;
use crate::tools::output;
use crate::wait::eventually;

pub const CAPSULE_CONFIGURATION: Kind = Kind::new(TENANT.api_version, "CapsuleConfiguration");

/// Flags that lift Capsule's own limits.
pub const TUNED: &[&str] = &[
    "--workers=4",
    "--client-connection-qps=2000",
    "--client-connection-burst=1000",
];

/// Capsule has no flag for its health address, so a machine runs one at a time. That port and the
/// webhook port are open on every interface.
const HEALTH_PORT: u16 = 10080;
static TURN: Semaphore = Semaphore::const_new(1);

#[derive(Clone)]
pub struct Capsule {
    pub binary: PathBuf,
    /// All CRDs of its chart: start the control plane with these.
    pub crds: PathBuf,
}

/// A running Capsule.
pub struct RunningCapsule {
    process: Process,
    _turn: SemaphorePermit<'static>,
}

impl Capsule {
    /// From `CAPSULE_BINARY` and `CAPSULE_CRDS`.
    pub fn from_environment() -> Self {
        Self {
            binary: tools::input("CAPSULE_BINARY"),
            crds: tools::input("CAPSULE_CRDS"),
        }
    }

    /// Returns once its replication controller runs, as the identity of `token`. It has no webhooks.
    pub async fn start(&self, plane: &ControlPlane, token: &str, args: &[&str]) -> RunningCapsule {
        let webhook_port = free_port();
        let client = json!({"url": format!("https://127.0.0.1:{webhook_port}")});
        let spec = json!({
            "enableTLSReconciler": false,
            "users": [{"kind": "Group", "name": "projectcapsule.dev"}],
            "admission": {
                "validating": {"name": "unused-validating", "client": client},
                "mutating": {"name": "unused-mutating", "client": client},
            },
        });
        let configuration = object(CAPSULE_CONFIGURATION, "default", json!({"spec": spec}));
        plane.admin.apply(&configuration).await;
        self.run(plane, (token, "controller"), webhook_port, args)
            .await
    }

    /// Configured by its own chart, with every webhook in force, and under another account than
    /// the controller's. The harness's administrator may make tenants' namespaces.
    pub async fn start_with_webhooks(&self, plane: &ControlPlane) -> RunningCapsule {
        let (api, webhook_port, copy) = (&plane.admin, free_port(), Scratch::new());
        let mut cp = Command::new("cp");
        output(cp.arg("-R").arg(self.crds.join("../.")).arg(copy.path()));
        // The chart's one dependency is not needed, and would have to be downloaded.
        copy.write(
            "Chart.yaml",
            "{apiVersion: v2, name: capsule, version: 0.14.0, appVersion: 0.14.0}",
        );
        let values = json!({
            "certManager": {"generateCertificates": false},
            "tls": {"enableController": false, "create": false},
            "manager": {"options": {"administrators": [{"kind": "User", "name": "admin"}]}},
            "webhooks": {"service": {
                "url": format!("https://127.0.0.1:{webhook_port}"),
                "caBundle": base64(&plane.certificate.cert_pem),
            }},
        });
        let mut helm = Command::new(tools::expect("helm"));
        helm.args(["template", "capsule", "--namespace", CONTROLLER_NAMESPACE])
            .args(["--show-only", "templates/configuration.yaml", "--values"])
            .args([&copy.write("test.json", values.to_string()), copy.path()]);
        let rendered = manifests(&output(&mut helm)).remove(0);
        api.apply(&merged(rendered, json!({"metadata": {"namespace": null}})))
            .await;
        let identity = (&*plane.unaudited_token, "unaudited");
        let running = self.run(plane, identity, webhook_port, TUNED).await;
        let probe = object(
            TENANT,
            "probe",
            json!({"spec": {"owners": [{"kind": "ServiceAccount", "name": "malformed"}]}}),
        );
        eventually("Capsule's webhooks", async || {
            let path = format!("{}?dryRun=All", TENANT.all().path);
            match api.request("POST", &path, Some((JSON, &probe))).await {
                Err(error) if error.message.contains("denied the request") => Ok(()),
                other => Err(other),
            }
        })
        .await;
        running
    }

    async fn run(
        &self,
        plane: &ControlPlane,
        (token, account): (&str, &str),
        webhook_port: u16,
        args: &[&str],
    ) -> RunningCapsule {
        let turn = TURN.acquire().await.expect("the semaphore is never closed");
        eventually("Capsule's health port to be free", async || {
            std::net::TcpListener::bind(("127.0.0.1", HEALTH_PORT)).map(drop)
        })
        .await;

        let mut command = isolated(&self.binary);
        command
            .env("KUBECONFIG", plane.kubeconfig(token))
            .env("NAMESPACE", CONTROLLER_NAMESPACE)
            .env("SERVICE_ACCOUNT", account)
            .arg(format!("--webhook-port={webhook_port}"))
            .arg(format!("--metrics-addr=127.0.0.1:{}", free_port()))
            .arg("--webhook-cert-path")
            .arg(plane.files().path())
            .args(args);
        let mut process = Process::spawn(&mut command);
        eventually("Capsule's replication workers", async || {
            process.assert_running();
            (process.logs().lines()).any(|line| {
                line.contains("Starting workers") && line.contains("GlobalTenantResource")
            })
        })
        .await;
        RunningCapsule {
            process,
            _turn: turn,
        }
    }
}

impl Deref for RunningCapsule {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for RunningCapsule {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Drop for RunningCapsule {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_log_tail(20);
        }
    }
}
