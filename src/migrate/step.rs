//! The steps of a move, and when each is due.

use kube::ResourceExt;

use super::entries;
use super::resource::{MIGRATING, Pair, Resource};
use crate::model::marks::{FINALIZER, LEGACY, REQUESTED_AT};

#[derive(Clone, Copy, Debug)]
pub struct Route {
    /// Towards Capsule.
    pub back: bool,
    /// The receiving CRD has neither `cordoned` nor conditions.
    pub to_old_schema: bool,
    pub old_controller_stopped: bool,
}

impl Route {
    /// Our resources hold still beside a namesake by themselves; Capsule's must be told to.
    pub fn cordons_the_copy(self) -> bool {
        self.back && !self.to_old_schema
    }

    /// Whether nobody else is going to remove this finalizer from the old resource.
    pub fn abandons(self, finalizer: &str) -> bool {
        // Capsule 0.7.2 removes its own only after pruning, which a move has turned off.
        finalizer == LEGACY || (self.old_controller_stopped && finalizer == FINALIZER)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Copy,
    /// Proves that a controller serves the other group before anything is given up.
    AwaitNewController,
    /// Never on the way back: Capsule deletes the object of an entry that it
    /// would not have written itself, and needs no entry to take a replica.
    CarryEntries,
    Release,
    AwaitOldController,
    Delete,
    RemoveFinalizers,
    AwaitGone,
    Restore,
    AwaitReady,
    /// Capsule's first apply replaces ours and so drops the labels that ours carried.
    RequestPass,
    AwaitPass,
    /// Until this step, another run continues the move.
    Finish,
}

impl Step {
    /// Entries are carried twice, because the old controller may add or drop
    /// some until it has seen the release.
    pub const ORDER: [Step; 14] = [
        Step::Copy,
        Step::AwaitNewController,
        Step::CarryEntries,
        Step::Release,
        Step::AwaitOldController,
        Step::CarryEntries,
        Step::Delete,
        Step::RemoveFinalizers,
        Step::AwaitGone,
        Step::Restore,
        Step::AwaitReady,
        Step::RequestPass,
        Step::AwaitPass,
        Step::Finish,
    ];

    /// Whether there is something to do or to wait for, once the earlier steps are done.
    pub fn is_due(self, route: Route, pair: &Pair) -> bool {
        let (old, new) = (pair.old.as_ref(), pair.new.as_ref());
        let alive = old.filter(|old| !old.is_deleting());
        let reporting = new.filter(|_| !route.to_old_schema);
        let working = reporting.filter(|new| !new.is_cordoned());
        match self {
            Step::Copy => new.is_none(),
            Step::AwaitNewController => {
                alive.is_some() && reporting.is_some_and(|new| new.ready_condition().is_none())
            }
            Step::CarryEntries => {
                let lacking = |(old, new)| !entries::not_carried(old, new).is_empty();
                !route.back && old.zip(new).is_some_and(lacking)
            }
            Step::Release => alive.is_some_and(|old| !old.is_released()),
            Step::AwaitOldController => {
                !route.back
                    && !route.old_controller_stopped
                    && alive.and_then(Resource::is_observed) == Some(false)
            }
            Step::Delete => alive.is_some(),
            Step::RemoveFinalizers => {
                old.is_some_and(|old| old.0.finalizers().iter().any(|name| route.abandons(name)))
            }
            Step::AwaitGone => old.is_some(),
            Step::Restore => new.is_some_and(|new| !new.overridden().is_empty()),
            Step::AwaitReady => working.is_some_and(|new| !new.is_ready()),
            Step::RequestPass => route.back && working.is_some(),
            Step::AwaitPass => {
                route.back && working.is_some_and(|new| new.has_annotation(REQUESTED_AT))
            }
            Step::Finish => new.is_some_and(|new| new.has_annotation(MIGRATING)),
        }
    }

    /// The writes that a move would still make, for the preview.
    pub fn remaining(route: Route, pair: &Pair) -> impl Iterator<Item = Step> {
        let to_copy = pair.new.is_none();
        let has_entries = pair.old.iter().any(|old| !old.entries().is_empty());
        [
            (Step::Copy, false),
            (Step::CarryEntries, to_copy && has_entries && !route.back),
            (Step::Release, false),
            (Step::Delete, false),
            (Step::RemoveFinalizers, false),
            (Step::Restore, to_copy && route.cordons_the_copy()),
            (Step::Finish, to_copy),
        ]
        .into_iter()
        .filter(move |(step, due_after_copy)| *due_after_copy || step.is_due(route, pair))
        .map(|(step, _)| step)
    }
}
