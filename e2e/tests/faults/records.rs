//! The finalizer and the kinds, which a resource must have before any replica is written.

use crate::rig::*;

const KINDS: &str = "tenant-replicator.dev/kinds";

/// Makes the resource give up its Secrets, and want them again while the patch that says so meets
/// `fault`. No version of the resource since the new replica may lack the records for it.
async fn regains_its_secrets(name: &str, fault: Fault, other_blocks: &[Value]) {
    let rig = Rig::new(name, 1).await;
    let chosen = json!({"namespaceSelector": {"matchLabels": {"chosen": "yes"}}});
    let mut blocks = vec![merged(raw(SECRET, "regcred", "one"), chosen)];
    blocks.extend_from_slice(other_blocks);
    let resource = global_resource(name, blocks.into());
    let choose = async |value: &str| {
        let labels = set_labels(json!({"chosen": value}));
        rig.api.patch(NAMESPACE, &rig.targets[0], &labels).await;
    };
    choose("yes").await;
    rig.api.apply(&resource).await;
    let _controller = rig.start(&[]).await;
    rig.api.wait_ready(&resource).await;
    let mut versions = rig.api.watch(&GLOBAL_TENANT_RESOURCE.all()).await;

    let trap = rig.proxy.inject_at(0..1, fault, |call| {
        call.writes("globaltenantresources") && !call.touches("status")
    });
    choose("no").await;
    trap.wait_hits(1).await;
    choose("yes").await;
    let replica = rig.wait_value(&rig.replica(0), "one").await;
    rig.wait_quiet().await;
    rig.wait_quiet().await;

    let is_recorded = |live: &Value| {
        let kinds = live["metadata"]["annotations"][KINDS].as_str();
        live["metadata"]["finalizers"].is_array() && kinds.is_some_and(|all| all.contains("Secret"))
    };
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, name, is_recorded)
        .await;
    let version = |object: &Value| -> u64 {
        let text = object["metadata"]["resourceVersion"].as_str();
        text.unwrap().parse().unwrap()
    };
    for event in versions.drain() {
        let live = event.object;
        assert!(
            is_recorded(&live) || version(&live) < version(&replica),
            "{}",
            live["metadata"]
        );
    }
}

#[tokio::test]
async fn no_replica_is_written_while_the_finalizer_is_on_its_way_out() {
    regains_its_secrets("unfinalized", Fault::Delay(MOMENT), &[]).await;
}

#[tokio::test]
async fn no_replica_is_written_while_its_kind_is_on_its_way_out() {
    let stays = [raw(CONFIG_MAP, "settings", "one")];
    regains_its_secrets("unlisted-kind", Fault::Delay(MOMENT), &stays).await;
}

#[tokio::test]
async fn a_removal_of_the_finalizer_that_fails_holds_up_no_replica_for_good() {
    regains_its_secrets("unsure-removal", Fault::Refuse(500), &[]).await;
}
