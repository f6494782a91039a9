//! Counts the writes and removals of each resource. The SDK cannot drop a counter's series, and
//! resources come and go.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus::proto::{Counter, LabelPair, Metric, MetricFamily, MetricType};

use crate::{
    clock,
    model::{Effect, ResourceId},
};

/// The removals of a resource that was deleted must be there to be scraped.
const AFTERLIFE: Duration = Duration::from_secs(15 * 60);

const FAMILIES: [(&str, &str); 2] = [
    (
        "tenant_replicator_writes_total",
        "Replicas that a resource has created, updated or disowned.",
    ),
    (
        "tenant_replicator_removals_total",
        "Replicas that a resource has deleted, or withdrawn its fields from.",
    ),
];

#[derive(Default)]
pub(super) struct Writes(Mutex<Tallies>);

#[derive(Default)]
struct Tallies {
    /// In the order of `FAMILIES`, and when the resource went.
    by_resource: BTreeMap<ResourceId, ([u64; 2], Option<Instant>)>,
    gone: VecDeque<(Instant, ResourceId)>,
}

impl Tallies {
    fn expire(&mut self) {
        while let Some((at, id)) = self
            .gone
            .pop_front_if(|(at, _)| clock::now() > *at + AFTERLIFE)
        {
            if self
                .by_resource
                .get(&id)
                .is_some_and(|(_, gone)| *gone == Some(at))
            {
                self.by_resource.remove(&id);
            }
        }
    }
}

impl Writes {
    /// `rate()` needs a zero before the first write.
    pub fn appeared(&self, id: &ResourceId) {
        self.0.lock().by_resource.entry(id.clone()).or_default().1 = None;
    }

    pub fn gone(&self, id: &ResourceId) {
        let (mut tallies, now) = (self.0.lock(), clock::now());
        tallies.expire();
        if let Some((_, gone)) = tallies.by_resource.get_mut(id) {
            *gone = Some(now);
            tallies.gone.push_back((now, id.clone()));
        }
    }

    pub fn count(&self, id: &ResourceId, effect: Effect) {
        if let Some((counts, _)) = self
            .0
            .lock()
            .by_resource
            .get_mut(id)
            .filter(|_| effect != Effect::Failed)
        {
            counts[usize::from(effect == Effect::Removed)] += 1;
        }
    }

    pub fn families(&self) -> Vec<MetricFamily> {
        let all = {
            let mut tallies = self.0.lock();
            tallies.expire();
            tallies.by_resource.clone()
        };
        let family = |(at, (name, help)): (usize, &(&str, &str))| {
            let mut family = MetricFamily::default();
            family.set_name((*name).into());
            family.set_help((*help).into());
            family.set_field_type(MetricType::COUNTER);
            family.set_metric(
                all.iter()
                    .map(|(id, (counts, _))| series(id, counts[at]))
                    .collect(),
            );
            family
        };
        FAMILIES
            .iter()
            .enumerate()
            .filter(|_| !all.is_empty())
            .map(family)
            .collect()
    }
}

pub(super) fn label(name: &str, value: &str) -> LabelPair {
    let mut label = LabelPair::default();
    label.set_name(name.into());
    label.set_value(value.into());
    label
}

fn series(id: &ResourceId, count: u64) -> Metric {
    let namespace = id
        .namespace()
        .map(|namespace| label("target_namespace", namespace));
    let mut metric = Metric::from_label(
        [label("name", id.name())]
            .into_iter()
            .chain(namespace)
            .collect(),
    );
    let mut counter = Counter::default();
    counter.set_value(count as f64);
    metric.set_counter(counter);
    metric
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn series_outlive_their_resource_for_a_while_unless_it_comes_back() {
        let writes = Writes::default();
        let [gone, back] = ["gone", "back"].map(|name| ResourceId::new("a.b", None, name));
        for id in [&gone, &back] {
            writes.appeared(id);
            writes.count(id, Effect::Removed);
            writes.gone(id);
        }
        writes.appeared(&back);
        let text = || {
            prometheus::TextEncoder::new()
                .encode_to_string(&writes.families())
                .unwrap()
        };
        assert!(text().contains("removals_total{name=\"gone\"} 1"));
        tokio::time::advance(2 * AFTERLIFE).await;
        assert!(!text().contains("gone") && text().contains("removals_total{name=\"back\"} 1"));
    }
}
