//! An amount per minute. Up to a minute's worth can be saved up.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::clock;

const PERIOD: Duration = Duration::from_secs(60);

pub struct Rate {
    limit: f64,
    /// When all that was spent will have come back.
    full_at: Mutex<Instant>,
}

impl Rate {
    pub fn new(limit: f64) -> Self {
        Self {
            limit,
            full_at: Mutex::new(clock::now()),
        }
    }

    /// Work is paid for afterwards, so this may leave a debt.
    pub fn spend(&self, amount: f64) {
        let now = clock::now();
        let mut full_at = self.full_at.lock();
        *full_at = now.max(*full_at) + PERIOD.mul_f64(amount / self.limit);
    }

    /// The share of the limit that is spent. In debt it is above one.
    pub fn used(&self) -> f64 {
        self.full_at
            .lock()
            .saturating_duration_since(clock::now())
            .div_duration_f64(PERIOD)
    }

    pub fn left(&self) -> f64 {
        (1.0 - self.used()).max(0.0) * self.limit
    }

    /// When `margin` will be left, or half the limit if that is less. `None` if it is now.
    ///
    /// Who wants much asks for a wide margin, so that those who want little go first.
    pub fn ready_at(&self, margin: f64) -> Option<Instant> {
        self.below_at(1.0 - (margin / self.limit).min(0.5))
    }

    /// When no more than this share will be spent. `None` if it is now.
    pub fn below_at(&self, spendable: f64) -> Option<Instant> {
        let now = clock::now();
        let owed = self.full_at.lock().saturating_duration_since(now);
        let wait = owed.saturating_sub(PERIOD.mul_f64(spendable));
        (!wait.is_zero()).then(|| now + wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_debt_is_paid_off_with_time_and_small_askers_go_first() {
        let rate = Rate::new(60.0);
        tokio::time::sleep(10 * PERIOD).await;
        assert_eq!((rate.left(), rate.ready_at(1000.0)), (60.0, None));
        rate.spend(75.0);
        let waits = [0.0, 15.0, 1000.0]
            .map(|margin| (rate.ready_at(margin).unwrap() - clock::now()).as_secs());
        assert_eq!((rate.used(), rate.left(), waits), (1.25, 0.0, [15, 30, 45]));
        tokio::time::sleep(PERIOD / 2).await;
        assert_eq!((rate.left(), rate.ready_at(15.0)), (15.0, None));
    }
}
