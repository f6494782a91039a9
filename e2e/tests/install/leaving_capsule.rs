//! The commands in docs/migrating.md that switch Capsule off.

use e2e::controller::isolated;
use e2e::prelude::*;

use crate::support::*;

#[tokio::test]
async fn at_no_step_can_an_owner_label_kube_system_and_tenants_can_be_deleted_after() {
    let plane = ControlPlane::builder().crds(&[]).start().await;
    let api = &plane.admin;
    let leftovers = read_manifests(&tools::repository(
        "e2e/tests/install/capsule_leftovers.yaml",
    ));
    plane.install_crds(&leftovers[..1]).await;
    for object in &leftovers[1..] {
        api.create(object).await;
    }
    let capsules = "controller.projectcapsule.dev/finalize";
    for (name, finalizers) in [
        ("solar", &[capsules][..]),
        ("wind", &["example.org/backup", capsules]),
        ("empty", &[]),
    ] {
        let fields = json!({"metadata": {"finalizers": finalizers}});
        api.create(&object(TENANT, name, fields)).await;
    }

    let owner = api.impersonating("alice", &["projectcapsule.dev"]);
    let label = json!({"metadata": {"labels": {"mine": "yes"}}});
    let refused_for = async |cause: &str| {
        eventually(cause, async || {
            match owner.try_patch(NAMESPACE, "kube-system", &label).await {
                Err(error) if error.message.contains(cause) => Ok(()),
                other => Err(other),
            }
        })
        .await
    };
    refused_for("failed calling webhook").await;

    let kubectl = tools::expect("kubectl");
    let path = format!("{}:/usr/bin:/bin", kubectl.parent().unwrap().display());
    for step in code_blocks("migrating", "Switch Capsule off", "sh") {
        let mut shell = isolated("/bin/sh");
        shell.env("PATH", &path).env("HOME", plane.files().path());
        shell.env("KUBECONFIG", plane.kubeconfig(&plane.admin_token));
        output(shell.args(["-ec", &step]));
        let attempt = owner.try_patch(NAMESPACE, "kube-system", &label).await;
        assert!(attempt.is_err(), "after {step}");
    }

    refused_for("cannot patch resource").await;
    eventually("the webhook to be gone", async || {
        api.try_patch(NAMESPACE, "default", &label).await
    })
    .await;
    let crd = api.get(CRD, "tenants.capsule.clastix.io").await.unwrap();
    assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
    assert_eq!(crd["spec"]["versions"][0]["served"], false);
    api.delete(TENANT, "solar").await;
    api.wait_absent(TENANT, "solar").await;
    let kept = api.get(TENANT, "wind").await.unwrap();
    assert_eq!(
        kept["metadata"]["finalizers"],
        json!(["example.org/backup"])
    );
}

#[tokio::test]
async fn the_controller_warns_of_the_owners_right_once_no_webhook_limits_it() {
    let plane = guarded_plane().await;
    let api = &plane.admin;
    let leftovers = read_manifests(&tools::repository(
        "e2e/tests/install/capsule_leftovers.yaml",
    ));
    let of_kind = |kind: &str| leftovers.iter().find(|it| it["kind"] == kind).unwrap();
    let (binding, webhook) = (
        of_kind("ClusterRoleBinding"),
        of_kind("ValidatingWebhookConfiguration"),
    );
    let warns = async || {
        let mut controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
        controller.wait_log("started").await;
        let logs = controller.logs();
        controller.kill();
        assert!(!logs.contains("cannot check"), "{logs}");
        logs.contains("kubectl delete clusterrolebinding,clusterrole capsule-namespace-provisioner")
    };
    assert!(!warns().await);
    api.create(binding).await;
    assert!(warns().await);
    api.create(webhook).await;
    assert!(!warns().await);
}
