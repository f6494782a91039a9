//! The tenants and the targets that a spec selects.

use std::sync::Arc;

use super::{
    compiled::CompiledSpec,
    target::{NO_TENANT, Target, forecast_of, no_tenant, tenant_of_forecast},
};
use crate::{
    api::spec::Scope,
    model::{
        Failure, Name, Reason,
        cluster::{Cluster, TenantOrNamespace},
        marks,
    },
};

impl CompiledSpec {
    /// The Tenant of a `TenantResource`, or why it has none.
    pub fn own_tenant<'c>(
        &self,
        cluster: &'c Cluster,
    ) -> Option<Result<&'c Arc<TenantOrNamespace>, Failure>> {
        let name = self.id.namespace()?;
        let outside = |why: &dyn std::fmt::Display| {
            Failure::new(
                Reason::OutsideTenant,
                format_args!("namespace {name} does not belong to a tenant: {why}"),
            )
        };
        let namespace = cluster.namespace(name);
        Some(
            match (
                cluster.tenant_of(name),
                namespace.and_then(|namespace| namespace.other_owner.as_ref()),
            ) {
                (None, _) => Err(outside(&format_args!(
                    "it has no label {}",
                    marks::TENANT_LABEL
                ))),
                (Some(tenant), Some(owner)) => Err(outside(&format_args!(
                    "its label names {tenant}, but Tenant {owner} owns it"
                ))),
                (Some(tenant), None) => cluster
                    .tenants
                    .get(tenant)
                    .ok_or_else(|| outside(&format_args!("Tenant {tenant} not found"))),
            },
        )
    }

    pub fn selects(&self, cluster: &Cluster, tenant: &TenantOrNamespace) -> bool {
        let Some(selector) = self
            .tenant_selector
            .as_ref()
            .filter(|_| !tenant.terminating)
        else {
            return false;
        };
        match self.own_tenant(cluster) {
            Some(own) => own.is_ok_and(|own| own.name == tenant.name),
            None => selector.matches(&tenant.labels),
        }
    }

    pub fn selected_tenants<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Name> {
        cluster
            .tenants
            .values()
            .filter(|tenant| self.selects(cluster, tenant))
            .map(|tenant| &tenant.name)
    }

    /// The names of the targets that `tenant` could give.
    pub fn candidates_of(&self, cluster: &Cluster, tenant: &Name) -> Vec<Name> {
        match self.scope {
            Scope::Namespace => cluster.namespaces_of(tenant).cloned().collect(),
            Scope::Tenant => vec![tenant.clone()],
            Scope::None => Vec::new(),
        }
    }

    /// The name of the target that an entry of the status belongs to.
    pub fn target_name<'a>(&self, namespace: &'a str, tenant: &'a str) -> &'a str {
        match self.scope {
            Scope::Namespace => namespace,
            Scope::Tenant => tenant,
            Scope::None => NO_TENANT,
        }
    }

    /// A superset of the names of its targets.
    pub fn candidates(&self, cluster: &Cluster) -> Vec<Name> {
        match self.scope {
            Scope::None => vec![NO_TENANT.into()],
            _ if self.needs_no_tenant() => cluster
                .namespace_names()
                .filter(|name| self.target(cluster, name).is_some())
                .cloned()
                .collect(),
            _ => self
                .selected_tenants(cluster)
                .flat_map(|tenant| self.candidates_of(cluster, tenant))
                .collect(),
        }
    }

    /// The target called `name`, if it is selected.
    pub fn target(&self, cluster: &Cluster, name: &str) -> Option<Target> {
        let selected = |tenant: &str| self.selected_tenant(cluster, tenant);
        match self.scope {
            Scope::Namespace => {
                let namespace = cluster.open_namespace(name)?;
                let is_passed_over = self
                    .namespaces
                    .as_ref()
                    .is_some_and(|it| !it.matches(namespace));
                if is_passed_over || !cluster.listed.covers(name) {
                    return None;
                }
                let tenant = namespace.tenant.as_deref().and_then(selected);
                let tenant = tenant.or_else(|| self.needs_no_tenant().then(no_tenant))?;
                let target = Target {
                    name: namespace.name.clone(),
                    tenant,
                    namespace: Some(namespace.clone()),
                };
                self.blocks
                    .iter()
                    .any(|block| block.reaches(&target))
                    .then_some(target)
            }
            Scope::Tenant => selected(name).map(|tenant| Target {
                name: tenant.name.clone(),
                tenant,
                namespace: None,
            }),
            Scope::None => (name == NO_TENANT && self.knows_its_targets()).then(|| {
                let tenant = no_tenant();
                Target {
                    name: tenant.name.clone(),
                    tenant,
                    namespace: None,
                }
            }),
        }
    }

    fn selected_tenant(&self, cluster: &Cluster, name: &str) -> Option<Arc<TenantOrNamespace>> {
        let tenant = cluster.tenants.get(name);
        tenant
            .filter(|tenant| self.selects(cluster, tenant))
            .cloned()
    }

    /// Whether a namespace can be a target without a Tenant.
    pub fn needs_no_tenant(&self) -> bool {
        self.namespaces
            .as_ref()
            .is_some_and(|namespaces| !namespaces.needs_tenant)
    }

    /// The names of its forecasts.
    pub fn forecasts(&self, cluster: &Cluster) -> Vec<Name> {
        let tenants = self.selected_tenants(cluster).map(|tenant| &**tenant);
        tenants
            .chain(self.needs_no_tenant().then_some(NO_TENANT))
            .map(forecast_of)
            .collect()
    }

    /// The forecast called `name`, if its tenant is selected.
    pub fn forecast(&self, cluster: &Cluster, name: &str) -> Option<Target> {
        let tenant = match tenant_of_forecast(name)? {
            NO_TENANT => self.needs_no_tenant().then(no_tenant),
            tenant => self.selected_tenant(cluster, tenant),
        };
        tenant.map(Target::forecast)
    }

    /// The name under which `dependsOn` counts a namespace. Those that cannot be targets share the
    /// empty one.
    pub fn place_of<'n>(&self, cluster: &Cluster, namespace: &'n str) -> &'n str {
        match self.namespaces.is_some() || cluster.tenant_of(namespace).is_some() {
            true => namespace,
            false => "",
        }
    }
}
