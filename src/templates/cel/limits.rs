//! The bounds on a condition and on one evaluation.

use std::fmt;

pub const CHARACTERS: usize = 4096;
/// Levels of the syntax tree, and of parentheses.
pub const NESTING: usize = 64;
/// As deep as the JSON parser reads.
pub const OBJECT_DEPTH: usize = 128;
/// Every value that is built is counted by its size, so this bounds memory too.
pub const STEPS: usize = 1_000_000;
pub const BYTES_PER_STEP: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Text,
    Nesting,
    ObjectDepth,
    Steps,
    Pattern,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text => write!(f, "the condition is longer than {CHARACTERS} characters"),
            Self::Nesting => write!(f, "the condition nests deeper than {NESTING} levels"),
            Self::ObjectDepth => write!(f, "the object nests deeper than {OBJECT_DEPTH} levels"),
            Self::Steps => write!(f, "the condition takes more than {STEPS} steps"),
            Self::Pattern => f.write_str("a regular expression is too large"),
        }
    }
}
