//! One contender on one control plane, and the three things that it is timed at.

use std::time::Instant;

use e2e::capsule::RunningCapsule;
use e2e::prelude::*;
use e2e::process::Process;

use crate::bare::BareLoop;
use crate::fleet::{self, Fleet};
use crate::observer::{Observer, STALL};
use crate::report::Section;

pub const OURS: &str = "ours";
pub const BARE: &str = "bare loop";
pub const REPLICATOR: &str = "kubernetes-replicator";
pub const FAN_OUT: &str = "first fan-out";
pub const ROTATION: &str = "rotation";
pub const PRUNE: &str = "prune";

pub enum Contender {
    Bare(BareLoop),
    Ours(Controller),
    Peer(RunningCapsule),
    /// kubernetes-replicator, which has annotations on the sources in place of a resource.
    Replicator(Process),
}

pub struct Run {
    pub contender: Contender,
    pub observer: Observer,
    pub fleet: Fleet,
    pub revision: u64,
    pub plane: ControlPlane,
}

impl Run {
    pub async fn new(plane: ControlPlane, fleet: Fleet, contender: Contender) -> Self {
        fleet.write_sources(&plane.admin, 1).await;
        let observer = Observer::start(&plane.admin).await;
        settle(&plane).await;
        Self {
            contender,
            observer,
            fleet,
            revision: 1,
            plane,
        }
    }

    pub fn process(&self) -> Option<&Process> {
        match &self.contender {
            Contender::Bare(_) => None,
            Contender::Ours(controller) => Some(controller),
            Contender::Peer(capsule) => Some(capsule),
            Contender::Replicator(process) => Some(process),
        }
    }

    /// Ends our controller, to make way for another.
    pub fn stop(&mut self) {
        if let Contender::Ours(controller) = &mut self.contender {
            controller.kill();
        }
    }

    pub fn peak_memory_mib(&self) -> Option<f64> {
        self.process()?.peak_memory_mib()
    }

    /// Records how long one of the three takes, and the server's processor time for each replica.
    pub async fn record(&mut self, work: &str, subject: &str, section: &mut Section) -> f64 {
        let before = server_millis(&self.plane);
        let seconds = match work {
            FAN_OUT => self.fan_out().await,
            ROTATION => self.rotate().await,
            _ => self.prune().await,
        };
        self.record_since(before, work, subject, seconds, section);
        seconds
    }

    pub fn record_since(
        &self,
        before: f64,
        work: &str,
        subject: &str,
        seconds: f64,
        section: &mut Section,
    ) {
        let each = (server_millis(&self.plane) - before) / self.fleet.replicas() as f64;
        eprintln!("{subject}, {work}: {seconds:.2} s, {each:.2} ms of the server each");
        section.record(work, subject, "s", seconds);
        section.record(&server_share(work), subject, "ms a write", each);
    }

    /// Seconds from sending the resource to seeing its last replica.
    pub async fn fan_out(&mut self) -> f64 {
        let (api, fleet, start) = (&self.plane.admin, self.fleet, Instant::now());
        let work = async {
            match &self.contender {
                Contender::Bare(bare) => bare.apply(fleet, self.revision).await,
                Contender::Replicator(_) => fleet.push_sources(api, self.revision).await,
                _ => drop(api.apply(&fleet::resource()).await),
            }
        };
        let ((), end) = tokio::join!(work, self.observer.all_at(self.revision, fleet.replicas()));
        (end - start).as_secs_f64()
    }

    /// Seconds from changing the sources to seeing the last replica follow.
    pub async fn rotate(&mut self) -> f64 {
        self.revision += 1;
        let (api, fleet, start) = (&self.plane.admin, self.fleet, Instant::now());
        let work = async {
            match &self.contender {
                Contender::Bare(bare) => bare.apply(fleet, self.revision).await,
                Contender::Ours(_) => fleet.write_sources(api, self.revision).await,
                Contender::Replicator(_) => fleet.push_sources(api, self.revision).await,
                // Capsule does not watch sources, and its timer is not what is measured.
                Contender::Peer(_) => {
                    fleet.write_sources(api, self.revision).await;
                    let request = json!({REQUESTED_AT: jiff::Timestamp::now().to_string()});
                    let patch = json!({"metadata": {"annotations": request}});
                    api.patch(GLOBAL_TENANT_RESOURCE, "fleet", &patch).await;
                }
            }
        };
        let ((), end) = tokio::join!(work, self.observer.all_at(self.revision, fleet.replicas()));
        (end - start).as_secs_f64()
    }

    /// Seconds from deleting the resource to seeing its last replica go.
    pub async fn prune(&mut self) -> f64 {
        let start = Instant::now();
        let work = async {
            match &self.contender {
                Contender::Bare(bare) => bare.delete(self.fleet).await,
                Contender::Replicator(_) => self.fleet.delete_sources(&self.plane.admin).await,
                _ => {
                    self.plane
                        .admin
                        .delete(GLOBAL_TENANT_RESOURCE, "fleet")
                        .await
                }
            }
        };
        let ((), end) = tokio::join!(work, self.observer.all_gone());
        (end - start).as_secs_f64()
    }

    /// Lets the contender finish, and checks that the data came with the revision.
    pub async fn rest(&self) {
        let api = &self.plane.admin;
        let last = fleet::namespace_name(self.fleet.namespaces - 1);
        let replica = api
            .get(SECRET, &format!("{last}/{}", fleet::secret_name(0)))
            .await;
        let token = replica.and_then(|replica| secret_value(&replica, "token"));
        assert!(
            token == Some(self.fleet.token(self.revision)),
            "a replica has the wrong data"
        );
        if matches!(self.contender, Contender::Ours(_) | Contender::Peer(_)) {
            api.wait_ready(&fleet::resource()).await;
        }
        if self.process().is_some() {
            settle(&self.plane).await;
        }
    }
}

pub fn server_share(work: &str) -> String {
    format!("{work}, server CPU")
}

/// Milliseconds of processor time that kube-apiserver and etcd have used so far.
pub fn server_millis(plane: &ControlPlane) -> f64 {
    plane
        .cpu_time()
        .map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
}

/// The requests of the contenders so far, as the server counts them. Events are left out: those
/// about a prune go on for minutes, ten a second, beside whichever contender is next.
pub async fn requests_served(plane: &ControlPlane) -> f64 {
    let metrics = plane.admin.server_metrics().await;
    let served = |schema| {
        metrics.sum(
            "apiserver_flowcontrol_dispatched_requests_total",
            &[("flow_schema", schema)],
        )
    };
    served("service-accounts") + served(crate::installed::NAME)
        - metrics.sum(
            "apiserver_request_total",
            &[("resource", "events"), ("verb", "POST")],
        )
}

/// Waits for a second in which the contender sends nothing.
pub async fn settle(plane: &ControlPlane) {
    let mut before = requests_served(plane).await;
    eventually_within(STALL, "the contender to go quiet", async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = requests_served(plane).await;
        std::mem::replace(&mut before, now) == now
    })
    .await;
}

/// Starts our controller on replicas that exist, and waits until it has accounted for them.
pub async fn restart(command: &ControllerCommand, replicas: usize) -> Controller {
    let mut controller = command.spawn();
    eventually_within(STALL, "the restart to find every replica", async || {
        controller.assert_running();
        controller.is_ready().await && {
            let metrics = controller.metrics().await;
            metrics.sum("tenant_replicator_replicas", &[("state", "ready")]) >= replicas as f64
        }
    })
    .await;
    controller
}
