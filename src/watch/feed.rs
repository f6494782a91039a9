//! The list-then-watch loop.
//!
//! kube's `watcher` gives no sign of a silent watch or of bookmarks, fails a whole list for one
//! undecodable object, and lists again for ever when it may not watch. This loop hands over
//! each object as text, and its store decides what to keep.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::task::AbortOnDropHandle;

use super::shared::Roster;
use crate::{
    client::{Api, ApiError, Body, Call, Collection, back_off},
    model::{observed::Metadata, version_number},
    telemetry::report::WatchReport,
};

/// How long the server may overrun a watch's timeout before the connection counts as dead.
const OVERRUN: Duration = Duration::from_secs(5);
const OPEN_DEADLINE: Duration = Duration::from_secs(10);
const MAX_BACK_OFF: Duration = Duration::from_secs(3);

pub trait Store: Send + 'static {
    fn list_started(&mut self);
    fn listed(&mut self, metadata: &Metadata, object: &str);
    /// Whatever was not listed since `list_started` is gone.
    fn list_done(&mut self, version: u64);
    fn put(&mut self, metadata: &Metadata, object: &str);
    /// The object was deleted, or no longer matches.
    fn remove(&mut self, metadata: &Metadata);
    /// The watch is open, and the store is current again.
    fn watching(&mut self) {}
    fn failed(&mut self, error: &ApiError);
    /// A resumed watch does not say when its backlog is through, so only a list can show that.
    fn relists_after_failure(&self) -> bool {
        false
    }
}

/// Starts feeds, and knows when each was last heard from.
pub struct Feeds {
    api: Api,
    timeout: Duration,
    pulses: Roster<Pulse>,
}

struct Pulse {
    role: &'static str,
    kind: String,
    /// `None` while the kind is absent or denied, which is no silence.
    heard: Mutex<Option<Instant>>,
}

struct Feed<S> {
    api: Api,
    timeout: Duration,
    collection: Collection,
    store: S,
    pulse: Arc<Pulse>,
    /// Where to resume. `None` calls for a list.
    version: Option<String>,
}

impl Feeds {
    pub fn new(api: Api, timeout: Duration) -> Self {
        Self {
            api,
            timeout,
            pulses: Roster::default(),
        }
    }

    /// The feed runs until the returned handle is dropped.
    pub fn start(
        &self,
        role: &'static str,
        collection: Collection,
        store: impl Store,
    ) -> AbortOnDropHandle<()> {
        let pulse = self.pulses.add(Pulse {
            role,
            kind: collection.kind.name.kind.to_string(),
            heard: Mutex::new(Some(crate::clock::now())),
        });
        let feed = Feed {
            api: self.api.clone(),
            timeout: self.timeout,
            collection,
            store,
            pulse,
            version: None,
        };
        AbortOnDropHandle::new(tokio::spawn(feed.run()))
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
        let (mut failures, mut refused, mut behind) = (0, false, false);
        loop {
            let started = crate::clock::now();
            let round = std::panic::AssertUnwindSafe(self.round(refused, behind));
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
            behind = result.is_err() && self.store.relists_after_failure();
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
                }
                self.store.failed(&error);
                pause = pause.max(error.retry_after().unwrap_or_default());
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn round(&mut self, refused: bool, behind: bool) -> Result<(), ApiError> {
        if refused || behind && self.version.is_some() {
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
        let body = self.open(&version).await?;
        self.heard();
        self.store.watching();
        let silence = self.timeout + OVERRUN;
        tokio::time::timeout(silence, self.follow(body))
            .await
            .unwrap_or_else(|_| Err(ApiError::unanswered("the watch went silent")))
    }

    async fn list(&mut self) -> Result<String, ApiError> {
        let Self {
            api,
            collection,
            store,
            pulse,
            ..
        } = self;
        let mut unreadable = None;
        store.list_started();
        let visit = |object: &str| match Metadata::of(object) {
            Ok(metadata) => {
                *pulse.heard.lock() = Some(crate::clock::now());
                store.listed(&metadata, object);
            }
            Err(error) => unreadable = Some(ApiError::unreadable(error)),
        };
        let version = api.list(collection, visit).await?;
        // An object without readable metadata cannot be told from one that is gone.
        unreadable.map_or(Ok(()), Err)?;
        store.list_done(version_number(&version));
        Ok(self.version.insert(version).clone())
    }

    fn open(&self, version: &str) -> impl Future<Output = Result<Body, ApiError>> + use<S> {
        let (api, call) = (
            self.api.clone(),
            Call::watch(&self.collection, version, self.timeout),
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
