//! `attachPullSecrets` , with the chart's policies and rights on a real API server.

mod accounts;
mod admission;
mod commands;
mod cost;
mod declared;
mod openshift;
mod policy;
mod refusing;
mod support;

#[expect(dead_code, reason = "the rest serves the tests of the commands")]
#[path = "../commands/support.rs"]
mod cli;
#[expect(dead_code, reason = "the rest serves the tests of the installation")]
#[path = "../install/support.rs"]
mod install;
