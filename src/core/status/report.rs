//! How a resource stands, for gauges and the status page.

use std::time::Instant;

#[derive(Clone, Debug, Default)]
pub struct ResourceReport {
    /// Set for a `TenantResource`, and absent for a `GlobalTenantResource`.
    pub namespace: Option<String>,
    pub name: String,
    /// Absent until the first verdict.
    pub ready: Option<bool>,
    pub message: String,
    pub cordoned: bool,
    /// A budget of its tenant has stopped it.
    pub over_budget: bool,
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
