//! Leaves a log line, an Event and an entry of the history for each change to the replicas.

use std::{sync::Arc, time::Instant};

use crate::{
    engine::Engine,
    index::Handle,
    model::{Cause, Effect, Name, Now},
    status::Journal,
    telemetry::events::{Notice, REPLICAS_CHANGED},
};

pub(super) struct Recorder {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    pub journal: Journal,
    /// Whether the resource had work left when it was last looked at.
    busy: bool,
}

impl Recorder {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            journal: Journal::default(),
            busy: false,
        }
    }

    pub fn note(&mut self, namespace: &Name, effect: Effect, cause: &Cause, now: Now) {
        self.engine.metrics.changed(&self.handle.id, effect);
        self.journal.note(namespace, effect, cause, now);
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.journal.next_timer(self.busy)
    }

    /// Tells of the changes that are over by `now`, or with `None` of all.
    pub fn publish(&mut self, now: Option<Instant>, busy: bool) {
        self.busy = busy;
        for entry in self.journal.close(now, busy) {
            tracing::info!(
                resource = %self.handle.id,
                trigger = entry.trigger,
                cause = entry.cause,
                created = entry.created,
                updated = entry.updated,
                removed = entry.removed,
                disowned = entry.disowned,
                failed = entry.failed,
                namespaces = entry.namespaces.join(","),
                duration = entry.duration,
                "replicas changed"
            );
            let regarding = self.engine.reference_to(&self.handle.resource.load());
            let notice = Notice {
                regarding,
                related: None,
                episode: 0,
                reason: REPLICAS_CHANGED,
                note: entry.to_string(),
            };
            // Some of a tenant's budget stays for warnings.
            self.engine.publish(self.handle.tab.budget(), 12.0, notice);
        }
    }
}

/// A resource's last change is the one that deletes it.
impl Drop for Recorder {
    fn drop(&mut self) {
        self.publish(None, false);
    }
}
