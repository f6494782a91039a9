//! What a hold tells its reader, and the ID that approves it.

use super::Removals;
use crate::{
    model::quick_hash,
    objects::{Context, Entries, Selectors},
    stored::hold,
};

/// An approval that goes through Git may name an ID that later removals have replaced.
const IDS_KEPT: usize = 64;

#[derive(Clone, PartialEq)]
pub struct HeldRemovals {
    pub count: usize,
    /// How many, and why. Empty while the hold is only known from the stored status.
    pub summary: String,
    /// The summary, and the commands that release the hold.
    pub message: String,
    /// Some are held because a selector or a reference finds nothing.
    pub finds_nothing: bool,
}

impl Removals {
    pub(super) fn state_hold(&mut self, cx: &Context, entries: &Entries, selectors: &Selectors) {
        let limited = self
            .over_limit
            .as_ref()
            .map(|summary| (self.awaited, summary.clone()));
        let unfound = (self.unfound > 0).then(|| {
            let (live, why) = (entries.live(), selectors.why_held(cx));
            (
                self.unfound,
                hold::counted(
                    self.unfound,
                    format_args!("of {live} replicas would be removed, because {why}"),
                ),
            )
        });
        let (count, summary) = match (limited, unfound) {
            (Some((some, first)), Some((more, second))) => (
                some + more,
                hold::counted(
                    some + more,
                    format_args!("replicas are held: {first}; {second}"),
                ),
            ),
            (one, other) => one.or(other).unwrap_or_default(),
        };
        if std::mem::take(&mut self.any_joined) || self.ids.is_empty() {
            self.renew_id(cx);
        }
        let (command, id) = (
            cx.spec.id.command("approve"),
            self.ids.back().map_or("", |(id, _)| id),
        );
        let (keep, remove) = (
            hold::with_id(&format!("{command} --keep"), id),
            hold::with_id(&command, id),
        );
        // A deletion cannot be taken back.
        let ways = match cx.resource.deleting {
            true => format!(
                "to keep them, run {keep} and then apply the resource again, which takes them back; to remove them, run {remove}"
            ),
            false => format!(
                "revert the change, go on with {remove}, or leave them in place with {keep}"
            ),
        };
        self.hold = Some(HeldRemovals {
            message: format!("{summary}; {ways}"),
            finds_nothing: self.unfound > 0,
            count,
            summary,
        });
        self.is_stated = true;
    }

    /// An approval changes the resource's version, so no later hold gets an ID that was approved.
    fn renew_id(&mut self, cx: &Context) {
        let numbers = self
            .permits
            .values()
            .filter_map(|permit| self.number_if_held(*permit));
        let last = numbers.max().unwrap_or_default();
        if self.ids.back().is_none_or(|(_, covered)| *covered < last) {
            let hash = quick_hash((&cx.resource.uid, &cx.resource.version, last));
            self.ids
                .drain(..self.ids.len().saturating_sub(IDS_KEPT - 1));
            // The letter keeps YAML from reading the ID as a number.
            self.ids.push_back((format!("h{:010x}", hash >> 24), last));
        }
    }
}
