//! The replication engine, seen from outside. One binary, so that most tests share a control plane.

mod bad_input;
mod exact_copies;
mod flow_control;
mod following;
mod large_status;
mod operation;
mod pruning;
mod request_counts;
mod selection;
mod support;
mod surroundings;
