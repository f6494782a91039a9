//! A kind whose resource versions are not numbers.

use e2e::transport::Transport;

use crate::rig::*;

#[tokio::test]
async fn a_kind_whose_versions_are_not_numbers_is_created_rotated_repaired_and_pruned() {
    let rig = Rig::new("unnumbered", 3).await;
    rig.proxy.disguise_versions(CONFIG_MAP);
    let transport = Transport::new(&rig.plane().certificate.cert_pem, false);
    let relayed = Client::new(transport, rig.proxy.url(), &rig.plane().admin_token);
    let source = |value| config_map(&rig.source("settings"), &[("value", value)]);
    let created = relayed.apply(&source("one")).await;
    let version = created["metadata"]["resourceVersion"].as_str().unwrap();
    assert!(version.parse::<u64>().is_err(), "{version}");

    // The last replica is adopted, so its fields are withdrawn where the others are deleted.
    let [edited, deleted, adopted] = [0, 1, 2].map(|index| format!("unnumbered-{index}/settings"));
    rig.api
        .create(&config_map(&adopted, &[("own", "theirs")]))
        .await;
    let mut theirs = Contents::default();
    theirs.set(CONFIG_MAP, &adopted, "own", "theirs");
    let holding = |value| {
        theirs
            .clone()
            .with(CONFIG_MAP, &rig.targets, "settings", value)
    };
    let resource = with_spec(
        rig.resource("unnumbered", copy_of(CONFIG_MAP, &rig.source("settings"))),
        json!({"settings": {"adopt": true}}),
    );
    let _controller = rig.start(&[]).await;
    apply_ready(&rig.api, &resource, 3).await;
    rig.wait_exactly(&holding("one")).await;

    rig.api.apply(&source("two")).await;
    rig.wait_exactly(&holding("two")).await;

    rig.api
        .patch(CONFIG_MAP, &edited, &json!({"data": {"value": "drift"}}))
        .await;
    rig.api.delete(CONFIG_MAP, &deleted).await;
    rig.wait_exactly(&holding("two")).await;

    rig.api.delete(GLOBAL_TENANT_RESOURCE, "unnumbered").await;
    rig.wait_exactly(&theirs).await;
    rig.api
        .wait_absent(GLOBAL_TENANT_RESOURCE, "unnumbered")
        .await;
    // Eleven writes are needed. The rest is room for lists, watches and reads after a failed guard.
    let calls = rig.proxy.take_calls();
    let requests: Vec<_> = calls
        .iter()
        .filter(|call| call.touches("configmaps"))
        .collect();
    assert!(requests.len() <= 50, "{requests:#?}");
}
