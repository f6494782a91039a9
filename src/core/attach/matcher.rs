//! What the admission policy makes of stored rules, for commands that have no pod to try.

use super::rules::filled;
use crate::{
    api::attachment::{Requirement, Rule},
    model::{NamePatterns, cluster::TenantOrNamespace},
};

pub struct Matcher<'a>(Vec<(&'a Rule, [Option<NamePatterns>; 2])>);

impl<'a> Matcher<'a> {
    /// A rule that cannot be read gives nothing.
    pub fn new(rules: &'a [Rule]) -> Self {
        let compile = |regex: &Option<String>| {
            regex
                .as_deref()
                .map(NamePatterns::from_regex)
                .transpose()
                .ok()
        };
        let compiled = rules.iter().filter_map(|rule| {
            Some((
                rule,
                [
                    compile(&rule.namespaces_matching)?,
                    compile(&rule.except_namespaces_matching)?,
                ],
            ))
        });
        Self(compiled.collect())
    }

    /// Each Secret that pods in `namespace` get, with the expression for their accounts.
    pub fn secrets_in(&self, namespace: &TenantOrNamespace) -> Vec<(String, Option<&'a str>)> {
        let (name, tenant) = (
            &*namespace.name,
            namespace.tenant.as_deref().unwrap_or_default(),
        );
        let has = |list: &[String], word: &str| {
            list.binary_search_by(|other| other.as_str().cmp(word))
                .is_ok()
        };
        let meets = |requirement: &Requirement| {
            let value = namespace.labels.get(&requirement.key);
            let is_among = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator.as_str() {
                "In" => is_among,
                "NotIn" => !is_among,
                operator => value.is_some() == (operator == "Exists"),
            }
        };
        let matching = self.0.iter().filter(|(rule, [names, except])| {
            rule.tenants.as_ref().is_none_or(|list| has(list, tenant))
                && rule.namespaces.as_ref().is_none_or(|list| has(list, name))
                && rule
                    .except_namespaces
                    .as_ref()
                    .is_none_or(|list| !has(list, name))
                && names.as_ref().is_none_or(|names| names.matches(name))
                && except.as_ref().is_none_or(|except| !except.matches(name))
                && rule.labels.iter().flatten().all(meets)
        });
        let given = matching.flat_map(|&(rule, _)| {
            rule.secrets.iter().map(|secret| {
                (
                    filled(secret, tenant, name),
                    rule.accounts_matching.as_deref(),
                )
            })
        });
        given.collect()
    }
}
