//! Lines about single objects, gathered so that a thousand equal ones read as one.

use std::collections::{BTreeMap, btree_map::Entry};

use arcstr::ArcStr;
use serde::Serialize;

use super::outcome::{Action, Finding};
use crate::model::{Name, ResourceId, cluster::TenantOrNamespace};

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Error,
    Refused,
    Failed,
    Held,
    Kept,
    Warning,
    Pending,
    Skipped,
    InPlace,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Verb {
    Does(Action),
    Is(Fate),
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Name,
    /// Empty where no single object is meant.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub name: Name,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub tenant: Name,
}

#[derive(Clone, Serialize)]
pub struct Group {
    pub verb: Verb,
    #[serde(serialize_with = "spelt")]
    pub resource: ResourceId,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub kind: Name,
    /// A diff, or a cause.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub detail: ArcStr,
    pub objects: Vec<Place>,
}

fn spelt<S: serde::Serializer>(id: &ResourceId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

impl Group {
    pub fn of(verb: Verb, resource: &ResourceId, finding: &Finding, detail: &ArcStr) -> Self {
        Self {
            verb,
            resource: resource.clone(),
            kind: finding.key.group_kind.kind.clone(),
            detail: detail.clone(),
            objects: vec![Place {
                namespace: finding.key.namespace.clone(),
                name: finding.key.name.clone(),
                tenant: finding.tenant.clone(),
            }],
        }
    }

    /// About a resource as a whole.
    pub fn general(verdict: Fate, resource: &ResourceId, detail: ArcStr) -> Self {
        Self {
            verb: Verb::Is(verdict),
            resource: resource.clone(),
            kind: Name::default(),
            detail,
            objects: Vec::new(),
        }
    }

    /// Whether it is about this namespace, its tenant, or the whole resource.
    pub fn concerns(&self, namespace: &TenantOrNamespace) -> bool {
        let is_here = |place: &Place| match &*place.namespace {
            "" => namespace.tenant.as_ref() == Some(&place.tenant),
            name => *name == *namespace.name,
        };
        self.objects.is_empty() || self.objects.iter().any(is_here)
    }

    /// The name that all its objects have, if need be with placeholders.
    pub fn common_name(&self) -> Option<String> {
        let (first, rest) = self.objects.split_first()?;
        if rest.iter().all(|other| other.name == first.name) {
            return Some(first.name.to_string());
        }
        let general = |place: &Place| generalised(&place.name, std::slice::from_ref(place), false);
        let name = general(first);
        rest.iter()
            .all(|other| general(other) == name)
            .then(|| spelt_where_equal(&name, &self.objects))
    }
}

/// Joins groups that say the same, then those that differ only in the names of their places.
pub fn gather(groups: Vec<Group>) -> Vec<Group> {
    let equal = join(
        groups,
        |group, _| group.detail.clone(),
        |group| group.objects.first().map(|place| place.name.to_string()),
    );
    join(
        equal,
        |group, is_cause| generalised(&group.detail, &group.objects, is_cause).into(),
        |group| {
            group
                .objects
                .first()
                .map(|place| generalised(&place.name, &group.objects, false))
        },
    )
}

fn join(
    groups: Vec<Group>,
    detail: impl Fn(&Group, bool) -> ArcStr,
    name: impl Fn(&Group) -> Option<String>,
) -> Vec<Group> {
    // Each with whether its detail has placeholders.
    let mut joined: BTreeMap<_, (Group, bool)> = BTreeMap::new();
    for group in groups {
        // One cause is one group, whichever objects it strikes.
        let is_cause = matches!(group.verb, Verb::Is(verdict) if verdict != Fate::InPlace);
        let detail = detail(&group, is_cause);
        let name = name(&group).filter(|_| !is_cause);
        match joined.entry((
            group.verb,
            group.resource.clone(),
            group.kind.clone(),
            name,
            detail.clone(),
        )) {
            Entry::Vacant(vacant) => drop(vacant.insert((group, false))),
            Entry::Occupied(known) => {
                let (known, is_general) = known.into_mut();
                if known.detail != group.detail {
                    (known.detail, *is_general) = (detail, true);
                }
                known.objects.extend(group.objects);
            }
        }
    }
    let finish = |(mut group, is_general): (Group, bool)| {
        group
            .objects
            .sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        if is_general {
            group.detail = spelt_where_equal(&group.detail, &group.objects).into();
        }
        group
    };
    joined.into_values().map(finish).collect()
}

type Field = fn(&Place) -> &Name;

const PLACEHOLDERS: [(Field, &str); 3] = [
    (|place| &place.name, "{{name}}"),
    (|place| &place.namespace, "{{namespace}}"),
    (|place| &place.tenant, "{{tenant.name}}"),
];

/// Each name that all of `places` share, with its placeholder.
fn shared_names(places: &[Place]) -> impl Iterator<Item = (&str, &'static str)> {
    PLACEHOLDERS.iter().filter_map(|(field, placeholder)| {
        let word = field(places.first()?);
        (!word.is_empty() && places.iter().all(|place| field(place) == word))
            .then_some((&**word, *placeholder))
    })
}

/// A placeholder that has one value in all of `places` would only hide that value.
fn spelt_where_equal(general: &str, places: &[Place]) -> String {
    shared_names(places).fold(general.into(), |text, (word, placeholder)| {
        text.replace(placeholder, word)
    })
}

/// `text` with a placeholder for each name that all of `places` share.
fn generalised(text: &str, places: &[Place], with_name: bool) -> String {
    let mut shared = Vec::from_iter(
        shared_names(places)
            .filter(|(_, placeholder)| with_name || *placeholder != PLACEHOLDERS[0].1),
    );
    shared.sort_by_key(|(word, _)| std::cmp::Reverse(word.len()));
    let (mut general, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        let starts = |word: &str| {
            rest.strip_prefix(word)
                .is_some_and(|after| !after.starts_with(char::is_alphanumeric))
        };
        let found = shared
            .iter()
            .find(|(word, _)| !general.ends_with(char::is_alphanumeric) && starts(word));
        let (length, piece) = found.map_or(
            (next.len_utf8(), &rest[..next.len_utf8()]),
            |(word, placeholder)| (word.len(), *placeholder),
        );
        general.push_str(piece);
        rest = &rest[length..];
    }
    general
}
