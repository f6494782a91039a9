//! One cluster with its controllers, on a paused clock. Generated and hand-written histories
//! both drive it through these methods.

use std::{collections::BTreeSet, time::Duration};

use fake_apiserver::Server;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::{
    history::{Backup, Change, Fault, Group, Id, Install, Key, Namespace, PLATFORM},
    manifests,
    network::Network,
    observe::{self, Observed},
    request::{AT_HUB, Process, Record},
    seam,
};

#[derive(Clone, Copy)]
pub struct Options {
    pub seed: u64,
    pub workers: usize,
    /// Two controllers with leader election, in place of one without.
    pub standby: bool,
    pub grace: Duration,
    /// The controller's flag. Empty for none.
    pub prune_limit: &'static str,
    /// The controller's flag.
    pub pull_secret_policy: Option<&'static str>,
    pub install: Install,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            workers: 4,
            standby: false,
            grace: Duration::from_secs(2),
            prune_limit: "",
            pull_secret_policy: None,
            install: Install::default(),
        }
    }
}

pub struct Simulation {
    pub network: Network,
    pub options: Options,
    running: Vec<(Process, JoinHandle<()>)>,
    started: Process,
    /// Until when a retry may be due.
    pub retries_until: Instant,
    saved: Option<(Server, BTreeSet<fake_apiserver::Key>)>,
}

/// Runs `history` on a runtime of its own, beginning with no controller and no tenant.
pub fn simulate<T>(options: Options, history: impl AsyncFnOnce(&mut Simulation) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();

    runtime.expect("a runtime").block_on(async {
        let network = Network::new(options.seed);
        network.lock().monitor.install = options.install;
        let mut simulation = Simulation {
            network,
            options,
            running: Vec::new(),
            started: 0,
            retries_until: Instant::now(),
            saved: None,
        };
        simulation.create_own_namespace("default");
        simulation.create_own_namespace(PLATFORM);
        history(&mut simulation).await
    })
}

impl Simulation {
    /// For a written-out history, whose requests the invariants have watched.
    #[track_caller]
    pub fn assert_no_violation(&self) {
        let violation = self.network.lock().monitor.violation.take();
        assert!(violation.is_none(), "{violation:?}");
    }

    fn create_own_namespace(&self, name: &'static str) {
        self.network.lock().put(manifests::namespace(
            name,
            Namespace {
                tenant: None,
                stage: "platform",
            },
        ));
    }

    /// Starts the controllers that are not running.
    pub fn start(&mut self) {
        let Options {
            workers,
            standby,
            grace,
            prune_limit,
            pull_secret_policy,
            install,
            ..
        } = self.options;
        self.network.lock().monitor.install = install;
        while self.running.len() <= usize::from(standby) {
            self.started += 1;
            let transport = self.network.transport(self.started);
            let hub = self.network.transport(AT_HUB + self.started);
            let registries = self.network.registries();
            let supervised = async move {
                // A controller exits if its first requests fail, and its Pod is then restarted.
                loop {
                    let options = seam::Options {
                        workers,
                        leader_elect: standby,
                        source_grace: grace,
                        registries: registries.clone(),
                        prune_limit,
                        pull_secret_policy,
                        install,
                        hub: hub.clone(),
                    };
                    let _ = seam::run_controller(transport.clone(), options).await;
                    sleep(Duration::from_millis(500)).await;
                }
            };
            self.running.push((self.started, tokio::spawn(supervised)));
        }
    }

    /// The position of the controller that leads, or else of the oldest.
    fn foremost(&self) -> Option<usize> {
        let leader = self.network.lock().monitor.leader;
        let leading = self
            .running
            .iter()
            .position(|(process, _)| Some(*process) == leader);
        leading.or((!self.running.is_empty()).then_some(0))
    }

    pub fn kill(&mut self) {
        if let Some((process, task)) = self.foremost().map(|index| self.running.remove(index)) {
            self.network
                .lock()
                .faults
                .killed
                .extend([process, AT_HUB + process]);
            task.abort();
        }
    }

    pub async fn fault(&mut self, fault: Fault) {
        let (millis, now) = (Duration::from_millis, Instant::now());
        match fault {
            Fault::Pause(duration) => sleep(millis(duration)).await,
            Fault::Kill => self.kill(),
            Fault::Start => self.start(),
            Fault::Lag(plural, duration) => drop(
                self.network
                    .lock()
                    .faults
                    .lags
                    .insert(plural, now + millis(duration)),
            ),
            Fault::SlowReads(duration) => self.network.lock().faults.slow_reads = millis(duration),
            Fault::BreakWatches => self.network.lock().break_watches(),
            Fault::Compact => {
                self.network.lock().server.compact();
                self.network.lock().break_watches();
            }
            Fault::LoseReplies(count) => self.network.lock().faults.lost_replies = count,
            Fault::Errors(count) => self.network.lock().faults.errors = count,
            Fault::HubDown(duration) => {
                let mut cluster = self.network.lock();
                cluster
                    .faults
                    .cut_off
                    .insert(AT_HUB, now + millis(duration));
                cluster.changed.notify_waiters();
            }
            Fault::Attack(count) => self.network.lock().attack(count),
            Fault::Partition(duration) => {
                let cut_off = self
                    .foremost()
                    .map(|index| (self.running[index].0, now + millis(duration)));
                self.network.lock().faults.cut_off.extend(cut_off);
            }
        }
    }

    pub async fn change(&mut self, change: &Change) {
        if let Change::RestoreBackup(backup) = change {
            return self.restore(backup).await;
        }
        let mut cluster = self.network.lock();
        match change {
            Change::SaveEtcd => {
                self.saved = Some((cluster.server.clone(), cluster.refused.clone()))
            }
            Change::RestoreEtcd => {
                (cluster.server, cluster.refused) = self.saved.take().expect("etcd was saved");
                cluster.break_watches();
                // The API servers restart, so a controller that is between two watches notices too.
                let until = Instant::now() + Duration::from_millis(100);
                let cut_off = self.running.iter().map(|(process, _)| (*process, until));
                cluster
                    .faults
                    .cut_off
                    .extend(cut_off.chain([(AT_HUB, until)]));
            }
            _ => cluster.change(change),
        }
    }

    /// The new cluster's controllers are running before the first object is back.
    async fn restore(&mut self, backup: &Backup) {
        while !self.running.is_empty() {
            self.kill();
        }
        let lost = std::mem::take(&mut self.network.lock().server);
        self.create_own_namespace("default");
        self.start();
        sleep(Duration::from_secs(2)).await;
        for (index, group) in backup.order.iter().enumerate() {
            self.network.lock().restore(
                &lost,
                |kind| group.holds(kind),
                backup.keeps_managed_fields,
            );
            let is_back = |group| backup.order[..=index].contains(&group);
            if is_back(Group::Namespaces) && is_back(Group::Resources) {
                // A TenantResource can keep off a global resource's object only once that is known.
                sleep(Duration::from_millis(100)).await;
                self.network
                    .lock()
                    .restore(&lost, |kind| kind == "TenantResource", false);
            }
            sleep(Duration::from_millis(backup.pause_ms)).await;
        }
    }

    /// Since the history began.
    pub fn now(&self) -> Duration {
        self.network.lock().started.elapsed()
    }

    pub fn object(&self, key: Key) -> Option<Observed> {
        self.network
            .lock()
            .server
            .get(&key.stored())
            .map(|object| Observed::of(object))
    }

    /// `None` while there is no verdict on the present generation.
    pub fn ready(&self, id: Id) -> Option<bool> {
        observe::ready(self.network.lock().server.get(&id.stored())?)
    }

    pub fn requests(&self, chosen: impl Fn(&Record) -> bool) -> Vec<Record> {
        self.network
            .lock()
            .trace
            .iter()
            .filter(|record| chosen(record))
            .cloned()
            .collect()
    }

    /// Lets time pass until `done`, and returns how long that took, to the next 10 ms.
    pub async fn until(&self, done: impl Fn(&Self) -> bool) -> Duration {
        let began = Instant::now();
        while !done(self) {
            assert!(
                began.elapsed() < Duration::from_secs(600),
                "it did not happen in ten minutes"
            );
            sleep(Duration::from_millis(10)).await;
        }
        began.elapsed()
    }
}
