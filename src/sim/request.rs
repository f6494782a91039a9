//! A controller's request, as the network and the checks see it.

use std::{fmt, time::Duration};

use fake_apiserver::Key;
use http::Method;
use serde_json::Value;

use super::{history::Kind, observe::claims};

/// One run of a controller, from its start to its end.
pub type Process = usize;

/// Stands for everyone but the controllers.
pub const PEOPLE: Process = 0;

/// Added to a process's number for its requests to the other cluster, which the same server plays.
pub const AT_HUB: Process = 1000;

/// The trace of a history is a list of these.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// When it reached the server, counted from the start of the history.
    pub at: Duration,
    pub process: Process,
    pub method: Method,
    pub uri: String,
    pub code: u16,
}

pub struct Request {
    pub http: http::Request<Vec<u8>>,
    pub plural: String,
    /// Only for a kind that histories replicate. The name is empty for a collection.
    pub replica: Option<Key>,
    /// Parsed only for a write to a replica, and for a delete.
    pub body: Value,
}

impl Record {
    /// A controller's, to a replica or a resource, as opposed to a Lease, an Event or a review.
    pub fn is_write(&self) -> bool {
        self.process != PEOPLE && is_write(&self.method, &self.uri)
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            at,
            process,
            method,
            uri,
            code,
        } = self;
        let uri = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
        write!(
            f,
            "{:>8.3} {process} {code} {method} {uri}",
            at.as_secs_f64()
        )
    }
}

fn is_write(method: &Method, uri: &str) -> bool {
    method != Method::GET
        && !["/leases", "/events", "reviews", "dryRun="]
            .iter()
            .any(|other| uri.contains(other))
}

impl Request {
    pub fn new(http: http::Request<Vec<u8>>) -> Self {
        let segments: Vec<_> = http.uri().path().split('/').collect();
        let root = if segments.get(1) == Some(&"api") {
            3
        } else {
            4
        };
        let (namespace, rest) = match segments.get(root..).unwrap_or_default() {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let part = |index| rest.get(index).copied().unwrap_or_default();
        let kind = Kind::ALL.into_iter().find(|kind| {
            part(0)
                .strip_suffix('s')
                .is_some_and(|name| name.eq_ignore_ascii_case(kind.name()))
        });
        let is_checked = kind.is_some() || http.method() == Method::DELETE;
        let body: Value = is_checked
            .then(|| serde_json::from_slice(http.body()).ok())
            .flatten()
            .unwrap_or_default();
        let created = body["metadata"]["name"]
            .as_str()
            .filter(|_| http.method() == Method::POST);
        Self {
            plural: part(0).into(),
            replica: kind.map(|kind| Key::new(kind.name(), namespace, created.unwrap_or(part(1)))),
            body,
            http,
        }
    }

    pub fn uri(&self) -> &str {
        self.http
            .uri()
            .path_and_query()
            .map_or("", |uri| uri.as_str())
    }

    pub fn is_write(&self) -> bool {
        is_write(self.http.method(), self.uri())
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.http.uri().query()?.as_bytes());
        pairs
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    /// The resource whose content and claim an apply carries, or the dry run of a create.
    pub fn claimant(&self) -> Option<String> {
        let applies = self
            .http
            .headers()
            .get("content-type")?
            .as_bytes()
            .starts_with(b"application/apply-patch");
        claims(&self.body)
            .into_keys()
            .next()
            .filter(|_| applies || self.parameter("dryRun").is_some())
    }
}
