//! Why a resource selects nothing. That is no failure, but it is what a typo looks like.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use super::{compiled::CompiledSpec, target_plan::TargetPlan};
use crate::{
    api::spec::Scope,
    model::{Failure, Reason, cluster::Cluster},
};

const REFERENCES_TOLD: usize = 5;

pub struct NothingSelected {
    /// Of the condition.
    pub reason: &'static str,
    /// No longer than a failure's, whatever the selectors.
    pub message: ArcStr,
}

impl CompiledSpec {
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
            || !namespaces.any(|name| cluster.open_namespace(name).is_some())
        {
            return ("NoNamespace", "no selected Tenant has a namespace".into());
        }
        let selectors = self.blocks.iter().take(REFERENCES_TOLD).filter_map(|block| {
            Some(format!(
                "spec.resources[{}].namespaceSelector \"{}\" matches no namespace of a selected Tenant",
                block.index,
                block.namespace_selector.as_ref()?.as_str()
            ))
        });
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
                Some(format!(
                    "{} finds nothing: it looks for {reference}",
                    reference.path
                ))
            });
        let lines: Vec<_> = idle.take(REFERENCES_TOLD).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}
