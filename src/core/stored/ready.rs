//! The message of a `Ready` that is false: one line for each cause.

use std::fmt::Display;

use crate::{
    api::status::{READY, Status, Truth},
    model::{Failure, ObjectKey},
};

const RESOURCES_FAILED: &str = " resources failed: ";
const OF_ACCOUNT: &str = " accounts failed: ServiceAccount ";

/// The causes that stop a whole resource, and that a command cannot always work out by itself.
/// Their lines begin with fixed words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lead {
    NothingToCopy,
    Attaching,
    Verifying,
    SourceCluster,
    OverBudget,
    Finalizer,
    InternalError,
}

impl Lead {
    const ALL: [Self; 7] = [
        Self::NothingToCopy,
        Self::Attaching,
        Self::Verifying,
        Self::SourceCluster,
        Self::OverBudget,
        Self::Finalizer,
        Self::InternalError,
    ];

    fn words(self) -> &'static str {
        match self {
            Self::NothingToCopy => "nothing to copy",
            Self::Attaching => "attachPullSecrets",
            Self::Verifying => "verifyImages",
            Self::SourceCluster => "source cluster",
            Self::OverBudget => "over budget",
            Self::Finalizer => "cannot set the finalizer",
            Self::InternalError => "internal error",
        }
    }

    pub fn before(self, cause: &Failure) -> Failure {
        cause.within(self.words())
    }

    pub fn of(line: &str) -> Option<Self> {
        let (words, _) = line.split_once(": ")?;
        Self::ALL.into_iter().find(|lead| lead.words() == words)
    }
}

/// A cause that has several lines itself, as a webhook's may, must not pass for several causes.
pub fn message(causes: &[String]) -> String {
    Vec::from_iter(causes.iter().map(|cause| cause.replace('\n', " "))).join("\n")
}

pub fn lines(status: &Status) -> impl Iterator<Item = &str> {
    let ready = status
        .condition(READY)
        .filter(|ready| ready.status == Truth::False);
    ready.into_iter().flat_map(|ready| ready.message.lines())
}

/// Sums up the entries that have failed, with the first of them.
pub fn entries_failed(doing: &str, count: usize, first: &ObjectKey, cause: &Failure) -> String {
    format!("{doing} of {count}{RESOURCES_FAILED}{first}: {cause}")
}

pub fn is_about_entries(line: &str) -> bool {
    line.contains(RESOURCES_FAILED)
}

/// The same for accounts. The condition `PullSecretsAttached` has this line too.
pub fn accounts_failed(count: usize, first: impl Display, cause: &Failure) -> String {
    format!("attaching to {count}{OF_ACCOUNT}{first}: {cause}")
}

/// The cause alone, if the message is one of `accounts_failed`.
pub fn cause_of_accounts(message: &str) -> &str {
    let rest = message.split_once(OF_ACCOUNT);
    rest.and_then(|(_, rest)| rest.split_once(": "))
        .map_or(message, |(_, cause)| cause)
}
