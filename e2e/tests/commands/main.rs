//! `plan`, `status`, `explain`, `wait`, `approve`, `pause`, `import`, completions and the kubectl plugin, as a user runs them.

mod approve;
mod ci;
mod clusters;
mod conflicts;
mod explain;
mod files;
mod habits;
mod import;
mod kubeconfigs;
mod moving;
mod odd_resources;
mod offline;
mod one_story;
mod plain;
mod plan;
mod record;
mod refusals;
mod rollouts;
mod status;
mod support;
mod verifying;
mod wait;
