//! Tells of the conditions in which a new status differs from the stored one.

use crate::{
    api::status::{NOTHING_SELECTED, PRUNE_HELD, READY, Status, Truth},
    engine::Engine,
    status::Facts,
    telemetry::events::REPLICATION_FAILED,
};

pub(super) fn announce(engine: &Engine, facts: &Facts, status: &Status, stored: &Status) {
    let (resource, id) = (&facts.cx.resource, &facts.cx.spec.id);
    match status
        .condition(READY)
        .filter(|ready| Some(*ready) != stored.condition(READY))
    {
        Some(ready) if ready.status == Truth::True => {
            tracing::info!(resource = %id, replicas = status.size, "ready")
        }
        Some(ready) if ready.status == Truth::False => {
            let reason = facts.first_reason().map(tracing::field::debug);
            tracing::warn!(resource = %id, reason, cause = ready.message, "not ready");
            engine.tell(resource, REPLICATION_FAILED, ready.message.clone());
        }
        _ => {}
    }
    for (kind, words) in [
        (PRUNE_HELD, "prune held"),
        (NOTHING_SELECTED, "nothing selected"),
    ] {
        match (status.notice(kind), stored.notice(kind)) {
            (Some(cause), old) if old != Some(cause) => {
                tracing::warn!(resource = %id, cause, "{words}");
                engine.tell(resource, kind, cause.into());
            }
            (None, Some(_)) => {
                tracing::info!(resource = %id, condition = kind, "condition cleared")
            }
            _ => {}
        }
    }
}
