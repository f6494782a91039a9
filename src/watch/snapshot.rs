//! What a watch on sources holds at one moment.

use std::sync::Arc;

use imbl::OrdSet;

use super::{Health, Objects, Pair};
use crate::{
    model::{Failure, Name, quick_hash},
    plan::source::{Query, Source, Sources},
};

#[derive(Clone, Default)]
pub struct Snapshot {
    pub health: Health,
    /// For another cluster: why the watch has been failing for a while. The objects stay.
    pub outage: Option<Failure>,
    /// An estimate of its memory.
    pub bytes: usize,
    objects: Objects<Source>,
    /// The hash of each label, with the namespace and name of an object that has it.
    by_label: OrdSet<(u64, Name, Name)>,
}

fn labels_of(source: &Source) -> impl Iterator<Item = (u64, Name, Name)> {
    let labels = source.labels.iter();
    labels.map(|(key, value)| {
        (
            quick_hash((key.as_str(), value.as_str())),
            source.namespace.clone(),
            source.name.clone(),
        )
    })
}

impl Snapshot {
    pub(super) fn empty(health: Health) -> Self {
        Self {
            health,
            ..Self::default()
        }
    }

    pub(super) fn with_outage(&self, outage: Option<Failure>) -> Self {
        Self {
            outage,
            ..self.clone()
        }
    }

    /// The snapshot of `all`, which differs from this one by `pairs`.
    pub(super) fn after(&self, all: &Objects<Source>, pairs: &[Pair<Source>]) -> Self {
        let mut next = Self {
            health: Health::Synced,
            objects: all.clone(),
            ..self.clone()
        };
        for (old, new) in pairs {
            // A snapshot that a failure has emptied lacks what the watch takes for the old version.
            if let Some(old) = old.as_ref().filter(|_| self.health == Health::Synced) {
                labels_of(old).for_each(|label| drop(next.by_label.remove(&label)));
                next.bytes -= old.bytes();
            }
            if let Some(new) = new {
                next.by_label.extend(labels_of(new));
                next.bytes += new.bytes();
            }
        }
        next
    }

    pub fn select(&self, query: &Query) -> Sources {
        let (exact, namespace) = (&query.exact, &query.exact.namespace);
        // Such a watch is for one query.
        if exact.cluster().is_some() {
            return self.objects.values().cloned().collect();
        }
        let is_inside = |other: &Name| namespace.is_empty() || other == namespace;
        // A label that a placeholder fills is the one that few objects have.
        let is_common = |label: &(&str, &str)| {
            query
                .watched
                .selector
                .required()
                .any(|other| other == *label)
        };
        let candidates: Box<dyn Iterator<Item = &Arc<Source>>> =
            match (&exact.name, exact.selector.required().min_by_key(is_common)) {
                (Some(name), _) if !namespace.is_empty() => Box::new(
                    self.objects
                        .get(&(namespace.clone(), name.clone()))
                        .into_iter(),
                ),
                (_, Some(label)) => {
                    let label = quick_hash(label);
                    let from = self
                        .by_label
                        .range((label, namespace.clone(), Name::default())..);
                    let labelled = from.take_while(move |(other, namespace, _)| {
                        *other == label && is_inside(namespace)
                    });
                    Box::new(labelled.filter_map(|(_, namespace, name)| {
                        self.objects.get(&(namespace.clone(), name.clone()))
                    }))
                }
                _ => {
                    let from = self
                        .objects
                        .range((namespace.clone(), Name::default())..)
                        .map(|(_, source)| source);
                    Box::new(from.take_while(|source| is_inside(&source.namespace)))
                }
            };
        candidates
            .filter(|source| exact.contains(source))
            .cloned()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
    use serde_json::json;

    use super::*;
    use crate::{
        model::{Kind, Selector},
        plan::source::Selection,
    };

    #[test]
    fn after_any_changes_a_query_finds_what_a_search_of_all_objects_would() {
        let (kind, mut random) = (
            Kind::new("v1", "Secret", "secrets", true),
            SmallRng::seed_from_u64(1),
        );
        let (mut all, mut snapshot, mut found) = (Objects::new(), Snapshot::default(), 0);
        for _ in 0..2000 {
            let mut pick = |words: &[&'static str]| *words.choose(&mut random).unwrap();
            let labels = [(); 2]
                .map(|()| json!({pick(&["a", "b"]): pick(&["1", "2"]), pick(&["b", "c"]): "1"}));
            let (namespace, name) = (pick(&["n", "o"]), pick(&["x", "y", "z"]));
            let exact = Selection {
                kind: kind.clone(),
                namespace: pick(&["", "n", "o"]).into(),
                name: Some(pick(&["", "", "x"]).into()).filter(|name: &Name| !name.is_empty()),
                selector: Selector::parse(
                    serde_json::from_value(json!({"matchLabels": labels[1]}))
                        .ok()
                        .filter(|_| random.random_bool(0.7))
                        .as_ref(),
                )
                .unwrap(),
            };
            let object =
                json!({"metadata": {"namespace": namespace, "name": name, "labels": labels[0]}});
            let new = random
                .random_bool(0.8)
                .then(|| Arc::new(Source::decode(&kind, &object.to_string()).unwrap()));
            let key = (namespace.into(), name.into());
            let old = all.remove(&key);
            all.extend(new.clone().map(|new| (key, new)));
            snapshot = snapshot.after(&all, &[(old, new)]);

            let query = Query {
                watched: exact.clone(),
                exact,
            };
            let expected = all.values().filter(|source| query.exact.contains(source));
            let selected = snapshot.select(&query);
            assert!(
                selected
                    .iter()
                    .map(Arc::as_ptr)
                    .eq(expected.map(Arc::as_ptr)),
                "{query:?}"
            );
            assert_eq!(
                snapshot.bytes,
                all.values().map(|source| source.bytes()).sum::<usize>()
            );
            found += selected.len();
        }
        assert!(found > 500, "{found}");
    }
}
