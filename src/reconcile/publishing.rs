//! Sends the machine's writes to the resource itself, and tells people of what they say.

use std::{sync::Arc, time::Instant};

use serde_json::json;
use tracing::Instrument;

use crate::{
    api::status::{
        HistoryEntry, LEFT_BEHIND, NOT_VERIFIED, NOTHING_SELECTED, PRUNE_HELD, READY, ROLLING_OUT,
        Status, Truth,
    },
    client::{self, ApiError, Call},
    engine::Engine,
    index::Handle,
    model::{Kind, Reason, ResourceId},
    status::{Reply, Write},
    stored::{Resource, ready::Lead},
    telemetry::events::{Notice, REPLICAS_CHANGED, REPLICATION_FAILED},
};

/// Replaces the status of this very resource, and of no successor with its name.
pub(super) fn status_call(kind: &Kind, resource: &Resource, status: &Status) -> Call {
    let status = serde_json::to_string(status).expect("a status always serialises");
    let patch = format!(
        r#"[{{"op":"test","path":"/metadata/uid","value":{}}},{{"op":"add","path":"/status","value":{status}}}]"#,
        json!(resource.uid)
    );
    let (namespace, name) = (
        resource.id.namespace().unwrap_or_default(),
        resource.id.name(),
    );
    Call::patch(kind, namespace, name, client::Patch::Json, patch.into()).on_status()
}

/// What a status counts for in its tenant's budget. The server's work grows with its entries.
fn cost(entries: usize) -> f64 {
    1.0 + entries.min(5000) as f64 / 50.0
}

/// The line for the pool, and when the tenant's budget allows a status of this many entries.
pub(super) fn room(engine: &Engine, handle: &Handle, entries: usize) -> (usize, Option<Instant>) {
    // A long status may draw less on what is saved up, so long ones are spread out and short ones do
    // not wait for them.
    let share = (2.0 / cost(entries).powi(2)).min(1.0);
    let allowed_at = handle
        .tab
        .budget()
        .and_then(|budget| budget.status_writes.below_at(share));
    (engine.pool.waiting(&handle.queue(false)), allowed_at)
}

pub(super) fn send(
    engine: Arc<Engine>,
    handle: &Handle,
    resource: &Resource,
    write: Write,
) -> impl Future<Output = Reply> + use<> {
    let (id, queue, mut span) = (
        resource.id.clone(),
        handle.queue(false),
        tracing::Span::none(),
    );
    let (kind, namespace) = (
        engine.resource_kind(&id),
        id.namespace().unwrap_or_default(),
    );
    let (call, doing) = match write {
        Write::Read => (read(&engine, &id), Some("cannot read the resource")),
        Write::Records(patch) => (
            Call::patch_metadata(
                kind,
                namespace,
                id.name(),
                &resource.version,
                patch.metadata,
            ),
            None,
        ),
        Write::Status {
            status,
            stored,
            reason,
            cause,
        } => {
            announce(&engine, resource, [&status, &stored], reason);
            let entries = status.processed_items.len();
            handle
                .tab
                .budget()
                .inspect(|budget| budget.status_writes.spend(cost(entries)));
            span = tracing::info_span!(parent: cause.as_ref().and_then(|cause| cause.span.id()), "status", resource = %id);
            (
                status_call(kind, resource, &status),
                Some("cannot write the status"),
            )
        }
    };
    let sending = async move {
        let slot = engine.pool.clone().slot(queue).await;
        // A tenant's long statuses go one at a time. The platform's must not hold up its replicas.
        let _room = slot
            .room_for(if id.is_global() { 0 } else { call.size() })
            .await;
        let mut reply = engine.api.send(call).await;
        let conflicted = doing.is_none() && reply.as_ref().is_err_and(|error| error.code == 409);
        if conflicted {
            reply = engine.api.send(read(&engine, &id)).await;
        }
        let decode =
            |object: String| Resource::decode(id.group(), &object).map_err(ApiError::unreadable);
        let error = match reply.and_then(decode).map(Arc::new) {
            Ok(resource) if conflicted => return Reply::Conflicted(resource),
            Ok(resource) => return Reply::Done(resource),
            Err(error) => error,
        };
        crate::telemetry::fail_span(format_args!("HTTP {}", error.code));
        if error.code == 404 && error.is_about(engine.resource_kind(&id), id.name()) {
            return Reply::Gone;
        }
        // The resource may hold a Secret among its raw items.
        let cause = error.failure(true);
        let failure = doing.map_or_else(
            || Lead::Finalizer.before(&cause),
            |doing| cause.within(doing),
        );
        tracing::warn!(resource = %id, reason = ?failure.reason, cause = %failure, "cannot write to the resource");
        Reply::Failed {
            failure,
            is_transient: error.is_transient(),
        }
    };
    sending.instrument(span)
}

fn read(engine: &Engine, id: &ResourceId) -> Call {
    Call::get(
        engine.resource_kind(id),
        id.namespace().unwrap_or_default(),
        id.name(),
    )
}

/// Tells of the conditions in which a new status differs from the stored one.
fn announce(
    engine: &Engine,
    resource: &Resource,
    [status, stored]: [&Status; 2],
    reason: Option<Reason>,
) {
    let id = &resource.id;
    match status
        .condition(READY)
        .filter(|ready| Some(*ready) != stored.condition(READY))
    {
        Some(ready) if ready.status == Truth::True => {
            tracing::info!(resource = %id, replicas = status.size, "ready")
        }
        Some(ready) if ready.status == Truth::False => {
            let reason = reason.map(tracing::field::debug);
            tracing::warn!(resource = %id, reason, cause = ready.message, "not ready");
            engine.tell(resource, REPLICATION_FAILED, ready.message.clone());
        }
        _ => {}
    }
    for (kind, words) in [
        (PRUNE_HELD, "prune held"),
        (NOTHING_SELECTED, "nothing selected"),
        (NOT_VERIFIED, "not verified"),
        (ROLLING_OUT, "rolling out"),
        (LEFT_BEHIND, "left behind"),
    ] {
        match (status.notice(kind), stored.notice(kind)) {
            (Some(cause), old) if old != Some(cause) => {
                match kind {
                    ROLLING_OUT => tracing::info!(resource = %id, cause, "{words}"),
                    _ => tracing::warn!(resource = %id, cause, "{words}"),
                }
                engine.tell(resource, kind, cause.into());
            }
            (None, Some(_)) => {
                tracing::info!(resource = %id, condition = kind, "condition cleared")
            }
            _ => {}
        }
    }
}

/// Leaves a log line and an Event for a change to the replicas.
pub(super) fn record(engine: &Engine, handle: &Handle, entry: &HistoryEntry) {
    tracing::info!(
        resource = %handle.id,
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
    let notice = Notice {
        regarding: engine.reference_to(&handle.resource.load()),
        related: None,
        episode: 0,
        reason: REPLICAS_CHANGED,
        note: entry.to_string(),
    };
    // Some of a tenant's budget stays for warnings.
    engine.publish(handle.tab.budget(), 12.0, notice);
}
