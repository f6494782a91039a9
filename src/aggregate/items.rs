//! The ledger as `processedItems`.

use std::collections::HashMap;

use super::{Entry, Ledger, State};
use crate::{
    api::status::{ItemStatus, ProcessedItem, READY, Truth},
    model::{
        Failure, GroupKind, ObjectKey,
        marks::is_shortened,
        observed::{Observed, Part},
    },
    plan::{Program, decide::Memory, wanted::applier},
};

/// A list that is cut anyway is kept small, since each write of it stalls the API server.
const CUT_FAILURES_BYTES: usize = 256 * 1024;
const CUT_BYTES: usize = 32 * 1024;
/// An entry's keys alone take more.
const MIN_ENTRY_BYTES: usize = 64;

/// One entry of the status, borrowed from the ledger.
pub struct Row<'a> {
    pub key: &'a ObjectKey,
    pub failure: Option<&'a Failure>,
    /// False for what is being pruned.
    pub wanted: bool,
    version: &'a str,
    namespace: &'a str,
    tenant: &'a str,
    origin: &'a str,
    applied_at: Option<jiff::Timestamp>,
    created: bool,
}

/// The version in which each kind is served.
pub type Versions<'a> = HashMap<&'a GroupKind, &'a str>;

pub fn rows<'a>(
    program: &'a Program,
    ledger: &'a Ledger,
    versions: &'a Versions<'a>,
) -> impl Iterator<Item = Row<'a>> {
    let live = ledger
        .iter()
        .filter(|(_, entry)| entry.state() != State::Dormant);
    live.flat_map(move |(key, entry)| {
        wanted_rows(program, key, entry).chain(leftover_rows(program, key, entry, versions))
    })
}

fn is_created(program: &Program, entry: &Entry) -> bool {
    let claim = entry
        .observed
        .as_deref()
        .and_then(|observed| observed.claim_of(&program.id));
    claim.map_or(entry.memory == Memory::Listed { created: true }, |claim| {
        claim.created
    })
}

/// An item that was never applied and has not failed has nothing to report yet.
fn wanted_rows<'a>(
    program: &'a Program,
    key: &'a ObjectKey,
    entry: &'a Entry,
) -> impl Iterator<Item = Row<'a>> {
    entry.wanted.iter().filter_map(move |wanted| {
        let (item, applier) = (&wanted.item, applier(&entry.wanted, wanted));
        let part = entry
            .observed
            .as_deref()
            .and_then(|observed| observed.part(applier.item.token));
        let failure = applier.failure.as_ref().or(entry.failure.as_ref());
        let was_ours = entry.memory != Memory::Nothing;
        (part.is_some() || failure.is_some() || applier.acknowledged.is_some() || was_ours).then(
            || Row {
                key,
                failure,
                wanted: true,
                version: item.content.kind.name.version(),
                namespace: &item.place,
                tenant: &item.tenant,
                origin: &item.origin,
                applied_at: part.and_then(|part| part.applied_at),
                created: is_created(program, entry),
            },
        )
    })
}

/// An unwanted object keeps the entries that its own records give, until it is pruned.
fn leftover_rows<'a>(
    program: &'a Program,
    key: &'a ObjectKey,
    entry: &'a Entry,
    versions: &'a Versions<'a>,
) -> Vec<Row<'a>> {
    if !entry.wanted.is_empty() {
        return Vec::new();
    }
    let row = |part: Option<&'a Part>| {
        let manager = part.and_then(Part::parsed);
        let plain =
            |word: Option<&'a str>| word.filter(|word| !is_shortened(word)).unwrap_or_default();
        Row {
            key,
            failure: entry.failure.as_ref(),
            wanted: false,
            version: versions.get(&*key.group_kind).copied().unwrap_or_default(),
            namespace: if key.namespace.is_empty() {
                plain(manager.map(|manager| manager.namespace))
            } else {
                &key.namespace
            },
            tenant: plain(manager.map(|manager| manager.tenant)),
            origin: plain(manager.map(|manager| manager.origin)),
            applied_at: part.and_then(|part| part.applied_at),
            created: is_created(program, entry),
        }
    };
    let parts = entry
        .observed
        .iter()
        .flat_map(|observed| Observed::parts_of(observed, program.owner));
    let rows: Vec<_> = parts.map(|part| row(Some(part))).collect();
    if rows.is_empty() && (entry.memory != Memory::Nothing || entry.failure.is_some()) {
        vec![row(None)]
    } else {
        rows
    }
}

impl Row<'_> {
    fn to_item(&self) -> ProcessedItem {
        ProcessedItem {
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
                status: if self.failure.is_some() {
                    Truth::False
                } else {
                    Truth::True
                },
                message: self.failure.map(Failure::to_string).unwrap_or_default(),
                last_apply: self.applied_at.map(|at| at.to_string()),
                created: self.created,
                cluster_scoped: self.key.namespace.is_empty(),
            }),
        }
    }
}

/// All `count` rows if they fit in `room` bytes, else failures first and then a sample. Sorted.
pub fn listed<'a, I: Iterator<Item = Row<'a>>>(
    rows: impl Fn() -> I,
    failed: impl Iterator<Item = Row<'a>>,
    count: usize,
    room: usize,
) -> Vec<ProcessedItem> {
    let (mut items, mut used) = (Vec::new(), 0);
    if count * MIN_ENTRY_BYTES <= room && fill(&mut items, &mut used, rows(), room) {
        sort(&mut items);
        return items;
    }
    (items, used) = (Vec::new(), 0);
    fill(&mut items, &mut used, failed, room.min(CUT_FAILURES_BYTES));
    let failures = items.len();
    fill(
        &mut items,
        &mut used,
        rows().filter(|row| row.failure.is_none()),
        room.min(CUT_BYTES),
    );
    sort(&mut items[..failures]);
    sort(&mut items[failures..]);
    items
}

/// Returns whether all rows fitted.
fn fill<'a>(
    items: &mut Vec<ProcessedItem>,
    used: &mut usize,
    rows: impl Iterator<Item = Row<'a>>,
    room: usize,
) -> bool {
    for item in rows.map(|row| row.to_item()) {
        *used += stored_size(&item) + 1;
        if *used > room {
            return false;
        }
        items.push(item);
    }
    true
}

/// Go writes `<`, `>` and `&` as six bytes each.
pub fn stored_size(value: &impl serde::Serialize) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    json.len()
        + 5 * json
            .iter()
            .filter(|byte| matches!(byte, b'<' | b'>' | b'&'))
            .count()
}

fn sort(items: &mut [ProcessedItem]) {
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
    items.sort_by(|a, b| identity(a).cmp(&identity(b)));
}
