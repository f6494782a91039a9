//! Everything that we store on objects. All of it is a stored format.

pub use super::claims::Claim;
use super::{Digest, ResourceId};

pub const TENANT_LABEL: &str = "capsule.clastix.io/tenant";
pub const CREATED_BY: &str = "projectcapsule.dev/created-by";
pub const MANAGED_BY: &str = "projectcapsule.dev/managed-by";
/// The value of both labels.
pub const REPLICATIONS: &str = "replications";
/// Capsule's label on replicas, and its finalizer, before 0.13.
pub const LEGACY: &str = "capsule.clastix.io/resources";
pub const FINALIZER: &str = "controller.projectcapsule.dev/finalize";
pub const REQUESTED_AT: &str = "reconcile.projectcapsule.dev/requestedAt";

pub const CLAIM_PREFIX: &str = "claim.tenant-replicator.dev/";
pub const ITEM_PREFIX: &str = "item.tenant-replicator.dev/";
/// On a ServiceAccount, one for each resource: the pull secrets that it has added.
pub const PULL_SECRETS_PREFIX: &str = "pull-secrets.tenant-replicator.dev/";
/// On a resource: where it may have attached pull secrets.
pub const ATTACHED: &str = "tenant-replicator.dev/attached";
/// On a resource: the kinds to search for its replicas.
pub const KINDS: &str = "tenant-replicator.dev/kinds";
/// On a resource: remembers `--cascade=orphan` after the garbage collector has dropped its finalizer.
pub const ORPHAN: &str = "tenant-replicator.dev/orphan";
/// On a resource: what counts against its prune limit, for the next process.
pub const REMOVALS: &str = "tenant-replicator.dev/removals";
/// On a resource: which of its selectors are not new, and which of those are expected to find something.
pub const SELECTORS: &str = "tenant-replicator.dev/selectors";
/// On a resource: its `deletion: Remove` may have been filled in by the CRD of release 0.2.0.
pub const DEFAULTED: &str = "tenant-replicator.dev/defaulted-remove";
/// On a resource, set by its user: the ID of a held prune that may go on.
pub const APPROVE_PRUNE: &str = "tenant-replicator.dev/approve-prune";
/// As `APPROVE_PRUNE`, but the replicas are disowned.
pub const APPROVE_KEEP: &str = "tenant-replicator.dev/approve-keep";
/// On a resource, set by its user: the IDs of held values and of stages that may go on.
pub const APPROVE_CHANGE: &str = "tenant-replicator.dev/approve-change";
/// On a resource: how far a staged change has got.
pub const ROLLOUT: &str = "tenant-replicator.dev/rollout";
/// On a resource, set by its user: it counts as cordoned. Unlike a field, no manifest overwrites it.
pub const PAUSED: &str = "tenant-replicator.dev/paused";
/// The field manager of everything but the content of replicas.
pub const OWN_MANAGER: &str = "tenant-replicator";

/// Holds what an item has left on an object that its resource still writes.
pub const DISOWNED_MANAGER: &str = "tenant-replicator-disowned";
/// Leads the origin of a part that a deleted resource has left for the next owner to withdraw.
pub const VACATED_ORIGIN: &str = "vacated-";
const MAX_MANAGER_BYTES: usize = 128;

/// Whether this value of `PAUSED` pauses. A misspelt `true` must not let a change through.
pub fn pauses(value: Option<impl AsRef<str>>) -> bool {
    value.is_some_and(|value| value.as_ref() != "false")
}

/// Whether a label or annotation is a mark, and so no part of the content.
pub fn is_mark(key: &str) -> bool {
    key == CREATED_BY
        || key == MANAGED_BY
        || key.starts_with(CLAIM_PREFIX)
        || key.starts_with(ITEM_PREFIX)
        || key.starts_with(PULL_SECRETS_PREFIX)
}

/// The hash that leads every field manager of a resource. Capsule uses the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner(u64);

impl Owner {
    pub fn of(resource: &ResourceId) -> Self {
        let bytes = resource
            .namespace()
            .unwrap_or("Cluster")
            .bytes()
            .chain([0])
            .chain(resource.name().bytes());
        Self(bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        }))
    }

    fn base36(self) -> String {
        let digits = std::iter::successors(Some(self.0), |rest| {
            Some(rest / 36).filter(|rest| *rest > 0)
        });
        let reversed: Vec<char> = digits
            .filter_map(|rest| char::from_digit((rest % 36) as u32, 36))
            .collect();
        reversed.into_iter().rev().collect()
    }
}

/// The field manager of one item in one target: `<owner>/<namespace>/<tenant>/<origin>/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Manager<'a> {
    pub owner: Owner,
    pub namespace: &'a str,
    pub tenant: &'a str,
    pub origin: &'a str,
}

impl<'a> Manager<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.strip_suffix('/')?.splitn(4, '/');
        let owner = Owner(u64::from_str_radix(parts.next()?, 36).ok()?);
        Some(Self {
            owner,
            namespace: parts.next()?,
            tenant: parts.next()?,
            origin: parts.next()?,
        })
    }

    pub fn is_vacated(&self) -> bool {
        self.origin.starts_with(VACATED_ORIGIN)
    }

    /// Hashes the namespace, then the tenant, only where the server would refuse the length.
    pub fn name(&self) -> String {
        let owner = self.owner.base36();
        let spell = |namespace: &str, tenant: &str| {
            format!("{owner}/{namespace}/{tenant}/{}/", self.origin)
        };
        let fits = |name: &String| name.len() <= MAX_MANAGER_BYTES;
        Some(spell(self.namespace, self.tenant))
            .filter(fits)
            .or_else(|| Some(spell(&shortened(self.namespace), self.tenant)).filter(fits))
            .unwrap_or_else(|| spell(&shortened(self.namespace), &shortened(self.tenant)))
    }
}

/// Whether `part` of a manager's name stands for `name`.
pub fn stands_for(part: &str, name: &str) -> bool {
    part == name || is_shortened(part) && part == shortened(name)
}

/// Whether an origin, or the field manager that ends in it, is a generator's.
pub fn is_generated(origin: &str) -> bool {
    origin.contains("generator")
}

pub fn is_shortened(part: &str) -> bool {
    part.starts_with('~')
}

fn shortened(name: &str) -> String {
    format!("~{}", token(name))
}

fn token(text: &str) -> String {
    data_encoding::HEXLOWER.encode(&Digest::of(&[text.as_bytes()]).bytes()[..8])
}

pub fn claim_key(resource: &ResourceId) -> String {
    format!("{CLAIM_PREFIX}{}", token(resource.as_str()))
}

pub fn pull_secrets_key(resource: &ResourceId) -> String {
    format!("{PULL_SECRETS_PREFIX}{}", token(resource.as_str()))
}

pub fn item_key(manager: &str) -> String {
    format!("{ITEM_PREFIX}{}", token(manager))
}

/// What decides the fate of an item's fields, for the guard, and for when its block is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PolicyMarks {
    pub orphan: bool,
    pub remove: bool,
    pub unprotected: bool,
    /// The item's fields cannot be made again.
    pub irreplaceable: bool,
    /// The user has asked for the removal of something irreplaceable.
    pub destroy: bool,
}

impl PolicyMarks {
    const SUFFIXES: [&str; 5] = [
        "-orphan",
        "-remove",
        "-unprotected",
        "-irreplaceable",
        "-destroy",
    ];

    pub fn is_key(key: &str) -> bool {
        key.starts_with(ITEM_PREFIX) && Self::SUFFIXES.iter().any(|suffix| key.ends_with(suffix))
    }

    /// Each annotation, and whether it is set. All have one value, so a resource's items can share them.
    pub fn keys(self, resource: &ResourceId) -> impl Iterator<Item = (String, bool)> + use<> {
        let token = token(resource.as_str());
        let keys = Self::SUFFIXES.map(|suffix| format!("{ITEM_PREFIX}{token}{suffix}"));
        keys.into_iter().zip([
            self.orphan,
            self.remove,
            self.unprotected,
            self.irreplaceable,
            self.destroy,
        ])
    }

    pub fn read(resource: &ResourceId, has: impl Fn(&str) -> bool) -> Self {
        let mut set = Self::default().keys(resource).map(|(key, _)| has(&key));
        let [orphan, remove, unprotected, irreplaceable, destroy] =
            [(); 5].map(|()| set.next() == Some(true));
        Self {
            orphan,
            remove,
            unprotected,
            irreplaceable,
            destroy,
        }
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            orphan: self.orphan || other.orphan,
            remove: self.remove || other.remove,
            unprotected: self.unprotected || other.unprotected,
            irreplaceable: self.irreplaceable || other.irreplaceable,
            destroy: self.destroy || other.destroy,
        }
    }

    /// Whether the object is pruned, given the resource's `pruningOnDelete`.
    pub fn prunes(self, by_default: bool) -> bool {
        !self.orphan && (self.remove || by_default)
    }

    /// Whether a part with these marks is disowned once it is unwanted.
    pub fn stays(self, prunes_by_default: bool, is_irreplaceable_kind: bool) -> bool {
        !self.prunes(prunes_by_default)
            || (self.irreplaceable || is_irreplaceable_kind) && !self.destroy
    }
}

/// Whether a conflict over `field` is with the manager of an empty map that marks go into, as after
/// `annotations: {}` in a chart.
pub fn holds_no_value(field: &str) -> bool {
    matches!(field, ".metadata.labels" | ".metadata.annotations")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manager<'a>(
        resource: &ResourceId,
        namespace: &'a str,
        tenant: &'a str,
        origin: &'a str,
    ) -> Manager<'a> {
        Manager {
            owner: Owner::of(resource),
            namespace,
            tenant,
            origin,
        }
    }

    #[test]
    fn managers_are_named_as_capsule_names_them() {
        let global = ResourceId::new("any.group", None, "pull-secrets");
        let local = ResourceId::new("any.group", Some("solar-system"), "db-config");
        for (manager, name) in [
            (
                manager(&global, "solar-prod", "solar", "replica"),
                "32jvux6bbvgr0/solar-prod/solar/replica/",
            ),
            (
                manager(&local, "solar-dev", "solar", "0/raw-1"),
                "h8l76pnedhev/solar-dev/solar/0/raw-1/",
            ),
        ] {
            assert_eq!(manager.name(), name);
            assert_eq!(Manager::parse(name), Some(manager));
        }
        assert_eq!(Manager::parse("kubectl-edit"), None);
    }

    #[test]
    fn a_long_manager_is_shortened_and_still_names_its_target() {
        let resource = ResourceId::new("any.group", None, "long");
        for tenant in ["t".repeat(63), "t".repeat(253)] {
            let namespace = "n".repeat(63);
            let name = manager(&resource, &namespace, &tenant, "999/generator-999-999").name();
            let parsed = Manager::parse(&name).unwrap();
            assert!(name.len() <= MAX_MANAGER_BYTES);
            assert!(stands_for(parsed.namespace, &namespace) && stands_for(parsed.tenant, &tenant));
            assert!(!stands_for(parsed.namespace, "other"));
        }
    }
}
