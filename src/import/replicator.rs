//! How far kubernetes-replicator takes a source.

use super::{
    inventory::{Key, Object},
    pattern::{Pattern, alternatives},
    reach::Reach,
    remarks::Remarks,
};
use crate::model::replicators::{REPLICATE_TO_MATCHING, Tool, anchored, requirements};

/// The annotations of a source.
pub const SETTINGS: &[&str] = &[
    "replicate-to",
    "replicate-to-matching",
    "replication-allowed",
    "replication-allowed-namespaces",
    "strip-labels",
    "keep-owner-references",
];

pub struct Reader<'a> {
    pub key: &'a Key,
    pub source: &'a Object,
    pub remarks: &'a mut Remarks,
}

impl Reader<'_> {
    /// Where an object may ask for it. Unlike reflector, the tool takes a missing list for none.
    pub fn allowed(&mut self) -> Vec<Reach> {
        let allowed = self.source.setting(Tool::Replicator, "replication-allowed");
        match allowed {
            Some("1" | "t" | "T" | "true" | "True" | "TRUE") => {
                Vec::from_iter(self.names("replication-allowed-namespaces"))
            }
            _ => Vec::new(),
        }
    }

    pub fn pushed(&mut self) -> Vec<Reach> {
        let mut union = Vec::from_iter(self.names("replicate-to"));
        let selector = self.source.annotation(REPLICATE_TO_MATCHING);
        match selector.map(requirements) {
            Some(Ok(selector)) => union.push(Reach::selected(selector)),
            Some(Err(cause)) => self
                .remarks
                .gap(self.key, format_args!("replicate-to-matching: {cause}")),
            None => {}
        }
        let keeps_owners = self
            .source
            .setting(Tool::Replicator, "keep-owner-references");
        if keeps_owners == Some("true") && !union.is_empty() {
            let what = "keep-owner-references: a replica never has an owner reference";
            self.remarks.gap(self.key, what);
        }
        union
    }

    fn names(&mut self, list: &str) -> Option<Reach> {
        let entries = self.source.setting(Tool::Replicator, list)?.split(',');
        let mut names = Vec::new();
        for entry in entries.map(str::trim).filter(|entry| !entry.is_empty()) {
            match patterns(entry) {
                Ok(patterns) => names.extend(patterns),
                Err(cause) => self
                    .remarks
                    .gap(self.key, format_args!("{entry:?} in {list}: {cause}")),
            }
        }
        Some(Reach::named(names))
    }
}

/// The tool searches a name for `^ENTRY$`. So an alternative is open where it lacks an anchor, and
/// a leading `*` makes the first anchor optional.
fn patterns(entry: &str) -> Result<Vec<Pattern>, String> {
    let expression = anchored(entry);
    Pattern::new(&expression)?;
    let whole = |part: &str| {
        let optional = ["^*", "^?"]
            .iter()
            .find_map(|start| part.strip_prefix(start));
        let part = optional.unwrap_or(part);
        let part = part
            .strip_prefix('^')
            .map_or(format!(".*{part}"), Into::into);
        let part = if part.ends_with('$') {
            part
        } else {
            part + ".*"
        };
        Pattern::new(&part.replace(".*.*", ".*"))
    };
    alternatives(&expression).into_iter().map(whole).collect()
}
