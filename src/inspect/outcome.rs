//! What an assessment finds.

use std::{collections::BTreeMap, sync::Arc};

use arcstr::ArcStr;
use serde::Serialize;

use crate::{
    model::{Digest, Failure, Name, ObjectKey},
    plan::{CompiledSpec, TargetPlan},
    stored::Resource,
};

pub struct Assessment {
    pub resource: Arc<Resource>,
    pub spec: Arc<CompiledSpec>,
    pub plans: BTreeMap<Name, TargetPlan>,
    /// What is wrong with the resource as a whole.
    pub problems: Vec<Failure>,
    /// Why it reaches no target, or a reference finds nothing.
    pub nothing_selected: Option<ArcStr>,
    pub warnings: Vec<String>,
    /// If the command cannot read all its sources and replicas: the targets of which the status says nothing.
    pub unseen: Option<Vec<(Name, Failure)>>,
    /// By source, the earliest first.
    pub certificates: Vec<(Name, jiff::Timestamp)>,
    /// Sorted by key.
    pub findings: Vec<Finding>,
    /// Whether a generator has a Secret as context.
    pub reads_secrets: bool,
}

/// One object that a resource wants, or has to let go of.
pub struct Finding {
    pub key: ObjectKey,
    pub tenant: Name,
    pub wanted: bool,
    /// It is an account that gets pull secrets, and no replica.
    pub is_attachment: bool,
    /// Of what is wanted.
    pub(super) digests: Vec<Digest>,
    pub effects: Vec<Effect>,
    pub obstacle: Option<Obstacle>,
}

#[derive(PartialEq)]
pub struct Effect {
    pub action: Action,
    /// Masked, and empty where the content stays or goes whole.
    pub diff: ArcStr,
}

/// In the order of what they can break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Delete,
    Replace,
    Withdraw,
    Detach,
    Disown,
    Update,
    TakeOver,
    Adopt,
    Create,
    Attach,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The write fails.
    Refused(Failure),
    /// The write is not tried: the resource is paused, or a dependency has failed.
    Held(Failure),
    /// The write comes after a dependency's.
    Queued(Failure),
    /// The write comes with a later stage of a rollout.
    Staged(Failure),
    /// The object is unwanted, but stays.
    Kept(Failure),
    /// The block's condition is false.
    Skipped,
}

impl Finding {
    pub fn is_in_place(&self) -> bool {
        self.wanted
            && self.effects.is_empty()
            && matches!(self.obstacle, None | Some(Obstacle::Skipped))
    }
}
