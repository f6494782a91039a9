//! Why something is not in place: a reason for code to act on, and words that are safe to show.

use std::fmt;

use arcstr::ArcStr;

/// Keeps one message from filling a status.
const MAX_BYTES: usize = 1024;
const CURE: &str = "; add the rule ";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Failure {
    /// Never holds a Secret's value.
    pub message: ArcStr,
    pub reason: Reason,
}

/// The log gives these names, so they are stable where messages are not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    InvalidSpec,
    /// A raw item, a source or a template's output is not an object that can be applied.
    InvalidObject,
    TemplateFailed,
    LimitExceeded,
    /// The resources of one tenant together ask for more than its budget.
    OverBudget,
    UnknownKind,
    SourceMissing,
    SourceClash,
    /// A resource reaches, or lives, outside its tenant.
    OutsideTenant,
    /// A limited install does not reach there.
    Unlisted,
    /// No `--source-cluster` has this name.
    UnknownCluster,
    /// Whoever runs a command may not read the source.
    Unseen,
    TenantMissing,
    DependencyNotReady,
    /// The identity lacks a right.
    Forbidden,
    /// The caller may not act as the resource's account.
    CannotImpersonate,
    /// Our own admission policy refused someone other than the controller.
    ReplicaProtected,
    /// Any other refusal by the API server.
    Refused,
    /// The API server did not answer, or cannot for now.
    Unavailable,
    /// The name is taken by an object that the resource may not write.
    NotOurs,
    Conflict,
    Terminating,
    /// Something else keeps changing what we write.
    Undone,
    /// An object changed after a template had read it.
    InputChanged,
    /// A pull secret or a TLS Secret cannot work, and so replaces no copy.
    BadValue,
    /// An unwanted object stays.
    Kept,
    /// A block attaches its pull secrets, and has none.
    NoPullSecret,
    /// The resource is cordoned, or holds still for Capsule.
    Paused,
}

impl Failure {
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        let mut message = message.to_string();
        if message.len() > MAX_BYTES {
            message.truncate(message.floor_char_boundary(MAX_BYTES));
            message.push('…');
        }
        Self {
            message: message.into(),
            reason,
        }
    }

    /// The same failure, led by what was being done.
    pub fn within(&self, context: impl fmt::Display) -> Self {
        Self::new(self.reason, format_args!("{context}: {}", self.message))
    }

    /// `what` is the server's refusal, and `rule` the RBAC rule that would allow the request.
    pub fn missing_right(reason: Reason, what: &str, rule: &str) -> Self {
        Self::new(
            reason,
            format_args!("forbidden: {what}{CURE}{rule} to its role"),
        )
    }

    /// A missing right, without the advice that only an administrator can follow.
    pub fn refusal(&self) -> Option<&str> {
        self.message
            .split(CURE)
            .next()
            .filter(|_| self.lacks_a_right())
    }

    pub fn lacks_a_right(&self) -> bool {
        matches!(self.reason, Reason::Forbidden | Reason::CannotImpersonate)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
