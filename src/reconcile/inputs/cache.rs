//! What has been read, which targets read what, and what is to be read next.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};

use super::query::{Answer, QueryState, Watched, same};
use crate::{
    budget::{Charge, Holding},
    client::back_off,
    engine::Engine,
    index::Handle,
    model::{Failure, Kind, Name, Sieve, TypeName},
    objects::Account,
    plan::{
        Lookup,
        source::{Query, Selection, Source, Sources},
    },
    watch::{
        Health, Position,
        source_read::{self, Unread},
        sources::concerned,
    },
};

const READS_IN_FLIGHT: usize = 8;
const QUERY_BYTES: usize = 1024;
/// A failure that may pass counts from this try on.
const PATIENCE: u32 = 3;
/// Every resource's deletes wait for a plan that waits.
const LONGEST_BLIP: Duration = Duration::from_secs(3);
const KIND_RETRY: Duration = Duration::from_secs(2);
const READ_RETRY: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Kind(TypeName),
    Query(Arc<Query>),
    Namespace(Name),
}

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

pub struct InputCache {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    account: Account,
    kinds: HashMap<TypeName, Lookup<Arc<Kind>>>,
    queries: HashMap<Arc<Query>, QueryState>,
    watches: HashMap<Selection, Watched>,
    readers: HashMap<Input, BTreeSet<Name>>,
    by_target: HashMap<Name, Box<[Input]>>,
    consulted: Vec<Name>,
    to_load: VecDeque<Input>,
    /// What is in `to_load`, or in flight.
    loading: HashSet<Input>,
    in_flight: usize,
    retries: HashMap<Input, Instant>,
    next_retry: Option<Instant>,
}

impl InputCache {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            account: None,
            kinds: HashMap::new(),
            queries: HashMap::new(),
            watches: HashMap::new(),
            readers: HashMap::new(),
            by_target: HashMap::new(),
            consulted: Vec::new(),
            to_load: VecDeque::new(),
            loading: HashSet::new(),
            in_flight: 0,
            retries: HashMap::new(),
            next_retry: None,
        }
    }

    /// What one identity has read is not handed to another.
    pub fn act_as(&mut self, account: Account) {
        if self.account != account {
            self.account = account;
            self.queries
                .values_mut()
                .for_each(|state| (state.result, state.read_at) = (Lookup::Pending, None));
        }
    }

    /// The watches whose contents the plans have read.
    pub fn positions(&self) -> Vec<Position> {
        let mut watches: Vec<_> = self
            .watches
            .iter()
            .filter(|_| self.account.is_none())
            .collect();
        watches.sort_by_key(|(selection, _)| {
            (
                &selection.kind.name,
                &selection.namespace,
                &selection.name,
                selection.selector.as_str(),
            )
        });
        watches
            .into_iter()
            .map(|(_, watched)| watched.watch.position())
            .collect()
    }

    /// Takes the latest versions of a target's sources. A change of version alone is not announced.
    pub fn refresh(&mut self, target: &Name) {
        for input in self
            .by_target
            .get(target)
            .into_iter()
            .flatten()
            .filter(|_| self.account.is_none())
        {
            if let Input::Query(query) = input
                && let Some(state) = self.queries.get_mut(query)
                && let Some(latest) = self
                    .watches
                    .get(&query.watched)
                    .and_then(|watched| watched.lookup(query))
                && same(&state.result, &latest)
            {
                state.result = latest;
            }
        }
    }

    /// The namespaces that plans have begun to consult since the last call.
    pub fn take_consulted(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.consulted)
    }

    pub(super) fn consult(&mut self, namespace: &Name) -> Input {
        self.consulted.push(namespace.clone());
        Input::Namespace(namespace.clone())
    }

    /// An estimate of its memory, apart from the sources.
    pub fn bytes(&self) -> usize {
        self.queries.len() * QUERY_BYTES
    }

    pub fn consulting(&self, namespace: &Name) -> Vec<Name> {
        self.readers_of(&Input::Namespace(namespace.clone()))
    }

    /// Why sources are polled and not watched.
    pub fn polled(&self) -> BTreeSet<Failure> {
        let denied =
            |(selection, watched): (&Selection, &Watched)| match &watched.watch.snapshot().health {
                Health::Denied(cause) => Some(cause.within(format_args!(
                    "{} sources are read at each resync",
                    selection.kind.name.kind
                ))),
                _ => None,
            };
        self.watches.iter().filter_map(denied).collect()
    }

    /// Returns the targets that must be planned again.
    pub fn source_changed(&mut self, selection: &Selection, touched: &[Arc<Source>]) -> Vec<Name> {
        let Some(watched) = self.watches.get(selection) else {
            return Vec::new();
        };
        let mut targets = Vec::new();
        for query in &concerned(&watched.queries, touched, |query| &query.exact) {
            let Some(state) = self.queries.get_mut(query) else {
                continue;
            };
            let changed = match watched.lookup(query) {
                Some(lookup) if self.account.is_none() => {
                    state.read_at = None;
                    let arrived = !matches!(lookup, Lookup::Pending);
                    state.set(lookup) | (arrived && std::mem::take(&mut state.awaited))
                }
                Some(lookup)
                    if matches!(lookup, Lookup::Pending)
                        || same(&state.result, &lookup)
                            && !self.loading.contains(&Input::Query(query.clone())) =>
                {
                    false
                }
                None if state.read_at.is_some() => false,
                _ => {
                    state.outdated_at = Some(crate::clock::now());
                    true
                }
            };
            if changed {
                targets.extend(
                    self.readers
                        .get(&Input::Query(query.clone()))
                        .into_iter()
                        .flatten()
                        .cloned(),
                );
            }
        }
        if watched.watch.snapshot().health == Health::Gone {
            self.look_up_again(&selection.kind.name);
        }
        targets.sort();
        targets
    }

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
        if self.in_flight >= READS_IN_FLIGHT {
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
        let next = std::iter::from_fn(|| self.to_load.pop_front())
            .find(|input| self.readers.contains_key(input) || !self.loading.remove(input));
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
        self.in_flight += 1;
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
        self.in_flight -= 1;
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
                }
                (Input::Query(query), changed, retry_in)
            }
        };
        self.loading.remove(&input);
        self.retries.remove(&input);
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
        self.next_retry
    }

    pub fn retry_due(&mut self, now: Instant) {
        if self.next_retry.is_none_or(|at| at > now) {
            return;
        }
        let budget = self.handle.tab.budget();
        if let Some(later) =
            budget.and_then(|budget| budget.retries.ready_at(self.retries.len() as f64))
        {
            self.next_retry = Some(later);
            return;
        }
        let mut due: Vec<_> = self.retries.extract_if(|_, at| *at <= now).collect();
        due.sort_by_key(|(_, at)| *at);
        self.next_retry = self.retries.values().min().copied();
        due.into_iter()
            .for_each(|(input, _)| self.load(input, false));
    }

    fn retry_at(&mut self, input: Input, at: Instant) {
        if self.readers.contains_key(&input) {
            self.next_retry = Some(self.next_retry.map_or(at, |next| next.min(at)));
            self.retries.insert(input, at);
        }
    }

    fn load(&mut self, input: Input, urgent: bool) {
        if self.loading.insert(input.clone()) {
            if urgent {
                self.to_load.push_front(input)
            } else {
                self.to_load.push_back(input)
            }
        }
    }

    fn readers_of(&self, input: &Input) -> Vec<Name> {
        self.readers
            .get(input)
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    }

    pub(super) fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>> {
        let lookup = self
            .kinds
            .entry(name.clone())
            .or_insert(Lookup::Pending)
            .clone();
        if lookup == Lookup::Pending {
            self.load(Input::Kind(name.clone()), true);
        }
        lookup
    }

    /// `None` while a read that started after `since` is awaited.
    pub(super) fn answer(
        &mut self,
        query: &Arc<Query>,
        since: Instant,
        urgent: bool,
    ) -> Option<Answer> {
        let (state, watched) = self
            .queries
            .get_mut(query)
            .zip(self.watches.get(&query.watched))?;
        let from_watch =
            self.account.is_none() && !matches!(watched.watch.snapshot().health, Health::Denied(_));
        if from_watch && matches!(state.result, Lookup::Pending) {
            state.set(watched.lookup(query).unwrap_or(Lookup::Pending));
            state.awaited |= matches!(state.result, Lookup::Pending);
        }
        if !from_watch && state.read_at.is_none_or(|at| at < since) {
            self.load(Input::Query(query.clone()), urgent);
            return None;
        }
        Some(Answer {
            result: state.result.clone(),
            outdated: !from_watch && state.outdated_at > state.read_at,
            vanished_at: state.vanished_at,
        })
    }

    /// Records what `target` has read, in place of what it read before. A plan that was cut short
    /// may yet need that too.
    pub(super) fn note_reads(&mut self, target: &Name, mut used: HashSet<Input>, is_whole: bool) {
        let before = self.by_target.remove(target).unwrap_or_default();
        used.extend(before.iter().filter(|_| !is_whole).cloned());
        for input in &used {
            self.readers
                .entry(input.clone())
                .or_default()
                .insert(target.clone());
        }
        for input in before.iter().filter(|input| !used.contains(input)) {
            if self
                .readers
                .get_mut(input)
                .is_some_and(|readers| readers.remove(target) && readers.is_empty())
            {
                self.forget(input);
            }
        }
        if !used.is_empty() {
            self.by_target
                .insert(target.clone(), used.into_iter().collect());
        }
    }

    /// Returns the one copy of `query` that all its readers share.
    pub(super) fn register(&mut self, query: &Query) -> Arc<Query> {
        if let Some((known, _)) = self.queries.get_key_value(query) {
            return known.clone();
        }
        let (query, engine) = (Arc::new(query.clone()), &self.engine);
        let watched = self
            .watches
            .entry(query.watched.clone())
            .or_insert_with(|| Watched {
                watch: engine.sources.subscribe(
                    &engine.feeds,
                    &engine.index,
                    &query.watched,
                    &self.handle,
                ),
                queries: Sieve::default(),
            });
        watched.queries.insert(query.exact.terms(), query.clone());
        self.queries.insert(
            query.clone(),
            QueryState {
                result: Lookup::Pending,
                read_at: None,
                outdated_at: None,
                vanished_at: None,
                awaited: false,
                failures: 0,
                charge: None,
            },
        );
        query
    }

    fn forget(&mut self, input: &Input) {
        self.readers.remove(input);
        self.retries.remove(input);
        match input {
            Input::Kind(name) => drop(self.kinds.remove(name)),
            Input::Namespace(_) => {}
            Input::Query(query) => {
                self.queries.remove(query);
                let Some(watched) = self.watches.get_mut(&query.watched) else {
                    return;
                };
                watched
                    .queries
                    .remove(query.exact.terms(), |other| other == query);
                if watched.queries.is_empty() {
                    self.watches.remove(&query.watched);
                }
            }
        }
    }
}
