//! `status` with several `--context`: the versions of each source, cluster beside cluster.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::Context;
use futures::future::{join_all, try_join_all};
use serde::Serialize;
use serde_json::json;

use super::{args::Args, text::version};
use crate::{
    api::status::{SourceVersion, Status},
    cli::output::{self, table},
    inspect::Connection,
    model::ResourceId,
    stored::Resource,
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Likeness {
    Same,
    Differs,
    Unknown,
}

#[derive(Serialize)]
struct Row {
    resource: String,
    /// Absent in the row about the resource itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    /// In the order of the contexts.
    cells: Vec<String>,
    verdict: Likeness,
}

pub(super) async fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (contexts, settings) = (
        &args.inspect.cluster.connection.context,
        args.inspect.settings(),
    );
    let read = async |context: &String| {
        let config = args
            .inspect
            .cluster
            .connection
            .config_of(Some(context))
            .await?;
        let connection = Connection::open(&config)?;
        let (resources, notes) = args.readable_resources(&connection).await?;
        anyhow::Ok((connection, resources, notes))
    };
    let reads = contexts.iter().map(async |context| {
        read(context)
            .await
            .with_context(|| format!("context {context}"))
    });
    let clusters = try_join_all(reads).await?;
    let mut by_id = BTreeMap::<&ResourceId, Vec<Option<&Resource>>>::new();
    let mut notes = Vec::new();
    for (at, (_, resources, refused)) in clusters.iter().enumerate() {
        notes.extend(
            refused
                .iter()
                .map(|note| format!("context {}: {note}", contexts[at])),
        );
        for resource in resources {
            by_id
                .entry(&resource.id)
                .or_insert(vec![None; clusters.len()])[at] = Some(resource);
        }
    }
    let chosen = args.chooser(&clusters[0].0, &settings, &|id| by_id.contains_key(id))?;
    // Each cluster has tenants of its own, so theirs are compared only on request.
    by_id.retain(|id, _| chosen(id) && (id.is_global() || args.is_narrowed()));
    let connections = Vec::from_iter(clusters.iter().map(|(connection, ..)| connection));
    let mut rows = Vec::new();
    for (id, resources) in by_id {
        rows.extend(compare(id, &resources, &connections).await);
    }
    if rows.iter().any(|row| row.verdict == Likeness::Unknown) {
        notes.push("where it is unknown, a status has no versions, as under Capsule's CRDs, or each cluster has a source of its own, and one cannot be read or has changed since".into());
    }
    let data = json!({"contexts": contexts, "rows": rows, "notes": notes});
    output::print(&args.output.render(&data, || text(contexts, &rows))?)?;
    output::tell_notes(&notes);
    Ok(u8::from(rows.iter().any(|row| row.verdict != Likeness::Same)).into())
}

async fn compare(
    id: &ResourceId,
    resources: &[Option<&Resource>],
    connections: &[&Connection],
) -> Vec<Row> {
    let statuses = Vec::from_iter(resources.iter().map(|it| it.map(Resource::summary)));
    let standing = |resource: &Option<&Resource>| match resource.map(Resource::is_ready) {
        None => "absent",
        Some(true) => "Ready",
        Some(false) => "not Ready",
    };
    let verdict = match statuses
        .iter()
        .map(|it| it.as_ref())
        .collect::<Option<Vec<&Status>>>()
    {
        None => Likeness::Differs,
        Some(all) if all.iter().any(|status| status.replicas.is_none()) => Likeness::Unknown,
        Some(_) => Likeness::Same,
    };
    let mut rows = vec![Row {
        resource: id.to_string(),
        source: None,
        cells: resources.iter().map(|it| standing(it).into()).collect(),
        verdict,
    }];
    // The hub itself may read as its own what the others read there.
    let mut by_name = BTreeMap::<String, Vec<Option<&SourceVersion>>>::new();
    for (at, status) in statuses.iter().enumerate() {
        for source in status.iter().flat_map(|status| &status.sources) {
            let name = SourceVersion {
                cluster: String::new(),
                ..source.clone()
            }
            .to_string();
            let cell = &mut by_name.entry(name).or_insert(vec![None; statuses.len()])[at];
            *cell = Some(source);
        }
    }
    for (name, sources) in by_name {
        rows.push(Row {
            resource: id.to_string(),
            source: Some(name),
            cells: sources
                .iter()
                .map(|it| it.map_or("none".into(), version))
                .collect(),
            verdict: judge(&sources, connections).await,
        });
    }
    rows
}

async fn judge(sources: &[Option<&SourceVersion>], connections: &[&Connection]) -> Likeness {
    let Some(sources) = sources.iter().copied().collect::<Option<Vec<_>>>() else {
        return Likeness::Differs;
    };
    let is_settled = sources
        .iter()
        .all(|it| it.version.is_some() && it.next.is_none());
    if is_settled && sources.iter().all(|it| it.version == sources[0].version) {
        return Likeness::Same;
    } else if !is_settled || sources.iter().any(|it| !it.cluster.is_empty()) {
        return Likeness::Differs;
    }
    // Two objects have two salts, so only their contents can tell.
    let contents = sources
        .iter()
        .zip(connections)
        .map(async |(entry, connection)| {
            let source = connection.source(entry).await?;
            source
                .payload_digest()
                .filter(|_| source.as_next_version().next == entry.version)
        });
    match join_all(contents)
        .await
        .into_iter()
        .collect::<Option<Vec<_>>>()
    {
        None => Likeness::Unknown,
        Some(all) if all.iter().all(|content| *content == all[0]) => Likeness::Same,
        Some(_) => Likeness::Differs,
    }
}

fn text(contexts: &[String], rows: &[Row]) -> String {
    let head = [String::new()]
        .into_iter()
        .chain(contexts.iter().cloned())
        .collect();
    let lines = rows.iter().map(|row| {
        let subject = row
            .source
            .as_ref()
            .map_or(row.resource.clone(), |source| format!("  {source}"));
        let verdict = match row.verdict {
            Likeness::Same if row.source.is_none() => "",
            Likeness::Same => "same",
            Likeness::Differs => "DIFFERS",
            Likeness::Unknown => "UNKNOWN",
        };
        [vec![subject], row.cells.clone(), vec![verdict.into()]].concat()
    });
    match rows.is_empty() {
        true => "No resources found.\n".into(),
        false => table(&Vec::from_iter([head].into_iter().chain(lines))),
    }
}
