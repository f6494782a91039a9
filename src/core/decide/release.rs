//! The steps that carry out the verdicts on unwanted parts.

use smallvec::SmallVec;

use super::{
    job::{Remedy, TakeOver},
    ownership,
    prune::{Prune, Wait},
    rivalry,
    situation::Situation,
    step::Step,
    verdict::{Leftover, Standing, Verdict, verdict},
    wanted::{Want, Wanted, is_recreatable},
};
use crate::{
    api::spec::Scope,
    model::{
        Failure, ObjectKey, Reason,
        marks::{self, Owner, PolicyMarks},
        observed::{Observed, Part},
    },
    plan::CompiledSpec,
};

/// For an object that none of the resource's items wants.
pub fn standing(
    spec: &CompiledSpec,
    key: &ObjectKey,
    observed: &Observed,
    created: bool,
) -> Standing {
    Standing {
        is_own: created
            && observed
                .claims
                .iter()
                .all(|claim| claim.resource == spec.id)
            && observed
                .disowned_by_others(spec.owner)
                .all(|left| !left.has_content),
        is_irreplaceable: key.group_kind.is_irreplaceable(),
    }
}

/// The target namespace and the origin of the item that applied a part.
fn position(part: &Part) -> Option<(&str, &str)> {
    let manager = part
        .parsed()
        .filter(|manager| !manager.namespace.is_empty())?;
    Some((manager.namespace, manager.origin))
}

impl Situation<'_> {
    /// Withdraws or disowns what earlier items left on an object that is still wanted.
    pub(super) fn tidy(&self, observed: &Observed, created: bool) -> Step {
        let spec = self.spec;
        let intact = || {
            self.appliers()
                .map(|(_, wanted)| wanted.is_intact(spec, observed))
        };
        let in_place = intact().all(|intact| intact);
        let tokens: SmallVec<[_; 1]> = self.appliers().map(|(_, it)| it.item.token).collect();
        let is_live = |part: &Part| tokens.contains(&part.token);
        let withdraw = |part: &Part| Step::Withdraw {
            manager: part.manager.clone(),
            // An object that is still wanted is made anew only if it holds no data of its own.
            if_invalid: match created
                && is_recreatable(self.key)
                && !observed.has_fields_to_spare(spec.owner)
            {
                true => Remedy::Delete,
                false => Remedy::Blank,
            },
        };
        let mut object = standing(spec, self.key, observed, created);
        object.is_own &= !in_place
            && !observed.parts.iter().any(is_live)
            && !observed.has_fields_to_spare(spec.owner);
        let (mut stays, mut marks) = (None, PolicyMarks::default());
        let parts = observed
            .parts_of(spec.owner)
            .filter(|part| !is_live(part) && observed.claim_of(&spec.id).is_some());
        for (part, leftover) in parts.filter_map(|part| Some((part, self.leftover(part)?))) {
            let live = || observed.parts_of(spec.owner).filter(|other| is_live(other));
            // A part with no fields, or with those of a live one, only had its item moved, and removes nothing.
            let superseded = part.is_empty || live().any(|other| other.fields == part.fields);
            // A manager names its tenant too. Without that, the item's apply would have replaced the part.
            // Under the other scopes, several tenants can each have a part at one position.
            let is_updated = spec.scope == Scope::Namespace
                && position(part)
                    .is_some_and(|own| live().any(|other| position(other) == Some(own)));
            // What another tenant left does not wait for the apply that should replace it.
            let is_due = in_place || leftover.prune == Prune::Evict && !self.is_still_needed(part);
            match verdict(leftover, object) {
                _ if in_place && is_updated => return withdraw(part),
                Verdict::Keep(prune)
                    if in_place && (!superseded || matches!(prune, Prune::Blocked(_))) =>
                {
                    stays = stays.max(Some(prune))
                }
                _ if in_place && superseded => return withdraw(part),
                Verdict::Delete if is_due => return self.once_settled(true, Step::Delete),
                Verdict::Withdraw if is_due => return withdraw(part),
                Verdict::Disown(_) if in_place => {
                    return Step::TakeOver(TakeOver::Leave(part.manager.clone()));
                }
                Verdict::Hold(why) if in_place => return Step::Hold(why),
                _ => {}
            }
            marks = marks.union(part.marks);
        }

        // What a tenant added must not loosen what the platform wants, as a second rule in a policy
        // would. Fields that it added under Capsule have no claim, so its want counts too.
        let enforces = spec.id.is_global() && intact().any(|intact| intact);
        let claimants = observed.claims.iter().map(|claim| &claim.resource);
        let intruder = claimants
            .chain(self.rivals.iter().map(|rival| &rival.rank.id))
            .filter(|other| enforces && !other.is_global())
            .flat_map(|other| observed.parts_of(Owner::of(other)))
            .next();
        // An item that another target applies for never replaces what it has once applied itself.
        let is_outdated = |part: &Part| {
            self.wanted.iter().any(|Wanted { item, .. }| {
                let differs = |digest| digest != item.content.digest;
                item.token == part.token && part.digest.map_or(part.was_disowned, differs)
            })
        };
        let is_spent = |part: &&Part| {
            in_place
                && (part.parsed().is_some_and(|manager| manager.is_vacated())
                    || !is_live(part) && is_outdated(part))
        };
        let restored = || {
            let mut tenants = observed
                .claims
                .iter()
                .filter(|claim| enforces && !claim.resource.is_global());
            tenants
                .find_map(|claim| ownership::restored_part(self.key, observed, claim, None))
                .map(Step::TakeOver)
        };
        // No apply follows a restore while a condition is false, and only a part names its tenant.
        let skipped = || {
            let (_, wanted) = self
                .appliers()
                .find(|(_, wanted)| !self.blocked && !wanted.backing_off && wanted.skipped)?;
            ownership::restored_part(
                self.key,
                observed,
                observed.claim_of(&spec.id)?,
                Some(&wanted.item),
            )
            .map(Step::TakeOver)
        };
        // A write that is skipped, loses a conflict or has its value held must still leave the policy
        // that will decide the object's deletion.
        let policy = || {
            let wanted = self
                .wanted
                .iter()
                .map(|wanted| wanted.item.content.marks)
                .fold(marks, PolicyMarks::union);
            let may_patch = |wanted: &Wanted| {
                let is_held = |failure: &Failure| failure.reason == Reason::BadValue;
                !wanted.backing_off
                    || wanted.has_lost()
                    || wanted.failure.as_ref().is_some_and(is_held)
            };
            let is_due = self.wanted.iter().all(may_patch) && observed.claim_of(&spec.id).is_some();
            (is_due && observed.policy_of(&spec.id) != wanted)
                .then_some(Step::TakeOver(TakeOver::Policy(wanted)))
        };
        intruder
            .or_else(|| observed.parts.iter().find(is_spent))
            .map(withdraw)
            .or_else(restored)
            .or_else(skipped)
            .or_else(policy)
            .unwrap_or_else(|| stays.map_or(Step::Rest, Step::Keep))
    }

    /// Managers are named for positions. An item that moves up to a dropped item's position would
    /// erase that one's fields, so those that are to stay are disowned first.
    pub(super) fn make_way(&self, observed: &Observed, wanted: &Wanted) -> Option<Step> {
        let (content, part) = (&wanted.item.content, observed.part(wanted.item.token)?);
        let mut others = observed
            .parts_of(self.spec.owner)
            .filter(|other| other.token != part.token);
        let has_moved =
            others.any(|other| other.digest == Some(content.digest) && other.fields != part.fields);
        let is_wanted = self
            .wanted
            .iter()
            .any(|other| part.digest == Some(other.item.content.digest));
        let stays = part.marks.stays(self.spec.prune, false);
        (has_moved && !is_wanted && stays)
            .then(|| Step::TakeOver(TakeOver::Leave(part.manager.clone())))
    }

    /// Whether what a namespace's previous tenant left is about to be applied just as it is or,
    /// being cluster-scoped, is wanted for another namespace.
    fn is_still_needed(&self, part: &Part) -> bool {
        let own = part.parsed().map_or("", |manager| manager.namespace);
        self.wanted.iter().any(|wanted @ Wanted { item, .. }| {
            !wanted.skipped && !wanted.has_lost() && part.digest == Some(item.content.digest)
                || self.key.namespace.is_empty() && !marks::stands_for(own, &item.place)
        })
    }

    /// The step for an object that is no longer wanted.
    pub(super) fn release(&self, observed: &Observed) -> Step {
        let spec = self.spec;
        let Some(created) = ownership::proof(self, observed).filter(|_| !observed.terminating)
        else {
            return Step::Forget;
        };
        let object = standing(spec, self.key, observed, created);
        let verdicts: Vec<_> = self
            .leftovers
            .iter()
            .map(|leftover| (leftover, verdict(leftover, object)))
            .collect();
        let any = |is: fn(&Verdict) -> bool| verdicts.iter().any(|(_, verdict)| is(verdict));
        let (keeps, disowns) = (
            any(|verdict| matches!(verdict, Verdict::Keep(_))),
            any(|verdict| matches!(verdict, Verdict::Disown(_))),
        );
        let hold = verdicts.iter().find_map(|(_, verdict)| match verdict {
            Verdict::Hold(why) => Some(Step::Hold(*why)),
            _ => None,
        });
        let deletes = object.is_own && !keeps && !disowns;
        let withdraw = |chosen: fn(&Leftover) -> bool| {
            let (leftover, _) = verdicts
                .iter()
                .find(|(leftover, verdict)| verdict.removes() && chosen(leftover))?;
            let is_spared = disowns
                || observed.has_fields_to_spare(spec.owner)
                || object.is_irreplaceable && !leftover.destroys;
            Some(Step::Withdraw {
                manager: observed.part(leftover.token)?.manager.clone(),
                if_invalid: match (created, self.deleting) {
                    (true, _) if !is_spared => Remedy::Delete,
                    (_, false) if !created || leftover.reassigned => Remedy::Blank,
                    _ => Remedy::BlankOrAbandon,
                },
            })
        };

        // Capsule's owner reference would let the garbage collector delete what we leave.
        let drop_reference = Step::TakeOver(TakeOver::FromCapsule(None));
        if !deletes && observed.capsule_owner_reference {
            return drop_reference;
        }
        if !keeps
            && let Some(inherit) = ownership::inherit_disowned(self, observed).filter(|_| !disowns)
        {
            return Step::TakeOver(inherit);
        }
        // Another tenant's part does not wait with the others.
        if let Some(eviction) =
            withdraw(|leftover| leftover.reassigned).filter(|_| keeps || hold.is_some())
        {
            return eviction;
        }
        let prune = self.leftovers.iter().map(|leftover| &leftover.prune).max();
        if let Some(prune) = prune.filter(|_| keeps) {
            return Step::Keep(prune.clone());
        }
        if !self.settled {
            return Step::Wait(Wait::Barrier);
        }

        // The global resource removes a tenant's fields by finding its claim. We have no claim
        // here, so we need not wait for that.
        let outranked = self.global_owner().is_some();
        if outranked && observed.claim_of(&spec.id).is_none() {
            return Step::Forget;
        }
        // A resource that only keeps an object with no mark of its own is looking at an older
        // version. It will let go, and a deletion that left the object to it would orphan it.
        let may_take = |next: &&Want| {
            !next.digests.is_empty()
                || observed.legacy_label
                || observed.parts_of(next.rank.owner).next().is_some()
        };
        let next_owners = || {
            self.next_owners()
                .filter(|next| outranked || deletes && may_take(next))
        };
        if next_owners().any(|next| !next.stalled) {
            return Step::Wait(Wait::Rival);
        }
        let removes = hold.is_some() || any(Verdict::removes);
        let has_part = observed.parts_of(spec.owner).next().is_some();
        match next_owners()
            .next()
            .filter(|_| prune != Some(&Prune::Evict) || !deletes || self.key.namespace.is_empty())
        {
            Some(_) if self.deleting && outranked => Step::Forget,
            Some(_) if self.deleting && observed.capsule_owner_reference => drop_reference,
            Some(_) if self.deleting && has_part => Step::TakeOver(TakeOver::Vacate),
            Some(_) if self.deleting => Step::Disown,
            Some(next) => Step::KeepFor(next.rank.id.clone()),
            None if deletes => hold.unwrap_or(Step::Delete),
            None if !removes => Step::Disown,
            None if has_part && rivalry::next_owner_is_on_its_way(self, observed) => {
                Step::Wait(Wait::Rival)
            }
            None if has_part => hold.or_else(|| withdraw(|_| true)).unwrap_or(Step::Disown),
            None => observed
                .claim_of(&spec.id)
                .and_then(|claim| ownership::restored_part(self.key, observed, claim, None))
                .map_or(Step::Disown, Step::TakeOver),
        }
    }
}
