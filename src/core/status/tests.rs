use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde_json::json;

use crate::{
    api::status::{Status, Truth},
    machine::testing::Rig,
    plan::testing::{World, config_map},
};

/// The status after two items were applied in each of `namespaces`, in an order that `seed` gives.
fn fan_out(namespaces: usize, refused: &'static str, seed: u64) -> Status {
    let names: Vec<_> = (0..namespaces)
        .map(|index| (format!("ns-{index}"), format!("tenant-{}", index % 7)))
        .collect();
    let world = World::new(&Vec::from_iter(
        names
            .iter()
            .map(|(name, tenant)| (name.as_str(), tenant.as_str())),
    ));
    let mut rig = Rig::new(
        world,
        json!({"resources": [{"rawItems": [config_map("{{tenant.name}}"), config_map("a")]}]}),
    );
    rig.refused.push(refused);
    rig.plan();
    let mut jobs = rig.draw();
    jobs.shuffle(&mut StdRng::seed_from_u64(seed));
    jobs.into_iter().for_each(|job| rig.carry_out(job));
    rig.status()
}

#[test]
fn outcomes_merged_in_any_order_give_the_same_status() {
    let expected = fan_out(1680, "tenant-3", 0);
    assert_eq!(
        (
            expected.size,
            expected.processed_items.len(),
            expected.verdict()
        ),
        (3360, 3360, Some(false))
    );
    assert!(
        expected
            .processed_items
            .is_sorted_by_key(|item| (&item.namespace, &item.name))
    );
    for seed in 1..=5 {
        assert!(fan_out(1680, "tenant-3", seed) == expected, "seed {seed}");
    }
}

#[test]
fn a_status_too_large_to_store_keeps_its_size_and_lists_failures_first() {
    let status = fan_out(3500, "tenant-3", 0);
    let mut truths = status.processed_items.iter().map(|item| item.truth());
    assert_eq!(
        (status.size, truths.rposition(|truth| truth == Truth::False)),
        (7000, Some(499))
    );
    assert!(
        status
            .condition("ItemsTruncated")
            .unwrap()
            .message
            .contains("of 7000 entries")
    );
}
