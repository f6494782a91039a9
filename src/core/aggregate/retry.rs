//! When an object is tried again, and when trying has become a fight or a circle.

use std::time::{Duration, Instant};

use crate::{
    decide::job::JobError,
    model::{Failure, Now, Reason},
};

const MAX_BACK_OFF: Duration = Duration::from_secs(60);
/// A failure that may pass is reported only from this try on, so that a blip flips no condition.
const PATIENCE: u8 = 3;
/// This many repairs, each undone within `FIGHT_GAP`, are a fight.
const FIGHT_ROUNDS: u8 = 10;
pub(crate) const FIGHT_GAP: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Retry {
    pub due: Option<Instant>,
    pub attempts: u8,
    /// One of those attempts was reported as a failure.
    pub is_failing: bool,
    /// Jobs since the object was last in place, changed or failed.
    pub jobs: u16,
    repairs: u8,
    repaired_at: Option<Instant>,
}

impl Retry {
    /// Schedules the next try, and returns the failure if it is time to report it.
    pub fn back_off(&mut self, error: &JobError, now: Now) -> Option<Failure> {
        self.is_failing &= self.attempts > 0;
        // Items that fail in one round share one step of the back-off.
        if self.due.is_none() {
            self.attempts = self.attempts.saturating_add(1);
            let pause = now.back_off(self.attempts.into(), MAX_BACK_OFF);
            self.due = Some(now.at + pause.max(error.retry_after.unwrap_or_default()));
        }
        self.jobs = 0;
        let is_reported = !error.transient || self.attempts >= PATIENCE;
        self.is_failing |= is_reported;
        is_reported.then(|| error.failure.clone())
    }

    /// The gap to the next repair counts from the end of this one.
    pub fn note_write(&mut self, now: Now) {
        self.repaired_at = self.repaired_at.and(Some(now.at));
    }

    /// Counts a repair that is about to be made. In a fight, it schedules that for later and says why.
    pub fn note_repair(&mut self, editor: Option<&str>, now: Now) -> Option<Failure> {
        let last = self.repaired_at.replace(now.at);
        let recent = last.is_some_and(|at| now.at.duration_since(at) < FIGHT_GAP);
        self.repairs = if recent {
            self.repairs.saturating_add(1)
        } else {
            1
        };
        let excess = self.repairs.checked_sub(FIGHT_ROUNDS + 1)?;
        self.due = Some(now.at + now.back_off(u32::from(excess) + 3, MAX_BACK_OFF));
        let why = match editor {
            Some(editor) => format!("manager {editor:?} keeps changing this object"),
            None => "something keeps deleting this object, or its marks".into(),
        };
        Some(Failure::new(Reason::Undone, why).within("backing off"))
    }
}
