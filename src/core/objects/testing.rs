//! One resource against a cluster that lives in a map, for unit tests.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::Instant};

use serde_json::{Value, json};

use super::{Context, Drawn, Interest, Objects, Search, Surroundings, TrackedKind};
use crate::{
    aggregate::{CacheEntry, Lane, Trouble},
    api::status::Status,
    decide::{
        Want,
        job::{Action, Job, Outcome},
    },
    model::{
        Change, Failure, Kind, Now, ObjectKey, Reason, ResourceId, Trigger, marks,
        observed::Observed,
    },
    plan::{
        Planner, StripKeys,
        testing::{World, applied, observed},
    },
    status::{Epoch, Facts},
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
    cx: Context<Replicas>,
    objects: Objects,
    epoch: Epoch,
    stored: Value,
}

fn decode(stored: &Value) -> Arc<Resource> {
    Arc::new(Resource::decode("capsule.clastix.io", &stored.to_string()).unwrap())
}

impl Rig {
    #[expect(
        clippy::disallowed_methods,
        reason = "an `Instant` cannot be made otherwise"
    )]
    pub fn new(world: World, spec: Value) -> Self {
        let stored = json!({"metadata": {"name": "rig", "generation": 1, "finalizers": ["held"]}, "spec": spec});
        let cx = Context::new(
            decode(&stored),
            world.cluster.clone(),
            Now {
                at: Instant::now(),
                time_of_day: jiff::Timestamp::UNIX_EPOCH,
                jitter: 1.0,
            },
            Replicas::default(),
        );
        let mut rig = Self {
            world,
            refused: Vec::new(),
            cx,
            objects: Objects::default(),
            epoch: Epoch::default(),
            stored,
        };
        rig.restart();
        rig
    }

    /// Forgets all but the replicas and the resource.
    pub fn restart(&mut self) {
        let replicas = std::mem::take(&mut self.cx.around);
        self.cx = Context {
            is_preview: true,
            ..Context::new(
                decode(&self.stored),
                self.world.cluster.clone(),
                self.cx.now,
                replicas,
            )
        };
        (self.objects, self.epoch) = Default::default();
        self.objects.take_over_status(&self.cx);
        let claimed: Vec<_> = self.cx.around.0.borrow().keys().cloned().collect();
        for kind in [
            Kind::new("v1", "Secret", "secrets", true),
            Kind::new("v1", "ConfigMap", "configmaps", true),
        ] {
            self.objects
                .kind_searched(&self.cx, &kind.group_kind, &claimed);
            self.cx.kinds.insert(
                kind.group_kind.clone(),
                TrackedKind {
                    name: kind.name.clone(),
                    search: Search::Watched(kind),
                },
            );
        }
    }

    /// As a restore from a backup does.
    pub fn lose_status(&mut self) {
        self.stored["status"] = Value::Null;
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        let metadata = &mut self.stored["metadata"];
        metadata["annotations"][key] = value.into();
        metadata["resourceVersion"] = crate::model::quick_hash(metadata.to_string())
            .to_string()
            .into();
        self.cx.resource = decode(&self.stored);
    }

    pub fn let_pass(&mut self, time: std::time::Duration) {
        self.cx.now.at += time;
        self.cx.now.time_of_day += time;
    }

    pub fn edit(&mut self, spec: Value) {
        (self.stored["spec"], self.stored["metadata"]["generation"]) =
            (spec, (self.cx.spec.generation + 1).into());
        self.cx.resource = decode(&self.stored);
        self.cx.spec = Arc::new(crate::plan::CompiledSpec::compile(&self.cx.resource));
    }

    pub fn plan(&mut self) {
        let (cx, mut planner) = (&mut self.cx, Planner::new(StripKeys::default()));
        cx.cluster = self.world.cluster.clone();
        cx.mark_all(&Change::own(Trigger::Spec, cx.now.at), true);
        self.epoch.open();
        self.objects.start_over(false, None);
        while let Some(due) = cx.targets.next_due() {
            let plan = cx.plan(&mut planner, &due.name, &mut self.world).unwrap();
            let replanned = cx.targets.finish(&cx.spec, &due.name, plan).unwrap();
            self.objects.retarget(cx, &replanned, None);
        }
    }

    /// Every job that can be drawn now.
    pub fn draw(&mut self) -> Vec<Drawn<()>> {
        self.cx.cluster = self.world.cluster.clone();
        self.objects.review_due(&self.cx);
        while self.objects.start_round() {
            self.objects.complete_round();
            self.objects.review_due(&self.cx);
        }
        std::iter::from_fn(|| self.objects.draw(&self.cx, Lane::Bulk, |_| Some(()))).collect()
    }

    pub fn carry_out(&mut self, Drawn { job, cause, .. }: Drawn<()>) {
        let outcome = self.outcome(&job);
        self.objects
            .merge(&self.cx, &job.key, job.purpose(), outcome, cause);
    }

    fn outcome(&self, job: &Job) -> Outcome {
        let mut replicas = self.cx.around.0.borrow_mut();
        match &job.action {
            Action::Read => return Outcome::Read(replicas.get(&job.key).cloned()),
            Action::Apply(_) | Action::Disown(_) if self.refused.contains(&&*job.key.name) => {
                return Outcome::Failed(Failure::new(Reason::Refused, "refused").into());
            }
            Action::Apply(apply) => replicas.insert(
                job.key.clone(),
                observed(&applied(&self.cx.spec, &apply.item, true)),
            ),
            Action::Delete(_) => replicas.remove(&job.key),
            _ => panic!("the rig only creates and deletes"),
        };
        Outcome::Written(replicas.get(&job.key).cloned())
    }

    /// The status as of now, which is stored too.
    pub fn status(&mut self) -> Status {
        self.objects.review_due(&self.cx);
        let failing = self.objects.entries().total(Trouble::Failed) > 0;
        self.epoch
            .advance(&mut self.cx.targets, &mut self.objects, failing, true);
        let facts = Facts {
            cx: &self.cx,
            objects: &self.objects,
            attachment: &Default::default(),
            epoch: &self.epoch,
            refusal: None,
            polled: &Default::default,
            own_account: None,
            journal: &Default::default(),
        };
        let status = facts.status(jiff::Timestamp::UNIX_EPOCH);
        self.stored["status"] = json!(status);
        self.stored["metadata"]["annotations"][marks::REMOVALS] =
            json!(self.objects.removals().record()).to_string().into();
        self.cx.resource = decode(&self.stored);
        status
    }

    /// Plans, takes every step, stores the status, and returns the names of the replicas.
    pub fn settle(&mut self) -> Vec<String> {
        self.plan();
        while let Some(jobs) = Some(self.draw()).filter(|jobs| !jobs.is_empty()) {
            jobs.into_iter().for_each(|job| self.carry_out(job));
        }
        self.status();
        self.cx
            .around
            .0
            .borrow()
            .keys()
            .map(|key| key.name.to_string())
            .collect()
    }
}
