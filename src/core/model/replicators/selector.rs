//! Label selectors as text, which is how both tools take them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use crate::model::Selector;

/// Reads a selector such as `stage=prod,team notin (a, b),!frozen`. An empty one has none.
pub fn requirements(text: &str) -> Result<Vec<LabelSelectorRequirement>, String> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let mut in_set = false;
    let terms = text.split(|c| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    });
    let parsed = terms.map(|term| requirement(term.trim()));
    let selector = LabelSelector {
        match_expressions: Some(parsed.collect::<Result<_, _>>()?),
        match_labels: None,
    };
    Selector::parse(Some(&selector))?;
    Ok(selector.match_expressions.unwrap_or_default())
}

fn requirement(term: &str) -> Result<LabelSelectorRequirement, String> {
    let set = term.strip_suffix(')').and_then(|rest| rest.split_once('('));
    let (key, operator, values) = if let Some((head, values)) = set {
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => (key, "In", Some(values)),
            [key, "notin"] => (key, "NotIn", Some(values)),
            _ => return Err(format!("{term:?} needs `in` or `notin` after its key")),
        }
    } else if term.contains(['<', '>']) {
        return Err(format!("{term:?} compares numbers"));
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, "NotIn", Some(value))
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, "In", Some(value))
    } else if let Some(key) = term.strip_prefix('!') {
        (key, "DoesNotExist", None)
    } else {
        (term, "Exists", None)
    };
    let each = |values: &str| values.split(',').map(|value| value.trim().into()).collect();
    Ok(LabelSelectorRequirement {
        key: key.trim().into(),
        operator: operator.into(),
        values: values.map(each),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_operator_is_read() {
        let read = requirements("a=1, b == 2,c!=3,d in (4, 5),e notin(6),f,!g\n").unwrap();
        assert_eq!(
            json!(read),
            json!([
                {"key": "a", "operator": "In", "values": ["1"]},
                {"key": "b", "operator": "In", "values": ["2"]},
                {"key": "c", "operator": "NotIn", "values": ["3"]},
                {"key": "d", "operator": "In", "values": ["4", "5"]},
                {"key": "e", "operator": "NotIn", "values": ["6"]},
                {"key": "f", "operator": "Exists"},
                {"key": "g", "operator": "DoesNotExist"},
            ])
        );
    }

    #[test]
    fn a_bad_selector_is_refused_with_its_cause() {
        for (text, cause) in [
            ("a>1", "\"a>1\" compares numbers"),
            (
                "a of (b)",
                "\"a of (b)\" needs `in` or `notin` after its key",
            ),
            ("a=b,", "\"\" is not a valid label key"),
            ("a: b", "\"a: b\" is not a valid label key"),
            ("a=b c", "\"b c\" is not a valid label value"),
        ] {
            assert_eq!(requirements(text).unwrap_err(), cause);
        }
    }
}
