//! The two servers, and the comparison of what they say.

use bytes::Bytes;
use e2e::prelude::*;
use e2e::transport::Transport;
use fake_apiserver::Server;
use http_body_util::{BodyExt, Full};
use jiff::Timestamp;

use crate::request::{Request, get};

#[derive(Clone, Copy)]
pub enum Side {
    Real,
    Fake,
}

pub const SIDES: [Side; 2] = [Side::Real, Side::Fake];

pub struct Pair {
    plane: ControlPlane,
    transport: Transport,
    pub fake: Server,
    /// Times are compared by which side of this they are on.
    last_pause: Timestamp,
    differences: Vec<String>,
}

pub enum Stream {
    Real(hyper::body::Incoming),
    Fake(Box<fake_apiserver::Watch>),
}

impl Pair {
    pub async fn start() -> Self {
        // It would give claims a finalizer, and the fake has no controller to take that off.
        let args = ["--disable-admission-plugins=StorageObjectInUseProtection"];
        let plane = ControlPlane::builder().apiserver_args(&args).start().await;
        Self {
            transport: Transport::new(&plane.certificate.cert_pem, false),
            plane,
            fake: Server::new(),
            last_pause: Timestamp::from_second(Timestamp::now().as_second()).unwrap(),
            differences: Vec::new(),
        }
    }

    /// Sends a request to both, and compares the replies and what became of the object. `code`
    /// keeps a mistake in the script from passing as an agreement on some other refusal.
    pub async fn expect(&mut self, code: u16, request: Request) {
        let mut outcomes = Vec::new();
        for side in SIDES {
            let before = self.stored(side, &request).await;
            let (code, reply) = self.exchange(side, request.build(&before)).await;
            let after = self.stored(side, &request).await;
            let same =
                |field: &str, a: &Value, b: &Value| a["metadata"][field] == b["metadata"][field];
            outcomes.push(json!({
                "code": code,
                "same uid": same("uid", &before, &after),
                "same version": same("resourceVersion", &before, &after),
                "replied with the stored version": same("resourceVersion", &reply, &after),
                "reply": reply,
                "stored": after,
            }));
        }
        let what = format!("{} {} {}", request.method, request.uri, request.body);
        if outcomes[0]["code"] != code {
            let reply = &outcomes[0]["reply"];
            (self.differences).push(format!("{what}\n  expected {code}, but really: {reply}"));
        }
        self.compare(&what, outcomes);
    }

    /// `outcomes` are in the order of [`SIDES`].
    pub fn compare(&mut self, what: &str, mut outcomes: Vec<Value>) {
        (outcomes.iter_mut()).for_each(|outcome| normalise(outcome, self.last_pause));
        let mut lines = String::new();
        describe_differences("", &outcomes[0], &outcomes[1], &mut lines);
        if outcomes[0] != outcomes[1] {
            self.differences.push(format!("{what}{lines}"));
        }
    }

    /// Waits for the next second, so that a time that is set from now on shows as new.
    pub async fn pause(&mut self) {
        self.last_pause = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
        eventually("the next second", async || {
            Timestamp::now() > self.last_pause
        })
        .await;
    }

    pub fn finish(self) {
        assert!(
            self.differences.is_empty(),
            "{}",
            self.differences.join("\n\n")
        );
    }

    /// For a request that differs between the sides.
    pub async fn send(&mut self, side: Side, request: &Request) -> Value {
        self.exchange(side, request.build(&Value::Null)).await.1
    }

    pub async fn open(&self, side: Side, request: Request) -> Stream {
        let request = request.with("watch", "true").with("timeoutSeconds", "60");
        let request = request.build(&Value::Null);
        match side {
            Side::Real => {
                let response = self.transport.open(self.addressed(request)).await.unwrap();
                assert_eq!(response.status(), 200);
                Stream::Real(response.into_body())
            }
            Side::Fake => {
                let watch = self.fake.watch(&request).unwrap();
                assert_eq!(watch.timeout(), Some(Duration::from_secs(60)));
                Stream::Fake(Box::new(watch))
            }
        }
    }

    /// At least `count` events, unless the watch ends first.
    pub async fn events(&self, stream: Stream, count: usize) -> Vec<Value> {
        let bytes: Vec<u8> = match stream {
            Stream::Real(mut body) => {
                let mut bytes = Vec::new();
                while bytes.iter().filter(|byte| **byte == b'\n').count() < count
                    && let Some(frame) = body.frame().await
                {
                    bytes.extend(frame.unwrap().into_data().unwrap_or_default());
                }
                bytes
            }
            Stream::Fake(mut watch) => (std::iter::from_fn(|| watch.next_event(&self.fake)))
                .flatten()
                .collect(),
        };
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        lines
            .map(|line| serde_json::from_slice(line).unwrap())
            .collect()
    }

    async fn stored(&mut self, side: Side, request: &Request) -> Value {
        match &request.target {
            Some(path) => self.send(side, &get(path)).await,
            None => Value::Null,
        }
    }

    async fn exchange(&mut self, side: Side, request: http::Request<Vec<u8>>) -> (u16, Value) {
        let (code, body) = match side {
            Side::Real => self.transport.fetch(self.addressed(request)).await.unwrap(),
            Side::Fake => {
                let reply = self.fake.handle(&request, Timestamp::now());
                (reply.code, reply.body.into())
            }
        };
        let as_text = |_| String::from_utf8_lossy(&body).into();
        (code, serde_json::from_slice(&body).unwrap_or_else(as_text))
    }

    fn addressed(&self, mut request: http::Request<Vec<u8>>) -> http::Request<Full<Bytes>> {
        *request.uri_mut() = format!("{}{}", self.plane.url, request.uri())
            .parse()
            .unwrap();
        let token = format!("Bearer {}", self.plane.admin_token);
        (request.headers_mut()).insert("Authorization", token.parse().unwrap());
        request.map(Full::from)
    }
}

/// Hides UIDs, versions and times, and the order of managers, which follows from their times.
fn normalise(value: &mut Value, last_pause: Timestamp) {
    if value["kind"] == "Status" {
        *value = essence_of_status(value);
    }
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| normalise(item, last_pause)),
        Value::Object(fields) => {
            for (name, value) in fields {
                match (name.as_str(), &mut *value) {
                    ("uid" | "resourceVersion" | "continue", Value::String(text)) => text.clear(),
                    ("time" | "creationTimestamp" | "deletionTimestamp", Value::String(text)) => {
                        let is_new = text.parse::<Timestamp>().unwrap() >= last_pause;
                        *text = if is_new { "new" } else { "old" }.to_owned();
                    }
                    ("managedFields", Value::Array(entries)) => entries.sort_by_key(|entry| {
                        ["operation", "manager", "subresource"].map(|key| entry[key].to_string())
                    }),
                    _ => {}
                }
                normalise(value, last_pause);
            }
        }
        _ => {}
    }
}

/// Of the prose in a `Status`, keeps the phrases that the controller looks for.
fn essence_of_status(status: &Value) -> Value {
    let phrases = |message: &Value| -> Vec<&str> {
        let known = [
            "field is immutable",
            "cannot change roleRef",
            "failed to create typed patch object",
        ];
        let message = message.as_str().unwrap_or_default();
        known
            .into_iter()
            .filter(|phrase| message.contains(phrase))
            .collect()
    };
    let cause = |cause: &Value| match cause["reason"].as_str() {
        Some("FieldManagerConflict") => cause.to_string(),
        _ => json!([cause["reason"], cause["field"], phrases(&cause["message"])]).to_string(),
    };
    // The real server lists conflicts in no fixed order, and repeats a cause that two checks find.
    let causes = elements(&status["details"]["causes"]).iter().map(cause);
    let causes: std::collections::BTreeSet<_> = causes.collect();
    let rest = json!({"kind": null, "message": phrases(&status["message"]), "details": {"causes": causes}});
    merged(status.clone(), rest)
}

fn describe_differences(path: &str, real: &Value, fake: &Value, lines: &mut String) {
    match (real, fake) {
        _ if real == fake => {}
        (Value::Object(a), Value::Object(b)) => {
            for name in a
                .keys()
                .chain(b.keys().filter(|name| !a.contains_key(*name)))
            {
                let path = format!("{path}/{name}");
                match (a.get(name), b.get(name)) {
                    (Some(a), Some(b)) => describe_differences(&path, a, b, lines),
                    (Some(a), _) => *lines += &format!("\n  {path}: only real: {a}"),
                    _ => *lines += &format!("\n  {path}: only fake: {}", fake[name]),
                }
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            for (index, (a, b)) in a.iter().zip(b).enumerate() {
                describe_differences(&format!("{path}/{index}"), a, b, lines);
            }
        }
        _ => *lines += &format!("\n  {path}: real {real}, fake {fake}"),
    }
}
