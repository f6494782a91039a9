//! What we keep of a replica: its marks and digests, never its body.

use std::{collections::BTreeMap, num::NonZeroU32};

use serde_json::value::RawValue;
use smallvec::SmallVec;

pub use super::metadata::{ManagedFields, Metadata, refers_to};
use super::{
    Digest, GroupKind, ResourceId, Version,
    claims::Claims,
    disowned::{AllDisowned, Disowned},
    fields::fields_of_record,
    marks::{self, Claim, Manager, Owner, PolicyMarks},
    quick_hash,
    replicators::ForeignCopy,
};
use crate::api::GLOBAL_KIND;

#[derive(Debug)]
pub struct Observed {
    pub uid: Box<str>,
    pub version: Version,
    pub claims: SmallVec<[Claim; 1]>,
    pub parts: SmallVec<[Part; 1]>,
    /// The manager, other than a resource's, that wrote last.
    pub last_editor: Option<Box<str>>,
    pub created_label: bool,
    /// Without it, the replica watch does not see this object.
    pub managed_label: bool,
    pub legacy_label: bool,
    pub capsule_owner_reference: bool,
    pub terminating: bool,
    pub restored: Option<Box<Restored>>,
    /// By claim, if any has a mark of `policy`.
    policies: Option<Box<Policies>>,
    disowned: Option<Box<AllDisowned>>,
    /// Another replicator has written the object.
    pub foreign_copy: Option<Box<ForeignCopy>>,
}

#[derive(Debug, PartialEq, Eq)]
struct Policies(Vec<PolicyMarks>);

/// A tool that creates an object from a backup becomes the manager of all its fields, our marks
/// among them. Until it is made to let go, no apply of ours can remove a field.
#[derive(Debug, PartialEq, Eq)]
pub struct Restored {
    /// Each manager that holds a claim annotation, with the resource whose claim that is.
    pub holders: Vec<(Box<str>, ResourceId)>,
    /// The contents that had been applied when the backup was made.
    pub digests: Vec<Digest>,
}

impl Restored {
    fn of(metadata: &Metadata, claims: &Claims) -> Option<Box<Self>> {
        let foreign = metadata.managed_fields.iter().filter(|entry| {
            Manager::parse(&entry.manager).is_none()
                && !entry.manager.starts_with(marks::OWN_MANAGER)
        });
        let mut holders = Vec::new();
        for entry in foreign {
            let fields = entry.fields_v1.map_or("", RawValue::get);
            let held = (claims.own.iter().chain(&claims.doubtful))
                .filter(|claim| fields.contains(&marks::claim_key(&claim.resource)));
            holders
                .extend(held.map(|claim| (entry.manager.as_ref().into(), claim.resource.clone())));
        }
        let is_applied_since = |key: &str| {
            metadata.managed_fields.iter().any(|entry| {
                marks::item_key(&entry.manager) == key
                    && entry.fields_v1.is_some_and(|it| it.get().contains(key))
            })
        };
        let items = metadata
            .annotations
            .iter()
            .filter(|(key, _)| key.starts_with(marks::ITEM_PREFIX) && !is_applied_since(key));
        let digests = items.filter_map(|(_, value)| Digest::parse(value.split(' ').next()?));
        (!holders.is_empty()).then(|| {
            Box::new(Self {
                holders,
                digests: digests.collect(),
            })
        })
    }
}

/// What one item applied to the object, by the server's own record.
#[derive(Debug, PartialEq, Eq)]
pub struct Part {
    pub manager: Box<str>,
    pub owner: Owner,
    /// `quick_hash` of the manager.
    pub token: u64,
    /// The digest that was applied. Capsule records none.
    pub digest: Option<Digest>,
    /// Identifies the source that was copied, or else the item.
    pub provenance: Option<NonZeroU32>,
    /// The fields that the manager still owns. An edit takes a field from it, and so changes this.
    pub fields: u64,
    pub applied_at: Option<jiff::Timestamp>,
    pub marks: PolicyMarks,
    /// It has no field of its own left: other resources have taken them, or hold them too.
    pub is_redundant: bool,
    /// It holds no field at all, as after a lost conflict.
    pub is_empty: bool,
    /// We applied it to an object that we had created, and have disowned it since.
    pub was_disowned: bool,
}

impl Part {
    pub fn provenance_of(source: &str) -> NonZeroU32 {
        NonZeroU32::MIN | quick_hash(source) as u32
    }

    pub fn parsed(&self) -> Option<Manager<'_>> {
        Manager::parse(&self.manager)
    }
}

/// `leaves` has each field of the parts that share an object, with the part's owner and token.
fn note_redundant(parts: &mut [Part], mut leaves: Vec<(u64, Owner, u64)>) {
    leaves.sort_unstable_by_key(|(leaf, ..)| *leaf);
    let mut by_token = BTreeMap::new();
    for holders in leaves.chunk_by(|one, other| one.0 == other.0) {
        let is_shared = holders.iter().any(|(_, owner, _)| *owner != holders[0].1);
        for (.., token) in holders {
            *by_token.entry(*token).or_insert(true) &= is_shared;
        }
    }
    for part in parts {
        part.is_redundant |= by_token.get(&part.token) == Some(&true);
    }
}

impl Observed {
    pub fn new(kind: &GroupKind, metadata: &Metadata) -> Self {
        let version = Version::parse(&metadata.resource_version);
        let is_part = |entry: &ManagedFields| {
            entry.operation == "Apply" && Manager::parse(&entry.manager).is_some()
        };
        let others = || {
            metadata
                .managed_fields
                .iter()
                .filter(|entry| !is_part(entry))
        };
        // An apply of `stringData` changes `data` without taking a field from us, so while
        // someone holds that, every new version counts as an edit.
        let hidden_edits = others().any(|entry| {
            entry
                .fields_v1
                .is_some_and(|fields| fields.get().contains("\"f:stringData\""))
        });
        let claims = metadata.own_claims(kind);
        let restored = Restored::of(metadata, &claims);
        let (claims, inherited_labels) = (claims.own, claims.inherited_labels);
        let claimants: BTreeMap<_, _> = claims
            .iter()
            .map(|claim| (Owner::of(&claim.resource), &claim.resource))
            .collect();
        let has_policies = metadata
            .annotations
            .keys()
            .any(|key| PolicyMarks::is_key(key));
        // A mark that was patched in or restored is no part's, and so counts for all of them.
        let marks_of = |part: &ManagedFields, owner: Owner| {
            let holds = |entry: &ManagedFields, key: &str| {
                entry
                    .fields_v1
                    .is_some_and(|fields| fields.get().contains(key))
            };
            let resource = claimants.get(&owner).filter(|_| has_policies)?;
            Some(PolicyMarks::read(resource, |key| {
                let mut parts = metadata
                    .managed_fields
                    .iter()
                    .filter(|entry| is_part(entry));
                metadata.annotations.contains_key(key)
                    && (holds(part, key) || !parts.any(|other| holds(other, key)))
            }))
        };
        // The fields of each part, apart from a Secret's type, which cannot be withdrawn.
        let (mut leaves, of_type) = (Vec::new(), quick_hash((0_u64, "type")));
        let parts = metadata
            .managed_fields
            .iter()
            .filter(|entry| is_part(entry))
            .filter_map(|entry| {
                let fields = entry.fields_v1.map_or("{}", RawValue::get);
                let key = marks::item_key(&entry.manager);
                // A restored record tells of an apply before the backup, and not of this manager's.
                let is_own = restored.is_none() || fields.contains(&format!("\"f:{key}\""));
                let recorded = metadata.annotations.get(&key).filter(|_| is_own);
                let manager = Manager::parse(&entry.manager)?;
                let owner = manager.owner;
                let was_disowned = recorded.is_none()
                    && !manager.is_vacated()
                    && fields.contains(marks::CREATED_BY);
                let (token, mut is_empty) = (quick_hash(&*entry.manager), true);
                let is_shared = claims.len() > 1 && claimants.contains_key(&owner);
                let fields = fields_of_record(fields, &mut |leaf| {
                    is_empty &= leaf == of_type;
                    leaves.extend((is_shared && leaf != of_type).then_some((leaf, owner, token)));
                });
                Some(Part {
                    owner,
                    is_redundant: is_empty,
                    is_empty,
                    was_disowned,
                    marks: marks_of(entry, owner).unwrap_or_default(),
                    token,
                    digest: recorded.and_then(|value| Digest::parse(value.split(' ').next()?)),
                    provenance: recorded
                        .and_then(|value| Some(Part::provenance_of(value.split_once(' ')?.1))),
                    fields: fields.wrapping_add(if hidden_edits {
                        quick_hash(&version)
                    } else {
                        0
                    }),
                    applied_at: entry.time.parse().ok(),
                    manager: entry.manager.as_ref().into(),
                })
            });

        let mut parts: SmallVec<[Part; 1]> = parts.collect();
        note_redundant(&mut parts, leaves);
        let policies = has_policies.then(|| {
            let read = |claim: &Claim| {
                PolicyMarks::read(&claim.resource, |key| {
                    metadata.annotations.contains_key(key)
                })
            };
            Box::new(Policies(claims.iter().map(read).collect()))
        });
        let editors = others().filter(|entry| entry.subresource != "status");
        Self {
            uid: metadata.uid.as_ref().into(),
            parts,
            policies,
            disowned: AllDisowned::of(metadata, &|owner| claimants.contains_key(&owner)),
            restored,
            foreign_copy: ForeignCopy::of(metadata),
            version,
            claims,
            last_editor: editors
                .max_by_key(|entry| &entry.time)
                .map(|entry| entry.manager.as_ref().into()),
            created_label: metadata.has_mark(marks::CREATED_BY) && !inherited_labels,
            managed_label: metadata.has_mark(marks::MANAGED_BY),
            legacy_label: metadata.labels.contains_key(marks::LEGACY),
            capsule_owner_reference: metadata
                .owner_references
                .iter()
                .any(|owner| refers_to(owner, GLOBAL_KIND)),
            terminating: metadata.deletion_timestamp.is_some(),
        }
    }

    pub fn claim_of(&self, resource: &ResourceId) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.resource == *resource)
    }

    /// Whether the part `token` must repeat a claim that names no kind. Another manager holds that
    /// claim too, and a new spelling would conflict with it.
    pub fn keeps_claim_kindless(&self, resource: &ResourceId, token: u64) -> bool {
        let is_restored = self.restorers(resource).next().is_some();
        let mut parts = self.parts_of(Owner::of(resource));
        self.claim_of(resource).map_or(is_restored, |claim| {
            claim.kindless && (is_restored || parts.any(|part| part.token != token))
        })
    }

    pub fn policy_of(&self, resource: &ResourceId) -> PolicyMarks {
        let mut marks = self
            .claims
            .iter()
            .zip(self.policies.iter().flat_map(|policies| &policies.0));
        marks
            .find(|(claim, _)| claim.resource == *resource)
            .map(|(_, marks)| *marks)
            .unwrap_or_default()
    }

    /// What others than `owner` have left on it.
    pub fn disowned_by_others(&self, owner: Owner) -> impl Iterator<Item = &Disowned> {
        let all = self.disowned.iter().flat_map(|all| &all.0);
        all.filter(move |left| left.owner != Some(owner))
    }

    /// Whether deleting it would lose fields that cannot be made again, or that were left on purpose.
    pub fn has_fields_to_spare(&self, owner: Owner) -> bool {
        self.parts
            .iter()
            .any(|part| part.marks.irreplaceable && !part.marks.destroy)
            || self.disowned_by_others(owner).any(|left| left.has_content)
    }

    /// The managers that hold the claim of `resource`, because they restored the object.
    pub fn restorers(&self, resource: &ResourceId) -> impl Iterator<Item = &str> {
        let holders = self.restored.iter().flat_map(|restored| &restored.holders);
        holders
            .filter(move |(_, claimant)| claimant == resource)
            .map(|(manager, _)| &**manager)
    }

    pub fn part(&self, token: u64) -> Option<&Part> {
        self.parts.iter().find(|part| part.token == token)
    }

    pub fn parts_of(&self, owner: Owner) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.owner == owner)
    }

    /// Whether a resource other than `owner` has applied to it since it was like `before`.
    pub fn has_another_apply(&self, before: &Self, owner: Owner) -> bool {
        self.parts
            .iter()
            .filter(|part| part.owner != owner)
            .any(|part| {
                before.part(part.token).is_none_or(|old| {
                    (old.digest, old.applied_at) != (part.digest, part.applied_at)
                })
            })
    }

    /// Whether the two differ in nothing that a decision reads.
    pub fn same_state(&self, other: &Self) -> bool {
        self.claims == other.claims && self.parts == other.parts && self.same_frame(other)
    }

    /// Whether the two differ at most in claims and parts.
    fn same_frame(&self, other: &Self) -> bool {
        let flags = |o: &Self| {
            [
                o.created_label,
                o.managed_label,
                o.legacy_label,
                o.capsule_owner_reference,
                o.terminating,
            ]
        };
        self.uid == other.uid
            && self.restored == other.restored
            && self.policies == other.policies
            && self.disowned == other.disowned
            && self.foreign_copy == other.foreign_copy
            && flags(self) == flags(other)
    }

    /// The resources whose claims or parts differ between the two. `None` if anything else does.
    pub fn changed_claimants(&self, other: &Self) -> Option<Vec<ResourceId>> {
        let mut changed = Vec::new();
        for (one, other) in [(self, other), (other, self)] {
            let claims = one
                .claims
                .iter()
                .filter(|claim| !other.claims.contains(claim));
            changed.extend(claims.map(|claim| claim.resource.clone()));
            for part in one
                .parts
                .iter()
                .filter(|part| other.part(part.token) != Some(part))
            {
                let claim = one
                    .claims
                    .iter()
                    .find(|claim| Owner::of(&claim.resource) == part.owner)?;
                changed.push(claim.resource.clone());
            }
        }
        self.same_frame(other).then_some(changed)
    }
}
