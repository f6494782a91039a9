//! What surrounds one resource's machine in the controller, and how each command is carried out.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use futures::{FutureExt, future::join_all};
use tokio::task::JoinSet;

use super::{
    attaching::Attaching,
    dispatch::{Dispatch, Finished},
    events::TenantEvents,
    following::Following,
    inputs::{InputCache, Loaded},
    kinds::{LookedUp, ReplicaKinds},
    live::Live,
    planning::Planning,
    publishing,
    spending::Spending,
};
use crate::{
    barrier::Barrier,
    budget::Length,
    clock,
    engine::Engine,
    index::{Call, Handle},
    machine::{Command, Event, Machine, News, Present, Terms},
    model::{Change, Kind, Trigger, cluster::Member},
    objects::{Context, DependencyState, Interest, Notice, Surroundings},
    plan::CompiledSpec,
    status::{Outlet, Reply},
    watch::definition,
};

pub(super) struct Driver {
    pub engine: Arc<Engine>,
    pub handle: Arc<Handle>,
    pub machine: Machine<Live>,
    pub inputs: InputCache,
    pub dispatch: Dispatch,
    pub following: Following,
    pub spending: Spending,
    pub tasks: JoinSet<Done>,
    /// Held until the jobs that they allow have started.
    pub calls: Vec<Arc<Call>>,
    planning: Planning,
    attaching: Attaching,
    events: TenantEvents,
}

/// What a task that the driver spawned brings back.
pub(super) enum Done {
    Job(Box<Finished>),
    Input(Loaded),
    Kind(LookedUp),
    Reply(Reply),
    Event(Box<Event>),
}

impl Driver {
    pub async fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        let resource = handle.resource.load_full();
        let mut spending = Spending::new(engine.clone(), handle.clone());
        spending.begin(Length::Short, || ()).await;
        handle
            .tab
            .set_works(!handle.id.is_global() && resource.is_ready());
        let spec = spending.compile(&resource).await;
        let live = Live {
            engine: engine.clone(),
            handle: handle.clone(),
            kinds: ReplicaKinds::new(engine.clone(), handle.clone()),
        };
        let settings = &engine.settings;
        let cx = Context {
            source_grace: settings.source_grace,
            default_prune_limit: settings.prune_limit,
            awaits_definition: true,
            has_policies: settings.pull_secret_policy.is_some(),
            ..Context::new(
                spec,
                resource,
                engine.cluster.snapshot(),
                clock::moment(),
                live,
            )
        };
        let told = DependencyState::clone(&handle.dependency_state.load());
        Self {
            machine: Machine::new(cx, settings.strip_keys.clone(), told),
            inputs: InputCache::new(engine.clone(), handle.clone()),
            dispatch: Dispatch::new(engine.clone(), handle.clone()),
            following: Following::new(engine.clone(), handle.clone()),
            attaching: Attaching::new(engine.clone(), handle.clone()),
            events: TenantEvents::new(engine.clone(), handle.clone()),
            planning: Planning::default(),
            tasks: JoinSet::new(),
            calls: Vec::new(),
            spending,
            engine,
            handle,
        }
    }

    pub fn next_timeout(&self) -> Option<Instant> {
        let timers = [
            self.machine.next_timeout(),
            self.inputs.next_retry(),
            self.machine.context().around.kinds.next_timer(),
            self.events.next_timer(),
            self.dispatch.next_timer(),
            self.spending.retry_at(),
        ];
        timers.into_iter().flatten().min()
    }

    pub fn look_around(&mut self) {
        self.machine.handle(Event::Wake(Present {
            cluster: self.engine.cluster.snapshot(),
            now: clock::moment(),
            capsule_owners: self.engine.capsule_owners(),
            orphaned: self.handle.orphaning.load(Ordering::Relaxed),
            is_held: self.engine.is_holding(&self.handle),
        }));
    }

    /// For what the resource itself comes to want anew.
    pub fn own_change(&self) -> Change {
        let change = self
            .handle
            .with_own_ticket(self.engine.index.barrier.change(Trigger::Spec));
        change.about(self.machine.context().resource.as_cause())
    }

    /// Without a spec, the present one stays.
    pub fn start_over(&mut self, spec: Option<CompiledSpec>, change: Change) {
        let spec = spec.map_or_else(|| self.machine.context().spec.clone(), Arc::new);
        self.following.select(&spec);
        self.look_around();
        let account = self
            .engine
            .default_accounts
            .load()
            .account_for(self.machine.context(), &spec);
        let dependency_problem = self.machine.context().around.depend_on(&spec);
        self.inputs.act_as(account.clone().unwrap_or_default());
        self.dispatch.asked_at = change.cause.at;
        self.machine.handle(Event::StartOver(
            Terms {
                spec,
                account,
                dependency_problem,
            },
            change,
        ));
    }

    pub async fn carry_out(&mut self, command: Command) {
        let (engine, handle, cx) = (&self.engine, &self.handle, self.machine.context());
        match command {
            Command::Compile { change, is_edit } => {
                if is_edit {
                    handle.tab.set_works(false);
                    self.planning = Planning::default();
                }
                self.dispatch.leave_line();
                let spec = self.spending.compile(&cx.resource).await;
                self.start_over(Some(spec), change);
            }
            Command::Search(name) => self.machine.surroundings().kinds.follow_name(name),
            Command::Plan => self.plan().await,
            Command::Rendered(target) => self.events.tell_of_plan(cx, &target),
            Command::Tell(Notice::Replan(target, _)) => self.inputs.refresh(&target),
            Command::Tell(Notice::Claimed(claimant, key, observed)) => {
                let change = engine.index.barrier.change(Trigger::Drift);
                let news = News::Claimed(key, observed, change);
                engine.index.directory.send(&claimant, news);
            }
            Command::Tell(notice) => self.events.tell(cx, self.machine.objects(), notice),
            Command::Follow(members) => {
                let consulted = self
                    .inputs
                    .take_consulted()
                    .into_iter()
                    .map(Member::Namespace);
                self.following
                    .follow(&cx.cluster, members.into_iter().chain(consulted));
                self.following.sweep(|member| {
                    self.machine.depends_on(member)
                        || matches!(member, Member::Namespace(name) if !self.inputs.consulting(name).is_empty())
                });
            }
            Command::MatchAccounts {
                needs_accounts,
                is_long,
            } => {
                let mut review = |_: &mut Spending| {
                    self.attaching
                        .match_accounts(&mut self.machine, needs_accounts, is_long)
                };
                if is_long {
                    self.dispatch.leave_line();
                    self.spending.long(review).await;
                } else {
                    review(&mut self.spending);
                }
            }
            Command::Ask(ask) => self.attaching.send(ask),
            Command::Work => {
                self.spending.preemption_point().await;
                // Planning takes time, and each job is checked against its namespace as it is now.
                self.look_around();
                while let Some(job) = self.dispatch.next_job(&mut self.machine) {
                    self.tasks
                        .spawn(job.map(|finished| Done::Job(Box::new(finished))));
                }
            }
            Command::Verify(check) => {
                let pulls = (engine.settings.registries)(&check);
                self.answer_later(pulls.map(|pulls| Event::Verified(check, pulls)));
            }
            Command::Definition => {
                let (api, handle) = (engine.api.clone(), handle.clone());
                self.answer_later(async move {
                    let is_being_deleted =
                        definition::is_being_deleted(&api, &Kind::of_resource(&handle.id)).await;
                    handle
                        .orphaning
                        .fetch_or(is_being_deleted, Ordering::Relaxed);
                    Event::Definition { is_being_deleted }
                });
            }
            Command::Read => self.start_reads(),
            Command::CatchUp(since) => self.catch_up(since),
            Command::TellDependants(moved) => cx
                .around
                .tell_dependants(self.machine.dependency_state(), &moved),
            Command::PassBarrier => {
                let tenants = handle.tab.budget().map(|budget| budget.barrier.clone());
                let barriers = [engine.index.barrier.clone()]
                    .into_iter()
                    .chain(tenants)
                    .collect();
                self.answer_later(Barrier::settled(barriers).map(|()| Event::PassedBarrier));
            }
            Command::Record(entry) => publishing::record(engine, handle, &entry),
            Command::Publish => self.publish(),
        }
    }

    fn answer_later(&mut self, event: impl Future<Output = Event> + Send + 'static) {
        self.tasks
            .spawn(event.map(|event| Done::Event(Box::new(event))));
    }

    async fn plan(&mut self) {
        self.follow_budget();
        let cx = self.machine.context();
        let is_long = cx.targets.has_work() && self.planning.is_long(cx);
        let mut slice = |spending: &mut Spending| {
            self.planning
                .slice(&mut self.machine, &mut self.inputs, spending)
        };
        if is_long {
            // A template may run for a second, and must hold no slot meanwhile.
            self.dispatch.leave_line();
            self.spending.long(slice).await;
        } else {
            slice(&mut self.spending);
        }
        self.follow_budget();
    }

    /// A refusal is reported until a later try has planned every target.
    fn follow_budget(&mut self) {
        self.spending
            .hold(self.machine.bytes() + self.inputs.bytes());
        let cx = self.machine.context();
        if let Some(refusal) = self.spending.take_refusal() {
            let spec = CompiledSpec::without_blocks(&cx.resource);
            self.machine.handle(Event::OverBudget(Some(refusal)));
            self.planning = Planning::default();
            self.start_over(Some(spec), self.own_change());
        } else if self.spending.retry_at().is_none() && cx.targets.spec_planned() {
            self.handle.tab.set_works(true);
            self.machine.handle(Event::OverBudget(None));
        }
    }

    fn start_reads(&mut self) {
        let now = self.machine.context().now.at;
        self.inputs.retry_due(now);
        while let Some(read) = self.inputs.next_read() {
            self.tasks.spawn(read.map(Done::Input));
        }
        while let Some(look_up) = self.machine.surroundings().kinds.next_look_up(now) {
            self.tasks.spawn(look_up.map(Done::Kind));
        }
        self.calls.clear();
        if self.machine.context().spec.clusters().next().is_some()
            || !self.machine.context().outages.is_empty()
        {
            self.machine.handle(Event::Outages(self.inputs.outages()));
        }
    }

    fn catch_up(&mut self, since: Instant) {
        let positions = self
            .engine
            .cluster
            .positions()
            .into_iter()
            .chain(self.inputs.positions());
        let reached = positions
            .chain(self.attaching.position())
            .map(|position| position.reach(since));
        self.answer_later(join_all(reached).map(|_| Event::CaughtUp));
    }

    fn publish(&mut self) {
        let (engine, handle, machine) = (&self.engine, &self.handle, &mut self.machine);
        let in_use = Vec::from_iter(machine.context().kinds.keys().cloned());
        machine.surroundings().kinds.retain(&in_use);
        self.events
            .remind_if_due(machine.context(), machine.objects());
        self.events.tell_of_left_behind(machine.context());
        if let Some(report) = machine.poll_report(&handle.report.load()) {
            handle.report.store(Arc::new(report));
        }
        let outlet = Outlet {
            room: Some(publishing::room(
                engine,
                handle,
                machine.objects().entries().live(),
            )),
            polled: &|| self.inputs.polled(),
            own_account: engine.own_account.as_ref(),
        };
        if let Some(write) = machine.poll_write(&outlet) {
            let sending =
                publishing::send(engine.clone(), handle, &machine.context().resource, write);
            self.tasks.spawn(sending.map(Done::Reply));
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        *self.handle.busy_since.lock() = None;
        for (key, _) in self.machine.objects().entries().iter() {
            self.machine.context().around.publish(key, Interest::None);
        }
        // A resource's last change is the one that deletes it.
        for entry in self.machine.close_records() {
            publishing::record(&self.engine, &self.handle, &entry);
        }
        let report = self.machine.last_report();
        if self.handle.gone.is_cancelled() && !report.history.is_empty() {
            self.engine
                .deleted
                .note(&self.handle.resource.load(), report);
        }
    }
}
