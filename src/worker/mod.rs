//! The bounded pool. A worker is handed a job and returns an owned outcome; it writes to no
//! shared state.

mod job;
mod pool;

pub use job::run;
pub use pool::{Pool, Slot};
