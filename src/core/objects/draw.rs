//! Makes a job of a step, at the moment when the pool has room for it.

use std::{sync::Arc, time::Duration};

use super::{context::Context, leftovers};
use crate::{
    aggregate::{Entry, Lane},
    decide::{
        Memory, Step, Want, is_replaceable,
        job::{Action, Apply, Job, Outcome, Purpose},
    },
    model::{
        Cause, Change, Effect, Failure, Name, ObjectKey, Reason, Trigger, marks, observed::Part,
    },
    plan::item::{COPY_ORIGIN, Guard},
};

/// After this many jobs, an object whose version keeps moving is guarded by its UID alone.
const STRICT_JOBS: usize = 4;
const TURN_RETRY: Duration = Duration::from_millis(10);

pub(super) fn lane(cx: &Context, entry: &Entry) -> Lane {
    match entry.has_been_retried() {
        false if entry.cause.as_deref().is_some_and(Cause::is_urgent) => Lane::Urgent,
        true if !cx.spec.id.is_global() => Lane::Retry,
        _ => Lane::Bulk,
    }
}

/// How long to wait for another resource's job on the same object, should word of its end be late.
/// The more resources take turns, the less often each asks. A tenant's do not count against the
/// platform's.
pub(super) fn pause_for_turn(cx: &Context, key: &ObjectKey) -> Duration {
    let rivals = cx.around.rivals(key);
    let is_peer = |rival: &&Want| rival.rank.id.is_global() == cx.spec.id.is_global();
    let peers = rivals.iter().filter(is_peer).take(32).count() as u32;
    (TURN_RETRY * (1 + peers * peers)).mul_f64(cx.now.jitter)
}

/// A target that is no longer the namespace, or the tenant's, that it was planned for. The message
/// about that may still be on its way when the snapshot already has it.
pub(super) fn outdated_target<'e>(cx: &Context, entry: &'e Entry) -> Option<&'e Name> {
    let target = &entry.wanted().first()?.item.target;
    let planned = &cx.targets.plan(target)?.target;
    let is_unchanged = cx
        .spec
        .target(&cx.cluster, target)
        .is_some_and(|current| current.has_same_owner(planned));
    (!is_unchanged).then_some(target)
}

/// The failure of an object that keeps needing steps, though each of them succeeds.
pub(super) fn going_in_circles(entry: &Entry) -> Option<Failure> {
    let parts = entry
        .sight
        .observed()
        .map_or(0, |observed| observed.parts.len());
    let why = "the object does not stay as it is written; a webhook or another controller may be undoing it";
    (entry.jobs() >= 16 + 4 * (entry.wanted().len() + parts))
        .then(|| Failure::new(Reason::Undone, why))
}

/// With no planned change behind it, a job repairs a replica or prunes one that was found.
pub(super) fn unplanned_cause(cx: &Context, key: &ObjectKey, entry: &Entry) -> Arc<Cause> {
    match entry.is_wanted() && entry.formers.is_empty() {
        true => Change::own(Trigger::Drift, cx.now.at).about(key).cause,
        false => {
            Change::own(Trigger::Spec, cx.now.at)
                .about(cx.resource.as_cause())
                .cause
        }
    }
}

/// What a job has done to the object, for the record. `entry` does not have the outcome yet.
pub(super) fn effect(
    cx: &Context,
    entry: &Entry,
    purpose: Purpose,
    outcome: &Outcome,
) -> Option<Effect> {
    let left = match outcome {
        Outcome::Written(left) => left,
        Outcome::Abandoned(..) => return Some(Effect::Disowned),
        _ => return None,
    };
    match (purpose, left) {
        (Purpose::Read | Purpose::TakeOver, _) => None,
        (Purpose::Apply { .. }, _) if entry.sight.observed().is_none() => Some(Effect::Created),
        (Purpose::Disown, _) => Some(Effect::Disowned),
        (Purpose::Prune, None) => Some(Effect::Removed),
        (Purpose::Prune, Some(left)) if !entry.is_wanted() => left
            .parts_of(cx.spec.owner)
            .next()
            .is_none()
            .then_some(Effect::Removed),
        (Purpose::Apply { .. } | Purpose::Prune, _) => Some(Effect::Updated),
    }
}

/// The parts that the resource has copied from a source.
pub(super) fn copies<'e>(
    cx: &Context,
    entry: &'e Entry,
) -> impl Iterator<Item = &'e Part> + use<'e> {
    leftovers::parts(cx, entry).flatten().filter(|part| {
        part.parsed()
            .is_some_and(|manager| manager.origin == COPY_ORIGIN)
    })
}

pub(super) fn job(cx: &Context, key: &ObjectKey, entry: &Entry, step: Step) -> Option<Job> {
    let Context { spec, cluster, .. } = cx;
    let observed = entry.sight.observed().cloned();
    let mut kind = cx.kinds.get(&key.group_kind)?.served()?;
    let action = match step {
        Step::Apply {
            item,
            mut guard,
            force,
            created,
        } => {
            let wanted = &entry.wanted()[item];
            // A tenant's wish keeps nothing of the platform's from being changed or replaced.
            let alone = cx
                .around
                .rivals(key)
                .iter()
                .all(|rival| spec.id.is_global() && !rival.rank.id.is_global());
            let was_read = || {
                cx.targets
                    .plan(&wanted.item.target)
                    .is_some_and(|plan| plan.version_read(key).is_some())
            };
            if let Guard::Same { version, .. } = &mut guard
                && force
                && alone
                && wanted.conflict.is_none()
                && entry.jobs() >= STRICT_JOBS
                && !was_read()
                && wanted.checked.is_none()
            {
                *version = None;
            }
            let kindless = (observed.as_ref())
                .is_some_and(|seen| seen.keeps_claim_kindless(&spec.id, wanted.item.token));
            let replaceable = observed.filter(|observed| {
                alone && is_replaceable(spec, entry.wanted(), &wanted.item, observed)
            });
            kind = &wanted.item.content.kind;
            Action::Apply(Apply {
                item: wanted.item.clone(),
                guard,
                force,
                created,
                kindless,
                loss_of_type: replaceable
                    .as_ref()
                    .and_then(|it| super::rollout::loss_of_type(cx, wanted, it)),
                replaceable,
            })
        }
        Step::Check(item) => {
            let item = &entry.wanted()[item].item;
            kind = &item.content.kind;
            Action::Check(item.clone(), spec.policy_of(item).condition.clone()?)
        }
        Step::TakeOver(how) => Action::TakeOver(how),
        Step::Withdraw {
            manager,
            if_invalid,
        } => Action::Withdraw {
            observed: observed?,
            manager,
            if_invalid,
        },
        Step::Hold(_) => Action::FindSource(copies(cx, entry).next()?.manager.clone()),
        Step::Delete => Action::Delete(observed?),
        Step::Disown => Action::Disown(observed?),
        _ => Action::Read,
    };
    let own = if let Action::Apply(apply) = &action {
        Some(apply.item.token)
    } else {
        None
    };
    let mut parts = entry
        .sight
        .observed()
        .into_iter()
        .flat_map(|observed| &observed.parts);
    let holds_generated =
        parts.any(|part| Some(part.token) != own && marks::is_generated(&part.manager));
    let own_tenant = spec
        .own_tenant(cluster)
        .and_then(Result::ok)
        .map(|tenant| &tenant.name);
    let outside = own_tenant.is_none() || cluster.tenant_of(&key.namespace) != own_tenant;
    // A replica may have vanished with its namespace. If the name is now another tenant's, a repair
    // that is never pruned would stay there for good.
    let stays = |it: &Apply| {
        it.item
            .content
            .marks
            .stays(spec.prune, key.group_kind.is_irreplaceable())
    };
    let is_final_repair = matches!(&action, Action::Apply(it) if it.guard == Guard::Absent && stays(it))
        && matches!(entry.sight.memory(), Memory::Claimed { .. });
    Some(Job {
        resource: spec.id.clone(),
        kind: kind.clone(),
        key: key.clone(),
        namespace: cluster.namespace(&key.namespace).cloned(),
        verify_namespace: is_final_repair || entry.met_a_closed_namespace(),
        confined_to: own_tenant.cloned(),
        evicts: !spec.id.is_global()
            && !entry.is_wanted()
            && entry.sight.is_claimed_by(&spec.id)
            && outside
            || !matches!(action, Action::Apply(_) | Action::Check(..))
                && leftovers::parts(cx, entry).any(|part| cx.is_reassigned(key, part)),
        holds_generated,
        action,
    })
}
