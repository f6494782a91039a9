//! The kinds and sources that one resource's plans read.
//!
//! Watches run as the controller. For a resource that impersonates they only say when to read:
//! what it gets is what its account was given, by a read made after the change.

mod cache;
mod query;
mod reading;

pub use cache::{InputCache, Loaded};
pub use reading::TargetInputs;
