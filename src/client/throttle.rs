//! Limits on request rate and concurrency. Concurrency halves when the server pushes back,
//! and after a calm spell grows by one for each full window of answers.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

const DEFAULT_PAUSE: Duration = Duration::from_millis(250);
/// Every refusal pauses all requests, so growing straight back into the server's limit would
/// leave a few answers between one pause and the next.
const CALM: Duration = Duration::from_secs(4);

pub(super) struct Throttle {
    permits: Semaphore,
    ceiling: usize,
    spacing: Duration,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    /// Permits beyond the limit that are still in use.
    excess: usize,
    answered: usize,
    /// Counts the cuts, so that refusals of requests sent together halve only once.
    round: u64,
    /// The most that the last round can have had accepted.
    unrefused: usize,
    paused_until: Instant,
    calm_from: Instant,
    next_slot: Instant,
}

pub(super) struct Pass<'a> {
    throttle: &'a Throttle,
    permit: Option<SemaphorePermit<'a>>,
    round: u64,
}

impl Throttle {
    pub(super) fn new(ceiling: usize, qps: f64) -> Self {
        let now = Instant::now();
        let state = State {
            limit: ceiling,
            excess: 0,
            answered: 0,
            round: 0,
            unrefused: ceiling,
            paused_until: now,
            calm_from: now,
            next_slot: now,
        };
        let spacing = Duration::try_from_secs_f64(1.0 / qps).unwrap_or_default();
        Self {
            permits: Semaphore::new(ceiling),
            ceiling,
            spacing,
            state: Mutex::new(state),
        }
    }

    pub(super) async fn pass(&self) -> Pass<'_> {
        loop {
            let permit = self.permits.acquire().await.ok();
            let now = Instant::now();
            let (round, paused_until, slot) = {
                let mut state = self.state.lock();
                let slot = state.next_slot.max(now);
                if state.paused_until <= now {
                    state.next_slot = slot + self.spacing;
                }
                (state.round, state.paused_until, slot)
            };
            let pass = Pass {
                throttle: self,
                permit,
                round,
            };
            if paused_until > now {
                drop(pass);
                sleep_until(paused_until).await;
                continue;
            }
            if slot > now {
                sleep_until(slot).await;
            }
            return pass;
        }
    }
}

impl Pass<'_> {
    pub(super) fn answered(self) {
        let mut state = self.throttle.state.lock();
        if Instant::now() < state.calm_from {
            return;
        }
        state.answered += 1;
        if state.answered >= state.limit && state.limit < self.throttle.ceiling {
            state.answered = 0;
            state.limit += 1;
            self.throttle.permits.add_permits(1);
        }
    }

    pub(super) fn pushed_back(self, retry_after: Option<Duration>) {
        let mut state = self.throttle.state.lock();
        state.paused_until = state
            .paused_until
            .max(Instant::now() + retry_after.unwrap_or(DEFAULT_PAUSE));
        state.calm_from = state.paused_until + CALM;
        let mut limit = state.limit;
        if state.round == self.round {
            state.round += 1;
            state.answered = 0;
            state.unrefused = limit;
            limit = limit.div_ceil(2);
        }
        // Where most of a round is refused, halving alone would take several more pauses.
        state.unrefused = state.unrefused.saturating_sub(1).max(1);
        let cut = state.limit - limit.min(state.unrefused);
        state.limit -= cut;
        state.excess += cut - self.throttle.permits.forget_permits(cut);
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let mut state = self.throttle.state.lock();
        if let Some(permit) = self.permit.take().filter(|_| state.excess > 0) {
            state.excess -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn refusals_sent_together_halve_once_and_answers_grow_it_back() {
        let throttle = Throttle::new(8, 0.0);
        let start = Instant::now();
        refuse(&throttle, 3).await;
        assert_eq!(throttle.permits.available_permits(), 4);
        throttle.pass().await.answered();
        assert_eq!(start.elapsed(), Duration::from_secs(2));
        for expected in [4, 8] {
            for _ in 0..100 {
                throttle.pass().await.answered();
            }
            assert_eq!(throttle.permits.available_permits(), expected);
            tokio::time::sleep(CALM).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_round_that_is_mostly_refused_leaves_what_was_accepted() {
        for (refused, left) in [(61, 3), (64, 1)] {
            let throttle = Throttle::new(64, 0.0);
            refuse(&throttle, refused).await;
            assert_eq!(throttle.permits.available_permits(), left);
        }
    }

    async fn refuse(throttle: &Throttle, together: usize) {
        for pass in futures::future::join_all((0..together).map(|_| throttle.pass())).await {
            pass.pushed_back(Some(Duration::from_secs(2)));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn requests_are_spaced_by_the_rate() {
        let throttle = Throttle::new(8, 10.0);
        let start = Instant::now();
        for _ in 0..21 {
            throttle.pass().await.answered();
        }
        assert_eq!(start.elapsed(), Duration::from_secs(2));
    }
}
