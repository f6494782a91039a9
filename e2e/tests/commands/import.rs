//! `import`, from files and from a cluster.

use e2e::kubernetes_replicator::annotated;
use e2e::prelude::*;

use crate::support::*;

const VALUE: &str = "hush-hush";
const FILES: &str = "
apiVersion: v1
kind: Secret
metadata:
  name: regcred
  annotations:
    reflector.v1.k8s.emberstack.com/reflection-allowed: 'true'
    reflector.v1.k8s.emberstack.com/reflection-auto-enabled: 'true'
    reflector.v1.k8s.emberstack.com/reflection-auto-namespaces: app-.*
stringData:
  token: hush-hush
";

#[tokio::test]
async fn files_give_resources_and_bad_ones_their_cause() {
    let import = async |flags: &str, input: &str| {
        run(&mut replicator(&format!("import -f - {flags}")), input).await
    };
    let ran = import("-n platform --api-group tenant-replicator.dev", FILES).await;
    let ran = ran.exits(0).never_says(&[VALUE, &base64(VALUE)]);
    assert_eq!(
        manifests(&ran.stdout),
        [json!({
            "apiVersion": "tenant-replicator.dev/v1beta2", "kind": "GlobalTenantResource",
            "metadata": {"name": "secret.platform.regcred"},
            "spec": {
                "namespaces": {"names": ["app-*"]},
                "settings": {"takeOver": true},
                "resources": [copy_of(SECRET, "platform/regcred")],
            },
        })]
    );
    import("", FILES)
        .await
        .exits(2)
        .says(&["Secret regcred has no namespace; give one with -n"]);
    import("-n platform", &FILES.replace("'true'", "true"))
        .await
        .exits(2)
        .says(&["line 7", "reflection-allowed"]);
    import("-n platform", &FILES.replace("app-.*", "app-("))
        .await
        .exits(1)
        .says(&["not expressed: Secret platform/regcred", "unclosed group"]);
    import("--except /(/", FILES)
        .await
        .exits(2)
        .says(&["unclosed group"]);
}

#[tokio::test]
async fn a_cluster_with_no_crd_is_only_read_and_no_value_is_shown() {
    let plane = ControlPlane::builder().crds(&[]).start().await;
    let api = &plane.admin;
    api.create_all(["platform", "app-1", "team"].map(namespace))
        .await;
    let settings = [
        ("replicate-to", "app-.*"),
        ("replication-allowed", "true"),
        ("replication-allowed-namespaces", "team"),
    ];
    let source = annotated(secret("platform/regcred", &[("token", VALUE)]), &settings);
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": source.to_string()});
    let source = merged(
        source,
        json!({"type": "example.com/token", "metadata": {"annotations": applied}}),
    );
    let asking = |key| annotated(secret(key, &[]), &[("replicate-from", "platform/regcred")]);
    api.create_all([source, asking("team/login"), asking("default/login")])
        .await;

    let mark = plane.audit().mark();
    let user = User(plane.kubeconfig(&plane.controller_token));
    let ran = user.run("import").await.exits(1).says(&[
        "not expressed: Secret default/login: its source Secret platform/regcred does not allow",
        "not expressed: Secret team/login: its type is Opaque and its source's example.com/token",
        "2 resources, and 2 things not expressed.",
    ]);
    let ran = ran.never_says(&[VALUE, &base64(VALUE)]);
    let resources = manifests(&ran.stdout);
    let names = resources
        .iter()
        .map(|found| &found["spec"]["namespaces"]["names"]);
    assert_eq!(json!(Vec::from_iter(names)), json!([["app-*"], ["team"]]));
    let requests = plane.audit().since(mark);
    assert_eq!(requests.writes().len(), 0);
    assert_ne!(requests.on("secrets").len(), 0);
}

#[tokio::test]
async fn plan_shows_a_copy_losing_the_old_marks_and_without_the_setting_a_hint() {
    let marks = [("replicated-from-version", "7"), ("replicated-keys", "a,b")];
    let world = [
        tenant("solar"),
        labelled(namespace("app"), json!({TENANT_LABEL: "solar"})),
        annotated(
            config_map("platform/settings", &[("a", "1")]),
            &[("replicate-to", "app")],
        ),
        annotated(
            config_map("app/settings", &[("a", "1"), ("b", "2")]),
            &marks,
        ),
    ];
    let plan = async |resource: Value| offline("", stream(&world) + &stream(&[resource])).await;
    let resource = global_resource("solar", json!([copy_of(CONFIG_MAP, "platform/settings")]));
    plan(resource.clone())
        .await
        .says(&["refused", "settings.takeOver"]);
    let ran = plan(with_spec(resource, json!({"settings": {"takeOver": true}}))).await;
    let ran = ran.exits(1).says(&["ConfigMap/settings in app"]);
    for gone in ["b: ", "replicated-from-version"] {
        let removes = |line: &str| line.trim_start().starts_with('-') && line.contains(gone);
        assert!(ran.stdout.lines().any(removes), "{gone}");
    }
}

#[tokio::test]
async fn plan_takes_a_pushed_copy_over_only_if_it_is_of_the_same_source() {
    let resource = global_resource("solar", json!([copy_of(CONFIG_MAP, "platform/settings")]));
    for (value, verdict) in [
        ("1", ["takeover", "ConfigMap/settings in app"]),
        (
            "2",
            ["refused", "nothing shows that it is of the same source"],
        ),
    ] {
        let copy = config_map("app/settings", &[("a", value)]);
        let world = [
            tenant("solar"),
            labelled(namespace("app"), json!({TENANT_LABEL: "solar"})),
            config_map("platform/settings", &[("a", "1")]),
            annotated(copy, &[("replicated-from-version", "7")]),
            with_spec(resource.clone(), json!({"settings": {"takeOver": true}})),
        ];
        offline("", stream(&world)).await.says(&verdict);
    }
}
