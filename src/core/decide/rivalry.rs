//! Who wins a field that two want.

use super::{
    situation::Situation,
    wanted::{Conflict, Footprint, Want, Wanted, contenders},
};
use crate::model::{
    Failure, Reason,
    marks::{self, Manager, Owner},
    observed::Observed,
    quick_hash,
};

/// The resource that is about to write the object. Only the first item of the best rival counts,
/// because any other may be losing for good. Nobody loses to a stalled one that holds no field.
fn next_writer<'s>(situation: &'s Situation, observed: Option<&Observed>) -> Option<&'s Want> {
    let holds_fields = |rival: &Want| {
        let mut parts = observed.iter().flat_map(|it| it.parts_of(rival.rank.owner));
        parts.any(|part| !part.is_empty)
    };
    let best = situation
        .next_owners()
        .filter(|rival| !rival.stalled || holds_fields(rival))
        .min_by_key(|rival| rival.rank.order())?;
    is_yet_to_write(best, observed).then_some(best)
}

fn is_yet_to_write(rival: &Want, observed: Option<&Observed>) -> bool {
    let mut parts = observed.iter().flat_map(|observed| &observed.parts);
    let awaited = rival.footprint.filter(|_| !rival.stalled);
    awaited.is_some_and(|awaited| parts.all(|part| Footprint::of(part) != awaited))
}

/// Whether a resource is about to write what may only be there through our part. One that was
/// refused while we still wanted the object may have lost to us, and gets its next try first.
pub(super) fn next_owner_is_on_its_way(situation: &Situation, observed: &Observed) -> bool {
    let present = contenders(situation.rivals.iter().map(|rival| &*rival.rank));
    let is_on_its_way = |rival: &Want| {
        rival.refused_among != Some(present) && is_yet_to_write(rival, Some(observed))
    };
    next_writer(situation, Some(observed)).is_some() || situation.next_owners().any(is_on_its_way)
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
    let is_mark = |field: &str| field.splitn(4, '.').nth(3).is_some_and(marks::is_mark);
    let fields = conflict.fields.iter().filter(|(_, field)| !is_mark(field));
    // The server lists holders in any order. A loss to an owner stands whatever rivals do, so it leads.
    fields
        .filter_map(|held| obstacle(situation, observed, wanted, held, created))
        .min_by_key(|settlement| !matches!(settlement, Settlement::LoseToOwner(_)))
        .unwrap_or(Settlement::Force)
}

/// Why one field cannot be taken from one manager, if it cannot.
fn obstacle(
    situation: &Situation,
    observed: &Observed,
    wanted: &Wanted,
    (manager, field): &(String, String),
    created: bool,
) -> Option<Settlement> {
    let spec = situation.spec;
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
        let earlier = &situation.wanted.iter().find(is_earlier)?.item.origin;
        return Some(Settlement::LoseToRival(lost(&format_args!(
            "item {earlier}"
        ))));
    }
    let mut rivals = situation.rivals.iter();
    if let Some(rival) = rivals.find(|rival| Some(rival.rank.owner) == owner) {
        let applied = observed.part(token).and_then(|part| part.digest);
        let is_current = rival.stalled
            || rival.has_lost
            || applied.is_some_and(|digest| rival.digests.contains(&digest));
        return (rival.rank.order() < situation.rank().order()).then(|| match is_current {
            true => Settlement::LoseToRival(lost(&rival.rank.id)),
            false => Settlement::Wait,
        });
    }
    // Nobody stands behind a dropped claim, a blank that we left, or our own restored value.
    let is_given_up = observed
        .claims
        .iter()
        .any(|claim| Some(Owner::of(&claim.resource)) == owner)
        || manager.starts_with(marks::OWN_MANAGER)
        || Manager::parse(manager).is_some_and(|manager| manager.is_vacated())
        || observed
            .restorers(&spec.id)
            .any(|restorer| restorer == manager);
    let policy = spec.policy_of(&wanted.item);
    if created || is_given_up {
        return None;
    } else if !policy.force {
        let is_off = match policy.marks == marks::PolicyMarks::default() {
            true => "settings.force is off",
            false => "policy.force is off",
        };
        let failure = lost(&format_args!("{manager:?}")).within(is_off);
        return Some(Settlement::LoseToOwner(failure));
    }
    // The winner may share the owner's value, which we would take from the owner for nothing.
    let is_winner = |next: &&Want| {
        let may_wait_for_us = !next.rank.depends_on.is_empty()
            || !next.has_payload && wanted.item.content.has_payload();
        next.rank.order() < situation.rank().order() && !may_wait_for_us
    };
    let winner = next_writer(situation, Some(observed)).filter(is_winner);
    winner.map(|_| Settlement::Wait)
}
