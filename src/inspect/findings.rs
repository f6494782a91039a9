//! What has become of one resource's objects, once its machine rests.

use arcstr::ArcStr;

use super::{
    outcome::{Action, Assessment, Effect, Finding, Obstacle},
    upgrade,
    work::{View, Work},
};
use crate::{
    aggregate::{Entry, State},
    api::status::{NOT_VERIFIED, PRUNE_HELD, ROLLING_OUT, Status},
    decide::{Keep, Verdict},
    model::{Failure, ObjectKey, Reason},
    objects::{Context, not_ready},
    stored::{
        approval::{Id, without_id},
        entry::cause_in,
        ready::{self, Lead},
    },
};

impl Work {
    pub fn finish(mut self, accounts: Vec<Finding>) -> Assessment {
        let mut effects = std::mem::take(&mut self.effects);
        for (key, _) in self
            .machine
            .objects()
            .entries()
            .iter()
            .filter(|(_, entry)| *entry.state() != State::Dormant)
        {
            effects.entry(key.clone()).or_default();
        }
        let (status, cx) = (self.machine.context().resource.status(), self.cx());
        let hold = self.hold(&status);
        let rolling_out = self.rolling_out(&status);
        let findings = effects
            .into_iter()
            .map(|(key, effects)| self.finding(key, effects, (&hold, rolling_out.as_deref())));
        let mut findings: Vec<_> = findings
            .filter(|finding| {
                finding.wanted || !finding.effects.is_empty() || finding.obstacle.is_some()
            })
            .chain(accounts)
            .collect();
        findings.sort_by(|a, b| a.key.cmp(&b.key));
        let unseen = self
            .goes_by_status
            .then(|| self.take_from_status(&status, &mut findings));
        let mut problems: Vec<_> = cx
            .problems()
            .chain(
                self.machine
                    .objects()
                    .selectors()
                    .problem()
                    .filter(|_| !cx.resource.deleting)
                    .cloned(),
            )
            .chain(self.machine.attachment().problems().iter().cloned())
            .collect();
        if status.observed_generation == Some(cx.spec.generation) && !cx.is_cordoned() {
            let is_well = problems.is_empty()
                && cx.targets.plans().all(|plan| plan.failures.is_empty())
                && findings
                    .iter()
                    .all(|finding| matches!(finding.obstacle, None | Some(Obstacle::Skipped)));
            let is_new = |line: &&str| match Lead::of(line) {
                _ if problems
                    .iter()
                    .any(|known| *line == ready::message(&[known.to_string()])) =>
                {
                    false
                }
                // Whether the references find anything is worked out anew where every target is planned.
                Some(Lead::NothingToCopy) => cx.is_partial,
                // What the copies have is all that a namespace can get meanwhile.
                Some(Lead::SourceCluster) => self.view == View::Cluster,
                Some(_) => true,
                None => is_well && self.view == View::Cluster,
            };
            let told = |line| {
                Failure::new(
                    Reason::Refused,
                    format_args!("the controller reports: {line}"),
                )
            };
            problems.extend(Vec::from_iter(
                ready::lines(&status).filter(is_new).map(told),
            ));
        }
        let outage = ready::lines(&status).find(|line| Lead::of(line) == Some(Lead::SourceCluster));
        let outage = outage
            .filter(|_| self.view != View::Cluster)
            .map(|line| format!("the controller reports: {line}"));
        let nothing_selected = cx
            .spec
            .nothing_selected(&cx.cluster, cx.targets.plans())
            .filter(|_| self.view != View::Namespace && !cx.resource.deleting)
            .map(|why| why.message)
            // The error has said as much.
            .filter(|_| self.machine.objects().selectors().problem().is_none());
        let upgrade = if self.view == View::Cluster {
            upgrade::notices(cx, &self.resource)
        } else {
            Vec::new()
        };
        let certificates = self.machine.objects().rollout().expiries.earliest();
        let not_verified = match self.view {
            View::Plan => (!cx.spec.rollout.images.is_empty()).then(|| {
                "the controller asks the registry before it replaces a pull secret, and plan has not".into()
            }),
            _ => status.notice(NOT_VERIFIED).map(str::to_owned),
        };
        let Context { spec, targets, .. } = self.machine.into_context();
        Assessment {
            plans: targets.into_plans(),
            reads_secrets: self.reads_secrets,
            resource: self.resource,
            spec,
            problems,
            nothing_selected,
            warnings: upgrade
                .into_iter()
                .chain(not_verified)
                .chain(outage)
                .collect(),
            certificates,
            unseen,
            findings,
        }
    }

    /// What to say of a removal that is held. Only the controller's own ID can be approved.
    fn hold(&self, status: &Status) -> Failure {
        let summary = self
            .machine
            .objects()
            .removals()
            .hold()
            .map_or("", |hold| &hold.summary);
        match status
            .notice(PRUNE_HELD)
            .filter(|_| self.view != View::Plan)
        {
            Some(message) => Failure::new(Reason::Kept, message),
            None => Failure::new(
                Reason::Kept,
                format_args!(
                    "{summary}; they wait for `{}`",
                    self.machine.context().spec.id.command("approve")
                ),
            ),
        }
    }

    fn rolling_out(&self, status: &Status) -> Option<String> {
        let own = self
            .machine
            .objects()
            .rollout()
            .stages
            .rolling_out(self.cx())?;
        let told = status
            .notice(ROLLING_OUT)
            .filter(|_| self.view != View::Plan);
        Some(told.map_or_else(|| without_id(&own.message), str::to_owned))
    }

    fn finding(
        &self,
        key: ObjectKey,
        mut effects: Vec<Effect>,
        (hold, rolling_out): (&Failure, Option<&str>),
    ) -> Finding {
        let entry = self.machine.objects().entries().get(&key);
        let items = || {
            entry
                .into_iter()
                .flat_map(Entry::wanted)
                .map(|wanted| &wanted.item)
        };
        let is_in_place = effects.is_empty()
            && entry.is_some_and(|entry| entry.is_wanted() && entry.trouble().is_none());
        let reported = self.recorded.get(&key).filter(|_| is_in_place);
        let obstacle = entry
            .and_then(|entry| self.obstacle(&key, entry, hold))
            .or(reported.cloned().map(Obstacle::Refused))
            .or_else(|| {
                // A first copy never waits, so it may have the value that the others were spared.
                let mut credentials = items().filter_map(|item| item.content.credential.as_ref());
                let flaw = credentials
                    .find_map(|it| it.flaw(self.cx().now.time_of_day))
                    .filter(|_| is_in_place && self.view == View::Namespace)?;
                let why = format_args!("it is there, but {flaw}; mend the source");
                (self.resource.summary().verdict() == Some(false))
                    .then(|| Obstacle::Refused(Failure::new(Reason::Refused, why)))
            })
            .or_else(|| {
                entry.filter(|entry| *entry.state() == State::Kept(Keep::Stage))?;
                let stage = self.machine.objects().rollout().stages.stage_of(&key)?;
                let why = format_args!("waits for stage {stage}: {}", rolling_out?);
                Some(Obstacle::Staged(Failure::new(Reason::Paused, why)))
            });
        if let Some(entry) = entry
            .filter(|entry| obstacle.is_none() && effects.is_empty() && entry.trouble().is_some())
        {
            effects.push(Effect {
                action: self.expected_action(&key, entry),
                diff: ArcStr::default(),
            });
        }
        Finding {
            tenant: items()
                .next()
                .map(|item| &item.tenant)
                .or(self.machine.context().cluster.tenant_of(&key.namespace))
                .cloned()
                .unwrap_or_default(),
            wanted: items().next().is_some(),
            is_attachment: false,
            digests: items().map(|item| item.content.digest).collect(),
            obstacle: obstacle.or_else(|| self.queued.get(&key).cloned().map(Obstacle::Queued)),
            key,
            effects,
        }
    }

    fn obstacle(&self, key: &ObjectKey, entry: &Entry, hold: &Failure) -> Option<Obstacle> {
        let cx = self.cx();
        let failure = entry.failures().next().map(|failure| {
            // The controller has the registry's own words.
            let told = Id::in_message(&failure.message).and_then(|id| self.refusals.get(&id));
            match (self.view, cause_in(&told.unwrap_or(failure).message)) {
                (View::Plan, cause) => Failure::new(failure.reason, without_id(cause)),
                (_, cause) => Failure::new(failure.reason, cause),
            }
        });
        match (entry.state(), failure) {
            (State::Kept(Keep::Rival), Some(failure)) => Some(Obstacle::Kept(failure)),
            (State::Kept(Keep::MissingTenant), Some(failure)) => Some(Obstacle::Held(failure)),
            (_, Some(failure)) => Some(Obstacle::Refused(failure)),
            (State::Kept(Keep::Unusable), _) => cx.problems().last().map(Obstacle::Held),
            (State::Kept(Keep::Limit | Keep::NothingFound), _) => {
                Some(Obstacle::Held(hold.clone()))
            }
            (State::Kept(Keep::Stage), _) => None,
            (State::Kept(keep), _) => Some(Obstacle::Kept(Failure::new(Reason::Kept, keep))),
            (State::Idle, _) => entry.is_skipped().then_some(Obstacle::Skipped),
            (state, _) => {
                let dependency = || {
                    cx.dependency_problem
                        .clone()
                        .or_else(|| Some(not_ready(cx.unready_dependency(key)?.0)))
                };
                self.pause()
                    .or_else(|| dependency().filter(|_| *state == State::Blocked))
                    .map(Obstacle::Held)
            }
        }
    }

    /// For an object that waits, and so has no job yet.
    fn expected_action(&self, key: &ObjectKey, entry: &Entry) -> Action {
        let spec = &self.machine.context().spec;
        let claim = entry
            .sight
            .observed()
            .map(|observed| observed.claim_of(&spec.id));
        match (entry.is_wanted(), claim) {
            (true, None) => Action::Create,
            (true, Some(None)) => Action::Adopt,
            (true, _) if !entry.is_intact(spec) => Action::Update,
            (true, _) => Action::Withdraw,
            (false, _) => match Context::foresee(self.cx(), key, entry) {
                Verdict::Delete => Action::Delete,
                Verdict::Disown(_) => Action::Disown,
                _ => Action::Withdraw,
            },
        }
    }
}
