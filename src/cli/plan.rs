//! `plan`: what applying some manifests would make the controller do.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::{
    ERROR, InspectArgs, markdown,
    output::{self, BOLD, OutputArgs},
};
use crate::{
    api::{BESIDE_GROUP, CAPSULE_GROUP, GLOBAL_KIND, TENANT_KIND},
    client::Collection,
    engine::preflight::tenant_kind,
    inspect::{
        Connection, Depth, Files, Secrecy, World, assess,
        groups::{Fate, Group, Verb, gather},
        outcome::{Action, Assessment, Obstacle},
        rendered,
    },
    manifests,
    model::{Name, observed::Metadata},
    yaml,
};

/// All that a plan can have, but errors: those always exit with 2.
const VERBS: [Verb; 15] = [
    Verb::Does(Action::Delete),
    Verb::Does(Action::Replace),
    Verb::Does(Action::Withdraw),
    Verb::Does(Action::Detach),
    Verb::Does(Action::Disown),
    Verb::Does(Action::Update),
    Verb::Does(Action::TakeOver),
    Verb::Does(Action::Adopt),
    Verb::Does(Action::Create),
    Verb::Does(Action::Attach),
    Verb::Is(Fate::Refused),
    Verb::Is(Fate::Held),
    Verb::Is(Fate::Kept),
    Verb::Is(Fate::Warning),
    Verb::Is(Fate::Pending),
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
    Markdown,
}

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder of manifests, or - for standard input; may be repeated
    #[arg(short, long, required = true, value_name = "FILE|DIR|-", value_hint = clap::ValueHint::AnyPath)]
    filename: Vec<PathBuf>,
    /// Read folders within folders too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// The namespace of objects that name none [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Take the cluster's resources that are missing from the files for deleted, and its Tenants too
    /// if the files hold any
    #[arg(long, conflicts_with = "offline")]
    prune: bool,

    /// With --prune, take only those with these labels for deleted
    #[arg(short = 'l', long, requires = "prune")]
    selector: Option<String>,

    /// Use no cluster: Tenants, namespaces and sources come from the files too
    #[arg(long)]
    offline: bool,
    /// Print the rendered objects instead of the changes
    #[arg(long, requires = "offline")]
    render: bool,
    /// Do not mask Secret values in the rendered objects
    #[arg(long, requires = "render")]
    show_secrets: bool,
    /// Send no dry runs, and so foresee no refusal by the server
    #[arg(long)]
    reads_only: bool,
    /// Exit with 1 only for these, such as refused,delete [default: any change]
    #[arg(long, value_name = "VERBS", value_delimiter = ',', conflicts_with = "render",
        value_parser = clap::builder::PossibleValuesParser::new(VERBS.map(|verb| output::word(verb).0)))]
    fail_on: Vec<String>,
    /// Print data, or a comment for a pull request, instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    inspect: InspectArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let settings = args.inspect.settings();
    let manifests = manifests::read(&args.filename, args.recursive, &settings.api_group)?;
    let connection = match args.offline {
        true => None,
        false => Some(args.inspect.connect().await?),
    };
    let own_namespace = connection
        .as_ref()
        .map_or("default", |connection| &connection.namespace);
    let files = Files::new(
        manifests,
        args.namespace.as_deref().unwrap_or(own_namespace),
    );
    let no_files = Files::default();
    let mut now = World::load(connection.as_ref(), &settings, &no_files).await?;
    let mut world = now.with_files(&files).await?;
    check_group(&world, &files, &settings.api_group)?;
    if let Some(connection) = &connection {
        prune(
            &mut world,
            connection,
            &args,
            (&settings.api_group, files.has(CAPSULE_GROUP, "Tenant")),
        )
        .await?;
    }
    if args.offline {
        ensure!(
            !world.places.is_empty(),
            "the files hold no {GLOBAL_KIND} or {TENANT_KIND}"
        );
        if world.cluster.tenants.is_empty() && world.needs_tenants() {
            world.note("the files hold no Tenant, so no namespace is selected");
        }
    }

    let depth = match (args.render, args.reads_only) {
        (true, _) => Depth::Glance,
        (_, true) => Depth::Reads,
        _ => Depth::DryRun,
    };
    let (after, mut groups) = changes(&mut now, &mut world, depth).await?;
    groups.extend(
        world
            .warnings
            .iter()
            .map(|(id, slip)| Group::general(Fate::Warning, id, slip.into())),
    );
    let errors: Vec<_> = groups
        .iter()
        .filter(|group| group.verb == Verb::Is(Fate::Error))
        .collect();
    let notes = world.notes();
    if args.render {
        output::print(&render(&after, &args)?)?;
        for group in groups
            .iter()
            .filter(|group| matches!(group.verb, Verb::Is(Fate::Error | Fate::Warning)))
        {
            output::tell(&format!(
                "{}: {}: {}",
                output::word(group.verb).0,
                origin(&world, group),
                group.detail
            ));
        }
    } else {
        let (details, total) = (details(&world, &groups), total(&groups));
        let as_data = |format| {
            OutputArgs {
                output: Some(format),
            }
            .render(&data(&groups, &notes), String::new)
        };
        output::print(&match args.output {
            Some(Format::Json) => as_data(output::Format::Json)?,
            Some(Format::Yaml) => as_data(output::Format::Yaml)?,
            Some(Format::Markdown) => markdown::comment(&total, &details, &notes),
            None => format!("{details}{}\n", output::paint(BOLD, &total)),
        })?;
    }
    output::tell_notes(&notes);
    let changes = match args.fail_on.as_slice() {
        [] => !args.render && has_changes(&groups),
        verbs => {
            verbs_of(&groups, &after).any(|verb| verbs.iter().any(|it| it == output::word(verb).0))
        }
    };
    Ok(if errors.is_empty() {
        u8::from(changes)
    } else {
        ERROR
    }
    .into())
}

/// A folder usually holds all of someone's resources, so one that it lacks is worth a note.
async fn prune(
    world: &mut World<'_>,
    connection: &Connection,
    args: &Args,
    (group, has_tenants): (&str, bool),
) -> anyhow::Result<()> {
    let mut missing: Vec<_> = world.missing_from_files().cloned().collect();
    let mut tenants = world.tenants_missing_from_files();
    if !args.prune {
        let global = missing.iter().filter(|id| id.is_global()).count();
        if global > 0 && args.filename.iter().any(|path| path.is_dir()) {
            world.note(format!("the files lack {} of the cluster; --prune shows what deleting such resources would do", output::counted(global, GLOBAL_KIND)));
        }
        return Ok(());
    }
    if let Some(selector) = &args.selector {
        let labelled = BTreeSet::from_iter(world.resources_labelled(group, selector).await?);
        missing.retain(|id| labelled.contains(id));
        let labelled = Collection {
            labels: selector.clone(),
            ..Collection::all(tenant_kind())
        };
        let labelled = connection
            .list(&labelled, |it| Ok(Name::from(&*Metadata::of(it)?.name)))
            .await?;
        tenants.retain(|name| labelled.contains(name));
    } else if !tenants.is_empty() && !has_tenants {
        tenants.clear();
        world.note("the files hold no Tenant, so those of the cluster are taken to stay");
    }
    for name in tenants {
        world.delete_tenant(&name);
        world.note(format!(
            "Tenant {name} is not in the files, and counts as deleted"
        ));
    }
    for id in missing {
        world.delete(&id);
        world
            .warnings
            .push((id, "it is not in the files, and counts as deleted".into()));
    }
    Ok(())
}

/// Where each resource ends in `world`, and what of that is the doing of the files.
pub async fn changes<'a>(
    now: &mut World<'a>,
    world: &mut World<'a>,
    depth: Depth,
) -> anyhow::Result<(Vec<Assessment>, Vec<Group>)> {
    now.narrow_to_files(world).await;
    // As deep as the other, or what fails now and is freed by the files would seem to be under way.
    let before = assess(now, depth, None, Some(&[])).await?;
    if let Some(note) = now
        .missing_controller(before.iter().any(Assessment::has_pending))
        .await
    {
        world.note(note);
    }
    let after = assess(world, depth, None, Some(&before)).await?;
    let changes = after.iter().flat_map(|assessment| {
        let id = &assessment.spec.id;
        let old = before.binary_search_by(|old| old.spec.id.cmp(id)).ok();
        assessment.changes(
            old.map(|at| &before[at])
                .filter(|_| !world.places.contains_key(id)),
        )
    });
    let groups = gather(changes.collect());
    Ok((after, groups))
}

pub fn data(groups: &[Group], notes: &[String]) -> Value {
    json!({"changes": groups, "summary": summary(groups), "notes": notes})
}

/// "No changes" must not be the answer to manifests that were meant for the other mode.
fn check_group(world: &World, files: &Files, group: &str) -> anyhow::Result<()> {
    for other in [CAPSULE_GROUP, BESIDE_GROUP]
        .into_iter()
        .filter(|other| *other != group)
    {
        if files.has(other, GLOBAL_KIND) || files.has(other, TENANT_KIND) {
            if world.places.is_empty() {
                bail!(
                    "the resources in the files are of the API group {other}; pass --api-group {other}"
                );
            }
            world.note(format!(
                "the resources of the API group {other} are left out; see --api-group"
            ));
        }
    }
    Ok(())
}

/// The resource, and for an error also where the files have it.
fn origin(world: &World, group: &Group) -> String {
    match world.places.get(&group.resource) {
        Some(place) if group.verb == Verb::Is(Fate::Error) => {
            format!("{}, {place}", group.resource)
        }
        _ => group.resource.to_string(),
    }
}

fn has_changes(groups: &[Group]) -> bool {
    groups
        .iter()
        .any(|group| group.verb != Verb::Is(Fate::Warning))
}

fn summary(groups: &[Group]) -> BTreeMap<Verb, usize> {
    let mut counts = BTreeMap::new();
    for group in groups {
        let count = if group.kind.is_empty() {
            1
        } else {
            group.objects.len()
        };
        *counts.entry(group.verb).or_default() += count;
    }
    counts
}

/// What deletes under another name counts as `delete` too, or a guard against deletions would pass
/// the largest ones: those are held for an approval.
fn verbs_of(groups: &[Group], after: &[Assessment]) -> impl Iterator<Item = Verb> {
    let holds_removal = |group: &Group| {
        let own = after.iter().filter(|it| it.spec.id == group.resource);
        own.flat_map(|it| &it.findings)
            .any(|it| !it.wanted && matches!(it.obstacle, Some(Obstacle::Held(_))))
    };
    let deletes = groups.iter().any(|group| {
        group.verb == Verb::Does(Action::Replace)
            || group.verb == Verb::Is(Fate::Held) && holds_removal(group)
    });
    groups
        .iter()
        .map(|group| group.verb)
        .chain(deletes.then_some(Verb::Does(Action::Delete)))
}

fn total(groups: &[Group]) -> String {
    let counts =
        summary(groups)
            .into_iter()
            .map(|(verb, count)| match (verb, output::word(verb).0) {
                (Verb::Does(_), word) => format!("{} to {word}", output::number(count)),
                (Verb::Is(Fate::Error | Fate::Warning), word) => output::counted(count, word),
                (_, word) => format!("{} {word}", output::number(count)),
            });
    match has_changes(groups) {
        true => format!("Plan: {}.", counts.collect::<Vec<_>>().join(", ")),
        false => "No changes.".into(),
    }
}

fn details(world: &World, groups: &[Group]) -> String {
    let groups = groups.iter().map(|group| {
        output::group(group, "", &format!("  ({})", origin(world, group)), false) + "\n"
    });
    groups.collect()
}

fn render(assessments: &[Assessment], args: &Args) -> anyhow::Result<String> {
    let objects = assessments.iter().flat_map(|assessment| {
        let items = assessment.plans.values().flat_map(|plan| &plan.items);
        items.map(|item| {
            let secrecy = if args.show_secrets {
                Secrecy::Open
            } else {
                Secrecy::of(item, assessment.reads_secrets)
            };
            rendered(&assessment.spec, item, secrecy)
        })
    });
    Ok(match args.output {
        Some(Format::Json) => {
            let items: Value = objects.collect();
            serde_json::to_string_pretty(
                &json!({"apiVersion": "v1", "kind": "List", "items": items}),
            )? + "\n"
        }
        Some(Format::Markdown) => bail!("--render prints YAML or JSON"),
        Some(Format::Yaml) | None => objects
            .map(|object| format!("---\n{}", yaml::to_string(&object)))
            .collect(),
    })
}
