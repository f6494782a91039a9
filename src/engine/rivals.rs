//! Keeps us from writing the same replicas as a running Capsule.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use super::Engine;
use crate::{
    api::{BESIDE_GROUP, CAPSULE_GROUP},
    client::gate::WriteBan,
    index::Message,
    model::parse_duration,
    stored::Resource,
    watch::{
        Pair,
        capsule::{lease_remaining, on_lapse},
    },
};

/// Capsule writes a status at each resync, so a silence of two says that it has stopped.
const MIN_STATUS_HOLD: Duration = Duration::from_secs(10);
const MAX_STATUS_HOLD: Duration = Duration::from_secs(600);

/// Shuts the gate on a sign of another controller, and opens it when the signs stop.
pub(super) struct Watchman {
    lease: watch::Sender<Instant>,
    status: watch::Sender<Instant>,
}

impl Watchman {
    pub fn start(engine: &Arc<Engine>) -> Self {
        let timer = |hold: WriteBan| {
            let (deadline, lapses) = watch::channel(Instant::now());
            let gate = engine.gate.clone();
            engine.spawn(on_lapse(lapses, move || {
                if gate.set(hold.clone(), None) {
                    tracing::info!("no longer holding still");
                }
            }));
            deadline
        };
        Self {
            lease: timer(WriteBan::CapsuleLease),
            status: timer(WriteBan::ForeignStatus),
        }
    }

    pub fn compare_leases(&self, engine: &Engine, pairs: &[Pair<Value>]) {
        let cluster = engine.cluster.snapshot();
        let seen = pairs.iter().filter_map(|(old, new)| {
            let namespace = new.as_ref().or(old.as_ref())?["metadata"]["namespace"].as_str()?;
            let remaining = new.as_ref().map(|new| lease_remaining(old.as_deref(), new));
            // A tenant's owner may make a Lease of any name.
            let outside = cluster.tenant_of(namespace).is_none();
            outside.then(|| (remaining.unwrap_or_default(), namespace))
        });
        let Some((remaining, namespace)) = seen.max() else {
            return;
        };
        if !remaining.is_zero() {
            let sign = format!("Capsule's Lease in namespace {namespace} is being renewed");
            hold(engine, WriteBan::CapsuleLease, &sign);
        }
        self.lease.send_replace(Instant::now() + remaining);
    }

    pub fn compare_status(&self, engine: &Engine, old: &Resource, new: &Resource) {
        let written =
            new.foreign_status > old.foreign_status && new.status_hash() != old.status_hash();
        let Some((_, manager)) = new
            .foreign_status
            .as_ref()
            .filter(|_| written && engine.settings.api_group == CAPSULE_GROUP)
        else {
            return;
        };
        let resync = new
            .spec()
            .ok()
            .and_then(|parsed| parse_duration(&parsed.spec.resync_period).ok().flatten());
        let until = Instant::now()
            + resync
                .unwrap_or(MAX_STATUS_HOLD)
                .saturating_mul(2)
                .clamp(MIN_STATUS_HOLD, MAX_STATUS_HOLD);
        let sign = format!("{manager:?} writes the status of {}", new.id);
        if new.id.is_global() {
            hold(engine, WriteBan::ForeignStatus, &sign);
            self.status
                .send_modify(|deadline| *deadline = until.max(*deadline));
        } else {
            hold_one(engine, new, &sign, until);
        }
    }

    /// Tells the author of a resource why nothing will happen.
    pub fn compare_new(&self, engine: &Engine, resource: &Resource) {
        let holds = engine.gate.holds();
        let reason = [WriteBan::CapsuleLease, WriteBan::ForeignStatus]
            .iter()
            .find_map(|hold| holds.get(hold).cloned());
        let same_name = || {
            "holding still: Capsule has a resource of this kind and name; delete it, or run `tenant-replicator migrate`".to_owned()
        };
        if let Some(reason) = reason.or_else(|| engine.capsule_serves(&resource.id).then(same_name))
        {
            tracing::warn!(resource = %resource.id, reason, "holding still");
            engine.tell(resource, "HoldingStill", reason);
        }
    }
}

fn advice(sign: &str) -> String {
    format!(
        "holding still: {sign}, so another controller replicates these resources; stop it, or run beside it with --api-group {BESIDE_GROUP}"
    )
}

/// A tenant's owner may have the right to write a `TenantResource`'s status, and must stop no other.
fn hold_one(engine: &Engine, resource: &Resource, sign: &str, until: Instant) {
    let Some(handle) = engine.index.directory.get(&resource.id) else {
        return;
    };
    let mut held = handle.held_until.lock();
    if let Some(deadline) = &*held {
        deadline.send_replace(until);
        return;
    }
    let (deadline, lapses) = watch::channel(until);
    deadline.send_replace(until);
    *held = Some(deadline);
    drop(held);
    tracing::warn!(resource = %resource.id, reason = advice(sign), "holding still");
    engine.tell(resource, "HoldingStill", advice(sign));
    let gone = handle.gone.clone();
    let release = on_lapse(lapses, move || {
        handle.held_until.lock().take();
        handle.send(Message::Gate);
    });
    engine.spawn(gone.run_until_cancelled_owned(release).map(drop));
}

fn hold(engine: &Engine, hold: WriteBan, sign: &str) {
    let reason = advice(sign);
    if engine.gate.set(hold, Some(reason.clone())) {
        tracing::warn!(reason, "holding still");
        for handle in engine.index.directory.all() {
            engine.tell(&handle.resource.load(), "HoldingStill", reason.clone());
        }
    }
}
