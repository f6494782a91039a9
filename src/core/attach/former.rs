//! Reads the PullSecretAttachments in which release 0.2 stored its rules, to carry them into the table.

use serde_json::Value;

use super::table::{NAMESPACE, Rule, Rules, TENANT};
use crate::{
    api::{BESIDE_GROUP, VERSION},
    model::{Kind, Name, elements},
};

pub struct Former {
    pub name: Name,
    pub resource: Name,
    pub rules: Rules,
}

/// Their kind, and the selector of those that belong to the resources of an API group.
pub fn former_collection(group: &str) -> (std::sync::Arc<Kind>, String) {
    let version = format!("{BESIDE_GROUP}/{VERSION}");
    let kind = Kind::new(
        &version,
        "PullSecretAttachment",
        "pullsecretattachments",
        false,
    );
    (kind, format!("tenant-replicator.dev/api-group={group}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn texts(list: &Value) -> Vec<String> {
    elements(list)
        .iter()
        .map(|entry| text(entry).into())
        .collect()
}

fn rule(stored: &Value) -> Rule {
    // In a table, a space ends a field.
    let regex = |field| text(&stored[field]).replace(char::is_whitespace, r"\s");
    let mut rule = Rule {
        secrets: texts(&stored["secrets"]),
        accounts: regex("accountsMatching"),
        names: regex("namespacesMatching"),
        except: regex("exceptNamespacesMatching"),
        ..Rule::default()
    };
    for (field, key) in [("tenants", TENANT), ("namespaces", NAMESPACE)] {
        if stored[field].is_array() {
            rule.require(key, texts(&stored[field]));
        }
    }
    rule.exclude(NAMESPACE, texts(&stored["exceptNamespaces"]));
    for term in elements(&stored["labels"]) {
        rule.select(
            text(&term["key"]),
            text(&term["operator"]),
            &texts(&term["values"]),
        );
    }
    rule
}

impl Former {
    pub fn decode(object: &str) -> serde_json::Result<Self> {
        let object: Value = serde_json::from_str(object)?;
        let rules = elements(&object["spec"]["rules"]).iter().map(rule);
        Ok(Self {
            name: text(&object["metadata"]["name"]).into(),
            resource: text(&object["spec"]["resource"]).into(),
            rules: rules.filter(Rule::can_give).collect(),
        })
    }
}
