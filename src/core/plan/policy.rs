//! What governs the objects of one block: its `policy`, or else the resource's settings.

use std::sync::{Arc, LazyLock};

use replicator_templates::cel;
use serde_json::Value;

use super::{compiled::CompiledSpec, item::Item, rank::Rank};
use crate::{
    api::spec::{self, Creation, Deletion, Settings},
    model::{Failure, Reason, marks::PolicyMarks, quick_hash},
};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub adopt: bool,
    pub force: bool,
    pub marks: PolicyMarks,
    pub condition: Option<Arc<Condition>>,
}

#[derive(Debug)]
pub struct Condition {
    pub text: String,
    program: cel::Condition,
}

impl Policy {
    pub(super) fn of_settings(settings: Settings) -> Self {
        Self {
            adopt: settings.adopt,
            force: settings.force,
            ..Self::default()
        }
    }

    /// The error is about the condition.
    pub(super) fn compile(policy: &spec::Policy) -> Result<Self, String> {
        let text = policy
            .condition
            .as_deref()
            .filter(|text| !text.trim().is_empty());
        let condition = text.map(|text| {
            let program = cel::Condition::parse(text).map_err(|error| error.to_string())?;
            Ok::<_, String>(Arc::new(Condition {
                text: text.into(),
                program,
            }))
        });
        Ok(Self {
            adopt: policy.creation == Creation::Merge,
            force: policy.force,
            marks: PolicyMarks {
                orphan: policy.deletion == Some(Deletion::Orphan),
                remove: policy.deletion != Some(Deletion::Orphan),
                unprotected: !policy.protect,
                irreplaceable: false,
                destroy: policy.deletion == Some(Deletion::Remove),
            },
            condition: condition.transpose()?,
        })
    }
}

impl Condition {
    /// With `secret`, the object may hold a Secret's value, and a failure quotes none.
    pub fn holds(
        &self,
        object: &Value,
        now: jiff::Timestamp,
        secret: bool,
    ) -> Result<bool, Failure> {
        self.program.holds(object, now).map_err(|error| {
            let reason = if error.is_limit() {
                Reason::LimitExceeded
            } else {
                Reason::TemplateFailed
            };
            let cause = if secret {
                error.redacted()
            } else {
                error.to_string()
            };
            Failure::new(reason, cause).within("policy.condition")
        })
    }
}

impl CompiledSpec {
    pub fn policy_of(&self, item: &Item) -> &Policy {
        static NONE: LazyLock<Policy> = LazyLock::new(Policy::default);
        self.blocks
            .get(item.block as usize)
            .map_or(&NONE, |block| &block.policy)
    }

    /// Its rank among the resources that want an object. `first` is its first item for that object.
    pub fn rank_for(&self, first: Option<&Item>) -> &Arc<Rank> {
        let force = first.map(|item| self.policy_of(item).force);
        self.other_rank
            .as_ref()
            .filter(|other| Some(other.force) == force)
            .unwrap_or(&self.rank)
    }

    /// A hash of what decides the fate of an object whose items stay the same.
    pub fn terms(&self) -> u64 {
        let policies = self.blocks.iter().map(|block| &block.policy);
        let own = policies
            .enumerate()
            .filter(|(_, policy)| policy.force != self.rank.force || policy.condition.is_some());
        let own: Vec<_> = own
            .map(|(at, policy)| {
                (
                    at,
                    policy.force,
                    policy.condition.as_ref().map(|condition| &condition.text),
                )
            })
            .collect();
        quick_hash((
            self.rank.force,
            &self.depends_on,
            self.cordoned,
            self.prune,
            own,
        ))
    }

    /// Whether any block leaves its objects in place once they are unwanted.
    pub fn leaves_any(&self) -> bool {
        self.blocks
            .iter()
            .any(|block| !block.policy.marks.prunes(self.prune))
    }

    pub fn has_conditions(&self) -> bool {
        self.blocks
            .iter()
            .any(|block| block.policy.condition.is_some())
    }

    pub fn prunes_pull_secrets(&self) -> bool {
        let attaching = self.blocks.iter().filter(|block| block.attach.is_some());
        attaching
            .map(|block| block.policy.marks.prunes(self.prune))
            .max()
            .unwrap_or(self.prune)
    }
}
