//! Carries out the jobs of one resource while it is assessed, and keeps what they come to.

use std::collections::HashSet;

use arcstr::ArcStr;
use futures::future::try_join_all;
use serde_json::Value;

use super::{
    connection::CONCURRENCY,
    diff::{self, Secrecy},
    outcome::{Action, Effect},
    steps::{Depth, StandIn, action_of},
    work::{View, Work},
    world::World,
};
use crate::{
    aggregate::{Entry, State},
    decide::{
        Verdict,
        job::{self, Job, Outcome},
    },
    machine::{Event, News},
    model::{
        Failure, ObjectKey,
        marks::{self, Owner},
    },
    objects::Context,
    worker,
};

/// What the jobs of every resource share.
pub struct Scene<'a> {
    pub world: &'a World<'a>,
    pub depth: Depth,
    /// The resources whose generators read a Secret, now or before.
    pub secret_owners: HashSet<Owner>,
}

impl Work {
    /// Carries out a batch of jobs. Returns whether there were any.
    pub async fn advance(&mut self, scene: &Scene<'_>) -> anyhow::Result<bool> {
        let batch = self.draw(CONCURRENCY);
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
                .machine
                .objects()
                .entries()
                .get(key)
                .filter(|entry| !entry.is_wanted());
            if let Some(Verdict::Disown(why)) =
                entry.map(|entry| Context::foresee(self.cx(), key, entry))
            {
                self.why_disowned.insert(key.clone(), why.reason());
            }
            if let (Some(Outcome::Failed(error)), job::Action::Apply(_)) =
                (&outcome, &drawn.job.action)
            {
                self.refused.insert(key.clone(), error.failure.clone());
            }
            if let Some(outcome) = outcome {
                let (key, purpose, cause) = (key.clone(), drawn.job.purpose(), drawn.cause.clone());
                self.machine.handle(Event::Outcome {
                    key,
                    purpose,
                    outcome,
                    cause,
                });
            }
        }
        self.review();
        for key in batch.iter().map(|drawn| &drawn.job.key) {
            if self
                .machine
                .objects()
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
        let (cx, key) = (self.cx(), &job.key);
        let store = &cx.around.shared.store;
        let recorded = self.recorded.get(key).filter(|_| self.view != View::Plan);
        let failed = |failure: &Failure| Outcome::Failed(failure.clone().into());
        let observed = store.observed(key).filter(|_| cx.around.keys.contains(key));
        let is_wanted = self
            .machine
            .objects()
            .entries()
            .get(key)
            .is_some_and(Entry::is_wanted);
        let action = action_of(job, observed.as_deref(), is_wanted);
        let is_served = store.served_as_it_is(key).is_some();
        match (&job.action, action, self.refused.get(key)) {
            (job::Action::Read, ..) => return Ok((Some(Outcome::Read(observed)), None)),
            (_, Some(action), _) if scene.depth == Depth::Glance => {
                return Ok((
                    recorded.map(failed),
                    Some((action, Value::Null, Secrecy::Open)),
                ));
            }
            (job::Action::Apply(_), _, Some(failure)) if !is_served => {
                return Ok((Some(failed(failure)), None));
            }
            _ => {}
        }
        let mut before = match action {
            Some(Action::Delete) => Value::Null,
            _ => store.whole(scene.world, key).await?,
        };
        // The job was decided on the first sight of the object, and stands or falls with that.
        if let Some((metadata, observed)) = before.get_mut("metadata").zip(observed) {
            metadata["resourceVersion"] = observed.version.to_string().into();
        }
        let stand_in = StandIn {
            world: scene.world,
            account: cx.account.clone().unwrap_or_default(),
            now: cx.now.time_of_day,
            may_ask: (scene.depth == Depth::DryRun && is_served).into(),
            object: before.clone().into(),
            has_deleted: false.into(),
            may_try_create: scene.depth == Depth::DryRun
                && !is_served
                && before.is_null()
                && scene
                    .world
                    .reading
                    .borrow()
                    .objects
                    .get(key)
                    .is_some_and(Option::is_some),
            job,
        };
        let outcome = worker::conclude(job, &stand_in, worker::act(job, &stand_in).await).await;
        let after = stand_in.object.take();
        let action = match (outcome, action, recorded) {
            // No time passes here, so what might pass by itself counts as refused.
            (Outcome::Failed(error), ..) => return Ok((Some(failed(&error.failure)), None)),
            (Outcome::Written(_) | Outcome::Abandoned(..), _, Some(failure)) => {
                return Ok((Some(failed(failure)), None));
            }
            (Outcome::Abandoned(..), ..) => Action::Disown,
            (Outcome::Written(None), ..) => Action::Delete,
            (Outcome::Written(_), ..) if stand_in.has_deleted.get() => Action::Replace,
            (Outcome::Written(_), Some(action), _) => action,
            (outcome, ..) => return Ok((Some(outcome), None)),
        };
        let before = if action == Action::Delete {
            Value::Null
        } else {
            before
        };
        let step = (action, before, self.secrecy(scene, key));
        Ok((
            Some(Outcome::Written(store.imagine(key, after))),
            Some(step),
        ))
    }

    /// A diff shows what others, and earlier versions, put into the object as well.
    fn secrecy(&self, scene: &Scene, key: &ObjectKey) -> Secrecy {
        let observed = self.machine.context().around.shared.store.observed(key);
        let mut parts = observed.iter().flat_map(|observed| &observed.parts);
        let there = match parts.any(|part| {
            scene.secret_owners.contains(&part.owner) && marks::is_generated(&part.manager)
        }) {
            true => Secrecy::Everything,
            false if key.group_kind.is_secret() => Secrecy::Values,
            false => Secrecy::Open,
        };
        let wanted = self
            .machine
            .objects()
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
        let (around, mut diff) = (&self.machine.context().around, ArcStr::default());
        if scene.depth != Depth::Glance {
            let store = &around.shared.store;
            diff = store.share(&diff::between(
                &before,
                &store.whole(scene.world, key).await?,
                secrecy,
            ));
            let is_done = self
                .machine
                .objects()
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
}
