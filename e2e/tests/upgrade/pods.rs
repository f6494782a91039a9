//! `helm upgrade` from a release whose policies read PullSecretAttachments.

use e2e::client::JSON;
use e2e::prelude::*;
use e2e::process::Scratch;

use crate::install::{NAME, run, start_as_deployed};
use crate::recording::Recording;

const ATTACHMENT: Kind = Kind::new("tenant-replicator.dev/v1beta2", "PullSecretAttachment");

struct Policy {
    mutates: bool,
    file: &'static str,
    kind: Kind<'static>,
    suffix: &'static str,
}

const MUTATING: Policy = Policy {
    mutates: true,
    file: "mutating-policy.yaml",
    kind: Kind::new(
        "admissionregistration.k8s.io/v1beta1",
        "MutatingAdmissionPolicy",
    ),
    suffix: "pull-secrets",
};
const REFUSING: Policy = Policy {
    mutates: false,
    file: "refusing-policy.yaml",
    kind: Kind::new(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
    ),
    suffix: "early-pods",
};

impl Policy {
    /// Whether a pod that its account gives nothing gets the Secret, or is told to try again.
    async fn acts(&self, api: &Client) -> bool {
        let spec =
            json!({"serviceAccountName": "early", "containers": [{"name": "app", "image": "app"}]});
        let pod = object(
            Kind::new("v1", "Pod"),
            "tide-stays/app",
            json!({"spec": spec}),
        );
        let path = "/api/v1/namespaces/tide-stays/pods?dryRun=All";
        match api.request("POST", path, Some((JSON, &pod))).await {
            Ok(pod) => {
                self.mutates
                    && elements(&pod["spec"]["imagePullSecrets"])
                        .contains(&json!({"name": "by-policy"}))
            }
            Err(error) => !self.mutates && error.message.contains("the pull secret by-policy"),
        }
    }
}

#[tokio::test]
async fn no_pod_goes_unserved_while_the_mutating_policys_rules_are_carried_over() {
    carry_over(MUTATING).await;
}

#[tokio::test]
async fn no_early_pod_is_admitted_while_the_refusing_policys_rules_are_carried_over() {
    carry_over(REFUSING).await;
}

async fn carry_over(former: Policy) {
    let mut upgrades = 0;
    for recording in Recording::all() {
        let Some(policy) = recording.former_policy(former.file) else {
            continue;
        };
        let (plane, chart) = (
            recording.restore_memory(former.mutates).await.unwrap(),
            Scratch::new(),
        );
        let api = plane.admin.clone();
        api.create(&object(SERVICE_ACCOUNT, "tide-stays/early", json!({})))
            .await;
        chart.write(
            "Chart.yaml",
            format!("{{apiVersion: v2, name: {NAME}, version: 0.2.0}}"),
        );
        chart.write(
            "policy.yaml",
            policy.replace("admissionregistration.k8s.io/v1", former.kind.api_version),
        );
        std::fs::create_dir(chart.path().join("templates")).unwrap();
        chart.write("templates/policy.yaml", r#"{{ .Files.Get "policy.yaml" }}"#);
        let from = chart.path().display();
        run(
            &plane,
            &format!("helm install {NAME} {from} -n {NAME} --create-namespace"),
        );
        // The API server looks for new kinds of parameter every 30 s, and at its start.
        let mut plane = plane;
        plane.restart_apiserver().await;
        eventually("the former policy to act", async || former.acts(&api).await).await;
        // Cordoned, the resource asks for no rules, so the table can only have the former ones.
        let cordon = json!({"spec": {"cordoned": true}});
        api.patch(GLOBAL_TENANT_RESOURCE, "tide-pods", &cordon)
            .await;

        let stays_served = async || {
            consistently(Duration::from_secs(3), "pods to be served", async || {
                former.acts(&api).await
            })
            .await
        };
        let upgrade = format!("helm upgrade {NAME} config/chart -n {NAME}");
        run(&plane, &upgrade);
        stays_served().await;
        let deployment = format!("{NAME}/{NAME}");
        let carrying = async {
            let controller = start_as_deployed(&plane, &deployment).await;
            eventually("the attachments to go", async || {
                api.list(&ATTACHMENT.all()).await.is_empty()
            })
            .await;
            controller
        };
        let watching = async { while former.acts(&api).await {} };
        let _controller = tokio::select! {
            controller = carrying => controller,
            () = watching => panic!("a pod went unserved"),
        };
        stays_served().await;
        run(&plane, &upgrade);
        assert_eq!(
            api.get(former.kind, &format!("{NAME}-{}", former.suffix))
                .await,
            None
        );
        stays_served().await;
        upgrades += 1;
    }
    assert_ne!(upgrades, 0);
}
