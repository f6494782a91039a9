//! The next step for one object, from what is wanted and what is there.

mod foreign;
mod handover;
pub mod job;
mod ownership;
pub mod patches;
mod prune;
mod release;
mod rivalry;
mod situation;
mod step;
#[cfg(test)]
mod tests;
mod verdict;
mod wanted;

pub use foreign::prove_source;
pub use prune::{Keep, Prune, Wait};
pub use release::standing;
pub use situation::{Memory, Seen, Situation};
pub use step::{Step, decide};
pub use verdict::{Disown, Hold, Leftover, NO_PART, Verdict, verdict};
pub use wanted::{
    Conflict, Want, Wanted, appliers, choose_appliers, contenders, is_recreatable, is_replaceable,
    silent_claimants,
};
