//! What the controller has reported in a resource's status. No command calls something in place
//! that is reported as failed, and a user who may read only resources gets this view alone.

use std::collections::HashMap;

use super::{
    connection::{Connection, unreadable},
    groups::{Fate, Group, Place, Verb, gather},
    report::Counts,
};
use crate::{
    api::status::{
        CORDONED, LEFT_BEHIND, NOT_VERIFIED, NOTHING_SELECTED, PRUNE_HELD, ProcessedItem,
        ROLLING_OUT, Status, Truth,
    },
    client::Collection,
    model::{Failure, Name, ObjectKey, Reason, ResourceId},
    stored::{
        Resource,
        entry::{self, Removal},
        hold, ready,
    },
    watch::capsule::resources_in,
};

fn key_of(entry: &ProcessedItem) -> Option<ObjectKey> {
    entry::object_of(entry, |_| None).map(|(key, _)| key)
}

pub fn failures(status: &Status) -> HashMap<ObjectKey, Failure> {
    let failed = status
        .processed_items
        .iter()
        .filter(|entry| entry.truth() == Truth::False);
    let causes = failed.filter_map(|entry| {
        let cause = Some(entry::cause_of(entry)).filter(|cause| !cause.is_empty())?;
        Some((key_of(entry)?, Failure::new(Reason::Refused, cause)))
    });
    causes.collect()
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

/// The entries whose removal waits for an approval.
pub fn held(status: &Status) -> impl Iterator<Item = &ProcessedItem> {
    let is_held = |entry: &&_| Removal::of(entry).is_some_and(|(removal, _)| removal.is_held());
    status.processed_items.iter().filter(is_held)
}

pub fn group_of(verb: Verb, id: &ResourceId, entry: &ProcessedItem, detail: &str) -> Group {
    Group {
        verb,
        resource: id.clone(),
        kind: entry.kind.as_str().into(),
        detail: detail.into(),
        objects: vec![Place {
            namespace: key_of(entry).map(|key| key.namespace).unwrap_or_default(),
            name: entry.name.as_str().into(),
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
        .map(|entry| of_entry(Fate::Failed, entry, entry::cause_of(entry)))
        .collect();
    let hold = status.notice(PRUNE_HELD).unwrap_or_default();
    groups.extend(held(&status).map(|entry| of_entry(Fate::Held, entry, hold)));
    let errors = ready::lines(&status).filter(|line| !ready::is_about_entries(line));
    groups.extend(errors.map(|line| general(Fate::Error, line)));
    for (notice, verdict) in [
        (NOTHING_SELECTED, Fate::Warning),
        (NOT_VERIFIED, Fate::Warning),
        (LEFT_BEHIND, Fate::Warning),
        (ROLLING_OUT, Fate::Pending),
    ] {
        groups.extend(status.notice(notice).map(|why| general(verdict, why)));
    }
    if let Some(why) = status.notice(CORDONED) {
        groups.push(general(Fate::Held, &format!("the resource {why}")));
    } else if status.observed_generation != Some(resource.generation) || status.verdict().is_none()
    {
        groups.push(general(
            Fate::Pending,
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
        .filter(|group| group.verb == Verb::Is(Fate::Error))
        .count();
    (
        Counts {
            wanted: in_place + failed,
            held: hold::count(hold),
            in_place,
            failed,
            errors,
            ..Counts::default()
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
