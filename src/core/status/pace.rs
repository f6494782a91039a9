//! When the status and the report are brought up to date. Both read every entry, and a status
//! write costs the API server by its size, so neither follows each change.

use std::time::{Duration, Instant};

const PAUSE_PER_ENTRY: Duration = Duration::from_millis(2);
const MIN_PAUSE: Duration = Duration::from_millis(10);
/// A change that flips no condition waits for this much quiet, but no longer than `MAX_DELAY`.
const MAX_QUIET: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(5);
/// Work that ends sooner is not announced as `Reconciling` first.
const ANNOUNCE_AFTER: Duration = Duration::from_secs(1);
/// News of progress would lengthen the line for the pool, so it waits this long for each in it.
const PAUSE_PER_WAITER: Duration = Duration::from_millis(50);
const REPORT_DELAY: Duration = Duration::from_millis(50);
const REPORT_DELAY_PER_ENTRY: Duration = Duration::from_micros(10);

/// What the next status would say that the stored one does not.
#[derive(Clone, Copy)]
pub(super) enum Update {
    /// Work on a new generation has begun.
    Began,
    Progress,
    /// The work is done, and changes Ready or `observedGeneration`.
    Verdict,
    Details,
}

#[derive(Default)]
pub(super) struct Pace {
    /// The first and the last change that the status does not have yet.
    stale: Option<(Instant, Instant)>,
    written_at: Option<Instant>,
    report_due: Option<Instant>,
}

impl Pace {
    pub fn note_change(&mut self, now: Instant, entries: usize) {
        self.stale = Some((self.stale.map_or(now, |(first, _)| first), now));
        self.ask_for_report(now, entries);
    }

    pub fn ask_for_report(&mut self, now: Instant, entries: usize) {
        self.report_due
            .get_or_insert(now + REPORT_DELAY + REPORT_DELAY_PER_ENTRY * entries as u32);
    }

    pub fn note_gathered(&mut self) {
        self.stale = None;
    }

    pub fn note_written(&mut self, now: Instant) {
        self.written_at = Some(now);
    }

    pub fn report_due(&self) -> Option<Instant> {
        self.report_due
    }

    pub fn take_report(&mut self, now: Instant) -> bool {
        self.report_due.take_if(|due| *due <= now).is_some()
    }

    /// `listed` is the number of entries in the stored status, and `waiters` the line for the pool.
    pub fn status_due(&self, update: Update, listed: usize, waiters: usize) -> Option<Instant> {
        let (first, last) = self.stale?;
        let (size, line) = (
            PAUSE_PER_ENTRY * listed as u32,
            PAUSE_PER_WAITER * waiters as u32,
        );
        let pause = |share: u32| {
            self.written_at
                .map_or(first, |at| at + MIN_PAUSE + size / share)
        };
        Some(match update {
            Update::Began => (first + ANNOUNCE_AFTER + size + line).max(pause(1)),
            Update::Progress => (first + MAX_DELAY + line).max(pause(1)),
            Update::Verdict => pause(4),
            Update::Details => (last + MAX_QUIET.min(MIN_PAUSE + size))
                .min(first + MAX_DELAY)
                .max(pause(1)),
        })
    }
}
