//! One resource while it is assessed: draws its jobs, and keeps what they come to.

use std::collections::{BTreeMap, HashMap, HashSet};

use arcstr::ArcStr;
use futures::future::try_join_all;
use serde_json::Value;

use super::{
    attachments::Found,
    connection::CONCURRENCY,
    diff::{self, Secrecy},
    outcome::{Action, Assessment, Effect, Finding, Obstacle},
    preview::{News, Preview},
    steps::{Depth, StandIn, action_of},
    upgrade,
    world::World,
};
use crate::{
    aggregate::{Entry, Lane, State, Trouble},
    api::status::{PRUNE_HELD, Status},
    decide::{
        Keep, Verdict, Wait,
        job::{self, Job, JobError, Outcome},
        patches,
    },
    model::{
        Failure, ObjectKey, Reason,
        marks::{self, Owner},
    },
    objects::{Context, DependencyState, Moved, Notice, Objects, approve_command, not_ready},
    stored::{
        entry::cause_in,
        ready::{self, Lead},
    },
};

pub struct Work {
    pub cx: Context<Preview>,
    pub objects: Objects,
    /// Whether a generator has a Secret as context.
    pub reads_secrets: bool,
    /// What the controller has failed at, in this generation.
    pub recorded: HashMap<ObjectKey, Failure>,
    pub view: View,
    for_dependants: DependencyState,
    effects: BTreeMap<ObjectKey, Vec<Effect>>,
    /// The first action on each object that has steps left, and the object before it.
    begun: HashMap<ObjectKey, (Action, Value, Secrecy)>,
    queued: HashMap<ObjectKey, Failure>,
    /// The applies that a dry run has found refused. None can be made once the object is imagined.
    refused: HashMap<ObjectKey, JobError>,
    why_disowned: HashMap<ObjectKey, &'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    /// Where things end. What the controller has failed at is tried again.
    Plan,
    /// Where things are now.
    Cluster,
    /// Where things are now, of which only one namespace is planned.
    Namespace,
}

/// What the jobs of every resource share.
pub struct Scene<'a> {
    pub world: &'a World<'a>,
    pub depth: Depth,
    /// The resources whose generators read a Secret, now or before.
    pub secret_owners: HashSet<Owner>,
}

impl Work {
    pub fn new(cx: Context<Preview>, view: View) -> Self {
        let blocks = cx
            .resource
            .spec()
            .map(|parsed| parsed.spec.resources)
            .unwrap_or_default();
        let mut context = blocks
            .iter()
            .flat_map(|block| &block.context)
            .flat_map(|context| &context.resources);
        Self {
            reads_secrets: context.any(|entry| entry.reference.kind == "Secret"),
            for_dependants: DependencyState::everywhere(Trouble::Pending, Vec::new()),
            objects: Objects::default(),
            recorded: HashMap::new(),
            view,
            effects: BTreeMap::new(),
            begun: HashMap::new(),
            queued: HashMap::new(),
            refused: HashMap::new(),
            why_disowned: HashMap::new(),
            cx,
        }
    }

    /// Takes in what others have done and looks at the objects concerned. Returns whether there were any.
    pub fn review(&mut self) -> bool {
        for news in self.cx.around.take_news() {
            match news {
                News::Rival(key) => self.objects.rival_changed(&key),
                News::Replica(key) => self.objects.replica_changed(&self.cx, &key),
            }
        }
        // Every resource has planned before the first review, and no plan changes after it.
        if self.objects.start_round() {
            self.objects.complete_round();
        }
        let any = self.objects.has_due();
        self.objects.review_due(&self.cx);
        for notice in self.objects.take_notices() {
            if let Notice::Replan(target, _) = notice {
                self.objects.wake(&Wait::Target(target));
            }
        }
        any
    }

    pub fn tell_dependants(&mut self) -> Option<Moved> {
        let has_run = !self.cx.spec.cordoned || self.cx.resource.status().verdict().is_some();
        let moved = self
            .objects
            .tell_dependants(&self.cx, &mut self.for_dependants, has_run)?;
        self.cx
            .around
            .shared
            .dependencies
            .borrow_mut()
            .insert(self.cx.spec.id.clone(), self.for_dependants.clone());
        Some(moved)
    }

    /// Remembers which objects wait for a dependency as things are.
    pub fn note_queued(&mut self) {
        for (key, _) in self
            .objects
            .entries()
            .iter()
            .filter(|(_, entry)| matches!(entry.state(), State::Waiting(Wait::Dependency(_))))
        {
            let why = self
                .cx
                .unready_dependency(key)
                .map(|(id, _)| format!("waits for dependency {}", id.name()));
            self.queued.extend(
                why.map(|why| (key.clone(), Failure::new(Reason::DependencyNotReady, why))),
            );
        }
    }

    /// Why the resource writes nothing at all.
    pub fn pause(&self) -> Option<Failure> {
        let why = match (self.cx.yields_to_capsule(), self.cx.is_cordoned()) {
            (true, _) => {
                "Capsule has a resource of this name; move it with `tenant-replicator migrate`"
            }
            (_, true) => "the resource is cordoned",
            _ => return None,
        };
        Some(Failure::new(Reason::Paused, why))
    }

    /// Carries out a batch of jobs. Returns whether there were any.
    pub async fn advance(&mut self, scene: &Scene<'_>) -> anyhow::Result<bool> {
        self.review();
        let mut draw = || {
            [Lane::Urgent, Lane::Retry, Lane::Bulk]
                .into_iter()
                .find_map(|lane| self.objects.draw(&self.cx, lane, |_| Some(())))
        };
        let batch: Vec<_> = (0..CONCURRENCY).map_while(|_| draw()).collect();
        let done =
            try_join_all(batch.iter().map(|drawn| self.carry_out(scene, &drawn.job))).await?;
        for (drawn, (outcome, step)) in batch.iter().zip(done) {
            let key = &drawn.job.key;
            match (step, self.begun.get_mut(key)) {
                (None, _) => {}
                // The object makes way for another of the same name.
                (Some(_), Some(begun @ (Action::Delete, ..))) => begun.0 = Action::Replace,
                (Some((action, ..)), Some(_)) if action != Action::Delete => {}
                (Some(step), _) => _ = self.begun.insert(key.clone(), step),
            }
            let entry = self
                .objects
                .entries()
                .get(key)
                .filter(|entry| !entry.is_wanted());
            if let Some(Verdict::Disown(why)) =
                entry.map(|entry| Context::foresee(&self.cx, key, entry))
            {
                self.why_disowned.insert(key.clone(), why.reason());
            }
            if let (Some(Outcome::Failed(error)), job::Action::Apply(_)) =
                (&outcome, &drawn.job.action)
            {
                self.refused.insert(key.clone(), error.clone());
            }
            if let Some(outcome) = outcome {
                self.objects.merge(
                    &self.cx,
                    key,
                    drawn.job.purpose(),
                    outcome,
                    drawn.cause.clone(),
                );
            }
        }
        self.review();
        for key in batch.iter().map(|drawn| &drawn.job.key) {
            if self
                .objects
                .entries()
                .get(key)
                .is_none_or(|entry| !matches!(entry.state(), State::Queued(_)))
            {
                self.note_effect(scene, key).await?;
            }
        }
        Ok(!batch.is_empty())
    }

    /// A job without an outcome is not carried out, and its object stays pending.
    async fn carry_out(
        &self,
        scene: &Scene<'_>,
        job: &Job,
    ) -> anyhow::Result<(Option<Outcome>, Option<(Action, Value, Secrecy)>)> {
        let (
            Context {
                spec,
                around,
                account,
                ..
            },
            key,
        ) = (&self.cx, &job.key);
        let (store, recorded) = (
            &around.shared.store,
            self.recorded
                .get(key)
                .filter(|_| self.view != View::Plan)
                .map(|failure| Outcome::Failed(failure.clone().into())),
        );
        let observed = store.observed(key).filter(|_| around.keys.contains(key));
        let is_wanted = self
            .objects
            .entries()
            .get(key)
            .is_some_and(Entry::is_wanted);
        if let job::Action::Check(item, condition) = &job.action {
            let object = store.whole(scene.world, key).await?;
            let holds = match patches::lacks_only_marks(&object, &job.resource, item) {
                true => Ok(true),
                false => condition.holds(
                    &object,
                    self.cx.now.time_of_day,
                    self.secrecy(scene, key) != Secrecy::Open,
                ),
            };
            let outcome = holds.map_or_else(
                |failure| Outcome::Failed(failure.into()),
                |holds| Outcome::Checked(observed, holds),
            );
            return Ok((Some(outcome), None));
        }
        let stand_in = StandIn {
            world: scene.world,
            account: account.clone().unwrap_or_default(),
            depth: scene.depth,
            store,
            spec,
        };
        if let job::Action::FindSource(manager) = &job.action {
            let copy = store.whole(scene.world, key).await?;
            return Ok((Some(stand_in.find_source(job, manager, &copy).await), None));
        }
        let Some(action) = action_of(job, observed.as_deref(), is_wanted) else {
            return Ok((Some(Outcome::Read(observed)), None));
        };
        if self.cx.yields_to_capsule() {
            return Ok((None, None));
        } else if scene.depth == Depth::Glance {
            return Ok((recorded, Some((action, Value::Null, Secrecy::Open))));
        }
        if let (Some(error), job::Action::Apply(_), None) = (
            self.refused.get(key),
            &job.action,
            store.served_as_it_is(key),
        ) {
            return Ok((Some(Outcome::Failed(error.clone())), None));
        }
        let before = if action == Action::Delete {
            Value::Null
        } else {
            store.whole(scene.world, key).await?
        };

        Ok(
            match (stand_in.take(job, action, &before).await, recorded) {
                (Err(outcome), _) | (_, Some(outcome)) => (Some(outcome), None),
                (Ok((action, after)), None) => {
                    let step = (
                        action,
                        if action == Action::Delete {
                            Value::Null
                        } else {
                            before
                        },
                        self.secrecy(scene, key),
                    );
                    (
                        Some(Outcome::Written(store.imagine(key, after))),
                        Some(step),
                    )
                }
            },
        )
    }

    /// A diff shows what others, and earlier versions, put into the object as well.
    fn secrecy(&self, scene: &Scene, key: &ObjectKey) -> Secrecy {
        let observed = self.cx.around.shared.store.observed(key);
        let mut parts = observed.iter().flat_map(|observed| &observed.parts);
        let there = match parts.any(|part| {
            scene.secret_owners.contains(&part.owner) && marks::is_generated(&part.manager)
        }) {
            true => Secrecy::Everything,
            false if key.group_kind.is_secret() => Secrecy::Values,
            false => Secrecy::Open,
        };
        let wanted = self
            .objects
            .entries()
            .get(key)
            .into_iter()
            .flat_map(Entry::wanted);
        wanted
            .map(|wanted| Secrecy::of(&wanted.item, self.reads_secrets))
            .fold(there, Secrecy::max)
    }

    /// Sums up the steps that an object has taken since it last had to wait.
    async fn note_effect(&mut self, scene: &Scene<'_>, key: &ObjectKey) -> anyhow::Result<()> {
        let Some((action, before, secrecy)) = self.begun.remove(key) else {
            return Ok(());
        };
        let (around, mut diff) = (&self.cx.around, ArcStr::default());
        if scene.depth != Depth::Glance {
            let store = &around.shared.store;
            diff = store.share(&diff::between(
                &before,
                &store.whole(scene.world, key).await?,
                secrecy,
            ));
            let is_done = self
                .objects
                .entries()
                .get(key)
                .is_some_and(|entry| *entry.state() == State::Idle);
            if !around.tell_others(key, News::Replica)
                && is_done
                && store
                    .observed(key)
                    .is_some_and(|observed| observed.claims.len() == 1)
            {
                store.release(key);
            }
        }
        if let Some(why) = self
            .why_disowned
            .remove(key)
            .filter(|_| action == Action::Disown)
        {
            diff = why.into();
        }
        self.effects
            .entry(key.clone())
            .or_default()
            .push(Effect { action, diff });
        Ok(())
    }

    pub fn finish(mut self, attached: Found) -> Assessment {
        let mut effects = std::mem::take(&mut self.effects);
        for (key, _) in self
            .objects
            .entries()
            .iter()
            .filter(|(_, entry)| *entry.state() != State::Dormant)
        {
            effects.entry(key.clone()).or_default();
        }
        let (status, cx) = (self.cx.resource.status(), &self.cx);
        let hold = self.hold(&status);
        let findings = effects
            .into_iter()
            .map(|(key, effects)| self.finding(key, effects, &hold));
        let mut findings: Vec<_> = findings
            .filter(|finding| {
                finding.wanted || !finding.effects.is_empty() || finding.obstacle.is_some()
            })
            .chain(attached.findings)
            .collect();
        findings.sort_by(|a, b| a.key.cmp(&b.key));
        let mut problems: Vec<_> = cx
            .problems()
            .chain(
                self.objects
                    .selectors()
                    .problem()
                    .filter(|_| !cx.resource.deleting)
                    .cloned(),
            )
            .chain(attached.problems)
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
        let nothing_selected = cx
            .spec
            .nothing_selected(&cx.cluster, cx.targets.plans())
            .filter(|_| self.view != View::Namespace && !cx.resource.deleting)
            .map(|why| why.message)
            // The error has said as much.
            .filter(|_| self.objects.selectors().problem().is_none());
        let upgrade = if self.view == View::Cluster {
            upgrade::notices(cx)
        } else {
            Vec::new()
        };
        let Context {
            resource,
            spec,
            targets,
            ..
        } = self.cx;
        Assessment {
            plans: targets.into_plans(),
            reads_secrets: self.reads_secrets,
            resource,
            spec,
            problems,
            nothing_selected,
            upgrade,
            findings,
        }
    }

    /// What to say of a removal that is held. Only the controller's own ID can be approved.
    fn hold(&self, status: &Status) -> Failure {
        let summary = self
            .objects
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
                    approve_command(&self.cx.spec.id)
                ),
            ),
        }
    }

    fn finding(&self, key: ObjectKey, mut effects: Vec<Effect>, hold: &Failure) -> Finding {
        let entry = self.objects.entries().get(&key);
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
            .or(reported.cloned().map(Obstacle::Refused));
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
                .or(self.cx.cluster.tenant_of(&key.namespace))
                .cloned()
                .unwrap_or_default(),
            wanted: items().next().is_some(),
            digests: items().map(|item| item.content.digest).collect(),
            obstacle: obstacle.or_else(|| self.queued.get(&key).cloned().map(Obstacle::Queued)),
            key,
            effects,
        }
    }

    fn obstacle(&self, key: &ObjectKey, entry: &Entry, hold: &Failure) -> Option<Obstacle> {
        let cx = &self.cx;
        let failure = entry
            .failures()
            .next()
            .map(|failure| Failure::new(failure.reason, cause_in(&failure.message)));
        match (entry.state(), failure) {
            (State::Kept(Keep::Rival), Some(failure)) => Some(Obstacle::Kept(failure)),
            (State::Kept(Keep::MissingTenant), Some(failure)) => Some(Obstacle::Held(failure)),
            (_, Some(failure)) => Some(Obstacle::Refused(failure)),
            (State::Kept(Keep::Unusable), _) => cx.problems().last().map(Obstacle::Held),
            (State::Kept(Keep::Limit | Keep::NothingFound), _) => {
                Some(Obstacle::Held(hold.clone()))
            }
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
        let spec = &self.cx.spec;
        let claim = entry
            .sight
            .observed()
            .map(|observed| observed.claim_of(&spec.id));
        match (entry.is_wanted(), claim) {
            (true, None) => Action::Create,
            (true, Some(None)) => Action::Adopt,
            (true, _) if !entry.is_intact(spec) => Action::Update,
            (true, _) => Action::Withdraw,
            (false, _) => match Context::foresee(&self.cx, key, entry) {
                Verdict::Delete => Action::Delete,
                Verdict::Disown(_) => Action::Disown,
                _ => Action::Withdraw,
            },
        }
    }
}
