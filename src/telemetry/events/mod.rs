//! Kubernetes Events, sent off the replication path.

mod limiter;
mod notice;

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use k8s_openapi::{
    api::core::v1::{Event, EventSource},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::{Api, api::PostParams};
use opentelemetry::{KeyValue, metrics::Counter};
use parking_lot::Mutex;
use tokio::{sync::mpsc, time::Instant};

use self::limiter::{Fingerprint, Limiter};
pub use self::notice::*;

pub const COMPONENT: &str = env!("CARGO_PKG_NAME");
/// Enough for one failure in each of a few thousand namespaces.
const QUEUE: usize = 4096;
/// The pause after each request, which is the limit for the whole process.
const SPACING: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(10);
/// The most that the API server accepts as a note.
const NOTE_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub enum Sender {
    Platform,
    Tenant,
}

impl Sender {
    /// The queues take turns, so that thousands of Events of one sort hold up no other.
    fn queue(self, notice: &Notice) -> usize {
        match (self, notice.reason) {
            (Self::Tenant, _) => 0,
            (_, REPLICAS_CHANGED) => 1,
            (_, REPLICA_REMOVED | REPLICA_DISOWNED) => 2,
            _ => 3 + usize::from(notice.related.is_some()),
        }
    }
}

#[derive(Clone)]
pub struct Events {
    queues: Vec<mpsc::Sender<Box<Notice>>>,
    limiter: Arc<Mutex<Limiter>>,
    outcomes: Outcomes,
}

impl Events {
    /// Starts the sending task, which ends with the last handle. It drops what is still queued
    /// when the process no longer `leads`.
    pub fn start(client: kube::Client, leads: impl Fn() -> bool + Send + 'static) -> Self {
        let (queues, receivers): (Vec<_>, Vec<_>) = (0..5).map(|_| mpsc::channel(QUEUE)).unzip();
        let streams = receivers
            .into_iter()
            .map(|mut queue| stream::poll_fn(move |context| queue.poll_recv(context)));
        let notices = stream::select_all(streams);
        let events = Self {
            queues,
            limiter: Arc::default(),
            outcomes: Outcomes::new(),
        };
        tokio::spawn(send_all(
            client,
            notices,
            leads,
            events.limiter.clone(),
            events.outcomes.clone(),
        ));
        events
    }

    /// Queues a notice, unless it is a repeat, its object has had too many, or the queue is full.
    /// Returns whether it was queued.
    pub fn publish(&self, sender: Sender, mut notice: Notice) -> bool {
        // Room comes first, so that a dropped notice does not suppress its own repeat.
        let Ok(room) = self.queues[sender.queue(&notice)].try_reserve() else {
            self.count_dropped();
            return false;
        };
        shorten(&mut notice.note);
        let fingerprint = Fingerprint::of(&notice);
        let admitted = self.limiter.lock().admit(fingerprint, Instant::now());
        if admitted {
            room.send(Box::new(notice));
        } else {
            self.outcomes.count("suppressed");
        }
        admitted
    }

    pub fn count_dropped(&self) {
        self.outcomes.count("dropped");
    }
}

#[derive(Clone)]
struct Outcomes(Counter<u64>);

impl Outcomes {
    fn new() -> Self {
        let counter = opentelemetry::global::meter(super::metrics::SCOPE)
            .u64_counter("tenant_replicator_events")
            .with_description("Kubernetes Events, by what became of them.")
            .build();
        Self(counter)
    }

    fn count(&self, outcome: &'static str) {
        self.0.add(1, &[KeyValue::new("outcome", outcome)]);
    }
}

async fn send_all(
    client: kube::Client,
    mut notices: impl Stream<Item = Box<Notice>> + Unpin,
    leads: impl Fn() -> bool,
    limiter: Arc<Mutex<Limiter>>,
    outcomes: Outcomes,
) {
    while let Some(notice) = notices.next().await {
        let fingerprint = Fingerprint::of(&notice);
        if !leads() {
            limiter.lock().forget(fingerprint);
            outcomes.count("dropped");
            continue;
        }
        match send(client.clone(), *notice).await {
            Ok(()) => outcomes.count("sent"),
            Err(error) => {
                tracing::debug!(%error, "cannot create an Event");
                limiter.lock().forget(fingerprint);
                outcomes.count("failed");
            }
        }
        tokio::time::sleep(SPACING).await;
    }
}

async fn send(client: kube::Client, notice: Notice) -> anyhow::Result<()> {
    let namespace = notice.regarding.namespace.as_deref();
    let namespace = namespace.filter(|it| !it.is_empty()).unwrap_or("default");
    let api = Api::<Event>::namespaced(client, namespace);
    let now = Time(crate::clock::time_of_day());
    let event = Event {
        metadata: ObjectMeta {
            name: Some(format!("{COMPONENT}.{:016x}", rand::random::<u64>())),
            ..ObjectMeta::default()
        },
        type_: Some(
            if notice.is_record() || notice.reason == REPLICATION_RECOVERED {
                "Normal"
            } else {
                "Warning"
            }
            .to_owned(),
        ),
        involved_object: notice.regarding,
        related: notice.related,
        reason: Some(notice.reason.to_owned()),
        message: Some(notice.note),
        count: Some(1),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        reporting_component: Some(COMPONENT.to_owned()),
        source: Some(EventSource {
            component: Some(COMPONENT.to_owned()),
            host: None,
        }),
        ..Event::default()
    };
    tokio::time::timeout(TIMEOUT, api.create(&PostParams::default(), &event)).await??;
    Ok(())
}

fn shorten(note: &mut String) {
    if note.len() > NOTE_BYTES {
        note.truncate(note.floor_char_boundary(NOTE_BYTES - '…'.len_utf8()));
        note.push('…');
        note.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use std::{
        convert::Infallible,
        sync::atomic::{AtomicUsize, Ordering},
    };

    use k8s_openapi::api::core::v1::ObjectReference;

    use super::*;

    #[test]
    fn a_long_note_is_cut_between_characters() {
        let mut note = "é".repeat(NOTE_BYTES);
        shorten(&mut note);
        assert!(note.len() <= NOTE_BYTES && note.ends_with("é…"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_paced_and_what_overflows_the_queue_is_dropped() {
        let requests = Arc::new(AtomicUsize::new(0));
        let counted = requests.clone();
        let echo = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            counted.fetch_add(1, Ordering::Relaxed);
            async { Ok::<_, Infallible>(http::Response::new(request.into_body())) }
        });
        let events = Events::start(kube::Client::new(echo, "default"), || true);
        for index in 0..2 * QUEUE {
            events.publish(
                Sender::Platform,
                Notice {
                    regarding: ObjectReference {
                        name: Some(index.to_string()),
                        ..ObjectReference::default()
                    },
                    related: None,
                    episode: 0,
                    reason: "Test",
                    note: String::new(),
                },
            );
        }
        tokio::time::sleep(SPACING * 19 / 2).await;
        assert_eq!(requests.load(Ordering::Relaxed), 10);
        tokio::time::sleep(Duration::from_secs(3600)).await;
        assert_eq!(requests.load(Ordering::Relaxed), QUEUE);
    }
}
