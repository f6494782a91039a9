use std::collections::HashSet;
use std::time::Instant;

use e2e::prelude::*;

use super::{Bench, restore};
use crate::bare::BareLoop;
use crate::fleet::{self, Fleet, NAMESPACES_PER_TENANT, SOURCES};
use crate::observer::{Observer, STALL};
use crate::report::{Section, Target};
use crate::run::{BARE, OURS};

const TENANTS: usize = 100;
const WORK: &str = "from start to every resource Ready";

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let count = bench.options.resources;
    section.title = format!("{count} resources of {NAMESPACES_PER_TENANT} replicas each");
    let fleet = Fleet::of(TENANTS.min(count) * NAMESPACES_PER_TENANT);
    let plane = bench.plane(fleet).await;
    plane
        .admin
        .create_all((0..count).map(|index| fleet.secret(SOURCES, index, 1)))
        .await;
    plane.admin.create_all((0..count).map(resource)).await;
    let snapshot = plane.into_snapshot();

    let in_flight = bench.best_in_flight().await;
    for _ in 0..bench.options.repeats {
        let plane = restore(&snapshot).await;
        let bare = BareLoop::new(&plane, in_flight);
        let work = bare.each(count, async |index| serve(&bare.api, fleet, index).await);
        let (bare_seconds, ()) = time(&plane.admin, count, work).await;
        section.record(WORK, BARE, "s", bare_seconds);
        drop(plane);

        let plane = restore(&snapshot).await;
        let command = bench.controller(&plane, &plane.unaudited_token);
        let (seconds, controller) = time(&plane.admin, count, async { command.spawn() }).await;
        section.record(WORK, OURS, "s", seconds);
        if let Some(mib) = controller.peak_memory_mib() {
            section.record("peak memory", OURS, "MiB", mib);
        }
        eprintln!("{BARE}: {bare_seconds:.2} s, {OURS}: {seconds:.2} s");
    }
    section.compare(WORK, [OURS, BARE], Target::AtMost(1.6));
}

/// Each has a source of its own, and one tenant.
fn resource(index: usize) -> Value {
    let source = format!("{SOURCES}/{}", fleet::secret_name(index));
    let spec = json!({
        "tenantSelector": {"matchLabels": {"tenant": fleet::tenant_name(index % TENANTS)}},
        "resources": [copy_of(SECRET, &source)],
    });
    object(
        GLOBAL_TENANT_RESOURCE,
        &resource_name(index),
        json!({"spec": spec}),
    )
}

fn resource_name(index: usize) -> String {
    format!("resource-{index}")
}

/// The writes that one resource needs: the finalizer, the replicas and the status.
async fn serve(api: &Client, fleet: Fleet, index: usize) {
    let (name, tenant) = (resource_name(index), index % TENANTS);
    let finalizer = json!({"metadata": {"finalizers": [FINALIZER]}});
    api.patch(GLOBAL_TENANT_RESOURCE, &name, &finalizer).await;
    let mut entries = Vec::new();
    for offset in 0..NAMESPACES_PER_TENANT {
        let namespace = fleet::namespace_name(tenant * NAMESPACES_PER_TENANT + offset);
        api.apply(&fleet.secret(&namespace, index, 1)).await;
        entries.push(json!({
            "version": "v1", "kind": "Secret", "namespace": namespace,
            "name": fleet::secret_name(index), "tenant": fleet::tenant_name(tenant),
            "origin": "replica", "status": {"type": "Ready", "status": "True", "created": true},
        }));
    }
    let ready = json!({
        "type": "Ready", "status": "True", "reason": "Succeeded", "message": "reconciled",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let status = json!({"status": {
        "observedGeneration": 1, "size": entries.len(), "processedItems": entries,
        "selectedTenants": [fleet::tenant_name(tenant)], "conditions": [ready],
    }});
    api.patch_status(GLOBAL_TENANT_RESOURCE, &name, &status)
        .await;
}

/// Seconds from starting `work` until every replica is seen and every resource is Ready.
async fn time<T>(api: &Client, count: usize, work: impl Future<Output = T>) -> (f64, T) {
    let mut observer = Observer::start(api).await;
    let mut resources = api.watch(&GLOBAL_TENANT_RESOURCE.all()).await;
    let all_ready = async {
        let mut ready = HashSet::new();
        loop {
            let event = resources
                .next_within(STALL)
                .await
                .expect("some resources are not Ready");
            match condition(&event.object, "Ready")["status"] == "True" {
                true => ready.insert(key_of(&event.object)),
                false => ready.remove(&key_of(&event.object)),
            };
            if ready.len() == count {
                return event.seen;
            }
        }
    };
    let start = Instant::now();
    let (output, replicated, ready) = tokio::join!(
        work,
        observer.all_at(1, count * NAMESPACES_PER_TENANT),
        all_ready
    );
    ((replicated.max(ready) - start).as_secs_f64(), output)
}
