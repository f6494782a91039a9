//! What a resource records on itself: its status, its finalizer and its kinds.

mod attachment;
mod epoch;
mod facts;
mod journal;
mod records;
mod report;
mod rows;
#[cfg(test)]
mod tests;

pub use epoch::Epoch;
pub use facts::Facts;
pub use journal::{Journal, START};
pub use records::{Patch, metadata_patch};
pub use report::{FailureReport, Replicas, ResourceReport};
