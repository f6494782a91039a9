//! Every decision of `tenant-replicator`, with no runtime, client or clock. The controller and the
//! commands both call it. It is a part of that program, with no API of its own.
//!
//! Each module uses only those above it:
//!
//! | Module | Question |
//! |---|---|
//! | [`api`], [`model`] | What is a resource, a mark, a failure? |
//! | `schedule` | What is due, and what waits? |
//! | [`stored`] | What do a status and annotations remember? |
//! | [`plan`] | What should exist in one target? |
//! | [`decide`] | What is the next step for one object? |
//! | [`aggregate`] | What is known of each object, once outcomes are merged? |
//! | [`objects`] | Which object can take its step now, and what do the others wait for? |
//! | [`attach`] | How do pods come to use the pull secrets of a plan? |
//! | [`status`] | What does the resource itself record? |
//! | [`machine`] | In which order is all that done for one resource? |

pub mod aggregate;
pub mod api;
pub mod attach;
pub mod decide;
pub mod machine;
pub mod model;
pub mod objects;
pub mod plan;
mod schedule;
pub mod status;
pub mod stored;
