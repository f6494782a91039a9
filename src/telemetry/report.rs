//! What the engine tells about itself. Every value is an owned snapshot.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

/// The change that led to a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Source,
    Namespace,
    Tenant,
    Spec,
    Drift,
    Retry,
}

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
    pub watches: Vec<WatchReport>,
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

#[derive(Clone, Debug, Default)]
pub struct ResourceReport {
    /// Set for a `TenantResource`, and absent for a `GlobalTenantResource`.
    pub namespace: Option<String>,
    pub name: String,
    /// Absent until the first verdict.
    pub ready: Option<bool>,
    pub message: String,
    pub cordoned: bool,
    pub replicas_ready: usize,
    pub replicas_pending: usize,
    pub replicas_failed: usize,
    /// Objects waiting for a worker.
    pub queued: usize,
    pub oldest_pending: Option<Instant>,
    /// The first failures, in status order.
    pub failures: Vec<FailureReport>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailureReport {
    /// Empty where the failure belongs to no namespace.
    pub namespace: String,
    /// `Kind/name`, or empty where nothing could be rendered.
    pub object: String,
    pub cause: String,
}
