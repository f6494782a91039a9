//! What one resource wants of one object, and whether the object has it.

use std::{
    collections::HashMap,
    num::{NonZeroU32, NonZeroU64},
    sync::Arc,
};

use smallvec::SmallVec;

use crate::{
    model::{
        Digest, Failure, ObjectKey, Reason, ResourceId, Version,
        observed::{Observed, Part},
        quick_hash,
    },
    plan::{CompiledSpec, Item, Rank},
};

/// A resource's interest in an object, as other resources see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Want {
    pub rank: Arc<Rank>,
    /// Empty while the resource only keeps what it cannot render.
    pub digests: SmallVec<[Digest; 1]>,
    /// How its first item looks once in place. `None` if there is nothing to wait for.
    pub footprint: Option<Footprint>,
    /// It gives the object more than metadata.
    pub has_payload: bool,
    /// The resource is not about to write: it is cordoned, or fails.
    pub stalled: bool,
    /// It has lost a conflict, so what it has applied earlier stays as it is.
    pub has_lost: bool,
    /// As in its first item, while that fails.
    pub refused_among: Option<NonZeroU32>,
}

impl Want {
    /// A tenant never inherits from the platform.
    pub fn may_inherit_from(&self, resource: &ResourceId) -> bool {
        self.rank.id.is_global() || !resource.is_global()
    }
}

/// Stands for the set of resources that want an object.
pub fn contenders<'a>(all: impl Iterator<Item = &'a Rank>) -> NonZeroU32 {
    NonZeroU32::MIN | all.fold(0, |sum, rank| sum ^ quick_hash(rank.owner)) as u32
}

/// The other resources with a claim and no want. They have given the object up, or are yet to plan.
pub fn silent_claimants<'a>(
    own: &ResourceId,
    observed: &'a Observed,
    rivals: &[Want],
) -> impl Iterator<Item = &'a ResourceId> {
    let claimants = observed.claims.iter().map(|claim| &claim.resource);
    claimants.filter(move |id| *id != own && rivals.iter().all(|rival| rival.rank.id != **id))
}

/// The server's refusal of an unforced apply to one version of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub version: Version,
    /// Each manager, with a field that it holds.
    pub fields: Vec<(String, String)>,
}

/// An item, and how applying it has gone.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub item: Arc<Item>,
    /// The `state_hash` of the object after our last apply of this content.
    pub acknowledged: Option<NonZeroU64>,
    pub failure: Option<Failure>,
    /// The item failed, and is not due for another try.
    pub backing_off: bool,
    pub conflict: Option<Box<Conflict>>,
    /// Stands for the version of the object that its condition was last evaluated on.
    pub checked: Option<NonZeroU32>,
    /// Its condition was false that time.
    pub skipped: bool,
    /// The [`contenders`] when it was last refused. It is tried again once those change.
    pub refused_among: Option<NonZeroU32>,
    /// How many places before it the item is that applies for it.
    pub after_applier: u32,
}

/// Identifies a part with the content that it applied and the fields that it still has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Footprint(NonZeroU64);

impl Footprint {
    fn new(token: u64, digest: Option<Digest>, fields: u64) -> Self {
        Self(NonZeroU64::MIN | quick_hash((token, digest, fields)))
    }

    pub fn of(part: &Part) -> Self {
        Self::new(part.token, part.digest, part.fields)
    }
}

fn version_of(observed: Option<&Observed>) -> NonZeroU32 {
    NonZeroU32::MIN | quick_hash(observed.map(|observed| (&observed.uid, &observed.version))) as u32
}

impl Wanted {
    pub fn new(item: Arc<Item>) -> Self {
        Self {
            item,
            acknowledged: None,
            failure: None,
            backing_off: false,
            conflict: None,
            checked: None,
            skipped: false,
            refused_among: None,
            after_applier: 0,
        }
    }

    pub fn position(&self) -> (u32, &str) {
        (self.item.order, &self.item.target)
    }

    /// Whether its last try ended in a conflict, and no other is due.
    pub fn has_lost(&self) -> bool {
        let is_conflict = |failure: &Failure| failure.reason == Reason::Conflict;
        self.backing_off && self.failure.as_ref().is_some_and(is_conflict)
    }

    pub fn note_checked(&mut self, observed: Option<&Observed>, holds: bool) {
        (self.checked, self.skipped) = (Some(version_of(observed)), !holds);
    }

    pub fn is_checked_on(&self, observed: Option<&Observed>) -> bool {
        self.checked == Some(version_of(observed))
    }

    /// All that must stay as our apply left it.
    pub fn state_hash(&self, spec: &CompiledSpec, observed: &Observed) -> NonZeroU64 {
        let part = observed
            .part(self.item.token)
            .map(|part| (part.digest, part.fields, part.applied_at));
        let claim = observed.claim_of(&spec.id).map(|claim| claim.created);
        NonZeroU64::MIN
            | quick_hash((
                &observed.uid,
                part,
                claim,
                observed.managed_label,
                observed.created_label && claim != Some(false),
            ))
    }

    /// The content that the item stands by. That is what is there if its condition is false, or if a
    /// command has rendered another random value.
    pub fn digest(&self, spec: &CompiledSpec, observed: Option<&Observed>) -> Digest {
        let Item { token, content, .. } = &*self.item;
        let in_place = observed.and_then(|observed| {
            let applied = observed.part(*token)?.digest;
            applied.filter(|applied| {
                *applied != content.digest && (self.skipped || self.is_intact(spec, observed))
            })
        });
        in_place.unwrap_or(content.digest)
    }

    /// What the item leaves on the object: as seen while the item is intact, since a webhook may have a say.
    pub fn footprint(&self, spec: &CompiledSpec, observed: Option<&Observed>) -> Option<Footprint> {
        let Item { token, content, .. } = &*self.item;
        match observed.filter(|observed| self.is_intact(spec, observed)) {
            Some(observed) => observed.part(*token).map(Footprint::of),
            None => Some(Footprint::new(*token, Some(content.digest), content.fields)),
        }
    }

    pub fn is_intact(&self, spec: &CompiledSpec, observed: &Observed) -> bool {
        // What a webhook made of our apply is as good as it gets, so that comes first.
        if let Some(acknowledged) = self.acknowledged {
            return acknowledged == self.state_hash(spec, observed);
        }
        let content = &self.item.content;
        observed.managed_label
            && observed
                .claim_of(&spec.id)
                .is_some_and(|claim| observed.created_label || !claim.created)
            && observed.part(self.item.token).is_some_and(|part| {
                part.digest == Some(content.digest) && content.has_fields(part.fields)
            })
    }
}

/// Many targets may want the same cluster-scoped object. The first of equal items applies for all.
pub fn choose_appliers(all: &mut [Wanted]) {
    let is_shared = all.len() > 1 && all[0].item.key.namespace.is_empty();
    let mut first = HashMap::new();
    for (at, wanted) in (0..).zip(all) {
        wanted.after_applier = match is_shared {
            true => at - *first.entry(wanted.item.content.digest).or_insert(at),
            false => 0,
        };
    }
}

/// The items that write the object, each with its place in `all`.
pub fn appliers(all: &[Wanted]) -> impl Iterator<Item = (usize, &Wanted)> {
    (all.iter().enumerate()).filter(|(_, wanted)| wanted.after_applier == 0)
}

/// Whether the object may be deleted and created again when a field of it cannot change.
pub fn is_replaceable(
    spec: &CompiledSpec,
    wanted: &[Wanted],
    item: &Item,
    observed: &Observed,
) -> bool {
    // Two items that cannot stand together would otherwise replace each other for ever.
    let leads = wanted
        .first()
        .is_some_and(|first| first.item.token == item.token);
    (leads || observed.part(item.token).is_some())
        && observed.claims.len() == 1
        && observed
            .claim_of(&spec.id)
            .is_some_and(|claim| claim.created)
        && is_recreatable(&item.key)
        && !observed.has_fields_to_spare(spec.owner)
}

/// Whether objects of this kind hold nothing but what is applied to them.
pub fn is_recreatable(key: &ObjectKey) -> bool {
    let kind = &key.group_kind;
    kind.is_secret()
        || kind.is("", "ConfigMap")
        || kind.is("rbac.authorization.k8s.io", "RoleBinding")
}
