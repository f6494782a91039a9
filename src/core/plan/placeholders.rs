//! `{{ tenant.name }}` and `{{ namespace }}`.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

use super::target::Target;

static KNOWN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*(tenant\.name|namespace)\s*\}\}").expect("a literal"));
static ANY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*([^{}]*?)\s*\}\}").expect("a literal"));

#[derive(Clone, Copy)]
pub struct Placeholders<'a> {
    pub tenant: &'a str,
    /// Empty where there is no target namespace.
    pub namespace: &'a str,
}

impl<'a> Placeholders<'a> {
    pub fn of(target: &'a Target) -> Self {
        Self {
            tenant: &target.tenant.name,
            namespace: target
                .namespace
                .as_ref()
                .map_or("", |namespace| &namespace.name),
        }
    }

    /// Leaves any other `{{ }}` as it is: it belongs to another tool.
    pub fn fill<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.replace(&KNOWN, text)
    }

    /// In a reference, an unknown key stands for nothing.
    pub fn fill_reference<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.replace(&ANY, text)
    }

    pub fn fill_value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.fill(text).into(),
            Value::Array(items) => items.iter().map(|item| self.fill_value(item)).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| (self.fill(key), self.fill_value(field)))
                .collect(),
            other => other.clone(),
        }
    }

    fn replace<'t>(&self, pattern: &Regex, text: &'t str) -> Cow<'t, str> {
        if !text.contains("{{") {
            return text.into();
        }
        pattern.replace_all(text, |found: &Captures| match &found[1] {
            "tenant.name" => self.tenant,
            "namespace" => self.namespace,
            _ => "",
        })
    }
}

pub fn occur_in(value: &Value) -> bool {
    match value {
        Value::String(text) => KNOWN.is_match(text),
        Value::Array(items) => items.iter().any(occur_in),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| KNOWN.is_match(key) || occur_in(field)),
        _ => false,
    }
}

/// The first placeholder that is neither of the two.
pub fn unknown_in(text: &str) -> Option<&str> {
    let mut found = ANY.find_iter(text).map(|found| found.as_str());
    found.find(|placeholder| !KNOWN.is_match(placeholder))
}

pub fn names_the_tenant(text: &str) -> bool {
    KNOWN
        .captures_iter(text)
        .any(|found| &found[1] == "tenant.name")
}

pub fn names_the_namespace(text: &str) -> bool {
    text.contains("{{")
        && KNOWN
            .captures_iter(text)
            .any(|found| &found[1] == "namespace")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: Placeholders = Placeholders {
        tenant: "solar",
        namespace: "solar-prod",
    };

    #[test]
    fn only_the_two_known_keys_are_replaced() {
        assert_eq!(
            TARGET.fill("{{tenant.name}} {{\tnamespace }} {{ $labels.pod }} {{.namespace}} {{"),
            "solar solar-prod {{ $labels.pod }} {{.namespace}} {{"
        );
    }

    #[test]
    fn an_unknown_key_in_a_reference_is_empty() {
        assert_eq!(
            TARGET.fill_reference("{{.namespace}}a-{{ namespace }}"),
            "a-solar-prod"
        );
    }
}
