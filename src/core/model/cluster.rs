//! Tenants and namespaces, as cheap immutable snapshots.

use std::sync::{Arc, OnceLock};

use imbl::{OrdMap, OrdSet};
use serde_json::Value;

use super::{Kind, Labels, Name, NamespaceList, marks, observed::refers_to};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Names a Tenant or a Namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Member {
    Tenant(Name),
    Namespace(Name),
}

/// A Tenant or a Namespace.
#[derive(Debug)]
pub struct TenantOrNamespace {
    pub name: Name,
    pub uid: Box<str>,
    pub labels: Labels,
    pub terminating: bool,
    /// The Tenant that a namespace's label names.
    pub tenant: Option<Name>,
    /// A Tenant other than that one, named by an owner reference.
    pub other_owner: Option<Box<str>>,
    /// The object as templates see it. Kept as text, because most resources have no template.
    pub json: Box<str>,
    /// Filled by the planner, for a Tenant.
    pub template_data: OnceLock<Value>,
}

impl TenantOrNamespace {
    pub fn decode(kind: &Kind, object: &str) -> serde_json::Result<Self> {
        let mut object: serde_json::Map<String, Value> = serde_json::from_str(object)?;
        // The items of a list of a built-in kind come without their type.
        object.insert("apiVersion".into(), (*kind.name.api_version).into());
        object.insert("kind".into(), (*kind.name.kind).into());
        let mut object = Value::from(object);
        // Capsule gives each Tenant the label that the API server gives each namespace.
        if *kind.name.kind == *"Tenant" && object["metadata"].is_object() {
            let labels = &object["metadata"]["labels"];
            if labels.is_object() || labels.is_null() {
                object["metadata"]["labels"][NAME_LABEL] = object["metadata"]["name"].clone();
            }
        }
        Ok(Self::new(object))
    }

    pub fn new(mut object: Value) -> Self {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
            let annotations = metadata
                .get_mut("annotations")
                .and_then(Value::as_object_mut);
            if annotations.is_some_and(|annotations| {
                annotations.remove(LAST_APPLIED).is_some() && annotations.is_empty()
            }) {
                metadata.remove("annotations");
            }
        }
        let metadata = &object["metadata"];
        let labels: Labels =
            serde::Deserialize::deserialize(&metadata["labels"]).unwrap_or_default();
        let tenant = labels
            .get(marks::TENANT_LABEL)
            .map(String::as_str)
            .filter(|tenant| !tenant.is_empty());
        let owners = metadata["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|owner| refers_to(owner, "Tenant"));
        let other_owner = owners
            .filter_map(|owner| owner["name"].as_str())
            .find(|owner| Some(*owner) != tenant);
        Self {
            name: metadata["name"].as_str().unwrap_or_default().into(),
            uid: metadata["uid"].as_str().unwrap_or_default().into(),
            terminating: !metadata["deletionTimestamp"].is_null(),
            tenant: tenant.map(Name::from),
            other_owner: other_owner.map(Box::from),
            json: object.to_string().into(),
            template_data: OnceLock::new(),
            labels,
        }
    }

    /// Whether the two differ only in what templates alone can read.
    pub fn selects_like(&self, other: &Self) -> bool {
        (&self.uid, &self.labels, self.terminating, &self.other_owner)
            == (
                &other.uid,
                &other.labels,
                other.terminating,
                &other.other_owner,
            )
    }
}

#[derive(Clone, Debug, Default)]
pub struct Namespaces {
    by_name: OrdMap<Name, Arc<TenantOrNamespace>>,
    by_tenant: OrdMap<Name, OrdSet<Name>>,
}

impl Namespaces {
    pub fn set(&mut self, name: &Name, namespace: Option<Arc<TenantOrNamespace>>) {
        if let Some(tenant) = self.by_name.remove(name).and_then(|old| old.tenant.clone()) {
            let members = self.by_tenant.entry(tenant.clone()).or_default();
            members.remove(name);
            if members.is_empty() {
                self.by_tenant.remove(&tenant);
            }
        }
        if let Some(namespace) = namespace {
            if let Some(tenant) = &namespace.tenant {
                self.by_tenant
                    .entry(tenant.clone())
                    .or_default()
                    .insert(namespace.name.clone());
            }
            self.by_name.insert(namespace.name.clone(), namespace);
        }
    }
}

pub type Tenants = OrdMap<Name, Arc<TenantOrNamespace>>;

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub tenants: Arc<Tenants>,
    pub namespaces: Arc<Namespaces>,
    /// Those that may be read and written in. The others are known all the same.
    pub listed: NamespaceList,
}

impl Cluster {
    pub fn get(&self, member: &Member) -> Option<&Arc<TenantOrNamespace>> {
        match member {
            Member::Tenant(name) => self.tenants.get(name),
            Member::Namespace(name) => self.namespace(name),
        }
    }

    pub fn namespace(&self, name: &str) -> Option<&Arc<TenantOrNamespace>> {
        self.namespaces.by_name.get(name)
    }

    /// The namespace, if objects can be created in it.
    pub fn open_namespace(&self, name: &str) -> Option<&Arc<TenantOrNamespace>> {
        self.namespace(name)
            .filter(|namespace| !namespace.terminating)
    }

    pub fn tenant_of(&self, namespace: &str) -> Option<&Name> {
        self.namespace(namespace)?.tenant.as_ref()
    }

    /// The Tenants that a namespace's label names, and that do not exist.
    pub fn missing_tenants(&self) -> impl Iterator<Item = &Name> {
        self.namespaces
            .by_tenant
            .keys()
            .filter(|tenant| !self.tenants.contains_key(*tenant))
    }

    pub fn namespace_names(&self) -> impl Iterator<Item = &Name> {
        self.namespaces.by_name.keys()
    }

    pub fn namespaces_of(&self, tenant: &str) -> impl Iterator<Item = &Name> + use<'_> {
        self.namespaces.by_tenant.get(tenant).into_iter().flatten()
    }
}
