//! Leader election on a Lease.
//!
//! A leader may write for 10 s from the moment it *sent* its last accepted renewal. A standby
//! takes the Lease once it has itself *seen* it unchanged for 15 s. Both count on their own
//! monotonic clocks, so the times written in the Lease are never compared with anything, and
//! a write that is in flight when a term ends has 5 s to land.

mod candidate;
mod store;
#[cfg(test)]
mod tests;

use tokio::{sync::watch, task::JoinHandle, time::Instant};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::{
    candidate::Candidate,
    store::{ApiStore, LeaseStore},
};
use crate::api::spec::ServiceAccount;

/// On the Lease: the leader's account as `namespace/name`. Before any resource exists, nothing else
/// tells the commands whom to act as in a dry run.
pub const ACCOUNT: &str = "tenant-replicator.dev/service-account";

pub fn lease_name(api_group: &str) -> String {
    format!("tenant-replicator.{api_group}")
}

/// A running campaign. Dropping it has the effect of [`Election::resign`], without the wait.
pub struct Election {
    term: watch::Receiver<Option<Instant>>,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Election {
    /// Campaigns until told to resign, and again after every loss.
    pub fn start(
        client: kube::Client,
        namespace: &str,
        lease_name: &str,
        account: Option<&ServiceAccount>,
    ) -> Self {
        Self::with_store(
            ApiStore::new(client, namespace, lease_name, account),
            identity(),
        )
    }

    fn with_store(store: impl LeaseStore, identity: String) -> Self {
        let (publisher, term) = watch::channel(None);
        let stop = CancellationToken::new();
        let task = tokio::spawn(Candidate::new(store, identity, publisher).run(stop.clone()));
        Self {
            term,
            stop: stop.drop_guard(),
            task,
        }
    }

    /// While we lead, the instant until which writes may be in flight.
    ///
    /// A process that was suspended wakes with a stale value, so compare it with the clock.
    pub fn term(&self) -> watch::Receiver<Option<Instant>> {
        self.term.clone()
    }

    /// Releases the Lease, so that a standby need not wait for it to expire. Call it only after
    /// writes have stopped. It gives up after a few seconds if the server does not answer.
    pub async fn resign(self) {
        drop(self.stop);
        if let Err(error) = self.task.await {
            tracing::error!(%error, "leader election ended abnormally");
        }
    }
}

/// The pod's name for people to read, and a random part, because a restarted container must
/// not mistake its predecessor's Lease for its own.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tenant-replicator".into());
    format!("{host}_{:016x}", rand::random::<u64>())
}
