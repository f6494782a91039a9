use std::{collections::BTreeSet, time::Instant};

use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde_json::json;

use super::{Attempt, Ledger, Purpose, State, status::Facts};
use crate::{
    api::status::{READY, Status, Truth},
    model::{Failure, ObjectKey},
    plan::{
        Program, TargetPlan,
        testing::{World, applied, config_map, observed, program},
    },
    worker::{Outcome, Setback},
};

/// Two items in each of `namespaces`, of which about `failing` fail.
fn fan_out(
    namespaces: usize,
    failing: f64,
    random: &mut StdRng,
) -> (Program, Vec<TargetPlan>, Vec<(ObjectKey, Attempt)>) {
    let program = program(
        "fan-out",
        json!({"resources": [{"rawItems": [config_map("b"), config_map("a")]}]}),
    );
    let names: Vec<_> = (0..namespaces)
        .map(|index| (format!("ns-{index}"), format!("tenant-{}", index % 7)))
        .collect();
    let mut world = World::new(
        &names
            .iter()
            .map(|(name, tenant)| (name.as_str(), tenant.as_str()))
            .collect::<Vec<_>>(),
    );
    let plans: Vec<_> = names
        .iter()
        .map(|(name, _)| world.plan(&program, name))
        .collect();
    let attempts = plans.iter().flat_map(|plan| &plan.items).map(|item| {
        let outcome = match random.random_bool(failing) {
            true => Outcome::Failed(Setback::lasting(Failure::new(format_args!(
                "refused {}",
                item.key
            )))),
            false => Outcome::Written(Some(observed(&applied(&program, item, random.random())))),
        };
        (
            item.key.clone(),
            Attempt {
                purpose: Purpose::Apply {
                    token: item.token,
                    digest: item.content.digest,
                },
                outcome,
            },
        )
    });
    let attempts = attempts.collect();
    (program, plans, attempts)
}

fn status(program: &Program, plans: &[TargetPlan], attempts: &[(ObjectKey, Attempt)]) -> Status {
    let mut ledger = Ledger::default();
    for item in plans.iter().flat_map(|plan| &plan.items) {
        ledger.open(&item.key).want(&item.target, &[item]);
    }
    for (key, attempt) in attempts {
        ledger
            .open(key)
            .merge(program, attempt.clone(), Instant::now());
        ledger.set_state(key, State::Idle, false);
    }
    let facts = Facts {
        program,
        ledger: &ledger,
        versions: Default::default(),
        problems: Vec::new(),
        clashes: BTreeSet::new(),
        polled: BTreeSet::new(),
        selected_tenants: Vec::new(),
        service_account: None,
        cordoned: false,
        behind: false,
        recovering: false,
    };
    facts.status(Status::default(), 1000, jiff::Timestamp::UNIX_EPOCH)
}

#[test]
fn outcomes_merged_in_any_order_give_the_same_status() {
    let mut random = StdRng::seed_from_u64(0);
    let (program, mut plans, mut attempts) = fan_out(1680, 0.1, &mut random);
    let expected = status(&program, &plans, &attempts);
    assert_eq!(
        (expected.size, expected.processed_items.len()),
        (3360, 3360)
    );
    assert!(
        expected
            .processed_items
            .is_sorted_by_key(|item| (&item.namespace, &item.name))
    );
    assert_eq!(expected.condition(READY).unwrap().status, Truth::False);
    for seed in 1..=10 {
        let mut random = StdRng::seed_from_u64(seed);
        plans.shuffle(&mut random);
        attempts.shuffle(&mut random);
        assert!(
            status(&program, &plans, &attempts) == expected,
            "seed {seed}"
        );
    }
}

#[test]
fn a_status_too_large_to_store_keeps_its_size_and_lists_failures_first() {
    let (program, plans, attempts) = fan_out(3500, 0.01, &mut StdRng::seed_from_u64(0));
    let failed = attempts
        .iter()
        .filter(|(_, attempt)| matches!(attempt.outcome, Outcome::Failed(_)))
        .count();
    let status = status(&program, &plans, &attempts);
    let verdicts: Vec<_> = status
        .processed_items
        .iter()
        .map(|item| item.status.as_ref().unwrap().status)
        .collect();
    assert_eq!(status.size, 7000);
    assert_eq!(
        verdicts.iter().position(|verdict| *verdict == Truth::True),
        Some(failed)
    );
    assert!(
        status
            .condition("ItemsTruncated")
            .unwrap()
            .message
            .contains("of 7000 entries")
    );
}
