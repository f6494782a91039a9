//! Whose an existing object is.

use super::{
    foreign,
    job::TakeOver,
    situation::{Memory, Situation},
    wanted::{Wanted, is_recreatable},
};
use crate::{
    model::{
        Failure, ObjectKey, Reason,
        marks::{Claim, Manager, Owner},
        observed::Observed,
        quick_hash,
    },
    plan::Item,
};

/// For an object that we want: whether it counts as created, or why it is not ours to touch.
pub(super) fn standing(situation: &Situation, observed: &Observed) -> Result<bool, Failure> {
    let Situation {
        spec, key, memory, ..
    } = situation;
    let refuse = |why: &str| {
        let kind = situation.wanted.first().map_or_else(String::new, |wanted| {
            wanted.item.content.kind.name.to_string()
        });
        let separator = if key.namespace.is_empty() { "" } else { "/" };
        Err(Failure::new(
            Reason::NotOurs,
            format_args!(
                "object {kind} {}{separator}{} {why}",
                key.namespace, key.name
            ),
        ))
    };
    if is_capsules(situation, observed) {
        return refuse(
            "is replicated by Capsule; move its resource with `tenant-replicator migrate`",
        );
    }
    let marked_created = observed.created_label
        || observed.legacy_label
        || observed.claims.iter().any(|claim| claim.created);
    let has_our_manager = observed.parts_of(spec.owner).next().is_some();
    let created = match (observed.claim_of(&spec.id), memory) {
        _ if foreign::is_inherited(situation, observed) => true,
        (Some(claim), _) => claim.created,
        // An adopted object of which we hold nothing any more is its owner's again.
        (None, Memory::Claimed { uid, created })
            if *uid == quick_hash(&observed.uid) && (*created || has_our_manager) =>
        {
            *created
        }
        _ if marked_created => true,
        (None, Memory::Listed { created }) if has_our_manager => *created,
        // With every mark and the entry gone, it may be one that we adopted and then disowned.
        // It counts as created only if nothing points to that, not even another manager.
        _ if has_our_manager => {
            !situation.adopts() && !observed.managed_label && observed.last_editor.is_none()
        }
        _ if situation.adopts() => false,
        _ => {
            let hint = foreign::hint(situation, observed).map(|hint| format!(": {hint}"));
            let hint = hint.unwrap_or_default();
            return refuse(&format!("exists and cannot be adopted{hint}"));
        }
    };
    Ok(created && !key.is_default_account())
}

/// For an object that we want: what has to be taken from Capsule, or from a restore, at this point.
pub(super) fn take_over(
    situation: &Situation,
    observed: &Observed,
    created: bool,
) -> Option<TakeOver> {
    let spec = situation.spec;
    let manager = || situation.wanted[0].item.manager(spec.owner);
    if observed.legacy_label || observed.capsule_owner_reference && created {
        return Some(TakeOver::FromCapsule(Some(manager())));
    }
    if let Some(inherit) = inherit_disowned(situation, observed) {
        return Some(inherit);
    }
    let restored = observed
        .restored
        .as_ref()
        .filter(|_| observed.restorers(&spec.id).next().is_some())?;
    let is_wanted = |digest| {
        situation
            .wanted
            .iter()
            .any(|wanted: &Wanted| wanted.item.content.digest == digest)
    };
    // Keys that others added look like ours, so they are given up only where ours may be outdated.
    let outdated = !restored.digests.iter().copied().all(is_wanted);
    if outdated
        && created
        && observed.parts_of(spec.owner).next().is_none()
        && (restored.holders.iter()).all(|(_, claimant)| *claimant == spec.id)
        && is_recreatable(situation.key)
    {
        return Some(TakeOver::RestoredKeys(manager()));
    }
    // Only after our own apply does the server say which fields are ours.
    let applied = situation.appliers().all(|(_, wanted)| {
        observed
            .part(wanted.item.token)
            .is_some_and(|part| part.digest.is_some())
    });
    applied.then_some(TakeOver::RestoredFields)
}

/// A disowned field that we have applied too is ours alone from then on, or it could never be removed.
pub(super) fn inherit_disowned(situation: &Situation, observed: &Observed) -> Option<TakeOver> {
    let owner = situation.spec.owner;
    let mut disowned = observed.disowned_by_others(owner);
    disowned
        .any(|left| left.shared_with.contains(&owner))
        .then_some(TakeOver::DisownedFields)
}

/// What a resource has not applied since its restore can be withdrawn only once it is a part again.
/// That is `item`'s part, if one wants the object. `None` if `claim` was not restored, or has a part.
pub(super) fn restored_part(
    key: &ObjectKey,
    observed: &Observed,
    claim: &Claim,
    item: Option<&Item>,
) -> Option<TakeOver> {
    let (holders, owner) = (
        &observed.restored.as_ref()?.holders,
        Owner::of(&claim.resource),
    );
    let has_no_part = observed.restorers(&claim.resource).next().is_some()
        && observed.parts_of(owner).next().is_none();
    let was_alone = holders
        .iter()
        .all(|(_, claimant)| *claimant == claim.resource);
    let unknown = Manager {
        owner,
        namespace: &key.namespace,
        tenant: "",
        origin: "restored",
    };
    has_no_part.then(|| TakeOver::RestoredPart {
        claimant: claim.resource.clone(),
        manager: item.map_or_else(|| unknown.name(), |item| item.manager(owner)),
        with_keys: was_alone && claim.created && is_recreatable(key),
    })
}

/// For an object that we no longer want: whether we can prove that it is ours, and that we created it.
pub(super) fn proof(situation: &Situation, observed: &Observed) -> Option<bool> {
    let Situation {
        spec, key, memory, ..
    } = situation;
    let created = match observed.claim_of(&spec.id) {
        // Our claim must come off what Capsule inherits, or the guard would lock Capsule out.
        Some(claim)
            if situation.deleting && situation.leftovers.iter().all(|part| part.left.is_some()) =>
        {
            claim.created
        }
        _ if is_capsules(situation, observed) => return None,
        Some(claim) => claim.created,
        // Capsule leaves no claim, so its marks count only on an object that the status lists.
        None if !matches!(memory, Memory::Listed { .. }) => return None,
        None if observed.legacy_label => true,
        // On an adopted object that another resource claims, what we have disowned looks the same.
        None if observed.managed_label
            && (observed.created_label || observed.claims.is_empty())
            && observed.parts_of(spec.owner).any(|part| !part.was_disowned) =>
        {
            observed.created_label
        }
        None => return None,
    };
    Some(created && !key.is_default_account())
}

/// Beside Capsule: whether one of its resources writes this object.
fn is_capsules(situation: &Situation, observed: &Observed) -> bool {
    situation.capsule_owners.is_some_and(|owners| {
        observed.managed_label
            && observed
                .parts
                .iter()
                .any(|part| owners.contains(&part.owner))
            || observed.legacy_label && !matches!(situation.memory, Memory::Listed { .. })
    })
}
