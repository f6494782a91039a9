//! The clusters that `make test-cluster` refuses. Its checks need a node, and do not run here.

use std::process::Command;

use e2e::controller::isolated;
use e2e::prelude::*;

use crate::support::*;

fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn it_refuses_a_cluster_that_is_not_named_or_is_in_use() {
    let (helm, cluster) = (tools::expect("helm"), installed().await);
    let kubectl = tools::expect("kubectl");
    let folders = [&kubectl, &helm].map(|tool| tool.parent().unwrap().display().to_string());
    let path = format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap());
    let kubeconfig = cluster.kubeconfig(&cluster.admin_token);
    let mut command = isolated(tools::repository("hack/test-cluster/run.sh"));
    command
        .env("PATH", path)
        .env("HOME", cluster.files().path())
        .env("KUBECONFIG", &kubeconfig)
        .envs([
            ("IMAGE", "registry.example/tenant-replicator:1"),
            ("PRIVATE_IMAGE", "registry.example/app:1"),
            ("REGISTRY_USER", "robot"),
            ("REGISTRY_PASSWORD", "first"),
            ("SET_PASSWORD", "false"),
            ("PATIENCE", "1"),
        ]);
    let errors = refusal(&mut command);
    assert!(
        errors.contains("set CLUSTER_KUBECONFIG CLUSTER_CONTEXT,"),
        "{errors}"
    );
    command.env("CLUSTER_KUBECONFIG", &kubeconfig);
    let errors = refusal(command.env("CLUSTER_CONTEXT", "another"));
    assert!(errors.contains("has no context another"), "{errors}");
    let errors = refusal(command.env("CLUSTER_CONTEXT", "e2e"));
    assert!(
        errors.contains("deployment.apps/tenant-replicator"),
        "{errors}"
    );

    let made = NAMESPACE.all().labelled("tenant-replicator.dev/test-run");
    assert_eq!(cluster.admin.list(&made).await.len(), 0);
}
