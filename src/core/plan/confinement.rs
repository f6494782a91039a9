//! How far an object may go that a reference found without naming its namespace.

use super::{
    compiled::CompiledSpec,
    target::{Target, no_tenant},
};
use crate::{api::spec::Scope, model::cluster::Cluster};

/// Kubernetes reserves it for its own namespaces.
const SYSTEM_PREFIX: &str = "kube-";

impl CompiledSpec {
    /// Why what was found in the namespace `home` is not for `target`, or `None` if it is.
    pub(super) fn confinement(
        &self,
        cluster: &Cluster,
        home: &str,
        target: &Target,
    ) -> Option<&'static str> {
        let tenant = match &target.namespace {
            Some(namespace) if *namespace.name == *home => return None,
            Some(namespace) => namespace.tenant.as_ref(),
            None => (self.scope == Scope::Tenant).then_some(&target.tenant.name),
        };
        if home.starts_with(SYSTEM_PREFIX) {
            return Some("stays in Kubernetes' own namespace");
        }
        let home = cluster.namespace(home);
        let Some(home) = home.filter(|home| home.other_owner.is_none()) else {
            return Some("stays in a namespace whose tenant is not known");
        };
        if home.tenant.is_some() {
            return (home.tenant.as_ref() != tenant).then_some("stays in its tenant");
        }
        // `target` would not do: it leaves out a namespace that is being deleted, sources and all.
        let as_target = Target {
            name: home.name.clone(),
            tenant: no_tenant(),
            namespace: Some(home.clone()),
        };
        let is_target = self.needs_no_tenant()
            && self.namespaces.iter().all(|it| it.matches(home))
            && self.blocks.iter().any(|block| block.reaches(&as_target));
        is_target.then_some("stays in its namespace, which is a target")
    }
}
