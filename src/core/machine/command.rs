//! What the machine asks of its driver.

use std::{sync::Arc, time::Instant};

use crate::{
    api::status::HistoryEntry,
    attach::Ask,
    model::{Change, Name, TypeName, cluster::Member},
    objects::{Check, Moved, Notice},
};

/// An answer may come in any later round. A driver may skip a command whose result it does not need.
pub enum Command {
    /// Compile the resource's spec, and answer with `StartOver`. `is_edit` is whether it has changed.
    Compile { change: Change, is_edit: bool },
    /// Look for replicas of this kind, and answer with `Kind`.
    Search(TypeName),
    /// Plan as many targets as there is time for, by `poll_target`, `render` and `Planned`.
    Plan,
    /// The failures of this target's plan have changed.
    Rendered(Name),
    /// Pass this on to people.
    Tell(Notice),
    /// Send news of these from now on. `depends_on` says for how long.
    Follow(Vec<Member>),
    /// Call `match_accounts`. With `is_long`, that may take seconds.
    MatchAccounts { needs_accounts: bool, is_long: bool },
    /// Pass this on to the attacher, and its answers back.
    Ask(Ask),
    /// Start as many jobs as there is room for, by `poll_job`, and answer each with `Outcome`.
    Work,
    /// Ask the registries, and answer with `Verified`.
    Verify(Check),
    /// Find out whether the resource's CRD is being deleted.
    Definition,
    /// Start the reads that plans and searches wait for.
    Read,
    /// Wait until every watch that the resource reads has every change before this time. Watches are
    /// not ordered, so a namespace that is older than the resource can come long after it.
    CatchUp(Instant),
    /// Publish `dependency_state`, and tell the resource's dependants.
    TellDependants(Moved),
    /// Wait until every resource has planned the changes seen so far.
    PassBarrier,
    /// A change to the replicas is over.
    Record(Arc<HistoryEntry>),
    /// Publish `poll_report`, send `poll_write`, and answer that with `Reply`.
    Publish,
}
