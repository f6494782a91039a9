//! The `tenant-replicator` binary. Nothing here is a library API.

mod api;
mod cli;
mod leader;
mod migrate;
mod telemetry;
mod template;
mod yaml;

pub use cli::main;
