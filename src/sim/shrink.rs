//! Shortens a failing history, for as long as it breaks the same rule.

use std::time::{Duration, Instant};

use super::{
    history::{Change, History, Spec, Step},
    play::{Checks, play},
    script::Script,
    violation::Violation,
};

/// A history in which the controller spins takes minutes to play a few hundred times.
const PATIENCE: Duration = Duration::from_secs(40);

pub fn shrink(script: &Script, mut violation: Violation, checks: Checks) -> (History, Violation) {
    let (mut best, began) = (script.history(), Instant::now());
    loop {
        let before = best.clone();
        for simplify in [
            drop_tail,
            drop_step,
            drop_setup,
            simplify_spec,
            drop_standby,
        ] {
            let mut index = 0;
            while let Some(candidate) =
                simplify(&best, index).filter(|_| began.elapsed() < PATIENCE)
            {
                // The script puts back a rest that is needed, so a candidate may be no shorter.
                let script = Script::of(&candidate);
                let shorter = script.history();
                let verdict = if size(&shorter) < size(&best) {
                    play(&script, checks).verdict
                } else {
                    Ok(())
                };
                match verdict {
                    Err(found) if found.rule == violation.rule => {
                        (best, violation) = (shorter, found)
                    }
                    _ => index += 1,
                }
            }
        }
        if best == before {
            return (best, violation);
        }
    }
}

fn size(history: &History) -> (usize, usize) {
    (
        history.setup.len() + history.steps.len() + usize::from(history.standby),
        history.to_string().len(),
    )
}

/// Each of these gives its `index`th candidate, or `None` past the last.
fn drop_tail(history: &History, index: usize) -> Option<History> {
    let mut rests = history
        .steps
        .iter()
        .enumerate()
        .filter(|(_, step)| **step == Step::Rest);
    let steps = history.steps[..rests.nth(index)?.0].to_vec();
    Some(History {
        steps,
        ..history.clone()
    })
}

/// From the back, since later steps build on earlier ones.
fn drop_step(history: &History, index: usize) -> Option<History> {
    let mut shorter = history.clone();
    shorter
        .steps
        .remove(history.steps.len().checked_sub(index + 1)?);
    Some(shorter)
}

fn drop_setup(history: &History, index: usize) -> Option<History> {
    let mut shorter = history.clone();
    shorter
        .setup
        .remove(history.setup.len().checked_sub(index + 1)?);
    Some(shorter)
}

fn drop_standby(history: &History, index: usize) -> Option<History> {
    (index == 0).then(|| History {
        standby: false,
        ..history.clone()
    })
}

fn simplify_spec(history: &History, index: usize) -> Option<History> {
    let candidates = history
        .steps
        .iter()
        .enumerate()
        .flat_map(|(at, step)| match step {
            Step::Change(Change::PutResource(id, spec)) => simpler(spec)
                .map(|spec| (at, Change::PutResource(*id, spec)))
                .collect(),
            _ => Vec::new(),
        });
    let (at, change) = candidates.into_iter().nth(index)?;
    let mut simpler = history.clone();
    simpler.steps[at] = Step::Change(change);
    Some(simpler)
}

fn simpler(spec: &Spec) -> impl Iterator<Item = Spec> {
    let edited = |edit: &dyn Fn(&mut Spec)| {
        let mut spec = spec.clone();
        edit(&mut spec);
        spec
    };
    let mut specs = vec![
        edited(&|spec| spec.plan = None),
        edited(&|spec| spec.namespaces = None),
        edited(&|spec| spec.adopt = false),
        edited(&|spec| spec.force = false),
        edited(&|spec| spec.disowns = false),
        edited(&|spec| spec.limited = false),
        edited(&|spec| spec.verifies = false),
        edited(&|spec| spec.staged = None),
        edited(&|spec| spec.take_over = false),
        edited(&|spec| spec.depends_on = None),
        edited(&|spec| spec.attach = None),
    ];
    for index in 0..spec.blocks.len() {
        specs.push(edited(&|spec| _ = spec.blocks.remove(index)));
        specs.push(edited(&|spec| spec.blocks[index].stage = None));
        specs.push(edited(&|spec| spec.blocks[index].policy = None));
    }
    specs
        .into_iter()
        .filter(|simpler| !simpler.blocks.is_empty())
}
