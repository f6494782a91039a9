//! A watch is a position in the log. It moves only when its owner asks for the next event.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use serde_json::{Value, json};

use crate::{
    Change, Result, Server, call::Call, kinds::Kind, read::write_object, refusal,
    selector::Selector, store::Store,
};

pub struct Watch {
    kind: &'static Kind,
    selector: Selector,
    metadata_only: bool,
    bookmarks: bool,
    timeout: Option<Duration>,
    /// What existed at the start, for a watch that named no version.
    initial: VecDeque<Arc<Value>>,
    position: Position,
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    After(u64),
    /// The error is still to be sent.
    Expired(u64),
    Ended,
}

impl Watch {
    pub(crate) fn open(store: &Store, call: &Call) -> Result<Self> {
        let selector = Selector::of(call)?;
        let mut initial = VecDeque::new();
        let position = match call.number("resourceVersion")? {
            0 => {
                let all = store.objects_at(store.revision(), call.kind.name, &call.key.namespace);
                let matching = (all.into_iter()).filter(|(key, o)| selector.matches(key, o));
                initial.extend(matching.map(|(_, object)| object.clone()));
                Position::After(store.revision())
            }
            revision if store.is_compacted(revision) => Position::Expired(revision),
            // Even one from the future: the watch is then silent until the store passes it.
            revision => Position::After(revision),
        };
        let seconds = call.number("timeoutSeconds")?;
        Ok(Self {
            kind: call.kind,
            selector,
            metadata_only: call.wants_metadata_only(),
            bookmarks: call.parameter("allowWatchBookmarks") == "true",
            timeout: (seconds > 0).then(|| Duration::from_secs(seconds)),
            initial,
            position,
        })
    }

    /// When the client asked for the stream to end. Ending it is up to the caller.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// One line of JSON with its newline, or `None` if the watch is up to date or has failed.
    pub fn next_event(&mut self, server: &Server) -> Option<Vec<u8>> {
        if let Some(object) = self.initial.pop_front() {
            return Some(self.event("ADDED", &object));
        }
        match self.position {
            Position::After(seen) => server.changes_since(seen).find_map(|change| {
                self.position = Position::After(change.revision);
                self.event_for(change)
            }),
            Position::Expired(revision) => {
                self.position = Position::Ended;
                let status = refusal::expired(revision).body;
                Some(line("ERROR", |out| out.extend(status)))
            }
            Position::Ended => None,
        }
    }

    /// `None` unless the client allows bookmarks, has every event, and is not from the future.
    pub fn bookmark(&mut self, server: &Server) -> Option<Vec<u8>> {
        let Position::After(seen) = self.position else {
            return None;
        };
        let is_behind = !self.initial.is_empty()
            || (server.changes_since(seen)).any(|change| self.sees(change) != (false, false));
        if !self.bookmarks || is_behind || seen > server.revision() {
            return None;
        }
        self.position = Position::After(server.revision());
        let object = json!({
            "apiVersion": self.kind.api_version,
            "kind": self.kind.name,
            "metadata": {"resourceVersion": server.revision().to_string()},
        });
        Some(self.event("BOOKMARK", &object))
    }

    /// Whether the object is selected before the change, and after it.
    fn sees(&self, change: &Change) -> (bool, bool) {
        let matches = |object: &Option<Arc<Value>>| {
            (object.as_ref()).is_some_and(|object| self.selector.matches(&change.key, object))
        };
        (matches(&change.before), matches(&change.after))
    }

    fn event_for(&self, change: &Change) -> Option<Vec<u8>> {
        match self.sees(change) {
            (false, false) => None,
            (false, true) => Some(self.event("ADDED", change.after.as_ref()?)),
            (true, true) => Some(self.event("MODIFIED", change.after.as_ref()?)),
            (true, false) => {
                // The last state that matched, under the version of the change that ended it.
                let mut last = Value::clone(change.before.as_ref()?);
                last["metadata"]["resourceVersion"] = change.revision.to_string().into();
                Some(self.event("DELETED", &last))
            }
        }
    }

    fn event(&self, kind: &str, object: &Value) -> Vec<u8> {
        line(kind, |out| write_object(out, object, self.metadata_only))
    }
}

fn line(kind: &str, write_object: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut line = format!(r#"{{"type":"{kind}","object":"#).into_bytes();
    write_object(&mut line);
    line.extend(b"}\n");
    line
}
