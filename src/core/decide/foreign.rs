//! Whether a copy that another replicator made becomes ours.
//!
//! It does so in two writes. The first hands the tool's fields and marks to our manager, and changes
//! nothing else. The second is the usual apply, which then drops the marks as it sets our claim. So
//! at every moment the object says whose it is.

use std::time::Duration;

use serde_json::Value;

use super::{
    job::{Job, TakeOver},
    situation::Situation,
    wanted::Wanted,
};
use crate::{
    model::{
        Failure, Name, Reason,
        observed::Observed,
        replicators::{self, ForeignCopy, REPLICATED_KEYS, Tool},
    },
    plan::source::{Source, split_cluster},
};

/// How long a tool that has written to a replica must leave it alone before we take it back. Nothing
/// else tells a tool that was stopped from one that is content.
const QUIET: Duration = Duration::from_secs(60);

/// The namespace and name of the source that an item copies. The tools copy only within a cluster.
fn source_of(wanted: &Wanted) -> Option<(&str, &str)> {
    let (_, key) = wanted.item.content.source()?.split_once(' ')?;
    key.split_once('/')
        .filter(|(namespace, _)| split_cluster(namespace).0.is_none())
}

/// The item that copies the same source, as far as metadata can tell.
fn successor<'a>(situation: &Situation<'a>, copy: &ForeignCopy) -> Option<&'a Wanted> {
    situation.wanted.iter().find(|wanted| {
        source_of(wanted).is_some_and(|source| match &copy.source {
            Some(named) => named.split_once('/') == Some(source),
            None => *situation.key.name == *source.1,
        })
    })
}

/// Whether the object counts as created because it is taken over.
pub(super) fn is_inherited(situation: &Situation, observed: &Observed) -> bool {
    let copy = observed.foreign_copy.as_deref();
    situation.spec.settings.take_over
        && copy.is_some_and(|copy| successor(situation, copy).is_some())
}

/// What to add to the refusal of an object that is not ours.
pub(super) fn hint(situation: &Situation, observed: &Observed) -> Option<String> {
    let copy = observed.foreign_copy.as_deref()?;
    let tool = copy.tool;
    Some(match (successor(situation, copy), &copy.source) {
        (Some(_), _) => format!("it is a copy by {tool}, which settings.takeOver takes over"),
        (None, Some(source)) => format!("it is {tool}'s copy of {source}"),
        (None, None) => format!("it is {tool}'s copy of another source"),
    })
}

/// For an object that is ours to write: what must first be taken from another replicator, or why we
/// hold still.
pub(super) fn take_over(
    situation: &Situation,
    observed: &Observed,
) -> Result<Option<TakeOver>, Failure> {
    let spec = situation.spec;
    let copy = observed.foreign_copy.as_deref();
    let Some(copy) = copy.filter(|_| spec.settings.take_over) else {
        return Ok(None);
    };
    let claim = observed.claim_of(&spec.id);
    let is_created = claim.is_some_and(|claim| claim.created);
    let wanted = successor(situation, copy).or(situation.wanted.first().filter(|_| is_created));
    let is_due = |wanted: &&Wanted| !wanted.backing_off && copy.holder != Some(wanted.item.token);
    let Some(wanted) = wanted.filter(is_due) else {
        return Ok(None);
    };
    let is_recent = |at| situation.now.duration_since(at).unsigned_abs() < QUIET;
    if claim.is_some() && copy.written_at.is_some_and(is_recent) {
        return Err(Failure::new(
            Reason::Undone,
            format_args!(
                "{} is still writing {}; stop it, and the object is taken over again within two minutes",
                copy.tool, situation.key
            ),
        ));
    }
    let unproven = source_of(wanted).filter(|_| copy.source.is_none() && !is_created);
    Ok(Some(TakeOver::FromReplicator {
        tool: copy.tool,
        source: copy.source.clone(),
        manager: wanted.item.manager(spec.owner),
        prove_source_in: unproven.map(|(namespace, _)| Name::from(namespace)),
    }))
}

/// A copy that kubernetes-replicator pushed has only its source's name, which an object in another
/// namespace may have too. It is a copy of `source` if it has its version or its content, or if the
/// tool is told to push `source` there.
pub fn prove_source(job: &Job, copy: &Value, source: Option<&Source>) -> Result<(), Failure> {
    let marks = &copy["metadata"]["annotations"];
    if let Some(source) = source {
        let object = source.value()?;
        let is_pushed_here = job.namespace.as_ref().is_some_and(|namespace| {
            let annotations = &object["metadata"]["annotations"];
            replicators::pushes_to(annotations, &namespace.name, &namespace.labels)
        });
        if marks[Tool::Replicator.version()] == source.version.to_string()
            || has_content_of(copy, &object)
            || is_pushed_here
        {
            return Ok(());
        }
    }
    Err(Failure::new(
        Reason::NotOurs,
        format_args!(
            "{} is kubernetes-replicator's copy, but nothing shows that it is of the same source: \
             the content differs, and no replicate-to annotation of the source reaches it",
            job.key
        ),
    ))
}

/// Compares what kubernetes-replicator copies of each of its kinds.
fn has_content_of(copy: &Value, source: &Value) -> bool {
    let written = copy["metadata"]["annotations"][REPLICATED_KEYS].as_str();
    let keys = |object: &'_ Value, only: Option<&str>| -> Vec<(String, Value)> {
        let maps = ["data", "binaryData"].map(|field| object[field].as_object());
        let all = maps.into_iter().flatten().flatten();
        all.filter(|(key, _)| only.is_none_or(|list| list.split(',').any(|listed| listed == *key)))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    keys(copy, written) == keys(source, None)
        && ["rules", "subjects", "roleRef", "imagePullSecrets"]
            .iter()
            .all(|field| copy[field] == source[field])
}
