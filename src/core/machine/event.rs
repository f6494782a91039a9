//! What a driver tells the machine.

use std::{collections::HashSet, sync::Arc, time::Instant};

use crate::{
    attach::{AccountKey, Answer},
    decide::job::{Outcome, Purpose},
    model::{
        Cause, Change, Failure, Name, Now, ObjectKey, cluster::Cluster, marks::Owner,
        observed::Observed,
    },
    objects::{Account, Check, Moved, Pull, TrackedKind},
    plan::{CompiledSpec, TargetPlan},
    status::Reply,
    stored::Resource,
};

#[expect(
    clippy::large_enum_variant,
    reason = "an event is handled at once, and a box would cost an allocation for each target"
)]
pub enum Event {
    /// Begins a round. Within a round, it only brings the view up to date.
    Wake(Present),
    /// The machine loads what the resource has stored. The change's ticket is held until the
    /// replicas are found, or a rival would take their claims for given up.
    Start(Change),
    News(News),
    /// The watch has this version of the resource.
    Resource {
        latest: Arc<Resource>,
        change: Change,
        relisted: bool,
    },
    /// Everything is planned again, and whatever has failed gets a new try.
    StartOver(Terms, Change),
    /// The spec is to be compiled again, though it has not changed.
    Recompile(Change),
    /// The namespace of a `TenantResource` has changed, and may have another tenant.
    Home(Cluster, Change),
    /// What these targets read has changed.
    Sources(Vec<Name>, Change),
    /// These targets are to be planned again.
    Replan(Vec<Name>, Change),
    /// A read that these targets may wait for has ended. There is a change if it gave something new.
    Read(Vec<Name>, Option<Change>),
    /// A target's new plan, or `None` if it is not selected.
    Planned {
        target: Name,
        plan: Option<TargetPlan>,
        /// When one of its sources last vanished.
        vanished_at: Option<Instant>,
    },
    /// The target's plan was cut short, and comes first next time.
    Interrupted(Name),
    /// The search for a kind's replicas has moved on. These objects have the resource's claim.
    Kind(TrackedKind, Vec<ObjectKey>),
    /// The fields that the object has from this item are the item's own, as an apply would show.
    Intact(ObjectKey, u64),
    /// Another resource's job on the object has ended, and has left it so.
    TurnIsFree(ObjectKey, Option<Arc<Observed>>),
    Outcome {
        key: ObjectKey,
        purpose: Purpose,
        outcome: Outcome,
        cause: Arc<Cause>,
    },
    /// `watched` is the resource as the watch has it now.
    Reply {
        reply: Reply,
        watched: Arc<Resource>,
        change: Change,
    },
    /// What came of each image.
    Verified(Check, Vec<Pull>),
    /// A dependency that is missing, or a cycle.
    Dependencies(Option<Failure>),
    /// The budget that the resource has run into, or `None` once it fits.
    OverBudget(Option<Failure>),
    /// The other clusters whose sources can no longer be followed.
    Outages(Vec<Failure>),
    /// These answer the commands of the same names.
    PassedBarrier,
    CaughtUp,
    Definition {
        is_being_deleted: bool,
    },
}

/// What watches and other resources send to each resource that it concerns.
#[derive(Clone)]
pub enum News {
    /// `selecting` is false if only a template could tell the difference.
    Namespace {
        name: Name,
        selecting: bool,
        change: Change,
    },
    Tenant {
        name: Name,
        selecting: bool,
        change: Change,
    },
    /// A namespace has joined or left this tenant.
    Membership {
        tenant: Name,
        change: Change,
    },
    Replica(ObjectKey),
    /// Another resource has found this object with our claim, and waits to hear whether we want it.
    Claimed(ObjectKey, Arc<Observed>, Change),
    /// A ServiceAccount has changed. With `None`, any may have.
    Account(Option<AccountKey>),
    Attacher(Answer),
    /// Another resource's want of this object has changed.
    Rival(ObjectKey),
    /// A dependency has more work left, or less.
    Dependency(Moved),
}

impl News {
    pub fn change(&mut self) -> Option<&mut Change> {
        match self {
            Self::Namespace { change, .. }
            | Self::Tenant { change, .. }
            | Self::Membership { change, .. }
            | Self::Claimed(.., change) => Some(change),
            Self::Replica(_)
            | Self::Account(_)
            | Self::Attacher(_)
            | Self::Rival(_)
            | Self::Dependency(_) => None,
        }
    }
}

/// The present. It must be at least as new as the events that follow it.
pub struct Present {
    pub cluster: Cluster,
    pub now: Now,
    /// Beside Capsule, the resources that it serves.
    pub capsule_owners: Option<Arc<HashSet<Owner>>>,
    /// A version of the resource was being deleted with `--cascade=orphan`.
    pub orphaned: bool,
    /// The process may not write for this resource, as a standby may not.
    pub is_held: bool,
}

/// A spec, and what the driver has looked up for it.
pub struct Terms {
    pub spec: Arc<CompiledSpec>,
    pub account: Result<Account, Failure>,
    pub dependency_problem: Option<Failure>,
}
