//! What the controller would do with a cluster as it is, or as manifests would make it.
//!
//! Each resource gets the same machine as in the controller, so every verdict comes
//! from the core. This module reads its inputs once, and stands in for the workers. It sends reads
//! and dry runs only: the client's gate is shut.

mod assess;

mod attachments;
mod concern;
mod connection;
mod diff;
mod dry_run;
mod fields;
mod files;
mod findings;
pub mod groups;
mod jobs;

mod inputs;
pub mod inside;
mod lint;
pub mod names;

pub mod outcome;
pub mod pods;
mod presence;

mod preview;
mod reach;
mod report;
pub mod reported;
mod steps;
mod store;
mod unseen;
mod upgrade;
mod work;
mod world;

pub use assess::assess;
pub use connection::{Connection, unreadable};
pub use diff::{Secrecy, rendered};
pub use files::Files;
pub use report::Counts;
pub use steps::Depth;
pub use world::{Settings, World};
