//! Gathers writes into the changes that caused them, for the log, Events and `status.history`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    api::status::{ENTRIES_PER_CLASS, HistoryEntry},
    model::{Cause, Effect, Name, Now, Trigger, quick_hash},
};

const NAMESPACES: usize = 5;
/// Past this many, a burst's causes are no longer counted.
const CAUSES: usize = 100;
/// A burst ends after this long without a write, once no work is left.
const QUIET: Duration = Duration::from_secs(1);
/// Or once it is this old and no work is left, or its work has been stuck this long.
const PATIENCE: Duration = Duration::from_secs(10);
/// Or, under changes that never pause, at this age.
const LONGEST: Duration = Duration::from_secs(300);

/// The subject of the first plan of a generation that an earlier process has served.
pub const START: &str = "the controller's start";

/// By the time of a change: every namespace that lost a replica to it. An entry names only five.
pub type Losses = BTreeMap<String, imbl::OrdSet<Name>>;

#[derive(Default)]
pub struct Journal {
    /// Oldest first.
    closed: Vec<Arc<HistoryEntry>>,
    /// At most one for each trigger.
    open: Vec<Burst>,
    losses: Losses,
    last_write: Option<Instant>,
}

struct Burst {
    trigger: Trigger,
    time: String,
    subject: Name,
    /// Hashes of every subject.
    subjects: BTreeSet<u64>,
    /// By `Effect`.
    counts: [i64; 6],
    /// Each with whether it lost a replica.
    namespaces: Vec<(Name, bool)>,
    /// When its first and its last change were seen.
    seen: (Instant, Instant),
    /// When its first and its last effect were.
    written: (Instant, Instant),
}

impl Burst {
    fn ends_at(&self, busy: bool) -> Instant {
        let (first, last) = self.written;
        match busy {
            true => (last + PATIENCE).min(first + LONGEST),
            false => (last + QUIET).min(first + PATIENCE),
        }
    }

    /// Keeps the first few by name, whichever order the writes end in. Those that lost a replica come first.
    fn note_namespace(&mut self, namespace: &Name, lost: bool) {
        let known = self
            .namespaces
            .extract_if(.., |(known, _)| known == namespace);
        let lost = known.fold(lost, |lost, (_, before)| lost || before);
        self.namespaces.push((namespace.clone(), lost));
        self.namespaces
            .sort_by(|a, b| (!a.1, &a.0).cmp(&(!b.1, &b.0)));
        self.namespaces.truncate(NAMESPACES);
    }

    /// `None` for a start that only meets the failures that were there before it.
    fn entry(&self) -> Option<Arc<HistoryEntry>> {
        let [created, updated, removed, disowned, spared, failed] = self.counts;
        let disowned = disowned + spared;
        if self.subject == START && created + updated + removed + disowned == 0 {
            return None;
        }

        let took = self.written.1.saturating_duration_since(self.seen.0);
        let cause = match self.subjects.len() - 1 {
            0 => self.subject.to_string(),
            CAUSES.. => format!("{} and {CAUSES} or more others", self.subject),
            others => format!("{} and {others} more", self.subject),
        };
        Some(Arc::new(HistoryEntry {
            time: self.time.clone(),
            trigger: self.trigger.label().into(),
            cause: match spared {
                0 => cause,
                _ => format!("{cause}; what cannot be made again is not deleted"),
            },
            namespaces: self
                .namespaces
                .iter()
                .map(|(name, _)| name.to_string())
                .collect(),
            duration: match took.as_millis() {
                millis @ ..1000 => format!("{millis}ms"),
                _ => format!("{:.1}s", took.as_secs_f64()),
            },
            created,
            updated,
            removed,
            disowned,
            failed,
        }))
    }
}

impl Journal {
    pub fn note(&mut self, namespace: &Name, effect: Effect, cause: &Cause, now: Now) {
        // A quick retry belongs to the change that it first answered.
        let belongs = |burst: &Burst| {
            burst.trigger == cause.trigger
                || cause.trigger == Trigger::Retry
                    && (burst.seen.0..=burst.seen.1).contains(&cause.at)
        };
        let at = self.open.iter().position(belongs).unwrap_or_else(|| {
            self.open.push(Burst {
                trigger: cause.trigger,
                time: format!("{:.3}", now.time_of_day),
                subject: cause.subject.clone(),
                subjects: BTreeSet::new(),
                counts: [0; 6],
                namespaces: Vec::new(),
                seen: (cause.at, cause.at),
                written: (now.at, now.at),
            });
            self.open.len() - 1
        });
        let burst = &mut self.open[at];
        // Whoever reads the record of a removal wants its cause, and not that of a write beside it.
        let is_first_removal =
            matches!(effect, Effect::Removed | Effect::Disowned | Effect::Spared)
                && burst.counts[effect as usize] == 0;
        if is_first_removal || burst.subject == START {
            burst.subject = cause.subject.clone();
        }
        if burst.subjects.len() <= CAUSES {
            burst.subjects.insert(quick_hash(&cause.subject));
        }
        burst.counts[effect as usize] += 1;
        burst.seen = (burst.seen.0.min(cause.at), burst.seen.1.max(cause.at));
        burst.written.1 = now.at;
        if !namespace.is_empty() {
            burst.note_namespace(namespace, effect == Effect::Removed);
        }
        if effect == Effect::Removed {
            self.losses
                .entry(burst.time.clone())
                .or_default()
                .insert(namespace.clone());
        }
        self.last_write = Some(now.at);
    }

    pub fn losses(&self) -> &Losses {
        &self.losses
    }

    /// When a write last ended, well or badly.
    pub fn last_write(&self) -> Option<Instant> {
        self.last_write
    }

    pub fn next_timer(&self, busy: bool) -> Option<Instant> {
        self.open.iter().map(|burst| burst.ends_at(busy)).min()
    }

    /// Ends the bursts that are over by `now`, or with `None` all of them, and returns their entries.
    pub fn close(&mut self, now: Option<Instant>, busy: bool) -> Vec<Arc<HistoryEntry>> {
        let over = self
            .open
            .extract_if(.., |burst| now.is_none_or(|now| burst.ends_at(busy) <= now));
        let entries: Vec<_> = over.filter_map(|burst| burst.entry()).collect();
        if !entries.is_empty() {
            self.open.shrink_to_fit();
            self.take_in(&entries);
        }
        entries
    }

    /// Adds the entries of a stored status, which another process may have written.
    pub fn take_in(&mut self, entries: &[Arc<HistoryEntry>]) {
        self.closed = latest(self.closed.iter().chain(entries).cloned().collect());
        let times = self
            .closed
            .iter()
            .map(|entry| &entry.time)
            .chain(self.open.iter().map(|burst| &burst.time));
        self.losses
            .retain(|time, _| times.clone().any(|kept| kept == time));
    }

    /// A burst is listed while it is open, so that its end needs no status write of its own.
    pub fn history(&self) -> Vec<Arc<HistoryEntry>> {
        latest(
            self.closed
                .iter()
                .cloned()
                .chain(self.open.iter().filter_map(Burst::entry))
                .collect(),
        )
    }
}

/// The last of each class, each in its most complete version.
fn latest(mut entries: Vec<Arc<HistoryEntry>>) -> Vec<Arc<HistoryEntry>> {
    entries.sort_by(|a, b| (&a.time, &a.trigger, b.total()).cmp(&(&b.time, &b.trigger, a.total())));
    entries.dedup_by(|a, b| (&a.time, &a.trigger) == (&b.time, &b.trigger));
    let mut is_kept = HistoryEntry::first_of_each_class(ENTRIES_PER_CLASS);
    entries.reverse();
    entries.retain(|entry| is_kept(entry));
    entries.reverse();
    entries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Change;

    struct Clock(Now);

    impl Clock {
        #[expect(
            clippy::disallowed_methods,
            reason = "an `Instant` cannot be made otherwise"
        )]
        fn new() -> Self {
            Self(Now {
                at: Instant::now(),
                time_of_day: jiff::Timestamp::UNIX_EPOCH,
                jitter: 1.0,
            })
        }

        fn pass(&mut self, time: Duration) -> Instant {
            self.0.time_of_day += time;
            self.0.at += time;
            self.0.at
        }

        fn write(
            &self,
            journal: &mut Journal,
            trigger: Trigger,
            subject: &str,
            namespace: &str,
            effect: Effect,
        ) {
            let change = Change::own(trigger, self.0.at).about(subject);
            journal.note(&namespace.into(), effect, &change.cause, self.0);
        }
    }

    #[test]
    fn a_burst_is_one_entry_that_names_its_removal_and_does_not_change_as_it_ends() {
        let (mut journal, mut clock) = (Journal::default(), Clock::new());
        for index in 0..8 {
            let effect = if index == 7 {
                Effect::Removed
            } else {
                Effect::Created
            };
            clock.write(
                &mut journal,
                Trigger::Namespace,
                &format!("Namespace n{index}"),
                &format!("n{index}"),
                effect,
            );
            assert_eq!(journal.close(Some(clock.pass(QUIET / 2)), false), []);
        }
        let open = journal.history();
        let closed = journal.close(Some(clock.pass(QUIET)), false);
        assert_eq!((&closed, &journal.history()), (&open, &open));
        assert_eq!(
            closed[0].to_string(),
            "7 created, 1 removed in 3.5s; namespace: Namespace n7 and 7 more; namespaces include n7, n0, n1, n2, n3"
        );
    }

    #[test]
    fn removals_rotations_and_routine_work_do_not_push_each_other_out() {
        let (mut journal, mut clock) = (Journal::default(), Clock::new());
        let mut change = |trigger, effect, namespaces: usize| {
            for index in 0..namespaces {
                clock.write(&mut journal, trigger, "x", &format!("n{index}"), effect);
            }
            journal.close(Some(clock.pass(QUIET)), false);
        };
        change(Trigger::Tenant, Effect::Removed, 8);
        (0..15).for_each(|_| change(Trigger::Source, Effect::Updated, 1));
        (0..15).for_each(|_| change(Trigger::Namespace, Effect::Created, 1));
        let triggers = Vec::from_iter(journal.history().iter().map(|it| it.trigger.clone()));
        assert_eq!(
            triggers,
            [&["tenant"][..], &["source"; 10], &["namespace"; 10]].concat()
        );
        assert_eq!(journal.losses()[&journal.history()[0].time].len(), 8);

        for _ in 0..10 {
            clock.write(&mut journal, Trigger::Spec, "x", "a", Effect::Removed);
            journal.close(Some(clock.pass(QUIET)), false);
        }
        assert_eq!((journal.history().len(), journal.losses().len()), (30, 10));
    }

    #[test]
    fn the_last_ten_are_kept_across_processes_and_a_start_that_only_fails_is_none() {
        let (mut journal, mut clock) = (Journal::default(), Clock::new());
        for index in 0..12 {
            clock.write(
                &mut journal,
                Trigger::Source,
                &index.to_string(),
                "a",
                Effect::Updated,
            );
            let stored = journal.history();
            clock.pass(QUIET);
            journal = Journal::default();
            journal.take_in(&stored);
            clock.write(&mut journal, Trigger::Spec, START, "a", Effect::Failed);
        }
        let causes: Vec<_> = journal
            .history()
            .iter()
            .map(|entry| entry.cause.clone())
            .collect();
        assert_eq!(causes, ["2", "3", "4", "5", "6", "7", "8", "9", "10", "11"]);
    }
}
