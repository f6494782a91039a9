//! Joins what resources ask of each ServiceAccount, and merges the outcomes of the writes.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    account::{Account, AccountKey, Accounts, Wish},
    messages::{Actor, Answer, Request},
};
use crate::{
    aggregate::{FIGHT_GAP, Retry},
    decide::job::JobError,
    model::{Failure, Name, Now, Reason, ResourceId},
    schedule::Schedule,
};

/// The first request for an account is sent at once. Those that follow within this time share a write.
const GATHERING: Duration = Duration::from_millis(100);

/// Where jobs wait for the pool: the tenant that pays, and whether they are urgent.
pub type Lane = (Option<Name>, bool);

pub struct AccountJob {
    pub account: Arc<Account>,
    /// With none it only reads, after a write whose reply was lost.
    pub wishes: Vec<(ResourceId, Wish)>,
    pub actor: Actor,
    pub is_retry: bool,
}

pub enum AccountOutcome {
    Written(Arc<Account>),
    /// Nothing was written, and this is what is there.
    Read(Option<Arc<Account>>),
    Failed(JobError),
}

#[derive(Default)]
pub struct Attacher {
    works: BTreeMap<AccountKey, Work>,
    schedule: Schedule<Instant, AccountKey>,
    /// A request that has moved on is skipped.
    lanes: BTreeMap<Lane, VecDeque<(AccountKey, ResourceId)>>,
    answers: Vec<(ResourceId, Answer)>,
}

#[derive(Default)]
struct Work {
    requests: BTreeMap<ResourceId, Open>,
    is_running: bool,
    needs_read: bool,
    /// A job's reply, until the watch has caught up with it.
    reply: Option<Reply>,
    replied_at: Option<Instant>,
    /// The names that we have added of late. To add one again is a repair, and may be part of a fight.
    added: BTreeSet<Name>,
    repairs: Retry,
}

struct Open {
    request: Request,
    retry: Retry,
    is_queued: bool,
    was_written: bool,
}

enum Reply {
    Present(Arc<Account>),
    /// The account with this UID is gone.
    Gone(Box<str>),
}

impl Work {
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

impl Open {
    fn needs_edit(&self, resource: &ResourceId, account: &Account) -> bool {
        account.uid == self.request.uid && account.needs_edit(resource, &self.request.wish)
    }
}

impl Attacher {
    pub fn ask(&mut self, resource: ResourceId, request: Request) {
        self.schedule.make_due(&request.key);
        let work = self.works.entry(request.key.clone()).or_default();
        let open = Open {
            request,
            retry: Retry::default(),
            is_queued: false,
            was_written: false,
        };
        work.requests.insert(resource, open);
    }

    pub fn forget(&mut self, resource: &ResourceId) {
        for (key, work) in &mut self.works {
            if work.requests.remove(resource).is_some() {
                self.schedule.make_due(key);
            }
        }
    }

    /// `None` for a new list, in which any account may have changed.
    pub fn account_changed(&mut self, key: Option<AccountKey>) {
        let Some(key) = key else {
            // A restore of etcd takes versions back, so no earlier reply can be compared.
            for (key, work) in &mut self.works {
                work.needs_read |= work.reply.take().is_some();
                self.schedule.make_due(key);
            }
            return;
        };
        if self.works.contains_key(&key) {
            self.schedule.make_due(&key);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.works.is_empty()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.schedule.first().copied()
    }

    /// The lanes in which a job may be waiting.
    pub fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.keys()
    }

    /// Looks at the accounts that are due, and returns what there is to tell.
    pub fn review(&mut self, accounts: &Accounts, now: Now) -> Vec<(ResourceId, Answer)> {
        while let Some(at) = self.next_timer().filter(|at| *at <= now.at) {
            self.schedule.wake(&at);
        }
        for key in self.schedule.take_due() {
            self.look_at(&key, accounts, now.at);
        }
        std::mem::take(&mut self.answers)
    }

    fn look_at(&mut self, key: &AccountKey, accounts: &Accounts, now: Instant) {
        let Some(work) = self.works.get_mut(key).filter(|work| !work.is_running) else {
            return;
        };
        let account = work.latest(accounts.get(key));
        let gathers_until = work.replied_at.map(|at| at + GATHERING);
        work.requests.retain(|resource, open| {
            let needs_job = account
                .as_ref()
                .is_some_and(|account| work.needs_read || open.needs_edit(resource, account));
            if !needs_job && work.reply.is_none() {
                let answer =
                    Answer::Account(key.clone(), open.request.number, Ok(open.was_written));
                self.answers.push((resource.clone(), answer));
                return false;
            }
            open.retry.due.take_if(|due| *due <= now);
            let due = open.retry.due.max(work.repairs.due).max(gathers_until);
            if let Some(due) = due.filter(|due| *due > now) {
                self.schedule.wait(due, key);
                open.is_queued = false;
            } else if needs_job && !std::mem::replace(&mut open.is_queued, true) {
                let Request {
                    actor, is_urgent, ..
                } = &open.request;
                let lane = (actor.tenant.clone(), *is_urgent && open.retry.attempts == 0);
                self.lanes
                    .entry(lane)
                    .or_default()
                    .push_back((key.clone(), resource.clone()));
            }
            true
        });
        if work.requests.is_empty() {
            match work
                .replied_at
                .map(|at| at + FIGHT_GAP)
                .filter(|until| *until > now)
            {
                Some(until) => self.schedule.wait(until, key),
                None => _ = self.works.remove(key),
            }
        }
    }

    /// The lane's next job. It is decided now, so it is never an outdated one.
    pub fn draw(&mut self, lane: &Lane, accounts: &Accounts, now: Now) -> Option<AccountJob> {
        while let Some((key, resource)) = self.lanes.get_mut(lane)?.pop_front() {
            if let Some(job) = self.job_for(&key, &resource, accounts, now) {
                return Some(job);
            }
        }
        self.lanes.remove(lane);
        None
    }

    fn job_for(
        &mut self,
        key: &AccountKey,
        resource: &ResourceId,
        accounts: &Accounts,
        now: Now,
    ) -> Option<AccountJob> {
        let work = self.works.get_mut(key)?;
        let first = work.requests.get_mut(resource)?;
        if !std::mem::take(&mut first.is_queued) || work.is_running {
            return None;
        }
        let (actor, is_retry) = (first.request.actor.clone(), first.retry.attempts > 0);
        self.schedule.make_due(key);
        let account = work.latest(accounts.get(key))?;
        // A request that has failed goes alone, so that its cause fails no other.
        let joined = work.requests.iter().filter(|(other, open)| {
            let joins = !is_retry && open.retry.attempts == 0 && open.request.actor == actor;
            !work.needs_read && (*other == resource || joins) && open.needs_edit(other, &account)
        });
        let wishes = joined.map(|(resource, open)| (resource.clone(), open.request.wish.clone()));
        let job = AccountJob {
            wishes: wishes.collect(),
            account: account.clone(),
            actor,
            is_retry,
        };
        let mut names = job.wishes.iter().flat_map(|(_, wish)| &wish.add);
        if names.any(|name| !account.pull_secrets.contains(name) && work.added.contains(name)) {
            work.added.clear();
            if let Some(fight) = work.repairs.note_repair(None, now) {
                let why = "backing off: something keeps removing entries from its imagePullSecrets; if a manifest sets that list, add the names there";
                self.fail(&job, &Failure::new(fight.reason, why).into(), now);
                return None;
            }
        }
        work.is_running = work.needs_read || !job.wishes.is_empty();
        work.is_running.then_some(job)
    }

    pub fn merge(&mut self, job: &AccountJob, outcome: AccountOutcome, now: Now) {
        let key = &job.account.key;
        let work = self.works.entry(key.clone()).or_default();
        (work.is_running, work.replied_at) = (false, Some(now.at));
        work.requests
            .values_mut()
            .for_each(|open| open.is_queued = false);
        self.schedule.make_due(key);
        let mut is_undone = false;
        let reply = match outcome {
            AccountOutcome::Written(account) => {
                work.repairs.note_write(now);
                let is_new = |name: &&Name| !job.account.pull_secrets.contains(name);
                work.added
                    .extend(account.pull_secrets.iter().filter(is_new).cloned());
                work.added
                    .retain(|name| account.pull_secrets.contains(name));
                for (resource, wish) in &job.wishes {
                    is_undone |= account.needs_edit(resource, wish);
                    if let Some(open) = work.requests.get_mut(resource) {
                        open.was_written = true;
                    }
                }
                Reply::Present(account)
            }
            AccountOutcome::Read(Some(account)) => Reply::Present(account),
            AccountOutcome::Read(None) => Reply::Gone(job.account.uid.clone()),
            AccountOutcome::Failed(error) => {
                work.needs_read |= error.uncertain;
                return self.fail(job, &error, now);
            }
        };
        (work.reply, work.needs_read) = (Some(reply), false);
        if is_undone {
            let why = "the API server accepts the write and then does not store it; a mutating webhook may be undoing it";
            self.fail(job, &Failure::new(Reason::Undone, why).into(), now);
        }
    }

    fn fail(&mut self, job: &AccountJob, error: &JobError, now: Now) {
        let key = &job.account.key;
        let requests = self
            .works
            .get_mut(key)
            .into_iter()
            .flat_map(|work| &mut work.requests);
        let is_in_job = |resource: &ResourceId| {
            job.wishes.is_empty() || job.wishes.iter().any(|(other, _)| other == resource)
        };
        for (resource, open) in
            requests.filter(|(id, open)| open.request.actor == job.actor && is_in_job(id))
        {
            if open.retry.back_off(error, now).is_some() {
                let answer = Answer::Account(key.clone(), open.request.number, Err(error.clone()));
                self.answers.push((resource.clone(), answer));
            }
        }
    }
}
