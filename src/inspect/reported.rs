//! What the controller has reported in a resource's status. No command calls something in place
//! that is reported as failed, and a user who may read only resources gets this view alone.

use std::{collections::HashMap, sync::Arc};

use super::{
    connection::{Connection, unreadable},
    groups::{Group, Place, Verb, Verdict, gather},
    report::Counts,
};
use crate::{
    api::status::{CORDONED, NOTHING_SELECTED, PRUNE_HELD, ProcessedItem, READY, Status, Truth},
    attach::ATTACHING,
    client::Collection,
    model::{Failure, GroupKind, Name, ObjectKey, Reason, ResourceId, resource::Resource},
    objects::{NOTHING_TO_COPY, Permit, hold_count},
    watch::capsule::resources_in,
};

/// How the causes begin that only a running controller can meet, and that stop a whole resource.
const CONTROLLERS_OWN: [&str; 5] = [
    NOTHING_TO_COPY,
    ATTACHING,
    "over budget: ",
    "cannot set the finalizer: ",
    "internal error: ",
];

fn key_of(entry: &ProcessedItem) -> ObjectKey {
    let cluster_scoped = entry
        .status
        .as_ref()
        .is_some_and(|state| state.cluster_scoped);
    ObjectKey {
        namespace: if cluster_scoped { "" } else { &entry.namespace }.into(),
        group_kind: Arc::new(GroupKind {
            group: entry.group.as_str().into(),
            kind: entry.kind.as_str().into(),
        }),
        name: entry.name.as_str().into(),
    }
}

fn message_of(entry: &ProcessedItem) -> &str {
    entry.status.as_ref().map_or("", |state| &state.message)
}

fn cause_of(entry: &ProcessedItem) -> Failure {
    Failure::new(Reason::Refused, message_of(entry)).without_item()
}

pub fn failures(status: &Status) -> HashMap<ObjectKey, Failure> {
    let failed = status
        .processed_items
        .iter()
        .filter(|entry| entry.truth() == Truth::False && !message_of(entry).is_empty());
    failed
        .map(|entry| (key_of(entry), cause_of(entry)))
        .collect()
}

/// Whether the controller may have met more failures than the status has room for.
pub fn has_unlisted_failures(status: &Status) -> bool {
    let mut states = status
        .processed_items
        .iter()
        .filter_map(|entry| entry.status.as_ref());
    status.verdict() == Some(false)
        && (status.processed_items.len() as i64) < status.size
        && states.all(|state| state.status != Truth::True)
}

/// The causes for which Ready is false.
fn complaints(status: &Status) -> impl Iterator<Item = &str> {
    let ready = status
        .condition(READY)
        .filter(|ready| ready.status == Truth::False);
    ready.into_iter().flat_map(|ready| ready.message.lines())
}

/// The causes in Ready that no command can work out. With `all`, the others too.
pub(super) fn problems(status: &Status, all: bool) -> impl Iterator<Item = Failure> {
    complaints(status)
        .filter(move |line| all || CONTROLLERS_OWN.iter().any(|start| line.starts_with(start)))
        .map(|line| {
            Failure::new(
                Reason::Refused,
                format_args!("the controller reports: {line}"),
            )
        })
}

/// The entries whose removal waits for an approval.
pub fn held(status: &Status) -> impl Iterator<Item = &ProcessedItem> {
    status.processed_items.iter().filter(|entry| {
        Permit::listed(message_of(entry))
            .and_then(Permit::keep)
            .is_some()
    })
}

pub fn group_of(verb: Verb, id: &ResourceId, entry: &ProcessedItem, detail: &str) -> Group {
    let key = key_of(entry);
    Group {
        verb,
        resource: id.clone(),
        kind: key.group_kind.kind.clone(),
        detail: detail.into(),
        objects: vec![Place {
            namespace: key.namespace,
            name: key.name,
            tenant: entry.tenant.as_str().into(),
        }],
    }
}

/// How a resource stands by its status alone. The counts leave out what is pending.
pub fn standing(resource: &Resource) -> (Counts, Vec<Group>) {
    let (id, status) = (&resource.id, resource.status());
    let general = |verdict, detail: &str| Group::general(verdict, id, detail.into());
    let of_entry = |verdict, entry, detail: &str| group_of(Verb::Is(verdict), id, entry, detail);
    let with = |truth| {
        status
            .processed_items
            .iter()
            .filter(move |entry| entry.truth() == truth)
    };

    let mut groups: Vec<_> = with(Truth::False)
        .map(|entry| of_entry(Verdict::Failed, entry, &cause_of(entry).message))
        .collect();
    let hold = status.notice(PRUNE_HELD).unwrap_or_default();
    groups.extend(held(&status).map(|entry| of_entry(Verdict::Held, entry, hold)));
    let errors = complaints(&status).filter(|line| !line.contains(" resources failed: "));
    groups.extend(errors.map(|line| general(Verdict::Error, line)));
    groups.extend(
        status
            .notice(NOTHING_SELECTED)
            .map(|why| general(Verdict::Warning, why)),
    );
    if status.notice(CORDONED).is_some() {
        groups.push(general(Verdict::Held, "the resource is cordoned"));
    } else if status.observed_generation != Some(resource.generation) || status.verdict().is_none()
    {
        groups.push(general(
            Verdict::Pending,
            &format!(
                "the controller has not finished generation {}",
                resource.generation
            ),
        ));
    }
    let groups = gather(groups);
    let [in_place, failed] = match status.replicas {
        Some(replicas) => [replicas.ready, replicas.failed].map(|count| count.max(0) as usize),
        None => [Truth::True, Truth::False].map(|truth| with(truth).count()),
    };
    let errors = groups
        .iter()
        .filter(|group| group.verb == Verb::Is(Verdict::Error))
        .count();
    (
        Counts {
            wanted: in_place + failed,
            pending: 0,
            held: hold_count(hold),
            in_place,
            failed,
            errors,
        },
        groups,
    )
}

impl Connection {
    /// The resources that the user may list, and a note for what was refused. Where
    /// `TenantResource`s cannot be listed everywhere, those of `namespace` are.
    pub async fn readable_resources(
        &self,
        group: &str,
        namespace: &str,
    ) -> anyhow::Result<(Vec<Resource>, Vec<String>)> {
        let [global, local] =
            resources_in(group).map(|collection| Collection::all(collection.kind));
        let own = Collection {
            namespace: Name::from(namespace),
            ..local.clone()
        };
        let (mut resources, mut notes, mut refusal) = (Vec::new(), Vec::new(), None);
        let mut any = false;
        for (collection, is_fallback) in [(global, false), (local, false), (own, true)] {
            if is_fallback && refusal.is_none() {
                break;
            }
            refusal = match self
                .list(&collection, |object| Resource::decode(group, object))
                .await
            {
                Ok(found) => {
                    resources.extend(found);
                    any = true;
                    None
                }
                Err(error) => match unreadable(&error) {
                    Some(why) => {
                        notes.extend((!is_fallback).then(|| why.to_owned()));
                        Some(error)
                    }
                    None => return Err(error),
                },
            };
        }
        refusal.filter(|_| !any).map_or(Ok((resources, notes)), Err)
    }
}
