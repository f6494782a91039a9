//! What is pruned beside a failure does not depend on whether the controller saw it become unwanted.

use crate::rig::*;

const SHORT_GRACE: [&str; 2] = ["--source-grace", "1s"];

/// Someone else's Secret `taken` in the first namespace. Returns it as contents.
async fn take_a_name(rig: &Rig) -> Contents {
    let key = format!("{}/taken", rig.targets[0]);
    rig.api.create(&secret(&key, &[("value", "theirs")])).await;
    Contents::default().with(SECRET, &rig.targets[..1], "taken", "theirs")
}

/// Starts the controller, and returns once the status has `cause` and `regcred` is everywhere.
async fn failing_with(rig: &Rig, blocks: &[Value], cause: &str) -> Controller {
    let resource = never_holding(with_blocks(rig.copier(), blocks));
    let resource = rig.api.apply(&resource).await;
    let controller = rig.start(&SHORT_GRACE).await;
    rig.wait_value(&rig.replica(0), "one").await;
    rig.api.wait_failed(&resource, cause).await;
    controller
}

fn broken() -> Value {
    generator(r#"{{ fail "broken" }}"#)
}

/// Deletes `source` while no controller runs, and waits until only `rest` is left.
async fn assert_pruned_after_a_restart(
    rig: &Rig,
    mut controller: Controller,
    source: &Value,
    rest: &Contents,
) {
    controller.kill();
    rig.api.delete(Kind::of(source), &key_of(source)).await;
    let _controller = rig.start(&SHORT_GRACE).await;
    rig.wait_exactly(rest).await;
    let unlisted = |live: &Value| entries(live).iter().all(|entry| entry["name"] != "regcred");
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, &rig.name, unlisted)
        .await;
}

async fn add_source(rig: &Rig) -> (Value, Value) {
    let key = rig.source("regcred");
    let source = rig.api.apply(&secret(&key, &[("value", "one")])).await;
    (source, copy_of(SECRET, &key))
}

#[tokio::test]
async fn a_copy_whose_source_vanished_unseen_goes_beside_a_taken_name() {
    let rig = Rig::new("bereft", 1).await;
    let theirs = take_a_name(&rig).await;
    let (source, copy) = add_source(&rig).await;
    let blocks = [copy, raw(SECRET, "taken", "ours")];
    let controller = failing_with(&rig, &blocks, "cannot be adopted").await;
    assert_pruned_after_a_restart(&rig, controller, &source, &theirs).await;
}

#[tokio::test]
async fn a_copy_whose_source_vanished_unseen_goes_beside_a_failing_generator() {
    let rig = Rig::new("sourceless", 1).await;
    let (source, copy) = add_source(&rig).await;
    let controller = failing_with(&rig, &[copy, broken()], "broken").await;
    assert_pruned_after_a_restart(&rig, controller, &source, &Contents::default()).await;
}

#[tokio::test]
async fn output_whose_context_vanished_unseen_goes_beside_a_failing_generator() {
    let rig = Rig::new("contextless", 1).await;
    let context = rig
        .api
        .apply(&config_map(&rig.source("context"), &[]))
        .await;
    let output = secret("regcred", &[("value", "one")]).to_string();
    let template = [r#"{{ range index . "0" }}"#, &output, "{{ end }}"].concat();
    let block = with_context(generator(&template), copy_of(CONFIG_MAP, &key_of(&context)));
    let controller = failing_with(&rig, &[block, broken()], "broken").await;
    assert_pruned_after_a_restart(&rig, controller, &context, &Contents::default()).await;
}

/// The main resource with one block of Secrets that all hold `one`.
fn giving(rig: &Rig, names: &[&str]) -> Value {
    let items: Vec<_> = (names.iter().map(|name| secret(name, &[("value", "one")]))).collect();
    rig.resource(&rig.name, raw_items(&items))
}

/// `regcred` comes first, so that `taken` moves into its place in the block when it is dropped.
async fn beside_an_old_failure(rig: &Rig) -> Controller {
    let resource = giving(rig, &["regcred", "taken"]);
    failing_with(
        rig,
        elements(&resource["spec"]["resources"]),
        "cannot be adopted",
    )
    .await
}

#[tokio::test]
async fn an_item_dropped_by_an_edit_goes_beside_an_older_failure() {
    let rig = Rig::new("trimmed", 1).await;
    let theirs = take_a_name(&rig).await;
    let _controller = beside_an_old_failure(&rig).await;
    rig.api.apply(&giving(&rig, &["taken"])).await;
    rig.wait_exactly(&theirs).await;
}

#[tokio::test]
async fn an_item_dropped_by_an_unseen_edit_goes_beside_an_older_failure() {
    let rig = Rig::new("clipped", 1).await;
    let theirs = take_a_name(&rig).await;
    beside_an_old_failure(&rig).await.kill();
    rig.api.apply(&giving(&rig, &["taken"])).await;
    let _controller = rig.start(&SHORT_GRACE).await;
    rig.wait_exactly(&theirs).await;
}

/// `regcred` stays and says why, also across a restart, until the name `taken` is free.
async fn assert_kept_until_the_name_is_free(
    rig: &Rig,
    mut controller: Controller,
    theirs: Contents,
) {
    let both = theirs.with(SECRET, &rig.targets, "regcred", "one");
    let explained = |live: &Value| {
        let mut old = entries(live)
            .iter()
            .filter(|entry| entry["name"] == "regcred");
        old.any(|entry| {
            let status = &entry["status"];
            status["status"] != "True" && status["message"].to_string().contains("is kept")
        })
    };
    rig.api
        .wait_failed(&rig.copier(), "cannot be adopted")
        .await;
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, &rig.name, explained)
        .await;
    rig.api.has_contents(&rig.name, &both).await.unwrap();

    // By now the status lists the failure, as it would list one that is older than the edit.
    controller.kill();
    let _controller = rig.start(&["--source-grace", "0s"]).await;
    rig.wait_reviewed(&rig.copier()).await;
    rig.stays_exactly(&both).await;
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, &rig.name, explained)
        .await;

    rig.api
        .delete(SECRET, &format!("{}/taken", rig.targets[0]))
        .await;
    rig.wait_exactly(&Contents::default().with(SECRET, &rig.targets, "taken", "one"))
        .await;
    rig.api.wait_ready(&rig.copier()).await;
}

#[tokio::test]
async fn an_item_renamed_to_a_taken_name_keeps_its_old_object_and_says_so() {
    let rig = Rig::new("rechristened", 1).await;
    let theirs = take_a_name(&rig).await;
    let controller = rig.start(&[]).await;
    apply_ready(&rig.api, &giving(&rig, &["regcred"]), 1).await;
    rig.api.apply(&giving(&rig, &["taken"])).await;
    assert_kept_until_the_name_is_free(&rig, controller, theirs).await;
}

#[tokio::test]
async fn an_item_renamed_unseen_to_a_taken_name_keeps_its_old_object_and_says_so() {
    let rig = Rig::new("retitled", 1).await;
    let theirs = take_a_name(&rig).await;
    let mut first = rig.start(&[]).await;
    apply_ready(&rig.api, &giving(&rig, &["regcred"]), 1).await;
    first.kill();
    rig.api.apply(&giving(&rig, &["taken"])).await;
    assert_kept_until_the_name_is_free(&rig, rig.start(&[]).await, theirs).await;
}
