//! `status --who-has`: which namespaces have a replica, in which version and since when. It goes by
//! statuses alone, so it reads no Secret.

use std::{process::ExitCode, sync::Arc};

use serde::Serialize;
use serde_json::json;

use super::args::Args;
use crate::{
    api::status::{CONDITION_NOT_MET, ProcessedItem, SourceVersion, Status, Truth},
    cli::output,
    inspect::{
        Files, World,
        names::{Named, ObjectName},
    },
    stored::{Resource, entry},
};

#[derive(Serialize)]
struct Holder {
    namespace: String,
    tenant: String,
    resource: String,
    /// One of `current`, `behind`, `failing`, `unwanted` and `absent`.
    state: &'static str,
    /// Of its source, if it has just one.
    version: Option<String>,
    /// When it was last written.
    since: Option<String>,
    /// The status has no room for it, and its counts imply it. `since` is then that of the version.
    implied: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
}

pub(super) async fn run(args: &Args, object: &ObjectName) -> anyhow::Result<ExitCode> {
    let (settings, connection) = (args.inspect.settings(), args.inspect.connect().await?);
    let object = object.resolve(&connection).await?;
    let (resources, notes) = args.readable_resources(&connection).await?;
    let mut notes = Vec::from_iter(
        notes
            .iter()
            .map(|why| format!("some resources are left out: {why}")),
    );
    let chosen = args.chooser(&connection, &settings, &|id| {
        resources.iter().any(|it| it.id == *id)
    })?;
    let (files, mut world, mut holders) = (Files::default(), None, Vec::new());
    for resource in resources
        .into_iter()
        .filter(|it| chosen(&it.id))
        .map(Arc::new)
    {
        let status = resource.status();
        let mut implied = Vec::new();
        let unlisted = (status.size as usize).saturating_sub(status.processed_items.len());
        if unlisted > 0
            && resource
                .records
                .kinds
                .iter()
                .any(|it| it.group_kind() == *object.kind.group_kind)
        {
            if world.is_none() {
                world = World::load(Some(&connection), &settings, &files).await.ok();
            }
            implied.extend(
                world
                    .iter()
                    .flat_map(|world| world.implied_entries(&resource, &status)),
            );
            let count = output::number(unlisted);
            notes.push(match implied.is_empty() {
                true => format!("the status of {} has no room for {count} replicas, which are not shown", resource.id),
                false => format!("the status of {} has no room for {count} replicas, and its counts imply them; a time after ~ is when their version came into force", resource.id),
            });
        }
        let entries = status
            .processed_items
            .iter()
            .map(|it| (it, false))
            .chain(implied.iter().map(|it| (it, true)));
        holders.extend(entries.filter_map(|entry| holder(&object, &resource, &status, entry)));
    }
    holders.sort_by(|a, b| (&a.namespace, &a.resource).cmp(&(&b.namespace, &b.resource)));
    notes.extend(
        connection
            .missing_controller(&settings.api_group, &Default::default(), false)
            .await,
    );
    let data = json!({"object": object.to_string(), "namespaces": holders, "notes": notes});
    output::print(&args.output.render(&data, || text(&object, &holders))?)?;
    output::tell_notes(&notes);
    Ok(ExitCode::SUCCESS)
}

fn holder(
    object: &Named,
    resource: &Resource,
    status: &Status,
    (entry, implied): (&ProcessedItem, bool),
) -> Option<Holder> {
    let (key, _) = entry::object_of(entry, |_| None).filter(|(key, _)| object.is(key))?;
    let own = entry.status.as_ref()?;
    let version = own.source_version.as_ref();
    let is_latest = |it: &&SourceVersion| it.next.as_ref().or(it.version.as_ref()) == version;
    let latest = status
        .sources
        .iter()
        .find(is_latest)
        .filter(|_| version.is_some());
    let is_replaced =
        version.is_some() && latest.is_none() && status.sources.len() < crate::plan::SOURCES_TOLD;
    let state = match own.status {
        _ if own.last_apply.is_none() && !own.message.is_empty() => "absent",
        Truth::False => "failing",
        Truth::Unknown => "unwanted",
        Truth::True
            if is_replaced || !own.message.is_empty() && own.message != CONDITION_NOT_MET =>
        {
            "behind"
        }
        Truth::True => "current",
    };
    Some(Holder {
        namespace: key.namespace.to_string(),
        tenant: entry.tenant.clone(),
        resource: resource.id.to_string(),
        version: version.cloned(),
        since: own
            .last_apply
            .clone()
            .or_else(|| latest.filter(|_| implied)?.since.clone()),
        message: entry::cause_of(entry).into(),
        state,
        implied,
    })
}

fn text(object: &Named, holders: &[Holder]) -> String {
    if holders.is_empty() {
        return output::indented(&format!("No resource reports a replica {object}."), "");
    }
    let or_none = |text: Option<&str>| {
        text.filter(|it| !it.is_empty())
            .unwrap_or("<none>")
            .to_owned()
    };
    let rows = holders.iter().map(|it| {
        let about = if it.implied && it.since.is_some() {
            "~"
        } else {
            ""
        };
        vec![
            or_none(Some(&it.namespace)),
            or_none(Some(&it.tenant)),
            it.state.into(),
            or_none(it.version.as_deref()),
            format!("{about}{}", or_none(it.since.as_deref())),
            it.resource.clone(),
        ]
    });
    let head = [
        "NAMESPACE",
        "TENANT",
        "STATE",
        "VERSION",
        "SINCE",
        "RESOURCE",
    ]
    .map(String::from);
    output::table(&Vec::from_iter([head.into()].into_iter().chain(rows)))
}
