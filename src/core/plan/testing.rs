//! A small cluster to plan against, for unit tests.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    CompiledSpec, Inputs, Item, Lookup, Planner, StripKeys, TargetPlan,
    source::{Query, Source, Sources},
};
use crate::model::{
    Failure, Kind, Reason, TypeName,
    cluster::{Cluster, Namespaces, TenantOrNamespace},
    marks::{self, Claim},
    observed::{Metadata, Observed},
};
use crate::stored::Resource;

#[derive(Default)]
pub struct World {
    pub cluster: Cluster,
    secrets: Vec<Arc<Source>>,
}

impl World {
    /// Each pair is a namespace and its tenant, or `""` for none.
    pub fn new(namespaces: &[(&str, &str)]) -> Self {
        let member = |name: &str, labels: Value| {
            Arc::new(TenantOrNamespace::new(
                json!({"metadata": {"name": name, "uid": name, "labels": labels}}),
            ))
        };
        let mut all = Namespaces::default();
        for (name, tenant) in namespaces {
            all.set(
                &(*name).into(),
                Some(member(name, json!({marks::TENANT_LABEL: tenant}))),
            );
        }
        let tenants = namespaces
            .iter()
            .filter(|(_, tenant)| !tenant.is_empty())
            .map(|(_, tenant)| member(tenant, json!({})));
        let tenants = tenants
            .map(|tenant| (tenant.name.clone(), tenant))
            .collect();
        Self {
            cluster: Cluster {
                tenants: Arc::new(tenants),
                namespaces: Arc::new(all),
                ..Cluster::default()
            },
            secrets: Vec::new(),
        }
    }

    pub fn with_secret(mut self, metadata: Value) -> Self {
        let object = json!({"metadata": metadata, "data": {"token": "eA=="}}).to_string();
        self.secrets.push(Arc::new(
            Source::decode(&Kind::new("v1", "Secret", "secrets", true), &object).unwrap(),
        ));
        self
    }

    pub fn plan(&mut self, spec: &CompiledSpec, target: &str) -> TargetPlan {
        let cluster = self.cluster.clone();
        Planner::new(StripKeys::default())
            .plan(spec, &cluster, spec.target(&cluster, target).unwrap(), self)
            .unwrap()
    }
}

impl Inputs for World {
    fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>> {
        match &*name.kind {
            "Unknown" => Lookup::Failed(Failure::new(Reason::UnknownKind, "unknown kind")),
            kind => Lookup::Ready(Kind::new(
                &name.api_version,
                kind,
                &format!("{}s", kind.to_lowercase()),
                !kind.starts_with("Cluster"),
            )),
        }
    }

    fn objects(&mut self, query: &Query) -> Lookup<Sources> {
        Lookup::Ready(
            self.secrets
                .iter()
                .filter(|source| query.exact.contains(source))
                .cloned()
                .collect(),
        )
    }
}

/// `name` is `NAME`, or `NAMESPACE/NAME` for a `TenantResource`.
pub fn resource(name: &str, spec: Value) -> Resource {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    let object =
        json!({"metadata": {"name": name, "namespace": namespace, "generation": 1}, "spec": spec});
    Resource::decode("capsule.clastix.io", &object.to_string()).unwrap()
}

pub fn compiled(name: &str, spec: Value) -> CompiledSpec {
    CompiledSpec::compile(&resource(name, spec))
}

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": "{{namespace}}"}})
}

/// The object that applying `item` would create, with the record that the server keeps of it.
pub fn applied(spec: &CompiledSpec, item: &Item, created: bool) -> Value {
    fn record(value: &Value) -> Value {
        value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, child)| (format!("f:{key}"), record(child)))
            .collect::<serde_json::Map<_, _>>()
            .into()
    }
    let manager = item.manager(spec.owner);
    let mut object: Value = serde_json::from_slice(&item.body(
        &manager,
        &Claim {
            resource: spec.id.clone(),
            created,
            kindless: false,
        },
        None,
    ))
    .unwrap();
    let mut fields = record(&object);
    fields
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "f:apiVersion" && key != "f:kind");
    fields["f:metadata"]
        .as_object_mut()
        .unwrap()
        .remove("f:name");
    let entry = json!({"manager": manager, "operation": "Apply", "time": "2026-01-01T00:00:00Z", "fieldsV1": fields});
    let stored = json!({"namespace": item.key.namespace, "uid": "uid", "resourceVersion": "7", "managedFields": [entry]});
    object["metadata"]
        .as_object_mut()
        .unwrap()
        .extend(stored.as_object().unwrap().clone());
    object
}

pub fn observed(object: &Value) -> Arc<Observed> {
    let text = |field: &str| object[field].as_str().unwrap();
    let kind = TypeName::new(text("apiVersion"), text("kind")).group_kind();
    Arc::new(Observed::new(
        &kind,
        &Metadata::of(&object.to_string()).unwrap(),
    ))
}
