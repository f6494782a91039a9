//! Divides steps into bursts whose end the model can tell. It adds a rest where a change would
//! race with those before it, and leaves out a change that has no effect or no certain one, and an
//! outage of the hub that would leave the end open.

use std::sync::Arc;

use super::{
    forecast::{Forecast, Timed},
    history::{Change, History, Step},
    model::World,
};

/// Each change doubles the work of a forecast.
const MAX_CHANGES_PER_BURST: usize = 4;

#[derive(Clone)]
pub struct Burst {
    /// Without the rest that follows them.
    pub steps: Vec<Step>,
    pub forecast: Arc<Forecast>,
}

#[derive(Clone)]
pub struct Script {
    /// All but the steps.
    pub frame: History,
    pub bursts: Vec<Burst>,
}

pub struct Writer {
    script: Script,
    /// As of the last rest, of the last change, and of `SaveEtcd`.
    rested: Arc<Forecast>,
    latest: Arc<Forecast>,
    saved: Option<Arc<Forecast>>,
    steps: Vec<Step>,
    changes: Vec<Timed>,
    time: usize,
}

impl Script {
    pub fn of(history: &History) -> Self {
        let mut writer = Writer::new(History {
            steps: Vec::new(),
            ..history.clone()
        });
        for step in &history.steps {
            writer.push(step.clone());
        }
        writer.finish()
    }

    pub fn history(&self) -> History {
        let steps = self
            .bursts
            .iter()
            .flat_map(|burst| burst.steps.iter().cloned().chain([Step::Rest]));
        History {
            steps: steps.collect(),
            ..self.frame.clone()
        }
    }
}

impl Writer {
    /// The set-up must hold no resource.
    pub fn new(mut frame: History) -> Self {
        let mut world = World {
            approves: frame.holds,
            install: frame.install,
            ..World::default()
        };
        frame.setup.retain(|change| has_effect(&mut world, change));
        let start = Arc::new(Forecast {
            world,
            ..Forecast::default()
        });
        Self {
            script: Script {
                frame,
                bursts: Vec::new(),
            },
            rested: start.clone(),
            latest: start,
            saved: None,
            steps: Vec::new(),
            changes: Vec::new(),
            time: 0,
        }
    }

    /// As it will be at the next rest.
    pub fn world(&self) -> &World {
        &self.latest.world
    }

    pub fn has_saved(&self) -> bool {
        self.saved.is_some()
    }

    /// Returns whether the step was taken.
    pub fn push(&mut self, step: Step) -> bool {
        match step {
            Step::Rest => self.rest(),
            Step::Fault(_) => self.steps.push(step),
            Step::Change(
                change @ (Change::Approve(..)
                | Change::SaveEtcd
                | Change::RestoreEtcd
                | Change::RestoreBackup(_)),
            ) => {
                return self.push_alone(change).is_some();
            }
            Step::Change(change) => return self.push_change(change).is_some(),
        }
        true
    }

    fn push_change(&mut self, change: Change) -> Option<()> {
        has_effect(&mut self.latest.world.clone(), &change).then_some(())?;
        self.time += 1;
        let timed = [(self.time, change.clone())];
        let joined = [&self.changes[..], &timed].concat();
        let first = self.changes.first();
        let fits = first.is_some_and(|(_, first)| !matches!(first, Change::Approve(..)))
            && joined.len() <= MAX_CHANGES_PER_BURST;
        if let Some(forecast) = fits.then(|| self.rested.after(&joined).ok()).flatten() {
            (self.latest, self.changes) = (Arc::new(forecast), joined);
        } else {
            let forecast = self.latest.after(&timed).ok()?;
            // The faults just before a change were meant for it.
            let last_change = self
                .steps
                .iter()
                .rposition(|step| matches!(step, Step::Change(_)));
            let faults = self
                .steps
                .split_off(last_change.map_or(0, |index| index + 1));
            self.rest();
            (self.latest, self.changes, self.steps) = (Arc::new(forecast), timed.into(), faults);
        }
        self.steps.push(Step::Change(change));
        Some(())
    }

    fn push_alone(&mut self, change: Change) -> Option<()> {
        let forecast = match &change {
            // A Lease that goes back in time can make two leaders, whatever a controller does.
            Change::RestoreEtcd if self.script.frame.standby => return None,
            Change::Approve(..) if !has_effect(&mut self.latest.world.clone(), &change) => {
                return None;
            }
            Change::RestoreEtcd => self.latest.back_to(self.saved.as_ref()?),
            _ => self.latest.after(&[(self.time, change.clone())]),
        };
        let forecast = Arc::new(forecast.ok()?);
        // Faults may come just before an approval, and just after it.
        let is_approval = matches!(change, Change::Approve(..));
        if !is_approval || !self.changes.is_empty() {
            self.rest();
        }
        if !is_approval {
            self.saved = (change == Change::SaveEtcd).then(|| forecast.clone());
        }
        (self.latest, self.changes) = (forecast, vec![(self.time, change.clone())]);
        self.steps.push(Step::Change(change));
        if !is_approval {
            self.rest();
        }
        Some(())
    }

    fn rest(&mut self) {
        if self.steps.is_empty() {
            return;
        }
        let changes = std::mem::take(&mut self.changes);
        if changes.is_empty() {
            self.latest = Arc::new(
                self.latest
                    .after(&[])
                    .expect("a world at rest stays at rest"),
            );
        }
        let mut steps = std::mem::take(&mut self.steps);
        if steps.iter().any(Step::is_hub_outage) {
            match self.rested.without_the_hub(&changes, &self.latest) {
                Some(forecast) => self.latest = Arc::new(forecast),
                None => steps.retain(|step| !step.is_hub_outage()),
            }
        }
        self.rested = self.latest.clone();
        self.script.bursts.push(Burst {
            steps,
            forecast: self.latest.clone(),
        });
    }

    pub fn finish(mut self) -> Script {
        self.rest();
        self.script
    }
}

fn has_effect(world: &mut World, change: &Change) -> bool {
    let before = world.clone();
    world.change(change, 0).is_ok() && *world != before
}
