//! What should exist. A spec compiles to a [`CompiledSpec`], and a [`Planner`] renders one target
//! of it into a [`TargetPlan`] of items.

mod block;
mod clash;
mod compiled;
mod confinement;
mod context;
mod copy;
mod credential;
mod emptiness;
mod generator;
mod givers;
mod home;
pub mod item;
mod limit_breaker;
mod limits;

mod namespaces;
mod omissions;
#[cfg(test)]
mod omissions_tests;
mod placeholders;
mod planner;
mod policies;
mod policy;
mod prepared;
mod random;
mod rank;
mod reference;
mod render;
mod rollout;
mod selection;
mod shape;
pub mod source;
mod stop;
mod storage;
mod target;
mod target_plan;
mod tenant_data;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use block::Attach;
pub use compiled::CompiledSpec;
pub use copy::StripKeys;
pub use credential::{Credential, Format, Login};
pub use emptiness::{NothingSelected, Selecting};
pub use home::Home;
pub use item::Item;
pub use namespaces::NamespaceSelection;
pub use planner::Planner;
pub use policy::{Condition, Policy};
pub use prepared::json;
pub use rank::Rank;
pub use reference::Sought;
pub use rollout::{Rollout, StageWait};
pub use source::{Inputs, Lookup};
pub use target::{FUTURE_NAMESPACE, NO_TENANT, Target, forecast_of, is_forecast};
pub use target_plan::{PullSecrets, SOURCES_TOLD, TargetPlan};
