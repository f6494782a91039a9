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
        patches,
    },
    machine::{Event, News},
    model::{
        ObjectKey,
        marks::{self, Owner},
    },
    objects::Context,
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
                self.refused.insert(key.clone(), error.clone());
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
        let (
            Context {
                spec,
                around,
                account,
                ..
            },
            key,
        ) = (self.cx(), &job.key);
        let (store, recorded) = (
            &around.shared.store,
            self.recorded
                .get(key)
                .filter(|_| self.view != View::Plan)
                .map(|failure| Outcome::Failed(failure.clone().into())),
        );
        let observed = store.observed(key).filter(|_| around.keys.contains(key));
        let is_wanted = self
            .machine
            .objects()
            .entries()
            .get(key)
            .is_some_and(Entry::is_wanted);
        if let job::Action::Check(item, condition) = &job.action {
            let object = store.whole(scene.world, key).await?;
            let holds = match patches::lacks_only_marks(&object, &job.resource, item) {
                true => Ok(true),
                false => condition.holds(
                    &object,
                    self.machine.context().now.time_of_day,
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
        if scene.depth == Depth::Glance {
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
