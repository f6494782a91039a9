//! What the engine tells about itself. Every value is an owned snapshot.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::model::Name;
pub use crate::status::{Replicas, ResourceReport};

/// The engine, as probes, gauges and the status page see it. No call blocks.
pub trait Probe: Send + Sync + 'static {
    /// Fails when the engine itself is stuck, but not when the API server is down.
    fn live(&self) -> Result<(), String>;
    /// Fails until the watches are synced. A standby is ready too.
    fn ready(&self) -> Result<(), String>;
    fn report(&self) -> EngineReport;
}

#[derive(Clone, Debug, Default)]
pub struct EngineReport {
    pub leader: bool,
    /// Why nothing is being written, if that is so.
    pub holding: Option<String>,
    pub workers: usize,
    pub workers_busy: usize,
    /// Reconcilers that have made no progress for `--stall-timeout`.
    pub stuck: usize,
    pub budgets: Vec<BudgetReport>,
    pub watches: Vec<WatchReport>,
    /// Those that are read, and whether each answers.
    pub source_clusters: BTreeMap<Name, bool>,
    pub resources: Vec<Arc<ResourceReport>>,
}

#[derive(Clone, Debug)]
pub struct WatchReport {
    /// One of `resource`, `tenant`, `namespace`, `source`, `replica` and `capsule`.
    pub role: &'static str,
    pub kind: String,
    /// Time since the server was last heard from on this watch.
    pub age: Duration,
}

#[derive(Clone, Debug)]
pub struct BudgetReport {
    pub tenant: String,
    /// Its flag, less `--tenant-`.
    pub budget: &'static str,
    /// As a share of the limit.
    pub used: f64,
}
