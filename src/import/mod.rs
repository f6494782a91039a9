//! `import`: the annotations of reflector and kubernetes-replicator, as `GlobalTenantResource`s.
//!
//! An `inventory` comes from a cluster or from files. For each source in it, `reflector` and
//! `replicator` say how far that tool takes it, as `reach`es made of `pattern`s. `translate` joins
//! those with the copies that ask for their source, and `manifest` spells the result.

mod inventory;
mod manifest;
mod pattern;
mod reach;
mod reflector;
mod remarks;
mod replicator;
#[cfg(test)]
mod tests;
mod translate;

pub use inventory::Inventory;
pub use pattern::Pattern;
pub use remarks::Remarks;
pub use translate::{Options, translate};
