//! One entry of `processedItems`: its object, its failure, and whether its removal is held.

use std::sync::Arc;

use crate::{
    api::status::ProcessedItem,
    model::{Failure, ObjectKey, TypeName, is_path_segment},
};

const FOR_ITEM: &str = " failed for item";

/// What an entry's message says of the removal of its object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    OverLimit,
    NothingFound,
    Approved,
    /// The object is to be disowned instead.
    ApprovedToKeep,
}

impl Removal {
    /// A hold is the whole message, and an approval its end.
    pub const fn words(self) -> &'static str {
        match self {
            Self::OverLimit => "it is kept because the prune limit holds its removal",
            Self::NothingFound => "it is kept because a selector or a reference finds nothing",
            Self::Approved => "its removal is approved",
            Self::ApprovedToKeep => "it is being disowned, as approved",
        }
    }

    pub fn is_held(self) -> bool {
        matches!(self, Self::OverLimit | Self::NothingFound)
    }

    /// Also returns whether the message gives no other reason for the object to stay.
    pub fn of(entry: &ProcessedItem) -> Option<(Self, bool)> {
        let all = [
            Self::OverLimit,
            Self::NothingFound,
            Self::Approved,
            Self::ApprovedToKeep,
        ];
        all.into_iter().find_map(|removal| {
            let is_alone = message(entry).strip_suffix(removal.words())?.is_empty();
            (is_alone || !removal.is_held()).then_some((removal, is_alone))
        })
    }
}

fn message(entry: &ProcessedItem) -> &str {
    entry.status.as_ref().map_or("", |status| &status.message)
}

/// A failure as an entry tells it: `doing` is a word such as "apply", and `item` may be empty.
pub fn failed(doing: &str, item: &str, cause: &Failure) -> Failure {
    let space = if item.is_empty() { "" } else { " " };
    cause.within(format_args!("{doing}{FOR_ITEM}{space}{item}"))
}

/// Undoes `failed`, so that one cause is not split into one for each item.
pub fn cause_in(message: &str) -> &str {
    let lead = message.split_once(": ");
    lead.filter(|(lead, _)| lead.contains(FOR_ITEM))
        .map_or(message, |(_, cause)| cause)
}

pub fn cause_of(entry: &ProcessedItem) -> &str {
    cause_in(message(entry))
}

/// `None` for an entry that is malformed. Capsule's newer CRD prunes the type from its older
/// entries, and `version_of` then gives the `apiVersion` of a kind.
pub fn object_of<'a>(
    entry: &ProcessedItem,
    version_of: impl Fn(&str) -> Option<&'a str>,
) -> Option<(ObjectKey, TypeName)> {
    let cluster_scoped = entry
        .status
        .as_ref()
        .is_some_and(|status| status.cluster_scoped);
    let namespace = if cluster_scoped { "" } else { &entry.namespace };
    if entry.kind.is_empty()
        || !is_path_segment(&entry.name)
        || !(namespace.is_empty() || is_path_segment(namespace))
    {
        return None;
    }
    let api_version = match (&*entry.api_version, &*entry.group, &*entry.version) {
        ("", "", "") => version_of(&entry.kind).unwrap_or("v1").to_owned(),
        ("", "", version) | (version, "", "") => version.to_owned(),
        (_, group, version) => format!("{group}/{version}")
            .trim_start_matches('/')
            .to_owned(),
    };
    let type_name = TypeName::new(&api_version, &entry.kind);
    let key = ObjectKey {
        namespace: namespace.into(),
        group_kind: Arc::new(type_name.group_kind()),
        name: entry.name.as_str().into(),
    };
    Some((key, type_name))
}
