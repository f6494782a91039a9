//! The reconcilers of all tenants take turns on two threads, so no number of them can take more.
//!
//! Each tenant has one place in each line, so tenants alternate however many resources they have.
//! Work that outgrows a short turn is begun again in a long one, where no cheap work waits for it.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::tenant::Budget;
use crate::clock;

/// A turn that lasts this much longer than it may has hung, and the line moves on without it.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Short,
    Long,
}

pub(super) struct Thread {
    first_in_line: Arc<Semaphore>,
    free: ArcSwap<Semaphore>,
}

/// The processor time until this is dropped is paid from the tenant's render time. It is read from
/// the thread, so no `await` may come between.
pub struct Turn {
    pub budget: Arc<Budget>,
    pub length: Length,
    began: Duration,
    _permits: [OwnedSemaphorePermit; 2],
}

async fn acquire(semaphore: Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.acquire_owned().await.expect("it is never closed")
}

impl Default for Thread {
    fn default() -> Self {
        Self {
            first_in_line: Arc::new(Semaphore::new(1)),
            free: ArcSwap::from_pointee(Semaphore::new(1)),
        }
    }
}

impl Thread {
    async fn take(&self, patience: Duration) -> OwnedSemaphorePermit {
        let _first = acquire(self.first_in_line.clone()).await;
        loop {
            match tokio::time::timeout(patience, acquire(self.free.load_full())).await {
                Ok(permit) => return permit,
                Err(_) => self.free.store(Arc::new(Semaphore::new(1))),
            }
        }
    }
}

impl Budget {
    /// One target may take this long, so that a runaway is refused with most of the budget left.
    pub fn longest_plan(&self) -> Duration {
        self.limits().render_time / 5
    }

    /// A tenant in debt waits until that is paid.
    pub async fn turn(self: Arc<Self>, length: Length) -> Turn {
        let place = acquire(self.places[length as usize].clone()).await;
        if let Some(paid_at) = self.render_time.ready_at(0.0) {
            tokio::time::sleep_until(paid_at.into()).await;
        }
        let thread = self.common.threads[length as usize]
            .take(self.longest_plan() + PATIENCE)
            .await;
        Turn {
            budget: self,
            length,
            began: clock::processor_time(),
            _permits: [place, thread],
        }
    }
}

impl Turn {
    pub fn used(&self) -> Duration {
        clock::processor_time().saturating_sub(self.began)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.budget.render_time.spend(self.used().as_secs_f64());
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
        assert_eq!(tokio::join!(waited(indebted), waited(other)), (60, 12));
    }
}
