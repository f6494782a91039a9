//! Runs one script, with every check.

use std::time::Duration;

use super::{
    features::Feature,
    history::{Change, Fault, POLICY, Step},
    holds::approve_every_hold,
    observe, panics,
    prediction::Prediction,
    pull_secrets, reasons,
    request::Record,
    script::{Burst, Script},
    simulation::{Options, Simulation, simulate},
    spin::spins,
    violation::Violation,
};

/// The checks that can be left out, to look past their failures.
#[derive(Clone, Copy)]
pub struct Checks {
    pub plan: bool,
    pub reasons: bool,
}

impl Checks {
    pub fn among(features: &[Feature]) -> Self {
        Self {
            plan: features.contains(&Feature::Plan),
            reasons: features.contains(&Feature::Reasons),
        }
    }

    pub fn without_plan(self) -> Self {
        Self {
            plan: false,
            ..self
        }
    }
}

pub struct Played {
    pub verdict: Result<(), Violation>,
    pub trace: Vec<Record>,
    pub plans_checked: usize,
}

pub fn play(script: &Script, checks: Checks) -> Played {
    let frame = &script.frame;
    let attaches = |step: &Step| matches!(step, Step::Change(Change::PutResource(_, spec)) if spec.attach.is_some());
    let options = Options {
        seed: frame.seed,
        workers: frame.workers,
        standby: frame.standby,
        prune_limit: if frame.holds { "0" } else { "" },
        pull_secret_policy: script
            .history()
            .steps
            .iter()
            .any(attaches)
            .then_some(POLICY),
        install: frame.install,
        ..Options::default()
    };
    panics::watch();
    // `plan` would rightly say that the removals are held.
    let checks = if frame.holds {
        checks.without_plan()
    } else {
        checks
    };
    simulate(options, async |simulation| {
        for change in &frame.setup {
            simulation.change(change).await;
        }
        if frame.holds {
            tokio::spawn(approve_every_hold(simulation.network.clone()));
        }
        simulation.start();
        tokio::time::sleep(Duration::from_secs(2)).await;
        let (mut verdict, mut plans_checked) = (Ok(()), 0);
        for (index, burst) in script.bursts.iter().enumerate() {
            let played = tokio::select! {
                biased;
                played = play_burst(simulation, burst, checks) => played,
                () = spins() => Err(Violation {
                    rule: "the controller does not spin",
                    detail: "its tasks keep waking each other".into(),
                }),
            };
            match panics::check().and(played) {
                Ok(asked) => plans_checked += usize::from(asked),
                Err(violation) => {
                    verdict = Err(violation.within(&format!("by rest {}", index + 1)));
                    break;
                }
            }
        }
        Played {
            verdict,
            trace: std::mem::take(&mut simulation.network.lock().trace),
            plans_checked,
        }
    })
}

/// Returns whether `plan` was asked, which it is if the only change is to one manifest.
async fn play_burst(
    simulation: &mut Simulation,
    burst: &Burst,
    checks: Checks,
) -> Result<bool, Violation> {
    let changes: Vec<_> = burst
        .steps
        .iter()
        .filter(|step| matches!(step, Step::Change(_)))
        .collect();
    let prediction = match changes[..] {
        [Step::Change(Change::PutResource(id, spec))] if checks.plan => {
            Some((*id, Prediction::ask(simulation, *id, spec).await?))
        }
        _ => None,
    };
    simulation.network.lock().monitor.forecast = Some(burst.forecast.clone());
    let edits = |step: &Step| match step {
        Step::Change(Change::PutResource(id, _)) => Some(*id),
        _ => None,
    };
    simulation.network.lock().monitor.edited.clear();
    simulation.network.lock().monitor.to_be_edited = burst.steps.iter().filter_map(edits).collect();
    simulation.network.lock().monitor.may_disown |=
        burst.steps.iter().any(pull_secrets::may_disown);
    simulation.network.lock().monitor.reads_fail = burst.steps.iter().any(|step| {
        matches!(
            step,
            Step::Fault(Fault::Errors(_) | Fault::Partition(_) | Fault::HubDown(_))
        )
    });
    for (index, step) in burst.steps.iter().enumerate() {
        match step {
            Step::Change(change) => simulation.change(change).await,
            Step::Fault(fault) => simulation.fault(*fault).await,
            Step::Rest => unreachable!("a rest ends a burst"),
        }
        let last_edit = edits(step).filter(|id| {
            !burst.steps[index + 1..]
                .iter()
                .any(|later| edits(later) == Some(*id))
        });
        simulation.network.lock().monitor.edited.extend(last_edit);
    }
    simulation.rest(burst).await?;
    if checks.reasons {
        reasons::check(&simulation.network.lock().server, &burst.forecast)?;
    }
    let Some((id, prediction)) = prediction else {
        return Ok(false);
    };
    prediction.check_attached(&simulation.network.lock().server)?;
    prediction.check_writes(
        &observe::snapshot(&simulation.network.lock().server),
        &burst.forecast,
    )?;
    prediction
        .check_refusals(id, &burst.forecast)
        .map(|()| true)
}
