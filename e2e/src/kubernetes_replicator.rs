//! kubernetes-replicator as a peer, to move from and to compare with. Its binary comes from outside.

use std::path::Path;

use serde_json::{Value, json};

use crate::control_plane::ControlPlane;
use crate::controller::isolated;
use crate::fixtures::merged;
use crate::process::{Process, free_port};
use crate::transport::http_get;
use crate::wait::eventually;

pub const PREFIX: &str = "replicator.v1.mittwald.de";

/// `object` with these annotations of the tool, each named without the prefix.
pub fn annotated(object: Value, settings: &[(&str, &str)]) -> Value {
    let prefixed = |(name, value): &(&str, &str)| (format!("{PREFIX}/{name}"), json!(value));
    let annotations: Value = settings.iter().map(prefixed).collect();
    merged(object, json!({"metadata": {"annotations": annotations}}))
}

/// Returns once it has listed what it watches, as the identity of `token`.
pub async fn start(binary: &Path, plane: &ControlPlane, token: &str) -> Process {
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = isolated(binary);
    command
        .arg("--kubeconfig")
        .arg(plane.kubeconfig(token))
        .args(["--status-addr", &address]);
    let mut process = Process::spawn(&mut command);
    eventually("kubernetes-replicator to be ready", async || {
        process.assert_running();
        let answer = http_get(&format!("http://{address}/readyz")).await;
        matches!(answer, Ok((200, _)))
    })
    .await;
    process
}
