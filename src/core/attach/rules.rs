//! Turns plans into the rules of a `PullSecretAttachment`.
//!
//! A pod can be created before we have seen its namespace, so a rule names tenants and repeats the
//! selectors. What it gives comes from each tenant's forecast. Only a namespace whose own plan
//! differs from that forecast is named.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::attachment::{Requirement, Rule},
    model::{Name, NamePatterns, Selector},
    plan::{Attach, CompiledSpec, FUTURE_NAMESPACE, NO_TENANT, TargetPlan},
};

const TENANT: &str = "{{tenant.name}}";
const NAMESPACE: &str = "{{namespace}}";

/// A Secret that is no longer wanted, and that the resource has not removed.
pub struct Kept<'a> {
    pub namespace: &'a str,
    pub tenant: &'a str,
    /// The namespace still has the tenant's label.
    pub has_label: bool,
    /// Nothing has changed but what the Secret was made from, so new namespaces will want it too.
    pub lacks_source: bool,
    pub name: &'a str,
}

#[derive(Default)]
pub struct Rules {
    pub rules: Vec<Rule>,
    /// The namespaces that differ from their forecast.
    pub named: BTreeSet<Name>,
    /// Whether a rule is there only for a Secret that is kept.
    pub any_kept: bool,
}

pub(super) fn filled(secret: &str, tenant: &str, namespace: &str) -> String {
    secret.replace(TENANT, tenant).replace(NAMESPACE, namespace)
}

/// `secret` with a placeholder for each of the two names that stands in it as a word, so that
/// tenants whose names differ only by those share a rule.
fn generalised(secret: &str, plan: &TargetPlan) -> String {
    let words = [
        (plan.target.namespace_name(), NAMESPACE),
        (plan.target.tenant.name.clone(), TENANT),
    ];
    let mut general = format!("-{}-", secret.replace(FUTURE_NAMESPACE, NAMESPACE));
    for (word, placeholder) in words {
        general = general.replace(&format!("-{word}-"), &format!("-{placeholder}-"));
    }
    general[1..general.len() - 1].to_owned()
}

fn secrets_of(plan: &TargetPlan, block: usize) -> Vec<String> {
    plan.pull_secrets_of(block)
        .iter()
        .map(|name| generalised(name, plan))
        .collect()
}

fn is_skipped(plan: &TargetPlan) -> bool {
    plan.target
        .namespace
        .as_ref()
        .is_some_and(|namespace| namespace.other_owner.is_some())
}

/// Whether the rules that `forecast` gives are all that the namespace of `plan` needs.
pub fn is_foreseen(plan: &TargetPlan, forecast: &TargetPlan) -> bool {
    let (tenant, namespace) = (&plan.target.tenant.name, &plan.target.name);
    !is_skipped(plan)
        && forecast.is_complete()
        && plan.pull_secrets.iter().all(|own| {
            let foreseen = secrets_of(forecast, own.block).into_iter();
            foreseen
                .map(|secret| filled(&secret, tenant, namespace))
                .eq(own.names.iter().map(|name| &**name))
        })
}

fn requirements<'a>(selectors: impl IntoIterator<Item = &'a Selector>) -> Option<Vec<Requirement>> {
    let mut all = Vec::new();
    for selector in selectors.into_iter().filter_map(Selector::written) {
        all.extend(
            selector
                .match_labels
                .iter()
                .flatten()
                .map(|(key, value)| Requirement {
                    key: key.clone(),
                    operator: "In".into(),
                    values: vec![value.clone()],
                }),
        );
        all.extend(
            selector
                .match_expressions
                .iter()
                .flatten()
                .map(|expression| Requirement {
                    key: expression.key.clone(),
                    operator: expression.operator.clone(),
                    values: expression.values.clone().unwrap_or_default(),
                }),
        );
    }
    (!all.is_empty()).then_some(all)
}

/// Sorted, so that a reader can search it.
fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<Vec<String>> {
    let names: BTreeSet<_> = names.into_iter().collect();
    (!names.is_empty()).then(|| names.into_iter().map(str::to_owned).collect())
}

/// The tenant label of each. A namespace without a Tenant has none.
fn labels_of<'a>(tenants: impl IntoIterator<Item = &'a str>) -> Option<Vec<String>> {
    listed(
        tenants
            .into_iter()
            .map(|tenant| if tenant == NO_TENANT { "" } else { tenant }),
    )
}

/// What each tenant's next namespace would get from a block. A forecast fails where a template needs
/// an object in the namespace, and then the tenant's present namespaces tell.
fn foresee<'a>(
    block: usize,
    forecasts: &[&'a TargetPlan],
    plans: &[&TargetPlan],
) -> BTreeMap<&'a str, Vec<String>> {
    let mut common = BTreeMap::<&str, Vec<String>>::new();
    let gives = |plan: &&&TargetPlan| !plan.pull_secrets_of(block).is_empty();
    let any_fails = forecasts
        .iter()
        .any(|forecast| forecast.incomplete.contains(&block));
    for plan in plans.iter().filter(|_| any_fails).filter(gives) {
        let own = secrets_of(plan, block);
        common
            .entry(&plan.target.tenant.name)
            .or_insert_with(|| own.clone())
            .retain(|secret| own.contains(secret));
    }
    let foreseen = forecasts.iter().map(|forecast| {
        let (tenant, mut secrets) = (&*forecast.target.tenant.name, secrets_of(forecast, block));
        let known = common
            .get(tenant)
            .filter(|_| forecast.incomplete.contains(&block));
        for secret in known.into_iter().flatten() {
            if !secrets.contains(secret) {
                secrets.push(secret.clone());
            }
        }
        (tenant, secrets)
    });
    foreseen.collect()
}

impl Rules {
    pub fn of(spec: &CompiledSpec, forecasts: &[&TargetPlan], plans: &[&TargetPlan]) -> Self {
        let mut rules = Self::default();
        for (block, attach) in spec.attaching() {
            rules.add_block(
                spec,
                (block, attach),
                foresee(block, forecasts, plans),
                plans,
            );
        }
        rules
    }

    fn add_block(
        &mut self,
        spec: &CompiledSpec,
        (block, attach): (usize, &Attach),
        foreseen: BTreeMap<&str, Vec<String>>,
        plans: &[&TargetPlan],
    ) {
        let (mut excepted, mut named) = (
            BTreeMap::<_, Vec<&str>>::new(),
            BTreeMap::<_, Vec<&TargetPlan>>::new(),
        );
        let reaches = |plan: &&&TargetPlan| {
            is_skipped(plan) || plan.pull_secrets.iter().any(|own| own.block == block)
        };
        for plan in plans.iter().filter(reaches) {
            let (tenant, namespace) = (&*plan.target.tenant.name, &*plan.target.name);
            let general = foreseen.get(tenant).map_or(&[][..], Vec::as_slice);
            let given: Vec<_> = general
                .iter()
                .map(|secret| filled(secret, tenant, namespace))
                .collect();
            let own = plan.pull_secrets_of(block);
            let gets_too_much = given
                .iter()
                .any(|secret| own.iter().all(|name| **name != **secret));
            // A block that fails may yet give the Secret, and a pod that lacks its name never recovers.
            let is_excepted =
                gets_too_much && (is_skipped(plan) || !plan.incomplete.contains(&block));
            let lacking = own
                .iter()
                .filter(|name| is_excepted || given.iter().all(|secret| **secret != ***name));
            let lacking: Vec<_> = lacking.map(|name| generalised(name, plan)).collect();
            if is_excepted {
                excepted.entry(general).or_default().push(namespace);
            }
            if is_excepted || !lacking.is_empty() {
                self.named.insert(plan.target.name.clone());
            }
            if !lacking.is_empty() {
                named.entry(lacking).or_default().push(plan);
            }
        }

        let selection = spec.namespaces.as_ref();
        let regex = |patterns: Option<&NamePatterns>| {
            patterns.map(|patterns| patterns.as_regex().to_owned())
        };
        let selecting = Rule {
            accounts_matching: regex(attach.accounts.as_ref()),
            labels: requirements(
                selection
                    .map(|selection| &selection.selector)
                    .into_iter()
                    .chain([&attach.namespaces]),
            ),
            namespaces_matching: regex(selection.and_then(|selection| selection.names.as_ref())),
            except_namespaces_matching: regex(
                selection.and_then(|selection| selection.except.as_ref()),
            ),
            ..Rule::default()
        };
        let mut tenants = BTreeMap::<&[String], Vec<&str>>::new();
        for (tenant, secrets) in foreseen.iter().filter(|(_, secrets)| !secrets.is_empty()) {
            tenants.entry(secrets).or_default().push(tenant);
        }
        self.rules
            .extend(tenants.into_iter().map(|(secrets, tenants)| {
                Rule {
                    secrets: secrets.to_vec(),
                    except_namespaces: listed(excepted.remove(secrets).unwrap_or_default()),
                    // Without the list, the rule also holds for a label that names no Tenant, or a new one.
                    tenants: (!spec.needs_no_tenant() || tenants.len() < foreseen.len())
                        .then(|| labels_of(tenants))
                        .flatten(),
                    ..selecting.clone()
                }
            }));
        self.rules.extend(named.into_iter().map(|(secrets, plans)| {
            let labels = plans
                .iter()
                .filter_map(|plan| plan.target.namespace.as_ref());
            Rule {
                secrets,
                namespaces: listed(plans.iter().map(|plan| &*plan.target.name)),
                tenants: labels_of(
                    labels.map(|namespace| namespace.tenant.as_deref().unwrap_or(NO_TENANT)),
                ),
                ..selecting.clone()
            }
        }));
    }

    /// Pods go on getting a Secret that `stored` gave them for as long as it is kept, as while the
    /// prune limit holds a mistake.
    pub fn add_kept<'a>(
        &mut self,
        stored: &[Rule],
        forecasts: &[&TargetPlan],
        kept: impl Iterator<Item = Kept<'a>>,
    ) {
        let (mut namespaces, mut general) = (BTreeMap::<_, Vec<&str>>::new(), BTreeSet::new());
        for kept in kept {
            for (at, rule) in stored.iter().enumerate() {
                let mut secrets = rule.secrets.iter();
                let Some(secret) =
                    secrets.find(|secret| filled(secret, kept.tenant, kept.namespace) == kept.name)
                else {
                    continue;
                };
                general.extend(
                    (kept.lacks_source && rule.namespaces.is_none()).then_some((at, secret)),
                );
                // The policy fills in the tenant from the label.
                let secret = if kept.has_label {
                    secret.clone()
                } else {
                    secret.replace(TENANT, kept.tenant)
                };
                namespaces
                    .entry((secret, &rule.accounts_matching))
                    .or_default()
                    .push(kept.namespace);
            }
        }
        let selected = labels_of(
            forecasts
                .iter()
                .map(|forecast| &*forecast.target.tenant.name),
        )
        .unwrap_or_default();
        let general = general.into_iter().map(|(at, secret)| {
            let mut rule = Rule {
                secrets: vec![secret.clone()],
                ..stored[at].clone()
            };
            rule.tenants.iter_mut().for_each(|tenants| {
                tenants.retain(|tenant| selected.binary_search(tenant).is_ok())
            });
            rule
        });
        let general: BTreeSet<_> = general.filter(|rule| !self.rules.contains(rule)).collect();
        self.rules.extend(general);
        self.any_kept = !namespaces.is_empty();
        self.rules.extend(
            namespaces
                .into_iter()
                .map(|((secret, accounts), namespaces)| Rule {
                    secrets: vec![secret],
                    accounts_matching: accounts.clone(),
                    namespaces: listed(namespaces),
                    ..Rule::default()
                }),
        );
    }
}
