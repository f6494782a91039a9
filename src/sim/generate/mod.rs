//! Makes a history from a seed. Names are few, so that resources and people keep meeting.

mod changes;
mod scenes;
mod specs;

use std::collections::BTreeSet;

use super::{
    features::Feature,
    history::{Change, Fault, History, Name, Step},
    hostile,
    random::Random,
    script::{Script, Writer},
};

const TENANTS: [Name; 3] = ["solar", "wind", "tide"];
const NAMESPACES: [Name; 5] = ["n1", "n2", "n3", "n4", "n5"];
const PLANS: [Name; 2] = ["gold", "basic"];
const STAGES: [Name; 2] = ["prod", "dev"];
const WATCHED: [Name; 8] = [
    "namespaces",
    "namespaces",
    "tenants",
    "secrets",
    "configmaps",
    "serviceaccounts",
    "globaltenantresources",
    "tenantresources",
];

/// These change no step, and are drawn once the history is made.
const LATE: [Feature; 4] = [
    Feature::Hostile,
    Feature::Holds,
    Feature::Limited,
    Feature::Hub,
];

/// Drawn by numbers of their own, so that a seed without them keeps its history.
const APART: [Feature; 4] = [
    Feature::BadValues,
    Feature::Verifying,
    Feature::Stages,
    Feature::Pauses,
];

struct Generator {
    random: Random,
    enabled: Vec<Feature>,
    writer: Writer,
    /// By the steps that were taken, and by the one being made up.
    used: BTreeSet<Feature>,
    using: Vec<Feature>,
}

/// Also returns the features that occur.
pub fn generate(seed: u64, allowed: &[Feature]) -> (Script, BTreeSet<Feature>) {
    let (mut random, mut apart) = (Random::new(seed), Random::new(seed.rotate_left(32) ^ 1));
    let mut is_drawn = |feature, chance| match APART.contains(&feature) {
        true => apart.percent(chance),
        false => random.percent(chance),
    };
    let chances = Feature::ALL.map(|(feature, chance)| {
        let listed = allowed.iter().filter(|other| **other == feature).count();
        (feature, chance * listed as u64)
    });
    let enabled = (chances.into_iter())
        .filter(|(feature, chance)| !LATE.contains(feature) && is_drawn(*feature, *chance))
        .map(|(feature, _)| feature)
        .collect();
    let mut generator = Generator {
        random,
        enabled,
        writer: Writer::new(History::default()),
        used: BTreeSet::new(),
        using: Vec::new(),
    };
    let frame = History {
        seed,
        workers: generator.random.pick(&[1, 1, 2, 8]),
        standby: generator.uses(Feature::Standby, 100),
        setup: generator.setup(),
        steps: Vec::new(),
        ..History::default()
    };
    generator
        .used
        .extend(frame.standby.then_some(Feature::Standby));
    generator.writer = Writer::new(frame);
    generator.steps();
    let (mut script, mut random) = (generator.writer.finish(), generator.random);
    for (feature, chance) in chances
        .into_iter()
        .filter(|(feature, _)| LATE.contains(feature))
    {
        if random.percent(chance) {
            generator.used.insert(feature);
            let mut history = script.history();
            match feature {
                Feature::Hostile => hostile::join(&mut history, &mut random),
                Feature::Holds => history.holds = true,
                Feature::Limited => history.install.unlisted = Some(random.pick(&NAMESPACES[2..])),
                _ => move_sources_to_hub(&mut history, &mut random),
            }
            script = Script::of(&history);
        }
    }
    (script, generator.used)
}

fn move_sources_to_hub(history: &mut History, random: &mut Random) {
    history.install.has_hub = true;
    for step in std::mem::take(&mut history.steps) {
        if matches!(step, Step::Change(_)) && random.percent(20) {
            let outage = Fault::HubDown(random.pick(&[30, 1500, 4000, 16_000]));
            history.steps.push(Step::Fault(outage));
        }
        history.steps.push(step);
    }
}

/// The same history, with the controller down during some bursts and restarted after others.
pub fn with_restarts(script: &Script) -> Script {
    let mut random = Random::new(!script.frame.seed);
    let mut twin = script.clone();
    for burst in &mut twin.bursts {
        let restores = |step: &Step| {
            matches!(
                step,
                Step::Change(Change::RestoreEtcd | Change::RestoreBackup(_))
            )
        };
        if burst.steps.iter().any(restores) {
            continue;
        }
        let pause = Step::Fault(Fault::Pause(random.pick(&[3, 10, 30, 1000, 6000])));
        match random.below(4) {
            0 | 1 => burst.steps.insert(0, Step::Fault(Fault::Kill)),
            2 => burst.steps.extend([pause, Step::Fault(Fault::Kill)]),
            _ => {}
        }
    }
    twin
}

impl Generator {
    fn uses(&mut self, feature: Feature, percent: u64) -> bool {
        let uses = self.enabled.contains(&feature) && self.random.percent(percent);
        self.using.extend(uses.then_some(feature));
        uses
    }

    fn offer(&mut self, make: impl FnOnce(&mut Self) -> Option<Step>) -> bool {
        self.using.clear();
        let taken = make(self).is_some_and(|step| self.writer.push(step));
        self.used.extend(self.using.iter().filter(|_| taken));
        taken
    }

    fn steps(&mut self) {
        let mut left = 10 + self.random.below(11);
        for _ in 0..200 {
            if self.random.percent(25) {
                self.offer(|this| this.fault().map(Step::Fault));
            }
            if self.random.percent(20) && self.scene().is_some() {
                continue;
            }
            if !self.offer(|this| this.change().map(Step::Change)) {
                continue;
            }
            left -= 1;
            if left == 0 {
                return;
            } else if self.random.percent(40) {
                self.writer.push(Step::Rest);
            } else if self.random.percent(75) {
                // A request takes a few milliseconds, so most of these end in the middle of a fan-out.
                let pause = self.random.pick(&[8, 20, 40, 40, 300, 2500]);
                self.writer
                    .push(Step::Fault(Fault::Pause(1 + self.random.below(pause))));
            }
        }
    }

    fn fault(&mut self) -> Option<Fault> {
        let long = self.random.pick(&[30, 300, 1500, 4000]);
        let (feature, fault) = match self.random.below(13) {
            0 | 1 => (Feature::Kills, Fault::Kill),
            2 => (Feature::Kills, Fault::Start),
            3..=5 => (Feature::Lags, Fault::Lag(self.random.pick(&WATCHED), long)),
            6 | 7 => (Feature::Lags, Fault::SlowReads(long.min(600))),
            8 => (Feature::Outages, Fault::BreakWatches),
            9 => (Feature::Outages, Fault::Compact),
            10 => (
                Feature::Outages,
                Fault::LoseReplies(self.random.pick(&[1, 2])),
            ),
            11 => (Feature::Outages, Fault::Errors(self.random.pick(&[1, 2]))),
            _ if self.used.contains(&Feature::Standby) => (
                Feature::Standby,
                Fault::Partition(self.random.pick(&[9000, 18_000])),
            ),
            _ => (Feature::Outages, Fault::Partition(long)),
        };
        self.uses(feature, 100).then_some(fault)
    }
}
