//! The controller's loop around one machine: it turns messages and finished tasks into events.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::{sync::mpsc::UnboundedReceiver, task::JoinError};

use super::driver::{Done, Driver};
use crate::{
    budget::Length,
    index::Message,
    machine::{Event, News},
    model::{Change, Trigger},
    objects::Moved,
    status::START,
};

impl Driver {
    pub(super) async fn run(
        &mut self,
        mut first: Change,
        mailbox: &mut UnboundedReceiver<Box<Message>>,
    ) {
        let resource = &self.machine.context().resource;
        first = match self.machine.is_observed() && !resource.deleting {
            true => first.about(START),
            false => first.about(resource.as_cause()),
        };
        self.start_over(None, first.clone());
        self.machine.handle(Event::Start(first));
        let (mut messages, mut outcomes) = (Vec::new(), Vec::new());
        loop {
            self.spending
                .begin(Length::Short, || self.dispatch.leave_line())
                .await;
            // In this order, so that the view is as new as the messages, and they as the outcomes.
            outcomes.extend(std::iter::from_fn(|| self.tasks.try_join_next()));
            messages.extend((0..mailbox.len()).map_while(|_| mailbox.try_recv().ok()));
            self.look_around();
            self.receive_all(std::mem::take(&mut messages));
            outcomes
                .drain(..)
                .for_each(|done| self.merge(done.unwrap_or_else(|error| resume(error))));
            if self
                .spending
                .retry_at()
                .is_some_and(|at| at <= self.machine.context().now.at)
            {
                self.machine.handle(Event::Recompile(self.own_change()));
            }
            self.fail_on_purpose();
            while let Some(command) = self.machine.poll() {
                self.carry_out(command).await;
            }
            self.spending.end().await;

            let timer = self
                .next_timeout()
                .map(|at| tokio::time::sleep_until(at.into()));
            tokio::select! {
                biased;
                Some(message) = mailbox.recv() => messages.push(message),
                Some(done) = self.tasks.join_next() => outcomes.push(done),
                () = self.dispatch.room() => {}
                Some(()) = OptionFuture::from(timer) => {}
                () = tokio::task::yield_now(), if self.machine.has_work() => {}
            }
        }
    }

    fn receive_all(&mut self, messages: impl IntoIterator<Item = Box<Message>>) {
        let mut may_have_cycle = false;
        for message in messages {
            may_have_cycle |=
                matches!(*message, Message::News(News::Dependency(Moved::Everywhere)));
            self.receive(*message);
        }
        if may_have_cycle {
            let cx = self.machine.context();
            self.machine
                .handle(Event::Dependencies(cx.around.depend_on(&cx.spec)));
        }
    }

    fn receive(&mut self, message: Message) {
        let cx = self.machine.context();
        let event = match message {
            Message::News(News::Namespace {
                name,
                selecting: true,
                change,
            }) => {
                let change = change.about(format_args!("Namespace {name}"));
                if cx.spec.id.namespace() == Some(&name) {
                    self.following.select(&cx.spec);
                    // The namespace may have another tenant, whose resources must wait for these plans.
                    let change = self.handle.with_own_ticket(change.clone());
                    self.machine
                        .handle(Event::Home(self.engine.cluster.snapshot(), change));
                }
                let readers = Event::Replan(self.inputs.consulting(&name), change.clone());
                self.machine.handle(Event::News(News::Namespace {
                    name,
                    selecting: true,
                    change,
                }));
                readers
            }
            Message::News(news) => Event::News(news),
            Message::Resource { change, relisted } => Event::Resource {
                latest: self.handle.resource.load_full(),
                change,
                relisted,
            },
            Message::Source {
                watched,
                touched,
                change,
            } => {
                let change = touched
                    .first()
                    .map_or_else(|| change.about(&watched), |source| change.about(source));
                Event::Sources(self.inputs.source_changed(&watched, &touched), change)
            }
            Message::Replicas(kind) => {
                let kinds = &mut self.machine.surroundings().kinds;
                let Some((tracked, claimed)) = kinds.listed(&kind) else {
                    return;
                };
                if kinds.is_gone(&kind) {
                    self.inputs.look_up_again(&tracked.name);
                }
                Event::Kind(tracked, claimed)
            }
            Message::Turn(call) => {
                self.calls.push(call.clone());
                Event::TurnIsFree(call.key.clone(), call.left.clone())
            }
            Message::Settings(change) => {
                return self.start_over(None, change.about("Capsule's configuration or resources"));
            }
            Message::Gate => return,
        };
        self.machine.handle(event);
    }

    fn merge(&mut self, done: Done) {
        let event = match done {
            Done::Event(event) => *event,
            Done::Job(job) => return self.dispatch.merge(*job, &mut self.machine),
            Done::Input(loaded) => {
                let (subject, now) = (loaded.subject(), self.machine.context().now.at);
                let (readers, changed) = self.inputs.loaded(loaded);
                Event::Read(
                    readers,
                    changed.then(|| Change::own(Trigger::Source, now).about(subject)),
                )
            }
            Done::Kind(looked_up) => match self.machine.surroundings().kinds.looked_up(looked_up) {
                Some(tracked) => Event::Kind(tracked, Vec::new()),
                None => return,
            },
            Done::Reply(reply) => Event::Reply {
                reply,
                watched: self.handle.resource.load_full(),
                change: self.own_change(),
            },
        };
        self.machine.handle(event);
    }

    /// Only in a debug build, for the tests of containment.
    fn fail_on_purpose(&self) {
        match self.machine.context().resource.debug_fault.as_deref() {
            Some("reconciler") => panic!("the resource asks for a panic"),
            Some("hang") => tokio::task::block_in_place(|| std::thread::sleep(Duration::MAX)),
            _ => {}
        }
    }
}

/// A panic in a job fails its resource, like one in the machine.
fn resume(error: JoinError) -> ! {
    std::panic::resume_unwind(
        error
            .try_into_panic()
            .unwrap_or_else(|_| Box::new("a task was cancelled")),
    )
}
