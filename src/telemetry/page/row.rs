//! One resource's row on the page: its state, since when, and what to do about it.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::{
    api::{
        GLOBAL_KIND, TENANT_KIND,
        status::{CORDONED, HistoryClass, NOTHING_SELECTED, PRUNE_HELD, READY, ROLLING_OUT},
    },
    telemetry::report::{EngineReport, Replicas, ResourceReport, Served},
};

/// Work with no write ending for this long is stuck. A webhook may take ten seconds by default.
const SILENCE: Duration = Duration::from_secs(20);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Row {
    pub name: String,
    kind: &'static str,
    pub state: State,
    label: &'static str,
    /// How long it has been in this state.
    seconds: Option<f64>,
    messages: Vec<String>,
    advice: Option<String>,
    replicas: Replicas,
}

/// In the order of listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum State {
    Stuck,
    Failing,
    Held,
    Empty,
    Working,
    RollingOut,
    Paused,
    Cordoned,
    Deleted,
    Ready,
}

impl State {
    fn of(engine: &EngineReport, resource: &Served) -> Self {
        let is_unfinished = resource.ready.is_none() || resource.replicas.pending > 0;
        let is_silent = resource
            .silent_since
            .is_some_and(|since| since.elapsed() > SILENCE);
        match resource {
            it if it.is_stuck => Self::Stuck,
            it if it.cordoned => Self::Cordoned,
            it if it.yields => Self::Paused,
            it if it.failure_count() > 0 => Self::Failing,
            it if it.prune_held.is_some() => Self::Held,
            _ if is_unfinished && engine.holding.is_some() => Self::Paused,
            _ if is_silent && engine.leader => Self::Stuck,
            it if it.rolling_out.is_some() => Self::RollingOut,
            _ if is_unfinished => Self::Working,
            it if it.nothing_selected.is_some() => Self::Empty,
            _ => Self::Ready,
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Stuck => "Stuck",
            Self::Failing => "Failing",
            Self::Held => "Prune held",
            Self::Empty => "Nothing selected",
            Self::Working => "Working",
            Self::RollingOut => "Rolling out",
            Self::Paused => "Holding still",
            Self::Cordoned => "Cordoned",
            Self::Deleted => "Deleted",
            Self::Ready => "Ready",
        }
    }

    fn advice(self, resource: &Served) -> Option<String> {
        let status = format!("`tenant-replicator status {}`", resource.full_name());
        let is_paused = resource.stored.as_ref().is_some_and(|it| it.paused);
        Some(match self {
            Self::Stuck if resource.is_stuck => "Its reconciler does not return. Save the log, and restart the controller.".into(),
            Self::Stuck => "No write ends. Look for an admission webhook or an API server that does not answer.".into(),
            Self::Failing => format!("Mend the cause, and it is tried again by itself. {status} has every namespace."),
            Self::Held => format!("{status} lists what would go. Undo the change, or approve it."),
            Self::Empty => "Check its selectors and the names of its sources.".into(),
            Self::Working => "Nothing to do but wait.".into(),
            Self::RollingOut => format!("If the change is bad, undo it or run `tenant-replicator pause {}`.", resource.full_name()),
            Self::Paused => "Stop the other controller, or move the resource with `tenant-replicator migrate`.".into(),
            Self::Cordoned if is_paused => format!("Nothing is written or repaired until `tenant-replicator resume {}`.", resource.full_name()),
            Self::Cordoned => "Nothing is written or repaired. To go on, remove spec.cordoned from its manifest.".into(),
            Self::Deleted | Self::Ready => return None,
        })
    }
}

impl Row {
    pub fn of(engine: &EngineReport, resource: &Served) -> Self {
        let state = State::of(engine, resource);
        let notices = [
            resource.prune_held.as_deref(),
            resource.nothing_selected.as_deref(),
            resource.rolling_out.as_ref().map(|it| &*it.message),
            resource.not_verified.as_deref(),
        ];
        let mut messages = Vec::from_iter(notices.into_iter().flatten().map(str::to_owned));
        messages.dedup_by(|later, earlier| earlier.contains(&**later));
        // These only repeat the state, or lag behind it.
        let is_plain = state == State::Cordoned && resource.failure_count() == 0
            || ["reconciled", "processing", "rolling out", ""].contains(&&*resource.message);
        if !is_plain && !messages.contains(&resource.message) {
            messages.insert(0, resource.message.clone());
        }
        Self {
            label: match (state, &resource.stored) {
                (State::Cordoned, Some(stored)) if stored.paused => "Paused",
                _ => state.label(),
            },
            seconds: age(state, resource),
            advice: state.advice(resource),
            replicas: engine.replicas_of(resource),
            messages,
            ..Self::blank(resource, state)
        }
    }

    pub fn of_deleted(at: jiff::Timestamp, resource: &ResourceReport) -> Self {
        let last = resource
            .history
            .last()
            .filter(|it| it.class() == HistoryClass::Removal);
        Self {
            seconds: Some(seconds_since(at)),
            messages: vec![last.map_or_else(
                || "It removed no replica as it went.".into(),
                ToString::to_string,
            )],
            advice: Some("If that was a mistake, apply its manifest again.".into()),
            ..Self::blank(resource, State::Deleted)
        }
    }

    fn blank(resource: &ResourceReport, state: State) -> Self {
        Self {
            name: resource.full_name(),
            kind: resource
                .namespace
                .as_ref()
                .map_or(GLOBAL_KIND, |_| TENANT_KIND),
            label: state.label(),
            seconds: None,
            messages: Vec::new(),
            advice: None,
            replicas: Replicas::default(),
            state,
        }
    }

    /// What a reader sees of it, but for the advice.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let Replicas {
            ready,
            pending,
            failed,
            paused,
            held,
            staged,
            kept,
        } = self.replicas;
        let counts = [
            (ready, "in place"),
            (pending, "pending"),
            (failed, "failed"),
            (paused, "paused"),
            (held, "held"),
            (staged, "staged"),
            (kept, "kept"),
        ];
        let counted = counts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(_, word)| word);
        [&*self.name, self.kind, self.label]
            .into_iter()
            .chain(counted)
    }

    pub fn messages(&self) -> &[String] {
        &self.messages
    }
}

/// A condition's time outlasts a restart, so it is used where there is one.
fn age(state: State, resource: &Served) -> Option<f64> {
    let elapsed = |since: Option<Instant>| Some(since?.elapsed().as_secs_f64());
    let condition = match state {
        State::Stuck => return elapsed(resource.silent_since.or(resource.oldest_pending)),
        State::Working => return elapsed(resource.oldest_pending),
        State::Ready | State::Deleted => return None,
        State::Paused if !resource.yields => return elapsed(resource.oldest_pending),
        State::Failing | State::Paused => READY,
        State::Held => PRUNE_HELD,
        State::Empty => NOTHING_SELECTED,
        State::RollingOut => ROLLING_OUT,
        State::Cordoned => CORDONED,
    };
    let status = resource.stored.as_ref()?.summary();
    status
        .condition(condition)?
        .last_transition_time
        .parse()
        .ok()
        .map(seconds_since)
}

fn seconds_since(then: jiff::Timestamp) -> f64 {
    crate::clock::time_of_day()
        .duration_since(then)
        .as_secs_f64()
        .max(0.0)
}
