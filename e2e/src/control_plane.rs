//! A real etcd and kube-apiserver on loopback, with kube-controller-manager on request.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::audit::AuditLog;
use crate::client::Client;
use crate::controller::{ControllerCommand, isolated};
use crate::fixtures::{base64, cluster_role_binding, elements, namespace, read_manifests};
use crate::kind::Kind;
use crate::process::{Process, Scratch, free_port};
use crate::tools;
use crate::transport::{Certificate, Transport};
use crate::wait::eventually;

/// The namespace of the controller's identity.
pub const CONTROLLER_NAMESPACE: &str = "e2e-system";
/// The controller's identity: bound to `cluster-admin`, but subject to RBAC and flow control.
pub const CONTROLLER_USER: &str = "system:serviceaccount:e2e-system:controller";
/// The same rights without the cost of the audit log, for what is timed.
const UNAUDITED_USER: &str = "system:serviceaccount:e2e-system:unaudited";

pub struct ControlPlaneBuilder {
    crds: Vec<PathBuf>,
    apiserver_args: Vec<String>,
    etcd_data: Option<PathBuf>,
}

impl ControlPlaneBuilder {
    /// Files or folders to install instead of `crds/` and `crds/standalone/`.
    pub fn crds(mut self, paths: &[PathBuf]) -> Self {
        self.crds = paths.to_vec();
        self
    }

    pub fn apiserver_args(mut self, args: &[&str]) -> Self {
        self.apiserver_args
            .extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    /// Serves MutatingAdmissionPolicy as `v1beta1`, which is off by default.
    pub fn with_mutating_policies(self) -> Self {
        self.apiserver_args(&[
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ])
    }

    /// Starts from a copy of what [`ControlPlane::into_snapshot`] kept.
    pub fn restoring(mut self, snapshot: &Scratch) -> Self {
        self.etcd_data = Some(etcd_data(snapshot));
        self
    }

    pub async fn start(self) -> ControlPlane {
        let files = Scratch::new();
        if let Some(data) = &self.etcd_data {
            copy_etcd_data(data, &files);
        }
        let certificate = Certificate::generate();
        let [admin_token, controller_token, unaudited_token] =
            [(); 3].map(|()| format!("{:032x}", rand::random::<u128>()));
        let accounts =
            format!("system:serviceaccounts,system:serviceaccounts:{CONTROLLER_NAMESPACE}");
        let users = [
            format!("{admin_token},admin,1,system:masters"),
            format!("{controller_token},{CONTROLLER_USER},2,\"{accounts}\""),
            format!("{unaudited_token},{UNAUDITED_USER},3,\"{accounts}\""),
        ];
        files.write("tokens.csv", users.join("\n"));
        write_server_files(&files, &certificate);

        let port = free_port();
        let url = format!("https://127.0.0.1:{port}");
        let mut plane = ControlPlane {
            admin: Client::new(
                Transport::new(&certificate.cert_pem, false),
                &url,
                &admin_token,
            ),
            url,
            port,
            certificate,
            admin_token,
            controller_token,
            unaudited_token,
            etcd_ports: [free_port(), free_port()],
            apiserver_args: self.apiserver_args,
            controller_manager: None,
            apiserver: None,
            etcd: None,
            files,
        };
        plane.start_etcd().await;
        plane.start_apiserver().await;
        let identities = [
            namespace(CONTROLLER_NAMESPACE),
            cluster_role_binding("e2e-controller", "cluster-admin", CONTROLLER_USER),
            cluster_role_binding("e2e-unaudited", "cluster-admin", UNAUDITED_USER),
        ];
        plane.admin.apply_all(&identities).await;
        let crds: Vec<_> = self
            .crds
            .iter()
            .flat_map(|path| read_manifests(path))
            .collect();
        plane.install_crds(&crds).await;
        // A refusal before RBAC has caught up would be in every count of requests.
        for user in [CONTROLLER_USER, UNAUDITED_USER] {
            let attributes = json!({"group": "*", "resource": "*", "verb": "*"});
            plane.admin.wait_allowed(user, attributes).await;
        }
        plane
    }
}

/// Tests trade memory for time. The benchmark, an optimised build, measures servers as people run them.
fn server(name: &str) -> Command {
    let mut command = isolated(tools::expect(name));
    if cfg!(debug_assertions) {
        command.env("GOGC", "400");
    }
    command
}

fn etcd_data(files: &Scratch) -> PathBuf {
    files.path().join("etcd")
}

fn copy_etcd_data(data: &Path, into: &Scratch) {
    let copy = Command::new("cp")
        .arg("-R")
        .arg(data)
        .arg(into.path())
        .status();
    assert!(
        copy.is_ok_and(|status| status.success()),
        "cannot copy etcd's data"
    );
}

fn write_server_files(files: &Scratch, certificate: &Certificate) {
    files.write("tls.crt", &certificate.cert_pem);
    files.write("tls.key", &certificate.key_pem);
    let account_key = rcgen::KeyPair::generate().expect("a key can be generated");
    files.write("accounts.key", account_key.serialize_pem());
    files.write("accounts.pub", account_key.public_key_pem());
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["admin", "system:apiserver", UNAUDITED_USER]},
            {"level": "Metadata"},
        ],
    });
    files.write("audit-policy.json", policy.to_string());
}

pub struct ControlPlane {
    /// A member of `system:masters`, left out of the audit log.
    pub admin: Client,
    pub url: String,
    pub port: u16,
    /// The API server's, which a proxy in front of it may present too.
    pub certificate: Certificate,
    pub admin_token: String,
    pub controller_token: String,
    pub unaudited_token: String,
    etcd_ports: [u16; 2],
    apiserver_args: Vec<String>,
    // Dropped in this order: the processes before their files.
    controller_manager: Option<Process>,
    apiserver: Option<Process>,
    etcd: Option<Process>,
    files: Scratch,
}

impl ControlPlane {
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder {
            crds: ["crds", "crds/standalone"].map(tools::repository).to_vec(),
            apiserver_args: Vec::new(),
            etcd_data: None,
        }
    }

    /// With the project's CRDs and the minimal Tenant.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// The controller, as [`CONTROLLER_USER`].
    pub fn controller(&self) -> ControllerCommand {
        ControllerCommand::new(&self.kubeconfig(&self.controller_token))
    }

    /// What kube-apiserver and etcd have used so far, where `/proc` tells it.
    pub fn cpu_time(&self) -> Option<Duration> {
        [&self.apiserver, &self.etcd]
            .into_iter()
            .map(|process| process.as_ref()?.cpu_time())
            .sum()
    }

    pub fn audit(&self) -> AuditLog {
        AuditLog(self.files.path().join("audit.log"))
    }

    /// A folder that lasts as long as the control plane.
    pub fn files(&self) -> &Scratch {
        &self.files
    }

    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        self.kubeconfig_for(&self.url, &self.certificate.cert_pem, token)
    }

    /// A kubeconfig for another way to this API server, such as a proxy.
    pub fn kubeconfig_for(&self, server: &str, ca_pem: &str, token: &str) -> PathBuf {
        let name = format!("kubeconfig-{:08x}", rand::random::<u32>());
        self.files.write(&name, kubeconfig(server, ca_pem, token))
    }

    /// Applies CustomResourceDefinitions, and waits until their kinds are served and discoverable.
    pub async fn install_crds(&self, crds: &[Value]) {
        self.admin.apply_all(crds).await;
        for spec in crds.iter().map(|crd| &crd["spec"]) {
            let stored = elements(&spec["versions"])
                .iter()
                .find(|v| v["storage"] == true);
            let version = &stored.expect("a CRD has a storage version")["name"];
            let [group, version, name] =
                [&spec["group"], version, &spec["names"]["kind"]].map(|text| {
                    text.as_str()
                        .expect("a CRD names its group, version and kind")
                });
            let api_version = format!("{group}/{version}");
            let kind = Kind::new(&api_version, name);
            eventually(&format!("{name} to be served"), async || {
                let served = self
                    .admin
                    .request("GET", &format!("/apis/{api_version}"), None)
                    .await?;
                self.admin.try_list(&kind.all().with("limit", "1")).await?;
                let listed = elements(&served["resources"])
                    .iter()
                    .any(|r| r["kind"] == name);
                anyhow::ensure!(listed, "discovery does not list it");
                Ok(())
            })
            .await;
        }
    }

    /// Garbage collection, namespace deletion, default ServiceAccounts, quotas and role aggregation.
    /// The collector is slow to notice new kinds, so install CRDs first.
    pub fn start_controller_manager(&mut self) {
        let mut command = server("kube-controller-manager");
        command.arg("--kubeconfig").arg(self.kubeconfig(&self.admin_token)).args([
            "--controllers=garbagecollector,namespace,serviceaccount,resourcequota,clusterrole-aggregation",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]);
        self.controller_manager = Some(Process::spawn(&mut command));
    }

    pub async fn start_etcd(&mut self) {
        let [client, peer] = self
            .etcd_ports
            .map(|port| format!("http://127.0.0.1:{port}"));
        let mut command = server("etcd");
        command.current_dir(self.files.path()).args([
            "--data-dir=etcd",
            "--quota-backend-bytes=8000000000",
            // A lone member waits out an election before it serves.
            "--heartbeat-interval=10",
            "--election-timeout=100",
            &format!("--listen-client-urls={client}"),
            &format!("--advertise-client-urls={client}"),
            &format!("--listen-peer-urls={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
            &format!("--initial-cluster=default={peer}"),
        ]);
        let etcd = self.etcd.insert(Process::spawn(&mut command));
        eventually("etcd to listen", async || {
            etcd.assert_running();
            tokio::net::TcpStream::connect(("127.0.0.1", self.etcd_ports[0])).await
        })
        .await;
    }

    pub async fn start_apiserver(&mut self) {
        let mut command = server("kube-apiserver");
        command.current_dir(self.files.path()).args([
            &format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_ports[0]),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/16",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            // In megabytes. A rotation would lose the marks.
            "--audit-log-maxsize=100000",
        ]);
        let apiserver = self
            .apiserver
            .insert(Process::spawn(command.args(&self.apiserver_args)));
        eventually("kube-apiserver's /readyz", async || {
            apiserver.assert_running();
            self.admin.request("GET", "/readyz", None).await
        })
        .await;
    }

    /// `kill -9`.
    pub fn stop_etcd(&mut self) {
        self.etcd = None;
    }

    /// `kill -9`.
    pub fn stop_apiserver(&mut self) {
        self.apiserver = None;
    }

    pub async fn restart_etcd(&mut self) {
        self.stop_etcd();
        self.start_etcd().await;
        let probe = crate::kind::NAMESPACE.all().with("limit", "1");
        eventually("a read from etcd", async || {
            self.admin.try_list(&probe).await
        })
        .await;
    }

    /// On the same port, with the same data.
    pub async fn restart_apiserver(&mut self) {
        self.stop_apiserver();
        self.start_apiserver().await;
    }

    /// Without the arguments that the builder added, as after an upgrade that ends a beta API.
    pub async fn restart_plain_apiserver(&mut self) {
        self.apiserver_args.clear();
        self.restart_apiserver().await;
    }

    /// A copy of etcd's data, for [`Self::roll_back`]. etcd is down while it is taken.
    pub async fn back_up(&mut self) -> Scratch {
        let backup = Scratch::new();
        self.stop_etcd();
        copy_etcd_data(&etcd_data(&self.files), &backup);
        self.restart_etcd().await;
        backup
    }

    /// Restarts etcd and the API server on older data, so that revisions are used a second time.
    pub async fn roll_back(&mut self, backup: &Scratch) {
        self.stop_apiserver();
        self.stop_etcd();
        std::fs::remove_dir_all(etcd_data(&self.files)).expect("etcd's data can be removed");
        copy_etcd_data(&etcd_data(backup), &self.files);
        self.start_etcd().await;
        self.start_apiserver().await;
    }

    /// Stops everything and keeps the data, for [`ControlPlaneBuilder::restoring`].
    pub fn into_snapshot(self) -> Scratch {
        self.files
    }
}

/// The text of a kubeconfig with one context, `e2e`.
pub fn kubeconfig(server: &str, ca_pem: &str, token: &str) -> String {
    let cluster = json!({"server": server, "certificate-authority-data": base64(ca_pem)});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "e2e",
        "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e"}}],
        "clusters": [{"name": "e2e", "cluster": cluster}],
        "users": [{"name": "e2e", "user": {"token": token}}],
    });
    config.to_string()
}
