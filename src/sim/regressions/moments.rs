//! Histories that fail only if one step comes at the right moment, so each tries several.

use super::*;
use crate::sim::history::Install;

#[test]
fn a_restore_of_etcd_just_as_the_watches_time_out_loses_no_change() {
    for pause in (1046..1064).step_by(4) {
        let steps = vec![
            put(A, &[APP]).into(),
            SaveEtcd.into(),
            put(A, &[Raw(ConfigMap, "app", Value(2))]).into(),
            Pause(pause).into(),
            RestoreEtcd.into(),
        ];
        check(History::default(), steps);
    }
}

#[test]
fn a_field_that_is_disowned_just_before_a_kill_stays_in_an_adopted_object() {
    let adopting = |id, item, policy| {
        put_with(id, &[item], |spec| {
            (spec.adopt, spec.blocks[0].policy) = (true, policy)
        })
    };
    for pause in (0..40).step_by(4) {
        let steps = vec![
            Create(ConfigMap.at("n1", "app"), Extra(1)).into(),
            adopting(A, Raw(ConfigMap, "app", Label(1)), None).into(),
            adopting(B, APP, ORPHAN).into(),
            Rest,
            put(B, &[Raw(Secret, "app", Value(1))]).into(),
            Pause(pause).into(),
            Kill.into(),
        ];
        check(History::default(), steps);
    }
}

/// Few seeds bring the news between a plan and the draw of its jobs, so this tries several moments.
#[test]
fn no_job_is_drawn_for_a_tenant_that_the_namespace_has_just_left() {
    let items = |value| {
        let for_the_tenant = Raw(ConfigMap, "db", TenantName);
        let [secret, config_map] = [Secret, ConfigMap].map(|kind| Raw(kind, "app", Value(value)));
        [for_the_tenant, secret, config_map]
    };
    for pause in 0..8 {
        let steps = vec![
            put(A, &items(1)).into(),
            Rest,
            put(A, &items(3)).into(),
            Pause(pause).into(),
            place("n1", "wind", "dev").into(),
            place("n2", "wind", "dev").into(),
        ];
        check(History::default(), steps);
    }
}

#[test]
fn a_restored_replica_is_not_taken_from_a_claimant_that_has_yet_to_see_it() {
    let steps = vec![
        put(A, &[APP]).into(),
        by_name(None, B, &[Raw(ConfigMap, "app", Value(2))]).into(),
        Rest,
        restore(&[Resources, Namespaces], true).into(),
    ];
    for batch in 0..8 {
        let frame = History {
            seed: 6 * batch,
            install: Install {
                unlisted: (batch % 2 == 0).then_some("n5"),
                has_hub: false,
            },
            ..History::default()
        };
        check(frame, steps.clone());
    }
}

#[test]
fn an_outdated_key_of_a_restored_copy_goes_though_a_newcomer_writes_first() {
    let source = ConfigMap.at(PLATFORM, "app");
    let steps = vec![
        Create(source, Extra(1)).into(),
        put(B, &[CopyRequired(ConfigMap, "app")]).into(),
        Rest,
        restore(&[Namespaces, Resources], false).into(),
        put(A, &[Raw(ConfigMap, "app", Value(4))]).into(),
        Rest,
        PutTenant("solar", "gold").into(),
        Edit(source, Value(2)).into(),
    ];
    check(History::default(), steps);
}

#[test]
fn an_object_that_is_lost_before_the_first_plan_is_no_replacement_for_a_held_one() {
    let steps = vec![
        limited(X, &[Raw(ConfigMap, "db", Value(3)), GENERATED]).into(),
        Rest,
        Delete(ConfigMap.at("n1", SETTINGS)).into(),
        Rest,
        put(A, &[Raw(ConfigMap, "db", Extra(1))]).into(),
        Kill.into(),
        Rest,
        Approve(X, Approval::Keep).into(),
    ];
    for seed in (0..36).step_by(6) {
        let frame = History {
            seed,
            ..History::default()
        };
        check(frame, steps.clone());
    }
}
