//! `kill -9`, and what changes before the next start.

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::rig::*;

const TARGETS: usize = 6;

#[derive(Clone, Copy, Debug)]
enum Work {
    Create,
    Rotate,
    Prune,
    Delete,
}

#[tokio::test]
async fn a_kill_at_any_write_leaves_no_orphan_and_no_stuck_finalizer() {
    let rig = Rig::new("kill", TARGETS).await;
    let mut random = StdRng::seed_from_u64(seed());
    let spec = |kind, name, value| rig.resource("kill", raw(kind, name, value));
    let works = [Work::Create, Work::Rotate, Work::Prune, Work::Delete];
    let mut controller = rig.start(&["--workers", "2"]).await;

    for work in works.into_iter().cycle().take(rounds(12)) {
        let first = spec(SECRET, "first", "one");
        if !matches!(work, Work::Create) {
            rig.api.apply(&first).await;
            rig.api.wait_ready(&first).await;
        }
        // Every kind of work makes at least this many writes, so the kill always comes.
        let writes = if matches!(work, Work::Prune) {
            2 * TARGETS
        } else {
            TARGETS
        };
        let turn = random.random_range(0..=writes);
        let fault = *[Fault::HoldReply, Fault::Swallow]
            .choose(&mut random)
            .unwrap();
        let trap = rig.proxy.inject_at(turn..usize::MAX, fault, Call::is_write);
        match work {
            Work::Create => drop(rig.api.apply(&first).await),
            Work::Rotate => drop(rig.api.apply(&spec(SECRET, "first", "two")).await),
            Work::Prune => drop(rig.api.apply(&spec(SECRET, "second", "two")).await),
            Work::Delete => rig.api.delete(GLOBAL_TENANT_RESOURCE, "kill").await,
        }
        trap.wait_hits(1).await;
        controller.kill();
        drop(trap);

        let (kind, name) = *[(SECRET, "first"), (SECRET, "third"), (CONFIG_MAP, "first")]
            .choose(&mut random)
            .unwrap();
        let goes = matches!(work, Work::Delete) || random.random_ratio(1, 4);
        println!(
            "{work:?}: {fault:?} from write {turn}, then {} {name}, deleted: {goes}",
            kind.name
        );
        let changed = spec(kind, name, "three");
        // Not an apply, which would bring back a resource whose deletion just finished.
        let patch = json!({"spec": changed["spec"]});
        let _ = rig
            .api
            .try_patch(GLOBAL_TENANT_RESOURCE, "kill", &patch)
            .await;
        if goes {
            let _ = rig.api.try_delete(GLOBAL_TENANT_RESOURCE, "kill").await;
        }

        controller = rig.start(&["--workers", "2"]).await;
        if !goes {
            rig.wait_exactly(&Contents::default().with(kind, &rig.targets, name, "three"))
                .await;
            rig.api.wait_ready(&changed).await;
            rig.api.delete(GLOBAL_TENANT_RESOURCE, "kill").await;
        }
        rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, "kill").await;
        rig.api
            .has_contents("kill", &Contents::default())
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn drift_made_while_down_is_repaired_stripped_marks_included() {
    let rig = Rig::new("drift", 5).await;
    rig.replicating(&[]).await.kill();
    let editor = rig.api.with_manager("kubectl-edit");
    editor.delete(SECRET, &rig.replica(0)).await;
    editor
        .patch(SECRET, &rig.replica(1), &set_value("edited"))
        .await;
    editor
        .patch(SECRET, &rig.replica(2), &json!({"data": null}))
        .await;
    let unlabel = json!({"metadata": {"labels": null}});
    let unlabelled = editor.patch(SECRET, &rig.replica(3), &unlabel).await;
    let unmark = merged(unlabel, json!({"metadata": {"annotations": null}}));
    let unmarked = editor.patch(SECRET, &rig.replica(4), &unmark).await;

    let _controller = rig.start(&[]).await;
    rig.wait_copies("one").await;
    for stripped in [unlabelled, unmarked] {
        let marked = |live: &Value| live["metadata"]["labels"][MANAGED_BY] == "replications";
        let repaired = rig.api.wait_for(SECRET, &key_of(&stripped), marked).await;
        assert_eq!(uid(&repaired), uid(&stripped));
    }
    rig.api.delete(GLOBAL_TENANT_RESOURCE, "drift").await;
    rig.wait_exactly(&Contents::default()).await;
}

#[tokio::test]
async fn a_restart_that_cannot_list_deletes_nothing() {
    let rig = Rig::new("blind", 3).await;
    rig.replicating(&[]).await.kill();
    let mut replicas = rig.api.watch(&SECRET.all()).await;
    for unreadable in [
        "/tenants",
        "/namespaces",
        "/blind-system/secrets",
        "/v1/secrets",
    ] {
        let fault = rig.proxy.inject(Fault::Refuse(500), move |call| {
            call.path.ends_with(unreadable)
        });
        let mut controller = rig
            .proxy
            .controller()
            .args(["--source-grace", "0s"])
            .spawn();
        fault.wait_hits(2).await;
        rig.stays_exactly(&rig.copies("one")).await;
        controller.assert_running();
    }
    let changes = replicas.drain();
    assert!(changes.is_empty(), "{changes:?}");
}

#[tokio::test]
async fn replicas_are_pruned_though_the_status_was_lost() {
    let rig = Rig::new("amnesia", 3).await;
    rig.replicating(&[]).await.kill();
    rig.api
        .patch_status(GLOBAL_TENANT_RESOURCE, "amnesia", &json!({"status": null}))
        .await;
    rig.api
        .apply(&rig.resource("amnesia", raw(CONFIG_MAP, "other", "two")))
        .await;

    let _controller = rig.start(&[]).await;
    rig.wait_exactly(&Contents::default().with(CONFIG_MAP, &rig.targets, "other", "two"))
        .await;
}
