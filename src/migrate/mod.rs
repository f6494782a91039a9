//! `migrate`: moves resources between Capsule's API group and ours without
//! touching a replica.
//!
//! # Guarantees
//!
//! - The cluster is the only record of progress. Each [`Step`] is due or not by
//!   looking at a resource and its copy, so a run can stop anywhere, and the
//!   next one continues it or, in the other direction, undoes it.
//! - The old resource is deleted only at a version in which it prunes nothing,
//!   and without cascading.
//! - Nothing changes unless every selected resource can move.

mod checks;
mod entries;
mod group;
mod mover;
mod progress;
mod replicas;
mod resource;
mod selection;
mod spec;
mod step;

use std::time::Duration;

use anyhow::{Context, bail, ensure};

use self::checks::Eligibility;
use self::group::Group;
use self::mover::Mover;
use self::progress::say;
use self::replicas::Inspector;
use self::resource::{Id, Pair};
use self::selection::Selection;
use self::step::{Route, Step};
use crate::api::{BESIDE_GROUP, CAPSULE_GROUP};
use crate::client::explain_credentials;
use crate::inspect::{Connection, Settings};
use crate::model::positive_duration;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Resources to move: NAME for a GlobalTenantResource, NAMESPACE/NAME for a
    /// TenantResource. Without any, all of them.
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Move the TenantResources of this namespace; a bare NAME then means one of them.
    #[arg(short, long)]
    namespace: Option<String>,

    /// Make the changes. Without this they are only checked and listed.
    #[arg(long)]
    apply: bool,

    /// Return the resources to Capsule.
    #[arg(long)]
    back: bool,

    /// The API group that tenant-replicator serves beside Capsule.
    #[arg(long, default_value = BESIDE_GROUP)]
    api_group: String,

    /// The controller that gives the resources up is not running: do not wait
    /// for it, and remove its finalizer.
    #[arg(long)]
    old_controller_stopped: bool,

    /// Do not try the controller's writes as dry runs first, and so move what it would be refused.
    #[arg(long)]
    skip_dry_runs: bool,

    /// How long to wait for a controller at each step.
    #[arg(long, default_value = "2m", value_parser = positive_duration)]
    timeout: Duration,
}

pub async fn run(
    config: kube::Config,
    args: Args,
    settings: impl Fn(&str) -> Settings,
) -> anyhow::Result<()> {
    ensure!(
        args.api_group != CAPSULE_GROUP,
        "--api-group must name the group served beside Capsule, not {CAPSULE_GROUP}"
    );
    let selection = Selection::parse(&args.names, args.namespace.as_deref())?;
    let client = kube::Client::try_from(config.clone())
        .map_err(|error| explain_credentials(&config, error))?;
    let inspector = Inspector {
        connection: Connection::open(&config)?,
        settings: &settings,
        dry_runs: !args.back && !args.skip_dry_runs,
    };
    let capsule = Group::open(client.clone(), CAPSULE_GROUP).await?;
    let ours = Group::open(client, &args.api_group).await?;
    let (from, to) = if args.back {
        (ours, capsule)
    } else {
        (capsule, ours)
    };
    let route = Route {
        back: args.back,
        to_old_schema: to.has_old_schema(),
        old_controller_stopped: args.old_controller_stopped,
    };
    let mover = Mover {
        from,
        to,
        route,
        timeout: args.timeout,
    };

    let moving = review(&mover, &inspector, &selection).await?;
    let (count, target) = (moving.len(), mover.to.name());
    if moving.is_empty() {
        say(format_args!("Nothing to move to {target}."));
    } else if args.apply {
        let ids: Vec<Id> = moving.into_iter().map(|pair| pair.id).collect();
        mover.move_all(&ids).await?;
        say(format_args!("Moved {count} to {target}."));
    } else {
        for pair in &moving {
            say(format_args!("{}:", pair.id));
            for step in Step::remaining(route, pair) {
                say(format_args!("  {}", mover.describe(step)));
            }
        }
        say(format_args!(
            "Nothing was changed. Add --apply to move {count} to {target}."
        ));
    }
    Ok(())
}

/// The selected resources that have steps left, or an error if one cannot move.
async fn review(
    mover: &Mover,
    inspector: &Inspector<'_>,
    selection: &Selection,
) -> anyhow::Result<Vec<Pair>> {
    let pairs = Pair::join(mover.from.list().await?, mover.to.list().await?);
    if let Some(id) = selection.first_missing(&pairs) {
        bail!(
            "{id} exists in neither {} nor {}",
            mover.from.name(),
            mover.to.name()
        );
    }

    let unlisted = inspector.unlisted(mover.from.name(), &pairs).await?;
    let (mut moving, mut copies, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
    for (pair, verdict) in checks::judge(mover.route, selection, &pairs, &unlisted) {
        match verdict {
            Eligibility::Leave(why) => say(format_args!("{}: {why}", pair.id)),
            Eligibility::Refuse(why) => refusals.push(format!("{}: {why}", pair.id)),
            Eligibility::Move => match mover.rehearse(pair).await.context(pair.id.to_string()) {
                Ok(copy) => {
                    // A move that has begun to delete can only go on.
                    copies.extend(pair.old.as_ref().filter(|old| !old.is_deleting()).zip(copy));
                    moving.push(pair.clone());
                }
                Err(error) => refusals.push(format!("{error:#}")),
            },
        }
    }
    for pair in moving.iter().filter(|_| !mover.route.back) {
        if let Some(account) = pair.old.as_ref().and_then(checks::account_lost) {
            say(format_args!(
                "{}: warning: it acts as {account} now; the account of its own namespace that it will act as needs those rights",
                pair.id
            ));
        }
    }
    refusals.extend(inspector.refusals(mover.to.name(), &copies).await?);
    ensure!(
        refusals.is_empty(),
        "nothing was changed, because not every selected resource can move:\n  {}",
        refusals.join("\n  ")
    );
    Ok(moving)
}
