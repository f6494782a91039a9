//! Whose an existing object is.

use super::decide::{Memory, Situation};
use crate::model::{Failure, observed::Observed, quick_hash};

/// For an object that we want: whether it counts as created, or why it is not ours to touch.
pub(super) fn standing(situation: &Situation, observed: &Observed) -> Result<bool, Failure> {
    let Situation {
        program,
        key,
        memory,
        ..
    } = situation;
    let refuse = |why: &str| {
        let kind = situation.wanted.first().map_or_else(String::new, |wanted| {
            wanted.item.content.kind.name.to_string()
        });
        let separator = if key.namespace.is_empty() { "" } else { "/" };
        Err(Failure::new(format_args!(
            "object {kind} {}{separator}{} {why}",
            key.namespace, key.name
        )))
    };
    if is_capsules(situation, observed) {
        return refuse(
            "is replicated by Capsule; move its resource with `tenant-replicator migrate`",
        );
    }
    let marked_created = observed.created_label
        || observed.legacy_label
        || observed.claims.iter().any(|claim| claim.created);
    let has_our_manager = observed.parts_of(program.owner).next().is_some();
    let created = match (observed.claim_of(&program.id), memory) {
        (Some(claim), _) => claim.created,
        (None, Memory::Claimed { uid, created }) if *uid == quick_hash(&observed.uid) => *created,
        _ if marked_created => true,
        (None, Memory::Listed { created }) if has_our_manager => *created,
        // With every mark and the entry gone, it may be one that we adopted and then disowned.
        // It counts as created only if nothing points to that, not even another manager.
        _ if has_our_manager => {
            !program.settings.adopt && !observed.managed_label && observed.last_editor.is_none()
        }
        _ if program.settings.adopt => false,
        _ => return refuse("exists and cannot be adopted"),
    };
    Ok(created && !key.is_default_account())
}

/// For an object that we no longer want: whether we can prove that it is ours, and that we created it.
pub(super) fn proof(situation: &Situation, observed: &Observed) -> Option<bool> {
    let Situation {
        program,
        key,
        memory,
        ..
    } = situation;
    let created = match observed.claim_of(&program.id) {
        // Our claim must come off what Capsule inherits, or the guard would lock Capsule out.
        Some(claim) if situation.deleting && !situation.prune => claim.created,
        _ if is_capsules(situation, observed) => return None,
        Some(claim) => claim.created,
        // Capsule leaves no claim, so its marks count only on an object that the status lists.
        None if !matches!(memory, Memory::Listed { .. }) => return None,
        None if observed.legacy_label => true,
        None if observed.managed_label && observed.parts_of(program.owner).next().is_some() => {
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
