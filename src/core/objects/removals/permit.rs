//! Whether one unwanted replica may go, and how its entry in the status says so.

use crate::{decide::Keep, stored::entry::Removal};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permit {
    /// Not given yet. Replicas are numbered as they become unwanted.
    Awaited(u64),
    /// Only an approval gives it, whatever the limit.
    NothingFound(u64),
    WithinLimit,
    Approved,
    /// The replica is to be disowned.
    Keep,
}

impl Permit {
    /// How the message of an entry of the status ends, once its removal has been approved.
    pub fn message(self) -> Option<&'static str> {
        match self {
            Self::Approved => Some(Removal::Approved.words()),
            Self::Keep => Some(Removal::ApprovedToKeep.words()),
            Self::Awaited(_) | Self::NothingFound(_) | Self::WithinLimit => None,
        }
    }

    /// Why a replica stays, if the permit is one that is held.
    pub fn keep(self) -> Option<Keep> {
        match self {
            Self::Awaited(_) => Some(Keep::Limit),
            Self::NothingFound(_) => Some(Keep::NothingFound),
            _ => None,
        }
    }
}

impl From<Removal> for Permit {
    fn from(stored: Removal) -> Self {
        match stored {
            Removal::OverLimit => Self::Awaited(0),
            Removal::NothingFound => Self::NothingFound(0),
            Removal::Approved => Self::Approved,
            Removal::ApprovedToKeep => Self::Keep,
        }
    }
}
