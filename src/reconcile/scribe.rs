//! Writes to the resource itself, one at a time and off the replication path: its records first,
//! then the status from a snapshot.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::json;
use tracing::Instrument;

use super::{Done, Reconciler};
use crate::{
    api::status::{HOLDING_MESSAGE, HOLDING_REASON, READY, Status, Truth},
    client::{ApiError, Call, Patch, back_off},
    index::{Cause, Change, Trouble},
    model::{Failure, Kind, quick_hash, resource::Resource},
    telemetry::report::Trigger,
    worker::Lane,
};

/// The pause between writes of a status grows with its size, as the server's work does.
const PAUSE_PER_ENTRY: Duration = Duration::from_millis(2);
const MIN_PAUSE: Duration = Duration::from_millis(10);
/// A change that flips no condition waits for this much quiet, but no longer than `MAX_DELAY`.
const MAX_QUIET: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(5);
/// Work that ends sooner is not announced as `Reconciling` first.
const ANNOUNCE_AFTER: Duration = Duration::from_secs(1);
/// News of progress would lengthen the line for the pool, so it waits this long for each in it.
const PAUSE_PER_WAITER: Duration = Duration::from_millis(50);
/// Watches are not ordered among each other: a namespace or source that was created just before
/// a resource can reach us just after it. The verdict on a generation waits this long for those.
const WATCH_LAG: Duration = Duration::from_millis(100);

pub(super) struct Scribe {
    pub wake_at: Option<Instant>,
    /// The verdict and the generation that the status has.
    pub ready: Option<bool>,
    pub observed_generation: Option<i64>,
    /// Something has failed since this generation's work began, whether or not the status told.
    pub was_held_up: bool,
    pub recovering: bool,
    announced: bool,
    hold_announced: bool,
    /// When this reconciler started, and the generation that had been observed by then.
    pub resumed_at: Option<Instant>,
    pub resumed_generation: Option<i64>,
    /// Whether replicas may have been written before then.
    pub has_a_past: bool,
    /// The version in the reply to our last write. The watch may still bring older ones.
    pub last_reply: u64,
    /// The change that the next status answers.
    pub cause: Option<Arc<Cause>>,
    /// A write to the resource that the server refuses.
    pub refusal: Option<Failure>,
    touched: bool,
    /// The last report was made while targets were still to be planned.
    provisional: bool,
    /// The first and the last change that the status does not have yet.
    stale: Option<(Instant, Instant)>,
    report_due: Option<Instant>,
    writing: bool,
    failures: u32,
    retry_at: Option<Instant>,
    written_at: Option<Instant>,
    listed: u32,
    /// Hashes of the last status that we sent, and of what the server made of it.
    last_written: Option<(u64, u64)>,
}

pub(super) struct Written {
    /// The hash of the status that was sent, if it was one.
    status: Option<u64>,
    result: Result<Resource, ApiError>,
}

impl Scribe {
    pub fn new(resource: &Resource) -> Self {
        let mut scribe = Self {
            wake_at: None,
            ready: None,
            observed_generation: None,
            was_held_up: false,
            recovering: false,
            announced: false,
            hold_announced: false,
            resumed_at: Some(crate::clock::now()),
            resumed_generation: None,
            has_a_past: !resource.finalizers.is_empty(),
            last_reply: 0,
            cause: None,
            refusal: None,
            touched: true,
            provisional: false,
            stale: None,
            report_due: None,
            writing: false,
            failures: 0,
            retry_at: None,
            written_at: None,
            listed: 0,
            last_written: None,
        };
        scribe.status_changed(resource);
        scribe.resumed_generation = scribe.observed_generation;
        scribe
    }

    /// Notes that the status may be out of date.
    pub fn touch(&mut self) {
        self.touched = true;
    }

    /// Whether the resource's status is the one that we wrote last.
    pub fn wrote(&self, resource: &Resource) -> bool {
        self.last_written
            .is_some_and(|(_, stored)| stored == resource.status_hash())
    }

    pub fn status_changed(&mut self, resource: &Resource) {
        let status = resource.status();
        let ready = status.condition(READY).map(|ready| ready.status);
        self.ready = ready
            .filter(|ready| *ready != Truth::Unknown)
            .map(|ready| ready == Truth::True);
        self.recovering &= self.ready == Some(false);
        self.announced = ready == Some(Truth::Unknown);
        self.hold_announced = status
            .condition(READY)
            .is_some_and(|ready| ready.reason == HOLDING_REASON);
        self.observed_generation = status.observed_generation;
        self.listed = status.processed_items.len() as u32;
        self.touched |= !self.wrote(resource);
    }
}

/// Replaces the status of this very resource, and of no successor with its name.
pub(super) fn status_call(kind: &Kind, resource: &Resource, status: &Status) -> Call {
    let status = serde_json::to_string(status).expect("a status always serialises");
    let patch = format!(
        r#"[{{"op":"test","path":"/metadata/uid","value":{}}},{{"op":"add","path":"/status","value":{status}}}]"#,
        json!(resource.uid)
    );
    Call::patch(
        kind,
        resource.id.namespace().unwrap_or_default(),
        resource.id.name(),
        Patch::Json,
        patch.into(),
    )
    .on_status()
}

impl Reconciler {
    pub(super) fn is_busy(&self) -> bool {
        let searching = self
            .kinds
            .values()
            .any(|tracked| !tracked.is_searched() && tracked.problem().is_none());
        let working =
            !self.is_cordoned() && (self.ledger.total(Trouble::Pending) > 0 || self.running > 0);
        !self.targets.all_planned() || searching || working
    }

    pub(super) fn keep_records(&mut self) {
        let now = crate::clock::now();
        let scribe = &mut self.scribe;
        let fulfilled = scribe.ready == Some(true)
            && scribe.observed_generation == Some(self.program.generation);
        scribe.was_held_up |= !fulfilled && self.ledger.total(Trouble::Failed) > 0;
        self.scribe.touched |=
            self.targets.all_planned() && std::mem::take(&mut self.scribe.provisional);
        if std::mem::take(&mut self.scribe.touched) {
            self.scribe.stale = Some((self.scribe.stale.map_or(now, |(first, _)| first), now));
            // A report reads every entry, so a large ledger is read less often.
            self.scribe.report_due.get_or_insert(
                now + Duration::from_millis(50)
                    + Duration::from_micros(10) * self.ledger.len() as u32,
            );
        }
        if self.scribe.report_due.take_if(|due| *due <= now).is_some() {
            self.notice_recovery();
            self.publish_report();
            self.scribe.provisional = !self.targets.all_planned();
        }
        self.scribe.retry_at.take_if(|at| *at <= now);
        let mut status_due = None;
        let free = !self.scribe.writing && self.scribe.retry_at.is_none();
        if free && self.yields_to_capsule() && self.engine.gate.reason().is_none() {
            self.announce_hold();
        } else if free && self.may_write {
            if let Some(patch) = self.metadata_patch() {
                self.begin_erasure(&patch);
                let id = &self.program.id;
                let call = Call::patch_metadata(
                    self.engine.resource_kind(id),
                    id.namespace().unwrap_or_default(),
                    id.name(),
                    self.resource.version,
                    patch,
                );
                self.write(call, None);
            } else {
                status_due = self.status_due();
                if status_due.take_if(|due| *due <= now).is_some() {
                    self.write_status();
                }
            }
        }
        self.scribe.wake_at = [self.scribe.report_due, self.scribe.retry_at, status_due]
            .into_iter()
            .flatten()
            .min();
    }

    /// Says why nothing happens, and leaves the entries alone: `migrate` waits for this, then
    /// puts Capsule's there.
    fn announce_hold(&mut self) {
        if self.scribe.hold_announced {
            return;
        }
        let mut status = self.resource.status();
        status.set_ready(Truth::Unknown, HOLDING_REASON, HOLDING_MESSAGE);
        let kind = self.engine.resource_kind(&self.program.id);
        let call = status_call(kind, &self.resource, &status);
        // Not the hash of a status that we gathered, so that its entries are read when the hold ends.
        self.scribe.last_written = None;
        self.write(call, None);
    }

    fn status_due(&self) -> Option<Instant> {
        let scribe = &self.scribe;
        let (first, last) = scribe.stale?;
        let size = PAUSE_PER_ENTRY * scribe.listed;
        let pause = |share: u32| {
            scribe
                .written_at
                .map_or(first, |at| at + MIN_PAUSE + size / share)
        };
        let unobserved = scribe.observed_generation != Some(self.program.generation);
        let failing = self.ledger.total(Trouble::Failed) > 0
            || !self.program.problems.is_empty()
            || self.dependency_problem.is_some();
        let flips = unobserved || scribe.ready != Some(!failing);
        let line = PAUSE_PER_WAITER * self.engine.pool.waiting() as u32;
        Some(match self.is_busy() {
            true if unobserved && !scribe.announced => {
                (first + ANNOUNCE_AFTER + size + line).max(pause(1))
            }
            true => (first + MAX_DELAY + line).max(pause(1)),
            false if unobserved => (first + WATCH_LAG).max(pause(4)),
            false if flips => pause(4),
            false => (last + MAX_QUIET.min(MIN_PAUSE + size))
                .min(first + MAX_DELAY)
                .max(pause(1)),
        })
    }

    fn write_status(&mut self) {
        self.scribe.stale = None;
        self.notice_recovery();
        self.targets.behind = self.is_behind();
        let now = jiff::Timestamp::now();
        let status = self.with_facts(|facts| {
            facts.status(self.resource.status(), self.resource.other_bytes, now)
        });
        let hash = quick_hash(&status);
        let stored = self.resource.status();
        if self.scribe.last_written == Some((hash, self.resource.status_hash())) || status == stored
        {
            self.scribe.cause = None;
            return;
        }
        if status.condition(READY) != stored.condition(READY) {
            self.tell_verdict(&status);
        }
        self.write(
            status_call(
                self.engine.resource_kind(&self.program.id),
                &self.resource,
                &status,
            ),
            Some(hash),
        );
    }

    fn write(&mut self, call: Call, status: Option<u64>) {
        self.scribe.writing = true;
        let (engine, id) = (self.engine.clone(), self.program.id.clone());
        let span = match status {
            Some(_) => {
                // This may be the last handle on the parent, which must outlive its child's start.
                let cause = self.scribe.cause.take();
                let parent = cause.as_ref().and_then(|cause| cause.span.id());
                tracing::info_span!(parent: parent, "status", resource = %id)
            }
            None => tracing::Span::none(),
        };
        let write = async move {
            let _slot = engine.pool.clone().slot(Lane::Bulk).await;
            let reply = match engine.api.send(call).await {
                Err(error) if error.code == 409 => {
                    engine
                        .api
                        .send(Call::get(
                            engine.resource_kind(&id),
                            id.namespace().unwrap_or_default(),
                            id.name(),
                        ))
                        .await
                }
                reply => reply,
            };
            let result = reply.and_then(|object| {
                Resource::decode(id.group(), &object).map_err(ApiError::unreadable)
            });
            Done::Written(Box::new(Written { status, result }))
        };
        self.tasks.spawn(write.instrument(span));
    }

    pub(super) fn written(&mut self, Written { status, result }: Written) {
        let changed_nothing = match &result {
            Ok(resource) => resource.version == self.resource.version,
            Err(error) => !error.is_transient() && !error.is_missing_object(),
        };
        if status.is_none() && changed_nothing {
            self.end_erasure();
        }
        let scribe = &mut self.scribe;
        scribe.writing = false;
        let stalled = match result {
            Ok(resource) if resource.uid == self.resource.uid => {
                if let Some(sent) = status {
                    (scribe.last_written, scribe.written_at) = (
                        Some((sent, resource.status_hash())),
                        Some(crate::clock::now()),
                    );
                } else if scribe.refusal.take().is_some() {
                    scribe.touch();
                }
                // Taking the last finalizer gives back the object as it was.
                let stalled = status.is_none()
                    && resource.version <= self.resource.version
                    && self.metadata_patch().is_some();
                if resource.version > self.resource.version {
                    self.scribe.last_reply = resource.version;
                    self.resource_seen(
                        Arc::new(resource),
                        &Change::seen(&self.engine.index.barrier, Trigger::Spec),
                    );
                }
                stalled
            }
            Ok(_) => true,
            Err(error) => {
                if !error.is_missing_object() {
                    // The resource may hold a Secret among its raw items.
                    let failure = error.failure(true).within(if status.is_some() {
                        "cannot write the status"
                    } else {
                        "cannot set the finalizer"
                    });
                    tracing::warn!(resource = %self.program.id, cause = %failure, "cannot write to the resource");
                    scribe.refusal = Some(failure)
                        .filter(|_| status.is_none() && !error.is_transient())
                        .or(scribe.refusal.take());
                }
                scribe.touch();
                true
            }
        };
        self.scribe.failures = if stalled { self.scribe.failures + 1 } else { 0 };
        self.scribe.retry_at = stalled
            .then(|| crate::clock::now() + back_off(self.scribe.failures, Duration::from_secs(10)));
        if status.is_none() && self.scribe.refusal.is_some() && self.may_write {
            self.write_status();
        }
    }
}
