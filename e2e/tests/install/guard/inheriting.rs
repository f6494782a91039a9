//! Marks that an operator has copied from a replica, and claims from before they named a kind.

use super::*;

/// The marks of an item that was written out in its resource, and so names no source.
fn raw_marks(subject: &str) -> Value {
    merged(
        marks(subject, "created"),
        annotations(json!({ITEM: "0123 0/raw-0"})),
    )
}

fn copy_marks(subject: &str, source: &str) -> Value {
    merged(
        marks(subject, "created"),
        annotations(json!({ITEM: format!("0123 {source}")})),
    )
}

#[tokio::test]
async fn an_object_of_another_kind_may_inherit_marks_and_is_not_guarded() {
    let Scene { owner, .. } = Scene::new("heir").await;
    let key = "heir/made";
    for inherited in [
        raw_marks("ExternalSecret.external-secrets.io heir/made"),
        raw_marks("Secret.example.com heir/made"),
        raw_marks(key),
        copy_marks(key, "ExternalSecret platform/made"),
    ] {
        owner.create(&merged(secret(key, &[]), inherited)).await;
        let next = merged(new_token(), annotations(json!({ITEM: "4567 0/raw-0"})));
        owner.patch(SECRET, key, &next).await;
        owner.delete(SECRET, key).await;
    }
}

#[tokio::test]
async fn a_claim_without_a_kind_guards_what_we_applied_and_a_restored_copy() {
    let Scene {
        admin,
        controller,
        owner,
    } = Scene::new("earlier").await;
    let (applied, restored) = ("earlier/applied", "earlier/restored");
    (controller.with_manager("a/earlier/solar/0/raw-0/"))
        .apply(&merged(secret(applied, &[]), raw_marks(applied)))
        .await;
    let copy = copy_marks(restored, "Secret platform/restored");
    admin.create(&merged(secret(restored, &[]), copy)).await;
    for key in [applied, restored] {
        assert_refused(owner.try_patch(SECRET, key, &new_token()).await, GUARDED);
        assert_refused(owner.try_delete(SECRET, key).await, GUARDED);
        owner
            .patch(SECRET, key, &annotations(json!({"mine": "yes"})))
            .await;
    }
}

#[tokio::test]
async fn an_owner_cannot_make_an_inherited_claim_hold() {
    let Scene {
        controller, owner, ..
    } = Scene::new("usurp").await;
    let key = "usurp/made";
    let raw = merged(secret(key, &[]), raw_marks(key));
    let copy = merged(secret(key, &[]), copy_marks(key, "Secret platform/made"));
    let as_us = owner.with_manager("a/usurp/solar/0/raw-0/");
    assert_refused(as_us.try_apply(&raw).await, FORGED);
    assert_refused(owner.try_create(&copy).await, FORGED);

    owner.create(&raw).await;
    assert_refused(as_us.try_apply(&raw).await, FORGED);
    assert_refused(owner.try_patch(SECRET, key, &copy).await, FORGED);

    // Once a resource has adopted the object, a manager more or less could pass for a sign.
    let adoption = json!({"item.tenant-replicator.dev/b": "0123 Secret platform/made"});
    (controller.with_manager("b/usurp/solar/replica/"))
        .apply(&merged(secret(key, &[]), annotations(adoption)))
        .await;
    assert_refused(as_us.try_apply(&raw).await, FORGED);
    let erased = metadata(json!({"managedFields": [{}]}));
    assert_refused(owner.try_patch(SECRET, key, &erased).await, FORGED);
}
