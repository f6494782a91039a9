//! Decides which notices become Events. It keeps digests only.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use tokio::time::Instant;

use super::notice::Notice;

/// Half of an Event's default lifetime, so a failure that is still reported always has one.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);
/// An object may have this many Events at once, and then one per [`REFILL`].
const BURST: u32 = 5;
const REFILL: Duration = Duration::from_secs(60);
/// Records have an allowance of their own, so that they crowd out no warning.
const RECORD_BURST: u32 = 25;
const RECORD_REFILL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint {
    object: u64,
    /// `None` for a record, which is never a repeat.
    content: Option<u64>,
}

impl Fingerprint {
    pub fn of(notice: &Notice) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let object = &notice.regarding;
        Self {
            object: hasher.hash_one((
                &object.kind,
                &object.namespace,
                &object.name,
                object.uid.as_ref().filter(|_| notice.related.is_none()),
                notice.is_record(),
            )),
            content: (!notice.is_record())
                .then(|| hasher.hash_one((notice.reason, &notice.note, notice.episode))),
        }
    }
}

#[derive(Default)]
pub(super) struct Limiter {
    repeat_at: HashMap<Fingerprint, Instant>,
    /// When each object will have its whole burst back.
    refilled_at: HashMap<u64, Instant>,
    swept_at: Option<Instant>,
}

impl Limiter {
    pub fn admit(&mut self, notice: Fingerprint, now: Instant) -> bool {
        self.sweep(now);
        if self.repeat_at.get(&notice).is_some_and(|at| now < *at) {
            return false;
        }
        let refilled_at = self.refilled_at.entry(notice.object).or_insert(now);
        let (burst, refill) = if notice.content.is_some() {
            (BURST, REFILL)
        } else {
            (RECORD_BURST, RECORD_REFILL)
        };
        let next = now.max(*refilled_at) + refill;
        if next > now + refill * burst {
            return false;
        }
        *refilled_at = next;
        self.repeat_at
            .extend(notice.content.map(|_| (notice, now + REPEAT_AFTER)));
        true
    }

    /// Lets a notice that was never delivered through again. Its object's allowance stays spent.
    pub fn forget(&mut self, notice: Fingerprint) {
        self.repeat_at.remove(&notice);
    }

    fn sweep(&mut self, now: Instant) {
        if self.swept_at.is_none_or(|at| now >= at + REFILL) {
            self.repeat_at.retain(|_, at| now < *at);
            self.refilled_at.retain(|_, at| now < *at);
            self.swept_at = Some(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(object: u64, content: u64) -> Fingerprint {
        Fingerprint {
            object,
            content: Some(content),
        }
    }

    #[test]
    fn equal_records_all_pass_up_to_their_own_allowance() {
        let (mut limiter, now) = (Limiter::default(), Instant::now());
        let record = Fingerprint {
            object: 1,
            content: None,
        };
        assert_eq!(
            (0..100).filter(|_| limiter.admit(record, now)).count(),
            RECORD_BURST as usize
        );
    }

    #[test]
    fn a_repeat_waits_unless_the_first_was_never_delivered() {
        let (mut limiter, start) = (Limiter::default(), Instant::now());
        assert!(limiter.admit(notice(1, 1), start));
        assert!(!limiter.admit(notice(1, 1), start + REPEAT_AFTER / 2));
        assert!(limiter.admit(notice(1, 1), start + REPEAT_AFTER));
        limiter.forget(notice(1, 1));
        assert!(limiter.admit(notice(1, 1), start + REPEAT_AFTER));
    }

    #[test]
    fn a_noisy_object_is_limited_and_others_are_not() {
        let (mut limiter, start) = (Limiter::default(), Instant::now());
        let mut admitted = |contents: std::ops::Range<u64>, now| {
            contents
                .filter(|it| limiter.admit(notice(1, *it), now))
                .count()
        };
        assert_eq!(admitted(0..100, start), BURST as usize);
        assert_eq!(admitted(100..200, start + REFILL), 1);
        assert!(limiter.admit(notice(2, 0), start + REFILL));
    }

    #[test]
    fn objects_that_went_quiet_are_forgotten() {
        let (mut limiter, start) = (Limiter::default(), Instant::now());
        for object in 0..100 {
            limiter.admit(notice(object, 0), start);
        }
        limiter.admit(notice(0, 0), start + REPEAT_AFTER);
        assert_eq!((limiter.repeat_at.len(), limiter.refilled_at.len()), (1, 1));
    }
}
