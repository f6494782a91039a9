//! A Tenant as templates see it. In place of Capsule, nothing keeps its status, so that is worked
//! out here.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::{
    cluster::{Cluster, TenantOrNamespace},
    elements,
};

/// What Capsule's CRD gives an owner that names no role.
const OWNER_ROLES: [&str; 2] = ["admin", "capsule-namespace-deleter"];

type Roles<'a> = BTreeMap<(&'a str, &'a str), BTreeSet<&'a str>>;

/// The Tenant, with `rbac`: everyone who holds a role in it, and which.
pub(super) fn of(tenant: &TenantOrNamespace, in_place: bool) -> &Value {
    tenant.template_data.get_or_init(|| {
        let mut data: Value = serde_json::from_str(&tenant.json).unwrap_or_default();
        if in_place && !elements(&data["spec"]["owners"]).is_empty() {
            data["status"]["owners"] = owners(&data);
        }
        let mut roles = Roles::new();
        add_owners(&mut roles, &data["status"]["owners"], &[]);
        for binding in elements(&data["spec"]["additionalRoleBindings"]) {
            for bound in elements(&binding["subjects"]) {
                let held = roles.entry(subject(bound)).or_default();
                held.extend(binding["clusterRoleName"].as_str());
            }
        }
        let record = |((kind, name), roles)| json!({"Kind": kind, "Name": name, "Roles": roles});
        data["rbac"] = roles.into_iter().map(record).collect();
        data
    })
}

/// The Tenant with the namespaces that it has now.
pub(super) fn with_namespaces(tenant: &TenantOrNamespace, cluster: &Cluster) -> Value {
    let mut data = of(tenant, true).clone();
    let names = cluster.namespaces_of(&tenant.name);
    let own = names.filter_map(|name| cluster.open_namespace(name));
    let own: Vec<_> = own
        .filter(|namespace| namespace.other_owner.is_none())
        .collect();
    let state = if data["spec"]["cordoned"] == true {
        "Cordoned"
    } else {
        "Active"
    };
    let status = &mut data["status"];
    status["namespaces"] = own.iter().map(|namespace| json!(namespace.name)).collect();
    let space =
        |namespace: &TenantOrNamespace| json!({"name": namespace.name, "uid": namespace.uid});
    status["spaces"] = own.iter().map(|namespace| space(namespace)).collect();
    (status["size"], status["state"]) = (own.len().into(), state.into());
    data
}

/// Capsule also lists owners from outside the spec. Its list holds until the Tenant is edited.
fn owners(tenant: &Value) -> Value {
    let (mut roles, status) = (Roles::new(), &tenant["status"]);
    let observed = &status["observedGeneration"];
    if observed.is_null() || *observed == tenant["metadata"]["generation"] {
        add_owners(&mut roles, &status["owners"], &[]);
    }
    add_owners(&mut roles, &tenant["spec"]["owners"], &OWNER_ROLES);
    let owner = |((kind, name), roles)| json!({"kind": kind, "name": name, "clusterRoles": roles});
    roles.into_iter().map(owner).collect()
}

fn add_owners<'a>(roles: &mut Roles<'a>, owners: &'a Value, by_default: &[&'a str]) {
    for owner in elements(owners) {
        let held = roles.entry(subject(owner)).or_default();
        match owner["clusterRoles"].as_array() {
            Some(named) => held.extend(named.iter().filter_map(Value::as_str)),
            None => held.extend(by_default),
        }
    }
}

fn subject(holder: &Value) -> (&str, &str) {
    let [kind, name] = ["kind", "name"].map(|field| holder[field].as_str().unwrap_or_default());
    (kind, name)
}
