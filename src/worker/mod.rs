//! The bounded pool. A worker is handed a job and returns an owned outcome; it writes to no
//! shared state.

pub mod attach;
mod condition;
mod job;
mod pool;
mod remote;
mod server;
mod slots;

pub use condition::Evaluator;
pub use job::{act, conclude, observe};
pub use pool::{Pool, Slot};
pub use remote::{apply_call, create_call, empty_body, run};
pub use server::{Abort, Server, Written};
pub use slots::Queue;
