//! Carries the steps out.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use super::group::{Group, plain};
use super::resource::{Id, MIGRATING, Pair, Resource};
use super::step::{Route, Step};
use super::{checks, entries, progress::say, spec};
use crate::model::{
    cluster::LAST_APPLIED,
    marks::{DEFAULTED, REQUESTED_AT},
};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Mover {
    pub from: Group,
    pub to: Group,
    pub route: Route,
    pub timeout: Duration,
}

impl Mover {
    /// Has the server, and our own planner, check the copy without storing it. Returns the copy.
    pub async fn rehearse(&self, pair: &Pair) -> anyhow::Result<Option<Resource>> {
        let (Some(old), None) = (&pair.old, &pair.new) else {
            return Ok(pair.new.clone());
        };
        let stored = self.to.create(self.copy_of(old), true).await;
        let stored = stored.map_err(plain).context("its copy is refused")?;
        if let Some(path) = spec::first_difference(&old.original_spec(), &stored.original_spec()) {
            bail!("the CRD of {} cannot store {path}", self.to.name());
        }
        if !self.route.back {
            checks::servable(self.to.name(), &stored)?;
        }
        Ok(Some(stored))
    }

    /// Takes each step for all resources before the next, so that those which
    /// depend on each other or share an object change hands together.
    pub async fn move_all(&self, ids: &[Id]) -> anyhow::Result<()> {
        let mut unready = Vec::new();
        let mut ids: Vec<&Id> = ids.iter().collect();
        for step in Step::ORDER {
            let started = Instant::now();
            let mut continuing = Vec::new();
            for id in ids {
                // Resources get ready side by side, so they share one timeout.
                let since = match step {
                    Step::AwaitReady => started,
                    _ => Instant::now(),
                };
                let taken = self.take(step, id, since).await;
                match taken.with_context(|| format!("{id}: cannot {}", self.describe(step))) {
                    Ok(()) => continuing.push(id),
                    Err(error) if step == Step::AwaitReady => unready.push(format!("{error:#}")),
                    Err(error) => bail!("{error:#}\nRun the command again to continue."),
                }
            }
            ids = continuing;
        }
        ensure!(
            unready.is_empty(),
            "everything was moved, but not everything is Ready:\n  {}\nRun the command again once that is mended.",
            unready.join("\n  ")
        );
        Ok(())
    }

    pub fn describe(&self, step: Step) -> String {
        let (from, to) = (self.from.name(), self.to.name());
        match step {
            Step::Copy => format!("create a copy in {to}"),
            Step::AwaitNewController => format!("see a controller report on the copy in {to}"),
            Step::CarryEntries => "carry the status entries over".to_owned(),
            Step::Release => format!("turn pruning off in {from}"),
            Step::AwaitOldController => format!("see the controller of {from} notice"),
            Step::Delete => format!("delete it from {from}, leaving its replicas"),
            Step::RemoveFinalizers => format!("remove its finalizer in {from}"),
            Step::AwaitGone => format!("see it leave {from}"),
            Step::Restore => format!("give the copy in {to} its original spec"),
            Step::AwaitReady => format!("see it become Ready in {to}"),
            Step::RequestPass => "ask Capsule to restore its labels".to_owned(),
            Step::AwaitPass => "see Capsule restore its labels".to_owned(),
            Step::Finish => format!("mark the copy in {to} as moved"),
        }
    }

    async fn take(&self, step: Step, id: &Id, since: Instant) -> anyhow::Result<()> {
        let mut pause = FIRST_PAUSE;
        loop {
            let pair = self.read(id).await?;
            if !step.is_due(self.route, &pair) {
                return Ok(());
            }
            let lost_a_race = |status: &kube::core::Status| matches!(status.code, 404 | 409);
            match self.write(step, &pair).await? {
                Some(Ok(())) => {
                    say(format_args!("{id}: {}", self.describe(step)));
                    return Ok(());
                }
                Some(Err(kube::Error::Api(status))) if lost_a_race(&status) => {}
                Some(Err(error)) => return Err(plain(error)),
                None => {}
            }
            if since.elapsed() >= self.timeout {
                bail!(
                    "gave up after {:?}: {}",
                    self.timeout,
                    hindrance(step, &pair)
                );
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn read(&self, id: &Id) -> anyhow::Result<Pair> {
        let (old, new) = tokio::try_join!(self.from.get(id), self.to.get(id)).map_err(plain)?;
        let id = id.clone();
        Ok(Pair { id, old, new })
    }

    /// The server's answer, or `None` for a step that only waits.
    async fn write(&self, step: Step, pair: &Pair) -> anyhow::Result<Option<kube::Result<()>>> {
        let vanished = || anyhow!("somebody else deleted it meanwhile");
        let old = || pair.old.as_ref().ok_or_else(vanished);
        let new = || pair.new.as_ref().ok_or_else(vanished);
        Ok(Some(match step {
            Step::Copy => self.to.create(self.copy_of(old()?), false).await.map(drop),
            Step::CarryEntries => {
                let mut all = new()?.entries().to_vec();
                all.extend(entries::not_carried(old()?, new()?));
                let status = json!({"size": all.len(), "processedItems": all});
                self.to.patch_status(new()?, status).await
            }
            Step::Release => self.from.patch(old()?, release(old()?)).await,
            Step::Delete => {
                // A GitOps tool may have put the spec back since the review.
                ensure!(old()?.is_released(), "its pruning was turned on again");
                if let Some(problem) = checks::unfit_successor(old()?, new()?) {
                    bail!(problem);
                }
                self.from.delete(old()?).await
            }
            Step::RemoveFinalizers => {
                let mut kept = old()?.0.finalizers().to_vec();
                kept.retain(|name| !self.route.abandons(name));
                let patch = json!({"metadata": {"finalizers": kept}});
                self.from.patch(old()?, patch).await
            }
            Step::Restore => {
                let mut patch = annotation(MIGRATING, "{}".into());
                patch["spec"] = new()?.overridden().into();
                self.to.patch(new()?, patch).await
            }
            Step::Finish => {
                self.to
                    .patch(new()?, annotation(MIGRATING, Value::Null))
                    .await
            }
            Step::RequestPass => self.request_pass(new()?).await,
            // Capsule's first pass over our replicas can fail, and only its timer would repeat it.
            Step::AwaitReady if self.route.back && new()?.has_failed_and_rests() => {
                match self.request_pass(new()?).await {
                    Ok(()) => return Ok(None),
                    refused => refused,
                }
            }
            Step::AwaitNewController
            | Step::AwaitOldController
            | Step::AwaitGone
            | Step::AwaitReady
            | Step::AwaitPass => return Ok(None),
        }))
    }

    async fn request_pass(&self, resource: &Resource) -> kube::Result<()> {
        let now = jiff::Timestamp::now().to_string();
        let patch = annotation(REQUESTED_AT, now.into());
        self.to.patch(resource, patch).await
    }

    fn copy_of(&self, old: &Resource) -> Resource {
        let mut spec = old.original_spec();
        let mut overridden = Map::new();
        if self.route.cordons_the_copy() && spec["cordoned"] != true {
            spec["cordoned"] = true.into();
            overridden.insert("cordoned".to_owned(), false.into());
        }
        let mut annotations = old.0.annotations().clone();
        annotations.retain(|key, _| {
            !key.starts_with("tenant-replicator.dev/") && key != REQUESTED_AT && key != LAST_APPLIED
        });
        // The copy has no other way to know that nobody wrote its `deletion: Remove`.
        if old.may_be_defaulted() {
            annotations.insert(DEFAULTED.to_owned(), "true".to_owned());
        }
        annotations.insert(MIGRATING.to_owned(), Value::from(overridden).to_string());
        let metadata = &old.0.metadata;
        Resource(DynamicObject {
            types: None,
            metadata: ObjectMeta {
                name: metadata.name.clone(),
                namespace: metadata.namespace.clone(),
                labels: metadata.labels.clone(),
                annotations: Some(annotations),
                owner_references: metadata.owner_references.clone(),
                ..ObjectMeta::default()
            },
            data: json!({"spec": spec}),
        })
    }
}

/// Turns pruning off and records its original value in the same write.
fn release(old: &Resource) -> Value {
    let pruned = old.original_spec()["pruningOnDelete"] != false;
    let mut overridden = old.overridden();
    overridden.insert("pruningOnDelete".to_owned(), pruned.into());
    let mut patch = annotation(MIGRATING, Value::from(overridden).to_string().into());
    patch["spec"] = json!({"pruningOnDelete": false});
    patch
}

fn annotation(key: &str, value: Value) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// What a step that ran out of time was held up by.
fn hindrance(step: Step, pair: &Pair) -> String {
    const STOPPED: &str = "if its controller is stopped for good, add --old-controller-stopped";
    let ready_message = |resource: &Option<Resource>| {
        let condition = resource.as_ref().and_then(Resource::ready_condition);
        let message = condition.and_then(|ready| ready["message"].as_str());
        format!("Ready says {:?}", message.unwrap_or("nothing"))
    };
    match step {
        Step::AwaitNewController | Step::AwaitPass => {
            "is a controller running for that group?".to_owned()
        }
        Step::AwaitOldController => STOPPED.to_owned(),
        Step::AwaitGone => {
            let finalizers = pair.old.as_ref().map(|old| old.0.finalizers().join(", "));
            let (finalizers, ready) = (finalizers.unwrap_or_default(), ready_message(&pair.old));
            format!("it is held by {finalizers} and {ready}; {STOPPED}")
        }
        Step::AwaitReady => ready_message(&pair.new),
        _ => "somebody else keeps changing it".to_owned(),
    }
}
