//! The one rule of Ready: it is true when nothing fails and none of the epoch's work is left.
//!
//! A change of the spec, a restart or a failure opens an epoch. It gathers work until the spec is
//! planned, the watches have caught up, and nothing fails. Whatever is pending at that moment is
//! its work. Later work, such as a rotation, belongs to no epoch and flips no condition.

use crate::objects::{Objects, Targets};

#[derive(Default)]
pub struct Epoch {
    gathering: bool,
    has_failed: bool,
    had_work_left: bool,
}

impl Epoch {
    pub fn open(&mut self) {
        self.gathering = true;
    }

    /// `knows_its_work` is whether every watch that the resource reads has caught up. Returns
    /// whether the epoch has just begun or ended.
    pub fn advance(
        &mut self,
        targets: &mut Targets,
        objects: &mut Objects,
        failing: bool,
        knows_its_work: bool,
    ) -> bool {
        if failing {
            (self.gathering, self.has_failed) = (true, true);
        } else if self.gathering && knows_its_work && targets.spec_planned() {
            self.gathering = false;
            targets.join_epoch();
            objects.join_epoch();
        }
        let work_left = self.has_work_left(targets, objects);
        self.has_failed &= work_left;
        std::mem::replace(&mut self.had_work_left, work_left) != work_left
    }

    pub fn has_work_left(&self, targets: &Targets, objects: &Objects) -> bool {
        self.gathering || targets.left_in_epoch() + objects.entries().left_in_epoch() > 0
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed
    }
}
