//! What is known of one query, and of the watch that covers it.

use std::{sync::Arc, time::Instant};

use crate::{
    budget::Charge,
    model::{Failure, Name, Reason, Sieve},
    plan::{
        Lookup,
        source::{self, Query, Sources},
    },
    watch::{Health, source_read, sources::SourceWatch},
};

const VANISHED_KEPT: usize = 16;

pub(super) struct Answer {
    pub result: Lookup<Sources>,
    pub outdated: bool,
    pub vanished_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Watched {
    /// `None` until the resource's account has shown that it may read one of the queries.
    pub watch: Option<SourceWatch>,
    pub subscribed_at: Option<Instant>,
    pub queries: Sieve<Arc<Query>>,
}

pub(super) struct QueryState {
    pub result: Lookup<Sources>,
    /// When the read that gave `result` started. `None` if it came from the watch.
    pub read_at: Option<Instant>,
    /// When the watch last showed something other than what was read.
    pub outdated_at: Option<Instant>,
    /// The namespaces and names of the last sources that have vanished and not come back, oldest first.
    pub vanished: Vec<(Name, Name, Instant)>,
    /// A target waits for the watch's first list. A later target may see that list before its
    /// message arrives, and the message would then seem to bring no news.
    pub awaited: bool,
    pub failures: u32,
    /// For what a tenant has read.
    pub charge: Option<Charge>,
}

impl QueryState {
    /// Returns whether that is a change.
    pub fn set(&mut self, result: Lookup<Sources>) -> bool {
        if let Lookup::Ready(new) = &result {
            let lacks =
                |namespace: &Name, name: &Name| source::find(new, namespace, name).is_none();
            let old = self.result.ready().into_iter().flat_map(|old| old.iter());
            let gone = old.filter(|source| lacks(&source.namespace, &source.name));
            self.vanished
                .retain(|(namespace, name, _)| lacks(namespace, name));
            self.vanished.extend(gone.map(|source| {
                (
                    source.namespace.clone(),
                    source.name.clone(),
                    crate::clock::now(),
                )
            }));
            self.vanished
                .drain(..self.vanished.len().saturating_sub(VANISHED_KEPT));
            self.vanished.shrink_to_fit();
        }
        let changed = !same(&self.result, &result);
        self.result = result;
        changed
    }
}

pub(super) fn same(a: &Lookup<Sources>, b: &Lookup<Sources>) -> bool {
    match (a, b) {
        (Lookup::Ready(a), Lookup::Ready(b)) => a
            .iter()
            .map(|source| source.digest)
            .eq(b.iter().map(|source| source.digest)),
        (Lookup::Failed(a), Lookup::Failed(b)) => a == b,
        (a, b) => matches!((a, b), (Lookup::Pending, Lookup::Pending)),
    }
}

impl Watched {
    pub fn health(&self) -> Option<Health> {
        self.watch
            .as_ref()
            .map(|watch| watch.snapshot().health.clone())
    }

    /// What the watch has for a query. `None` if we may not watch.
    pub fn lookup(&self, query: &Query) -> Option<Lookup<Sources>> {
        let snapshot = self.watch.as_ref()?.snapshot();
        let failed = |cause: &Failure| {
            Some(Lookup::Failed(source_read::failed_to_read(
                &query.exact,
                cause,
            )))
        };
        match &snapshot.health {
            Health::Syncing => Some(Lookup::Pending),
            Health::Synced => Some(Lookup::Ready(snapshot.select(query))),
            Health::Denied(_) => None,
            Health::Gone => failed(&Failure::new(
                Reason::UnknownKind,
                format_args!("the API server no longer serves {}", query.exact.kind.name),
            )),
            Health::Failing(cause) => failed(cause),
        }
    }
}
