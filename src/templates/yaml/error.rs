//! Why a text could not be read. The text may hold a Secret, so no message quotes it.

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use super::document::{MAX_ALIASED_BYTES, MAX_DEPTH, MAX_NODES};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub struct YamlError {
    pub(super) line: usize,
    pub(super) column: usize,
    pub(super) cause: Cause,
}

impl YamlError {
    pub fn line(&self) -> usize {
        self.line
    }

    /// Whether the text was refused for its size or depth.
    pub fn is_limit(&self) -> bool {
        matches!(
            self.cause,
            Cause::TooDeep | Cause::TooManyNodes | Cause::TooMuchAliased
        )
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Cause {
    #[error("{0}")]
    Syntax(String),
    #[error("nesting is deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("more than {MAX_NODES} values, counting what aliases repeat")]
    TooManyNodes,
    #[error("anchors and aliases repeat more than {} MiB", MAX_ALIASED_BYTES >> 20)]
    TooMuchAliased,
    #[error("an alias refers to a value that contains it, or to another document")]
    BadAlias,
    #[error("a key must be a string, a number or a boolean")]
    BadKey,
    #[error("a merge key needs a mapping or a list of mappings")]
    BadMerge,
    #[error("a value does not fit its tag")]
    BadTag,
    #[error("infinity and NaN have no JSON form")]
    NotFinite,
    #[error("control characters are not allowed")]
    ControlCharacter,
}

impl From<&ScanError> for Cause {
    fn from(error: &ScanError) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedCharacter { .. } => Self::Syntax("unexpected character".into()),
            ErrorKind::RecursionLimitExceeded => Self::TooDeep,
            kind => Self::Syntax(kind.to_string()),
        }
    }
}
