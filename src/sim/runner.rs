//! Runs many histories on all cores, and reports.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    time::Instant,
};

use super::{
    features::Feature,
    generate::{generate, with_restarts},
    history::Step,
    play::{Checks, play},
    script::Script,
    shrink::shrink,
    violation::Violation,
};

/// For each rule that is broken.
const SEEDS_LISTED: usize = 20;

pub struct Batch {
    pub seeds: Range<u64>,
    pub features: Vec<Feature>,
    /// How many failures of each rule are shortened and printed.
    pub shown: usize,
}

struct Run {
    seed: u64,
    /// Features, and the reasons for which the model kept something.
    occurred: BTreeSet<String>,
    failure: Option<(Script, Violation)>,
}

impl Batch {
    /// Prints the rate and what occurred, and panics if any history fails.
    pub fn run(&self) {
        let began = Instant::now();
        let runs = in_parallel(self.seeds.clone(), |seed| self.run_one(seed));
        let rate = runs.len() as f64 * 60.0 / began.elapsed().as_secs_f64();
        println!(
            "{} histories, each also with restarts: {rate:.0} a minute",
            runs.len()
        );
        let (mut counts, mut failures) = (BTreeMap::new(), BTreeMap::new());
        for run in &runs {
            run.occurred
                .iter()
                .for_each(|name| *counts.entry(name).or_insert(0) += 1);
            if let Some((script, violation)) = &run.failure {
                failures
                    .entry(violation.rule)
                    .or_insert_with(Vec::new)
                    .push((run.seed, script, violation));
            }
        }
        counts
            .iter()
            .for_each(|(name, count)| println!("{count:>7}  {name}"));
        let shown: Vec<_> = failures
            .values()
            .flat_map(|failures| failures.iter().take(self.shown))
            .collect();
        let mut report = in_parallel(0..shown.len() as u64, |index| {
            let (seed, script, violation) = *shown[index as usize];
            let (history, Violation { rule, detail }) =
                shrink(script, violation.clone(), self.checks());
            format!("seed {seed} breaks the rule: {rule}\n{detail}\n{history}\n")
        })
        .concat();
        for (rule, failures) in &failures {
            let _ = writeln!(report, "{:>7} failed: {rule}", failures.len());
            for (seed, _, violation) in failures.iter().take(SEEDS_LISTED) {
                let _ = writeln!(report, "          seed {seed}, {:.200}", violation.detail);
            }
        }
        assert!(failures.is_empty(), "\n{report}");
    }

    fn checks(&self) -> Checks {
        Checks::among(&self.features)
    }

    /// Both runs are held to one exact model, so a restart that changes the end fails.
    fn run_one(&self, seed: u64) -> Run {
        let (script, mut features) = generate(seed, &self.features);
        let played = play(&script, self.checks());
        features.extend((played.plans_checked > 0).then_some(Feature::Plan));
        let objects = script
            .bursts
            .iter()
            .flat_map(|burst| burst.forecast.world.objects.values());
        let kept: BTreeSet<_> = objects
            .flat_map(|object| object.parts.values())
            .filter_map(|part| part.kept)
            .collect();
        let kept = kept.iter().map(|reason| format!("kept: {reason:?}"));
        let outage = script.history().steps.iter().any(Step::is_hub_outage);
        let occurred = features
            .iter()
            .map(|feature| format!("{feature:?}"))
            .chain(kept)
            .chain(outage.then(|| "an outage of the hub".into()))
            .collect();
        let failure = match played.verdict {
            Err(violation) => Some((script, violation)),
            Ok(()) => {
                let twin = with_restarts(&script);
                play(&twin, self.checks().without_plan())
                    .verdict
                    .err()
                    .map(|violation| (twin, violation.within("with restarts")))
            }
        };
        Run {
            seed,
            occurred,
            failure,
        }
    }
}

/// The results are in the order of `range`.
pub fn in_parallel<T: Send>(range: Range<u64>, work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let next = AtomicU64::new(range.start);
    let worker = || {
        let drawn = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        drawn
            .take_while(|index| *index < range.end)
            .map(|index| (index, work(index)))
            .collect::<Vec<_>>()
    };
    let results: BTreeMap<_, _> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(worker)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("the simulator panicked"))
            .collect()
    });
    results.into_values().collect()
}
