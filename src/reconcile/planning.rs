//! Plans the targets that are due, a slice at a time.

use std::time::{Duration, Instant};

use super::{
    inputs::{InputCache, TargetInputs},
    live::Live,
    search,
};
use crate::{
    clock,
    model::{Change, Name, Trigger},
    objects::{Context, Due, Objects},
    plan::{Planner, StripKeys, TargetPlan},
};

/// Short enough that a new namespace is served in the middle of planning ten thousand.
const SLICE: Duration = Duration::from_millis(2);
const TARGETS_PER_SLICE: usize = 64;
/// Every resource's deletes wait for a ticket, so a search that hangs must not hold one for ever.
const LONGEST_SEARCH: Duration = Duration::from_secs(10);

pub(super) struct Planning {
    planner: Planner,
    /// Changes that are planned. Their tickets are held until others can see what came of them.
    planned: Vec<Change>,
    /// The ticket of the resource's arrival, and until when at most it is held.
    first: Option<(Change, Instant)>,
    resync_at: Option<Instant>,
}

impl Planning {
    pub fn new(strip_keys: StripKeys) -> Self {
        Self {
            planner: Planner::new(strip_keys),
            planned: Vec::new(),
            first: None,
            resync_at: None,
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.first
            .iter()
            .map(|(_, until)| *until)
            .chain(self.resync_at)
            .min()
    }

    pub fn is_resync_due(&self, now: Instant) -> bool {
        self.resync_at.is_some_and(|at| at <= now)
    }

    /// After a restart, what a resource keeps is known only once its replicas are found. Until then
    /// a rival must not take its claims for given up.
    pub fn hold_while_searching(&mut self, cx: &Context<Live>, first: Change) {
        self.first = cx
            .is_searching()
            .then(|| (first, cx.now.at + LONGEST_SEARCH));
    }

    /// Has every target planned again, and every replica that no watch covers read again.
    pub fn resync(&mut self, cx: &mut Context<Live>, objects: &mut Objects, change: &Change) {
        self.planner.forget_limits();
        self.planned.push(change.clone());
        cx.mark_all(change, true);
        objects.poll(cx);
        let period = cx.spec.resync.filter(|_| !cx.is_cordoned());
        self.resync_at =
            period.and_then(|period| cx.now.at.checked_add(clock::jittered(period, 1.0..=1.1)));
    }

    pub fn release_tickets(&mut self, cx: &Context<Live>) {
        self.first
            .take_if(|(_, until)| !cx.is_searching() || *until <= cx.now.at);
        self.planned.clear();
    }

    /// Returns the targets whose failures or clashes have changed.
    pub fn slice(
        &mut self,
        cx: &mut Context<Live>,
        objects: &mut Objects,
        inputs: &mut InputCache,
    ) -> Vec<Name> {
        let (started, mut span, mut changed) = (clock::now(), None, Vec::new());
        for _ in (0..TARGETS_PER_SLICE).take_while(|_| clock::now() - started < SLICE) {
            let Some(due) = cx.targets.next_due() else {
                break;
            };
            if span.as_ref().is_none_or(|(at, _)| *at != due.cause.at) {
                drop(span.take());
                span = Some((
                    due.cause.at,
                    tracing::info_span!(parent: &due.cause.span, "plan", resource = %cx.spec.id)
                        .entered(),
                ));
            }
            changed.extend(self.plan(cx, objects, inputs, due));
        }
        if cx.targets.all_planned() {
            self.planner.forget_limits();
        }
        changed
    }

    fn plan(
        &mut self,
        cx: &mut Context<Live>,
        objects: &mut Objects,
        inputs: &mut InputCache,
        due: Due,
    ) -> Option<Name> {
        let mut inputs = TargetInputs::new(inputs, &due);
        let plan = cx.plan(&mut self.planner, &due.name, &mut inputs);
        let (usage, plan) = (inputs.finish(), plan?);
        for item in plan.iter().flat_map(|plan| &plan.items) {
            let news = cx.around.kinds.follow(&item.content.kind);
            search::note(cx, objects, news, &[]);
        }
        let replanned = cx.targets.finish(&cx.spec, &due.name, plan)?;
        objects.retarget(cx, &replanned, usage.vanished_at);
        if usage.outdated {
            cx.mark(due.name.clone(), &Change::own(Trigger::Source, cx.now.at));
        }
        self.planned.push(replanned.change);
        let complaints = |plan: Option<&TargetPlan>| {
            plan.map(|plan| (plan.failures.clone(), plan.clashes.clone()))
                .unwrap_or_default()
        };
        (complaints(replanned.old.as_ref()) != complaints(cx.targets.plan(&due.name)))
            .then_some(due.name)
    }
}
