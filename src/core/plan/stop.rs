//! How a part of a plan ends early.

use super::source::Lookup;
use crate::model::Failure;

/// Why a part of a block gave nothing.
pub(super) enum Stop {
    Pending,
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl<T> Lookup<T> {
    pub(super) fn or_stop(self) -> Result<T, Stop> {
        match self {
            Self::Ready(value) => Ok(value),
            Self::Pending => Err(Stop::Pending),
            Self::Failed(failure) => Err(failure.into()),
        }
    }
}
