//! Single small changes, timed from the server's acknowledgement to the last Secret being seen.

use std::time::Instant;

use e2e::prelude::*;
use futures::future::join_all;

use crate::bare::BareLoop;
use crate::fleet::{self, Fleet, REVISION};
use crate::observer::{STALL, revision_of};
use crate::report::{Section, Target, percentile};
use crate::run::{BARE, OURS, Run};

const NEW_NAMESPACE: &str = "new namespace";
const DRIFT: &str = "repaired drift";
const PAUSE: Duration = Duration::from_millis(20);
const SMALL_RESOURCE: usize = 5;

pub struct Prober {
    api: Client,
    fleet: Fleet,
    revision: u64,
    tenant: Value,
}

impl Prober {
    pub async fn new(run: &Run) -> Self {
        let api = run.plane.admin.clone();
        let tenant = api.get(TENANT, &fleet::tenant_name(0)).await;
        Self {
            api,
            fleet: run.fleet,
            revision: run.revision,
            tenant: tenant.expect("the fleet has a tenant"),
        }
    }

    pub async fn new_namespace(&self, name: &str) -> f64 {
        let namespace = tenant_namespace(name, &self.tenant);
        self.time(
            name,
            self.fleet.secrets,
            self.api.create(&namespace),
            async {},
        )
        .await
    }

    /// A new resource of five Secrets, for the tenant `small`.
    pub async fn small_resource(&self, index: usize) -> f64 {
        let items = (0..SMALL_RESOURCE).map(|item| {
            self.fleet
                .secret("small-0", index * SMALL_RESOURCE + item, self.revision)
        });
        let resource = global_resource("small", json!([raw_items(&items.collect::<Vec<_>>())]));
        let resource = merged(
            resource,
            json!({"metadata": {"name": format!("small-{index}")}}),
        );
        self.time(
            "small-0",
            SMALL_RESOURCE,
            self.api.create(&resource),
            async {},
        )
        .await
    }

    /// An edit of a TenantResource of one Secret, in the tenant `small`.
    pub async fn tenant_write(&self, index: usize) -> f64 {
        let item = labelled(
            self.fleet.secret("small-0", 0, self.revision),
            json!({"edit": index.to_string()}),
        );
        let resource = tenant_resource("small-0/small", json!([raw_items(&[item])]));
        self.time("small-0", 1, self.api.apply(&resource), async {})
            .await
    }

    async fn bare_namespace(&self, name: &str, bare: &BareLoop) -> f64 {
        let applies = (0..self.fleet.secrets).map(async |index| {
            bare.api
                .apply(&self.fleet.secret(name, index, self.revision))
                .await;
        });
        let namespace = namespace(name);
        self.time(
            name,
            self.fleet.secrets,
            self.api.create(&namespace),
            join_all(applies),
        )
        .await
    }

    /// Edits one Secret, which `bare` repairs if it is given, and the controller otherwise.
    async fn drift(&self, namespace: &str, bare: Option<&BareLoop>) -> f64 {
        let intact = self.fleet.secret(namespace, 0, self.revision);
        let key = key_of(&intact);
        let edit = json!({"metadata": {"annotations": {REVISION: "0"}}, "data": {"token": ""}});
        let repair = async {
            if let Some(bare) = bare {
                bare.api.apply(&intact).await;
            }
        };
        self.time(namespace, 1, self.api.patch(SECRET, &key, &edit), repair)
            .await
    }

    /// Milliseconds from the end of `change` until `count` current Secrets are seen in `namespace`.
    async fn time(
        &self,
        namespace: &str,
        count: usize,
        change: impl Future,
        response: impl Future,
    ) -> f64 {
        let mut watch = self
            .api
            .watch(&SECRET.within(namespace).metadata_only())
            .await;
        change.await;
        let start = Instant::now();
        response.await;
        let mut arrived = 0;
        loop {
            let event = watch
                .next_within(STALL)
                .await
                .expect("the change was not served");
            arrived += usize::from(revision_of(&event) == Some(self.revision));
            if arrived == count {
                return event.seen.saturating_duration_since(start).as_secs_f64() * 1000.0;
            }
        }
    }
}

/// New namespaces and drift while nothing else happens. The bare applies go first, so that they
/// do not pay for the controller's status writes.
pub async fn measure_quiet(run: &Run, samples: usize, section: &mut Section) {
    let (prober, bare) = (Prober::new(run).await, BareLoop::new(&run.plane, 1));
    let bare_name = |index| format!("bare-{index}");
    let times = series(samples, async |i| {
        prober.bare_namespace(&bare_name(i), &bare).await
    })
    .await;
    record(section, NEW_NAMESPACE, BARE, &times);
    let times = series(samples, async |i| {
        prober.drift(&bare_name(i), Some(&bare)).await
    })
    .await;
    record(section, DRIFT, BARE, &times);
    measure_controller(run, samples, OURS, section).await;
}

/// The controller's half of `measure_quiet`.
pub async fn measure_controller(run: &Run, samples: usize, subject: &str, section: &mut Section) {
    let prober = Prober::new(run).await;
    let target = |index| fleet::namespace_name(index % run.fleet.namespaces);
    let times = series(samples, async |i| prober.drift(&target(i), None).await).await;
    record(section, DRIFT, subject, &times);
    let times = series(samples, async |i| {
        prober.new_namespace(&format!("quiet-{i}")).await
    })
    .await;
    record(section, NEW_NAMESPACE, subject, &times);
}

/// Adds the ratios, once every run is recorded.
pub fn compare_quiet(section: &mut Section) {
    for work in [NEW_NAMESPACE, DRIFT] {
        section.compare(&format!("{work}, p50"), [OURS, BARE], Target::AtMost(2.0));
        section.compare(&format!("{work}, p99"), [OURS, BARE], Target::AtMost(5.0));
    }
}

pub async fn series(samples: usize, probe: impl AsyncFn(usize) -> f64) -> Vec<f64> {
    let mut times = Vec::new();
    for index in 0..samples {
        tokio::time::sleep(PAUSE).await;
        times.push(probe(index).await);
    }
    times
}

pub fn record(section: &mut Section, work: &str, subject: &str, times: &[f64]) {
    for (name, rank) in [("p50", 0.5), ("p99", 0.99)] {
        section.record(
            &format!("{work}, {name}"),
            subject,
            "ms",
            percentile(times, rank),
        );
    }
}
