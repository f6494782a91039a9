//! What a resource records on itself: its status, its finalizer and its kinds.

mod attachment;
mod epoch;
mod facts;
mod journal;
mod pace;
mod records;
mod report;
mod rows;
mod sources;
#[cfg(test)]
mod tests;
mod versions;
mod writer;

pub(crate) use epoch::Epoch;
pub(crate) use facts::Facts;
pub use facts::left_behind;
pub(crate) use journal::Journal;
pub use journal::START;
pub use records::Patch;
pub use report::{FailureReport, Replicas, ResourceReport};
pub(crate) use writer::Writer;
pub use writer::{Outlet, Reply, Write};
