//! The plan of each target, and the targets that are due for a new one.

use std::{
    collections::{HashMap, HashSet, VecDeque, hash_map},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Reconciler, inputs::Loaded, unrendered::Unrendered};
use crate::{
    aggregate::State,
    index::{Change, Trouble},
    model::{Name, ObjectKey},
    plan::{
        Item, Planner, Program, TargetPlan,
        fate::{Dropped, is_released},
        item::Contents,
        program::Target,
        runaways::Runaways,
    },
    telemetry::report::Trigger,
};

/// Short enough that a new namespace is served in the middle of planning ten thousand.
const SLICE: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Targets {
    plans: std::collections::BTreeMap<Name, Planned>,
    dirty: HashMap<Name, Dirty>,
    /// The dirty targets that wait for no input.
    ready: VecDeque<Name>,
    contents: Contents,
    pub runaways: Runaways,
    pub unrendered: Unrendered,
    /// Whether a change of the spec is still being planned.
    pub behind: bool,
    from_spec: usize,
}

struct Planned {
    plan: TargetPlan,
    program: Arc<Program>,
    /// The items that it dropped for a reason of their own, until they are pruned.
    released: Vec<Dropped>,
}

struct Dirty {
    /// The first change that is not planned yet.
    change: Change,
    /// A source that is read as an account must have been read after this.
    since: Instant,
    /// Whether who gets what may have changed, so that the old plan must not be applied.
    invalid: bool,
    /// Whether random and time functions run again, even on the same input.
    afresh: bool,
    from_spec: bool,
    is_ready: bool,
}

impl Targets {
    pub fn mark(&mut self, name: Name, change: &Change, afresh: bool) {
        let trigger = change.cause.trigger;
        let dirty = match self.dirty.entry(name.clone()) {
            hash_map::Entry::Occupied(dirty) => dirty.into_mut(),
            hash_map::Entry::Vacant(vacant) => vacant.insert(Dirty {
                change: change.clone(),
                since: crate::clock::now(),
                invalid: false,
                afresh,
                from_spec: false,
                is_ready: false,
            }),
        };
        if dirty.change.ticket.is_none() && change.ticket.is_some() {
            dirty.change = change.clone();
        }
        dirty.invalid |= !matches!(trigger, Trigger::Source | Trigger::Retry);
        dirty.afresh |= afresh;
        self.from_spec +=
            usize::from(trigger == Trigger::Spec && !std::mem::replace(&mut dirty.from_spec, true));
        let was_ready = std::mem::replace(&mut dirty.is_ready, true);
        if change.cause.is_urgent() {
            self.ready.push_front(name);
        } else if !was_ready {
            self.ready.push_back(name);
        }
    }

    /// Plans a target again if it was waiting for an input.
    fn resume(&mut self, name: Name) -> bool {
        let Some(dirty) = self.dirty.get_mut(&name) else {
            return false;
        };
        if !std::mem::replace(&mut dirty.is_ready, true) {
            if dirty.change.cause.is_urgent() {
                self.ready.push_front(name)
            } else {
                self.ready.push_back(name)
            }
        }
        true
    }

    /// Counts the targets that are due as if the spec had changed.
    pub fn fall_behind(&mut self) {
        self.dirty
            .values_mut()
            .for_each(|dirty| dirty.from_spec = true);
        (self.behind, self.from_spec) = (true, self.dirty.len());
    }

    pub fn has_work(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn all_planned(&self) -> bool {
        self.dirty.is_empty()
    }

    pub fn spec_planned(&self) -> bool {
        self.from_spec == 0
    }

    pub fn oldest_change(&self) -> Option<Instant> {
        self.dirty.values().map(|dirty| dirty.change.cause.at).min()
    }

    pub fn is_dirty(&self, name: &str) -> bool {
        self.dirty.contains_key(name)
    }

    pub fn is_invalid(&self, name: &str) -> bool {
        self.dirty.get(name).is_some_and(|dirty| dirty.invalid)
    }

    pub fn knows(&self, name: &str) -> bool {
        self.plans.contains_key(name) || self.is_dirty(name)
    }

    pub fn names(&self) -> Vec<Name> {
        self.plans
            .keys()
            .chain(std::collections::BTreeSet::from_iter(self.dirty.keys()))
            .cloned()
            .collect()
    }

    pub fn plan(&self, name: &str) -> Option<&TargetPlan> {
        self.plans.get(name).map(|planned| &planned.plan)
    }

    pub fn plans(&self) -> impl Iterator<Item = &TargetPlan> {
        self.plans.values().map(|planned| &planned.plan)
    }
}

/// The place in which a target's own failure holds up dependants.
fn place_of(target: &Target) -> Name {
    target
        .namespace
        .as_ref()
        .map(|namespace| namespace.name.clone())
        .unwrap_or_default()
}

impl Reconciler {
    pub(super) async fn plan_slice(&mut self) {
        if !self.program.has_generators() {
            return self.plan_for_a_while();
        }
        // A template may run for a second, and must hold neither a slot nor a runtime thread.
        self.slot = None;
        let engine = self.engine.clone();
        let _turn = engine.renderers.acquire().await;
        crate::clock::blocking(|| self.plan_for_a_while());
    }

    fn plan_for_a_while(&mut self) {
        let started = crate::clock::now();
        let mut span: Option<(Instant, tracing::span::EnteredSpan)> = None;
        for _ in (0..64).take_while(|_| crate::clock::now() - started < SLICE) {
            let Some(name) = self.targets.ready.pop_front() else {
                break;
            };
            let Some(dirty) = self
                .targets
                .dirty
                .get_mut(&name)
                .filter(|dirty| dirty.is_ready)
            else {
                continue;
            };
            dirty.is_ready = false;
            let cause = &dirty.change.cause;
            if span.as_ref().is_none_or(|(at, _)| *at != cause.at) {
                drop(span.take());
                span = Some((
                    cause.at,
                    tracing::info_span!(parent: &cause.span, "plan", resource = %self.program.id)
                        .entered(),
                ));
            }
            let (since, urgent) = (dirty.since, cause.is_urgent());
            self.plan_target(name, since, urgent);
        }
        if self.targets.all_planned() {
            self.targets.runaways = Runaways::default();
            self.targets.dirty.shrink_to(16);
        }
    }

    fn plan_target(&mut self, name: Name, since: Instant, urgent: bool) {
        let wanted = !self.resource.deleting;
        let target = wanted
            .then(|| self.program.target(&self.cluster, &name))
            .flatten();
        let mut inputs = self.inputs.for_target(since, urgent);
        let runaway = self.targets.runaways.verdict();
        let plan = match (target, self.account.clone().err().or(runaway)) {
            (None, _) => Some(None),
            (Some(target), Some(failure)) => Some(Some(TargetPlan::failed(target, failure))),
            (Some(target), None) => {
                let strip_keys = &self.engine.settings.strip_keys;
                let mut planner = Planner {
                    program: &self.program,
                    cluster: &self.cluster,
                    strip_keys,
                    contents: &mut self.targets.contents,
                };
                let started = crate::clock::now();
                let plan = planner.plan(target, &mut inputs);
                self.targets
                    .runaways
                    .note(plan.as_ref(), crate::clock::now() - started);
                plan.map(Some)
            }
        };
        let usage = inputs.finish(&name);
        let Some(mut plan) = plan else { return };
        let Some(dirty) = self.targets.dirty.remove(&name) else {
            return;
        };
        self.targets.from_spec -= usize::from(dirty.from_spec);
        if dirty.from_spec && self.targets.spec_planned() {
            self.scribe.touch();
        }
        if let Some((old, new)) = self.targets.plan(&name).zip(plan.as_mut())
            && !dirty.afresh
            && old.fingerprint == new.fingerprint
        {
            new.keep_random_items(old, &self.program);
        }
        self.replace_plan(&name, plan, &dirty, usage.vanished_at);
        if usage.outdated {
            self.targets
                .mark(name.clone(), &Change::own(Trigger::Source), false);
        }
        self.unpark(&name);
        self.planned.push(dirty.change);
    }

    fn replace_plan(
        &mut self,
        name: &Name,
        plan: Option<TargetPlan>,
        dirty: &Dirty,
        vanished_at: Option<Instant>,
    ) {
        let mut old = self.targets.plans.remove(name);
        let complaints = |plan: Option<&TargetPlan>| {
            plan.map(|plan| (plan.failures.clone(), plan.clashes.clone()))
                .unwrap_or_default()
        };
        if complaints(old.as_ref().map(|old| &old.plan)) != complaints(plan.as_ref()) {
            self.scribe.touch();
            self.tell_tenant_of_render_failure(plan.as_ref());
            self.remind_later();
        }
        let incomplete = plan
            .as_ref()
            .is_some_and(|plan| !plan.incomplete.is_empty());
        if !incomplete {
            self.targets.unrendered.clear(name);
        } else if old.is_none() && dirty.from_spec && self.scribe.has_a_past {
            self.targets.unrendered.add_unknown(name);
        }
        for (plan, present) in [
            (plan.as_ref(), true),
            (old.as_ref().map(|old| &old.plan), false),
        ] {
            if let Some(plan) = plan.filter(|plan| !plan.incomplete.is_empty()) {
                self.ledger
                    .tally(&place_of(&plan.target), Trouble::Failed, present);
            }
        }
        let mut unpruned = match old.as_mut().zip(plan.as_ref()) {
            Some((old, new)) => {
                self.still_released(std::mem::take(&mut old.released), &old.program, new)
            }
            None => Vec::new(),
        };
        let old_items = old.as_ref().map_or(&[][..], |old| &old.plan.items);
        let new_items = plan.as_ref().map_or(&[][..], |plan| &plan.items);
        let mut by_key: std::collections::BTreeMap<&ObjectKey, (Vec<&Item>, Vec<&Arc<Item>>)> =
            Default::default();
        old_items
            .iter()
            .for_each(|item| by_key.entry(&item.key).or_default().0.push(item));
        new_items
            .iter()
            .for_each(|item| by_key.entry(&item.key).or_default().1.push(item));
        let added: Vec<_> = by_key
            .iter()
            .filter(|(_, (old, _))| old.is_empty())
            .map(|(key, _)| *key)
            .collect();
        let both = old.as_ref().zip(plan.as_ref());
        let edited = match &old {
            Some(old) => old.program.generation != self.program.generation,
            None => {
                dirty.from_spec && self.scribe.resumed_generation != Some(self.program.generation)
            }
        };
        let alike = |(old, new): (&Planned, &TargetPlan)| {
            self.program.treats_alike(&old.plan.target, &new.target)
        };
        let retargeted = old.is_some() && !both.is_some_and(alike);
        let grace_until = vanished_at
            .filter(|_| !edited && !retargeted)
            .map(|at| at + self.engine.settings.source_grace);

        let mut changed = Vec::new();
        for (key, (was, items)) in &by_key {
            items.iter().for_each(|item| self.track(&item.content.kind));
            let entry = self.ledger.open(key);
            // A grace outlasts a restart and other sources' changes, but no change of what is asked for.
            let differs = entry.want(name, items);
            let asked_anew = edited || retargeted && differs;
            let lifted = entry.grace_until.take_if(|_| asked_anew).is_some();
            if !differs && !lifted {
                continue;
            }
            for was in was {
                entry.grace_until = entry.grace_until.max(grace_until);
                let dropped = !items.iter().any(|item| item.continues(was));
                let released = dropped
                    && both.is_some_and(|(old, new)| is_released(was, &old.program, new, &added));
                entry.set_released(was.token, released);
                unpruned.extend(released.then(|| Dropped::of(was)));
                if incomplete && key.namespace.is_empty() && dropped && !released {
                    self.targets.unrendered.add(name, key);
                }
            }
            entry.round = self.barrier.started + 1;
            entry.behind |= dirty.from_spec;
            if entry.cause.is_none()
                || dirty.change.cause.is_urgent()
                || entry.state() == State::Running
            {
                entry.cause = Some(dirty.change.cause.clone());
            }
            changed.push((*key).clone());
        }
        changed.sort();
        if let Some(plan) = plan {
            self.targets.plans.insert(
                name.clone(),
                Planned {
                    plan,
                    program: self.program.clone(),
                    released: unpruned,
                },
            );
        }
        changed.iter().for_each(|key| self.review(key));
    }

    /// Those of `released` that are still to be pruned. A block that has begun to fail since
    /// may want one again, and then holds it.
    fn still_released(
        &mut self,
        mut released: Vec<Dropped>,
        old_program: &Program,
        new: &TargetPlan,
    ) -> Vec<Dropped> {
        if released.is_empty() {
            return Vec::new();
        }
        let wanted: HashSet<_> = (new.items.iter())
            .map(|item| (&item.key, item.token))
            .collect();
        released.retain_mut(|was| {
            let entry = self.ledger.get_mut(&was.key);
            let Some(entry) = entry.filter(|_| !wanted.contains(&(&was.key, was.token))) else {
                return false;
            };
            let part = entry
                .observed
                .as_ref()
                .and_then(|observed| observed.part(was.token));
            let in_grace = entry
                .grace_until
                .is_some_and(|until| until > crate::clock::now());
            if part.is_none() && !entry.wanted.is_empty() && !in_grace {
                return false;
            }
            was.follow_edit(old_program, &self.program);
            let held = was.is_held_by(old_program, new);
            if held {
                entry.set_released(was.token, false);
                if was.key.namespace.is_empty() {
                    self.targets.unrendered.add(&new.target.name, &was.key);
                }
            }
            !held
        });
        released.shrink_to_fit();
        released
    }

    pub(super) fn input_loaded(&mut self, loaded: Loaded) {
        let (targets, changed) = self.inputs.loaded(loaded);
        for target in targets {
            if !self.targets.resume(target.clone()) && changed {
                self.targets
                    .mark(target, &Change::own(Trigger::Source), false);
            }
        }
    }
}
