//! What a copy leaves behind of its source.

use serde_json::Value;

use crate::model::{Failure, GroupKind};

/// Labels and annotations that are not copied. A trailing `*` matches any rest.
#[derive(Clone, Debug)]
pub struct StripKeys(pub Vec<String>);

impl StripKeys {
    /// The tracking keys of Argo CD, Flux, Helm and kapp, which would prune a copy as theirs.
    pub const DEFAULT: &str = "argocd.argoproj.io/*,app.kubernetes.io/instance,app.kubernetes.io/managed-by,kustomize.toolkit.fluxcd.io/*,helm.toolkit.fluxcd.io/*,meta.helm.sh/*,kapp.k14s.io/*";

    pub fn matches(&self, key: &str) -> bool {
        self.0.iter().any(|pattern| {
            pattern
                .strip_suffix('*')
                .map_or(pattern == key, |prefix| key.starts_with(prefix))
        })
    }
}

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
