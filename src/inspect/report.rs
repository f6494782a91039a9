//! An assessment as groups: what would change, or how things stand.

use std::collections::{HashMap, HashSet};

use arcstr::ArcStr;
use serde::Serialize;

use super::{
    groups::{Fate, Group, Place, Verb, gather},
    outcome::{Action, Assessment, Finding, Obstacle},
};
use crate::{
    api::{spec::Scope, status::CONDITION_NOT_MET},
    model::{Failure, Name, ObjectKey},
};

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub wanted: usize,
    pub in_place: usize,
    /// The accounts that are to get pull secrets, and those that have them. Neither is counted above.
    pub accounts: usize,
    pub attached: usize,
    /// Includes what is yet to be pruned.
    pub pending: usize,
    pub held: usize,
    pub failed: usize,
    /// Failures that belong to no single object.
    pub errors: usize,
}

impl Counts {
    pub fn is_well(&self) -> bool {
        self.held + self.failed + self.errors == 0
    }
}

impl Assessment {
    /// What cannot be rendered, or is wrong with the resource as a whole.
    fn complaints(&self) -> Vec<Group> {
        let group = |verdict, failure: &Failure, objects| Group {
            objects,
            ..Group::general(verdict, &self.spec.id, failure.message.clone())
        };
        let mut groups: Vec<_> = self
            .problems
            .iter()
            .map(|failure| group(Fate::Error, failure, Vec::new()))
            .collect();
        groups.extend(
            self.nothing_selected
                .clone()
                .map(|why| Group::general(Fate::Warning, &self.spec.id, why)),
        );
        groups.extend(
            self.warnings
                .iter()
                .map(|notice| Group::general(Fate::Warning, &self.spec.id, notice.into())),
        );
        let unseen: HashMap<_, _> = self
            .unseen
            .iter()
            .flatten()
            .map(|(target, why)| (target, why))
            .collect();
        for plan in self.plans.values() {
            let place = Place {
                namespace: plan.target.namespace_name(),
                tenant: plan.target.tenant.name.clone(),
                name: Name::default(),
            };
            let places = || Vec::from_iter((self.spec.scope != Scope::None).then(|| place.clone()));
            groups.extend(
                plan.failures
                    .iter()
                    .map(|failure| group(Fate::Error, failure, places())),
            );
            groups.extend(
                unseen
                    .get(&plan.target.name)
                    .map(|why| group(Fate::Pending, why, places())),
            );
            groups.extend(
                plan.clashes
                    .iter()
                    .map(|failure| group(Fate::Warning, failure, places())),
            );
        }
        groups
    }

    /// What the controller would do. What `unless` has to do already is no doing of the files.
    pub fn changes(&self, unless: Option<&Self>) -> Vec<Group> {
        let id = &self.spec.id;
        let mut groups = self.complaints();
        let known = unless.map(Self::complaints).unwrap_or_default();
        let known: HashSet<_> = known
            .iter()
            .map(|group| (&group.detail, &group.objects))
            .collect();
        groups.retain(|group| !known.contains(&(&group.detail, &group.objects)));
        // A wait for a stage may end by itself, so it is news after any other obstacle.
        let stop = |it: &Finding| {
            it.obstacle
                .as_ref()
                .map(|it| matches!(it, Obstacle::Staged(_)))
        };
        for finding in &self.findings {
            let old = unless.and_then(|old| old.finding(&finding.key));
            if old.is_some_and(|old| {
                !old.is_in_place() && old.digests == finding.digests && stop(old) == stop(finding)
            }) {
                continue;
            }
            let effects = finding.effects.iter();
            groups.extend(
                effects
                    .map(|effect| Group::of(Verb::Does(effect.action), id, finding, &effect.diff)),
            );
            let (verdict, cause) = match &finding.obstacle {
                Some(Obstacle::Refused(cause)) => (Fate::Refused, cause),
                Some(Obstacle::Held(cause)) => (Fate::Held, cause),
                Some(Obstacle::Kept(cause)) => (Fate::Kept, cause),
                Some(Obstacle::Staged(cause)) => (Fate::Pending, cause),
                Some(Obstacle::Queued(_) | Obstacle::Skipped) | None => continue,
            };
            groups.push(Group::of(Verb::Is(verdict), id, finding, &cause.message));
        }
        groups
    }

    pub(super) fn finding(&self, key: &ObjectKey) -> Option<&Finding> {
        let at = self
            .findings
            .binary_search_by(|finding| finding.key.cmp(key));
        at.ok().map(|at| &self.findings[at])
    }

    /// How the chosen objects stand.
    pub fn standing(&self, chosen: impl Fn(&Finding) -> bool) -> (Counts, Vec<Group>) {
        let mut groups = self.complaints();
        let mut counts = Counts::default();
        for finding in self.findings.iter().filter(|finding| chosen(finding)) {
            let (verdict, cause): (_, ArcStr) = match (&finding.obstacle, finding.effects.first()) {
                (None, None) => (Fate::InPlace, ArcStr::default()),
                (Some(Obstacle::Skipped), _) => (Fate::Skipped, CONDITION_NOT_MET.into()),
                (Some(Obstacle::Held(cause)), _) => (Fate::Held, cause.message.clone()),
                (Some(Obstacle::Kept(cause)), _) => (Fate::Kept, cause.message.clone()),
                (Some(Obstacle::Refused(cause)), _) => (Fate::Failed, cause.message.clone()),
                (Some(Obstacle::Queued(cause) | Obstacle::Staged(cause)), _) => {
                    (Fate::Pending, cause.message.clone())
                }
                (None, Some(effect)) => (Fate::Pending, to_be(effect.action).into()),
            };
            counts.wanted += usize::from(finding.wanted && !finding.is_attachment);
            counts.accounts += usize::from(finding.wanted && finding.is_attachment);
            match verdict {
                Fate::InPlace if finding.is_attachment => counts.attached += 1,
                Fate::InPlace | Fate::Skipped => counts.in_place += 1,
                Fate::Pending => counts.pending += 1,
                Fate::Held => counts.held += 1,
                Fate::Failed => counts.failed += 1,
                _ => {}
            }
            groups.push(Group::of(Verb::Is(verdict), &self.spec.id, finding, &cause));
        }
        let groups = gather(groups);
        counts.errors = groups
            .iter()
            .filter(|group| group.verb == Verb::Is(Fate::Error))
            .count();
        (counts, groups)
    }

    /// Whether any replica waits for the controller.
    pub fn has_pending(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.obstacle.is_none() && !finding.effects.is_empty())
    }
}

fn to_be(action: Action) -> &'static str {
    match action {
        Action::Delete => "yet to be deleted",
        Action::Replace => "yet to be replaced",
        Action::Withdraw => "its fields are yet to be withdrawn",
        Action::Disown => "yet to be disowned",
        Action::Update => "yet to be updated",
        Action::TakeOver => "yet to be taken over",
        Action::Adopt => "yet to be adopted",
        Action::Create => "yet to be created",
        Action::Attach => "its pull secrets are yet to be attached",
        Action::Detach => "its pull secrets are yet to be detached",
    }
}
