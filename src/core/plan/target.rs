//! What a block is rendered for.

use std::sync::Arc;

use crate::model::{Name, cluster::TenantOrNamespace};

/// The one target, and the tenant, of scope `None`.
pub const NO_TENANT: &str = "None";

/// A namespace, a tenant, or the cluster, by the resource's scope.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: Name,
    pub tenant: Arc<TenantOrNamespace>,
    pub namespace: Option<Arc<TenantOrNamespace>>,
}

impl Target {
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
