//! A proxy between the controller and the API server that records requests and injects faults.

mod backlog;
mod rule;
mod versions;

use std::collections::BTreeSet;
use std::future::pending;
use std::ops::Range;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use bytes::Bytes;
use futures::StreamExt;
use http::{HeaderValue, Request, Version, header};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::sync::watch;

pub use self::backlog::Backlog;
use self::backlog::Dam;
use self::rule::Rule;
pub use self::rule::{Call, Fault, Injection};
use crate::control_plane::ControlPlane;
use crate::controller::ControllerCommand;
use crate::fixtures::merged;
use crate::kind::Kind;
use crate::server::{Body, Connection, Reply, Server, json_reply};
use crate::transport::Transport;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Up,
    /// Connections are closed, new ones too.
    Cut,
    /// Connections stay open and carry nothing. They do not recover when the network does.
    Silent,
}

pub struct Proxy {
    command: ControllerCommand,
    network: watch::Sender<Network>,
    relay: Arc<Relay>,
    server: Server,
}

struct Relay {
    upstream: String,
    transport: Transport,
    rules: Mutex<Vec<Weak<Rule>>>,
    dams: Mutex<Vec<Weak<Dam>>>,
    /// The plurals of the kinds whose versions are disguised.
    disguised: Mutex<Vec<String>>,
    calls: Mutex<Vec<Call>>,
    bytes_delivered: AtomicUsize,
}

impl Proxy {
    pub fn start(plane: &ControlPlane) -> Self {
        let authority = &plane.certificate.cert_pem;
        let relay = Arc::new(Relay {
            upstream: plane.url.clone(),
            transport: Transport::new(authority, false),
            rules: Mutex::default(),
            dams: Mutex::default(),
            disguised: Mutex::default(),
            calls: Mutex::default(),
            bytes_delivered: AtomicUsize::new(0),
        });
        let (network, state) = watch::channel(Network::Up);
        let shared = relay.clone();
        let server = Server::start(&plane.certificate, move |connection| {
            carry(connection, shared.clone(), state.clone())
        });
        let kubeconfig = plane.kubeconfig_for(&server.url, authority, &plane.controller_token);
        Self {
            command: ControllerCommand::new(&kubeconfig),
            network,
            relay,
            server,
        }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The controller, connected through this proxy.
    pub fn controller(&self) -> ControllerCommand {
        self.command.clone()
    }

    /// Returns once the open connections have noticed.
    pub async fn set_network(&self, network: Network) {
        self.network.send_replace(network);
        // The listener keeps one receiver, and each live connection another.
        while network != Network::Up && self.network.receiver_count() > 1 {
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
    }

    /// Applies `fault` to every request that `matches`. The oldest injection goes first.
    pub fn inject(
        &self,
        fault: Fault,
        matches: impl Fn(&Call) -> bool + Send + Sync + 'static,
    ) -> Injection {
        self.inject_at(0..usize::MAX, fault, matches)
    }

    /// Applies `fault` to some of the requests that match, which are counted from 0.
    pub fn inject_at(
        &self,
        turns: Range<usize>,
        fault: Fault,
        matches: impl Fn(&Call) -> bool + Send + Sync + 'static,
    ) -> Injection {
        let rule = Arc::new(Rule::new(fault, turns, matches));
        locked(&self.relay.rules).push(Arc::downgrade(&rule));
        Injection(rule)
    }

    /// Holds back the events of the watches that match, open ones too. Lists are not affected.
    pub fn hold_events(&self, matches: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Backlog {
        let (backlog, dam) = Backlog::new(matches);
        locked(&self.relay.dams).push(Arc::downgrade(&dam));
        backlog
    }

    /// From now on, the resource versions of this kind are not numbers.
    pub fn disguise_versions(&self, kind: Kind<'_>) {
        locked(&self.relay.disguised).push(kind.plural());
    }

    /// Answers each watch with 410 Gone until its collection has been listed again.
    pub fn expire_history(&self) -> Injection {
        let listed = Mutex::new(BTreeSet::new());
        self.inject(Fault::Gone, move |call| {
            let selectors =
                ["labelSelector", "fieldSelector"].map(|key| call.query.get(key).cloned());
            let collection = (call.path.clone(), selectors);
            if call.is_watch() {
                return !locked(&listed).contains(&collection);
            }
            locked(&listed).insert(collection);
            false
        })
    }

    /// The requests since the last call of this method, faulted ones included.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut locked(&self.relay.calls))
    }

    /// The size of all reply bodies so far.
    pub fn bytes_delivered(&self) -> usize {
        self.relay.bytes_delivered.load(SeqCst)
    }
}

async fn carry(connection: Connection, relay: Arc<Relay>, mut state: watch::Receiver<Network>) {
    let mut serving = pin!(connection.serve(move |request| relay.clone().answer(request)));
    let silent = tokio::select! {
        biased;
        network = state.wait_for(|network| *network != Network::Up) => {
            network.is_ok_and(|network| *network == Network::Silent)
        }
        () = &mut serving => false,
    };
    drop(state);
    if silent {
        pending().await
    }
}

impl Relay {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let (mut head, body) = request.into_parts();
        let call = Call::of(&head);
        let mut body = body.collect().await?.to_bytes();
        let disguised = (locked(&self.disguised).iter()).any(|plural| call.touches(plural));
        if disguised {
            versions::reveal(&mut head, &mut body)?;
        }
        let request = Request::from_parts(head, Full::new(body));
        let mut reply = self.clone().meet_fault(call.clone(), request).await?;
        if disguised {
            reply = versions::disguise(reply);
        }
        Ok(match call.is_watch() {
            true => reply.map(|events| self.behind_dams(call, events)),
            false => reply,
        })
    }

    fn behind_dams(self: Arc<Self>, call: Call, events: Body) -> Body {
        let frames = BodyStream::new(events).then(move |frame| {
            let dams: Vec<_> = (locked(&self.dams).iter().filter_map(Weak::upgrade)).collect();
            let call = call.clone();
            async move {
                for dam in dams {
                    dam.pass(&call).await;
                }
                frame
            }
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn meet_fault(self: Arc<Self>, call: Call, request: Request<Full<Bytes>>) -> Reply {
        match self.admit(call) {
            None => self.forward(request).await,
            Some(Fault::Refuse(code)) => refusal(code),
            Some(Fault::Conflict {
                group,
                plural,
                name,
            }) => conflict(group, plural, name),
            Some(Fault::Gone) => json_reply(200, &json!({"type": "ERROR", "object": status(410)})),
            Some(Fault::Mute) => {
                let silence = StreamBody::new(futures::stream::pending());
                Ok(http::Response::new(silence.boxed_unsync()))
            }
            Some(Fault::Swallow) => pending().await,
            Some(Fault::HoldReply) => {
                self.forward(request).await?;
                pending().await
            }
            Some(Fault::LoseReply) => {
                self.forward(request).await?;
                anyhow::bail!("the reply is lost")
            }
            Some(Fault::Delay(pause)) => {
                tokio::spawn(async move {
                    tokio::time::sleep(pause).await;
                    self.forward(request).await
                })
                .await?
            }
        }
    }

    fn admit(&self, call: Call) -> Option<Fault> {
        let rules: Vec<_> = locked(&self.rules)
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        let rule = rules.iter().find(|rule| rule.strikes(&call));
        locked(&self.calls).push(call);
        rule.map(|rule| rule.fault)
    }

    async fn forward(self: Arc<Self>, mut request: Request<Full<Bytes>>) -> Reply {
        let target = request
            .uri()
            .path_and_query()
            .map_or("/", |target| target.as_str());
        *request.uri_mut() = format!("{}{target}", self.upstream).parse()?;
        *request.version_mut() = Version::HTTP_11;
        request.headers_mut().remove(header::HOST);
        let mut reply = self.transport.open(request).await?;
        reply.headers_mut().remove(header::TRANSFER_ENCODING);
        Ok(reply.map(|body| {
            let counted = body.map_frame(move |frame| {
                let size = frame.data_ref().map_or(0, Bytes::len);
                self.bytes_delivered.fetch_add(size, SeqCst);
                frame
            });
            counted.boxed_unsync()
        }))
    }
}

fn refusal(code: u16) -> Reply {
    let mut reply = json_reply(code, &status(code))?;
    if code == 429 {
        (reply.headers_mut()).insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    Ok(reply)
}

fn conflict(group: &str, plural: &str, name: &str) -> Reply {
    let message =
        format!("Operation cannot be fulfilled on {plural} {name:?}: the object has been modified");
    let details = json!({"group": group, "kind": plural, "name": name});
    let fields = json!({"reason": "Conflict", "message": message, "details": details});
    json_reply(409, &merged(status(409), fields))
}

fn status(code: u16) -> Value {
    let (reason, details) = match code {
        403 => ("Forbidden", json!({})),
        410 => ("Expired", json!({})),
        429 => ("TooManyRequests", json!({"retryAfterSeconds": 1})),
        _ => ("InternalError", json!({})),
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "details": details, "message": "an injected fault",
    })
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}
