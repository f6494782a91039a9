//! The prune limit, on one resource in one namespace.

use std::{ops::Range, time::Duration};

use serde_json::{Value, json};

use super::testing::Rig;
use crate::{
    api::status::PRUNE_HELD,
    model::marks::{APPROVE_KEEP, APPROVE_PRUNE},
    plan::testing::{World, config_map},
    stored::hold,
};

const MINUTE: Duration = Duration::from_secs(60);

fn spec(limit: &str, items: Range<usize>) -> Value {
    let items: Vec<_> = items
        .map(|index| config_map(&format!("item-{index:03}")))
        .collect();
    json!({"pruneLimit": limit, "resources": [{"rawItems": items}]})
}

fn rig_of(limit: &str, count: usize) -> Rig {
    let mut rig = Rig::new(World::new(&[("solar-a", "solar")]), spec(limit, 0..count));
    assert_eq!(rig.settle().len(), count);
    rig
}

fn held(rig: &mut Rig) -> Option<String> {
    rig.status().notice(PRUNE_HELD).map(str::to_owned)
}

fn id(rig: &mut Rig) -> String {
    hold::id(&held(rig).unwrap()).unwrap().into()
}

/// Returns how many replicas are left.
fn shrink(rig: &mut Rig, limit: &str, count: usize) -> usize {
    rig.edit(spec(limit, 0..count));
    rig.settle().len()
}

#[test]
fn a_change_removes_all_that_it_should_or_nothing() {
    for (limit, allowed) in [("0", 0), ("7", 7), ("25%", 10), ("1%", 5)] {
        for dropped in 0..=12 {
            let mut rig = rig_of(limit, 40);
            let left = shrink(&mut rig, limit, 40 - dropped);
            let expected = if dropped <= allowed { 40 - dropped } else { 40 };
            assert_eq!(
                (left, held(&mut rig).is_some()),
                (expected, dropped > allowed),
                "{limit}, {dropped}"
            );
            assert_eq!(shrink(&mut rig, limit, 40), 40);
            assert_eq!(held(&mut rig), None);
        }
    }
}

#[test]
fn removals_add_up_for_ten_minutes_across_restarts_and_a_hold_does_not_lapse() {
    let mut rig = rig_of("4", 20);
    assert_eq!(shrink(&mut rig, "4", 17), 17);
    rig.let_pass(11 * MINUTE);
    assert_eq!(shrink(&mut rig, "4", 14), 14);
    rig.let_pass(9 * MINUTE);
    rig.restart();
    assert_eq!(shrink(&mut rig, "4", 12), 14);
    let message = held(&mut rig).unwrap();
    assert!(
        message.starts_with("2 of 17 replicas would be removed after 3 others"),
        "{message}"
    );

    rig.let_pass(60 * MINUTE);
    assert_eq!(rig.settle().len(), 14);
    rig.restart();
    assert_eq!((rig.settle().len(), held(&mut rig)), (14, Some(message)));
}

#[test]
fn what_a_change_adds_does_not_raise_its_percentage() {
    let mut rig = rig_of("50%", 10);
    rig.edit(spec("50%", 10..110));
    assert_eq!(rig.settle().len(), 110);
    rig.restart();
    assert_eq!(rig.settle().len(), 110);
    assert!(held(&mut rig).unwrap().starts_with("10 of 10 replicas"));
}

#[test]
fn an_approval_releases_what_was_held_under_its_id_and_nothing_later() {
    let mut rig = rig_of("2", 20);
    shrink(&mut rig, "2", 15);
    let first = id(&mut rig);
    shrink(&mut rig, "2", 10);
    assert_ne!(id(&mut rig), first);
    rig.annotate(APPROVE_PRUNE, &first);
    assert_eq!(rig.settle().len(), 15);
    assert!(held(&mut rig).unwrap().starts_with("5 of "));

    // The same mistake again, with the old approval still on the resource.
    assert_eq!(shrink(&mut rig, "2", 20), 20);
    assert_eq!(shrink(&mut rig, "2", 15), 20);
    rig.restart();
    assert_eq!(rig.settle().len(), 20);
}

#[test]
fn an_approval_outlasts_a_restart_at_any_point() {
    for (done, status_written) in [(0, false), (0, true), (3, false), (3, true)] {
        let mut rig = rig_of("2", 20);
        shrink(&mut rig, "2", 10);
        let id = id(&mut rig);
        rig.annotate(APPROVE_PRUNE, &id);
        rig.draw()
            .into_iter()
            .take(done)
            .for_each(|job| rig.carry_out(job));
        if status_written {
            rig.status();
        }
        rig.restart();
        assert_eq!(rig.settle().len(), 10, "{done}, {status_written}");
    }
}

#[test]
fn a_limit_that_cannot_be_read_holds_everything_and_is_named() {
    let mut rig = rig_of("2", 3);
    assert_eq!(shrink(&mut rig, "few", 2), 3);
    let status = rig.status();
    assert!(
        status.conditions[0]
            .message
            .starts_with("spec.pruneLimit: \"few\" is neither")
    );
}

/// Three of twenty replicas are held, and would fit the limit once one of them has been dealt with.
fn rig_to_keep() -> (Rig, String) {
    let mut rig = rig_of("2", 20);
    shrink(&mut rig, "2", 17);
    let id = id(&mut rig);
    (rig, id)
}

fn disowns_next(rig: &mut Rig) -> usize {
    rig.restart();
    rig.plan();
    let jobs = rig.draw();
    assert!(jobs.iter().all(|drawn| drawn.job.action.name() == "disown"));
    jobs.len()
}

#[test]
fn a_replica_that_could_not_be_disowned_is_still_to_be_kept_after_a_restart() {
    let (mut rig, id) = rig_to_keep();
    rig.refused = vec!["item-017", "item-018", "item-019"];
    rig.annotate(APPROVE_KEEP, &id);
    rig.settle();
    assert_eq!(
        (held(&mut rig), rig.status().verdict()),
        (None, Some(false))
    );
    assert_eq!(disowns_next(&mut rig), 3);
}

#[test]
fn a_cordon_keeps_the_id_with_its_entries_and_an_approval_for_later() {
    let (mut rig, id) = rig_to_keep();
    let cordoned = |count| {
        let mut spec = spec("2", 0..count);
        spec["cordoned"] = true.into();
        spec
    };
    rig.edit(spec("2", 0..10));
    rig.plan();
    assert_eq!(rig.draw().len(), 0);
    rig.edit(cordoned(10));
    rig.plan();
    assert!(
        held(&mut rig).is_some_and(|message| message.starts_with("3 of") && message.contains(&id))
    );

    rig.annotate(APPROVE_KEEP, &id);
    rig.plan();
    assert!(held(&mut rig).is_some());
    rig.edit(spec("2", 0..17));
    assert_eq!(disowns_next(&mut rig), 3);
}
