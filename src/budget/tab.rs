//! What one resource holds of its tenant's budget.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use parking_lot::Mutex;

use super::{MIB, exceeded, tenant::Budget};
use crate::model::Failure;

#[derive(Clone, Copy, PartialEq)]
pub enum Holding {
    Memory,
    Watches,
}

/// A global resource's tab has no budget, and refuses nothing.
#[derive(Default)]
pub struct Tab(Mutex<State>);

#[derive(Default)]
struct State {
    budget: Option<Arc<Budget>>,
    /// By `Holding`.
    held: [usize; 2],
    works: bool,
    /// The first refusal since `take_refusal`.
    refusal: Option<Failure>,
}

/// An amount that is held until this is dropped.
pub struct Charge {
    tab: Arc<Tab>,
    holding: Holding,
    amount: usize,
}

impl Tab {
    pub fn budget(&self) -> Option<Arc<Budget>> {
        self.0.lock().budget.clone()
    }

    /// What the resource holds moves with it, as when its namespace goes to another tenant.
    pub fn assign(&self, budget: Arc<Budget>) {
        let mut state = self.0.lock();
        let old = state.budget.replace(budget.clone());
        for holding in [Holding::Memory, Holding::Watches] {
            let amount = state.held[holding as usize];
            old.iter().for_each(|old| old.count(holding, amount, 0));
            budget.count(holding, 0, amount);
        }
    }

    /// Whether the present spec has been served within the budget.
    pub fn works(&self) -> bool {
        self.0.lock().works
    }

    pub fn set_works(&self, works: bool) {
        self.0.lock().works = works;
    }

    pub fn charge(self: &Arc<Self>, holding: Holding) -> Charge {
        Charge {
            tab: self.clone(),
            holding,
            amount: 0,
        }
    }

    pub fn refuse(&self, failure: Failure) {
        self.0.lock().refusal.get_or_insert(failure);
    }

    pub fn is_refused(&self) -> bool {
        self.0.lock().refusal.is_some()
    }

    pub fn take_refusal(&self) -> Option<Failure> {
        self.0.lock().refusal.take()
    }
}

impl Charge {
    /// Past the budget the amount stays as it was, and the tab keeps the refusal for the
    /// reconciler, which then lets go of what the resource holds.
    pub fn set(&mut self, amount: usize) -> Result<(), Failure> {
        if amount == self.amount {
            return Ok(());
        }
        let state = &mut *self.tab.0.lock();
        let own = state.held[self.holding as usize] - self.amount + amount;
        if let Some(budget) = &state.budget {
            let refusal = amount
                .checked_sub(self.amount)
                .and_then(|more| budget.refusal(self.holding, more, own, state.works));
            if let Some(refusal) = refusal {
                return Err(state.refusal.get_or_insert(refusal).clone());
            }
            budget.count(self.holding, self.amount, amount);
        }
        (state.held[self.holding as usize], self.amount) = (own, amount);
        Ok(())
    }

    pub fn amount(&self) -> usize {
        self.amount
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let _ = self.set(0);
    }
}

/// Small holders may go a quarter past a limit and working ones half, so that what fills a budget
/// fails alone. `own` is the holder's part of `total`.
fn fits(total: usize, limit: usize, own: usize, works: bool) -> bool {
    let extra = match works {
        true => limit / 2,
        false if own <= limit / 64 => limit / 4,
        false => 0,
    };
    total <= limit + extra
}

impl Budget {
    fn count(&self, holding: Holding, old: usize, new: usize) {
        let together = (holding == Holding::Memory).then_some(&self.common.memory);
        for total in together.into_iter().chain([&self.held[holding as usize]]) {
            total.fetch_add(new.wrapping_sub(old), Ordering::Relaxed);
        }
    }

    fn refusal(&self, holding: Holding, more: usize, own: usize, works: bool) -> Option<Failure> {
        let with_more = |total: &AtomicUsize| total.load(Ordering::Relaxed) + more;
        let (limits, tenants) = (self.limits(), with_more(&self.held[holding as usize]));
        let (flag, what) = match holding {
            Holding::Watches if !fits(tenants, limits.watches, own, works) => (
                "tenant-watches",
                format!(
                    "the tenant's resources need more than {} watches",
                    limits.watches
                ),
            ),
            Holding::Memory if !fits(tenants, limits.memory, own, works) => (
                "tenant-memory",
                format!(
                    "the tenant's resources need more than {} MiB of memory",
                    limits.memory / MIB
                ),
            ),
            Holding::Memory
                if !fits(
                    with_more(&self.common.memory),
                    limits.all_tenants_memory,
                    tenants,
                    works,
                ) =>
            {
                (
                    "all-tenants-memory",
                    "the memory for TenantResources is used up".into(),
                )
            }
            _ => return None,
        };
        Some(exceeded(flag, what))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::{Budgets, budgets_for_tests};

    fn memory_of(budgets: &Budgets, tenant: &str) -> Charge {
        let tab = Arc::new(Tab::default());
        tab.assign(budgets.of(&tenant.into()));
        tab.charge(Holding::Memory)
    }

    #[test]
    fn a_full_budget_leaves_room_for_small_and_for_working_resources() {
        let budgets = budgets_for_tests();
        let [mut large, mut next, mut working] = [(); 3].map(|()| memory_of(&budgets, "solar"));
        large.set(64 * MIB).unwrap();
        let refusal = next.set(2 * MIB).unwrap_err();
        assert!(
            refusal
                .message
                .contains("64 MiB of memory (--tenant-memory)"),
            "{refusal}"
        );
        assert_eq!((next.amount(), next.tab.take_refusal()), (0, Some(refusal)));

        let small = std::iter::repeat_with(|| memory_of(&budgets, "solar"));
        let small: Vec<_> = small
            .map_while(|mut charge| charge.set(MIB).ok().map(|()| charge))
            .collect();
        assert_eq!(small.len(), 16);
        working.tab.set_works(true);
        assert!(working.set(16 * MIB).is_ok() && working.set(17 * MIB).is_err());

        drop((large, small));
        next.set(48 * MIB).unwrap();
    }

    #[test]
    fn tenants_together_are_bounded_and_a_small_one_still_fits() {
        let budgets = budgets_for_tests();
        let mut charges = ["a", "b", "c"].map(|tenant| memory_of(&budgets, tenant));
        charges[0].set(64 * MIB).unwrap();
        charges[1].set(64 * MIB).unwrap();
        let refusal = charges[2].set(3 * MIB).unwrap_err();
        assert!(
            refusal.message.contains("--all-tenants-memory"),
            "{refusal}"
        );
        charges[2].set(2 * MIB).unwrap();
    }

    #[test]
    fn what_a_resource_holds_moves_to_its_new_tenant() {
        let budgets = budgets_for_tests();
        let mut moving = memory_of(&budgets, "solar");
        moving.set(40 * MIB).unwrap();
        moving.tab.assign(budgets.of(&"wind".into()));
        assert!(memory_of(&budgets, "solar").set(40 * MIB).is_ok());
        assert!(memory_of(&budgets, "wind").set(40 * MIB).is_err());
        drop(moving);
        assert!(budgets.report().iter().all(|report| report.used == 0.0));
    }
}
