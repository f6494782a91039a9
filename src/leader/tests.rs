use std::{future::pending, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::StdRng};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Election,
    candidate::{LEASE_DURATION, TERM},
    store::{LeaseStore, StoreError},
};

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A Lease behind compare-and-swap.
#[derive(Clone, Default)]
struct Server(Arc<Mutex<(Option<Lease>, u64)>>);

impl Server {
    fn lease(&self) -> Option<Lease> {
        self.0.lock().0.clone()
    }

    fn swap(&self, mut lease: Lease) -> Result<Lease, StoreError> {
        let (stored, version) = &mut *self.0.lock();
        let current = stored.as_ref().map(|lease| &lease.metadata);
        if current.and_then(|meta| meta.resource_version.as_ref())
            != lease.metadata.resource_version.as_ref()
        {
            return Err(StoreError::Outdated);
        }
        *version += 1;
        lease.metadata.resource_version = Some(version.to_string());
        Ok(stored.insert(lease).clone())
    }

    fn hand_to_stranger(&self, renewed: Timestamp) {
        let mut lease = self.lease().unwrap_or_default();
        lease.spec = Some(LeaseSpec {
            holder_identity: Some("stranger".into()),
            lease_duration_seconds: Some(15),
            renew_time: Some(MicroTime(renewed)),
            ..LeaseSpec::default()
        });
        self.swap(lease).unwrap();
    }

    fn join(&self, name: &str) -> Peer {
        let link = Arc::new(Mutex::new(Link::Sound));
        let store = Connection(self.clone(), link.clone());
        let election = Election::with_store(store, name.into());
        Peer { election, link }
    }

    async fn leader_and_standby(&self) -> (Peer, Peer) {
        let leader = self.join("first");
        leader.leads_within(seconds(1)).await;
        let standby = self.join("second");
        sleep(Duration::from_millis(4500)).await;
        (leader, standby)
    }
}

#[derive(Clone, Copy)]
enum Link {
    Sound,
    Silent,
    Failing,
    LosesWriteReplies,
    SlowReplies(Duration),
    SlowRequests(Duration),
}

struct Connection(Server, Arc<Mutex<Link>>);

impl Connection {
    async fn call<T>(
        &self,
        writes: bool,
        request: impl FnOnce(&Server) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let link = *self.1.lock();
        match link {
            Link::Silent => pending().await,
            Link::Failing => return Err(StoreError::Failed("connection refused".into())),
            Link::SlowRequests(delay) => sleep(delay).await,
            _ => {}
        }
        let reply = request(&self.0);
        match link {
            Link::LosesWriteReplies if writes => pending().await,
            Link::SlowReplies(delay) => sleep(delay).await,
            _ => {}
        }
        reply
    }
}

impl LeaseStore for Connection {
    async fn read(&self) -> Result<Option<Lease>, StoreError> {
        self.call(false, |server| Ok(server.lease())).await
    }

    async fn write(&self, lease: Lease) -> Result<Lease, StoreError> {
        self.call(true, |server| server.swap(lease)).await
    }
}

struct Peer {
    election: Election,
    link: Arc<Mutex<Link>>,
}

impl Peer {
    fn set_link(&self, link: Link) {
        *self.link.lock() = link;
    }

    fn deadline(&self) -> Option<Instant> {
        *self.election.term().borrow()
    }

    async fn becomes(&self, leading: bool, limit: Duration) -> bool {
        let mut term = self.election.term();
        let change = term.wait_for(|term| term.is_some() == leading);
        timeout(limit, change).await.is_ok()
    }

    async fn leads_within(&self, limit: Duration) {
        assert!(self.becomes(true, limit).await, "no term in {limit:?}");
    }

    async fn keeps_leading_for(&self, span: Duration) {
        assert!(!self.becomes(false, span).await, "the term ended");
    }

    async fn stands_by_for(&self, span: Duration) {
        assert!(!self.becomes(true, span).await, "a term began");
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_renews_is_never_replaced() {
    let (leader, standby) = Server::default().leader_and_standby().await;
    tokio::join!(
        leader.keeps_leading_for(seconds(300)),
        standby.stands_by_for(seconds(300))
    );
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_renew_stops_well_before_the_standby_starts() {
    for fault in [Link::Silent, Link::Failing] {
        let (leader, standby) = Server::default().leader_and_standby().await;
        leader.set_link(fault);
        let (cut, deadline) = (Instant::now(), leader.deadline().unwrap());

        assert!(leader.becomes(false, TERM).await);
        assert_eq!(Instant::now(), deadline);
        standby.leads_within(seconds(20)).await;
        assert!(deadline.elapsed() >= LEASE_DURATION - TERM);
        assert!(cut.elapsed() <= seconds(17));
    }
}

#[tokio::test(start_paused = true)]
async fn a_term_counts_from_when_the_renewal_was_sent() {
    let peer = Server::default().join("slow");
    peer.set_link(Link::SlowReplies(seconds(3)));
    peer.leads_within(seconds(7)).await;
    assert_eq!(peer.deadline(), Some(Instant::now() - seconds(3) + TERM));
}

#[tokio::test(start_paused = true)]
async fn one_lost_reply_does_not_end_a_term() {
    let (leader, _standby) = Server::default().leader_and_standby().await;
    leader.set_link(Link::LosesWriteReplies);
    leader.keeps_leading_for(seconds(2)).await;
    leader.set_link(Link::Sound);
    leader.keeps_leading_for(seconds(60)).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_was_cut_off_campaigns_again() {
    let peer = Server::default().join("only");
    peer.leads_within(seconds(1)).await;
    peer.set_link(Link::Failing);
    assert!(peer.becomes(false, TERM + seconds(1)).await);
    peer.set_link(Link::Sound);
    peer.leads_within(seconds(2)).await;
}

#[tokio::test(start_paused = true)]
async fn resigning_hands_over_within_two_seconds() {
    let (leader, standby) = Server::default().leader_and_standby().await;
    let term = leader.election.term();
    leader.election.resign().await;
    assert_eq!(*term.borrow(), None);
    standby.leads_within(seconds(2)).await;
}

#[tokio::test(start_paused = true)]
async fn a_standby_that_resigns_leaves_the_lease_alone() {
    let server = Server::default();
    let (_leader, standby) = server.leader_and_standby().await;
    let before = server.lease();
    standby.election.resign().await;
    assert_eq!(server.lease(), before);
}

#[tokio::test(start_paused = true)]
async fn resigning_does_not_hang_on_a_silent_server() {
    let (leader, _standby) = Server::default().leader_and_standby().await;
    leader.set_link(Link::Silent);
    timeout(seconds(3), leader.election.resign()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_times_written_in_a_lease_do_not_decide_when_it_expires() {
    for renewed in [Timestamp::UNIX_EPOCH, Timestamp::MAX] {
        let server = Server::default();
        server.hand_to_stranger(renewed);
        let peer = server.join("newcomer");
        peer.stands_by_for(LEASE_DURATION - seconds(1)).await;
        peer.leads_within(seconds(3)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_stops_as_soon_as_it_sees_another_holder() {
    let server = Server::default();
    let (leader, _standby) = server.leader_and_standby().await;
    server.hand_to_stranger(Timestamp::now());
    assert!(leader.becomes(false, seconds(4)).await);
    let holder = server.lease().unwrap().spec.unwrap().holder_identity;
    assert_eq!(holder.as_deref(), Some("stranger"));
}

#[tokio::test(start_paused = true)]
async fn deleting_the_lease_does_not_make_a_second_leader() {
    let server = Server::default();
    let (leader, standby) = server.leader_and_standby().await;
    server.0.lock().0 = None;
    tokio::join!(
        leader.keeps_leading_for(seconds(60)),
        standby.stands_by_for(seconds(60))
    );
}

#[tokio::test(start_paused = true)]
async fn terms_never_overlap_whatever_the_network_does() {
    let mut handovers = 0;
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let server = Server::default();
        let peers = ["a", "b", "c"].map(|name| server.join(name));
        let mut last: Option<(usize, Instant)> = None;
        for _ in 0..2400 {
            if random.random_ratio(1, 20) {
                let delay = Duration::from_millis(random.random_range(0..6000));
                let links = [
                    Link::Sound,
                    Link::Sound,
                    Link::Silent,
                    Link::Failing,
                    Link::LosesWriteReplies,
                    Link::SlowReplies(delay),
                    Link::SlowRequests(delay),
                ];
                peers[random.random_range(0..peers.len())]
                    .set_link(links[random.random_range(0..links.len())]);
            }
            sleep(Duration::from_millis(250)).await;
            for (index, peer) in peers.iter().enumerate() {
                let Some(deadline) = peer.deadline() else {
                    continue;
                };
                if let Some((_, ended)) = last.filter(|(leader, _)| *leader != index) {
                    assert!(ended.elapsed() >= LEASE_DURATION - TERM, "seed {seed}");
                    handovers += 1;
                }
                last = Some((index, deadline));
            }
        }
    }
    assert!(handovers > 50, "only {handovers} handovers were exercised");
}
