//! The list-then-watch loop.
//!
//! kube's `watcher` resumes a broken watch from its last version. After a restore of etcd that
//! version lies in the future, and the server accepts the watch and drops its events. This loop
//! resumes only a watch that ran to its timeout, and lists again after any other end. It also hands
//! over each object as text, so that one which cannot be decoded fails no list.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{
    definition,
    position::{Inventory, Position},
    shared::Roster,
    timeout::{OVERRUN, ran_to_timeout},
};
use crate::{
    budget::Budget,
    client::{Api, ApiError, Body, Call, Collection, back_off},
    model::{Name, Version, observed::Metadata},
    telemetry::report::WatchReport,
};
use futures::future::OptionFuture;

const OPEN_DEADLINE: Duration = Duration::from_secs(10);
const MAX_BACK_OFF: Duration = Duration::from_secs(3);

pub trait Store: Send + 'static {
    fn list_started(&mut self);
    fn listed(&mut self, metadata: &Metadata, object: &str);
    /// Whatever was not listed since `list_started` is gone. `versions` has the namespaces that the
    /// list covers, each with its version. The empty name is for the whole collection.
    fn list_done(&mut self, versions: &[(Name, u64)]);
    fn put(&mut self, metadata: &Metadata, object: &str);
    /// The object was deleted, or no longer matches.
    fn remove(&mut self, metadata: &Metadata);
    /// The watch is open, and the store is current again.
    fn watching(&mut self) {}
    fn failed(&mut self, error: &ApiError);
}

/// Starts feeds, and knows when each was last heard from.
#[derive(Clone)]
pub struct Feeds {
    api: Api,
    timeout: Duration,
    pulses: Arc<Roster<Pulse>>,
    /// In a limited install, the listed namespaces that are open.
    pub(super) namespaces: Option<watch::Receiver<BTreeSet<Name>>>,
}

struct Pulse {
    role: &'static str,
    kind: String,
    /// `None` while the kind is absent or denied, which is no silence.
    heard: Mutex<Option<Instant>>,
    /// The watch has ended out of turn, and has not been listed again.
    interrupted: AtomicBool,
}

/// What a feed makes of a kind that has no CRD.
#[derive(Clone, Copy, PartialEq)]
pub enum WithoutCrd {
    Fails,
    /// It has no objects, and is not asked for until its CRD comes, since admins alert on 404s.
    /// This takes the right to list and watch that CRD.
    IsEmpty,
}

/// The feed runs until this is dropped.
pub struct RunningFeed {
    pub position: Position,
    pub(super) _task: AbortOnDropHandle<()>,
}

struct Feed<S> {
    api: Api,
    timeout: Duration,
    collection: Collection,
    store: S,
    pulse: Arc<Pulse>,
    position: Position,
    /// The tenant whose resource started it. Its lists and failures count as that tenant's.
    payer: Option<Arc<Budget>>,
    /// Where to resume. `None` calls for a list.
    version: Option<String>,
    without_crd: WithoutCrd,
    /// Since the CRD was last absent.
    was_listed: bool,
}

impl Feeds {
    pub fn new(
        api: Api,
        timeout: Duration,
        namespaces: Option<watch::Receiver<BTreeSet<Name>>>,
    ) -> Self {
        Self {
            api,
            timeout,
            pulses: Arc::default(),
            namespaces,
        }
    }

    /// For another cluster. Its outage holds no write, and counts as no silence of ours.
    pub(super) fn of(&self, api: &Api) -> Self {
        Self::new(api.clone(), self.timeout, None)
    }

    pub fn start(
        &self,
        role: &'static str,
        collection: Collection,
        store: impl Store,
        payer: Option<Arc<Budget>>,
    ) -> RunningFeed {
        self.start_with(role, collection, store, payer, WithoutCrd::Fails)
    }

    pub fn start_with(
        &self,
        role: &'static str,
        collection: Collection,
        store: impl Store,
        payer: Option<Arc<Budget>>,
        without_crd: WithoutCrd,
    ) -> RunningFeed {
        let pulse = self.pulses.add(Pulse {
            role,
            kind: collection.kind.name.kind.to_string(),
            heard: Mutex::new(Some(crate::clock::now())),
            interrupted: false.into(),
        });
        let (position, answers) = Position::new(self.api.clone(), collection.clone());
        let feed = Feed {
            without_crd,
            api: self.api.clone(),
            timeout: self.timeout,
            collection,
            store,
            pulse,
            position: position.clone(),
            payer,
            version: None,
            was_listed: false,
        };
        let task = tokio::spawn(async { _ = futures::future::join(feed.run(), answers).await });
        RunningFeed {
            position,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub fn any_interrupted(&self) -> bool {
        self.pulses
            .snapshot()
            .iter()
            .any(|pulse| pulse.interrupted.load(Ordering::Relaxed))
    }

    pub fn report(&self) -> Vec<WatchReport> {
        let pulses = self.pulses.snapshot();
        let report = |pulse: &Arc<Pulse>| {
            Some(WatchReport {
                role: pulse.role,
                kind: pulse.kind.clone(),
                age: crate::clock::now() - (*pulse.heard.lock())?,
            })
        };
        pulses.iter().filter_map(report).collect()
    }
}

impl<S: Store> Feed<S> {
    async fn run(mut self) {
        let (mut failures, mut refused, mut failed) = (0, false, false);
        loop {
            let started = crate::clock::now();
            let round = std::panic::AssertUnwindSafe(
                self.round(refused || failed && self.version.is_some()),
            );
            let result = futures::FutureExt::catch_unwind(round)
                .await
                .unwrap_or_else(|_| Err(expired("the watch panicked")));
            let was_healthy = (crate::clock::now() - started) > Duration::from_secs(1);
            failures = if was_healthy { 0 } else { failures + 1 };
            let mut pause = if was_healthy {
                Duration::ZERO
            } else {
                back_off(failures, MAX_BACK_OFF)
            };
            refused = matches!(&result, Err(error) if matches!(error.code, 403..=405));
            failed = result.is_err();
            self.pulse.interrupted.store(
                !refused && (failed || self.version.is_none()),
                Ordering::Relaxed,
            );
            let result = match result {
                Err(error) => self.wait_out_absence(error).await,
                sound => sound,
            };
            if let Err(error) = result {
                let (role, kind, cause) = (self.pulse.role, &self.pulse.kind, error.failure(true));
                if failures <= 1 && !matches!(error.code, 404 | 410) {
                    tracing::warn!(role, kind, %cause, "watch failed");
                }
                // A 504 says that the server is behind our version, as after a restore of etcd.
                if refused || matches!(error.code, 410 | 504) {
                    self.version = None;
                }
                if refused {
                    *self.pulse.heard.lock() = None;
                    self.position.update(Inventory::give_up);
                }
                self.store.failed(&error);
                pause = pause.max(error.retry_after().unwrap_or_default());
                if let Some(payer) = self.payer.as_ref().filter(|_| refused) {
                    payer.retries.spend(1.0);
                    // Reads stand in for a refused watch, so all other retries go first.
                    let allowed_at = payer.retries.ready_at(f64::INFINITY);
                    pause =
                        pause.max(allowed_at.map_or(Duration::ZERO, |at| at - crate::clock::now()));
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Empties the store and waits for the CRD if `error` comes from its absence. Otherwise returns
    /// the failure to report.
    async fn wait_out_absence(&mut self, error: ApiError) -> Result<(), ApiError> {
        // Rights are checked before existence, so an absent kind can look forbidden.
        if self.without_crd == WithoutCrd::Fails || !matches!(error.code, 403 | 404) {
            return Err(error);
        }
        let kind = self.collection.kind.clone();
        match definition::is_absent(&self.api, &kind).await {
            Ok(true) => {}
            Err(unproven) if error.code == 404 => return Err(unproven),
            _ => return Err(error),
        }
        if std::mem::take(&mut self.was_listed) {
            tracing::warn!(kind = %kind.name, "the CRD is gone, so its objects count as deleted");
        }
        self.version = None;
        *self.pulse.heard.lock() = None;
        self.store.list_started();
        self.store.list_done(&[]);
        self.position.update(Inventory::give_up);
        self.store.watching();
        // After an outage the next round fails in its turn, so only a refusal needs telling.
        match definition::appears(&self.api, &kind, self.timeout).await {
            Err(refusal) if refusal.code == 403 => Err(refusal),
            _ => Ok(()),
        }
    }

    async fn round(&mut self, after_failure: bool) -> Result<(), ApiError> {
        if after_failure {
            // Asks with a watch, so that a kind that can only be listed is not listed over and over.
            drop(
                self.open(self.version.as_deref().unwrap_or_default())
                    .await?,
            );
            self.version = None;
        }
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list().await?,
        };
        let asked_at = crate::clock::now();
        let body = self.open(&version).await?;
        self.heard();
        self.store.watching();
        let (position, timeout) = (
            self.position.clone(),
            Duration::from_secs(self.timeout.as_secs().max(1)),
        );
        tokio::select! {
            biased;
            () = position.overdue() => {}
            () = tokio::time::sleep(timeout + OVERRUN) => return Err(ApiError::unanswered("the watch went silent")),
            ended = self.follow(body) => {
                ended?;
                if ran_to_timeout(asked_at, timeout) {
                    return Ok(());
                }
            }
        }
        self.version = None;
        Ok(())
    }

    async fn list(&mut self) -> Result<String, ApiError> {
        let _slot = OptionFuture::from(self.payer.as_ref().map(|payer| payer.slot())).await;
        let Self {
            api,
            collection,
            store,
            pulse,
            ..
        } = self;
        let (mut unreadable, mut inventory) = (None, Inventory::begin());
        store.list_started();
        let visit = |object: &str| match Metadata::of(object) {
            Ok(metadata) => {
                *pulse.heard.lock() = Some(crate::clock::now());
                store.listed(&metadata, object);
                if !collection.metadata_only {
                    inventory.note(&metadata, true);
                }
            }
            Err(error) => unreadable = Some(ApiError::unreadable(error)),
        };
        let version = api.list(collection, visit).await?;
        // An object without readable metadata cannot be told from one that is gone.
        unreadable.map_or(Ok(()), Err)?;
        store.list_done(&[(
            Name::default(),
            Version::parse(&version).number().unwrap_or_default(),
        )]);
        inventory.reach(&version);
        self.position.update(|seen| *seen = inventory);
        self.pulse.interrupted.store(false, Ordering::Relaxed);
        self.was_listed = true;
        Ok(self.version.insert(version).clone())
    }

    fn open(&self, version: &str) -> impl Future<Output = Result<Body, ApiError>> + use<S> {
        let (api, call) = (
            self.api.clone(),
            Call::watch(&self.collection, version, self.timeout)
                .with("allowWatchBookmarks", "true"),
        );
        async move {
            let opened = tokio::time::timeout(OPEN_DEADLINE, api.stream(call)).await;
            opened.unwrap_or_else(|_| Err(ApiError::unanswered("the watch did not open")))
        }
    }

    async fn follow(&mut self, mut body: Body) -> Result<(), ApiError> {
        let mut line = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(ApiError::unanswered)?.into_data() else {
                continue;
            };
            self.heard();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.handle(&std::mem::take(&mut line))?;
                }
            }
        }
        Ok(())
    }

    fn handle(&mut self, line: &[u8]) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            object: &'a RawValue,
        }
        let unreadable = |_| expired("an event cannot be read");
        let event: Event = serde_json::from_slice(line).map_err(unreadable)?;
        let object = event.object.get();
        if event.r#type == "ERROR" {
            return Err(serde_json::from_str(object).map_err(unreadable)?);
        }
        let metadata = Metadata::of(object).map_err(unreadable)?;
        match event.r#type {
            "ADDED" | "MODIFIED" => self.store.put(&metadata, object),
            "DELETED" => self.store.remove(&metadata),
            _ => {}
        }
        // Nobody waits for a watch of metadata, and one of replicas would need a large inventory.
        if !self.collection.metadata_only {
            self.position.update(|seen| {
                seen.note(&metadata, matches!(event.r#type, "ADDED" | "MODIFIED"));
                seen.reach(&metadata.resource_version);
            });
        }
        self.version = Some(metadata.resource_version.into_owned());
        Ok(())
    }

    fn heard(&self) {
        *self.pulse.heard.lock() = Some(crate::clock::now());
    }
}

/// An error after which only a new list can be trusted.
fn expired(reason: &str) -> ApiError {
    ApiError::from_reply(
        410,
        serde_json::json!({"reason": reason}).to_string().as_bytes(),
        None,
    )
}
