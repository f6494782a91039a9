//! The last hour of replication latency, second by second, for the status page.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use serde::Serialize;
use tokio::time::{Instant, MissedTickBehavior};

use crate::model::Trigger;

pub(super) const KEPT_SECONDS: u64 = 3600;
const COLUMNS: u64 = 60;
/// Buckets grow by 9% from 0.1 ms to over a day, so a percentile is at most 9% too high.
const BUCKETS: usize = 240;
const BUCKETS_PER_DOUBLING: f64 = 8.0;
const SMALLEST_SECONDS: f64 = 1e-4;

/// Workers add to counters, and one task moves the counts into the history.
pub(super) struct Timeline {
    started: Instant,
    current: [[AtomicU32; BUCKETS]; Trigger::ALL.len()],
    /// Only the seconds that saw a write, oldest first.
    history: ArcSwap<imbl::Vector<Arc<Second>>>,
}

struct Second {
    since_start: u64,
    counts: Vec<Count>,
}

struct Count {
    trigger: Trigger,
    bucket: u8,
    writes: u32,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Window {
    column_seconds: u64,
    /// The number of the last column, counted from the start, by which a column is known as it moves.
    newest: u64,
    /// Oldest first, and absent where nothing was written.
    columns: Vec<Option<Percentiles>>,
    overall: Option<Percentiles>,
    triggers: Vec<(&'static str, Option<Percentiles>)>,
}

/// In seconds.
#[derive(Debug, Serialize)]
struct Percentiles {
    writes: u64,
    p50: f64,
    p90: f64,
    p99: f64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            current: std::array::from_fn(|_| std::array::from_fn(|_| AtomicU32::new(0))),
            history: ArcSwap::default(),
        }
    }
}

impl Timeline {
    pub fn record(&self, trigger: Trigger, latency: Duration) {
        let doublings = (latency.as_secs_f64() / SMALLEST_SECONDS).log2();
        // The cast takes everything below the smallest bound to 0.
        let bucket = ((doublings * BUCKETS_PER_DOUBLING).ceil() as usize).min(BUCKETS - 1);
        self.current[trigger as usize][bucket].fetch_add(1, Ordering::Relaxed);
    }

    pub async fn run(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(Duration::from_secs(1));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            self.close_second();
        }
    }

    fn close_second(&self) {
        let mut counts = Vec::new();
        for trigger in Trigger::ALL {
            for (counter, bucket) in self.current[trigger as usize].iter().zip(0..=u8::MAX) {
                let writes = counter.swap(0, Ordering::Relaxed);
                if writes > 0 {
                    counts.push(Count {
                        trigger,
                        bucket,
                        writes,
                    });
                }
            }
        }
        if counts.is_empty() {
            return;
        }
        let since_start = self.started.elapsed().as_secs();
        let mut history = imbl::Vector::clone(&self.history.load());
        while history
            .front()
            .is_some_and(|it| it.since_start + KEPT_SECONDS < since_start)
        {
            history.pop_front();
        }
        history.push_back(Arc::new(Second {
            since_start,
            counts,
        }));
        self.history.store(Arc::new(history));
    }

    /// Summarises the last `seconds`. Columns have fixed edges, so a past one never changes.
    pub fn window(&self, seconds: u64) -> Window {
        let column_seconds = seconds.clamp(COLUMNS, KEPT_SECONDS) / COLUMNS;
        let history = self.history.load_full();
        let newest = self.started.elapsed().as_secs() / column_seconds;
        let mut columns = vec![[0; BUCKETS]; COLUMNS as usize];
        let mut triggers = vec![[0; BUCKETS]; Trigger::ALL.len()];
        let mut overall = [0; BUCKETS];
        for second in history.iter().rev() {
            let age = newest - second.since_start / column_seconds;
            let Some(column) = columns.get_mut(age as usize) else {
                break;
            };
            for count in &second.counts {
                for sums in [
                    &mut *column,
                    &mut triggers[count.trigger as usize],
                    &mut overall,
                ] {
                    sums[usize::from(count.bucket)] += u64::from(count.writes);
                }
            }
        }
        let by_trigger = |it: Trigger| (it.label(), Percentiles::of(&triggers[it as usize]));
        Window {
            column_seconds,
            newest,
            columns: columns.iter().rev().map(Percentiles::of).collect(),
            overall: Percentiles::of(&overall),
            triggers: Trigger::ALL.map(by_trigger).into(),
        }
    }
}

impl Percentiles {
    fn of(buckets: &[u64; BUCKETS]) -> Option<Self> {
        let writes: u64 = buckets.iter().sum();
        let percentile = |percent: u64| {
            let rank = (writes * percent).div_ceil(100).max(1);
            let mut seen = 0;
            let bucket = buckets.iter().position(|count| {
                seen += count;
                seen >= rank
            })?;
            Some(SMALLEST_SECONDS * (bucket as f64 / BUCKETS_PER_DOUBLING).exp2())
        };
        Some(Self {
            writes,
            p50: percentile(50)?,
            p90: percentile(90)?,
            p99: percentile(99)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_percentile_is_at_most_a_tenth_too_high() {
        let timeline = Timeline::default();
        for millis in 1..=1000 {
            timeline.record(Trigger::Source, Duration::from_millis(millis));
        }
        timeline.close_second();
        let seen = timeline.window(60).overall.unwrap();
        assert_eq!(seen.writes, 1000);
        for (seen, exact) in [(seen.p50, 0.5), (seen.p90, 0.9), (seen.p99, 0.99)] {
            assert!((exact..exact * 1.1).contains(&seen), "{seen} for {exact}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn writes_move_left_as_time_passes_and_are_forgotten_after_an_hour() {
        let timeline = Timeline::default();
        timeline.record(Trigger::Drift, Duration::ZERO);
        timeline.close_second();
        let column = |seconds| {
            timeline
                .window(seconds)
                .columns
                .iter()
                .position(Option::is_some)
        };
        assert_eq!(column(60), Some(59));

        tokio::time::advance(Duration::from_secs(100)).await;
        assert_eq!((column(60), column(300)), (None, Some(39)));

        tokio::time::advance(Duration::from_secs(KEPT_SECONDS)).await;
        timeline.record(Trigger::Retry, Duration::MAX);
        timeline.close_second();
        assert_eq!(timeline.history.load().len(), 1);
    }
}
