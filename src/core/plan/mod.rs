//! What should exist. A spec compiles to a [`CompiledSpec`], and a [`Planner`] renders one target
//! of it into a [`TargetPlan`] of items.

mod block;
mod clash;
mod compiled;
mod context;
mod copy;
mod emptiness;
mod generator;
pub mod item;
mod limit_breaker;
mod limits;
mod placeholders;
mod planner;
mod prepared;
mod rank;
mod reference;
mod render;
pub mod source;
mod stop;
mod target;
mod target_plan;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use compiled::{CompiledSpec, Home};
pub use copy::StripKeys;
pub use emptiness::NothingSelected;
pub use item::Item;
pub use planner::Planner;
pub use prepared::json;
pub use rank::Rank;
pub use reference::Sought;
pub use source::{Inputs, Lookup};
pub use target::{NO_TENANT, Target};
pub use target_plan::TargetPlan;
