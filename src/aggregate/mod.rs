//! The one step that merges outcomes into a resource's ledger, and the ledger into its status.
//! Any order of outcomes gives the same status.

mod entry;
mod items;
mod ledger;
pub mod status;
#[cfg(test)]
mod tests;

pub use entry::{Attempt, Entry, Purpose};
pub use ledger::{Ledger, State};
