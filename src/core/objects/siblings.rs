//! The objects of a target that are yet to be made, since its leftovers wait for those.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
};

use super::{context::Context, line::Entries};
use crate::{
    aggregate::{Entry, Trouble},
    model::{Name, ObjectKey},
    plan::TargetPlan,
};

/// By target, for those that a leftover has asked about. Walking the plan for each leftover would
/// cost N². A set may also hold objects that have been made since.
#[derive(Default)]
pub(super) struct Siblings(RefCell<HashMap<Name, BTreeSet<ObjectKey>>>);

fn is_missing(cx: &Context, entry: &Entry) -> bool {
    trouble_of(entry).is_some() && !entry.sight.is_claimed_by(&cx.spec.id)
}

/// An object whose condition is false replaces nothing, any more than one that fails.
fn trouble_of(entry: &Entry) -> Option<Trouble> {
    entry
        .trouble()
        .or(entry.is_skipped().then_some(Trouble::Failed))
}

impl Siblings {
    /// For a target that has a new plan.
    pub fn forget(&mut self, target: &Name) {
        self.0.get_mut().remove(target);
    }

    /// For an object that has a new state. Returns whether it has begun or ceased to be missing.
    pub fn note(&mut self, cx: &Context, entries: &Entries, key: &ObjectKey) -> bool {
        let (by_target, mut changed) = (self.0.get_mut(), false);
        if by_target.is_empty() {
            return false;
        }
        let Some(entry) = entries.get(key) else {
            return false;
        };
        for wanted in entry.wanted() {
            changed |= match by_target.get_mut(&wanted.item.target) {
                Some(missing) if is_missing(cx, entry) => missing.insert(key.clone()),
                Some(missing) => missing.remove(key),
                None => false,
            };
        }
        changed
    }

    /// The last missing object with this trouble that is `chosen`. Objects are applied in order.
    pub fn last(
        &self,
        cx: &Context,
        entries: &Entries,
        plan: &TargetPlan,
        trouble: Trouble,
        chosen: impl Fn(&ObjectKey, &Entry) -> bool,
    ) -> Option<ObjectKey> {
        let missing = |key: &ObjectKey| entries.get(key).filter(|entry| is_missing(cx, entry));
        let mut by_target = self.0.borrow_mut();
        let keys = by_target
            .entry(plan.target.name.clone())
            .or_insert_with(|| {
                let keys = plan.items.iter().map(|item| &item.key);
                keys.filter(|key| missing(key).is_some()).cloned().collect()
            });
        let fits = |key: &&ObjectKey| {
            missing(key)
                .is_some_and(|entry| trouble_of(entry) == Some(trouble) && chosen(key, entry))
        };
        keys.iter().rev().find(fits).cloned()
    }
}
