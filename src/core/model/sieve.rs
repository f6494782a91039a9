//! Finds the selectors that may match an object, without trying them all.

use std::collections::BTreeMap;

type Words = Vec<Box<str>>;

/// Items, each filed under its terms: the keys and values that its selector requires. A look-up
/// costs one step for each distinct set of keys, and few of those are in use.
#[derive(Debug)]
pub struct Sieve<T>(BTreeMap<Words, BTreeMap<Words, Vec<T>>>);

impl<T> Default for Sieve<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

fn split<'a>(terms: impl Iterator<Item = (&'a str, &'a str)>) -> (Words, Words) {
    terms.map(|(key, value)| (key.into(), value.into())).unzip()
}

impl<T> Sieve<T> {
    pub fn insert<'a>(&mut self, terms: impl Iterator<Item = (&'a str, &'a str)>, item: T) {
        let (keys, values) = split(terms);
        self.0
            .entry(keys)
            .or_default()
            .entry(values)
            .or_default()
            .push(item);
    }

    pub fn remove<'a>(
        &mut self,
        terms: impl Iterator<Item = (&'a str, &'a str)>,
        chosen: impl Fn(&T) -> bool,
    ) {
        let (keys, values) = split(terms);
        let Some(by_values) = self.0.get_mut(&keys) else {
            return;
        };
        if let Some(items) = by_values.get_mut(&values) {
            items.retain(|item| !chosen(item));
            if items.is_empty() {
                by_values.remove(&values);
            }
        }
        if by_values.is_empty() {
            self.0.remove(&keys);
        }
    }

    /// The items whose terms an object has. The rest of each selector is for the caller to check.
    pub fn candidates<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> Vec<&T> {
        let found = self.0.iter().filter_map(|(keys, by_values)| {
            let values: Option<Words> = keys
                .iter()
                .map(|key| value_of(key).map(Box::from))
                .collect();
            by_values.get(&values?)
        });
        found.flatten().collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.values().flat_map(BTreeMap::values).flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Labels, Selector};

    #[test]
    fn it_misses_no_selector_that_matches_and_skips_those_of_other_values() {
        let expression = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "a", "operator": operator, "values": values}]});
        let selectors = [
            json!({}),
            json!({"matchLabels": {"a": "1"}}),
            json!({"matchLabels": {"a": "1", "b": "2"}}),
            expression("In", &["2"]),
            expression("In", &["1", "2"]),
            expression("NotIn", &["1"]),
        ]
        .map(|selector| Selector::parse(Some(&serde_json::from_value(selector).unwrap())).unwrap());
        let mut sieve = Sieve::default();
        for (index, selector) in selectors.iter().enumerate() {
            sieve.insert(selector.required(), index);
        }
        for (labels, expected) in [
            (json!({}), vec![0, 4, 5]),
            (json!({"a": "1"}), vec![0, 4, 5, 1]),
            (json!({"a": "1", "b": "2"}), vec![0, 4, 5, 1, 2]),
            (json!({"a": "2", "b": "2"}), vec![0, 4, 5, 3]),
        ] {
            let labels: Labels = serde_json::from_value(labels).unwrap();
            let found = sieve.candidates(|key| labels.get(key).map(String::as_str));
            assert!(found.iter().copied().eq(&expected), "{labels:?}: {found:?}");
            assert!(
                (0..selectors.len())
                    .all(|index| expected.contains(&index) || !selectors[index].matches(&labels))
            );
        }
        for (index, selector) in selectors.iter().enumerate() {
            assert!(!sieve.is_empty());
            sieve.remove(selector.required(), |item| *item == index);
        }
        assert!(sieve.is_empty());
    }
}
