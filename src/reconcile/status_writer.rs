//! Writes to the resource itself, one request at a time and off the replication path: its
//! finalizer and kinds first, then the status.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::BoxFuture};
use serde_json::json;
use tracing::Instrument;

use super::{
    conditions::announce,
    pace::{News, Pace},
};
use crate::{
    api::status::{HOLDING_MESSAGE, HOLDING_REASON, READY, Status, Truth},
    client::{self, ApiError, Call, back_off},
    engine::Engine,
    index::Handle,
    model::{Cause, Failure, GroupKind, Kind, Reason, Version, quick_hash},
    objects::Context,
    status::{Facts, Journal, Patch, ResourceReport, metadata_patch},
    stored::{Resource, ready::Lead},
};

const MAX_BACK_OFF: Duration = Duration::from_secs(10);

pub(super) struct StatusWriter {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    stored: Stored,
    pace: Pace,
    touched: bool,
    /// The last report was made while targets were still to be planned.
    provisional: bool,
    /// The change that the next status answers.
    cause: Option<Arc<Cause>>,
    /// Why the finalizer cannot be set.
    refusal: Option<Failure>,
    /// A patch that takes records away, and may have landed or may yet. Any version of the
    /// resource but the one that guards it settles that. Until then it is sent again.
    erasure: Option<(Patch, Version)>,
    /// Hashes of the last status that we sent, and of what the server made of it.
    last_written: Option<(u64, u64)>,
    in_flight: bool,
    failures: u32,
    retry_at: Option<Instant>,
    status_due: Option<Instant>,
    /// The refusal goes into the status before the next try.
    reports_refusal: bool,
    needs_read: bool,
}

/// What the resource's status says.
#[derive(Default)]
struct Stored {
    ready: Option<Truth>,
    holding: bool,
    observed_generation: Option<i64>,
    listed: usize,
}

enum Request {
    Read,
    Metadata(Patch, Version),
    /// With the hash of a status that was gathered from the ledger.
    Status(Option<u64>),
}

pub(super) struct Reply {
    request: Request,
    /// A patch of metadata met another version, so the resource was read instead.
    conflicted: bool,
    result: Result<Resource, ApiError>,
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
        client::Patch::Json,
        patch.into(),
    )
    .on_status()
}

/// What a status counts for in its tenant's budget. The server's work grows with its entries.
fn cost(entries: usize) -> f64 {
    1.0 + entries.min(5000) as f64 / 50.0
}

impl StatusWriter {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            stored: Stored::default(),
            pace: Pace::default(),
            touched: true,
            provisional: false,
            cause: None,
            refusal: None,
            erasure: None,
            last_written: None,
            in_flight: false,
            failures: 0,
            retry_at: None,
            status_due: None,
            reports_refusal: false,
            needs_read: false,
        }
    }

    /// Notes that the status may be out of date.
    pub fn touch(&mut self) {
        self.touched = true;
    }

    pub fn answer(&mut self, cause: Arc<Cause>) {
        (self.cause, self.touched) = (Some(cause), true);
    }

    pub fn status_changed(&mut self, resource: &Resource, journal: &mut Journal) {
        let status = resource.status();
        journal.take_in(&status.history);
        let ready = status.condition(READY);
        self.stored = Stored {
            ready: ready.map(|ready| ready.status),
            holding: ready.is_some_and(|ready| ready.reason == HOLDING_REASON),
            observed_generation: status
                .observed_generation
                .filter(|_| !resource.is_older_than_itself(&status)),
            listed: status.processed_items.len(),
        };
        self.touched |= !self.wrote(resource);
    }

    /// Whether the resource's status is the one that we wrote last.
    pub fn wrote(&self, resource: &Resource) -> bool {
        self.last_written
            .is_some_and(|(_, stored)| stored == resource.status_hash())
    }

    pub fn verdict(&self) -> Option<bool> {
        self.stored
            .ready
            .filter(|ready| *ready != Truth::Unknown)
            .map(|ready| ready == Truth::True)
    }

    pub fn has_observed(&self, generation: i64) -> bool {
        self.stored.observed_generation == Some(generation)
    }

    pub fn refusal(&self) -> Option<&Failure> {
        self.refusal.as_ref()
    }

    pub fn erasing(&self, resource: &Resource) -> &[GroupKind] {
        let unsettled = self
            .erasure
            .as_ref()
            .filter(|(_, guard)| *guard == resource.version);
        unsettled.map_or(&[], |(patch, _)| &patch.erases)
    }

    /// After a new list, a reply that is ahead of it may be from before a restore of etcd.
    pub fn verify(&mut self, is_ahead: bool) {
        self.needs_read |= is_ahead || self.in_flight;
    }

    pub fn next_timer(&self) -> Option<Instant> {
        [self.pace.report_due(), self.retry_at, self.status_due]
            .into_iter()
            .flatten()
            .min()
    }

    /// Takes in the changes since the last call, and returns a report if one is due.
    pub fn report(&mut self, facts: &Facts) -> Option<ResourceReport> {
        let (cx, planned) = (facts.cx, facts.cx.targets.all_planned());
        if std::mem::take(&mut self.touched) | (planned && std::mem::take(&mut self.provisional)) {
            self.pace
                .note_change(cx.now.at, facts.objects.entries().live());
        }
        self.pace.take_report(cx.now.at).then(|| {
            self.provisional = !planned;
            facts.report(self.verdict(), &self.handle.report.load())
        })
    }

    /// The request to send now, if there is one.
    pub fn next_request(
        &mut self,
        facts: &Facts,
        busy: bool,
        failing: bool,
    ) -> Option<BoxFuture<'static, Reply>> {
        let cx = facts.cx;
        self.status_due = None;
        self.retry_at.take_if(|at| *at <= cx.now.at);
        self.erasure
            .take_if(|(_, guard)| *guard != cx.resource.version);
        if self.in_flight || self.engine.is_holding(&self.handle) {
            return None;
        } else if std::mem::take(&mut self.reports_refusal) {
            return self.write_status(facts);
        } else if self.retry_at.is_some() {
            return None;
        } else if std::mem::take(&mut self.needs_read) {
            return Some(self.send(cx, Request::Read, None));
        } else if cx.yields_to_capsule() {
            return (!self.stored.holding).then(|| self.announce_hold(cx));
        }
        let observed = self.has_observed(cx.spec.generation);
        let unsettled = self.erasure.as_ref().map(|(patch, _)| patch.clone());
        if let Some(patch) = unsettled.or_else(|| {
            metadata_patch(
                cx,
                facts.objects,
                facts.attachment.record(),
                !busy,
                observed && self.verdict() == Some(false),
            )
        }) {
            return Some(self.write_metadata(cx, patch));
        } else if self.refusal.take().is_some() {
            self.touch();
            self.retry_at = Some(cx.now.at);
            return None;
        }
        let news = match busy {
            true if !observed && self.stored.ready != Some(Truth::Unknown) => News::Began,
            true => News::Progress,
            false if !observed || self.verdict() != Some(!failing) => News::Verdict,
            false => News::Details,
        };
        let waiters = self.engine.pool.waiting(&self.handle.queue(false));
        // A long status may draw less on what is saved up, so long ones are spread out and short
        // ones do not wait for them.
        let share = (2.0 / cost(facts.objects.entries().live()).powi(2)).min(1.0);
        let allowed_at = self
            .handle
            .tab
            .budget()
            .and_then(|budget| budget.status_writes.below_at(share));
        self.status_due = self
            .pace
            .status_due(news, self.stored.listed, waiters)
            .map(|due| due.max(allowed_at.unwrap_or(due)));
        self.status_due.take_if(|due| *due <= cx.now.at)?;
        self.write_status(facts)
    }

    fn write_metadata(&mut self, cx: &Context, patch: Patch) -> BoxFuture<'static, Reply> {
        let (id, version) = (&cx.spec.id, &cx.resource.version);
        self.erasure = (!patch.erases.is_empty()).then(|| (patch.clone(), version.clone()));
        let call = Call::patch_metadata(
            self.engine.resource_kind(id),
            id.namespace().unwrap_or_default(),
            id.name(),
            version,
            patch.metadata.clone(),
        );
        self.send(cx, Request::Metadata(patch, version.clone()), Some(call))
    }

    /// Says why nothing happens, and leaves the entries alone: `migrate` waits for this, then puts
    /// Capsule's there. They are read when the hold ends, since this status does not count as ours.
    fn announce_hold(&mut self, cx: &Context) -> BoxFuture<'static, Reply> {
        let mut status = cx.resource.status();
        status.set_ready(
            Truth::Unknown,
            HOLDING_REASON,
            HOLDING_MESSAGE,
            crate::clock::time_of_day(),
        );
        self.last_written = None;
        let call = status_call(
            self.engine.resource_kind(&cx.spec.id),
            &cx.resource,
            &status,
        );
        self.send(cx, Request::Status(None), Some(call))
    }

    fn write_status(&mut self, facts: &Facts) -> Option<BoxFuture<'static, Reply>> {
        let Context { resource, spec, .. } = facts.cx;
        self.pace.note_gathered();
        // This may be the last handle on the parent span, which must outlive its child's start.
        let cause = self.cause.take();
        let (status, stored) = (facts.status(crate::clock::time_of_day()), resource.status());
        let hash = quick_hash(&status);
        if self.last_written == Some((hash, resource.status_hash())) || status == stored {
            return None;
        }
        announce(&self.engine, facts, &status, &stored);
        self.handle.tab.budget().inspect(|budget| {
            budget
                .status_writes
                .spend(cost(status.processed_items.len()))
        });
        let span = tracing::info_span!(parent: cause.as_ref().and_then(|cause| cause.span.id()), "status", resource = %spec.id);
        let call = status_call(self.engine.resource_kind(&spec.id), resource, &status);
        Some(
            self.send(facts.cx, Request::Status(Some(hash)), Some(call))
                .instrument(span)
                .boxed(),
        )
    }

    /// Without a call, the resource is read.
    fn send(
        &mut self,
        cx: &Context,
        request: Request,
        call: Option<Call>,
    ) -> BoxFuture<'static, Reply> {
        self.in_flight = true;
        let (engine, id) = (self.engine.clone(), cx.spec.id.clone());
        let queue = self.handle.queue(false);
        async move {
            let slot = engine.pool.clone().slot(queue).await;
            // A tenant's long statuses go one at a time. The platform's must not hold up its replicas.
            let _room = slot
                .room_for(
                    call.as_ref()
                        .filter(|_| !id.is_global())
                        .map_or(0, Call::size),
                )
                .await;
            let namespace = id.namespace().unwrap_or_default();
            let read = || Call::get(engine.resource_kind(&id), namespace, id.name());
            let mut reply = engine.api.send(call.unwrap_or_else(read)).await;
            let conflicted = matches!(request, Request::Metadata(..))
                && reply.as_ref().is_err_and(|error| error.code == 409);
            if conflicted {
                reply = engine.api.send(read()).await;
            }
            let result = reply.and_then(|object| {
                Resource::decode(id.group(), &object).map_err(ApiError::unreadable)
            });
            if let Err(error) = &result {
                crate::telemetry::fail_span(format_args!("HTTP {}", error.code));
            }
            Reply {
                request,
                conflicted,
                result,
            }
        }
        .boxed()
    }

    /// Returns the resource as the reply has it, unless the one in `cx` is more recent.
    pub fn take_reply(
        &mut self,
        cx: &Context,
        Reply {
            request,
            conflicted,
            result,
        }: Reply,
    ) -> Option<Resource> {
        self.in_flight = false;
        let succeeded = match (&request, &result) {
            (_, Ok(resource)) if resource.uid != cx.resource.uid => false,
            (Request::Read, Ok(_)) => true,
            (Request::Status(sent), Ok(resource)) => {
                self.last_written = sent.map(|sent| (sent, resource.status_hash()));
                self.pace.note_written(cx.now.at);
                true
            }
            (Request::Metadata(patch, guard), Ok(resource)) => {
                self.erasure.take_if(|_| resource.version == *guard);
                let dropped = !conflicted && !patch.is_stored_in(resource);
                let why = "the API server accepts the write and then does not store it; a mutating webhook may be removing it";
                self.refuse(
                    dropped.then(|| Lead::Finalizer.before(&Failure::new(Reason::Undone, why))),
                );
                // Taking the last finalizer gives back the resource as it was.
                !dropped && resource.version != *guard && resource.asks_the_same(&cx.resource)
            }
            (_, Err(error)) => {
                self.note_error(cx, &request, error);
                false
            }
        };
        self.failures = if succeeded { 0 } else { self.failures + 1 };
        self.retry_at = (!succeeded).then(|| cx.now.at + back_off(self.failures, MAX_BACK_OFF));
        let is_current = |resource: &Resource| {
            matches!(request, Request::Read)
                || !cx.resource.version.is_after(&resource.version)
                    && resource.asks_the_same(&cx.resource)
        };
        result
            .ok()
            .filter(|resource| resource.uid == cx.resource.uid && is_current(resource))
    }

    fn note_error(&mut self, cx: &Context, request: &Request, error: &ApiError) {
        self.touch();
        let id = &cx.spec.id;
        if error.code == 404 && error.is_about(self.engine.resource_kind(id), id.name()) {
            return;
        }
        // The resource may hold a Secret among its raw items.
        let cause = error.failure(true);
        let failure = match request {
            Request::Read => cause.within("cannot read the resource"),
            Request::Status(_) => cause.within("cannot write the status"),
            Request::Metadata(..) => Lead::Finalizer.before(&cause),
        };
        tracing::warn!(resource = %id, reason = ?failure.reason, cause = %failure, "cannot write to the resource");
        self.needs_read |= matches!(request, Request::Read);
        if matches!(request, Request::Metadata(..)) && !error.is_transient() {
            self.erasure = None;
            self.refuse(Some(failure));
        }
    }

    fn refuse(&mut self, refusal: Option<Failure>) {
        self.touched |= self.refusal != refusal;
        (self.reports_refusal, self.refusal) = (refusal.is_some(), refusal);
    }
}
