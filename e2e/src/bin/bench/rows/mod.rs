//! The rows of the table, and the set-up that they share.

mod builds;
mod burst;
mod commands;
mod fan_out;
mod growth;
mod hub;
mod large;
mod latency;
mod limited;
mod many;
mod memory;
mod neighbours;
mod pods;
mod rollout;
mod sweep;

use std::collections::hash_map::{Entry, HashMap};

use anyhow::{Result, ensure};
use e2e::capsule::{Capsule, TUNED};
use e2e::kubernetes_replicator;
use e2e::prelude::*;
use e2e::process::Scratch;

use crate::bare::BareLoop;
use crate::fleet::Fleet;
use crate::options::{Options, Row};
use crate::report::Section;
use crate::run::{Contender, Run, settle};

/// Begins the names of the bare loops that show what our marks and watch cost.
pub const WITH_MARKS: &str = "bare, marks";

pub struct Bench<'a> {
    options: &'a Options,
    peer: Option<Capsule>,
    /// etcd's data for a fleet, by its number of namespaces: copying it beats creating them again.
    snapshots: HashMap<usize, Scratch>,
    /// The same with the peer's CRDs, after its Tenant controller has done its work.
    peer_snapshot: Option<Scratch>,
    best_in_flight: Option<usize>,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        for path in [
            &options.peer,
            &options.peer_crds,
            &options.kubernetes_replicator,
        ]
        .into_iter()
        .flatten()
        .chain(&options.builds)
        {
            ensure!(path.exists(), "{} does not exist", path.display());
        }
        let peer = options.peer.clone().zip(options.peer_crds.clone());
        Ok(Self {
            options,
            peer: peer.map(|(binary, crds)| Capsule { binary, crds }),
            snapshots: HashMap::new(),
            peer_snapshot: None,
            best_in_flight: None,
        })
    }

    /// `None` for a row that cannot run.
    pub async fn measure(&mut self, row: Row) -> Option<Section> {
        if self.peer.is_none() && matches!(row, Row::FanOut | Row::PeerDefaults) {
            eprintln!("Capsule is not measured: set CAPSULE_BINARY and CAPSULE_CRDS.");
        }
        if self.options.kubernetes_replicator.is_none() && row == Row::FanOut {
            eprintln!("kubernetes-replicator is not measured: set KUBERNETES_REPLICATOR_BINARY.");
        }
        let mut section = Section::new(row.name());
        match row {
            Row::FanOut => fan_out::measure(self, &mut section).await,
            Row::PeerDefaults => fan_out::measure_peer_defaults(self, &mut section).await,
            Row::Latency => latency::measure(self, &mut section).await,
            Row::Builds => builds::measure(self, &mut section).await,
            Row::Burst => burst::measure(self, &mut section).await,
            Row::Memory => memory::measure(self, &mut section).await,
            Row::Many => many::measure(self, &mut section).await,
            Row::Neighbours => neighbours::measure(self, &mut section).await,
            Row::Growth => growth::measure(self, &mut section).await,
            Row::Commands => commands::measure(self, &mut section).await,
            Row::Pods => pods::measure(self, &mut section).await,
            Row::Rollout => rollout::measure(self, &mut section).await,
            Row::Limited => limited::measure(self, &mut section).await,
            Row::Hub => hub::measure(self, &mut section).await,
            Row::Large => large::measure(self, &mut section).await,
            Row::Sweep => sweep::measure(self, &mut section).await,
        }
        (!section.figures.is_empty()).then_some(section)
    }

    /// A fresh control plane with the fleet's tenants and namespaces.
    async fn plane(&mut self, fleet: Fleet) -> ControlPlane {
        if let Entry::Vacant(vacant) = self.snapshots.entry(fleet.namespaces) {
            let plane = ControlPlane::start().await;
            fleet.create_namespaces(&plane.admin).await;
            vacant.insert(plane.into_snapshot());
        }
        restore(&self.snapshots[&fleet.namespaces]).await
    }

    fn controller(&self, plane: &ControlPlane, token: &str) -> ControllerCommand {
        ControllerCommand::new(&plane.kubeconfig(token)).args(&self.options.flags)
    }

    async fn ours(&mut self, fleet: Fleet) -> Run {
        let plane = self.plane(fleet).await;
        let controller = self
            .controller(&plane, &plane.unaudited_token)
            .start()
            .await;
        Run::new(plane, fleet, Contender::Ours(controller)).await
    }

    async fn bare(&mut self, fleet: Fleet) -> Run {
        let in_flight = self.best_in_flight().await;
        self.bare_with(fleet, in_flight).await
    }

    async fn bare_with(&mut self, fleet: Fleet, in_flight: usize) -> Run {
        let plane = self.plane(fleet).await;
        let bare = BareLoop::new(&plane, in_flight);
        Run::new(plane, fleet, Contender::Bare(bare)).await
    }

    async fn best_in_flight(&mut self) -> usize {
        let options = self.options;
        match (self.best_in_flight, &options.bare_in_flight[..]) {
            (Some(best), _) | (None, &[best]) => return best,
            _ => {}
        }
        let mut trials: Vec<_> = options.bare_in_flight.iter().map(|&n| (0.0, n)).collect();
        let fleet = Fleet::of(options.namespaces);
        let mut run = self.bare_with(fleet, trials[0].1).await;
        run.fan_out().await;
        // Several rounds, in turns: one lucky trial would hand us a slow baseline.
        for _ in 0..options.repeats {
            for (seconds, in_flight) in &mut trials {
                if let Contender::Bare(bare) = &mut run.contender {
                    bare.in_flight = *in_flight;
                }
                *seconds += run.rotate().await;
            }
        }
        for (seconds, in_flight) in &trials {
            let mean = seconds / options.repeats as f64;
            eprintln!("bare loop with {in_flight} in flight: {mean:.2} s");
        }
        trials.sort_by(|a, b| a.0.total_cmp(&b.0));
        *self.best_in_flight.insert(trials[0].1)
    }

    /// The peer on the fan-out row's fleet, if there is one.
    async fn peer(&mut self, flags: &[&str]) -> Option<Run> {
        let (peer, fleet) = (self.peer.as_ref()?, Fleet::of(self.options.namespaces));
        if self.peer_snapshot.is_none() {
            let crds = std::slice::from_ref(&peer.crds);
            let plane = ControlPlane::builder().crds(crds).start().await;
            fleet.create_namespaces(&plane.admin).await;
            let running = peer.start(&plane, &plane.unaudited_token, TUNED).await;
            settle(&plane).await;
            drop(running);
            self.peer_snapshot = Some(plane.into_snapshot());
        }
        let plane = restore(self.peer_snapshot.as_ref()?).await;
        let running = peer.start(&plane, &plane.unaudited_token, flags).await;
        Some(Run::new(plane, fleet, Contender::Peer(running)).await)
    }

    /// kubernetes-replicator on the fan-out row's fleet, if there is one.
    async fn replicator(&mut self) -> Option<Run> {
        let options = self.options;
        let binary = options.kubernetes_replicator.as_ref()?;
        let fleet = Fleet::of(options.namespaces);
        let plane = self.plane(fleet).await;
        let running = kubernetes_replicator::start(binary, &plane, &plane.unaudited_token).await;
        Some(Run::new(plane, fleet, Contender::Replicator(running)).await)
    }
}

async fn restore(snapshot: &Scratch) -> ControlPlane {
    let plane = ControlPlane::builder()
        .crds(&[])
        .restoring(snapshot)
        .start()
        .await;
    // The server fills its cache of a custom kind on first use, which is no contender's fault.
    for kind in [TENANT, GLOBAL_TENANT_RESOURCE, TENANT_RESOURCE] {
        plane.admin.watch(&kind.all()).await;
    }
    plane
}
