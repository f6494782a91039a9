//! What a copy leaves behind of its source.

use serde_json::Value;

use crate::model::{Failure, GroupKind, Reason};

/// Labels and annotations that are not copied. A trailing `*` matches any rest.
#[derive(Clone, Debug)]
pub struct StripKeys(pub Vec<String>);

impl StripKeys {
    /// With these, a deployment tool would take a copy for its own, and prune it.
    pub const DEFAULT: &str = "argocd.argoproj.io/*,app.kubernetes.io/instance,app.kubernetes.io/managed-by,kustomize.toolkit.fluxcd.io/*,helm.toolkit.fluxcd.io/*,meta.helm.sh/*,kapp.k14s.io/*";

    pub fn matches(&self, key: &str) -> bool {
        self.0.iter().any(|pattern| {
            pattern
                .strip_suffix('*')
                .map_or(pattern == key, |prefix| key.starts_with(prefix))
        })
    }
}

#[cfg(test)]
impl Default for StripKeys {
    fn default() -> Self {
        Self(Self::DEFAULT.split(',').map(str::to_owned).collect())
    }
}

/// Drops what the server, or one of its controllers, allocated to this very object.
pub fn drop_allocated(kind: &GroupKind, object: &mut Value) -> Result<(), Failure> {
    const ANNOTATIONS: &str = "/metadata/annotations";
    remove(object, "/metadata", |key| key == "finalizers");
    match (&*kind.group, &*kind.kind) {
        ("", "Secret") if object["type"] == "kubernetes.io/service-account-token" => {
            return Err(Failure::new(
                Reason::InvalidObject,
                "a service-account token cannot be copied: it belongs to an account in its own namespace",
            ));
        }
        ("", "Service") => {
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
                ["pv.kubernetes.io/", "volume.kubernetes.io/"]
                    .iter()
                    .any(|prefix| key.starts_with(prefix))
            });
        }
        ("", "ServiceAccount") => {
            let token = format!(
                "{}-token-",
                object["metadata"]["name"].as_str().unwrap_or_default()
            );
            if let Some(secrets) = object.get_mut("secrets").and_then(Value::as_array_mut) {
                secrets.retain(|secret| {
                    !secret["name"]
                        .as_str()
                        .is_some_and(|name| name.starts_with(&token))
                });
            }
        }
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
        _ => {}
    }
    Ok(())
}

pub fn remove(object: &mut Value, pointer: &str, unwanted: impl Fn(&str) -> bool) {
    if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|key, _| !unwanted(key));
    }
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
