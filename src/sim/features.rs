//! What a history may use. Each history draws a few features, since all at once get in each other's way.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    Copies,
    Generators,
    /// A generator that writes back what it reads.
    WriteBack,
    Dependencies,
    /// Other people's objects under the names of replicas, with and without `adopt`.
    Strangers,
    TypedSecrets,
    /// Items that only add a label.
    Labels,
    Cordons,
    Disowning,
    /// Blocks with a `policy`.
    Policy,
    /// Objects that cannot be made again.
    Irreplaceable,
    /// Another replicator's copies, with and without `takeOver`.
    TakeOver,
    /// Resources with a prune limit of zero. Nobody need approve their holds.
    Limits,
    ClusterScoped,
    TenantResources,
    /// `spec.namespaces`, and namespaces that no Tenant owns.
    Namespaces,
    /// `attachPullSecrets`, with accounts and the mutating policy coming and going.
    PullSecrets,
    Moves,
    HandEdits,
    Refusals,
    Kills,
    Lags,
    Outages,
    Standby,
    EtcdRestores,
    Backups,
    /// A tenant whose resources use up its budget.
    Hostile,
    /// The prune limit is zero, and someone approves every hold. That must change no end.
    Holds,
    /// Pull secrets and TLS Secrets that cannot work.
    BadValues,
    /// `verifyImages`, and a password that the registry refuses.
    Verifying,
    /// A first stage, and then a wait or an approval.
    Stages,
    /// A cordon by annotation.
    Pauses,
    /// `--namespaces`, with one namespace left out.
    Limited,
    /// The global resources read their sources as those of another cluster, which has outages.
    Hub,
    /// Asks `plan` before a change of manifests.
    Plan,
    /// Checks that the status says why a replica is kept.
    Reasons,
}

impl Feature {
    /// Each with the percentage of histories that may use it.
    pub const ALL: [(Self, u64); 36] = [
        (Self::Copies, 70),
        (Self::Generators, 55),
        (Self::WriteBack, 15),
        (Self::Dependencies, 25),
        (Self::Strangers, 55),
        (Self::TypedSecrets, 45),
        (Self::Labels, 45),
        (Self::Cordons, 20),
        (Self::Disowning, 15),
        (Self::Policy, 35),
        (Self::Irreplaceable, 25),
        (Self::TakeOver, 20),
        (Self::Limits, 30),
        (Self::ClusterScoped, 25),
        (Self::TenantResources, 45),
        (Self::Namespaces, 30),
        (Self::PullSecrets, 25),
        (Self::Moves, 70),
        (Self::HandEdits, 45),
        (Self::Refusals, 30),
        (Self::Kills, 50),
        (Self::Lags, 60),
        (Self::Outages, 50),
        (Self::Standby, 12),
        (Self::EtcdRestores, 15),
        (Self::Backups, 20),
        (Self::Hostile, 15),
        (Self::Holds, 20),
        (Self::BadValues, 20),
        (Self::Verifying, 15),
        (Self::Stages, 25),
        (Self::Pauses, 10),
        (Self::Limited, 15),
        (Self::Hub, 15),
        (Self::Plan, 100),
        (Self::Reasons, 100),
    ];

    /// `copies,moves` allows only those, `-lags,-plan` all but those, and an empty mask all.
    /// `+stages` lists a feature once more, and so adds its percentage once more.
    pub fn allowed_by(mask: &str) -> Vec<Self> {
        let all = Self::ALL.map(|(feature, _)| feature);
        let named = |word: &str| {
            let found = all
                .into_iter()
                .find(|feature| format!("{feature:?}").eq_ignore_ascii_case(word));
            found.unwrap_or_else(|| panic!("there is no feature {word:?} among {all:?}"))
        };
        let (mut only, mut except, mut again) = (Vec::new(), Vec::new(), Vec::new());
        for word in mask.split(',').filter(|word| !word.is_empty()) {
            match word.split_at(1) {
                ("-", word) => except.push(named(word)),
                ("+", word) => again.push(named(word)),
                _ => only.push(named(word)),
            }
        }
        let allowed = |feature: &Self| {
            (only.is_empty() || only.contains(feature)) && !except.contains(feature)
        };
        all.into_iter().filter(allowed).chain(again).collect()
    }
}
