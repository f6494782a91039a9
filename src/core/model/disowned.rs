//! Fields that an item once applied, and that no claim stands behind any longer.

use std::cell::LazyCell;

use serde_json::{Value, value::RawValue};

use super::{
    marks::{self, Manager, Owner},
    metadata::{ManagedFields, Metadata},
};

/// What one manager has left on an object.
#[derive(Debug, PartialEq, Eq)]
pub struct Disowned {
    /// `None` for `marks::DISOWNED_MANAGER`.
    pub owner: Option<Owner>,
    /// It holds more than metadata, so deleting the object would lose something.
    pub has_content: bool,
    /// The resources that have applied some of the same fields.
    pub shared_with: Vec<Owner>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct AllDisowned(pub Vec<Disowned>);

impl AllDisowned {
    pub fn of(metadata: &Metadata, claims: &dyn Fn(Owner) -> bool) -> Option<Box<Self>> {
        let owner_of = |entry: &ManagedFields| Some(Manager::parse(&entry.manager)?.owner);
        let fields_of = |entry: &ManagedFields| -> Value {
            serde_json::from_str(entry.fields_v1.map_or("{}", RawValue::get)).unwrap_or_default()
        };
        let entries = || metadata.managed_fields.iter();
        let claimed = LazyCell::new(|| {
            let claimed = |entry| {
                Some((
                    owner_of(entry).filter(|owner| claims(*owner))?,
                    fields_of(entry),
                ))
            };
            entries().filter_map(claimed).collect::<Vec<_>>()
        });
        let disowned = entries()
            .filter(|entry| is_disowned(&entry.manager, claims))
            .map(|entry| {
                let fields = fields_of(entry);
                let sharing = claimed.iter().filter(|(_, other)| overlap(&fields, other));
                let mut roots = fields.as_object().into_iter().flatten();
                Disowned {
                    owner: owner_of(entry),
                    has_content: roots.any(|(key, _)| key != "f:metadata" && key != "f:type"),
                    shared_with: sharing.map(|(owner, _)| *owner).collect(),
                }
            });
        let disowned: Vec<_> = disowned.collect();
        (!disowned.is_empty()).then(|| Box::new(Self(disowned)))
    }
}

/// `claims` is whether a resource has a claim on the object.
pub fn is_disowned(manager: &str, claims: &dyn Fn(Owner) -> bool) -> bool {
    manager == marks::DISOWNED_MANAGER
        || Manager::parse(manager)
            .is_some_and(|manager| !claims(manager.owner) && !manager.is_vacated())
}

/// Whether two `fieldsV1` trees have a field in common. Of the marks, only the
/// label that has to go with the last claim counts.
fn overlap(one: &Value, other: &Value) -> bool {
    let is_leaf = |node: &Value| node.as_object().is_some_and(|node| node.is_empty());
    let mut children = one.as_object().into_iter().flatten();
    children.any(|(key, one)| {
        let counts = key != "."
            && !key
                .strip_prefix("f:")
                .is_some_and(|key| marks::is_mark(key) && key != marks::MANAGED_BY);
        let other = other.get(key).filter(|_| counts);
        other.is_some_and(|other| is_leaf(one) && is_leaf(other) || overlap(one, other))
    })
}
