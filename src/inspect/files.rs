//! The objects in the manifests, which take the place of the cluster's.

use std::{collections::BTreeMap, sync::Arc};

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::fields;
use crate::{
    api::{CAPSULE_GROUP, GLOBAL_KIND, TENANT_KIND},
    manifests::Manifest,
    model::{GroupKind, Kind, Name, ObjectKey, TypeName, cluster::LAST_APPLIED},
};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Kubernetes' own groups, each with its cluster-scoped kinds.
const BUILT_IN: [(&str, &[&str]); 20] = [
    (
        "",
        &["ComponentStatus", "Namespace", "Node", "PersistentVolume"],
    ),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("apps", &[]),
    ("autoscaling", &[]),
    ("batch", &[]),
    (
        "certificates.k8s.io",
        &["CertificateSigningRequest", "ClusterTrustBundle"],
    ),
    ("coordination.k8s.io", &[]),
    ("discovery.k8s.io", &[]),
    ("events.k8s.io", &[]),
    (
        "flowcontrol.apiserver.k8s.io",
        &["FlowSchema", "PriorityLevelConfiguration"],
    ),
    (
        "networking.k8s.io",
        &["IPAddress", "IngressClass", "ServiceCIDR"],
    ),
    ("node.k8s.io", &["RuntimeClass"]),
    ("policy", &[]),
    (RBAC_GROUP, &["ClusterRole", "ClusterRoleBinding"]),
    (
        "resource.k8s.io",
        &["DeviceClass", "DeviceTaintRule", "ResourceSlice"],
    ),
    ("scheduling.k8s.io", &["PriorityClass"]),
    (
        "storage.k8s.io",
        &[
            "CSIDriver",
            "CSINode",
            "StorageClass",
            "VolumeAttachment",
            "VolumeAttributesClass",
        ],
    ),
    ("storagemigration.k8s.io", &["StorageVersionMigration"]),
];

#[derive(Default)]
pub struct Files {
    /// By kind, then by the namespace as written and the name. A later manifest replaces an earlier.
    by_kind: BTreeMap<GroupKind, BTreeMap<(Name, Name), Manifest>>,
}

impl Files {
    /// `namespace` is for the objects that name none.
    pub fn new(manifests: Vec<Manifest>, namespace: &str) -> Self {
        let mut files = Self::default();
        for manifest in manifests {
            let metadata = &manifest.object["metadata"];
            let Some(name) = metadata["name"].as_str() else {
                continue;
            };
            let own = metadata["namespace"].as_str().filter(|own| !own.is_empty());
            let key = (own.unwrap_or(namespace).into(), name.into());
            let of_kind = files.by_kind.entry(manifest.type_name.group_kind());
            of_kind.or_default().insert(key, manifest);
        }
        files
    }

    pub fn has(&self, group: &str, kind: &str) -> bool {
        self.by_kind.keys().any(|known| known.is(group, kind))
    }

    pub fn has_only_resources(&self, group: &str) -> bool {
        self.by_kind
            .keys()
            .all(|kind| kind.is(group, GLOBAL_KIND) || kind.is(group, TENANT_KIND))
    }

    /// Whether applying them may change who is allowed what.
    pub(super) fn change_rights(&self) -> bool {
        self.by_kind.keys().any(|kind| &*kind.group == RBAC_GROUP)
    }

    pub(super) fn of_kind<'a>(
        &'a self,
        kind: &'a Kind,
    ) -> impl Iterator<Item = (ObjectKey, &'a Manifest)> {
        let manifests = self.by_kind.get(&kind.group_kind).into_iter().flatten();
        manifests.map(|((namespace, name), manifest)| {
            let key = ObjectKey {
                namespace: if kind.namespaced {
                    namespace.clone()
                } else {
                    Name::default()
                },
                group_kind: kind.group_kind.clone(),
                name: name.clone(),
            };
            (key, manifest)
        })
    }

    /// A kind that a CRD among the files defines.
    pub(super) fn defined_kind(&self, name: &TypeName) -> Option<Arc<Kind>> {
        let definitions = TypeName::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let mut specs = self
            .by_kind
            .get(&definitions.group_kind())?
            .values()
            .map(|crd| &crd.object["spec"]);
        let spec = specs.find(|spec| {
            let mut versions = spec["versions"].as_array().into_iter().flatten();
            spec["group"] == name.group()
                && spec["names"]["kind"] == *name.kind
                && versions.any(|version| version["name"] == name.version())
        })?;
        let plural = spec["names"]["plural"].as_str()?;
        Some(Kind::new(
            &name.api_version,
            &name.kind,
            plural,
            spec["scope"] != "Cluster",
        ))
    }
}

/// Whether a kind is namespaced, where that is known without a cluster.
pub(super) fn known_scope(name: &TypeName, own_group: &str) -> Option<bool> {
    match (name.group(), &*name.kind) {
        (CAPSULE_GROUP, "Tenant" | "CapsuleConfiguration") => Some(false),
        (group, kind) if group == own_group && kind.ends_with("TenantResource") => {
            Some(kind != GLOBAL_KIND)
        }
        (group, kind) => BUILT_IN
            .iter()
            .find(|(known, _)| *known == group)
            .map(|(_, cluster_scoped)| !cluster_scoped.contains(&kind)),
    }
}

/// The object that the server would hold after `manifest` is applied to `live`.
pub(super) fn stored(key: &ObjectKey, manifest: &Manifest, live: Option<&Value>) -> Value {
    let mut written = manifest.object.clone();
    let namespace = Some(&*key.namespace).filter(|namespace| !namespace.is_empty());
    let mut ignored = json!({"metadata": {"namespace": namespace}});
    // Without a live object these stay, so that a dump of a cluster can stand in for it.
    if live.is_some() {
        ignored["status"] = Value::Null;
        for field in [
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "deletionTimestamp",
            "managedFields",
        ] {
            ignored["metadata"][field] = Value::Null;
        }
    }
    fields::merge(&mut written, &ignored);
    let mut object = fields::applied_over(live.unwrap_or(&Value::Null), &written);
    if key.group_kind.is_secret() {
        let plain = object
            .as_object_mut()
            .and_then(|secret| secret.remove("stringData"));
        for (name, text) in plain.iter().filter_map(Value::as_object).flatten() {
            object["data"][name] = BASE64
                .encode(text.as_str().unwrap_or_default().as_bytes())
                .into();
        }
        if object["type"].is_null() {
            object["type"] = "Opaque".into();
        }
    } else if key.group_kind.is("", "Namespace") {
        object["metadata"]["labels"]["kubernetes.io/metadata.name"] = (*key.name).into();
    } else if [GLOBAL_KIND, TENANT_KIND].contains(&&*key.group_kind.kind) {
        // As with `kubectl apply`, the manifest's nulls survive only here.
        object["metadata"]["annotations"][LAST_APPLIED] = manifest.object.to_string().into();
    }
    object
}
