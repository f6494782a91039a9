//! The reconcilers of all tenants take turns on two threads, so no number of them can take more.
//!
//! Each tenant has one place in each line, so tenants alternate however many resources they have.
//! Work that outgrows a short turn is begun again in a long one, where no cheap work waits for it.

use std::{cell::Cell, sync::Arc, time::Duration};

use tokio::sync::OwnedSemaphorePermit;

use super::{tenant::Budget, thread::acquire};
use crate::clock;

/// A turn that lasts this much longer than it may has hung, and the line moves on without it.
const PATIENCE: Duration = Duration::from_secs(10);
/// A tenant that has used this share of its render time rests after each short turn. A whole core for
/// the rest of it would be felt where the API server has the same cores, or the pod has few.
const BUSY: f64 = 0.03;
/// A rest is this many times as long as the work before it.
const REST: u32 = 3;
/// Timers are too coarse for less.
const LEAST_REST: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Short,
    Long,
}

/// The processor time until this is dropped is paid from the tenant's render time. It is read from
/// the thread, so no `await` may come between.
pub struct Turn {
    pub budget: Arc<Budget>,
    pub length: Length,
    began: Duration,
    /// The processor time that it has rested for.
    rested_for: Cell<Duration>,
    _permits: [OwnedSemaphorePermit; 2],
}

impl Budget {
    /// One target may take this long, so that a runaway is refused with most of the budget left.
    pub fn longest_plan(&self) -> Duration {
        self.limits().render_time / 5
    }

    /// A tenant in debt waits until that is paid.
    pub async fn turn(self: Arc<Self>, length: Length) -> Turn {
        let place = acquire(self.places[length as usize].clone()).await;
        let rested_at = Some(*self.rested_at.lock())
            .filter(|at| length == Length::Short && *at > clock::now() + LEAST_REST);
        if let Some(at) = self.render_time.ready_at(0.0).max(rested_at) {
            tokio::time::sleep_until(at.into()).await;
        }
        let thread = self.common.threads[length as usize]
            .take(self.longest_plan() * (1 + REST) + PATIENCE)
            .await;
        Turn {
            budget: self,
            length,
            began: clock::processor_time(),
            rested_for: Cell::default(),
            _permits: [place, thread],
        }
    }
}

impl Turn {
    pub fn used(&self) -> Duration {
        clock::processor_time().saturating_sub(self.began)
    }

    pub fn leave_out(&mut self, time: Duration) {
        self.began += time;
    }

    /// A long render gives way while the platform fans out. It blocks its thread, which is its own.
    /// `used` is the time of the turn so far.
    pub fn give_way(&self, used: Duration) {
        let worked = used.saturating_sub(self.rested_for.get());
        if worked * REST > LEAST_REST {
            self.rested_for.update(|rested_for| rested_for + worked);
            if self.budget.common.pool.is_pressed() {
                clock::block_for(worked * REST);
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (used, budget) = (self.used(), &self.budget);
        budget.render_time.spend(used.as_secs_f64());
        if self.length == Length::Short && budget.render_time.used() > BUSY {
            let mut rested_at = budget.rested_at.lock();
            *rested_at = (clock::now() - used).max(*rested_at) + used * (1 + REST);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream::FuturesUnordered};

    use super::*;
    use crate::budget::budgets_for_tests;

    #[tokio::test(start_paused = true)]
    async fn tenants_alternate_however_many_resources_one_has() {
        let budgets = budgets_for_tests();
        let turn = |tenant: &str| budgets.of(&tenant.into()).turn(Length::Short);
        let mut line: FuturesUnordered<_> = ["a", "a", "a", "a", "b", "c"]
            .map(turn)
            .into_iter()
            .collect();
        let mut order = String::new();
        while let Some(turn) = line.next().await {
            order += &turn.budget.tenant;
            assert!(futures::poll!(line.next()).map(|next| next.is_some()) != true.into());
        }
        assert_eq!(order, "abcaaa");
    }

    #[tokio::test(start_paused = true)]
    async fn a_turn_that_hangs_or_a_debt_holds_up_no_other_tenant_for_good() {
        let budgets = budgets_for_tests();
        let [hung, indebted, other] = ["a", "b", "c"].map(|tenant| budgets.of(&tenant.into()));
        let (_hung, began) = (hung.turn(Length::Short).await, clock::now());
        indebted.render_time.spend(20.0);
        let waited = async |budget: Arc<Budget>| {
            budget.turn(Length::Short).await;
            (clock::now() - began).as_secs()
        };
        assert_eq!(tokio::join!(waited(indebted), waited(other)), (60, 18));
    }
}
