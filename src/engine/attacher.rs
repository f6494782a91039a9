//! The one task that writes pull secrets to ServiceAccounts and to the admission policy's table.
//! Resources ask by mail, and are answered in their own mailboxes.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, future::OptionFuture};
use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinSet};

use super::{Engine, admission};
use crate::{
    attach::{
        AccountJob, AccountKey, AccountOutcome, Accounts, Answer, Ask, Attacher, Keeper, Lane,
        Table, TableJob,
    },
    clock,
    decide::job::JobError,
    index::Handle,
    machine::News,
    model::ResourceId,
    watch::accounts::AccountWatch,
    worker::{
        Queue, Slot,
        attach::{edit_account, keep_table},
    },
};

pub enum Mail {
    /// With the watch that the resource reads, which must run until the request is answered.
    Ask(Arc<Handle>, Ask, Option<Arc<AccountWatch>>),
    /// With `None`, any account may have changed.
    Account(Option<AccountKey>),
    /// The process may have gained or lost the right to write.
    Gate,
}

#[derive(Clone)]
pub struct Mailbox(
    mpsc::UnboundedSender<Mail>,
    Arc<Mutex<Option<mpsc::UnboundedReceiver<Mail>>>>,
);

impl Default for Mailbox {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self(sender, Arc::new(Mutex::new(Some(receiver))))
    }
}

impl Mailbox {
    pub fn send(&self, mail: Mail) {
        // Only an engine that has ended has no attacher.
        let _ = self.0.send(mail);
    }
}

enum Done {
    Room(Lane, Slot),
    Account(AccountJob, AccountOutcome),
    Table(TableJob, Result<(), JobError>),
}

struct Task {
    engine: Arc<Engine>,
    attacher: Attacher,
    keeper: Keeper,
    /// The incarnation of each resource that has asked last.
    askers: BTreeMap<ResourceId, Arc<Handle>>,
    accounts: Option<Arc<AccountWatch>>,
    /// The lanes that wait for the pool.
    in_line: BTreeSet<Lane>,
    tasks: JoinSet<Done>,
}

/// For after the resources are listed, so that none is taken for gone. A panic starts it anew.
pub(super) async fn run(engine: Arc<Engine>) {
    let Some(mut mailbox) = engine.attacher.1.lock().take() else {
        return;
    };
    loop {
        let mut task = Task {
            engine: engine.clone(),
            attacher: Attacher::default(),
            keeper: Keeper::default(),
            askers: BTreeMap::new(),
            accounts: None,
            in_line: BTreeSet::new(),
            tasks: JoinSet::new(),
        };
        let _ = AssertUnwindSafe(task.run(&mut mailbox))
            .catch_unwind()
            .await;
        tracing::error!("the attacher panicked, and will start again");
        tokio::time::sleep(Duration::from_secs(1)).await;
        engine
            .index
            .directory
            .broadcast([News::Attacher(Answer::Restarted).into()]);
    }
}

impl Task {
    async fn run(&mut self, mailbox: &mut mpsc::UnboundedReceiver<Mail>) {
        let mut policy = admission::Watches::start(&self.engine);
        let (mut mail, mut outcomes) = (Vec::new(), Vec::new());
        loop {
            outcomes.extend(std::iter::from_fn(|| self.tasks.try_join_next()));
            mail.extend((0..mailbox.len()).map_while(|_| mailbox.try_recv().ok()));
            mail.drain(..).for_each(|mail| self.receive(mail));
            let accounts = self
                .accounts
                .as_ref()
                .and_then(|watch| watch.accounts().ready().cloned());
            let accounts = accounts.unwrap_or_default();
            let mut rooms = Vec::new();
            for done in outcomes.drain(..) {
                match done.expect("a job does not panic") {
                    Done::Room(lane, slot) => rooms.push((lane, slot)),
                    Done::Account(job, outcome) => self.merge(&job, outcome),
                    Done::Table(job, outcome) => self.keeper.merge(&job, outcome, clock::moment()),
                }
            }
            self.answer(&accounts);
            for (lane, slot) in rooms {
                self.in_line.remove(&lane);
                self.fill(&lane, slot, &accounts);
            }
            self.answer(&accounts);
            self.start_work();
            self.accounts.take_if(|_| self.attacher.is_idle());

            let timer = self
                .attacher
                .next_timer()
                .into_iter()
                .chain(self.keeper.next_timer())
                .min();
            tokio::select! {
                biased;
                Some(next) = mailbox.recv() => mail.push(next),
                Some(done) = self.tasks.join_next() => outcomes.push(done),
                Some(()) = OptionFuture::from(timer.map(|at| tokio::time::sleep_until(at.into()))) => {}
                () = policy.pass_on(&mut self.keeper) => {}
            }
        }
    }

    fn receive(&mut self, mail: Mail) {
        let (handle, ask, accounts) = match mail {
            Mail::Ask(handle, ask, accounts) => (handle, ask, accounts),
            Mail::Account(key) => return self.attacher.account_changed(key),
            Mail::Gate => return,
        };
        let id = handle.id.clone();
        let last = self
            .askers
            .get(&id)
            .filter(|last| !Arc::ptr_eq(last, &handle));
        // A deleted resource's last mail may come after the first of a new one of its name.
        if last.is_some() && handle.gone.is_cancelled() {
            return;
        }
        if last.is_some() || matches!(ask, Ask::Nothing) {
            self.askers.remove(&id);
            self.attacher.forget(&id);
            if id.is_global() {
                self.keeper.forget(id.name());
            }
        }
        match ask {
            Ask::Account(request) => self.attacher.ask(id.clone(), request),
            Ask::Rules(rules) => self.keeper.ask(id.name().into(), rules),
            Ask::Nothing => return,
        }
        self.accounts = accounts.or(self.accounts.take());
        self.askers.insert(id, handle);
    }

    fn merge(&mut self, job: &AccountJob, outcome: AccountOutcome) {
        let is_charged = job.is_retry && matches!(outcome, AccountOutcome::Failed(_));
        if let Some(tenant) = job.actor.tenant.as_ref().filter(|_| is_charged) {
            self.engine.budgets.of(tenant).retries.spend(1.0);
        }
        self.attacher.merge(job, outcome, clock::moment());
    }

    fn answer(&mut self, accounts: &Accounts) {
        let (engine, now) = (&self.engine, clock::moment());
        let id = |name: &str| ResourceId::new(&engine.settings.api_group, None, name);
        let attaches = |name: &str| {
            let handle = engine.index.directory.get(&id(name));
            let resource = handle.map(|handle| handle.resource.load_full());
            resource.is_some_and(|it| it.records.attached.admission && !it.deleting)
        };
        let rules = self.keeper.review(now, attaches);
        let rules = rules
            .into_iter()
            .map(|(name, admission)| (id(&name), Answer::Admission(admission)));
        for (id, answer) in self.attacher.review(accounts, now).into_iter().chain(rules) {
            self.askers
                .get(&id)
                .inspect(|handle| handle.send(News::Attacher(answer)));
        }
    }

    fn may_write(&self) -> bool {
        self.engine.gate.reason().is_none()
    }

    /// Starts the lane's next job in `slot`, and more while the pool has room that nobody waits for.
    fn fill(&mut self, lane: &Lane, slot: Slot, accounts: &Accounts) {
        let mut room = self.may_write().then_some(slot);
        while let Some(slot) = room
            && let Some(job) = self.attacher.draw(lane, accounts, clock::moment())
        {
            let engine = self.engine.clone();
            room = (!job.is_retry)
                .then(|| engine.pool.free_slot(&queue_of(lane)))
                .flatten();
            self.tasks.spawn(async move {
                let outcome = edit_account(&job, &engine.api).await;
                drop(slot);
                Done::Account(job, outcome)
            });
        }
    }

    fn start_work(&mut self) {
        if !self.may_write() {
            return;
        }
        for lane in self.attacher.lanes() {
            if !self.in_line.insert(lane.clone()) {
                continue;
            }
            // Retries are bulk work, so a tenant that has used up its budget still has new accounts served.
            let tenant = lane.0.as_ref().filter(|_| !lane.1);
            let ready_at =
                tenant.and_then(|tenant| self.engine.budgets.of(tenant).retries.ready_at(1.0));
            let (lane, pool) = (lane.clone(), self.engine.pool.clone());
            self.tasks.spawn(async move {
                OptionFuture::from(ready_at.map(|at| tokio::time::sleep_until(at.into()))).await;
                let slot = pool.slot(queue_of(&lane)).await;
                Done::Room(lane, slot)
            });
        }
        if let Some(policy) = &self.engine.settings.pull_secret_policy
            && let Some(job) = self.keeper.draw()
        {
            let (engine, name) = (self.engine.clone(), Table::name_for(policy));
            self.tasks.spawn(async move {
                let _slot = engine.pool.clone().slot(Queue::Urgent).await;
                let outcome = keep_table(&job, &name, &engine.api).await;
                Done::Table(job, outcome)
            });
        }
    }
}

fn queue_of((tenant, urgent): &Lane) -> Queue {
    Queue::of(tenant.clone(), *urgent)
}
