//! What the fate of an unwanted object depends on, as an assessment knows it.

use std::collections::{BTreeMap, HashMap};

use super::{
    case::Case,
    objects::Objects,
    outcome::{Assessment, Obstacle},
};
use crate::{
    model::{Name, ObjectKey},
    plan::{
        TargetPlan,
        fate::{Progress, Unclaimed},
    },
};

/// How far one resource has got, at the start of a round.
pub struct Standing<'a> {
    plans: &'a BTreeMap<Name, TargetPlan>,
    /// The resource without the files.
    before: Option<&'a Assessment>,
    unclaimed: HashMap<ObjectKey, Unclaimed>,
}

impl<'a> Standing<'a> {
    pub fn of(
        assessment: &'a Assessment,
        before: Option<&'a Assessment>,
        cases: &BTreeMap<ObjectKey, Case>,
        objects: &Objects,
        first: bool,
    ) -> Self {
        let unclaimed = cases.values().filter_map(|case| {
            let state = match case.obstacle {
                _ if objects.observed(&case.key).is_some_and(|observed| {
                    observed.claim_of(&assessment.program.id).is_some()
                }) =>
                {
                    return None;
                }
                _ if first => Unclaimed::Pending,
                Some(Obstacle::Refused(_) | Obstacle::Held(_)) => Unclaimed::Failed,
                _ => return None,
            };
            Some((case.key.clone(), state))
        });
        Self {
            plans: &assessment.plans,
            unclaimed: unclaimed.collect(),
            before,
        }
    }
}

impl Progress for Standing<'_> {
    fn all_planned(&self) -> bool {
        true
    }

    fn all_complete(&self) -> bool {
        self.plans.values().all(|plan| plan.incomplete.is_empty())
    }

    fn is_dirty(&self, _: &str) -> bool {
        false
    }

    fn plan(&self, target: &str) -> Option<&TargetPlan> {
        self.plans.get(target)
    }

    fn unrendered_may_want(&self, key: &ObjectKey, counts: &dyn Fn(&str) -> bool) -> bool {
        let wants = |plan: &TargetPlan| plan.items.iter().any(|item| item.key == *key);
        // Of an object that was unwanted already, only the controller knows the history.
        let wanted_before = |target: &Name| {
            self.before.is_none_or(|old| {
                old.plans.get(target).is_some_and(wants) || !old.plans.values().any(wants)
            })
        };
        self.plans.iter().any(|(target, plan)| {
            !plan.incomplete.is_empty() && counts(target) && wanted_before(target)
        })
    }

    fn unclaimed(&self, key: &ObjectKey) -> Option<Unclaimed> {
        self.unclaimed.get(key).copied()
    }
}
