//! Label selectors that are known to be valid.

use std::{
    collections::BTreeMap,
    hash::{Hash, Hasher},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::SelectorExt;

pub type Labels = BTreeMap<String, String>;

/// The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selector(Option<Arc<Parsed>>);

#[derive(Debug)]
struct Parsed {
    text: String,
    requirements: kube_core::Selector,
    required: Labels,
    written: LabelSelector,
}

impl Selector {
    /// Applies the API server's rules, since an invalid selector must not select nothing, or all.
    pub fn parse(selector: Option<&LabelSelector>) -> Result<Self, String> {
        let Some(selector) = selector else {
            return Ok(Self::default());
        };
        for (key, value) in selector.match_labels.iter().flatten() {
            check_key(key)?;
            check_value(value)?;
        }
        for expression in selector.match_expressions.iter().flatten() {
            let (key, operator) = (&expression.key, expression.operator.as_str());
            let values = expression.values.as_deref().unwrap_or_default();
            check_key(key)?;
            values.iter().try_for_each(|value| check_value(value))?;
            match (operator, values.is_empty()) {
                ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
                ("In" | "NotIn", true) => {
                    return Err(format!("operator {operator} on {key:?} needs values"));
                }
                ("Exists" | "DoesNotExist", false) => {
                    return Err(format!("operator {operator} on {key:?} takes no values"));
                }
                _ => {
                    return Err(format!(
                        "operator {operator:?} is not In, NotIn, Exists or DoesNotExist"
                    ));
                }
            }
        }
        let parsed =
            kube_core::Selector::try_from(selector.clone()).map_err(|error| error.to_string())?;
        let mut required = selector.match_labels.clone().unwrap_or_default();
        for expression in selector.match_expressions.iter().flatten() {
            if let ("In", Some([value])) = (&*expression.operator, expression.values.as_deref()) {
                required.insert(expression.key.clone(), value.clone());
            }
        }
        Ok(Self((!parsed.selects_all()).then(|| {
            Arc::new(Parsed {
                text: parsed.to_string(),
                requirements: parsed,
                required,
                written: selector.clone(),
            })
        })))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0
            .as_ref()
            .is_none_or(|selector| selector.requirements.matches(labels))
    }

    /// The labels that everything it selects has, sorted by key.
    pub fn required(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self.0.iter().flat_map(|selector| &selector.required);
        labels.map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The selector as it was written.
    pub fn written(&self) -> Option<&LabelSelector> {
        self.0.as_ref().map(|selector| &selector.written)
    }

    /// The selector as a list request spells it.
    pub fn as_str(&self) -> &str {
        self.0.as_ref().map_or("", |selector| &selector.text)
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Selector {}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

fn is_word(text: &str, inner: &[char]) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || inner.contains(&c))
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && is_word(text, &['-', '_', '.'])
}

fn check_key(key: &str) -> Result<(), String> {
    let is_domain = |prefix: &str| {
        prefix.len() <= 253
            && !prefix.contains(|c: char| c.is_ascii_uppercase())
            && prefix.split('.').all(|part| is_word(part, &['-']))
    };
    let valid = key.split_once('/').map_or_else(
        || is_label_word(key),
        |(prefix, name)| is_domain(prefix) && is_label_word(name),
    );
    valid
        .then_some(())
        .ok_or_else(|| format!("{key:?} is not a valid label key"))
}

fn check_value(value: &str) -> Result<(), String> {
    (value.is_empty() || is_label_word(value))
        .then_some(())
        .ok_or_else(|| format!("{value:?} is not a valid label value"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(selector: Value) -> Result<Selector, String> {
        Selector::parse(Some(&serde_json::from_value(selector).unwrap()))
    }

    #[test]
    fn invalid_selectors_are_refused_with_their_cause() {
        for (selector, cause) in [
            (
                json!({"matchLabels": {"a b": "c"}}),
                "\"a b\" is not a valid label key",
            ),
            (
                json!({"matchLabels": {"A.io/b": "c"}}),
                "\"A.io/b\" is not a valid label key",
            ),
            (
                json!({"matchLabels": {"a": "b,c=d"}}),
                "\"b,c=d\" is not a valid label value",
            ),
            (
                json!({"matchExpressions": [{"key": "a", "operator": "In"}]}),
                "operator In on \"a\" needs values",
            ),
            (
                json!({"matchExpressions": [{"key": "a", "operator": "Exists", "values": ["b"]}]}),
                "operator Exists on \"a\" takes no values",
            ),
            (
                json!({"matchExpressions": [{"key": "a", "operator": "Is"}]}),
                "operator \"Is\" is not In, NotIn, Exists or DoesNotExist",
            ),
        ] {
            assert_eq!(parse(selector).unwrap_err(), cause);
        }
    }

    #[test]
    fn an_empty_selector_selects_everything() {
        assert_eq!(parse(json!({})).unwrap(), Selector::default());
        assert!(Selector::default().matches(&Labels::new()));
    }

    #[test]
    fn not_in_matches_a_missing_label() {
        let selector = parse(json!({"matchExpressions": [{"key": "example.com/a", "operator": "NotIn", "values": ["b"]}]})).unwrap();
        assert!(selector.matches(&Labels::new()));
        assert!(!selector.matches(&[("example.com/a".into(), "b".into())].into()));
    }
}
