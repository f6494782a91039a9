//! Watches, and the snapshots that they keep. A watch runs once, for as long as anyone holds it.

pub mod accounts;
pub mod capsule;
pub mod cluster;
pub mod definition;
mod feed;
mod mirror;
mod position;
pub mod replicas;
mod shared;
mod snapshot;
pub mod source_read;
pub mod sources;
mod spread;
mod timeout;

use std::time::{Duration, Instant};

pub use feed::{Feeds, RunningFeed, WithoutCrd};
pub use mirror::{Mirror, Objects, Pair, Update};
pub use position::Position;

use crate::{client::ApiError, model::Failure};

/// Every delete waits for a plan that waits for a first list, so that must end somehow.
const PATIENCE: Duration = Duration::from_secs(10);

/// How a watch that was started on demand is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Syncing,
    /// It has been listed. A later outage leaves what it knew in place.
    Synced,
    /// We may not watch the kind, so it is polled.
    Denied(Failure),
    /// The server does not serve the kind, at least in this version.
    Gone,
    /// It has never been listed.
    Failing(Failure),
}

impl Health {
    pub fn after(&self, error: &ApiError, secret: bool, started: Instant) -> Self {
        let may_pass = error.code == 410 || error.is_transient();
        match (error.code, self) {
            (403 | 405, _) => Self::Denied(error.failure(secret)),
            (404, _) => Self::Gone,
            (_, Self::Syncing) if may_pass && crate::clock::now() - started <= PATIENCE => {
                Self::Syncing
            }
            (410 | 429, Self::Gone) | (_, Self::Synced | Self::Denied(_) | Self::Failing(_)) => {
                self.clone()
            }
            _ => Self::Failing(error.failure(secret)),
        }
    }
}
