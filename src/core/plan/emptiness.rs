//! Whether a resource's selectors and references find anything. Finding nothing is what a typo looks like.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use super::{compiled::CompiledSpec, reference::Reference, target_plan::TargetPlan};
use crate::{
    api::spec::Scope,
    model::{Failure, NAMESPACES_SETTING, ObjectKey, Reason, cluster::Cluster},
};

const REFERENCES_TOLD: usize = 5;

pub struct NothingSelected {
    /// Of the condition.
    pub reason: &'static str,
    /// No longer than a failure's, whatever the selectors.
    pub message: ArcStr,
}

/// A part of a spec that selects something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Selecting {
    /// `tenantSelector` and `namespaces` together.
    Targets,
    /// The `namespaceSelector` of this block.
    Block(usize),
    /// A block, and a position in its `namespacedItems`.
    Reference(usize, usize),
}

fn finds_nothing(reference: &Reference) -> String {
    format!("{} finds nothing: it looks for {reference}", reference.path)
}

impl CompiledSpec {
    /// Each with what it asks for. One that selects everything is left out.
    pub fn selectors(&self) -> impl Iterator<Item = (Selecting, String)> {
        let tenants = self
            .tenant_selector()
            .map_or("", |selector| selector.as_str());
        let namespaces = self
            .namespaces
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let targets = (!tenants.is_empty() || !namespaces.is_empty()).then(|| {
            (
                Selecting::Targets,
                format!("targets {tenants} {namespaces}"),
            )
        });
        let of_blocks = self.blocks.iter().flat_map(|block| {
            let selector = block
                .namespace_selector
                .as_ref()
                .filter(|selector| selector.written().is_some());
            let own = selector.map(|selector| {
                (
                    Selecting::Block(block.index),
                    format!("block {}", selector.as_str()),
                )
            });
            let copies = block.copies.iter().enumerate();
            own.into_iter().chain(copies.map(|(at, reference)| {
                (Selecting::Reference(block.index, at), reference.criteria())
            }))
        });
        targets.into_iter().chain(of_blocks)
    }

    /// For each target that it applies to, whether it finds anything. `None` where that cannot be told.
    pub fn findings<'a>(
        &'a self,
        selecting: Selecting,
        plans: impl Iterator<Item = &'a TargetPlan>,
    ) -> impl Iterator<Item = Option<bool>> {
        plans.filter_map(move |plan| match selecting {
            Selecting::Targets => Some(Some(true)),
            Selecting::Block(block) => self.reaches(block, plan).then_some(Some(true)),
            Selecting::Reference(block, at) => self.reaches(block, plan).then(|| {
                let missed = plan.found_nothing.contains(&(block as u32, at as u32));
                (missed || !plan.incomplete.contains(&block)).then_some(!missed)
            }),
        })
    }

    pub fn reaches(&self, block: usize, plan: &TargetPlan) -> bool {
        self.blocks
            .get(block)
            .is_some_and(|block| block.reaches(&plan.target))
    }

    /// Whether a reference is for the kind of `key` and, if it names its source, whether that gives `key`.
    pub fn copies_kind(
        &self,
        (block, at): (usize, usize),
        key: &ObjectKey,
    ) -> Option<Option<bool>> {
        let reference = self.blocks.get(block)?.copies.get(at)?;
        (reference.type_name.group_kind() == *key.group_kind)
            .then(|| reference.is_by_name().then(|| reference.may_give(key)))
    }

    /// Whether the block has a context and, with `plan`, whether some of that is empty there.
    pub fn has_context(&self, block: usize, empty_in: Option<&TargetPlan>) -> bool {
        self.blocks.get(block).is_some_and(|block| {
            let is_context = |(index, at): &(u32, u32)| {
                *index as usize == block.index && *at as usize >= block.copies.len()
            };
            !block.context.is_empty()
                && empty_in.is_none_or(|plan| plan.found_nothing.iter().any(is_context))
        })
    }

    /// For one that finds nothing.
    pub fn why_empty(&self, selecting: Selecting, cluster: &Cluster) -> String {
        match selecting {
            Selecting::Targets => self.why_no_target(cluster).1,
            Selecting::Block(index) => format!(
                "spec.resources[{index}].namespaceSelector \"{}\" matches no namespace of a selected Tenant",
                self.blocks[index]
                    .namespace_selector
                    .as_ref()
                    .map_or("", |selector| selector.as_str())
            ),
            Selecting::Reference(block, at) => finds_nothing(&self.blocks[block].copies[at]),
        }
    }

    /// `plans` are those of every target.
    pub fn nothing_selected<'a>(
        &self,
        cluster: &Cluster,
        plans: impl Iterator<Item = &'a TargetPlan> + Clone,
    ) -> Option<NothingSelected> {
        // Ready tells of these.
        if !self.knows_its_targets() || self.own_tenant(cluster).is_some_and(|own| own.is_err()) {
            return None;
        }
        let (reason, message) = match plans.clone().next() {
            None => self.why_no_target(cluster),
            Some(_) => ("NoSource", self.idle_references(plans)?),
        };
        Some(NothingSelected {
            reason,
            message: Failure::new(Reason::SourceMissing, message).message,
        })
    }

    fn why_no_target(&self, cluster: &Cluster) -> (&'static str, String) {
        let (reason, why) = self.why_none_selected(cluster);
        match cluster.listed.is_limited() && reason == "NoNamespace" {
            true => (
                reason,
                format!("{why}, among those of {NAMESPACES_SETTING}"),
            ),
            false => (reason, why),
        }
    }

    fn why_none_selected(&self, cluster: &Cluster) -> (&'static str, String) {
        let mut tenants = self.selected_tenants(cluster).peekable();
        if tenants.peek().is_none() && !self.needs_no_tenant() {
            let why = match self.tenant_selector().map(|selector| selector.as_str()) {
                None => "its Tenant is being deleted".into(),
                Some("") if self.scope == Scope::Namespace && self.namespaces.is_none() => {
                    "there is no Tenant; spec.namespaces selects namespaces without one".into()
                }
                Some("") => "there is no Tenant".into(),
                Some(selector) => format!("tenantSelector \"{selector}\" matches no Tenant"),
            };
            return ("NoTenant", why);
        } else if self.blocks.is_empty() {
            return ("NoBlock", "spec.resources is empty".into());
        }
        if let Some(namespaces) = &self.namespaces {
            let narrowed = self.blocks.iter().any(|block| {
                block
                    .namespace_selector
                    .as_ref()
                    .is_some_and(|selector| selector.written().is_some())
            });
            let by_block = if narrowed {
                ", and matches a block's namespaceSelector"
            } else {
                ""
            };
            return (
                "NoNamespace",
                format!("spec.namespaces: no namespace is {namespaces}{by_block}"),
            );
        }
        let mut namespaces = tenants.flat_map(|tenant| cluster.namespaces_of(tenant));
        if self.scope != Scope::Namespace
            || !namespaces
                .any(|name| cluster.open_namespace(name).is_some() && cluster.listed.covers(name))
        {
            return ("NoNamespace", "no selected Tenant has a namespace".into());
        }
        let blocks = self
            .blocks
            .iter()
            .filter(|block| block.namespace_selector.is_some());
        let selectors = blocks
            .take(REFERENCES_TOLD)
            .map(|block| self.why_empty(Selecting::Block(block.index), cluster));
        ("NoNamespace", selectors.collect::<Vec<_>>().join("\n"))
    }

    /// A source that only some targets lack may well be optional, so it counts only if all do.
    fn idle_references<'a>(
        &self,
        plans: impl Iterator<Item = &'a TargetPlan> + Clone,
    ) -> Option<String> {
        let mut misses = BTreeMap::<_, usize>::new();
        for reference in plans.clone().flat_map(|plan| &plan.found_nothing) {
            *misses.entry(*reference).or_default() += 1;
        }
        let mut reached = BTreeMap::new();
        let idle = misses
            .into_iter()
            .filter_map(|((index, position), misses)| {
                let block = self.blocks.get(index as usize)?;
                let reached = reached.entry(index).or_insert_with(|| {
                    plans
                        .clone()
                        .filter(|plan| block.reaches(&plan.target))
                        .count()
                });
                let reference = block
                    .references()
                    .nth(position as usize)
                    .filter(|_| misses == *reached)?;
                Some(finds_nothing(reference))
            });
        let lines: Vec<_> = idle.take(REFERENCES_TOLD).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}
