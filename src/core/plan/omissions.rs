//! What makes a spec that can be read mean something else than its author thinks.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use regex::Regex;

use super::{
    placeholders,
    reference::{texts_of, type_name_of},
};
use crate::{
    api::spec::{Block, Reference, Scope, Spec},
    model::Selector,
};

static SECRET_DOCUMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)^kind: +["']?Secret\b"#).expect("a literal"));

/// The fields that would have no effect in the spec's scope.
pub(super) fn ignored_by_scope(spec: &Spec) -> Vec<String> {
    let (scope, mut ignored) = (spec.scope, Vec::new());
    let narrows = |selector: &Option<LabelSelector>| {
        Selector::parse(selector.as_ref()) != Ok(Selector::default())
    };
    if scope == Scope::Namespace {
        return ignored;
    }
    ignored.extend(spec.namespaces.as_ref().map(|_| "namespaces".to_owned()));
    for (at, block) in spec.resources.iter().enumerate() {
        for (field, is_used) in [
            ("namespaceSelector", narrows(&block.namespace_selector)),
            ("namespacedItems", !block.namespaced_items.is_empty()),
        ] {
            ignored.extend(is_used.then(|| format!("resources[{at}].{field}")));
        }
    }
    let explained = ignored.iter().map(|field| {
        format!("spec.{field} needs scope Namespace, not {scope:?}; change the scope, or leave the field out")
    });
    explained.collect()
}

/// The references of a global resource that find more for what they leave out.
pub(super) fn wide_references(spec: &Spec) -> Vec<String> {
    let mut found = Vec::new();
    for (index, block) in spec.resources.iter().enumerate() {
        let path = |field, at| format!("spec.resources[{index}].{field}[{at}]");
        for (at, reference) in block.namespaced_items.iter().enumerate() {
            let path = path("namespacedItems", at);
            found.extend(bare(&path, reference));
            found.extend(texts_of(reference).find_map(placeholders::unknown_in).map(|unknown| {
                format!("{path} has the unknown placeholder {unknown}, which would be empty; the known ones are {{{{tenant.name}}}} and {{{{namespace}}}}")
            }));
        }
        // In scope Namespace, context with no namespace is the target's own.
        let context = context_of(block).enumerate();
        let everywhere = context.filter(|(_, it)| spec.scope != Scope::Namespace && is_secret(it));
        found.extend(everywhere.filter_map(|(at, it)| bare(&path("context.resources", at), it)));
    }
    found
}

fn bare(path: &str, reference: &Reference) -> Option<String> {
    let has_namespace = reference
        .namespace
        .as_ref()
        .is_some_and(|it| !it.is_empty());
    (!has_namespace && reference.name.is_none() && reference.selector.is_none()).then(|| {
        format!(
            "{path} has no name, selector or namespace, which would find every {}; add one, or write selector: {{}} to mean all",
            reference.kind
        )
    })
}

/// As far as the spec shows it. A template that reads a Secret can put it into any kind of object.
pub(super) fn gives_a_secret(spec: &Spec) -> bool {
    spec.resources.iter().any(|block| {
        let mut templates = block.generators.iter().flat_map(|it| &it.template);
        block.namespaced_items.iter().any(is_secret)
            || (block.raw_items.iter()).any(|it| it["apiVersion"] == "v1" && it["kind"] == "Secret")
            || !block.generators.is_empty() && context_of(block).any(is_secret)
            || templates.any(|template| SECRET_DOCUMENT.is_match(template))
    })
}

fn context_of(block: &Block) -> impl Iterator<Item = &Reference> {
    let entries = block.context.iter().flat_map(|context| &context.resources);
    entries.map(|entry| &entry.reference)
}

fn is_secret(reference: &Reference) -> bool {
    type_name_of(reference).group_kind().is_secret()
}
