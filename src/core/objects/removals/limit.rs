//! The prune limit.
//!
//! Removals are judged together, once every target is planned. If they and those of the last ten
//! minutes are within the limit, all go. Otherwise none does, and time stands still for the hold:
//! it ends only by an approval, or because fewer are unwanted.

use std::collections::BTreeMap;

use super::{Permit, Removals};
use crate::{
    model::{Name, ObjectKey, PruneLimit},
    objects::{Context, Entries},
    stored::hold,
};

const WINDOW_SECONDS: i64 = 600;
/// Removals are remembered by the half minute.
const SLOT_SECONDS: i64 = 30;

impl Removals {
    pub(in crate::objects) fn counts(&self, namespace: &Name) -> bool {
        self.counted_in.contains_key(namespace)
    }

    /// What was removed from a namespace just before its deletion would have gone anyway.
    pub(in crate::objects) fn discount(&mut self, namespace: &Name) {
        for slot in self.counted_in.remove(namespace).unwrap_or_default() {
            self.record
                .before
                .entry(slot)
                .and_modify(|count| *count = count.saturating_sub(1));
            self.judged_by = None;
        }
        self.record.before.retain(|_, count| *count > 0);
    }

    pub(in crate::objects) fn note_removed(&mut self, cx: &Context, key: &ObjectKey) {
        if self.permit(key) == Some(Permit::WithinLimit) {
            self.set(key, Some(Permit::Approved));
            let slot = (cx.now.time_of_day.as_second() / SLOT_SECONDS + 1) * SLOT_SECONDS;
            let count = self.record.before.entry(slot).or_default();
            *count = count.saturating_add(1);
            if !key.namespace.is_empty() {
                self.counted_in
                    .entry(key.namespace.clone())
                    .or_default()
                    .push(slot);
            }
        }
    }

    /// Returns whether the awaited removals fit the limit.
    pub(super) fn judge_limit(
        &mut self,
        cx: &Context,
        entries: &Entries,
        knows_all: bool,
        is_due: bool,
    ) -> bool {
        if self.awaited == 0 {
            self.end_limit();
            self.replicas = knows_all.then(|| entries.live()).or(self.replicas);
        }
        let is_news = self.judged_by != cx.prune_limit();
        let may_judge = knows_all
            && !cx.is_cordoned()
            && self.awaited > 0
            && (is_due || self.is_over_limit() && is_news);
        let Some(limit) = cx.prune_limit().filter(|_| may_judge) else {
            return false;
        };
        if !self.is_over_limit() {
            let since = cx.now.time_of_day.as_second() - WINDOW_SECONDS;
            self.record.before.retain(|slot, _| *slot > since);
            self.counted_in
                .retain(|_, slots| slots.iter().any(|slot| *slot > since));
        }
        let gone: usize = self
            .record
            .before
            .values()
            .map(|count| *count as usize)
            .sum();
        let going = self.awaited + self.within_limit;
        let replicas = match &self.record.held_of {
            Some((replicas, _)) => *replicas as usize,
            None => self.replicas.unwrap_or(usize::MAX).min(entries.live()) + gone,
        }
        .max(going + gone);
        if going + gone <= limit.of(replicas) {
            self.release(u64::MAX, Permit::WithinLimit);
            self.end_limit();
            return true;
        }
        self.keep_holding(cx, entries, limit, replicas, gone + self.within_limit);
        false
    }

    fn end_limit(&mut self) {
        self.is_stated &= self.over_limit.take().is_none();
        (self.record.held_of, self.counted) = (None, None);
    }

    fn keep_holding(
        &mut self,
        cx: &Context,
        entries: &Entries,
        limit: PruneLimit,
        replicas: usize,
        gone: usize,
    ) {
        let mut cause = self.record.held_of.take().map(|(_, cause)| cause);
        if self
            .counted
            .is_none_or(|counted| 2 * self.awaited < counted)
        {
            self.counted = Some(self.awaited);
            cause = self.main_cause(cx, entries).or(cause);
            self.any_joined = true;
        }
        let (count, cause) = (self.awaited, cause.unwrap_or_default());
        let mut summary = hold::counted(
            count,
            format_args!("of {replicas} replicas would be removed"),
        );
        if gone > 0 {
            summary += &format!(" after {gone} others within ten minutes");
        }
        summary += &match limit {
            PruneLimit::Count(_) => format!(", and the prune limit is {limit}"),
            PruneLimit::Percent(_) => format!(
                ", and the prune limit of {limit} allows {}",
                limit.of(replicas)
            ),
        };
        if !cause.is_empty() {
            summary += &format!("; cause: {cause}");
        }
        (self.over_limit, self.is_stated) = (Some(summary), false);
        self.record.held_of = Some((replicas as u32, cause));
        self.judged_by = Some(limit);
    }

    fn awaiting(&self) -> impl Iterator<Item = (&ObjectKey, u64)> {
        self.permits
            .iter()
            .filter_map(|(key, permit)| match permit {
                Permit::Awaited(number) => Some((key, *number)),
                _ => None,
            })
    }

    /// What has made the most replicas unwanted. `None` if all of them were so at the start.
    fn main_cause(&self, cx: &Context, entries: &Entries) -> Option<String> {
        if cx.resource.deleting {
            return Some("the resource's deletion".into());
        }
        let mut subjects = BTreeMap::<&Name, usize>::new();
        let causes = self
            .awaiting()
            .filter_map(|(key, _)| entries.get(key)?.cause.as_ref());
        for cause in causes.filter(|cause| !cause.subject.is_empty()) {
            *subjects.entry(&cause.subject).or_default() += 1;
        }
        let (subject, _) = subjects.iter().rev().max_by_key(|(_, count)| **count)?;
        Some(match subjects.len() - 1 {
            0 => format!("a change to {subject}"),
            others => format!("changes to {subject} and {others} more"),
        })
    }
}
