//! Which objects a list or a watch is about.

use serde_json::Value;

use crate::{Key, Result, call::Call, refusal};

#[derive(Clone, Debug)]
pub struct Selector {
    /// An empty namespace or name stands for all.
    scope: Key,
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` for any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn of(call: &Call) -> Result<Self> {
        let fields = requirements(call.parameter("fieldSelector"))?;
        let is_known = |key: &str| matches!(key, "metadata.name" | "metadata.namespace");
        if let Some(field) = fields.iter().find(|field| !is_known(&field.key)) {
            let message = format!("field label not supported: {}", field.key);
            return Err(refusal::bad_request(&message));
        }
        Ok(Self {
            scope: call.key.clone(),
            labels: requirements(call.parameter("labelSelector"))?,
            fields,
        })
    }

    pub fn matches(&self, key: &Key, object: &Value) -> bool {
        let fits = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        let label = |name: &str| object["metadata"]["labels"][name].as_str();
        let field = |name: &str| match name {
            "metadata.name" => Some(key.name.as_str()),
            _ => Some(key.namespace.as_str()),
        };
        key.kind == self.scope.kind
            && fits(&self.scope.namespace, &key.namespace)
            && fits(&self.scope.name, &key.name)
            && self.fields.iter().all(|r| r.admits(field(&r.key)))
            && self.labels.iter().all(|r| r.admits(label(&r.key)))
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, list)) = term.split_once('(') {
            let (key, operator) = head.trim().split_once(' ')?;
            let negated = match operator.trim() {
                "in" => false,
                "notin" => true,
                _ => return None,
            };
            (key, Some(list.strip_suffix(')')?), negated)
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Some(value), true)
        } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
            (key, Some(value), false)
        } else {
            (term.trim_start_matches('!'), None, term.starts_with('!'))
        };
        let key = key.trim();
        let split = |list: &str| list.split(',').map(|v| v.trim().to_owned()).collect();
        (!key.is_empty() && !key.contains(' ')).then(|| Self {
            key: key.to_owned(),
            values: values.map(split),
            negated,
        })
    }

    fn admits(&self, value: Option<&str>) -> bool {
        let found = value.is_some_and(|value| {
            (self.values.as_ref()).is_none_or(|values| values.iter().any(|v| v == value))
        });
        found != self.negated
    }
}

fn requirements(selector: &str) -> Result<Vec<Requirement>> {
    let mut in_set = false;
    let terms = selector.split(|character| {
        in_set = character == '(' || in_set && character != ')';
        character == ',' && !in_set
    });
    (terms.filter(|_| !selector.is_empty()))
        .map(|term| Requirement::parse(term.trim()))
        .collect::<Option<_>>()
        .ok_or_else(|| refusal::bad_request(&format!("unable to parse {selector:?}")))
}
