//! What a worker is handed, and what it brings back. Both are owned values.

use std::{sync::Arc, time::Duration};

use super::wanted::Conflict;
use crate::{
    model::{
        Digest, Failure, Kind, Name, ObjectKey, Reason, ResourceId, cluster::TenantOrNamespace,
        marks, observed::Observed, replicators::Tool,
    },
    plan::{Condition, Item, item::Guard},
};

pub struct Job {
    pub resource: ResourceId,
    pub kind: Arc<Kind>,
    pub key: ObjectKey,
    pub action: Action,
    /// The object's namespace, when the job was drawn.
    pub namespace: Option<Arc<TenantOrNamespace>>,
    /// Reads the namespace first, because it was gone or going at the last try.
    pub verify_namespace: bool,
    /// The tenant that a `TenantResource` is confined to.
    pub confined_to: Option<Name>,
    /// The namespace has left the tenant that the object was made for. The account may have lost its
    /// rights there, but what it put there must go.
    pub evicts: bool,
    /// Another item's template has written to the object, perhaps from a Secret.
    pub holds_generated: bool,
}

pub enum Action {
    Read,
    /// Reads the whole object, and evaluates the condition of the item's block on it.
    Check(Arc<Item>, Arc<Condition>),
    Apply(Apply),
    TakeOver(TakeOver),
    Withdraw {
        observed: Arc<Observed>,
        manager: Box<str>,
        if_invalid: Remedy,
    },
    Delete(Arc<Observed>),
    Disown(Arc<Observed>),
    /// Finds out whether the source of this manager's copy exists.
    FindSource(Box<str>),
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Read | Self::FindSource(_) => "read",
            Self::Check(..) => "check",
            Self::Apply(Apply {
                guard: Guard::Absent,
                ..
            }) => "create",
            Self::Apply(_) => "update",
            Self::TakeOver(_) => "take over",
            Self::Withdraw { .. } => "withdraw",
            Self::Delete(_) => "delete",
            Self::Disown(_) => "disown",
        }
    }
}

pub struct Apply {
    pub item: Arc<Item>,
    pub guard: Guard,
    pub force: bool,
    pub created: bool,
    /// The claim keeps the spelling that it has on the object.
    pub kindless: bool,
    /// The object, if it is ours alone and may be replaced when it cannot be changed.
    pub replaceable: Option<Arc<Observed>>,
    /// Why it is not replaced if it is a pull secret or a TLS Secret.
    pub loss_of_type: Option<Failure>,
}

impl Apply {
    pub fn claim(&self, resource: &ResourceId) -> marks::Claim {
        marks::Claim {
            resource: resource.clone(),
            created: self.created,
            kindless: self.kindless,
        }
    }

    /// Whether it writes a copy that cannot be replaced by a mutable one, as when it is shared.
    pub fn may_stay_immutable(&self) -> bool {
        self.replaceable.is_none() && self.item.content.source().is_some()
    }
}

/// A patch of metadata that makes an object, or its fields, ours alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TakeOver {
    /// Removes Capsule's owner reference. With a manager, also takes its old label and fields.
    FromCapsule(Option<String>),
    /// Gives `manager` the fields and marks of another replicator's copy.
    FromReplicator {
        tool: Tool,
        /// The source that the copy names.
        source: Option<Box<str>>,
        manager: String,
        /// The copy does not name its source, so `prove_source` must pass for the object of the same
        /// name in this namespace.
        prove_source_in: Option<Name>,
    },
    /// Gives this manager the restored keys, so that its next apply drops those that are outdated.
    RestoredKeys(String),
    /// Gives `manager` the restored claim, and with it the keys if they can only be the claimant's.
    RestoredPart {
        claimant: ResourceId,
        manager: String,
        with_keys: bool,
    },
    /// Takes the fields that we apply from the tool that restored the object.
    RestoredFields,
    /// Takes the fields that we apply from the managers that no claim stands behind.
    DisownedFields,
    /// Disowns the fields of this manager, on an object that other items go on writing.
    Leave(Box<str>),
    /// Disowns the object for another resource, which withdraws our fields once it has written its own.
    Vacate,
    /// Records the policy, where no apply is going to.
    Policy(marks::PolicyMarks),
}

/// What to do when the object would not be valid without the fields that are withdrawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Whoever still wants the object makes it anew.
    Delete,
    /// Leaves blanks that the kind accepts. Where there are none, the withdrawal fails.
    Blank,
    /// As `Blank`, but in place of failing it leaves the fields, so that a deletion can end.
    BlankOrAbandon,
}

/// What a job was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Apply { token: u64, digest: Digest },
    TakeOver,
    Prune,
    Disown,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// The object as the write left it. `None` if it was deleted.
    Written(Option<Arc<Observed>>),
    /// The object was disowned with our fields still in it, for this cause.
    Abandoned(Arc<Observed>, Failure),
    /// Nothing was written, and this is what is there.
    Read(Option<Arc<Observed>>),
    /// What is there, and whether the condition holds for it.
    Checked(Option<Arc<Observed>>, bool),
    /// Whether the source of the copy exists.
    SourceFound(bool),
    Conflict(Conflict),
    Failed(JobError),
}

#[derive(Clone, Debug)]
pub struct JobError {
    pub failure: Failure,
    /// The failure may pass by itself.
    pub transient: bool,
    /// The write may have taken effect all the same.
    pub uncertain: bool,
    pub namespace_closed: bool,
    pub retry_after: Option<Duration>,
}

impl From<Failure> for JobError {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            transient: false,
            uncertain: false,
            namespace_closed: false,
            retry_after: None,
        }
    }
}

impl Job {
    pub fn purpose(&self) -> Purpose {
        match &self.action {
            Action::Read | Action::FindSource(_) => Purpose::Read,
            Action::Apply(Apply { item, .. }) | Action::Check(item, _) => Purpose::Apply {
                token: item.token,
                digest: item.content.digest,
            },
            Action::TakeOver(TakeOver::Vacate) => Purpose::Disown,
            Action::TakeOver(TakeOver::Leave(_)) => Purpose::Disown,
            Action::TakeOver(_) => Purpose::TakeOver,
            Action::Withdraw { .. } | Action::Delete(_) => Purpose::Prune,
            Action::Disown(_) => Purpose::Disown,
        }
    }

    /// Whether a refusal could quote a Secret's value. What a generator once read is not recorded.
    pub fn may_meet_a_secret(&self) -> bool {
        self.key.group_kind.is_secret()
            || match &self.action {
                Action::Apply(Apply { item, .. }) | Action::Check(item, _) => item.content.secret,
                Action::Withdraw { observed, .. }
                | Action::Delete(observed)
                | Action::Disown(observed) => observed
                    .parts
                    .iter()
                    .any(|part| marks::is_generated(&part.manager)),
                Action::Read | Action::FindSource(_) | Action::TakeOver(_) => false,
            }
    }

    /// The one check that keeps a `TenantResource` inside its tenant, whatever was planned.
    pub fn check_boundary(&self) -> Result<(), Failure> {
        let tenant = self
            .namespace
            .as_ref()
            .and_then(|namespace| namespace.tenant.as_ref());
        let inside = tenant.is_some() && tenant == self.confined_to.as_ref();
        let why = if self.resource.is_global() {
            return Ok(());
        } else if !self.kind.namespaced {
            format!("cluster-scoped kind {} is not allowed", self.kind.name)
        } else if matches!(self.action, Action::Apply(_) | Action::Check(..)) && !inside {
            format!(
                "namespace {} is not a namespace of this tenant",
                self.key.namespace
            )
        } else {
            return Ok(());
        };
        Err(Failure::new(Reason::OutsideTenant, why))
    }
}
