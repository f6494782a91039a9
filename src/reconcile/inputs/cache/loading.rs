//! Starts the reads that the cache lacks, a few at a time, and retries those that fail.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};

use super::{super::query::same, Input, InputCache};
use crate::{
    budget::{Charge, Holding},
    client::back_off,
    model::{Failure, Kind, Name, TypeName},
    objects::Account,
    plan::{
        Lookup,
        source::{Query, Sources},
    },
    watch::source_read::{self, Unread},
};

const READS_IN_FLIGHT: usize = 8;
/// A failure that may pass counts from this try on.
const PATIENCE: u32 = 3;
/// Every resource's deletes wait for a plan that waits.
const LONGEST_BLIP: Duration = Duration::from_secs(3);
const KIND_RETRY: Duration = Duration::from_secs(2);
const READ_RETRY: Duration = Duration::from_secs(60);

pub enum Loaded {
    Kind(TypeName, Result<Arc<Kind>, Failure>),
    Query {
        query: Arc<Query>,
        account: Account,
        started: Instant,
        result: Result<Sources, Unread>,
        charge: Option<Charge>,
    },
}

impl Loaded {
    /// What was read, as the cause of a change.
    pub fn subject(&self) -> String {
        match self {
            Self::Kind(name, _) => format!("the kind {name}"),
            Self::Query { query, .. } => query.exact.to_string(),
        }
    }
}

impl InputCache {
    /// Looks a kind up again, after a sign that it is no longer served.
    pub fn look_up_again(&mut self, name: &TypeName) {
        if self.kinds.contains_key(name) {
            self.retry_at(
                Input::Kind(name.clone()),
                crate::clock::now() + KIND_RETRY / 2,
            );
        }
    }

    /// The next read to start, if there is room for one.
    pub fn next_read(&mut self) -> Option<BoxFuture<'static, Loaded>> {
        if self.queue.in_flight >= READS_IN_FLIGHT {
            return None;
        }
        let (engine, account, budget) = (
            self.engine.clone(),
            self.account.clone(),
            self.handle.tab.budget(),
        );
        let mut charge = budget
            .as_ref()
            .map(|_| self.handle.tab.charge(Holding::Memory));
        // What a refused resource was about to read is wanted no more.
        let next = std::iter::from_fn(|| self.queue.to_load.pop_front())
            .find(|input| self.readers.contains_key(input) || !self.queue.loading.remove(input));
        let read = match next? {
            Input::Kind(name) => {
                let look_again = matches!(self.kinds.get(&name), Some(Lookup::Ready(_)));
                async move {
                    let kind = engine.discovery.resolve(&name, look_again).await;
                    Loaded::Kind(name, kind)
                }
                .boxed()
            }
            Input::Query(query) => async move {
                let started = crate::clock::now();
                let api = engine
                    .api
                    .acting_as(account.clone())
                    .for_tenant(charge.is_some());
                let result = source_read::read(&api, &query.exact, charge.as_mut()).await;
                Loaded::Query {
                    query,
                    account,
                    started,
                    charge: charge.filter(|_| result.is_ok()),
                    result,
                }
            }
            .boxed(),
            Input::Namespace(_) => return None,
        };
        self.queue.in_flight += 1;
        let slot = OptionFuture::from(budget.map(|budget| budget.slot()));
        Some(
            async {
                let _slot = slot.await;
                read.await
            }
            .boxed(),
        )
    }

    /// Returns the targets that read it, and whether it differs from before.
    pub fn loaded(&mut self, loaded: Loaded) -> (Vec<Name>, bool) {
        self.queue.in_flight -= 1;
        let mut blip = false;
        let (input, changed, retry_in) = match loaded {
            Loaded::Kind(name, result) => {
                let retry_in = result.is_err().then_some(KIND_RETRY);
                let new = Lookup::from(result);
                let changed = self
                    .kinds
                    .get_mut(&name)
                    .is_some_and(|known| std::mem::replace(known, new.clone()) != new);
                (Input::Kind(name), changed, retry_in)
            }
            Loaded::Query {
                query,
                account,
                started,
                result,
                charge,
            } => {
                let (mut changed, mut retry_in) = (false, None);
                // A watch costs a connection, so an account gets none on what it may not read.
                if result.is_ok() && self.queries.contains_key(&query) {
                    let _ = self.watch(&query.watched);
                }
                let watched = self
                    .watches
                    .get(&query.watched)
                    .filter(|watched| result.is_ok() && watched.subscribed_at >= Some(started));
                let shown = watched
                    .and_then(|watched| watched.lookup(&query))
                    .filter(|it| it.ready().is_some());
                if let Some(state) = self
                    .queries
                    .get_mut(&query)
                    .filter(|_| account == self.account)
                {
                    state.failures = if result.is_err() {
                        state.failures + 1
                    } else {
                        0
                    };
                    let pause = result.as_ref().err().and_then(|unread| unread.may_pass_in);
                    retry_in = result
                        .is_err()
                        .then(|| back_off(state.failures, READ_RETRY))
                        .max(pause);
                    // Its readers go on waiting, so that a blip flips no condition.
                    blip = state.failures < PATIENCE
                        && pause.is_some_and(|pause| {
                            (crate::clock::now() - started) + pause < LONGEST_BLIP
                        });
                    if !blip {
                        (state.read_at, state.charge) = (Some(started), charge);
                        changed = state.set(result.map_err(|unread| unread.failure).into());
                    }
                    // A watch that others have started tells nothing of a change between the read and the subscription.
                    if shown.is_some_and(|shown| !same(&state.result, &shown)) {
                        (state.outdated_at, changed) = (Some(crate::clock::now()), true);
                    }
                }
                (Input::Query(query), changed, retry_in)
            }
        };
        self.queue.loading.remove(&input);
        self.queue.retries.remove(&input);
        if let Some(wait) = retry_in {
            self.handle
                .tab
                .budget()
                .inspect(|budget| budget.retries.spend(1.0));
            self.retry_at(input.clone(), crate::clock::now() + wait);
        }
        let readers = (!blip).then(|| self.readers_of(&input));
        (readers.unwrap_or_default(), changed)
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.queue.next_retry
    }

    pub fn retry_due(&mut self, now: Instant) {
        if self.queue.next_retry.is_none_or(|at| at > now) {
            return;
        }
        let budget = self.handle.tab.budget();
        if let Some(later) =
            budget.and_then(|budget| budget.retries.ready_at(self.queue.retries.len() as f64))
        {
            self.queue.next_retry = Some(later);
            return;
        }
        let mut due: Vec<_> = self.queue.retries.extract_if(|_, at| *at <= now).collect();
        due.sort_by_key(|(_, at)| *at);
        self.queue.next_retry = self.queue.retries.values().min().copied();
        due.into_iter()
            .for_each(|(input, _)| self.queue.push(input, false));
    }

    fn retry_at(&mut self, input: Input, at: Instant) {
        if self.readers.contains_key(&input) {
            self.queue.next_retry = Some(self.queue.next_retry.map_or(at, |next| next.min(at)));
            self.queue.retries.insert(input, at);
        }
    }
}
