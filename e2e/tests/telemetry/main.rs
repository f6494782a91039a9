//! Metrics, traces, Events, the dashboard and the status page, from a running controller.

mod events;
mod metrics;
mod monitoring;
mod page;
mod support;
mod traces;
