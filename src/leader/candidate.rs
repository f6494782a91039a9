//! One process's side of the election: observe, acquire, renew, release.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::store::{LeaseStore, StoreError};

/// How long a standby must see the Lease unchanged before taking it.
pub(super) const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long an accepted renewal allows writes, from when it was sent.
pub(super) const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);
/// Short enough that one unanswered renewal leaves time for another within the term.
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

type Term = watch::Sender<Option<Instant>>;

/// Somebody else's hold on the Lease, and when we first saw it in this state.
struct Rival {
    spec: LeaseSpec,
    seen: Instant,
}

impl Rival {
    fn expired(&self) -> bool {
        let stated = self.spec.lease_duration_seconds.unwrap_or(0);
        let stated = Duration::from_secs(stated.try_into().unwrap_or(0));
        self.seen.elapsed() >= stated.max(LEASE_DURATION)
    }
}

pub(super) struct Candidate<S> {
    store: S,
    identity: String,
    term: Term,
    /// The reply to our last write, which saves a read before the next one.
    written: Option<Lease>,
    rival: Option<Rival>,
    /// A lasting failure is logged once, not on every attempt.
    reported: Option<StoreError>,
}

impl<S: LeaseStore> Candidate<S> {
    pub fn new(store: S, identity: String, term: Term) -> Self {
        Self {
            store,
            identity,
            term,
            written: None,
            rival: None,
            reported: None,
        }
    }

    pub async fn run(mut self, stop: CancellationToken) {
        let term = self.term.clone();
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            () = end_overdue_terms(&term) => {}
            () = self.campaign() => {}
        }
        term.send_replace(None);
        match timeout(RELEASE_DEADLINE, self.release()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "the Lease was not released"),
            Err(_) => tracing::warn!("the Lease was not released: the server did not answer"),
        }
    }

    async fn campaign(&mut self) {
        loop {
            let started = Instant::now();
            match self.attempt().await {
                Ok(()) => self.reported = None,
                Err(StoreError::Outdated) => {}
                Err(error) => self.report(error),
            }
            match self.written {
                Some(_) => sleep_until(started + RENEW_EVERY).await,
                None => sleep(POLL_EVERY).await,
            }
        }
    }

    /// Acquires or renews the Lease, unless somebody else may still be leading.
    async fn attempt(&mut self) -> Result<(), StoreError> {
        let current = match self.written.take() {
            Some(lease) => Some(lease),
            None => in_time(self.store.read()).await?,
        };
        if let Some(lease) = &current {
            self.observe(lease);
        }
        // A Lease that was deleted is waited out like any other: its holder does not know yet.
        if self.rival.as_ref().is_some_and(|rival| !rival.expired()) {
            return Ok(());
        }

        let claim = self.claim(current);
        let sent = Instant::now();
        self.written = Some(in_time(self.store.write(claim)).await?);
        self.rival = None;
        if self.term.send_replace(Some(sent + TERM)).is_none() {
            tracing::info!(identity = self.identity, "became the leader");
        }
        Ok(())
    }

    fn observe(&mut self, lease: &Lease) {
        let Some(leader) = holder(lease).filter(|holder| *holder != self.identity) else {
            self.rival = None;
            return;
        };
        if self.term.send_if_modified(|term| term.take().is_some()) {
            tracing::warn!(leader, "stopped leading: the Lease has another holder");
        }
        let spec = lease.spec.clone().unwrap_or_default();
        let known = self.rival.as_ref().map(|rival| &rival.spec);
        if known.is_none_or(|known| known.holder_identity != spec.holder_identity) {
            tracing::info!(leader, "standing by");
        }
        if known != Some(&spec) {
            let seen = Instant::now();
            self.rival = Some(Rival { spec, seen });
        }
    }

    /// `current` with us as its holder. It keeps the resourceVersion, which guards the write.
    fn claim(&self, current: Option<Lease>) -> Lease {
        let mut lease = current.unwrap_or_default();
        let renewing = holder(&lease) == Some(&self.identity);
        let spec = lease.spec.get_or_insert_default();
        let now = MicroTime(distinct_now(spec.renew_time.as_ref()));
        if !renewing {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        lease
    }

    async fn release(&self) -> Result<(), StoreError> {
        // Always from a fresh read: a write that we abandoned may have landed, or may yet.
        while let Some(mut lease) = self.store.read().await? {
            if holder(&lease) != Some(&self.identity) {
                break;
            }
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.store.write(lease).await {
                Err(StoreError::Outdated) => {}
                outcome => return outcome.map(|_| tracing::info!("released the Lease")),
            }
        }
        Ok(())
    }

    fn report(&mut self, error: StoreError) {
        if self.reported.as_ref() == Some(&error) {
            return;
        }
        match error {
            StoreError::Refused { .. } => tracing::error!(%error, "leader election is blocked"),
            _ => tracing::warn!(%error, "leader election will try again"),
        }
        self.reported = Some(error);
    }
}

/// Runs beside the requests, so that a term ends on time even while one of them hangs.
async fn end_overdue_terms(term: &Term) {
    let mut changes = term.subscribe();
    loop {
        let deadline = *changes.borrow_and_update();
        tokio::select! {
            biased;
            _ = changes.changed() => {}
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                term.send_replace(None);
                tracing::warn!("stopped leading: the Lease could not be renewed in time");
            }
        }
    }
}

async fn in_time<T>(request: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    timeout(REQUEST_DEADLINE, request)
        .await
        .unwrap_or_else(|_| {
            Err(StoreError::Failed(format!(
                "no answer about the Lease within {REQUEST_DEADLINE:?}"
            )))
        })
}

fn holder(lease: &Lease) -> Option<&str> {
    let holder = lease.spec.as_ref()?.holder_identity.as_deref();
    holder.filter(|holder| !holder.is_empty())
}

/// Standbys tell a renewal by its time differing from the last, even if our clock stands still.
fn distinct_now(last: Option<&MicroTime>) -> Timestamp {
    let now = Timestamp::now();
    match last {
        Some(last) if last.0.as_microsecond() == now.as_microsecond() => {
            now + SignedDuration::from_micros(1)
        }
        _ => now,
    }
}
