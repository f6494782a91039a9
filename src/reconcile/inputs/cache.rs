//! What has been read, which targets read what, and what is to be read next.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::BoxFuture};

use crate::{
    client::back_off,
    engine::Engine,
    index::Handle,
    model::{Failure, Kind, Name, Reason, TypeName},
    objects::Account,
    plan::{
        Lookup,
        source::{self, Query, Selection, Sources},
    },
    watch::{
        Health, Position,
        sources::{self, SourceWatch, Unread},
    },
};

const READS_IN_FLIGHT: usize = 8;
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
    },
}

pub struct InputCache {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    account: Account,
    kinds: HashMap<TypeName, Lookup<Arc<Kind>>>,
    queries: HashMap<Arc<Query>, QueryState>,
    watches: HashMap<Selection, Watched>,
    readers: HashMap<Input, BTreeSet<Name>>,
    by_target: HashMap<Name, Vec<Input>>,
    to_load: VecDeque<Input>,
    /// What is in `to_load`, or in flight.
    loading: HashSet<Input>,
    in_flight: usize,
    retries: HashMap<Input, Instant>,
    next_retry: Option<Instant>,
}

pub(super) struct Answer {
    pub result: Lookup<Sources>,
    pub outdated: bool,
    pub vanished_at: Option<Instant>,
}

struct Watched {
    watch: SourceWatch,
    by_namespace: HashMap<Name, HashSet<Arc<Query>>>,
}

struct QueryState {
    result: Lookup<Sources>,
    /// When the read that gave `result` started. `None` if it came from the watch.
    read_at: Option<Instant>,
    /// When the watch last showed something other than what was read.
    outdated_at: Option<Instant>,
    vanished_at: Option<Instant>,
    /// A target waits for the watch's first list. A later target may see that list before its
    /// message arrives, and the message would then seem to bring no news.
    awaited: bool,
    failures: u32,
}

impl QueryState {
    /// Returns whether that is a change.
    fn set(&mut self, result: Lookup<Sources>) -> bool {
        if let (Lookup::Ready(old), Lookup::Ready(new)) = (&self.result, &result)
            && old
                .iter()
                .any(|source| source::find(new, &source.namespace, &source.name).is_none())
        {
            self.vanished_at = Some(crate::clock::now());
        }
        let changed = !same(&self.result, &result);
        self.result = result;
        changed
    }
}

fn same(a: &Lookup<Sources>, b: &Lookup<Sources>) -> bool {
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
    /// What the watch has for a query. `None` if we may not watch.
    fn lookup(&self, query: &Query) -> Option<Lookup<Sources>> {
        let snapshot = self.watch.snapshot();
        let failed =
            |cause: &Failure| Some(Lookup::Failed(sources::failed_to_read(&query.exact, cause)));
        match &snapshot.health {
            Health::Syncing => Some(Lookup::Pending),
            Health::Synced => Some(Lookup::Ready(snapshot.select(&query.exact))),
            Health::Denied(_) => None,
            Health::Gone => failed(&Failure::new(
                Reason::UnknownKind,
                format_args!("the API server no longer serves {}", query.exact.kind.name),
            )),
            Health::Failing(cause) => failed(cause),
        }
    }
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
    pub fn source_changed(&mut self, selection: &Selection, namespace: Option<&Name>) -> Vec<Name> {
        let Some(watched) = self.watches.get(selection) else {
            return Vec::new();
        };
        let touched: Vec<_> = match namespace {
            Some(namespace) => [&**namespace, ""]
                .into_iter()
                .filter_map(|key| watched.by_namespace.get(key))
                .flatten()
                .collect(),
            None => watched.by_namespace.values().flatten().collect(),
        };
        let mut targets = Vec::new();
        for query in touched {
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
        let (engine, account) = (self.engine.clone(), self.account.clone());
        let read = match self.to_load.pop_front()? {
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
                let result =
                    sources::read(&engine.api.acting_as(account.clone()), &query.exact).await;
                Loaded::Query {
                    query,
                    account,
                    started,
                    result,
                }
            }
            .boxed(),
            Input::Namespace(_) => return None,
        };
        self.in_flight += 1;
        Some(read)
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
                        state.read_at = Some(started);
                        changed = state.set(result.map_err(|unread| unread.failure).into());
                    }
                }
                (Input::Query(query), changed, retry_in)
            }
        };
        self.loading.remove(&input);
        self.retries.remove(&input);
        if let Some(wait) = retry_in {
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

    /// Records what `target` has read, in place of what it read before.
    pub(super) fn note_reads(&mut self, target: &Name, mut used: Vec<Input>) {
        let before = self.by_target.remove(target).unwrap_or_default();
        for input in used.iter().filter(|input| !before.contains(input)) {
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
            used.shrink_to_fit();
            self.by_target.insert(target.clone(), used);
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
                by_namespace: HashMap::new(),
            });
        watched
            .by_namespace
            .entry(query.exact.namespace.clone())
            .or_default()
            .insert(query.clone());
        self.queries.insert(
            query.clone(),
            QueryState {
                result: Lookup::Pending,
                read_at: None,
                outdated_at: None,
                vanished_at: None,
                awaited: false,
                failures: 0,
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
                if watched
                    .by_namespace
                    .get_mut(&query.exact.namespace)
                    .is_some_and(|queries| queries.remove(query) && queries.is_empty())
                {
                    watched.by_namespace.remove(&query.exact.namespace);
                }
                if watched.by_namespace.is_empty() {
                    self.watches.remove(&query.watched);
                }
            }
        }
    }
}
