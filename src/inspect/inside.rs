//! One namespace as its owner can see it: the marks on its replicas, and the controller's Events.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;

use super::{
    connection::{CONCURRENCY, Connection, unreadable},
    groups::{Fate, Group, Place, Verb},
    names::Named,
    reported,
};
use crate::{
    client::Collection,
    model::{
        Kind, Name, ResourceId, TypeName,
        marks::{self, Owner},
        observed::{Metadata, Observed},
    },
    telemetry::events::{
        COMPONENT, REPLICA_REMOVED, REPLICAS_CHANGED, REPLICATION_FAILED, REPLICATION_RECOVERED,
    },
    watch::replicas,
};

const CHANGES_TOLD: usize = 5;
const KINDS_NAMED: usize = 5;

#[derive(Default)]
pub struct Inside {
    pub by_resource: BTreeMap<ResourceId, Vec<Group>>,
    pub notes: Vec<String>,
}

/// One resource's share of one object.
struct Share {
    /// Where it is from, and since when.
    origin: String,
    version: String,
    applied_at: Option<Timestamp>,
}

/// A resource, and the kind and name of an object.
type Subject = (ResourceId, Name, Name);

/// The controller's Events in a namespace, oldest first, each with its time.
async fn events_in(
    connection: &Connection,
    namespace: &str,
) -> anyhow::Result<Vec<(Timestamp, Event)>> {
    let events = Collection {
        namespace: namespace.into(),
        ..Collection::all(Kind::new("v1", "Event", "events", true))
    };
    let events = connection.list(&events, |event| serde_json::from_str(event));
    Ok(in_order(events.await?))
}

fn in_order(events: Vec<Event>) -> Vec<(Timestamp, Event)> {
    let ours = events
        .into_iter()
        .filter(|event| event.reporting_component.as_deref() == Some(COMPONENT));
    let mut events =
        Vec::from_iter(ours.filter_map(|event| Some((event.last_timestamp.as_ref()?.0, event))));
    // Times are in whole seconds, and a later Event has the higher version.
    events.sort_by_cached_key(|(at, event)| {
        let version = event.metadata.resource_version.clone().unwrap_or_default();
        (*at, version.len(), version)
    });
    events
}

/// The last changes that Events tell of a resource, oldest first. None if Events cannot be read.
pub async fn changes_of(connection: &Connection, id: &ResourceId) -> Vec<String> {
    let events = events_in(connection, id.namespace().unwrap_or("default")).await;
    let told = |(at, event): (Timestamp, Event)| {
        let about = event.involved_object;
        let is_it = about.name.as_deref() == Some(id.name())
            && about.namespace.as_deref() == id.namespace();
        (is_it && event.reason? == REPLICAS_CHANGED).then_some(())?;
        Some(format!("{at:.0}  {}", event.message?))
    };
    let mut changes = Vec::from_iter(events.into_iter().flatten().filter_map(told));
    changes.split_off(changes.len().saturating_sub(CHANGES_TOLD))
}

/// `object` narrows the view to one.
pub async fn look(
    connection: &Connection,
    group: &str,
    namespace: &str,
    object: Option<&Named>,
) -> anyhow::Result<Inside> {
    let mut inside = Inside::default();
    let kinds = match object {
        Some(object) => vec![object.kind.clone()],
        None => connection.discovery.namespaced_kinds().await?,
    };
    let mut shares = shares(connection, namespace, kinds, &mut inside.notes).await?;
    let events = events_in(connection, namespace)
        .await
        .unwrap_or_else(|error| {
            inside.notes.push(format!(
                "failures and removals are not shown: {}",
                unreadable(&error).map_or_else(|| error.to_string(), str::to_owned)
            ));
            Vec::new()
        });

    let mut add = |verb, (resource, kind, name): Subject, detail: String| {
        if object.is_none_or(|object| {
            kind.is_empty() || kind == object.kind.name.kind && name == object.name
        }) {
            let objects = vec![Place {
                namespace: namespace.into(),
                name,
                tenant: Name::default(),
            }];
            let group = Group {
                resource: resource.clone(),
                detail: detail.into(),
                verb,
                kind,
                objects,
            };
            inside.by_resource.entry(resource).or_default().push(group);
        }
    };
    // The Events of a namespace's own resources may have been dropped, and their status can be read.
    let (own, _) = connection
        .readable_resources(group, namespace)
        .await
        .unwrap_or_default();
    let mut events = latest(&events);
    for resource in own
        .iter()
        .filter(|resource| resource.id.namespace() == Some(namespace))
    {
        for Group {
            verb,
            kind,
            detail,
            objects,
            ..
        } in reported::standing(resource).1
        {
            let here = objects
                .into_iter()
                .filter(|place| place.namespace == namespace);
            for name in here
                .map(|place| place.name)
                .chain(kind.is_empty().then(Name::default))
            {
                let subject = (resource.id.clone(), kind.clone(), name);
                shares.remove(&subject);
                events.remove(&subject);
                add(verb, subject, detail.to_string());
            }
        }
    }
    for (subject, (at, event)) in events {
        // A write since the Event has ended what it tells of.
        let is_over = shares.get(&subject).is_some_and(|share| {
            share.applied_at >= Some(at)
                && event.involved_object.resource_version.as_ref() != Some(&share.version)
        });
        if !is_over && event.reason.as_deref() != Some(REPLICATION_RECOVERED) {
            shares.remove(&subject);
            let verdict = if event.reason.as_deref() == Some(REPLICA_REMOVED) {
                Fate::Removed
            } else {
                Fate::Failed
            };
            let note = event.message.as_deref().unwrap_or_default();
            let note = note
                .strip_prefix(&subject.0.to_string())
                .unwrap_or(note)
                .trim_start_matches([':', ' ']);
            add(
                Verb::Is(verdict),
                subject,
                format!("{note}\nreported at {at}"),
            );
        }
    }
    shares
        .into_iter()
        .for_each(|(subject, share)| add(Verb::Is(Fate::InPlace), subject, share.origin));
    inside
        .by_resource
        .values_mut()
        .for_each(|groups| groups.sort_by_key(|group| group.verb));
    Ok(inside)
}

async fn shares(
    connection: &Connection,
    namespace: &str,
    kinds: Vec<Arc<Kind>>,
    notes: &mut Vec<String>,
) -> anyhow::Result<BTreeMap<Subject, Share>> {
    let lists = stream::iter(&kinds).map(async |kind| {
        let collection = Collection {
            namespace: namespace.into(),
            ..replicas::collection(kind)
        };
        (
            kind,
            connection
                .list(&collection, |object| {
                    Ok(shares_in(kind, &Metadata::of(object)?))
                })
                .await,
        )
    });
    let (mut shares, mut unseen, mut last_error) = (BTreeMap::new(), Vec::new(), None);
    for (kind, listed) in lists.buffered(CONCURRENCY).collect::<Vec<_>>().await {
        match listed {
            Ok(found) => shares.extend(found.into_iter().flatten()),
            Err(error) => {
                unseen.push(&*kind.plural);
                last_error = Some(error);
            }
        }
    }
    if let Some(error) = last_error.filter(|_| unseen.len() == kinds.len()) {
        return Err(error);
    }
    // Secrets are what most people are looking for.
    unseen.sort_by_key(|plural| (*plural != "secrets", *plural));
    match unseen.split_at_checked(KINDS_NAMED) {
        _ if unseen.is_empty() => {}
        Some((first, rest @ [_, ..])) => notes.push(format!(
            "you cannot list {} and {} more kinds here",
            first.join(", "),
            rest.len()
        )),
        _ => notes.push(format!("you cannot list {} here", unseen.join(", "))),
    }
    Ok(shares)
}

fn shares_in(kind: &Kind, metadata: &Metadata) -> Vec<(Subject, Share)> {
    let observed = Observed::new(&kind.group_kind, metadata);
    let share = |claim: &marks::Claim| {
        let parts = || observed.parts_of(Owner::of(&claim.resource));
        let sources = parts().filter_map(|part| {
            let (_, source) = metadata
                .annotations
                .get(&marks::item_key(&part.manager))?
                .split_once(' ')?;
            Some(match source.contains(' ') {
                true => format!("copied from {source}"),
                false => format!("from the resource's item {source}"),
            })
        });
        let applied_at = parts().filter_map(|part| part.applied_at).max();
        let role = if claim.created {
            "created"
        } else {
            "adopted, and there since"
        };
        let times = [
            metadata
                .creation_timestamp
                .as_ref()
                .map(|at| format!("{role} {at}")),
            applied_at.map(|at| format!("last written {at}")),
        ];
        let origin = sources
            .chain(times.into_iter().flatten())
            .collect::<Vec<_>>()
            .join("; ");
        let subject = (
            claim.resource.clone(),
            kind.name.kind.clone(),
            metadata.name.as_ref().into(),
        );
        (
            subject,
            Share {
                origin,
                applied_at,
                version: observed.version.to_string(),
            },
        )
    };
    observed.claims.iter().map(share).collect()
}

/// The controller's last word on each object. A failure to render has neither kind nor name.
fn latest(events: &[(Timestamp, Event)]) -> BTreeMap<Subject, (Timestamp, &Event)> {
    let about_objects = events.iter().filter(|(_, event)| {
        matches!(
            event.reason.as_deref(),
            Some(REPLICATION_FAILED | REPLICATION_RECOVERED | REPLICA_REMOVED)
        )
    });
    about_objects
        .filter_map(|(at, event)| {
            let (related, object) = (event.related.as_ref()?, &event.involved_object);
            let group = TypeName::new(related.api_version.as_deref()?, "");
            let resource = ResourceId::new(
                group.group(),
                related.namespace.as_deref(),
                related.name.as_deref()?,
            );
            let (kind, name) = match (object.kind.as_deref()?, object.name.as_deref()?) {
                ("Namespace", _) => ("", ""),
                object => object,
            };
            Some(((resource, kind.into(), name.into()), (*at, event)))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn events_of_one_second_keep_the_order_in_which_they_were_made() {
        let event = |second: u8, version: &str, message: &str| {
            let event = json!({
                "metadata": {"resourceVersion": version}, "involvedObject": {}, "message": message,
                "reportingComponent": COMPONENT, "lastTimestamp": format!("2027-01-01T00:00:0{second}Z"),
            });
            serde_json::from_value(event).unwrap()
        };
        let listed = vec![
            event(2, "100", "7 removed"),
            event(2, "99", "7 updated"),
            event(1, "98", "7 created"),
        ];
        let told = Vec::from_iter(in_order(listed).into_iter().filter_map(|it| it.1.message));
        assert_eq!(told, ["7 created", "7 updated", "7 removed"]);
    }
}
