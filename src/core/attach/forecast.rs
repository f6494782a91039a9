//! Turns a resource's plans into rules for the admission policy.
//!
//! A pod can be created before we have seen its namespace, so a rule names tenants and repeats the
//! selectors. What it gives comes from each tenant's forecast. Only a namespace whose own plan
//! differs from that forecast is named.

use std::collections::{BTreeMap, BTreeSet};

use super::table::{FIRST, NAMESPACE, Rule, Rules, TENANT};
use crate::{
    model::{Name, NamePatterns, Selector},
    plan::{Attach, CompiledSpec, FUTURE_NAMESPACE, NO_TENANT, TargetPlan},
};

const TENANT_NAME: &str = "{{tenant.name}}";
const NAMESPACE_NAME: &str = "{{namespace}}";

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
pub struct Forecast {
    pub rules: Rules,
    /// The namespaces that differ from their forecast.
    pub named: BTreeSet<Name>,
    /// Whether a rule is there only for a Secret that is kept.
    pub any_kept: bool,
}

fn filled(secret: &str, tenant: &str, namespace: &str) -> String {
    secret
        .replace(TENANT_NAME, tenant)
        .replace(NAMESPACE_NAME, namespace)
}

/// `secret` with a placeholder for each of the two names that stands in it as a word, so that
/// tenants whose names differ only by those share a rule.
fn generalised(secret: &str, plan: &TargetPlan) -> String {
    let words = [
        (plan.target.namespace_name(), NAMESPACE_NAME),
        (plan.target.tenant.name.clone(), TENANT_NAME),
    ];
    let mut general = format!("-{}-", secret.replace(FUTURE_NAMESPACE, NAMESPACE_NAME));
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

fn select(rule: &mut Rule, selector: &Selector) {
    let Some(selector) = selector.written() else {
        return;
    };
    for (key, value) in selector.match_labels.iter().flatten() {
        rule.require(key, [value]);
    }
    for term in selector.match_expressions.iter().flatten() {
        rule.select(
            &term.key,
            &term.operator,
            term.values.as_deref().unwrap_or_default(),
        );
    }
}

/// One rule for the plain names and one for the other patterns, so that the index can find each.
fn by_names(rule: Rule, names: Option<&NamePatterns>) -> Vec<Rule> {
    let Some(names) = names else {
        return vec![rule];
    };
    let (mut plain, mut wild) = (rule.clone(), rule);
    plain.require(NAMESPACE, names.plain());
    let prefixes = names.wild_prefixes();
    if let Some(length) = prefixes
        .first()
        .map(String::len)
        .filter(|length| *length > 0)
    {
        wild.require(&format!("{FIRST}{length}"), prefixes);
    }
    let wild = names.wild().map(|names| Rule { names, ..wild });
    [plain].into_iter().chain(wild).collect()
}

/// A namespace without a Tenant has no label.
fn label_of(tenant: &str) -> &str {
    if tenant == NO_TENANT { "" } else { tenant }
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

impl Forecast {
    /// With `gives_benefit_of_doubt`, a namespace in which a block fails gets the names that others do.
    pub fn of(
        spec: &CompiledSpec,
        forecasts: &[&TargetPlan],
        plans: &[&TargetPlan],
        gives_benefit_of_doubt: bool,
    ) -> Self {
        let mut rules = Self::default();
        for (block, attach) in spec.attaching() {
            rules.add_block(
                spec,
                (block, attach),
                foresee(block, forecasts, plans),
                (plans, gives_benefit_of_doubt),
            );
        }
        rules
    }

    fn add_block(
        &mut self,
        spec: &CompiledSpec,
        (block, attach): (usize, &Attach),
        foreseen: BTreeMap<&str, Vec<String>>,
        (plans, gives_benefit_of_doubt): (&[&TargetPlan], bool),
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
            let is_in_doubt = gives_benefit_of_doubt && plan.incomplete.contains(&block);
            let is_excepted = gets_too_much && (is_skipped(plan) || !is_in_doubt);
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
        let mut selecting = Rule {
            accounts: (attach.accounts.as_ref()).map_or_else(String::new, NamePatterns::as_regex),
            ..Rule::default()
        };
        select(&mut selecting, &attach.namespaces);
        selection.inspect(|selection| select(&mut selecting, &selection.selector));
        for (secrets, plans) in named {
            let mut rule = Rule {
                secrets,
                ..selecting.clone()
            };
            let namespaces = plans
                .iter()
                .filter_map(|plan| plan.target.namespace.as_ref());
            rule.require(NAMESPACE, namespaces.clone().map(|it| &*it.name));
            rule.require(
                TENANT,
                namespaces.map(|it| it.tenant.as_deref().unwrap_or_default()),
            );
            self.rules.insert(rule);
        }

        if let Some(except) = selection.and_then(|selection| selection.except.as_ref()) {
            selecting.exclude(NAMESPACE, except.plain());
            selecting.except = except.wild().unwrap_or_default();
        }
        let mut tenants = BTreeMap::<&[String], Vec<&str>>::new();
        for (tenant, secrets) in &foreseen {
            tenants.entry(secrets).or_default().push(label_of(tenant));
        }
        for (secrets, tenants) in tenants {
            let mut rule = Rule {
                secrets: secrets.to_vec(),
                ..selecting.clone()
            };
            rule.exclude(NAMESPACE, excepted.remove(secrets).unwrap_or_default());
            // Without the list, the rule also holds for a label that names no Tenant, or a new one.
            if !spec.needs_no_tenant() || tenants.len() < foreseen.len() {
                rule.require(TENANT, tenants);
            }
            let names = selection.and_then(|selection| selection.names.as_ref());
            self.rules.extend(by_names(rule, names));
        }
    }

    /// Pods go on getting a Secret that `earlier` gave them for as long as it is kept, as while the
    /// prune limit holds a mistake.
    pub fn add_kept<'a>(
        &mut self,
        earlier: &Rules,
        forecasts: &[&TargetPlan],
        kept: impl Iterator<Item = Kept<'a>>,
    ) {
        let (mut namespaces, mut general) = (BTreeMap::<_, Vec<&str>>::new(), BTreeMap::new());
        // By name. The few with a placeholder stand under the empty one.
        let mut secrets = BTreeMap::<&str, Vec<_>>::new();
        for (at, rule) in earlier.iter().enumerate() {
            for secret in &rule.secrets {
                let name = if secret.contains('{') { "" } else { secret };
                secrets.entry(name).or_default().push((at, rule, secret));
            }
        }
        for kept in kept {
            let candidates = [kept.name, ""]
                .into_iter()
                .filter_map(|name| secrets.get(name))
                .flatten();
            for &(at, rule, secret) in
                candidates.filter(|(.., it)| filled(it, kept.tenant, kept.namespace) == kept.name)
            {
                if kept.lacks_source && !rule.required.contains_key(NAMESPACE) {
                    general.insert((at, secret), rule);
                }
                // The policy fills in the tenant from the label.
                let secret = match kept.has_label {
                    true => secret.clone(),
                    false => secret.replace(TENANT_NAME, kept.tenant),
                };
                namespaces
                    .entry((secret, &rule.accounts))
                    .or_default()
                    .push(kept.namespace);
            }
        }
        for ((_, secret), rule) in general {
            let mut rule = Rule {
                secrets: vec![secret.clone()],
                ..rule.clone()
            };
            if rule.required.contains_key(TENANT) {
                rule.require(
                    TENANT,
                    forecasts.iter().map(|it| label_of(&it.target.tenant.name)),
                );
            }
            self.rules.insert(rule);
        }
        self.any_kept = !namespaces.is_empty();
        for ((secret, accounts), namespaces) in namespaces {
            let mut rule = Rule {
                secrets: vec![secret],
                accounts: accounts.clone(),
                ..Rule::default()
            };
            rule.require(NAMESPACE, namespaces);
            self.rules.insert(rule);
        }
    }
}
