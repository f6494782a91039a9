//! One resource against a cluster that lives in a map, for unit tests.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::Instant};

use serde_json::{Value, json};

use super::{Command, Event, Machine, Present, Terms};
use crate::{
    aggregate::{CacheEntry, Lane, Trouble},
    api::status::Status,
    decide::{
        Want,
        job::{Action, Job, Outcome},
    },
    model::{
        Change, Failure, Kind, Now, ObjectKey, Reason, ResourceId, Trigger, observed::Observed,
    },
    objects::{Context, DependencyState, Drawn, Interest, Search, Surroundings, TrackedKind},
    plan::{
        CompiledSpec, StripKeys,
        testing::{World, applied, observed},
    },
    status::{Outlet, Reply, ResourceReport, Write},
    stored::Resource,
};

#[derive(Default)]
pub struct Replicas(RefCell<BTreeMap<ObjectKey, Arc<Observed>>>);

impl Surroundings for Replicas {
    fn cached(&self, key: &ObjectKey) -> Option<CacheEntry> {
        Some(
            self.0
                .borrow()
                .get(key)
                .cloned()
                .map_or(CacheEntry::AbsentAt(u64::MAX), CacheEntry::Present),
        )
    }

    fn rivals(&self, _: &ObjectKey) -> Vec<Want> {
        Vec::new()
    }

    fn publish(&self, _: &ObjectKey, _: Interest) {}

    fn trouble_of(&self, _: &ResourceId, _: &str) -> Option<Trouble> {
        None
    }
}

pub struct Rig {
    pub world: World,
    /// The server refuses to apply objects of these names.
    pub refused: Vec<&'static str>,
    machine: Machine<Replicas>,
    now: Now,
    stored: Value,
}

fn decode(stored: &Value) -> Arc<Resource> {
    Arc::new(Resource::decode("capsule.clastix.io", &stored.to_string()).unwrap())
}

fn start(world: &World, stored: &Value, now: Now, replicas: Replicas) -> Machine<Replicas> {
    let resource = decode(stored);
    let cx = Context::new(
        CompiledSpec::compile(&resource),
        resource,
        world.cluster.clone(),
        now,
        replicas,
    );
    let told = DependencyState::everywhere(Trouble::Pending, Vec::new());
    let mut machine = Machine::new(cx, StripKeys::default(), told);
    machine.handle(Event::Start(Change::own(Trigger::Spec, now.at)));
    machine
}

impl Rig {
    #[expect(
        clippy::disallowed_methods,
        reason = "an `Instant` cannot be made otherwise"
    )]
    pub fn new(world: World, spec: Value) -> Self {
        let stored = json!({"metadata": {"name": "rig", "generation": 1, "resourceVersion": "1"}, "spec": spec});
        let now = Now {
            at: Instant::now(),
            time_of_day: jiff::Timestamp::UNIX_EPOCH,
            jitter: 1.0,
        };
        let machine = start(&world, &stored, now, Replicas::default());
        Self {
            world,
            refused: Vec::new(),
            machine,
            now,
            stored,
        }
    }

    /// Forgets all but the replicas and the resource.
    pub fn restart(&mut self) {
        let replicas = std::mem::take(self.machine.surroundings());
        self.machine = start(&self.world, &self.stored, self.now, replicas);
    }

    /// As a restore from a backup does.
    pub fn lose_status(&mut self) {
        self.stored["status"] = Value::Null;
    }

    /// Stores the next version of the resource.
    fn store(&mut self, change: impl FnOnce(&mut Value)) -> Arc<Resource> {
        let version = decode(&self.stored).version.number().unwrap();
        self.stored["metadata"]["resourceVersion"] = (version + 1).to_string().into();
        change(&mut self.stored);
        decode(&self.stored)
    }

    fn update(&mut self, change: impl FnOnce(&mut Value)) {
        let (latest, change) = (self.store(change), self.change());
        self.machine.handle(Event::Resource {
            latest,
            change,
            relisted: false,
        });
    }

    fn change(&self) -> Change {
        Change::own(Trigger::Spec, self.now.at)
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.update(|stored| stored["metadata"]["annotations"][key] = value.into());
    }

    pub fn let_pass(&mut self, time: std::time::Duration) {
        self.now.at += time;
        self.now.time_of_day += time;
    }

    pub fn edit(&mut self, spec: Value) {
        let generation = decode(&self.stored).generation + 1;
        self.update(|stored| {
            (stored["spec"], stored["metadata"]["generation"]) = (spec, generation.into())
        });
    }

    fn wake(&mut self) {
        let cluster = self.world.cluster.clone();
        self.machine.handle(Event::Wake(Present {
            cluster,
            now: self.now,
            capsule_owners: None,
            orphaned: false,
            is_held: false,
        }));
    }

    /// Plans every target anew, and finds the replicas.
    pub fn plan(&mut self) {
        self.wake();
        let spec = Arc::new(CompiledSpec::compile(&self.machine.context().resource));
        let terms = Terms {
            spec,
            account: Ok(None),
            dependency_problem: None,
        };
        self.machine.handle(Event::StartOver(terms, self.change()));
        while let Some(due) = self.machine.poll_target() {
            let plan = self.machine.render(&due.name, &mut self.world).unwrap();
            self.machine.handle(Event::Planned {
                target: due.name,
                plan,
                vanished_at: None,
            });
        }
        for kind in [
            Kind::secret(),
            Kind::new("v1", "ConfigMap", "configmaps", true),
        ] {
            let mut claimed =
                Vec::from_iter(self.machine.surroundings().0.borrow().keys().cloned());
            claimed.retain(|key| key.group_kind == kind.group_kind);
            let (name, search) = (kind.name.clone(), Search::Watched(kind));
            self.machine
                .handle(Event::Kind(TrackedKind { name, search }, claimed));
        }
    }

    /// Runs rounds that plan nothing, until the machine waits for no answer.
    fn run(&mut self, draws: bool) -> Vec<Drawn<()>> {
        let (mut jobs, mut again) = (Vec::new(), true);
        while std::mem::take(&mut again) {
            self.wake();
            while let Some(command) = self.machine.poll() {
                let answer = match command {
                    Command::Work if draws => {
                        jobs.extend(std::iter::from_fn(|| {
                            self.machine.poll_job(Lane::Bulk, |_| Some(()))
                        }));
                        None
                    }
                    Command::PassBarrier => Some(Event::PassedBarrier),
                    Command::CatchUp(_) => Some(Event::CaughtUp),
                    Command::Publish => self.store_records(),
                    _ => None,
                };
                again |= answer.map(|answer| self.machine.handle(answer)).is_some();
            }
        }
        jobs
    }

    fn store_records(&mut self) -> Option<Event> {
        let outlet = Outlet {
            room: None,
            polled: &Default::default,
            own_account: None,
        };
        let Write::Records(patch) = self.machine.poll_write(&outlet)? else {
            return None;
        };
        let next = patch.applied_to(&self.machine.context().resource);
        let watched = self.store(|stored| {
            stored["metadata"]["finalizers"] = json!(next.finalizers);
            let annotations = &mut stored["metadata"]["annotations"];
            for (key, value) in next.records.annotations() {
                annotations[key] = value.into();
            }
            annotations
                .as_object_mut()
                .unwrap()
                .retain(|_, value| !value.is_null());
        });
        Some(Event::Reply {
            reply: Reply::Done(watched.clone()),
            watched,
            change: self.change(),
        })
    }

    /// Every job that can be drawn now.
    pub fn draw(&mut self) -> Vec<Drawn<()>> {
        self.run(true)
    }

    pub fn carry_out(&mut self, Drawn { job, cause, .. }: Drawn<()>) {
        let (outcome, purpose) = (self.outcome(&job), job.purpose());
        self.machine.handle(Event::Outcome {
            key: job.key,
            purpose,
            outcome,
            cause,
        });
    }

    fn outcome(&self, job: &Job) -> Outcome {
        let mut replicas = self.machine.context().around.0.borrow_mut();
        match &job.action {
            Action::Read => return Outcome::Read(replicas.get(&job.key).cloned()),
            Action::Apply(_) | Action::Disown(_) if self.refused.contains(&&*job.key.name) => {
                return Outcome::Failed(Failure::new(Reason::Refused, "refused").into());
            }
            Action::Apply(apply) => replicas.insert(
                job.key.clone(),
                observed(&applied(&self.machine.context().spec, &apply.item, true)),
            ),
            Action::Delete(_) => replicas.remove(&job.key),
            _ => panic!("the rig only creates and deletes"),
        };
        Outcome::Written(replicas.get(&job.key).cloned())
    }

    /// The status as of now, which is stored too.
    pub fn status(&mut self) -> Status {
        self.run(false);
        let status = self.machine.facts().status(Default::default(), None, &[]);
        self.update(|stored| stored["status"] = json!(status));
        status
    }

    /// The report that the machine gives within a minute, if any.
    pub fn report(&mut self) -> Option<ResourceReport> {
        self.run(false);
        let before = ResourceReport::default();
        self.machine.poll_report(&before).or_else(|| {
            self.let_pass(std::time::Duration::from_secs(60));
            self.run(false);
            self.machine.poll_report(&before)
        })
    }

    /// Stores the status that is due, as the machine's own write.
    pub fn answer_status_write(&mut self) {
        let outlet = Outlet {
            room: Some((0, None)),
            polled: &Default::default,
            own_account: None,
        };
        let Some(Write::Status { status, .. }) = self.machine.poll_write(&outlet) else {
            panic!("no status is due");
        };
        let watched = self.store(|stored| stored["status"] = json!(status));
        self.machine.handle(Event::Reply {
            reply: Reply::Done(watched.clone()),
            watched,
            change: self.change(),
        });
    }

    /// Plans, takes every step, stores the status, and returns the names of the replicas.
    pub fn settle(&mut self) -> Vec<String> {
        self.plan();
        while let Some(jobs) = Some(self.draw()).filter(|jobs| !jobs.is_empty()) {
            jobs.into_iter().for_each(|job| self.carry_out(job));
        }
        self.status();
        self.machine
            .context()
            .around
            .0
            .borrow()
            .keys()
            .map(|key| key.name.to_string())
            .collect()
    }
}
