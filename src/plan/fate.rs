//! What becomes of a piece of a replica that is no longer wanted.

use super::{Item, Program, TargetPlan, decide::Fate, item::COPY_ORIGIN, program::Home};
use crate::model::{ObjectKey, cluster::Cluster, marks, observed::Part};

/// How far a resource has got with everything around one unwanted object.
pub trait Progress {
    fn all_planned(&self) -> bool;
    /// Whether every block rendered for every target.
    fn all_complete(&self) -> bool;
    fn is_dirty(&self, target: &str) -> bool;
    fn plan(&self, target: &str) -> Option<&TargetPlan>;
    /// Whether a target that `counts` fails to render, and may have wanted this cluster-scoped object.
    fn unrendered_may_want(&self, key: &ObjectKey, counts: &dyn Fn(&str) -> bool) -> bool;
    /// A wanted object that does not carry the resource's claim yet.
    fn unclaimed(&self, key: &ObjectKey) -> Option<Unclaimed>;
}

#[derive(Clone, Copy)]
pub enum Unclaimed {
    Pending,
    Failed,
}

pub struct Leftover<'a> {
    pub program: &'a Program,
    pub cluster: &'a Cluster,
    pub key: &'a ObjectKey,
    pub deleting: bool,
    /// The tokens of the items that [`is_released`] holds for.
    pub released: &'a [u64],
    /// Its source vanished, and may yet come back.
    pub in_grace: bool,
}

impl Leftover<'_> {
    pub fn fate(&self, part: Option<&Part>, progress: &dyn Progress) -> Fate {
        if self.deleting {
            return Fate::Goes;
        }
        if self.key.namespace.is_empty() {
            // The part is that of one target, and any number of others may share the object.
            let own = part.and_then(Part::parsed).map(|manager| manager.namespace);
            let is_another = |target: &str| !own.is_some_and(|own| marks::stands_for(own, target));
            if !progress.all_planned() {
                return Fate::Lingers;
            } else if progress.unrendered_may_want(self.key, &is_another) {
                return Fate::Held;
            }
        }
        let name = match self.program.home(self.cluster, self.key, part) {
            Home::Moved => return Fate::Moved,
            Home::Unknown if !progress.all_planned() => return Fate::Lingers,
            Home::Unknown if self.program.knows_its_targets() && progress.all_complete() => {
                return Fate::Goes;
            }
            Home::Unknown => return Fate::Held,
            Home::Target(name) => name,
        };
        let plan = progress.plan(&name);
        if progress.is_dirty(&name)
            || plan.is_none() && self.program.target(self.cluster, &name).is_some()
        {
            return Fate::Lingers;
        }
        let Some(plan) = plan else { return Fate::Goes };
        let released = part.map_or(!self.released.is_empty(), |part| {
            self.released.contains(&part.token)
        });
        let is_copy = part
            .and_then(Part::parsed)
            .is_none_or(|manager| manager.origin == COPY_ORIGIN);
        if !plan.incomplete.is_empty() && !released || is_copy && plan.lacks_source_of(self.key) {
            Fate::Held
        } else if plan.reads_sources && self.in_grace {
            Fate::Lingers
        } else {
            self.fate_beside(plan, released, progress)
        }
    }

    /// Why `part` keeps its source for now, though `successor` comes from another of that name.
    pub fn keeps_source(
        &self,
        part: &Part,
        successor: &Item,
        progress: &dyn Progress,
    ) -> Option<Fate> {
        let plan = progress.plan(&successor.target)?;
        if plan.outranked.contains(&part.provenance?) {
            return None;
        }
        let held = plan.lacks_source_of(self.key).then_some(Fate::Held);
        held.or(self.in_grace.then_some(Fate::Lingers))
    }

    /// Apply comes before prune: what may be its successor has to be in place first.
    fn fate_beside(&self, plan: &TargetPlan, released: bool, progress: &dyn Progress) -> Fate {
        let mut fate = Fate::Goes;
        // From the back, where pending items are: this runs for each leftover after each write.
        for item in plan.items.iter().rev().filter(|item| item.key != *self.key) {
            match progress.unclaimed(&item.key) {
                Some(Unclaimed::Pending) => return Fate::Lingers,
                Some(Unclaimed::Failed) if !released && may_replace(&item.key, self.key) => {
                    fate = Fate::StandsIn
                }
                _ => {}
            }
        }
        fate
    }
}

/// An edit changes an object's name or its kind. With both changed, it is another object.
fn may_replace(new: &ObjectKey, old: &ObjectKey) -> bool {
    new.group_kind == old.group_kind || new.name == old.name
}

/// Whether `was`, an item of `old_program`, is missing from `new` for a reason of its own, so
/// that no failure beside it holds it. `added` are the objects that only `new` has.
pub fn is_released(
    was: &Item,
    old_program: &Program,
    new: &TargetPlan,
    added: &[&ObjectKey],
) -> bool {
    !added.iter().any(|key| may_replace(key, &was.key))
        && !Dropped::of(was).is_held_by(old_program, new)
}

/// What is remembered of an item that its target no longer wants.
pub struct Dropped {
    pub key: ObjectKey,
    pub token: u64,
    /// `None` once its block has been edited, after which any block may be that one.
    block: Option<u64>,
    is_copy: bool,
}

impl Dropped {
    pub fn of(item: &Item) -> Self {
        Self {
            key: item.key.clone(),
            token: item.token,
            block: Some(item.block),
            is_copy: *item.origin == *COPY_ORIGIN,
        }
    }

    pub fn follow_edit(&mut self, old: &Program, new: &Program) {
        self.block
            .take_if(|own| old.has_block(*own) && !new.has_block(*own));
    }

    /// A failing block holds it only if that block made it, or could now.
    pub fn is_held_by(&self, old_program: &Program, new: &TargetPlan) -> bool {
        new.incomplete.iter().any(|(block, copies)| {
            !old_program.has_block(*block)
                || self.block.is_none_or(|own| own == *block)
                || *copies && self.is_copy
        })
    }
}
