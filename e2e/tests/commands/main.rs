//! `plan`, `status`, `explain`, `wait`, completions and the kubectl plugin, as a user runs them.

mod conflicts;
mod explain;
mod files;
mod habits;
mod odd_resources;
mod offline;
mod plan;
mod status;
mod support;
mod wait;
