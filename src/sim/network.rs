//! The server, and everything between it and a controller: latency, lags, refusals and outages.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use fake_apiserver::{Key, Reply, Server, Watch};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use super::{
    invariants::Monitor,
    random::Random,
    registry::Registry,
    request::{AT_HUB, Process, Record, Request},
    seam::{self, Body, Transport},
};

/// The server's clock at the start of every history. It is in the past, because `plan` dates a
/// new resource by the real clock.
fn epoch() -> jiff::Timestamp {
    jiff::Timestamp::constant(1_700_000_000, 0)
}

#[derive(Clone)]
pub struct Network(Arc<Mutex<Cluster>>);

pub struct Cluster {
    pub server: Server,
    /// The replicas that a webhook refuses.
    pub refused: BTreeSet<Key>,
    pub registry: Registry,
    /// How far the server's clock is ahead of the controllers'.
    pub skipped_seconds: i64,
    pub faults: Faults,
    pub monitor: Monitor,
    pub trace: Vec<Record>,
    pub started: Instant,
    random: Random,
    /// Counts the times that all connections were broken.
    breaks: u64,
    /// Wakes its waiters in the order in which they came.
    pub changed: Arc<Notify>,
}

#[derive(Default)]
pub struct Faults {
    /// By plural, until when its watches deliver nothing.
    pub lags: BTreeMap<&'static str, Instant>,
    /// Until when a process reaches nothing. [`AT_HUB`] is for all, in the other cluster.
    pub cut_off: BTreeMap<Process, Instant>,
    pub killed: BTreeSet<Process>,
    /// This process reaches everything but the Lease.
    pub no_lease: Option<Process>,

    pub slow_reads: Duration,
    pub lost_replies: u32,
    pub errors: u32,
}

struct Stream {
    network: Network,
    process: Process,
    plural: String,
    watch: Watch,
    breaks: u64,
    ends: Instant,
}

impl Cluster {
    pub fn handle(&mut self, request: &http::Request<Vec<u8>>) -> Reply {
        let now = epoch()
            + jiff::SignedDuration::from_secs(self.skipped_seconds)
            + self.started.elapsed();
        let revision = self.server.revision();
        let reply = self.server.handle(request, now);
        if self.server.revision() != revision {
            self.changed.notify_waiters();
        }
        reply
    }

    pub fn break_watches(&mut self) {
        self.breaks += 1;
        self.changed.notify_waiters();
    }

    fn reaches(&self, process: Process) -> Result<(), String> {
        let cut_off = self
            .faults
            .cut_off
            .get(&process.min(AT_HUB))
            .is_some_and(|until| Instant::now() < *until);
        if cut_off || self.faults.killed.contains(&process) {
            Err("connection refused".into())
        } else {
            Ok(())
        }
    }

    fn latency(&mut self) -> Duration {
        let most = self.random.pick(&[3, 3, 3, 3, 3, 3, 3, 20]);
        Duration::from_millis(1 + self.random.below(most))
    }

    pub fn record(&mut self, process: Process, request: &Request, code: u16) {
        let (method, uri) = (request.http.method().clone(), request.uri().to_owned());
        self.trace.push(Record {
            at: self.started.elapsed(),
            process,
            method,
            uri,
            code,
        });
    }

    /// The refusal quotes the request, as a careless webhook's would.
    fn admit(&mut self, request: &Request) -> Reply {
        let refused = request
            .replica
            .as_ref()
            .is_some_and(|key| self.refused.contains(key));
        match refused && request.claimant().is_some() {
            true => failure(
                403,
                "Forbidden",
                &format!(
                    "admission webhook \"policy\" denied the request: {}",
                    request.body["data"]
                ),
            ),
            false => self.handle(&request.http),
        }
    }

    fn answer(&mut self, process: Process, request: &Request) -> Result<Reply, String> {
        let revision = self.server.revision();
        let fails = match &*request.plural {
            "leases" => self.faults.no_lease == Some(process),
            _ => spend(&mut self.faults.errors),
        };
        let reply = if fails {
            failure(500, "InternalError", "etcd is unavailable")
        } else {
            self.admit(request)
        };
        self.record(process, request, reply.code);
        self.monitor
            .handled(process, request, &self.server, revision);
        match request.is_write() && spend(&mut self.faults.lost_replies) {
            true => Err("connection reset".into()),
            false => Ok(reply),
        }
    }
}

impl Network {
    pub fn registries(&self) -> seam::Registries {
        let network = self.clone();
        Arc::new(move |check| {
            let registry = &mut network.lock().registry;
            let pull = registry.answer(&check.content.logins()[0].password);
            let latency = sleep(registry.latency);
            Box::pin(async move {
                latency.await;
                vec![pull]
            })
        })
    }

    pub fn new(seed: u64) -> Self {
        seam::seed(seed, epoch());
        Self(Arc::new(Mutex::new(Cluster {
            server: Server::new(),
            refused: BTreeSet::new(),
            registry: Registry::default(),
            skipped_seconds: 0,
            faults: Faults::default(),
            monitor: Monitor::default(),
            trace: Vec::new(),
            started: Instant::now(),
            random: Random::new(seed),
            breaks: 0,
            changed: Arc::default(),
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock()
    }

    pub fn transport(&self, process: Process) -> Transport {
        let network = self.clone();
        seam::transport(move |request| network.clone().carry(process, Request::new(request)))
    }

    /// For a command: without delays or faults, and unchecked.
    pub fn direct_transport(&self) -> Transport {
        let network = self.clone();
        seam::transport(move |request| {
            std::future::ready(Ok(whole(network.lock().admit(&Request::new(request)))))
        })
    }

    async fn carry(
        self,
        process: Process,
        request: Request,
    ) -> Result<http::Response<Body>, String> {
        let watches = request.parameter("watch").is_some();
        let (there, back) = {
            let mut cluster = self.lock();
            cluster.monitor.sent(process, &request);
            let reads = request.http.method() == "GET"
                && !watches
                && ["secrets", "configmaps"].contains(&&*request.plural);
            let slowness = if reads {
                cluster.faults.slow_reads
            } else {
                Duration::ZERO
            };
            (cluster.latency(), cluster.latency() + slowness)
        };
        sleep(there).await;
        self.lock().reaches(process)?;
        if watches {
            return Ok(self.open_watch(process, request));
        }
        let reply = self.lock().answer(process, &request);
        sleep(back).await;
        let reply = reply?;
        // A list of metadata only measures how far the watch has got.
        let is_whole = !request.http.headers().get("accept").is_some_and(|accept| {
            accept
                .to_str()
                .is_ok_and(|accept| accept.contains("Metadata"))
        });
        if request.plural == "namespaces" && request.parameter("limit").is_some() && is_whole {
            self.lock().monitor.told(process, &reply.body);
        }
        if request.plural == "namespaces" && request.parameter("limit").is_none() {
            self.lock().monitor.checked(process, &reply.body);
        }
        Ok(whole(reply))
    }

    fn open_watch(&self, process: Process, request: Request) -> http::Response<Body> {
        let mut cluster = self.lock();
        let opened = cluster.server.watch(&request.http);
        cluster.record(
            process,
            &request,
            opened.as_ref().map_or_else(|refusal| refusal.code, |_| 200),
        );
        let watch = match opened {
            Ok(watch) => watch,
            Err(refusal) => return whole(refusal),
        };
        let ends = Instant::now() + watch.timeout().unwrap_or(Duration::from_secs(1800));
        let stream = Stream {
            network: self.clone(),
            process,
            plural: request.plural,
            watch,
            breaks: cluster.breaks,
            ends,
        };
        let frames = futures::stream::try_unfold(stream, |mut stream| async {
            let line = stream.next().await?;
            Ok::<_, tower::BoxError>(line.map(|line| (Frame::data(Bytes::from(line)), stream)))
        });
        http::Response::new(StreamBody::new(frames).boxed_unsync())
    }
}

impl Stream {
    fn check(&self, cluster: &Cluster) -> Result<(), String> {
        cluster.reaches(self.process)?;
        if cluster.breaks == self.breaks {
            Ok(())
        } else {
            Err("connection reset".into())
        }
    }

    /// `None` at the watch's timeout.
    async fn next(&mut self) -> Result<Option<Vec<u8>>, String> {
        let changed = self.network.lock().changed.clone();
        let (line, latency) = loop {
            let woken = changed.notified();
            let until = {
                let mut cluster = self.network.lock();
                self.check(&cluster)?;
                let now = Instant::now();
                let lag = cluster
                    .faults
                    .lags
                    .get(&*self.plural)
                    .copied()
                    .filter(|until| now < *until);
                if now > self.ends {
                    return Ok(None);
                } else if lag.is_none() {
                    // The bookmark's own latency takes the stream past its end.
                    let line = self.watch.next_event(&cluster.server).or_else(|| {
                        (now == self.ends)
                            .then(|| self.watch.bookmark(&cluster.server))
                            .flatten()
                    });
                    if let Some(line) = line {
                        break (line, cluster.latency());
                    }
                }
                if now == self.ends {
                    return Ok(None);
                }
                lag.map_or(self.ends, |lag| lag.min(self.ends))
            };
            let _ = timeout_at(until, woken).await;
        };
        sleep(latency).await;
        let mut cluster = self.network.lock();
        self.check(&cluster)?;
        if self.plural == "namespaces" {
            cluster.monitor.told(self.process, &line);
        }
        Ok(Some(line))
    }
}

fn spend(count: &mut u32) -> bool {
    count.checked_sub(1).map(|left| *count = left).is_some()
}

fn failure(code: u16, reason: &str, message: &str) -> Reply {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message});
    Reply {
        code,
        body: status.to_string().into_bytes(),
    }
}

fn whole(reply: Reply) -> http::Response<Body> {
    let body = Full::new(Bytes::from(reply.body))
        .map_err(|never| match never {})
        .boxed_unsync();
    let response = http::Response::builder()
        .status(reply.code)
        .header("content-type", "application/json");
    response.body(body).expect("a valid response")
}
