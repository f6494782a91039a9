//! Everything outside the ledger that a decision reads: the resource, the cluster and the plans.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use super::{
    kinds::{Search, TrackedKind},
    targets::Targets,
};
use crate::{
    aggregate::{CacheEntry, Trouble},
    api::spec::ServiceAccount,
    decide::Want,
    model::{
        Change, Failure, GroupKind, Name, Now, ObjectKey, PruneLimit, ResourceId,
        cluster::Cluster,
        marks::{self, Owner},
    },
    plan::{CompiledSpec, Inputs, Planner, Target, TargetPlan, is_forecast},
    stored::Resource,
};

/// Whom a resource impersonates. `None` is the controller itself.
pub type Account = Option<Arc<ServiceAccount>>;

/// What a resource has to do with an object, for other resources to see.
pub enum Interest {
    None,
    /// It wants nothing, but must hear when the wants of others change.
    Listens,
    Wants(Want),
    /// As `Wants`, for a resource whose item is in place or about to be written. It is not woken when
    /// another resource of its kind writes its own part, and catches up when it stops being quiet.
    WantsQuietly(Want),
}

/// What a resource shares with the others.
pub trait Surroundings {
    /// `None` where no watch covers the object.
    fn cached(&self, key: &ObjectKey) -> Option<CacheEntry>;
    fn rivals(&self, key: &ObjectKey) -> Vec<Want>;
    fn publish(&self, key: &ObjectKey, interest: Interest);
    /// The work that a dependency has left in `place`. A missing dependency has failed.
    fn trouble_of(&self, dependency: &ResourceId, place: &str) -> Option<Trouble>;
}

pub struct Context<S: ?Sized = dyn Surroundings> {
    pub resource: Arc<Resource>,
    pub spec: Arc<CompiledSpec>,
    pub account: Result<Account, Failure>,
    pub cluster: Cluster,
    pub targets: Targets,
    pub kinds: BTreeMap<Arc<GroupKind>, TrackedKind>,
    /// Beside Capsule, the resources that it serves.
    pub capsule_owners: Option<Arc<HashSet<Owner>>>,
    /// An earlier version of the resource was being deleted with `--cascade=orphan`, or its CRD is.
    pub orphaned: bool,
    /// It is not known yet whether the CRD is being deleted.
    pub awaits_definition: bool,
    /// Only some targets are planned, so nothing follows from a selector that finds nothing.
    pub is_partial: bool,
    /// A dependency that is missing, or a cycle.
    pub dependency_problem: Option<Failure>,
    /// The budget of its tenant that the resource last ran into.
    pub over_budget: Option<Failure>,
    /// Why the other clusters that it reads in cannot be followed. It goes on with what it has read.
    pub outages: Vec<Failure>,
    /// The kinds whose record on the resource a patch in flight may take away.
    pub erasing: Vec<GroupKind>,

    /// An admission policy must be told what namespaces would get before they exist.
    pub has_policies: bool,
    pub source_grace: Duration,
    /// For a spec that sets none.
    pub default_prune_limit: Option<PruneLimit>,
    pub now: Now,
    pub around: S,
}

impl<S> Context<S> {
    pub fn new(
        spec: CompiledSpec,
        resource: Arc<Resource>,
        cluster: Cluster,
        now: Now,
        around: S,
    ) -> Self {
        Self {
            spec: Arc::new(spec),
            account: Ok(None),
            targets: Targets::default(),
            kinds: BTreeMap::new(),
            capsule_owners: None,
            orphaned: false,
            awaits_definition: false,
            is_partial: false,
            dependency_problem: None,
            over_budget: None,
            outages: Vec::new(),
            erasing: Vec::new(),

            has_policies: false,
            source_grace: Duration::ZERO,
            default_prune_limit: None,
            resource,
            cluster,
            now,
            around,
        }
    }
}

impl<S: Surroundings + ?Sized> Context<S> {
    /// A deletion goes ahead in spite of `spec.cordoned`.
    pub fn is_cordoned(&self) -> bool {
        self.spec.cordoned && !self.resource.deleting
    }

    /// Continues "the resource".
    pub fn why_cordoned(&self) -> String {
        match self.resource.paused {
            true => format!("is paused; go on with `{}`", self.spec.id.command("resume")),
            false => "is cordoned".into(),
        }
    }

    pub fn prune_limit(&self) -> Option<PruneLimit> {
        self.spec.prune_limit.or(self.default_prune_limit)
    }

    fn capsule_has_the_name(&self) -> bool {
        self.capsule_owners
            .as_ref()
            .is_some_and(|owners| owners.contains(&self.spec.owner))
    }

    /// Nothing is written while Capsule has a resource of the same kind and name.
    pub fn yields_to_capsule(&self) -> bool {
        self.capsule_has_the_name() && !self.resource.deleting
    }

    /// Whether the deletion only takes our marks away. It does where Capsule inherits the replicas.
    pub fn is_orphaning(&self) -> bool {
        self.orphaned
            || self.resource.orphaning()
            || self.resource.deleting && self.capsule_has_the_name()
    }

    /// Whether the resource is being deleted, and leaves its pull secrets in place.
    pub fn leaves_pull_secrets(&self) -> bool {
        self.resource.deleting && (self.is_orphaning() || !self.spec.prunes_pull_secrets())
    }

    /// Whether a replica of this kind would be found after a crash, and pruned with its resource.
    pub(super) fn is_recorded(&self, kind: &GroupKind) -> bool {
        self.resource.has_finalizer(marks::FINALIZER)
            && self.resource.records.has_kind(kind)
            && !self.erasing.contains(kind)
    }

    /// Whether there may be replicas that are yet to be found.
    pub fn is_searching(&self) -> bool {
        self.kinds
            .values()
            .any(|tracked| tracked.search == Search::UnderWay)
    }

    /// What is wrong with the resource as a whole.
    pub fn problems(&self) -> impl Iterator<Item = Failure> {
        let outside = self.spec.own_tenant(&self.cluster).and_then(Result::err);
        let of_spec = self
            .spec
            .problems
            .iter()
            .cloned()
            .chain(outside)
            .chain(self.over_budget.clone())
            .chain(self.dependency_problem.clone());
        of_spec
            .filter(|_| !self.resource.deleting)
            .chain(self.account.clone().err())
            .chain(self.kinds.values().filter_map(TrackedKind::problem))
    }

    /// The first of the dependencies with the worst trouble in the object's namespace.
    pub fn unready_dependency(&self, key: &ObjectKey) -> Option<(&ResourceId, Trouble)> {
        let trouble = |id| match self
            .dependency_problem
            .as_ref()
            .filter(|_| !self.resource.deleting)
        {
            Some(_) => Some(Trouble::Failed),
            None => self.around.trouble_of(id, self.place_of(key)),
        };
        let unready = self
            .spec
            .depends_on
            .iter()
            .rev()
            .filter_map(|id| Some((id, trouble(id)?)));
        unready.max_by_key(|(_, trouble)| *trouble)
    }

    /// Where an object's trouble holds up dependants, and where it waits for dependencies.
    pub fn place_of<'k>(&self, key: &'k ObjectKey) -> &'k str {
        self.spec.place_of(&self.cluster, &key.namespace)
    }

    /// Whether admission has to be told what new namespaces would get.
    pub fn forecasts(&self) -> bool {
        self.has_policies && self.spec.id.is_global() && self.spec.attaches()
    }

    /// The target or the forecast called `name`, if it is selected.
    fn target(&self, name: &str) -> Option<Target> {
        match is_forecast(name) {
            true => self
                .spec
                .forecast(&self.cluster, name)
                .filter(|_| self.forecasts()),
            false => self.spec.target(&self.cluster, name),
        }
    }

    pub(crate) fn mark(&mut self, target: Name, change: &Change) {
        self.targets.mark(target, change, false, self.now.at);
    }

    /// Marks a target that is, or was, selected.
    pub(crate) fn mark_if_selected(&mut self, target: Name, change: &Change) {
        if self.targets.knows(&target) || self.target(&target).is_some() {
            self.mark(target, change);
        }
    }

    /// With `afresh`, random and time functions run again.
    pub(crate) fn mark_all(&mut self, change: &Change, afresh: bool) {
        let forecasts = self.forecasts().then(|| self.spec.forecasts(&self.cluster));
        for target in [
            self.targets.names(),
            self.spec.candidates(&self.cluster),
            forecasts.unwrap_or_default(),
        ]
        .concat()
        {
            self.targets.mark(target, change, afresh, self.now.at);
        }
    }

    /// `None` while an input is pending, and `Some(None)` for a target that is not selected.
    pub fn plan(
        &self,
        planner: &mut Planner,
        name: &str,
        inputs: &mut dyn Inputs,
    ) -> Option<Option<TargetPlan>> {
        match (
            self.target(name).filter(|_| !self.resource.deleting),
            &self.account,
        ) {
            (None, _) => Some(None),
            (Some(target), Err(failure)) => Some(Some(TargetPlan::failed(
                &self.spec,
                target,
                failure.clone(),
            ))),
            (Some(target), Ok(_)) => planner
                .plan(&self.spec, &self.cluster, target, inputs)
                .map(Some),
        }
    }
}
