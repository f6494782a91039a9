//! The `tenant-replicator` binary. Nothing here is a library API.

mod aggregate;
mod api;
mod cli;
mod client;
mod clock;
mod engine;
mod index;
mod inspect;
mod leader;
mod manifests;
mod migrate;
mod model;
mod plan;
mod reconcile;
#[cfg(test)]
mod sim;
mod telemetry;
mod template;
mod watch;
mod worker;
mod yaml;

pub use cli::main;
