//! The bounded pool. A worker takes an owned [`Job`] and returns an owned [`Outcome`];
//! it writes to no shared state.

mod job;
pub mod patches;
mod pool;

pub use job::{Action, Apply, Job, Outcome, Setback};
pub use pool::{Lane, Pool, Slot};
