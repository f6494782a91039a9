//! The end-to-end harness: a real control plane on loopback, and the built controller beside it.
//!
//! Helpers panic with the cause when something fails, and a panic prints the controller's log.
//! The `try_` methods return the server's refusal instead. Every process ends when its owner is
//! dropped, or when the test process dies.
//!
//! Tests of one binary share a control plane and a controller, and keep apart by their names:
//!
//! ```no_run
//! use e2e::prelude::*;
//!
//! # async fn example() {
//! let cluster = shared().await;
//! let api = &cluster.admin;
//! // Tenant `solar` (labelled `team=solar`), its namespaces `solar-0` and `solar-1`,
//! // and `solar-system`, which belongs to no tenant.
//! let targets = api.add_tenant("solar", 2).await;
//! api.apply(&secret("solar-system/regcred", &[("token", "one")])).await;
//! let resource = global_resource("solar", json!([copy_of(SECRET, "solar-system/regcred")]));
//! api.apply(&resource).await;
//! api.wait_ready(&resource).await;
//! for namespace in &targets {
//!     let replica = api.wait_present(SECRET, &format!("{namespace}/regcred")).await;
//!     assert_eq!(secret_value(&replica, "token").as_deref(), Some("one"));
//! }
//! # }
//! ```
//!
//! A test that counts requests, passes flags or stops processes starts its own:
//!
//! ```no_run
//! use e2e::prelude::*;
//!
//! # async fn example() {
//! let mut plane = ControlPlane::start().await; // or ControlPlane::builder()...start()
//! let command = plane.controller().args(["--workers", "4"]);
//! let mut controller = command.start().await;
//! let mark = plane.audit().mark();
//! controller.kill();
//! plane.restart_apiserver().await;
//! let controller = command.start().await;
//! eventually("the queue to drain", async || {
//!     controller.metrics().await.sum("tenant_replicator_queue_depth", &[]) == 0.0
//! })
//! .await;
//! assert_eq!(plane.audit().since(mark).on("secrets").writes().len(), 0);
//! # }
//! ```

pub mod audit;
pub mod capsule;
pub mod client;
pub mod collector;
pub mod contents;
pub mod control_plane;
pub mod controller;
pub mod fixtures;
pub mod hostile;
pub mod kind;
pub mod kubernetes_replicator;
pub mod manual;
pub mod marker;
pub mod metrics;
pub mod process;
pub mod proxy;
pub mod registry;
mod server;
pub mod shared;
pub mod tools;
pub mod transport;
pub mod wait;
pub mod watch;
pub mod webhook;

/// What nearly every test needs.
pub mod prelude {
    pub use std::time::Duration;

    pub use serde_json::{Value, json};

    pub use crate::client::{ApiError, Client};
    pub use crate::control_plane::{CONTROLLER_USER, ControlPlane};
    pub use crate::controller::{Controller, ControllerCommand};
    pub use crate::fixtures::*;
    pub use crate::kind::*;
    pub use crate::manual::{code_blocks, documented};
    pub use crate::shared::shared;
    pub use crate::tools;
    pub use crate::wait::{apply_ready, consistently, eventually, eventually_within};
}
