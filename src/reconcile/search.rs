//! Tells the core which kinds are searched for replicas, and what was found.

use std::sync::Arc;

use super::live::Live;
use crate::{
    model::{ObjectKey, TypeName},
    objects::{Context, Objects, TrackedKind},
};

/// `claimed` are the objects of the kind that have the resource's claim.
pub(super) fn note(
    cx: &mut Context<Live>,
    objects: &mut Objects,
    news: Option<TrackedKind>,
    claimed: &[ObjectKey],
) {
    if let Some(tracked) = news {
        let kind = Arc::new(tracked.name.group_kind());
        objects.kind_searched(cx, &kind, claimed);
        cx.kinds.insert(kind, tracked);
    }
}

/// Searches the kinds that the resource's annotation names.
pub(super) fn stored_kinds(cx: &mut Context<Live>, objects: &mut Objects) {
    cx.resource
        .clone()
        .records
        .kinds
        .iter()
        .for_each(|name| by_name(cx, objects, name));
}

/// Searches the objects that the resource's status lists.
pub(super) fn listed_objects(cx: &mut Context<Live>, objects: &mut Objects) {
    objects
        .take_over_status(cx)
        .iter()
        .for_each(|listed| by_name(cx, objects, &listed.type_name));
}

fn by_name(cx: &mut Context<Live>, objects: &mut Objects, name: &TypeName) {
    let news = cx.around.kinds.follow_name(name, cx.now.at);
    note(cx, objects, news, &[]);
}

/// Ends the watches on kinds of which nothing is left.
pub(super) fn drop_unused(cx: &mut Context<Live>, objects: &Objects) {
    cx.kinds.retain(|kind, tracked| {
        objects.entries().has_kind(kind)
            || cx.resource.records.has_kind(kind)
            || !tracked.is_searched()
    });
    cx.around.kinds.retain(|kind| cx.kinds.contains_key(kind));
}
