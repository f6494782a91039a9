//! The plan of each target, and the targets that are due for a new one.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use crate::{
    model::{Cause, Change, Name, Trigger},
    plan::{CompiledSpec, TargetPlan, is_forecast},
};

#[derive(Default)]
pub struct Targets {
    plans: BTreeMap<Name, TargetPlan>,
    /// Apart from `plans`, since they want no object.
    forecasts: BTreeMap<Name, TargetPlan>,
    dirty: BTreeMap<Name, Dirty>,
    /// The dirty targets that wait for no input. A name whose target has moved on is skipped.
    line: VecDeque<Name>,
    /// The targets that have failed to render ever since the resource was taken up.
    never_rendered: BTreeSet<Name>,
    from_spec: usize,
    in_epoch: usize,
    /// The number of plans made so far.
    made: u32,
}

struct Dirty {
    /// The first change that is not planned yet.
    change: Change,
    since: Instant,
    /// Whether random and time functions run again, even on the same input.
    afresh: bool,
    from_spec: bool,
    in_epoch: bool,
    in_line: bool,
}

/// A target whose turn it is to be planned.
pub struct Due {
    pub name: Name,
    pub cause: Arc<Cause>,
    /// A source that is read as an account must have been read after this.
    pub since: Instant,
}

/// A target whose plan was replaced.
pub struct Replanned {
    pub name: Name,
    pub old: Option<TargetPlan>,
    pub change: Change,
    pub(super) from_spec: bool,
    pub(super) in_epoch: bool,
    pub(super) number: u32,
}

impl Targets {
    pub fn mark(&mut self, name: Name, change: &Change, afresh: bool, now: Instant) {
        let dirty = self.dirty.entry(name.clone()).or_insert_with(|| Dirty {
            change: change.clone(),
            since: now,
            afresh,
            from_spec: false,
            in_epoch: false,
            in_line: false,
        });
        if dirty.change.ticket.is_none() && change.ticket.is_some() {
            dirty.change = change.clone();
        }
        dirty.afresh |= afresh;
        if change.cause.trigger == Trigger::Spec {
            self.from_spec += usize::from(!std::mem::replace(&mut dirty.from_spec, true));
        }
        self.resume(&name);
        if change.cause.is_urgent() {
            self.hurry(&name);
        }
    }

    /// Puts a dirty target in line, as when an input has arrived. False if it is not dirty.
    pub fn resume(&mut self, name: &Name) -> bool {
        let Some(dirty) = self.dirty.get_mut(name) else {
            return false;
        };
        match (
            std::mem::replace(&mut dirty.in_line, true),
            dirty.change.cause.is_urgent(),
        ) {
            (true, _) => {}
            (false, true) => self.line.push_front(name.clone()),
            (false, false) => self.line.push_back(name.clone()),
        }
        true
    }

    /// Moves a target that is in line to its head.
    pub fn hurry(&mut self, name: &Name) {
        if self.dirty.get(name).is_some_and(|dirty| dirty.in_line) {
            self.line.push_front(name.clone());
        }
    }

    /// The target stays dirty until `finish`.
    pub fn next_due(&mut self) -> Option<Due> {
        loop {
            let name = self.line.pop_front()?;
            if let Some(dirty) = self.dirty.get_mut(&name).filter(|dirty| dirty.in_line) {
                dirty.in_line = false;
                return Some(Due {
                    name,
                    cause: dirty.change.cause.clone(),
                    since: dirty.since,
                });
            }
        }
    }

    /// Takes the new plan of a dirty target. `None` means that it is no longer selected.
    pub fn finish(
        &mut self,
        spec: &CompiledSpec,
        name: &Name,
        mut plan: Option<TargetPlan>,
    ) -> Option<Replanned> {
        let Dirty {
            change,
            afresh,
            from_spec,
            in_epoch,
            ..
        } = self.dirty.remove(name)?;
        self.from_spec -= usize::from(from_spec);
        self.in_epoch -= usize::from(in_epoch);
        self.made += 1;
        if is_forecast(name) {
            self.forecasts.remove(name);
            self.forecasts
                .extend(plan.take().map(|plan| (name.clone(), plan)));
        }
        let old = self.plans.remove(name);
        if let Some((plan, old)) = plan.as_mut().zip(old.as_ref()).filter(|_| !afresh) {
            plan.keep_random_items(old, spec);
        }
        if plan.as_ref().is_none_or(TargetPlan::is_complete) {
            self.never_rendered.remove(name);
        } else if old.is_none() && from_spec {
            self.never_rendered.insert(name.clone());
        }
        self.plans.extend(plan.map(|plan| (name.clone(), plan)));
        Some(Replanned {
            name: name.clone(),
            old,
            change,
            from_spec,
            in_epoch,
            number: self.made,
        })
    }

    /// Ready waits for every target that is dirty now, and for the work that its plan brings.
    pub fn join_epoch(&mut self) {
        self.dirty
            .values_mut()
            .for_each(|dirty| dirty.in_epoch = true);
        self.in_epoch = self.dirty.len();
    }

    pub fn left_in_epoch(&self) -> usize {
        self.in_epoch
    }

    /// Changes with every plan.
    pub(super) fn made(&self) -> u32 {
        self.made
    }

    /// The number of targets that have a plan.
    pub fn planned(&self) -> usize {
        self.plans.len() + self.forecasts.len()
    }

    pub fn has_work(&self) -> bool {
        !self.line.is_empty()
    }

    pub fn all_planned(&self) -> bool {
        self.dirty.is_empty()
    }

    /// Whether every target has been planned since the spec last changed.
    pub fn spec_planned(&self) -> bool {
        self.from_spec == 0
    }

    pub fn oldest_change(&self) -> Option<Instant> {
        self.dirty.values().map(|dirty| dirty.change.cause.at).min()
    }

    pub fn is_dirty(&self, name: &str) -> bool {
        self.dirty.contains_key(name)
    }

    pub fn knows(&self, name: &str) -> bool {
        self.plans.contains_key(name) || self.forecasts.contains_key(name) || self.is_dirty(name)
    }

    pub fn names(&self) -> Vec<Name> {
        self.plans
            .keys()
            .chain(self.forecasts.keys())
            .chain(self.dirty.keys())
            .cloned()
            .collect()
    }

    pub fn plan(&self, name: &str) -> Option<&TargetPlan> {
        self.plans.get(name)
    }

    pub fn plans(&self) -> impl Iterator<Item = &TargetPlan> + Clone {
        self.plans.values()
    }

    pub fn forecast(&self, name: &str) -> Option<&TargetPlan> {
        self.forecasts.get(name)
    }

    pub fn forecasts(&self) -> impl Iterator<Item = &TargetPlan> {
        self.forecasts.values()
    }

    pub fn into_plans(self) -> BTreeMap<Name, TargetPlan> {
        self.plans
    }

    pub(super) fn never_rendered(&self) -> impl Iterator<Item = &Name> {
        self.never_rendered.iter()
    }
}
