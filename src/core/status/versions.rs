//! Which version of each source is in force.
//!
//! We store no old value, so the status itself remembers the last version that every replica had.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::facts::Facts;
use crate::{
    api::status::{ProcessedItem, SourceVersion, Status},
    model::marks,
    objects::Context,
    plan::{Item, SOURCES_TOLD, TargetPlan, source::Source},
};

/// Tells each entry of a status which version of its source it has.
pub(super) struct EntryVersions<'a> {
    cx: &'a Context,
    previous: &'a Status,
    /// The entries of `previous`, once one is needed.
    earlier: Option<HashMap<[&'a str; 5], &'a ProcessedItem>>,
    /// The name and the version of each source that has been met.
    known: HashMap<*const Source, (String, Option<String>)>,
}

impl<'a> EntryVersions<'a> {
    pub fn new(cx: &'a Context, previous: &'a Status) -> Self {
        Self {
            cx,
            previous,
            earlier: None,
            known: HashMap::new(),
        }
    }

    /// An object that has no `applied` item keeps the version that it had at its last write.
    pub fn add_to(&mut self, entry: &mut ProcessedItem, applied: Option<&Item>) {
        let version = match applied {
            Some(item) => self.of_item(item),
            None => self.carried_over(entry),
        };
        if let Some(status) = &mut entry.status {
            status.source_version = version;
        }
    }

    fn of_item(&mut self, item: &Item) -> Option<String> {
        let plan = self
            .cx
            .targets
            .plan(self.cx.spec.target_name(&item.place, &item.tenant))?;
        let is_made_from_the_one = plan.sources.len() == 1 && marks::is_generated(&item.origin);
        let sources = plan
            .sources
            .iter()
            .filter(|_| is_made_from_the_one || item.content.source().is_some());
        sources.into_iter().find_map(|source| {
            let (name, version) = self.known.entry(Arc::as_ptr(source)).or_insert_with(|| {
                let version = source.as_next_version();
                (version.to_string(), version.next)
            });
            (is_made_from_the_one || item.content.source() == Some(name)).then(|| version.clone())
        })?
    }

    fn carried_over(&mut self, entry: &ProcessedItem) -> Option<String> {
        fn identity(it: &ProcessedItem) -> [&str; 5] {
            [&it.namespace, &it.group, &it.kind, &it.name, &it.origin].map(String::as_str)
        }
        let listed = self.previous.processed_items.iter();
        let earlier = self
            .earlier
            .get_or_insert_with(|| listed.map(|it| (identity(it), it)).collect());
        let earlier: &HashMap<_, _> = earlier;
        let (before, now) = (
            earlier.get(&identity(entry))?.status.as_ref()?,
            entry.status.as_ref()?,
        );
        before
            .source_version
            .clone()
            .filter(|_| before.last_apply == now.last_apply)
    }
}

impl Facts<'_> {
    pub(super) fn source_versions(&self, before: &[SourceVersion]) -> Vec<SourceVersion> {
        let (cx, mut seen) = (self.cx, HashSet::new());
        if !cx.targets.all_planned() {
            return before.to_vec();
        }
        let planned = cx.targets.plans().flat_map(|plan| &plan.sources);
        let mut versions = Vec::from_iter(
            planned
                .filter(|source| seen.insert(Arc::as_ptr(source)))
                .map(|source| source.as_next_version()),
        );
        let (behind, known) = (
            self.sources_behind(),
            BTreeMap::from_iter(before.iter().map(|it| (it.identity(), it))),
        );
        for source in &mut versions {
            if let Some(known) = known.get(&source.identity()) {
                (source.version, source.since) = (known.version.clone(), known.since.clone());
            }
            if source.next == source.version {
                source.next = None;
            } else if !behind.contains(&None) && !behind.contains(&Some(&*source.to_string())) {
                source.version = source.next.take();
                source.since = Some(format!("{:.0}", cx.now.time_of_day));
            }
        }
        // What cannot be read now is still in its replicas.
        let is_whole =
            cx.spec.knows_its_targets() && cx.targets.plans().all(TargetPlan::is_complete);
        let is_kept = !is_whole || self.objects.entries().kept() > 0;
        // A namespace's next tenant must not learn of the last one's.
        let is_own = |source: &&SourceVersion| {
            let tenant_of = |namespace| cx.cluster.tenant_of(namespace);
            (cx.spec.id.namespace())
                .is_none_or(|home| tenant_of(home) == tenant_of(&source.namespace))
        };
        versions.extend(before.iter().filter(|_| is_kept).filter(is_own).cloned());
        versions.sort_by(|a, b| a.identity().cmp(&b.identity()));
        versions.dedup_by(|a, b| a.identity() == b.identity());
        versions.truncate(SOURCES_TOLD);
        versions
    }

    /// The sources of the items that a replica has with other content. `None` is for a template's
    /// output, which any source may have gone into.
    fn sources_behind(&self) -> HashSet<Option<&str>> {
        let mut behind = HashSet::new();
        for (_, entry) in self.entries() {
            let Some(observed) = entry.sight.observed() else {
                continue;
            };
            for wanted in entry.wanted().iter().filter(|wanted| !wanted.skipped) {
                let (item, source) = (&wanted.item, wanted.item.content.source());
                let applied = observed.part(item.token).and_then(|part| part.digest);
                if applied.is_some_and(|digest| digest != item.content.digest)
                    && (source.is_some() || marks::is_generated(&item.origin))
                {
                    behind.insert(source);
                }
            }
        }
        behind
    }
}
