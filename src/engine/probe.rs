//! The engine, as probes and gauges see it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::Engine;
use crate::{
    client::gate::WriteBan,
    index::Handle,
    telemetry::report::{EngineReport, Probe, ResourceReport, Served},
};

pub(super) struct EngineProbe {
    pub engine: Arc<Engine>,
    pub synced: AtomicBool,
}

impl EngineProbe {
    fn is_stuck(&self, handle: &Handle) -> bool {
        let since = *handle.busy_since.lock();
        since.is_some_and(|since| crate::clock::now() - since > self.engine.settings.stall_timeout)
    }
}

fn report_of(handle: &Handle) -> Arc<ResourceReport> {
    let report = handle.report.load_full();
    if handle.held_until.lock().is_none() {
        return report;
    }
    Arc::new(ResourceReport {
        yields: true,
        message: "holding still: something else writes this resource's status".into(),
        replicas: report.replicas.paused(),
        queued: 0,
        oldest_pending: None,
        silent_since: None,
        ..ResourceReport::clone(&report)
    })
}

impl Probe for EngineProbe {
    /// A `TenantResource` does not count, or its author could have the controller restarted for ever.
    fn live(&self) -> Result<(), String> {
        let limit = self.engine.settings.stall_timeout;
        let all = self.engine.index.directory.all();
        match all
            .iter()
            .filter(|handle| handle.id.is_global() && self.is_stuck(handle))
            .count()
        {
            0 => Ok(()),
            count => Err(format!(
                "{count} reconcilers have been stuck for more than {limit:?}"
            )),
        }
    }

    fn ready(&self) -> Result<(), String> {
        if !self.synced.load(Ordering::Relaxed) {
            return Err("the watches are not synced yet".into());
        }
        let holds = self.engine.gate.holds();
        let unready = holds
            .iter()
            .find(|(hold, _)| matches!(hold, WriteBan::Blind(_) | WriteBan::Stopping))
            .map(|(_, reason)| reason.clone());
        unready.map_or(Ok(()), Err)
    }

    fn report(&self) -> EngineReport {
        let engine = &self.engine;
        let mut handles = engine.index.directory.all();
        handles.sort_by(|a, b| a.id.cmp(&b.id));
        let holds = engine.gate.holds();
        let holding = holds
            .iter()
            .find(|(hold, _)| **hold != WriteBan::Standby)
            .map(|(_, reason)| reason.clone());
        let cluster = engine.cluster.snapshot();
        let served = |handle: &Arc<Handle>| Served {
            report: report_of(handle),
            stored: Some(handle.resource.load_full()),
            tenant: handle
                .id
                .namespace()
                .and_then(|home| cluster.tenant_of(home))
                .cloned(),
            is_stuck: self.is_stuck(handle),
        };
        EngineReport {
            leader: engine.gate.is_leader(),
            holding,
            deleted: engine.deleted.report(&engine.index.directory),
            started: engine.started,
            budgets: engine.budgets.report(),
            workers: engine.pool.size(),
            workers_busy: engine.pool.busy(),
            watches: engine.feeds.report(),
            source_clusters: engine.sources.report(),
            resources: handles.iter().map(served).collect(),
        }
    }
}
