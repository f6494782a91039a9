//! A consumer's view of the fleet's replicas.

use std::collections::HashMap;
use std::time::Instant;

use e2e::prelude::*;
use e2e::watch::{Watch, WatchEvent};

use crate::fleet::{REVISION, is_fleet_namespace};

/// A rate-limited peer can read for minutes before its first write.
pub const STALL: Duration = Duration::from_secs(900);

pub struct Observer {
    watch: Watch,
    revisions: HashMap<String, u64>,
    /// How often a replica went back to an older revision.
    pub regressions: usize,
    /// When the first replica got the revision that was last waited for.
    pub first_arrival: Option<Instant>,
}

impl Observer {
    pub async fn start(api: &Client) -> Self {
        Self {
            watch: api.watch(&SECRET.all().metadata_only()).await,
            revisions: HashMap::new(),
            regressions: 0,
            first_arrival: None,
        }
    }

    /// When the last of `count` replicas got this revision, which must be new.
    pub async fn all_at(&mut self, revision: u64, count: usize) -> Instant {
        let mut arrived = 0;
        self.first_arrival = None;
        loop {
            let (seen, [old, new]) = self.next_change().await;
            arrived += usize::from(new == Some(revision));
            arrived -= usize::from(old == Some(revision));
            if arrived > 0 {
                self.first_arrival.get_or_insert(seen);
            }
            if arrived == count {
                return seen;
            }
        }
    }

    /// When the last replica went.
    pub async fn all_gone(&mut self) -> Instant {
        loop {
            let (seen, _) = self.next_change().await;
            if self.revisions.is_empty() {
                return seen;
            }
        }
    }

    /// The time of the next change to a replica, and its revision before and after.
    async fn next_change(&mut self) -> (Instant, [Option<u64>; 2]) {
        loop {
            let event = self
                .watch
                .next_within(STALL)
                .await
                .expect("replication has stalled");
            let key = key_of(&event.object);
            let Some(revision) = revision_of(&event).filter(|_| is_fleet_namespace(&key)) else {
                continue;
            };
            if event.change == "DELETED" {
                return (event.seen, [self.revisions.remove(&key), None]);
            }
            let old = self.revisions.insert(key, revision);
            self.regressions += usize::from(old > Some(revision));
            return (event.seen, [old, Some(revision)]);
        }
    }
}

pub fn revision_of(event: &WatchEvent) -> Option<u64> {
    let metadata = &event.object["metadata"];
    let [annotation, label] = ["annotations", "labels"].map(|map| metadata[map][REVISION].as_str());
    annotation.or(label)?.parse().ok()
}
