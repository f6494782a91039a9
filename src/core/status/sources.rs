//! Which version of each source is in force.
//!
//! We store no old value, so the status itself remembers the last version that every replica had.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use crate::{
    aggregate::State,
    api::status::SourceVersion,
    model::marks,
    objects::{Context, Entries},
    plan::{SOURCES_TOLD, TargetPlan},
};

pub(super) fn source_versions(
    cx: &Context,
    entries: &Entries,
    before: &[SourceVersion],
) -> Vec<SourceVersion> {
    let mut seen = HashSet::new();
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
        sources_behind(entries),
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
    let is_whole = cx.spec.knows_its_targets() && cx.targets.plans().all(TargetPlan::is_complete);
    let is_kept = !is_whole || entries.kept() > 0;
    // A namespace's next tenant must not learn of the last one's.
    let is_own = |source: &&SourceVersion| {
        let tenant_of = |namespace| cx.cluster.tenant_of(namespace);
        (cx.spec.id.namespace()).is_none_or(|home| tenant_of(home) == tenant_of(&source.namespace))
    };
    versions.extend(before.iter().filter(|_| is_kept).filter(is_own).cloned());
    versions.sort_by(|a, b| a.identity().cmp(&b.identity()));
    versions.dedup_by(|a, b| a.identity() == b.identity());
    versions.truncate(SOURCES_TOLD);
    versions
}

/// The sources of the items that a replica has with other content. `None` is for a template's
/// output, which any source may have gone into.
fn sources_behind(entries: &Entries) -> HashSet<Option<&str>> {
    let mut behind = HashSet::new();
    for (_, entry) in entries
        .iter()
        .filter(|(_, it)| *it.state() != State::Dormant)
    {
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
