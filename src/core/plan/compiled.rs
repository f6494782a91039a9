//! A spec, checked and compiled.

use std::{sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::{
    block::{Attach, Block, RawBody, keep},
    namespaces::NamespaceSelection,
    omissions,
    placeholders::Placeholders,
    rank::Rank,
    reference::Sought,
    rollout::Rollout,
    target::Target,
};
use crate::{
    api::{
        CAPSULE_GROUP,
        spec::{Scope, ServiceAccount, Settings},
    },
    model::{
        Failure, ObjectKey, PruneLimit, Reason, ResourceId, Selector, cluster::TenantOrNamespace,
        marks::Owner, observed::Part, parse_duration,
    },
    stored::{ParsedSpec, Resource},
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
    /// For the blocks whose `policy.force` differs from `settings.force`.
    pub(super) other_rank: Option<Arc<Rank>>,
    pub scope: Scope,
    pub settings: Settings,
    pub prune: bool,
    pub prune_limit: Option<PruneLimit>,
    /// By its spec, or by `pause`.
    pub cordoned: bool,
    /// Some block has `deletion: Remove`.
    pub says_remove: bool,
    pub resync: Option<Duration>,
    pub depends_on: Vec<ResourceId>,
    pub service_account: Option<ServiceAccount>,
    /// What is wrong with the spec itself, each with its field.
    pub problems: Vec<Failure>,
    /// Omissions that widen its reach. With a Secret at stake they are among `problems` instead.
    pub slips: Vec<Failure>,
    /// An estimate of its memory.
    pub bytes: usize,
    /// `None` if we cannot tell which tenants are meant. Then nothing is written or pruned.
    pub(super) tenant_selector: Option<Selector>,
    pub namespaces: Option<NamespaceSelection>,
    pub rollout: Rollout,
    /// What templates see as `.replications`, if any of them names it.
    pub(super) replications: Option<Value>,
    pub(super) blocks: Vec<Block>,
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
        let (refusals, slips) = parsed
            .as_ref()
            .map(|parsed| refusals_and_slips(parsed, id.is_global()))
            .unwrap_or_default();
        // A refused spec knows no target, so nothing is written or pruned by it.
        let served = spec.filter(|_| with_blocks && refusals.is_empty());
        problems.extend(refusals);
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
        let mut tenant_selector = served.and_then(|spec| {
            keep(
                &mut problems,
                Selector::parse(spec.tenant_selector.as_ref()).map_err(at("tenantSelector")),
            )
        });
        let scope = spec.map(|spec| spec.scope).unwrap_or_default();
        let namespaces = served.and_then(|spec| {
            let written = spec.namespaces.as_ref()?;
            let compiled = NamespaceSelection::compile(written, spec.tenant_selector.is_some());
            let compiled = keep(
                &mut problems,
                compiled.map_err(|cause| {
                    Failure::new(Reason::InvalidSpec, format_args!("spec.namespaces{cause}"))
                }),
            );
            tenant_selector.take_if(|_| compiled.is_none());
            compiled
        });
        let rollout = served.and_then(|spec| {
            let compiled = Rollout::compile(spec.rollout.as_ref()?, scope).map_err(|cause| {
                Failure::new(Reason::InvalidSpec, format_args!("spec.rollout{cause}"))
            });
            // A stage that cannot be read must not let a change through.
            tenant_selector.take_if(|_| compiled.is_err());
            keep(&mut problems, compiled)
        });
        let blocks = spec
            .iter()
            .filter(|_| with_blocks)
            .flat_map(|spec| &spec.resources);
        let templates = blocks
            .clone()
            .flat_map(|block| &block.generators)
            .filter_map(|generator| generator.template.as_ref());
        // The text is held as read, parsed and ready to send. A template's tree is far larger.
        let mut bytes = 3 * resource.spec_bytes() + 16 * templates.map(String::len).sum::<usize>();
        let settings = spec.map(|spec| spec.settings).unwrap_or_default();
        let mut blocks: Vec<_> = blocks
            .enumerate()
            .map(|(index, block)| Block::compile(index, block, (scope, settings), &mut problems))
            .collect();
        let has_stages = rollout.as_ref().is_some_and(|it| it.last_stage() > 0);
        if let Some(block) = blocks.iter().find(|it| has_stages && it.keeps_changing()) {
            problems.push(at("rollout.stages")(format!(
                "resources[{}] renders anew at each resync, which would start every rollout again; give it a resource without stages",
                block.index
            )));
            tenant_selector = None;
        }
        let says_remove = blocks.iter().any(|block| block.policy.marks.destroy);
        for block in &mut blocks {
            block.policy.marks.destroy &= !resource.may_be_defaulted();
        }
        let patterns = blocks
            .iter()
            .filter_map(|block| block.attach.as_ref()?.accounts.as_ref());
        let conditions = blocks
            .iter()
            .filter_map(|block| block.policy.condition.as_ref());
        bytes += conditions
            .map(|condition| 256 * condition.text.len())
            .sum::<usize>();
        bytes += patterns.map(|patterns| patterns.bytes()).sum::<usize>();
        let mut generators = blocks.iter().flat_map(|block| &block.generators);
        let replications = generators.any(|generator| generator.reads_replications).then(|| {
            json!({"metadata": serde_json::from_str::<Value>(resource.metadata()).unwrap_or_default()})
        });

        let owner = Owner::of(&id);
        let rank = |force| {
            Arc::new(Rank {
                id: id.clone(),
                owner,
                force,
                created_at: resource.created_at.clone(),
                depends_on: resource.depends_on(),
            })
        };
        let any_other = blocks
            .iter()
            .any(|block| block.policy.force != settings.force);
        Self {
            rank: rank(settings.force),
            other_rank: any_other.then(|| rank(!settings.force)),
            generation: resource.generation,
            prune: spec.is_some_and(|spec| spec.pruning_on_delete),
            cordoned: resource.paused || spec.is_some_and(|spec| spec.cordoned),
            rollout: rollout.unwrap_or_default(),
            resync: resync
                .unwrap_or(Some(DEFAULT_RESYNC))
                .map(|period| period.clamp(MIN_RESYNC, MAX_RESYNC)),
            depends_on: resource.depends_on(),
            service_account: spec.and_then(|spec| spec.service_account.clone()),
            id,
            owner,
            says_remove,
            scope,
            settings,
            problems,
            slips,
            bytes,
            prune_limit,
            tenant_selector,
            namespaces,
            replications,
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

    /// Each block that has `attachPullSecrets`, by its position.
    pub fn attaching(&self) -> impl Iterator<Item = (usize, &Attach)> {
        self.blocks
            .iter()
            .filter_map(|block| Some((block.index, block.attach.as_ref()?)))
    }

    pub fn attaches(&self) -> bool {
        self.attaching().next().is_some()
    }

    pub fn knows_what_it_attaches(&self) -> bool {
        self.knows_its_targets() && self.blocks.iter().all(|block| !block.attach_is_broken)
    }

    /// What it costs to match one account against the patterns of all blocks.
    pub fn account_pattern_states(&self) -> usize {
        let patterns = self
            .attaching()
            .filter_map(|(_, attach)| attach.accounts.as_ref());
        patterns.map(|patterns| 1 + patterns.states()).sum()
    }

    pub fn attach_of(&self, block: usize) -> Option<&Attach> {
        self.blocks.get(block)?.attach.as_ref()
    }

    /// Whether a template may read the resource's own metadata.
    pub fn reads_own_metadata(&self) -> bool {
        self.replications.is_some()
    }

    /// Whether the controller stands in for Capsule, which then keeps no Tenant's status.
    pub(super) fn is_in_place(&self) -> bool {
        self.id.group() == CAPSULE_GROUP
    }

    /// Whether a template may read which namespaces its tenant has, and no Tenant event tells of those.
    pub fn reads_tenants_namespaces(&self) -> bool {
        let mut generators = self.blocks.iter().flat_map(|block| &block.generators);
        self.is_in_place()
            && self.scope != Scope::None
            && generators.any(|generator| generator.reads_status)
    }

    /// The other clusters that it reads in.
    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        let references = self.blocks.iter().flat_map(Block::references);
        references.filter_map(|reference| reference.cluster.as_deref())
    }

    pub fn has_generators(&self) -> bool {
        self.blocks.iter().any(|block| !block.generators.is_empty())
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
}

/// What keeps the whole spec from being served, and what would if it gave a Secret.
fn refusals_and_slips(parsed: &ParsedSpec, global: bool) -> (Vec<Failure>, Vec<Failure>) {
    let ParsedSpec { spec, findings } = parsed;
    let mut refusals = [findings.unknown.clone(), omissions::ignored_by_scope(spec)].concat();
    let mut slips = findings.blank.clone();
    if global {
        slips.extend(omissions::wide_references(spec));
        if !slips.is_empty() && omissions::gives_a_secret(spec) {
            refusals.append(&mut slips);
        }
    }
    let invalid = |cause| Failure::new(Reason::InvalidSpec, cause);
    (
        refusals.into_iter().map(invalid).collect(),
        slips.into_iter().map(invalid).collect(),
    )
}
