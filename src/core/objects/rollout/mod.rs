//! What stands between a change and the replicas that exist.
//!
//! 1. A value that cannot work replaces nothing (`plan::Credential`).
//! 2. With `verifyImages`, neither does a pull secret that a registry has not accepted (`checks`).
//! 3. With `stages`, a replica keeps what it has until its stage is reached (`stages`).

mod checks;
mod expiries;
mod stages;

pub use checks::{Check, Checks, Pull};
pub use expiries::Expiries;
pub use stages::{RollingOut, Stages};

use std::collections::HashMap;

use super::{context::Context, line::Entries};
use crate::{
    aggregate::{Entry, State},
    decide::Wanted,
    model::{Digest, Failure, Name, Reason, observed::Observed},
    plan::{Home, Item, TargetPlan},
    stored::approval::Id,
};

#[derive(Default)]
pub struct Rollout {
    pub checks: Checks,
    pub expiries: Expiries,
    pub stages: Stages,
}

/// Why an apply is not made.
pub(super) enum Barred {
    Refuse(Failure),
    Be(State),
}

/// The contents that the resource has applied to the object, as far as that is recorded.
fn applied<'a>(cx: &Context, observed: &'a Observed) -> impl Iterator<Item = Digest> + use<'a> {
    let is_restored = observed.restorers(&cx.spec.id).next().is_some();
    let restored = observed.restored.iter().filter(move |_| is_restored);
    let parts = observed
        .parts_of(cx.spec.owner)
        .filter_map(|part| part.digest);
    parts.chain(restored.flat_map(|restored| restored.digests.iter().copied()))
}

/// Whether the item would change what its own tenant has. A repair does not, and neither does the
/// first write for a namespace's new tenant.
fn replaces(cx: &Context, wanted: &Wanted, observed: &Observed) -> bool {
    let item = &wanted.item;
    let has_moved = |part| {
        cx.spec.home(&cx.cluster, &item.key, Some(part)) == Home::Moved
            || cx.is_reassigned(&item.key, Some(part))
    };
    applied(cx, observed).all(|digest| digest != item.content.digest)
        && !wanted.is_intact(&cx.spec, observed)
        && (item.key.namespace.is_empty() || !observed.parts_of(cx.spec.owner).any(has_moved))
}

impl Rollout {
    /// Takes in a target's plan, or with `present` false takes it back.
    pub(super) fn count(&mut self, cx: &Context, plan: &TargetPlan, present: bool) {
        for item in plan
            .items
            .iter()
            .filter(|item| item.content.credential.is_some())
        {
            self.checks.count(cx, item, present);
            self.expiries.count(item, present);
        }
    }

    /// The approvals that still have something to release. One that stayed beyond that would let
    /// the same mistake through another time.
    pub fn unspent_approvals(&self, cx: &Context, entries: &Entries) -> Vec<Id> {
        let mut approvals = cx.resource.approved_changes.clone();
        if approvals.is_empty() {
            return approvals;
        }
        // By the ID of each wanted value: whether any replica lacks it.
        let mut is_lacking = HashMap::new();
        for (_, entry) in entries.iter() {
            for wanted in entry.wanted() {
                let lacks = !wanted.skipped
                    && !(entry.sight.observed()).is_some_and(|it| wanted.is_intact(&cx.spec, it));
                if let Some(id) = approval_of(&wanted.item) {
                    *is_lacking.entry(id).or_default() |= lacks;
                }
            }
        }
        let is_blind = cx.targets.plans().any(|plan| !plan.unread.is_empty());
        let stage = self.stages.record().unwrap_or(cx.resource.records.rollout);
        approvals.retain(|id| match is_lacking.get(id) {
            _ if id.is_of_a_stage() => stage.is_some_and(|stage| stage.id == *id),
            Some(is_lacking) => *is_lacking,
            None => is_blind,
        });
        approvals
    }

    pub(super) fn stops(&self, cx: &Context, entry: &Entry, wanted: &Wanted) -> Option<Barred> {
        let content = &wanted.item.content;
        let is_guarded = content.credential.is_some() || cx.spec.rollout.last_stage() > 0;
        entry
            .sight
            .observed()
            .filter(|it| is_guarded && replaces(cx, wanted, it))?;
        if let Some(credential) = content
            .credential
            .as_ref()
            .filter(|it| !cx.resource.approves(it.id))
        {
            let verdict = match credential.flaw(cx.now.time_of_day) {
                Some(flaw) => Ok(Err(flaw.into())),
                None => self.checks.verdict(cx, &wanted.item),
            };
            match verdict {
                Err(wait) => return Some(Barred::Be(State::Waiting(wait))),
                Ok(Ok(())) => {}
                Ok(Err(cause)) => return Some(Barred::Refuse(refusal(cx, credential.id, &cause))),
            }
        }
        self.stages.stops(cx, entry).map(Barred::Be)
    }
}

/// What would let the item through if it were held. Only a Secret can be.
fn approval_of(Item { key, content, .. }: &Item) -> Option<Id> {
    let of_lost_type = || {
        let is_plain = key.group_kind.is_secret() && content.has_payload();
        is_plain.then(|| Id::of_value(Digest::of(&[key.name.as_bytes()]), 0))
    };
    (content.credential.as_ref().map(|it| it.id)).or_else(of_lost_type)
}

fn refusal(cx: &Context, id: Id, cause: &str) -> Failure {
    let command = id.after(&cx.spec.id.command("approve"));
    let why = format_args!(
        "the copy keeps its value, because {cause}; mend the source, or send it all the same with {command}"
    );
    Failure::new(Reason::BadValue, why)
}

/// What to answer if the object turns out to be a pull secret or a TLS Secret, and the item is a
/// Secret of another type. A watch of metadata does not show a type, so only a worker can tell.
pub(super) fn loss_of_type(cx: &Context, wanted: &Wanted, observed: &Observed) -> Option<Failure> {
    let id = approval_of(&wanted.item).filter(|_| wanted.item.content.credential.is_none())?;
    (!cx.resource.approves(id) && replaces(cx, wanted, observed)).then(|| {
        refusal(
            cx,
            id,
            "the new one lacks the type of a pull secret or a TLS Secret",
        )
    })
}

/// An item as its owner knows it: by its source, or else by its place in the spec.
fn source_of(item: &Item) -> Name {
    item.content
        .source()
        .map_or_else(|| format!("item {}", item.origin).into(), Into::into)
}
