//! The API server's audit log, which counts requests independently of the controller.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Deref;
use std::path::PathBuf;

use serde_json::Value;

use crate::control_plane::CONTROLLER_USER;

pub struct AuditLog(pub(crate) PathBuf);

/// A position in the log. The default is its start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(u64);

/// One request. Fields that do not apply are empty.
#[derive(Clone, Debug)]
pub struct Request {
    pub user: String,
    pub impersonated: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural, with the subresource if there is one: `tenantresources/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u16,
    pub received: jiff::Timestamp,
    pub answered: jiff::Timestamp,
}

/// A slice of requests with filters. It prints as counts by verb, resource and code.
#[derive(Clone)]
pub struct Requests(Vec<Request>);

impl AuditLog {
    pub fn mark(&self) -> Mark {
        Mark(fs::metadata(&self.0).map_or(0, |file| file.len()))
    }

    /// The requests of [`CONTROLLER_USER`], impersonated ones included.
    pub fn since(&self, mark: Mark) -> Requests {
        self.of_user_since(CONTROLLER_USER, mark)
    }

    /// Every identity is logged but the harness's own.
    pub fn of_user_since(&self, user: &str, mark: Mark) -> Requests {
        let mut text = Vec::new();
        File::open(&self.0)
            .and_then(|mut file| {
                file.seek(SeekFrom::Start(mark.0))?;
                file.read_to_end(&mut text)
            })
            .expect("the audit log can be read");
        // The first and the last line may be partial.
        let events = (text.split(|&byte| byte == b'\n'))
            .filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        Requests(
            events
                .filter_map(parse)
                .filter(|r| r.user == user)
                .collect(),
        )
    }
}

fn parse(event: Value) -> Option<Request> {
    let text = |pointer| {
        event
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let code = event["responseStatus"]["code"].as_u64().unwrap_or_default();
    // A watch is logged when it starts and again when it ends.
    if text("/verb") == "watch" && text("/stage") != "ResponseStarted" {
        return None;
    }
    let resource = match (text("/objectRef/resource"), text("/objectRef/subresource")) {
        (resource, "") => resource.to_owned(),
        (resource, subresource) => format!("{resource}/{subresource}"),
    };
    Some(Request {
        user: text("/user/username").to_owned(),
        impersonated: text("/impersonatedUser/username").to_owned(),
        verb: text("/verb").to_owned(),
        resource,
        namespace: text("/objectRef/namespace").to_owned(),
        name: text("/objectRef/name").to_owned(),
        uri: text("/requestURI").to_owned(),
        code: code as u16,
        received: text("/requestReceivedTimestamp").parse().ok()?,
        answered: text("/stageTimestamp").parse().ok()?,
    })
}

impl Requests {
    pub fn matching(&self, keep: impl Fn(&Request) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .filter(|request| keep(request))
                .cloned()
                .collect(),
        )
    }

    pub fn on(&self, resource: &str) -> Self {
        self.matching(|request| request.resource == resource)
    }

    pub fn writes(&self) -> Self {
        self.matching(|request| !matches!(request.verb.as_str(), "get" | "list" | "watch"))
    }

    /// The most requests that the server held at one time.
    pub fn peak_in_flight(&self) -> usize {
        let held_at = |time| {
            self.iter()
                .filter(move |r| r.received <= time && time < r.answered)
        };
        let counts = self.iter().map(|request| held_at(request.received).count());
        counts.max().unwrap_or_default()
    }

    pub fn without_watches(&self) -> Self {
        self.matching(|request| request.verb != "watch")
    }
}

impl Deref for Requests {
    type Target = [Request];

    fn deref(&self) -> &[Request] {
        &self.0
    }
}

impl fmt::Debug for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = BTreeMap::<String, usize>::new();
        for request in &self.0 {
            let subject = match request.resource.as_str() {
                "" => &request.uri,
                _ => &request.resource,
            };
            let row = format!("{} {subject} {}", request.verb, request.code);
            *counts.entry(row).or_default() += 1;
        }
        counts.fmt(f)
    }
}
