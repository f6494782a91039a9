//! Tells of a watch that stays broken. Nothing is replicated meanwhile, so no resource is Ready.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde_json::json;

use super::Engine;
use crate::{
    api::status::Truth,
    client::{ApiError, Call, Patch},
    model::ResourceId,
};

/// A restart of the API server is over sooner, and must not flip every resource.
const PATIENCE: Duration = Duration::from_secs(10);
const REASON: &str = "WatchFailed";

/// Each reconciler writes its own verdict again once the gate opens.
pub(super) async fn report(engine: Arc<Engine>) {
    let gate = &engine.gate;
    loop {
        gate.until_blind(true).await;
        let (mut logged, mut told) = (false, HashSet::new());
        while (tokio::time::timeout(PATIENCE, gate.until_blind(false)).await).is_err() {
            let Some(reason) = gate.blindness() else {
                break;
            };
            if !std::mem::replace(&mut logged, true) {
                tracing::warn!(reason, "holding still");
            }
            tell_all(&engine, &format!("holding still: {reason}"), &mut told).await;
        }
        if logged {
            tracing::info!("no longer holding still");
        }
    }
}

async fn tell_all(engine: &Engine, message: &str, told: &mut HashSet<ResourceId>) {
    for handle in engine.index.directory.all() {
        if !engine.gate.is_blind() || engine.gate.reason_besides_blindness().is_some() {
            return;
        }
        let id = &handle.id;
        if told.contains(id) || handle.held_until.lock().is_some() || engine.capsule_serves(id) {
            continue;
        }
        match set_unready(engine, id, message).await {
            Ok(()) => {
                engine.tell(&handle.resource.load(), "HoldingStill", message.into());
                told.insert(id.clone());
            }
            // The others would fare no better.
            Err(error) if error.is_transient() => return,
            Err(_) => {}
        }
    }
}

/// Reads the resource first, since our view of it may be the one that is stale.
async fn set_unready(engine: &Engine, id: &ResourceId, message: &str) -> Result<(), ApiError> {
    let Some(resource) = engine.api.resource(id).await? else {
        return Ok(());
    };
    let mut status = resource.status();
    status.set_ready(Truth::False, REASON, message, crate::clock::time_of_day());
    let patch = json!({
        "metadata": {"resourceVersion": resource.version.to_string()},
        "status": {"conditions": status.conditions},
    });
    let call = Call::patch(
        engine.resource_kind(id),
        id.namespace().unwrap_or_default(),
        id.name(),
        Patch::Merge,
        patch.to_string().into(),
    );
    let sent = engine.api.send(call.on_status().even_if_blind()).await;
    sent.map(drop)
}
