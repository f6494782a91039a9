//! etcd goes back to a backup under a running controller.

use crate::rig::*;

/// Moves etcd on by `count` revisions.
async fn churn(rig: &Rig, count: usize) {
    let filler = |index| config_map(&rig.source(&format!("filler-{index}")), &[]);
    rig.api.create_all((0..count / 2).map(filler)).await;
    let fillers = format!("/api/v1/namespaces/{}-system/configmaps", rig.name);
    rig.api.request("DELETE", &fillers, None).await.unwrap();
}

/// The main resource, with a ConfigMap that shows which spec is being served.
fn noting(rig: &Rig, note: &str) -> Value {
    let blocks = [
        copy_of(SECRET, &rig.source("regcred")),
        raw(CONFIG_MAP, "note", note),
    ];
    with_blocks(rig.copier(), &blocks)
}

async fn wait_served(rig: &Rig, value: &str, note: &str) {
    let wanted = rig
        .copies(value)
        .with(CONFIG_MAP, &rig.targets, "note", note);
    rig.wait_exactly(&wanted).await;
    rig.api.wait_ready(&rig.copier()).await;
}

/// Discards a rotation, an edit and 300 revisions. The controller reaches the server again after
/// `later_writes` more.
async fn assert_a_rollback_is_followed(name: &str, later_writes: usize) {
    let mut rig = Rig::new(name, 2).await;
    rig.rotate("one").await;
    rig.api.apply(&noting(&rig, "one")).await;
    let mut controller = rig.start(&[]).await;
    wait_served(&rig, "one", "one").await;
    let backup = rig.plane_mut().back_up().await;
    churn(&rig, 300).await;
    rig.rotate("discarded").await;
    rig.api.apply(&noting(&rig, "discarded")).await;
    wait_served(&rig, "discarded", "discarded").await;

    rig.proxy.set_network(Network::Cut).await;
    rig.plane_mut().roll_back(&backup).await;
    wait_served(&rig, "one", "one").await;
    churn(&rig, later_writes).await;
    let mut secrets = rig.api.watch(&SECRET.all().named("regcred")).await;
    let newcomer = format!("{name}-new");
    rig.api.add_namespace(&newcomer, name).await;
    rig.targets.push(newcomer);
    // This edit gets the generation that the discarded one had.
    rig.api.apply(&noting(&rig, "two")).await;
    rig.proxy.set_network(Network::Up).await;

    wait_served(&rig, "one", "two").await;
    rig.rotate("two").await;
    wait_served(&rig, "two", "two").await;
    for event in secrets.drain() {
        let value = secret_value(&event.object, "value").unwrap();
        assert_ne!(value, "discarded", "in {}", key_of(&event.object));
    }
    controller.assert_running();
}

#[tokio::test]
async fn nothing_from_before_a_rollback_of_etcd_is_served_after_it() {
    assert_a_rollback_is_followed("rewound", 0).await;
}

#[tokio::test]
async fn a_rollback_is_noticed_even_if_etcd_has_passed_its_old_revision_again() {
    assert_a_rollback_is_followed("rewritten", 400).await;
}
