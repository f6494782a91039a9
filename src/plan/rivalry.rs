//! Who wins a field that two want.

use std::{cmp::Reverse, sync::Arc};

use smallvec::SmallVec;

use super::{
    decide::Situation,
    wanted::{Footprint, Wanted},
};
use crate::model::{
    Digest, Failure, ResourceId,
    marks::{self, Manager, Owner},
    observed::Observed,
    quick_hash,
};

#[derive(Debug, PartialEq, Eq)]
pub struct Rank {
    pub id: ResourceId,
    pub owner: Owner,
    pub force: bool,
    pub created_at: Arc<str>,
}

impl Rank {
    /// Global before tenant, then `force`, then age, then name.
    pub fn beats(&self, other: &Self) -> bool {
        fn key(rank: &Rank) -> impl Ord {
            (
                Reverse(rank.id.is_global()),
                Reverse(rank.force),
                &rank.created_at,
                &rank.id,
            )
        }
        key(self) < key(other)
    }
}

/// A resource's interest in an object, as other resources see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Want {
    pub rank: Arc<Rank>,
    /// Empty while it only holds on to what it cannot render.
    pub digests: SmallVec<[Digest; 1]>,
    /// How its first item looks once in place. `None` if there is nothing to wait for.
    pub footprint: Option<Footprint>,
    /// It is not about to write: it is cordoned, or fails.
    pub stalled: bool,
}

/// Whether a resource is about to write what may only be there through our part. Only the first
/// item of the best rival counts, because any other may be losing for good.
pub(super) fn heir_is_on_its_way(rivals: &[Want], observed: &Observed) -> bool {
    let best = rivals.iter().reduce(|best, next| {
        if next.rank.beats(&best.rank) {
            next
        } else {
            best
        }
    });
    let awaited = best
        .filter(|best| !best.stalled)
        .and_then(|best| best.footprint);
    awaited.is_some_and(|awaited| {
        !observed
            .parts
            .iter()
            .any(|part| Footprint::of(part) == awaited)
    })
}

/// The server's refusal of an unforced apply to one version of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub version: u64,
    /// Each manager, with a field that it holds.
    pub fields: Vec<(String, String)>,
}

pub(super) enum Verdict {
    Force,
    /// The rival is about to apply something else.
    Wait,
    /// To one of ours: this lasts until the object, or who wants it, changes.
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
) -> Verdict {
    let program = situation.program;
    for (manager, field) in conflict
        .fields
        .iter()
        .filter(|(_, field)| !field.splitn(4, '.').nth(3).is_some_and(marks::is_mark))
    {
        let lost = |to: &dyn std::fmt::Display| {
            Failure::new(format_args!("conflict with {to} over {field}"))
        };
        let owner = Manager::parse(manager).map(|manager| manager.owner);
        let token = quick_hash(manager.as_str());
        if owner == Some(program.owner) {
            let earlier = situation
                .wanted
                .iter()
                .find(|other| other.item.token == token && other.position() < wanted.position());
            if let Some(earlier) = earlier {
                return Verdict::LoseToRival(lost(&format_args!("item {}", earlier.item.origin)));
            }
        } else if let Some(rival) = situation
            .rivals
            .iter()
            .find(|rival| Some(rival.rank.owner) == owner)
        {
            if rival.rank.beats(&program.rank) {
                let applied = observed.part(token).and_then(|part| part.digest);
                let current =
                    rival.stalled || applied.is_some_and(|digest| rival.digests.contains(&digest));
                return if current {
                    Verdict::LoseToRival(lost(&rival.rank.id))
                } else {
                    Verdict::Wait
                };
            }
        } else {
            let given_up = observed
                .claims
                .iter()
                .any(|claim| Some(Owner::of(&claim.resource)) == owner);
            if !(created || program.settings.force || given_up) {
                return Verdict::LoseToOwner(
                    lost(&format_args!("{manager:?}")).within("settings.force is off"),
                );
            }
        }
    }
    Verdict::Force
}
