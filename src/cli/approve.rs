//! `approve`: shows the replicas whose removal is held, and releases those and no others.

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    ClusterArgs, meant_by,
    output::{self, OutputArgs},
};
use crate::{
    api::status::{PRUNE_HELD, Status},
    client::{Api, Call, Options, Patch, Transport},
    inspect::{
        Connection,
        groups::{Group, Verb, gather},
        outcome::Action,
        reported,
    },
    model::{Kind, ResourceId, is_path_segment, marks},
    stored::{Resource, hold},
    telemetry::Metrics,
};

const PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// A GlobalTenantResource, or a TenantResource as NAMESPACE/NAME or with -n
    name: String,

    /// The namespace of the TenantResource
    #[arg(short, long)]
    namespace: Option<String>,

    /// Disown the replicas, so that they stay and the resource can take them back
    #[arg(long)]
    keep: bool,

    /// Fail unless the hold still has this ID, as PruneHeld or --dry-run gave it
    #[arg(long)]
    id: Option<String>,

    /// Only show what is held
    #[arg(long)]
    dry_run: bool,

    /// How long to wait for the controller to take the approval up; exit with 1 if it has not
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = super::run::duration)]
    timeout: Duration,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let transport = Transport::connect(
        &args.cluster.config().await?,
        Options::default().http_version,
    )?;
    let api = Api::new(
        transport.clone(),
        &Options::default(),
        Arc::default(),
        Metrics::default(),
    );
    let (group, connection) = (&args.cluster.group.api_group, Connection::over(transport));
    let resource = find(
        &api,
        &meant_by(
            &args.name,
            args.namespace.as_deref(),
            &connection.namespace,
            group,
        ),
    )
    .await?;
    let (name, status) = (&resource.id, resource.status());
    let message = status
        .notice(PRUNE_HELD)
        .with_context(|| format!("{name} holds no prune"))?;
    let id = hold::id(message)
        .with_context(|| format!("the condition {PRUNE_HELD} of {name} has no ID"))?;
    if let Some(asked) = args.id.as_deref().filter(|asked| *asked != id) {
        bail!("the hold has changed since {asked}, so nothing is approved: {message}");
    }

    let groups = held(name, &status, args.keep);
    let listed: usize = groups.iter().map(|group| group.objects.len()).sum();
    let count = hold::count(message).max(listed);
    let data = json!({"resource": name.to_string(), "id": id, "count": count, "keep": args.keep, "changes": groups});
    output::print(
        &args
            .output
            .render(&data, || text(&groups, count - listed))?,
    )?;
    let (annotation, fate) = if args.keep {
        (marks::APPROVE_KEEP, "disowned")
    } else {
        (marks::APPROVE_PRUNE, "removed")
    };
    let replicas = output::counted(count, "replica");
    if args.dry_run {
        output::tell(&format!(
            "{replicas} would be {fate}. To approve that, pass --id {id}, or set the annotation {annotation}: {id}"
        ));
        return Ok(ExitCode::SUCCESS);
    }

    let patch = json!({"metadata": {"uid": resource.uid, "annotations": {annotation: id}}});
    let call = Call::patch(
        &Kind::of_resource(name),
        name.namespace().unwrap_or_default(),
        name.name(),
        Patch::Merge,
        patch.to_string().into(),
    );
    api.send(call)
        .await
        .map_err(|error| anyhow!("cannot approve: {}", error.failure(true)))?;
    output::tell(&format!("Approved: {replicas} will be {fate}."));
    let Some(next) = wait_for_release(&api, &resource, id, args.timeout).await else {
        output::tell(&format!(
            "error: the controller has not taken the approval up within {:?}; it stands, and needs no repeating",
            args.timeout
        ));
        output::tell_notes(
            connection
                .missing_controller(group, &Default::default(), true)
                .await
                .as_slice(),
        );
        return Ok(ExitCode::FAILURE);
    };
    output::tell_notes(
        next.map(|message| format!("more has been held since: {message}"))
            .as_slice(),
    );
    Ok(ExitCode::SUCCESS)
}

/// A tenant's owner may not read global resources, and means its own.
async fn find(api: &Api, candidates: &[ResourceId]) -> anyhow::Result<Resource> {
    let mut first_error = None;
    for id in candidates {
        ensure!(
            is_path_segment(id.name()),
            "{:?} is not the name of a resource",
            id.name()
        );
        match api.resource(id).await {
            Ok(Some(resource)) => return Ok(resource),
            Ok(None) => {}
            Err(error) => {
                first_error =
                    first_error.or(Some(anyhow!("cannot read {id}: {}", error.failure(true))))
            }
        }
    }
    Err(first_error.unwrap_or_else(|| anyhow!("{} not found", candidates[0])))
}

fn held(id: &ResourceId, status: &Status, keep: bool) -> Vec<Group> {
    let groups = reported::held(status).map(|entry| {
        let action = match entry.status.as_ref().is_some_and(|state| state.created) {
            _ if keep => Action::Disown,
            true => Action::Delete,
            false => Action::Withdraw,
        };
        reported::group_of(Verb::Does(action), id, entry, "")
    });
    let mut groups = gather(groups.collect());
    // An object has an entry for each of its items.
    groups.iter_mut().for_each(|group| {
        group
            .objects
            .dedup_by(|a, b| (&a.namespace, &a.name) == (&b.namespace, &b.name))
    });
    groups
}

fn text(groups: &[Group], unlisted: usize) -> String {
    let listed: String = groups
        .iter()
        .map(|group| output::group(group, "", "", false))
        .collect();
    match unlisted {
        0 => listed,
        more => format!(
            "{listed}and {} more that the status has no room for; `tenant-replicator status` shows all\n",
            output::number(more)
        ),
    }
}

/// `None` on a time-out. Otherwise the message of the next hold, if there is one.
async fn wait_for_release(
    api: &Api,
    resource: &Resource,
    id: &str,
    timeout: Duration,
) -> Option<Option<String>> {
    let deadline = Instant::now() + timeout;
    loop {
        if let Ok(now) = api.resource(&resource.id).await {
            let status = now
                .filter(|now| now.uid == resource.uid)
                .map(|now| now.status())
                .unwrap_or_default();
            let message = status.notice(PRUNE_HELD);
            if message.and_then(hold::id) != Some(id) {
                return Some(message.map(str::to_owned));
            }
        }
        if Instant::now() >= deadline {
            return None;
        }
        sleep(PAUSE).await;
    }
}
