//! Time and chance. The engine takes both from here, so that a simulation can repeat a run.

use std::{
    cell::{Cell, RefCell},
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::model::Now;

thread_local! {
    static JITTER: RefCell<SmallRng> = RefCell::new(SmallRng::from_os_rng());
    /// In a simulation, the time of day at one instant.
    static ORIGIN: Cell<Option<(Instant, Timestamp)>> = const { Cell::new(None) };
    /// In a simulation, the processor time so far.
    static WORKED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// In a simulation, how often a resource's loop has run.
    static PASSES: Cell<u64> = const { Cell::new(0) };
}

/// Tokio's clock, which a simulation pauses.
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

pub fn time_of_day() -> Timestamp {
    ORIGIN
        .get()
        .map_or_else(Timestamp::now, |(instant, time)| time + (now() - instant))
}

fn is_simulated() -> bool {
    cfg!(test) && ORIGIN.get().is_some()
}

/// The processor time of this thread, so that a busy machine uses up no tenant's budget. In a
/// simulation, each reading is a millisecond after the last.
pub fn processor_time() -> Duration {
    if is_simulated() {
        WORKED.set(WORKED.get() + Duration::from_millis(1));
        return WORKED.get();
    }
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

/// Work takes no time on a simulation's clock, so it passes here. Otherwise this does nothing.
pub async fn after_work(took: Duration) {
    if is_simulated() {
        tokio::time::sleep(took).await;
    }
}

/// Blocks this thread, unless it is a simulation's only one.
pub fn block_for(duration: Duration) {
    if !is_simulated() {
        std::thread::sleep(duration);
    }
}

/// The present, for the core.
pub fn moment() -> Now {
    Now {
        at: now(),
        time_of_day: time_of_day(),
        jitter: JITTER.with_borrow_mut(|jitter| jitter.random_range(0.8..=1.0)),
    }
}

/// `duration` times a random factor, so that timers that were set together spread out.
pub fn jittered(duration: Duration, factor: RangeInclusive<f64>) -> Duration {
    duration.mul_f64(JITTER.with_borrow_mut(|jitter| jitter.random_range(factor)))
}

/// Makes this thread's jitter and time of day repeatable.
#[cfg(test)]
pub fn simulate(seed: u64, time_of_day: Timestamp) {
    ORIGIN.set(Some((now(), time_of_day)));
    JITTER.set(SmallRng::seed_from_u64(seed));
}

#[cfg(test)]
pub fn passes() -> u64 {
    PASSES.get()
}

/// A thread can be set aside at any point, while the watches go on. A simulation has one thread,
/// so it sometimes lets a few milliseconds pass here. Otherwise this does nothing.
///
/// Returns the processor time that others used meanwhile, which a real thread would not count.
pub async fn preemption_point() -> Duration {
    let before = WORKED.get();
    if is_simulated() {
        PASSES.set(PASSES.get() + 1);
        let millis = JITTER
            .with_borrow_mut(|jitter| jitter.random_range(0..24_u64))
            .saturating_sub(18);
        if millis > 0 {
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
    }
    WORKED.get() - before
}

/// Runs long work, and lets other tasks move to another thread if the runtime has one.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}
