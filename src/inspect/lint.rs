//! What is valid in a spec, and is seldom what its author means.

use crate::{api::spec::Scope, plan::CompiledSpec, stored::Resource};

pub(super) fn slips(resource: &Resource) -> Vec<String> {
    let compiled = CompiledSpec::compile(resource);
    let mut slips: Vec<_> = compiled.slips.iter().map(ToString::to_string).collect();
    let selector = compiled.tenant_selector();
    if compiled.scope == Scope::None && selector.is_some_and(|it| it.written().is_some()) {
        slips.push("spec.tenantSelector only fills status.selectedTenants in scope None".into());
    }
    let blocks = resource.spec().map(|parsed| parsed.spec.resources);
    for (at, block) in blocks.unwrap_or_default().iter().enumerate() {
        let context = block.context.iter().flat_map(|context| &context.resources);
        for (field, references) in [
            ("namespacedItems", Vec::from_iter(&block.namespaced_items)),
            (
                "context.resources",
                context.map(|it| &it.reference).collect(),
            ),
        ] {
            let references = references.into_iter().enumerate();
            let idle = references.filter(|(_, it)| it.name.is_none() && !it.optional);
            slips.extend(idle.map(|(position, _)| {
                format!("spec.resources[{at}].{field}[{position}].optional: false does nothing without a name")
            }));
        }
    }
    slips
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_slip_is_a_warning_unless_it_is_an_error() {
        let slips = |reference: Value| {
            let spec = json!({"resources": [{"namespacedItems": [reference]}]});
            let object = json!({"metadata": {"name": "a"}, "spec": spec});
            slips(&Resource::decode("g", &object.to_string()).unwrap())
        };
        let emptied =
            |kind| json!({"kind": kind, "namespace": "a", "selector": {"matchLabels": {}}});
        for (reference, expected) in [
            (
                emptied("ConfigMap"),
                Some("[0].selector.matchLabels is empty"),
            ),
            (emptied("Secret"), None),
            (
                json!({"kind": "Secret", "namespace": "a", "optional": false}),
                Some("namespacedItems[0].optional: false does nothing"),
            ),
            (
                json!({"kind": "Secret", "namespace": "a", "name": "b", "optional": false}),
                None,
            ),
        ] {
            let found = slips(reference);
            assert_eq!(found.len(), expected.iter().len(), "{found:?}");
            assert!(expected.is_none_or(|it| found[0].contains(it)), "{found:?}");
        }
    }
}
