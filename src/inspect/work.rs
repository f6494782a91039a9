//! The commands' loop around one machine. It answers at once what the controller would wait for.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde_json::Value;

use super::{
    diff::Secrecy,
    outcome::{Action, Effect},
    preview::Preview,
};
use crate::{
    aggregate::{Lane, State, Trouble},
    api::status::ProcessedItem,
    attach::{Account, Accounts, Admission, Answer, Ask, Outside, Request},
    decide::Wait,
    machine::{self, Command, Event, Machine, News},
    model::{Change, Failure, Name, ObjectKey, Reason, Trigger},
    objects::{Context, DependencyState, Drawn, Moved, Pull, TrackedKind},
    plan::{Lookup, StripKeys, TargetPlan},
    status::{Outlet, Reply, Write},
    stored::{Resource, approval::Id},
};

pub struct Work {
    pub machine: Machine<Preview>,
    /// As the cluster or the files have it. The machine's copy gets the records that it asks for.
    pub resource: Arc<Resource>,
    /// Whether a generator has a Secret as context.
    pub reads_secrets: bool,
    /// What the controller has failed at, in this generation.
    pub recorded: HashMap<ObjectKey, Failure>,
    /// Why the controller has kept a value from the copies, in whichever generation.
    pub refusals: HashMap<Id, Failure>,
    pub view: View,
    /// It has sources or replicas that this command cannot read.
    pub goes_by_status: bool,
    /// Then, what its status lists or implies.
    pub reported: Vec<ProcessedItem>,
    /// The objects that a template both reads and writes, each with its target.
    pub read_back: Vec<(ObjectKey, Name)>,
    /// The kinds to search, until their replicas are found.
    pub kinds: Vec<TrackedKind>,
    pub effects: BTreeMap<ObjectKey, Vec<Effect>>,
    /// The first action on each object that has steps left, and the object before it.
    pub begun: HashMap<ObjectKey, (Action, Value, Secrecy)>,
    pub queued: HashMap<ObjectKey, Failure>,
    /// The applies that a dry run has found refused. None can be made once the object is imagined.
    pub refused: HashMap<ObjectKey, Failure>,
    pub why_disowned: HashMap<ObjectKey, &'static str>,
    /// As the resource's own edits would leave them.
    accounts: Accounts,
    /// For the next review, so that the other resources have theirs first.
    answers: Vec<Event>,
    moved: Vec<Moved>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    /// Where things end. What the controller has failed at is tried again.
    Plan,
    /// Where things are now.
    Cluster,
    /// Where things are now, of which only one namespace is planned.
    Namespace,
}

/// Whether a generator has a Secret as context.
pub fn reads_secrets(resource: &Resource) -> bool {
    let blocks = resource
        .spec()
        .into_iter()
        .flat_map(|parsed| parsed.spec.resources);
    let mut context = blocks
        .flat_map(|block| block.context)
        .flat_map(|context| context.resources);
    context.any(|entry| entry.reference.kind == "Secret")
}

impl Work {
    pub fn new(cx: Context<Preview>, strip_keys: StripKeys, view: View) -> Self {
        Self {
            reads_secrets: reads_secrets(&cx.resource),
            resource: cx.resource.clone(),
            machine: Machine::new(
                cx,
                strip_keys,
                DependencyState::everywhere(Trouble::Pending, Vec::new()),
            ),
            recorded: HashMap::new(),
            refusals: HashMap::new(),
            read_back: Vec::new(),
            kinds: Vec::new(),
            effects: BTreeMap::new(),
            begun: HashMap::new(),
            queued: HashMap::new(),
            refused: HashMap::new(),
            why_disowned: HashMap::new(),
            accounts: Accounts::default(),
            answers: Vec::new(),
            moved: Vec::new(),
            goes_by_status: false,
            reported: Vec::new(),
            view,
        }
    }

    pub fn cx(&self) -> &Context<Preview> {
        self.machine.context()
    }

    /// Ends the search. `claimed` are the objects that have the resource's claim.
    pub fn note_replicas(&mut self, claimed: Vec<ObjectKey>) {
        for tracked in std::mem::take(&mut self.kinds) {
            let kind = tracked.name.group_kind();
            let own = Vec::from_iter(
                claimed
                    .iter()
                    .filter(|key| *key.group_kind == kind)
                    .cloned(),
            );
            self.machine.surroundings().keys.extend(own.iter().cloned());
            self.machine.handle(Event::Kind(tracked, own));
        }
    }

    pub fn note_accounts(&mut self, accounts: Accounts, is_mutating: bool) {
        self.accounts = accounts;
        let admission = Answer::Admission(Admission {
            is_mutating,
            ..Admission::default()
        });
        self.machine.handle(Event::News(News::Attacher(admission)));
    }

    /// Gives each target that is due a plan that was made before.
    pub fn repeat_plans(&mut self, mut plan: impl FnMut(&Context, &Name) -> Option<TargetPlan>) {
        while let Some(due) = self.machine.poll_target() {
            let plan = plan(self.machine.context(), &due.name);
            self.machine.handle(Event::Planned {
                target: due.name,
                plan,
                vanished_at: None,
            });
        }
    }

    /// Takes in what others have done, and starts no job. Returns whether there was anything to do.
    pub fn review(&mut self) -> bool {
        let any = self.take_events() || self.machine.has_work();
        if any {
            self.run(0);
        }
        any
    }

    /// As `review`, and draws up to `room` jobs.
    pub fn draw(&mut self, room: usize) -> Vec<Drawn<()>> {
        self.take_events();
        self.run(room)
    }

    fn take_events(&mut self) -> bool {
        let news = self.cx().around.take_news().into_iter().map(Event::News);
        let events = Vec::from_iter(news.chain(self.answers.drain(..)));
        let any = !events.is_empty();
        events
            .into_iter()
            .for_each(|event| self.machine.handle(event));
        any
    }

    /// Runs rounds until the machine rests. No time passes, so nothing is tried twice.
    fn run(&mut self, room: usize) -> Vec<Drawn<()>> {
        let (mut jobs, mut again) = (Vec::new(), true);
        while std::mem::take(&mut again) || self.machine.has_work() {
            let cx = self.cx();
            self.machine.handle(Event::Wake(machine::Present {
                cluster: cx.cluster.clone(),
                now: cx.now,
                capsule_owners: cx.capsule_owners.clone(),
                orphaned: false,
                is_held: false,
            }));
            while let Some(command) = self.machine.poll() {
                match command {
                    Command::Plan => {
                        self.repeat_plans(|cx, target| cx.targets.plan(target).cloned())
                    }
                    Command::MatchAccounts { .. } => self.machine.match_accounts(&Outside {
                        accounts: Lookup::Ready(self.accounts.clone()),
                        is_long_turn: true,
                        tenant: None,
                        is_gone: &|_| false,
                    }),
                    Command::Ask(Ask::Account(request)) => self.edit_account(request),
                    Command::Work => {
                        let lanes = [Lane::Urgent, Lane::Retry, Lane::Bulk];
                        let draw = |_| {
                            lanes
                                .into_iter()
                                .find_map(|lane| self.machine.poll_job(lane, |_| Some(())))
                        };
                        jobs.extend((jobs.len()..room).map_while(draw));
                    }
                    // Only the controller asks a registry, and its status tells of a refusal.
                    Command::Verify(check) => {
                        let credential = check.content.credential.as_ref();
                        let pull = match credential.filter(|it| self.refusals.contains_key(&it.id))
                        {
                            Some(_) => Pull::Refused("the controller reports a refusal".into()),
                            None => Pull::Allowed,
                        };
                        let pulls = vec![pull; check.images.len()];
                        self.answers.push(Event::Verified(check, pulls));
                    }
                    Command::TellDependants(moved) => self.moved.push(moved),
                    Command::PassBarrier => self.answers.push(Event::PassedBarrier),
                    Command::Publish => again = self.store_records(),
                    _ => {}
                }
            }
        }
        jobs
    }

    fn edit_account(
        &mut self,
        Request {
            key, number, wish, ..
        }: Request,
    ) {
        if let Some(mut account) = self
            .accounts
            .get(&key)
            .map(|account| Account::clone(account))
        {
            account.grant(&self.resource.id, &wish);
            self.accounts.set(&key, Some(Arc::new(account)));
        }
        let answer = Answer::Account(key, number, Ok(false));
        self.machine.handle(Event::News(News::Attacher(answer)));
    }

    /// Returns whether there were any to store.
    fn store_records(&mut self) -> bool {
        let outlet = Outlet {
            room: None,
            polled: &Default::default,
            own_account: None,
        };
        let Some(Write::Records(patch)) = self.machine.poll_write(&outlet) else {
            return false;
        };
        let watched = Arc::new(patch.applied_to(&self.cx().resource));
        let (reply, change) = (
            Reply::Done(watched.clone()),
            Change::own(Trigger::Spec, self.cx().now.at),
        );
        self.machine.handle(Event::Reply {
            reply,
            watched,
            change,
        });
        true
    }

    /// Publishes the resource's state, and returns where its dependants must look again.
    pub fn tell_dependants(&mut self) -> Vec<Moved> {
        if !self.moved.is_empty() {
            let (shared, state) = (&self.cx().around.shared, self.machine.dependency_state());
            shared
                .dependencies
                .borrow_mut()
                .insert(self.resource.id.clone(), state.clone());
        }
        std::mem::take(&mut self.moved)
    }

    /// Remembers which objects wait for a dependency as things are.
    pub fn note_queued(&mut self) {
        for (key, entry) in self.machine.objects().entries().iter() {
            if let State::Waiting(Wait::Dependency(_)) = entry.state()
                && let Some((dependency, _)) = self.machine.context().unready_dependency(key)
            {
                let why = format_args!("waits for dependency {}", dependency.name());
                self.queued
                    .insert(key.clone(), Failure::new(Reason::DependencyNotReady, why));
            }
        }
    }

    /// Why the resource writes nothing at all.
    pub fn pause(&self) -> Option<Failure> {
        let why = match (self.cx().yields_to_capsule(), self.cx().is_cordoned()) {
            (true, _) => {
                "Capsule has a resource of this name; move it with `tenant-replicator migrate`"
                    .into()
            }
            (_, true) => format!("the resource {}", self.cx().why_cordoned()),
            _ => return None,
        };
        Some(Failure::new(Reason::Paused, why))
    }
}
