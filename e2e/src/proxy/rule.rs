//! Which requests meet which fault.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::wait::eventually;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answers with this status code. A 429 asks for a second's pause.
    Refuse(u16),
    /// Answers 409, as when this object was changed by someone else during the request.
    Conflict {
        group: &'static str,
        plural: &'static str,
        name: &'static str,
    },
    /// Answers a watch as a server does whose history no longer reaches back far enough.
    Gone,
    /// Accepts a watch, and sends none of its events.
    Mute,
    /// Neither forwards nor answers.
    Swallow,
    /// Forwards, and never answers.
    HoldReply,
    /// Forwards, and breaks the connection in place of the answer.
    LoseReply,
    /// Forwards after a pause, even if the client has left by then.
    Delay(Duration),
}

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub at: Instant,
}

impl Call {
    pub(super) fn of(request: &http::request::Parts) -> Self {
        let query = request.uri.query().unwrap_or_default().as_bytes();
        Self {
            method: request.method.to_string(),
            path: request.uri.path().to_owned(),
            query: form_urlencoded::parse(query).into_owned().collect(),
            at: Instant::now(),
        }
    }

    pub fn is_watch(&self) -> bool {
        self.query.contains_key("watch")
    }

    /// A write to anything but a Lease, an Event or a question about one's own identity.
    pub fn is_write(&self) -> bool {
        let aside = ["leases", "events", "selfsubjectreviews"];
        self.method != "GET" && !aside.iter().any(|plural| self.touches(plural))
    }

    pub fn writes(&self, plural: &str) -> bool {
        self.is_write() && self.touches(plural)
    }

    /// Whether the path has this segment: a plural, a namespace or a name.
    pub fn touches(&self, segment: &str) -> bool {
        self.path.split('/').any(|part| part == segment)
    }
}

pub(super) struct Rule {
    pub fault: Fault,
    matches: Box<dyn Fn(&Call) -> bool + Send + Sync>,
    turns: Range<usize>,
    matched: AtomicUsize,
    struck: AtomicUsize,
}

impl Rule {
    pub fn new(
        fault: Fault,
        turns: Range<usize>,
        matches: impl Fn(&Call) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            fault,
            matches: Box::new(matches),
            turns,
            matched: AtomicUsize::new(0),
            struck: AtomicUsize::new(0),
        }
    }

    pub fn strikes(&self, call: &Call) -> bool {
        let strikes =
            (self.matches)(call) && self.turns.contains(&self.matched.fetch_add(1, SeqCst));
        self.struck.fetch_add(strikes.into(), SeqCst);
        strikes
    }
}

/// A fault in force. Dropping it lifts the fault, but does not release the requests it holds.
#[must_use]
pub struct Injection(pub(super) Arc<Rule>);

impl Injection {
    pub fn hits(&self) -> usize {
        self.0.struck.load(SeqCst)
    }

    pub async fn wait_hits(&self, count: usize) {
        let what = format!("{count} requests to meet {:?}", self.0.fault);
        eventually(&what, async || self.hits() >= count).await;
    }
}
