//! The `tenant-replicator` binary. Nothing here is a library API.

mod barrier;
mod budget;
mod cli;
mod client;
mod clock;
mod engine;
mod import;
mod index;
mod inspect;
mod leader;
mod manifests;
mod migrate;
mod reconcile;
mod registry;
#[cfg(test)]
mod sim;
mod telemetry;
mod tls;
mod watch;
mod worker;

pub use cli::main;
use replicator_core::{
    aggregate, api, attach, decide, machine, model, objects, plan, status, stored,
};
use replicator_templates::yaml;
