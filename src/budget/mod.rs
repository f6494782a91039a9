//! What the `TenantResource`s of one tenant may spend together. Global resources have no budget.
//!
//! | Part | Job |
//! |---|---|
//! | `tenant` | one tenant's budget, and the list of all |
//! | `rate` | what is spent and comes back with time: render time, retries, status writes, Events |
//! | `tab` | what one resource holds until it lets go: memory and watches |
//! | `turn`, `thread` | the two threads that all tenants' reconcilers take turns on |
//!
//! The pool shares out its own slots.

mod rate;
mod tab;
mod tenant;
mod thread;
mod turn;

use std::time::Duration;

pub use tab::{Charge, Holding, Tab};
pub use tenant::{Budget, Budgets};
pub use turn::{Length, Turn};

use crate::{
    model::{Failure, Reason},
    stored::ready::Lead,
};

pub const MIB: usize = 1 << 20;

/// Each is for one tenant, and each rate is per minute.
#[derive(Clone, Debug)]
pub struct Limits {
    pub memory: usize,
    pub all_tenants_memory: usize,
    pub watches: usize,
    pub render_time: Duration,
    pub retries: u32,
    pub status_writes: u32,
    pub events: u32,
}

/// Names the flag, since only the platform can raise it, and no figure of another tenant.
pub fn exceeded(flag: &str, what: impl std::fmt::Display) -> Failure {
    Lead::OverBudget.before(&Failure::new(
        Reason::OverBudget,
        format_args!("{what} (--{flag}); its replicas stay as they are"),
    ))
}

#[cfg(test)]
fn budgets_for_tests() -> Budgets {
    let limits = Limits {
        memory: 64 * MIB,
        all_tenants_memory: 128 * MIB,
        watches: 64,
        render_time: Duration::from_secs(10),
        retries: 60,
        status_writes: 60,
        events: 60,
    };
    Budgets::new(limits, crate::worker::Pool::new(4, None))
}
