//! The copies from a cluster that a command cannot read. The controller's status stands in for them.

use std::collections::HashSet;

use super::{
    outcome::{Finding, Obstacle},
    reported,
    work::Work,
};
use crate::{
    aggregate::State,
    api::status::{PRUNE_HELD, ROLLING_OUT, Status},
    decide::Keep,
    model::{Failure, Name, Reason},
    stored::entry,
};

const UNREPORTED: &str = "it depends on another cluster, and the controller has not reported on it";

impl Work {
    /// To the machine these copies are leftovers of a block that fails. Returns the targets of which
    /// nothing is known.
    pub(super) fn take_from_status(
        &self,
        status: &Status,
        findings: &mut [Finding],
    ) -> Vec<(Name, Failure)> {
        let (cx, entries) = (self.cx(), self.machine.objects().entries());
        let is_current = status.observed_generation == Some(cx.spec.generation);
        let held: HashSet<_> = reported::held(status)
            .filter_map(|it| Some(entry::object_of(it, |_| None)?.0))
            .collect();
        let told = |condition| Some(Failure::new(Reason::Kept, status.notice(condition)?));
        let mut known: HashSet<Name> = status
            .processed_items
            .iter()
            .map(|it| it.namespace.as_str().into())
            .collect();
        for finding in findings {
            let state = entries.get(&finding.key).map(|entry| entry.state());
            if state != Some(&State::Kept(Keep::RenderFailure)) {
                continue;
            }
            known.insert(finding.key.namespace.clone());
            finding.wanted = !held.contains(&finding.key);
            finding.obstacle = match self.recorded.get(&finding.key) {
                _ if !is_current => Some(Obstacle::Queued(Failure::new(
                    Reason::UnknownCluster,
                    UNREPORTED,
                ))),
                Some(failure) => Some(Obstacle::Refused(failure.clone())),
                None if finding.wanted => told(ROLLING_OUT).map(Obstacle::Staged),
                None => told(PRUNE_HELD).map(Obstacle::Held),
            };
        }
        let unrendered = cx
            .targets
            .plans()
            .filter(|plan| !plan.is_complete() && plan.failures.is_empty());
        let unknown = unrendered.filter(|plan| {
            !is_current || plan.target.namespace.is_some() && !known.contains(&plan.target.name)
        });
        unknown
            .map(|plan| {
                (
                    plan.target.name.clone(),
                    Failure::new(Reason::UnknownCluster, UNREPORTED),
                )
            })
            .collect()
    }
}
