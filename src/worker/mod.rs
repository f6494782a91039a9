//! The bounded pool. A worker is handed a job and returns an owned outcome; it writes to no
//! shared state.

pub mod attach;
mod condition;
mod job;
mod pool;
mod rights;
mod slots;

pub use condition::Evaluator;
pub use job::run;
pub use pool::{Pool, Slot};
pub use rights::{Attempt, Rights};
pub use slots::Queue;
