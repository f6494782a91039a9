//! The ledger as `processedItems`.
//!
//! An entry for an unwanted part is all that a restart knows of it. `Unknown` says that the present
//! generation may never have wanted the part.

use super::versions::EntryVersions;
use crate::{
    aggregate::{Entry, Former, State},
    api::{
        spec::Scope,
        status::{CONDITION_NOT_MET, ItemStatus, ProcessedItem, READY, Truth},
    },
    decide::{Keep, Memory, Seen, Wait},
    model::{Failure, ObjectKey, marks::is_shortened, observed::Part},
    objects::{Context, Permit, Removals},
    plan::{Item, NO_TENANT},
};

/// A list that is cut anyway is kept small, since each write of it stalls the API server.
const CUT_FAILURES_BYTES: usize = 256 * 1024;
const CUT_BYTES: usize = 32 * 1024;
/// An entry's keys alone take more.
const MIN_ENTRY_BYTES: usize = 64;

/// One entry of the status, borrowed from the ledger.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub key: &'a ObjectKey,
    pub failure: Option<&'a Failure>,
    /// False for what is being pruned.
    pub wanted: bool,
    truth: Truth,
    kept: Option<Keep>,
    skipped: bool,
    /// Tells the next process of a hold, or of its approval.
    permit: Option<Permit>,
    version: &'a str,
    namespace: &'a str,
    tenant: &'a str,
    origin: &'a str,
    applied_at: Option<jiff::Timestamp>,
    /// The item whose content the object has, unless it has an earlier one.
    applied: Option<&'a Item>,
    created: bool,
}

pub(super) fn rows_of<'a>(
    cx: &'a Context,
    removals: &Removals,
    key: &'a ObjectKey,
    entry: &'a Entry,
) -> impl Iterator<Item = Row<'a>> + use<'a> {
    let (observed, memory) = (entry.sight.observed(), entry.sight.memory());
    let claim = observed.and_then(|observed| observed.claim_of(&cx.spec.id));
    let blank = Row {
        key,
        failure: None,
        wanted: false,
        truth: Truth::True,
        kept: None,
        skipped: false,
        permit: removals.reported(key),
        version: "",
        namespace: &key.namespace,
        tenant: "",
        origin: "",
        applied_at: None,
        applied: None,
        created: claim.map_or(memory == Memory::Listed { created: true }, |claim| {
            claim.created
        }),
    };
    let wanted = entry
        .wanted()
        .iter()
        .enumerate()
        .filter_map(move |(at, wanted)| {
            let (item, applier) = (
                &wanted.item,
                &entry.wanted()[at - wanted.after_applier as usize],
            );
            let part = observed.and_then(|observed| observed.part(applier.item.token));
            let failure = applier.failure.as_ref().or(entry.own_failure());
            // An item that was never applied and has not failed has nothing to report yet.
            (part.is_some()
                || failure.is_some()
                || applier.acknowledged.is_some()
                || applier.skipped
                || memory != Memory::Nothing)
                .then(|| Row {
                    failure,
                    wanted: true,
                    skipped: applier.skipped,
                    kept: (*entry.state() == State::Kept(Keep::Stage)).then_some(Keep::Stage),
                    truth: failure.map_or(Truth::True, |_| Truth::False),
                    version: item.content.kind.name.version(),
                    namespace: &item.place,
                    tenant: &item.tenant,
                    origin: &item.origin,
                    // A failed entry without a time says that the object has nothing of ours.
                    applied_at: part
                        .or_else(|| observed?.parts_of(cx.spec.owner).next())
                        .and_then(|part| part.applied_at),
                    applied: part
                        .filter(|part| part.digest == Some(applier.item.content.digest))
                        .map(|_| &*applier.item),
                    ..blank
                })
        });
    let has_leftovers = !entry.is_wanted() || !entry.formers.is_empty();
    wanted.chain(
        has_leftovers
            .then(|| leftover_rows(cx, entry, blank))
            .into_iter()
            .flatten(),
    )
}

/// An unwanted object keeps the entries that its own marks give, until it is pruned. So does a
/// target that fails to render, even if another target still wants the object.
fn leftover_rows<'a>(cx: &'a Context, entry: &'a Entry, blank: Row<'a>) -> Vec<Row<'a>> {
    let Context {
        spec,
        targets,
        kinds,
        ..
    } = cx;
    let parts: Vec<_> = entry
        .sight
        .observed()
        .iter()
        .flat_map(|observed| observed.parts_of(spec.owner))
        .collect();
    // Where no failure keeps it, as in a grace, the next process must not take an old one for a reason.
    let is_going = !entry.is_wanted()
        && matches!(entry.sight.seen(), Seen::Present(_))
        && matches!(
            entry.state(),
            State::Waiting(Wait::Barrier | Wait::Limit | Wait::Rival)
                | State::Queued(_)
                | State::Running
        );
    let row = |former: Option<&'a Former>, part: Option<&'a Part>, kept: Option<Keep>| {
        let plain = |word: &'a str| if is_shortened(word) { "" } else { word };
        let marked = part
            .and_then(Part::parsed)
            .map(|manager| [manager.namespace, manager.tenant, manager.origin].map(plain));
        let [namespace, tenant, origin] = former
            .map(|former| [&*former.place, &former.tenant, &former.origin])
            .or(marked)
            .unwrap_or_default();
        // An entry that names a Tenant is the proof that it was served, and so that its deletion prunes.
        let is_served = cx.cluster.tenants.contains_key(tenant)
            || cx.resource.has_served(tenant)
            || tenant == NO_TENANT
            || spec.scope == Scope::None
            || former.is_some_and(|former| former.generation.is_some());
        let tenant = if is_served { tenant } else { "" };
        let is_current = former
            .and_then(|former| former.generation)
            .is_some_and(|generation| {
                is_going || kept == Some(Keep::Grace) || generation == spec.generation
            });
        let failure = entry.own_failure().filter(|_| !entry.is_wanted());
        // A removal that still waits for something else is held with the others.
        let held = blank.permit.and_then(Permit::keep);
        let kept = held
            .filter(|_| kept.is_none_or(|keep| keep == Keep::Grace))
            .or(kept);
        let truth = match kept {
            None if failure.is_none() && blank.permit.and_then(Permit::message).is_some() => {
                Truth::Unknown
            }
            None | Some(Keep::Rival) if failure.is_some() => Truth::False,
            None | Some(Keep::Grace) if is_current => Truth::True,
            Some(Keep::RenderFailure) if is_current => Truth::False,
            _ => Truth::Unknown,
        };
        Row {
            version: kinds
                .get(&blank.key.group_kind)
                .map_or("", |tracked| tracked.name.version()),
            namespace: if blank.namespace.is_empty() {
                namespace
            } else {
                blank.namespace
            },
            applied_at: part
                .or(parts.first().copied())
                .and_then(|part| part.applied_at),
            failure,
            truth,
            kept,
            tenant,
            origin,
            ..blank
        }
    };
    let kept = if let State::Kept(keep) = entry.state() {
        Some(*keep)
    } else {
        None
    };
    let own = parts.iter().filter(|_| !entry.is_wanted());
    let mut rows: Vec<_> = own
        .map(|part| row(cx.listed_for(entry, part), Some(part), kept))
        .collect();
    let failing = entry.formers.iter().filter(|former| {
        let is_told = !entry.is_wanted() && parts.iter().any(|part| part.token == former.token);
        let plan = targets.plan(spec.target_name(&former.place, &former.tenant));
        !parts.is_empty()
            && !is_told
            && plan
                .is_some_and(|plan| !plan.is_complete() && plan.target.tenant.name == former.tenant)
    });
    rows.extend(failing.map(|former| row(Some(former), None, Some(Keep::RenderFailure))));
    if rows.is_empty()
        && !entry.is_wanted()
        && (entry.sight.memory() != Memory::Nothing || entry.own_failure().is_some())
    {
        rows.push(row(entry.formers.first(), None, kept));
    }
    rows
}

impl Row<'_> {
    fn to_item(self, versions: &mut EntryVersions) -> ProcessedItem {
        let why_kept = || {
            self.kept
                .filter(|_| self.truth != Truth::True || self.wanted)
                .map(|keep| keep.to_string())
        };
        let cause = self
            .failure
            .map(Failure::to_string)
            .or_else(why_kept)
            .or_else(|| self.skipped.then(|| CONDITION_NOT_MET.into()));
        let mut item = ProcessedItem {
            group: self.key.group_kind.group.to_string(),
            version: self.version.into(),
            api_version: String::new(),
            kind: self.key.group_kind.kind.to_string(),
            namespace: self.namespace.into(),
            name: self.key.name.to_string(),
            tenant: self.tenant.into(),
            origin: self.origin.into(),
            status: Some(ItemStatus {
                r#type: READY.into(),
                status: self.truth,
                message: [cause.as_deref(), self.permit.and_then(Permit::message)]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join("; "),
                last_apply: self.applied_at.map(|at| at.to_string()),
                source_version: None,
                created: self.created,
                cluster_scoped: self.key.namespace.is_empty(),
            }),
        };
        versions.add_to(&mut item, self.applied);
        item
    }
}

/// All `count` rows if they fit in `room` bytes. Else failures first, then what is kept, then a
/// sample of the rest. Each of those is sorted.
pub(super) fn listed<'a, I: Iterator<Item = Row<'a>>>(
    rows: impl Fn() -> I,
    count: usize,
    room: usize,
    versions: &mut EntryVersions,
) -> Vec<ProcessedItem> {
    let (mut items, mut used) = (Vec::new(), 0);
    if count * MIN_ENTRY_BYTES <= room
        && fill(
            &mut items,
            &mut used,
            rows().map(|row| row.to_item(versions)),
            room,
        )
    {
        return items;
    }
    (items, used) = (Vec::new(), 0);
    for (truth, limit) in [
        (Truth::False, CUT_FAILURES_BYTES),
        (Truth::Unknown, CUT_FAILURES_BYTES),
        (Truth::True, CUT_BYTES),
    ] {
        fill(
            &mut items,
            &mut used,
            rows()
                .filter(|row| row.truth == truth)
                .map(|row| row.to_item(versions)),
            room.min(limit),
        );
    }
    items
}

/// Appends rows, sorted, and returns whether all of them fitted.
fn fill(
    items: &mut Vec<ProcessedItem>,
    used: &mut usize,
    rows: impl Iterator<Item = ProcessedItem>,
    room: usize,
) -> bool {
    fn identity(item: &ProcessedItem) -> impl Ord {
        (
            &item.namespace,
            &item.group,
            &item.kind,
            &item.name,
            &item.tenant,
            &item.origin,
        )
    }
    let first = items.len();
    items.extend(rows.take_while(|item| {
        *used += stored_size(item) + 1;
        *used <= room
    }));
    items[first..].sort_by(|a, b| identity(a).cmp(&identity(b)));
    *used <= room
}

/// Go writes `<`, `>` and `&` as six bytes each.
pub(super) fn stored_size(value: &impl serde::Serialize) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    json.len()
        + 5 * json
            .iter()
            .filter(|byte| matches!(byte, b'<' | b'>' | b'&'))
            .count()
}
