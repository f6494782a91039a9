//! The policies of all blocks of a spec.

use std::sync::{Arc, LazyLock};

use super::{compiled::CompiledSpec, item::Item, policy::Policy, rank::Rank};
use crate::model::quick_hash;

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
                    policy.condition.as_ref().map(|condition| condition.text()),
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
