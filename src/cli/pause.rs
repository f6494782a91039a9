//! `pause` and `resume`: a cordon in an annotation, which a GitOps tool leaves alone.

use std::process::ExitCode;

use anyhow::ensure;
use serde_json::json;

use super::{named::NamedArgs, output};
use crate::{api::status::CORDONED, model::marks};

pub async fn run(args: NamedArgs, pauses: bool) -> anyhow::Result<ExitCode> {
    let named = args.find().await?;
    let (resource, id) = (&named.resource, &named.resource.id);
    ensure!(
        !(pauses && resource.deleting),
        "{id} is being deleted, and a pause does not stop that"
    );
    let (verb, what) = if pauses {
        ("pause", "the pause")
    } else {
        ("resume", "the end of the pause")
    };
    named
        .annotate(verb, marks::PAUSED, json!(pauses.then_some("true")))
        .await?;
    let is_cordoned = resource.spec().is_ok_and(|parsed| parsed.spec.cordoned);
    let stops = pauses || is_cordoned;
    if named
        .wait(what, |status| status.notice(CORDONED).is_some() == stops)
        .await
        .is_none()
    {
        return Ok(ExitCode::FAILURE);
    }
    output::print(&match (pauses, is_cordoned) {
        (true, _) => format!(
            "{id} is paused. It writes nothing, not even to a new namespace, until `{}`.\n",
            id.command("resume")
        ),
        (false, true) => format!("{id} is not paused, but its spec still has cordoned: true.\n"),
        (false, false) => format!("{id} is at work.\n"),
    })?;
    Ok(ExitCode::SUCCESS)
}
