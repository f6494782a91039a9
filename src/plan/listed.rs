//! The objects that a status lists. They are hints: each is checked against the object.

use super::Program;
use crate::{
    api::status::{ProcessedItem, Truth},
    model::{Name, TypeName, is_path_segment},
};

pub struct Listed {
    pub type_name: TypeName,
    pub namespace: Name,
    pub name: Name,
    pub created: bool,
}

impl Listed {
    /// `None` for an entry that is malformed, or whose object was never the resource's.
    pub fn of(item: &ProcessedItem, program: &Program) -> Option<Self> {
        let status = item.status.as_ref();
        let never_ours = status.is_some_and(|status| {
            status.status != Truth::True && status.last_apply.is_none() && !status.created
        });
        let namespace = if status.is_some_and(|status| status.cluster_scoped) {
            ""
        } else {
            &item.namespace
        };
        if never_ours
            || item.kind.is_empty()
            || !is_path_segment(&item.name)
            || !(namespace.is_empty() || is_path_segment(namespace))
        {
            return None;
        }
        let api_version = match (
            item.api_version.as_str(),
            item.group.as_str(),
            item.version.as_str(),
        ) {
            // Capsule's newer CRD prunes the type from its older entries.
            ("", "", "") => program
                .api_version_of(&item.kind)
                .unwrap_or("v1")
                .to_owned(),
            ("", "", version) | (version, "", "") => version.to_owned(),
            (_, group, version) => format!("{group}/{version}")
                .trim_start_matches('/')
                .to_owned(),
        };
        Some(Self {
            type_name: TypeName::new(&api_version, &item.kind),
            namespace: namespace.into(),
            name: item.name.as_str().into(),
            created: status.is_none_or(|status| status.created),
        })
    }
}
