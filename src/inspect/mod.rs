//! What the controller would do with a cluster as it is, or as manifests would make it.
//!
//! ```text
//! cluster, files ──▶ World ──▶ Planner ──▶ decide ──▶ steps, taken on copies ──▶ Assessment
//! ```
//!
//! Every verdict comes from `plan`. This module supplies its inputs and stands in for the workers.
//! It sends reads and dry runs only: the client's gate is shut.

mod assess;
mod case;
mod connection;
mod diff;
mod fields;
mod files;
pub mod groups;
mod holds;
mod inputs;
pub mod names;
mod objects;
pub mod outcome;
mod progress;
mod reach;
mod report;
mod steps;
mod world;

pub use assess::{Depth, assess};
pub use connection::Connection;
pub use diff::{Secrecy, rendered};
pub use files::Files;
pub use report::Counts;
pub use world::{Settings, World};
