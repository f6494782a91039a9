//! `explain`: which resources reach a namespace, and what stops the others.

use anyhow::{Context, ensure};
use serde::Serialize;

use super::{
    InspectArgs,
    output::{self, BOLD, OutputArgs},
};
use crate::{
    client::Call,
    inspect::{
        Connection, Depth, Files, Settings, World, assess,
        groups::{Fate, Group, Verb, gather},
        inside::{self, Inside},
        names::{Named, ObjectName},
        outcome::Assessment,
        pods::{self, Stuck},
        unreadable,
    },
    model::{
        Kind, Name, ResourceId,
        cluster::{Cluster, TenantOrNamespace},
        is_path_segment,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// Ask about this object only
    #[arg(value_name = "KIND/NAME")]
    object: Option<ObjectName>,
    /// The namespace to explain [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    inspect: InspectArgs,
}

#[derive(Serialize)]
struct Report {
    resource: String,
    /// Whether the namespace is among its targets.
    reaches: bool,
    /// Why it gives nothing, or not the object that was asked about.
    reasons: Vec<String>,
    groups: Vec<Group>,
}

/// What is known of a namespace.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    namespace: String,
    tenant: Option<Name>,
    resources: Vec<Report>,
    resources_of_other_tenants: usize,
    notes: Vec<String>,
    /// It was made with the rights of the namespace's owner, who cannot see what does not reach it.
    #[serde(skip)]
    from_inside: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (settings, connection) = (args.inspect.settings(), args.inspect.connect().await?);
    let name = args.namespace.as_ref().unwrap_or(&connection.namespace);
    let object = match &args.object {
        Some(object) => Some(object.resolve(&connection).await?),
        None => None,
    };
    let explanation = match from_outside(&connection, &settings, name, object.as_ref()).await {
        Ok(explanation) => explanation,
        Err(error) => match unreadable(&error) {
            Some(refusal) => {
                from_inside(&connection, &settings, name, object.as_ref(), refusal).await?
            }
            None => return Err(error),
        },
    };
    output::print(&args.output.render(&explanation, || text(&explanation))?)?;
    output::tell_notes(&explanation.notes);
    Ok(())
}

async fn from_inside(
    connection: &Connection,
    settings: &Settings,
    name: &str,
    object: Option<&Named>,
    refusal: &str,
) -> anyhow::Result<Explanation> {
    ensure!(
        is_path_segment(name),
        "{name:?} is not the name of a namespace"
    );
    let Inside {
        mut by_resource,
        mut notes,
    } = inside::look(connection, &settings.api_group, name, object).await?;
    // `look` has already said that pods cannot be listed.
    for pod in pods::in_namespace(connection, name)
        .await
        .iter()
        .flatten()
        .filter(|_| object.is_none())
    {
        for group in pod.against_account(connection).await {
            by_resource
                .entry(group.resource.clone())
                .or_default()
                .push(group);
        }
    }
    notes.insert(0, format!(
        "this is from the namespace's own objects and Events, which last an hour. It does not show what is meant for the namespace, whether a copy is current, or whether a controller is running: {refusal}"
    ));
    let namespace = connection
        .api
        .send(Call::get(&Kind::namespace(), "", name))
        .await
        .unwrap_or_default();
    let report = |(id, groups): (ResourceId, _)| Report {
        resource: id.to_string(),
        reaches: true,
        reasons: Vec::new(),
        groups,
    };
    let reaches = |groups: &[Group]| {
        groups
            .iter()
            .any(|group| group.verb != Verb::Is(Fate::Removed))
    };
    Ok(Explanation {
        namespace: name.into(),
        tenant: TenantOrNamespace::decode(&Kind::namespace(), &namespace)
            .ok()
            .and_then(|namespace| namespace.tenant),
        resources: by_resource
            .into_iter()
            .map(report)
            .map(|report| Report {
                reaches: reaches(&report.groups),
                ..report
            })
            .collect(),
        resources_of_other_tenants: 0,
        from_inside: true,
        notes,
    })
}

async fn from_outside(
    connection: &Connection,
    settings: &Settings,
    name: &str,
    object: Option<&Named>,
) -> anyhow::Result<Explanation> {
    let files = Files::default();
    let mut world = World::load(Some(connection), settings, &files).await?;
    world.narrow_to_namespace(name);
    let cluster = &world.cluster;
    let namespace = cluster
        .namespace(name)
        .with_context(|| format!("namespace {name} not found"))?;
    let assessments = assess(&world, Depth::DryRun, Some(name), None).await?;
    let mut replicas = assessments
        .iter()
        .flat_map(|it| &it.findings)
        .map(|it| &it.key);
    let mut stuck = Vec::new();
    if object.is_none() && replicas.any(|key| key.group_kind.is_secret() && *key.namespace == *name)
    {
        stuck = pods::in_namespace(connection, name)
            .await
            .map_err(|why| world.note(why))
            .unwrap_or_default();
    }
    // Without their Secrets, only the accounts tell what pods are meant to have.
    let mut by_account = Vec::new();
    for pod in stuck
        .iter()
        .filter(|_| assessments.iter().any(|it| it.unseen.is_some()))
    {
        by_account.extend(pod.against_account(connection).await);
    }
    let of_pods = |assessment: &Assessment| {
        let of_pod = |pod: &Stuck| {
            pod.against_plan(assessment)
                .or_else(|| pod.in_spite_of(assessment))
        };
        let is_own = |it: &&Group| {
            it.resource == assessment.spec.id
                && assessment
                    .plans
                    .values()
                    .all(|plan| plan.pull_secrets.is_empty())
        };
        gather(
            stuck
                .iter()
                .filter_map(of_pod)
                .chain(by_account.iter().filter(is_own).cloned())
                .collect(),
        )
    };
    let is_foreign = |assessment: &&Assessment| {
        let home = assessment.spec.id.namespace().filter(|home| *home != name);
        home.is_some_and(|home| {
            namespace.tenant.is_none() || cluster.tenant_of(home) != namespace.tenant.as_ref()
        })
    };
    let reports = assessments.iter().map(|assessment| {
        (
            is_foreign(&assessment),
            report(assessment, cluster, namespace, object, of_pods(assessment)),
        )
    });
    // Another tenant's resource matters only while it has something left here.
    let has_objects = |report: &Report| report.groups.iter().any(|group| !group.kind.is_empty());
    let mut reports: Vec<_> = reports
        .filter(|(foreign, report)| !foreign || has_objects(report))
        .map(|(_, report)| report)
        .collect();
    reports.sort_by_key(|report| (!report.reaches, !has_objects(report)));
    let mut notes = world.notes();
    notes.extend(
        world
            .missing_controller(assessments.iter().any(Assessment::has_pending))
            .await,
    );
    Ok(Explanation {
        namespace: name.into(),
        tenant: namespace.tenant.clone(),
        resources_of_other_tenants: assessments.len() - reports.len(),
        resources: reports,
        from_inside: false,
        notes,
    })
}

fn report(
    assessment: &Assessment,
    cluster: &Cluster,
    namespace: &TenantOrNamespace,
    object: Option<&Named>,
    of_pods: Vec<Group>,
) -> Report {
    let (counts, mut groups) = assessment.standing(|finding| {
        finding.key.namespace == namespace.name
            && object.is_none_or(|object| object.is(&finding.key))
    });
    groups.retain(|group| group.concerns(namespace));
    groups.extend(of_pods);
    let passed_over = assessment.passes_over(cluster, namespace);
    let has_error = groups
        .iter()
        .any(|group| group.verb == Verb::Is(Fate::Error));
    let reasons = match &passed_over {
        Some(why) => why.lines().map(str::to_owned).collect(),
        None if counts.wanted + counts.accounts > 0 || has_error => Vec::new(),
        None => {
            let nothing = object.map_or_else(
                || "it gives nothing".into(),
                |object| format!("it gives no {object}"),
            );
            let parts =
                assessment.idle_parts(namespace, object.map(|object| &*object.kind.name.kind));
            [vec![nothing], parts].concat()
        }
    };
    Report {
        resource: assessment.spec.id.to_string(),
        reaches: passed_over.is_none(),
        reasons,
        groups,
    }
}

fn text(explanation: &Explanation) -> String {
    let Explanation {
        namespace,
        resources: reports,
        resources_of_other_tenants: others,
        from_inside,
        ..
    } = explanation;
    let mut text = match &explanation.tenant {
        Some(tenant) => format!("Namespace {namespace} belongs to tenant {tenant}.\n"),
        None if *from_inside => format!("Namespace {namespace}\n"),
        None => format!("Namespace {namespace} belongs to no tenant.\n"),
    };
    for report in reports {
        let verdict = if report.reaches {
            "reaches it"
        } else {
            "does not reach it"
        };
        text += &format!("\n{} {verdict}\n", output::paint(BOLD, &report.resource));
        text += &output::indented(&report.reasons.join("\n"), "  ");
        text.extend(
            report
                .groups
                .iter()
                .map(|group| output::group(group, "  ", "", true)),
        );
    }
    if *others > 0 {
        text += &format!(
            "\n{} of other tenants cannot reach it.\n",
            output::counted(*others, "TenantResource")
        );
    } else if reports.is_empty() && *from_inside {
        text += "\nNo replica was found there, and no failure.\n";
    } else if reports.is_empty() {
        text += "\nThe cluster has no resources.\n";
    }
    text
}
