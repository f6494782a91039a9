//! The decision itself.
//!
//! # Guarantees
//!
//! - An intact object needs no step.
//! - [`Step::Delete`] needs our proof that we created the object, no other claim on it, no
//!   resource that could take it over, and every resource having planned what we have seen.

use super::{
    foreign,
    job::{Remedy, TakeOver},
    ownership,
    prune::{Prune, Wait},
    rivalry::{self, Settlement},
    situation::{Seen, Situation},
    verdict::Hold,
    wanted::{Want, Wanted, silent_claimants},
};
use crate::{
    model::{Failure, Reason, ResourceId, observed::Observed},
    plan::item::Guard,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing can be done now. What is not in place is backing off.
    Rest,
    /// The object is neither wanted nor ours.
    Forget,
    Read,
    /// Evaluates the condition of `wanted[item]`.
    Check(usize),
    /// Applies `wanted[item]`.
    Apply {
        item: usize,
        guard: Guard,
        force: bool,
        created: bool,
    },
    /// `wanted[item]` cannot be applied. Without `retry`, only a change that we will see can help.
    Refuse {
        item: usize,
        failure: Failure,
        retry: bool,
    },
    TakeOver(TakeOver),
    /// Removes the fields of one manager.
    Withdraw {
        manager: Box<str>,
        if_invalid: Remedy,
    },
    Delete,
    /// Removes our marks, and leaves the content.
    Disown,
    Wait(Wait),
    /// A part, or the source that it came from, is unwanted but stays.
    Keep(Prune),
    /// A part would be removed, but that waits for a person.
    Hold(Hold),
    /// The object is unwanted, but stays for this resource, which cannot write it yet.
    KeepFor(ResourceId),
}

pub fn decide(situation: &Situation) -> Step {
    match situation.seen {
        Seen::NeedsRead => Step::Read,
        Seen::Absent if situation.wanted.is_empty() => Step::Forget,
        Seen::Present(observed) if situation.wanted.is_empty() => situation.release(observed),
        Seen::Absent => situation.converge(None),
        Seen::Present(observed) => situation.converge(Some(observed)),
    }
}

impl Situation<'_> {
    /// The step for an object that is wanted.
    fn converge(&self, observed: Option<&Observed>) -> Step {
        let (spec, key) = (self.spec, self.key);
        let is_skipped = |wanted: &Wanted| wanted.skipped && wanted.is_checked_on(observed);
        let due = || {
            self.appliers()
                .filter(|(_, wanted)| !wanted.backing_off && !is_skipped(wanted))
        };
        let refuse = |failure, retry| {
            due().next().map_or(Step::Rest, |(item, _)| Step::Refuse {
                item,
                failure,
                retry,
            })
        };
        // A global resource that has stopped wanting its object has yet to delete it.
        let mut claims = observed.iter().flat_map(|observed| &observed.claims);
        let creator = claims
            .find(|claim| claim.created && claim.resource.is_global() && !spec.id.is_global());
        let global = self.global_owner().map(|want| &want.rank.id);
        if let Some(global) = global.or(creator.map(|claim| &claim.resource)) {
            // Whether a condition was evaluated before that was known is a matter of chance.
            let mut open = self.appliers().filter(|(_, wanted)| !wanted.backing_off);
            return open.next().map_or(Step::Rest, |(item, _)| Step::Refuse {
                item,
                failure: Failure::new(
                    Reason::NotOurs,
                    format_args!("{key} is managed by {global}"),
                ),
                retry: false,
            });
        }
        let unchecked = due().find(|(_, wanted)| {
            spec.policy_of(&wanted.item).condition.is_some()
                && !wanted.is_checked_on(observed)
                && !observed.is_some_and(|observed| wanted.is_intact(spec, observed))
        });
        if let Some((item, _)) = unchecked {
            // Another tenant's part must not wait for a condition that cannot be evaluated yet.
            let eviction = observed.filter(|_| self.blocked).and_then(|observed| {
                Some(self.hold_still(
                    observed,
                    observed.claim_of(&spec.id)?.created,
                    Step::Check(item),
                ))
            });
            return eviction.unwrap_or(Step::Check(item));
        }
        let Some(observed) = observed else {
            return due()
                .next()
                .map_or(Step::Rest, |(item, _)| self.create(item));
        };
        if observed.claim_of(&spec.id).is_none()
            && self.appliers().all(|(_, wanted)| is_skipped(wanted))
        {
            return Step::Rest;
        }
        if observed.terminating {
            let why = format!("{key} is being deleted, and waits for its finalizers");
            return refuse(Failure::new(Reason::Terminating, why), true);
        }
        let created = match ownership::standing(self, observed) {
            Ok(created) => created,
            Err(failure) => return refuse(failure, true),
        };
        let take_over = match foreign::take_over(self, observed) {
            Ok(foreign) => foreign.or_else(|| ownership::take_over(self, observed, created)),
            Err(failure) => return self.hold_still(observed, created, refuse(failure, true)),
        };
        let step = if let Some(take_over) = take_over.clone().filter(|_| self.blocked) {
            self.hold_still(observed, created, Step::TakeOver(take_over))
        } else if let Some(take_over) = take_over {
            Step::TakeOver(take_over)
        } else if let Some((item, wanted)) =
            due().find(|(_, wanted)| !wanted.is_intact(spec, observed))
        {
            if let Some((_, why)) = self
                .postponed
                .iter()
                .find(|(token, _)| *token == wanted.item.token)
            {
                return Step::Keep(why.clone());
            }
            // The apply would have replaced another tenant's part, which must not wait with it.
            let eviction = self.blocked.then(|| self.tidy(observed, created));
            eviction
                .filter(|step| !matches!(step, Step::Rest | Step::TakeOver(TakeOver::Policy(_))))
                .or_else(|| self.make_way(observed, wanted))
                .unwrap_or_else(|| self.apply(observed, item, created))
        } else {
            self.tidy(observed, created)
        };
        let needs_plans = || {
            !spec.id.is_global()
                || silent_claimants(&spec.id, observed, self.rivals)
                    .next()
                    .is_some()
        };
        let is_a_step = !matches!(step, Step::Rest | Step::Keep(_));
        self.once_settled(is_a_step && !self.settled && needs_plans(), step)
    }

    /// While the object cannot be written, only what a previous tenant left is acted on.
    fn hold_still(&self, observed: &Observed, created: bool, refusal: Step) -> Step {
        let evicts = self
            .leftovers
            .iter()
            .any(|leftover| leftover.prune == Prune::Evict);
        // A field that another resource has disowned would outlast our part, if we share it.
        let inherit = || ownership::inherit_disowned(self, observed).map(Step::TakeOver);
        let eviction = evicts.then(|| inherit().unwrap_or_else(|| self.tidy(observed, created)));
        eviction
            .filter(|step| {
                !matches!(
                    step,
                    Step::Rest | Step::Keep(_) | Step::TakeOver(TakeOver::Policy(_))
                )
            })
            .unwrap_or(refusal)
    }

    /// The first write fixes what is immutable, such as a Secret's type. So an item that has only
    /// metadata leaves it to a rival that has more, unless that may be waiting for us.
    fn create(&self, item: usize) -> Step {
        let is_bare = !self.wanted[item].item.content.has_payload();
        let has_more =
            |rival: &Want| rival.has_payload && !rival.stalled && rival.rank.depends_on.is_empty();
        if rivalry::dependency_goes_first(self, None)
            || is_bare && !self.blocked && self.next_owners().any(has_more)
        {
            return Step::Wait(Wait::Rival);
        }
        let create = Step::Apply {
            item,
            guard: Guard::Absent,
            force: false,
            created: !self.key.is_default_account(),
        };
        self.once_settled(is_bare || !self.spec.id.is_global(), create)
    }

    fn apply(&self, observed: &Observed, item: usize, created: bool) -> Step {
        if rivalry::dependency_goes_first(self, Some(observed)) {
            return Step::Wait(Wait::Rival);
        }
        let wanted = &self.wanted[item];
        let guard = Guard::Same {
            uid: observed.uid.clone(),
            version: Some(observed.version.clone()),
        };
        let apply = |force| Step::Apply {
            item,
            guard,
            force,
            created,
        };
        let refuse = |failure, retry| Step::Refuse {
            item,
            failure,
            retry,
        };
        let Some(conflict) = wanted
            .conflict
            .as_ref()
            .filter(|conflict| conflict.version == observed.version)
        else {
            // With a contender, the server is first asked who holds what.
            let contended = !self.rivals.is_empty() || self.appliers().nth(1).is_some();
            return apply(!contended && (created || self.spec.policy_of(&wanted.item).force));
        };
        match rivalry::settle(self, observed, wanted, conflict, created) {
            Settlement::Force => apply(true),
            Settlement::Wait => Step::Wait(Wait::Rival),
            Settlement::LoseToRival(failure) => self.once_settled(true, refuse(failure, false)),
            Settlement::LoseToOwner(failure) => refuse(failure, true),
        }
    }

    pub(super) fn once_settled(&self, needed: bool, step: Step) -> Step {
        if needed && !self.settled {
            Step::Wait(Wait::Barrier)
        } else {
            step
        }
    }
}
