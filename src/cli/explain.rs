//! `explain`: which resources reach a namespace, and what stops the others.

use anyhow::Context;
use serde::Serialize;
use serde_json::json;

use super::{
    InspectArgs,
    output::{self, BOLD, OutputArgs},
};
use crate::{
    inspect::{
        Depth, Files, World, assess,
        groups::{Group, Verb, Verdict},
        names::{Named, ObjectName},
        outcome::Assessment,
    },
    model::cluster::{Cluster, TenantOrNamespace},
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

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (settings, connection) = (args.inspect.settings(), args.inspect.connect().await?);
    let (name, files) = (
        args.namespace.as_ref().unwrap_or(&connection.namespace),
        Files::default(),
    );
    let world = World::load(Some(&connection), &settings, &files).await?;
    let cluster = &world.cluster;
    let namespace = cluster
        .namespace(name)
        .with_context(|| format!("namespace {name} not found"))?;
    let object = match &args.object {
        Some(object) => Some(object.resolve(&connection).await?),
        None => None,
    };
    let assessments = assess(&world, Depth::DryRun, Some(name), None).await?;
    let is_foreign = |assessment: &&Assessment| {
        let home = assessment.spec.id.namespace().filter(|home| home != name);
        home.is_some_and(|home| {
            namespace.tenant.is_none() || cluster.tenant_of(home) != namespace.tenant.as_ref()
        })
    };
    let reports = assessments.iter().map(|assessment| {
        (
            is_foreign(&assessment),
            report(assessment, cluster, namespace, object.as_ref()),
        )
    });
    // Another tenant's resource matters only while it has something left here.
    let has_objects = |report: &Report| report.groups.iter().any(|group| !group.kind.is_empty());
    let mut reports: Vec<_> = reports
        .filter(|(foreign, report)| !foreign || has_objects(report))
        .map(|(_, report)| report)
        .collect();
    reports.sort_by_key(|report| (!report.reaches, !has_objects(report)));
    let (others, notes) = (assessments.len() - reports.len(), world.notes());
    let data = json!({
        "namespace": name, "tenant": namespace.tenant, "resources": reports,
        "resourcesOfOtherTenants": others, "notes": notes,
    });
    output::print(
        &args
            .output
            .render(&data, || text(namespace, &reports, others))?,
    )?;
    output::tell_notes(&notes);
    Ok(())
}

fn report(
    assessment: &Assessment,
    cluster: &Cluster,
    namespace: &TenantOrNamespace,
    object: Option<&Named>,
) -> Report {
    let (counts, mut groups) = assessment.standing(|finding| {
        finding.key.namespace == namespace.name
            && object.is_none_or(|object| object.is(&finding.key))
    });
    groups.retain(|group| group.concerns(namespace));
    let passed_over = assessment.passes_over(cluster, namespace);
    let has_error = groups
        .iter()
        .any(|group| group.verb == Verb::Is(Verdict::Error));
    let reasons = match &passed_over {
        Some(why) => why.lines().map(str::to_owned).collect(),
        None if counts.wanted > 0 || has_error => Vec::new(),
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

fn text(namespace: &TenantOrNamespace, reports: &[Report], others: usize) -> String {
    let tenant = namespace
        .tenant
        .as_ref()
        .map_or_else(|| "no tenant".into(), |tenant| format!("tenant {tenant}"));
    let mut text = format!("Namespace {} belongs to {tenant}.\n", namespace.name);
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
    if others > 0 {
        text += &format!(
            "\n{} of other tenants cannot reach it.\n",
            output::counted(others, "TenantResource")
        );
    } else if reports.is_empty() {
        text += "\nThe cluster has no resources.\n";
    }
    text
}
