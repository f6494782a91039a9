//! Where kubernetes-replicator pushes a source.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use regex::Regex;
use serde_json::Value;

use super::{REPLICATE_TO, REPLICATE_TO_MATCHING, requirements};
use crate::model::{Labels, Selector};

/// The expression that the tool makes of one entry of a list of namespaces. It adds no group, so
/// `a|b` matches what begins with `a` or ends with `b`.
pub fn anchored(pattern: &str) -> String {
    let pattern = pattern.trim();
    let start = if pattern.starts_with('^') { "" } else { "^" };
    let end = if pattern.ends_with('$') { "" } else { "$" };
    format!("{start}{pattern}{end}")
}

/// Whether a source with these annotations is pushed to a namespace.
pub fn pushes_to(annotations: &Value, namespace: &str, labels: &Labels) -> bool {
    let by_name = annotations[REPLICATE_TO].as_str().is_some_and(|list| {
        list.split(',')
            .filter_map(|pattern| Regex::new(&anchored(pattern)).ok())
            .any(|pattern| pattern.is_match(namespace))
    });
    let selector = annotations[REPLICATE_TO_MATCHING]
        .as_str()
        .and_then(|text| {
            let selector = LabelSelector {
                match_expressions: Some(requirements(text).ok()?),
                match_labels: None,
            };
            Selector::parse(Some(&selector)).ok()
        });
    by_name || selector.is_some_and(|selector| selector.matches(labels))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_source_is_pushed_where_a_name_or_the_selector_matches() {
        let labels = Labels::from([("stage".into(), "prod".into())]);
        for (annotations, pushed) in [
            (json!({}), false),
            (json!({REPLICATE_TO: "other, app-[0-9]+"}), true),
            (json!({REPLICATE_TO: "app"}), false),
            (json!({REPLICATE_TO: "app|other"}), true),
            (json!({REPLICATE_TO: "*"}), true),
            (json!({REPLICATE_TO: "app-*"}), false),
            (json!({REPLICATE_TO: ""}), false),
            (json!({REPLICATE_TO_MATCHING: ""}), true),
            (json!({REPLICATE_TO_MATCHING: "stage=dev"}), false),
            (
                json!({REPLICATE_TO: "other", REPLICATE_TO_MATCHING: "stage in (dev, prod)\n"}),
                true,
            ),
        ] {
            assert_eq!(
                pushes_to(&annotations, "app-1", &labels),
                pushed,
                "{annotations}"
            );
        }
    }
}
