//! One resource's objects on their way: which can take a step now, and what the others wait for.
//!
//! The machine keeps a [`Context`] current and tells [`Objects`] what has happened. It then draws
//! jobs, and merges their outcomes.

mod context;
mod dependencies;
mod draw;
mod jobs;
mod kinds;
mod leftovers;

mod judging;
mod line;
mod notice;
mod obstacles;
mod past;
mod pruning;
mod removals;
mod retarget;
mod review;
mod rollout;
mod selectors;
mod siblings;
mod states;
mod targets;

mod tracker;

pub use context::{Account, Context, Interest, Surroundings};
pub use dependencies::{DependencyState, Moved, dependency_problem, not_ready};
pub use jobs::Drawn;
pub use kinds::{Search, TrackedKind};

pub use line::Entries;
pub use notice::Notice;
pub use removals::{HeldRemovals, Permit, Removals};
pub use rollout::{Check, Pull, RollingOut, Rollout};
pub use selectors::Selectors;
pub use targets::{Due, Replanned, Targets};
pub use tracker::Objects;
