//! The next step for one object, from what is wanted and what is there.

mod foreign;
mod handover;
pub mod job;
mod ownership;
pub mod patches;
mod prune;
mod rivalry;
mod situation;
mod step;
#[cfg(test)]
mod tests;
mod wanted;

pub use foreign::prove_source;
pub use prune::{Keep, Prune, Wait};
pub use situation::{Memory, NO_PART, Seen, Situation};
pub use step::{Step, decide};
pub use wanted::{Conflict, Want, Wanted, applier, is_recreatable, is_replaceable};
