//! Stands in for the chart's mutating policy. It shares no code with the engine.

use std::collections::BTreeSet;

use fake_apiserver::{Key, Server};
use regex::Regex;
use serde_json::Value;

use super::{
    history::TABLE,
    manifests::TENANT_LABEL,
    observe::{elements, text},
};

/// The pull secrets that the stored table gives a new pod.
pub fn admit(server: &Server, namespace: &Value, account: &str) -> BTreeSet<String> {
    let Some(table) = server.get(&Key::new("ClusterRole", "", TABLE)) else {
        return BTreeSet::new();
    };
    let list = |at: usize| {
        elements(&table["rules"][at]["resourceNames"])
            .iter()
            .map(text)
    };
    let (name, labels) = (
        text(&namespace["metadata"]["name"]),
        &namespace["metadata"]["labels"],
    );
    let tenant = text(&labels[TENANT_LABEL]);
    let mut facts = vec![
        format!("@tenant={tenant}"),
        format!("@namespace={name}"),
        format!("@account={name}/{account}"),
    ];
    facts.extend((1..=name.len()).map(|length| format!("@first{length}={}", &name[..length])));
    for (key, value) in labels.as_object().into_iter().flatten() {
        facts.extend([format!("{key}={}", text(value)), format!("?{key}=")]);
    }
    let entries = list(3)
        .flat_map(|piece| piece.split(' '))
        .filter_map(|entry| entry.split_once(':'));
    let met = entries.filter(|(fact, _)| facts.iter().any(|own| own == fact));
    let sets: BTreeSet<_> = met
        .flat_map(|(_, sets)| sets.split(','))
        .chain(["0"])
        .collect();
    let filed = list(4)
        .enumerate()
        .filter(|(set, _)| sets.contains(&*set.to_string()));
    let fits = |regex: &str, word| Regex::new(regex).unwrap().is_match(word);
    let rules = filed
        .flat_map(|(_, lines)| lines.lines())
        .map(|line| Vec::from_iter(line.split(' ')));
    let rules = rules.filter(|rule| {
        rule[2].split_terminator(',').all(|set| sets.contains(set))
            && !rule[3].split(',').any(|set| sets.contains(set))
            && fits(rule[4], account)
            && fits(rule[5], name)
            && (rule[6].is_empty() || !fits(rule[6], name))
    });
    let secrets = rules.flat_map(|rule| rule[1].split(','));
    secrets
        .map(|secret| {
            secret
                .replace("{{tenant.name}}", tenant)
                .replace("{{namespace}}", name)
        })
        .collect()
}
