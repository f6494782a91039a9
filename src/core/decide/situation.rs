//! Everything that the decision on one object reads.

use std::collections::HashSet;

use super::{
    prune::Prune,
    verdict::Leftover,
    wanted::{Want, Wanted, appliers},
};
use crate::{
    model::{
        ObjectKey,
        marks::Owner,
        observed::{Observed, Part},
    },
    plan::{CompiledSpec, Rank},
};

#[derive(Clone, Copy, Debug)]
pub enum Seen<'a> {
    /// Nothing is known to be there. A create that finds otherwise is harmless.
    Absent,
    NeedsRead,
    Present(&'a Observed),
}

/// What we know of an object apart from its marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Memory {
    #[default]
    Nothing,
    /// The resource's status lists it.
    Listed { created: bool },
    /// We saw our claim on the object with this hash of a UID.
    Claimed { uid: u64, created: bool },
}

pub struct Situation<'a> {
    pub spec: &'a CompiledSpec,
    pub key: &'a ObjectKey,
    /// Sorted by `position`.
    pub wanted: &'a [Wanted],
    pub seen: Seen<'a>,
    pub memory: Memory,
    /// One for each unwanted part. An unwanted object has at least one.
    pub leftovers: &'a [Leftover],
    /// By token: why a wanted part stays as it is for now, in case a source comes back.
    pub postponed: &'a [(u64, Prune)],
    /// The other resources that want the object.
    pub rivals: &'a [Want],
    /// Whether every resource has planned the changes that led here.
    pub settled: bool,

    pub deleting: bool,
    /// The resource is cordoned, or a dependency has failed here, so nothing will be applied.
    pub blocked: bool,
    /// Beside Capsule, the resources that it serves.
    pub capsule_owners: Option<&'a HashSet<Owner>>,
    pub now: jiff::Timestamp,
}

impl Situation<'_> {
    pub(super) fn appliers(&self) -> impl Iterator<Item = (usize, &Wanted)> {
        appliers(self.wanted)
    }

    pub(super) fn adopts(&self) -> bool {
        self.wanted
            .iter()
            .any(|wanted| self.spec.policy_of(&wanted.item).adopt)
    }

    pub(super) fn rank(&self) -> &Rank {
        self.spec
            .rank_for(self.wanted.first().map(|wanted| &*wanted.item))
    }

    pub(super) fn leftover(&self, part: &Part) -> Option<&Leftover> {
        self.leftovers
            .iter()
            .find(|leftover| leftover.token == part.token)
    }

    /// The rivals that could take the object over.
    pub fn next_owners(&self) -> impl Iterator<Item = &Want> {
        self.rivals
            .iter()
            .filter(|rival| rival.may_inherit_from(&self.spec.id))
    }

    /// The `GlobalTenantResource` whose want keeps a `TenantResource` from this object.
    pub(super) fn global_owner(&self) -> Option<&Want> {
        self.rivals
            .iter()
            .find(|rival| rival.rank.id.is_global() && !self.spec.id.is_global())
    }
}
