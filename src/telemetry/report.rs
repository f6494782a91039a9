//! What the engine tells about itself. Every value is an owned snapshot.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use crate::status::{Replicas, ResourceReport};
use crate::{model::Name, stored::Resource};

/// The engine, as probes, gauges and the status page see it. No call blocks.
pub trait Probe: Send + Sync + 'static {
    /// Fails when the engine itself is stuck, but not when the API server is down.
    fn live(&self) -> Result<(), String>;
    /// Fails until the watches are synced. A standby is ready too.
    fn ready(&self) -> Result<(), String>;
    fn report(&self) -> EngineReport;
}

#[derive(Clone, Default)]
pub struct EngineReport {
    pub leader: bool,
    /// Why nothing is being written, if that is so.
    pub holding: Option<String>,
    pub workers: usize,
    pub workers_busy: usize,
    pub budgets: Vec<BudgetReport>,
    pub watches: Vec<WatchReport>,
    /// Those that are read, and whether each answers.
    pub source_clusters: BTreeMap<Name, bool>,
    pub resources: Vec<Served>,
    /// The last few, each with when it went.
    pub deleted: Vec<(jiff::Timestamp, Arc<ResourceReport>)>,
    pub started: jiff::Timestamp,
}

/// A resource's own report, and what the engine knows of it from outside.
#[derive(Clone, Default)]
pub struct Served {
    pub report: Arc<ResourceReport>,
    /// Its conditions say since when it stands as it does.
    pub stored: Option<Arc<Resource>>,
    /// Of a `TenantResource`.
    pub tenant: Option<Name>,
    /// Its reconciler has made no progress for `--stall-timeout`.
    pub is_stuck: bool,
}

impl std::ops::Deref for Served {
    type Target = ResourceReport;

    fn deref(&self) -> &ResourceReport {
        &self.report
    }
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
