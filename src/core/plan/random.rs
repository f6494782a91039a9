//! Templates whose output differs from one render to the next.

use super::{block::Block, compiled::CompiledSpec, item::Item};
use crate::model::marks;

impl Block {
    pub fn is_volatile(&self) -> bool {
        let mut generators = self.generators.iter();
        generators.any(|generator| generator.template.is_volatile())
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
