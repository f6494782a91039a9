//! Logs, metrics, traces, Events, probes and the status page.

pub mod report;
