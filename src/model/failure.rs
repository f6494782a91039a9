//! Why something is not in place, in words that are safe to show.

use std::{fmt, sync::Arc};

/// Keeps one message from filling a status.
const MAX_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Failure {
    /// Never holds a Secret's value.
    pub message: Arc<str>,
    pub kind: FailureKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FailureKind {
    /// The identity lacks a right.
    Forbidden,
    /// A render ran past one of its bounds.
    Limit,
    /// A read that may succeed the next time, after the pause that the server asks for.
    Transient {
        seconds: u8,
    },
    Other,
}

impl Failure {
    pub fn new(message: impl fmt::Display) -> Self {
        let mut message = message.to_string();
        if message.len() > MAX_BYTES {
            message.truncate(message.floor_char_boundary(MAX_BYTES));
            message.push('…');
        }
        Self {
            message: message.into(),
            kind: FailureKind::Other,
        }
    }

    pub fn of_kind(self, kind: FailureKind) -> Self {
        Self { kind, ..self }
    }

    /// The same failure, led by what was being done.
    pub fn within(&self, context: impl fmt::Display) -> Self {
        Self::new(format_args!("{context}: {}", self.message)).of_kind(self.kind)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
