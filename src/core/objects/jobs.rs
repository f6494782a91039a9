//! Hands out jobs, and takes in their outcomes.

use std::sync::Arc;

use super::{context::Context, draw, notice::Notice, tracker::Objects};
use crate::{
    aggregate::{Lane, State},
    decide::{
        Wait,
        job::{Job, Outcome, Purpose},
    },
    model::{Cause, Change, Effect, ObjectKey, Trigger},
};

/// A job, the change that it answers, and the caller's right to write the object.
pub struct Drawn<T> {
    pub job: Job,
    pub cause: Arc<Cause>,
    pub turn: T,
}

impl Objects {
    pub(crate) fn has_work_in(&self, lane: Lane) -> bool {
        self.line.first_in(lane).is_some()
    }

    /// The first job of a lane. It is decided now, so it is never an outdated one. `take_turn`
    /// gives `None` while another resource has a job in flight for the object.
    pub(crate) fn draw<T>(
        &mut self,
        cx: &Context,
        lane: Lane,
        take_turn: impl Fn(&ObjectKey) -> Option<T>,
    ) -> Option<Drawn<T>> {
        loop {
            let key = self.line.first_in(lane)?.clone();
            let Some(step) = self.review(cx, &key) else {
                continue;
            };
            let (entry, _) = self.entries.get_mut(&key)?;
            let wait = if let Some(target) = draw::outdated_target(cx, entry) {
                self.notices.push(Notice::Replan(
                    target.clone(),
                    Change::own(Trigger::Namespace, cx.now.at)
                        .about(format_args!("Namespace {target}")),
                ));
                Wait::Target(target.clone())
            } else if let Some(failure) = draw::going_in_circles(entry) {
                entry.merge(
                    &cx.spec,
                    Purpose::TakeOver,
                    Outcome::Failed(failure.into()),
                    cx.now,
                );
                self.set(cx, &key, State::Idle);
                continue;
            } else if let Some((turn, job)) = take_turn(&key).zip(draw::job(cx, &key, entry, step))
            {
                entry.count_job();
                let cause = entry
                    .cause
                    .clone()
                    .unwrap_or_else(|| draw::unplanned_cause(cx, &key, entry));
                self.set(cx, &key, State::Running);
                self.running += 1;
                return Some(Drawn { job, cause, turn });
            } else {
                Wait::Until(cx.now.at + draw::pause_for_turn(cx, &key))
            };
            self.wait(wait.clone(), &key);
            self.set(cx, &key, State::Waiting(wait));
        }
    }

    /// Takes in the outcome of a job that was drawn for `cause`.
    pub(crate) fn merge(
        &mut self,
        cx: &Context,
        key: &ObjectKey,
        purpose: Purpose,
        outcome: Outcome,
        cause: Arc<Cause>,
    ) {
        self.running -= 1;
        let Some((entry, _)) = self.entries.get_mut(key) else {
            return;
        };
        if let Some(mut effect) = draw::effect(cx, entry, purpose, &outcome) {
            let notices = &mut self.notices;
            if effect == Effect::Removed && !entry.is_wanted() {
                self.removals.note_removed(cx, key);
                notices.push(Notice::Removed(key.clone(), cause.trigger));
            }
            if effect == Effect::Disowned && cx.spares(key, entry) {
                effect = Effect::Spared;
                notices.push(Notice::Spared(key.clone()));
            }
            notices.push(Notice::Changed(
                key.namespace.clone(),
                effect,
                cause.clone(),
            ));
        }
        match &outcome {
            Outcome::Failed(_) => {
                entry.cause = Some(cause);
                self.notices.push(Notice::Failed(key.clone()));
            }
            Outcome::SourceFound(exists) => {
                draw::copies(cx, entry).for_each(|part| self.selectors.note_source(part, *exists))
            }
            Outcome::Abandoned(_, failure) => self
                .notices
                .push(Notice::Abandoned(key.clone(), failure.clone())),
            _ => {}
        }
        entry.merge(&cx.spec, purpose, outcome, cx.now);
        self.set(cx, key, State::Waiting(Wait::Until(cx.now.at)));
        self.schedule.make_due(key);
    }
}
