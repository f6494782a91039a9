//! A reference in `namespacedItems` or `context`, and the query that it makes for a target.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::{
    placeholders::{Placeholders, names_the_namespace},
    shape,
    source::{Query, Selection, split_cluster},
};
use crate::{
    api::spec,
    model::{
        Failure, GroupKind, Kind, Name, ObjectKey, Reason, Selector, TypeName, is_path_segment,
        marks, observed::Part,
    },
};

#[derive(Debug)]
pub struct Reference {
    /// Its place in the spec.
    pub path: String,
    pub type_name: TypeName,
    pub optional: bool,
    pub cluster: Option<String>,
    /// Led by the cluster, if there is one.
    namespace: String,
    name: Option<String>,
    target_name: Option<String>,
    pub keys: Option<Vec<spec::Key>>,
    selector: LabelSelector,
    /// The selector, if it has no placeholder.
    fixed: Option<Selector>,
    /// Selects at least what the selector does for any target.
    widest: Selector,
    /// The same for a watch on every namespace.
    widest_everywhere: Selector,
}

/// The copies that a failing reference might have given.
#[derive(Clone, Debug, Default)]
pub struct Unread {
    /// `None` for a reference by name to an unknown kind, which may be any kind misspelt.
    pub kind: Option<GroupKind>,
    /// `None` for a reference by selector.
    pub name: Option<Name>,
}

impl Unread {
    pub fn one(kind: &GroupKind, name: &Name) -> Self {
        Self {
            kind: Some(kind.clone()),
            name: Some(name.clone()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sought {
    BySelector,
    ByName,
}

/// What an empty `namespace` means.
#[derive(Clone, Copy)]
pub enum EmptyNamespace<'a> {
    All,
    /// All, less what must stay where it is.
    Confined,
    Target,
    Fixed(&'a str),
}

impl Reference {
    /// A reference in `namespacedItems`.
    pub fn for_copies(path: String, reference: &spec::Reference) -> Result<Self, Failure> {
        let mut copies = Self::new(path, reference)?;
        if reference.target_name.is_some() && reference.name.is_none() {
            return Err(invalid(format_args!(
                "{}.targetName needs name, since a selector may find several sources",
                copies.path
            )));
        }
        if let Some(keys) = &reference.keys {
            shape::check(&copies.type_name.group_kind(), keys)
                .map_err(|cause| invalid(format_args!("{}.keys: {cause}", copies.path)))?;
        }
        // A copy lacks the labels that selected its source. If none is needed, a watch on every
        // namespace would see each of our writes. It then does without what has inherited our label.
        let widest = widened(&copies.selector);
        if requirements(&widest).any(|term| matches!(&*term.operator, "In" | "Exists")) {
            return Ok(copies);
        }
        let values = Some(vec![marks::REPLICATIONS.into()]);
        let no_replicas = LabelSelectorRequirement {
            key: marks::CREATED_BY.into(),
            operator: "NotIn".into(),
            values,
        };
        let narrowed = selecting(requirements(&widest).chain([no_replicas]));
        copies.widest_everywhere = Selector::parse(Some(&narrowed)).map_err(invalid)?;
        Ok(copies)
    }

    pub fn new(path: String, reference: &spec::Reference) -> Result<Self, Failure> {
        let selector = reference.selector.clone().unwrap_or_default();
        let widest = widened(&selector);
        let parsed = Selector::parse(Some(&widest))
            .map_err(|cause| invalid(format_args!("{path}.selector: {cause}")))?;
        let fixed = (!words(&selector).any(|word| varies(word))).then(|| parsed.clone());
        let namespace = match (
            &reference.cluster,
            reference.namespace.clone().unwrap_or_default(),
        ) {
            (None, namespace) => namespace,
            (Some(cluster), namespace) if !namespace.is_empty() => format!("{cluster}:{namespace}"),
            _ => return Err(invalid(format_args!("{path}.cluster needs namespace"))),
        };
        Ok(Self {
            type_name: type_name_of(reference),
            optional: reference.optional,
            cluster: reference.cluster.clone(),
            namespace,
            name: reference.name.clone(),
            target_name: reference.target_name.clone(),
            keys: reference.keys.clone(),
            fixed,
            widest_everywhere: parsed.clone(),
            widest: parsed,
            selector,
            path,
        })
    }

    pub fn is_by_name(&self) -> bool {
        self.name.is_some()
    }

    /// Whether its copies differ from their sources in name or keys.
    pub fn shapes(&self) -> bool {
        self.target_name.is_some() || self.keys.is_some()
    }

    /// Whether `key` could be its copy, in some target.
    pub fn may_give(&self, key: &ObjectKey) -> bool {
        let name = self.target_name.as_ref().or(self.name.as_ref());
        self.type_name.group_kind() == *key.group_kind
            && name.is_none_or(|name| varies(name) || **name == *key.name)
    }

    /// Whether its copy has one name in every target.
    pub fn has_one_name(&self) -> bool {
        let name = self.target_name.as_ref().or(self.name.as_ref());
        name.is_some_and(|name| !varies(name))
    }

    /// All that decides which sources it finds.
    pub fn criteria(&self) -> String {
        super::json(&(
            &self.type_name.kind,
            &self.namespace,
            &self.name,
            &self.selector,
        ))
    }

    /// The name of the copy of `source`.
    pub fn name_of_copy(&self, target: Placeholders, source: &Name) -> Result<Name, Failure> {
        match name_for(self.target_name.as_deref(), target) {
            Some(name) if !is_path_segment(&name) => Err(invalid(format_args!(
                "targetName {name:?} is not a valid name"
            ))),
            name => Ok(name.unwrap_or_else(|| source.clone())),
        }
    }

    /// What it reads as context in the target's own namespace, if it reads there.
    pub fn read_in(&self, target: Placeholders) -> Option<String> {
        let (kind, namespace) = (&self.type_name.kind, target.fill_reference(&self.namespace));
        (namespace.is_empty() || *namespace == *target.namespace).then(|| {
            match name_for(self.name.as_deref(), target) {
                Some(name) => format!("{kind}/{name}"),
                None => format!("{kind} objects"),
            }
        })
    }

    pub fn unread(&self, target: Placeholders, kind_is_known: bool) -> Unread {
        Unread {
            kind: (kind_is_known || !self.is_by_name()).then(|| self.type_name.group_kind()),
            name: name_for(self.target_name.as_deref().or(self.name.as_deref()), target),
        }
    }

    /// Whether it looks where the source of `part` was. `home` is a `TenantResource`'s namespace.
    pub fn seeks(
        &self,
        target: Placeholders,
        home: Option<&str>,
        key: &ObjectKey,
        part: &Part,
    ) -> Option<Sought> {
        let written = target.fill_reference(&self.namespace);
        let namespace = Some(&*written)
            .filter(|written| !written.is_empty())
            .or(home);
        let name = name_for(self.name.as_deref(), target);
        let is_there = |namespace| {
            part.provenance
                == Some(Part::provenance_of(&format!(
                    "{} {namespace}/{}",
                    key.group_kind.kind,
                    name.as_ref().unwrap_or(&key.name)
                )))
        };
        if self.type_name.group_kind() != *key.group_kind || !namespace.is_none_or(is_there) {
            return None;
        }
        match name_for(self.target_name.as_deref(), target).or(name) {
            Some(name) => (name == key.name).then_some(Sought::ByName),
            None => Some(Sought::BySelector),
        }
    }

    /// The label keys that its selector names.
    pub fn selector_keys(&self, target: Placeholders) -> Vec<String> {
        let labels = self
            .selector
            .match_labels
            .iter()
            .flatten()
            .map(|(key, _)| key);
        let expressions = self
            .selector
            .match_expressions
            .iter()
            .flatten()
            .map(|expression| &expression.key);
        labels
            .chain(expressions)
            .map(|key| target.fill_reference(key).into_owned())
            .collect()
    }

    pub fn query(
        &self,
        kind: Arc<Kind>,
        target: Placeholders,
        empty: EmptyNamespace,
    ) -> Result<Query, Failure> {
        let written = target.fill_reference(&self.namespace);
        let (namespace, per_namespace) = match (&*written, empty) {
            _ if !kind.namespaced && self.cluster.is_some() => {
                return Err(invalid(format_args!(
                    "{} is cluster-scoped, and only namespaces are read in another cluster",
                    kind.name
                )));
            }
            _ if !kind.namespaced => ("", false),
            ("", EmptyNamespace::All | EmptyNamespace::Confined) => ("", false),
            ("", EmptyNamespace::Target) => (target.namespace, true),
            ("", EmptyNamespace::Fixed(namespace)) => (namespace, false),
            (namespace, _) => (namespace, names_the_namespace(&self.namespace)),
        };
        let (cluster, plain) = split_cluster(namespace);
        if cluster != self.cluster.as_deref() || !namespace.is_empty() && !is_path_segment(plain) {
            return Err(invalid(format_args!(
                "namespace {namespace:?} is not a valid name"
            )));
        }
        let name = name_for(self.name.as_deref(), target);
        match &name {
            Some(name) if !is_path_segment(name) => {
                return Err(invalid(format_args!("name {name:?} is not a valid name")));
            }
            Some(name) if kind.namespaced && namespace.is_empty() => {
                return Err(invalid(format_args!("name {name:?} needs a namespace")));
            }
            _ => {}
        }
        let widest = match per_namespace || namespace.is_empty() {
            true => &self.widest_everywhere,
            false => &self.widest,
        };
        let (selector, widest) = match (&name, &self.fixed) {
            (Some(_), _) => Default::default(),
            (None, Some(fixed)) => (fixed.clone(), widest.clone()),
            (None, None) => (self.filled_selector(target)?, widest.clone()),
        };
        let watched = Selection {
            kind: kind.clone(),
            namespace: if per_namespace { "" } else { namespace }.into(),
            name: name
                .clone()
                .filter(|_| !self.name.as_deref().is_some_and(names_the_namespace)),
            selector: widest,
        };
        let exact = Selection {
            kind,
            namespace: namespace.into(),
            name,
            selector,
        };
        // Another cluster may allow no more than the very objects that are named.
        let watched = if cluster.is_some() {
            exact.clone()
        } else {
            watched
        };
        Ok(Query { exact, watched })
    }

    fn filled_selector(&self, target: Placeholders) -> Result<Selector, Failure> {
        let fill = |text: &String| target.fill_reference(text).into_owned();
        let filled = requirements(&self.selector).map(|requirement| LabelSelectorRequirement {
            key: fill(&requirement.key),
            values: requirement
                .values
                .as_ref()
                .map(|values| values.iter().map(fill).collect()),
            ..requirement
        });
        Selector::parse(Some(&selecting(filled)))
            .map_err(|cause| invalid(format_args!("selector: {cause}")))
    }
}

/// What it looks for, such as `Secret/regcred in platform`.
impl std::fmt::Display for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = &self.type_name.kind;
        match (&self.name, self.fixed.as_ref().map(Selector::as_str)) {
            (Some(name), _) => write!(f, "{kind}/{name}"),
            (None, Some("")) => write!(f, "any {kind}"),
            (None, Some(selector)) => write!(f, "any {kind} labelled \"{selector}\""),
            (None, None) => write!(f, "any {kind} that its selector matches"),
        }?;
        match self.namespace.as_str() {
            "" => Ok(()),
            namespace => write!(f, " in {namespace}"),
        }
    }
}

/// What a reference would have given, had it or its block's selector compiled.
pub fn unread(reference: &spec::Reference, target: Placeholders) -> Unread {
    Unread {
        kind: Some(type_name_of(reference).group_kind()),
        name: reference.name.as_ref().and_then(|name| {
            name_for(Some(reference.target_name.as_ref().unwrap_or(name)), target)
        }),
    }
}

fn invalid(why: impl std::fmt::Display) -> Failure {
    Failure::new(Reason::InvalidSpec, why)
}

/// Every text of a reference in which placeholders are filled.
pub(super) fn texts_of(reference: &spec::Reference) -> impl Iterator<Item = &str> {
    let names = [
        &reference.namespace,
        &reference.name,
        &reference.target_name,
    ];
    let selected = reference.selector.iter().flat_map(words);
    names
        .into_iter()
        .flatten()
        .chain(selected)
        .map(String::as_str)
}

pub(super) fn type_name_of(reference: &spec::Reference) -> TypeName {
    let api_version = reference.api_version.as_deref();
    let api_version = api_version.filter(|version| !version.is_empty());
    TypeName::new(api_version.unwrap_or("v1"), &reference.kind)
}

fn name_for(name: Option<&str>, target: Placeholders) -> Option<Name> {
    name.map(|name| target.fill_reference(name).into())
}

fn varies(text: &str) -> bool {
    text.contains("{{")
}

fn words(selector: &LabelSelector) -> impl Iterator<Item = &String> {
    let labels = selector
        .match_labels
        .iter()
        .flatten()
        .flat_map(|(key, value)| [key, value]);
    let expressions = selector.match_expressions.iter().flatten();
    labels.chain(
        expressions
            .flat_map(|expression| expression.values.iter().flatten().chain([&expression.key])),
    )
}

fn requirements(selector: &LabelSelector) -> impl Iterator<Item = LabelSelectorRequirement> {
    let equal = |(key, value): (&String, &String)| LabelSelectorRequirement {
        key: key.clone(),
        operator: "In".into(),
        values: Some(vec![value.clone()]),
    };
    selector
        .match_labels
        .iter()
        .flatten()
        .map(equal)
        .chain(selector.match_expressions.iter().flatten().cloned())
}

fn selecting(requirements: impl Iterator<Item = LabelSelectorRequirement>) -> LabelSelector {
    LabelSelector {
        match_labels: None,
        match_expressions: Some(requirements.collect()),
    }
}

/// Keeps of each requirement what holds whatever its placeholders stand for.
fn widened(selector: &LabelSelector) -> LabelSelector {
    selecting(
        requirements(selector)
            .filter(|requirement| !varies(&requirement.key))
            .filter_map(|requirement| {
                if !requirement
                    .values
                    .iter()
                    .flatten()
                    .any(|value| varies(value))
                {
                    return Some(requirement);
                }
                (requirement.operator == "In").then(|| LabelSelectorRequirement {
                    operator: "Exists".into(),
                    values: None,
                    ..requirement
                })
            }),
    )
}
