//! Metrics, traces, Events, the dashboard and the status page, from a running controller.

mod browser;
mod events;
mod metrics;
mod monitoring;
mod page;
mod record;
mod support;
mod traces;
