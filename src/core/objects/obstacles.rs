//! What a step that has been decided must still wait for.

use super::{leftovers, notice::Notice, review::Review};
use crate::{
    aggregate::{Entry, State, Trouble},
    decide::{
        Keep, Step, Wait,
        job::{JobError, TakeOver},
    },
    model::{Cause, Change, Failure, Reason, Trigger, observed::Part},
    plan::Home,
};

impl Review<'_> {
    pub(super) fn dependency(&self) -> Wait {
        Wait::Dependency(self.cx.place_of(self.key).into())
    }

    pub(super) fn dependency_has_failed(&self) -> bool {
        matches!(
            self.cx.unready_dependency(self.key),
            Some((_, Trouble::Failed))
        )
    }

    pub(super) fn blocked(&mut self) -> State {
        self.waits.push(self.dependency());
        State::Blocked
    }

    /// What keeps a step from being taken.
    pub(super) fn obstacle(&mut self, step: &Step, entry: &mut Entry) -> Option<State> {
        let (cx, key) = (self.cx, self.key);
        let is_reassigned = |part: Option<&Part>| cx.is_reassigned(key, part);
        // Another tenant's namespace loses the part whatever the account or the cordon.
        let is_forced = self.evicts(step, entry, is_reassigned)
            || *step == Step::Read && leftovers::parts(cx, entry).any(is_reassigned);
        // A cordon stops writes alone. Rivals and commands go by what the reads find.
        let only_looks = matches!(step, Step::Read | Step::Check(_));
        if cx.account.is_err() && !is_forced {
            return Some(State::Kept(Keep::Unusable));
        } else if cx.is_cordoned() && !is_forced && !only_looks {
            return Some(State::Waiting(Wait::Uncordon));
        } else if matches!(step, Step::Read | Step::Hold(_)) {
            return None;
        }
        // Nothing is written from a plan whose input is known to have changed.
        let mut targets = entry.wanted().iter().map(|wanted| &wanted.item.target);
        if let Some(target) = targets.find(|target| cx.targets.is_dirty(target)) {
            self.notices.extend(
                entry
                    .cause
                    .as_deref()
                    .is_some_and(Cause::is_urgent)
                    .then(|| Notice::Hurry(target.clone())),
            );
            return Some(State::Waiting(Wait::Target(target.clone())));
        }

        let selected = entry.is_wanted() || cx.targets.plan(&key.namespace).is_some();
        if selected
            && !cx.spec.depends_on.is_empty()
            && !cx.resource.deleting
            && *step != Step::TakeOver(TakeOver::DisownedFields)
            && !self.evicts(step, entry, |part| {
                cx.spec.home(&cx.cluster, key, part) == Home::Moved
            })
        {
            // A leftover waits for no dependency once its target is deselected.
            self.waits
                .extend((!entry.is_wanted()).then(|| Wait::Target(key.namespace.clone())));
            match cx.unready_dependency(key) {
                _ if !self.settled => return Some(State::Waiting(Wait::Barrier)),
                Some((_, Trouble::Pending)) => return Some(State::Waiting(self.dependency())),
                // A condition that is false leaves no work for the dependency to stop.
                Some((_, Trouble::Failed)) if !matches!(step, Step::Check(_)) => {
                    return Some(self.blocked());
                }
                _ => {}
            }
        }
        let unrecorded = match step {
            _ if cx.resource.deleting => cx.is_orphaning() && !cx.resource.records.orphan,
            Step::Apply { .. } | Step::TakeOver(_) => !cx.is_recorded(&key.group_kind),
            _ => false,
        };
        unrecorded.then_some(State::Waiting(Wait::Recorded))
    }

    /// Whether the step takes away a part that `is_foreign`.
    fn evicts(
        &self,
        step: &Step,
        entry: &Entry,
        is_foreign: impl Fn(Option<&Part>) -> bool,
    ) -> bool {
        let mut parts = leftovers::parts(self.cx, entry);
        match step {
            Step::Delete => parts.any(is_foreign),
            Step::Withdraw { manager, .. } => parts
                .any(|part| part.is_some_and(|part| part.manager == *manager) && is_foreign(part)),
            // These come just before a removal.
            Step::TakeOver(TakeOver::DisownedFields | TakeOver::FromCapsule(None)) => {
                parts.any(is_foreign)
            }
            _ => false,
        }
    }

    /// Output that was rendered from the object itself is applied to that very version, or an
    /// edit would be undone and a deleted object brought back.
    pub(super) fn check_input(
        &mut self,
        step: Step,
        item: usize,
        entry: &mut Entry,
    ) -> Option<Step> {
        let target = entry.wanted()[item].item.target.clone();
        let read = self
            .cx
            .targets
            .plan(&target)
            .and_then(|plan| plan.version_read(self.key));
        let present = entry.sight.observed().map(|observed| &observed.version);
        if read.is_none_or(|read| read == present) {
            return Some(step);
        } else if entry.jobs() == 0 {
            return Some(Step::Read);
        }
        let failure = Failure::new(
            Reason::InputChanged,
            "the object keeps changing after the template has read it",
        );
        entry.refuse_for_now(
            item,
            &JobError {
                transient: true,
                ..failure.into()
            },
            self.cx.now,
        );
        self.notices.push(Notice::Replan(
            target,
            Change::own(Trigger::Retry, self.cx.now.at).about(self.key),
        ));
        None
    }
}
