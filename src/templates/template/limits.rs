//! The bounds on a template and on one render.

use std::fmt;
use std::time::Duration;

pub const TEXT_BYTES: usize = 2 << 20;
/// Blocks and parentheses inside one another.
pub const NESTING: usize = 64;
/// The parser recurses for each `else if`, so those of all open blocks are bounded too.
pub const BRANCHES: usize = 200;
/// Blocks, parentheses and template calls in progress during a render.
pub const CALL_DEPTH: usize = 300;
pub const VALUE_DEPTH: usize = 100;
/// One string, and the output.
pub const STRING_BYTES: usize = 16 << 20;
/// All the values that a render builds.
pub const MEMORY_BYTES: usize = 128 << 20;
/// Work is counted rather than timed, so that a busy machine fails no template.
pub const STEPS: usize = 3_000_000;
pub const BYTES_PER_STEP: usize = 32;
/// Keys that need a search for primes, in units of one RSA key of 2,048 bits.
pub const SLOW_KEYS: usize = 8;
pub const STEPS_PER_SLOW_KEY: usize = 250_000;
/// Catches work that the steps undercount.
pub const CLOCK: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Text,
    Nesting,
    Branches,
    CallDepth,
    ValueDepth,
    String,
    Memory,
    Steps,
    Clock,
    Keys,
    Pattern,
    Document,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text => write!(f, "the template is larger than {} MiB", TEXT_BYTES >> 20),
            Self::Nesting => write!(
                f,
                "blocks and parentheses nest deeper than {NESTING} levels"
            ),
            Self::Branches => write!(f, "more than {BRANCHES} else branches in a row"),
            Self::CallDepth => write!(f, "template calls nest deeper than {CALL_DEPTH} levels"),
            Self::ValueDepth => write!(f, "a value nests deeper than {VALUE_DEPTH} levels"),
            Self::String => write!(
                f,
                "the output or a string exceeds {} MiB",
                STRING_BYTES >> 20
            ),
            Self::Memory => write!(f, "the values built exceed {} MiB", MEMORY_BYTES >> 20),
            Self::Steps => write!(f, "the render takes more than {STEPS} steps"),
            Self::Clock => write!(f, "the render takes more than {} s", CLOCK.as_secs()),
            Self::Keys => write!(
                f,
                "the render makes more than {SLOW_KEYS} RSA keys of 2048 bits, or as much in larger ones"
            ),
            Self::Document => f.write_str("the text to decode is too large or too deep"),
            Self::Pattern => f.write_str("a regular expression is too large"),
        }
    }
}
