//! Who wins a field that two want.

use super::{
    situation::Situation,
    wanted::{Conflict, Footprint, Want, Wanted},
};
use crate::model::{
    Failure, Reason,
    marks::{self, Manager, Owner},
    observed::Observed,
    quick_hash,
};

/// The resource that is about to write the object. Only the first item of the best rival counts,
/// because any other may be losing for good.
fn next_writer<'s>(situation: &'s Situation, observed: Option<&Observed>) -> Option<&'s Want> {
    let best = situation
        .next_owners()
        .min_by_key(|rival| rival.rank.order())?;
    let awaited = best.footprint.filter(|_| !best.stalled)?;
    let mut parts = observed.iter().flat_map(|observed| &observed.parts);
    parts
        .all(|part| Footprint::of(part) != awaited)
        .then_some(best)
}

/// Whether a resource is about to write what may only be there through our part.
pub(super) fn next_owner_is_on_its_way(situation: &Situation, observed: &Observed) -> bool {
    next_writer(situation, Some(observed)).is_some()
}

/// A dependency that we override can write its other fields only while we hold none.
pub(super) fn dependency_goes_first(situation: &Situation, observed: Option<&Observed>) -> bool {
    let Situation { spec, blocked, .. } = situation;
    let mut own = observed.iter().flat_map(|it| it.parts_of(spec.owner));
    !blocked
        && next_writer(situation, observed)
            .is_some_and(|next| spec.depends_on.contains(&next.rank.id))
        && own.all(|part| part.is_empty)
}

pub(super) enum Settlement {
    Force,
    /// The rival is about to apply something else.
    Wait,
    /// To one of our resources: this lasts until the object, or who wants it, changes.
    LoseToRival(Failure),
    /// To anyone else, whose next move we do not see.
    LoseToOwner(Failure),
}

pub(super) fn settle(
    situation: &Situation,
    observed: &Observed,
    wanted: &Wanted,
    conflict: &Conflict,
    created: bool,
) -> Settlement {
    let spec = situation.spec;
    let policy = spec.policy_of(&wanted.item);
    let is_off = match policy.marks == marks::PolicyMarks::default() {
        true => "settings.force is off",
        false => "policy.force is off",
    };
    let is_mark = |field: &str| field.splitn(4, '.').nth(3).is_some_and(marks::is_mark);
    for (manager, field) in conflict.fields.iter().filter(|(_, field)| !is_mark(field)) {
        let lost = |to: &dyn std::fmt::Display| {
            Failure::new(
                Reason::Conflict,
                format_args!("conflict with {to} over {field}"),
            )
        };
        // What a tool has restored is the claimant's, until that has applied it again.
        let restored = || {
            let claimants = situation.rivals.iter().filter(|rival| {
                observed
                    .restorers(&rival.rank.id)
                    .any(|restorer| restorer == manager)
            });
            let unapplied =
                claimants.filter(|rival| observed.parts_of(rival.rank.owner).next().is_none());
            unapplied
                .min_by_key(|rival| rival.rank.order())
                .map(|rival| rival.rank.owner)
        };
        let owner = Manager::parse(manager)
            .map(|manager| manager.owner)
            .or_else(restored);
        let token = quick_hash(manager.as_str());
        if owner == Some(spec.owner) {
            let is_earlier =
                |other: &&Wanted| other.item.token == token && other.position() < wanted.position();
            if let Some(earlier) = situation.wanted.iter().find(is_earlier) {
                return Settlement::LoseToRival(lost(&format_args!(
                    "item {}",
                    earlier.item.origin
                )));
            }
        } else if let Some(rival) = situation
            .rivals
            .iter()
            .find(|rival| Some(rival.rank.owner) == owner)
        {
            if rival.rank.order() < situation.rank().order() {
                let applied = observed.part(token).and_then(|part| part.digest);
                let current = rival.stalled
                    || rival.has_lost
                    || applied.is_some_and(|digest| rival.digests.contains(&digest));
                return if current {
                    Settlement::LoseToRival(lost(&rival.rank.id))
                } else {
                    Settlement::Wait
                };
            }
        } else {
            // Nobody stands behind a dropped claim, a blank that we left, or our own restored value.
            let given_up = observed
                .claims
                .iter()
                .any(|claim| Some(Owner::of(&claim.resource)) == owner)
                || manager.starts_with(marks::OWN_MANAGER)
                || Manager::parse(manager).is_some_and(|manager| manager.is_vacated())
                || observed
                    .restorers(&spec.id)
                    .any(|restorer| restorer == manager);
            if !(created || policy.force || given_up) {
                return Settlement::LoseToOwner(lost(&format_args!("{manager:?}")).within(is_off));
            }
            // The winner may share the owner's value, which we would take from the owner for nothing.
            let is_winner = |next: &Want| {
                let may_wait_for_us = !next.rank.depends_on.is_empty()
                    || !next.has_payload && wanted.item.content.has_payload();
                next.rank.order() < situation.rank().order() && !may_wait_for_us
            };
            if !created
                && !given_up
                && next_writer(situation, Some(observed)).is_some_and(is_winner)
            {
                return Settlement::Wait;
            }
        }
    }
    Settlement::Force
}
