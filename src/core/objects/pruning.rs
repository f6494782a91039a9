//! Whether a part that no plan has is certain to be unwanted.
//!
//! The answer follows from the present: the cluster, the plans, the marks on the object, and what
//! the status can store ([`Former`]). It never reads an earlier plan, so a restart cannot change it.
//!
//! 1. A part goes if its target is deselected or has moved, unless its Tenant may be yet to be
//!    restored.
//! 2. A copy goes if its source is gone and the grace is over.
//! 3. Any other part goes if nothing that fails could have given it, or may replace it.

use std::{collections::HashMap, sync::Arc, time::Instant};

use super::{
    context::Context,
    leftovers,
    line::Entries,
    past::Past,
    removals::{Permit, Removals},
    selectors::Selectors,
    siblings::Siblings,
};
use crate::{
    aggregate::{Entry, Former, Trouble},
    api::spec::Scope,
    decide::{Disown, Hold, Leftover, Prune, Verdict, Wait, Want},
    model::{Name, ObjectKey, PruneLimit, marks, observed::Part},
    plan::{
        Home, Sought, TargetPlan,
        item::{COPY_ORIGIN, block_of, origin_of},
    },
};

pub(super) struct Pruning<'a> {
    pub cx: &'a Context,
    pub past: &'a Past,
    pub entries: &'a Entries,
    pub siblings: &'a Siblings,
    pub removals: &'a Removals,
    pub selectors: &'a Selectors,
    pub context_graces: &'a HashMap<Name, Instant>,
    pub key: &'a ObjectKey,
    pub entry: &'a Entry,
}

/// One unwanted part. An object of ours with no part, as after a restore, counts as one too.
struct Unwanted<'a> {
    part: Option<&'a Part>,
    former: Option<&'a Former>,
    /// The generation that last wanted it, if that is known.
    generation: Option<i64>,
}

impl Pruning<'_> {
    fn parts(&self) -> impl Iterator<Item = &Part> {
        let observed = self.entry.sight.observed().into_iter();
        observed.flat_map(|observed| observed.parts_of(self.cx.spec.owner))
    }

    pub fn leftovers(&self) -> Vec<Leftover> {
        let (cx, key, entry) = (self.cx, self.key, self.entry);
        let is_unwanted = |part: &Option<&Part>| match part {
            Some(part) => entry
                .wanted()
                .iter()
                .all(|wanted| wanted.item.token != part.token),
            None => !entry.is_wanted(),
        };
        let permit = self.removals.permit(key);
        // Whether such a rival has a claim yet, which ends that verdict, is a matter of who wrote first.
        let may_claim =
            |rival: &Want| !rival.digests.is_empty() && rival.may_inherit_from(&cx.spec.id);
        let is_disowned = |leftover: &Leftover| {
            leftover.left == Some(Disown::Policy)
                || cx.foresee(key, entry) == Verdict::Disown(Disown::Irreplaceable)
                    && !cx.around.rivals(key).iter().any(may_claim)
        };
        let leftover = |part| {
            let mut leftover = Leftover {
                prune: self.prune(part),
                cordoned: cx.is_cordoned(),
                ..cx.leftover(key, entry, part)
            };
            leftover.reassigned &= leftover.prune == Prune::Evict;
            if entry.is_wanted() {
                // Taking an object back is no reason to remove what an earlier item has left in it.
                if part.is_some_and(|part| part.was_disowned) {
                    leftover.left = Some(Disown::Policy);
                    if matches!(leftover.prune, Prune::AfterTenant(_)) {
                        leftover.prune = Prune::Now;
                    }
                }
                // Without a new owner, nothing is gained by removing a part before its successor is applied.
                if leftover.prune == Prune::Evict && !cx.has_new_owner(key, part) {
                    leftover.prune = Prune::Now;
                }
            } else if let Some(tenant) = self
                .next_tenant(part)
                .filter(|_| leftover.prune == Prune::Evict && is_disowned(&leftover))
            {
                // Once disowned, the part could not be taken from that Tenant, nor claimed for it under a condition.
                leftover.prune = Prune::AfterTenant(tenant.clone());
            } else if permit == Some(Permit::Keep) {
                leftover.left = Some(Disown::Approval);
            } else if leftover.prune <= Prune::Now
                && leftover.left.is_none()
                && permit != Some(Permit::Approved)
            {
                match self.hold(part, permit) {
                    Some(held) => leftover.held = held,
                    None => leftover.prune = Prune::Later(Wait::AllTargets),
                }
            }
            leftover
        };
        leftovers::parts(cx, entry)
            .filter(is_unwanted)
            .map(leftover)
            .collect()
    }

    /// The Tenant that the part's namespace has been labelled for, if it is another and does not exist yet.
    fn next_tenant(&self, part: Option<&Part>) -> Option<&Name> {
        let Context {
            cluster, resource, ..
        } = self.cx;
        let (made_for, tenant) = (
            part?.parsed()?.tenant,
            cluster.tenant_of(&self.key.namespace)?,
        );
        let is_awaited =
            !marks::stands_for(made_for, tenant) && !cluster.tenants.contains_key(tenant);
        (is_awaited && !resource.deleting).then_some(tenant)
    }

    /// `None` until every target is planned, where that matters.
    fn hold(&self, part: Option<&Part>, permit: Option<Permit>) -> Option<Option<Hold>> {
        let (cx, limit) = (self.cx, self.cx.prune_limit());
        let nothing_found = match cx.resource.deleting || limit == Some(PruneLimit::Percent(100)) {
            true => Some(None),
            false => self.selectors.hold(
                cx,
                self.key,
                part,
                matches!(permit, Some(Permit::NothingFound(_))),
            ),
        };
        let over_limit = limit
            .filter(|_| permit != Some(Permit::WithinLimit))
            .map(|_| Hold::Limit);
        match nothing_found.map(|hold| hold.or(over_limit)) {
            hold if hold == Some(None) || cx.may_hold(self.key, self.entry) => hold,
            _ => Some(None),
        }
    }

    /// By token, the wanted parts that stay as they are in case a source comes back.
    pub fn postponed(&self) -> Vec<(u64, Prune)> {
        let postponed = self.entry.wanted().iter().filter_map(|wanted| {
            let item = &wanted.item;
            let part = self.entry.sight.observed()?.part(item.token)?;
            let why = match self.context_graces.get(&item.target) {
                _ if item.displaces(part) => self.keeps_source(part, &item.target),
                Some(until)
                    if *until > self.cx.now.at
                        && marks::is_generated(&item.origin)
                        && part
                            .digest
                            .is_some_and(|digest| digest != item.content.digest) =>
                {
                    self.cx
                        .spec
                        .has_context(item.block as usize, None)
                        .then_some(Prune::Later(Wait::Until(*until)))
                }
                _ => None,
            };
            Some((item.token, why?))
        });
        postponed.collect()
    }

    /// The plans, Tenants and namespaces that could change a verdict.
    pub fn plans_awaited(&self) -> Vec<Wait> {
        let parts = self.parts().map(Some).chain([None]);
        let Context { spec, cluster, .. } = self.cx;
        let homes = parts
            .flat_map(|part| match spec.home(cluster, self.key, part) {
                Home::Target(name) => [Some(Wait::Target(name)), None],
                // The Tenant that the label names may come to exist.
                Home::Moved => [
                    Some(Wait::AllTargets),
                    cluster
                        .tenant_of(&self.key.namespace)
                        .cloned()
                        .map(Wait::Tenant),
                ],
                Home::Unknown => [Some(Wait::AllTargets), None],
            })
            .flatten();
        // Nothing is held for a deleted namespace, which may have ceased to be a target long before.
        let places = self
            .parts()
            .filter_map(|part| Some(part.parsed()?.namespace));
        let places = places.filter(|place| self.key.namespace.is_empty() && !place.is_empty());
        homes
            .chain(places.map(|place| Wait::Namespace(place.into())))
            .collect()
    }

    /// Why a copy keeps its source for now, though another source of that name is wanted.
    fn keeps_source(&self, part: &Part, target: &Name) -> Option<Prune> {
        let plan = self.cx.targets.plan(target)?;
        if plan.outranked.contains(&part.provenance?) {
            return None;
        }
        plan.lacks_source_of(self.key)
            .then(|| Prune::Blocked(Wait::Target(target.clone())))
            .or_else(|| self.grace())
    }

    fn grace(&self) -> Option<Prune> {
        self.entry
            .grace_until
            .map(|until| Prune::Later(Wait::Until(until)))
    }

    fn prune(&self, part: Option<&Part>) -> Prune {
        let Context {
            spec,
            cluster,
            targets,
            resource,
            ..
        } = self.cx;
        let former = part.map_or(self.entry.formers.first(), |part| {
            self.entry.former(part.token)
        });
        // A part that the status does not list was applied after it, or is among those cut from it.
        // Without any status, a resource that was never edited still knows what is younger than itself.
        let is_current = |part: &&Part| {
            self.past.generation == Some(spec.generation)
                || spec.generation == 1 && part.applied_at >= resource.created_at.parse().ok()
        };
        let generation = former.map_or(
            part.filter(is_current)
                .filter(|_| !self.past.awaiting.contains(self.key))
                .map(|_| spec.generation),
            |former| former.generation,
        );
        let leftover = Unwanted {
            part,
            former,
            generation,
        };
        let home = spec.home(cluster, self.key, part);
        if self.cx.is_reassigned(self.key, part) {
            // The new tenant's plan may want the object as it is, or read it.
            let name = &self.key.namespace;
            let is_unplanned = targets.is_dirty(name)
                || targets.plan(name).is_none()
                    && !resource.deleting
                    && spec.target(cluster, name).is_some();
            return if is_unplanned {
                Prune::Later(Wait::Target(name.clone()))
            } else {
                Prune::Evict
            };
        } else if resource.deleting && self.cx.awaits_definition {
            return Prune::Later(Wait::Recorded);
        } else if resource.deleting {
            return if home == Home::Moved {
                Prune::Evict
            } else {
                Prune::Now
            };
        }
        if let Some(stays) = self
            .awaits_restore(&leftover)
            .or_else(|| self.is_shared(&leftover))
        {
            return stays;
        }
        let name = match home {
            Home::Moved => return Prune::Evict,
            Home::Unknown if !targets.all_planned() => return Prune::Later(Wait::AllTargets),
            Home::Unknown
                if spec.knows_its_targets() && targets.plans().all(TargetPlan::is_complete) =>
            {
                return Prune::Now;
            }
            Home::Unknown => return Prune::Blocked(Wait::AllTargets),
            Home::Target(name) => name,
        };
        match targets.plan(&name) {
            Some(plan) if !targets.is_dirty(&name) => self.verdict_in(plan, &leftover),
            // What a failure keeps stays kept until the next plan, or a rival would take it meanwhile.
            Some(plan) if plan.generation == spec.generation && !plan.is_complete() => self
                .verdict_in(plan, &leftover)
                .max(Prune::Later(Wait::Target(name))),
            None if !targets.is_dirty(&name) && spec.target(cluster, &name).is_none() => Prune::Now,
            _ => Prune::Later(Wait::Target(name)),
        }
    }

    /// Whether a known generation has wanted the object. Any item counts, since one that a
    /// condition skips, or that another target applies for, leaves no part of its own.
    fn was_wanted(&self) -> bool {
        (self.entry.formers.iter()).any(|former| former.generation.is_some())
    }

    /// A restore brings objects back in any order, so a missing Tenant or namespace that this
    /// resource never served may be yet to come.
    fn awaits_restore(&self, leftover: &Unwanted) -> Option<Prune> {
        let Context {
            spec,
            cluster,
            resource,
            ..
        } = self.cx;
        if spec.scope == Scope::None || self.was_wanted() {
            return None;
        }
        let manager = leftover.part.and_then(Part::parsed);
        let place = manager.map_or(&*self.key.namespace, |manager| manager.namespace);
        let tenant = match (manager, cluster.tenant_of(place)) {
            (Some(manager), _) if spec.scope == Scope::Tenant => manager.tenant,
            (Some(manager), Some(tenant)) if !marks::stands_for(manager.tenant, tenant) => {
                return None;
            }
            (_, Some(tenant)) => tenant,
            (Some(_), None) => return self.grace().filter(|_| cluster.namespace(place).is_none()),
            // Nothing on the object says which tenant it was made for.
            (None, None) if self.key.namespace.is_empty() || spec.scope == Scope::Tenant => {
                let is_restored = self
                    .entry
                    .sight
                    .observed()
                    .is_some_and(|observed| observed.restored.is_some());
                match cluster
                    .missing_tenants()
                    .find(|tenant| !resource.has_served(tenant))
                {
                    Some(tenant) => tenant,
                    None => return self.grace().filter(|_| is_restored),
                }
            }
            (None, None) => return None,
        };
        let awaited = !cluster.tenants.contains_key(tenant)
            && !marks::is_shortened(tenant)
            && !resource.has_served(tenant);
        awaited.then(|| Prune::AfterTenant(tenant.into()))
    }

    /// A cluster-scoped object has the marks of one target, and any number of others may want it.
    fn is_shared(&self, leftover: &Unwanted) -> Option<Prune> {
        let Context { spec, targets, .. } = self.cx;
        // Nothing is lost with a part whose content is still wanted, or that has none left.
        let is_spare = |part: &Part| {
            self.entry
                .wanted()
                .iter()
                .any(|wanted| part.is_empty || part.digest == Some(wanted.item.content.digest))
        };
        if !self.key.namespace.is_empty() || leftover.part.is_some_and(is_spare) {
            return None;
        } else if !targets.all_planned() {
            return Some(Prune::Later(Wait::AllTargets));
        }
        let others = self
            .entry
            .formers
            .iter()
            .filter(|other| leftover.part.is_none_or(|part| part.token != other.token));
        let mut failing = others.filter_map(|other| {
            let plan = targets.plan(spec.target_name(&other.place, &other.tenant))?;
            self.could_give(plan, &other.origin, other.generation)
                .then_some(&plan.target.name)
        });
        // Once a plan of this process has wanted the object, the status has told of it.
        let is_inherited = leftover.former.is_none_or(|former| former.dropped_in == 1);
        let has_gaps = self.past.has_gaps && (is_inherited || self.past.is_cut);
        let unlisted = || {
            targets
                .never_rendered()
                .next()
                .filter(|_| has_gaps || leftover.generation.is_none() && !self.was_wanted())
        };
        failing
            .next()
            .or_else(unlisted)
            .map(|target| Prune::Blocked(Wait::Target(target.clone())))
    }

    /// Whether something that fails to render could give the item. After an edit, any block could.
    fn could_give(&self, plan: &TargetPlan, origin: &str, generation: Option<i64>) -> bool {
        match block_of(origin) {
            _ if generation != Some(self.cx.spec.generation) => !plan.is_complete(),
            Some(block) => plan.incomplete.contains(&block),
            None => !plan.unread.is_empty(),
        }
    }

    fn verdict_in(&self, plan: &TargetPlan, leftover: &Unwanted) -> Prune {
        let origin = origin_of(leftover.part);
        let copy = leftover.part.filter(|_| origin == COPY_ORIGIN);
        // A selector may have been edited, so the source is only known to be gone where it was not.
        let source_is_gone = match copy
            .and_then(|part| self.cx.spec.seeks_source_of(&plan.target, self.key, part))
        {
            Some(Sought::ByName) => true,
            Some(Sought::BySelector) => leftover.generation == Some(self.cx.spec.generation),
            None => false,
        };
        // Only a reference gives a copy, unless an edit has moved it into another kind of item.
        let is_only_a_copy = source_is_gone
            || copy.is_some() && leftover.generation == Some(self.cx.spec.generation);
        if origin == COPY_ORIGIN && plan.lacks_source_of(self.key)
            || !is_only_a_copy && self.could_give(plan, origin, leftover.generation)
            || self.successor_fails(plan, leftover)
        {
            return Prune::Blocked(Wait::Target(plan.target.name.clone()));
        }
        self.grace()
            .filter(|_| plan.reads_sources)
            .unwrap_or_else(|| self.after_siblings(plan, leftover, source_is_gone))
    }

    /// Whether an item that was to replace the part fails to render. If item 1 became item 0 and was
    /// never applied as such, the status lists only item 0, while the object has the part of item 1.
    fn successor_fails(&self, plan: &TargetPlan, leftover: &Unwanted) -> bool {
        let is_listed =
            leftover.part.is_none() || leftover.former.is_some() || self.entry.is_wanted();
        let mut successors = self.entry.formers.iter().filter(|former| {
            !is_listed
                && *former.origin != *COPY_ORIGIN
                && self.parts().all(|part| part.token != former.token)
        });
        successors.any(|former| {
            self.cx.spec.target_name(&former.place, &former.tenant) == &*plan.target.name
                && self.could_give(plan, &former.origin, former.generation)
        })
    }

    /// Apply comes before prune, and what may be the part's replacement has to succeed.
    fn after_siblings(
        &self,
        plan: &TargetPlan,
        leftover: &Unwanted,
        source_is_gone: bool,
    ) -> Prune {
        // An edit changes an object's name or its kind. With both changed, it is another object.
        let is_alike =
            |key: &ObjectKey| key.group_kind == self.key.group_kind || key.name == self.key.name;
        // An item that was never applied may have wanted the object after the part's own did.
        let latest = self
            .entry
            .formers
            .iter()
            .map(|former| former.dropped_in)
            .max();
        let dropped_in = match leftover.former {
            Some(former) if former.generation.is_none() => 0,
            _ => latest.unwrap_or(1),
        };
        let last = |trouble, chosen: &dyn Fn(&ObjectKey, &Entry) -> bool| {
            let is_sibling = |key: &ObjectKey, entry: &Entry| key != self.key && chosen(key, entry);
            self.siblings
                .last(self.cx, self.entries, plan, trouble, is_sibling)
                .map(Arc::new)
        };
        let may_replace = |key: &ObjectKey, sibling: &Entry| {
            !source_is_gone && is_alike(key) && sibling.added_in >= dropped_in
        };
        last(Trouble::Pending, &|_, _| true)
            .map(|pending| Prune::Later(Wait::Sibling(pending)))
            .or_else(|| last(Trouble::Failed, &may_replace).map(Prune::AfterReplacement))
            .unwrap_or(Prune::Now)
    }
}
