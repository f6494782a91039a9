//! The loop: take in what has happened, plan, review, then start jobs and tell the outside.

mod news;
mod spec;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use futures::{FutureExt, future::OptionFuture};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    task::{JoinError, JoinSet},
};

use super::{
    attaching::Attaching,
    catch_up::CatchUp,
    dispatch::{Dispatch, Finished},
    events::TenantEvents,
    following::Following,
    inputs::{InputCache, Loaded},
    kinds::{LookedUp, ReplicaKinds},
    live::Live,
    planning::Planning,
    record::Recorder,
    search,
    spending::Spending,
    status_writer::{Reply, StatusWriter},
};
use crate::{
    aggregate::Trouble,
    api::spec::Scope,
    barrier::Barrier,
    budget::Length,
    clock,
    decide::Wait,
    engine::Engine,
    index::{Call, Handle, Message},
    model::{Change, Effect, Kind, Name, Trigger, cluster::Member},
    objects::{Context, DependencyState, Interest, Notice, Objects, Surroundings},
    plan::is_forecast,
    status::{Epoch, Facts, START},
    watch::definition,
};

pub(super) struct Reconciler {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    cx: Context<Live>,
    objects: Objects,
    epoch: Epoch,
    planning: Planning,
    for_dependants: DependencyState,
    inputs: InputCache,
    catch_up: CatchUp,
    dispatch: Dispatch,
    attaching: Attaching,
    writer: StatusWriter,
    events: TenantEvents,
    recorder: Recorder,
    following: Following,
    spending: Spending,
    tasks: JoinSet<Done>,
    may_write: bool,
    asked_for_definition: bool,
    /// The resource asks for something else than `cx.spec` says.
    edit: Option<Change>,
    /// A cycle may have come or gone, or a dependency.
    dependencies_moved: bool,
    /// Held until the jobs that they allow have started.
    calls: Vec<Arc<Call>>,
}

/// What a task that the reconciler spawned brings back.
enum Done {
    Job(Box<Finished>),

    Input(Loaded),
    Kind(LookedUp),
    Reply(Box<Reply>),
    AllPlanned,
    CaughtUp,
    /// Whether the CRD is being deleted.
    Definition(bool),
}

impl Reconciler {
    pub async fn start(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        let (resource, mut spending) = (
            handle.resource.load_full(),
            Spending::new(engine.clone(), handle.clone()),
        );
        spending.begin(Length::Short, || ()).await;
        let mut writer = StatusWriter::new(engine.clone(), handle.clone());
        let mut recorder = Recorder::new(engine.clone(), handle.clone());
        writer.status_changed(&resource, &mut recorder.journal);
        handle
            .tab
            .set_works(writer.has_observed(resource.generation) && writer.verdict() == Some(true));
        let spec = spending.compile(&resource).await;
        let kinds = ReplicaKinds::new(engine.clone(), handle.clone());
        let live = Live {
            engine: engine.clone(),
            handle: handle.clone(),
            kinds,
        };
        let cx = Context {
            source_grace: engine.settings.source_grace,
            default_prune_limit: engine.settings.prune_limit,
            awaits_definition: true,
            has_policies: engine.settings.pull_secret_policy.is_some(),
            ..Context::with_spec(
                spec,
                resource,
                engine.cluster.snapshot(),
                clock::moment(),
                live,
            )
        };
        Self {
            objects: Objects::default(),
            epoch: Epoch::default(),
            planning: Planning::new(engine.settings.strip_keys.clone()),
            for_dependants: DependencyState::clone(&handle.dependency_state.load()),
            inputs: InputCache::new(engine.clone(), handle.clone()),
            catch_up: CatchUp::default(),
            dispatch: Dispatch::new(engine.clone(), handle.clone()),
            attaching: Attaching::new(engine.clone(), handle.clone()),
            writer,
            recorder,
            events: TenantEvents::new(engine.clone(), handle.clone()),
            following: Following::new(engine.clone(), handle.clone()),
            spending,
            edit: None,
            dependencies_moved: false,
            calls: Vec::new(),
            tasks: JoinSet::new(),

            may_write: false,
            asked_for_definition: false,
            engine,
            handle,
            cx,
        }
    }

    pub async fn run(&mut self, mut first: Change, mailbox: &mut UnboundedReceiver<Box<Message>>) {
        let resource = &self.cx.resource;
        first = match self.writer.has_observed(resource.generation) && !resource.deleting {
            true => first.about(START),
            false => first.about(resource.as_cause()),
        };
        self.start_over(&first, false);
        self.take_over_records();
        self.planning.hold_while_searching(&self.cx, first);
        let (mut messages, mut outcomes) = (Vec::new(), Vec::new());
        loop {
            self.spending
                .begin(Length::Short, || self.dispatch.leave_line())
                .await;
            // In this order, so that the snapshot is as new as the messages, and they as the outcomes.
            outcomes.extend(std::iter::from_fn(|| self.tasks.try_join_next()));
            messages.extend(
                (0..mailbox.len())
                    .map_while(|_| mailbox.try_recv().ok())
                    .map(|message| *message),
            );
            self.look_around();
            std::mem::take(&mut messages)
                .into_iter()
                .for_each(|message| self.receive(message));
            outcomes
                .drain(..)
                .for_each(|done| self.merge(done.unwrap_or_else(|error| resume(error))));
            self.follow_spec().await;
            self.follow_gate();
            self.plan().await;
            self.review();
            self.attach().await;
            self.spending.preemption_point().await;
            self.start_work();
            self.calls.clear();
            self.report();
            self.spending.end().await;

            let timer = self
                .next_timer()
                .map(|at| tokio::time::sleep_until(at.into()));
            tokio::select! {
                biased;
                Some(message) = mailbox.recv() => messages.push(*message),
                Some(done) = self.tasks.join_next() => outcomes.push(done),
                () = self.dispatch.room() => {}
                Some(()) = OptionFuture::from(timer) => {}
                () = tokio::task::yield_now(), if self.cx.targets.has_work() || self.objects.has_due() || self.attaching.attachment.has_due() => {}
            }
        }
    }

    fn look_around(&mut self) {
        (self.cx.cluster, self.cx.now) = (self.engine.cluster.snapshot(), clock::moment());
        self.cx.capsule_owners = self.engine.capsule_owners();
        self.cx.orphaned = self.handle.orphaning.load(Ordering::Relaxed);
    }

    fn next_timer(&self) -> Option<Instant> {
        let timers = [
            self.objects.next_timer(),
            self.inputs.next_retry(),
            self.cx.around.kinds.next_timer(),
            self.events.next_timer(),
            self.recorder.next_timer(),
            self.writer.next_timer(),
            self.planning.next_timer(),
            self.dispatch.next_timer(),
            self.attaching.attachment.next_timer(),
            self.spending.retry_at(),
        ];
        timers.into_iter().flatten().min()
    }

    async fn plan(&mut self) {
        if self.planning.is_resync_due(self.cx.now.at) {
            let change = Change::own(Trigger::Source, self.cx.now.at).about("a resync");
            self.planning
                .resync(&mut self.cx, &mut self.objects, &change);
        }
        let is_long = self.cx.targets.has_work() && self.planning.is_long(&self.cx);
        let mut slice = |spending: &mut Spending| {
            let takers = (&mut self.objects, &mut self.attaching.attachment);
            self.planning
                .slice(&mut self.cx, takers, &mut self.inputs, spending)
        };
        let changed = if is_long {
            // A template may run for a second, and must hold no slot meanwhile.
            self.dispatch.leave_line();
            self.spending.long(slice).await
        } else {
            slice(&mut self.spending)
        };
        self.follow_budget();
        for target in changed {
            self.writer.touch();
            match self
                .cx
                .targets
                .plan(&target)
                .filter(|plan| !plan.failures.is_empty())
            {
                Some(plan) => self.events.tell_of_render(&self.cx, plan),
                None => self.events.tell_of_recovery(&self.cx, &target, None),
            }
        }
    }

    fn review(&mut self) {
        self.follow_erasure();
        self.objects.review_due(&self.cx);
        self.follow_notices();
        self.follow_members();
    }

    /// For after `follow_members`, since an account's events go to those who follow its namespace.
    async fn attach(&mut self) {
        if self.attaching.attachment.is_unused(&self.cx) {
            return;
        }
        let is_long = self.attaching.attachment.needs_long_turn(&self.cx);
        let mut review = |_: &mut Spending| {
            self.attaching
                .review(&self.cx, &mut self.objects, self.may_write, is_long)
        };
        let news = if is_long {
            self.dispatch.leave_line();
            self.spending.long(review).await
        } else {
            review(&mut self.spending)
        };
        for (namespace, cause) in news.written {
            self.recorder
                .note(&namespace, Effect::Updated, &cause, self.cx.now);
        }
        let awaited = news.awaited.into_iter().map(Member::Namespace);
        self.following.follow(&self.cx.cluster, awaited);
        if news.status_changed {
            self.writer.touch();
        }
    }

    fn follow_members(&mut self) {
        let (cx, mut namespaces) = (&self.cx, self.planning.take_targets());
        namespaces.retain(|name| {
            cx.spec.scope == Scope::Namespace && cx.targets.knows(name) && !is_forecast(name)
        });
        namespaces.extend(self.inputs.take_consulted());
        let members = namespaces
            .into_iter()
            .map(Member::Namespace)
            .chain(self.objects.take_members());
        self.following.follow(&cx.cluster, members);
        self.following.sweep(|member| {
            let is_planned_with = |name: &Name| {
                cx.targets.knows(name)
                    || !self.inputs.consulting(name).is_empty()
                    || self.attaching.attachment.awaits(name)
            };
            self.objects.depends_on(member)
                || matches!(member, Member::Namespace(name) if is_planned_with(name))
        });
    }

    fn follow_erasure(&mut self) {
        let erasing = self.writer.erasing(&self.cx.resource);
        if self.cx.erasing != erasing {
            self.cx.erasing = erasing.to_vec();
            self.objects.wake(&Wait::Recorded);
        }
    }

    fn follow_notices(&mut self) {
        for notice in self.objects.take_notices() {
            match notice {
                // A standby sees failures too, and the leader tells of them.
                Notice::Changed(_, Effect::Failed, _)
                    if !self.may_write || self.cx.is_cordoned() => {}
                Notice::Changed(namespace, effect, cause) => {
                    self.recorder.note(&namespace, effect, &cause, self.cx.now)
                }
                Notice::Removed(key, trigger) => {
                    self.attaching.attachment.object_deleted(&key);
                    self.events.tell_of_removal(&self.cx, &key, trigger)
                }
                Notice::Forgotten(key) => self.attaching.attachment.object_forgotten(&key),
                Notice::Spared(key) => self.events.tell_of_disowning(&self.cx, &key),
                Notice::Failed(key) => self.events.tell_of_object(&self.cx, &self.objects, &key),
                Notice::Recovered(key) => {
                    self.events
                        .tell_of_recovery(&self.cx, &key.namespace, Some(&key))
                }
                Notice::Blocked => self.events.remind_soon(&self.cx),
                Notice::Abandoned(object, cause) => {
                    tracing::warn!(resource = %self.cx.spec.id, %object, %cause, "fields left behind");
                    self.engine.tell(&self.cx.resource, "FieldsLeftBehind", format!("{object} is not valid without this resource's fields, so they stay: {cause}"));
                }
                Notice::Replan(target, change) => {
                    self.inputs.refresh(&target);
                    self.cx.mark(target, &change);
                }
                Notice::Hurry(target) => self.cx.targets.hurry(&target),
            }
        }
    }

    fn start_work(&mut self) {
        // Planning takes time, and each job is checked against its namespace as it is now.
        self.look_around();
        let now = self.cx.now.at;
        if self.may_write {
            while let Some((cause, job)) = self.dispatch.next_job(&self.cx, &mut self.objects) {
                self.writer.answer(cause);
                self.tasks
                    .spawn(job.map(|finished| Done::Job(Box::new(finished))));
            }
        } else {
            self.dispatch.leave_line();
        }

        self.follow_notices();
        self.follow_members();
        if self.cx.resource.deleting && !std::mem::replace(&mut self.asked_for_definition, true) {
            let (api, kind) = (self.engine.api.clone(), Kind::of_resource(&self.handle.id));
            self.tasks.spawn(async move {
                Done::Definition(definition::is_being_deleted(&api, &kind).await)
            });
        }
        self.inputs.retry_due(now);
        while let Some(read) = self.inputs.next_read() {
            self.tasks.spawn(read.map(Done::Input));
        }
        while let Some(look_up) = self.cx.around.kinds.next_look_up(now) {
            self.tasks.spawn(look_up.map(Done::Kind));
        }
        let positions = || {
            [
                self.engine.cluster.positions(),
                self.inputs.positions(),
                Vec::from_iter(self.attaching.position()),
            ]
            .concat()
        };
        if self.cx.targets.spec_planned()
            && let Some(caught_up) = self.catch_up.start(positions)
        {
            self.tasks.spawn(caught_up.map(|()| Done::CaughtUp));
        }
    }

    /// Tells dependants, the barrier, tenants and the resource itself how things stand.
    fn report(&mut self) {
        if let Some(moved) = self.objects.tell_dependants(
            &self.cx,
            &mut self.for_dependants,
            self.writer.verdict().is_some(),
        ) {
            self.cx.around.tell_dependants(&self.for_dependants, &moved);
        }
        self.planning.release_tickets(&self.cx);
        if self.objects.start_round() {
            let tenants = self
                .handle
                .tab
                .budget()
                .map(|budget| budget.barrier.clone());
            let barriers = [self.engine.index.barrier.clone()]
                .into_iter()
                .chain(tenants)
                .collect();
            self.tasks
                .spawn(Barrier::settled(barriers).map(|()| Done::AllPlanned));
        }
        self.events.remind_if_due(&self.cx, &self.objects);

        let (cx, objects) = (&mut self.cx, &mut self.objects);
        let failing = objects.entries().total(Trouble::Failed) > 0
            || cx.problems().next().is_some()
            || objects.problem(cx).is_some()
            || self.writer.refusal().is_some();
        let searching = !self.catch_up.is_done() || cx.is_searching();
        let knows_its_work = !searching && self.attaching.attachment.is_settled();
        if self
            .epoch
            .advance(&mut cx.targets, objects, failing, knows_its_work)
            | objects.take_changed()
        {
            self.writer.touch();
        }
        let busy =
            searching || !cx.targets.all_planned() || objects.is_working() && !cx.is_cordoned();
        if !busy {
            search::drop_unused(cx, objects);
        }
        self.recorder.publish(Some(cx.now.at), busy);
        let (refusal, own_account) = (
            self.writer.refusal().cloned(),
            self.engine.own_account.as_ref(),
        );
        let facts = Facts {
            cx,
            objects,
            attachment: &self.attaching.attachment,
            epoch: &self.epoch,
            refusal,
            polled: &|| self.inputs.polled(),
            journal: &self.recorder.journal,
            own_account,
        };
        if let Some(report) = self.writer.report(&facts) {
            self.handle.report.store(Arc::new(report));
        }
        if let Some(request) = self.writer.next_request(&facts, busy, failing) {
            self.tasks
                .spawn(request.map(|reply| Done::Reply(Box::new(reply))));
        }
    }
}

impl Drop for Reconciler {
    fn drop(&mut self) {
        *self.handle.busy_since.lock() = None;
        self.objects
            .entries()
            .iter()
            .for_each(|(key, _)| self.cx.around.publish(key, Interest::None));
    }
}

/// A panic in a job fails its resource, like one in the reconciler.
fn resume(error: JoinError) -> ! {
    std::panic::resume_unwind(
        error
            .try_into_panic()
            .unwrap_or_else(|_| Box::new("a task was cancelled")),
    )
}
