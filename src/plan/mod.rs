//! What should exist, and what to do about it. Synchronous, with no client and no clock.
//!
//! A spec compiles to a [`Program`]. [`Planner`] renders one target of it into items, and
//! [`decide`](decide::decide) compares the items for one object with what is there.

mod block;
mod blueprint;
mod copy;
pub mod decide;
pub mod dependencies;
pub mod fate;
mod generator;
pub mod item;
pub mod limits;
pub mod listed;
mod ownership;
mod placeholders;
pub mod program;
mod reference;
mod render;
pub mod rivalry;
pub mod runaways;
pub mod source;
pub mod target;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod wanted;

pub use blueprint::json;
pub use copy::StripKeys;
pub use item::Item;
pub use program::Program;
pub use target::{Inputs, Lookup, Planner, TargetPlan};
