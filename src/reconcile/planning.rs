//! Plans the targets that are due, a slice at a time.

use std::time::Duration;

use super::{
    inputs::{InputCache, TargetInputs},
    live::Live,
    meter::{Interruption, Meter},
    spending::Spending,
};
use crate::{
    clock,
    machine::{Event, Machine},
    model::{Change, Trigger},
    objects::Context,
};

/// Short enough that a new namespace is served in the middle of planning ten thousand.
const SLICE: Duration = Duration::from_millis(2);
const TARGETS_PER_SLICE: usize = 64;

/// How long the plans of the present spec take.
#[derive(Default)]
pub(super) struct Planning {
    /// A plan has outgrown a short turn, so the others that are due would too.
    needs_long_turn: bool,
    slowest: Duration,
}

impl Planning {
    /// Whether the next slice may take seconds. A tenant's is cut short unless this says so.
    pub fn is_long(&self, cx: &Context<Live>) -> bool {
        if cx.spec.id.is_global() {
            cx.spec.has_generators()
        } else {
            self.needs_long_turn
        }
    }

    pub fn slice(
        &mut self,
        machine: &mut Machine<Live>,
        inputs: &mut InputCache,
        spending: &mut Spending,
    ) {
        let (started, mut span, cx) = (clock::now(), None, machine.context());
        let (handle, resource, now) = (cx.around.handle.clone(), cx.resource.clone(), cx.now.at);
        for _ in (0..TARGETS_PER_SLICE).take_while(|_| clock::now() - started < SLICE) {
            let Some(due) = machine.poll_target() else {
                break;
            };
            if span.as_ref().is_none_or(|(at, _)| *at != due.cause.at) {
                drop(span.take());
                let new =
                    tracing::info_span!(parent: &due.cause.span, "plan", resource = %handle.id);
                span = Some((due.cause.at, new.entered()));
            }
            let meter = Meter::new(&handle, &resource, spending.turn(), self.slowest);
            let may_go_on = |bytes| meter.may_go_on(bytes);
            let mut read = TargetInputs::new(inputs, &due, &may_go_on);
            let plan = machine.render(&due.name, &mut read);
            let (usage, target) = (read.finish(plan.is_some()), due.name);
            match meter.finish() {
                Ok(took) => self.slowest = self.slowest.max(took),
                Err(stop) => {
                    self.needs_long_turn |= stop == Interruption::NeedsLongTurn;
                    machine.handle(Event::Interrupted(target));
                    break;
                }
            }
            if let Some(plan) = plan {
                for item in plan.iter().flat_map(|plan| &plan.items) {
                    if let Some(tracked) = machine.surroundings().kinds.follow(&item.content.kind) {
                        machine.handle(Event::Kind(tracked, Vec::new()));
                    }
                }
                let (again, vanished_at) =
                    (usage.outdated.then(|| target.clone()), usage.vanished_at);
                machine.handle(Event::Planned {
                    target,
                    plan,
                    vanished_at,
                });
                if let Some(target) = again {
                    let change = Change::own(Trigger::Source, now)
                        .about("a source that changed while it was read");
                    machine.handle(Event::Replan(vec![target], change));
                }
            }
            spending.hold(machine.bytes() + inputs.bytes());
        }
        self.needs_long_turn &= !machine.context().targets.all_planned();
    }
}
