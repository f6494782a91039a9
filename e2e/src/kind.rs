//! Kinds, and the API paths of their objects and collections.
//!
//! An object's key is `namespace/name`, or `name` alone for a cluster-scoped kind.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a> {
    pub api_version: &'a str,
    pub name: &'a str,
}

const CAPSULE: &str = "capsule.clastix.io/v1beta2";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub const CLUSTER_ROLE: Kind = Kind::new(RBAC, "ClusterRole");
pub const CLUSTER_ROLE_BINDING: Kind = Kind::new(RBAC, "ClusterRoleBinding");
pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
pub const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const EVENT: Kind = Kind::new("v1", "Event");
pub const GLOBAL_TENANT_RESOURCE: Kind = Kind::new(CAPSULE, "GlobalTenantResource");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace");
pub const ROLE: Kind = Kind::new(RBAC, "Role");
pub const ROLE_BINDING: Kind = Kind::new(RBAC, "RoleBinding");
pub const SECRET: Kind = Kind::new("v1", "Secret");
pub const SERVICE_ACCOUNT: Kind = Kind::new("v1", "ServiceAccount");
pub const TENANT: Kind = Kind::new(CAPSULE, "Tenant");
pub const TENANT_RESOURCE: Kind = Kind::new(CAPSULE, "TenantResource");

impl<'a> Kind<'a> {
    pub const fn new(api_version: &'a str, name: &'a str) -> Self {
        Self { api_version, name }
    }

    pub fn of(object: &'a Value) -> Self {
        let text = |field: &str| {
            (object[field].as_str()).unwrap_or_else(|| panic!("no {field} in {object}"))
        };
        Self::new(text("apiVersion"), text("kind"))
    }

    /// By English spelling rules, which spares a discovery client.
    pub fn plural(self) -> String {
        let name = self.name.to_lowercase();
        match name.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if name == "endpoints" => name,
            _ if name.ends_with(['s', 'x']) => format!("{name}es"),
            _ => format!("{name}s"),
        }
    }

    pub fn path(self, key: &str) -> String {
        let (namespace, name) = key.split_once('/').unwrap_or(("", key));
        format!("{}/{name}", self.within(namespace).path)
    }

    /// The objects of the whole cluster.
    pub fn all(self) -> Collection {
        self.within("")
    }

    pub fn within(self, namespace: &str) -> Collection {
        let root = match self.api_version.contains('/') {
            true => "apis",
            false => "api",
        };
        let scope = match namespace {
            "" => String::new(),
            _ => format!("/namespaces/{namespace}"),
        };
        Collection {
            path: format!("/{root}/{}{scope}/{}", self.api_version, self.plural()),
            query: Vec::new(),
            metadata_only: false,
        }
    }
}

/// What to list or watch: `SECRET.all().labelled("team=solar").named("regcred")`.
#[derive(Clone, Debug)]
pub struct Collection {
    pub(crate) path: String,
    query: Vec<(&'static str, String)>,
    pub(crate) metadata_only: bool,
}

impl Collection {
    pub fn labelled(self, selector: &str) -> Self {
        self.with("labelSelector", selector)
    }

    pub fn with_fields(self, selector: &str) -> Self {
        self.with("fieldSelector", selector)
    }

    pub fn named(self, name: &str) -> Self {
        self.with_fields(&format!("metadata.name={name}"))
    }

    pub fn metadata_only(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    pub(crate) fn with(mut self, parameter: &'static str, value: &str) -> Self {
        self.query.push((parameter, value.to_owned()));
        self
    }

    pub(crate) fn url(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{}?{}", self.path, query.extend_pairs(&self.query).finish())
    }
}
