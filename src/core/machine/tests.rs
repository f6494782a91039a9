use std::sync::Arc;

use serde_json::{Value, json};

use super::testing::Rig;
use crate::{
    api::status::{READY, Truth},
    plan::testing::{World, config_map},
};

fn world() -> World {
    World::new(&[("solar-a", "solar")])
}

fn with_source() -> World {
    world().with_secret(json!({"namespace": "platform", "name": "regcred"}))
}

fn copy(name: &str, optional: bool) -> Value {
    json!({"namespacedItems": [{"kind": "Secret", "namespace": "platform", "name": name, "optional": optional}]})
}

fn raw(name: &str) -> Value {
    json!({"rawItems": [config_map(name)]})
}

fn failing() -> Value {
    json!({"generators": [{"template": "{{ fail \"no\" }}"}]})
}

/// No removal is held, so that only failures can keep a replica.
fn spec(blocks: &Value) -> Value {
    json!({"resources": blocks, "pruneLimit": "100%"})
}

/// Makes a change to a settled resource three times: with no restart, with one before the change
/// is seen, and with one after. Each must leave the replicas `expected`.
#[track_caller]
fn assert_ends_with(
    blocks: Value,
    refused: &[&'static str],
    change: impl Fn(&mut Rig),
    expected: &[&str],
) {
    for restart in [None, Some("before"), Some("after")] {
        let mut rig = Rig::new(with_source(), spec(&blocks));
        rig.refused = refused.to_vec();
        rig.settle();
        change(&mut rig);
        if restart == Some("after") {
            rig.settle();
        }
        if restart.is_some() {
            rig.restart();
        }
        assert_eq!(rig.settle(), expected, "restart: {restart:?}");
    }
}

fn edit(blocks: Value) -> impl Fn(&mut Rig) {
    move |rig| rig.edit(spec(&blocks))
}

#[test]
fn a_copy_goes_with_its_source_whatever_else_fails() {
    assert_ends_with(
        json!([copy("regcred", true), failing(), raw("taken")]),
        &["taken"],
        |rig| rig.world = world(),
        &[],
    );
}

#[test]
fn a_copy_stays_while_its_required_source_is_missing() {
    assert_ends_with(
        json!([copy("regcred", false)]),
        &[],
        |rig| rig.world = world(),
        &["regcred"],
    );
}

#[test]
fn a_copy_stays_when_an_edit_misspells_its_required_source() {
    assert_ends_with(
        json!([copy("regcred", false)]),
        &[],
        edit(json!([copy("regcerd", false)])),
        &["regcred"],
    );
}

#[test]
fn an_item_stays_when_an_edit_replaces_it_with_a_block_that_fails() {
    assert_ends_with(
        json!([raw("old")]),
        &[],
        edit(json!([raw("new"), failing()])),
        &["new", "old"],
    );
}

#[test]
fn an_item_stays_while_what_was_added_in_its_place_is_refused() {
    assert_ends_with(
        json!([raw("old")]),
        &["new"],
        edit(json!([raw("new")])),
        &["old"],
    );
}

#[test]
fn an_item_goes_beside_one_that_was_refused_before_the_edit() {
    assert_ends_with(
        json!([raw("taken"), raw("old")]),
        &["taken"],
        edit(json!([raw("taken")])),
        &[],
    );
}

fn lose_tenant(rig: &mut Rig) {
    rig.world.cluster.tenants = Arc::default();
}

#[test]
fn a_tenant_that_was_served_loses_its_replicas_when_it_is_deleted() {
    assert_ends_with(json!([raw("data")]), &[], lose_tenant, &[]);
}

#[test]
fn restored_replicas_wait_for_their_tenant_through_any_restart() {
    let mut rig = Rig::new(world(), json!({"resources": [raw("data")]}));
    rig.settle();
    rig.lose_status();
    lose_tenant(&mut rig);
    for _ in 0..2 {
        rig.restart();
        assert_eq!(rig.settle(), ["data"]);
        let ready = rig.status().condition(READY).cloned().unwrap();
        assert!(
            ready.status == Truth::False && ready.message.contains("Tenant solar does not exist"),
            "{ready:?}"
        );
    }
    rig.world = world();
    assert_eq!(
        (rig.settle(), rig.status().verdict()),
        (vec!["data".into()], Some(true))
    );
}

#[test]
fn nothing_is_pruned_until_the_new_objects_are_applied() {
    let mut rig = Rig::new(world(), json!({"resources": [raw("old")]}));
    rig.settle();
    edit(json!([raw("new")]))(&mut rig);
    rig.plan();
    for expected in ["new", "old"] {
        let jobs = rig.draw();
        assert_eq!(
            Vec::from_iter(jobs.iter().map(|drawn| &*drawn.job.key.name)),
            [expected]
        );
        assert_eq!(rig.status().verdict(), None);
        jobs.into_iter().for_each(|job| rig.carry_out(job));
    }
    assert_eq!(rig.status().verdict(), Some(true));
}

#[test]
fn no_job_is_drawn_for_a_namespace_that_changed_tenant_after_its_plan() {
    let with_b_in = |tenant| World::new(&[("a", "solar"), ("b", tenant)]);
    let mut rig = Rig::new(with_b_in("solar"), json!({"resources": [raw("app")]}));
    rig.plan();
    rig.world = with_b_in("wind");
    let jobs = rig.draw();
    assert_eq!(
        Vec::from_iter(jobs.iter().map(|drawn| &*drawn.job.key.namespace)),
        ["a"]
    );
}

#[test]
fn the_report_follows_a_verdict_that_is_stored_after_it() {
    let mut rig = Rig::new(world(), spec(&json!([raw("old")])));
    rig.settle();
    rig.edit(spec(&json!([raw("new")])));
    rig.plan();
    assert_eq!(rig.report().map(|it| it.ready), Some(Some(true)));
    rig.answer_status_write();
    assert_eq!(rig.report().map(|it| it.ready), Some(None));
    assert!(rig.report().is_none());
}

#[test]
fn the_items_past_five_hundred_on_one_object_are_refused_before_any_write() {
    let names = Vec::from_iter((0..502).map(|index| format!("t{index:04}")));
    let world = World::new(&Vec::from_iter(names.iter().map(|name| (&**name, &**name))));
    let mut shared = config_map("shared");
    (shared["metadata"]["namespace"], shared["data"]) =
        ("t0000".into(), json!({"{{tenant.name}}": "in"}));
    let mut rig = Rig::new(
        world,
        json!({"scope": "Tenant", "resources": [{"rawItems": [shared]}]}),
    );
    rig.plan();
    assert_eq!(rig.draw().len(), 1);
    let failed = rig.status().processed_items;
    assert_eq!(
        Vec::from_iter(failed.iter().map(|it| &*it.tenant)),
        ["t0500", "t0501"]
    );
    let message = &failed[0].status.as_ref().unwrap().message;
    assert!(
        message.contains("more than 500 different items write this object"),
        "{message}"
    );
}
