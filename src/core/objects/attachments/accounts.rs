//! The ServiceAccounts that need an edit, have one in flight, or have failed.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use super::{Route, retally, wish};
use crate::{
    aggregate::{Retry, Trouble},
    attach::{Account, AccountKey, Wish},
    decide::job::JobError,
    model::{Cause, Change, Failure, Name, Reason, ResourceId, Trigger},
    objects::{Context, Entries},
    plan::Lookup,
};

pub struct AccountJob {
    pub resource: ResourceId,
    pub account: Arc<Account>,
    /// `None` only reads, after a write whose reply was lost.
    pub wish: Option<Wish>,
    /// The namespace has left the resource's tenant, so its account may have lost its rights there.
    pub evicts: bool,
    pub is_retry: bool,
    pub cause: Arc<Cause>,
}

pub enum AccountOutcome {
    Written(Arc<Account>),
    /// Nothing was written, and this is what is there.
    Read(Option<Arc<Account>>),
    Failed(JobError),
}

#[derive(Default)]
pub(super) struct AccountWork {
    standings: BTreeMap<AccountKey, Standing>,
    due: BTreeMap<AccountKey, Option<Arc<Cause>>>,
    due_namespaces: BTreeMap<Name, Option<Arc<Cause>>>,
    /// Bulk, then urgent. A key whose account has moved on is skipped.
    lanes: [VecDeque<AccountKey>; 2],
    timers: BTreeSet<(Instant, AccountKey)>,
    /// What every wish depends on, as of the last look at all accounts.
    terms: Option<(Route, bool, bool, i64)>,
    pending: usize,
    sweep_at: usize,
}

#[derive(Default)]
struct Standing {
    phase: Phase,
    /// A job's reply, until the watch has caught up with it.
    reply: Option<Reply>,
    needs_read: bool,
    /// An entry that is removed at once is never seen in place, and its return is a repair all the same.
    has_just_written: bool,
    is_given_up: bool,
    failure: Option<Failure>,
    retry: Retry,
    cause: Option<Arc<Cause>>,
    tallied: Option<Trouble>,
}

enum Reply {
    Present(Arc<Account>),
    /// The account with this UID is gone.
    Gone(Box<str>),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Idle,
    Queued,
    Running,
}

/// Whether the account lies outside a `TenantResource`'s tenant.
fn is_foreign(cx: &Context, (namespace, _): &AccountKey) -> bool {
    cx.spec.id.namespace().is_some_and(|home| {
        cx.cluster
            .tenant_of(home)
            .is_none_or(|own| cx.cluster.tenant_of(namespace) != Some(own))
    })
}

fn cause_of(cx: &Context, trigger: Trigger, (namespace, name): &AccountKey) -> Arc<Cause> {
    Change::own(trigger, cx.now.at)
        .about(format_args!("ServiceAccount {namespace}/{name}"))
        .cause
}

impl Standing {
    /// Backs off if this repair is one of many. An account that Kubernetes made records no managers.
    fn note_repair(&mut self, cx: &Context, account: &Account) {
        self.failure = self.retry.note_repair(None, cx.now).map(|fight| {
            let who = account
                .editor
                .as_ref()
                .map_or("something".into(), |editor| format!("manager {editor:?}"));
            Failure::new(
                fight.reason,
                format_args!("backing off: {who} keeps removing entries from its imagePullSecrets"),
            )
        });
    }

    fn latest(&mut self, watched: Option<&Arc<Account>>) -> Option<Arc<Account>> {
        match (&self.reply, watched) {
            (Some(Reply::Present(own)), Some(watched))
                if own.version.is_after(&watched.version) =>
            {
                Some(own.clone())
            }
            (Some(Reply::Gone(uid)), Some(watched)) if *uid == watched.uid => None,
            _ => {
                self.reply = None;
                watched.cloned()
            }
        }
    }
}

impl AccountWork {
    pub fn size(&self) -> usize {
        self.standings.len()
    }

    pub fn any_pending(&self) -> bool {
        self.pending > 0
    }

    pub fn failures(&self) -> impl Iterator<Item = (&AccountKey, &Failure)> {
        self.standings
            .iter()
            .filter_map(|(key, standing)| Some((key, standing.failure.as_ref()?)))
    }

    /// Whether every account has been looked at, and none waits for a write.
    pub fn is_done(&self) -> bool {
        self.terms
            .is_some_and(|(route, ..)| route == Route::Accounts)
            && self.due_namespaces.is_empty()
            && self.pending == 0
    }

    /// Whether an account may have an entry that the resource has recorded.
    pub fn may_hold_any(&self, cx: &Context) -> bool {
        let Lookup::Ready(accounts) = &cx.pods.accounts else {
            return true;
        };
        let is_open =
            |key: &AccountKey| cx.cluster.open_namespace(&key.0).is_some() && !is_foreign(cx, key);
        let is_ahead = |standing: &Standing| {
            matches!(&standing.reply, Some(Reply::Present(own)) if !own.record_of(&cx.spec.id).is_empty())
                || standing.tallied.is_some()
        };
        accounts.recorded_by(&cx.spec.id).any(is_open) || self.standings.values().any(is_ahead)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn namespace_changed(&mut self, namespace: &Name, cause: Option<&Arc<Cause>>) {
        let known = self.due_namespaces.entry(namespace.clone()).or_default();
        *known = known.take().or(cause.cloned());
    }

    pub fn account_changed(&mut self, key: Option<AccountKey>) {
        match key {
            Some(key) => _ = self.due.entry(key).or_default(),
            None => {
                // A restore of etcd takes versions back, so no earlier reply can be compared.
                for standing in self.standings.values_mut() {
                    standing.needs_read |= standing.reply.take().is_some();
                }
                self.terms = None;
            }
        }
    }

    pub fn retry_now(&mut self) {
        for (_, key) in std::mem::take(&mut self.timers) {
            self.standings
                .entry(key.clone())
                .and_modify(|standing| standing.retry.due = None);
            self.due.entry(key).or_default();
        }
    }

    /// Returns whether the trouble of any account has changed.
    pub fn review(&mut self, cx: &Context, entries: &mut Entries, route: Route) -> bool {
        let Lookup::Ready(accounts) = &cx.pods.accounts else {
            return self.forget_all(entries);
        };
        let terms = Some((
            route,
            cx.is_searching(),
            cx.resource.deleting,
            cx.spec.generation,
        ));
        if std::mem::replace(&mut self.terms, terms) != terms {
            let cause = Change::own(Trigger::Spec, cx.now.at)
                .about(cx.resource.as_cause())
                .cause;
            let recorded = accounts
                .recorded_by(&cx.spec.id)
                .chain(self.standings.keys());
            let planned = cx
                .targets
                .plans()
                .filter(|plan| !plan.pull_secrets.is_empty());
            let namespaces: Vec<_> = recorded
                .map(|(namespace, _)| namespace)
                .chain(planned.map(|plan| &plan.target.name))
                .cloned()
                .collect();
            namespaces
                .iter()
                .for_each(|namespace| self.namespace_changed(namespace, Some(&cause)));
        }
        for (namespace, cause) in std::mem::take(&mut self.due_namespaces) {
            let known = self
                .standings
                .range((namespace.clone(), Name::default())..)
                .map(|(key, _)| key);
            for key in accounts
                .keys_in(&namespace)
                .chain(known.take_while(|(other, _)| *other == namespace))
            {
                let cause = || {
                    cause
                        .clone()
                        .unwrap_or_else(|| cause_of(cx, Trigger::Source, key))
                };
                self.due.entry(key.clone()).or_insert_with(|| Some(cause()));
            }
        }
        while let Some((_, key)) = self
            .timers
            .first()
            .filter(|(at, _)| *at <= cx.now.at)
            .cloned()
        {
            self.timers.pop_first();
            self.due.entry(key).or_default();
        }
        let mut changed = false;
        for (key, cause) in std::mem::take(&mut self.due) {
            changed |= self.look_at(cx, entries, route, &key, cause).0;
        }
        if self.standings.len() >= self.sweep_at {
            self.standings.retain(|_, standing| {
                standing.phase != Phase::Idle
                    || standing.retry.due.is_some()
                    || standing.tallied.is_some()
                    || standing.reply.is_some()
                    || standing.retry.remembers_a_repair(cx.now)
            });
            self.sweep_at = 2 * self.standings.len() + 8;
        }
        changed
    }

    /// Without a list nothing can be done, and the next list is looked at whole.
    fn forget_all(&mut self, entries: &mut Entries) -> bool {
        let mut changed = false;
        for ((namespace, _), mut standing) in std::mem::take(self).standings {
            changed |= retally(entries, &namespace, &mut standing.tallied, None);
        }
        changed
    }

    /// Returns whether its trouble has changed, and its next job if it is in line for one.
    fn look_at(
        &mut self,
        cx: &Context,
        entries: &mut Entries,
        route: Route,
        key: &AccountKey,
        cause: Option<Arc<Cause>>,
    ) -> (bool, Option<AccountJob>) {
        let (Lookup::Ready(accounts), id) = (&cx.pods.accounts, &cx.spec.id) else {
            return (false, None);
        };
        let was_known = self.standings.contains_key(key);
        let standing = self.standings.entry(key.clone()).or_default();
        if standing.phase == Phase::Running {
            return (false, None);
        }
        let was_in_place = std::mem::take(&mut standing.has_just_written)
            || standing.tallied.is_none() && standing.phase == Phase::Idle;
        let had_failed = standing.failure.clone();
        standing.retry.due.take_if(|due| *due <= cx.now.at);
        let account = standing
            .latest(accounts.get(key))
            .filter(|_| cx.cluster.open_namespace(&key.0).is_some());
        let wish = account
            .as_ref()
            .and_then(|account| wish(cx, entries, route, account));
        let edit = account
            .as_ref()
            .zip(wish.as_ref())
            .map(|(account, wish)| account.edit(id, wish));
        let mut job = None;
        match (account, edit) {
            (Some(account), edit) if standing.needs_read || matches!(edit, Some(Ok(Some(_)))) => {
                // With no cause, the account itself has changed.
                if was_in_place
                    && was_known
                    && cause.is_none()
                    && standing.retry.due.is_none()
                    && !standing.is_given_up
                {
                    standing.note_repair(cx, &account);
                }
                let trigger = if was_known {
                    Trigger::Drift
                } else {
                    Trigger::Namespace
                };
                let cause = standing
                    .cause
                    .get_or_insert_with(|| cause.unwrap_or_else(|| cause_of(cx, trigger, key)));
                job = standing.retry.due.is_none().then(|| AccountJob {
                    resource: id.clone(),
                    wish: wish.filter(|_| !standing.needs_read),
                    evicts: is_foreign(cx, key),
                    is_retry: standing.retry.attempts > 0,
                    cause: cause.clone(),
                    account,
                });
            }
            (Some(_), Some(Err(failure))) => standing.failure = Some(failure),
            // The namespace's next plan brings it back here, and a failure stands until then.
            (Some(_), None) => {}
            _ => {
                (standing.failure, standing.cause, standing.needs_read) = (None, None, false);
                (standing.retry.attempts, standing.retry.due) = (0, None);
            }
        }
        let phase = if job.is_some() {
            Phase::Queued
        } else {
            Phase::Idle
        };
        if let Some(job) = job.as_ref().filter(|_| standing.phase != phase) {
            self.lanes[usize::from(job.cause.is_urgent() && !job.is_retry)].push_back(key.clone());
        }
        standing.phase = phase;
        self.timers
            .extend(standing.retry.due.map(|due| (due, key.clone())));
        // Another tenant can forge a record, so only the first tries at removing one hold anything up.
        standing.is_given_up =
            is_foreign(cx, key) && (standing.failure.take().is_some() || standing.is_given_up);
        let is_pending = !standing.is_given_up && (job.is_some() || standing.retry.due.is_some());
        let trouble = standing
            .failure
            .as_ref()
            .map(|_| Trouble::Failed)
            .or(is_pending.then_some(Trouble::Pending));
        let pending = |trouble| usize::from(trouble == Some(Trouble::Pending));
        self.pending = self.pending + pending(trouble) - pending(standing.tallied);
        let changed = retally(entries, &key.0, &mut standing.tallied, trouble)
            | (had_failed != standing.failure);
        if !was_known && trouble.is_none() {
            self.standings.remove(key);
        }
        (changed, job)
    }

    pub fn draw(
        &mut self,
        cx: &Context,
        entries: &mut Entries,
        route: Route,
        urgent: bool,
    ) -> Option<AccountJob> {
        loop {
            let key = self.lanes[usize::from(urgent)].pop_front()?;
            if self
                .standings
                .get(&key)
                .is_some_and(|standing| standing.phase == Phase::Queued)
                && let (_, Some(job)) = self.look_at(cx, entries, route, &key, None)
            {
                self.standings
                    .entry(key)
                    .and_modify(|standing| standing.phase = Phase::Running);
                return Some(job);
            }
        }
    }

    pub fn merge(&mut self, cx: &Context, job: &AccountJob, outcome: AccountOutcome) {
        let key = &job.account.key;
        let Some(standing) = self.standings.get_mut(key) else {
            return;
        };
        standing.phase = Phase::Idle;
        self.due.entry(key.clone()).or_default();
        let reply = match outcome {
            AccountOutcome::Written(account) => {
                (standing.failure, standing.has_just_written) = (None, true);
                standing.retry.note_write(cx.now);
                let is_unfulfilled =
                    |wish| matches!(account.edit(&job.resource, wish), Ok(Some(_)));
                if job.wish.as_ref().is_some_and(is_unfulfilled) {
                    let why = "the API server accepts the write and then does not store it; a mutating webhook may be undoing it";
                    standing.failure = standing
                        .retry
                        .back_off(&Failure::new(Reason::Undone, why).into(), cx.now);
                }
                Reply::Present(account)
            }
            AccountOutcome::Read(Some(account)) => Reply::Present(account),
            AccountOutcome::Read(None) => Reply::Gone(job.account.uid.clone()),
            AccountOutcome::Failed(error) => {
                standing.needs_read |= error.uncertain;
                standing.failure = standing
                    .retry
                    .back_off(&error, cx.now)
                    .or(standing.failure.take());
                return;
            }
        };
        (standing.reply, standing.needs_read) = (Some(reply), false);
    }
}
