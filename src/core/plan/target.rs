//! What a block is rendered for.

use std::sync::{Arc, LazyLock};

use serde_json::json;

use crate::model::{
    Name,
    cluster::{NAME_LABEL, TenantOrNamespace},
    marks,
};

/// The tenant of a namespace that has none. Also the one target, and the tenant, of scope `None`.
pub const NO_TENANT: &str = "None";
/// The name of a forecast's namespace.
pub const FUTURE_NAMESPACE: &str = "a-namespace-yet-to-come";
/// Leads the name of a forecast. No namespace or Tenant can have it.
const FORECAST: char = '~';

/// The name of the target that stands for a tenant's next namespace. Its plan only tells which pull
/// secrets that namespace would get, since admission must know them before the namespace exists.
pub fn forecast_of(tenant: &str) -> Name {
    format!("{FORECAST}{tenant}").into()
}

pub fn is_forecast(target: &str) -> bool {
    target.starts_with(FORECAST)
}

pub(super) fn tenant_of_forecast(target: &str) -> Option<&str> {
    target.strip_prefix(FORECAST)
}

pub(super) fn no_tenant() -> Arc<TenantOrNamespace> {
    static TENANT: LazyLock<Arc<TenantOrNamespace>> = LazyLock::new(|| {
        let tenant = json!({"metadata": {"name": NO_TENANT}, "spec": {}, "status": {}});
        Arc::new(TenantOrNamespace::new(tenant))
    });
    TENANT.clone()
}

/// A namespace, a tenant, or the cluster, by the resource's scope.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: Name,
    pub tenant: Arc<TenantOrNamespace>,
    pub namespace: Option<Arc<TenantOrNamespace>>,
}

impl Target {
    pub(super) fn forecast(tenant: Arc<TenantOrNamespace>) -> Self {
        let mut labels = json!({NAME_LABEL: FUTURE_NAMESPACE});
        if *tenant.name != *NO_TENANT {
            labels[marks::TENANT_LABEL] = (*tenant.name).into();
        }
        let metadata = json!({"name": FUTURE_NAMESPACE, "labels": labels});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        Self {
            name: forecast_of(&tenant.name),
            namespace: Some(Arc::new(TenantOrNamespace::new(namespace))),
            tenant,
        }
    }

    /// Whether it is a namespace that belongs to no Tenant.
    pub fn lacks_tenant(&self) -> bool {
        self.namespace.is_some() && *self.tenant.name == *NO_TENANT
    }

    /// Empty where the target is not a namespace.
    pub fn namespace_name(&self) -> Name {
        let namespace = self.namespace.as_ref();
        namespace.map_or_else(Name::default, |namespace| namespace.name.clone())
    }

    /// Whether two views of a target are the same namespace, in the same tenant's hands.
    pub fn has_same_owner(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|target| {
            let namespace = target.namespace.as_ref();
            (
                &target.tenant.name,
                namespace.map(|namespace| (&namespace.uid, &namespace.other_owner)),
            )
        });
        own == others
    }
}
