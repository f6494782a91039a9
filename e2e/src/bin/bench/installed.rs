//! The controller's account, rights, guards and flow control, as `config/default` installs them.

use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::Scratch;

pub const NAME: &str = "tenant-replicator";

/// etcd's data with all of that in place.
pub async fn snapshot() -> Scratch {
    let mut plane = ControlPlane::start().await;
    // Only for the role's aggregation. It is not running when anything is timed.
    plane.start_controller_manager();
    let mut kubectl = isolated(tools::expect("kubectl"));
    kubectl
        .env("HOME", plane.files().path())
        .env("KUBECONFIG", plane.kubeconfig(&plane.admin_token));
    let applied = kubectl
        .args(["apply", "-k"])
        .arg(tools::repository("config/default"))
        .output();
    assert!(
        applied.as_ref().is_ok_and(|output| output.status.success()),
        "{applied:?}"
    );
    let account = format!("system:serviceaccount:{NAME}:{NAME}");
    plane
        .admin
        .wait_allowed(&account, json!({"resource": "secrets", "verb": "patch"}))
        .await;
    plane.into_snapshot()
}

/// A token of the controller's account, once the server enforces the replica guard.
pub async fn token(plane: &ControlPlane) -> String {
    let claim = json!({"claim.tenant-replicator.dev/a": "created a/GlobalTenantResource/a Secret default/probe"});
    let forgery = object(
        SECRET,
        "default/probe",
        json!({"metadata": {"annotations": claim}}),
    );
    let user = "prober";
    let rules =
        json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}]});
    plane
        .admin
        .apply_all(&[
            object(CLUSTER_ROLE, user, rules),
            cluster_role_binding(user, user, user),
        ])
        .await;
    let (prober, path) = (
        plane.admin.impersonating(user, &[]),
        "/api/v1/namespaces/default/secrets?dryRun=All",
    );
    eventually("the replica guard", async || {
        let reply = prober
            .request("POST", path, Some((e2e::client::JSON, &forgery)))
            .await;
        reply.is_err_and(|error| error.message.contains("only tenant-replicator may set"))
    })
    .await;
    plane
        .admin
        .service_account_token(&format!("{NAME}/{NAME}"))
        .await
}
