//! Plans the targets that are due, a slice at a time.

use std::time::{Duration, Instant};

use super::{
    inputs::{InputCache, TargetInputs, Usage},
    live::Live,
    meter::{Meter, Stop},
    search,
    spending::{OBJECT_BYTES, Spending},
};
use crate::{
    attach::Attachment,
    clock,
    model::{Change, Name, Trigger},
    objects::{Context, Objects},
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
    /// The targets that were planned since `take_targets`.
    targets: Vec<Name>,
    /// The ticket of the resource's arrival, and until when at most it is held.
    first: Option<(Change, Instant)>,
    resync_at: Option<Instant>,
    /// A plan has outgrown a short turn, so the others that are due would too.
    needs_long_turn: bool,
    /// The longest plan of the present spec.
    slowest: Duration,
}

impl Planning {
    pub fn new(strip_keys: StripKeys) -> Self {
        Self {
            planner: Planner::new(strip_keys),
            planned: Vec::new(),
            targets: Vec::new(),
            first: None,
            resync_at: None,
            needs_long_turn: false,
            slowest: Duration::ZERO,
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

    pub fn take_targets(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.targets)
    }

    pub fn release_tickets(&mut self, cx: &Context<Live>) {
        self.first
            .take_if(|(_, until)| !cx.is_searching() || *until <= cx.now.at);
        self.planned.clear();
    }

    /// Whether the next slice may take seconds. A tenant's is cut short unless this says so.
    pub fn is_long(&self, cx: &Context<Live>) -> bool {
        if cx.spec.id.is_global() {
            cx.spec.has_generators()
        } else {
            self.needs_long_turn
        }
    }

    pub fn forget_times(&mut self) {
        (self.needs_long_turn, self.slowest) = (false, Duration::ZERO);
    }

    /// An estimate of the resource's memory, apart from its spec and its sources.
    pub fn bytes(
        &self,
        cx: &Context<Live>,
        objects: &Objects,
        attachment: &Attachment,
        inputs: &InputCache,
    ) -> usize {
        self.planner.bytes()
            + inputs.bytes()
            + OBJECT_BYTES
                * (objects.entries().live() + (cx.targets.planned() + attachment.size()) / 4)
    }

    /// Returns the targets that have come or gone, or of which the status has something else to say.
    pub fn slice(
        &mut self,
        cx: &mut Context<Live>,
        (objects, attachment): (&mut Objects, &mut Attachment),
        inputs: &mut InputCache,
        spending: &mut Spending,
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
            let (handle, resource, name) = (
                cx.around.handle.clone(),
                cx.resource.clone(),
                due.name.clone(),
            );
            let meter = Meter::new(&handle, &resource, spending.turn(), self.slowest);
            let may_go_on = |bytes| meter.may_go_on(bytes);
            let mut read = TargetInputs::new(inputs, &due, &may_go_on);
            let plan = cx.plan(&mut self.planner, &name, &mut read);
            let usage = read.finish(plan.is_some());
            match meter.finish() {
                Ok(took) => self.slowest = self.slowest.max(took),
                Err(stop) => {
                    self.needs_long_turn |= stop == Stop::NeedsLongTurn;
                    cx.targets.resume(&name);
                    cx.targets.hurry(&name);
                    break;
                }
            }
            changed.extend(
                plan.and_then(|plan| self.take_in(cx, (objects, attachment), name, plan, usage)),
            );
            spending.hold(self.bytes(cx, objects, attachment, inputs));
        }
        if cx.targets.all_planned() {
            self.needs_long_turn = false;
            self.planner.forget_limits();
        }
        changed
    }

    fn take_in(
        &mut self,
        cx: &mut Context<Live>,
        (objects, attachment): (&mut Objects, &mut Attachment),
        name: Name,
        plan: Option<TargetPlan>,
        usage: Usage,
    ) -> Option<Name> {
        self.targets.push(name.clone());
        for item in plan.iter().flat_map(|plan| &plan.items) {
            let news = cx.around.kinds.follow(&item.content.kind);
            search::note(cx, objects, news, &[]);
        }
        let replanned = cx.targets.finish(&cx.spec, &name, plan)?;
        objects.retarget(cx, &replanned, usage.vanished_at);
        attachment.replanned(cx, &replanned);
        if usage.outdated {
            cx.mark(
                name.clone(),
                &Change::own(Trigger::Source, cx.now.at)
                    .about("a source that changed while it was read"),
            );
        }
        self.planned.push(replanned.change);
        let complaints = |plan: Option<&TargetPlan>| {
            plan.map(|plan| {
                (
                    plan.failures.clone(),
                    plan.clashes.clone(),
                    plan.found_nothing.clone(),
                )
            })
        };
        (complaints(replanned.old.as_ref()) != complaints(cx.targets.plan(&name))).then_some(name)
    }
}
