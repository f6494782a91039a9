//! Why a resource gives a namespace nothing. The verdicts are the planner's; this puts them in words.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::outcome::Assessment;
use crate::{
    api::spec::Scope,
    model::{
        Labels, NAMESPACES_SETTING, Selector,
        cluster::{Cluster, TenantOrNamespace},
        marks,
    },
};

impl Assessment {
    /// Why the namespace is none of its targets, or `None` if it is one.
    pub fn passes_over(&self, cluster: &Cluster, namespace: &TenantOrNamespace) -> Option<String> {
        let spec = &self.spec;
        if self.resource.deleting {
            return Some("the resource is being deleted".into());
        }
        if namespace.terminating {
            return Some("the namespace is being deleted".into());
        }
        if !cluster.listed.covers(&namespace.name) {
            return Some(format!(
                "the namespace is not among those of the controller's {NAMESPACES_SETTING}"
            ));
        }
        let Some(written) = self
            .resource
            .spec()
            .ok()
            .filter(|_| spec.knows_its_targets())
            .map(|parsed| parsed.spec)
        else {
            return Some("its spec is not valid".into());
        };
        let mut items = self.plans.values().flat_map(|plan| &plan.items);
        if items.any(|item| item.key.namespace == namespace.name)
            || spec.scope == Scope::Namespace && !self.plans.is_empty()
        {
            return None;
        }
        if let Some(Err(failure)) = spec.own_tenant(cluster) {
            return Some(failure.to_string());
        }
        if let Some(namespaces) = &spec.namespaces {
            let selector = written
                .namespaces
                .as_ref()
                .and_then(|written| written.selector.as_ref());
            if !matches(selector, &namespace.labels) {
                return Some(format!(
                    "namespaces.selector {}",
                    mismatch(selector, "the namespace", &namespace.labels)
                ));
            } else if !namespaces.has_name(&namespace.name) {
                return Some(format!("spec.namespaces takes only those {namespaces}"));
            } else if spec.needs_no_tenant() && !written.resources.is_empty() {
                return Some(self.blocks_passing_over(namespace).join("\n"));
            }
        }
        let elsewhere = || {
            format!(
                "its scope is {:?}, and none of its objects names this namespace",
                spec.scope
            )
        };
        Some(match (&namespace.tenant, spec.scope) {
            (_, Scope::None) | (None, Scope::Tenant) => elsewhere(),
            (None, _) => format!("the namespace has no label {}", marks::TENANT_LABEL),
            (Some(name), scope) => match cluster.tenants.get(name) {
                None => format!("Tenant {name}, which the namespace's label names, does not exist"),
                Some(tenant) if tenant.terminating => format!("Tenant {name} is being deleted"),
                Some(tenant) if !spec.selects(cluster, tenant) => match spec.id.is_global() {
                    true => format!(
                        "tenantSelector {}",
                        mismatch(
                            written.tenant_selector.as_ref(),
                            &format!("Tenant {name}"),
                            &tenant.labels
                        )
                    ),
                    false => "it belongs to another tenant".into(),
                },
                Some(_) if scope == Scope::Tenant => elsewhere(),
                Some(_) if written.resources.is_empty() => "spec.resources is empty".into(),
                Some(_) => self.blocks_passing_over(namespace).join("\n"),
            },
        })
    }

    /// Whether it is too broken to say that the namespace is not among its targets.
    pub fn may_mean(&self, cluster: &Cluster, namespace: &TenantOrNamespace) -> bool {
        let spec = &self.spec;
        let within_reach = (spec.id.namespace())
            .is_none_or(|home| cluster.tenant_of(home) == namespace.tenant.as_ref());
        let aimless = !spec.knows_its_targets() || spec.scope == Scope::None;
        within_reach && cluster.listed.covers(&namespace.name) && aimless && !self.resource.deleting
    }

    /// What could have given the namespace an object of `kind`, or of any kind, and did not.
    pub fn idle_parts(&self, namespace: &TenantOrNamespace, kind: Option<&str>) -> Vec<String> {
        [
            self.spec.sources_sought(namespace, kind),
            self.blocks_passing_over(namespace),
        ]
        .concat()
    }

    fn blocks_passing_over(&self, namespace: &TenantOrNamespace) -> Vec<String> {
        let blocks = self
            .resource
            .spec()
            .map(|parsed| parsed.spec.resources)
            .unwrap_or_default();
        let selectors = blocks
            .iter()
            .map(|block| block.namespace_selector.as_ref())
            .enumerate();
        selectors
            .filter(|(_, selector)| !matches(*selector, &namespace.labels))
            .map(|(at, selector)| {
                format!(
                    "resources[{at}].namespaceSelector {}",
                    mismatch(selector, "the namespace", &namespace.labels)
                )
            })
            .collect()
    }
}

fn matches(selector: Option<&LabelSelector>, labels: &Labels) -> bool {
    Selector::parse(selector).map_or(true, |selector| selector.matches(labels))
}

/// The selector, and the labels that it looks at.
fn mismatch(selector: Option<&LabelSelector>, holder: &str, labels: &Labels) -> String {
    let equal = selector
        .iter()
        .flat_map(|selector| &selector.match_labels)
        .flat_map(Labels::keys);
    let expressions = selector
        .iter()
        .flat_map(|selector| &selector.match_expressions)
        .flatten();
    let keys: std::collections::BTreeSet<_> = equal
        .chain(expressions.map(|expression| &expression.key))
        .collect();
    let has = keys.into_iter().map(|key| {
        labels.get(key).map_or_else(
            || format!("no label {key}"),
            |value| format!("{key}={value}"),
        )
    });
    let selector = Selector::parse(selector).unwrap_or_default();
    format!(
        "\"{}\" does not match {holder}, which has {}",
        selector.as_str(),
        has.collect::<Vec<_>>().join(" and ")
    )
}
