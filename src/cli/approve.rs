//! `approve`: shows what waits for a person, and releases that and nothing else.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::bail;
use serde_json::json;

use super::{
    named::NamedArgs,
    output::{self, OutputArgs},
};
use crate::{
    api::status::{PRUNE_HELD, ProcessedItem, ROLLING_OUT, Status, Truth},
    inspect::{
        groups::{Fate, Group, Verb, gather},
        outcome::Action,
        reported,
    },
    model::{ResourceId, marks},
    stored::{
        approval::{self, Id},
        entry, hold,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// Disown the replicas whose removal is held, so that they stay and the resource can take them back
    #[arg(long)]
    keep: bool,

    /// Approve only what has this ID, as a condition or --dry-run gave it, and fail if nothing has
    #[arg(long)]
    id: Option<String>,

    /// Only show what waits
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    named: NamedArgs,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Prune,
    Value,
    Stage,
}

/// Something that waits for an approval.
struct Held {
    kind: Kind,
    /// Each value has its own.
    ids: BTreeSet<String>,
    /// Why, as the status says it.
    message: String,
    groups: Vec<Group>,
    count: usize,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let named = args.named.find().await?;
    let (resource, name) = (&named.resource, &named.resource.id);
    let held = args.choose(name, &resource.status())?;
    let id = Vec::from_iter(held.ids.iter().cloned()).join(",");
    let listed: usize = held.groups.iter().map(|group| group.objects.len()).sum();
    let count = held.count.max(listed);
    let data = json!({"resource": name.to_string(), "id": id, "count": count, "keep": args.keep, "changes": held.groups});
    output::print(
        &args
            .output
            .render(&data, || text(&held.groups, count - listed))?,
    )?;
    let replicas = output::counted(count, "replica");
    let (annotation, subject, fate) = match held.kind {
        Kind::Prune if args.keep => (marks::APPROVE_KEEP, &*replicas, "be disowned"),
        Kind::Prune => (marks::APPROVE_PRUNE, &*replicas, "be removed"),
        Kind::Value => (
            marks::APPROVE_CHANGE,
            &*replicas,
            "get a value that may not work",
        ),
        Kind::Stage => (marks::APPROVE_CHANGE, "the next stage", "begin"),
    };
    if args.dry_run {
        output::tell(&format!(
            "{subject} would {fate}. To approve that, pass --id {id}, or set the annotation {annotation}: {id}"
        ));
        return Ok(ExitCode::SUCCESS);
    }

    // A value that was approved may have later stages ahead of it.
    let earlier = resource
        .approved_changes
        .iter()
        .filter(|_| held.kind != Kind::Prune);
    let ids: BTreeSet<_> = earlier.map(Id::to_string).chain(held.ids.clone()).collect();
    named
        .annotate("approve", annotation, Vec::from_iter(ids).join(",").into())
        .await?;
    output::tell(&format!("Approved: {subject} will {fate}."));
    let is_released = |status: &Status| {
        let all = all_held(name, status, false, None);
        all.iter().all(|other| other.ids.is_disjoint(&held.ids))
    };
    let Some(status) = named.wait("the approval", is_released).await else {
        return Ok(ExitCode::FAILURE);
    };
    let more = all_held(name, &status, false, None)
        .into_iter()
        .map(|next| match next.kind {
            Kind::Stage => next.message,
            _ => format!("more has been held since: {}", next.message),
        });
    output::tell_notes(&Vec::from_iter(more));
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn choose(&self, name: &ResourceId, status: &Status) -> anyhow::Result<Held> {
        let mut all = all_held(name, status, self.keep, None);
        all.retain(|held| !self.keep || held.kind == Kind::Prune);
        let told = Vec::from_iter(all.iter().map(|held| &*held.message)).join("\n");
        if let Some(asked) = self.id.as_deref().filter(|_| !all.is_empty()) {
            let ids = BTreeSet::from_iter(asked.split(',').map(str::to_owned));
            let mut all = all_held(name, status, self.keep, Some(&ids)).into_iter();
            return match all
                .find(|held| held.ids == ids && (!self.keep || held.kind == Kind::Prune))
            {
                Some(held) => Ok(held),
                None => bail!("the hold has changed since {asked}, so nothing is approved: {told}"),
            };
        }
        // A stage cannot end while its value is held, so the value is what is meant.
        if all.iter().any(|held| held.kind == Kind::Value) {
            all.retain(|held| held.kind != Kind::Stage);
        }
        match (all.pop(), all.is_empty()) {
            (Some(held), true) => Ok(held),
            (Some(_), false) => bail!("more than one thing waits, so choose with --id:\n{told}"),
            (None, _) if self.keep => bail!("{name} holds no prune"),
            (None, _) => bail!("{name} holds no prune, no value and no stage"),
        }
    }
}

/// With `only`, just the values of those IDs.
fn all_held(
    name: &ResourceId,
    status: &Status,
    keep: bool,
    only: Option<&BTreeSet<String>>,
) -> Vec<Held> {
    let of_condition = |kind, condition| {
        let message = status.notice(condition)?;
        Some(Held {
            kind,
            ids: [hold::id(message)?.to_owned()].into(),
            message: message.into(),
            groups: Vec::new(),
            count: 0,
        })
    };
    let removal = |entry: &ProcessedItem| {
        let action = match entry.status.as_ref().is_some_and(|state| state.created) {
            _ if keep => Action::Disown,
            true => Action::Delete,
            false => Action::Withdraw,
        };
        reported::group_of(Verb::Does(action), name, entry, "")
    };
    let prune = of_condition(Kind::Prune, PRUNE_HELD).map(|held| Held {
        count: hold::count(&held.message),
        groups: by_object(reported::held(status).map(removal)),
        ..held
    });
    let stage = of_condition(Kind::Stage, ROLLING_OUT).map(|held| Held {
        groups: vec![Group::general(
            Fate::Pending,
            name,
            approval::without_id(&held.message).into(),
        )],
        ..held
    });
    let failed = status
        .processed_items
        .iter()
        .filter(|entry| entry.truth() == Truth::False);
    let refused = failed
        .filter_map(|entry| Some((entry, Id::in_message(entry::cause_of(entry))?.to_string())));
    let refused = Vec::from_iter(refused.filter(|(_, id)| only.is_none_or(|ids| ids.contains(id))));
    let value = refused.first().map(|(first, _)| Held {
        kind: Kind::Value,
        ids: refused.iter().map(|(_, id)| id.clone()).collect(),
        message: entry::cause_of(first).into(),
        groups: by_object(refused.iter().map(|(entry, _)| {
            let cause = approval::without_id(entry::cause_of(entry));
            reported::group_of(Verb::Does(Action::Update), name, entry, &cause)
        })),
        count: 0,
    });
    [prune, value, stage].into_iter().flatten().collect()
}

/// An object has an entry for each of its items.
fn by_object(groups: impl Iterator<Item = Group>) -> Vec<Group> {
    let mut groups = gather(groups.collect());
    for group in &mut groups {
        group
            .objects
            .dedup_by(|a, b| (&a.namespace, &a.name) == (&b.namespace, &b.name));
    }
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
