//! Whether one unwanted replica may go, and how its entry in the status says so.

use crate::decide::Keep;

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
            Self::Approved => Some("its removal is approved"),
            Self::Keep => Some("it is being disowned, as approved"),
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

    /// The permit that an entry of the status with this message had.
    pub fn listed(message: &str) -> Option<Self> {
        let mut approved = [Self::Approved, Self::Keep].into_iter();
        let held = || {
            let mut holds = [Self::Awaited(0), Self::NothingFound(0)].into_iter();
            holds.find(|permit| {
                permit
                    .keep()
                    .is_some_and(|keep| message == keep.to_string())
            })
        };
        approved
            .find(|permit| permit.message().is_some_and(|own| message.ends_with(own)))
            .or_else(held)
    }

    /// Whether the message of an entry names the hold or its approval, and no other reason to stay.
    pub(in crate::objects) fn is_all_that_is_said(message: &str) -> bool {
        Self::listed(message)
            .is_some_and(|permit| permit.message().is_none_or(|own| own == message))
    }
}
