//! A history as plain data: what people do to a cluster, and what goes wrong meanwhile.

use std::fmt;

pub type Name = &'static str;

/// The namespace of the global resources' sources. No tenant owns it.
pub const PLATFORM: Name = "platform";
pub const HUB: Name = "hub";
/// The ConfigMap that a generator reads in its target.
pub const SETTINGS: Name = "settings";
/// The ServiceAccount that [`Item::AttachPullSecret`] finds.
pub const ACCOUNT: Name = "builder";

/// The accounts that `attachPullSecrets` can match.
pub const POD_ACCOUNTS: [Name; 2] = ["default", "web"];
/// The one Secret that has the type of a pull secret.
pub const PULL: Name = "pull";
/// The mutating policy, and the ClusterRole that holds its rules.
pub const POLICY: &str = "pull-secrets";
pub const TABLE: &str = "pull-secrets-rules";
/// The Secret that [`Item::Password`] gives.
pub const KEY: Name = "key";

/// The `stage` of the namespaces that get a change first.
pub const CANARY: Name = "dev";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// Seeds latencies and the engine's jitter.
    pub seed: u64,
    pub workers: usize,
    /// Two controllers with leader election, in place of one without.
    pub standby: bool,
    /// Every removal is held, and then approved.
    pub holds: bool,
    pub install: Install,
    /// Made before any controller starts.
    pub setup: Vec<Change>,
    pub steps: Vec<Step>,
}

/// Where the controller may go.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Install {
    /// It is limited to all namespaces but this one.
    pub unlisted: Option<Name>,
    /// It reaches [`PLATFORM`] as a namespace of the cluster [`HUB`].
    pub has_hub: bool,
}

impl Install {
    /// `None` for a full install.
    pub fn listed(self) -> Option<Vec<Name>> {
        let all = ["n1", "n2", "n3", "n4", "n5", "den", "new", PLATFORM];
        let is_listed =
            |name: &Name| Some(*name) != self.unlisted && !(self.has_hub && *name == PLATFORM);
        self.unlisted
            .map(|_| all.into_iter().filter(is_listed).collect())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Change(Change),
    Fault(Fault),
    /// Faults end, the controller gets time to finish, and the cluster is compared with the model.
    Rest,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// With the value of its label `plan`.
    PutTenant(Name, Name),
    DeleteTenant(Name),
    PutNamespace(Name, Namespace),
    DeleteNamespace(Name),
    PutResource(Id, Spec),
    DeleteResource(Id),
    /// Someone creates an object, after deleting whatever had its name.
    Create(Key, Content),
    Edit(Key, Content),
    /// Sets or removes the label that copies select by.
    Share(Key, bool),
    Delete(Key),
    /// Whether a webhook refuses to have this replica applied.
    Refuse(Key, bool),
    /// Reflector makes a copy, of the object of this name in [`PLATFORM`], and is then stopped.
    Reflect(Key, Content),
    /// One of [`POD_ACCOUNTS`] in this namespace is made anew, or with `None` deleted.
    PutAccount(Name, Name, Option<Listing>),
    /// Its owner sets its whole list, as [`Listing::Own`].
    WipeAccount(Name, Name),
    InstallMutatingPolicy(bool),
    /// Someone releases what the resource holds.
    Approve(Id, Approval),
    SaveEtcd,
    RestoreEtcd,
    /// The cluster is lost, and its objects are created again in an empty one.
    RestoreBackup(Backup),
}

/// What the owner of an account has put in its `imagePullSecrets`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listing {
    Nothing,
    Own,
    /// The very name that is attached.
    Pull,
    /// As `Own`, by `kubectl apply`.
    Declared,
}

impl Listing {
    pub fn entries(self) -> &'static [Name] {
        match self {
            Self::Nothing => &[],
            Self::Own | Self::Declared => &["own"],
            Self::Pull => &[PULL],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Approval {
    Prune,
    Keep,
    /// Every value that is held, and the stage in force.
    Change,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Backup {
    /// Tenants may be missing. Later changes can bring them back.
    pub order: Vec<Group>,
    pub pause_ms: u64,
    pub keeps_managed_fields: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    Tenants,
    /// With their contents, and the cluster-scoped replicas.
    Namespaces,
    Resources,
}

/// None of these may change how a history ends. Durations are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Pause(u64),
    /// Of the controller that leads. It is down until `Start` or the next rest.
    Kill,
    Start,
    /// Watches on this plural deliver nothing for a while.
    Lag(Name, u64),
    /// Reads of Secrets and ConfigMaps take this long, until the next rest.
    SlowReads(u64),
    BreakWatches,
    /// Breaks the watches too, so that they find their versions expired.
    Compact,
    /// So many writes take effect and get no reply.
    LoseReplies(u32),
    /// So many requests get a 500.
    Errors(u32),
    /// The controller that leads reaches nothing for a while.
    Partition(u64),
    /// No controller reaches the other cluster for a while.
    HubDown(u64),
    /// The hostile tenant applies, or edits, this many resources whose templates run away.
    Attack(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Namespace {
    pub tenant: Option<Name>,
    pub stage: Name,
}

/// A TenantResource if it has a namespace, and else a GlobalTenantResource.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    ConfigMap,
    ServiceAccount,
    ClusterRole,
    PersistentVolumeClaim,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Default, PartialEq)]
pub struct Spec {
    /// Selects the Tenants with this plan.
    pub plan: Option<Name>,
    /// Without a `plan`, its targets need no Tenant.
    pub namespaces: Option<Selection>,
    pub adopt: bool,
    pub force: bool,
    /// `pruningOnDelete: false`.
    pub disowns: bool,
    pub cordoned: bool,
    /// Its cordon is the annotation of `pause`.
    pub pauses: bool,
    /// `verifyImages`.
    pub verifies: bool,
    /// What follows the first stage, which has the namespaces of [`CANARY`].
    pub staged: Option<StageWait>,
    /// `pruneLimit: 0`.
    pub limited: bool,
    pub take_over: bool,
    pub depends_on: Option<Name>,
    /// The accounts for which each block that may give [`PULL`] attaches it.
    pub attach: Option<&'static [Name]>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StageWait {
    Seconds(u64),
    Approval,
}

/// `spec.namespaces`. A name may end in `*`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub stage: Option<Name>,
    pub name: Option<Name>,
    pub except: Option<Name>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Block {
    /// Selects the namespaces of this stage.
    pub stage: Option<Name>,
    pub item: Item,
    pub policy: Option<Policy>,
}

/// Its `creation` and `force` are those of the spec, whose settings then say the opposite.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Policy {
    pub deletion: Option<Deletion>,
    /// The condition `object == null`.
    pub once: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deletion {
    Remove,
    Orphan,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item {
    Copy(Kind, Name),
    /// With `optional: false`.
    CopyRequired(Kind, Name),
    CopyShared(Kind),
    Raw(Kind, Name, Content),
    /// Gives nothing without [`SETTINGS`], and fails if they hold [`Content::BAD`].
    Generate(Kind, Name),
    Fail,
    /// Gives the Secret [`KEY`], with a random `value` and this version of `extra`.
    Password(u8),
    /// Reads ServiceAccounts as context, and writes them back with one more pull secret.
    AttachPullSecret,
}

/// The number tells versions apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Value(u8),
    /// Under another key, so that it does not conflict with `Value`.
    Extra(u8),
    Both(u8),
    TenantName,
    /// A label and nothing else.
    Label(u8),
}

impl Content {
    pub const BAD: Self = Self::Value(0);
    /// As a pull secret it has no login, and as a TLS Secret no certificate.
    pub const BROKEN: Self = Self::Value(7);
    /// As a pull secret it has a password that the registry refuses.
    pub const REVOKED: Self = Self::Value(8);
}

/// The literal `""` points to no memory, and comparing it costs some processors a microcode assist.
/// That was a third of the simulator's time.
pub const EMPTY: Name = " ".split_at(0).0;

impl Step {
    pub fn is_hub_outage(&self) -> bool {
        matches!(self, Self::Fault(Fault::HubDown(_)))
    }
}

impl Id {
    pub const fn global(name: Name) -> Self {
        Self {
            namespace: EMPTY,
            name,
        }
    }

    pub fn is_global(self) -> bool {
        self.namespace.is_empty()
    }

    pub fn kind(self) -> &'static str {
        if self.is_global() {
            "GlobalTenantResource"
        } else {
            "TenantResource"
        }
    }

    pub fn source_namespace(self) -> Name {
        if self.is_global() {
            PLATFORM
        } else {
            self.namespace
        }
    }
}

impl Kind {
    pub const ALL: [Self; 5] = [
        Self::Secret,
        Self::ConfigMap,
        Self::ServiceAccount,
        Self::ClusterRole,
        Self::PersistentVolumeClaim,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Secret => "Secret",
            Self::ConfigMap => "ConfigMap",
            Self::ServiceAccount => "ServiceAccount",
            Self::ClusterRole => "ClusterRole",
            Self::PersistentVolumeClaim => "PersistentVolumeClaim",
        }
    }

    pub fn at(self, namespace: Name, name: Name) -> Key {
        let namespace = if self == Self::ClusterRole {
            EMPTY
        } else {
            namespace
        };
        Key {
            kind: self,
            namespace,
            name,
        }
    }
}

/// As a claim spells it, less the API group.
impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace {
            "" => write!(f, "{}/{}", self.kind(), self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind(), self.name),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.item)?;
        if let Some(policy) = self.policy {
            write!(f, " under {policy:?}")?;
        }
        self.stage.map_or(Ok(()), |stage| write!(f, " in {stage}"))
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.blocks)?;
        let flags = [
            (self.adopt, "adopt"),
            (self.force, "force"),
            (self.disowns, "disowns"),
            (self.cordoned, "cordoned"),
            (self.pauses, "pauses"),
            (self.verifies, "verifies"),
            (self.limited, "limited"),
            (self.take_over, "takes over"),
        ];
        for (_, flag) in flags.iter().filter(|(set, _)| *set) {
            write!(f, " {flag}")?;
        }
        self.staged
            .map_or(Ok(()), |wait| write!(f, " staged by {wait:?}"))?;
        self.plan.map_or(Ok(()), |plan| write!(f, " for {plan}"))?;
        self.namespaces
            .map_or(Ok(()), |selection| write!(f, " in {selection:?}"))?;
        self.attach
            .map_or(Ok(()), |accounts| write!(f, " attached to {accounts:?}"))?;
        self.depends_on
            .map_or(Ok(()), |name| write!(f, " after {name}"))
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "  workers: {}, standby: {}, holds: {}, {:?}",
            self.workers, self.standby, self.holds, self.install
        )?;
        for change in &self.setup {
            writeln!(f, "  given {change:?}")?;
        }
        self.steps.iter().try_for_each(|step| match step {
            Step::Change(change) => writeln!(f, "  {change:?}"),
            Step::Fault(fault) => writeln!(f, "  fault {fault:?}"),
            Step::Rest => writeln!(f, "  -- rest"),
        })
    }
}
