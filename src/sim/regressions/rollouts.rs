//! Held values, stages and their approvals.

use super::*;
use crate::sim::history::{Install, Listing};

const PULL: Item = Copy(Secret, "pull");

fn raw(value: Content) -> [Item; 1] {
    [Raw(Secret, "pull", value)]
}

fn staged(items: &[Item]) -> Change {
    put_with(A, items, |spec| spec.staged = Some(StageWait::Approval))
}

history!(a_change_after_a_restore_is_not_taken_for_a_revert_that_skips_the_stages:
    place("n4", "solar", "prod"), staged(&raw(Value(1))), Rest, staged(&raw(Value(2))), Rest,
    restore(&[Namespaces, Resources, Tenants], false), Rest, staged(&raw(Value(3))));

history!(an_approval_ends_though_an_account_fails:
    PutAccount("n1", "default", Some(Listing::Declared)), put(A, &raw(Value(2))), Rest,
    attaching(A, &raw(Content::BROKEN), |_| ()), Rest, Approve(A, Approval::Change), Rest,
    attaching(A, &raw(Value(3)), |_| ()), Rest, attaching(A, &raw(Content::BROKEN), |_| ()));

history!(an_approval_ends_though_another_object_fails:
    Create(ConfigMap.at("n1", "app"), Value(2)), put(A, &[raw(Value(2))[0], APP]), Rest,
    put(A, &[raw(Content::BROKEN)[0], APP]), Rest, Approve(A, Approval::Change), Rest,
    put(A, &[raw(Value(3))[0], APP]), Rest, put(A, &[raw(Content::BROKEN)[0], APP]));

history!(plan_foresees_that_a_refused_password_stops_a_dependant:
    put(B, &raw(Value(1))), Rest, put_with(B, &raw(Content::REVOKED), |spec| spec.verifies = true), Rest,
    after(A, B, &[APP]));

history!(a_held_value_takes_no_policy_from_the_item_before_it, holds = true:
    Create(Secret.at(PLATFORM, "pull"), Value(1)), under(ORPHAN, A, &[PULL]), Rest,
    put(A, &raw(Content::BROKEN)), Rest, put(A, &[APP]));

#[test]
fn a_start_while_the_hub_is_away_forgets_no_approval_of_a_stage() {
    let source = Secret.at(PLATFORM, "pull");
    let frame = History {
        install: Install {
            has_hub: true,
            ..Install::default()
        },
        ..History::default()
    };
    for pause in [0, 6, 12] {
        let steps = vec![
            place("n4", "solar", "prod").into(),
            Create(source, Value(1)).into(),
            staged(&[PULL]).into(),
            Rest,
            Edit(source, Value(2)).into(),
            Rest,
            Fault::HubDown(4000).into(),
            Approve(A, Approval::Change).into(),
            Pause(pause).into(),
            Kill.into(),
        ];
        check(frame.clone(), steps);
    }
}

#[test]
fn two_resources_that_wait_for_their_stage_on_one_object_come_to_rest() {
    let put = |id, content| {
        let staged = |spec: &mut Spec| spec.staged = Some(StageWait::Approval);
        put_with(id, &[Raw(ConfigMap, "app", content)], staged).into()
    };
    let steps = vec![
        place("n4", "solar", "prod").into(),
        put(A, Value(1)),
        put(B, Value(1)),
        limited(C, &[Raw(ConfigMap, "app", Extra(1))]).into(),
        Rest,
        limited(C, &[Raw(ConfigMap, "db", Extra(1))]).into(),
        Rest,
        put(A, Both(1)),
        Rest,
        put(B, Both(1)),
    ];
    check(History::default(), steps);
}

#[test]
fn plan_foresees_a_refusal_that_comes_before_a_stage() {
    let checked = |value| {
        let edit =
            |spec: &mut Spec| (spec.verifies, spec.staged) = (true, Some(StageWait::Approval));
        put_with(B, &raw(value), edit).into()
    };
    let steps = vec![
        place("n4", "solar", "prod").into(),
        checked(Value(1)),
        Rest,
        checked(Content::REVOKED),
        Rest,
        after(A, B, &[APP]).into(),
    ];
    check(History::default(), steps);
}

history!(a_rivals_write_lets_no_restored_replica_skip_its_stage:
    place("n4", "solar", "prod"), Create(Secret.at(PLATFORM, "app"), Extra(2)), staged(&[Copy(Secret, "app")]), Rest,
    Edit(Secret.at(PLATFORM, "app"), Value(2)), Rest, restore(&[Namespaces, Tenants, Resources], false), Rest,
    put(B, &[Copy(Secret, "app")]));

history!(a_held_value_leaves_another_replicators_copy_alone:
    Create(Secret.at(PLATFORM, "pull"), Content::BROKEN), Reflect(Secret.at("n1", "pull"), Value(1)),
    put_with(A, &[PULL], |spec| spec.take_over = true), Rest, put(A, &raw(Value(3))));

history!(orphan_is_recorded_though_the_value_is_held:
    Create(Secret.at(PLATFORM, "pull"), Content::BROKEN), Share(Secret.at(PLATFORM, "pull"), true),
    put(A, &raw(Value(3))), Rest, under(ORPHAN, A, &[CopyShared(Secret)]), Rest, DeleteResource(A));

history!(the_end_of_orphan_is_recorded_though_the_value_is_held:
    under(ORPHAN, A, &raw(Value(3))), Rest, put(A, &raw(Content::BROKEN)), Rest, DeleteResource(A));

history!(a_namespace_that_leaves_the_first_stage_waits_for_the_second:
    put(A, &[APP]), Rest, Refuse(ConfigMap.at("n2", "app"), true), Rest,
    staged(&[Raw(ConfigMap, "app", Value(2))]), Rest, place("n2", "solar", "prod"));

history!(a_change_to_a_first_copy_is_no_revert_of_a_rollout_that_a_failure_hides:
    place("n4", "solar", "prod"), Create(Secret.at(PLATFORM, "app"), Value(4)), staged(&[APP]), Rest,
    staged(&[Raw(ConfigMap, "app", Value(2))]), Rest, Kill, staged(&[Fail, Copy(Secret, "app")]), Rest,
    Edit(Secret.at(PLATFORM, "app"), Value(2)));

#[test]
fn replicas_that_are_restored_one_by_one_are_not_taken_for_a_revert() {
    let steps = vec![
        place("n1", "solar", "prod").into(),
        place("n2", "solar", "prod").into(),
        staged(&[APP]).into(),
        Rest,
        staged(&[Raw(ConfigMap, "app", Value(2))]).into(),
        Rest,
        restore(&[Resources, Tenants, Namespaces], true).into(),
    ];
    for seed in (0..36).step_by(6) {
        check(
            History {
                seed,
                ..History::default()
            },
            steps.clone(),
        );
    }
}

history!(a_held_value_can_be_approved_after_its_source_was_made_anew:
    Create(Secret.at("n1", "pull"), Value(1)), put(X, &[CopyRequired(Secret, "pull")]), Rest,
    Edit(Secret.at("n1", "pull"), Content::BROKEN), Pause(100), Reflect(Secret.at("n1", "pull"), Content::BROKEN), Rest,
    Approve(X, Approval::Change));

history!(a_held_value_is_a_first_copy_once_a_read_finds_the_object_gone:
    place("n4", "solar", "prod"), Create(Secret.at(PLATFORM, "pull"), Content::BROKEN),
    put_with(A, &[PULL, raw(Label(1))[0]], |spec| {
        (spec.blocks[0].policy, spec.blocks[0].stage, spec.blocks[1].stage) = (ORPHAN, Some("dev"), Some("prod"))
    }),
    Rest, Lag("secrets", 1500), DeleteNamespace("n4"), place("n4", "solar", "dev"));

history!(a_replica_that_waits_for_its_stage_notices_that_its_dependency_fails:
    place("n4", "solar", "prod"), put(B, &raw(Value(1))), put(A, &[APP]), Rest,
    put_with(A, &[Raw(ConfigMap, "app", Value(2))], |spec| (spec.staged, spec.depends_on) = (Some(StageWait::Approval), Some("b"))),
    Rest, put(B, &[raw(Value(1))[0], Fail]));

history!(plan_tells_of_a_stage_that_a_dependency_sets_going:
    place("n4", "solar", "prod"), put(A, &[APP]), Rest,
    put_with(A, &[Raw(ConfigMap, "app", Value(2))], |spec| (spec.staged, spec.depends_on) = (Some(StageWait::Seconds(1)), Some("b"))),
    Rest, put(B, &raw(Value(1))));

history!(a_change_that_a_condition_skips_holds_up_no_stage:
    place("n4", "solar", "prod"), under(ONCE, A, &[Raw(Secret, "app", Value(1)), APP]), Rest,
    once_and_staged(1), once_and_staged(2));

fn once_and_staged(version: u8) -> Change {
    let items = [
        Raw(Secret, "app", Value(version)),
        Raw(ConfigMap, "app", Value(2)),
    ];
    put_with(A, &items, |spec| {
        (spec.blocks[0].policy, spec.staged) = (ONCE, Some(StageWait::Seconds(1)))
    })
}
