//! Time, as the caller hands it in.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub at: Instant,
    pub time_of_day: jiff::Timestamp,
    /// A random factor a little below one, so that retries spread out.
    pub jitter: f64,
}

impl Now {
    /// Doubles with each attempt, from a quarter of a second up to `cap`.
    pub fn back_off(&self, attempt: u32, cap: Duration) -> Duration {
        let doubled = Duration::from_millis(250) * 2_u32.pow(attempt.saturating_sub(1).min(12));
        doubled.min(cap).mul_f64(self.jitter)
    }
}
