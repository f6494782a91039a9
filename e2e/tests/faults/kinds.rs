//! Kinds that come late, go away, or are served by something broken.

use crate::rig::*;

fn one_of(kind: Kind<'_>) -> Value {
    raw_items(&[object(kind, "thing", json!({"spec": {"size": 1}}))])
}

#[tokio::test]
async fn a_kind_whose_crd_comes_later_is_served_within_seconds() {
    let widget = Kind::new("late.example.com/v1", "Widget");
    let rig = Rig::new("late", 1).await;
    let resource = rig
        .api
        .apply(&rig.resource("widgets", one_of(widget)))
        .await;
    let copier = rig
        .api
        .apply(&rig.resource("copier", copy_of(widget, &rig.source("original"))))
        .await;
    let _controller = rig.replicating(&[]).await;
    rig.api.wait_failed(&resource, "Widget").await;
    rig.api.wait_failed(&copier, "Widget").await;

    rig.plane().install_crds(&[open_crd(widget)]).await;
    rig.api
        .create(&object(widget, &rig.source("original"), json!({})))
        .await;
    eventually_within(Duration::from_secs(15), "both Widgets", async || {
        rig.api.list(&widget.within("late-0")).await.len() == 2
    })
    .await;
    rig.api.wait_ready(&resource).await;
    rig.api.wait_ready(&copier).await;
}

#[tokio::test]
async fn a_kind_that_goes_away_blocks_neither_other_work_nor_a_deletion() {
    let gadget = Kind::new("fleeting.example.com/v1", "Gadget");
    let rig = Rig::new("fleeting", 2).await;
    let crd = [open_crd(gadget)];
    rig.plane().install_crds(&crd).await;
    let [deleted, kept] = [("deleted", "one"), ("kept", "two")]
        .map(|(name, thing)| rig.resource(name, raw_items(&[object(gadget, thing, json!({}))])));
    rig.api.apply_all(&[deleted.clone(), kept.clone()]).await;
    let _controller = rig.replicating(&[]).await;
    rig.api.wait_ready(&deleted).await;
    rig.api.wait_ready(&kept).await;

    rig.api.delete(CRD, &key_of(&crd[0])).await;
    rig.api.wait_absent(CRD, &key_of(&crd[0])).await;
    rig.rotate("two").await;
    rig.wait_copies("two").await;
    rig.api.wait_failed(&kept, "").await;
    rig.api.delete(GLOBAL_TENANT_RESOURCE, "deleted").await;
    rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, "deleted").await;

    rig.plane().install_crds(&crd).await;
    rig.api.wait_present(gadget, "fleeting-1/two").await;
    rig.api.wait_ready(&kept).await;
}

#[tokio::test]
async fn a_broken_aggregated_api_fails_only_the_resources_that_use_it() {
    let rig = Rig::new("aggregated", 2).await;
    let broken = rig.api.break_api_group("broken.example.com").await;
    let user = rig.resource("user", one_of(Kind::new("broken.example.com/v1", "Gizmo")));
    rig.api.apply(&user).await;

    let _controller = rig.replicating(&[]).await;
    rig.api.wait_failed(&user, "broken.example.com").await;
    rig.api.delete(GLOBAL_TENANT_RESOURCE, "aggregated").await;
    rig.api
        .wait_absent(GLOBAL_TENANT_RESOURCE, "aggregated")
        .await;
    rig.wait_exactly(&Contents::default()).await;
    rig.api.delete(Kind::of(&broken), &key_of(&broken)).await;
}
