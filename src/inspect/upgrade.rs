//! What the safe defaults change for a resource that an earlier release has served.

use std::collections::BTreeSet;

use crate::{model::marks, objects::Context, stored::Resource};

const NAMES_TOLD: usize = 3;

/// What is refused, or yet to be done, is not among these: it is reported like any failure or step.
pub(super) fn notices(cx: &Context, resource: &Resource) -> Vec<String> {
    let Context { spec, targets, .. } = cx;
    let mut notices = Vec::new();
    if spec.says_remove && resource.may_be_defaulted() {
        notices.push(format!(
            "deletion: Remove deletes nothing irreplaceable, since the CRD of 0.2.0 filled it in by itself; \
             apply the manifest again if it has none, or else remove the annotation {} once 0.3.0 has set it",
            marks::DEFAULTED
        ));
    }
    if !resource.predates_safe_defaults() {
        return notices;
    }
    let items = targets.plans().flat_map(|plan| &plan.items);
    let spared = items
        .filter(|item| item.content.marks.irreplaceable || item.key.group_kind.is_irreplaceable());
    let names: BTreeSet<_> = spared
        .map(|item| format!("{}/{}", item.key.group_kind.kind, item.key.name))
        .collect();
    if !names.is_empty() {
        let more = if names.len() > NAMES_TOLD {
            " and others"
        } else {
            ""
        };
        notices.push(format!(
            "from 0.3.0 on, {}{more} will be disowned when unwanted, and not deleted; a random value is written once, unless its block has a condition",
            Vec::from_iter(names.into_iter().take(NAMES_TOLD)).join(", ")
        ));
    }
    if spec.cordoned || spec.leaves_any() {
        notices.push("from 0.3.0 on, a namespace that goes to another Tenant loses its replicas, in spite of a cordon, pruningOnDelete: false or deletion: Orphan".into());
    }
    notices
}
