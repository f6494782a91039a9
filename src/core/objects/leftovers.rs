//! Gathers what the spec, the marks and the cluster say of an unwanted part, for its verdict.

use super::context::Context;
use crate::{
    aggregate::{Entry, Former},
    api::spec::Scope,
    decide::{Disown, Leftover, NO_PART, Prune, Verdict, standing, verdict},
    model::{
        ObjectKey, ResourceId,
        marks::{self, Owner},
        observed::Part,
    },
    plan::{Home, NO_TENANT},
};

/// The resource's parts. An object with none, as after a restore, counts as one.
pub(super) fn parts<'e>(
    cx: &Context,
    entry: &'e Entry,
) -> impl Iterator<Item = Option<&'e Part>> + use<'e> {
    let (observed, owner) = (entry.sight.observed(), cx.spec.owner);
    let mut parts = observed
        .into_iter()
        .flat_map(move |observed| observed.parts_of(owner))
        .peekable();
    let none = parts.peek().is_none().then_some(None);
    parts.map(Some).chain(none)
}

impl Context {
    /// Whether the namespace that a part was made for has gone to another Tenant, one that exists.
    pub(super) fn has_new_owner(&self, key: &ObjectKey, part: Option<&Part>) -> bool {
        let Self { spec, cluster, .. } = self;
        part.and_then(Part::parsed).is_some_and(|manager| {
            let place = if key.namespace.is_empty() {
                manager.namespace
            } else {
                &key.namespace
            };
            let is_another = |tenant: &&_| !marks::stands_for(manager.tenant, tenant);
            cluster
                .tenant_of(place)
                .filter(|tenant| is_another(&tenant.as_str()))
                .is_some_and(|tenant| cluster.tenants.contains_key(tenant))
                && spec.home(cluster, key, part) == Home::Moved
        })
    }

    /// Whether the part is in a namespace that has a new owner.
    pub(super) fn is_reassigned(&self, key: &ObjectKey, part: Option<&Part>) -> bool {
        !key.namespace.is_empty() && self.has_new_owner(key, part)
    }

    /// The item that the status lists for an unwanted part. The part's own would seem to await a
    /// Tenant that was never served, so one that has wanted the object since stands in for it.
    pub(crate) fn listed_for<'e>(&self, entry: &'e Entry, part: &Part) -> Option<&'e Former> {
        let (own, was_wanted) = (entry.former(part.token), |it: &&Former| {
            it.generation.is_some()
        });
        let stand_in = || {
            let manager = part.parsed().filter(|manager| {
                manager.tenant != NO_TENANT
                    && !self.cluster.tenants.contains_key(manager.tenant)
                    && !self.resource.has_served(manager.tenant)
            })?;
            let mut formers = entry.formers.iter().filter(was_wanted);
            formers.find(|former| marks::stands_for(manager.namespace, &former.place))
        };
        own.filter(was_wanted).or_else(stand_in).or(own)
    }

    /// As if nothing kept or held the part.
    pub(super) fn leftover(&self, key: &ObjectKey, entry: &Entry, part: Option<&Part>) -> Leftover {
        let spec = &self.spec;
        let of_object = || {
            entry
                .sight
                .observed()
                .map(|observed| observed.policy_of(&spec.id))
        };
        let marks = part
            .map(|part| part.marks)
            .or_else(of_object)
            .unwrap_or_default();
        let allowed = |allows: &dyn Fn(marks::PolicyMarks) -> bool| {
            let plan = match spec.home(&self.cluster, key, part) {
                Home::Target(name) => self.targets.plan(&name),
                Home::Moved | Home::Unknown => self.targets.plan(&key.namespace),
            };
            let wants = |block| {
                entry
                    .wanted()
                    .iter()
                    .any(|wanted| wanted.item.block as usize == block)
            };
            allows(marks)
                && !spec.forbids(key, part, (plan.map(|plan| &plan.target), wants), allows)
        };
        // Neither Capsule nor a release before 0.3.0 marked what cannot be made again.
        let is_unmarked = entry.sight.observed().is_some_and(|observed| {
            self.resource.predates_safe_defaults() || observed.claim_of(&spec.id).is_none()
        });
        let by_policy = || (!allowed(&|marks| marks.prunes(spec.prune))).then_some(Disown::Policy);
        Leftover {
            token: part.map_or(NO_PART, |part| part.token),
            prune: Prune::Now,
            reassigned: self.is_reassigned(key, part),
            irreplaceable: marks.irreplaceable
                || is_unmarked && spec.may_be_irreplaceable(key, part),
            destroys: marks.destroy && allowed(&|marks| marks.destroy),
            left: self
                .is_orphaning()
                .then_some(Disown::Orphaning)
                .or_else(by_policy),
            cordoned: false,
            held: None,
        }
    }

    /// What becomes of an unwanted object once nothing keeps or holds it: the most that any part asks.
    pub fn foresee(&self, key: &ObjectKey, entry: &Entry) -> Verdict {
        let Some(observed) = entry.sight.observed() else {
            return self
                .leftover(key, entry, None)
                .left
                .map_or(Verdict::Delete, Verdict::Disown);
        };
        let created = observed
            .claim_of(&self.spec.id)
            .map_or(observed.created_label || observed.legacy_label, |claim| {
                claim.created
            });
        let object = standing(&self.spec, key, observed, created);
        let verdicts =
            parts(self, entry).map(|part| verdict(&self.leftover(key, entry, part), object));
        verdicts
            .reduce(|one, other| if one.removes() { one } else { other })
            .unwrap_or(Verdict::Delete)
    }

    /// Whether what is disowned of an object is so because it cannot be made again.
    pub(super) fn spares(&self, key: &ObjectKey, entry: &Entry) -> bool {
        let is_spared = |part: &Part| {
            let leftover = self.leftover(key, entry, Some(part));
            entry
                .wanted()
                .iter()
                .all(|wanted| wanted.item.token != part.token)
                && leftover.irreplaceable
                && !leftover.destroys
                && leftover.left.is_none()
        };
        parts(self, entry).flatten().any(is_spared)
            || !entry.is_wanted()
                && self.foresee(key, entry) == Verdict::Disown(Disown::Irreplaceable)
    }

    /// Whether an unwanted object's removal may be made to wait for an approval.
    pub(super) fn may_hold(&self, key: &ObjectKey, entry: &Entry) -> bool {
        let Self { spec, cluster, .. } = self;
        // A namespace that is being deleted must not wait for the `TenantResource` in it.
        if spec
            .id
            .namespace()
            .is_some_and(|home| cluster.open_namespace(home).is_none())
        {
            return false;
        }
        let Some(observed) = entry.sight.observed() else {
            return true;
        };
        let must_go = |part: &Part| {
            let place = part.parsed().map(|manager| manager.namespace);
            let place = place.filter(|place| {
                spec.scope == Scope::Namespace && !place.is_empty() && !marks::is_shortened(place)
            });
            let is_deleted = key.namespace.is_empty()
                && place.is_some_and(|place| cluster.open_namespace(place).is_none());
            let is_outside =
                !spec.id.is_global() && spec.home(cluster, key, Some(part)) == Home::Moved;
            is_deleted || is_outside || self.is_reassigned(key, Some(part))
        };
        // Nothing is lost with a part whose fields are those of resources that still want them.
        let is_handed_over = |part: &Part| {
            part.is_redundant && {
                let rivals = self.around.rivals(key);
                // One that only keeps the object may do so for a grace, which each restart begins again.
                let want_of = |id: &ResourceId| {
                    rivals
                        .iter()
                        .find(|rival| rival.rank.id == *id && !rival.digests.is_empty())
                };
                // An empty part does not count, since a loser has one only if it wrote first.
                let stands_by = |id: &ResourceId| {
                    observed.parts_of(Owner::of(id)).all(|part| {
                        part.is_empty
                            || part
                                .digest
                                .zip(want_of(id))
                                .is_some_and(|(digest, want)| want.digests.contains(&digest))
                    })
                };
                let claimants = observed.claims.iter().map(|claim| &claim.resource);
                let mut others = claimants.filter(|id| **id != spec.id);
                others.clone().any(|id| want_of(id).is_some()) && others.all(stands_by)
            }
        };
        let parts = || observed.parts_of(spec.owner);
        parts().next().is_none() || !parts().all(|part| must_go(part) || is_handed_over(part))
    }
}
