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

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::{sync::watch, task::JoinHandle, time::Instant};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::{
    candidate::Candidate,
    store::{ApiStore, LeaseStore},
};
use crate::{api::spec::ServiceAccount, model::NamespaceList};

const ACCOUNT: &str = "tenant-replicator.dev/service-account";
const NAMESPACES: &str = "tenant-replicator.dev/namespaces";

/// What the Lease's annotations say of its holder. Before any resource exists, and under Capsule's
/// CRDs, nothing else tells the commands.
#[derive(Default)]
pub struct Leader {
    pub account: Option<ServiceAccount>,
    pub namespaces: NamespaceList,
}

impl Leader {
    fn annotate(&self, annotations: &mut BTreeMap<String, String>) {
        let account = (self.account.as_ref()).map(|it| format!("{}/{}", it.namespace, it.name));
        let namespaces = self
            .namespaces
            .is_limited()
            .then(|| self.namespaces.to_string());
        for (key, value) in [(ACCOUNT, account), (NAMESPACES, namespaces)] {
            annotations.remove(key);
            annotations.extend(value.map(|value| (key.into(), value)));
        }
    }

    pub fn of(lease: &Value) -> Self {
        let annotation = |key| {
            lease["metadata"]["annotations"][key]
                .as_str()
                .unwrap_or_default()
        };
        // Whoever may write a Lease must not make the user act as an account from elsewhere.
        let account = annotation(ACCOUNT)
            .split_once('/')
            .filter(|(home, _)| lease["metadata"]["namespace"] == *home);
        Self {
            account: account.map(|(namespace, name)| ServiceAccount {
                namespace: namespace.into(),
                name: name.into(),
            }),
            namespaces: annotation(NAMESPACES).parse().unwrap_or_default(),
        }
    }
}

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
    pub fn start(client: kube::Client, namespace: &str, lease_name: &str, leader: Leader) -> Self {
        Self::with_store(
            ApiStore::new(client, namespace, lease_name, leader),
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
