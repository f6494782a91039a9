//! What is valid in a spec, and is seldom what its author means.

use serde_json::Value;

use crate::model::elements;

/// `spec` is as it was written: once it is stored, an emptied `matchLabels` leaves no trace.
pub(super) fn slips(spec: &Value, global: bool) -> Vec<String> {
    let mut slips = Vec::from_iter(emptied(
        "spec.tenantSelector",
        &spec["tenantSelector"],
        "every Tenant",
    ));
    slips.extend(emptied(
        "spec.namespaces.selector",
        &spec["namespaces"]["selector"],
        "every namespace",
    ));
    let per_namespace = spec["scope"]
        .as_str()
        .is_none_or(|scope| scope == "Namespace");
    for (at, block) in elements(&spec["resources"]).iter().enumerate() {
        let path = format!("spec.resources[{at}]");
        slips.extend(emptied(
            &format!("{path}.namespaceSelector"),
            &block["namespaceSelector"],
            "every namespace",
        ));
        for (field, references, reads_everywhere) in [
            (
                "namespacedItems",
                &block["namespacedItems"],
                global && per_namespace,
            ),
            (
                "context.resources",
                &block["context"]["resources"],
                global && !per_namespace,
            ),
        ] {
            let by_selector = elements(references)
                .iter()
                .enumerate()
                .filter(|(_, reference)| reference["name"].is_null());
            for (position, reference) in by_selector {
                let (path, kind) = (
                    format!("{path}.{field}[{position}]"),
                    reference["kind"].as_str().unwrap_or_default(),
                );
                slips.extend(emptied(
                    &format!("{path}.selector"),
                    &reference["selector"],
                    &format!("every {kind}"),
                ));
                if reads_everywhere && reference["namespace"].as_str().is_none_or(str::is_empty) {
                    slips.push(format!("{path} has no namespace, so a matching {kind} in any tenant's namespace reaches every selected tenant"));
                }
                if reference["optional"] == false {
                    slips.push(format!("{path}.optional: false does nothing without a name, since a selector may always find nothing"));
                }
            }
        }
    }
    slips
}

/// `{}` says "all" on purpose. A `matchLabels` with nothing under it has usually lost a line.
fn emptied(path: &str, selector: &Value, all: &str) -> Option<String> {
    let labels = selector.get("matchLabels")?;
    let is_empty = labels.as_object().is_none_or(|labels| labels.is_empty())
        && elements(&selector["matchExpressions"]).is_empty();
    is_empty.then(|| {
        format!("{path}.matchLabels is empty, so it selects {all}; leave it out if that is meant")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_slip_is_named_by_its_path_and_its_intended_form_is_not() {
        let copies = |reference: Value| json!({"resources": [{"namespacedItems": [reference]}]});
        let everywhere = copies(json!({"kind": "Secret", "selector": {"matchLabels": {"a": "b"}}}));
        for (spec, global, expected) in [
            (
                json!({"tenantSelector": {"matchLabels": null}}),
                true,
                Some("spec.tenantSelector.matchLabels is empty"),
            ),
            (json!({"tenantSelector": {}}), true, None),
            (
                json!({"resources": [{"namespaceSelector": {"matchLabels": {}}}]}),
                false,
                Some("spec.resources[0].namespaceSelector"),
            ),
            (
                everywhere.clone(),
                true,
                Some("spec.resources[0].namespacedItems[0] has no namespace"),
            ),
            (everywhere, false, None),
            (
                copies(json!({"kind": "Secret", "namespace": "a", "optional": false})),
                true,
                Some("optional: false does nothing"),
            ),
            (
                copies(json!({"kind": "Secret", "namespace": "a", "name": "b", "optional": false})),
                true,
                None,
            ),
            (
                json!({"resources": [{"context": {"resources": [{"kind": "Secret"}]}}]}),
                true,
                None,
            ),
            (
                json!({"scope": "None", "resources": [{"context": {"resources": [{"kind": "Secret"}]}}]}),
                true,
                Some("context.resources[0] has no"),
            ),
        ] {
            let found = slips(&spec, global);
            assert_eq!(
                found.len(),
                usize::from(expected.is_some()),
                "{spec}: {found:?}"
            );
            assert!(
                found
                    .iter()
                    .zip(expected)
                    .all(|(found, expected)| found.contains(expected)),
                "{found:?}"
            );
        }
    }
}
