//! What has been read, and which targets read what.

mod loading;
mod queue;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

pub use loading::Loaded;
pub(super) use queue::Input;
use queue::Queue;

use super::query::{Answer, QueryState, Watched, same};
use crate::{
    client::in_cluster,
    engine::Engine,
    index::Handle,
    model::{Failure, Kind, Name, TypeName},
    objects::Account,
    plan::{
        Lookup,
        source::{Query, Selection, Source},
    },
    watch::{
        Health, Position,
        sources::{SourceWatch, concerned},
    },
};

const QUERY_BYTES: usize = 1024;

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
    queue: Queue,
}

/// Whether a resource gets what the watch has. Its account means nothing in another cluster.
fn takes_watch(account: &Account, selection: &Selection) -> bool {
    account.is_none() || selection.cluster().is_some()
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
            queue: Queue::default(),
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
            .filter(|(selection, _)| takes_watch(&self.account, selection))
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
            .filter_map(|(_, watched)| watched.watch.as_ref().map(SourceWatch::position))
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
        let denied = |(selection, watched): (&Selection, &Watched)| match watched.health()? {
            Health::Denied(cause) => Some(cause.within(format_args!(
                "{} sources are read at each resync",
                selection.kind.name.kind
            ))),
            _ => None,
        };
        self.watches.iter().filter_map(denied).collect()
    }

    /// One for each other cluster that has been away for a while.
    pub fn outages(&self) -> Vec<Failure> {
        let mut causes = BTreeMap::<_, BTreeSet<_>>::new();
        for (selection, watched) in &self.watches {
            if let Some((cluster, watch)) = selection.cluster().zip(watched.watch.as_ref()) {
                causes
                    .entry(cluster)
                    .or_default()
                    .extend(watch.snapshot().outage.clone());
            }
        }
        let told = |(cluster, causes): (_, BTreeSet<Failure>)| {
            Some(in_cluster(
                cluster,
                &causes.first()?.within("the copies keep what was last read"),
            ))
        };
        causes.into_iter().filter_map(told).collect()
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
                Some(lookup) if takes_watch(&self.account, selection) => {
                    state.read_at = None;
                    let arrived = !matches!(lookup, Lookup::Pending);
                    state.set(lookup) | (arrived && std::mem::take(&mut state.awaited))
                }
                Some(lookup)
                    if matches!(lookup, Lookup::Pending)
                        || same(&state.result, &lookup)
                            && !self.queue.has(&Input::Query(query.clone())) =>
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
        if watched.health() == Some(Health::Gone) {
            self.look_up_again(&selection.kind.name);
        }
        targets.sort();
        targets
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
            self.queue.push(Input::Kind(name.clone()), true);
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
        let from_watch = takes_watch(&self.account, &query.watched)
            && !matches!(watched.health(), Some(Health::Denied(_)));
        if from_watch && matches!(state.result, Lookup::Pending) {
            state.set(watched.lookup(query).unwrap_or(Lookup::Pending));
            state.awaited |= matches!(state.result, Lookup::Pending);
        }
        if !from_watch && state.read_at.is_none_or(|at| at < since) {
            self.queue.push(Input::Query(query.clone()), urgent);
            return None;
        }
        Some(Answer {
            result: state.result.clone(),
            outdated: !from_watch && state.outdated_at > state.read_at,
            vanished_at: state.vanished.last().map(|(.., at)| *at),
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
    pub(super) fn register(&mut self, query: &Query) -> Result<Arc<Query>, Failure> {
        if takes_watch(&self.account, &query.watched) {
            self.watch(&query.watched)?;
        }
        if let Some((known, _)) = self.queries.get_key_value(query) {
            return Ok(known.clone());
        }
        let query = Arc::new(query.clone());
        let watched = self.watches.entry(query.watched.clone()).or_default();
        watched.queries.insert(query.exact.terms(), query.clone());
        self.queries.insert(
            query.clone(),
            QueryState {
                result: Lookup::Pending,
                read_at: None,
                outdated_at: None,
                vanished: Vec::new(),
                awaited: false,
                failures: 0,
                charge: None,
            },
        );
        Ok(query)
    }

    fn watch(&mut self, selection: &Selection) -> Result<(), Failure> {
        if self
            .watches
            .get(selection)
            .is_none_or(|watched| watched.watch.is_none())
        {
            let Engine {
                sources,
                feeds,
                index,
                ..
            } = &*self.engine;
            let watch = sources.subscribe(feeds, index, selection, &self.handle)?;
            let watched = self.watches.entry(selection.clone()).or_default();
            (watched.watch, watched.subscribed_at) = (Some(watch), Some(crate::clock::now()));
        }
        Ok(())
    }

    fn forget(&mut self, input: &Input) {
        self.readers.remove(input);
        self.queue.cancel_retry(input);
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
