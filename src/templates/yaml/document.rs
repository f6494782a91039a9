//! One document, and the limits of a text.

use serde_json::Value;

pub(super) const MAX_DEPTH: usize = 64;
/// Counted over the whole text, with aliases expanded.
pub(super) const MAX_NODES: usize = 1_000_000;
pub(super) const MAX_ALIASED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub value: Value,
    /// The line on which the content starts, counted from 1.
    pub line: usize,
}
