//! Which target an existing replica was made for, and whether the resource may still touch it.

use super::{compiled::CompiledSpec, target::NO_TENANT};
use crate::{
    api::spec::Scope,
    model::{
        Name, ObjectKey,
        cluster::Cluster,
        marks,
        observed::{Observed, Part},
    },
};

/// The target that an existing piece of a replica was made for.
#[derive(Debug, PartialEq, Eq)]
pub enum Home {
    Target(Name),
    /// Its namespace, or its `TenantResource`'s, now belongs to another tenant or to none.
    Moved,
    /// It was made under another scope, and could be any target's.
    Unknown,
}

impl CompiledSpec {
    /// Whether an object is what an earlier `TenantResource` of this name left in another tenant.
    pub fn is_predecessors(&self, cluster: &Cluster, key: &ObjectKey, observed: &Observed) -> bool {
        let Some(namespace) = self.id.namespace() else {
            return false;
        };
        let tenant = cluster.tenant_of(namespace);
        let created_at = || self.rank.created_at.parse::<jiff::Timestamp>().ok();
        let foreign = |part: &Part| {
            let own_tenants = part
                .parsed()
                .zip(tenant)
                .is_some_and(|(manager, tenant)| marks::stands_for(manager.tenant, tenant));
            !own_tenants && part.applied_at < created_at()
        };
        (tenant.is_none() || cluster.tenant_of(&key.namespace) != tenant)
            && observed.parts_of(self.owner).any(foreign)
    }

    /// Whether an object lies outside a `TenantResource`'s tenant, and has no mark that names the
    /// resource. Only the status can have led there, and that may be forged.
    pub fn is_out_of_bounds(
        &self,
        cluster: &Cluster,
        key: &ObjectKey,
        observed: &Observed,
    ) -> bool {
        let is_outside = |home| {
            cluster
                .tenant_of(home)
                .is_none_or(|own| cluster.tenant_of(&key.namespace) != Some(own))
        };
        self.id.namespace().is_some_and(is_outside)
            && observed.claim_of(&self.id).is_none()
            && observed.parts_of(self.owner).next().is_none()
    }

    /// Without a part, as for a replica of Capsule 0.7, only the object's namespace can tell.
    pub fn home(&self, cluster: &Cluster, key: &ObjectKey, part: Option<&Part>) -> Home {
        let parsed = part.and_then(Part::parsed);
        let manager = parsed.filter(|manager| manager.tenant != NO_TENANT);
        let plain = |word: &str| {
            Some(word)
                .filter(|word| !word.is_empty() && !marks::is_shortened(word))
                .map(Name::from)
        };
        let name = match self.scope {
            Scope::None => Some(NO_TENANT.into()),
            Scope::Tenant => manager.and_then(|manager| plain(manager.tenant)),
            Scope::Namespace => {
                let namespace = plain(&key.namespace).or_else(|| plain(parsed?.namespace));
                if let Some((namespace, manager)) = namespace.as_ref().zip(manager)
                    && !self
                        .id
                        .namespace()
                        .into_iter()
                        .chain([&**namespace])
                        .all(|namespace| {
                            cluster
                                .tenant_of(namespace)
                                .is_some_and(|tenant| marks::stands_for(manager.tenant, tenant))
                        })
                {
                    return Home::Moved;
                }
                namespace
            }
        };
        name.filter(|_| self.knows_its_targets())
            .map_or(Home::Unknown, Home::Target)
    }
}
