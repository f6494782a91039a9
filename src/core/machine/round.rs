//! The order of work in one round, and the calls by which a driver carries out a command.

use std::sync::Arc;

use super::{
    command::Command,
    state::{Gate, Machine, Phase},
};
use crate::{
    aggregate::{Lane, Trouble},
    api::{spec::Scope, status::HistoryEntry},
    attach::Outside,
    decide::Wait,
    model::{Change, Effect, ObjectKey, Trigger, cluster::Member},
    objects::{Drawn, Due, Notice, Surroundings},
    plan::{Inputs, TargetPlan, is_forecast},
    status::{Facts, Outlet, ResourceReport, Write},
};

impl<S: Surroundings + 'static> Machine<S> {
    /// The next command of the round. The one before it must have been carried out.
    pub fn poll(&mut self) -> Option<Command> {
        while self.commands.is_empty() && self.phase != Phase::Rest {
            self.phase = self.take_step();
        }
        let command = self.commands.pop_front();
        if command.is_none() {
            self.commands.shrink_to(4);
        }
        command
    }

    fn take_step(&mut self) -> Phase {
        match self.phase {
            Phase::Compile => {
                let edit = self.edit.take();
                self.commands
                    .extend(edit.map(|(change, is_edit)| Command::Compile { change, is_edit }));
                Phase::Plan
            }
            Phase::Plan => {
                self.follow_gate();
                if self.resync_at.is_some_and(|at| at <= self.cx.now.at) {
                    self.resync(&Change::own(Trigger::Source, self.cx.now.at).about("a resync"));
                }
                self.commands.push_back(Command::Plan);
                Phase::Review
            }
            Phase::Review => {
                self.review();
                Phase::Attach
            }
            // After the review, which decides which Secrets stay and has their namespaces followed.
            Phase::Attach => {
                if !self.attachment.is_unused(&self.cx) {
                    self.commands.push_back(Command::MatchAccounts {
                        needs_accounts: self.attachment.follows_accounts(&self.cx),
                        is_long: self.attachment.needs_long_turn(&self.cx),
                    });
                }
                Phase::Work
            }
            Phase::Work => {
                while self.is_active()
                    && let Some(check) = self.objects.rollout_mut().checks.draw(self.cx.now.at)
                {
                    self.commands.push_back(Command::Verify(check));
                }
                self.commands.push_back(Command::Work);
                Phase::Read
            }
            Phase::Read => {
                self.pass_on_notices();
                self.ask_for_reads();
                Phase::Dependants
            }
            // Before the tickets go, so that whoever passes the barrier sees what came of them.
            Phase::Dependants => {
                let has_run = self.writer.verdict().is_some();
                let moved =
                    self.objects
                        .tell_dependants(&self.cx, &mut self.for_dependants, has_run);
                self.commands.extend(moved.map(Command::TellDependants));
                Phase::Publish
            }
            Phase::Publish => {
                self.sum_up();
                self.commands.push_back(Command::Publish);
                Phase::Rest
            }
            Phase::Rest => Phase::Rest,
        }
    }

    fn follow_gate(&mut self) {
        let is_open = !self.is_held && !self.cx.yields_to_capsule();
        let before = std::mem::replace(
            &mut self.gate,
            if is_open { Gate::Open } else { Gate::Shut },
        );
        if is_open && before != Gate::Open {
            // Whoever wrote meanwhile may have listed replicas that we know nothing of.
            if before != Gate::Untried(self.cx.resource.status_hash()) {
                self.load_records();
            }
            self.objects.rollout_mut().stages.forget_progress();
            self.objects.retry_now();
            self.commands.push_back(Command::Tell(Notice::Untold));
            self.writer.touch();
        }
    }

    fn review(&mut self) {
        if self.cx.targets.all_planned() {
            self.planner.forget_limits();
        }
        let erasing = self.writer.erasing(&self.cx.resource);
        if self.cx.erasing != erasing {
            self.cx.erasing = erasing.to_vec();
            self.objects.wake(&Wait::Recorded);
        }
        self.objects.review_due(&self.cx);
        self.pass_on_notices();
    }

    fn pass_on_notices(&mut self) {
        let cx = &mut self.cx;
        for notice in self.objects.take_notices() {
            match &notice {
                // A standby sees failures too, and the leader tells of them.
                Notice::Changed(_, Effect::Failed, _)
                    if self.gate != Gate::Open || cx.is_cordoned() =>
                {
                    continue;
                }
                Notice::Changed(namespace, effect, cause) => {
                    self.journal.note(namespace, *effect, cause, cx.now)
                }
                Notice::Removed(key, _) => self.attachment.object_deleted(key),
                Notice::Forgotten(key) => self.attachment.object_forgotten(key),
                Notice::Replan(target, change) => cx.mark(target.clone(), change),
                Notice::Hurry(target) => cx.targets.hurry(target),
                _ => {}
            }
            self.commands.push_back(Command::Tell(notice));
        }
        let targets = std::mem::take(&mut self.unfollowed).into_iter();
        let namespaces = targets.filter(|name| {
            cx.spec.scope == Scope::Namespace && cx.targets.knows(name) && !is_forecast(name)
        });
        let members = namespaces
            .map(Member::Namespace)
            .chain(self.objects.take_members());
        self.commands.push_back(Command::Follow(members.collect()));
    }

    fn ask_for_reads(&mut self) {
        if self.cx.resource.deleting && !std::mem::replace(&mut self.asked_for_definition, true) {
            self.commands.push_back(Command::Definition);
        }
        self.commands.push_back(Command::Read);
        if let Some(since) = self
            .catch_up_with
            .take_if(|_| self.cx.targets.spec_planned())
        {
            self.catching_up += 1;
            self.commands.push_back(Command::CatchUp(since));
        }
    }

    /// Lets go of the tickets, and finds out how the resource stands.
    fn sum_up(&mut self) {
        let (cx, objects) = (&mut self.cx, &mut self.objects);
        self.arrival
            .take_if(|(_, until)| !cx.is_searching() || *until <= cx.now.at);
        self.planned.clear();
        self.commands
            .extend(objects.start_round().then_some(Command::PassBarrier));

        self.is_failing = objects.entries().total(Trouble::Failed) > 0
            || cx.problems().next().is_some()
            || objects.problems(cx).next().is_some()
            || self.writer.refusal().is_some();
        let is_searching =
            self.catch_up_with.is_some() || self.catching_up > 0 || cx.is_searching();
        let is_verifying = !objects.rollout().checks.is_settled() && !cx.is_cordoned();
        let knows_its_work = !is_searching && !is_verifying && self.attachment.is_settled();
        if self
            .epoch
            .advance(&mut cx.targets, objects, self.is_failing, knows_its_work)
            | objects.take_changed()
        {
            self.writer.touch();
        }
        self.is_busy =
            is_searching || !cx.targets.all_planned() || objects.is_working() && !cx.is_cordoned();
        if !self.is_busy {
            cx.kinds.retain(|kind, tracked| {
                objects.entries().has_kind(kind)
                    || cx.resource.records.has_kind(kind)
                    || !tracked.is_searched()
            });
        }
        let over = self.journal.close(Some(cx.now.at), self.is_busy);
        self.commands.extend(over.into_iter().map(Command::Record));
    }

    /// The next target to plan. It is not given again until an event names it.
    pub fn poll_target(&mut self) -> Option<Due> {
        self.cx.targets.next_due()
    }

    /// `None` while an input is pending, and `Some(None)` for a target that is not selected.
    pub fn render(&mut self, target: &str, inputs: &mut dyn Inputs) -> Option<Option<TargetPlan>> {
        self.cx.plan(&mut self.planner, target, inputs)
    }

    pub fn match_accounts(&mut self, outside: &Outside) {
        let may_write = self.is_active();
        let news = self
            .attachment
            .review(&self.cx, &mut self.objects, outside, may_write);
        self.commands
            .extend(news.asks.into_iter().map(Command::Ask));
        for (namespace, cause) in news.written {
            // With no subject, the write only follows from a change that has its own entry.
            if !cause.subject.is_empty() {
                self.journal
                    .note(&namespace, Effect::Updated, &cause, self.cx.now);
            }
            self.commands.push_back(Command::Tell(Notice::Changed(
                namespace,
                Effect::Updated,
                cause,
            )));
        }
        let awaited = Vec::from_iter(news.awaited.into_iter().map(Member::Namespace));
        self.commands
            .extend((!awaited.is_empty()).then_some(Command::Follow(awaited)));
        if news.status_changed {
            self.writer.touch();
        }
    }

    /// The first job of a lane. `take_turn` gives `None` while another resource has a job in flight
    /// for the object.
    pub fn poll_job<T>(
        &mut self,
        lane: Lane,
        take_turn: impl Fn(&ObjectKey) -> Option<T>,
    ) -> Option<Drawn<T>> {
        let drawn = self
            .has_job_in(lane)
            .then(|| self.objects.draw(&self.cx, lane, take_turn))??;
        self.writer.answer(drawn.cause.clone());
        Some(drawn)
    }

    /// A report to replace `before`, if one is due.
    pub fn poll_report(&mut self, before: &ResourceReport) -> Option<ResourceReport> {
        let is_due = self
            .writer
            .takes_report(&self.cx, self.objects.entries().live());
        is_due.then(|| self.facts().report(self.writer.verdict(), before))
    }

    /// The next request for the resource itself.
    pub fn poll_write(&mut self, outlet: &Outlet) -> Option<Write> {
        let facts = Facts {
            cx: &self.cx,
            objects: &self.objects,
            attachment: &self.attachment,
            epoch: &self.epoch,
            journal: &self.journal,
            refusal: self.writer.refusal().cloned(),
        };
        self.writer.next_write(
            &facts,
            outlet,
            self.is_held,
            (self.is_busy, self.is_failing),
        )
    }

    /// The changes that are not over yet, for a driver that ends.
    pub fn close_records(&mut self) -> Vec<Arc<HistoryEntry>> {
        self.journal.close(None, false)
    }

    /// What is left to tell of a resource that is gone.
    pub fn last_report(&self) -> ResourceReport {
        let id = &self.cx.spec.id;
        ResourceReport {
            namespace: id.namespace().map(str::to_owned),
            name: id.name().to_owned(),
            history: self.journal.history(),
            losses: self.journal.losses().clone(),
            ..ResourceReport::default()
        }
    }
}
