//! Carries a target's new plan into the ledger.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use super::{context::Context, notice::Notice, targets::Replanned, tracker::Objects};
use crate::{
    aggregate::{Former, State, Trouble},
    decide::{Memory, Wait},
    model::{Effect, ObjectKey, Trigger},
    plan::{Item, TargetPlan},
};

impl Objects {
    /// `vanished_at` is when one of the target's sources last vanished.
    pub(crate) fn retarget(
        &mut self,
        cx: &Context,
        replanned: &Replanned,
        vanished_at: Option<Instant>,
    ) {
        let (name, old, new) = (
            &replanned.name,
            replanned.old.as_ref(),
            cx.targets.plan(&replanned.name),
        );
        self.siblings.forget(name);
        for (plan, present) in [(new, true), (old, false)] {
            plan.inspect(|plan| self.rollout.count(cx, plan, present));
            if let Some(plan) = plan.filter(|plan| !plan.is_complete()) {
                self.entries
                    .tally(&plan.target.namespace_name(), Trouble::Failed, present);
            }
        }
        if let Some(plan) =
            new.filter(|plan| !plan.is_complete() && old.is_none_or(TargetPlan::is_complete))
        {
            self.notices.push(Notice::Changed(
                plan.target.namespace_name(),
                Effect::Failed,
                replanned.change.cause.clone(),
            ));
        }
        // A grace outlasts a restart and other sources' changes, but no change of what is asked for.
        let edited = old.map_or(
            replanned.from_spec && self.past.grace(cx).is_none(),
            |old| old.generation != cx.spec.generation,
        );
        let retargeted = old.is_some_and(|old| {
            new.is_none_or(|new| !cx.spec.treats_alike(&old.target, &new.target))
        });
        let grace_until = vanished_at
            .filter(|_| !edited && !retargeted)
            .map(|at| at + cx.source_grace);

        // Context that is empty after a restart may have been caught between its delete and its create.
        let may_have_vanished = |plan: &&TargetPlan| {
            let mut blocks = plan.found_nothing.iter().map(|(block, _)| *block as usize);
            old.is_none()
                && self.past.generation == Some(cx.spec.generation)
                && blocks.any(|block| cx.spec.has_context(block, Some(plan)))
        };
        let is_ahead = |until: &Instant| *until > cx.now.at;
        let running = self.context_graces.remove(name).filter(is_ahead);
        let context_grace = grace_until.or_else(|| {
            new.filter(may_have_vanished)
                .and_then(|_| self.past.grace(cx))
        });
        if let Some(until) =
            context_grace.filter(|until| is_ahead(until) && cx.spec.has_generators())
        {
            // It is not prolonged, or context that changes all the time would stop every update.
            self.context_graces
                .insert(name.clone(), running.unwrap_or(until));
        }
        for (key, [were, items]) in by_object([old, new]) {
            let (entry, _) = self.entries.open(key);
            // The stored status speaks of the time just before the first plan, and of no later one.
            let was_known = self.past.known.remove(key) && old.is_none();
            if !entry.is_wanted() && entry.sight.memory() == Memory::Nothing && !was_known {
                entry.added_in = replanned.number;
            }
            let differs = entry.want(&were, &items);
            let lifted = entry
                .grace_until
                .take_if(|_| edited || retargeted && differs)
                .is_some();
            let reread = old
                .zip(new)
                .is_some_and(|(old, new)| old.version_read(key) != new.version_read(key));
            if !(differs || lifted || reread && entry.trouble().is_some()) {
                continue;
            }
            if let Some(old) = old.filter(|_| differs && !were.is_empty()) {
                let dropped = were
                    .iter()
                    .filter(|was| items.iter().all(|item| item.token != was.token));
                entry
                    .formers
                    .extend(dropped.map(|was| Former::of(was, old.generation, replanned.number)));
                entry.grace_until = entry.grace_until.max(grace_until);
            }
            let cause = &replanned.change.cause;
            let restart = self.replanned.entry(key.clone()).or_default();
            // An earlier change that is on its way stays the cause, unless this one undoes it.
            let turns = were.is_empty() || items.is_empty();
            let is_on_its_way = matches!(
                entry.state(),
                State::Queued(_) | State::Waiting(_) | State::Blocked | State::Dormant
            ) && (entry.cause.as_ref())
                .is_some_and(|cause| cause.trigger != Trigger::Retry);
            if turns || cause.is_urgent() || !is_on_its_way && restart.cause.is_none() {
                restart.cause = Some(cause.clone());
            }
            restart.target = name.clone();
            restart.differs |= differs;
            restart.in_epoch |= replanned.in_epoch;
        }
        self.wake(&Wait::Target(name.clone()));
        if cx.targets.all_planned() {
            self.wake(&Wait::AllTargets);
        }
    }

    /// Siblings and rivals must see the new work before anything is decided.
    pub(super) fn restart_replanned(&mut self, cx: &Context) {
        for (key, restart) in std::mem::take(&mut self.replanned) {
            let (entry, booking) = self.entries.open(&key);
            entry.wake();
            if restart.differs {
                entry.start_anew();
            }
            let state = match entry.state() {
                State::Running => State::Running,
                _ => State::Waiting(Wait::Target(restart.target)),
            };
            booking.listens = false;
            self.line.unsettle(booking);
            self.schedule.make_due(&key);
            self.set(cx, &key, state);
            if restart.cause.is_some() {
                self.entries.open(&key).0.cause = restart.cause;
            }
            if restart.in_epoch {
                self.entries.join_epoch(&key);
            }
        }
    }
}

/// The items of an old and a new plan, by the object that they are for.
fn by_object(plans: [Option<&TargetPlan>; 2]) -> BTreeMap<&ObjectKey, [Vec<&Arc<Item>>; 2]> {
    let mut objects: BTreeMap<_, [Vec<_>; 2]> = BTreeMap::new();
    for (side, plan) in plans.into_iter().enumerate() {
        for item in plan.iter().flat_map(|plan| &plan.items) {
            objects.entry(&item.key).or_default()[side].push(item);
        }
    }
    objects
}
