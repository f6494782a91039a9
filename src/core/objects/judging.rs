//! Reviews the objects that are due, and then judges the holds and stages that they come to.

use super::{
    context::Context,
    draw,
    review::{Next, Review},
    tracker::Objects,
};
use crate::{
    aggregate::State,
    decide::{Step, Wait},
    model::ObjectKey,
};

impl Objects {
    /// Looks at every object that has news, or whose time has come.
    pub(crate) fn review_due(&mut self, cx: &Context) {
        self.restart_replanned(cx);
        if self.selectors.follow(cx) {
            self.changed = true;
            self.removals.restate();
            self.wake(&Wait::Approval);
        }
        while let Some(at) = self.next_wait_until().filter(|at| *at <= cx.now.at) {
            self.wake(&Wait::Until(at));
        }
        if self.rollout.checks.take_changed() {
            self.changed = true;
            self.wake(&Wait::Value);
        }
        loop {
            while self.schedule.has_due() {
                for key in self.schedule.take_due() {
                    self.review(cx, &key);
                }
            }
            self.judge_removals(cx);
            self.judge_stages(cx);
            if !self.has_due() {
                break;
            }
        }
    }

    fn judge_stages(&mut self, cx: &Context) {
        let before = self.rollout.stages.record();
        if self.rollout.stages.judge(cx, &self.entries) {
            self.wake(&Wait::Stage);
        }
        self.changed |= before != self.rollout.stages.record();
    }

    fn judge_removals(&mut self, cx: &Context) {
        self.unjudged = false;
        let (removals, is_due) = (&mut self.removals, self.schedule.is_awaited(&Wait::Limit));
        let (before, was_over_limit) = (removals.hold().cloned(), removals.is_over_limit());
        let released = removals.judge(cx, (&self.entries, &self.selectors), is_due);
        let (is_over_limit, any_awaited) = (removals.is_over_limit(), removals.any_awaited());
        self.changed |= before.as_ref() != removals.hold();
        if released || was_over_limit && !is_over_limit {
            self.wake(&Wait::Approval);
        }
        if released || is_over_limit || !any_awaited {
            self.wake(&Wait::Limit);
        }
    }

    /// Queues the object and returns its step, or gives it the state that says why there is none.
    pub(super) fn review(&mut self, cx: &Context, key: &ObjectKey) -> Option<Step> {
        // The outcome says what a job did, and the object is looked at again after it.
        let entry = self.entries.get(key);
        entry.filter(|entry| *entry.state() != State::Running)?;
        let mut review = Review {
            cx,
            past: &self.past,
            siblings: &self.siblings,
            removals: &self.removals,
            selectors: &self.selectors,
            rollout: &self.rollout,
            context_graces: &self.context_graces,
            key,
            line: &self.line,
            settled: false,
            notices: &mut self.notices,
            waits: Vec::new(),
        };
        let next = review.run(&mut self.entries)?;
        review
            .waits
            .into_iter()
            .for_each(|wait| self.wait(wait, key));
        let (state, step) = match next {
            Next::Be(state) => (state, None),
            Next::Take(step) => {
                let entry = self.entries.get(key)?;
                (State::Queued(draw::lane(cx, entry)), Some(step))
            }
            Next::Forget => {
                self.forget(cx, key);
                return None;
            }
        };
        if let State::Waiting(wait) = &state {
            self.unjudged |= *wait == Wait::Limit;
            self.wait(wait.clone(), key);
        }
        self.set(cx, key, state);
        step
    }
}
