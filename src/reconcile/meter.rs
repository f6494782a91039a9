//! Ends the plan of one target when it is outdated, or takes more than its tenant may spend.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use crate::{
    budget::{Charge, Holding, Length, MIB, Turn, exceeded},
    clock,
    index::Handle,
    stored::Resource,
};

/// A plan gets this much even when the budget is used up, and no more in a short turn.
const SHORT: Duration = Duration::from_millis(10);
const SHORT_BYTES: usize = MIB;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interruption {
    /// The resource was edited or deleted.
    Outdated,
    NeedsLongTurn,
    /// The tab has the cause.
    OverBudget,
}

pub(super) struct Meter<'a> {
    handle: &'a Handle,
    resource: &'a Resource,
    allowance: Option<Allowance<'a>>,
    stop: Cell<Option<Interruption>>,
}

struct Allowance<'a> {
    turn: &'a Turn,
    began: Duration,
    time: Duration,
    scratch: RefCell<Charge>,
}

impl<'a> Meter<'a> {
    /// `slowest` is the longest plan of the present spec so far.
    pub fn new(
        handle: &'a Handle,
        resource: &'a Resource,
        turn: Option<&'a Turn>,
        slowest: Duration,
    ) -> Self {
        let allowance = turn.map(|turn| {
            let began = turn.used();
            let left =
                Duration::from_secs_f64(turn.budget.render_time.left()).saturating_sub(began);
            // A resource that works is only slowed when others have used the budget up.
            let proven = if handle.tab.works() {
                2 * slowest
            } else {
                Duration::ZERO
            };
            let time = (left / 2)
                .max(proven)
                .min(turn.budget.longest_plan())
                .max(SHORT);
            Allowance {
                turn,
                began,
                time,
                scratch: RefCell::new(handle.tab.charge(Holding::Memory)),
            }
        });
        Self {
            handle,
            resource,
            allowance,
            stop: Cell::new(None),
        }
    }

    pub fn may_go_on(&self, scratch_bytes: usize) -> bool {
        self.stop
            .update(|stop| stop.or_else(|| self.reason_to_stop(scratch_bytes)));
        self.stop.get().is_none()
    }

    /// Returns how long a tenant's plan took.
    pub fn finish(self) -> Result<Duration, Interruption> {
        let took = || {
            self.allowance
                .as_ref()
                .map_or(Duration::ZERO, Allowance::used)
        };
        self.stop.get().map_or_else(|| Ok(took()), Err)
    }

    fn reason_to_stop(&self, scratch_bytes: usize) -> Option<Interruption> {
        // Work that goes on is not stuck, whatever a tenant's data makes a template do.
        *self.handle.busy_since.lock() = Some(clock::now());
        let (latest, own) = (self.handle.resource.load(), self.resource);
        if self.handle.gone.is_cancelled()
            || latest.generation > own.generation
            || latest.deleting && !own.deleting
        {
            return Some(Interruption::Outdated);
        }
        let allowance = self.allowance.as_ref()?;
        let (used, mut scratch) = (allowance.used(), allowance.scratch.borrow_mut());
        if allowance.turn.length == Length::Long {
            allowance.turn.give_way(allowance.began + used);
        }
        let most = scratch.amount().max(scratch_bytes);
        if allowance.turn.length == Length::Short && (used > SHORT || most > SHORT_BYTES) {
            return Some(Interruption::NeedsLongTurn);
        } else if used > allowance.time {
            let budget = &allowance.turn.budget;
            let what = match allowance.time == budget.longest_plan() {
                true => format!(
                    "one namespace takes more than {:?} to render",
                    allowance.time
                ),
                false => format!(
                    "the tenant's resources take more than {:?} a minute to render",
                    budget.limits().render_time
                ),
            };
            self.handle.tab.refuse(exceeded("tenant-render-time", what));
        }
        (scratch.set(most).is_err() || self.handle.tab.is_refused())
            .then_some(Interruption::OverBudget)
    }
}

impl Allowance<'_> {
    fn used(&self) -> Duration {
        self.turn.used().saturating_sub(self.began)
    }
}
