//! One task per resource. It alone owns that resource's ledger, and wakes on changes, on
//! outcomes and on room in the pool.
//!
//! | File | Its part of the task |
//! |---|---|
//! | `changes` | turns messages into targets to plan and objects to look at |
//! | `targets` | plans those targets, a slice at a time |
//! | `unrendered` | remembers what a failing target shared with others |
//! | `inputs` | reads the kinds and sources that plans ask for |
//! | `kinds` | finds the replicas that exist |
//! | `review` | gives each object its state |
//! | `dispatch` | draws jobs and merges their outcomes |
//! | `outlook` | holds objects back for `dependsOn` |
//! | `records` | decides on the finalizer and the kinds |
//! | `scribe` | writes those, and the status |
//! | `tell` | gathers the facts for status, report and Events |

mod changes;
mod dispatch;
mod inputs;
mod kinds;
mod outlook;
mod records;
mod review;
mod scribe;
mod supervise;
mod targets;
mod tell;
mod unrendered;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use futures::future::{BoxFuture, FutureExt, OptionFuture};
pub use supervise::supervise;
use tokio::{sync::mpsc::UnboundedReceiver, task::JoinSet};

use self::{
    dispatch::Finished, inputs::InputCache, kinds::Tracked, scribe::Scribe, targets::Targets,
};
use crate::{
    aggregate::Ledger,
    api::spec::ServiceAccount,
    client::ApiError,
    engine::Engine,
    index::{Change, Handle, Message, Outlook},
    model::{Failure, GroupKind, Kind, Name, ObjectKey, cluster::Cluster, resource::Resource},
    plan::Program,
    worker::{Lane, Slot},
};

struct Reconciler {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    resource: Arc<Resource>,
    program: Arc<Program>,
    /// `Ok(None)` is the controller itself.
    account: Result<Option<Arc<ServiceAccount>>, Failure>,
    cluster: Cluster,
    targets: Targets,
    inputs: InputCache,
    kinds: BTreeMap<Arc<GroupKind>, Tracked>,
    ledger: Ledger,
    /// Keys in state `Queued`, by lane. A key whose state has moved on is skipped when drawn.
    queues: [VecDeque<ObjectKey>; 2],
    /// Jobs in flight.
    running: usize,
    slot: Option<(Lane, BoxFuture<'static, Slot>)>,
    timers: BTreeSet<(Instant, ObjectKey)>,
    /// Objects to look at again when their target moves on.
    parked: HashMap<Name, BTreeSet<ObjectKey>>,
    barrier: Rounds,
    /// Changes that are planned, held until dependants can see what came of them.
    planned: Vec<Change>,
    outlook: Outlook,
    /// A dependency that is missing, or a cycle.
    dependency_problem: Option<Failure>,
    scribe: Scribe,
    erasure: Option<records::Erasure>,
    tasks: JoinSet<Done>,
    next_resync: Option<Instant>,
    /// When tenants are next told of the failures that no retry reports.
    next_reminder: Option<Instant>,
    /// Whether the gate was open when last looked at.
    may_write: bool,
}

/// Waits at the barrier, numbered so that one wait serves every object that needs it.
#[derive(Default)]
struct Rounds {
    started: u32,
    completed: u32,
    waiting: Vec<ObjectKey>,
    wait: Option<BoxFuture<'static, ()>>,
}

/// What a task that the reconciler spawned brings back.
enum Done {
    Job(Box<Finished>),
    Input(inputs::Loaded),
    KindLocated(Arc<GroupKind>, Result<Option<Arc<Kind>>, ApiError>),
    Written(Box<scribe::Written>),
}

enum Wake {
    Message(Message),
    Done(Done),
    Slot(Lane, Slot),
    AllPlanned,
    Other,
}

impl Reconciler {
    fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        let resource = handle.resource.load_full();
        let program = Arc::new(Program::compile(&resource));
        Self {
            account: engine
                .default_accounts
                .load()
                .account_of(&program.id, program.service_account.as_ref()),
            cluster: engine.cluster.snapshot(),
            targets: Targets::default(),
            inputs: InputCache::new(engine.clone(), handle.clone()),
            kinds: BTreeMap::new(),
            ledger: Ledger::default(),
            queues: Default::default(),
            running: 0,
            slot: None,
            timers: BTreeSet::new(),
            parked: HashMap::new(),
            barrier: Rounds::default(),
            planned: Vec::new(),
            outlook: Outlook {
                depends_on: handle.outlook.load().depends_on.clone(),
                ..Outlook::default()
            },
            dependency_problem: None,
            scribe: Scribe::new(&resource),
            erasure: None,
            tasks: JoinSet::new(),
            next_resync: None,
            next_reminder: None,
            may_write: false,
            engine,
            handle,
            resource,
            program,
        }
    }

    async fn run(mut self, first: Change, mailbox: &mut UnboundedReceiver<Message>) {
        *self.handle.busy_since.lock() = Some(crate::clock::now());
        self.start_over(&first);
        self.take_over_records();
        self.planned.push(first);
        let mut wake = Wake::Other;
        loop {
            *self.handle.busy_since.lock() = Some(crate::clock::now());
            self.step(wake, mailbox);
            if self.targets.has_work() {
                self.plan_slice().await;
            }
            self.follow_up();
            *self.handle.busy_since.lock() = None;

            let timer = self
                .next_timer()
                .map(|at| tokio::time::sleep_until(at.into()));
            let slot = self
                .slot
                .as_mut()
                .map(|(lane, slot)| slot.map(|slot| Wake::Slot(*lane, slot)));
            wake = tokio::select! {
                biased;
                Some(message) = mailbox.recv() => Wake::Message(message),
                Some(done) = self.tasks.join_next() => Wake::Done(done.unwrap_or_else(|error| resume(error))),
                Some(wake) = OptionFuture::from(slot) => wake,
                Some(()) = OptionFuture::from(self.barrier.wait.as_mut()) => Wake::AllPlanned,
                Some(()) = OptionFuture::from(timer) => Wake::Other,

                () = tokio::task::yield_now(), if self.targets.has_work() => Wake::Other,
            };
        }
    }

    /// Takes in all that has happened before acting on any of it, so that jobs are drawn fresh.
    fn step(&mut self, wake: Wake, mailbox: &mut UnboundedReceiver<Message>) {
        let (mut messages, mut outcomes, mut room, mut all_planned) =
            (Vec::new(), Vec::new(), None, false);
        match wake {
            Wake::Message(message) => messages.push(message),
            Wake::Done(done) => outcomes.push(done),
            Wake::Slot(lane, slot) => (room, self.slot) = (Some((lane, slot)), None),
            Wake::AllPlanned => all_planned = true,
            Wake::Other => {}
        }
        messages.extend((0..mailbox.len()).map_while(|_| mailbox.try_recv().ok()));
        outcomes.extend(
            std::iter::from_fn(|| self.tasks.try_join_next())
                .map(|done| done.unwrap_or_else(|error| resume(error))),
        );
        // Loaded after the messages were taken, so it is at least as new as they are.
        self.cluster = self.engine.cluster.snapshot();
        self.follow_gate();
        messages
            .into_iter()
            .for_each(|message| self.receive(message));
        for done in outcomes {
            match done {
                Done::Job(finished) => self.merge(*finished),
                Done::Input(loaded) => self.input_loaded(loaded),
                Done::KindLocated(group_kind, found) => self.kind_located(&group_kind, found),
                Done::Written(written) => self.written(*written),
            }
        }
        // Again, because a message may have started a deletion.
        self.follow_gate();
        if all_planned {
            self.complete_round();
        }
        self.fire_timers();
        if let Some((lane, slot)) = room {
            self.draw(lane, slot);
        }
    }

    fn follow_up(&mut self) {
        self.fill_pool();
        self.inputs.start_reads(&mut self.tasks);
        self.publish_outlook();
        self.planned.clear();
        self.start_round();
        self.keep_records();
    }

    fn fire_timers(&mut self) {
        let now = crate::clock::now();
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            if let Some((_, key)) = self.timers.pop_first() {
                self.timer_fired(&key, now);
            }
        }
        self.inputs.retry_due(now);
        self.locate_kinds(now);
        if self.next_resync.is_some_and(|at| at <= now) {
            self.resync();
        }
        if self.next_reminder.take_if(|at| *at <= now).is_some() {
            self.remind_tenants();
        }
    }

    fn next_timer(&self) -> Option<Instant> {
        let kinds = self
            .kinds
            .values()
            .filter_map(|tracked| tracked.locate_at)
            .min();
        [
            self.timers.first().map(|(at, _)| *at),
            self.inputs.next_retry(),
            kinds,
            self.next_resync,
            self.next_reminder,
            self.scribe.wake_at,
        ]
        .into_iter()
        .flatten()
        .min()
    }
}

impl Drop for Reconciler {
    fn drop(&mut self) {
        *self.handle.busy_since.lock() = None;
        for (key, _) in self
            .ledger
            .iter()
            .filter(|(_, entry)| entry.published_want.is_some())
        {
            self.engine.index.wants.set(key, &self.handle, None);
        }
    }
}

/// A panic in a job fails its resource, like one in the reconciler.
fn resume(error: tokio::task::JoinError) -> ! {
    std::panic::resume_unwind(
        error
            .try_into_panic()
            .unwrap_or_else(|_| Box::new("a task was cancelled")),
    )
}
