//! Time and chance. The engine takes both from here, so that a simulation can repeat a run.

use std::{
    cell::RefCell,
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::model::Now;

thread_local! {
    static JITTER: RefCell<SmallRng> = RefCell::new(SmallRng::from_os_rng());
}

/// Tokio's clock, which a simulation pauses.
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// The present, for the core.
pub fn moment() -> Now {
    Now {
        at: now(),
        jitter: JITTER.with_borrow_mut(|jitter| jitter.random_range(0.8..=1.0)),
    }
}

/// `duration` times a random factor, so that timers that were set together spread out.
pub fn jittered(duration: Duration, factor: RangeInclusive<f64>) -> Duration {
    duration.mul_f64(JITTER.with_borrow_mut(|jitter| jitter.random_range(factor)))
}

#[cfg(test)]
pub fn seed_jitter(seed: u64) {
    JITTER.set(SmallRng::seed_from_u64(seed));
}

/// Runs long work, and lets other tasks move to another thread if the runtime has one.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}
