//! The kinds that a resource has, wants or may have left replicas of.

use std::sync::Arc;

use crate::model::{Failure, Kind, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub struct TrackedKind {
    pub name: TypeName,
    pub search: Search,
}

/// How far the search for a kind's replicas has got.
#[derive(Clone, Debug, PartialEq)]
pub enum Search {
    UnderWay,
    Watched(Arc<Kind>),
    /// We may not watch the kind, so its replicas are read at each resync.
    Polled(Arc<Kind>, Failure),
    /// No version of the kind is served, so no object of it exists.
    NotServed,
    Failed(Failure),
}

impl TrackedKind {
    /// Whether we know of every replica that we can know of.
    pub fn is_searched(&self) -> bool {
        !matches!(self.search, Search::UnderWay | Search::Failed(_))
    }

    pub fn served(&self) -> Option<&Arc<Kind>> {
        match &self.search {
            Search::Watched(kind) | Search::Polled(kind, _) => Some(kind),
            _ => None,
        }
    }

    pub fn problem(&self) -> Option<Failure> {
        let Search::Failed(cause) = &self.search else {
            return None;
        };
        Some(cause.within(format_args!(
            "cannot look for replicas of kind {}",
            self.name
        )))
    }

    pub fn why_polled(&self) -> Option<Failure> {
        let Search::Polled(_, cause) = &self.search else {
            return None;
        };
        Some(cause.within(format_args!(
            "{} replicas are read at each resync",
            self.name.kind
        )))
    }
}
