//! The annotations of reflector and kubernetes-replicator, and what those tools take them to mean.

mod copy;
mod push;
mod selector;

use std::fmt;

pub use copy::ForeignCopy;
pub use push::{anchored, pushes_to};
pub use selector::requirements;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Reflector,
    Replicator,
}

impl Tool {
    pub const ALL: [Self; 2] = [Self::Reflector, Self::Replicator];

    /// What all of its annotations begin with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Reflector => "reflector.v1.k8s.emberstack.com/",
            Self::Replicator => "replicator.v1.mittwald.de/",
        }
    }

    /// The annotation by which a copy names its source. A person may have set it, on an empty object.
    pub fn pointer(self) -> &'static str {
        match self {
            Self::Reflector => "reflector.v1.k8s.emberstack.com/reflects",
            Self::Replicator => "replicator.v1.mittwald.de/replicate-from",
        }
    }

    /// The annotation in which the tool notes the `resourceVersion` that it copied.
    pub fn version(self) -> &'static str {
        self.stamps()[0]
    }

    /// The annotations that only the tool itself puts on a copy.
    pub fn stamps(self) -> [&'static str; 3] {
        match self {
            Self::Reflector => [
                "reflector.v1.k8s.emberstack.com/reflected-version",
                "reflector.v1.k8s.emberstack.com/reflected-at",
                AUTO_REFLECTS,
            ],
            Self::Replicator => [
                "replicator.v1.mittwald.de/replicated-from-version",
                "replicator.v1.mittwald.de/replicated-at",
                REPLICATED_KEYS,
            ],
        }
    }
}

/// `True` on a copy that reflector created by itself.
pub const AUTO_REFLECTS: &str = "reflector.v1.k8s.emberstack.com/auto-reflects";
/// The keys that kubernetes-replicator wrote. It leaves the others alone.
pub const REPLICATED_KEYS: &str = "replicator.v1.mittwald.de/replicated-keys";
pub const REPLICATE_TO: &str = "replicator.v1.mittwald.de/replicate-to";
pub const REPLICATE_TO_MATCHING: &str = "replicator.v1.mittwald.de/replicate-to-matching";

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reflector => "reflector",
            Self::Replicator => "kubernetes-replicator",
        })
    }
}
