//! Finds the accounts that are not as one resource wishes, and asks the attacher for each edit.
//!
//! Names are matched here and not in the attacher, so that a tenant's patterns take that tenant's time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    account::{AccountKey, Accounts, Wish},
    messages::{Actor, Ask, Request},
    wish::wish,
};
use crate::{
    aggregate::Trouble,
    decide::job::JobError,
    model::{Cause, Failure, Name, ObjectKey, ResourceId, Trigger},
    objects::{Context, Entries, Objects},
    plan::Lookup,
};

/// One review ends after this much work. An account costs `ACCOUNT_STEPS`, and its patterns' states.
const STEPS_PER_REVIEW: usize = 20_000;
const ACCOUNT_STEPS: usize = 100;
const SLOW_PATTERNS: usize = 500;

/// What the caller knows of the rest of the process.
pub struct Outside<'a> {
    pub accounts: Lookup<Accounts>,

    /// The review runs where it holds up nobody else.
    pub is_long_turn: bool,
    /// Whose budget pays. `None` for the platform.
    pub tenant: Option<Name>,
    pub is_gone: &'a dyn Fn(&ResourceId) -> bool,
}

/// What the caller has to pass on.
#[derive(Default)]
pub struct News {
    pub asks: Vec<Ask>,
    /// The namespaces in which a change has reached an account.
    pub written: Vec<(Name, Arc<Cause>)>,
    /// An account has come before its namespace, of which the resource must therefore hear.
    pub awaited: Vec<Name>,
    pub status_changed: bool,
}

/// What every request depends on. When it changes, all accounts are looked at again.
#[derive(Clone, PartialEq)]
pub(super) struct Terms {
    pub may_ask: bool,
    pub is_admitted: bool,
    pub actor: Actor,
    pub is_listed: bool,
    pub is_searching: bool,
}

#[derive(Default)]
pub(super) struct Requests {
    /// The accounts that are not as wished, or that the attacher has not answered for.
    open: BTreeMap<AccountKey, Open>,
    /// With no cause, the account itself has changed.
    due: BTreeMap<AccountKey, Option<Arc<Cause>>>,
    due_namespaces: BTreeMap<Name, Option<Arc<Cause>>>,
    terms: Option<Terms>,
    /// The Secrets that the resource has just deleted. Their names can go without a read.
    deleted: BTreeSet<ObjectKey>,
    last_number: u64,
    pub pending: usize,
    pub news: News,
}

#[derive(Default)]
struct Open {
    /// The number of the request that is not fulfilled yet.
    number: Option<u64>,
    /// Its account's UID and its wish. `None` if it is to be made anew.
    asked: Option<(Box<str>, Wish)>,
    cause: Option<Arc<Cause>>,
    failure: Option<Failure>,
    /// The failure is the server's refusal, and no outage.
    is_refused: bool,
    is_strict: bool,
    /// The account lies outside the selected namespaces, and refuses our edit.
    is_given_up: bool,
    tallied: Option<Trouble>,
}

impl Requests {
    /// Each with whether Kubernetes holds the account's pods to its list.
    pub fn failed(&self) -> impl Iterator<Item = (&AccountKey, &Failure, bool)> {
        let failed = self
            .open
            .iter()
            .filter(|(_, open)| open.tallied == Some(Trouble::Failed));
        failed.filter_map(|(key, open)| Some((key, open.failure.as_ref()?, open.is_strict)))
    }

    pub fn open_in<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = &'a AccountKey> {
        let from = self.open.range((namespace.clone(), Name::default())..);
        from.map(|(key, _)| key)
            .take_while(move |(other, _)| other == namespace)
    }

    pub fn size(&self) -> usize {
        self.open.len() + self.due.len()
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty() || !self.due_namespaces.is_empty()
    }

    pub fn needs_long_turn(&self, cx: &Context) -> bool {
        self.has_due() && cx.spec.account_pattern_states() > SLOW_PATTERNS
    }

    pub fn account_changed(&mut self, key: Option<AccountKey>) {
        match key {
            Some(key) => _ = self.due.entry(key).or_default(),
            None => self.terms = None,
        }
    }

    pub fn namespace_changed(&mut self, namespace: &Name, cause: Option<&Arc<Cause>>) {
        let known = self.due_namespaces.entry(namespace.clone()).or_default();
        *known = known.take().or(cause.cloned());
    }

    pub fn secret_deleted(&mut self, key: &ObjectKey) {
        self.deleted.insert(key.clone());
    }

    pub fn answered(&mut self, key: AccountKey, number: u64, outcome: Result<bool, JobError>) {
        let Some(open) = self
            .open
            .get_mut(&key)
            .filter(|open| open.number == Some(number))
        else {
            return;
        };
        match outcome {
            Ok(was_written) => {
                let cause = open.cause.take().filter(|_| was_written);
                self.news
                    .written
                    .extend(cause.map(|cause| (key.0.clone(), cause)));
                (open.number, open.failure, open.is_refused) = (None, None, false);
            }
            Err(error) => {
                (open.failure, open.is_refused) = (Some(error.failure), !error.uncertain);
                self.news.status_changed = true;
            }
        }
        self.due.entry(key).or_default();
    }

    /// Whether an account may have an entry that is the resource's to remove.
    pub fn may_hold_any(&self, cx: &Context, accounts: &Lookup<Accounts>) -> bool {
        let counts = |key: &AccountKey| {
            cx.cluster.open_namespace(&key.0).is_some()
                && self.open.get(key).is_none_or(|open| !open.is_given_up)
        };
        let is_recorded = || {
            accounts
                .ready()
                .is_none_or(|it| it.recorded_by(&cx.spec.id).any(counts))
        };
        self.has_due()
            || self
                .open
                .iter()
                .any(|(key, open)| open.number.is_some() && counts(key))
            || !cx.leaves_pull_secrets() && is_recorded()
    }

    /// Returns whether other accounts may have failed than before.
    pub fn review(
        &mut self,
        cx: &Context,
        objects: &mut Objects,
        outside: &Outside,
        terms: &Terms,
    ) -> bool {
        let unlisted = Accounts::default();
        let accounts = outside.accounts.ready().unwrap_or(&unlisted);
        let mut failures_changed = self.terms.replace(terms.clone()).as_ref() != Some(terms);
        if failures_changed {
            let planned = cx
                .targets
                .plans()
                .filter(|plan| !plan.pull_secrets.is_empty());
            let known = accounts.recorded_by(&cx.spec.id).chain(self.open.keys());
            for namespace in known
                .map(|key| &key.0)
                .chain(planned.map(|plan| &plan.target.name))
            {
                self.due_namespaces.entry(namespace.clone()).or_default();
            }
            // Made anew, a request has the present actor, and need not wait out its back-off.
            self.open.values_mut().for_each(|open| open.asked = None);
        }
        for (namespace, cause) in std::mem::take(&mut self.due_namespaces) {
            let keys = Vec::from_iter(
                accounts
                    .keys_in(&namespace)
                    .chain(self.open_in(&namespace))
                    .cloned(),
            );
            let cause = cause.unwrap_or_else(|| Cause::new(Trigger::Spec, cx.now.at));
            for key in keys {
                self.due.entry(key).or_insert_with(|| Some(cause.clone()));
            }
            let wanted = cx
                .targets
                .plan(&namespace)
                .into_iter()
                .flat_map(|plan| &plan.items);
            for item in wanted {
                self.deleted.remove(&item.key);
            }
        }
        let has_time = outside.is_long_turn || !self.needs_long_turn(cx);
        let count = STEPS_PER_REVIEW.div_ceil(ACCOUNT_STEPS + cx.spec.account_pattern_states());
        for _ in (0..count).filter(|_| has_time) {
            let Some((key, cause)) = self.due.pop_first() else {
                break;
            };
            let mut open = self.open.remove(&key).unwrap_or_default();
            let before = open.tallied;
            open.cause = open.cause.or(cause);
            let stays = self.look_at(cx, objects.entries(), (outside, terms), &key, &mut open);
            let is = |trouble| [before, open.tallied].map(|it| usize::from(it == Some(trouble)));
            self.pending = self.pending + is(Trouble::Pending)[1] - is(Trouble::Pending)[0];
            failures_changed |= is(Trouble::Failed)[0] != is(Trouble::Failed)[1];
            objects.retally(&key.0, before, open.tallied);
            self.open.extend(stays.then_some((key, open)));
        }
        let is_asked = |open: &Open| open.number.is_some() && !open.is_given_up;
        if !self.has_due() && !objects.is_working() && !self.open.values().any(is_asked) {
            self.deleted.clear();
        }
        failures_changed
    }

    /// Returns whether the account stays open.
    fn look_at(
        &mut self,
        cx: &Context,
        entries: &Entries,
        (outside, terms): (&Outside, &Terms),
        key: &AccountKey,
        open: &mut Open,
    ) -> bool {
        let (id, namespace) = (&cx.spec.id, &key.0);
        let account = outside
            .accounts
            .ready()
            .and_then(|accounts| accounts.get(key));
        let is_early = account.is_some() && cx.cluster.namespace(namespace).is_none();
        self.news
            .awaited
            .extend(is_early.then(|| namespace.clone()));
        let account = account.filter(|_| cx.cluster.open_namespace(namespace).is_some());
        let mut wish =
            match account.map(|it| wish(cx, entries, it, |key| self.deleted.contains(key))) {
                // The namespace's next plan brings the account back here.
                Some(None) => return open.number.is_some() || open.tallied.is_some(),
                wish => wish.flatten().unwrap_or_default(),
            };
        if wish.remove.len() + wish.remove_unless_disowned.len() > 0 {
            let holders = account.iter().flat_map(|account| account.holders());
            wish.gone = holders
                .filter(|it| (outside.is_gone)(it))
                .cloned()
                .collect();
        }
        let needs_edit = account.is_some_and(|account| account.needs_edit(id, &wish));
        if open.number.is_none() || !needs_edit {
            open.is_strict = account.is_some_and(|account| account.is_strict);
            open.failure = account.and_then(|account| account.refusal(&wish, terms.is_admitted));
        }

        // Anyone can copy a record to an account of their own, so only selected namespaces count.
        let is_selected = account.is_some() && cx.spec.target(&cx.cluster, namespace).is_some();
        // An empty wish withdraws a request, whose write may be on its way all the same.
        let wish = if terms.may_ask { wish } else { Wish::default() };
        let asked = (account.map(|it| it.uid.clone()).unwrap_or_default(), wish);
        if open.number.map_or(needs_edit && terms.may_ask, |_| {
            open.asked.as_ref() != Some(&asked)
        }) {
            self.last_number += 1;
            (open.number, open.asked) = (Some(self.last_number), Some(asked.clone()));
            let (mut actor, tenant) = (terms.actor.clone(), cx.cluster.tenant_of(namespace));
            actor.evicts = id
                .namespace()
                .is_some_and(|home| tenant.is_none() || cx.cluster.tenant_of(home) != tenant);
            if !is_selected && open.cause.is_none() {
                actor.tenant = Some(tenant.cloned().unwrap_or_default());
            }
            self.news.asks.push(Ask::Account(Request {
                key: key.clone(),
                number: self.last_number,
                is_urgent: is_selected && open.cause.as_ref().is_none_or(|cause| cause.is_urgent()),
                uid: asked.0,
                wish: asked.1,
                actor,
            }));
        }

        let is_pending = needs_edit || open.number.is_some();
        open.is_given_up = !is_selected && open.is_refused;
        let trouble = open.failure.as_ref().map(|_| Trouble::Failed);
        open.tallied = trouble
            .or(is_pending.then_some(Trouble::Pending))
            .filter(|_| is_selected);
        is_pending || is_early || open.tallied.is_some()
    }
}
