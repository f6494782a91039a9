//! What a server, a controller or a platform generated for one object in one namespace.

use serde_json::Value;

use super::remove;
use crate::model::{Failure, GroupKind, Reason};

const ANNOTATIONS: &str = "/metadata/annotations";
pub(super) const SERVICE_ACCOUNT_TOKEN: &str = "kubernetes.io/service-account-token";
/// On the pull secret that OpenShift makes for each account, in its older and newer form.
pub(super) const OPENSHIFT_ACCOUNT: [&str; 4] = [
    "openshift.io/token-secret.name",
    "openshift.io/token-secret.value",
    "openshift.io/internal-registry-auth-token.service-account",
    "openshift.io/internal-registry-auth-token.binding",
];
/// On the certificate that OpenShift makes for a Service.
pub(super) const SERVING_CERTIFICATE: [&str; 4] = [
    "service.alpha.openshift.io/originating-service-name",
    "service.alpha.openshift.io/originating-service-uid",
    "service.beta.openshift.io/originating-service-name",
    "service.beta.openshift.io/originating-service-uid",
];
/// The beginnings of the annotations in which controllers report on a Service.
const SERVICE_STATUS: [&str; 7] = [
    "cloud.google.com/neg-status",
    "metallb.io/ip-allocated-from-pool",
    "metallb.universe.tf/ip-allocated-from-pool",
    "service.alpha.openshift.io/serving-cert-signed-by",
    "service.alpha.openshift.io/serving-cert-generation-error",
    "service.beta.openshift.io/serving-cert-signed-by",
    "service.beta.openshift.io/serving-cert-generation-error",
];

/// Drops what the server, or one of its controllers, allocated to this very object.
pub fn drop_allocated(kind: &GroupKind, object: &mut Value) -> Result<(), Failure> {
    remove(object, "/metadata", |key| key == "finalizers");
    remove(object, ANNOTATIONS, |key| {
        key == "field.cattle.io/projectId" || key == "field.cattle.io/publicEndpoints"
    });
    // A kubelet never reads an immutable object again, so it would miss a replaced source.
    if kind.is_secret() || kind.is("", "ConfigMap") {
        remove(object, "", |key| key == "immutable");
    }
    match (&*kind.group, &*kind.kind) {
        ("", "Secret") if object["type"] == SERVICE_ACCOUNT_TOKEN => {
            return Err(Failure::new(
                Reason::InvalidObject,
                "a service-account token cannot be copied: it belongs to an account in its own namespace",
            ));
        }
        ("", "Secret") => remove(object, ANNOTATIONS, |key| {
            OPENSHIFT_ACCOUNT.contains(&key) || SERVING_CERTIFICATE.contains(&key)
        }),
        ("", "Service") => {
            remove(object, ANNOTATIONS, |key| {
                SERVICE_STATUS.iter().any(|start| key.starts_with(start))
            });
            let headless = object["spec"]["clusterIP"] == "None";
            remove(object, "/spec", |key| {
                key == "healthCheckNodePort" || !headless && key.starts_with("clusterIP")
            });
            for port in object
                .pointer_mut("/spec/ports")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
            {
                remove(port, "", |key| key == "nodePort");
            }
        }
        ("", "PersistentVolumeClaim") => {
            remove(object, "/spec", |key| key == "volumeName");
            remove(object, ANNOTATIONS, |key| {
                [
                    "pv.kubernetes.io/",
                    "volume.kubernetes.io/",
                    "volume.beta.kubernetes.io/storage-provisioner",
                ]
                .iter()
                .any(|prefix| key.starts_with(prefix))
            });
        }
        ("", "ServiceAccount") => drop_generated_secrets(object),
        ("", "Pod") => remove(object, "/spec", |key| key == "nodeName"),
        ("apps", _) => remove(object, ANNOTATIONS, |key| {
            key == "deployment.kubernetes.io/revision"
                || key == "deprecated.daemonset.template.generation"
        }),
        ("batch", "Job") if object["spec"]["manualSelector"] != true => {
            remove(object, "/spec", |key| key == "selector");
            for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
                remove(object, labels, |key| {
                    key == "controller-uid" || key == "batch.kubernetes.io/controller-uid"
                });
            }
        }
        ("route.openshift.io", "Route") => {
            const GENERATED: &str = "openshift.io/host.generated";
            if object["metadata"]["annotations"][GENERATED] == "true" {
                remove(object, "/spec", |key| key == "host");
                remove(object, ANNOTATIONS, |key| key == GENERATED);
            }
        }
        _ => {}
    }
    Ok(())
}

/// Takes an account's token, and on OpenShift its pull secret, off its lists.
fn drop_generated_secrets(account: &mut Value) {
    const PULL_SECRET: &str = "openshift.io/internal-registry-pull-secret-ref";
    let metadata = &account["metadata"];
    let name = metadata["name"].as_str().unwrap_or_default();
    let (token, dockercfg) = (format!("{name}-token-"), format!("{name}-dockercfg-"));
    let named = metadata["annotations"][PULL_SECRET].clone();
    let is_pull_secret = |entry: &Value| {
        let name = entry["name"].as_str().unwrap_or_default();
        let suffix = name.strip_prefix(&dockercfg);
        named == name || suffix.is_some_and(is_random_suffix)
    };
    remove(account, ANNOTATIONS, |key| key == PULL_SECRET);
    if let Some(secrets) = account.get_mut("secrets").and_then(Value::as_array_mut) {
        secrets.retain(|entry| {
            let name = entry["name"].as_str().unwrap_or_default();
            !name.starts_with(&token) && !is_pull_secret(entry)
        });
    }
    let list = account.get_mut("imagePullSecrets");
    if let Some(list) = list
        .and_then(Value::as_array_mut)
        .filter(|list| !list.is_empty())
    {
        list.retain(|entry| !is_pull_secret(entry));
        // The list is one field, so an empty one would take the platform's entry off the copy.
        let is_empty = list.is_empty();
        remove(account, "", |key| is_empty && key == "imagePullSecrets");
    }
}

/// Whether `generateName` could have made it: five characters of the server's alphabet.
fn is_random_suffix(text: &str) -> bool {
    let is_generated = |c: char| c.is_ascii_alphanumeric() && !"aeiouy013".contains(c);
    text.len() == 5 && text.chars().all(is_generated)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::TypeName;

    #[test]
    fn what_was_allocated_to_the_source_is_dropped_and_the_rest_stays() {
        let annotated = |keys: Value| json!({"metadata": {"annotations": keys}});
        let job = |labels: Value| json!({"template": {"metadata": {"labels": labels}}});
        let mut selecting = job(json!({"controller-uid": "u", "app": "a"}));
        selecting["selector"] = json!({"matchLabels": {"controller-uid": "u"}});
        for (api_version, kind, mut source, copy) in [
            (
                "v1",
                "PersistentVolumeClaim",
                json!({"spec": {"volumeName": "v", "storageClassName": "s"}}),
                json!({"spec": {"storageClassName": "s"}}),
            ),
            (
                "v1",
                "PersistentVolumeClaim",
                annotated(json!({"pv.kubernetes.io/bind-completed": "yes", "a": "b"})),
                annotated(json!({"a": "b"})),
            ),
            (
                "v1",
                "ServiceAccount",
                json!({"metadata": {"name": "ci"}, "secrets": [{"name": "ci-token-x"}, {"name": "key"}]}),
                json!({"metadata": {"name": "ci"}, "secrets": [{"name": "key"}]}),
            ),
            (
                "v1",
                "ServiceAccount",
                json!({"metadata": {"name": "ci"}, "imagePullSecrets": [{"name": "ci-dockercfg-x7k2p"}, {"name": "ci-dockercfg-azure"}]}),
                json!({"metadata": {"name": "ci"}, "imagePullSecrets": [{"name": "ci-dockercfg-azure"}]}),
            ),
            (
                "v1",
                "ServiceAccount",
                json!({"metadata": {"name": "ci"}, "imagePullSecrets": [{"name": "ci-dockercfg-prd01"}]}),
                json!({"metadata": {"name": "ci"}, "imagePullSecrets": [{"name": "ci-dockercfg-prd01"}]}),
            ),
            (
                "v1",
                "ServiceAccount",
                json!({
                    "metadata": {"annotations": {"openshift.io/internal-registry-pull-secret-ref": "made"}},
                    "imagePullSecrets": [{"name": "made"}], "secrets": [{"name": "made"}],
                }),
                json!({"metadata": {"annotations": {}}, "secrets": []}),
            ),
            (
                "v1",
                "Secret",
                annotated(
                    json!({SERVING_CERTIFICATE[2]: "web", "field.cattle.io/projectId": "p", "a": "b"}),
                ),
                annotated(json!({"a": "b"})),
            ),
            (
                "v1",
                "Service",
                annotated(
                    json!({"cloud.google.com/neg-status": "{}", "cloud.google.com/neg": "{}"}),
                ),
                annotated(json!({"cloud.google.com/neg": "{}"})),
            ),
            (
                "route.openshift.io/v1",
                "Route",
                json!({"metadata": {"annotations": {"openshift.io/host.generated": "true"}}, "spec": {"host": "h", "path": "/"}}),
                json!({"metadata": {"annotations": {}}, "spec": {"path": "/"}}),
            ),
            (
                "route.openshift.io/v1",
                "Route",
                json!({"spec": {"host": "h"}}),
                json!({"spec": {"host": "h"}}),
            ),
            (
                "v1",
                "Pod",
                json!({"spec": {"nodeName": "n", "hostname": "h"}}),
                json!({"spec": {"hostname": "h"}}),
            ),
            (
                "apps/v1",
                "Deployment",
                annotated(json!({"deployment.kubernetes.io/revision": "2", "a": "b"})),
                annotated(json!({"a": "b"})),
            ),
            (
                "batch/v1",
                "Job",
                json!({"spec": selecting}),
                json!({"spec": job(json!({"app": "a"}))}),
            ),
        ] {
            drop_allocated(&TypeName::new(api_version, kind).group_kind(), &mut source).unwrap();
            assert_eq!(source, copy, "{kind}");
        }
    }
}
