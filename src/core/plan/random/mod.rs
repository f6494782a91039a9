//! Templates with random or clock functions.
//!
//! A random value is made once, and from then on read from the replica. `probes` shows which
//! fields hold one, `fields` finds them in the cluster, and `values` fills those that are empty.

pub(super) mod drafts;
pub(super) mod fields;
pub(super) mod probes;
#[cfg(test)]
mod tests;
pub(super) mod values;

use super::{block::Block, compiled::CompiledSpec, item::Item, policy::Condition, source};
use crate::model::{cluster::LAST_APPLIED, marks};

impl Block {
    /// Whether it reads the clock, or leaves it to its condition when random values are replaced.
    pub fn is_volatile(&self) -> bool {
        let mut templates = self.generators.iter().map(|generator| &generator.template);
        templates.any(|template| {
            template.reads_clock() || template.draws() && self.policy.condition.is_some()
        })
    }

    /// Whether it is volatile, and its condition lets it write an object twice.
    pub(super) fn keeps_changing(&self) -> bool {
        let only_creates =
            |it: &Condition| it.text.split_whitespace().collect::<String>() == "object==null";
        self.is_volatile() && !self.policy.condition.as_deref().is_some_and(only_creates)
    }
}

impl CompiledSpec {
    /// Whether it renders differently each time.
    pub fn is_volatile(&self) -> bool {
        self.blocks.iter().any(Block::is_volatile)
    }

    /// Whether the same inputs could give this item another content.
    pub fn may_vary(&self, item: &Item) -> bool {
        marks::is_generated(&item.origin)
            && self
                .blocks
                .get(item.block as usize)
                .is_some_and(Block::is_volatile)
    }
}

impl Condition {
    /// Whether it gives the same answer at any time, and for a `Source` as for the whole object.
    pub(super) fn reads_only_content(&self) -> bool {
        let is_more =
            |word| word == "now" || word == "status" || source::HIDDEN_METADATA.contains(&word);
        !self
            .text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_more)
            && !self.text.contains(LAST_APPLIED)
    }
}
