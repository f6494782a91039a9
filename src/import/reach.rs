//! A set of namespaces that one `spec.namespaces` can express.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::pattern::Pattern;
use crate::model::{Labels, Selector};

/// The default is every namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    /// `None` for any name.
    pub names: Option<Vec<Pattern>>,
    pub except: Vec<Pattern>,
    pub selector: Vec<LabelSelectorRequirement>,
}

impl Reach {
    pub fn named(names: Vec<Pattern>) -> Self {
        let mut distinct: Vec<Pattern> = Vec::new();
        for name in names {
            if !distinct.contains(&name) {
                distinct.push(name);
            }
        }
        Self {
            names: (!distinct.iter().any(Pattern::is_everything)).then_some(distinct),
            ..Self::default()
        }
    }

    pub fn selected(selector: Vec<LabelSelectorRequirement>) -> Self {
        Self {
            selector,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.names.as_ref().is_some_and(Vec::is_empty)
    }

    /// `None` if that depends on labels, and they are not known.
    pub fn contains(&self, name: &str, labels: Option<&Labels>) -> Option<bool> {
        let is_in = |patterns: &Vec<Pattern>| patterns.iter().any(|pattern| pattern.matches(name));
        let is_named = self.names.as_ref().is_none_or(is_in) && !is_in(&self.except);
        if !is_named || self.selector.is_empty() {
            return Some(is_named);
        }
        let selector = Selector::parse(Some(&LabelSelector {
            match_expressions: Some(self.selector.clone()),
            match_labels: None,
        }));
        Some(selector.ok()?.matches(labels?))
    }

    /// What is in both. Where two patterns overlap in a way that no one pattern can say,
    /// `enumerate` gives the names to use for that overlap.
    pub fn and(
        &self,
        other: &Self,
        mut enumerate: impl FnMut(&Pattern, &Pattern) -> Vec<Pattern>,
    ) -> Self {
        let mut both = match (&self.names, &other.names) {
            (None, None) => Self::default(),
            (Some(names), None) | (None, Some(names)) => Self::named(names.clone()),
            (Some(ours), Some(theirs)) => {
                let is_within = |pattern, list: &[Pattern]| list.iter().any(|p| p.covers(pattern));
                let mut names = Vec::new();
                for one in ours {
                    if is_within(one, theirs) {
                        names.push(one.clone());
                        continue;
                    }
                    for another in theirs.iter().filter(|another| !one.excludes(another)) {
                        if is_within(another, ours) {
                            names.push(another.clone());
                        } else {
                            names.extend(enumerate(one, another));
                        }
                    }
                }
                Self::named(names)
            }
        };
        both.except = joined(&self.except, &other.except);
        both.selector = joined(&self.selector, &other.selector);
        both
    }

    /// Whether it surely holds all of `other`.
    fn covers(&self, other: &Self) -> bool {
        let has_names = match (&self.names, &other.names) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(ours), Some(theirs)) => theirs
                .iter()
                .all(|name| ours.iter().any(|own| own.covers(name))),
        };
        has_names
            && self.except.iter().all(|own| other.except.contains(own))
            && self.selector.iter().all(|own| other.selector.contains(own))
    }
}

fn joined<T: Clone + PartialEq>(one: &[T], other: &[T]) -> Vec<T> {
    let new = other.iter().filter(|element| !one.contains(element));
    one.iter().chain(new).cloned().collect()
}

/// The same union, without the parts that add nothing to it.
pub fn simplified(union: Vec<Reach>) -> Vec<Reach> {
    let mut kept: Vec<Reach> = Vec::new();
    for reach in union.into_iter().filter(|reach| !reach.is_empty()) {
        if !kept.iter().any(|known| known.covers(&reach)) {
            kept.retain(|known| !reach.covers(known));
            kept.push(reach);
        }
    }
    kept
}

/// Whether any part of a union holds a namespace. `None` if that depends on unknown labels.
pub fn any_contains(union: &[Reach], name: &str, labels: Option<&Labels>) -> Option<bool> {
    let answers: Vec<_> = union
        .iter()
        .map(|reach| reach.contains(name, labels))
        .collect();
    let is_in = answers.contains(&Some(true));
    (is_in || !answers.contains(&None)).then_some(is_in)
}
