//! A spec, checked and compiled, and the targets that it selects.

use std::{sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::{
    block::{Block, RawBody, keep},
    item::Item,
    placeholders::Placeholders,
    rank::Rank,
    reference::Sought,
    target::{NO_TENANT, Target},
    target_plan::TargetPlan,
};
use crate::{
    api::spec::{Scope, ServiceAccount, Settings},
    model::{
        Failure, Name, ObjectKey, PruneLimit, Reason, ResourceId, Selector,
        cluster::{Cluster, TenantOrNamespace},
        marks::{self, Owner},
        observed::{Observed, Part},
        parse_duration,
        resource::{ParsedSpec, Resource},
    },
};

const DEFAULT_RESYNC: Duration = Duration::from_secs(60);
/// A shorter period would be a busy loop, and a longer one could overflow the clock.
const MIN_RESYNC: Duration = Duration::from_secs(1);
const MAX_RESYNC: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug)]
pub struct CompiledSpec {
    pub id: ResourceId,
    pub owner: Owner,
    pub generation: i64,
    pub rank: Arc<Rank>,
    pub scope: Scope,
    pub settings: Settings,
    pub prune: bool,
    pub prune_limit: Option<PruneLimit>,
    pub cordoned: bool,
    pub resync: Option<Duration>,
    pub depends_on: Vec<ResourceId>,
    pub service_account: Option<ServiceAccount>,
    /// What is wrong with the spec itself, each with its field.
    pub problems: Vec<Failure>,
    /// An estimate of its memory.
    pub bytes: usize,
    /// `None` if we cannot tell which tenants are meant. Then nothing is written or pruned.
    tenant_selector: Option<Selector>,
    pub(super) blocks: Vec<Block>,
}

/// The target that an existing piece of a replica was made for.
#[derive(Debug, PartialEq, Eq)]
pub enum Home {
    Target(Name),
    /// Its namespace, or its `TenantResource`'s, now belongs to another tenant or to none.
    Moved,
    /// It was made under another scope, and could be any target's.
    Unknown,
}

impl CompiledSpec {
    pub fn compile(resource: &Resource) -> Self {
        Self::new(resource, true)
    }

    /// The settings alone. It knows no target, so nothing is written or pruned by it, apart from
    /// what must leave another tenant's namespace, or goes with the resource.
    pub fn without_blocks(resource: &Resource) -> Self {
        Self::new(resource, false)
    }

    fn new(resource: &Resource, with_blocks: bool) -> Self {
        let id = resource.id.clone();
        let mut problems = Vec::new();
        let parsed = keep(&mut problems, resource.spec());
        let spec = parsed.as_ref().map(|parsed| &parsed.spec);
        for field in parsed
            .iter()
            .flat_map(|ParsedSpec { unknown_fields, .. }| unknown_fields)
        {
            problems.push(Failure::new(
                Reason::InvalidSpec,
                format_args!("{field} is not supported by this release"),
            ));
        }
        let at = |field: &'static str| {
            move |cause: String| {
                Failure::new(Reason::InvalidSpec, format_args!("spec.{field}: {cause}"))
            }
        };
        let resync = spec.and_then(|spec| {
            keep(
                &mut problems,
                parse_duration(&spec.resync_period).map_err(at("resyncPeriod")),
            )
        });
        let prune_limit = spec
            .and_then(|spec| spec.prune_limit.as_ref())
            .map(|limit| {
                let parsed = match limit {
                    IntOrString::Int(count) => count.to_string().parse(),
                    IntOrString::String(text) => text.parse(),
                };
                // A limit that cannot be read must not let everything through.
                keep(&mut problems, parsed.map_err(at("pruneLimit")))
                    .unwrap_or(PruneLimit::Count(0))
            });
        let tenant_selector = spec.filter(|_| with_blocks).and_then(|spec| {
            keep(
                &mut problems,
                Selector::parse(spec.tenant_selector.as_ref()).map_err(at("tenantSelector")),
            )
        });
        let scope = spec
            .filter(|_| id.is_global())
            .map(|spec| spec.scope)
            .unwrap_or_default();
        let blocks = spec
            .iter()
            .filter(|_| with_blocks)
            .flat_map(|spec| &spec.resources);
        let templates = blocks
            .clone()
            .flat_map(|block| &block.generators)
            .filter_map(|generator| generator.template.as_ref());
        // The text is held as read, parsed and ready to send. A template's tree is far larger.
        let bytes = 3 * resource.spec_bytes() + 16 * templates.map(String::len).sum::<usize>();
        let blocks = blocks
            .enumerate()
            .map(|(index, block)| Block::compile(index, block, scope, &mut problems))
            .collect();
        let settings = spec.map(|spec| spec.settings).unwrap_or_default();
        let owner = Owner::of(&id);
        Self {
            rank: Arc::new(Rank {
                id: id.clone(),
                owner,
                force: settings.force,
                created_at: resource.created_at.clone(),
            }),
            generation: resource.generation,
            prune: spec.is_some_and(|spec| spec.pruning_on_delete),
            cordoned: spec.is_some_and(|spec| spec.cordoned),
            resync: resync
                .unwrap_or(Some(DEFAULT_RESYNC))
                .map(|period| period.clamp(MIN_RESYNC, MAX_RESYNC)),
            depends_on: resource.depends_on(),
            service_account: spec.and_then(|spec| spec.service_account.clone()),
            id,
            owner,
            scope,
            settings,
            problems,
            bytes,
            prune_limit,
            tenant_selector,
            blocks,
        }
    }

    /// Whether we can tell which targets are meant.
    pub fn knows_its_targets(&self) -> bool {
        self.tenant_selector.is_some()
    }

    /// What each reference in `namespacedItems` looks for in `namespace`, if it is of `kind`.
    pub fn sources_sought(&self, namespace: &TenantOrNamespace, kind: Option<&str>) -> Vec<String> {
        let reaches = |block: &&Block| {
            block
                .namespace_selector
                .as_ref()
                .is_none_or(|selector| selector.matches(&namespace.labels))
        };
        let references = self
            .blocks
            .iter()
            .filter(reaches)
            .flat_map(|block| &block.copies);
        references
            .filter(|reference| kind.is_none_or(|kind| *reference.type_name.kind == *kind))
            .map(|reference| {
                format!(
                    "{} looks for {reference}",
                    reference.path.trim_start_matches("spec.")
                )
            })
            .collect()
    }

    /// The labels that make a Tenant a target. `None` if no label does.
    pub fn tenant_selector(&self) -> Option<&Selector> {
        self.tenant_selector
            .as_ref()
            .filter(|_| self.id.is_global())
    }

    pub fn has_generators(&self) -> bool {
        self.blocks.iter().any(|block| !block.generators.is_empty())
    }

    /// Whether it renders differently each time.
    pub fn is_volatile(&self) -> bool {
        self.blocks.iter().any(Block::is_volatile)
    }

    /// Whether the same inputs could give this item another content.
    pub fn may_vary(&self, item: &Item) -> bool {
        marks::is_generated(&item.origin)
            && self
                .blocks
                .get(item.block as usize)
                .is_some_and(Block::is_volatile)
    }

    /// How a reference of `target` looks for the source that `part` was copied from, if any does.
    pub fn seeks_source_of(&self, target: &Target, key: &ObjectKey, part: &Part) -> Option<Sought> {
        let blocks = self.blocks.iter().filter(|block| block.reaches(target));
        let (placeholders, home) = (Placeholders::of(target), self.id.namespace());
        blocks
            .flat_map(|block| &block.copies)
            .filter_map(|reference| reference.seeks(placeholders, home, key, part))
            .max()
    }

    /// What the blocks that fail for a namespace read there. Its owner can mend those objects.
    pub fn inputs_in_namespace(&self, plan: &TargetPlan) -> Vec<String> {
        let failing = plan
            .incomplete
            .iter()
            .filter_map(|index| self.blocks.get(*index));
        let context = failing.flat_map(|block| &block.context);
        context
            .filter_map(|(_, reference)| reference.read_in(Placeholders::of(&plan.target)))
            .collect()
    }

    /// Whether two states of a target are the same tenant's, and get the same blocks.
    pub fn treats_alike(&self, old: &Target, new: &Target) -> bool {
        old.has_same_owner(new)
            && (self.blocks.iter()).all(|block| block.reaches(old) == block.reaches(new))
    }

    /// The API version in which the spec names `kind`.
    pub fn api_version_of(&self, kind: &str) -> Option<&str> {
        let copies = self
            .blocks
            .iter()
            .flat_map(|block| &block.copies)
            .map(|copies| (&*copies.type_name.api_version, &*copies.type_name.kind));
        let raw = self
            .blocks
            .iter()
            .flat_map(|block| &block.raw_items)
            .filter_map(|item| match &item.body {
                RawBody::Fixed(prepared) => {
                    Some((&*prepared.type_name.api_version, &*prepared.type_name.kind))
                }
                RawBody::WithPlaceholders(object) => {
                    object["apiVersion"].as_str().zip(object["kind"].as_str())
                }
            });
        copies
            .chain(raw)
            .find(|(_, named)| *named == kind)
            .map(|(api_version, _)| api_version)
    }

    /// The Tenant of a `TenantResource`, or why it has none.
    pub fn own_tenant<'c>(
        &self,
        cluster: &'c Cluster,
    ) -> Option<Result<&'c Arc<TenantOrNamespace>, Failure>> {
        let name = self.id.namespace()?;
        let outside = |why: &dyn std::fmt::Display| {
            Failure::new(
                Reason::OutsideTenant,
                format_args!("namespace {name} does not belong to a tenant: {why}"),
            )
        };
        let namespace = cluster.namespace(name);
        Some(
            match (
                cluster.tenant_of(name),
                namespace.and_then(|namespace| namespace.other_owner.as_ref()),
            ) {
                (None, _) => Err(outside(&format_args!(
                    "it has no label {}",
                    marks::TENANT_LABEL
                ))),
                (Some(tenant), Some(owner)) => Err(outside(&format_args!(
                    "its label names {tenant}, but Tenant {owner} owns it"
                ))),
                (Some(tenant), None) => cluster
                    .tenants
                    .get(tenant)
                    .ok_or_else(|| outside(&format_args!("Tenant {tenant} not found"))),
            },
        )
    }

    pub fn selects(&self, cluster: &Cluster, tenant: &TenantOrNamespace) -> bool {
        let Some(selector) = self
            .tenant_selector
            .as_ref()
            .filter(|_| !tenant.terminating)
        else {
            return false;
        };
        match self.own_tenant(cluster) {
            Some(own) => own.is_ok_and(|own| own.name == tenant.name),
            None => selector.matches(&tenant.labels),
        }
    }

    pub fn selected_tenants<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Name> {
        cluster
            .tenants
            .values()
            .filter(|tenant| self.selects(cluster, tenant))
            .map(|tenant| &tenant.name)
    }

    /// The names of the targets that `tenant` could give.
    pub fn candidates_of(&self, cluster: &Cluster, tenant: &Name) -> Vec<Name> {
        match self.scope {
            Scope::Namespace => cluster.namespaces_of(tenant).cloned().collect(),
            Scope::Tenant => vec![tenant.clone()],
            Scope::None => Vec::new(),
        }
    }

    /// The name of the target that an entry of the status belongs to.
    pub fn target_name<'a>(&self, namespace: &'a str, tenant: &'a str) -> &'a str {
        match self.scope {
            Scope::Namespace => namespace,
            Scope::Tenant => tenant,
            Scope::None => NO_TENANT,
        }
    }

    /// A superset of the names of its targets.
    pub fn candidates(&self, cluster: &Cluster) -> Vec<Name> {
        match self.scope {
            Scope::None => vec![NO_TENANT.into()],
            _ => self
                .selected_tenants(cluster)
                .flat_map(|tenant| self.candidates_of(cluster, tenant))
                .collect(),
        }
    }

    /// The target called `name`, if it is selected.
    pub fn target(&self, cluster: &Cluster, name: &str) -> Option<Target> {
        let selected = |tenant: &str| {
            cluster
                .tenants
                .get(tenant)
                .filter(|tenant| self.selects(cluster, tenant))
                .cloned()
        };
        match self.scope {
            Scope::Namespace => {
                let namespace = cluster.open_namespace(name)?;
                let tenant = selected(namespace.tenant.as_ref()?)?;
                let target = Target {
                    name: namespace.name.clone(),
                    tenant,
                    namespace: Some(namespace.clone()),
                };
                self.blocks
                    .iter()
                    .any(|block| block.reaches(&target))
                    .then_some(target)
            }
            Scope::Tenant => selected(name).map(|tenant| Target {
                name: tenant.name.clone(),
                tenant,
                namespace: None,
            }),
            Scope::None => (name == NO_TENANT && self.knows_its_targets()).then(|| {
                let tenant = Arc::new(TenantOrNamespace::new(
                    json!({"metadata": {"name": NO_TENANT}, "spec": {}, "status": {}}),
                ));
                Target {
                    name: tenant.name.clone(),
                    tenant,
                    namespace: None,
                }
            }),
        }
    }

    /// Whether an object is what an earlier `TenantResource` of this name left in another tenant.
    pub fn is_predecessors(&self, cluster: &Cluster, key: &ObjectKey, observed: &Observed) -> bool {
        let Some(namespace) = self.id.namespace() else {
            return false;
        };
        let tenant = cluster.tenant_of(namespace);
        let created_at = || self.rank.created_at.parse::<jiff::Timestamp>().ok();
        let foreign = |part: &Part| {
            let own_tenants = part
                .parsed()
                .zip(tenant)
                .is_some_and(|(manager, tenant)| marks::stands_for(manager.tenant, tenant));
            !own_tenants && part.applied_at < created_at()
        };
        (tenant.is_none() || cluster.tenant_of(&key.namespace) != tenant)
            && observed.parts_of(self.owner).any(foreign)
    }

    /// Whether an object lies outside a `TenantResource`'s tenant, and has no mark that names the
    /// resource. Only the status can have led there, and that may be forged.
    pub fn is_out_of_bounds(
        &self,
        cluster: &Cluster,
        key: &ObjectKey,
        observed: &Observed,
    ) -> bool {
        let is_outside = |home| {
            cluster
                .tenant_of(home)
                .is_none_or(|own| cluster.tenant_of(&key.namespace) != Some(own))
        };
        self.id.namespace().is_some_and(is_outside)
            && observed.claim_of(&self.id).is_none()
            && observed.parts_of(self.owner).next().is_none()
    }

    /// Without a part, as for a replica of Capsule 0.7, only the object's namespace can tell.
    pub fn home(&self, cluster: &Cluster, key: &ObjectKey, part: Option<&Part>) -> Home {
        let manager = part
            .and_then(Part::parsed)
            .filter(|manager| manager.tenant != NO_TENANT);
        let plain = |word: &str| {
            Some(word)
                .filter(|word| !word.is_empty() && !marks::is_shortened(word))
                .map(Name::from)
        };
        let name = match self.scope {
            Scope::None => Some(NO_TENANT.into()),
            Scope::Tenant => manager.and_then(|manager| plain(manager.tenant)),
            Scope::Namespace => {
                let namespace = plain(&key.namespace).or_else(|| plain(manager?.namespace));
                if let Some((namespace, manager)) = namespace.as_ref().zip(manager)
                    && !self
                        .id
                        .namespace()
                        .into_iter()
                        .chain([&**namespace])
                        .all(|namespace| {
                            cluster
                                .tenant_of(namespace)
                                .is_some_and(|tenant| marks::stands_for(manager.tenant, tenant))
                        })
                {
                    return Home::Moved;
                }
                namespace
            }
        };
        name.filter(|_| self.knows_its_targets())
            .map_or(Home::Unknown, Home::Target)
    }
}
