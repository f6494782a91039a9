//! The bounded pool. A worker takes an owned [`Job`] and returns an owned [`Outcome`];
//! it writes to no shared state.

mod job;
mod pool;
mod takeover;

pub use job::{Action, Apply, Job, Outcome, Setback};
pub use pool::{Lane, Pool, Slot};
