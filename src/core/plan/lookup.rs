//! Something that may not have been read yet.

use crate::model::Failure;

impl<T> super::Lookup<T> {
    pub fn ready(&self) -> Option<&T> {
        match self {
            Self::Ready(value) => Some(value),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

impl<T> Default for super::Lookup<T> {
    fn default() -> Self {
        Self::Pending
    }
}
